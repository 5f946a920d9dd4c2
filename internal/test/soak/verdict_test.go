//go:build e2e && linux

package soak

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

const clock = "15:04:05.000"

// journal holds sideclaw's tasks by name, oldest first. It says what was accepted; all else is judged from the peers' side.
type journal map[string][]*pb.Task

func (s *soak) judge() {
	s.renewPatience()
	stored := s.readJournal()
	turns := slices.Concat(s.judgeHub(stored), s.mentions)
	for _, f := range s.flows {
		turns = append(turns, f.own...)
		s.judgeFlow(f, stored)
	}
	s.judgeRuns(turns)
	s.judgeChannels(stored)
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

func (s *soak) readJournal() journal {
	stored := journal{}
	for request := (&pb.ListTasksRequest{PageSize: 500}); ; {
		page := rig.Must(s.Tasks().ListTasks(s.Ctx, request))(s.T)
		for _, t := range page.Tasks {
			stored[nameIn(t.Text)] = slices.Insert(stored[nameIn(t.Text)], 0, t)
			s.tally["tasks in the journal"]++
			s.tally["tasks of kind "+t.Kind]++
		}
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			return stored
		}
	}
}

// take removes a name's tasks, so that those left over at the end are the ones that nobody sent.
func (j journal) take(name string) []*pb.Task {
	defer delete(j, name)
	return j[name]
}

func (s *soak) expectDelivered(stored journal, name string, count int) {
	tasks := stored.take(name)
	if len(tasks) != count || slices.ContainsFunc(tasks, func(t *pb.Task) bool { return t.State != "completed" || t.Delivery != "delivered" }) {
		s.breach("wrong record", "%s should have %d delivered tasks: %v", name, count, tasks)
	}
}

// judgeRuns checks that the model ran once for each turn, in order, as the right agent, in its conversation's own session.
func (s *soak) judgeRuns(turns []turn) {
	place := map[string]int{}
	for i, t := range turns {
		place[t.name] = i
	}
	started, latest, sessions, conversations := map[string]*sandbox.Run{}, map[string]int{}, map[string]string{}, map[string]string{}
	for _, run := range s.Gateway.Runs.All() {
		name, when := turnOf(run.Message), run.StartedAt.Format(clock)
		at, accepted := place[name]
		if !accepted {
			s.breach("run of a turn that was not accepted", "%s at %s", name, when)
			continue
		}
		t, first := turns[at], started[name]
		switch {
		case first == nil:
			started[name] = run
		case run.Resumes == first.ID:
			s.tally["runs that the gateway resumed"]++
		default:
			s.breach("run twice", "%s as %s at %s and as %s at %s", name, first.ID, first.StartedAt.Format(clock), run.ID, when)
		}
		if before := latest[t.conversation]; before > at {
			s.breach("run out of order", "%s at %s, after %s", name, when, turns[before].name)
		}
		latest[t.conversation] = at
		if sessions[t.conversation] == "" && conversations[run.SessionKey] == "" {
			sessions[t.conversation], conversations[run.SessionKey] = run.SessionKey, t.conversation
		}
		if sessions[t.conversation] != run.SessionKey || t.guest != (run.AgentID == "guest") {
			s.breach("wrong session or agent", "%+v ran in %s", t, run.SessionKey)
		}
	}
	for _, t := range turns {
		if started[t.name] == nil {
			s.breach("never run", "%s", t.name)
		}
	}
}

// ownPosts returns the agent's posts outside flows by name, and each channel's names in order of posting.
func (s *soak) ownPosts() (parts map[string][]sandbox.Message, order map[string][]string) {
	parts, order = map[string][]sandbox.Message{}, map[string][]string{}
	for _, channel := range s.channels {
		for _, m := range channel.Messages.All() {
			if name := nameIn(m.Content); m.AgentID == s.Agent.UUID && m.FlowID == "" {
				parts[name], order[channel.ID] = append(parts[name], m), append(order[channel.ID], name)
			}
		}
	}
	return parts, order
}

func (s *soak) mentionsAnswered() bool {
	parts, _ := s.ownPosts()
	return !slices.ContainsFunc(s.mentions, func(t turn) bool { return parts[t.name] == nil })
}

