package guestpolicy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/mergepatch"
)

const healthy = `{
	"agents": {"defaults": {"model": "local/m"}, "entries": {"main": {}, "guest": {"workspace": "/guest",
		"tools": {"allow": ["sideclaw-guest__*"], "fs": {"workspaceOnly": true}}}}},
	"models": {"providers": {"local": {"baseUrl": "http://127.0.0.1/v1", "models": [{"id": "m"}]}}},
	"mcp": {"servers": {"sideclaw-guest": {}}}}`

// setUp holds members for objects of openclaw.json, and the tools that the owner named.
type setUp struct{ top, defaults, guest, tools string }

// build lays the set-up over a healthy one, whose guest has the named tools.
func (s setUp) build(t *testing.T) *Guest {
	t.Helper()
	g := &Guest{Settings: config.Guest{Agent: "guest", Tools: strings.Fields(s.tools)}, Owner: "main"}
	const agents = `{"agents":{"defaults":{%s},"entries":{"guest":{%s}}}}`
	allow := `"tools":{"allow":["` + strings.Join(g.AllowList(), `","`) + `"]}`
	text := []byte(healthy)
	for _, patch := range []string{fmt.Sprintf(agents, "", allow), "{" + s.top + "}", fmt.Sprintf(agents, s.defaults, s.guest)} {
		var err error
		text, err = mergepatch.Apply(text, []byte(patch))
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := Decode(text, &g.Config); err != nil {
		t.Fatal(err)
	}
	return g
}

// expect checks the first problem's message and remedy. An empty want means no problem.
func expect(t *testing.T, g *Guest, want string) {
	t.Helper()
	got := ""
	if problems := g.Problems(); len(problems) > 0 {
		got = problems[0].Message + " " + problems[0].Remedy
	}
	if !strings.Contains(got, want) || want == "" && got != "" {
		t.Errorf("got %q, want %q", got, want)
	}
}

const (
	onCLI     = `{"agentRuntime":{"id":"claude-cli"}}`
	pinned    = `{"agentRuntime":{"id":"openclaw"}}`
	sonnet    = `"anthropic/claude-sonnet-4-6"`
	sonnetCLI = `"models":{` + sonnet + `:` + onCLI + `}`
	cliLogin  = `"profiles":{"c":{"provider":"claude-cli"},"k":{"provider":"anthropic"}}`
	withCodex = `"plugins":{"entries":{"codex":{"enabled":true}}}`
)

func fallingBackTo(name string) string {
	return `"model":{"primary":"local/m","fallbacks":[` + name + `]}`
}

func TestRuntimes(t *testing.T) {
	for name, c := range map[string]struct {
		setUp
		want string
	}{
		"API keys":                 {setUp{defaults: fallingBackTo(sonnet + `,"openai/gpt-5.4","openrouter/a/b","ollama/q:7b"`)}, ""},
		"a CLI that it cannot use": {setUp{defaults: sonnetCLI}, ""},
		"fallbacks of its own":     {setUp{defaults: sonnetCLI, guest: `"model":{"fallbacks":[` + sonnet + `]}`}, "claude-cli"},
		"fallbacks turned off":     {setUp{defaults: fallingBackTo(sonnet) + "," + sonnetCLI, guest: `"model":{"fallbacks":[]}`}, ""},
		"capitals and a profile":   {setUp{defaults: fallingBackTo(`" Anthropic/claude-sonnet-4-6@work"`) + "," + sonnetCLI}, "claude-cli"},
		"a date is no profile":     {setUp{defaults: fallingBackTo(`"local/m@20250101"`) + `,"models":{"local/m@20250101":` + onCLI + `}`}, "claude-cli"},
		"no provider":              {setUp{defaults: `"model":"claude-sonnet-4-6",` + sonnetCLI}, "claude-cli"},
		"a built-in alias":         {setUp{defaults: fallingBackTo(`"Opus"`) + `,"models":{"anthropic/claude-opus-5":` + onCLI + `}`}, "claude-cli"},
		"a key with no provider":   {setUp{defaults: `"models":{"m":` + onCLI + `}`}, "claude-cli"},
		"the provider's runtime":   {setUp{top: `"models":{"providers":{"local":` + onCLI + `}}`}, "claude-cli"},
		"a listed model's runtime": {setUp{top: `"models":{"providers":{"local":{"models":[{"id":"m","agentRuntime":{"id":"new"}}]}}}`}, "through new"},
		"a wildcard loses to a model": {
			setUp{defaults: `"models":{"local/m":` + onCLI + `}`, guest: `"models":{"local/*":` + pinned + `}`}, "claude-cli"},
		"two spellings of a key": {setUp{guest: `"models":{"local/m":` + pinned + `,"LOCAL/m":` + onCLI + `}`}, "claude-cli"},
		"the old name of ours":   {setUp{guest: `"models":{"local/m":{"agentRuntime":{"id":"pi"}}}`}, ""},
		"Gemini's CLI":           {setUp{defaults: fallingBackTo(`"google-gemini-cli/gemini-2.5-pro"`)}, "google-gemini-cli"},
		"an unknown provider":    {setUp{defaults: fallingBackTo(`"acme/x"`)}, "through acme"},
		"an ACP agent":           {setUp{guest: `"runtime":{"type":"acp"}`}, "runtime.type"},
		"a login":                {setUp{top: `"auth":{` + cliLogin + `}`, defaults: fallingBackTo(sonnet)}, "claude-cli"},
		"a login that is not in the order": {
			setUp{top: `"auth":{` + cliLogin + `,"order":{"anthropic":["k"]}}`, defaults: fallingBackTo(sonnet)}, ""},
		"a login chosen by name": {
			setUp{top: `"auth":{` + cliLogin + `,"order":{"anthropic":["k"]}}`, defaults: `"model":"anthropic/claude-sonnet-4-6@c"`}, "claude-cli"},
		"Codex": {setUp{top: withCodex, defaults: `"model":"openai/gpt-5.4"`}, "through codex"},
		"Codex behind a pin, by failover": {
			setUp{top: withCodex, guest: `"model":"openai/gpt-5.4","models":{"openai/gpt-5.4":` + pinned + `}`}, "failover model"},
		"Codex and another endpoint": {
			setUp{top: withCodex + `,"models":{"providers":{"openai":{"baseUrl":"http://proxy/v1"}}}`, defaults: `"model":"openai/gpt-5.5"`}, ""},

		"compaction":     {setUp{defaults: `"compaction":{"model":"claude-cli/x"}`}, "set agents.defaults.compaction.model"},
		"a memory flush": {setUp{defaults: `"compaction":{"memoryFlush":{"model":` + sonnet + `}},` + sonnetCLI}, "--guest-model"},
		"images":         {setUp{defaults: `"imageModel":{"fallbacks":[` + sonnet + `]},` + sonnetCLI}, "image model"},
		"recaps":         {setUp{defaults: `"utilityModel":` + sonnet + `,` + sonnetCLI}, "utility model"},
		"recaps after a fallback": {
			setUp{defaults: fallingBackTo(sonnet) + `,"models":{"anthropic/*":` + onCLI + `}`, guest: `"models":{` + sonnet + `:` + pinned + `}`},
			"utility model anthropic/claude-haiku-4-5"},
		"recaps turned off":  {setUp{defaults: `"utilityModel":` + sonnet + `,` + sonnetCLI, guest: `"utilityModel":""`}, ""},
		"no sub-agents":      {setUp{defaults: `"subagents":{"model":"claude-cli/x"}`}, ""},
		"sub-agents":         {setUp{defaults: `"subagents":{"model":"claude-cli/x"}`, tools: "sessions_spawn"}, "sub-agent model"},
		"an open choice":     {setUp{guest: `"modelPolicy":{"allow":["local/*"]}`, tools: "session_status"}, "any model"},
		"a closed choice":    {setUp{guest: `"modelPolicy":{"allow":["local/m"]}`, tools: "session_status"}, ""},
		"a CLI in a choice":  {setUp{defaults: `"modelPolicy":{"allow":["claude-cli/x"]}`, tools: "session_status"}, "selectable model"},
		"the owner's folder": {setUp{defaults: `"cwd":"/code"`, tools: "read"}, "cwd /code"},
		"no file tool":       {setUp{defaults: `"cwd":"/code"`}, ""},

		"Code Mode by default": {setUp{defaults: fallingBackTo(`"anthropic/claude-opus-5"`)}, "Code Mode"},
		"Code Mode turned off": {setUp{defaults: `"model":"anthropic/claude-opus-5"`, guest: `"tools":{"codeMode":false}`}, ""},
		"Code Mode in QuickJS": {setUp{top: `"tools":{"codeMode":{"enabled":true,"executor":"quickjs"}}`}, ""},
		"Code Mode for a model": {
			setUp{guest: `"tools":{"codeMode":false},"models":{"local/m":{"codeMode":true}}`}, "Code Mode"},
		"Code Mode by a flag": {
			setUp{top: `"models":{"providers":{"local":{"models":[{"id":"m","compat":{"codeMode":"preferred"}}]}}}`}, "Code Mode"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, c.build(t), c.want) })
	}
}

