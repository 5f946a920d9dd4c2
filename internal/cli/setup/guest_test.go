package setup_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/cli/setup"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/mergepatch"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

var unattended = setup.Options{Yes: true, OpenClawOnly: true}

const ownerOnCLI = `agents: {defaults: {model: "anthropic/claude-opus-5",
	models: {"anthropic/claude-opus-5": {agentRuntime: {id: "claude-cli"}}}}}`

func homeWith(t *testing.T, members string) home {
	return newHome(t, func(home) string { return members })
}

// follow merges the settings that init printed into openclaw.json, and returns them.
func (h home) follow(out string) string {
	h.T.Helper()
	patch := patchIn(h.T, out)
	file := rig.Must(config.ReadOpenClaw(config.Options{Getenv: func(name string) string { return h.Env[name] }}))(h.T)
	write(h.T, h.openclaw(), string(rig.Must(mergepatch.Apply(file.JSON, []byte(patch)))(h.T)))
	return patch
}

func TestOneRunOfInitFixesTheGuest(t *testing.T) {
	guest := func(entry string) string { return `agents: {entries: {main: {}, guest: {` + entry + `}}}` }
	for name, c := range map[string]struct{ settings, tools, skills, model, want, not string }{
		"skills by hand":   {settings: guest(`skills: ["mine"]`), tools: "read", not: `"skills"`},
		"skills of both":   {settings: guest(`skills: ["mine"]`), tools: "read", skills: "new,mine", want: `"skills":["mine","new"]`},
		"a model by hand":  {settings: guest(`model: "ollama/q"`), not: `"model"`},
		"a name with dots": {settings: ownerOnCLI, model: "openai/gpt-5.5", want: `"openai/gpt-5.5":{"agentRuntime":{"id":"openclaw"}}`},
		"the owner's model": {settings: ownerOnCLI, model: "anthropic/claude-opus-5",
			want: `"model":{"fallbacks":[],"primary":"anthropic/claude-opus-5"}`, not: `"defaults"`},
		"its own fallbacks": {settings: guest(`model: {primary: "ollama/q", fallbacks: ["claude-cli/x", "ollama/r"]}`),
			model: "ollama/q", want: `"model":{"fallbacks":["ollama/r"]}`},
		"a second model": {settings: `agents: {defaults: {imageModel: "anthropic/claude-haiku-4-5"}}, auth: {profiles: {c: {provider: "claude-cli"}}}`,
			model: "ollama/q", want: `"anthropic/claude-haiku-4-5":{"agentRuntime"`},
		"Code Mode":         {settings: guest(`models: {"ollama/q": {codeMode: true}}`), want: `"ollama/q":{"codeMode":false}`},
		"an ACP agent":      {settings: guest(`runtime: {type: "acp"}`), want: `"runtime":null`},
		"a choice of model": {settings: guest(`model: "ollama/q"`), tools: "session_status", want: `"modelPolicy":{"allow":["ollama/q"]}`},
		"a shared cwd":      {settings: `agents: {defaults: {cwd: "/code"}}`, tools: "read", want: `"cwd":"`},
		"memory":            {tools: "memory_search", want: `"rememberAcrossConversations":false`},
		"write":             {tools: "write", want: `"allow":["sideclaw-guest__*","write"]`},
		"a profile":         {settings: `tools: {profile: "minimal"}`, want: `"profile":"full"`},
		"a new model's profile": {settings: `tools: {byProvider: {ollama: {profile: "minimal"}}}`, model: "ollama/q",
			want: `"byProvider":{"ollama":{"profile":"full"}}`},
		"any sender": {settings: `tools: {toolsBySender: {"*": {allow: ["read"], deny: ["exec"]}}}`,
			want: `"*":{"allow":["read","sideclaw-guest__*"],"deny":["exec"]}`},
		"a sandbox": {settings: `agents: {defaults: {sandbox: {mode: "all"}}}`, tools: "web_fetch",
			want: `"alsoAllow":["sideclaw-guest__*","web_fetch"]`},
		"allowed and denied": {settings: guest(`tools: {allow: ["read"], deny: ["*"]}`), want: `"allow":null`},
	} {
		t.Run(name, func(t *testing.T) {
			h := homeWith(t, c.settings)
			t.Setenv("SIDECLAW_GUEST_TOOLS", c.tools)
			t.Setenv("SIDECLAW_GUEST_SKILLS", c.skills)
			t.Setenv("SIDECLAW_GUEST_MODEL", c.model)
			patch := h.follow(h.mustInit(unattended))
			members := func(path ...string) map[string]wire.Raw { return wire.Get[map[string]wire.Raw]([]byte(patch), path...) }
			changesOthers := members()["tools"] != nil || members("agents")["defaults"] != nil ||
				len(members("agents", "entries", "main")) > 0
			if !strings.Contains(patch, c.want) || c.not != "" && strings.Contains(patch, c.not) || changesOthers {
				t.Errorf("the patch is %s", patch)
			}
			if again := h.mustInit(unattended); !strings.Contains(again, "Everything is set up") || strings.Contains(again, "Left for you") {
				t.Errorf("after %s:\n%s", patch, again)
			}
		})
	}
}

