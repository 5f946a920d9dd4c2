package bridge

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// idleWriteEvery lets an idle journal remove what has expired.
	idleWriteEvery = time.Hour
	maxWriteRetry  = time.Second
)

// writer is what has yet to reach the disk. Whatever is decided during one write goes into the next,
// and a write that fails is repeated for as long as it takes. Bridge.mu guards it.
type writer struct {
	tasks  map[task.ID]*entry
	counts map[journal.Counter]int
	states map[string]savedState
	// statesSaved counts the calls of SaveState, and statesWritten those that are on disk.
	statesSaved, statesWritten int
	// began is when the write under way began, or zero.
	began time.Time
	// err is why the last round failed. refusing says that it could not record a new task, or a refusal of one.
	err        error
	refusing   bool
	roundEnded signal

	wake, quit, exited chan struct{}
}

// taskWrite is one task as it is being written.
type taskWrite struct {
	entry         *entry
	task          *task.Task
	transitions   []transition
	hasNewOutcome bool
}

func newWriter() writer {
	return writer{
		tasks: map[task.ID]*entry{}, counts: map[journal.Counter]int{}, states: map[string]savedState{},
		wake: make(chan struct{}, 1), quit: make(chan struct{}), exited: make(chan struct{}),
	}
}

func (w *writer) wakeUp() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *writer) isIdle() bool { return len(w.tasks)+len(w.counts)+len(w.states) == 0 }

// keepWriting writes rounds until Close.
func (b *Bridge) keepWriting() {
	defer close(b.writer.exited)
	delays := newBackOff(maxWriteRetry)
	timer := time.NewTimer(time.Second) // a journal that cannot be used shows in status before any task comes
	defer timer.Stop()
	for wake := b.writer.wake; ; {
		evenIfIdle := false
		select {
		case <-wake:
		case <-timer.C:
			evenIfIdle = true
		case <-b.writer.quit:
			return
		}
		if b.writeRound(evenIfIdle) == nil {
			wake = b.writer.wake
			delays.Reset()
			timer.Reset(idleWriteEvery)
		} else {
			wake = nil
			timer.Reset(delays.NextBackOff())
		}
	}
}

func newBackOff(longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval: 100 * time.Millisecond, RandomizationFactor: 0.3, Multiplier: 2, MaxInterval: longest,
	}
}

