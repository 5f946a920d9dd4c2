package relay

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sideclaw/sideclaw/connectors/wire"
	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
)

const (
	nothingToAdd    = "I have nothing to add this turn."
	maxHistoryBytes = 128 << 10
	maxRoleBytes    = 32 << 10
	// turnRecheck paces the wait for a post that may or may not have ended a turn.
	turnRecheck = 50 * time.Millisecond
	// maxTurnRetry is the longest delay before a failing relay is asked again whose turn it is: about 25 s in all.
	maxTurnRetry = 16 * time.Second
)

// onTurnLocked takes a flow turn or a synthesis. Neither has an id, and an open one is
// pushed again on every reconnect, so a turn is known by the post that it follows.
func (c *channel) onTurnLocked(in frame) {
	switch flowID := string(in.FlowID); {
	case flowID != "" && !fitsPath(flowID):
	case len(in.RecentMessages) > 0 || flowID != "" && in.Type == "synthesis_request":
		c.takeTurnLocked(c.turnLocked(in))
	default:
		c.resolveTurnLocked(in, newBackOff())
	}
}

func (c *channel) turnLocked(in frame) task.Task {
	kind := task.FlowTurn
	if in.Type == "synthesis_request" {
		kind = task.Synthesis
	}
	to := &journalv1.RelayAddress{FlowId: canonical(string(in.FlowID)), Synthesis: kind == task.Synthesis && in.FlowID != ""}
	var history []string
	for _, m := range in.RecentMessages {
		history = append(history, m.line(maxPostBytes))
		if m.time().After(time.Unix(0, to.After)) {
			to.After = m.time().UnixNano()
		}
	}
	t := c.task(kind, to)
	t.Input = task.Input{
		Text: text.Shorten(string(cmp.Or(in.Topic, "(the flow has no topic)")), maxRoleBytes),
		Context: append(c.talkLocked(false),
			task.Section{Label: "your role in this flow, as its starter set it", Text: text.Shorten(string(in.RolePrompt), maxRoleBytes)},
			task.Section{Label: "the flow's context", Text: text.Shorten(string(in.ContextPrompt), maxRoleBytes)},
			task.Section{Label: "the flow so far", Text: strings.Join(newest(history, maxHistoryBytes), "\n")},
		),
	}
	follows := history
	switch {
	case to.Synthesis:
		follows = nil // a flow has only one
	case to.After != 0:
		follows = []string{strconv.FormatInt(to.After, 10), string(in.RecentMessages[len(history)-1].Content)}
	}
	t.Key = "turn:" + text.Digest(append([]string{c.account.stateName, c.id, to.FlowId, string(kind)}, follows...)...)
	return t
}

func (c *channel) takeTurnLocked(t task.Task) {
	// If a post was refused, the same place in the flow can come round again as a new turn.
	for {
		earlier, duplicate := c.acceptLocked(t)
		if !duplicate || earlier.Delivery != task.Dropped {
			return
		}
		t.Key = "turn:" + text.Digest(t.Key)
	}
}

// resolveTurnLocked takes a turn that came without a history: a flow's first, a stale
// repeat of that, or any turn of a relay that sends none.
func (c *channel) resolveTurnLocked(in frame, delays backoff.BackOff) {
	a, t := c.account, c.turnLocked(in)
	to := addressOf(t)
	again := func() { c.resolveTurnLocked(in, delays) }
	open := a.inbox.Lane(t.Network, t.Lane)
	// Without a flow id the lane is the channel's, and only a turn of this kind is the same.
	open = slices.DeleteFunc(open, func(other task.Summary) bool { return to.FlowId == "" && other.Kind != t.Kind })
	if len(open) > 0 {
		if !slices.ContainsFunc(open, func(other task.Summary) bool { return !other.State.IsOutcome() }) {
			// The answer is on its way, so this is a repeat or already the next turn.
			c.after(turnRecheck, c.retaining(in, again))
		}
		return
	}
	if to.FlowId != "" {
		if !a.inbox.Knows(t.Key) && !a.inbox.Knows(task.ConversationKey(t.Conversation)) {
			c.takeTurnLocked(t)
			return
		}
		now, err := a.whoseTurn(t)
		switch delay := delays.NextBackOff(); {
		case isTransient(err) && delay < maxTurnRetry:
			c.after(delay, c.retaining(in, again))
			return
		case now.Yours != nil && !*now.Yours, now.Remaining != nil && *now.Remaining == 0 && now.Used > 0:
			return // with no turn left, what is ours is the synthesis, which has a request of its own
		case len(now.History) > 0:
			in.RecentMessages = now.History
			c.takeTurnLocked(c.turnLocked(in))
			return
		}
	}
	t.Key = "" // nothing tells it from the last, and a missed turn would stall the flow
	c.acceptLocked(t)
}

type turnState struct {
	Yours     *bool              `json:"yourTurn"`
	Used      int                `json:"turnsUsed"`
	Remaining *int               `json:"turnsRemaining"`
	History   wire.List[Message] `json:"flowHistory"`
}

// whoseTurn asks by UUID and then by name, since a relay may hold a flow's participants either way.
func (a *Account) whoseTurn(t task.Task) (now turnState, err error) {
	for _, agent := range slices.Compact([]string{a.agentID(), a.settings.AgentID}) {
		var data []byte
		data, err = a.call(a.lifetime, http.MethodGet, threadPath(t)+"/turn?agentId="+url.QueryEscape(agent), nil)
		now = wire.Get[turnState](data)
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