func TestWhatOnlyTheGatewayKnows(t *testing.T) {
	codex := Runtime{"codex", "implicit"}
	for name, c := range map[string]struct {
		runtime Runtime
		gateway Gateway
		want    string
	}{
		"Codex without its plugin": {codex, Gateway{}, ""},
		"Codex with it":            {codex, Gateway{Plugins: []string{"codex"}}, "through codex"},
		"Codex by the environment": {Runtime{"codex", "model"}, Gateway{}, "through codex"},
		"a session's runtime":      {Runtime{"acpx", "session-key"}, Gateway{}, "sessions.patch"},
		"a harness takes a fallback": {
			codex, Gateway{Models: []ListedModel{{"local", "long-name", []string{"fallback#1"}, Runtime{"acme", "implicit"}}}}, "through acme"},
		"a plugin's tool": {codex, Gateway{Tools: []Tool{{"shell", "acme"}}}, "it can use shell"},
	} {
		t.Run(name, func(t *testing.T) {
			g := setUp{defaults: `"model":"openai/gpt-5.4"`}.build(t)
			g.Gateway = &c.gateway
			g.Gateway.Session = Session{Key: "k", Provider: "openai", Model: "gpt-5.4", Runtime: c.runtime}
			expect(t, g, c.want)
		})
	}
}

