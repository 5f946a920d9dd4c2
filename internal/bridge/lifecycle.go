package bridge

import (
	"context"
	"time"

	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// linkGrace is how long Drain waits for a link to come back.
	linkGrace = 3 * time.Second
	drainTick = 20 * time.Millisecond
)

// Start takes up what the journal holds unfinished, and begins to run turns.
func (b *Bridge) Start() error {
	unfinished, err := b.Journal.Unfinished()
	if err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ledger.day = startOfDay()
	if b.ledger.counts, err = b.Journal.Counts(b.ledger.day); err != nil {
		return err
	}
	for _, t := range unfinished {
		b.resume(t)
	}
	if len(unfinished) > 0 {
		b.Log.Info("resuming unfinished tasks", "count", len(unfinished))
	}
	b.workers.Go(b.followAgent)
	return nil
}

func (b *Bridge) resume(t task.Task) {
	if t.Kind != task.Delegation && b.networks[t.Network] == nil {
		b.strand(t)
		return
	}
	e := b.track(&t)
	e.admitted, e.recorded = true, true
	switch {
	case t.State.IsOutcome():
	case t.Kind == task.Delegation:
		b.finish(e, task.Failure(fault.New(fault.OutcomeUnknown, "sideclaw stopped before the result came, so the outcome is unknown; it was not sent again")))
	default:
		// A turn starts only after the one before it has its outcome on disk.
		e.mayHaveStarted = b.queue.add(e)
		if e.mayHaveStarted && t.GuestKey != "" {
			b.guestKeys[t.GuestKey] = e
		}
	}
}

// strand leaves a task whose network is gone from the settings for a later start.
func (b *Bridge) strand(t task.Task) {
	if time.Since(t.Created) < giveUpAfter {
		b.stranded++
		return
	}
	t.Outcome = task.Failure(fault.New(fault.NotConfigured, "%s is no longer configured", t.Network))
	t.Delivery, t.Ended = task.Dropped, time.Now()
	b.Journal.WriteLater(journal.Update(t))
}

// Drain starts nothing new, and returns when the running work has finished and
// gone out, when it cannot go on, or when ctx ends. Tasks are still accepted,
// since the hub does not send one twice; they run at the next start.
func (b *Bridge) Drain(ctx context.Context) {
	b.mu.Lock()
	b.draining = true
	b.mu.Unlock()
	tick := time.NewTicker(drainTick)
	defer tick.Stop()
	for lastMove := time.Now(); ; {
		moving, blocked := b.outlook()
		if moving {
			lastMove = time.Now()
		} else if !blocked || time.Since(lastMove) > linkGrace {
			return
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}

// outlook reports whether any work is moving, and whether any waits for a link.
func (b *Bridge) outlook() (moving, blocked bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.live {
		var canMove bool
		switch t := &e.task; {
		case t.IsOver():
			continue
		case !e.admitted || t.Kind == task.Delegation:
			canMove = true
		case t.State.IsOutcome():
			canMove = b.isNextOut(e)
		case e.ending:
			canMove = true
		case e.cancel != nil:
			canMove = b.agentUp
		default:
			continue
		}
		moving, blocked = moving || canMove, blocked || !canMove
	}
	return moving, blocked
}

// Stop ends all work. Runs are left to the gateway, and what is not over
// resumes at the next start. Tasks are recorded until the journal closes.
func (b *Bridge) Stop() {
	b.mu.Lock()
	b.draining = true
	b.stop()
	b.mu.Unlock()
	// The first commit ends the admissions that would still start a worker.
	_ = b.Journal.Commit()
	b.workers.Wait()
	b.mu.Lock()
	for _, e := range b.live {
		if e.task.IsOver() {
			b.retire(e) // a last try, if the disk was full
		}
	}
	b.mu.Unlock()
	_ = b.Journal.Commit()
	close(b.closed)
}
