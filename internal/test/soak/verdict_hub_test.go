//go:build e2e && linux

package soak

import (
	"slices"
	"strings"
	"time"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
)

// settledAfter is how many tasks, each sent after the one before was answered, show that an
// earlier pong has been read and recorded. It bounds the window of doubt without a clock.
const settledAfter = 3

// outcome is what became of an accepted hub turn.
type outcome struct {
	*hubTurn
	stored *pb.Task
	copies []hubEvent
}

type hubVerdict struct {
	*soak
	outcomes []*outcome // in order of sending
}

func (s *soak) completionsOf(t *hubTurn) []hubEvent {
	return slices.DeleteFunc(s.events.All(), func(e hubEvent) bool { return !e.Complete || nameIn(e.Text) != t.name })
}

// judgeHub checks every hub turn, and returns those that were accepted.
func (s *soak) judgeHub(stored journal) (accepted []turn) {
	v := &hubVerdict{soak: s}
	lanes, events := map[string][]*outcome{}, map[string][]hubEvent{}
	var lost []*hubTurn
	// The hub may write to a socket just after the fault that ended it, so a
	// lost frame's fault is looked for from the last frame that got through.
	lastAlive := map[*hubTurn]time.Time{}
	for _, t := range s.hubTurns {
		tasks := stored.take(t.name)
		if len(tasks) == 0 {
			lost, lastAlive[t] = append(lost, t), t.sent
			if n := len(v.outcomes); n > 0 && v.outcomes[n-1].socketAfter == t.socketBefore {
				lastAlive[t] = v.outcomes[n-1].sent
			}
			continue
		}
		if len(tasks) > 1 || tasks[0].State != "completed" || tasks[0].RemoteId != t.task.ID {
			s.breach("wrong record", "%s: %v", t.name, tasks)
		}
		// A socket and the journal both keep order, so only a socket's last frames can be lost.
		if n := len(lost); n > 0 && lost[n-1].socketBefore == t.socketAfter {
			s.breach("hub task lost", "%s at %s, though %s on the same socket was accepted", lost[n-1].name, lost[n-1].sent.Format(clock), t.name)
		}
		o := &outcome{hubTurn: t, stored: tasks[0]}
		v.outcomes, lanes[t.task.ID], accepted = append(v.outcomes, o), append(lanes[t.task.ID], o), append(accepted, t.turn)
	}
	for _, e := range s.events.All() {
		events[e.TaskID] = append(events[e.TaskID], e)
	}
	for id := range events {
		v.readLane(lanes[id], events[id])
	}
	for _, t := range lost {
		s.tally["hub frames that died before they were accepted"]++
		if !v.atFault(t.sent, time.Now(), closesHub) && len(v.strikesBetween(lastAlive[t], t.sent, closesHub)) == 0 {
			s.breach("hub task lost", "%s at %s, with no fault near", t.name, t.sent.Format(clock))
		}
	}
	for _, lane := range lanes {
		for i, o := range lane {
			v.judgeCopies(o, lane[i+1:])
			v.judgeDelivery(o, lane[:i], lane[i+1:])
		}
	}
	return accepted
}

// readLane gives each frame of one task id to its turn. Frames must belong to accepted turns, in their order.
func (v *hubVerdict) readLane(lane []*outcome, events []hubEvent) {
	at, streamed := 0, ""
	for _, e := range events {
		when := e.At.Format(clock)
		if streamed += e.Text; e.Complete || e.Text == "" {
			streamed = e.Text
		}
		if streamed == "" && !e.Complete {
			if len(lane) == 0 || len(lane[len(lane)-1].copies) > 0 {
				v.breach("working on a turn that was not accepted", "%s at %s", e.TaskID, when)
			}
			continue
		}
		owner := slices.IndexFunc(lane[at:], func(o *outcome) bool { return strings.HasPrefix(answerTo(o.name), streamed) })
		if owner < 0 {
			v.breach("hub text wrong, out of order or not accepted", "%s at %s: %s %.80q", e.TaskID, when, e.State, streamed)
			continue
		}
		if at += owner; e.Complete {
			if e.Text != answerTo(lane[at].name) || e.State != "completed" || !e.Final {
				v.breach("wrong completion", "%s at %s: %s with %d bytes", lane[at].name, when, e.State, len(e.Text))
			}
			lane[at].copies, streamed = append(lane[at].copies, e), ""
		}
	}
}

// judgeCopies allows a repeat only on a new socket, after a fault that left the copy before it in doubt.
func (v *hubVerdict) judgeCopies(o *outcome, later []*outcome) {
	for i := 1; i < len(o.copies); i++ {
		v.tally["hub completions repeated"]++
		before, repeat := o.copies[i-1], o.copies[i]
		if before.socket == repeat.socket || !v.atFault(before.At, repeat.At, seversHub) {
			v.breach("repeat outside the window", "%s at %s and %s", o.name, before.At.Format(clock), repeat.At.Format(clock))
		}
		switch {
		case len(later) == 0 || later[0].sent.After(repeat.At):
		case later[0].socketAfter < repeat.socket:
			v.breach("repeat after a later turn had arrived", "%s at %s, after %s", o.name, repeat.At.Format(clock), later[0].name)
		default:
			v.tally["hub repeats that crossed a later turn on its way"]++
		}
	}
}

// judgeDelivery allows a completion to be missing only as unconfirmed: in doubt through a fault, with a later turn waiting.
func (v *hubVerdict) judgeDelivery(o *outcome, earlier, later []*outcome) {
	if o.stored.Delivery == "delivered" && len(o.copies) > 0 {
		return
	}
	if o.stored.Delivery != "unconfirmed" || len(later) == 0 {
		v.breach("accepted hub task not delivered", "%s arrived %d times: %v", o.name, len(o.copies), o.stored)
		return
	}
	// It cannot have gone out before its end, nor before the turns ahead of it.
	from, to := o.stored.EndTime.AsTime(), time.Now()
	for _, other := range append(slices.Clip(earlier), o) {
		if n := len(other.copies); n > 0 && other.copies[n-1].At.After(from) {
			from = other.copies[n-1].At
		}
	}
	if next := slices.IndexFunc(later, func(o *outcome) bool { return len(o.copies) > 0 }); next >= 0 {
		to = later[next].copies[0].At
	}
	if !v.atFault(from, to, seversHub) {
		v.breach("unconfirmed outside the window", "%s, from %s: %v", o.name, from.Format(clock), o.stored)
	}
	if len(o.copies) == 0 {
		v.tally["hub completions unconfirmed and missing"]++
	} else {
		v.tally["hub completions unconfirmed that had arrived"]++
	}
}

// atFault reports whether a fault struck before to, and too soon after from for what was sent then to have settled.
func (v *hubVerdict) atFault(from, to time.Time, least harm) bool {
	for range settledAfter {
		answered := to
		for _, o := range v.outcomes {
			if len(o.copies) > 0 && o.sent.After(from) && o.copies[0].At.Before(answered) {
				answered = o.copies[0].At
			}
		}
		if len(v.strikesBetween(from, answered, least)) > 0 {
			return true
		}
		from = answered
	}
	return false
}
