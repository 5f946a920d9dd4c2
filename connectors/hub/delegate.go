package hub

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
	"github.com/sideclaw/sideclaw/internal/wire"
)

// delegationTimeout lies between the hub's 180 s and the 200 s that skill scripts allow.
const delegationTimeout = 190 * time.Second

var errNoResult = errors.New("no result came")

func delegation(id string, t task.Task) []byte {
	return request(id, "agent.send_task", struct {
		AgentID   string `json:"agent_id"`
		SkillID   string `json:"skill_id"`
		Message   string `json:"message"`
		TaskID    string `json:"task_id,omitempty"`
		SessionID string `json:"session_id,omitempty"`
	}{t.Peer, t.Address.Skill, t.Input.Text, t.Address.RemoteID, t.Conversation})
}

// CheckDelegation implements bridge.Delegator.
func (h *Hub) CheckDelegation(t task.Task) error {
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
func (h *Hub) Delegate(ctx context.Context, t task.Task, named func(remoteID string)) task.Outcome {
	conn, _ := h.Current()
	if conn == nil || ctx.Err() != nil {
		return task.Failure(errUnavailable)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, delegationTimeout, errNoResult)
	defer cancel()
	call := h.calls.Open(conn)
	defer call.Close()
	if conn.Send(delegation(call.ID, t)) != nil {
		return task.Failure(errUnavailable)
	}
	// The result may overtake the acknowledgement; then the latter is needed only for the task id.
	var outcome *task.Outcome
	for hasID := false; outcome == nil || !hasID; {
		answer, err := call.Next(ctx)
		switch {
		case err != nil && outcome != nil:
			return *outcome
		case errors.Is(err, errNoResult):
			return task.Outcome{State: task.Unknown, Reason: fault.Timeout, Error: "no result came within " + delegationTimeout.String() + ", so the outcome is unknown"}
		case err != nil:
			return task.Failure(fault.New(fault.OutcomeUnknown, "the link to the hub ended before the result came, so the outcome is unknown; it was not sent again"))
		}
		result := parseResult(answer.body)
		if hasID = hasID || result.taskID != ""; result.taskID != "" {
			named(result.taskID)
		}
		switch refused := h.refusal("delegation", answer.refusal, result.failure); {
		case answer.final:
			outcome = new(h.outcome(result))
			var stop context.CancelFunc
			ctx, stop = context.WithTimeout(ctx, time.Second)
			defer stop()
		case outcome != nil:
			return *outcome
		case refused != nil:
			return task.Failure(refused)
		}
	}
	return *outcome
}

// result is what an acknowledgement or a delegation.result says.
type result struct {
	taskID, state, text string
	failure             wire.Raw
	unsuccessful        bool
}

// parseResult looks in every place where the hub's docs and clients put these facts.
func parseResult(body wire.Raw) result {
	type fields struct {
		TaskID   wire.Text `json:"task_id"`
		Success  *bool     `json:"success"`
		Error    wire.Raw  `json:"error"`
		Status   wire.Raw  `json:"status"`
		Response wire.Raw  `json:"response"`
		Text     wire.Raw  `json:"text"`
		Result   wire.Raw  `json:"result"`
		Message  wire.Raw  `json:"message"`
	}
	var r result
	outer := decode[fields](body)
	for _, f := range []fields{outer, decode[fields](outer.Result)} {
		status := decode[struct {
			State   string   `json:"state"`
			Message wire.Raw `json:"message"`
		}](f.Status)
		r.taskID = cmp.Or(r.taskID, text.Head(string(f.TaskID), maxTaskID))
		r.state = cmp.Or(r.state, status.State, decode[string](f.Status))
		r.unsuccessful = r.unsuccessful || f.Success != nil && !*f.Success
		if wire.Truthy(f.Error) {
			r.failure = f.Error
		}
		for _, place := range []wire.Raw{f.Response, f.Text, f.Result, f.Message, status.Message} {
			if r.text == "" {
				r.text = cmp.Or(decode[string](place), decode[message](place).text())
			}
		}
	}
	return r
}

func (h *Hub) outcome(r result) task.Outcome {
	state := strings.ReplaceAll(strings.ToLower(r.state), "_", "-")
	switch {
	case wire.Truthy(r.failure):
		return task.Outcome{State: task.Failed, Answer: r.text, Error: h.explanation(r.failure)}
	case state == string(task.InputRequired):
		return task.Outcome{State: task.InputRequired, Answer: r.text}
	case r.unsuccessful || state != "" && state != string(task.Completed):
		return task.Outcome{State: task.Failed, Answer: r.text, Error: "the other agent ended with status " + text.Line(cmp.Or(state, "failed"))}
	}
	return task.Outcome{State: task.Completed, Answer: r.text}
}
