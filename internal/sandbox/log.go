package sandbox

import (
	"context"
	"slices"
	"sync"
)

// signal wakes goroutines when state behind some mutex changes. It costs
// nothing while nobody waits.
type signal struct{ changed chan struct{} }

// notify needs the mutex held.
func (s *signal) notify() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// wait blocks until ready, which runs with mu held, returns true.
func (s *signal) wait(ctx context.Context, mu sync.Locker, ready func() bool) error {
	for {
		mu.Lock()
		if ready() {
			mu.Unlock()
			return nil
		}
		if s.changed == nil {
			s.changed = make(chan struct{})
		}
		changed := s.changed
		mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Log is an ordered record of what a peer saw, which can be waited on. The
// zero value is ready for use.
type Log[T any] struct {
	mu      sync.Mutex
	grew    signal
	entries []T
	count   int
	discard bool // count entries without keeping them
}

// Add appends an entry.
func (l *Log[T]) Add(entry T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count++
	if !l.discard {
		l.entries = append(l.entries, entry)
		l.grew.notify()
	}
}

// Len counts the entries so far, including any that a Discard option dropped.
func (l *Log[T]) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.count
}

// All returns a copy of the entries, oldest first.
func (l *Log[T]) All() []T { return slices.Clone(l.view()) }

// view shares the entries, which is safe because they are only appended to.
func (l *Log[T]) view() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.entries)
}

// Nth waits for the nth entry, counting from 1.
func (l *Log[T]) Nth(ctx context.Context, n int) (T, error) {
	if err := l.grew.wait(ctx, &l.mu, func() bool { return len(l.entries) >= n }); err != nil {
		var none T
		return none, err
	}
	return l.view()[n-1], nil
}

// Find waits for the first entry, past or future, that match accepts. Each
// entry is offered once, in order.
func (l *Log[T]) Find(ctx context.Context, match func(T) bool) (T, error) {
	for n := 1; ; n++ {
		if entry, err := l.Nth(ctx, n); err != nil || match(entry) {
			return entry, err
		}
	}
}
