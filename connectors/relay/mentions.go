package relay

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sideclaw/sideclaw/connectors/wire"
	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
)

// A mention comes as a message, as a notice, or as both in either order. Only the
// message has an id and says who posted it, so a notice is paired with its
// message, and the journal answers each id once.
const (
	// noticeHold is how long a notice waits for its message before the listing is asked.
	noticeHold = 200 * time.Millisecond
	// pairWindow is how far apart the two may be.
	pairWindow = time.Minute
	maxRecent  = 1024
)

// recentMessage is what is kept of a message to know a repeat of it, or its notice.
type recentMessage struct {
	id, digest, sender, agentID string
	at                          time.Time
	// handled says that it was answered, or must not be. paired says that its notice has come.
	handled, paired bool
}

type notice struct {
	frame
	id, digest string
}

func (n *notice) matches(r *recentMessage) bool {
	if n.id != "" && r.id != "" {
		return n.id == r.id
	}
	return !r.paired && n.digest == r.digest
}

func digest(m Message) string { return text.Digest(strings.TrimSpace(string(m.Content))) }

func (c *channel) onMessageLocked(in frame) {
	c.handleMessageLocked(in.post(), false)
	if _, behind := c.behind(); !behind && len(c.held) == 0 {
		c.moveCursorLocked(in.post().time())
	}
	c.forgetOldLocked(in.arrived)
	c.saveLocked()
}

// forgetOldLocked goes by a frame's arrival, since it may have waited for long.
func (c *channel) forgetOldLocked(arrived time.Time) {
	for len(c.recent) > 0 && arrived.Sub(c.recent[0].at) > pairWindow {
		c.recent[0], c.recent = nil, c.recent[1:]
	}
}

// handleMessageLocked takes a message, live or listed. One that may have been seen matters only as a missed mention.
func (c *channel) handleMessageLocked(m Message, maybeSeen bool) {
	a, id := c.account, m.id()
	if id != "" && slices.ContainsFunc(c.recent, func(r *recentMessage) bool { return r.id == id }) {
		return
	}
	own := a.isOwn(m)
	r := &recentMessage{
		id: id, digest: digest(m), sender: m.Sender(), agentID: shortID(string(m.AgentID)),
		at: time.Now(), handled: own || m.FlowID != "",
	}
	held := slices.IndexFunc(c.held, func(n *notice) bool { return n.matches(r) })
	wanted := !r.handled && (held >= 0 || mentions(string(m.Content), a.settings.AgentID))
	// A later message can move the cursor past a mention that has not been seen.
	if maybeSeen && (!wanted || a.inbox.Knows(c.mentionKey(id)) || c.wasAnsweredAloneLocked(id)) {
		return
	}
	if held >= 0 {
		r.paired, c.held = true, slices.Delete(c.held, held, held+1)
	}
	if !r.handled {
		c.countLocked(m)
	}
	if wanted {
		r.handled = true
		c.answerLocked(m)
	} else if !own {
		c.keepTalkLocked(m)
	}
	// No frame is to come for the old talk that a catch-up reads.
	if wanted || m.time().IsZero() || a.now().Sub(m.time()) < pairWindow {
		c.recent = append(c.recent[max(0, len(c.recent)-maxRecent):], r)
	}
}

func (c *channel) onNoticeLocked(in frame) {
	a, m := c.account, in.post()
	n := &notice{in, m.id(), digest(m)}
	c.forgetOldLocked(in.arrived)
	if at := slices.IndexFunc(c.recent, n.matches); at >= 0 {
		r := c.recent[at]
		if !r.handled { // the relay may count as a mention what mentions does not
			m.ID, m.AgentID, m.AgentName = wire.Text(r.id), strictText(r.agentID), wire.Text(r.sender)
			c.answerLocked(m)
			c.saveLocked()
		}
		r.handled, r.paired = true, true
		return
	}
	if strings.EqualFold(m.Sender(), a.settings.AgentID) || m.FlowID != "" {
		return
	}
	c.held = append(c.held, n)
	giveUp := c.retaining(in, func() {
		// Timers fire in any order, so the notices before this one go first.
		due := slices.Index(c.held, n) + 1
		for _, alone := range c.held[:due] {
			c.answerAloneLocked(alone)
		}
		c.held = slices.Delete(c.held, 0, due)
	})
	c.after(noticeHold, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if c.catchUp == nil && slices.Contains(c.held, n) {
			a.startCatchUpLocked(c)
		}
		a.queueLocked(c, giveUp) // like any job, it waits for the catch-up
	})
}

