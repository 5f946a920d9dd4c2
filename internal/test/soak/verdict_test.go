//go:build e2e && linux

package soak

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

const clock = "15:04:05.000"

// storedTasks holds sideclaw's tasks by name, oldest first. It says what was accepted; all else is judged from the peers' side.
type storedTasks map[string][]*pb.Task

// acceptedTurn is a turn and its record.
type acceptedTurn struct {
	turn
	stored *pb.Task
}

func (s *soak) judge() {
	s.renewPatience()
	stored := s.readJournal()
	for _, tasks := range stored {
		s.tally["tasks in the journal"] += len(tasks)
		for _, t := range tasks {
			s.tally["tasks of kind "+t.Kind]++
		}
	}
	s.judgeCancellations(stored)
	turns := slices.Concat(s.judgeHub(stored), s.judgeChannels(stored), s.judgeVisits(stored))
	for _, f := range s.flows {
		turns = append(turns, s.judgeFlow(f, stored)...)
	}
	for _, t := range turns {
		s.judgeOutcome(t)
	}
	s.judgeRuns(turns)
	s.judgeRequests(turns)
	s.judgeDelegations(stored)
	for name := range stored {
		s.breach("task that nobody sent", "%s: %v", name, stored[name])
	}

	s.tally["faults"] = len(s.strikes)
	for _, f := range s.strikes {
		s.tally["fault: "+f.name]++
		if s.T.Failed() {
			s.T.Logf("%s to %s %s", f.began.Format(clock), f.ended.Format(clock), f.name)
		}
	}
	for _, what := range slices.Sorted(maps.Keys(s.tally)) {
		s.T.Logf("%6d %s", s.tally[what], what)
	}
}

// breach counts a broken promise, and shows the first few of each kind.
func (s *soak) breach(kind, format string, arguments ...any) {
	s.T.Helper()
	if s.tally["BREACH: "+kind]++; s.tally["BREACH: "+kind] <= 5 {
		s.T.Errorf("%s: %.1200s", kind, fmt.Sprintf(format, arguments...))
	}
}

func (s *soak) readJournal(kinds ...string) storedTasks {
	stored := storedTasks{}
	for request := (&pb.ListTasksRequest{Kind: kinds, PageSize: 500}); ; {
		page := rig.Must(s.Tasks().ListTasks(s.Ctx, request))(s.T)
		for _, t := range page.Tasks {
			stored[nameIn(t.Text)] = slices.Insert(stored[nameIn(t.Text)], 0, t)
		}
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			return stored
		}
	}
}

// take removes a name's tasks, so that those left over at the end are the ones that nobody sent.
func (j storedTasks) take(name string) []*pb.Task {
	defer delete(j, name)
	return j[name]
}

// takeRequest is take for a call that was repeated. It leaves out the tries that a failed write refused, bar the last.
func (j storedTasks) takeRequest(name string) []*pb.Task {
	tasks := j.take(name)
	refused := func(t *pb.Task) bool { return t.Reason == "JOURNAL_FAILED" }
	if others := slices.DeleteFunc(slices.Clone(tasks), refused); len(others) > 0 {
		return others
	}
	return tasks[max(0, len(tasks)-1):]
}

// judgeOutcome allows a turn not to complete only for a cause that the run gave it.
func (s *soak) judgeOutcome(t acceptedTurn) {
	created, ended := t.stored.CreateTime.AsTime(), t.stored.EndTime.AsTime()
	var explained bool
	switch t.stored.State + " " + t.stored.Reason {
	case "canceled CANCELED":
		explained = s.cancelsOf(t.name) > 0 || slices.ContainsFunc(s.hubCancellations.All(), func(c hubCancellation) bool {
			return c.taskID == t.stored.RemoteId && c.sent.After(t.sent)
		})
	case "failed JOURNAL_FAILED":
		// Once it is on disk, it waits.
		explained = len(s.strikesBetween(created, ended, failsWrites)) > 0
	case "failed FORBIDDEN":
		explained = t.sender == trusted && slices.ContainsFunc(s.livesBetween(ended, ended), life.isRevoked)
	default:
		if t.stored.State == "completed" {
			return
		}
	}
	s.tally["turns that ended as "+t.stored.Reason]++
	if !explained {
		s.breach("turn not completed", "%s: %v", t.name, t.stored)
	}
}

