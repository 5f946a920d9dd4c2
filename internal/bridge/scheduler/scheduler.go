// Package scheduler decides which turn runs next. A conversation runs one turn at a time,
// in order, and senders take the free slots in rotation. It is not safe for concurrent use.
package scheduler

import (
	"container/list"
	"slices"

	"github.com/sideclaw/sideclaw/internal/task"
)

// levels are the trust levels, which take turns at being asked first.
var levels = []task.Trust{task.Owner, task.Trusted, task.Guest}

// Scheduler holds the turns that wait or run.
type Scheduler struct {
	slots int
	// forOthers is how many slots everyone but the owner may hold together.
	forOthers int
	turns     map[task.ID]*turn
	// conversations holds each one's turns, oldest first. Only the first may run.
	conversations map[string][]*turn
	senders       map[senderKey]*sender
	// rotations holds the senders with a turn that could run.
	rotations map[task.Trust]*list.List
	running   map[task.Trust]int
	nextLevel int
}

type turn struct {
	id           task.ID
	conversation string
	sender       senderKey
	running      bool
}

type senderKey struct {
	trust task.Trust
	name  string
}

type sender struct {
	senderKey
	ready   []*turn
	running int
	// place is its element in a rotation, while it has ready turns.
	place *list.Element
}

// New returns a scheduler with that many slots. With hasOwner, one of them is kept for the owner.
func New(slots int, hasOwner bool) *Scheduler {
	s := &Scheduler{
		slots: slots, forOthers: slots, turns: map[task.ID]*turn{}, conversations: map[string][]*turn{},
		senders: map[senderKey]*sender{}, rotations: map[task.Trust]*list.List{}, running: map[task.Trust]int{},
	}
	if hasOwner {
		s.forOthers = max(1, slots-1)
	}
	for _, trust := range levels {
		s.rotations[trust] = list.New()
	}
	return s
}

// Running counts the turns that hold a slot.
func (s *Scheduler) Running() int {
	return s.running[task.Owner] + s.running[task.Trusted] + s.running[task.Guest]
}

// Add queues a turn, unless it is there already.
func (s *Scheduler) Add(t *task.Task) {
	if s.turns[t.ID] != nil {
		return
	}
	added := &turn{id: t.ID, conversation: t.Conversation, sender: senderKey{t.Trust, t.Sender}}
	if t.Trust.IsGuest() {
		added.sender.trust = task.Guest
	}
	s.turns[t.ID] = added
	s.conversations[t.Conversation] = append(s.conversations[t.Conversation], added)
	if len(s.conversations[t.Conversation]) == 1 {
		s.markReady(added)
	}
}

// Remove drops a turn, if it is there. That frees its slot, and lets the next of its conversation run.
func (s *Scheduler) Remove(id task.ID) {
	removed := s.turns[id]
	if removed == nil {
		return
	}
	delete(s.turns, id)
	wasFirst := s.conversations[removed.conversation][0] == removed
	rest := without(s.conversations[removed.conversation], removed)
	if len(rest) == 0 {
		delete(s.conversations, removed.conversation)
	} else {
		s.conversations[removed.conversation] = rest
	}
	if !wasFirst {
		return
	}
	from := s.senders[removed.sender]
	if removed.running {
		from.running--
		s.running[from.trust]--
	} else {
		from.ready = without(from.ready, removed)
	}
	s.updateRotation(from)
	if len(rest) > 0 {
		s.markReady(rest[0])
	}
}

// Next gives a slot to the next turn, if there is one of each.
func (s *Scheduler) Next() (task.ID, bool) {
	for range levels {
		trust := levels[s.nextLevel]
		s.nextLevel = (s.nextLevel + 1) % len(levels)
		from := s.nextSender(trust)
		if from == nil {
			continue
		}
		next := from.ready[0]
		from.ready = without(from.ready, next)
		next.running = true
		from.running++
		s.running[trust]++
		s.rotations[trust].MoveToBack(from.place)
		s.updateRotation(from)
		return next.id, true
	}
	return 0, false
}

// nextSender returns who of a trust level may have a slot now, or nil.
// Guests leave one slot to trusted senders, and one guest gets at most half of all slots.
func (s *Scheduler) nextSender(trust task.Trust) *sender {
	switch {
	case s.Running() >= s.slots:
		return nil
	case trust != task.Owner && s.Running()-s.running[task.Owner] >= s.forOthers:
		return nil
	case trust == task.Guest && s.running[task.Guest] >= max(1, s.slots-1):
		return nil
	}
	for place := s.rotations[trust].Front(); place != nil; place = place.Next() {
		from := place.Value.(*sender)
		if trust != task.Guest || from.running < max(1, s.slots/2) {
			return from
		}
	}
	return nil
}

func (s *Scheduler) markReady(t *turn) {
	from := s.senders[t.sender]
	if from == nil {
		from = &sender{senderKey: t.sender}
		s.senders[t.sender] = from
	}
	from.ready = append(from.ready, t)
	s.updateRotation(from)
}

// updateRotation puts a sender in or out of its rotation, and forgets it when it is idle.
func (s *Scheduler) updateRotation(from *sender) {
	switch {
	case len(from.ready) > 0 && from.place == nil:
		from.place = s.rotations[from.trust].PushBack(from)
	case len(from.ready) == 0 && from.place != nil:
		s.rotations[from.trust].Remove(from.place)
		from.place = nil
	}
	if len(from.ready) == 0 && from.running == 0 {
		delete(s.senders, from.senderKey)
	}
}

// without removes a turn, in constant time when it is the first.
func without(turns []*turn, removed *turn) []*turn {
	if at := slices.Index(turns, removed); at > 0 {
		return slices.Delete(turns, at, at+1)
	}
	turns[0] = nil
	return turns[1:]
}
