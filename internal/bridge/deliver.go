package bridge

import (
	"context"
	"time"

	"github.com/sideclaw/sideclaw/internal/fault"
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
		var due bool
		var linkChanged <-chan struct{}
		if n != nil {
			due, linkChanged = n.Reachable()
			due = written && (due && retry == nil || t.Phase == task.PhaseSending)
		}
		if due {
			if receipt := b.step(n, e, t, tries); receipt.Delivery == task.Pending {
				tries++
				retry = time.After(max(receipt.RetryAfter, delays.NextBackOff()))
				peerAskedToWait = receipt.RetryAfter > 0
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
// The receipt is Pending after a failure.
func (b *Bridge) step(n *network, e *entry, t *task.Task, tries int) task.Receipt {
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
		return task.Receipt{}
	case t.Phase == task.PhaseReady:
		if checker != nil && checker.CheckLink(ctx) != nil {
			return task.Receipt{Delivery: task.Pending}
		}
		b.fire(e, tried, nil)
		return task.Receipt{}
	}
	whole, err := b.whole(t)
	receipt := task.Receipt{Delivery: task.Pending, Err: err}
	if err == nil {
		doubtful := t.Phase == task.PhaseInDoubt
		receipt = n.Deliver(ctx, task.Attempt{Task: *whole, Doubtful: doubtful, Superseded: superseded, Tries: tries})
	}
	if receipt.Delivery == task.Pending && ctx.Err() == nil {
		b.options.Log.Warn("delivery will be tried again", "task_id", t.ID.String(), "network", t.Network, "error", receipt.Err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.recordTryLocked(e, receipt)
	return receipt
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
