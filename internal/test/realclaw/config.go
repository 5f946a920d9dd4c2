package realclaw

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"text/template"
)

// Guest says what kind of guest agent a gateway has, besides main.
type Guest int

// The kinds of guest. A RestrictedGuest is denied every tool when there is no
// MCP server named sideclaw-guest, because OpenClaw fails each run of an agent
// whose allow list matches nothing.
const (
	NoGuest           Guest = iota
	UnrestrictedGuest       // a workspace of its own, but every tool
	RestrictedGuest         // only the tools of the MCP server sideclaw-guest
)

// MCPServer is a streamable-HTTP MCP server.
type MCPServer struct {
	URL     string
	Headers map[string]string
}

// Config is the openclaw.json of a gateway that needs no network.
type Config struct {
	Port     int
	Token    string
	ModelURL string // from [Model.URL]
	Guest    Guest
	MCP      map[string]MCPServer // by name
	Settings string               // more top-level members in JSON5, each ending with a comma
}

const configTemplate = `{
  gateway: { mode: "local", bind: "loopback", port: {{.Port}}, controlUi: { enabled: false },
             auth: { mode: "token", token: {{json .Token}} } },
  update: { checkOnStart: false },
  telemetry: { enabled: false },
  discovery: { mdns: { mode: "off" } },
  logging: { file: "~/gateway-file.log" },
{{- with .Settings}}
  {{.}}
{{- end}}
  models: { mode: "replace", catalogRefresh: { enabled: false }, providers: { scripted: {
    baseUrl: {{json .ModelURL}}, apiKey: "unused", api: "openai-completions",
    models: [{ id: "m", name: "m", input: ["text", "image"], contextWindow: 1000000, maxTokens: 100000 }] } } },
{{- if .MCP}}
  mcp: { servers: {
  {{- range $name, $server := .MCP}}
    {{json $name}}: { url: {{json .URL}}, transport: "streamable-http", requestTimeoutMs: 300000,
      {{- if .Headers}} headers: {{json .Headers}}{{end}} },
  {{- end}}
  } },
{{- end}}
  agents: {
    defaults: { model: { primary: "scripted/m" }, skipBootstrap: true, heartbeat: { every: "0m" } },
{{- if .Guest}}
    ownership: "explicit",
    entries: {
      main: { workspace: "~/.openclaw/workspace" },
      guest: { workspace: "~/.openclaw/workspace-guest",
      {{- if restricted .Guest}} skills: [],
        tools: { {{if (index .MCP "sideclaw-guest").URL}}allow: ["sideclaw-guest__*"]{{else}}deny: ["*"]{{end}},
                 fs: { workspaceOnly: true }, elevated: { enabled: false } },
      {{- end}} },
    },
{{- end}}
  },
}
`

// ConfigPath is where OpenClaw keeps its settings under home.
func ConfigPath(home string) string { return filepath.Join(home, ".openclaw", "openclaw.json") }

// Write saves the settings under home, which should be a throw-away folder.
func (c Config) Write(home string) error {
	path := ConfigPath(home)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	form := template.Must(template.New("").Funcs(template.FuncMap{
		"restricted": func(guest Guest) bool { return guest == RestrictedGuest },
		"json": func(v any) (string, error) {
			data, err := json.Marshal(v)
			return string(data), err
		},
	}).Parse(configTemplate))
	return errors.Join(form.Execute(file, c), file.Close())
}

// Env is a whole environment in which OpenClaw uses home, and neither looks
// for updates nor announces itself. Only PATH is inherited.
func Env(home string) []string {
	return []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "USERPROFILE=" + home,
		"OPENCLAW_NO_AUTO_UPDATE=1", "OPENCLAW_DISABLE_BONJOUR=1", "OPENCLAW_NO_RESPAWN=1",
		"OPENCLAW_EXEC_SHELL_SNAPSHOT=0", "DO_NOT_TRACK=1",
	}
}
