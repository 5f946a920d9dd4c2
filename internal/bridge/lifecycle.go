package bridge

import (
	"context"
	"errors"
	"time"

	"github.com/sideclaw/sideclaw/internal/bridge/limits"
	"github.com/sideclaw/sideclaw/internal/bridge/scheduler"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// giveUpAfter is how long a task waits for its network.
	giveUpAfter = 7 * 24 * time.Hour
	expiryTick  = 10 * time.Minute
	// linkGrace is how long Drain waits for a link to come back.
	linkGrace = 3 * time.Second
	drainTick = 20 * time.Millisecond
	// lastWriteWait is how long Stop and Close each wait for the disk.
	lastWriteWait = 1500 * time.Millisecond
)

var errDelegationCut = fault.New(fault.OutcomeUnknown,
	"sideclaw stopped before the result came, so the outcome is unknown; it was not sent again")

// Start takes up what the journal holds unfinished, and begins to run turns.
func (b *Bridge) Start(agent Agent, connectors []task.Connector) error {
	unfinished, err := b.options.Store.Unfinished()
	if err != nil {
		return err
	}
	counts, err := b.options.Store.Counts(limits.Today())
	if err != nil {
		return err
	}
	if len(unfinished) > 0 {
		b.options.Log.Info("resuming unfinished tasks", "count", len(unfinished))
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	hasOwner := false
	for _, connector := range connectors {
		n := &network{Connector: connector}
		b.networks[n.Info().Name] = n
		hasOwner = hasOwner || n.Info().KnowsOwner
		b.goLocked(func() { b.watchIdentity(n) })
	}
	b.agent = agent
	b.scheduler = scheduler.New(b.options.Limits.ConcurrentTurns, hasOwner)
	b.limiter = limits.New(b.options.Limits, counts)
	for _, t := range unfinished {
		b.resumeLocked(&t)
	}
	for _, n := range b.networks {
		b.updateIdentityLocked(n)
	}
	b.goLocked(b.watchAgent)
	b.goLocked(b.expireTasks)
	go b.keepWriting()
	return nil
}

func (b *Bridge) resumeLocked(t *task.Task) {
	e := b.trackLocked(t)
	e.stored = t
	if t.Kind == task.Delegation {
		b.fireLocked(e, restarted, withOutcome(task.Failure(errDelegationCut)))
	} else {
		b.fireLocked(e, restarted, nil)
	}
	b.scheduleLocked(e)
	// A run on the owner's agent must not go on for a sender who has lost that trust, even while no link is up.
	if n := b.networks[t.Network]; n != nil && e.decided.Phase == task.PhaseInterrupted && !t.Trust.IsGuest() {
		if _, err := n.trustNow(e.decided); err != nil {
			b.stopLocked(e, err)
		}
	}
}

// expireTasks gives up on the tasks that have waited too long for their network.
func (b *Bridge) expireTasks() {
	for b.ctx.Err() == nil {
		b.mu.Lock()
		for _, e := range b.live {
			switch t := e.decided; {
			case time.Since(t.Created) > giveUpAfter && b.isOrphanLocked(t):
				cause := fault.New(fault.NotConfigured, "%s is no longer configured as it was", t.Network)
				b.stopLocked(e, cause)
				b.withdrawLocked(e, cause)
			case t.State.IsOutcome() && time.Since(t.Ended) > giveUpAfter:
				b.withdrawLocked(e, fault.New(fault.Timeout, "it could not be delivered for %s", giveUpAfter))
			}
		}
		b.mu.Unlock()
		select {
		case <-time.After(expiryTick):
		case <-b.ctx.Done():
		}
	}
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
	for lastProgress := time.Now(); ; {
		progressing, blocked := b.progress()
		if progressing {
			lastProgress = time.Now()
		} else if !blocked || time.Since(lastProgress) > linkGrace {
			return
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}

// progress reports whether any work can go on, and whether any waits for a link or the disk.
func (b *Bridge) progress() (progressing, blocked bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.live {
		canGoOn := b.writer.err == nil
		switch t := e.decided; {
		case t != e.stored:
		case isWaiting(t) || b.isOrphanLocked(t):
			continue
		case t.Phase == task.PhaseRunning:
			canGoOn = canGoOn && b.agentUp
		case t.Phase != task.PhaseStopping && t.Phase != task.PhaseDelegating:
			up, _ := b.networks[t.Network].Reachable()
			canGoOn = canGoOn && up && b.firstInLaneLocked(t) == e
		}
		progressing, blocked = progressing || canGoOn, blocked || !canGoOn
	}
	return progressing, blocked
}

// Stop ends all work. Runs are left to the gateway, and what is not done
// resumes at the next start. Tasks are still recorded until Close.
func (b *Bridge) Stop() {
	b.mu.Lock()
	b.draining = true
	b.cancel()
	b.mu.Unlock()
	b.workers.Wait()
	_ = b.writeRest() // Close reports it
	close(b.ended)
}

// Close writes what is left, and closes the store.
func (b *Bridge) Close() error {
	err := b.writeRest()
	close(b.writer.quit)
	select {
	case <-b.writer.exited:
		return errors.Join(err, b.options.Store.Close())
	case <-time.After(lastWriteWait):
		return errors.New("a write to the journal has not returned")
	}
}

func (b *Bridge) writeRest() error {
	ctx, cancel := context.WithTimeout(context.Background(), lastWriteWait)
	defer cancel()
	if b.awaitWriter(ctx, (*writer).isIdle) != nil {
		return errors.New("the last changes could not be written to the journal; the next start takes up what it holds")
	}
	return nil
}
