package sandbox

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"
)

// recentLimit is how many messages a turn or a summary request carries.
const recentLimit = 10

// Channel is a room on a [Relay].
type Channel struct {
	ID, Name  string
	Messages  Log[Message] // as they were stored, flow posts included
	Attention Log[Attention]

	// The rest is guarded by the relay's mutex.
	relay   *Relay
	members []*relayMember
	index   map[string]int    // message id to its first position
	topicOf map[string]string // message id to its present topic
	memory  channelMemory
	pins    []Pin
	topics  []Topic
	flows   map[string]*Flow
}

// Message is a stored post. A person's has no AgentID.
type Message struct {
	ID          string    `json:"id"`
	ChannelID   string    `json:"channelId"`
	AgentID     string    `json:"agentId,omitempty"` // a UUID
	AgentName   string    `json:"agentName,omitempty"`
	MessageType string    `json:"messageType"`
	Content     string    `json:"content"`
	FlowID      string    `json:"flowId,omitempty"`
	TurnNumber  int       `json:"turnNumber,omitempty"`
	TopicID     string    `json:"topicId,omitempty"`
	ReplyToID   string    `json:"replyToId,omitempty"`
	CreatedAt   time.Time `json:"createdAt"`
	IsSynthesis bool      `json:"-"`
}

// Pin is a file pinned to a channel.
type Pin struct {
	ID            string  `json:"id"`
	ChannelID     string  `json:"channelId"`
	RepoURL       string  `json:"repoUrl"`
	FilePath      string  `json:"filePath"`
	Branch        string  `json:"branch"`
	DisplayName   string  `json:"displayName"`
	CachedContent *string `json:"cachedContent"`
	InjectContext bool    `json:"injectContext"`
}

// Topic groups a channel's messages.
type Topic struct {
	ID           string `json:"id"`
	Name         string `json:"name"`
	ChannelID    string `json:"channelId"`
	MessageCount int    `json:"messageCount"`
}

// Attention is an agent's call for a person.
type Attention struct {
	Level  string `json:"level"`
	Reason string `json:"reason"`
	Agent  string `json:"-"`
}

type channelMemory struct {
	Content   string    `json:"content"`
	UpdatedAt time.Time `json:"updatedAt"`
	UpdatedBy string    `json:"updatedBy"`
}

type summaryLine struct {
	Sender  string `json:"sender"`
	Type    string `json:"type"`
	Content string `json:"content"`
}

// AddChannel creates a channel with these agents as its members.
func (r *Relay) AddChannel(name string, members ...RelayAgent) *Channel {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := &Channel{
		ID: uuid.NewString(), Name: name, relay: r, members: r.members(members),
		index: map[string]int{}, topicOf: map[string]string{}, flows: map[string]*Flow{},
		pins: []Pin{}, topics: []Topic{},
	}
	r.channels[c.ID], r.ordered = c, append(r.ordered, c)
	return c
}

// Say posts as a person.
func (c *Channel) Say(person, content string) Message {
	return c.Post(Message{AgentName: person, MessageType: "human", Content: content})
}

// SayAs posts as an agent.
func (c *Channel) SayAs(agent RelayAgent, content string) Message {
	return c.Post(Message{AgentID: agent.UUID, AgentName: agent.Name, MessageType: "agent", Content: content})
}

// Post stores any message and tells the members that are connected. An empty
// ID or CreatedAt is filled in.
func (c *Channel) Post(message Message) Message {
	c.relay.mu.Lock()
	defer c.relay.mu.Unlock()
	message = c.store(message)
	c.broadcast(message)
	return message
}

// WaitPost waits for the agent's nth message in the channel, counting from 1.
func (c *Channel) WaitPost(ctx context.Context, agent RelayAgent, n int) (Message, error) {
	return c.Messages.Find(ctx, func(message Message) bool {
		if message.AgentID == agent.UUID {
			n--
		}
		return n == 0
	})
}

func (c *Channel) store(message Message) Message {
	message.ID, message.ChannelID = cmp.Or(message.ID, uuid.NewString()), c.ID
	message.CreatedAt = cmp.Or(message.CreatedAt, c.relay.stamp())
	if _, repeated := c.index[message.ID]; !repeated {
		c.index[message.ID] = c.Messages.Len()
	}
	c.move(message.ID, message.TopicID)
	c.Messages.Add(message)
	return message
}

