package sandbox

import (
	"cmp"
	"slices"
	"strings"
)

// GatewayAgent is an entry of the gateway's agents.entries.
type GatewayAgent struct {
	ID, Workspace string
	Allow, Deny   []string // tools.allow and tools.deny; * is a wildcard
	AlsoAllow     []string // tools.alsoAllow
	WorkspaceOnly bool     // tools.fs.workspaceOnly
	// NoSkills is skills:[], under which invoking $weather, the one installed
	// skill, fails the run.
	NoSkills bool
	// ExtraTools appear in tools.effective though the config does not show
	// them, as those of a native runtime might.
	ExtraTools []string
}

// RestrictedGuest is the guest agent that a [Gateway] has by default.
func RestrictedGuest() GatewayAgent {
	return GatewayAgent{ID: "guest", Workspace: "/sandbox/workspace-guest", Allow: []string{"sideclaw-guest__*"}, WorkspaceOnly: true, NoSkills: true}
}

// SetAgent adds an agent, or replaces the one with its id.
func (g *Gateway) SetAgent(agent GatewayAgent) {
	g.Configure(func(o *GatewayOptions) {
		o.Agents = slices.Clone(o.Agents)
		if existing := o.agent(agent.ID); existing != nil {
			*existing = agent
		} else {
			o.Agents = append(o.Agents, agent)
		}
	})
}

// RemoveAgent deletes an agent.
func (g *Gateway) RemoveAgent(id string) {
	g.Configure(func(o *GatewayOptions) {
		o.Agents = slices.DeleteFunc(slices.Clone(o.Agents), func(a GatewayAgent) bool { return a.ID == id })
	})
}

func (o *GatewayOptions) agent(id string) *GatewayAgent {
	if i := slices.IndexFunc(o.Agents, func(a GatewayAgent) bool { return a.ID == id }); i >= 0 {
		return &o.Agents[i]
	}
	return nil
}

func (o *GatewayOptions) maxConcurrent() int { return cmp.Or(o.MaxConcurrent, 8) }

type effectiveTool struct {
	ID        string `json:"id"`
	Source    string `json:"source"`
	MCPServer string `json:"mcpServer,omitempty"`
}

type toolGroup struct {
	ID     string          `json:"id"`
	Source string          `json:"source"`
	Tools  []effectiveTool `json:"tools"`
}

type toolNotice struct {
	ID       string `json:"id"`
	Severity string `json:"severity"`
}

type effectiveTools struct {
	AgentID string       `json:"agentId"`
	Profile string       `json:"profile"`
	Groups  []toolGroup  `json:"groups"`
	Notices []toolNotice `json:"notices,omitempty"`
}

func (e *effectiveTools) add(source string, ids []string) {
	group := toolGroup{ID: source, Source: source}
	for _, id := range ids {
		tool := effectiveTool{ID: id, Source: source}
		if source == "mcp" {
			tool.MCPServer, _, _ = strings.Cut(id, "__")
		}
		group.Tools = append(group.Tools, tool)
	}
	if len(group.Tools) > 0 {
		e.Groups = append(e.Groups, group)
	}
}

func (g *Gateway) toolsEffective(r *gatewayRequest) *gatewayError {
	var p sessionParams
	key, agent, failure := g.decodeSession(r, &p, "sessionKey agentId")
	if failure != nil {
		return failure
	}
	s := g.sessions[key]
	if s == nil {
		return invalid(`unknown session key "` + key + `"`)
	}
	tools := effectiveTools{AgentID: agent.ID, Profile: "full", Groups: []toolGroup{}}
	settings := g.settings()
	policy := settings.toolPolicy(agent.ID, g.chain(agent.ID, key)[0])
	tools.add("core", policy.permitted(coreTools))
	tools.add("plugin", append(policy.permitted(pluginTools), agent.ExtraTools...))
	if s.hasSlot {
		tools.add("mcp", policy.permitted(g.mcpTools()))
	} else if len(g.opts.MCPTools) > 0 {
		tools.Notices = []toolNotice{{"mcp-not-yet-connected", "info"}}
	}
	r.respond(tools, nil)
	return nil
}
