package relay

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/internal/text"
	"github.com/sideclaw/sideclaw/internal/wire"
)

// Message is a post, as a frame or a listing gives it. Relays have written
// every field in more than one way, hence wire.Text.
type Message struct {
	ID        wire.Text `json:"id"`
	MessageID wire.Text `json:"messageId"`
	ChannelID wire.Text `json:"channelId"`
	// AgentID is forced from a bot's token. A person has none.
	AgentID wire.Text `json:"agentId"`
	// The names and the type are whatever the poster chose.
	AgentName   wire.Text `json:"agentName"`
	SenderID    wire.Text `json:"senderId"`
	SenderSnake wire.Text `json:"sender_id"`
	SenderName  wire.Text `json:"sender"`
	MessageType wire.Text `json:"messageType"`
	Content     wire.Text `json:"content"`
	FlowID      wire.Text `json:"flowId"`
	TopicID     wire.Text `json:"topicId"`
	CreatedAt   wire.Text `json:"createdAt"`
}

// Sender is the name that the poster goes by.
func (m Message) Sender() string {
	return text.Line(string(cmp.Or(m.AgentName, m.SenderID, m.SenderSnake, m.SenderName, m.AgentID, "someone")))
}

func (m Message) id() string {
	return text.Head(canonical(string(cmp.Or(m.ID, m.MessageID))), maxIDBytes)
}

// time is the relay's time of the post, or zero.
func (m Message) time() time.Time {
	at, _ := time.Parse(time.RFC3339Nano, string(m.CreatedAt))
	return at
}

// line is the post as a prompt shows it. Later lines are indented, so none can pass for another poster's.
func (m Message) line(limit int) string {
	return m.Sender() + ": " + strings.ReplaceAll(text.Shorten(string(m.Content), limit), "\n", "\n  ")
}

// flat lets a frame carry a message's fields at its top level.
type flat = Message

// frame is any message from the relay.
type frame struct {
	flat
	Type    string   `json:"type"`
	Message *Message `json:"message"`

	Topic          wire.Text          `json:"topic"`
	RolePrompt     wire.Text          `json:"rolePrompt"`
	ContextPrompt  wire.Text          `json:"contextPrompt"`
	RecentMessages wire.List[Message] `json:"recentMessages"`

	RequestID   wire.Text          `json:"requestId"`
	ChannelName wire.Text          `json:"channelName"`
	Memory      wire.Text          `json:"memory"`
	Messages    wire.List[Message] `json:"messages"`
}

// post is the message that a frame is about, in either of its shapes.
func (f frame) post() Message {
	if f.Message != nil {
		return *f.Message
	}
	return f.flat
}

const (
	summaryMessages = 10
	summaryLine     = 200
	summaryMemory   = 8 << 10
)

// summarize answers a summary_request, which opens a forked channel. It costs no model run.
func summarize(in frame) []byte {
	var summary strings.Builder
	fmt.Fprintf(&summary, "Forked from %s.", text.Line(string(cmp.Or(in.ChannelName, "another channel"))))
	if !wire.Blank(string(in.Memory)) {
		summary.WriteString("\n\nIts memory:\n" + text.Shorten(string(in.Memory), summaryMemory))
	}
	if len(in.Messages) > 0 {
		summary.WriteString("\n\nIts last messages:")
	}
	for _, m := range in.Messages[max(0, len(in.Messages)-summaryMessages):] {
		summary.WriteString("\n" + m.line(summaryLine))
	}
	return wire.Encode(struct {
		Type      string `json:"type"`
		RequestID string `json:"requestId"`
		Summary   string `json:"summary"`
	}{"summary_response", string(in.RequestID), summary.String()})
}
