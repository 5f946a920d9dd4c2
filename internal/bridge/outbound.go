package bridge

import (
	"context"

	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/journal"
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

// Delegate records a delegation and starts it. It goes on without its caller.
// A task whose key is known is not sent again.
func (b *Bridge) Delegate(t *task.Task, via Delegator) (task.ID, error) {
	unsendable := via.CheckDelegation(t)
	b.mu.Lock()
	defer b.mu.Unlock()
	if id, handled, err := b.screen(t); handled {
		return id, err
	}
	if unsendable != nil {
		return 0, unsendable
	}
	counts, err := b.ledger.allowDelegation()
	if err != nil {
		return 0, err
	}
	return b.admit(t, counts, func(e *entry) { b.delegate(e, via) }).task.ID, nil
}

func (b *Bridge) delegate(e *entry, via Delegator) {
	ctx := b.markWorking(e)
	named := func(remoteID string) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if e.task.Address.RemoteID != remoteID {
			e.task.Address.RemoteID = remoteID
			b.Journal.WriteLater(journal.Update(e.task))
			b.publish(e)
		}
	}
	b.workers.Add(1)
	go via.Delegate(ctx, e.task, named, func(outcome task.Outcome) {
		defer b.workers.Done()
		if outcome.State == task.Unknown && fault.ReasonOf(context.Cause(ctx)) == fault.Canceled {
			outcome = task.Failure(fault.New(fault.Canceled, "sideclaw stopped waiting; the other agent may still do and bill the work"))
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		e.cancel(nil)
		b.finish(e, outcome)
	})
}

// Post records a post, which is then delivered like an answer.
func (b *Bridge) Post(t *task.Task) (task.ID, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if id, handled, err := b.screen(t); handled {
		return id, err
	}
	t.State, t.Delivery = task.Completed, task.Pending
	return b.admit(t, nil, nil).task.ID, nil
}

// screen handles the API calls that must not become a new task: repeats, and those there is no room for.
func (b *Bridge) screen(t *task.Task) (id task.ID, handled bool, err error) {
	earlier, err := b.earlier(t.Key)
	switch {
	case earlier != nil && earlier.Fingerprint != t.Fingerprint:
		err = fault.New(fault.RequestIDReused, "request_id was already used for a different request (task %s)", earlier.ID)
	case earlier != nil:
		return earlier.ID, true, nil
	case err != nil:
	case b.ctx.Err() != nil || b.draining && b.queue.running == 0:
		// While turns are finishing, a call may be theirs.
		err = fault.New(fault.ShuttingDown, "sideclaw is shutting down")
	default:
		err = b.ledger.allowOutbound(t)
	}
	return 0, err != nil, err
}
