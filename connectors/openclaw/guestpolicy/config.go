package guestpolicy

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Config is the part of openclaw.json that bears on the guest.
type Config struct {
	Agents struct {
		Defaults Defaults         `json:"defaults"`
		Entries  map[string]Agent `json:"entries"`
	} `json:"agents"`
	Tools  Tools  `json:"tools"`
	Memory memory `json:"memory"`
	Models struct {
		Providers map[string]provider `json:"providers"`
	} `json:"models"`
	Auth struct {
		Profiles map[string]struct {
			Provider string `json:"provider"`
		} `json:"profiles"`
		Order map[string][]string `json:"order"`
	} `json:"auth"`
	MCP struct {
		Servers map[string]mcpServer `json:"servers"`
	} `json:"mcp"`
	Plugins struct {
		Entries struct {
			Codex *toggle `json:"codex"`
			Wiki  *struct {
				toggle
				Config struct {
					Vault struct {
						Scope string `json:"scope"`
					} `json:"vault"`
				} `json:"config"`
			} `json:"memory-wiki"`
		} `json:"entries"`
	} `json:"plugins"`
}

// Agent is an entry of agents.entries.
type Agent struct {
	Workspace string   `json:"workspace"`
	CWD       string   `json:"cwd"`
	Skills    []string `json:"skills"`
	Tools     Tools    `json:"tools"`
	Memory    memory   `json:"memory"`
	Sandbox   sandbox  `json:"sandbox"`
	Runtime   struct {
		Type string `json:"type"`
	} `json:"runtime"`

	Model        modelChoice           `json:"model"`
	Models       map[string]modelEntry `json:"models"`
	UtilityModel *string               `json:"utilityModel"`
	ModelPolicy  struct {
		Allow []string `json:"allow"`
	} `json:"modelPolicy"`
	Subagents struct {
		Model modelChoice `json:"model"`
	} `json:"subagents"`
}

// Defaults is agents.defaults. Its own fields cannot be set for one agent.
type Defaults struct {
	Agent
	ImageModel modelChoice `json:"imageModel"`
	PDFModel   modelChoice `json:"pdfModel"`
	Compaction struct {
		Model       string `json:"model"`
		MemoryFlush struct {
			Model string `json:"model"`
		} `json:"memoryFlush"`
	} `json:"compaction"`
	EmbeddedAgent struct {
		CyberFailover struct {
			Mode  string `json:"mode"`
			Model string `json:"model"`
		} `json:"cyberFailover"`
	} `json:"embeddedAgent"`
}

// Policy is one set of allow and deny lists.
type Policy struct {
	Profile   string   `json:"profile"`
	Allow     []string `json:"allow"`
	AlsoAllow []string `json:"alsoAllow"`
	Deny      []string `json:"deny"`
}

// Tools is the tools section, at the top or in an agent.
type Tools struct {
	Policy
	ByProvider map[string]Policy `json:"byProvider"`
	BySender   map[string]Policy `json:"toolsBySender"`
	Sandbox    struct {
		Tools Policy `json:"tools"`
	} `json:"sandbox"`
	CodeMode *codeMode `json:"codeMode"`
	FS       struct {
		WorkspaceOnly *bool `json:"workspaceOnly"`
	} `json:"fs"`
	Elevated toggle `json:"elevated"`
	Web      struct {
		Fetch struct {
			UseTrustedEnvProxy bool `json:"useTrustedEnvProxy"`
			SSRFPolicy         struct {
				AllowPrivateNetwork bool     `json:"dangerouslyAllowPrivateNetwork"`
				AllowUniqueLocal    bool     `json:"allowIpv6UniqueLocalRange"`
				AllowedHostnames    []string `json:"allowedHostnames"`
			} `json:"ssrfPolicy"`
		} `json:"fetch"`
	} `json:"web"`
	Sessions struct {
		Visibility string `json:"visibility"`
	} `json:"sessions"`
	AgentToAgent toggle `json:"agentToAgent"`
}

