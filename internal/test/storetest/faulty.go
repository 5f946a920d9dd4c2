package storetest

import (
	"sync"
	"time"

	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

// WriteHook takes the place of a write, and apply makes the real one. To fail before the write, return an error
// without calling apply. To fail after it, call apply and return an error. To stall, block.
type WriteHook func(batch journal.Batch, apply func() error) error

// Faulty is a journal.Store whose writes and reads a test can fail or stall. It starts out working.
type Faulty struct {
	journal.Store

	mu      sync.Mutex
	hook    WriteHook
	readErr error
}

// NewFaulty wraps a store.
func NewFaulty(store journal.Store) *Faulty { return &Faulty{Store: store} }

// OnWrite has every later write go through hook. A nil hook makes writes work again.
func (f *Faulty) OnWrite(hook WriteHook) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hook = hook
}

// FailWrites makes every later write fail with err and change nothing. A nil err makes writes work again.
func (f *Faulty) FailWrites(err error) {
	if err == nil {
		f.OnWrite(nil)
		return
	}
	f.OnWrite(func(journal.Batch, func() error) error { return err })
}

// StallWrites makes every later write wait until release is called, which may be more than once.
func (f *Faulty) StallWrites() (release func()) {
	released := make(chan struct{})
	f.OnWrite(func(_ journal.Batch, apply func() error) error {
		<-released
		return apply()
	})
	return sync.OnceFunc(func() { close(released) })
}

// FailReads makes every later read fail with err. A nil err makes reads work again.
func (f *Faulty) FailReads(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.readErr = err
}

// Write implements journal.Store.
func (f *Faulty) Write(batch journal.Batch) error {
	f.mu.Lock()
	hook := f.hook
	f.mu.Unlock()
	if hook == nil {
		return f.Store.Write(batch)
	}
	return hook(batch, func() error { return f.Store.Write(batch) })
}

func read[T any](f *Faulty, working func() (T, error)) (T, error) {
	f.mu.Lock()
	err := f.readErr
	f.mu.Unlock()
	if err != nil {
		var nothing T
		return nothing, err
	}
	return working()
}

// Get implements journal.Store.
func (f *Faulty) Get(id task.ID) (task.Task, error) {
	return read(f, func() (task.Task, error) { return f.Store.Get(id) })
}

// Lookup implements journal.Store.
func (f *Faulty) Lookup(key string) (task.Task, error) {
	return read(f, func() (task.Task, error) { return f.Store.Lookup(key) })
}

// List implements journal.Store.
func (f *Faulty) List(query journal.Query) ([]task.Task, error) {
	return read(f, func() ([]task.Task, error) { return f.Store.List(query) })
}

// Unfinished implements journal.Store.
func (f *Faulty) Unfinished() ([]task.Task, error) { return read(f, f.Store.Unfinished) }

// Counts implements journal.Store.
func (f *Faulty) Counts(day time.Time) (map[string]int, error) {
	return read(f, func() (map[string]int, error) { return f.Store.Counts(day) })
}

// State implements journal.Store.
func (f *Faulty) State(name string) ([]byte, error) {
	return read(f, func() ([]byte, error) { return f.Store.State(name) })
}

// StateNames implements journal.Store.
func (f *Faulty) StateNames(prefix string) ([]string, error) {
	return read(f, func() ([]string, error) { return f.Store.StateNames(prefix) })
}