func TestInitOffersAModelWithNoGateway(t *testing.T) {
	h := homeWith(t, ownerOnCLI)
	h.Gateway.GoAway()
	wants(t, h.mustInit(unattended), "Left for you", "claude-cli", "sideclaw init --guest-model")
	wants(t, h.mustInit(setup.Options{OpenClawOnly: true}, "none", "y"), "Left for you")

	out := h.mustInit(setup.Options{OpenClawOnly: true}, "opus x/y", "claude-cli/claude-opus-5", "", "y")
	wants(t, out, "[anthropic/claude-opus-5]", "as provider/model;", "neither a known API", "paste-api-key")
	wants(t, h.follow(out), `"agentRuntime":{"id":"openclaw"}`, `"utilityModel":""`)
	wants(t, read(t, h.own()), `"model": "anthropic/claude-opus-5"`)
	wants(t, h.mustInit(setup.Options{OpenClawOnly: true}), "Everything is set up")
}

func TestInitOffersAModelForWhatOnlyTheGatewayKnows(t *testing.T) {
	h := homeWith(t, `agents: {defaults: {model: "anthropic/claude-sonnet-4-6"}}`)
	h.giveHubCredentials()
	h.Gateway.Configure(func(o *sandbox.GatewayOptions) {
		o.Settings, o.StoredLogins = `{"agents":{"defaults":{"model":"anthropic/claude-sonnet-4-6"}}}`, []string{"claude-cli"}
	})
	wants(t, h.mustInit(yes), "Left for you", "claude-cli")
}

func TestAModelThatIsAProgramIsRefused(t *testing.T) {
	h := newHome(t, nil)
	t.Setenv("SIDECLAW_GUEST_MODEL", "claude-cli/claude-opus-5")
	h.failsUntouched("guest.model: claude-cli/claude-opus-5 may run through a program", unattended)
}

func TestInitSaysWhatItLeavesToTheOwner(t *testing.T) {
	h := homeWith(t, `tools: {allow: ["group:fs"]}`)
	t.Setenv("SIDECLAW_GUEST_TOOLS", "wri*")
	t.Setenv("SIDECLAW_GUEST_SKILLS", "weather")
	out := h.mustInit(unattended)
	wants(t, out, "NOT SAFE: with write, apply_patch, a stranger can rewrite", "add sideclaw-guest__* to tools.allow", "without the tool read")
	if patch := h.follow(out); strings.Contains(patch, "group:fs") {
		t.Errorf("init changed the list that all agents share: %s", patch)
	}
	wants(t, h.mustInit(unattended), "nothing that init can change")
}

func TestAnEditShowsAKeyWithDotsWhole(t *testing.T) {
	edit := setup.Edit{Path: []string{"agents", "models", "openai/gpt-5.5", "id"}, Value: "x"}
	wants(t, fmt.Sprint(edit), `agents.models["openai/gpt-5.5"].id = "x"`)
}
