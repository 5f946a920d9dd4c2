package bridge

import (
	"crypto/rand"
	"errors"
	"time"

	"github.com/sideclaw/sideclaw/internal/bridge/limits"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

// Accept implements task.Inbox.
func (b *Bridge) Accept(t task.Task) (task.Task, bool, error) {
	known, duplicate, err := b.admitOnce(&t, func() (*entry, error) {
		t.Delivery = task.Pending
		if !t.State.IsOutcome() {
			err := b.allowLocked(&t)
			if err == nil {
				t.State = task.Queued
				return b.enterLocked(&t, accepted), nil
			}
			t.Outcome = task.Failure(err)
		}
		t.Input = t.Preview().Input
		if err := b.allowLocked(&t); err != nil {
			return nil, err
		}
		return b.enterLocked(&t, answered), nil
	})
	return *known, duplicate, err
}

// Post records a post, which is then delivered like an answer.
func (b *Bridge) Post(t *task.Task) (task.ID, error) {
	return b.submit(t, func() (*entry, error) {
		if err := b.allowLocked(t); err != nil {
			return nil, err
		}
		t.State, t.Delivery = task.Completed, task.Pending
		return b.enterLocked(t, answered), nil
	})
}

// Delegate records a delegation and starts it. It goes on without its caller.
func (b *Bridge) Delegate(t *task.Task, via Delegator) (task.ID, error) {
	unsendable := via.CheckDelegation(t)
	return b.submit(t, func() (*entry, error) {
		if unsendable != nil {
			return nil, unsendable
		}
		if err := b.allowLocked(t); err != nil {
			return nil, err
		}
		t.State, t.Started = task.Working, time.Now()
		e := b.enterLocked(t, delegated)
		e.delegator = via
		return e, nil
	})
}

// submit takes a task from the API. A repeated request gets the id of the first.
func (b *Bridge) submit(t *task.Task, admitLocked func() (*entry, error)) (task.ID, error) {
	known, duplicate, err := b.admitOnce(t, func() (*entry, error) {
		// While turns are finishing, a call may be theirs.
		if b.ctx.Err() != nil || b.draining && b.scheduler.Running() == 0 {
			return nil, fault.New(fault.ShuttingDown, "sideclaw is shutting down")
		}
		return admitLocked()
	})
	if duplicate && known.Fingerprint != t.Fingerprint {
		err = fault.New(fault.RequestIDReused, "request_id was already used for a different request (task %s)", known.ID)
	}
	return known.ID, err
}

// admitOnce calls admitLocked, unless a task with t's key is known or nothing can be written.
// Tasks go by pointer here, since each copy would grow the stack of each of thousands of waiting callers.
func (b *Bridge) admitOnce(t *task.Task, admitLocked func() (*entry, error)) (_ *task.Task, duplicate bool, _ error) {
	if t.Key != "" {
		b.keyMu.Lock()
		defer b.keyMu.Unlock()
		earlier, err := b.lookUp(t.Key)
		if !errors.Is(err, journal.ErrNotFound) {
			return earlier, err == nil, journalFault(err)
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if n := b.networks[t.Network]; n != nil {
		b.updateIdentityLocked(n)
		t.Identity = n.identity
	}
	// A turn behind another in its lane cannot be refused out of order, so it waits with that one.
	if b.writer.refusing && (!t.Kind.IsTurn() || b.firstInLaneLocked(t) == nil) {
		return t, false, journalFault(b.writer.err)
	}
	e, err := admitLocked()
	if err != nil {
		return t, false, err
	}
	return e.decided, false, nil
}

// lookUp finds the task that has a key. A task leaves memory only once it is on disk, so it is in one of the two.
func (b *Bridge) lookUp(key string) (*task.Task, error) {
	b.mu.Lock()
	if e := b.keys[key]; e != nil {
		defer b.mu.Unlock()
		return e.decided, nil
	}
	b.mu.Unlock()
	t, err := b.options.Store.Lookup(key)
	return &t, err
}

// Knows implements task.Inbox.
func (b *Bridge) Knows(key string) bool {
	_, err := b.lookUp(key)
	return err == nil
}

// allowLocked checks a new task against the limits, and has what it spends written with it.
func (b *Bridge) allowLocked(t *task.Task) error {
	spent, err := b.limiter.Allow(t)
	for _, name := range spent {
		b.writer.counts[journal.Counter{Day: limits.Today(), Name: name}] = b.limiter.Counts()[name]
	}
	return err
}

// enterLocked numbers a new task, and gives it to the machine.
func (b *Bridge) enterLocked(t *task.Task, arrival event) *entry {
	b.lastID++
	t.ID, t.Phase, t.Nonce, t.Size, t.Created = b.lastID, task.PhaseNew, rand.Text(), t.Input.Size(), time.Now()
	if t.State.IsOutcome() {
		t.Ended = t.Created
	}
	e := b.trackLocked(t)
	b.fireLocked(e, arrival, nil)
	return e
}

// trackLocked makes a task live.
func (b *Bridge) trackLocked(t *task.Task) *entry {
	e := &entry{decided: t}
	b.live[t.ID] = e
	if t.Key != "" {
		b.keys[t.Key] = e
	}
	b.limiter.Add(t)
	b.joinLaneLocked(e)
	return e
}
