package sandbox

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/sideclaw/sideclaw/internal/mergepatch"
	"github.com/sideclaw/sideclaw/internal/text"
)

// gatewaySettings is the part of openclaw.json that the sandbox acts on.
type gatewaySettings struct {
	Agents struct {
		Ownership string `json:"ownership"`
		Defaults  struct {
			agentEntry
			MaxConcurrent int `json:"maxConcurrent"`
		} `json:"defaults"`
		Entries map[string]agentEntry `json:"entries"`
	} `json:"agents"`
	Tools  toolSettings `json:"tools,omitzero"`
	Models struct {
		Providers map[string]providerEntry `json:"providers"`
	} `json:"models"`
	Auth struct {
		Profiles map[string]struct{ Provider string } `json:"profiles"`
	} `json:"auth,omitzero"`
	MCP struct {
		Servers map[string]serverEntry `json:"servers"`
	} `json:"mcp"`
}

type agentEntry struct {
	Workspace string                `json:"workspace,omitempty"`
	Skills    []string              `json:"skills,omitzero"`
	Tools     toolSettings          `json:"tools,omitzero"`
	Model     modelSetting          `json:"model,omitzero"`
	Models    map[string]modelEntry `json:"models,omitzero"`
	Sandbox   struct {
		Mode string `json:"mode"`
	} `json:"sandbox,omitzero"`
}

type toolLists struct {
	Profile   string   `json:"profile,omitempty"`
	Allow     []string `json:"allow,omitzero"`
	AlsoAllow []string `json:"alsoAllow,omitzero"`
	Deny      []string `json:"deny,omitzero"`
}

type toolSettings struct {
	toolLists
	FS struct {
		WorkspaceOnly bool `json:"workspaceOnly"`
	} `json:"fs,omitzero"`
	ByProvider map[string]toolLists `json:"byProvider,omitzero"`
	BySender   map[string]toolLists `json:"toolsBySender,omitzero"`
	Sandbox    struct {
		Tools toolLists `json:"tools"`
	} `json:"sandbox,omitzero"`
}

type modelSetting struct {
	Primary   string   `json:"primary"`
	Fallbacks []string `json:"fallbacks,omitzero"`
}

// UnmarshalJSON also takes the short form, which is the primary model's name.
func (m *modelSetting) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &m.Primary)
	}
	type object modelSetting
	return json.Unmarshal(data, (*object)(m))
}

type runtimeSetting struct {
	ID     string `json:"id"`
	Source string `json:"source,omitempty"`
}

type modelEntry struct {
	ID      string         `json:"id,omitempty"`
	Alias   string         `json:"alias,omitempty"`
	Runtime runtimeSetting `json:"agentRuntime,omitzero"`
}

type providerEntry struct {
	BaseURL string         `json:"baseUrl"`
	Runtime runtimeSetting `json:"agentRuntime,omitzero"`
	Models  []modelEntry   `json:"models"`
}

type serverEntry struct {
	Enabled    *bool `json:"enabled,omitempty"`
	ToolFilter struct {
		Include []string `json:"include"`
		Exclude []string `json:"exclude"`
	} `json:"toolFilter,omitzero"`
}

// settingsFile is the openclaw.json that the options amount to.
type settingsFile struct {
	text     json.RawMessage
	settings gatewaySettings
	valid    bool
	// applied is the hash that config.get last reported as taken up.
	applied string
}

func (o *GatewayOptions) baseSettings() gatewaySettings {
	var s gatewaySettings
	s.Agents.Ownership = "explicit"
	s.Agents.Defaults.MaxConcurrent = o.maxConcurrent()
	s.Agents.Defaults.Model.Primary = "scripted/m"
	s.Models.Providers = map[string]providerEntry{
		"scripted": {BaseURL: "http://127.0.0.1/v1", Models: []modelEntry{{ID: "m"}}},
	}
	s.Agents.Entries = map[string]agentEntry{}
	for _, agent := range o.Agents {
		entry := agentEntry{Workspace: agent.Workspace}
		entry.Tools.Allow, entry.Tools.AlsoAllow, entry.Tools.Deny = agent.Allow, agent.AlsoAllow, agent.Deny
		entry.Tools.FS.WorkspaceOnly = agent.WorkspaceOnly
		if agent.NoSkills {
			entry.Skills = []string{}
		}
		s.Agents.Entries[agent.ID] = entry
	}
	s.MCP.Servers = map[string]serverEntry{}
	for _, tool := range o.MCPTools {
		server, _, _ := strings.Cut(tool, "__")
		s.MCP.Servers[server] = serverEntry{}
	}
	return s
}

// settings returns the settings in force.
func (g *Gateway) settings() *gatewaySettings { return &g.file.settings }

// loadSettings works the settings out from the options.
func (g *Gateway) loadSettings() {
	var settings gatewaySettings
	text, err := mergepatch.Apply(encode(g.opts.baseSettings()), []byte(cmp.Or(g.opts.Settings, "{}")))
	g.file.valid = err == nil && json.Unmarshal(text, &settings) == nil
	if g.file.valid {
		g.file.text, g.file.settings = text, settings
	} else {
		g.file.text = json.RawMessage("{}") // the real gateway goes on with its last good settings, and shows none
	}
}

func (g *Gateway) configGet(r *gatewayRequest) *gatewayError {
	snapshot := struct {
		Exists  bool            `json:"exists"`
		Valid   bool            `json:"valid"`
		Config  json.RawMessage `json:"config"`
		Saved   string          `json:"configRevisionHash"`
		Applied string          `json:"appliedConfigHash"`
	}{Exists: true, Valid: g.file.valid, Config: g.file.text, Saved: text.Digest(string(g.file.text))}
	if !g.opts.Unapplied {
		g.file.applied = snapshot.Saved
	}
	snapshot.Applied = g.file.applied
	r.respond(snapshot, nil)
	return nil
}
