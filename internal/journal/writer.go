package journal

import (
	"errors"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
)

const (
	// lazyDelay is how long a write that nobody waits for may wait for company.
	lazyDelay    = 250 * time.Millisecond
	tidyEvery    = time.Hour
	unmapEvery   = time.Second
	recheckEvery = 5 * time.Second
)

var errClosed = errors.New("the journal is closed")

// Change is one edit of the journal.
type Change func(tx *bolt.Tx) error

type write struct {
	changes []Change
	done    func(error)
}

// writer groups commits without a fixed wait: whatever arrives during one
// commit goes into the next.
type writer struct {
	mu      sync.Mutex
	waiting []write
	closed  bool
	err     error
	wake    chan struct{}
	stopped chan struct{}
	lazy    *time.Timer
}

// Write records changes together, after all earlier writes, and then calls
// done from the writer's goroutine. It never blocks, so it may be called under a lock.
func (j *Journal) Write(done func(error), changes ...Change) {
	j.enqueue(write{changes, done})
	j.writer.nudge()
}

// WriteLater is Write for changes that a crash may lose. They ride on the next commit.
func (j *Journal) WriteLater(changes ...Change) {
	if first := j.enqueue(write{changes: changes}); first {
		j.writer.lazy.Reset(lazyDelay)
	}
}

// Commit is Write that waits. With no changes it waits for the earlier writes.
func (j *Journal) Commit(changes ...Change) error {
	result := make(chan error, 1)
	j.Write(func(err error) { result <- err }, changes...)
	return <-result
}

// Err returns why the last commit failed, or nil if it worked.
func (j *Journal) Err() error {
	j.writer.mu.Lock()
	defer j.writer.mu.Unlock()
	return j.writer.err
}

func (j *Journal) enqueue(next write) (first bool) {
	w := &j.writer
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		if next.done != nil {
			go next.done(errClosed)
		}
		return false
	}
	w.waiting = append(w.waiting, next)
	return len(w.waiting) == 1
}

func (w *writer) nudge() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (j *Journal) startWriter() {
	w := &j.writer
	w.wake, w.stopped = make(chan struct{}, 1), make(chan struct{})
	w.lazy = time.AfterFunc(lazyDelay, w.nudge)
	go func() {
		defer close(w.stopped)
		tidy := time.NewTicker(tidyEvery)
		defer tidy.Stop()
		for closed, unmapped := false, time.Now(); !closed; {
			select {
			case <-w.wake:
			case <-tidy.C:
				tidy.Reset(tidyEvery)
				j.enqueue(write{changes: []Change{j.tidy}})
			}
			w.mu.Lock()
			batch := w.waiting
			w.waiting, closed = nil, w.closed
			w.mu.Unlock()
			if j.flush(batch); j.Err() != nil {
				tidy.Reset(recheckEvery) // so that Err clears even if no more work comes
			}
			if time.Since(unmapped) >= unmapEvery {
				j.unmapPages()
				unmapped = time.Now()
			}
		}
	}()
}

func (j *Journal) stopWriter() {
	w := &j.writer
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.lazy.Stop()
	w.nudge()
	<-w.stopped
}

func (j *Journal) flush(batch []write) {
	err := j.commit(batch)
	for i, w := range batch {
		own := err
		if err != nil && len(batch) > 1 {
			// One write that does not fit must not fail its neighbours.
			own = j.commit(batch[i : i+1])
		}
		if w.done != nil {
			w.done(own)
		}
	}
}

func (j *Journal) commit(batch []write) error {
	var changes []Change
	for _, w := range batch {
		changes = append(changes, w.changes...)
	}
	if len(changes) == 0 {
		return nil
	}
	err := guarded(func() error {
		return j.db.Update(func(tx *bolt.Tx) error {
			for _, change := range changes {
				if err := change(tx); err != nil {
					return err
				}
			}
			return j.prune(tx, len(changes)+pruneAhead)
		})
	})
	j.writer.mu.Lock()
	defer j.writer.mu.Unlock()
	j.writer.err = err
	return err
}
