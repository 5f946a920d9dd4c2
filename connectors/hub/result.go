package hub

import (
	"cmp"
	"strings"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
)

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
	outer := wire.Get[fields](body)
	for _, f := range []fields{outer, wire.Get[fields](outer.Result)} {
		r.taskID = cmp.Or(r.taskID, text.Head(string(f.TaskID), maxTaskID))
		r.state = cmp.Or(r.state, wire.Get[string](f.Status, "state"), wire.Get[string](f.Status))
		r.unsuccessful = r.unsuccessful || f.Success != nil && !*f.Success
		if wire.Truthy(f.Error) {
			r.failure = f.Error
		}
		for _, place := range []wire.Raw{f.Response, f.Text, f.Result, f.Message, wire.Get[wire.Raw](f.Status, "message")} {
			if r.text == "" {
				r.text = cmp.Or(wire.Get[string](place), wire.Get[message](place).text())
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
