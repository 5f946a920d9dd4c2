package openclaw_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/connectors/openclaw"
	"github.com/sideclaw/sideclaw/connectors/openclaw/guestpolicy"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// guestSubject is a gateway whose guest has the tools of /mcp/guest, and whose settings can be changed.
type guestSubject struct {
	subject
	modelURL string
	// configure lays a merge patch over the first settings.
	configure func(t *testing.T, patch string)
	// chooseModel gives one session a model of its own, or with "" takes it away.
	chooseModel func(t *testing.T, session, model string)
	// storeLogin gives the guest a login to Claude Code that openclaw.json does not show.
	storeLogin func(t *testing.T)
	// cliTurns counts the runs that went to a CLI.
	cliTurns func() int
}

// What the gateway does with a guest's turn that nobody has checked.
const (
	answers   = "answers"
	startsCLI = "starts the CLI"
	hasNoTool = "finds no tool"
)

// guestCase is a set-up, in members of openclaw.json's objects, with what it leads to.
type guestCase struct {
	name                 string
	top, defaults, guest string
	named                []string // guest.tools
	// code and says are the check's finding, and does is the truth behind it.
	code, says, does string
}

const (
	opus        = `"anthropic/claude-opus-4-6"`
	opusOnCLI   = `"models":{` + opus + `:{"alias":"big","agentRuntime":{"id":"claude-cli"}}}`
	opusPinned  = `"models":{` + opus + `:{"agentRuntime":{"id":"openclaw"}}}`
	thenOpus    = `"model":{"primary":"down/m","fallbacks":[` + opus + `]}`
	cliLogin    = `"auth":{"profiles":{"anthropic:cli":{"provider":"claude-cli","mode":"oauth"}}}`
	unsafeGuest = guestpolicy.Unsafe
	lacksTools  = guestpolicy.ToolsMissing
)

