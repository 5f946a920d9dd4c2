//go:build e2e && linux

package soak

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/sandbox"
)

// apologies are what a mention gets in place of an answer, by its state. They name no turn.
var apologies = map[string]string{
	"canceled": "This request was canceled.",
	"failed":   "The agent could not answer this request.",
}

// apology is a text in a channel.
type apology struct{ channelID, text string }

// ownPosts is what the agent posted outside flows.
type ownPosts struct {
	parts map[string][]sandbox.Message // by name
	// order has each channel's names in order of posting.
	order     map[string][]string
	apologies map[apology]int
}

func (s *soak) ownPosts() ownPosts {
	posts := ownPosts{map[string][]sandbox.Message{}, map[string][]string{}, map[apology]int{}}
	for _, channel := range s.channels {
		for _, m := range channel.Messages.All() {
			switch name := nameIn(m.Content); {
			case m.AgentID != s.Agent.UUID || m.FlowID != "":
			case m.Content == apologies["canceled"] || m.Content == apologies["failed"]:
				posts.apologies[apology{channel.ID, m.Content}]++
			default:
				posts.parts[name] = append(posts.parts[name], m)
				posts.order[channel.ID] = append(posts.order[channel.ID], name)
			}
		}
	}
	return posts
}

// mentionsRecorded reports whether sideclaw has taken up every mention.
func (s *soak) mentionsRecorded() bool {
	posts := s.ownPosts()
	var stored storedTasks
	for ; s.recordedMentions < len(s.mentions); s.recordedMentions++ {
		name := s.mentions[s.recordedMentions].name
		if posts.parts[name] != nil {
			continue
		}
		if stored == nil {
			stored = s.readJournal("mention")
		}
		if stored[name] == nil {
			return false
		}
	}
	return true
}

// judgeChannels checks that each answer and each API post is there once, whole, and that answers keep their
// mentions' order. It returns the mentions.
func (s *soak) judgeChannels(stored storedTasks) (accepted []acceptedTurn) {
	posts := s.ownPosts()
	least, most := map[apology]int{}, map[apology]int{}
	place := map[string]int{}
	for i, t := range s.mentions {
		place[t.name] = i + 1
		tasks := stored.take(t.name)
		if len(tasks) != 1 {
			s.breach("wrong record", "%s should have one task: %v", t.name, tasks)
			continue
		}
		accepted = append(accepted, acceptedTurn{t, tasks[0]})
		s.judgePost(posts, tasks[0], t.conversation)
		owed := apology{t.conversation, apologies[tasks[0].State]}
		if owed.text != "" && tasks[0].Delivery != "dropped" {
			most[owed]++
		}
		if owed.text != "" && tasks[0].Delivery == "delivered" {
			least[owed]++
		}
	}
	for _, channel := range s.channels {
		for _, text := range apologies {
			key := apology{channel.ID, text}
			s.judgeApologies(key, posts.apologies[key], least[key], most[key])
		}
	}
	s.judgeAPIPosts(posts, stored)
	for name := range posts.parts {
		s.breach("post that nobody asked for", "%+v", posts.parts[name])
	}
	for _, names := range posts.order {
		names = slices.DeleteFunc(names, func(name string) bool { return place[name] == 0 })
		for i := 1; i < len(names); i++ {
			if place[names[i]] < place[names[i-1]] {
				s.breach("answer out of order", "%s was posted after %s", names[i], names[i-1])
			}
		}
	}
	return accepted
}

func (s *soak) judgeApologies(key apology, posted, least, most int) {
	switch {
	case posted > most:
		s.breach("two outcomes", "%+v was posted %d times, for %d mentions that ended so", key, posted, most)
	case posted < least && s.ignoresClientIDs:
		// With no id of its own to look for, an apology in doubt can be taken for an equal one in the listing.
		s.tally["apologies taken for an equal one"] += least - posted
	case posted < least:
		s.breach("apology missing", "%+v was posted %d times, for %d mentions that ended so", key, posted, least)
	}
}

