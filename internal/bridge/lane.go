package bridge

import (
	"time"

	"github.com/sideclaw/sideclaw/internal/task"
)

// textInterval is the least time between two deltas; the first goes at once.
const textInterval = 100 * time.Millisecond

// laneKey names a lane: the tasks whose outcomes go out one by one, oldest first.
type laneKey struct{ network, identity, lane string }

func laneOf(t *task.Task) laneKey { return laneKey{t.Network, t.Identity, t.Lane} }

// joinLaneLocked queues a task for delivery, once its identity is known. A lane has one worker while it has tasks.
func (b *Bridge) joinLaneLocked(e *entry) {
	if e.decided.Delivery != task.Pending || e.decided.Identity == "" {
		return
	}
	key := laneOf(e.decided)
	b.lanes[key] = append(b.lanes[key], e)
	if len(b.lanes[key]) == 1 {
		b.goLocked(func() { b.serveLane(key, e) })
	}
}

func (b *Bridge) firstInLaneLocked(t *task.Task) *entry {
	if lane := b.lanes[laneOf(t)]; len(lane) > 0 {
		return lane[0]
	}
	return nil
}

func (b *Bridge) hasLaterTaskLocked(t *task.Task) bool {
	lane := b.lanes[laneOf(t)]
	return len(lane) > 0 && lane[len(lane)-1].decided.ID != t.ID
}

// Lane implements task.Inbox.
func (b *Bridge) Lane(network, lane string) (tasks []task.Summary) {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := b.networks[network]
	b.updateIdentityLocked(n)
	for _, e := range b.lanes[laneKey{network, n.identity, lane}] {
		if t := e.decided; t.Phase != task.PhaseDone {
			tasks = append(tasks, task.Summary{ID: t.ID, Kind: t.Kind, State: t.State})
		}
	}
	return tasks
}

// serveLane sees the tasks of one lane out. Progress is shown only for
// the first, or a sender would take it for part of an earlier turn.
func (b *Bridge) serveLane(key laneKey, first *entry) {
	for first != nil && b.follow(first) && b.deliver(first) {
		first = b.advanceLane(key)
	}
}

// advanceLane removes a lane's first task, and returns the next or nil.
func (b *Bridge) advanceLane(key laneKey) *entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	lane := b.lanes[key]
	if len(lane) == 1 {
		delete(b.lanes, key)
		return nil
	}
	lane[0], b.lanes[key] = nil, lane[1:]
	return lane[1]
}

// follow shows a turn's progress until its outcome can be sent. It returns false if the bridge stops first.
func (b *Bridge) follow(e *entry) bool {
	var follower task.Follower
	var running bool
	var shown int
	var pause <-chan time.Time
	for {
		b.mu.Lock()
		t, written, changed := e.stored, e.stream.String(), e.changed.wait()
		n := b.networkForLocked(e.decided)
		ended := t != nil && t.State.IsOutcome() && t.Phase != task.PhaseStopping
		inHand := t != nil && (!t.State.IsOutcome() || e.runEnded != nil)
		if ended {
			e.stream.Reset()
		}
		b.mu.Unlock()

		if follower == nil && n != nil && inHand {
			follower = n.Follow(*t)
			defer follower.Close()
		}
		if follower != nil && !running && t.Phase == task.PhaseRunning {
			running = true
			follower.Running()
		}
		if follower != nil && len(written) > shown && (pause == nil || ended) {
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