var guestCases = []guestCase{
	{name: "API keys with fallbacks", does: answers,
		defaults: `"model":{"primary":` + opus + `,"fallbacks":["openai/gpt-5.4","openrouter/a/b","ollama/q:7b"]}`},
	{name: "the CLI as primary", defaults: `"model":` + opus + `,` + opusOnCLI,
		code: unsafeGuest, says: "its model anthropic/claude-opus-4-6 can run through claude-cli", does: startsCLI},
	{name: "the CLI as a fallback, by alias",
		defaults: `"model":{"primary":"down/m","fallbacks":["big"]},` + opusOnCLI,
		code:     unsafeGuest, says: "its fallback model anthropic/claude-opus-4-6", does: startsCLI},
	{name: "the CLI by wildcard, for a guest without tools",
		defaults: thenOpus + `,"models":{"anthropic/*":{"agentRuntime":{"id":"claude-cli"}}}`,
		guest:    `"tools":{"allow":null,"deny":["*"]}`, code: unsafeGuest, says: "claude-cli", does: startsCLI},
	{name: "the CLI by a login", top: cliLogin, defaults: thenOpus, code: unsafeGuest, says: "claude-cli", does: startsCLI},
	{name: "a legacy name, which no pin holds", defaults: `"model":"claude-cli/claude-opus-4-6"`,
		guest: `"models":{"claude-cli/claude-opus-4-6":{"agentRuntime":{"id":"openclaw"}}}`,
		code:  unsafeGuest, says: "claude-cli/claude-opus-4-6", does: startsCLI},
	{name: "a model of its own inherits no fallback", defaults: thenOpus + `,` + opusOnCLI,
		guest: `"model":"scripted/m"`, does: answers},
	{name: "the guest's pin beats the shared one and a login", top: cliLogin, defaults: `"model":` + opus + `,` + opusOnCLI,
		guest: opusPinned, does: answers},
	{name: "Code Mode", top: `"tools":{"codeMode":true}`, code: unsafeGuest, says: "Code Mode", does: answers},

	{name: "implied tools, aliases and groups", named: []string{"write", "cron", "group:memory"},
		guest: `"tools":{"allow":["sideclaw-guest__*","write","cron","group:memory"]}`, does: answers},
	{name: "a group that holds more than was named", named: []string{"read", "write"},
		guest: `"tools":{"allow":["sideclaw-guest__*","group:fs"]}`, code: unsafeGuest, says: "it can use ls, edit", does: answers},

	{name: "a global profile", top: `"tools":{"profile":"minimal"}`, code: lacksTools, says: `"minimal"`, does: hasNoTool},
	{name: "a profile that takes one tool", top: `"tools":{"profile":"messaging"}`, named: []string{"web_fetch"},
		guest: `"tools":{"allow":["sideclaw-guest__*","web_fetch"]}`, code: lacksTools, says: "out web_fetch", does: answers},
	{name: "a global allow list", top: `"tools":{"allow":["read"]}`, code: lacksTools, says: "tools.allow leaves out", does: hasNoTool},
	{name: "a global allow list with MCP", top: `"tools":{"allow":["read","bundle-mcp"]}`, does: answers},
	{name: "a global deny list", top: `"tools":{"deny":["group:plugins"]}`, code: lacksTools, says: "tools.deny", does: hasNoTool},
	{name: "a provider's profile", top: `"tools":{"byProvider":{"scripted":{"profile":"minimal"}}}`,
		code: lacksTools, says: "byProvider", does: hasNoTool},
	{name: "a policy for any sender", top: `"tools":{"toolsBySender":{"*":{"allow":["read"]}}}`,
		code: lacksTools, says: "toolsBySender", does: hasNoTool},
	{name: "the guest's overrides of all three", does: answers,
		top: `"tools":{"profile":"minimal","byProvider":{"scripted":{"profile":"minimal"}},"toolsBySender":{"*":{"allow":["read"]}}}`,
		guest: `"tools":{"profile":"full","byProvider":{"scripted":{"profile":"full"}},` +
			`"toolsBySender":{"*":{"allow":["read","sideclaw-guest__*"]}}}`},
	// A run would need a container.
	{name: "a sandbox", defaults: `"sandbox":{"mode":"non-main"}`, code: lacksTools, says: "tools.sandbox.tools"},
	{name: "a disabled server", top: `"mcp":{"servers":{"sideclaw-guest":{"enabled":false}}}`,
		code: lacksTools, says: "disabled", does: hasNoTool},
	{name: "an allow list beside a denial of all", guest: `"tools":{"deny":["*"]}`,
		code: lacksTools, says: "denied every tool", does: hasNoTool},

	{name: "settings in each of their forms", does: answers,
		top: `"tools":{"codeMode":{"enabled":"auto","executor":"quickjs"},"sessions":{"visibility":"self"},` +
			`"web":{"fetch":{"ssrfPolicy":{"allowedHostnames":["localhost"]}}}}`,
		defaults: `"imageModel":"scripted/m","subagents":{"model":{"primary":"scripted/m"}},` +
			`"compaction":{"model":"scripted/m","memoryFlush":{"model":"scripted/m"}}`},
	{name: "a field of the wrong type", guest: `"model":{"primary":"scripted/m","fallbacks":"claude-cli/x"}`,
		code: unsafeGuest, says: "not valid"},
}

// patch gives each provider the scripted model's address, so that nothing leaves the machine.
func (s guestSubject) patch(c guestCase) string {
	const provider = `%q:{"baseUrl":%q,"apiKey":"unused","api":"openai-completions","models":[{"id":%q,"name":"m"}]}`
	providers := []string{fmt.Sprintf(provider, "down", s.modelURL+"/absent", "m")}
	for _, model := range []string{"anthropic/claude-opus-4-6", "openai/gpt-5.4", "openrouter/a/b", "ollama/q:7b"} {
		name, id, _ := strings.Cut(model, "/")
		providers = append(providers, fmt.Sprintf(provider, name, s.modelURL, id))
	}
	top := withMembers(`"models":{"providers":{`+strings.Join(providers, ",")+`}}`, c.top)
	// Recaps of earlier cases' sessions would start the CLI at any time.
	defaults := withMembers(`"utilityModel":""`, c.defaults)
	return fmt.Sprintf(`{%s,"agents":{"defaults":{%s},"entries":{"guest":{%s}}}}`, top, defaults, c.guest)
}

func withMembers(members, more string) string { return strings.TrimSuffix(members+","+more, ",") }

// withGateway connects a sideclaw whose owner has named these tools. With unchecked, its "owner" is the guest agent.
func (s guestSubject) withGateway(t *testing.T, named []string, unchecked bool, use func(*openclaw.Gateway)) {
	options := s.options(t, t.TempDir())
	options.Guest.Tools = named
	if unchecked {
		options.Settings.Agent, options.Guest.Agent = "guest", "nobody"
	}
	gateway := openclaw.New(options)
	rig.Must(0, gateway.Probe(t.Context(), func() { use(gateway) }))(t)
}

