package relay

import (
	"strings"
	"time"
)

const (
	// maxStreak is how many exchanges agents may have before a person speaks.
	maxStreak = 12

	typeHuman strictText = "human"
	// typeUnstated marks a message from a flat frame, which is the same for a person and for an agent.
	typeUnstated strictText = "(unstated)"
)

// fromPerson needs both fields: an agent's post can lack an agentId, and its type is partly the poster's choice.
// Relays store no empty post, so a message without content was not read properly.
func (m Message) fromPerson() bool {
	return m.Content != "" && m.AgentID == "" && (m.MessageType == "" || m.MessageType == typeHuman)
}

// count keeps the streak. Every agent in a ring counts the whole ring's calls, so
// the limit holds for the channel, not for each member.
func (c *channel) count(m Message) {
	switch {
	case m.fromPerson():
		c.endStreak(0)
		return
	case c.lengthensStreak(m):
		c.state.AgentStreak = min(c.state.AgentStreak+1, maxStreak)
	}
	if m.MessageType == typeUnstated && c.unstatedSince.IsZero() {
		c.unstatedSince = c.account.now()
	}
	if c.state.AgentStreak >= maxStreak && !c.unstatedSince.IsZero() {
		c.recount(m)
	}
}

func (c *channel) lengthensStreak(m Message) bool {
	return c.account.settings.JoinUnasked || strings.Contains(string(m.Content), "@")
}

// endStreak notes that a person has posted, and how many exchanges agents have had since.
func (c *channel) endStreak(since int32) {
	c.state.AgentStreak = since
	c.unstatedSince = time.Time{}
	c.muted.Store(false)
}

// recount asks the listing whether a person wrote any of the messages, up to last, that
// were counted as an agent's for want of an author. If it does not say, the limit holds.
func (c *channel) recount(last Message) {
	a := c.account
	a.listings <- struct{}{}
	listed, err := a.listSince(a.lifetime, threadPath(address{channelID: c.id}), c.unstatedSince.Add(-pairWindow))
	<-a.listings
	if err != nil {
		a.log.Warn("cannot tell whether a person has posted", "channel", c.id, "error", err)
		return
	}
	personPosted, streak := false, int32(0)
	for _, m := range listed {
		switch {
		case m.FlowID != "":
		case m.fromPerson() && !a.isOwn(m):
			personPosted, streak = true, 0
		case a.isOwn(m) || c.lengthensStreak(m):
			streak++
		}
		if last.id() != "" && m.id() == last.id() {
			break
		}
	}
	c.unstatedSince = time.Time{}
	if personPosted && streak < maxStreak {
		c.endStreak(streak)
	}
}

// isOwn reports whether the agent posted a message itself.
func (a *Account) isOwn(m Message) bool {
	identity := a.identity()
	switch {
	case a.madeID(m.id()):
		return true
	case isUUID(string(m.AgentID)) && isUUID(identity):
		return canonical(string(m.AgentID)) == canonical(identity)
	}
	// A name proves nothing, so it counts only where there is no UUID to go by.
	hasOurName := strings.EqualFold(m.Sender(), a.settings.AgentID) || string(m.AgentID) == a.settings.AgentID
	return m.MessageType != typeHuman && hasOurName
}
