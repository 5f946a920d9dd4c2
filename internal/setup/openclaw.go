package setup

import (
	"cmp"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sideclaw/sideclaw/connectors/openclaw"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/skill"
	"github.com/sideclaw/sideclaw/internal/wire"
)

// OpenClaw is the OpenClaw of this machine, read from its files: its command takes seconds to start.
type OpenClaw struct {
	settings config.Settings
	path     func(string) string
	file     struct {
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
	Skills    []string `json:"skills"`
	Heartbeat *struct {
		AgentID string `json:"agentId"`
	} `json:"heartbeat"`
	Tools struct {
		Allow     []string `json:"allow"`
		AlsoAllow []string `json:"alsoAllow"`
		Deny      []string `json:"deny"`
		FS        struct {
			WorkspaceOnly bool `json:"workspaceOnly"`
		} `json:"fs"`
		Elevated struct {
			Enabled *bool `json:"enabled"`
		} `json:"elevated"`
	} `json:"tools"`
}

// Inspect reads openclaw.json. One that is absent is empty.
func Inspect(options config.Options, settings config.Settings) (*OpenClaw, error) {
	read, err := config.ReadOpenClaw(options)
	if err != nil {
		return nil, err
	}
	o := &OpenClaw{settings: settings, path: read.Path}
	if err := wire.Decode(read.JSON, &o.file); err != nil {
		return nil, err
	}
	agents := &o.file.Agents
	if agents.Entries == nil {
		agents.Entries = map[string]agentEntry{}
	}
	for _, entry := range agents.List {
		agents.Entries[strings.ToLower(entry.ID)] = entry
	}
	return o, nil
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
type Edit struct {
	// Key is a path of keys joined by dots. None of those used here has a dot of its own.
	Key string
	// Value is merged into what is there; nil removes it.
	Value any
}

// edits collects the changes that are needed.
type edits []Edit

func (e *edits) unless(holds bool, key string, value any) {
	if !holds {
		*e = append(*e, Edit{key, value})
	}
}

// GuestEdits is what it takes to give OpenClaw a restricted guest.
func (o *OpenClaw) GuestEdits() []Edit {
	var e edits
	agents, owner := o.file.Agents, o.ownerAgent()
	guest, exists := agents.Entries[o.settings.Guest.Agent]
	key, tools := "agents.entries."+o.settings.Guest.Agent, guest.Tools
	// The one agent of a new OpenClaw is implied, and a list without it would replace it.
	e.unless(len(agents.Entries) > 0, "agents.entries.main", struct{}{})
	if shared := agents.Defaults.Heartbeat; !exists && len(agents.Entries) <= 1 && shared != nil {
		// Without an owner, shared heartbeats would run, and be paid for, on the guest too.
		e.unless(shared.AgentID != "", "agents.defaults.heartbeat.agentId", o.defaultAgent())
	}
	model := agents.Entries[owner].Model
	e.unless(exists || agents.Defaults.Model != nil || model == nil, key+".model", json.RawMessage(model))
	e.unless(o.path(guest.Workspace) == o.GuestWorkspace(), key+".workspace", o.GuestWorkspace())
	e.unless(guest.Skills != nil && len(guest.Skills) == 0, key+".skills", []string{})
	// An owner who denied the guest every tool meant it.
	allow := append([]string{openclaw.GuestTools}, o.settings.Guest.Tools...)
	e.unless(slices.Contains(tools.Deny, "*") || slices.Equal(slices.Sorted(slices.Values(tools.Allow)), slices.Sorted(slices.Values(allow))), key+".tools.allow", allow)
	e.unless(len(tools.AlsoAllow) == 0, key+".tools.alsoAllow", nil)
	e.unless(tools.FS.WorkspaceOnly, key+".tools.fs.workspaceOnly", true)
	e.unless(tools.Elevated.Enabled != nil && !*tools.Elevated.Enabled, key+".tools.elevated.enabled", false)
	return e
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