// judgeChannels checks that each answer and each API post is there once, whole, and that answers keep their mentions' order.
func (s *soak) judgeChannels(stored journal) {
	parts, order := s.ownPosts()
	accepted := map[string]string{}
	for name, tasks := range stored {
		accepted[name] = fmt.Sprintf("%s (task %s, accepted %s)", name, tasks[0].Id, tasks[0].CreateTime.AsTime().Local().Format(clock))
	}
	expect := func(name, channelID string) (firstID string) {
		s.expectDelivered(stored, name, 1)
		// A long text is split at white space, which the split may drop.
		rest := answerTo(name)
		var seen []string
		whole := true
		for _, m := range parts[name] {
			var fits bool
			rest, fits = strings.CutPrefix(strings.TrimSpace(rest), strings.TrimSpace(m.Content))
			whole = whole && fits && m.ChannelID == channelID
			seen = append(seen, fmt.Sprintf("%s %d bytes %.30q", m.CreatedAt.Format(clock), len(m.Content), m.Content))
		}
		defer delete(parts, name)
		if !whole || rest != "" {
			s.breach("post missing, doubled or wrong", "%s of %d bytes was posted as %v", name, len(answerTo(name)), seen)
			return ""
		}
		return parts[name][0].ID
	}
	place := map[string]int{}
	for i, t := range s.mentions {
		place[t.name] = i + 1
		expect(t.name, t.conversation)
	}
	for _, p := range s.posts {
		again := s.post(s.Ctx, p.request)
		if id := expect(p.request.RequestId, p.request.ChannelId); id != p.messageID || id != again {
			s.breach("wrong message id", "%s is stored as %q; the calls gave %q and %q", p.request.RequestId, id, p.messageID, again)
		}
	}
	for name := range parts {
		s.breach("post that nobody asked for", "%+v", parts[name])
	}
	after, _ := s.ownPosts()
	for _, p := range s.posts {
		if name := p.request.RequestId; len(after[name]) != count(order[p.request.ChannelId], name) {
			s.breach("repeated request posted again", "%s", name)
		}
	}
	for _, names := range order {
		names = slices.DeleteFunc(names, func(name string) bool { return place[name] == 0 })
		for i := 1; i < len(names); i++ {
			if place[names[i]] < place[names[i-1]] {
				s.breach("answer out of order", "%s was posted after %s", accepted[names[i]], accepted[names[i-1]])
			}
		}
	}
}

func count(names []string, name string) (n int) {
	for _, other := range names {
		if other == name {
			n++
		}
	}
	return n
}

func (s *soak) judgeFlow(f *flow, stored journal) {
	s.expectDelivered(stored, f.name, len(f.own))
	var got, want []string
	for _, m := range f.Messages.All() {
		got = append(got, m.Content)
	}
	for step := range f.posts {
		want = append(want, answerTo(flowStep(f.name, step)))
	}
	if !slices.Equal(got, want) {
		s.breach("wrong flow", "%s has %.30q", f.name, got)
	}
}

// judgeDelegations repeats every request first, so that a repeat that spends is caught too.
func (s *soak) judgeDelegations(stored journal) {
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
		case sends[name] > 1 || len(stored.take(name)) != 1:
			s.breach("delegation sent or recorded twice", "%s was sent %d times", name, sends[name])
		case reason == "" && sends[name] == 1 && d.result.response == answerTo(name):
		case reason == "outcome_unknown" && excused, reason == "hub_unavailable" && excused && sends[name] == 0:
			s.tally["delegations that ended as "+reason]++
		default:
			s.breach("wrong delegation result", "%s at %s, sent %d times: %+v", name, d.began.Format(clock), sends[name], d.result)
		}
	}
}

// strikesBetween lists the faults of at least some harm that lasted into a span.
func (s *soak) strikesBetween(from, to time.Time, least harm) []strike {
	return slices.DeleteFunc(slices.Clone(s.strikes), func(f strike) bool { return f.harm < least || f.ended.Before(from) || f.began.After(to) })
}
