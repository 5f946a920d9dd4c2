package bridge

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sideclaw/sideclaw/internal/journal"
)

// stateDelay is how long a state that nobody waits for may wait for another write to join.
const stateDelay = 250 * time.Millisecond

// savedState is a connector's state on its way to disk. It goes with the tasks, so that it cannot overtake them.
type savedState struct {
	// data is nil for a deletion.
	data []byte
	// serial is writer.statesSaved when it was saved.
	serial int
}

// SaveState implements task.StateStore.
func (b *Bridge) SaveState(name string, state proto.Message) {
	data, err := proto.Marshal(state)
	if err != nil {
		b.options.Log.Error("a state cannot be saved", "name", name, "error", err)
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	w := &b.writer
	if len(w.states) == 0 {
		time.AfterFunc(stateDelay, w.wakeUp)
	}
	w.statesSaved++
	w.states[name] = savedState{data, w.statesSaved}
}

// forgetStates notes that these states, which were all that waited at one moment, are on disk.
func (w *writer) forgetStates(written map[string]savedState) {
	for name, state := range written {
		w.statesWritten = max(w.statesWritten, state.serial)
		if w.states[name].serial == state.serial {
			delete(w.states, name)
		}
	}
	if len(written) > 0 && len(w.states) > 0 {
		time.AfterFunc(stateDelay, w.wakeUp)
	}
}

// Flush implements task.StateStore.
func (b *Bridge) Flush(ctx context.Context) error {
	b.mu.Lock()
	saved := b.writer.statesSaved
	b.mu.Unlock()
	return b.awaitWriter(ctx, func(w *writer) bool { return w.statesWritten >= saved })
}

// awaitWriter has rounds written until the writer's state is as wanted.
func (b *Bridge) awaitWriter(ctx context.Context, wanted func(*writer) bool) error {
	for {
		b.mu.Lock()
		done, roundEnded := wanted(&b.writer), b.writer.roundEnded.wait()
		b.mu.Unlock()
		if done {
			return nil
		}
		b.writer.wakeUp()
		select {
		case <-roundEnded:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// LoadState implements task.StateStore.
func (b *Bridge) LoadState(name string, state proto.Message) (err error) {
	b.mu.Lock()
	saved, waiting := b.writer.states[name]
	b.mu.Unlock()
	if !waiting {
		saved.data, err = b.options.Store.State(name)
	}
	if err != nil && !errors.Is(err, journal.ErrNotFound) {
		return journalFault(err)
	}
	return proto.UnmarshalOptions{Merge: true}.Unmarshal(saved.data, state)
}

// StateNames implements task.StateStore.
func (b *Bridge) StateNames(prefix string) ([]string, error) {
	return b.options.Store.StateNames(prefix)
}
