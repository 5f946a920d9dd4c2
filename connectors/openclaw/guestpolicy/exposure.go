package guestpolicy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sideclaw/sideclaw/internal/text"
)

// Exposure is what strangers gain from tools that the owner named.
type Exposure struct {
	Tools []string
	// Effect completes the sentence "With these tools, a stranger can".
	Effect string
	// Remedy is empty if the tools reach nothing of the owner's and nothing of another stranger's.
	Remedy string
}

// String is the exposure as a sentence.
func (e Exposure) String() string {
	return text.Printable(fmt.Sprintf("with %s, a stranger can %s", join(e.Tools), e.Effect))
}

const takeOut = "Take that out of guest.tools, then run `sideclaw init`."

// ownerTools are those of the owner's MCP server.
var ownerTools = "sideclaw__delegate_task sideclaw__relay_post sideclaw__" + strings.Join(ServerToolNames, " sideclaw__")

// rule says what some tools expose, under the settings in force.
type rule struct {
	tools    string
	describe func(g *Guest) (effect, remedy string)
}

func always(effect, remedy string) func(*Guest) (string, string) {
	return func(*Guest) (string, string) { return effect, remedy }
}

var rules = []rule{
	{"exec process", (*Guest).shellExposure},
	{"write edit apply_patch", always(
		"rewrite the guest's workspace, and so the AGENTS.md that instructs it for every other stranger", takeOut)},
	{"sessions sessions_list sessions_history sessions_search sessions_send session_status", (*Guest).sessionExposure},
	{"sessions_spawn subagents", always("start runs that you pay for and sideclaw does not count, "+
		"also on any agent in subagents.allowAgents and on any ACP program that you have enabled", takeOut)},
	{"message conversations_list conversations_send conversations_turn", always(
		"read and send messages as you, on your chat channels", takeOut)},
	{"browser", always("drive OpenClaw's browser, with every site that it is logged in to", takeOut)},
	{"terminal nodes computer mobile_ui screen portal", always(
		"ask for control of this machine and of your paired devices", takeOut)},
	{"gateway plugins openclaw automations secrets skill_workshop", always(
		"ask to read or change OpenClaw's settings, secrets, plugins, skills and schedules", takeOut)},
	{"github_publish github_identity_status", always("use your GitHub identity", takeOut)},
	{ownerTools, always("use your own sideclaw tools: delegate at your cost, and read and post in every channel", takeOut)},
	{"web_fetch", (*Guest).fetchExposure},
	{"memory_get memory_search", (*Guest).memoryExposure},
	{"wiki_get wiki_search wiki_apply", (*Guest).wikiExposure},
	{"read ls view_image pdf", always("read every file in the guest's workspace, and the files of its skills", "")},
	{"web_search x_search code_execution image_generate music_generate video_generate tts", always(
		"use a provider that you pay for", "")},
}

// Exposures says what each tool in guest.tools exposes, whether it is named outright, by pattern or by group.
func (g *Guest) Exposures() []Exposure {
	var exposures []Exposure
	var described []string
	for _, r := range rules {
		tools := g.requested(strings.Fields(r.tools))
		if len(tools) > 0 {
			effect, remedy := r.describe(g)
			exposures = append(exposures, Exposure{tools, effect, remedy})
			described = append(described, tools...)
		}
	}
	// A pattern may also match tools of plugins and MCP servers, and so may be no more known than a strange name.
	unknown := filter(g.Settings.Tools, func(entry string) bool {
		name := normalize(entry)
		isKnown := slices.Contains(described, name) || members(name) != nil || strings.HasPrefix(name, Server+"__")
		return !isKnown && !g.agent().Tools.denies(name)
	})
	if len(unknown) > 0 {
		exposures = append(exposures, Exposure{
			unknown, "use whatever other tools that names, which sideclaw cannot judge",
			"Check what they do. If in doubt, take that out of guest.tools, then run `sideclaw init`.",
		})
	}
	return exposures
}

// HasUnusableSkills reports whether the guest has skills but cannot read them, so that OpenClaw offers it none.
func (g *Guest) HasUnusableSkills() bool {
	return len(g.agent().Skills) > 0 && len(g.granted([]string{"read"})) == 0
}

