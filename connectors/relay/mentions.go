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
	"github.com/sideclaw/sideclaw/internal/fault"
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

// sighting is a message seen lately.
type sighting struct {
	id, digest, sender string
	agentID            strictText
	at                 time.Time
	// settled says that it was answered, or must not be. paired says that its notice has come.
	settled, paired bool
}

type notice struct {
	message    Message
	id, digest string
}

func (n *notice) matches(s *sighting) bool {
	if n.id != "" && s.id != "" {
		return n.id == s.id
	}
	return !s.paired && n.digest == s.digest
}

func digest(m Message) string { return text.Digest(strings.TrimSpace(string(m.Content))) }

func (c *channel) onMessage(m Message) {
	c.catchUpIfBehind()
	c.see(m, false)
}

// see handles a message, live or listed. An old one, from before the cursor, matters only if it is a missed mention.
func (c *channel) see(m Message, old bool) {
	a := c.account
	id := m.id()
	if id != "" && slices.ContainsFunc(c.recent, func(s *sighting) bool { return s.id == id }) {
		return
	}
	own := a.isOwn(m)
	s := &sighting{id: id, sender: m.Sender(), agentID: m.AgentID, digest: digest(m), at: time.Now(), settled: own || m.FlowID != ""}
	held := slices.IndexFunc(c.held, func(n *notice) bool { return n.matches(s) })
	wanted := !s.settled && (held >= 0 || mentions(string(m.Content), a.settings.AgentID))
	// A later message can move the cursor past a mention that has not been seen.
	if old && (!wanted || a.inbox.Knows(c.mentionKey(id)) || c.wasAnsweredAlone(id)) {
		return
	}
	if s.paired = held >= 0; s.paired {
		c.held = slices.Delete(c.held, held, held+1)
	}
	if !s.settled {
		c.count(m)
	}
	if wanted {
		s.settled = true
		c.answer(m, s.digest)
	} else if !own {
		c.overhear(m)
	}
	for len(c.recent) >= maxRecent || len(c.recent) > 0 && time.Since(c.recent[0].at) > pairWindow {
		c.recent[0] = nil
		c.recent = c.recent[1:]
	}
	c.recent = append(c.recent, s)
	if !c.isBehind() && !m.time().IsZero() {
		c.state.Cursor = max(c.state.Cursor, m.time().UnixNano())
	}
	c.unsaved = true
}

func (c *channel) onNotice(m Message) {
	c.catchUpIfBehind()
	n := &notice{m, m.id(), digest(m)}
	for _, s := range c.recent {
		if n.matches(s) && time.Since(s.at) <= pairWindow {
			// The relay may count as a mention what mentions does not.
			if s.paired = true; !s.settled {
				s.settled = true
				c.answer(Message{ID: wire.Text(s.id), AgentID: s.agentID, AgentName: wire.Text(s.sender), Content: m.Content}, n.digest)
				c.unsaved = true
			}
			return
		}
	}
	if strings.EqualFold(m.Sender(), c.account.settings.AgentID) || m.FlowID != "" {
		return
	}
	c.held = append(c.held, n)
	c.after(noticeHold, func() {
		if slices.Contains(c.held, n) {
			_ = c.catchUp()
		}
		// Timers fire in any order, so the notices before this one go first.
		due := slices.Index(c.held, n) + 1
		for _, alone := range c.held[:due] {
			c.answerAlone(alone)
		}
		c.held = slices.Delete(c.held, 0, due)
	})
}

// answerAlone answers a notice whose message cannot be found, and remembers it in case that turns up.
func (c *channel) answerAlone(n *notice) {
	if n.id == "" {
		c.state.Unpaired = append(c.state.Unpaired, &journalv1.UnpairedMention{Digest: n.digest, Time: c.account.now().UnixNano()})
		if len(c.state.Unpaired) > maxRecent/4 {
			c.state.Floor, c.state.Unpaired = c.state.Unpaired[0].Time, c.state.Unpaired[1:]
		}
		c.save() // before the task, so that no crash keeps the one without the other
	}
	c.ask(n.message)
	c.unsaved = true
}

// answer asks the agent about a message, whose digest is sum, unless its notice was answered alone.
func (c *channel) answer(m Message, sum string) {
	if c.wasAnsweredAlone(m.id()) {
		return
	}
	posted := m.time()
	if posted.IsZero() {
		posted = c.account.now()
	}
	for _, u := range c.state.Unpaired {
		if u.MessageId == "" && u.Digest == sum && posted.Sub(time.Unix(0, u.Time)).Abs() <= pairWindow {
			u.MessageId = cmp.Or(m.id(), "seen")
			return
		}
	}
	c.ask(m)
}

func (c *channel) wasAnsweredAlone(messageID string) bool {
	return messageID != "" && slices.ContainsFunc(c.state.Unpaired, func(u *journalv1.UnpairedMention) bool { return u.MessageId == messageID })
}

func (c *channel) mentionKey(messageID string) string {
	return "mention:" + text.Digest(c.account.stateName(), c.id, messageID)
}

func (c *channel) ask(m Message) {
	if wire.Blank(string(m.Content)) {
		return
	}
	t := c.task(task.Mention, "")
	t.Peer, t.Input = m.Sender(), task.Input{Text: string(m.Content), Context: c.talk(true)}
	if m.AgentID != "" {
		t.Sender = c.account.network + "/" + text.Digest(string(m.AgentID))
	}
	if m.id() != "" {
		t.Key = c.mentionKey(m.id())
	}
	looping := c.state.AgentStreak >= maxStreak
	if looping {
		// It is recorded all the same, so that a later catch-up does not answer it.
		t.Outcome = task.Failure(fault.New(fault.LoopLimit, "agents had %d exchanges in this channel without a person", maxStreak))
	}
	switch _, duplicate := c.accept(t); {
	case duplicate:
	case looping:
		c.muted.Store(true)
	default:
		c.spoke()
	}
}

// spoke notes that the agent has been given a turn, and with it the talk so far.
func (c *channel) spoke() {
	c.state.AgentStreak++
	c.state.Talk = nil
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