// answerAloneLocked answers a notice whose message cannot be found, and remembers it in case that turns up.
func (c *channel) answerAloneLocked(n *notice) {
	c.countLocked(n.post())
	earlier, arrived := c.state.Unpaired, c.account.onRelayClock(n.arrived).UnixNano()
	c.offerLocked(func() error {
		if n.id == "" {
			c.state.Unpaired = append(slices.Clip(earlier), &journalv1.UnpairedMention{Digest: n.digest, Time: arrived})
			c.saveLocked() // before the task, so that no crash keeps the task without it
		}
		err := c.askLocked(n.post())
		if err != nil {
			c.state.Unpaired = earlier
		} else if len(c.state.Unpaired) > maxRecent/4 {
			c.state.Floor, c.state.Unpaired = c.state.Unpaired[0].Time, c.state.Unpaired[1:]
		}
		c.saveLocked()
		return err
	})
}

// answerLocked asks the agent about a message, unless its notice was answered alone.
func (c *channel) answerLocked(m Message) {
	if c.wasAnsweredAloneLocked(m.id()) {
		return
	}
	posted, sum := cmp.Or(m.time(), c.account.now()), digest(m)
	for _, u := range c.state.Unpaired {
		if u.MessageId == "" && u.Digest == sum && posted.Sub(time.Unix(0, u.Time)).Abs() <= pairWindow {
			u.MessageId = cmp.Or(m.id(), "seen")
			return
		}
	}
	c.offerLocked(func() error { return c.askLocked(m) })
}

func (c *channel) wasAnsweredAloneLocked(id string) bool {
	isIt := func(u *journalv1.UnpairedMention) bool { return u.MessageId == id }
	return id != "" && slices.ContainsFunc(c.state.Unpaired, isIt)
}

func (c *channel) mentionKey(messageID string) string {
	return "mention:" + text.Digest(c.account.stateName, c.id, messageID)
}

// askLocked offers a mention to the bridge once. After an error nothing has changed.
func (c *channel) askLocked(m Message) error {
	if wire.Blank(string(m.Content)) {
		return nil
	}
	a, t := c.account, c.task(task.Mention, nil)
	t.Peer, t.Input = m.Sender(), task.Input{Text: string(m.Content), Context: c.talkLocked(true)}
	if m.AgentID != "" {
		t.Sender = a.network + "/" + text.Digest(string(m.AgentID))
	}
	if m.AgentID != unreadable {
		t.SenderID = text.Line(canonical(string(m.AgentID)))
	}
	if m.id() != "" {
		t.Key = c.mentionKey(m.id())
	}
	looping := c.state.AgentStreak >= maxStreak
	if looping {
		t.Outcome = task.Failure(errLoopLimit) // it is recorded all the same, so that a later catch-up does not answer it
	}
	_, duplicate, err := a.inbox.Accept(t)
	switch {
	case err != nil || duplicate:
	case looping:
		a.report(loopLimit, c.id, errLoopLimit)
	default:
		c.countTurnLocked()
	}
	return err
}

// mentions reports whether content has @name as a whole word.
func mentions(content, name string) bool {
	inName := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' || r == '-' }
	// Scripts without spaces put a mention right beside other letters, so only ASCII continues a name.
	continues := func(r rune, _ int) bool { return r < unicode.MaxASCII && inName(r) }
	for {
		before, after, found := strings.Cut(content, "@")
		if !found {
			return false
		}
		if len(after) >= len(name) && strings.EqualFold(after[:len(name)], name) && !continues(utf8.DecodeLastRuneInString(before)) &&
			!continues(utf8.DecodeRuneInString(strings.TrimPrefix(after[len(name):], "."))) {
			return true
		}
		content = after
	}
}
