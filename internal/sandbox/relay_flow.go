package sandbox

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/google/uuid"
)

// FlowOptions describe a flow.
type FlowOptions struct {
	Topic                     string
	RolePrompt, ContextPrompt string
	Participants              []RelayAgent // in turn order; default: the channel's members
	MaxTurns                  int          // default: one each
	NoSynthesis               bool         // end after the last turn
}

// Flow is a round-robin discussion, which ends with a synthesis by its first
// participant.
type Flow struct {
	ID       string
	Messages Log[Message]

	// The rest is guarded by the relay's mutex.
	channel      *Channel
	opts         FlowOptions
	participants []*relayMember
	used         int          // turns taken or skipped
	holder       *relayMember // who must post next; nil once the flow is over
	ended        signal
}

type recentMessage struct {
	Content   string    `json:"content"`
	AgentName string    `json:"agentName"`
	AgentUUID string    `json:"agentUuid"`
	AgentID   string    `json:"agentId"` // the name, here
	CreatedAt time.Time `json:"createdAt"`
}

// StartFlow opens a flow and offers its first turn.
func (c *Channel) StartFlow(opts FlowOptions) *Flow {
	c.relay.mu.Lock()
	defer c.relay.mu.Unlock()
	f := &Flow{ID: uuid.NewString(), channel: c, opts: opts, participants: c.members}
	if len(opts.Participants) > 0 {
		f.participants = c.relay.members(opts.Participants)
	}
	f.opts.MaxTurns = cmp.Or(opts.MaxTurns, len(f.participants))
	c.flows[f.ID] = f
	f.offerTurn()
	return f
}

// Wait waits for the flow to end and returns its posts.
func (f *Flow) Wait(ctx context.Context) ([]Message, error) {
	err := f.ended.wait(ctx, &f.channel.relay.mu, func() bool { return f.holder == nil })
	return f.Messages.All(), err
}

// Skip passes over the open turn or synthesis, as a deadline would.
func (f *Flow) Skip() {
	f.channel.relay.mu.Lock()
	defer f.channel.relay.mu.Unlock()
	if f.holder != nil {
		f.advance()
	}
}

// Say takes the open turn or synthesis on behalf of whoever holds it. It
// reports false if the flow is over.
func (f *Flow) Say(content string) bool {
	f.channel.relay.mu.Lock()
	defer f.channel.relay.mu.Unlock()
	if f.holder == nil {
		return false
	}
	f.take(content)
	return true
}

func (f *Flow) synthesizing() bool { return f.used == f.opts.MaxTurns }

func (f *Flow) take(content string) Message {
	message := f.channel.store(Message{
		AgentID: f.holder.UUID, AgentName: f.holder.Name, MessageType: "turn_response", Content: content,
		FlowID: f.ID, TurnNumber: f.used + 1, IsSynthesis: f.synthesizing(),
	})
	f.Messages.Add(message)
	if f.channel.relay.opts.BroadcastFlowPosts {
		f.channel.broadcast(message)
	}
	f.advance()
	return message
}

func (f *Flow) advance() {
	delete(f.holder.turns, f)
	f.used++
	f.offerTurn()
}

func (f *Flow) offerTurn() {
	switch {
	case f.used < f.opts.MaxTurns:
		f.holder = f.participants[f.used%len(f.participants)]
	case f.synthesizing() && !f.opts.NoSynthesis:
		f.holder = f.participants[0]
	default:
		f.holder = nil
		for _, m := range f.participants {
			m.socket.send(relayFrame{Type: "flow_completed", ChannelID: f.channel.ID, FlowID: f.ID})
		}
		f.ended.notify()
		return
	}
	f.holder.turns[f] = struct{}{}
	f.holder.socket.send(f.notice())
}

// notice is the frame that offers the open turn.
func (f *Flow) notice() relayFrame {
	frame := relayFrame{Type: "synthesis_request", ChannelID: f.channel.ID, FlowID: f.ID, Topic: f.opts.Topic}
	if !f.synthesizing() {
		frame.Type, frame.RolePrompt, frame.ContextPrompt = "turn_notification", f.opts.RolePrompt, f.opts.ContextPrompt
	}
	if !f.channel.relay.opts.NoRecentMessages {
		for _, m := range last(f.Messages.view(), recentLimit) {
			frame.RecentMessages = append(frame.RecentMessages, recentMessage{m.Content, m.AgentName, m.AgentID, m.AgentName, m.CreatedAt})
		}
	}
	return frame
}

func postFlowMessage(c *relayCall) (int, relayReply) {
	var post relayPost
	if problem := post.read(c); problem != "" {
		return refuse(http.StatusBadRequest, problem)
	}
	f := c.flow
	named := post.AgentID == c.agent.Name || (post.AgentID == c.agent.UUID && !c.relay.opts.FlowWantsName)
	switch {
	case post.AgentID == "":
		return refuse(http.StatusBadRequest, "agentId is required")
	case f.holder == nil:
		return refuse(http.StatusForbidden, "flow is not active")
	case f.holder != c.agent || !named:
		return refuse(http.StatusForbidden, "not your turn")
	case f.synthesizing() && !post.IsSynthesis:
		return refuse(http.StatusForbidden, "turn limit reached")
	case !f.synthesizing() && post.IsSynthesis:
		return refuse(http.StatusForbidden, "no synthesis was requested")
	}
	return http.StatusCreated, relayReply{Message: new(f.take(post.Content))}
}

func listFlowMessages(c *relayCall) (int, relayReply) {
	return http.StatusOK, c.listing(page(c, c.flow.Messages.view()))
}

type flowTurn struct {
	YourTurn       bool      `json:"yourTurn"`
	Status         string    `json:"status"`
	Topic          string    `json:"topic"`
	TurnsUsed      int       `json:"turnsUsed"`
	TurnsRemaining int       `json:"turnsRemaining"`
	FlowHistory    []Message `json:"flowHistory"`
	ChannelContext []Message `json:"channelContext"`
}

func getFlowTurn(c *relayCall) (int, relayReply) {
	f, status := c.flow, "active"
	if f.holder == nil {
		status = "completed"
	}
	used := min(f.used, f.opts.MaxTurns)
	return http.StatusOK, relayReply{flowTurn: &flowTurn{
		f.holder != nil && f.holder == c.relay.agents[c.query.Get("agentId")], status, f.opts.Topic,
		used, f.opts.MaxTurns - used, f.Messages.view(), last(c.channel.Messages.view(), recentLimit),
	}}
}
