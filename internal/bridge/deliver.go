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
		phase, changed := e.stored.Phase, e.changed.wait()
		n, written := b.networkForLocked(e.decided), e.stored == e.decided
		b.mu.Unlock()
		if phase == task.PhaseDone {
			return true
		}
		var up bool
		var linkChanged <-chan struct{}
		if n != nil {
			up, linkChanged = n.Reachable()
		}
		if n != nil && written && (up && retry == nil || phase == task.PhaseSending) {
			if failure, failed := b.step(n, e, tries); failed {
				tries++
				retry, peerAskedToWait = time.After(max(failure.RetryAfter, delays.NextBackOff())), failure.RetryAfter > 0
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
// It reports a failure that calls for another try later.
func (b *Bridge) step(n *network, e *entry, tries int) (receipt task.Receipt, failed bool) {
	ctx, cancel := context.WithCancelCause(b.ctx)
	defer cancel(nil)
	b.mu.Lock()
	t := e.decided
	e.stopWork = cancel
	checker, superseded := b.checkerForLocked(t), b.hasLaterTaskLocked(t)
	written := t == e.stored
	b.mu.Unlock()

	_, disallowed := n.Trust(*t)
	switch {
	case !written:
		return receipt, false
	case disallowed != nil:
		receipt = task.Receipt{Delivery: task.Dropped, Err: disallowed}
	case t.Phase != task.PhaseReady:
		receipt = b.send(ctx, n, task.Attempt{
			Task: *t, Doubtful: t.Phase == task.PhaseInDoubt, Superseded: superseded, Tries: tries,
		})
	case checker != nil:
		receipt.Err = checker.CheckLink(ctx)
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case t.Phase != task.PhaseReady:
		b.recordTryLocked(e, receipt)
		return receipt, receipt.Delivery == task.Pending
	case disallowed != nil:
		b.giveUpLocked(e, task.Dropped, disallowed)
	case receipt.Err == nil:
		b.fireLocked(e, tried, nil)
	}
	return receipt, receipt.Err != nil
}

func (b *Bridge) send(ctx context.Context, n *network, attempt task.Attempt) task.Receipt {
	whole, err := b.whole(&attempt.Task)
	receipt := task.Receipt{Delivery: task.Pending, Err: err}
	if err == nil {
		attempt.Task = *whole
		receipt = n.Deliver(ctx, attempt)
	}
	if receipt.Delivery == task.Pending && ctx.Err() == nil {
		b.options.Log.Warn("delivery will be tried again",
			"task_id", attempt.ID.String(), "network", attempt.Network, "error", receipt.Err)
	}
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

// giveUpLocked ends a delivery with no further try.
func (b *Bridge) giveUpLocked(e *entry, delivery task.Delivery, cause error) {
	b.fireLocked(e, givenUp, withReceipt(task.Receipt{Delivery: delivery, Err: cause}))
}

// withdrawLocked gives a delivery up as dropped or, if a try may have arrived, as unconfirmed.
func (b *Bridge) withdrawLocked(e *entry, cause error) {
	if e.decided.Phase == task.PhaseReady {
		b.giveUpLocked(e, task.Dropped, cause)
	} else {
		b.giveUpLocked(e, task.Unconfirmed, cause)
	}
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
	up, _ := n.Reachable()
	return up
}

// checkerForLocked returns what must check the link before a task's outcome is first sent, or nil.
func (b *Bridge) checkerForLocked(t *task.Task) task.LinkChecker {
	if !b.hasLaterTaskLocked(t) {
		return nil
	}
	checker, _ := b.networks[t.Network].Connector.(task.LinkChecker)
	return checker
}
