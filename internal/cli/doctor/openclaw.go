package doctor

import (
	"path/filepath"
	"strings"

	"github.com/sideclaw/sideclaw/internal/cli/setup"
	"github.com/sideclaw/sideclaw/internal/cli/skill"
	"github.com/sideclaw/sideclaw/internal/config"
)

// checkOpenClaw compares OpenClaw's files with what init would make of them.
func (e *checker) checkOpenClaw(options config.Options) {
	if file := e.settings.Files.OpenClaw; !file.Exists {
		e.add(Warning, "openclaw_not_found", "Set OPENCLAW_CONFIG_PATH, or run `sideclaw init --openclaw-only` where OpenClaw is.",
			"there is no %s, so the MCP servers, the skill and the old plugins were not checked", file.Path)
		return
	}
	o, err := setup.Inspect(options, e.settings)
	if err != nil {
		e.add(Failure, "openclaw_unreadable", "Correct it; `openclaw config validate` says more.", "%v", err)
		return
	}
	e.checkGuestSettings(o)
	if setup.Exists(o.GuestWorkspace(), setup.BootstrapFile) {
		e.add(Warning, "guest_ritual", runInit, "the guest's workspace has a %s, so it would ask strangers to name it", setup.BootstrapFile)
	}
	switch edits := o.ServerEdits(e.apiPort(), ""); {
	case e.apiPort() == 0:
		e.add(Failure, "mcp_wrong", "Run `sideclaw init --port PORT`.", "the API's port is 0, so OpenClaw cannot know where its MCP servers are")
	case len(edits) > 0:
		e.add(Failure, "mcp_wrong", runInit, "OpenClaw cannot use sideclaw's tools, without which the guest cannot run; it needs: %s", list(edits))
	default:
		e.ok("mcp", "both MCP servers are registered on port %d", e.apiPort())
	}
	e.checkSkill(o)
	e.checkPlugins()
}

// list shows the first few edits.
func list(edits []setup.Edit) string {
	var shown []string
	for i, edit := range edits {
		if i == 2 {
			shown = append(shown, "and more")
			break
		}
		shown = append(shown, edit.String())
	}
	return strings.Join(shown, "; ")
}

func (e *checker) checkSkill(o *setup.OpenClaw) {
	folder := skill.Folder(o.SkillsDir())
	moveAway := func(folder string) string { return "`mv " + skill.Quote(folder) + " ~/society-ai.old`" }
	switch state, err := skill.Check(folder, setup.SkillOptions(e.settings)); {
	case err != nil:
		e.add(Warning, "skill_unreadable", "Run "+moveAway(folder)+", then `sideclaw init`.", "the skill cannot be read: %v", err)
	case state == skill.Missing:
		e.add(Warning, "skill_missing", runInit, "the skill is not in %s", folder)
	case state == skill.Outdated:
		e.add(Warning, "skill_outdated", runInit, "the skill in %s is out of date", folder)
	case state == skill.Changed:
		e.add(Warning, "skill_changed", "If you want sideclaw's, run "+moveAway(folder)+", then `sideclaw init`.", "the skill in %s has changes of yours, and is not updated", folder)
	default:
		e.ok("skill", "the skill is installed")
	}
	if nearer := filepath.Join(o.OwnerWorkspace(), "skills", skill.Name); setup.Exists(nearer) {
		if state, _ := skill.Check(nearer, setup.SkillOptions(e.settings)); state != skill.Current {
			e.add(Warning, "skill_shadowed", "If you want sideclaw's, run "+moveAway(nearer)+".", "your agent uses the skill in %s instead", nearer)
		}
	}
	if _, works := setup.AgentToken(e.settings); !works {
		e.add(Failure, "skill_token", runInit, "the skill's scripts have no token that the API accepts")
	}
}

func (e *checker) checkPlugins() {
	old, before := e.settings.OldPlugins, len(e.report)
	const move = "Run `sideclaw init`, then `openclaw gateway restart`."
	if old.SocietyAI.Enabled {
		e.add(Failure, "old_plugin_enabled", move, "the Society AI plugin is on, and takes the agent's name on the hub")
	}
	switch {
	case old.ARP.Enabled:
		e.add(Failure, "old_plugin_enabled", move, "the ARP plugin is on, and it and sideclaw push each other off the relay")
	case old.ARPChannel && old.ARP.Present:
		e.add(Warning, "arp_left_behind", runInit, "channels.arp is still in openclaw.json, and will stop OpenClaw from starting once its plugin is removed")
	case old.ARPChannel:
		e.add(Failure, "arp_left_behind", runInit, "channels.arp is in openclaw.json: either its plugin still runs, or OpenClaw cannot start")
	}
	if len(e.report) == before {
		e.ok("plugins", "neither old plugin is on")
	}
}
