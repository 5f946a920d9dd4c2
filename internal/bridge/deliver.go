package bridge

import (
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// textInterval is the least time between two deltas; the first goes at once.
	textInterval = 100 * time.Millisecond
	// giveUpAfter is how long an outcome waits for its network.
	giveUpAfter   = 7 * 24 * time.Hour
	firstRetry    = 100 * time.Millisecond
	maxRetryDelay = 30 * time.Second
)

type laneName struct{ network, lane string }

func laneOf(e *entry) laneName { return laneName{e.task.Network, e.task.Address.Lane} }

// joinLane queues a task for delivery. A lane has one courier while it has tasks.
func (b *Bridge) joinLane(e *entry) {
	name := laneOf(e)
	b.lanes[name] = append(b.lanes[name], e)
	if len(b.lanes[name]) == 1 && b.ctx.Err() == nil {
		b.workers.Go(func() { b.courier(name, e) })
	}
}

// Lane implements task.Inbox.
func (b *Bridge) Lane(network, lane string) (tasks []task.Summary) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.lanes[laneName{network, lane}] {
		tasks = append(tasks, task.Summary{ID: e.task.ID, Kind: e.task.Kind, State: e.task.State})
	}
	return tasks
}

// isNextOut reports whether a task's outcome would be sent right away.
func (b *Bridge) isNextOut(e *entry) bool {
	lane := b.lanes[laneOf(e)]
	if len(lane) == 0 || lane[0] != e {
		return false
	}
	up, _ := b.networks[e.task.Network].Reachable()
	return up
}

// checkerFor returns what must check the link before a task's outcome is sent, or nil.
func (b *Bridge) checkerFor(e *entry) task.Checker {
	if checker, ok := b.networks[e.task.Network].(task.Checker); ok && len(b.lanes[laneOf(e)]) > 1 {
		return checker
	}
	return nil
}

// courier sees the tasks of one lane out, oldest first. Progress is shown only
// for the first, or a sender would take it for part of an earlier turn.
func (b *Bridge) courier(name laneName, e *entry) {
	network := b.networks[name.network]
	for e != nil && b.follow(network, e) {
		receipt, ok := b.deliver(network, e)
		if !ok {
			return
		}
		e = b.leaveLane(e, receipt)
	}
}

// follow shows a turn's progress until it has an outcome. It returns false if the bridge closes first.
func (b *Bridge) follow(network task.Network, e *entry) bool {
	var follower task.Follower
	var running bool
	var shown int
	var pause <-chan time.Time
	for {
		b.mu.Lock()
		t, written, changed := e.task, e.stream.String(), e.changed.wait()
		worked := e.recorded && (!t.State.IsOutcome() || e.cancel != nil)
		ended := e.admitted && t.State.IsOutcome()
		b.mu.Unlock()

		if follower == nil && worked {
			follower = network.Follow(t)
			defer follower.Close()
		}
		if !running && t.State == task.Working {
			running = true
			follower.Running()
		}
		if len(written) > shown && (pause == nil || ended) {
			follower.Text(written[shown:])
			shown, pause = len(written), time.After(textInterval)
		}
		if ended {
			return true
		}
		select {
		case <-changed:
		case <-pause:
			pause = nil
		case <-b.ctx.Done():
			return false
		}
	}
}

