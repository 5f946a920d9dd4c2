package setup_test

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/connectors"
	"github.com/sideclaw/sideclaw/connectors/hub"
	"github.com/sideclaw/sideclaw/connectors/relay"
	"github.com/sideclaw/sideclaw/internal/cli/setup"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

var yes = setup.Options{Yes: true}

func flags(pairs ...string) config.Options {
	options := config.Options{Flags: map[string]string{}}
	for i := 0; i < len(pairs); i += 2 {
		options.Flags[pairs[i]] = pairs[i+1]
	}
	return options
}

func TestFirstSetUpAsksAgainUntilEachAnswerIsRight(t *testing.T) {
	h := newHome(t, nil)
	write(t, h.path(".openclaw/workspace/SOUL.md"), "pirate")
	write(t, h.path(".openclaw/workspace/USER.md"), "private")
	out := h.mustInit(setup.Options{},
		"what?", "", "wrong-key", "  "+h.Hub.APIKey()+"\r", "Bad Name", stage.AgentName, "everyone", "public", "n", "Tells jokes.", "u1, u2",
		"y", "example", h.Relay.URL(), stage.AgentName, "wrong-token", "", h.Agent.Token, "general", h.Channel.ID,
		"y", "")
	wants(t, out, "refused the API key", "agentName must be", "visibility must be", "refused the token", "general is not", "no shell")
	if strings.Contains(out, h.Hub.APIKey()) || strings.Contains(out, h.Agent.Token) {
		t.Errorf("a secret shows:\n%s", out)
	}
	if agent, _ := h.Hub.Claimed(stage.AgentName); agent.Description != "Tells jokes." || agent.Visibility != "public" {
		t.Errorf("the hub registered %+v", agent)
	}
	if setup.OpenToOthers(rig.Must(os.Stat(h.own()))(t)) {
		t.Error("others can read the own file")
	}
	if soul, user := read(t, h.path(".openclaw/workspace-guest/SOUL.md")), read(t, h.path(".openclaw/workspace-guest/USER.md")); soul != "pirate" || user == "private" {
		t.Errorf("the guest got %q and %q", soul, user)
	}
	if h.Hub.Attempts()+h.Relay.Attempts() != 0 {
		t.Error("init opened a socket to a network")
	}
	s := h.Settings()
	hub, relay := s.Accounts[0].Settings.(*hub.Settings), s.Accounts[1].Settings.(*relay.Settings)
	if len(hub.TrustedUsers) != 2 || relay.TrustedChannels[0] != h.Channel.ID || !s.API.PortIsExplicit {
		t.Errorf("the settings are %+v", s)
	}
	h.Start().WaitConnected()
	if end := h.Ask(sandbox.Task{Text: "hi"}); end.Text != "re: hi" {
		t.Errorf("the task ended as %+v", end)
	}

	// With the printed settings added, a second run has no question and no use for OpenClaw's command.
	write(t, h.openclaw(), strings.TrimSuffix(read(t, h.openclaw()), "}")+patchIn(t, out)[1:])
	h.addFailingOpenClaw()
	wants(t, h.mustInit(setup.Options{}), "nothing to change", "sideclaw is running")
}

