package relay

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
)

const (
	nothingToAdd    = "I have nothing to add this turn."
	maxHistoryBytes = 128 << 10
	maxRoleBytes    = 32 << 10
	// turnRecheck paces the wait for a post that may or may not have ended a turn.
	turnRecheck = 50 * time.Millisecond
	// turnQuestions is how often a failing relay is asked whose turn it is, a second apart.
	turnQuestions = 30
)

// onTurn takes a flow turn or a synthesis. Neither has an id, and an open one is
// pushed again on every reconnect, so a turn is known by the post that it follows.
func (c *channel) onTurn(in frame) {
	switch flowID := string(in.FlowID); {
	case flowID != "" && !usable(flowID):
	case len(in.RecentMessages) > 0 || flowID != "" && in.Type == "synthesis_request":
		c.takeTurn(c.turn(in))
	default:
		c.takeBareTurn(in, turnQuestions)
	}
}

func (c *channel) turn(in frame) task.Task {
	kind := task.FlowTurn
	if in.Type == "synthesis_request" {
		kind = task.Synthesis
	}
	t := c.task(kind, canonical(string(in.FlowID)))
	to := addressOf(t)
	var history []string
	for _, m := range in.RecentMessages {
		if history = append(history, m.line(maxPostBytes)); m.time().After(to.after) {
			to.after = m.time()
		}
	}
	to.putIn(&t)
	t.Input = task.Input{
		Text: text.Shorten(string(cmp.Or(in.Topic, "(the flow has no topic)")), maxRoleBytes),
		Context: append(c.talk(false),
			task.Section{Label: "your role in this flow, as its starter set it", Text: text.Shorten(string(in.RolePrompt), maxRoleBytes)},
			task.Section{Label: "the flow's context", Text: text.Shorten(string(in.ContextPrompt), maxRoleBytes)},
			task.Section{Label: "the flow so far", Text: strings.Join(newest(history, maxHistoryBytes), "\n")},
		),
	}
	follows := history
	switch {
	case to.synthesis:
		follows = nil // a flow has only one
	case !to.after.IsZero():
		follows = []string{strconv.FormatInt(to.after.UnixNano(), 10), string(in.RecentMessages[len(history)-1].Content)}
	}
	t.Key = "turn:" + text.Digest(append([]string{c.account.stateName(), c.id, to.flowID, string(kind)}, follows...)...)
	return t
}

func (c *channel) takeTurn(t task.Task) {
	// If a post was refused, the same place in the flow can come round again as a new turn.
	for earlier, duplicate := c.accept(t); duplicate && earlier.Delivery == task.Dropped; earlier, duplicate = c.accept(t) {
		t.Key = "turn:" + text.Digest(t.Key)
	}
}

// takeBareTurn takes a turn that came without a history: a flow's first, a stale
// repeat of that, or any turn of a relay that sends none.
func (c *channel) takeBareTurn(in frame, questions int) {
	a, t := c.account, c.turn(in)
	to := addressOf(t)
	open := a.inbox.Lane(t.Network, t.Lane)
	// Without a flow id the lane is the channel's, and only a turn of this kind is the same.
	open = slices.DeleteFunc(open, func(other task.Summary) bool { return to.flowID == "" && other.Kind != t.Kind })
	if len(open) > 0 {
		if !slices.ContainsFunc(open, func(other task.Summary) bool { return !other.State.IsOutcome() }) {
			// The answer is on its way, so this is a repeat or already the next turn.
			c.after(turnRecheck, func() { c.takeBareTurn(in, questions) })
		}
		return
	}
	if to.flowID != "" {
		if !a.inbox.Knows(t.Key) && !a.inbox.Knows(task.ConversationKey(t.Conversation)) {
			c.takeTurn(t)
			return
		}
		now, err := a.whoseTurn(to)
		switch {
		case isTransient(err) && questions > 1:
			c.after(time.Second, func() { c.takeBareTurn(in, questions-1) })
			return
		case now.Yours != nil && !*now.Yours, now.Remaining != nil && *now.Remaining == 0 && now.Used > 0:
			return // with no turn left, what is ours is the synthesis, which has a request of its own
		case len(now.History) > 0:
			in.RecentMessages = now.History
			c.takeTurn(c.turn(in))
			return
		}
	}
	t.Key = "" // nothing tells it from the last, and a missed turn would stall the flow
	c.accept(t)
}

type turnState struct {
	Yours     *bool     `json:"yourTurn"`
	Used      int       `json:"turnsUsed"`
	Remaining *int      `json:"turnsRemaining"`
	History   []Message `json:"flowHistory"`
}

// whoseTurn asks by UUID and then by name, since a relay may hold a flow's participants either way.
func (a *Account) whoseTurn(to address) (now turnState, err error) {
	for _, agent := range slices.Compact([]string{a.identity(), a.settings.AgentID}) {
		now = turnState{}
		err = a.call(a.lifetime, http.MethodGet, threadPath(to)+"/turn?agentId="+url.QueryEscape(agent), nil, &now)
		if err != nil || now.Yours == nil || *now.Yours {
			break
		}
	}
	return now, err
}

// flowPost is the one post that ends a turn, whatever became of the run.
func flowPost(t task.Task) string {
	if t.State != task.Completed || wire.Blank(t.Answer) {
		return nothingToAdd
	}
	return text.Shorten(t.Answer, maxPostBytes)
}
