package sandbox

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// outcome is how an ended run answers agent and agent.wait.
type outcome struct {
	final   runStatus
	failure *gatewayError
	wait    waitResult
}

// runStatus is the payload of every response to agent.
type runStatus struct {
	RunID        string    `json:"runId"`
	Status       string    `json:"status"`
	SessionKey   string    `json:"sessionKey,omitempty"`
	AgentID      string    `json:"agentId,omitempty"`
	Summary      string    `json:"summary,omitempty"`
	StopReason   string    `json:"stopReason,omitempty"`
	TimeoutPhase string    `json:"timeoutPhase,omitempty"`
	Result       runResult `json:"result,omitzero"`
}

type runResult struct {
	Payloads []runPayload `json:"payloads"`
	Meta     struct {
		Aborted    bool   `json:"aborted"`
		Yielded    bool   `json:"yielded,omitempty"`
		StopReason string `json:"stopReason,omitempty"`
		RawText    string `json:"finalAssistantRawText,omitempty"`
		Tools      struct {
			Calls int `json:"calls"`
		} `json:"toolSummary,omitzero"`
		Error struct {
			Kind    string `json:"kind"`
			Message string `json:"message"`
		} `json:"error,omitzero"`
	} `json:"meta"`
}

type runPayload struct {
	Text      string   `json:"text"`
	MediaURLs []string `json:"mediaUrls,omitempty"`
	IsError   bool     `json:"isError,omitempty"`
}

type waitResult struct {
	RunID         string `json:"runId"`
	Status        string `json:"status"`
	EndedAt       int64  `json:"endedAt,omitempty"`
	StopReason    string `json:"stopReason,omitempty"`
	Error         string `json:"error,omitempty"`
	TerminalReply struct {
		Disposition string `json:"disposition"`
		Text        string `json:"text,omitempty"`
	} `json:"terminalReply,omitzero"`
}

func (run *Run) status(status string) runStatus {
	return runStatus{RunID: run.ID, Status: status, SessionKey: run.SessionKey, AgentID: run.AgentID}
}

