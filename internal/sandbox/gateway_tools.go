package sandbox

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// A sample of the real gateway's own tools, and of the other ways that a list can name them.
var (
	coreTools = []string{
		"apply_patch", "automations", "edit", "exec", "ls", "message", "read", "session_status", "sessions_list",
		"web_fetch", "write",
	}
	pluginTools = []string{"browser", "memory_get", "memory_search"}
	toolNames   = map[string][]string{
		"bash": {"exec"}, "cron": {"automations"}, "bundle-mcp": {"*__*"},
		"group:fs":      {"ls", "read", "write", "edit", "apply_patch"},
		"group:web":     {"web_*"},
		"group:memory":  {"memory_*"},
		"group:plugins": {"*__*", "browser", "memory_*"},
	}
	toolProfiles = map[string][]string{
		"minimal":   {"session_status"},
		"messaging": {"bundle-mcp", "message", "session*"},
		"coding":    {"bundle-mcp", "group:fs", "group:web", "group:memory", "exec", "cron", "session*"},
	}
	sandboxTools = []string{"group:fs", "exec", "session*"}
)

func listsTool(list []string, tool string) bool {
	return slices.ContainsFunc(list, func(entry string) bool {
		matches, _ := path.Match(strings.ToLower(entry), tool)
		return matches || listsTool(toolNames[entry], tool)
	})
}

// permits applies one layer of the policy. An empty allow list restricts nothing.
func (l toolLists) permits(tool string) bool {
	allow := slices.Concat(l.Allow, l.AlsoAllow)
	isImplied := tool == "apply_patch" && listsTool(allow, "write")
	return (len(l.Allow) == 0 || isImplied || listsTool(allow, tool)) && !listsTool(l.Deny, tool)
}

// toolPolicy is the layers that a tool must all pass.
type toolPolicy struct {
	layers []toolLists
	// isExplicit says that someone wrote an allow list, so that a run with no tool fails.
	isExplicit bool
}

func (p toolPolicy) permitted(tools []string) []string {
	return slices.DeleteFunc(slices.Clone(tools), func(tool string) bool {
		return slices.ContainsFunc(p.layers, func(l toolLists) bool { return !l.permits(tool) })
	})
}

// toolPolicy returns an agent's policy for a run on a model.
func (s *gatewaySettings) toolPolicy(agentID, model string) toolPolicy {
	agent := s.Agents.Entries[agentID]
	own, shared := agent.Tools, s.Tools
	ownProvider, sharedProvider := own.forModel(model), shared.forModel(model)
	layers := []toolLists{shared.toolLists, sharedProvider, own.toolLists, ownProvider}
	if cmp.Or(agent.Sandbox.Mode, s.Agents.Defaults.Sandbox.Mode, "off") != "off" {
		also := firstGiven(own.Sandbox.Tools.AlsoAllow, shared.Sandbox.Tools.AlsoAllow)
		layers = append(layers, toolLists{Allow: sandboxTools, AlsoAllow: also})
	}
	isExplicit := slices.ContainsFunc(layers, func(l toolLists) bool { return len(l.Allow) > 0 })

	sender, hasOwn := own.BySender["*"]
	if !hasOwn {
		sender = shared.BySender["*"]
	}
	layers = append(layers, sender, profileOf(own.toolLists, shared.toolLists), profileOf(ownProvider, sharedProvider))
	return toolPolicy{layers, isExplicit}
}

func (t toolSettings) forModel(model string) toolLists {
	if lists, exists := t.ByProvider[model]; exists {
		return lists
	}
	return t.ByProvider[providerOf(model)]
}

func profileOf(own, shared toolLists) toolLists {
	return toolLists{
		Allow:     toolProfiles[cmp.Or(own.Profile, shared.Profile)],
		AlsoAllow: firstGiven(own.AlsoAllow, shared.AlsoAllow),
	}
}

func firstGiven(own, shared []string) []string {
	if own != nil {
		return own
	}
	return shared
}

// mcpTools lists the tools of the MCP servers that are registered and enabled.
func (g *Gateway) mcpTools() []string {
	servers := g.settings().MCP.Servers
	return slices.DeleteFunc(slices.Clone(g.opts.MCPTools), func(tool string) bool {
		name, short, _ := strings.Cut(tool, "__")
		server, exists := servers[name]
		filter := toolLists{Allow: server.ToolFilter.Include, Deny: server.ToolFilter.Exclude}
		return !exists || server.Enabled != nil && !*server.Enabled || !filter.permits(short)
	})
}
