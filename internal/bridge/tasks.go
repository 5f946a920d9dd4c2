package bridge

import (
	"context"
	"errors"

	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

var (
	errCanceled           = fault.New(fault.Canceled, "it was canceled")
	errDelegationCanceled = fault.New(fault.Canceled,
		"sideclaw stopped waiting; the other agent may still do and bill the work")
)

// Get returns a task, whole, as soon as it is recorded.
func (b *Bridge) Get(ctx context.Context, id task.ID) (*task.Task, error) {
	return b.Await(ctx, id, func(*task.Task) bool { return true })
}

// Await returns a task, whole, once it is done or, if enough is given, its preview satisfies that.
func (b *Bridge) Await(ctx context.Context, id task.ID, enough func(*task.Task) bool) (*task.Task, error) {
	b.mu.Lock()
	e := b.live[id]
	b.mu.Unlock()
	if e == nil {
		return b.read(id)
	}
	for ended := false; ; {
		b.mu.Lock()
		t, decided, written, changed := e.stored, e.decided, e.stream.String(), e.changed.wait()
		b.mu.Unlock()
		switch {
		case t == nil && !decided.Kind.IsTurn() && decided.Reason == fault.JournalFailed:
			return decided, nil // the call could not be recorded, so nothing was done for it
		case t != nil && (t.Phase == task.PhaseDone || enough != nil && enough(t)):
			whole, err := b.whole(t)
			return withText(whole, written), journalFault(err)
		case ended:
			const message = "sideclaw is shutting down; the task stays recorded"
			return nil, &fault.Error{Reason: fault.ShuttingDown, Message: message, TaskID: id.String()}
		}
		select {
		case <-changed:
		case <-b.ended:
			ended = true
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (b *Bridge) read(id task.ID) (*task.Task, error) {
	t, err := b.options.Store.Get(id)
	if errors.Is(err, journal.ErrNotFound) {
		return &t, fault.New(fault.NotFound, "there is no task %s", id)
	}
	return &t, journalFault(err)
}

// whole gives a preview its whole message and answer.
func (b *Bridge) whole(preview *task.Task) (*task.Task, error) {
	if !preview.Truncated {
		return preview, nil
	}
	recorded, err := b.options.Store.Get(preview.ID)
	t := *preview
	t.Input, t.Truncated = recorded.Input, false
	if t.State.IsOutcome() {
		t.Answer = recorded.Answer
	}
	return &t, err
}

// withText is a task as callers see it: a running turn's answer is what has been written so far.
func withText(t *task.Task, written string) *task.Task {
	if written == "" || t.State.IsOutcome() {
		return t
	}
	running := *t
	running.Answer = written
	return &running
}

// List returns a page of previews, newest first.
func (b *Bridge) List(query journal.Query) ([]task.Task, error) {
	tasks, err := b.options.Store.List(query)
	return tasks, journalFault(err)
}

// Cancel implements task.Inbox.
func (b *Bridge) Cancel(id task.ID) (await func(context.Context) error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.live[id]; e != nil {
		b.stopLocked(e, errCanceled)
	}
	return func(ctx context.Context) error {
		_, err := b.Await(ctx, id, func(t *task.Task) bool { return t.State.IsOutcome() })
		return err
	}
}

// CancelOrWithdraw aborts a turn, stops waiting for a delegation, or withdraws an
// outcome that has not been delivered. It returns the task once that is on disk.
func (b *Bridge) CancelOrWithdraw(ctx context.Context, id task.ID) (*task.Task, error) {
	b.mu.Lock()
	e := b.live[id]
	switch {
	case e == nil:
	case e.decided.Kind == task.Delegation:
		b.stopLocked(e, errDelegationCanceled)
	case !e.decided.State.IsOutcome():
		b.stopLocked(e, errCanceled)
	case e.decided.State != task.Canceled || e.decided.DeliveryError != "" || b.isOrphanLocked(e.decided):
		// A second cancel keeps the first from the sender only if that cannot get through.
		b.withdrawLocked(e, errCanceled)
	}
	ending := e != nil && e.decided.Phase == task.PhaseDone
	b.mu.Unlock()
	return b.Await(ctx, id, func(t *task.Task) bool { return t.State.IsOutcome() && !ending })
}
