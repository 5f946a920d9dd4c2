// Package awake has a timer that counts only the time in which the process runs.
//
// An ordinary timeout expires the moment that a paused process or a sleeping laptop
// wakes, before it has read what came in the meantime.
package awake

import (
	"sync"
	"time"
)

const (
	// steps is how many parts a wait is cut into. At least one whole part follows a pause.
	steps = 16
	// maxLateness is how late a part may end and still count.
	maxLateness = time.Second
)

// AfterFunc calls f in its own goroutine once the process has run for d, unless stop is called first.
func AfterFunc(d time.Duration, f func()) (stop func()) {
	t := &timer{step: d / steps, left: steps, f: f}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.began = time.Now()
	t.next = time.AfterFunc(t.step, t.endStep)
	return t.stop
}

type timer struct {
	step time.Duration
	f    func()

	mu    sync.Mutex
	left  int
	began time.Time
	next  *time.Timer
}

func (t *timer) endStep() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.left == 0 {
		return
	}
	// Round drops the monotonic reading, which on some systems stands still during sleep.
	if time.Since(t.began.Round(0)) <= t.step+maxLateness {
		t.left--
	}
	if t.left == 0 {
		go t.f()
		return
	}
	t.began = time.Now()
	t.next.Reset(t.step)
}

func (t *timer) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.left = 0
	t.next.Stop()
}
