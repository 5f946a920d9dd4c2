//go:build e2e && linux

package soak

import (
	"slices"
	"time"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
)

// cancelsOf counts the calls of CancelTask for a task, whether or not a response came.
func (s *soak) cancelsOf(name string) int {
	return len(slices.DeleteFunc(s.cancellations.All(), func(c cancellation) bool { return c.name != name }))
}

// wasWithdrawn reports whether a task's delivery was given up at the run's own request.
func (s *soak) wasWithdrawn(t *pb.Task) bool {
	givenUp := t.Delivery == "dropped" || t.Delivery == "unconfirmed"
	return givenUp && t.Reason != "SUPERSEDED" && s.cancelsOf(nameIn(t.Text)) > 0
}

// judgeCancellations checks that what a response said is what the journal holds at the end.
// The other checks hold the peers' side against the journal.
func (s *soak) judgeCancellations(stored storedTasks) {
	for _, c := range s.cancellations.All() {
		told := c.acknowledged
		switch {
		case told == nil:
			continue
		case s.wasWithdrawn(told):
			s.tally["withdrawals acknowledged"]++
		case told.State == "canceled":
			s.tally["cancels acknowledged"]++
		case told.Delivery == "pending" && told.State == "completed":
			s.breach("cancel without effect", "%s at %s: %v", c.name, c.at.Format(clock), told)
		}
		holds := slices.ContainsFunc(stored[c.name], func(t *pb.Task) bool {
			return t.Id == told.Id && t.State == told.State && (told.Delivery == "pending" || t.Delivery == told.Delivery)
		})
		if !holds {
			s.breach("cancel forgotten", "%s was %s and %s at %s, and ends as %v",
				c.name, told.State, told.Delivery, c.at.Format(clock), stored[c.name])
		}
	}
}

// judgeHubCancellations checks that a task.cancel ended a turn, if the model had yet to finish one at the response.
func (s *soak) judgeHubCancellations(lanes map[string][]*outcome) {
	for _, c := range s.hubCancellations.All() {
		if c.acknowledged.IsZero() {
			continue
		}
		s.tally["hub cancels acknowledged"]++
		var ignored *outcome
		obeyed := false
		for _, o := range lanes[c.taskID] {
			if o.sent.After(c.sent) || o.stored.EndTime.AsTime().Before(c.sent) {
				continue
			}
			obeyed = obeyed || o.stored.State == "canceled"
			if o.stored.State == "completed" && !s.runEndedBefore(o.name, c.acknowledged) {
				ignored = o
			}
		}
		switch {
		case obeyed || ignored == nil:
		case len(s.strikesBetween(ignored.sent, c.acknowledged, failsWrites)) > 0 &&
			len(s.livesBetween(c.sent, ignored.stored.EndTime.AsTime())) > 1:
			// A turn that was about to be refused had nothing to cancel, but its failed write may have been applied.
			s.tally["hub cancels that came after a failed write and were lost"]++
		default:
			s.breach("hub cancel forgotten", "%s at %s: %v", ignored.name, c.acknowledged.Format(clock), ignored.stored)
		}
	}
}

func (s *soak) runEndedBefore(name string, at time.Time) bool {
	return slices.ContainsFunc(s.runEnds.All(), func(end runEnd) bool { return end.name == name && end.at.Before(at) })
}