func (c *Channel) broadcast(message Message) {
	opts := &c.relay.opts
	flat := relayFrame{
		Type: "channel_message", ChannelID: c.ID, FlowID: message.FlowID,
		MessageID: message.ID, SenderID: message.AgentName, Content: message.Content,
	}
	frame := relayFrame{Type: "channel_message", ChannelID: c.ID, Message: &message}
	if opts.FlatMessages {
		frame = flat
	}
	notice := flat
	notice.Type = "mention_notification"
	if !opts.NoticeHasID {
		notice.MessageID = ""
	}
	data := encode(frame)
	for _, m := range c.members {
		own := m.UUID == message.AgentID
		switch {
		case own && !opts.EchoOwnPosts:
		case own, message.TurnNumber > 0, opts.Mentions == MessageOnly, !mentions(message.Content, m.Name):
			m.socket.sendRaw(data)
		case opts.Mentions == NoticeOnly:
			m.socket.send(notice)
		case opts.Mentions == NoticeThenMessage:
			m.socket.send(notice)
			m.socket.sendRaw(data)
		default:
			m.socket.sendRaw(data)
			m.socket.send(notice)
		}
	}
}

// mentions reports whether content holds @name as a whole word, in any case.
func mentions(content, name string) bool {
	for _, rest := range strings.Split(content, "@")[1:] {
		end := strings.IndexFunc(rest+" ", func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.", r)
		})
		if strings.EqualFold(strings.TrimRight(rest[:end], "."), name) {
			return true
		}
	}
	return false
}

// Memory is the channel's shared memory.
func (c *Channel) Memory() string {
	c.relay.mu.Lock()
	defer c.relay.mu.Unlock()
	return c.memory.Content
}

// SetMemory replaces the channel's shared memory.
func (c *Channel) SetMemory(content string) {
	c.relay.mu.Lock()
	defer c.relay.mu.Unlock()
	c.memory = channelMemory{Content: content, UpdatedAt: c.relay.stamp()}
}

// AddPin pins a file, giving it an id.
func (c *Channel) AddPin(pin Pin) Pin {
	c.relay.mu.Lock()
	defer c.relay.mu.Unlock()
	pin.ID, pin.ChannelID = uuid.NewString(), c.ID
	c.pins = append(c.pins, pin)
	return pin
}

// AddTopic creates a topic.
func (c *Channel) AddTopic(name string) Topic {
	c.relay.mu.Lock()
	defer c.relay.mu.Unlock()
	return c.addTopic(name)
}

func (c *Channel) addTopic(name string) Topic {
	topic := Topic{ID: uuid.NewString(), Name: name, ChannelID: c.ID}
	c.topics = append(c.topics, topic)
	return topic
}

// Topics lists the channel's topics, with their message counts.
func (c *Channel) Topics() []Topic {
	c.relay.mu.Lock()
	defer c.relay.mu.Unlock()
	return slices.Clone(c.topics)
}

func (c *Channel) topic(id string) *Topic {
	if i := slices.IndexFunc(c.topics, func(t Topic) bool { return t.ID == id }); i >= 0 {
		return &c.topics[i]
	}
	return nil
}

// move files a message under a topic, if there is such a topic.
func (c *Channel) move(messageID, topicID string) {
	to := c.topic(topicID)
	if to == nil {
		return
	}
	if from := c.topic(c.topicOf[messageID]); from != nil {
		from.MessageCount--
	}
	to.MessageCount++
	c.topicOf[messageID] = topicID
}

// Summarize sends the agent a summary_request and waits for its answer,
// which it cannot see under Discard.
func (c *Channel) Summarize(ctx context.Context, agent RelayAgent) (string, error) {
	request := relayFrame{Type: "summary_request", RequestID: uuid.NewString(), ChannelID: c.ID, ChannelName: c.Name, Memory: c.Memory()}
	for _, message := range last(c.Messages.view(), recentLimit) {
		request.Messages = append(request.Messages, summaryLine{message.AgentName, message.MessageType, message.Content})
	}
	c.relay.mu.Lock()
	s := c.relay.member(agent).socket
	c.relay.mu.Unlock()
	if !s.live() {
		return "", ErrNotConnected
	}
	s.send(request)
	answer, err := c.relay.Frames.Find(ctx, func(f AgentFrame) bool {
		return f.Type == "summary_response" && f.RequestID == request.RequestID
	})
	return answer.Summary, err
}

func last[T any](items []T, n int) []T { return items[max(0, len(items)-n):] }