func TestNothingIsWrittenWithoutGoodAnswersAndConsent(t *testing.T) {
	h := newHome(t, nil)
	h.failsUntouched("no network was chosen", yes)
	h.failsUntouched("--yes", setup.Options{}, "y")
	h.giveHubCredentials()
	h.failsUntouched("nothing was changed", setup.Options{}, "", "", "n", "n")
	h.failsUntouched("--trusted-channels", setup.Options{Yes: true, Sources: flags("hub-url", h.Hub.URL(), "trusted-channels", "c")})
	h.failsUntouched("--visibility: must be", setup.Options{Yes: true, Sources: flags("hub-url", h.Hub.URL(), "visibility", "x")})
	h.failsUntouched("--service", setup.Options{Yes: true, Service: true, OpenClawOnly: true})
	for variable, want := range map[string]string{
		"SOCIETY_AI_API_KEY": "refused the API key", "OPENCLAW_GATEWAY_TOKEN": "refused the token", "ARP_TOKEN": "relayUrl: is missing",
		"SOCIETY_AI_VISIBILITY": "SOCIETY_AI_VISIBILITY: must be", "SIDECLAW_LOG_LEVEL": "SIDECLAW_LOG_LEVEL: must be", "SIDECLAW_GUEST_AGENT": "default agent",
	} {
		before := os.Getenv(variable)
		t.Setenv(variable, "main")
		h.failsUntouched(want, yes)
		t.Setenv(variable, before)
	}
}

func TestAMisspeltKeyKeepsTheFileFromBeingRewritten(t *testing.T) {
	h := newHome(t, nil)
	h.giveHubCredentials()
	const typed = "\uFEFF{hub: {apikey: 'mine'},}\r\n"
	write(t, h.own(), typed)
	_, err := h.init(yes)
	wants(t, fmt.Sprint(err), "did you mean apiKey?")
	if read(t, h.own()) != typed {
		t.Error("the file was rewritten")
	}
}

func TestAScriptRegistersOnceAndItsVariablesAreSaved(t *testing.T) {
	h := newHome(t, nil)
	write(t, h.path("hub.key"), h.Hub.APIKey()+"\n")
	t.Setenv("SOCIETY_AI_API_KEY_FILE", h.path("hub.key"))
	t.Setenv("SOCIETY_AI_AGENT_NAME", stage.AgentName)
	h.Gateway.GoAway()
	for range 2 {
		wants(t, h.mustInit(setup.Options{Yes: true, Register: true}), "could not be checked")
	}
	if _, registered := h.Hub.Claimed(stage.AgentName); !registered || strings.Contains(read(t, h.own()), h.Hub.APIKey()) {
		t.Errorf("registered: %v; the file: %s", registered, read(t, h.own()))
	}
	if key, _ := h.Settings().Accounts[0].Settings.(*hub.Settings).APIKey.Reveal(); key != h.Hub.APIKey() {
		t.Error("the key's file was not saved")
	}
	// For anyone else the name is taken.
	_, err := h.init(setup.Options{Yes: true, Register: true, Sources: config.Options{ConfigPath: h.path("other.json5")}})
	wants(t, fmt.Sprint(err), "already taken")
}

