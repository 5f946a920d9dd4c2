package openclaw

import (
	"cmp"
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sideclaw/sideclaw/connectors/link"
	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// abortWait is how long the caller of Abort waits for it to take effect.
	abortWait = 2 * time.Second
	// abortPatience is how long an abort waits for a gateway that is away.
	abortPatience = 7 * 24 * time.Hour
	// registerWait is how long the gateway may take to show a run that it has been sent.
	registerWait  = 10 * time.Second
	maxAbortRetry = 2 * time.Second
	abortsAtOnce  = 2
	// abortState and a run id name a pending abort's record.
	abortState = "gateway/abort/"
)

// Abort implements bridge.Agent. It goes on in the background if the gateway is
// away, or has yet to register or resume the run.
func (g *Gateway) Abort(ctx context.Context, turn task.Turn) error {
	pending := &journalv1.PendingAbort{
		Agent: cmp.Or(turn.Agent, g.AgentFor(turn.Trust)), Conversation: turn.Conversation, Time: time.Now().UnixNano(),
	}
	g.options.States.SaveState(abortState+turn.RunID, pending)
	ended := g.startAbort(turn.RunID, pending)
	if up, _ := g.Reachable(); up {
		select {
		case <-ended:
		case <-time.After(abortWait):
		case <-ctx.Done():
		}
	}
	return g.options.States.Flush(ctx)
}

func (g *Gateway) resumeAborts() {
	runIDs, err := g.options.States.StateNames(abortState)
	for _, runID := range runIDs {
		pending := new(journalv1.PendingAbort)
		if unreadable := g.options.States.LoadState(abortState+runID, pending); unreadable != nil {
			err = unreadable
			continue
		}
		g.startAbort(runID, pending)
	}
	if err != nil {
		g.options.Log.Error("cannot read the pending aborts", "error", err)
	}
}

// startAbort returns a channel that is closed when the abort has ended.
func (g *Gateway) startAbort(runID string, pending *journalv1.PendingAbort) <-chan struct{} {
	ended := make(chan struct{})
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lifetime.Err() != nil {
		return nil
	}
	g.aborts.Go(func() {
		defer close(ended)
		// Only the owner's agent can have been unknown when the abort was asked for.
		turn := task.Turn{RunID: runID, Agent: pending.Agent, Trust: task.Owner, Conversation: pending.Conversation}
		(&run{Gateway: g, Turn: turn}).keepAborting(time.Unix(0, pending.Time))
		if g.lifetime.Err() == nil {
			g.options.States.SaveState(abortState+runID, nil)
		}
	})
	return ended
}

// keepAborting tries until the turn is over, or the gateway has had time enough to resume it and has not.
func (r *run) keepAborting(asked time.Time) {
	ctx, cancel := context.WithDeadline(r.lifetime, asked.Add(abortPatience))
	defer cancel()
	delays := &backoff.ExponentialBackOff{
		InitialInterval: pollEvery, RandomizationFactor: 0.2, Multiplier: 2, MaxInterval: maxAbortRetry,
	}
	_, _ = backoff.Retry(ctx, func() (over bool, err error) {
		conn, err := r.Await(ctx)
		if err != nil {
			return false, err
		}
		r.abortSlots <- struct{}{}
		defer func() { <-r.abortSlots }()
		// A run that was sent on an earlier connection is in the history by now, or never will be.
		mayRegister := conn.UpSince().Before(asked) && time.Since(asked) < registerWait
		over, err = r.abort(ctx, conn, mayRegister)
		if over || !isTransient(err) && min(time.Since(asked), time.Since(conn.UpSince())) > resumeWait {
			return true, nil
		}
		return false, errUnfinished
	}, backoff.WithBackOff(delays), backoff.WithMaxElapsedTime(0))
}

// abort makes one try, and reports whether the turn is known to be over.
func (r *run) abort(ctx context.Context, conn *link.Conn, mayRegister bool) (bool, error) {
	if err := r.locate(); err != nil {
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
		if aborted || err != nil {
			return aborted, err
		}
		if found.runID == "" {
			return !mayRegister, nil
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
