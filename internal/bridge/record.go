package bridge

import (
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

// Accept implements task.Inbox.
func (b *Bridge) Accept(t task.Task) (task.Task, bool, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	earlier, err := b.earlier(t.Key)
	if earlier != nil {
		return *earlier, true, nil
	}
	if err != nil {
		return t, false, err
	}
	var counts []journal.Change
	if !t.State.IsOutcome() {
		if counts, err = b.ledger.allowTurn(&t); err != nil {
			t.Outcome = task.Failure(err)
		}
	}
	if t.State.IsOutcome() {
		t.Input = task.Input{Text: strings.Clone(t.Preview().Input.Text)}
		if err := b.ledger.allowRefusal(&t); err != nil {
			return t, false, err
		}
	}
	t.Delivery = task.Pending
	return b.admit(&t, counts, b.enqueue).task, false, nil
}

// earlier returns the task that already has a key, or nil.
func (b *Bridge) earlier(key string) (*task.Task, error) {
	if key == "" {
		return nil, nil
	}
	if e := b.keys[key]; e != nil {
		return &e.task, nil
	}
	t, err := b.Journal.Lookup(key)
	if errors.Is(err, journal.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, journalFault(err)
	}
	return new(t), nil
}

// admit numbers and records a task. Once it is on disk, begin starts the work on it.
func (b *Bridge) admit(t *task.Task, counts []journal.Change, begin func(*entry)) *entry {
	b.lastID++
	t.ID, t.Created, t.Nonce = b.lastID, time.Now(), rand.Text()
	if t.State == "" {
		t.State = task.Queued
	}
	if t.State.IsOutcome() {
		t.Ended = t.Created
	} else if t.Kind.IsTurn() && t.Trust.IsGuest() {
		t.GuestKey = rand.Text()[:guestKeyLength]
	}
	e := b.track(t)
	b.Journal.Write(func(err error) {
		b.mu.Lock()
		defer b.mu.Unlock()
		e.admitted, e.recorded = true, err == nil
		switch {
		case err != nil:
			e.task.Outcome, e.task.Ended = task.Failure(journalFault(err)), time.Now()
			b.finished(e)
		case t.State.IsOutcome():
			b.finished(e)
		default:
			b.publish(e)
			if !e.ending {
				begin(e)
			}
		}
	}, append(counts, journal.Add(*t))...)
	return e
}

// track makes a task live.
func (b *Bridge) track(t *task.Task) *entry {
	e := &entry{task: *t, ending: t.State.IsOutcome(), waitingSince: time.Now()}
	b.live[t.ID] = e
	if t.Key != "" {
		b.keys[t.Key] = e
	}
	b.ledger.charge(e)
	if t.Delivery == task.Pending {
		b.joinLane(e)
	}
	return e
}

// finish gives a task its outcome, unless it has one. Nobody learns of it before it is on disk.
func (b *Bridge) finish(e *entry, outcome task.Outcome) {
	if e.ending {
		return
	}
	e.ending = true
	t := e.task
	t.Outcome, t.Ended = outcome, time.Now()
	// Marking the send here saves a commit between the answer and its delivery.
	t.InDoubt = b.isNextOut(e) && b.checkerFor(e) == nil
	changes := []journal.Change{journal.Finish(t)}
	if t.Kind.IsTurn() && t.State == task.Completed {
		changes = append(changes, journal.Mark(journal.ConversationKey(t.Conversation), t.ID))
	}
	b.Journal.Write(func(err error) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if e.task.State.IsOutcome() {
			return // its first write failed, which ended it
		}
		// A delegation's result is paid for and goes to a local caller, so it is given even then.
		if err != nil && t.Kind.IsTurn() {
			t.Outcome, t.InDoubt = task.Failure(journalFault(err)), false
		}
		e.task, e.markedOnly, e.overOnDisk = t, t.InDoubt, err == nil && t.IsOver()
		b.finished(e)
	}, changes...)
}

// finished tells everyone of an outcome and lets the conversation go on.
func (b *Bridge) finished(e *entry) {
	t := e.task
	e.ending = true
	b.completeStream(e)
	b.ledger.charge(e)
	b.queue.remove(e)
	delete(b.guestKeys, t.GuestKey)
	b.publish(e)
	b.Observer.Finished(t)
	b.logOutcome(t)
	if t.IsOver() {
		b.retire(e)
	}
	b.dispatch()
}

// retire forgets a task that is over, once the journal knows it too.
func (b *Bridge) retire(e *entry) {
	forget := func() {
		delete(b.live, e.task.ID)
		delete(b.keys, e.task.Key)
		b.ledger.discharge(e)
	}
	if !e.recorded || e.overOnDisk {
		forget()
		return
	}
	change := journal.Update(e.task)
	if e.task.Kind == task.Delegation {
		change = journal.Finish(e.task) // the write of its result failed
	}
	b.Journal.Write(func(err error) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if err == nil || b.ctx.Err() != nil {
			forget()
			return
		}
		// Left open on disk, the task would be delivered again after a restart.
		time.AfterFunc(journalRetry, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.retire(e)
		})
	}, change)
}

const (
	guestKeyLength = 16
	journalRetry   = 2 * time.Second
)

func journalFault(err error) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.JournalFailed, "the journal cannot be used: %s", strings.ToValidUTF8(err.Error(), "?"))
}

func (b *Bridge) logOutcome(t task.Task) {
	level := slog.LevelInfo
	attrs := []slog.Attr{
		slog.String("task_id", t.ID.String()), slog.String("kind", string(t.Kind)), slog.String("network", t.Network),
		slog.String("trust", string(t.Trust)), slog.String("state", string(t.State)), slog.Duration("took", t.Ended.Sub(t.Created)),
	}
	if t.Reason != "" {
		level = slog.LevelWarn
		attrs = append(attrs, slog.String("reason", string(t.Reason)), slog.String("error", t.Error))
	}
	if b.LogText {
		preview := t.Preview()
		attrs = append(attrs, slog.String("text", preview.Input.Text), slog.String("answer", preview.Answer))
	}
	b.Log.LogAttrs(b.ctx, level, "task finished", attrs...)
}
