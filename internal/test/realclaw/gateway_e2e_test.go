//go:build e2e

package realclaw_test

import (
	"context"
	"os/exec"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/test/realclaw"
)

func TestGatewayRunsToolsAndSurvivesAKill(t *testing.T) {
	gateway, err := realclaw.Start(t.Context(), realclaw.Options{
		Guest: realclaw.RestrictedGuest,
		Env:   []string{"GREETING=from-the-shell"},
		Script: func(_ context.Context, request *realclaw.Request, reply *realclaw.Reply) {
			switch results := request.ToolResults(); {
			case !strings.Contains(request.Prompt(), "use the shell"):
				reply.Say("no tool needed")
			case len(results) == 0:
				reply.Call("exec", map[string]string{"command": "printenv GREETING"})
			default:
				reply.Say("it said: ")
				reply.Say(results[0])
			}
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer gateway.Close()
	ask := func(agent, message string) string {
		t.Helper()
		params := `{"agentId":"` + agent + `","message":"` + message + `","idempotencyKey":"` + agent + message + `"}`
		cmd := exec.CommandContext(t.Context(), "openclaw", "gateway", "call", "agent", "--expect-final", "--json", "--timeout", "120000", "--params", params)
		cmd.Env = gateway.Env()
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s\n%s", err, output, gateway.Output())
		}
		return string(output)
	}

	if got := ask("main", "use the shell"); !strings.Contains(got, "it said: from-the-shell") {
		t.Errorf("main did not run exec: %s", got)
	}
	if got := ask("guest", "use the shell"); !strings.Contains(got, "it said: ") || strings.Contains(got, "from-the-shell") {
		t.Errorf("the guest was not refused exec: %s", got)
	}

	gateway.Kill()
	if realclaw.Ready(t.Context(), gateway.Addr()) {
		t.Fatal("the gateway still answers after Kill")
	}
	if err := gateway.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got := ask("main", "just talk"); !strings.Contains(got, "no tool needed") {
		t.Errorf("after a restart: %s", got)
	}
	if requests := gateway.Model.Requests.All(); !requests[len(requests)-1].Contains("it said: from-the-shell") {
		t.Error("the conversation did not survive the restart")
	}
	gateway.Stop()
}
