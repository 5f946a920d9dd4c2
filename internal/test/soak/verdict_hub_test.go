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
	refused  map[*hubTurn]bool
}

// judgeHub checks every hub turn, and returns those that were accepted.
func (s *soak) judgeHub(stored storedTasks) (accepted []acceptedTurn) {
	v := &hubVerdict{soak: s, refused: map[*hubTurn]bool{}}
	lanes, events := map[string][]*outcome{}, map[string][]hubEvent{}
	unrecorded := map[string][]*hubTurn{}
	for _, t := range s.hubTurns {
		tasks := stored.take(t.name)
		if len(tasks) == 0 {
			unrecorded[t.task.ID] = append(unrecorded[t.task.ID], t)
			continue
		}
		if len(tasks) > 1 || tasks[0].RemoteId != t.task.ID {
			s.breach("wrong record", "%s: %v", t.name, tasks)
		}
		o := &outcome{hubTurn: t, stored: tasks[0]}
		v.outcomes, lanes[t.task.ID] = append(v.outcomes, o), append(lanes[t.task.ID], o)
		accepted = append(accepted, acceptedTurn{t.turn, o.stored})
	}
	for _, e := range s.events.All() {
		events[e.TaskID] = append(events[e.TaskID], e)
	}
	for id := range events {
		v.readLane(lanes[id], unrecorded[id], events[id])
	}
	v.judgeLosses()
	for _, lane := range lanes {
		for i, o := range lane {
			v.judgeCopies(o, lane[:i], lane[i+1:])
			v.judgeDelivery(o, lane[:i], lane[i+1:])
		}
	}
	s.judgeHubCancellations(lanes)
	return accepted
}

// judgeLosses allows a turn to be neither accepted nor refused only through a fault.
func (v *hubVerdict) judgeLosses() {
	rest := v.outcomes
	var before *outcome
	for _, t := range v.hubTurns {
		if len(rest) > 0 && rest[0].hubTurn == t {
			before, rest = rest[0], rest[1:]
			continue
		}
		// The hub may write to a socket just after the fault that ended it, so a
		// lost frame's fault is looked for from the last frame that got through.
		lastAlive := t.sent
		if before != nil {
			lastAlive = before.sent
		}
		diskFailed := v.atFault(t.sent, time.Now(), failsWrites)
		switch {
		case v.refused[t]:
			v.tally["hub tasks refused for a failed write"]++
		case !v.atFault(t.sent, time.Now(), closesHub) && len(v.strikesBetween(lastAlive, t.sent, closesHub)) == 0:
			v.breach("hub task lost", "%s at %s, with no fault near", t.name, t.sent.Format(clock))
		case !diskFailed && len(rest) > 0 && t.socketBefore == rest[0].socketAfter:
			// A socket and a working journal both keep order, so only a socket's last frames can be lost.
			v.breach("hub task lost", "%s at %s, though %s on the same socket was accepted",
				t.name, t.sent.Format(clock), rest[0].name)
		default:
			v.tally["hub frames that died before they were accepted"]++
		}
	}
}

