package openclaw

import (
	"strings"
	"sync/atomic"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/openclaw/reply"
)

// agentEvent is the payload of an event that tells how a run is going.
type agentEvent struct {
	RunID  string `json:"runId"`
	Stream string `json:"stream"`
	Data   struct {
		// Text is all of the message so far. ItemID changes with each message of the run.
		Text    string `json:"text"`
		ItemID  string `json:"itemId"`
		Replace bool   `json:"replace"`
		Kind    string `json:"kind"`
		Phase   string `json:"phase"`
		// Preamble is the text before a tool call, on one line.
		Preamble string `json:"progressText"`
	} `json:"data"`
}

// stream passes on a turn's text as it is written, over all of its messages and follow-up runs.
// It belongs to one connection, whose reader alone calls handle: after a gap the text would not add up.
type stream struct {
	conn           *link.Conn
	session, runID string
	text           reply.Stream
	// item is the message being written.
	item string
	// begun says that the turn's own run has started. A follow-up before that is an earlier turn's.
	begun bool
	// acted says that the model has written something or used a tool.
	acted atomic.Bool
	// partial says that the final response will lack something: the text before a tool call, or text to be spoken.
	partial atomic.Bool
}

func (s *stream) needsHistory() bool { return s != nil && s.partial.Load() }

// listen sends the events of the run that is about to start to the turn.
func (r *run) listen(conn *link.Conn) {
	r.stopListening()
	r.stream = &stream{conn: conn, session: r.session, runID: r.id(), text: reply.Stream{Emit: r.OnText}}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.streams[r.session] = r.stream
}

func (r *run) stopListening() {
	if r.stream != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.streams, r.stream.session)
	}
}

func (s *stream) handle(event agentEvent) {
	s.begun = s.begun || event.RunID == s.runID
	if event.RunID != s.runID && (!s.begun || !isFollowUp(event.RunID)) {
		return
	}
	if event.Stream != "lifecycle" {
		s.acted.Store(true)
	}
	switch data := event.Data; {
	case event.Stream == "assistant" && (data.Text != "" || data.Replace):
		if data.ItemID != s.item && !data.Replace {
			s.text.NextMessage()
		}
		s.item = data.ItemID
		s.text.Update(data.Text)
		if strings.Contains(data.Text, "[[tts") {
			s.partial.Store(true)
		}
	case event.Stream == "item" && data.Kind == "preamble" && data.Phase == "end":
		// Text that comes at once with its tool call has no assistant event.
		s.text.Complete(data.Preamble)
	case event.Stream == "lifecycle" && data.Phase == "end":
		s.text.Flush()
	case event.Stream == "item" && data.Kind == "tool":
		s.partial.Store(true)
		if data.Phase == "start" {
			s.text.Flush()
		}
	}
}