// markup matches reasoning blocks, reply tags and MEDIA: lines.
var markup = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s:<think>.*?</think>)|\[\[reply_to[^\]]*\]\]|(?m:^MEDIA: *(.*)\n?)`)
})

// takeSpeech splits off the text that is meant to be spoken, which only the stream and a field of the history keep.
func takeSpeech(reply string) (written, spoken string) {
	before, rest, _ := strings.Cut(reply, "[[tts:text]]")
	spoken, after, _ := strings.Cut(rest, "[[/tts:text]]")
	return before + after, spoken
}

func cleanReply(reply string) runPayload {
	var payload runPayload
	if strings.Contains(reply, "<think>") || strings.Contains(reply, "[[") || strings.Contains(reply, "MEDIA:") {
		for _, match := range markup().FindAllStringSubmatch(reply, -1) {
			if match[1] != "" {
				payload.MediaURLs = append(payload.MediaURLs, match[1])
			}
		}
		reply = markup().ReplaceAllString(reply, "")
	}
	payload.Text = strings.TrimSpace(reply)
	return payload
}

// conclude records the end of a run: its responses, its history row and its last events.
func (run *Run) conclude(reply string, err error) {
	final, wait := &run.outcome.final, &run.outcome.wait
	*final = runStatus{RunID: run.ID, Status: "error", Summary: "failed"}
	*wait = waitResult{RunID: run.ID, Status: "error", EndedAt: run.endedAt.UnixMilli()}
	canned := func(text string) { final.Result.Payloads = []runPayload{{Text: "⚠️ " + text, IsError: true}} }
	row := historyRow{Role: "assistant", StopReason: "error", IdempotencyKey: run.ID + ":terminal-error"}
	row.Meta.RunID = run.ID
	reply, row.Delivery.TTS.Text = takeSpeech(reply)
	state, turn, payload := "error", Turn{Message: run.Message}, cleanReply(reply)
	silent := strings.EqualFold(payload.Text, "NO_REPLY") || payload.Text == "" && payload.MediaURLs == nil
	final.Result.Meta.Tools.Calls = run.tools
	succeed := func(stopReason string, payloads ...runPayload) {
		state, final.Status, final.Summary, final.Result.Payloads = "final", "ok", "completed", payloads
		final.Result.Meta.StopReason, wait.Status, wait.StopReason = stopReason, "ok", stopReason
		row.StopReason, row.IdempotencyKey = stopReason, ""
	}

	switch {
	case errors.Is(err, ErrYield):
		run.useTool("sessions_yield", `{"status":"yielded"}`, false)
		succeed("end_turn")
		final.Result.Meta.Yielded = true
	case errors.Is(err, ErrFiltered):
		final.Result.Meta.Error.Kind, final.Result.Meta.Error.Message = "incomplete_turn", "Provider finish_reason: content_filter"
		row.text, wait.Error = payload.Text, "Agent run failed (model: scripted/m)."
		canned(wait.Error)
	case errors.Is(err, ErrCutOff):
		succeed("length", payload, runPayload{Text: "⚠️ Reply truncated at the model's output token limit."})
		row.text, turn.Reply = payload.Text, payload.Text
	case errors.Is(err, errAborted):
		state, final.Status, final.Summary, final.StopReason, wait.StopReason = "aborted", "timeout", "aborted", "rpc", "rpc"
		row.text, row.StopReason, row.IdempotencyKey = run.text, "stop", run.ID+":assistant"
		row.Abort.Aborted, row.Abort.RunID = true, run.ID
	case errors.Is(err, ErrTimeout):
		final.Status, final.TimeoutPhase, final.Result.Meta.Aborted, wait.Status = "timeout", "provider", true, "timeout"
		row.text = "Request timed out before a response was generated."
		canned(row.text)
	case errors.Is(err, errReplay):
		row.text, wait.Error = "The agent run failed before producing a reply.", "failed"
		canned("Agent run failed (model: scripted/m).")
	case err != nil:
		row.text, final.Summary, wait.Error = "⚠️ "+err.Error(), err.Error(), err.Error()
		run.outcome.failure = unavailable(err.Error())
	case silent && run.answers != nil:
		succeed("stop")
	case silent && run.toolFailed && payload.Text == "":
		succeed("stop", runPayload{Text: "⚠️ Write failed", IsError: true})
	case silent && run.tools > 0:
		row.text = "The tool run finished, but no final summary was produced. I did not repeat any completed actions."
		succeed("stop", runPayload{Text: row.text})
	case silent:
		final.Result.Meta.Error.Message = "Agent couldn't generate a response."
		final.Result.Meta.Error.Kind, final.Result.Meta.RawText = "incomplete_turn", payload.Text
		wait.Error, wait.TerminalReply.Disposition = "failed", "silent"
		canned("Agent couldn't generate a response. Please try again.")
	default:
		succeed("stop", payload)
		wait.TerminalReply.Disposition, wait.TerminalReply.Text = "visible", cut(reply, waitCut)
		row.text, turn.Reply = reply, payload.Text // the history keeps the MEDIA: lines
		if run.answers != nil {
			row.image = run.answers.image
		}
		if rest, ok := strings.CutPrefix(payload.Text, run.text); ok && rest != "" {
			run.emitText(rest, false)
		}
	}

	s := run.session
	if run.cancel == nil {
		s.dropped = append(s.dropped, run.pending("cancelled"))
	} else {
		s.turns, s.status = append(s.turns, turn), "failed"
		if state == "final" {
			s.status = "done"
		}
	}
	if row.text != "" && !errors.Is(err, errFull) {
		s.append(row)
	}
	run.emitLifecycle("end")
	run.emit("chat", runEvent{State: state, Message: assistantSays(turn.Reply)})
}

// runEvent is the payload of an agent or a chat event.
type runEvent struct {
	RunID      string `json:"runId"`
	SessionKey string `json:"sessionKey"`
	AgentID    string `json:"agentId"`
	Seq        int    `json:"seq"`
	TS         int64  `json:"ts"`

	Stream string     `json:"stream,omitempty"`
	Data   streamData `json:"data,omitzero"`

	State     string       `json:"state,omitempty"`
	DeltaText string       `json:"deltaText,omitempty"`
	Replace   bool         `json:"replace,omitempty"`
	Message   *chatMessage `json:"message,omitempty"`
}

type streamData struct {
	Phase    string `json:"phase,omitempty"`
	Kind     string `json:"kind,omitempty"`
	Preamble string `json:"progressText,omitempty"`
	ItemID   string `json:"itemId,omitempty"`
	Text     string `json:"text,omitempty"`
	Delta    string `json:"delta,omitempty"`
	Replace  bool   `json:"replace,omitempty"`
}

type chatMessage struct {
	Role    string      `json:"role"`
	Content []textBlock `json:"content"`
}

func assistantSays(text string) *chatMessage {
	if text == "" {
		return nil
	}
	return &chatMessage{"assistant", textContent(text)}
}

// Stream adds text to the answer so far, exactly as given. The script's reply
// is still the whole answer; what it adds to the streamed text is streamed last.
func (run *Run) Stream(delta string) { run.write(delta, false) }

// Replace starts the streamed answer again with text, as after a model retry.
func (run *Run) Replace(text string) { run.write(text, true) }

func (run *Run) write(text string, replace bool) {
	run.ifRunning(func() { run.emitText(text, replace) })
}

func (run *Run) emitText(delta string, replace bool) {
	if replace {
		run.text = ""
	}
	run.text += delta
	item := run.ID + ":" + strconv.Itoa(run.tools)
	run.emit("agent", runEvent{Stream: "assistant", Data: streamData{ItemID: item, Text: run.text, Delta: delta, Replace: replace}})
	run.emit("chat", runEvent{State: "delta", DeltaText: delta, Replace: replace, Message: assistantSays(run.text)})
}

func (run *Run) emitLifecycle(phase string) {
	run.emit("agent", runEvent{Stream: "lifecycle", Data: streamData{Phase: phase}})
}

// emit tells every client, whoever started the run, unless it has narrowed its events.
func (run *Run) emit(name string, event runEvent) {
	if name == "agent" {
		run.seq++
	}
	event.RunID, event.SessionKey, event.AgentID = run.ID, run.SessionKey, run.AgentID
	event.Seq, event.TS = run.seq, time.Now().UnixMilli()
	for client := range run.gateway.clients {
		if client.may(scopeWrite) && (!client.scoped || client.subscribed[run.SessionKey]) {
			client.send(gatewayEvent{"event", name, event})
		}
	}
}