// readLane gives each frame of one task id to its turn. Frames must belong to accepted turns, in their order,
// and a completion must be the outcome that the journal holds at the end.
func (v *hubVerdict) readLane(lane []*outcome, unrecorded []*hubTurn, events []hubEvent) {
	at, streamed := 0, ""
	for _, e := range events {
		when := e.At.Format(clock)
		if e.Complete && e.State != "completed" {
			at, streamed = v.readFailure(lane, at, unrecorded, e), ""
			continue
		}
		if streamed += e.Text; e.Complete || e.Text == "" {
			streamed = e.Text
		}
		if streamed == "" && !e.Complete {
			if len(lane) == 0 || len(lane[len(lane)-1].copies) > 0 && lane[len(lane)-1].stored.State == "completed" {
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
			if e.Text != answerTo(lane[at].name) || !e.Final {
				v.breach("wrong completion", "%s at %s: %s with %d bytes", lane[at].name, when, e.State, len(e.Text))
			}
			if lane[at].stored.State != "completed" {
				v.breach("two outcomes", "%s was sent as completed at %s: %v", lane[at].name, when, lane[at].stored)
			}
			lane[at].copies, streamed = append(lane[at].copies, e), ""
		}
	}
}

// readFailure finds the turn of a completion that holds only an apology, and returns the new place in the lane.
// It is the first word of a turn that ended so, or else the refusal of one that was not recorded, or else a repeat.
func (v *hubVerdict) readFailure(lane []*outcome, at int, unrecorded []*hubTurn, e hubEvent) int {
	first, owed := -1, len(lane)
	for i := at; i < len(lane) && owed == len(lane); i++ {
		o := lane[i]
		if len(o.copies) > 0 {
			continue
		}
		fits := o.stored.State == e.State && o.stored.Delivery != "dropped" && o.stored.EndTime.AsTime().Before(e.At)
		if o.stored.Delivery == "delivered" {
			owed = i
		}
		// A turn that must have arrived goes before one that only may have.
		if fits && (first < 0 || owed == i) {
			first = i
		}
	}
	refused := slices.IndexFunc(unrecorded, func(t *hubTurn) bool {
		sameSocket := t.socketBefore <= e.socket && e.socket <= t.socketAfter
		return e.State == "failed" && !v.refused[t] && t.sent.Before(e.At) && sameSocket
	})
	when := e.At.Format(clock)
	switch {
	case first >= 0:
		lane[first].copies = append(lane[first].copies, e)
		return first
	case refused >= 0:
		t := unrecorded[refused]
		v.refused[t] = true
		if len(v.strikesBetween(t.sent, e.At, failsWrites)) == 0 {
			v.breach("hub task refused", "%s at %s, with no failed write near", t.name, when)
		}
		if owed < len(lane) && lane[owed].sent.Before(t.sent) {
			v.breach("two outcomes", "the refusal of %s at %s completed %s", t.name, when, lane[owed].name)
		}
	case at < len(lane) && lane[at].stored.State == e.State:
		lane[at].copies = append(lane[at].copies, e)
	default:
		v.breach("two outcomes", "%s was sent as %s at %s, and no turn of it ended so", e.TaskID, e.State, when)
	}
	return at
}

// judgeCopies allows a repeat only on a new socket, after a fault that left the copy before it in doubt.
func (v *hubVerdict) judgeCopies(o *outcome, earlier, later []*outcome) {
	// Equal apologies under one task id cannot be told apart.
	alike := func(other *outcome) bool { return other.stored.State == o.stored.State }
	if o.stored.State != "completed" && slices.ContainsFunc(earlier, alike) {
		return
	}
	for i := 1; i < len(o.copies); i++ {
		v.tally["hub completions repeated"]++
		before, repeat := o.copies[i-1], o.copies[i]
		if before.socket == repeat.socket || !v.atFault(before.At, repeat.At, losesPong) {
			v.breach("repeat outside the window", "%s at %s and %s", o.name, before.At.Format(clock), repeat.At.Format(clock))
		}
		kept := slices.IndexFunc(later, func(o *outcome) bool { return !v.wasWithdrawn(o.stored) })
		switch {
		case len(later) == 0 || later[0].sent.After(repeat.At):
		case kept >= 0 && later[kept].socketAfter < repeat.socket:
			v.breach("repeat after a later turn had arrived", "%s at %s, after %s",
				o.name, repeat.At.Format(clock), later[kept].name)
		case later[0].socketAfter < repeat.socket:
			// A turn that is over is not taken up at a restart, so nothing then shows that it came.
			v.tally["hub repeats after a later turn that was withdrawn"]++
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
	if v.wasWithdrawn(o.stored) {
		if o.stored.Delivery == "dropped" && len(o.copies) > 0 {
			v.breach("withdrawn and sent all the same", "%s at %s: %v", o.name, o.copies[0].At.Format(clock), o.stored)
		}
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
	if !v.atFault(from, to, losesPong) {
		v.breach("unconfirmed outside the window", "%s, from %s: %v", o.name, from.Format(clock), o.stored)
	}
	if len(o.copies) == 0 {
		v.tally["hub completions unconfirmed and missing"]++
	} else {
		v.tally["hub completions unconfirmed that had arrived"]++
	}
}

// atFault reports whether a fault struck before to, and too soon after from for what was sent then to have settled.
func (v *hubVerdict) atFault(from, to time.Time, kind harm) bool {
	for range settledAfter {
		answered := to
		for _, o := range v.outcomes {
			if len(o.copies) > 0 && o.sent.After(from) && o.copies[0].At.Before(answered) {
				answered = o.copies[0].At
			}
		}
		if len(v.strikesBetween(from, answered, kind)) > 0 {
			return true
		}
		from = answered
	}
	return false
}