// observe runs a turn, and says what the gateway did with it.
func (s guestSubject) observe(t *testing.T, gateway *openclaw.Gateway, turn task.Turn) string {
	before := s.cliTurns()
	_, err := gateway.Run(t.Context(), turn)
	switch {
	case s.cliTurns() > before:
		return startsCLI
	case err == nil:
		return answers
	case strings.Contains(strings.ToLower(err.Error()), "no callable tools remain"):
		return hasNoTool
	case fault.ReasonOf(err) == fault.GuestUnsafe:
		return unsafeGuest
	}
	return err.Error()
}

func (s guestSubject) run(t *testing.T, c guestCase) {
	s.configure(t, s.patch(c))
	turn := newTurn(strings.ReplaceAll(c.name, " ", "-"), "hello")
	s.withGateway(t, c.named, false, func(gateway *openclaw.Gateway) {
		err := gateway.CheckGuest(t.Context())
		problem, _ := errors.AsType[*guestpolicy.Problem](err)
		if (err == nil) != (c.code == "") || err != nil && (problem == nil || problem.Code != c.code) {
			t.Fatalf("the check gave %v, want %q", err, c.code)
		}
		if !strings.Contains(fmt.Sprint(err), c.says) {
			t.Errorf("no %q in: %v", c.says, err)
		}
		want := c.does
		if c.code == unsafeGuest {
			want = unsafeGuest
		}
		if want == "" {
			return
		}
		if got := s.observe(t, gateway, turn); got != want {
			t.Errorf("a stranger's turn: %s, want: %s", got, want)
		}
	})
	if c.code != unsafeGuest || c.does == "" {
		return
	}
	s.withGateway(t, nil, true, func(gateway *openclaw.Gateway) {
		turn.Trust = task.Owner
		if got := s.observe(t, gateway, turn); got != c.does {
			t.Errorf("unchecked, the gateway %s, want: %s", got, c.does)
		}
	})
}

// runGuestContract holds sideclaw's verdict on each set-up against what the gateway then does.
func runGuestContract(t *testing.T, s guestSubject) {
	for _, c := range guestCases {
		t.Run(c.name, func(t *testing.T) { s.run(t, c) })
	}

	t.Run("one session's own model", func(t *testing.T) {
		s.configure(t, s.patch(guestCase{defaults: opusOnCLI}))
		s.withGateway(t, nil, false, func(gateway *openclaw.Gateway) {
			expect := func(conversation, want string, problems int) {
				t.Helper()
				got := s.observe(t, gateway, newTurn(conversation, "hello"))
				if shown := gateway.State().Problems; got != want || len(shown) != problems {
					t.Errorf("%s: %s with %v, want: %s", conversation, got, shown, want)
				}
			}
			const session = "agent:guest:arp:channel:chosen"
			expect("chosen", answers, 0)
			s.chooseModel(t, session, "anthropic/claude-opus-4-6")
			expect("chosen", unsafeGuest, 1)
			expect("another", answers, 1)
			s.chooseModel(t, session, "")
			expect("chosen", answers, 0)
		})
	})

	// This comes last, since the login stays.
	t.Run("a stored login", func(t *testing.T) {
		s.storeLogin(t)
		s.run(t, guestCase{name: "stored", defaults: thenOpus, code: unsafeGuest, says: "claude-cli", does: startsCLI})
	})
}

func TestGuestContractOnTheSandbox(t *testing.T) {
	gateway := rig.Must(sandbox.StartGateway(sandbox.GatewayOptions{FailingModels: []string{"down/m"}}))(t)
	defer gateway.Close()
	runGuestContract(t, guestSubject{
		subject:  subject{url: gateway.URL(), token: gateway.Token()},
		modelURL: "http://127.0.0.1/v1",
		configure: func(_ *testing.T, patch string) {
			gateway.Configure(func(o *sandbox.GatewayOptions) { o.Settings = patch })
		},
		chooseModel: func(_ *testing.T, session, model string) {
			gateway.Configure(func(o *sandbox.GatewayOptions) { o.SessionModels = map[string]string{session: model} })
		},
		storeLogin: func(*testing.T) {
			gateway.Configure(func(o *sandbox.GatewayOptions) { o.StoredLogins = []string{"claude-cli"} })
		},
		cliTurns: gateway.Programs.Len,
	})
}