// writeRound writes all that waits: together if it can, else task by task.
func (b *Bridge) writeRound(evenIfIdle bool) error {
	b.mu.Lock()
	w := &b.writer
	idle, wasFailing := w.isIdle(), w.err != nil
	var writes []*taskWrite
	for _, id := range slices.Sorted(maps.Keys(w.tasks)) {
		e := w.tasks[id]
		writes = append(writes, &taskWrite{entry: e, task: e.decided, transitions: e.unwritten})
	}
	counts, states := maps.Clone(w.counts), maps.Clone(w.states)
	b.mu.Unlock()
	if idle && !evenIfIdle {
		return nil
	}

	err := b.write(writes, counts, states)
	unwritable := err != nil && b.write(nil, nil, nil) != nil
	if err != nil && !unwritable {
		err = b.writeApart(writes, counts, states)
	}
	if err != nil && !wasFailing {
		b.options.Log.Error("the journal cannot be written; accepted work waits", "error", err)
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	w.err, w.refusing = err, unwritable
	for _, write := range writes {
		if write.entry.stored != nil {
			continue
		}
		// A turn with a key comes from a place where nobody waits for a prompt reply, so it waits for room first.
		t := write.task
		waits := t.Kind.IsTurn() && (unwritable || t.Key != "" && time.Since(t.Created) < b.options.Limits.TurnTimeout)
		w.refusing = w.refusing || waits || t.Size <= task.PreviewBytes
		if !waits {
			b.refuseUnwrittenLocked(write.entry)
		}
	}
	w.roundEnded.broadcast()
	return err
}

// writeApart keeps one task that does not fit from holding up the others.
func (b *Bridge) writeApart(writes []*taskWrite, counts map[journal.Counter]int, states map[string]savedState) (err error) {
	for _, write := range writes {
		failure := b.write([]*taskWrite{write}, nil, nil)
		if failure == nil {
			continue
		}
		err = failure
		if write.entry.stored == nil {
			states = nil // a cursor must not pass a task that is not on disk
		}
	}
	if failure := b.write(nil, counts, states); failure != nil {
		return failure
	}
	return err
}

// write makes one write and, if that works, acts on it.
func (b *Bridge) write(writes []*taskWrite, counts map[journal.Counter]int, states map[string]savedState) error {
	batch := journal.Batch{Counts: counts, States: map[string][]byte{}}
	for _, write := range writes {
		batch.Tasks = append(batch.Tasks, *write.task)
	}
	for name, state := range states {
		batch.States[name] = state.data
	}
	w := &b.writer
	b.mu.Lock()
	w.began = time.Now()
	b.mu.Unlock()

	slow := time.AfterFunc(slowWrite, func() { b.options.Log.Warn("a write to the journal is slow; all work waits") })
	err := b.options.Store.Write(batch)
	slow.Stop()

	b.mu.Lock()
	w.began = time.Time{}
	if err != nil {
		b.mu.Unlock()
		return err
	}
	for _, write := range writes {
		b.storedLocked(write)
	}
	maps.DeleteFunc(w.counts, func(counter journal.Counter, count int) bool { return counts[counter] == count })
	w.forgetStates(states)
	b.mu.Unlock()
	for _, write := range writes {
		b.logWrite(write)
	}
	return nil
}

// refuseUnwrittenLocked fails a new task whose first write has failed, and cuts it to a preview, which may fit.
func (b *Bridge) refuseUnwrittenLocked(e *entry) {
	t, cause := e.decided, journalFault(b.writer.err)
	if b.keys[t.Key] == e && !t.Kind.IsTurn() {
		delete(b.keys, t.Key)
	}
	b.amendLocked(e, func(t *task.Task) {
		t.Input = t.Preview().Input
		t.Size = t.Input.Size()
		if !t.Kind.IsTurn() {
			t.Key = "" // its caller may try again under the same request id
		}
	})
	b.stopLocked(e, cause)
	if t.Kind == task.Post {
		b.withdrawLocked(e, cause)
	}
	e.changed.broadcast()
}

func journalFault(err error) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.JournalFailed, "the journal cannot be used: %s", strings.ToValidUTF8(err.Error(), "?"))
}

func (b *Bridge) logWrite(w *taskWrite) {
	log, t := b.options.Log, w.task
	for _, step := range w.transitions {
		log.Debug("task moved", "task_id", t.ID.String(), "event", step.event, "from", step.from, "to", step.to)
		if step.to == task.PhaseDone && (t.Delivery == task.Dropped || t.Delivery == task.Unconfirmed) {
			log.Warn("not delivered",
				"task_id", t.ID.String(), "network", t.Network, "delivery", t.Delivery, "error", t.Error)
		}
	}
	if !w.hasNewOutcome {
		return
	}
	level := slog.LevelInfo
	attrs := []slog.Attr{
		slog.String("task_id", t.ID.String()), slog.String("kind", string(t.Kind)), slog.String("network", t.Network),
		slog.String("trust", string(t.Trust)), slog.String("state", string(t.State)),
		slog.Duration("took", t.Ended.Sub(t.Created)),
	}
	if t.Reason != "" {
		level = slog.LevelWarn
		attrs = append(attrs, slog.String("reason", string(t.Reason)), slog.String("error", t.Error))
	}
	if b.options.LogText {
		preview := t.Preview()
		attrs = append(attrs, slog.String("text", preview.Input.Text), slog.String("answer", preview.Answer))
	}
	log.LogAttrs(context.Background(), level, "task finished", attrs...)
}
