package bridge

import (
	"context"

	"github.com/sideclaw/sideclaw/internal/task"
)

// Delegator sends delegations.
type Delegator interface {
	// CheckDelegation says why t cannot be sent now, before anything is recorded or spent.
	CheckDelegation(t *task.Task) error
	// Delegate sends t once, and returns. It calls named when it learns the hub's
	// task id, and done exactly once, at the latest when ctx ends.
	Delegate(ctx context.Context, t task.Task, named func(remoteID string), done func(task.Outcome))
}

// delegateLocked sends a delegation. Thousands may wait for minutes, so no goroutine waits with it.
func (b *Bridge) delegateLocked(e *entry) {
	if b.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancelCause(b.ctx)
	e.stopWork = cancel
	named := func(remoteID string) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if e.decided.Phase == task.PhaseDelegating && e.decided.RemoteID != remoteID {
			b.amendLocked(e, func(t *task.Task) { t.RemoteID = remoteID })
		}
	}
	done := func(outcome task.Outcome) {
		defer b.workers.Done()
		b.fire(e, finished, withOutcome(outcome))
	}
	b.workers.Add(1)
	go func(preview *task.Task) {
		whole, err := b.whole(preview)
		if err != nil {
			done(task.Failure(journalFault(err)))
			return
		}
		e.delegator.Delegate(ctx, *whole, named, done)
	}(e.stored)
}
