package relay

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/internal/fault"
)

const (
	// maxStreak is how many exchanges agents may have before a person speaks.
	maxStreak = 12

	typeHuman strictText = "human"
	// typeUnstated marks a message from a flat frame, which is the same for a person and for an agent.
	typeUnstated strictText = "(unstated)"
)

var errLoopLimit = fault.New(fault.LoopLimit, "agents had %d exchanges in the channel without a person", maxStreak)

// fromPerson needs both fields: an agent's post can lack an agentId, and its type is partly the poster's choice.
// Relays store no empty post, so a message without content was not read properly.
func (m Message) fromPerson() bool {
	return m.Content != "" && m.AgentID == "" && (m.MessageType == "" || m.MessageType == typeHuman)
}

// countLocked keeps the streak. Every agent in a ring counts the whole ring's calls, so
// the limit holds for the channel, not for each member.
func (c *channel) countLocked(m Message) {
	switch {
	case m.fromPerson():
		c.restartStreakLocked(0)
	case c.lengthensStreak(m):
		c.state.AgentStreak = min(c.state.AgentStreak+1, maxStreak)
	}
	if m.MessageType == typeUnstated {
		c.state.UnstatedSince = cmp.Or(c.state.UnstatedSince, c.account.now().UnixNano())
	}
	if c.state.AgentStreak >= maxStreak && c.state.UnstatedSince != 0 {
		c.recountLocked(m)
	}
}

// countTurnLocked notes that the agent has been given a turn, and with it the talk so far.
func (c *channel) countTurnLocked() {
	c.state.AgentStreak++
	c.state.Talk = nil
}

func (c *channel) lengthensStreak(m Message) bool {
	return c.account.settings.JoinUnasked || strings.Contains(string(m.Content), "@")
}

// restartStreakLocked notes that a person has posted, and how many exchanges agents have had since.
func (c *channel) restartStreakLocked(since int32) {
	c.state.AgentStreak, c.state.UnstatedSince = since, 0
	c.account.report(loopLimit, c.id, nil)
}

// recountLocked asks the listing whether a person wrote any of the messages, up to last, that were counted
// as an agent's for want of an author. If it does not say, last is a person's if no agent has its sender's name.
func (c *channel) recountLocked(last Message) {
	a := c.account
	ctx, cancel := context.WithTimeout(a.lifetime, a.maxWait)
	defer cancel()
	streak, listed := int32(maxStreak), false
	since := time.Unix(0, c.state.UnstatedSince).Add(-pairWindow)
	_, err := a.listSince(ctx, a.lookups, channelPath(c.id), since, func(m Message) {
		switch {
		case m.FlowID != "", listed && last.id() != "":
		case m.fromPerson() && !a.isOwn(m):
			streak = 0
		case a.isOwn(m) || c.lengthensStreak(m):
			streak++
		}
		listed = listed || m.id() == last.id() || last.id() == "" && m.Content == last.Content
	})
	switch {
	case err == nil && listed && streak < maxStreak:
		c.restartStreakLocked(streak)
	case err == nil && listed:
		c.state.UnstatedSince = 0
	case last.MessageType == typeUnstated && fitsPath(last.Sender()) && !isUUID(last.Sender()):
		ctx, cancel := context.WithTimeout(a.lifetime, a.maxWait)
		defer cancel()
		if _, err := a.call(ctx, http.MethodGet, agentPath(last.Sender()), nil); isAbsent(err) {
			c.restartStreakLocked(0)
		}
	}
}

// isOwn reports whether the agent posted a message itself.
func (a *Account) isOwn(m Message) bool {
	own := a.agentID()
	switch {
	case a.madeID(m.id()):
		return true
	case isUUID(string(m.AgentID)) && isUUID(own):
		return canonical(string(m.AgentID)) == canonical(own)
	}
	// A name proves nothing, so it counts only where there is no UUID to go by.
	hasOurName := strings.EqualFold(m.Sender(), a.settings.AgentID) || string(m.AgentID) == a.settings.AgentID
	return m.MessageType != typeHuman && hasOurName
}