func TestARefusedSecretOfTheShellIsReplacedAndPointedOut(t *testing.T) {
	h := newHome(t, nil)
	h.giveHubCredentials()
	t.Setenv("OPENCLAW_GATEWAY_TOKEN", "stale")
	wants(t, h.mustInit(setup.Options{}, "", "", "n", h.Gateway.Token(), "y"), "The connection works", "Unset it")
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestARemovedAgentGetsANewKeyAndName(t *testing.T) {
	h := newHome(t, nil)
	h.giveHubCredentials()
	h.Hub.Configure(func(o *sandbox.HubOptions) { o.AgentDeleted = true })
	typed := strings.NewReader(lines(h.Hub.APIKey(), "", "second", "", "n", "", "", "n", "y"))
	var said strings.Builder
	options := setup.Options{Sources: flags("hub-url", h.Hub.URL(), "port", h.port), Out: &said}
	options.Sources.Networks = connectors.Networks()
	// The key that is typed belongs to an agent that exists.
	options.In = readerFunc(func(p []byte) (int, error) {
		h.Hub.Configure(func(o *sandbox.HubOptions) { o.AgentDeleted = false })
		return typed.Read(p)
	})
	if err := setup.Run(h.Ctx, options); err != nil {
		t.Error(err)
	}
	out := said.String()
	wants(t, out, "give a new key and name", "Registered second on the hub")
}

func oldPlugins(h home) string {
	return fmt.Sprintf(`plugins: {entries: {arp: {}, "society-ai": {config: {apiKey: %q, agentName: "demo-agent", hubUrl: %q, apiPort: %s}}}},
		channels: {arp: {accounts: {work: {relayUrl: %q, token: %q, agentId: "demo-agent"}, paused: {enabled: false, token: "keep-me"}}}},`,
		h.Hub.APIKey(), h.Hub.URL(), h.port, h.Relay.URL(), h.Agent.Token)
}

func TestAMoveThatFailsHalfWayLosesNothing(t *testing.T) {
	h := newHome(t, oldPlugins)
	h.addFailingOpenClaw()
	// The old plugin holds its port, which sideclaw inherits.
	plugin := rig.Must(net.Listen("tcp", "127.0.0.1:"+h.port))(t)
	before := read(t, h.openclaw())
	out, err := h.init(setup.Options{Yes: true, Sources: flags()})
	wants(t, fmt.Sprint(err), "refused [config patch --stdin]")
	wants(t, out, "do not carry over", "It stays off")
	wants(t, patchIn(t, out), `"channels":{"arp":null}`, `"arp":{"enabled":false},"society-ai":{"enabled":false}`, ":"+h.port+"/mcp/guest")
	wants(t, read(t, h.own()), "keep-me")
	if read(t, h.openclaw()) != before || strings.Contains(err.Error(), "\x1b") {
		t.Errorf("openclaw.json was changed, or an escape code got through: %q", err)
	}
	// sideclaw needs nothing of the plugins any more.
	_ = plugin.Close()
	write(t, h.openclaw(), strings.Replace(before, oldPlugins(h), "", 1))
	if status := h.Start().WaitConnected().Status(); !status.Hub.Registered || len(status.Relays) != 1 {
		t.Errorf("the status is %v", status)
	}
}

func TestOpenClawOnlyNeedsNoCredentialAndPinsAFreePort(t *testing.T) {
	h := newHome(t, func(h home) string {
		return `plugins: {entries: {"society-ai": {enabled: false, config: {apiKey: "${UNSET}", apiPort: ` + h.port + `}}}}, channels: {arp: {accounts: {a: {}}}}`
	})
	defer rig.Must(net.Listen("tcp", "127.0.0.1:"+h.port))(t).Close()
	out := h.mustInit(setup.Options{Yes: true, OpenClawOnly: true, Sources: flags()})
	wants(t, out, "is taken", "left as it is")
	var port int
	if _, err := fmt.Sscanf(strings.Join(strings.Fields(read(t, h.own())), ""), `{"api":{"port":%d}}`, &port); err != nil || strconv.Itoa(port) == h.port {
		t.Errorf("the own file is %s", read(t, h.own()))
	}
	if patch := patchIn(t, out); strings.Contains(patch, "arp") || !strings.Contains(patch, fmt.Sprintf(":%d/mcp", port)) || h.Gateway.Attempts() > 0 {
		t.Errorf("the patch is %s", patch)
	}
}

func TestTheGuestIsMadeToFitTheAgentsThatExist(t *testing.T) {
	for name, c := range map[string]struct{ agents, want, not string }{
		"no agent":          {`{}`, `"main":{}`, "heartbeat"},
		"one agent":         {`{defaults: {heartbeat: {}}, list: [{id: "home", model: "m/1"}]}`, `{"defaults":{"heartbeat":{"agentId":"home"}},"entries":{"guest":{"model":"m/1"`, `"main"`},
		"a shared folder":   {`{entries: {main: {}, guest: {workspace: "~"}}}`, `workspace-guest"`, `"main"`},
		"its own folder":    {`{entries: {main: {}, guest: {workspace: "~/g", tools: {alsoAllow: ["exec"]}}}}`, `"allow":["sideclaw-guest__*","web_search"],"alsoAllow":null`, `"workspace"`},
		"denied every tool": {`{entries: {main: {}, guest: {tools: {deny: ["*"]}}}}`, `"workspaceOnly":true`, `"allow"`},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHome(t, func(home) string { return "agents: " + c.agents })
			t.Setenv("SIDECLAW_GUEST_TOOLS", "web_search")
			if patch := patchIn(t, h.mustInit(setup.Options{Yes: true, OpenClawOnly: true})); !strings.Contains(patch, c.want) || strings.Contains(patch, c.not) {
				t.Errorf("the patch is %s", patch)
			}
		})
	}
}

