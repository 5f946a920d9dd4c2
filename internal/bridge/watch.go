package bridge

import (
	"context"
	"maps"
	"slices"

	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// A watcher that falls this many events, or bytes of text, behind is cut off.
	maxLag, maxLagBytes = 4096, 16 << 20
	// maxWatchers includes those of all tasks. For each of those the server may buffer hundreds of events.
	maxWatchers, maxWatchersOfAll = 1024, 256
	// The server encodes an event for each watcher, and holds it until that has read it.
	// So each watcher's largest event, if it is a large one, counts towards a limit.
	largeEvent, maxLargeEvents = 16 << 10, 24 << 20
)

var errLagging = fault.New(fault.Busy,
	"this watcher fell %d events or %d MiB behind; watch again", maxLag, maxLagBytes>>20)

// Event is a task's new state or, if Delta is set, more of its answer. The zero Event ends the present state.
type Event struct {
	ID    task.ID
	Task  *task.Task
	Delta string
}

// change is an event as all watchers share it, so that a watcher costs a pointer for each.
type change struct {
	// task is a preview. text is a delta, or else all that has been written of its answer.
	task    *task.Task
	text    string
	isDelta bool
}

// watcher is a queue of changes that nobody waits on but its reader.
type watcher struct {
	// only is the one task that is watched, or 0 for all.
	only    task.ID
	cutOff  context.CancelCauseFunc
	changes []*change
	bytes   int
	// largest is the size of the largest of its large events so far.
	largest int
	changed signal
}

// Watch sends the present state of one task, or of all live ones if only is 0, then every
// change. For one task it returns when that is done. It may return while a send is blocked.
func (b *Bridge) Watch(ctx context.Context, only task.ID, send func(Event) error) error {
	ctx, cutOff := context.WithCancelCause(ctx)
	defer cutOff(nil)
	w := &watcher{only: only, cutOff: cutOff}
	present, err := b.subscribe(w)
	if err != nil {
		return err
	}
	defer b.unsubscribe(w)
	if len(present) == 0 && only != 0 {
		t, err := b.Get(ctx, only)
		if err != nil {
			return err
		}
		if t.Phase == task.PhaseDone {
			return send(Event{ID: only, Task: t})
		}
	}
	ended := make(chan error, 1)
	go func() { ended <- b.forward(ctx, w, present, send) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (b *Bridge) subscribe(w *watcher) (present []*change, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	ofAll := 0
	for other := range b.watchers {
		if other.only == 0 {
			ofAll++
		}
	}
	if len(b.watchers) >= maxWatchers || w.only == 0 && ofAll >= maxWatchersOfAll {
		return nil, fault.New(fault.Busy,
			"there are too many watchers; the limit is %d, and %d of all tasks", maxWatchers, maxWatchersOfAll)
	}
	b.watchers[w] = struct{}{}
	ids := []task.ID{w.only}
	if w.only == 0 {
		ids = slices.Sorted(maps.Keys(b.live))
	}
	for _, id := range ids {
		if e := b.live[id]; e != nil && e.stored != nil {
			present = append(present, e.presentState())
		}
	}
	if w.only == 0 {
		present = append(present, &change{})
	}
	return present, nil
}

func (b *Bridge) unsubscribe(w *watcher) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.watchers, w)
	w.changes = nil
}

// forward sends changes, and then those that come after them.
func (b *Bridge) forward(ctx context.Context, w *watcher, changes []*change, send func(Event) error) (err error) {
	for ; err == nil; changes, err = b.nextChanges(ctx, w) {
		for _, c := range changes {
			event, err := b.eventOf(c, w)
			if err == nil {
				err = send(event)
			}
			if err != nil || w.only != 0 && !c.isDelta && c.task.Phase == task.PhaseDone {
				return err
			}
		}
	}
	return err
}

// eventOf gives a watcher of one task its whole texts, and others a preview.
func (b *Bridge) eventOf(c *change, w *watcher) (event Event, err error) {
	t, size := c.task, len(c.text)
	whole := w.only != 0 && !c.isDelta
	if whole {
		size += t.Size
	}
	switch {
	case t == nil:
		return Event{}, nil
	case size > largeEvent && !b.reserve(w, size):
		return Event{}, fault.New(fault.Busy, "watchers already hold %d MiB of long texts", maxLargeEvents>>20)
	case c.isDelta:
		return Event{ID: t.ID, Delta: c.text}, nil
	case whole:
		t, err = b.whole(t)
	}
	return Event{ID: t.ID, Task: withText(t, c.text)}, journalFault(err)
}

// reserve reports whether there is room for a watcher to be sent a large event.
func (b *Bridge) reserve(w *watcher, size int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	others := -w.largest
	for other := range b.watchers {
		others += other.largest
	}
	if others > 0 && others+size > maxLargeEvents {
		return false
	}
	w.largest = max(w.largest, size)
	return true
}

func (b *Bridge) nextChanges(ctx context.Context, w *watcher) ([]*change, error) {
	for ended := false; ; {
		b.mu.Lock()
		changes, changed := w.changes, w.changed.wait()
		w.changes, w.bytes = nil, 0
		b.mu.Unlock()
		switch {
		case len(changes) > 0:
			return changes, nil
		case ended:
			return nil, fault.New(fault.ShuttingDown, "sideclaw is shutting down")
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

// presentState is the task as it stands. Watchers share it for as long as that holds.
func (e *entry) presentState() *change {
	if e.lastState == nil || e.lastState.task != e.stored || len(e.lastState.text) != e.stream.Len() {
		e.lastState = &change{task: e.stored}
		if !e.stored.State.IsOutcome() {
			e.lastState.text = e.stream.String()
		}
	}
	return e.lastState
}

// isNews reports whether the API shows a difference between two states of a task.
func isNews(before, now *task.Task) bool {
	return before == nil || before.State != now.State || before.Delivery != now.Delivery ||
		before.RemoteID != now.RemoteID || before.DeliveryError != now.DeliveryError
}

func (b *Bridge) publishLocked(c *change) {
	for w := range b.watchers {
		switch {
		case w.only != 0 && w.only != c.task.ID:
		case len(w.changes) >= maxLag || w.bytes > maxLagBytes:
			w.cutOff(errLagging)
		default:
			w.changes, w.bytes = append(w.changes, c), w.bytes+len(c.text)
			w.changed.broadcast()
		}
	}
}
