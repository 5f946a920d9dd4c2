package integration_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/goleak"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// These tests run a whole sideclaw against the sandbox, over real sockets.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// gate is an agent that holds each message starting with "hold" until it is opened.
type gate struct {
	held, aborted sandbox.Log[*sandbox.Run]
	opened        chan struct{}
}

func newGate() *gate { return &gate{opened: make(chan struct{})} }

func (g *gate) open() { close(g.opened) }

func (g *gate) script(ctx context.Context, run *sandbox.Run) (string, error) {
	if strings.Contains(stage.Question(run.Message), "hold") {
		g.held.Add(run)
		select {
		case <-g.opened:
		case <-ctx.Done():
			g.aborted.Add(run)
			return "", ctx.Err()
		}
	}
	return rig.Echo(ctx, run)
}

func (g *gate) options() stage.Options { return scripted(g.script) }

// holding waits until n runs have been held, and returns the last.
func (g *gate) holding(r *rig.Rig, n int) *sandbox.Run {
	r.T.Helper()
	return rig.Must(g.held.Nth(r.Ctx, n))(r.T)
}

func scripted(script sandbox.Script) stage.Options {
	return stage.Options{Gateway: sandbox.GatewayOptions{Script: script}}
}

func says(reply string) stage.Options {
	return scripted(func(context.Context, *sandbox.Run) (string, error) { return reply, nil })
}

func run(r *rig.Rig, n int) *sandbox.Run {
	r.T.Helper()
	return rig.Must(r.Gateway.Runs.Nth(r.Ctx, n))(r.T)
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.300s, want %.300s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func contains(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%.3000s", what, part, text)
		}
	}
}

func lacks(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%s has %q:\n%.3000s", what, part, text)
		}
	}
}

func withText(text string) func(*pb.Task) bool {
	return func(t *pb.Task) bool { return t.Text == text }
}

// posts returns what the agent has posted in the stage's channel.
func posts(r *rig.Rig) (contents []string) {
	for _, m := range r.Channel.Messages.All() {
		if m.AgentID == r.Agent.UUID {
			contents = append(contents, m.Content)
		}
	}
	return contents
}

const at = "@" + stage.AgentName + " "

// settle mentions the agent once more and waits for the answer. Since a channel
// is handled in order, all that came before has then been dealt with.
func settle(r *rig.Rig) {
	r.T.Helper()
	last := r.Channel.Say("pat", at+"last")
	rig.Must(r.Channel.Messages.Find(r.Ctx, func(m sandbox.Message) bool {
		return m.Content == "re: "+last.Content && m.CreatedAt.After(last.CreatedAt)
	}))(r.T)
	r.WaitIdle()
}
