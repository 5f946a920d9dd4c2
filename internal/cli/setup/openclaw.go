package setup

import (
	"cmp"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sideclaw/sideclaw/connectors/openclaw/guestpolicy"
	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/cli/skill"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/mergepatch"
)

// OpenClaw is the OpenClaw of this machine, read from its files: its command takes seconds to start.
type OpenClaw struct {
	settings config.Settings
	path     func(string) string
	// text is the whole file as JSON, with its agents under agents.entries.
	text  []byte
	guest *guestpolicy.Guest
	file  struct {
		Agents struct {
			Defaults struct {
				agentEntry
				SystemAgent struct {
					AgentID string `json:"agentId"`
				} `json:"systemAgent"`
			} `json:"defaults"`
			Entries map[string]agentEntry `json:"entries"`
			// List is the older form of Entries.
			List []agentEntry `json:"list"`
		} `json:"agents"`
		MCP struct {
			Servers map[string]mcpServer `json:"servers"`
		} `json:"mcp"`
	}
}

type agentEntry struct {
	ID        string   `json:"id"`
	Default   bool     `json:"default"`
	Workspace string   `json:"workspace"`
	Model     wire.Raw `json:"model"`
	Heartbeat *struct {
		AgentID string `json:"agentId"`
	} `json:"heartbeat"`
}

// Inspect reads openclaw.json. One that is absent is empty.
func Inspect(options config.Options, settings config.Settings) (*OpenClaw, error) {
	read, err := config.ReadOpenClaw(options)
	if err != nil {
		return nil, err
	}
	o := &OpenClaw{settings: settings, path: read.Path, text: read.JSON}
	if err := wire.Decode(read.JSON, &o.file); err != nil {
		return nil, err
	}
	agents := &o.file.Agents
	if agents.Entries == nil {
		agents.Entries = map[string]agentEntry{}
	}
	var moves []Edit
	listed := wire.Get[[]json.RawMessage](read.JSON, "agents", "list")
	for i, entry := range agents.List {
		id := strings.ToLower(entry.ID)
		agents.Entries[id] = entry
		moves = append(moves, Edit{[]string{"agents", "entries", id}, listed[i]})
	}
	o.text, err = mergepatch.Apply(o.text, patchOf(moves, true))
	if err != nil {
		return nil, err
	}
	o.guest, err = o.guestAfter(nil)
	return o, err
}

// defaultAgent is the agent that OpenClaw picks when none is named, or "" if that is open.
func (o *OpenClaw) defaultAgent() string {
	agents := o.file.Agents
	if id := agents.Defaults.SystemAgent.AgentID; id != "" {
		return id
	}
	for id, entry := range agents.Entries {
		if entry.Default || len(agents.Entries) == 1 {
			return id
		}
	}
	if len(agents.List) > 0 {
		return strings.ToLower(agents.List[0].ID)
	}
	if _, hasMain := agents.Entries["main"]; hasMain || len(agents.Entries) == 0 {
		return "main"
	}
	return ""
}

func (o *OpenClaw) ownerAgent() string { return cmp.Or(o.settings.Gateway.Agent, o.defaultAgent()) }

func (o *OpenClaw) workspace(agent string) string {
	agents, stateDir := o.file.Agents, o.settings.Files.OpenClawStateDir.Path
	shared := o.path(agents.Defaults.Workspace)
	switch own := agents.Entries[agent].Workspace; {
	case own != "":
		return o.path(own)
	case agent == o.defaultAgent():
		return cmp.Or(shared, filepath.Join(stateDir, "workspace"))
	case shared != "":
		return filepath.Join(shared, agent)
	}
	return filepath.Join(stateDir, "workspace-"+agent)
}

// OwnerWorkspace is the folder of the agent that serves trusted senders.
func (o *OpenClaw) OwnerWorkspace() string { return o.workspace(o.ownerAgent()) }

// GuestWorkspace is the guest's folder if it has one of its own, and else the one that it should get.
func (o *OpenClaw) GuestWorkspace() string {
	guest, entries := o.settings.Guest.Agent, o.file.Agents.Entries
	current := o.path(entries[guest].Workspace)
	shared := slices.ContainsFunc(append(slices.Collect(maps.Keys(entries)), o.ownerAgent()), func(other string) bool {
		inside, err := filepath.Rel(current, o.workspace(other))
		return other != guest && err == nil && filepath.IsLocal(inside)
	})
	if current == "" || shared {
		return filepath.Join(o.settings.Files.OpenClawStateDir.Path, "workspace-"+guest)
	}
	return current
}

// SkillsDir is the folder of skills that all agents share.
func (o *OpenClaw) SkillsDir() string {
	return filepath.Join(o.settings.Files.OpenClawStateDir.Path, "skills")
}

// SkillOptions is what the skill's scripts need to know of these settings.
func SkillOptions(settings config.Settings) skill.Options {
	return skill.Options{StateDir: settings.StateDir, CertFile: settings.API.TLSCertFile}
}

// Edit is one change to openclaw.json.
type Edit guestpolicy.Edit

// edits collects the changes that are needed.
type edits []Edit

// unless adds an edit of a key whose parts, joined by dots, have no dot of their own.
func (e *edits) unless(holds bool, key string, value any) {
	if !holds {
		*e = append(*e, Edit{strings.Split(key, "."), value})
	}
}

// pluginEdits turns the old plugins off.
func (o *OpenClaw) pluginEdits() []Edit {
	var e edits
	old := o.settings.OldPlugins
	e.unless(!old.SocietyAI.Enabled, "plugins.entries.society-ai.enabled", false)
	e.unless(!old.ARP.Enabled && (old.ARP.Present || !old.ARPChannel), "plugins.entries.arp.enabled", false)
	e.unless(!old.ARPChannel, "channels.arp", nil)
	return e
}
