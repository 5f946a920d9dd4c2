package sandbox

import (
	"cmp"
	"path"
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

func (g *Gateway) agentsList(r *gatewayRequest) *gatewayError {
	type entry struct {
		ID        string `json:"id"`
		Workspace string `json:"workspace"`
	}
	list := struct {
		DefaultID string  `json:"defaultId"`
		Ownership string  `json:"ownership"`
		MainKey   string  `json:"mainKey"`
		Agents    []entry `json:"agents"`
	}{Ownership: "explicit", MainKey: "main"}
	for _, agent := range g.opts.Agents {
		list.DefaultID = cmp.Or(list.DefaultID, agent.ID)
		list.Agents = append(list.Agents, entry{agent.ID, agent.Workspace})
	}
	r.respond(list, nil)
	return nil
}

type agentEntry struct {
	Workspace string   `json:"workspace,omitempty"`
	Skills    []string `json:"skills,omitzero"`
	Tools     struct {
		Allow     []string `json:"allow,omitzero"`
		AlsoAllow []string `json:"alsoAllow,omitzero"`
		Deny      []string `json:"deny,omitzero"`
		FS        struct {
			WorkspaceOnly bool `json:"workspaceOnly"`
		} `json:"fs,omitzero"`
	} `json:"tools,omitzero"`
}

func (g *Gateway) configGet(r *gatewayRequest) *gatewayError {
	var snapshot struct {
		Exists bool `json:"exists"`
		Valid  bool `json:"valid"`
		Config struct {
			Agents struct {
				Ownership string `json:"ownership"`
				Defaults  struct {
					MaxConcurrent int `json:"maxConcurrent"`
				} `json:"defaults"`
				Entries map[string]agentEntry `json:"entries"`
			} `json:"agents"`
		} `json:"config"`
	}
	snapshot.Exists, snapshot.Valid = true, true
	agents := &snapshot.Config.Agents
	agents.Ownership, agents.Defaults.MaxConcurrent, agents.Entries = "explicit", g.opts.maxConcurrent(), map[string]agentEntry{}
	for _, agent := range g.opts.Agents {
		entry := agentEntry{Workspace: agent.Workspace}
		entry.Tools.Allow, entry.Tools.AlsoAllow, entry.Tools.Deny = agent.Allow, agent.AlsoAllow, agent.Deny
		entry.Tools.FS.WorkspaceOnly = agent.WorkspaceOnly
		if agent.NoSkills {
			entry.Skills = []string{}
		}
		agents.Entries[agent.ID] = entry
	}
	r.respond(snapshot, nil)
	return nil
}

// A sample of the real gateway's own tools.
var (
	coreTools   = []string{"edit", "exec", "message", "read", "session_status", "sessions_list", "web_fetch", "write"}
	pluginTools = []string{"browser", "memory_get", "memory_search"}
)

// permits applies the tool policy. An empty allow list restricts nothing.
func (a *GatewayAgent) permits(tool string) bool {
	matches := func(pattern string) bool {
		ok, _ := path.Match(pattern, tool)
		return ok
	}
	allowed := len(a.Allow) == 0 || slices.ContainsFunc(a.Allow, matches) || slices.ContainsFunc(a.AlsoAllow, matches)
	return allowed && !slices.ContainsFunc(a.Deny, matches)
}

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

func (e *effectiveTools) add(source string, agent *GatewayAgent, ids ...string) {
	group := toolGroup{ID: source, Source: source}
	for _, id := range ids {
		tool := effectiveTool{ID: id, Source: source}
		if source == "mcp" {
			tool.MCPServer, _, _ = strings.Cut(id, "__")
		}
		if agent.permits(id) || slices.Contains(agent.ExtraTools, id) {
			group.Tools = append(group.Tools, tool)
		}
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
	tools.add("core", agent, coreTools...)
	tools.add("plugin", agent, slices.Concat(pluginTools, agent.ExtraTools)...)
	if len(s.rows) > 0 {
		tools.add("mcp", agent, g.opts.MCPTools...)
	} else if len(g.opts.MCPTools) > 0 {
		tools.Notices = []toolNotice{{"mcp-not-yet-connected", "info"}}
	}
	r.respond(tools, nil)
	return nil
}
