//go:build e2e

package setup_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/test/realclaw"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// opus has a dot in its name, as many models do.
const opus = "anthropic/claude-opus-5.1"

func (u user) patch(format string, args ...any) {
	u.T.Helper()
	rig.Must(0, u.gateway.Patch(u.Ctx, fmt.Sprintf(format, args...)))(u.T)
}

// strangerIsRefused returns the remedy that status gives.
func (u user) strangerIsRefused(code, cause string) string {
	u.T.Helper()
	end := u.Ask(sandbox.Task{Text: "hello", UserID: "stranger"})
	if end.State != "failed" || end.Text != "The agent could not answer this request." {
		u.T.Errorf("the stranger got %+v", end)
	}
	problem := u.WaitProblem(code)
	wants(u.T, problem.Message, cause)
	return problem.Remedy
}

func (u user) strangerIsAnswered() *realclaw.Request {
	u.T.Helper()
	request := u.ask(sandbox.Task{Text: "hello", UserID: "stranger"})
	if problems := u.Status().Problems; len(problems) > 0 {
		u.T.Errorf("status still shows %v", problems)
	}
	return request
}

func TestTheGuestsRemediesWorkOnRealOpenClaw(t *testing.T) {
	gateway := rig.Must(realclaw.Start(t.Context(), realclaw.Options{Guest: realclaw.RestrictedGuest, StubCLI: true}))(t)
	defer gateway.Close()
	u := newUser(t, gateway)
	hub := u.Stage.Env(u.Env["HOME"])
	for _, name := range []string{"SOCIETY_AI_API_KEY", "SOCIETY_AI_AGENT_NAME", "SOCIETY_AI_HUB_URL", "SOCIETY_AI_API_URL"} {
		u.Env[name] = hub[name]
	}
	u.Env["SOCIETY_AI_API_PORT"], u.Env["SIDECLAW_GUEST_TOOLS"] = u.port, "read,write"
	u.patch(`{"models":{"providers":{"anthropic":{"baseUrl":%q,"apiKey":"unused","api":"openai-completions",
		"models":[{"id":"claude-opus-5.1","name":"m","contextWindow":1000000}]},
		"down":{"baseUrl":%q,"apiKey":"unused","api":"openai-completions","models":[{"id":"m","name":"m"}]}}},
		"agents":{"defaults":{"systemAgent":{"agentId":"main"},"models":{%q:{"agentRuntime":{"id":"claude-cli"}}},
			"modelPolicy":{"allow":["scripted/m"]}},
		"entries":{"guest":{"skills":["weather"],"tools":{"deny":null,"allow":["sideclaw-guest__*","read","write"]}}}}}`,
		gateway.Model.URL(), gateway.Model.URL()+"/absent", opus)
	u.serve()

	for _, model := range []string{`{"primary":"down/m","fallbacks":[%q]}`, `{"primary":%q,"fallbacks":null}`} {
		u.patch(`{"agents":{"defaults":{"model":`+model+`}}}`, opus)
		wants(t, u.strangerIsRefused("guest_unsafe", "claude-cli"), "sideclaw init --guest-model")
	}
	wants(t, u.run("", "init", "--yes", "--guest-model", opus), "NOT SAFE: with write, apply_patch", "The gateway confirms")
	if !u.strangerIsAnswered().Contains("weather") {
		t.Error("the guest has lost its skill")
	}
	if gateway.CLITurns() != 0 {
		t.Error("the CLI was started for a stranger")
	}
	u.Ask(sandbox.Task{Text: "hello", Owner: true})
	if gateway.CLITurns() == 0 {
		t.Error("the owner's agent has left the CLI")
	}

	u.patch(`{"tools":{"profile":"minimal","byProvider":{"anthropic":{"profile":"minimal"}},"toolsBySender":{"*":{"allow":["read"]}}},
		"agents":{"defaults":{"sandbox":{"mode":"non-main"}}}}`)
	remedy := u.WaitProblem("guest_tools_missing").Remedy
	wants(t, remedy, "sideclaw init", `agents.entries.guest.sandbox.mode to "off"`)
	shared := func() string {
		settings := []byte(read(t, gateway.ConfigPath()))
		return fmt.Sprint(wire.Get[any](settings, "tools"), wire.Get[any](settings, "agents", "defaults"),
			wire.Get[any](settings, "agents", "entries", "main"))
	}
	before := shared()
	wants(t, u.run("", "init", "--yes"), "The gateway confirms")
	if after := shared(); after != before {
		t.Errorf("init changed the owner's settings from %s to %s", before, after)
	}
	u.patch(`{"agents":{"entries":{"guest":{"sandbox":{"mode":"off"}}}}}`)
	u.strangerIsAnswered()

	u.patch(`{"tools":{"allow":["exec"]}}`)
	wants(t, u.strangerIsRefused("guest_tools_missing", "tools.allow leaves out"), "add sideclaw-guest__*, read, write to tools.allow")
	u.patch(`{"tools":{"allow":["exec","sideclaw-guest__*","read","write"]}}`)
	gateway.Model.SetScript(func(_ context.Context, request *realclaw.Request, reply *realclaw.Reply) {
		if len(request.ToolResults()) == 0 {
			reply.CallByID("sideclaw-guest__search_agents", map[string]string{"query": "weather", "turn_key": "wrong"})
		} else {
			reply.Say("Done.")
		}
	})
	// Only sideclaw's own server says this.
	wants(t, strings.Join(u.strangerIsAnswered().ToolResults(), ""), "turn_key is wrong")
}
