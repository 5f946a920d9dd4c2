package relay

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
	"github.com/sideclaw/sideclaw/internal/wire"
)

const (
	nothingToAdd    = "I have nothing to add this turn."
	maxHistoryBytes = 128 << 10
	maxRoleBytes    = 32 << 10
	// turnRecheck paces the wait for a post that may or may not have ended a turn.
	turnRecheck = 50 * time.Millisecond
)

// onTurn takes a flow turn or a synthesis. Neither has an id, so a turn is known by its history.
func (c *channel) onTurn(in frame) {
	flowID, kind := canonical(string(in.FlowID)), task.FlowTurn
	if in.Type == "synthesis_request" {
		kind = task.Synthesis
	}
	if flowID != "" && !usable(flowID) {
		return
	}
	t := c.task(kind, flowID)
	identity := []string{c.account.stateName(), c.id, flowID, string(kind)}
	var history []string
	for _, m := range in.RecentMessages {
		history = append(history, m.line(maxPostBytes))
		identity = append(identity, m.Sender(), string(m.CreatedAt), string(m.Content))
		if m.time().After(t.Address.After) {
			t.Address.After = m.time()
		}
	}
	t.Input = task.Input{
		Text: text.Shorten(string(cmp.Or(in.Topic, "(the flow has no topic)")), maxRoleBytes),
		Context: append(c.talk(false),
			task.Section{Label: "your role in this flow, as its starter set it", Text: text.Shorten(string(in.RolePrompt), maxRoleBytes)},
			task.Section{Label: "the flow's context", Text: text.Shorten(string(in.ContextPrompt), maxRoleBytes)},
			task.Section{Label: "the flow so far", Text: strings.Join(newest(history, maxHistoryBytes), "\n")},
		),
	}
	if len(history) == 0 {
		c.takeBareTurn(t, false)
		return
	}
	// If a post was refused, the same history can come round again as a new turn.
	for t.Key = "turn:" + text.Digest(identity...); ; t.Key = "turn:" + text.Digest(t.Key) {
		if earlier, duplicate := c.accept(t); !duplicate || earlier.Delivery != task.Dropped {
			return
		}
	}
}

// takeBareTurn takes a turn that came without a history, unless it repeats the one in hand.
func (c *channel) takeBareTurn(t task.Task, doubtful bool) {
	a := c.account
	lane := a.inbox.Lane(t.Network, t.Address.Lane)
	at := slices.IndexFunc(lane, func(open task.Task) bool { return open.Kind == t.Kind })
	switch {
	case at >= 0 && (!lane[at].State.IsOutcome() || t.Kind == task.Synthesis):
	case at >= 0:
		// The answer is on its way, so this is a repeat or already the next turn. The relay will know.
		c.after(turnRecheck, func() { c.takeBareTurn(t, true) })
	case !doubtful || a.mayBeOurTurn(t.Address):
		c.accept(t)
	}
}

func (a *Account) mayBeOurTurn(address task.Address) bool {
	var turn struct {
		Yours *bool `json:"yourTurn"`
	}
	err := a.call(a.lifetime, http.MethodGet, threadPath(address)+"/turn?agentId="+url.QueryEscape(a.identity()), nil, &turn)
	return err != nil || turn.Yours == nil || *turn.Yours
}

// flowPost is the one post that ends a turn, whatever became of the run.
func flowPost(t task.Task) string {
	if t.State != task.Completed || wire.Blank(t.Answer) {
		return nothingToAdd
	}
	return text.Shorten(t.Answer, maxPostBytes)
}
