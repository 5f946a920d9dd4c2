package bridge

import (
	"container/list"
	"slices"
)

// queue decides which turn runs next. A conversation runs one turn at a time,
// in order, and senders take the free slots in rotation.
type queue struct {
	slots int
	// conversations holds each one's unfinished turns. Only the first may run.
	conversations map[string][]*entry
	senders       map[string]*sender
	// rotations holds the senders with a turn that could run: trusted, then guests.
	rotations [2]list.List
	// next is the rotation that is asked first.
	next                   int
	running, guestsRunning int
}

type sender struct {
	name    string
	guest   bool
	ready   []*entry
	running int
	// place is its element in a rotation, while it has ready turns.
	place *list.Element
}

func newQueue(slots int) queue {
	return queue{slots: slots, conversations: map[string][]*entry{}, senders: map[string]*sender{}}
}

// add queues a turn, and reports whether it is first in its conversation.
func (q *queue) add(e *entry) bool {
	name := e.task.Conversation
	first := len(q.conversations[name]) == 0
	if q.conversations[name] = append(q.conversations[name], e); first {
		q.markReady(e)
	}
	return first
}

// remove drops a finished turn, which lets the next of its conversation run.
func (q *queue) remove(e *entry) {
	turns := q.conversations[e.task.Conversation]
	at := slices.Index(turns, e)
	if at < 0 {
		return
	}
	if turns = without(turns, at); len(turns) == 0 {
		delete(q.conversations, e.task.Conversation)
	} else {
		q.conversations[e.task.Conversation] = turns
	}
	if at > 0 {
		return
	}
	if s := q.senders[senderName(e)]; s != nil {
		if at := slices.Index(s.ready, e); at >= 0 {
			s.ready = without(s.ready, at)
			q.settle(s)
		}
	}
	if len(turns) > 0 {
		q.markReady(turns[0])
	}
}

// without removes one element, in constant time when it is the first.
func without(entries []*entry, at int) []*entry {
	if at > 0 {
		return slices.Delete(entries, at, at+1)
	}
	entries[0] = nil
	return entries[1:]
}

func senderName(e *entry) string { return string(e.task.Trust) + "/" + e.task.Sender }

func (q *queue) markReady(e *entry) {
	s := q.senders[senderName(e)]
	if s == nil {
		s = &sender{name: senderName(e), guest: e.task.Trust.IsGuest()}
		q.senders[s.name] = s
	}
	s.ready = append(s.ready, e)
	q.settle(s)
}

func (q *queue) rotation(s *sender) *list.List {
	if s.guest {
		return &q.rotations[1]
	}
	return &q.rotations[0]
}

// settle puts a sender in or out of its rotation, and forgets it when it is idle.
func (q *queue) settle(s *sender) {
	switch {
	case len(s.ready) > 0 && s.place == nil:
		s.place = q.rotation(s).PushBack(s)
	case len(s.ready) == 0 && s.place != nil:
		q.rotation(s).Remove(s.place)
		s.place = nil
	}
	if len(s.ready) == 0 && s.running == 0 {
		delete(q.senders, s.name)
	}
}

// take gives a slot to the next turn, or returns nil. Guests leave one slot to
// trusted senders, and one guest gets at most half of all slots.
func (q *queue) take() *entry {
	if q.running >= q.slots {
		return nil
	}
	for range q.rotations {
		rotation := &q.rotations[q.next]
		q.next = 1 - q.next
		for place := rotation.Front(); place != nil; place = place.Next() {
			s := place.Value.(*sender)
			if s.guest && q.guestsRunning >= max(1, q.slots-1) {
				break
			}
			if s.guest && s.running >= max(1, q.slots/2) {
				continue
			}
			e := s.ready[0]
			s.ready = without(s.ready, 0)
			rotation.MoveToBack(place)
			q.count(s, 1)
			return e
		}
	}
	return nil
}

// release frees the slot that take gave.
func (q *queue) release(e *entry) { q.count(q.senders[senderName(e)], -1) }

func (q *queue) count(s *sender, change int) {
	s.running += change
	q.running += change
	if s.guest {
		q.guestsRunning += change
	}
	q.settle(s)
}
