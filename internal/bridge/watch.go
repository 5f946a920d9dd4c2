package bridge

import (
	"context"
	"maps"
	"slices"

	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// maxLag is how many events a watcher may fall behind before it is cut off.
	maxLag      = 4096
	maxWatchers = 1024
)

// Event is a task's new state or, if Delta is set, more of its answer.
type Event struct {
	ID    task.ID
	Task  *task.Task
	Delta string
}

// watcher is a queue of events that nobody waits on but its reader.
type watcher struct {
	// only is the one task that is watched, or 0 for all.
	only    task.ID
	events  []Event
	lagging bool
	changed signal
}

// Watch sends the present state of one task, or of all live ones if only is 0,
// then every change. For one task it returns when that is over.
func (b *Bridge) Watch(ctx context.Context, only task.ID, send func(Event) error) error {
	w := &watcher{only: only}
	present, err := b.subscribe(w)
	if err != nil {
		return err
	}
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.watchers, w)
	}()
	for events := present; ; {
		for _, event := range events {
			if err := send(event); err != nil || only != 0 && event.Task != nil && event.Task.IsOver() {
				return err
			}
		}
		if events, err = b.nextEvents(ctx, w); err != nil {
			return err
		}
	}
}

func (b *Bridge) subscribe(w *watcher) (present []Event, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	ids := []task.ID{w.only}
	switch {
	case len(b.watchers) >= maxWatchers:
		return nil, fault.New(fault.Busy, "there are already %d watchers", maxWatchers)
	case w.only == 0:
		ids = slices.Sorted(maps.Keys(b.live))
	case b.live[w.only] == nil:
		t, err := b.stored(w.only)
		return []Event{{ID: t.ID, Task: t}}, err
	}
	for _, id := range ids {
		if e := b.live[id]; e.admitted {
			present = append(present, e.snapshot(w.only != 0))
		}
	}
	if w.only == 0 {
		present = append(present, Event{}) // tells the watcher that it is up to date
	}
	b.watchers[w] = struct{}{}
	return present, nil
}

func (b *Bridge) nextEvents(ctx context.Context, w *watcher) ([]Event, error) {
	for closed := false; ; {
		b.mu.Lock()
		events, lagging, changed := w.events, w.lagging, w.changed.wait()
		w.events = nil
		b.mu.Unlock()
		switch {
		case lagging:
			return nil, fault.New(fault.Busy, "this watcher fell %d events behind; watch again", maxLag)
		case len(events) > 0:
			return events, nil
		case closed:
			return nil, fault.New(fault.ShuttingDown, "sideclaw is shutting down")
		}
		select {
		case <-changed:
		case <-b.closed:
			closed = true
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// snapshot keeps an unfinished answer whole even in a preview, since deltas are appended to it.
func (e *entry) snapshot(whole bool) Event {
	t := e.view()
	if !whole {
		written := t.Answer
		if t = t.Preview(); !t.State.IsOutcome() {
			t.Answer = written
		}
	}
	return Event{ID: t.ID, Task: &t}
}

// publish announces a task's new state.
func (b *Bridge) publish(e *entry) {
	b.notify(e, e.snapshot)
	e.changed.fire()
}

func (b *Bridge) notify(e *entry, event func(whole bool) Event) {
	for w := range b.watchers {
		switch {
		case w.lagging || w.only != 0 && w.only != e.task.ID:
			continue
		case len(w.events) >= maxLag:
			w.events, w.lagging = nil, true
		default:
			w.events = append(w.events, event(w.only != 0))
		}
		w.changed.fire()
	}
}