func TestTheUsersFilesAreKept(t *testing.T) {
	h := newHome(t, nil)
	for _, name := range []string{"workspace-guest/AGENTS.md", "workspace-guest/BOOTSTRAP.md", "workspace-guest/SOUL.md", "skills/society-ai/SKILL.md"} {
		write(t, h.path(".openclaw/"+name), "mine")
	}
	write(t, h.path(".openclaw/workspace/SOUL.md"), "pirate")
	wants(t, h.mustInit(setup.Options{Yes: true, OpenClawOnly: true, CopyPersona: true}), "left alone")
	for _, name := range []string{"workspace-guest/AGENTS.md", "workspace-guest/BOOTSTRAP.md.bak", "workspace-guest/SOUL.md.bak", "skills/society-ai/SKILL.md"} {
		wants(t, read(t, h.path(".openclaw/"+name)), "mine")
	}
	wants(t, read(t, h.path(".openclaw/workspace-guest/AGENTS.md")), "turn_key")
}

func TestTheAPITokenShowsNowhere(t *testing.T) {
	h := newHome(t, nil)
	h.addFailingOpenClaw()
	t.Setenv("SIDECLAW_API_SECRET", strings.Repeat("s", 32))
	t.Setenv("SIDECLAW_API_REQUIRE_TOKEN", "true")
	out, err := h.init(setup.Options{Yes: true, OpenClawOnly: true})
	wants(t, fmt.Sprint(err), "Bearer [redacted]")
	if token := strings.TrimSpace(read(t, h.path(".sideclaw/agent-token"))); strings.Contains(out+err.Error(), token) {
		t.Errorf("the token shows in %s%v", out, err)
	}
}

func TestTLSSaysWhatOpenClawNeeds(t *testing.T) {
	h := newHome(t, nil)
	write(t, h.path("api.pem"), "a certificate")
	t.Setenv("SIDECLAW_TLS_CERT_FILE", h.path("api.pem"))
	t.Setenv("SIDECLAW_TLS_KEY_FILE", h.path("api.pem"))
	wants(t, h.mustInit(setup.Options{Yes: true, OpenClawOnly: true}), "NODE_EXTRA_CA_CERTS", "https://127.0.0.1:"+h.port+"/mcp")
	wants(t, read(t, h.path(".openclaw/skills/society-ai/local.sh")), h.path("api.pem"))
}

func TestWithOpenClawElsewhereOnlyTheOwnFileIsWritten(t *testing.T) {
	h := newHome(t, nil)
	h.giveHubCredentials()
	h.addFailingOpenClaw()
	_ = os.RemoveAll(h.path(".openclaw"))
	t.Setenv("OPENCLAW_GATEWAY_URL", h.Gateway.URL())
	t.Setenv("OPENCLAW_GATEWAY_TOKEN", h.Gateway.Token())
	wants(t, h.mustInit(yes), "Found no OpenClaw", "--openclaw-only")
	h.Start().WaitConnected()

	h.mustInit(setup.Options{SkillDir: h.path("volume"), Sources: config.Options{StateDir: h.path("state")}})
	wants(t, read(t, h.path("volume/society-ai/local.sh")), h.path("state"))
	if setup.Exists(h.path(".openclaw")) || setup.Exists(h.path("state")) {
		t.Error("more than the skill was written")
	}
}