// judgePost holds the posts under a task's name against its record, removes them, and returns the first one's id.
func (s *soak) judgePost(posts ownPosts, t *pb.Task, channelID string) (firstID string) {
	name := nameIn(t.Text)
	parts := posts.parts[name]
	delete(posts.parts, name)
	// A long text is split at white space, which the split may drop.
	rest, right := answerTo(name), true
	var seen []string
	for _, m := range parts {
		var fits bool
		rest, fits = strings.CutPrefix(strings.TrimSpace(rest), strings.TrimSpace(m.Content))
		right = right && fits && m.ChannelID == channelID
		seen = append(seen, fmt.Sprintf("%s %d bytes %.30q", m.CreatedAt.Format(clock), len(m.Content), m.Content))
	}
	refusedPost := t.Kind == "post" && t.Reason == "JOURNAL_FAILED"
	switch {
	case t.Delivery != "delivered" && !s.wasWithdrawn(t) && !refusedPost:
		s.breach("not delivered", "%v", t)
	case t.Delivery == "dropped" && len(parts) > 0:
		s.breach("withdrawn and sent all the same", "%s was posted as %v: %v", name, seen, t)
	case (refusedPost || t.Kind == "mention" && t.State != "completed") && len(parts) > 0:
		s.breach("two outcomes", "%s was posted as %v: %v", name, seen, t)
	case !right || rest != "" && t.State == "completed" && t.Delivery == "delivered":
		s.breach("post missing, doubled or wrong", "%s of %d bytes was posted as %v", name, len(answerTo(name)), seen)
	case t.Delivery == "delivered" && len(parts) > 0:
		return parts[0].ID
	}
	return ""
}

// judgeAPIPosts also repeats every request, which must give the same result and post nothing.
func (s *soak) judgeAPIPosts(posts ownPosts, stored storedTasks) {
	counts := map[string]int{}
	for _, p := range s.posts {
		name := p.request.RequestId
		counts[name] = len(posts.parts[name])
		tasks := stored.takeRequest(name)
		if len(tasks) != 1 {
			s.breach("wrong record", "%s should have one task: %v", name, tasks)
			continue
		}
		id := s.judgePost(posts, tasks[0], p.request.ChannelId)
		again, reason := s.post(s.Ctx, p.request)
		if id != p.messageID || id != again || reason != p.reason || reason != tasks[0].Reason {
			s.breach("wrong result of a post", "%s is stored as %q; the calls gave %q %s and %q %s: %v",
				name, id, p.messageID, p.reason, again, reason, tasks[0])
		}
		if reason != "" {
			s.tally["posts that ended as "+reason]++
		}
	}
	after := s.ownPosts()
	for name, count := range counts {
		if len(after.parts[name]) != count {
			s.breach("repeated request posted again", "%s", name)
		}
	}
}

// judgeFlow checks that each of the agent's turns made one post, and returns those turns.
func (s *soak) judgeFlow(f *flow, stored storedTasks) (accepted []acceptedTurn) {
	tasks := stored.take(f.name)
	if len(tasks) != len(f.own) || slices.ContainsFunc(tasks, func(t *pb.Task) bool { return t.Delivery != "delivered" }) {
		s.breach("wrong record", "%s should have %d delivered tasks: %v", f.name, len(f.own), tasks)
		return nil
	}
	failed := map[string]bool{}
	for i, t := range f.own {
		accepted = append(accepted, acceptedTurn{t, tasks[i]})
		failed[t.name] = tasks[i].State != "completed"
	}
	var got, want []string
	for _, m := range f.Messages.All() {
		got = append(got, m.Content)
	}
	for step := range f.posts {
		if name := flowStep(f.name, step); failed[name] {
			want = append(want, nothingToAdd)
		} else {
			want = append(want, answerTo(name))
		}
	}
	if !slices.Equal(got, want) {
		s.breach("wrong flow", "%s has %.30q", f.name, got)
	}
	return accepted
}
