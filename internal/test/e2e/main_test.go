//go:build e2e

// Package e2e drives the built binary against a real OpenClaw with a scripted model.
package e2e

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/ports"
	"github.com/sideclaw/sideclaw/internal/test/realclaw"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// One gateway serves all tests, one at a time. Its MCP servers point at apiPort.
var (
	claw    *realclaw.Gateway
	apiPort int
)

func TestMain(m *testing.M) {
	var err error
	apiPort, _, err = ports.Reserve(0) // until the process ends
	if err != nil {
		log.Fatal(err)
	}
	mcp := fmt.Sprintf("http://127.0.0.1:%d/mcp", apiPort)
	claw, err = realclaw.Start(context.Background(), realclaw.Options{
		Guest: realclaw.RestrictedGuest,
		MCP:   map[string]realclaw.MCPServer{"sideclaw": {URL: mcp}, "sideclaw-guest": {URL: mcp + "/guest"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	claw.Close()
	os.Exit(code)
}

// prepare returns a rig on the real gateway, whose model follows script.
func prepare(t *testing.T, script realclaw.Script) *rig.Rig {
	t.Helper()
	claw.Model.SetScript(script)
	r := rig.New(t, stage.Options{})
	r.Env["OPENCLAW_GATEWAY_URL"], r.Env["OPENCLAW_GATEWAY_TOKEN"] = claw.URL(), claw.Token()
	r.Env["SOCIETY_AI_API_PORT"] = strconv.Itoa(apiPort)
	t.Cleanup(func() {
		if output := claw.Output(); t.Failed() {
			t.Logf("the gateway's output:\n%s", output[max(0, len(output)-1200):])
		}
	})
	return r
}

func launch(r *rig.Rig) *rig.Rig {
	r.T.Helper()
	r.StartBinary()
	return r.WaitConnected()
}

// question is the first line of the message to answer; the gateway adds lines of its own.
func question(request *realclaw.Request) string {
	line, _, _ := strings.Cut(stage.Question(request.Prompt()), "\n")
	return line
}

type call struct {
	tool      string
	arguments any
}

// usesTools is a model that makes the calls that plan gives, one by one, then answers with their results.
func usesTools(plan func(*realclaw.Request) []call) realclaw.Script {
	return func(_ context.Context, request *realclaw.Request, reply *realclaw.Reply) {
		calls, results := plan(request), request.ToolResults()
		switch {
		case len(results) >= len(calls):
			reply.Say("results: " + strings.Join(results, "\n=====\n"))
		case strings.Contains(calls[len(results)].tool, "__"):
			reply.CallByID(calls[len(results)].tool, calls[len(results)].arguments)
		default:
			reply.Call(calls[len(results)].tool, calls[len(results)].arguments)
		}
	}
}

func expect(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if unwanted, negated := strings.CutPrefix(part, "!"); strings.Contains(text, unwanted) == negated {
			t.Errorf("%s should match %q:\n%.3000s", what, part, text)
		}
	}
}

// longText is about 50 KB that no trimming or re-encoding would leave alone.
func longText() string {
	var text strings.Builder
	for i := 0; text.Len() < 50_000; i++ {
		fmt.Fprintf(&text, "line %d: größe 漢字 🦀 \"quoted\" back\\slash <b>&amp;</b>\ttab\n", i)
	}
	return text.String() + "end"
}

// streamed joins the deltas of a hub task.
func streamed(r *rig.Rig, id string) (text string, first sandbox.TaskEvent) {
	for _, event := range r.Hub.Events(id).All() {
		if !event.Complete {
			if text == "" {
				first = event
			}
			text += event.Text
		}
	}
	return text, first
}
