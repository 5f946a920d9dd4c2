package bridge

import (
	"context"
	"errors"
	"time"

	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

const maxDeliveryRetry = 30 * time.Second

// deliver tries until a task is done on disk. It returns false if the bridge stops first.
func (b *Bridge) deliver(e *entry) bool {
	delays, tries := newBackOff(maxDeliveryRetry), 0
	// retry is nil when a try is due. A peer's wish to be left alone holds whatever the link does.
	var retry <-chan time.Time
	var peerAskedToWait bool
	for {
		b.mu.Lock()
		t, changed := e.stored, e.changed.wait()
		n, written := b.networkForLocked(t), t == e.decided
		b.mu.Unlock()
		if t.Phase == task.PhaseDone {
			return true
		}
		var up bool
		var linkChanged <-chan struct{}
		if n != nil {
			up, linkChanged = n.Reachable()
		}
		// A try that is on disk as begun is made whatever the link says, so that its receipt settles the phase.
		isDue := up && retry == nil || n != nil && t.Phase == task.PhaseSending
		if isDue && written {
			if failed, asked := b.step(n, e, t, tries); failed {
				tries++
				retry, peerAskedToWait = time.After(max(asked, delays.NextBackOff())), asked > 0
			}
		}
		select {
		case <-changed:
		case <-retry:
			retry = nil
		case <-linkChanged:
			if !peerAskedToWait {
				retry, tries = nil, 0
				delays.Reset()
			}
		case <-b.ctx.Done():
			return false
		}
	}
}

// step takes a delivery one step on: a try is first recorded, and made once that is on disk.
// After a failure it says how long the peer has asked to be left alone.
func (b *Bridge) step(n *network, e *entry, t *task.Task, tries int) (failed bool, retryAfter time.Duration) {
	ctx, cancel := context.WithCancelCause(b.ctx)
	defer cancel(nil)
	b.mu.Lock()
	_, forbidden := n.Trust(*t)
	if forbidden != nil {
		b.withdrawLocked(e, forbidden)
	}
	e.stopWork = cancel
	withdrawn, checker, superseded := e.decided != t, b.checkerForLocked(t), b.hasLaterTaskLocked(t)
	b.mu.Unlock()

	switch {
	case withdrawn:
		return false, 0
	case t.Phase == task.PhaseReady && checker != nil && checker.CheckLink(ctx) != nil:
		return true, 0
	case t.Phase == task.PhaseReady:
		b.fire(e, tried, nil)
		return false, 0
	}
	doubtful := t.Phase == task.PhaseInDoubt
	receipt := b.send(ctx, n, task.Attempt{Task: *t, Doubtful: doubtful, Superseded: superseded, Tries: tries})
	failed = receipt.Delivery == task.Pending
	if failed && ctx.Err() == nil {
		b.options.Log.Warn("delivery will be tried again",
			"task_id", t.ID.String(), "network", t.Network, "error", receipt.Err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.recordTryLocked(e, receipt)
	return failed, receipt.RetryAfter
}

// send reads the whole text of an answer or a post, and gives it to the connector.
func (b *Bridge) send(ctx context.Context, n *network, attempt task.Attempt) task.Receipt {
	if attempt.Answer == "" && attempt.Kind.IsTurn() {
		return n.Deliver(ctx, attempt)
	}
	whole, err := b.whole(&attempt.Task)
	switch {
	case errors.Is(err, journal.ErrDamaged) && attempt.Doubtful:
		return task.Receipt{Delivery: task.Unconfirmed, Err: journalFault(err)}
	case errors.Is(err, journal.ErrDamaged):
		return task.Receipt{Delivery: task.Dropped, Err: journalFault(err)} // it must not hold up its lane
	case err != nil:
		return task.Receipt{Delivery: task.Pending, Err: journalFault(err)}
	}
	attempt.Task = *whole
	return n.Deliver(ctx, attempt)
}

func (b *Bridge) recordTryLocked(e *entry, receipt task.Receipt) {
	result := settled
	switch {
	case receipt.Delivery == task.Pending && receipt.Sent:
		result = unconfirmed
	case receipt.Delivery == task.Pending:
		result = notSent
	}
	b.fireLocked(e, result, withReceipt(receipt))
	if result != settled {
		return
	}
	// The next task's try shares this write.
	lane := b.lanes[laneOf(e.decided)]
	if len(lane) > 1 && b.canTryAtOnceLocked(lane[1].decided) {
		b.fireLocked(lane[1], tried, nil)
	}
}

func withReceipt(receipt task.Receipt) func(*task.Task) {
	return func(t *task.Task) {
		if t.Phase == task.PhaseInDoubt && receipt.Sent {
			t.Repeats++
		}
		t.Delivery, t.MessageID, t.DeliveryError = receipt.Delivery, receipt.MessageID, ""
		switch {
		case receipt.Err == nil:
			return
		case t.Delivery == task.Pending:
			t.DeliveryError = receipt.Err.Error()
			return
		case t.Reason == "":
			t.Reason, t.Error = fault.ReasonOf(receipt.Err), receipt.Err.Error()
		}
		if t.Kind == task.Post {
			t.State = task.Failure(receipt.Err).State
		}
	}
}

// withdrawLocked ends a delivery with no further try: as dropped or, if a try may have arrived, as unconfirmed.
func (b *Bridge) withdrawLocked(e *entry, cause error) {
	receipt := task.Receipt{Delivery: task.Unconfirmed, Err: cause}
	if e.stored == nil || e.decided.Phase == task.PhaseReady {
		receipt.Delivery = task.Dropped
	}
	b.fireLocked(e, givenUp, withReceipt(receipt))
}

// tryAtOnceLocked records the first try together with a new outcome, which saves a write before the answer goes out.
func (b *Bridge) tryAtOnceLocked(e *entry) {
	if b.firstInLaneLocked(e.decided) == e && b.canTryAtOnceLocked(e.decided) {
		b.moveLocked(e, tried, nil)
	}
}

func (b *Bridge) canTryAtOnceLocked(t *task.Task) bool {
	n := b.networkForLocked(t)
	if n == nil || b.ctx.Err() != nil || b.checkerForLocked(t) != nil {
		return false
	}
	_, forbidden := n.Trust(*t)
	up, _ := n.Reachable()
	return up && forbidden == nil
}

// checkerForLocked returns what must check the link before a task's outcome is first sent, or nil.
func (b *Bridge) checkerForLocked(t *task.Task) task.LinkChecker {
	if !b.hasLaterTaskLocked(t) {
		return nil
	}
	checker, _ := b.networks[t.Network].Connector.(task.LinkChecker)
	return checker
}