// toggle is a section that is on unless it says otherwise.
type toggle struct {
	Enabled *bool `json:"enabled"`
}

// IsOn reports whether the section is enabled.
func (t toggle) IsOn() bool { return t.Enabled == nil || *t.Enabled }

type mcpServer struct {
	toggle
	URL        string `json:"url"`
	ToolFilter struct {
		Include []string `json:"include"`
		Exclude []string `json:"exclude"`
	} `json:"toolFilter"`
}

type sandbox struct {
	Mode            string `json:"mode"`
	Scope           string `json:"scope"`
	WorkspaceAccess string `json:"workspaceAccess"`
	Docker          struct {
		Network string   `json:"network"`
		Binds   []string `json:"binds"`
	} `json:"docker"`
}

type memory struct {
	Search struct {
		ExtraPaths                  []memoryPath `json:"extraPaths"`
		Sources                     []string     `json:"sources"`
		RememberAcrossConversations *bool        `json:"rememberAcrossConversations"`
	} `json:"search"`
}

type runtimeChoice struct {
	ID string `json:"id"`
}

type modelEntry struct {
	Alias    string        `json:"alias"`
	Runtime  runtimeChoice `json:"agentRuntime"`
	CodeMode *bool         `json:"codeMode"`
}

type provider struct {
	BaseURL string          `json:"baseUrl"`
	Runtime runtimeChoice   `json:"agentRuntime"`
	Models  []providerModel `json:"models"`
}

type providerModel struct {
	ID      string        `json:"id"`
	BaseURL string        `json:"baseUrl"`
	Runtime runtimeChoice `json:"agentRuntime"`
	Compat  struct {
		CodeMode      string `json:"codeMode"`
		SupportsTools *bool  `json:"supportsTools"`
	} `json:"compat"`
}

// modelChoice is written as a model's name, or as an object. Nil fallbacks are absent.
type modelChoice struct {
	Primary   string   `json:"primary"`
	Fallbacks []string `json:"fallbacks"`
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (m *modelChoice) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() == '"' {
		return json.UnmarshalDecode(decoder, &m.Primary)
	}
	type object modelChoice
	return json.UnmarshalDecode(decoder, (*object)(m))
}

func (m modelChoice) names() []string { return append([]string{m.Primary}, m.Fallbacks...) }

// memoryPath is written as a path, or as an object.
type memoryPath struct {
	Path string `json:"path"`
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (p *memoryPath) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() == '"' {
		return json.UnmarshalDecode(decoder, &p.Path)
	}
	type object memoryPath
	return json.UnmarshalDecode(decoder, (*object)(p))
}

// codeMode is written as its activation, or as an object.
type codeMode struct {
	Enabled  activation `json:"enabled"`
	Executor string     `json:"executor"`
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (c *codeMode) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() != '{' {
		return json.UnmarshalDecode(decoder, &c.Enabled)
	}
	type object codeMode
	return json.UnmarshalDecode(decoder, (*object)(c))
}

// activation holds the JSON text of true, false or "auto".
type activation string

const (
	on   activation = `true`
	off  activation = `false`
	auto activation = `"auto"`
)

// UnmarshalJSON implements json.Unmarshaler.
func (a *activation) UnmarshalJSON(data []byte) error {
	*a = activation(data)
	if *a != on && *a != off && *a != auto {
		return errors.New(`must be true, false or "auto"`)
	}
	return nil
}

// Decode fills v from data. Unlike wire.Decode it fails on a field of the wrong
// type, since the zero value of a field such as agentRuntime would read as safe.
func Decode(data []byte, v any) error {
	err := json.Unmarshal(data, v, jsontext.AllowInvalidUTF8(true))
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
		key := strings.ReplaceAll(strings.TrimPrefix(string(wrong.JSONPointer), "/"), "/", ".")
		return fmt.Errorf("the value at %q has an unexpected type", strings.ReplaceAll(key, "~1", "/"))
	}
	return err
}
