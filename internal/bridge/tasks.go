package bridge

import (
	"context"
	"errors"
	"fmt"

	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

var errCanceled = fault.New(fault.Canceled, "it was canceled")

// Get returns a task, whole, as soon as it is recorded.
func (b *Bridge) Get(ctx context.Context, id task.ID) (*task.Task, error) {
	return b.Await(ctx, id, func(task.State) bool { return true })
}

// Await returns a task, whole, once it is over or, if enough is given, in a state that satisfies that.
func (b *Bridge) Await(ctx context.Context, id task.ID, enough func(task.State) bool) (*task.Task, error) {
	b.mu.Lock()
	e := b.live[id]
	b.mu.Unlock()
	if e == nil {
		return b.stored(id)
	}
	for {
		t, changed := b.poll(e, enough)
		if t != nil {
			return t, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-b.closed:
			if t, _ := b.poll(e, enough); t != nil {
				return t, nil
			}
			return nil, &fault.Error{Reason: fault.ShuttingDown, Message: "sideclaw is shutting down; the task stays recorded", TaskID: id.String()}
		}
	}
}

// poll is apart from Await so that no copy of a task lies on the stack of each of thousands of waiting callers.
func (b *Bridge) poll(e *entry, enough func(task.State) bool) (*task.Task, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e.admitted && (e.task.IsOver() || enough != nil && enough(e.task.State)) {
		return new(e.view()), nil
	}
	return nil, e.changed.wait()
}

func (b *Bridge) stored(id task.ID) (*task.Task, error) {
	t, err := b.Journal.Get(id)
	if errors.Is(err, journal.ErrNotFound) {
		return &t, fault.New(fault.NotFound, "there is no task %s", id)
	}
	return &t, journalFault(err)
}

// view is the task as callers see it: a running turn's answer is what has been written so far.
func (e *entry) view() task.Task {
	t := e.task
	if !t.State.IsOutcome() {
		t.Answer = e.stream.String()
	}
	return t
}

// List returns a page of previews, newest first.
func (b *Bridge) List(query journal.Query) ([]task.Task, error) {
	// The filter must see the states that were written lazily. A failure shows in status.
	_ = b.Journal.Commit()
	tasks, err := b.Journal.List(query)
	return tasks, journalFault(err)
}

// Cancel implements task.Inbox. It aborts a turn, stops waiting for a
// delegation, or withdraws an outcome that has not been delivered.
func (b *Bridge) Cancel(id task.ID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := b.live[id]; {
	case e == nil || e.task.State == task.Canceled:
	case e.task.State.IsOutcome():
		e.withdrawn = true
		e.changed.fire()
	case e.cancel != nil:
		e.cancel(errCanceled)
	default:
		b.abandon(e, errCanceled)
	}
}

// Stats counts the work in hand.
type Stats struct {
	Queued, Running, Undelivered, Delegating int
	GuestTurnsToday, DelegationsToday        int
}

// Stats returns the present counts.
func (b *Bridge) Stats() Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	today := b.ledger.today()
	stats := Stats{GuestTurnsToday: today[allGuests], DelegationsToday: today[delegations]}
	for _, e := range b.live {
		switch t := &e.task; {
		case t.State.IsOutcome() && t.Delivery == task.Pending:
			stats.Undelivered++
		case t.State.IsOutcome():
		case t.Kind == task.Delegation:
			stats.Delegating++
		case e.cancel != nil:
			stats.Running++
		default:
			stats.Queued++
		}
	}
	return stats
}

// Problems lists the limits that are biting, and what keeps work from being recorded or delivered.
func (b *Bridge) Problems() []fault.Problem {
	b.mu.Lock()
	defer b.mu.Unlock()
	problems := b.ledger.problems()
	if err := journalFault(b.Journal.Err()); err != nil {
		problems = append(problems, fault.Problem{
			Code: "journal_failed", Message: err.Error() + "; new work is refused",
			Remedy: "Free some space on the disk of the state folder. If the journal is damaged, stop sideclaw and move it away.",
		})
	}
	if b.stranded > 0 {
		problems = append(problems, fault.Problem{
			Code: "network_removed", Message: fmt.Sprintf("%d unfinished tasks belong to a hub or relay account that is no longer configured", b.stranded),
			Remedy: "Configure it again under the same name and restart, and they resume. Otherwise they are dropped after 7 days.",
		})
	}
	return problems
}
