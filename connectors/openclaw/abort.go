package openclaw

import (
	"cmp"
	"context"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// abortWait is how long the caller of Abort waits for it to take effect.
	abortWait = 2 * time.Second
	// abortPatience is how long an abort waits for a gateway that is away.
	abortPatience = time.Hour
)

// Abort implements bridge.Agent. It goes on in the background if the gateway is
// away, or has yet to register or resume the run.
func (g *Gateway) Abort(turn task.Turn) {
	stopped := make(chan struct{})
	g.mu.Lock()
	if g.lifetime.Err() != nil {
		g.mu.Unlock()
		return
	}
	g.aborts.Go(func() {
		defer close(stopped)
		ctx, cancel := context.WithTimeout(g.lifetime, abortPatience)
		defer cancel()
		r, began := &run{Gateway: g, Turn: turn}, time.Now()
		for delay := pollEvery; ; delay = min(2*delay, time.Second) {
			conn, err := g.Await(ctx)
			if err != nil {
				return
			}
			done, err := r.abort(ctx, conn)
			if done || !isPassing(err) && min(time.Since(began), time.Since(conn.UpSince())) > resumeWait {
				return
			}
			link.Sleep(ctx, delay)
		}
	})
	g.mu.Unlock()
	if up, _ := g.Reachable(); up {
		select {
		case <-stopped:
		case <-time.After(abortWait):
		}
	}
}

// abort makes one try, and reports whether the turn is known to be over.
func (r *run) abort(ctx context.Context, conn *link.Conn) (bool, error) {
	if err := r.locate(ctx, conn); err != nil {
		return false, err
	}
	stop := func(runID string) (bool, error) {
		result, err := ask[struct {
			Aborted bool `json:"aborted"`
		}](ctx, r.Gateway, conn, "chat.abort", sessionParams{SessionKey: r.session, RunID: runID})
		return result.Aborted, err
	}
	if aborted, err := stop(r.RunID); aborted || isPassing(err) {
		return aborted, err
	}
	// After a restart the turn goes on under another id.
	found, err := r.trace(ctx, conn)
	if err != nil || found.runID == "" {
		return false, err
	}
	if found.active {
		return stop(cmp.Or(found.activeID, found.runID))
	}
	end, err := r.wait(ctx, conn, found.runID, 0)
	return found.closed || end.EndedAt != 0, err
}
