//go:build e2e

package e2e

import (
	"context"
	"flag"
	"testing"
	"time"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/test/netproxy"
	"github.com/sideclaw/sideclaw/internal/test/realclaw"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

var away = flag.Duration("away", 0, "how long sideclaw stays away after a run has ended; the gateway's cache lasts 5 to 6 minutes")

// heldModel starts its answer, and gives the rest once it is released.
type heldModel struct {
	begun, ended, aborted sandbox.Log[bool]
	released              chan struct{}
}

func (m *heldModel) script(ctx context.Context, _ *realclaw.Request, reply *realclaw.Reply) {
	reply.Say(longText()[:5])
	m.begun.Add(true)
	select {
	case <-m.released:
		reply.Say(longText()[5:])
		m.ended.Add(true)
	case <-ctx.Done():
		m.aborted.Add(true)
	}
}

func TestOneRunAndOneWholeAnswerWhateverDies(t *testing.T) {
	restartGateway := func(r *rig.Rig) {
		claw.Kill()
		if err := claw.Start(r.Ctx); err != nil {
			r.T.Fatal(err)
		}
	}
	for _, c := range []struct {
		name      string
		modelRuns int
		disturb   func(*rig.Rig, *heldModel, *netproxy.Proxy)
	}{
		{"socket cut", 1, func(_ *rig.Rig, m *heldModel, proxy *netproxy.Proxy) {
			proxy.Cut()
			close(m.released)
		}},
		{"sideclaw killed", 1, func(r *rig.Rig, m *heldModel, _ *netproxy.Proxy) {
			r.Kill()
			launch(r)
			close(m.released)
		}},
		{"ends while sideclaw is away", 1, func(r *rig.Rig, m *heldModel, _ *netproxy.Proxy) {
			r.Kill()
			close(m.released)
			rig.Must(m.ended.Nth(r.Ctx, 1))(r.T)
			<-time.After(*away)
			var cancel context.CancelFunc
			r.Ctx, cancel = context.WithTimeout(r.T.Context(), time.Minute)
			r.T.Cleanup(cancel)
			launch(r)
		}},
		{"gateway killed", 2, func(r *rig.Rig, m *heldModel, _ *netproxy.Proxy) {
			restartGateway(r)
			rig.Must(m.begun.Nth(r.Ctx, 2))(r.T)
			close(m.released)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := &heldModel{released: make(chan struct{})}
			r := prepare(t, m.script)
			proxy := rig.Must(netproxy.StartProxy(claw.Addr()))(t)
			defer proxy.Close()
			r.Env["OPENCLAW_GATEWAY_URL"] = "ws://" + proxy.Addr()
			id := launch(r).Send(sandbox.Task{Text: "go"})
			rig.Must(m.begun.Nth(r.Ctx, 1))(t)
			c.disturb(r, m, proxy)
			if end := r.Completion(id, 1); end.Text != longText() {
				t.Errorf("the answer is %s, %d bytes of %d: %.200s", end.State, len(end.Text), len(longText()), end.Text)
			}
			// A run that the gateway resumes calls the model again, by the gateway's own choice.
			if m.begun.Len() != c.modelRuns || m.ended.Len() != 1 {
				t.Errorf("the model began %d times and ended %d times", m.begun.Len(), m.ended.Len())
			}
		})
	}

	t.Run("cancel after both restart", func(t *testing.T) {
		m := &heldModel{}
		r := launch(prepare(t, m.script))
		id := r.Send(sandbox.Task{Text: "go"})
		rig.Must(m.begun.Nth(r.Ctx, 1))(t)
		r.Kill()
		restartGateway(r)
		rig.Must(m.begun.Nth(launch(r).Ctx, 2))(t)
		rig.Must(r.Tasks().CancelTask(r.Ctx, &pb.CancelTaskRequest{Id: "1"}))(t)
		expect(t, "the end", r.Completion(id, 1).State, "canceled")
		rig.Must(m.aborted.Nth(r.Ctx, 2))(t)
	})
}
