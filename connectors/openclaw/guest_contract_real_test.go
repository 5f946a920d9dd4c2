//go:build e2e

package openclaw_test

import (
	"fmt"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/connectors/openclaw"
	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/test/realclaw"
	"github.com/sideclaw/sideclaw/internal/test/rig"
	"github.com/sideclaw/sideclaw/server/mcp"
)

func TestGuestContractOnTheRealGateway(t *testing.T) {
	// The tools are listed and never called, so they need no services.
	tools := httptest.NewServer(mcp.Guest(nil, nil, false))
	defer tools.Close()
	gateway := rig.Must(realclaw.Start(t.Context(), realclaw.Options{
		Guest: realclaw.RestrictedGuest, StubCLI: true,
		MCP: map[string]realclaw.MCPServer{openclaw.GuestServer: {URL: tools.URL + "/mcp/guest"}},
	}))(t)
	defer gateway.Close()
	s := guestSubject{
		subject:   subject{url: gateway.URL(), token: gateway.Token()},
		modelURL:  gateway.Model.URL(),
		configure: func(t *testing.T, patch string) { rig.Must(0, gateway.Reconfigure(t.Context(), patch))(t) },
		chooseModel: func(t *testing.T, session, model string) {
			value := "null"
			if model != "" {
				value = strconv.Quote(model)
			}
			rig.Must(gateway.Call(t.Context(), "sessions.patch", fmt.Sprintf(`{"key":%q,"model":%s}`, session, value)))(t)
		},
		storeLogin: func(t *testing.T) {
			runOpenClaw(t, gateway, "models auth paste-token --agent guest --provider claude-cli --profile-id claude-cli:x")
			runOpenClaw(t, gateway, "models auth order set --agent guest --provider anthropic claude-cli:x")
		},
		cliTurns: gateway.CLITurns,
	}

	t.Run("the check's session may be archived or deleted", func(t *testing.T) {
		s.withGateway(t, nil, false, func(sideclaw *openclaw.Gateway) {
			const key = `"key":"agent:guest:sideclaw:check"`
			rig.Must(0, sideclaw.CheckGuest(t.Context()))(t)
			described := rig.Must(gateway.Call(t.Context(), "sessions.describe", "{"+key+"}"))(t)
			archive := fmt.Sprintf(`{%s,"archived":true,"expectedSessionId":%s}`, key, wire.Get[wire.Raw](described, "session", "sessionId"))
			rig.Must(gateway.Call(t.Context(), "sessions.patch", archive))(t)
			rig.Must(0, sideclaw.CheckGuest(t.Context()))(t)
			rig.Must(gateway.Call(t.Context(), "sessions.delete", "{"+key+`,"archivedOnly":true}`))(t)
			rig.Must(0, sideclaw.CheckGuest(t.Context()))(t)
		})
	})
	t.Run("a flagged model gets Code Mode unless it is turned off", func(t *testing.T) {
		const flagged = `{"models":{"providers":{"anthropic":{"baseUrl":%q,"apiKey":"unused","api":"openai-completions",
			"models":[{"id":"claude-opus-5","name":"m"}]}}},"agents":{"entries":{"guest":{
			"model":"anthropic/claude-opus-5","utilityModel":"","tools":{"codeMode":%s}}}}}`
		for setting, runsCode := range map[string]bool{"null": true, "false": false} {
			s.configure(t, fmt.Sprintf(flagged, s.modelURL, setting))
			s.withGateway(t, nil, false, func(sideclaw *openclaw.Gateway) {
				if err := sideclaw.CheckGuest(t.Context()); (err != nil) != runsCode {
					t.Errorf("with %s, the check gave %v", setting, err)
				}
			})
			s.withGateway(t, nil, true, func(unchecked *openclaw.Gateway) {
				turn := newTurn("code-"+setting, "hello")
				turn.Trust = task.Owner
				rig.Must(unchecked.Run(t.Context(), turn))(t)
			})
			requests := gateway.Model.Requests.All()
			if offered := requests[len(requests)-1].Tools; slices.Contains(offered, "exec") != runsCode {
				t.Errorf("with %s, the model was offered %v", setting, offered)
			}
		}
	})
	runGuestContract(t, s)
}

func runOpenClaw(t *testing.T, gateway *realclaw.Gateway, arguments string) {
	command := exec.CommandContext(t.Context(), "openclaw", strings.Fields(arguments)...)
	command.Env, command.Stdin = gateway.Env(), strings.NewReader("not-a-real-token\n")
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("openclaw %s: %v\n%s", arguments, err, output)
	}
}