// deliver tries until the network has the outcome or never will. It returns false if the bridge closes first.
func (b *Bridge) deliver(network task.Network, e *entry) (task.Receipt, bool) {
	b.mu.Lock()
	doubtful, ended := e.task.InDoubt && !e.markedOnly, e.task.Ended
	unrecordedPost := e.task.Kind == task.Post && !e.recorded
	b.mu.Unlock()
	if unrecordedPost {
		return task.Receipt{Delivery: task.Dropped}, true
	}
	delays := backoff.ExponentialBackOff{InitialInterval: firstRetry, RandomizationFactor: 0.3, Multiplier: 2, MaxInterval: maxRetryDelay}
	delays.Reset()
	for tries := 0; ; {
		b.mu.Lock()
		withdrawn, changed := e.withdrawn, e.changed.wait()
		b.mu.Unlock()
		up, linkChanged := network.Reachable()
		var receipt task.Receipt
		switch {
		case withdrawn:
			return givenUp(doubtful, errCanceled), true
		case time.Since(ended) > giveUpAfter:
			return givenUp(doubtful, fault.New(fault.Timeout, "it could not be delivered for %s", giveUpAfter)), true
		case up:
			receipt = b.try(network, e, doubtful, tries)
			if receipt.Delivery != task.Pending {
				return receipt, true
			}
			doubtful = doubtful || receipt.Sent
			tries++
		}
		b.setDoubt(e, doubtful)
		if receipt.RetryAfter > 0 {
			linkChanged = nil // the peer's wish holds whatever the link does
		}
		select {
		case <-time.After(max(receipt.RetryAfter, delays.NextBackOff())):
		case <-linkChanged:
			tries = 0
			delays.Reset()
		case <-changed:
		case <-b.ctx.Done():
			return receipt, false
		}
	}
}

func givenUp(doubtful bool, cause error) task.Receipt {
	if doubtful {
		return task.Receipt{Delivery: task.Unconfirmed, Err: cause}
	}
	return task.Receipt{Delivery: task.Dropped, Err: cause}
}

func (b *Bridge) try(network task.Network, e *entry, doubtful bool, tries int) task.Receipt {
	b.mu.Lock()
	checker := b.checkerFor(e)
	b.mu.Unlock()
	if checker != nil && !doubtful {
		b.setDoubt(e, false)
		if err := checker.CheckLink(b.ctx); err != nil {
			return task.Receipt{Delivery: task.Pending, Err: err}
		}
	}
	b.setDoubt(e, true)
	b.mu.Lock()
	parcel := task.Parcel{Task: e.task, Doubtful: doubtful, Superseded: len(b.lanes[laneOf(e)]) > 1, Tries: tries}
	b.mu.Unlock()

	receipt := network.Deliver(b.ctx, parcel)

	b.mu.Lock()
	defer b.mu.Unlock()
	if doubtful && receipt.Sent {
		e.task.Repeats++
	}
	if receipt.Delivery == task.Pending {
		b.Log.Warn("delivery will be tried again", "task_id", e.task.ID.String(), "network", e.task.Network, "error", receipt.Err)
	}
	return receipt
}

// setDoubt records whether the outcome may have gone out, so that the next
// start knows a repeat from a first send. A journal that fails holds up no answer.
func (b *Bridge) setDoubt(e *entry, doubt bool) {
	b.mu.Lock()
	same := e.task.InDoubt == doubt || !e.recorded
	e.task.InDoubt = doubt
	t := e.task
	b.mu.Unlock()
	if !same {
		_ = b.Journal.Commit(journal.Update(t))
	}
}

// leaveLane ends a task with its receipt, and returns the next task of its lane.
func (b *Bridge) leaveLane(e *entry, receipt task.Receipt) *entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := &e.task
	t.Delivery, t.MessageID, t.InDoubt = receipt.Delivery, receipt.MessageID, false
	if receipt.Err != nil {
		b.Log.Warn("not delivered", "task_id", t.ID.String(), "network", t.Network, "delivery", string(t.Delivery), "error", receipt.Err)
		if t.Reason == "" {
			t.Reason, t.Error = fault.ReasonOf(receipt.Err), receipt.Err.Error()
		}
		if t.Kind == task.Post {
			t.State = task.Failure(receipt.Err).State
		}
	}
	b.publish(e)
	b.Observer.Delivered(*t)
	b.retire(e)

	name := laneOf(e)
	if b.lanes[name] = without(b.lanes[name], 0); len(b.lanes[name]) > 0 {
		return b.lanes[name][0]
	}
	delete(b.lanes, name)
	return nil
}