func TestAFieldOfTheWrongTypeIsAnError(t *testing.T) {
	for _, entry := range []string{
		`{"model":["claude-cli/x"]}`, `{"model":{"fallbacks":"claude-cli/x"}}`, `{"models":{"a/b":{"agentRuntime":"claude-cli"}}}`,
		`{"tools":{"alsoAllow":"exec"}}`, `{"tools":{"codeMode":"on"}}`, `{"runtime":"acp"}`,
	} {
		err := Decode([]byte(`{"agents":{"entries":{"guest":`+entry+`}}}`), new(Config))
		if !strings.Contains(fmt.Sprint(err), `"agents.entries.guest.`) {
			t.Errorf("%s: got %v", entry, err)
		}
	}
}

func TestNamedToolsCoverWhatOpenClawAdds(t *testing.T) {
	for named, listed := range map[string]Tool{
		"write": {ID: "apply_patch"}, "wri*": {ID: "apply_patch"}, "canvas": {ID: "show_widget"}, "Bash": {ID: "exec"},
		"cron": {ID: "automations"}, "update_plan": {ID: "progress_card"}, "group:fs": {ID: "ls"},
		"group:openclaw": {ID: "tts"}, "acme": {"forecast", "acme"}, "group:plugins": {"forecast", "acme"},
	} {
		if !allows([]string{named}, listed) || allows([]string{named}, Tool{ID: "process"}) {
			t.Errorf("%s does not cover just %s", named, listed.ID)
		}
	}
}

