package relay

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/internal/test/fake"
)

// After a laptop's sleep the socket is dead but seems alive, and the clock has jumped.
func TestTheMarkMovesOnlyWhileTheSocketAnswers(t *testing.T) {
	relay, err := sandbox.StartRelay(sandbox.RelayOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer relay.Close()
	proxy, err := sandbox.StartProxy(relay.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer proxy.Close()
	agent := relay.AddAgent("scout")
	a := New(config.Relay{URL: "ws://" + proxy.Addr(), AgentID: agent.Name, Token: secret.Literal(agent.Token)}, slog.New(slog.DiscardHandler))
	a.markEvery = time.Millisecond
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		a.Run(ctx, new(fake.Inbox))
	}()
	mark := func() int64 {
		a.mu.Lock()
		defer a.mu.Unlock()
		return a.state.SeenUntil
	}
	for mark() == 0 && link.Sleep(ctx, a.markEvery) {
		continue
	}
	proxy.BlackHole()
	a.skew.Store(int64(8 * time.Hour))
	link.Sleep(ctx, 50*a.markEvery)
	stop()
	<-stopped
	if at := time.Unix(0, mark()); mark() == 0 || at.After(time.Now()) {
		t.Errorf("the mark is at %s", at)
	}
}