func (g *Guest) shellExposure() (effect, remedy string) {
	remedy = fmt.Sprintf(`Set %s to {mode: "all", scope: "session", workspaceAccess: "none"}, `+
		"with no network and no binds, or take that out of guest.tools. Then run `sideclaw init`.", g.key("sandbox"))
	if !g.isSandboxed() {
		return "run any command as OpenClaw's user, and so read your files and the gateway's token", remedy
	}
	own, shared := g.agent().Sandbox, g.defaults().Sandbox
	var gaps []string
	if cmp.Or(own.Scope, shared.Scope) != "session" {
		gaps = append(gaps, "is shared with other strangers")
	}
	if cmp.Or(own.WorkspaceAccess, shared.WorkspaceAccess, "none") != "none" {
		gaps = append(gaps, "holds the guest's workspace")
	}
	if cmp.Or(own.Docker.Network, shared.Docker.Network, "none") != "none" {
		gaps = append(gaps, "has a network")
	}
	if binds := slices.Concat(shared.Docker.Binds, own.Docker.Binds); len(binds) > 0 {
		gaps = append(gaps, "mounts "+join(binds))
	}
	if len(gaps) == 0 {
		return "run commands in a container of that conversation's own, with no network and none of your files", ""
	}
	return "run commands in a container that " + strings.Join(gaps, " and "), remedy
}

func (g *Guest) sessionExposure() (effect, remedy string) {
	tools := g.Config.Tools
	switch visibility := cmp.Or(tools.Sessions.Visibility, "all"); {
	case visibility == "self" || visibility == "tree":
		return "reach that conversation's own sessions", ""
	case visibility == "agent" || !tools.AgentToAgent.IsOn():
		return "reach every other stranger's conversation", takeOut
	}
	return "reach your own agent's chats, and every other stranger's conversation", takeOut
}

func (g *Guest) fetchExposure() (effect, remedy string) {
	const key = "tools.web.fetch."
	const undo = "Remove " + key + "%s from openclaw.json, or take web_fetch out of guest.tools and run `sideclaw init`."
	switch fetch := g.Config.Tools.Web.Fetch; {
	case fetch.SSRFPolicy.AllowPrivateNetwork:
		return "fetch from this machine and your private network, which includes sideclaw's own API",
			fmt.Sprintf(undo, "ssrfPolicy.dangerouslyAllowPrivateNetwork")
	case len(fetch.SSRFPolicy.AllowedHostnames) > 0:
		return "fetch from " + join(fetch.SSRFPolicy.AllowedHostnames) + ", even at a private address",
			fmt.Sprintf(undo, "ssrfPolicy.allowedHostnames")
	case fetch.SSRFPolicy.AllowUniqueLocal:
		return "fetch from the private IPv6 addresses of your network",
			fmt.Sprintf(undo, "ssrfPolicy.allowIpv6UniqueLocalRange")
	case fetch.UseTrustedEnvProxy:
		return "fetch from any host that your proxy can reach", fmt.Sprintf(undo, "useTrustedEnvProxy")
	}
	return "fetch public URLs from your address, and send out in one whatever is in the guest's prompt", ""
}

func (g *Guest) memoryExposure() (effect, remedy string) {
	own, shared := g.agent().Memory.Search, g.Config.Memory.Search
	reach := []string{"the guest's own memory files"}
	var fixes []string
	for _, extra := range slices.Concat(shared.ExtraPaths, own.ExtraPaths) {
		reach = append(reach, "the notes in "+extra.Path)
	}
	if len(reach) > 1 {
		fixes = append(fixes, "Keep memory.search.extraPaths in your own agent's entry only.")
	}
	indexesSessions := slices.Contains(inherit(own.Sources, shared.Sources), "sessions")
	if indexesSessions || g.recallsConversations() {
		reach = append(reach, "other strangers' conversations")
	}
	if indexesSessions {
		fixes = append(fixes, fmt.Sprintf(`Set %s to ["memory"].`, g.key("memory.search.sources")))
	}
	if g.recallsConversations() {
		fixes = append(fixes, "Run `sideclaw init`, which turns off the guest's rememberAcrossConversations.")
	}
	if g.sharesWiki() {
		reach = append(reach, "your wiki vault")
		fixes = append(fixes, separateWiki)
	}
	return "read " + join(reach), strings.Join(fixes, " ")
}

const separateWiki = `Set plugins.entries.memory-wiki.config.vault.scope to "agent".`

func (g *Guest) wikiExposure() (effect, remedy string) {
	if g.sharesWiki() {
		return "use your wiki vault", separateWiki
	}
	return "use the guest's own wiki vault, if there is one, which all strangers share", takeOut
}

func (g *Guest) sharesWiki() bool {
	wiki := g.Config.Plugins.Entries.Wiki
	return wiki != nil && wiki.IsOn() && wiki.Config.Vault.Scope != "agent"
}

// recallsConversations reports whether memory search may draw on the guest's other sessions. It does by default.
func (g *Guest) recallsConversations() bool {
	recalls := cmp.Or(g.agent().Memory.Search.RememberAcrossConversations, g.Config.Memory.Search.RememberAcrossConversations)
	return recalls == nil || *recalls
}

// turnOffRecall keeps one stranger's conversation from another who has the memory tools.
func (g *Guest) turnOffRecall() []Edit {
	if len(g.granted(groups["group:memory"])) == 0 || !g.recallsConversations() {
		return nil
	}
	return []Edit{g.set(false, "memory", "search", "rememberAcrossConversations")}
}
