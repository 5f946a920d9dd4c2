package hub

import (
	"cmp"
	"context"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
)

const (
	emptyAnswer = "(The agent had nothing to say.)"
	cutNotice   = "\n\n[The answer was cut here to fit the hub's size limit.]"
)

func (h *Hub) update(method, taskID, state, words string) []byte {
	params := update{TaskID: taskID, Final: method == "task.complete"}
	params.Status.State = state
	if words != "" {
		params.Status.Message = &outMessage{Role: "agent", Parts: []textPart{{"text", words}}}
	}
	return request(h.calls.NewID(), method, params)
}

// completion is the task.complete frame of a task's outcome.
func (h *Hub) completion(t task.Task) []byte {
	words := cmp.Or(t.Answer, emptyAnswer)
	if t.State != task.Completed {
		words = t.Apology()
	}
	frame := h.update("task.complete", t.RemoteID, string(t.State), words)
	for len(frame) > maxFrameOut {
		// Escapes make a frame larger than its text, so cut in proportion.
		words = text.Head(words, int(int64(len(words))*(maxFrameOut-1024)/int64(len(frame))))
		frame = h.update("task.complete", t.RemoteID, string(t.State), words+cutNotice)
	}
	return frame
}

// Deliver implements task.Connector. The hub acknowledges nothing, so a pong after the frame stands in.
func (h *Hub) Deliver(ctx context.Context, p task.Attempt) task.Receipt {
	if p.Doubtful && p.Superseded {
		// A reply names only the task id, so a repeat could complete the later turn.
		return task.Receipt{Delivery: task.Unconfirmed, Err: fault.New(fault.Superseded, "it may not have arrived, and a later turn with its task id made a repeat unsafe")}
	}
	conn, _ := h.Current()
	if conn == nil || p.Identity != h.Identity() {
		return task.Receipt{Delivery: task.Pending, Err: link.ErrDown}
	}
	if err := conn.SendBulk(ctx, h.completion(p.Task)); err != nil {
		return task.Receipt{Delivery: task.Pending, Err: err}
	}
	if err := conn.Confirm(ctx); err != nil {
		return task.Receipt{Delivery: task.Pending, Sent: true, Err: err}
	}
	return task.Receipt{Delivery: task.Delivered, Sent: true}
}

// CheckLink implements task.LinkChecker, so that an answer with no second chance is not written into a half-open socket.
func (h *Hub) CheckLink(ctx context.Context) error {
	if conn, _ := h.Current(); conn != nil {
		return conn.Confirm(ctx)
	}
	return link.ErrDown
}

// Follow implements task.Connector. Its status has no text, which would show as part of the answer.
func (h *Hub) Follow(t task.Task) task.Follower {
	conn, _ := h.Current()
	if t.Identity != h.Identity() {
		conn = nil
	}
	s := &stream{hub: h, conn: conn, taskID: t.RemoteID}
	s.Text("")
	return s
}

// stream sends deltas on one connection only: after a gap they would not add up.
type stream struct {
	hub    *Hub
	conn   *link.Conn
	taskID string
	sent   int
}

func (s *stream) Text(delta string) {
	if s.conn == nil {
		return
	}
	frame := s.hub.update("task.status", s.taskID, "working", delta)
	s.sent += len(delta)
	if max(s.sent, len(frame)) > maxFrameOut || s.conn.SendBulk(context.Background(), frame) != nil {
		s.conn = nil
	}
}

func (s *stream) Running() {}
func (s *stream) Close()   {}
