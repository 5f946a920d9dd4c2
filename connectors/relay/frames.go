package relay

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/text"
)

// Message is a post, as a frame or a listing gives it. Relays have written
// every field in more than one way, hence wire.Text.
type Message struct {
	ID        wire.Text  `json:"id"`
	MessageID wire.Text  `json:"messageId"`
	ChannelID strictText `json:"channelId"`
	// AgentID is forced from a bot's token. A person has none.
	AgentID strictText `json:"agentId"`
	// The names and the type are whatever the poster chose.
	AgentName   wire.Text  `json:"agentName"`
	SenderID    wire.Text  `json:"senderId"`
	SenderSnake wire.Text  `json:"sender_id"`
	SenderName  wire.Text  `json:"sender"`
	MessageType strictText `json:"messageType"`
	Content     wire.Text  `json:"content"`
	FlowID      wire.Text  `json:"flowId"`
	TopicID     wire.Text  `json:"topicId"`
	CreatedAt   wire.Text  `json:"createdAt"`
}

// Sender is the name that the poster goes by.
func (m Message) Sender() string {
	return text.Line(string(cmp.Or(m.AgentName, m.SenderID, m.SenderSnake, m.SenderName, wire.Text(m.AgentID), "someone")))
}

func (m Message) id() string { return shortID(canonical(string(cmp.Or(m.ID, m.MessageID)))) }

// shortID copies the start of an id, so that keeping it does not keep the rest.
func shortID(id string) string { return strings.Clone(text.Head(id, maxIDBytes)) }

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

	size    int
	arrived time.Time
}

func (f frame) isTurn() bool { return f.Type == "turn_notification" || f.Type == "synthesis_request" }

// post is the message that a frame is about, in either of its shapes.
func (f frame) post() Message {
	if f.Message != nil {
		return *f.Message
	}
	m := f.flat
	if m.AgentID == "" && m.MessageType == "" {
		m.MessageType = typeUnstated
	}
	return m
}

// channelID returns the channel that a frame is about. It fails if the frame names
// two, or one that cannot be read, since the channel decides which agent answers.
func (f frame) channelID() (id string, ok bool) {
	id = canonical(string(f.ChannelID))
	if f.Message != nil && f.Message.ChannelID != "" {
		nested := canonical(string(f.Message.ChannelID))
		if id != "" && id != nested {
			return "", false
		}
		id = nested
	}
	return id, id != string(unreadable)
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
	return wire.Encode(map[string]string{
		"type": "summary_response", "requestId": string(in.RequestID), "summary": summary.String(),
	})
}
