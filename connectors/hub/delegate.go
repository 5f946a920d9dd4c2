package hub

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/sideclaw/sideclaw/internal/awake"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
)

// acknowledgementWait is how long a result waits for the acknowledgement that it overtook, which has the task id.
const acknowledgementWait = time.Second

var (
	// delegationTimeout lies between the hub's 180 s and the 200 s that skill scripts allow. Tests shorten it.
	delegationTimeout = 190 * time.Second
	noResult          = task.Outcome{State: task.Unknown, Reason: fault.Timeout, Error: "no result came within " + delegationTimeout.String() + ", so the outcome is unknown"}
	errLinkEnded      = fault.New(fault.OutcomeUnknown, "the link to the hub ended before the result came, so the outcome is unknown; it was not sent again")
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
	ctx, stop := context.WithCancel(ctx)
	id, w := h.calls.NewID(), &wait{hub: h, named: named, stop: stop}
	h.calls.Listen(id, w.handle)
	stopTimer := awake.AfterFunc(delegationTimeout, func() { w.end(noResult) })
	if conn.SendBulk(ctx, delegation(id, &t)) != nil {
		w.end(task.Failure(errUnavailable))
	}
	stopWatching := conn.AfterEnd(stop)
	context.AfterFunc(ctx, func() {
		stopTimer()
		stopWatching()
		h.calls.Forget(id)
		done(w.end(task.Failure(errLinkEnded)))
	})
}

// wait is a delegation that has been sent. Thousands may wait for minutes, so it has no goroutine.
type wait struct {
	hub   *Hub
	named func(remoteID string)
	stop  context.CancelFunc

	mu      sync.Mutex
	hasID   bool
	outcome *task.Outcome
}

func (w *wait) handle(answer reply) {
	r := parseResult(answer.body)
	w.mu.Lock()
	defer w.mu.Unlock()
	if r.taskID != "" {
		w.hasID = true
		w.named(r.taskID)
	}
	if answer.final {
		w.outcome = cmp.Or(w.outcome, new(w.hub.outcome(r)))
	} else if err := w.hub.refusal("delegation", answer.refusal, r.failure); err != nil {
		w.outcome = cmp.Or(w.outcome, new(task.Failure(err)))
	}
	if answer.final && !w.hasID {
		time.AfterFunc(acknowledgementWait, w.stop)
	} else if w.outcome != nil {
		w.stop()
	}
}

// end stops waiting, and returns the first outcome that was known.
func (w *wait) end(outcome task.Outcome) task.Outcome {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stop()
	w.outcome = cmp.Or(w.outcome, &outcome)
	return *w.outcome
}
