package awake

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheTimerFiresOnceAfterItsTimeUnlessStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fired atomic.Int32
		AfterFunc(time.Minute, func() { fired.Add(1) })
		stop := AfterFunc(time.Minute, func() { fired.Add(10) })
		time.Sleep(59 * time.Second)
		early := fired.Load()
		stop()
		time.Sleep(time.Hour)
		if early != 0 || fired.Load() != 1 {
			t.Errorf("fired %d before its time, and %d in all", early, fired.Load())
		}
	})
}

// Virtual time has no pauses, so the step is told that it began an hour ago.
func TestAStepWithAPauseInItDoesNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fired := make(chan time.Time)
		began := time.Now()
		last := &timer{step: time.Minute, left: 1, began: began.Add(-time.Hour), f: func() { fired <- time.Now() }}
		last.mu.Lock()
		last.next = time.AfterFunc(0, last.endStep)
		last.mu.Unlock()
		if waited := (<-fired).Sub(began); waited != time.Minute {
			t.Errorf("fired %s after the pause", waited)
		}
	})
}
