package hub

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// delegationTimeout lies between the hub's 180 s and the 200 s that skill scripts allow.
	delegationTimeout   = 190 * time.Second
	acknowledgementWait = time.Second
)

var (
	noResult     = task.Outcome{State: task.Unknown, Reason: fault.Timeout, Error: "no result came within " + delegationTimeout.String() + ", so the outcome is unknown"}
	errLinkEnded = fault.New(fault.OutcomeUnknown, "the link to the hub ended before the result came, so the outcome is unknown; it was not sent again")
)

func delegation(id string, t *task.Task) []byte {
	return request(id, "agent.send_task", struct {
		AgentID   string `json:"agent_id"`
		SkillID   string `json:"skill_id"`
		Message   string `json:"message"`
		TaskID    string `json:"task_id,omitempty"`
		SessionID string `json:"session_id,omitempty"`
	}{t.Peer, t.Skill, t.Input.Text, t.RemoteID, t.Conversation})
}

// CheckDelegation implements bridge.Delegator.
func (h *Hub) CheckDelegation(t *task.Task) error {
	// JSON at most sextuples a text, so a short one needs no trial encoding.
	if len(t.Input.Text) > maxFrameOut/8 && len(delegation(h.calls.NewID(), t)) > maxFrameOut {
		return fault.New(fault.InvalidArgument, "message: too large for the hub's limit of %d bytes a frame", maxFrameOut)
	}
	if up, _ := h.Reachable(); !up {
		return errUnavailable
	}
	return nil
}

// Delegate implements bridge.Delegator.
func (h *Hub) Delegate(ctx context.Context, t task.Task, named func(remoteID string), done func(task.Outcome)) {
	conn, _ := h.Current()
	if conn == nil || ctx.Err() != nil {
		done(task.Failure(errUnavailable))
		return
	}
	w := &wait{hub: h, id: h.calls.NewID(), named: named, done: done}
	giveUp := func() { w.end(task.Failure(errLinkEnded)) }
	w.mu.Lock()
	w.timer = time.AfterFunc(delegationTimeout, func() { w.end(noResult) })
	w.stops = [...]func() bool{context.AfterFunc(ctx, giveUp), conn.AfterEnd(giveUp), w.timer.Stop}
	h.calls.Listen(w.id, w.handle)
	w.mu.Unlock()
	if conn.Send(delegation(w.id, &t)) != nil {
		w.end(task.Failure(errUnavailable))
	}
}

// wait is a delegation that has been sent. Thousands may wait for minutes, so it has no goroutine.
type wait struct {
	hub   *Hub
	id    string
	named func(remoteID string)

	mu sync.Mutex
	// done is nil once it has been called.
	done  func(task.Outcome)
	timer *time.Timer
	stops [3]func() bool
	hasID bool
	// result has come, and waits for the acknowledgement that it overtook, for the task id.
	result *task.Outcome
}

func (w *wait) handle(answer reply) {
	r := parseResult(answer.body)
	refused := w.hub.refusal("delegation", answer.refusal, r.failure)
	w.mu.Lock()
	if r.taskID != "" && w.done != nil {
		w.hasID = true
		w.named(r.taskID)
	}
	if answer.final && w.done != nil {
		w.result = new(w.hub.outcome(r))
		w.timer.Reset(acknowledgementWait)
	}
	complete := w.result != nil && (w.hasID || !answer.final)
	w.mu.Unlock()
	switch {
	case complete:
		w.end(noResult)
	case refused != nil && !answer.final:
		w.end(task.Failure(refused))
	}
}

// end reports the result or, if none has come, otherwise. Only its first call counts.
func (w *wait) end(otherwise task.Outcome) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.done == nil {
		return
	}
	for _, stop := range w.stops {
		stop()
	}
	w.hub.calls.Forget(w.id)
	w.done(*cmp.Or(w.result, &otherwise))
	w.done = nil
}
