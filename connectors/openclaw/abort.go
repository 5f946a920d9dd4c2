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
			if done || !isTransient(err) && min(time.Since(began), time.Since(conn.UpSince())) > resumeWait {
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
	aborted, err := r.abortRun(ctx, conn, r.session, r.RunID)
	if aborted || isTransient(err) {
		return aborted, err
	}
	// After a restart the turn goes on under another id.
	found, err := r.trace(ctx, conn)
	if err != nil {
		return false, err
	}
	if found.runID == "" || found.lastOwn().isFailure() {
		aborted, err = r.abortMove(ctx, conn)
		if aborted || err != nil || found.runID == "" {
			return aborted, err
		}
	}
	if found.active && !isFollowUp(found.activeID) && !found.lastOwn().endsRun() {
		return r.abortRun(ctx, conn, r.session, cmp.Or(found.activeID, found.runID))
	}
	if err := r.abortBackground(ctx, conn, found); err != nil {
		return false, err
	}
	end, err := r.wait(ctx, conn, found.runID, 0)
	return found.closed || end.EndedAt != 0 || found.lastOwn().endsRun(), err
}

// abortRun also ends the sub-agents of a run that is still going.
func (r *run) abortRun(ctx context.Context, conn *link.Conn, session, runID string) (bool, error) {
	result, err := ask[struct {
		Aborted bool `json:"aborted"`
	}](ctx, r.Gateway, conn, "chat.abort", sessionParams{SessionKey: session, RunID: runID})
	return result.Aborted, err
}

// abortMove ends the turn if it is being tried in a new session.
func (r *run) abortMove(ctx context.Context, conn *link.Conn) (bool, error) {
	for _, step := range allSteps {
		aborted, err := r.abortRun(ctx, conn, r.newSessionKey(step), r.RunID+"-"+string(step))
		if aborted || isTransient(err) {
			return aborted, err
		}
	}
	return false, nil
}

// abortBackground ends the sub-agents that outlive the turn's own run.
func (r *run) abortBackground(ctx context.Context, conn *link.Conn, found trace) error {
	jobs, err := r.jobs(ctx, conn, r.session)
	if err != nil {
		return err
	}
	work := backgroundWork{since: found.began}
	work.set(jobs)
	if !work.isWaiting() {
		return nil
	}
	// This stops the whole session, so it must not come when the next turn has begun.
	return r.locks.ifIdle(r.home, func() error { return r.stopSession(ctx, conn, r.session) })
}
