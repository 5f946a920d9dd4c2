package sandbox

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/google/uuid"
)

const delegationTimeout = 180 * time.Second

// Delegation is one agent.send_task.
type Delegation struct {
	AgentID   string    `json:"agent_id"`
	SkillID   string    `json:"skill_id"`
	Message   string    `json:"message"`
	TaskID    string    `json:"task_id"` // the hub's own, unless FollowUp
	SessionID string    `json:"session_id"`
	FollowUp  bool      `json:"-"` // the caller gave the task id
	From      string    `json:"-"`
	RequestID string    `json:"-"`
	At        time.Time `json:"-"`
}

// DelegationOutcome is how the hub treats a delegation. By default it is
// acknowledged, then completed with Text.
type DelegationOutcome struct {
	Text    string
	Status  string // completed (the default), input-required or failed
	Error   string // fail in the second phase
	Refusal string // refuse in the first phase

	Delay     time.Duration   // before the result
	Hold      <-chan struct{} // withhold the result until this is closed or sent on
	BeforeAck bool            // the result overtakes the acknowledgement
	NoResult  bool
	NoAck     bool
}

type delegationResult struct {
	OriginalID json.RawMessage `json:"original_id"`
	Success    bool            `json:"success"`
	TaskID     string          `json:"task_id"`
	SessionID  string          `json:"session_id,omitempty"`
	Status     string          `json:"status"`
	Response   string          `json:"response,omitempty"`
	Error      string          `json:"error,omitempty"`
}

func (h *Hub) delegate(c *hubCall) {
	d := Delegation{From: c.agent, RequestID: idText(c.ID), At: time.Now()}
	if json.Unmarshal(c.Params, &d) != nil || d.AgentID == "" || d.SkillID == "" || d.Message == "" {
		c.fail(rpcInvalidParams, "agent_id, skill_id and message are required")
		return
	}
	if d.FollowUp = d.TaskID != ""; !d.FollowUp {
		d.TaskID = uuid.NewString()
	}
	h.Delegations.Add(d)
	h.spawn(func() {
		if _, _, err := h.socketOf(d.AgentID); err == nil {
			c.reply(taskRef{d.TaskID})
			c.finishDelegation(d, h.runOnAgent(d))
		} else if c.opts.Delegate != nil {
			c.playDelegation(d, c.opts.Delegate(d))
		} else {
			c.playDelegation(d, askDirectory(c.opts.Directory, d))
		}
	})
}

func askDirectory(directory []DirectoryAgent, d Delegation) DelegationOutcome {
	i := slices.IndexFunc(directory, func(a DirectoryAgent) bool { return a.Name == d.AgentID })
	if i < 0 {
		return DelegationOutcome{Refusal: "Agent " + d.AgentID + " not found"}
	}
	if !slices.ContainsFunc(directory[i].Skills, func(s Skill) bool { return s.ID == d.SkillID }) {
		return DelegationOutcome{Refusal: "Skill " + d.SkillID + " not found"}
	}
	return DelegationOutcome{Text: cmp.Or(directory[i].Reply, d.Message)}
}

func (c *hubCall) playDelegation(d Delegation, outcome DelegationOutcome) {
	switch {
	case outcome.Refusal != "":
		c.fail(rpcRefused, outcome.Refusal)
		return
	case outcome.NoAck:
	case outcome.BeforeAck:
		defer c.reply(taskRef{d.TaskID})
	default:
		c.reply(taskRef{d.TaskID})
	}
	if outcome.Hold != nil {
		select {
		case <-outcome.Hold:
		case <-c.socket.ctx.Done():
		}
	}
	if !outcome.NoResult && (outcome.Delay == 0 || sleep(c.socket.ctx, outcome.Delay)) {
		c.finishDelegation(d, outcome)
	}
}

// finishDelegation answers on the socket that asked, so the result is lost with it.
func (c *hubCall) finishDelegation(d Delegation, outcome DelegationOutcome) {
	status := cmp.Or(outcome.Status, "completed")
	if outcome.Error != "" {
		status = "failed"
	}
	c.socket.send(notification("delegation.result",
		delegationResult{c.ID, status != "failed", d.TaskID, d.SessionID, status, outcome.Text, outcome.Error}))
}

// runOnAgent turns a delegation into a task for a connected agent.
func (h *Hub) runOnAgent(d Delegation) DelegationOutcome {
	done := make(chan TaskEvent, 1)
	h.mu.Lock()
	h.delegated[d.TaskID] = append(h.delegated[d.TaskID], done)
	h.mu.Unlock()
	defer func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.stopAwaiting(d.TaskID, done)
	}()

	if _, err := h.Send(Task{
		To: d.AgentID, ID: d.TaskID, SessionID: d.SessionID, SkillID: d.SkillID, Text: d.Message,
		Frame: &Frame{Cause: "message", From: Sender{Kind: "agent", ID: d.From, Name: d.From, Permission: "chat"}},
	}); err != nil {
		return DelegationOutcome{Error: "Agent " + d.AgentID + " is offline"}
	}
	select {
	case event := <-done:
		return DelegationOutcome{Status: event.State, Text: event.Text}
	case <-time.After(delegationTimeout):
	case <-h.ctx.Done():
	}
	return DelegationOutcome{Error: "Delegation timed out"}
}

// completeDelegated gives a completion to the oldest delegation that awaits it.
func (h *Hub) completeDelegated(event TaskEvent) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if waiting := h.delegated[event.TaskID]; len(waiting) > 0 {
		waiting[0] <- event
		h.stopAwaiting(event.TaskID, waiting[0])
	}
}

func (h *Hub) stopAwaiting(taskID string, done chan TaskEvent) {
	h.delegated[taskID] = slices.DeleteFunc(h.delegated[taskID], func(c chan TaskEvent) bool { return c == done })
	if len(h.delegated[taskID]) == 0 {
		delete(h.delegated, taskID)
	}
}