func TestMissingTools(t *testing.T) {
	const inSandbox = `"sandbox":{"mode":"all"}`
	for name, c := range map[string]struct {
		setUp
		want string
	}{
		"the usual profile": {setUp{top: `"tools":{"profile":"coding"}`, tools: "web_fetch"}, ""},
		"a widened profile": {setUp{top: `"tools":{"profile":"minimal","alsoAllow":["bundle-mcp"]}`}, ""},
		"no server":         {setUp{top: `"mcp":null`}, "not registered"},
		"a filter":          {setUp{top: `"mcp":{"servers":{"sideclaw-guest":{"toolFilter":{"exclude":["arp_*"]}}}}`}, "toolFilter removes"},
		"one tool denied":   {setUp{top: `"tools":{"deny":["group:web","exec"]}`, tools: "web_fetch"}, "move group:web from tools.deny"},
		"denied on purpose": {setUp{top: `"tools":{"deny":["*__arp_*"]}`, guest: `"tools":{"deny":["*__arp_*"]}`}, ""},
		"a fallback's policy": {
			setUp{top: `"tools":{"byProvider":{"ollama/q":{"allow":["read"]}}}`, defaults: fallingBackTo(`"ollama/q"`)},
			`add sideclaw-guest__* to tools.byProvider["ollama/q"].allow`},
		"a sandbox that admits them": {setUp{top: `"tools":{"sandbox":{"tools":{"alsoAllow":["bundle-mcp"]}}}`, defaults: inSandbox}, ""},
		"no tools":                   {setUp{top: `"mcp":null`, guest: `"tools":{"allow":null,"deny":["*"]}`}, ""},
		"no tools and a global list": {setUp{top: `"tools":{"allow":["read"]}`, guest: `"tools":{"allow":null,"deny":["*"]}`}, "denied every tool"},
		"a model without tools": {
			setUp{top: `"models":{"providers":{"local":{"models":[{"id":"m","compat":{"supportsTools":false}}]}}}`}, "does not support tools"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, c.build(t), c.want) })
	}
}

func TestExposures(t *testing.T) {
	const private = `"memory":{"search":{"rememberAcrossConversations":false}}`
	for _, c := range []struct {
		setUp
		want   string
		isSafe bool
	}{
		{setUp{tools: "web_fetch"}, "public URLs", true},
		{setUp{tools: "web_fetch", top: `"tools":{"web":{"fetch":{"ssrfPolicy":{"dangerouslyAllowPrivateNetwork":true}}}}`}, "private network", false},
		{setUp{tools: "group:web", top: `"tools":{"web":{"fetch":{"ssrfPolicy":{"allowedHostnames":["nas"]}}}}`}, "fetch from nas", false},
		{setUp{tools: "web_search"}, "you pay for", true},
		{setUp{tools: "read"}, "every file in the guest's workspace", true},
		{setUp{tools: "write"}, "with write, apply_patch, a stranger can rewrite", false},
		{setUp{tools: "bash"}, "gateway's token", false},
		{setUp{tools: "exec", defaults: `"sandbox":{"mode":"all"}`}, "shared with other strangers", false},
		{setUp{tools: "exec", guest: `"sandbox":{"mode":"all","scope":"session","docker":{"binds":["/a:/b"]}}`}, "mounts /a:/b", false},
		{setUp{tools: "exec", guest: `"sandbox":{"mode":"all","scope":"session"}`}, "conversation's own", true},
		{setUp{tools: "sessions_h*"}, "your own agent's chats", false},
		{setUp{tools: "sessions_list", top: `"tools":{"agentToAgent":{"enabled":false}}`}, "can reach every other stranger's", false},
		{setUp{tools: "memory_get", guest: private}, "own memory files", true},
		{setUp{tools: "memory_search"}, "other strangers' conversations", false},
		{setUp{tools: "memory_get", guest: private, top: `"memory":{"search":{"extraPaths":["/a",{"path":"/b"}]}}`}, "/a, the notes in /b", false},
		{setUp{tools: "memory_get", guest: private, top: `"plugins":{"entries":{"memory-wiki":{}}}`}, "your wiki vault", false},
		{setUp{tools: "sideclaw*"}, "delegate at your cost", false},
		{setUp{tools: "message"}, "as you", false},
		{setUp{tools: "acme_pay"}, "cannot judge", false},
	} {
		got := c.build(t).Exposures()
		if len(got) == 0 || !strings.Contains(got[0].String(), c.want) || (got[0].Remedy == "") != c.isSafe {
			t.Errorf("%+v: got %q", c.setUp, got)
		}
	}
	if got := (setUp{tools: "exec acme", guest: `"tools":{"deny":["*"]}`}).build(t).Exposures(); got != nil {
		t.Errorf("denied tools expose %q", got)
	}
}
