package bridge

import (
	"errors"
	"fmt"
	"time"

	"github.com/sideclaw/sideclaw/internal/bridge/limits"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// A write that takes slowWrite is a problem. One that takes hungWrite calls for a restart.
	slowWrite, hungWrite = 5 * time.Second, 30 * time.Second
	// stuckAfter is how long a delivery may keep failing before status shows it.
	stuckAfter = 30 * time.Second
)

// Stats counts the work in hand.
type Stats struct {
	Queued, Running, Undelivered, Delegating int
	GuestTurnsToday, DelegationsToday        int
}

// Stats returns the present counts. A task counts as queued until its start is on disk.
func (b *Bridge) Stats() Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	today := b.limiter.Counts()
	stats := Stats{GuestTurnsToday: today[limits.Guests], DelegationsToday: today[limits.Delegations]}
	for _, e := range b.live {
		switch t := e.stored; {
		case t == nil || isWaiting(t):
			stats.Queued++
		case t.Phase == task.PhaseDelegating:
			stats.Delegating++
		case e.decided.Phase == task.PhaseRunning:
			stats.Running++
		default:
			stats.Undelivered++
		}
	}
	return stats
}

// Ready says why new work cannot be recorded now, or returns nil.
func (b *Bridge) Ready() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.writer.err != nil {
		return errors.New("the journal cannot be written")
	}
	return b.writer.checkSpeed(slowWrite)
}

// Alive says why the process should be restarted, or returns nil. A full disk is no reason: answers wait in memory.
func (b *Bridge) Alive() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.writer.checkSpeed(hungWrite)
}

func (w *writer) checkSpeed(limit time.Duration) error {
	if w.began.IsZero() || time.Since(w.began) < limit {
		return nil
	}
	return fmt.Errorf("a write to the journal has taken %s so far", time.Since(w.began).Round(time.Second))
}

// Problems lists the limits that were reached, and what keeps work from being recorded or delivered.
func (b *Bridge) Problems() []fault.Problem {
	b.mu.Lock()
	defer b.mu.Unlock()
	problems := b.limiter.Problems()
	add := func(code, message, remedy string) {
		problems = append(problems, fault.Problem{Code: code, Message: message, Remedy: remedy})
	}
	if err := journalFault(b.writer.err); err != nil {
		add("journal_failed", err.Error()+"; accepted work waits, and new work may be refused",
			"Free some space on the disk of the state folder, and the work goes on. "+
				"If the journal is damaged, stop sideclaw and run `sideclaw journal repair`.")
	}
	if err := b.writer.checkSpeed(slowWrite); err != nil {
		add("journal_slow", err.Error()+"; all work waits for it",
			"Check the disk of the state folder, or move the folder to a local one.")
	}
	orphans, stuck := 0, (*task.Task)(nil)
	for _, e := range b.live {
		switch t := e.decided; {
		case b.isOrphanLocked(t):
			orphans++
		case t.DeliveryError != "" && time.Since(t.Ended) > stuckAfter && (stuck == nil || t.ID < stuck.ID):
			stuck = t
		}
	}
	if orphans > 0 {
		add("network_removed",
			fmt.Sprintf("%d unfinished tasks came from a network, or under a name, that is no longer configured", orphans),
			"Configure it as it was and restart, and they resume. Otherwise they are dropped after 7 days.")
	}
	if stuck != nil {
		const message = "task %s, and any behind it, cannot be delivered to %s: %s"
		add("delivery_stuck", fmt.Sprintf(message, stuck.ID, stuck.Network, stuck.DeliveryError),
			"sideclaw keeps trying for 7 days. To give it up, run `sideclaw tasks cancel "+stuck.ID.String()+"`.")
	}
	return problems
}