// judgeVisits checks that the other identities answered their own turns, and sent nothing of the usual one's.
func (s *soak) judgeVisits(stored storedTasks) (accepted []acceptedTurn) {
	answers := map[string]int{}
	for _, e := range s.foreignEvents.All() {
		if !strings.HasPrefix(e.TaskID, visitor) {
			s.breach("sent under another identity", "%+v", e)
		} else if e.Complete && e.Text == answerTo(e.TaskID) {
			answers[e.TaskID]++
		}
	}
	for _, other := range []identity{s.elsewhere, s.renamed} {
		for _, m := range other.lobby.Messages.All() {
			if m.AgentID != "" && strings.HasPrefix(m.Content, nameIn(m.Content)+"/0 ") {
				answers[nameIn(m.Content)]++
			}
		}
	}
	for _, channel := range s.channels {
		for _, m := range channel.Messages.All() {
			if m.AgentID == s.renamed.agent.UUID {
				s.breach("sent under another identity", "%+v", m)
			}
		}
		for _, request := range s.elsewhere.relay.Requests.All() {
			if strings.Contains(request.Path, channel.ID) {
				s.breach("sent to another relay", "%+v", request)
			}
		}
		for _, frame := range s.elsewhere.relay.Frames.All() {
			if frame.ChannelID == channel.ID {
				s.breach("sent to another relay", "%+v", frame)
			}
		}
	}
	for _, d := range s.elsewhere.hub.Delegations.All() {
		s.breach("sent under another identity", "%+v", d)
	}
	for _, t := range s.visits {
		tasks := stored.take(t.name)
		if len(tasks) != 1 || answers[t.name] != 1 {
			s.breach("another identity's turn not answered once", "%s, %d times: %v", t.name, answers[t.name], tasks)
			continue
		}
		accepted = append(accepted, acceptedTurn{t, tasks[0]})
	}
	return accepted
}

// judgeDelegations repeats every request first, so that a repeat that spends is caught too.
func (s *soak) judgeDelegations(stored storedTasks) {
	for _, d := range s.delegations {
		if again := s.delegate(s.Ctx, d.request); again != d.result {
			s.breach("repeated request got another result", "%+v, then %+v", d.result, again)
		}
	}
	sends := map[string]int{}
	for _, d := range s.Hub.Delegations.All() {
		sends[d.Message]++
	}
	for _, d := range s.delegations {
		name, excused := d.request.Message, len(s.strikesBetween(d.began, d.ended, closesHub)) > 0
		switch reason := d.result.reason; {
		case sends[name] > 1 || len(stored.takeRequest(name)) != 1:
			s.breach("delegation sent or recorded twice", "%s was sent %d times", name, sends[name])
		case reason == "" && sends[name] == 1 && d.result.response == answerTo(name):
		case reason == "OUTCOME_UNKNOWN" && excused, reason == "HUB_UNAVAILABLE" && excused && sends[name] == 0:
			s.tally["delegations that ended as "+reason]++
		case reason == "JOURNAL_FAILED" && sends[name] == 0 && len(s.strikesBetween(d.began, d.ended, failsWrites)) > 0:
			s.tally["delegations that ended as "+reason]++
		default:
			s.breach("wrong delegation result", "%s at %s, sent %d times: %+v", name, d.began.Format(clock), sends[name], d.result)
		}
	}
}

// strikesBetween lists the faults with a kind of harm that lasted into a span.
func (s *soak) strikesBetween(from, to time.Time, kind harm) []strike {
	return slices.DeleteFunc(slices.Clone(s.strikes), func(f strike) bool {
		return f.harm&kind == 0 || f.ended.Before(from) || f.began.After(to)
	})
}

// livesBetween lists the processes that can have acted in a span.
func (s *soak) livesBetween(from, to time.Time) (lives []life) {
	for i, l := range s.lives {
		if !l.began.After(to) && (i+1 == len(s.lives) || s.lives[i+1].began.After(from)) {
			lives = append(lives, l)
		}
	}
	return lives
}

func (l life) isRevoked() bool { return l.revoked }
