package relay

import (
	"slices"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	maxTalkBytes = 16 << 10
	maxTalkLine  = 2 << 10
	// batchWait gathers a burst of talk into one turn.
	batchWait = 3 * time.Second
	flowMark  = "(in a flow) "
)

// keepTalkLocked keeps a message that is not for the agent as context for its next turn.
func (c *channel) keepTalkLocked(m Message) {
	if wire.Blank(string(m.Content)) {
		return
	}
	line := m.line(maxTalkLine)
	if m.FlowID != "" {
		line = flowMark + line
	} else if c.account.settings.JoinUnasked && !c.batching {
		c.batching = true
		c.after(batchWait, c.joinUnaskedLocked)
	}
	c.state.Talk = newest(append(c.state.Talk, line), maxTalkBytes)
}

// newest returns the last lines that fit into limit bytes.
func newest(lines []string, limit int) []string {
	for i, line := range slices.Backward(lines) {
		if limit -= len(line) + 1; limit < 0 {
			return lines[i+1:]
		}
	}
	return lines
}

// talkLocked is what was said since the agent's last turn. A flow brings its own history.
func (c *channel) talkLocked(withFlows bool) []task.Section {
	leftOut := func(line string) bool { return !withFlows && strings.HasPrefix(line, flowMark) }
	lines := slices.DeleteFunc(slices.Clone(c.state.Talk), leftOut)
	if len(lines) == 0 {
		return nil
	}
	return []task.Section{{Label: "what others said in the channel since you last spoke", Text: strings.Join(lines, "\n")}}
}

// joinUnaskedLocked offers the agent the talk that has gathered.
func (c *channel) joinUnaskedLocked() {
	t, talk := c.task(task.Talk, nil), c.talkLocked(false)
	if len(talk) > 0 && len(c.account.inbox.Lane(t.Network, t.Lane)) > 0 {
		c.after(batchWait, c.joinUnaskedLocked) // the batch grows while the agent is busy here
		return
	}
	c.batching = false
	switch {
	case len(talk) == 0:
	case c.state.AgentStreak >= maxStreak:
		c.account.report(loopLimit, c.id, errLoopLimit)
	default:
		t.Input.Text = talk[0].Text
		c.acceptLocked(t)
		c.countTurnLocked()
		c.saveLocked()
	}
}
