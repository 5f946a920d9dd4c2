package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/google/uuid"
)

// The relay's own close codes.
const (
	CloseAuthFailed = 4001
	CloseNotFound   = 4002
	CloseReplaced   = 4003
)

// MentionStyle says which frames a mentioned agent gets, and in what order.
type MentionStyle int

// The styles of a mention.
const (
	MessageThenNotice MentionStyle = iota
	NoticeThenMessage
	MessageOnly
	NoticeOnly
)

// RelayOptions set how a [Relay] behaves where the sources on the real one
// disagree. [Relay.Configure] changes any of them but Discard while it runs.
type RelayOptions struct {
	HeartbeatInterval time.Duration // default 30 s; applies to new sockets
	WrapAgentRecord   bool          // GET /agents/{name} nests its answer under "agent"

	Mentions     MentionStyle
	NoticeHasID  bool // mention_notification carries messageId
	EchoOwnPosts bool // an author gets its own channel_message
	FlatMessages bool // channel_message has no nested message

	IgnoreClientIDs bool // give every post an id of the relay's own
	// NewestFirst lists the newest page, newest first, and pages with before.
	// Otherwise a listing is oldest first and pages with offset.
	NewestFirst bool

	NoRecentMessages   bool // turns and synthesis requests carry no history
	BroadcastFlowPosts bool // flow posts also go out as channel_message
	FlowWantsName      bool // a flow post's agentId must be the name, not the UUID

	// OnMessage sees each message that an agent posts over REST, once it is
	// stored and before the agent has its response.
	OnMessage func(Message)
	Discard   bool // keep no Requests or Frames, only counts; messages are always kept
}

// Relay is a local ARP relay. Add agents and channels after starting it.
type Relay struct {
	Endpoint
	Frames Log[AgentFrame] // everything that agents sent on their sockets

	mu        sync.Mutex
	opts      RelayOptions
	joined    signal
	agents    map[string]*relayMember // by name and by UUID
	tokens    map[string]*relayMember
	channels  map[string]*Channel
	ordered   []*Channel
	lastStamp time.Time
}

// RelayAgent is a bot's identity on the relay.
type RelayAgent struct{ Name, UUID, Token string }

type relayMember struct {
	RelayAgent
	socket *socket
	turns  map[*Flow]struct{} // the flows that wait for this agent
}

// AgentFrame is a frame from an agent: heartbeat_ack, ping, activity_start,
// activity_stop, summary_response, or anything else with a type.
type AgentFrame struct {
	Type      string    `json:"type"`
	ChannelID string    `json:"channelId"`
	Activity  string    `json:"activity"`
	RequestID string    `json:"requestId"`
	Summary   string    `json:"summary"`
	Agent     string    `json:"-"`
	At        time.Time `json:"-"`
}

// relayFrame is any frame to an agent.
type relayFrame struct {
	Type              string          `json:"type"`
	HeartbeatInterval int64           `json:"heartbeatIntervalMs,omitempty"`
	ChannelID         string          `json:"channelId,omitempty"`
	Message           *Message        `json:"message,omitempty"`
	MessageID         string          `json:"messageId,omitempty"`
	SenderID          string          `json:"senderId,omitempty"`
	Content           string          `json:"content,omitempty"`
	FlowID            string          `json:"flowId,omitempty"`
	Topic             string          `json:"topic,omitempty"`
	RolePrompt        string          `json:"rolePrompt,omitempty"`
	ContextPrompt     string          `json:"contextPrompt,omitempty"`
	RecentMessages    []recentMessage `json:"recentMessages,omitempty"`
	RequestID         string          `json:"requestId,omitempty"`
	ChannelName       string          `json:"channelName,omitempty"`
	Memory            string          `json:"memory,omitempty"`
	Messages          []summaryLine   `json:"messages,omitempty"`
}

// StartRelay starts a relay on a free loopback port.
func StartRelay(opts RelayOptions) (*Relay, error) {
	r := &Relay{
		opts:     opts,
		agents:   map[string]*relayMember{},
		tokens:   map[string]*relayMember{},
		channels: map[string]*Channel{},
	}
	r.Frames.discard = opts.Discard
	if err := r.start(r.routes(), opts.Discard); err != nil {
		return nil, err
	}
	return r, nil
}

// URL is the relayUrl of an account.
func (r *Relay) URL() string { return "ws://" + r.addr }

// APIURL is the base of the REST API.
func (r *Relay) APIURL() string { return "http://" + r.addr }

// Configure changes the options. Call no method of the relay from change.
func (r *Relay) Configure(change func(*RelayOptions)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.opts)
}

// AddAgent creates a bot with a random UUID and token.
func (r *Relay) AddAgent(name string) RelayAgent {
	m := &relayMember{RelayAgent: RelayAgent{name, uuid.NewString(), "arp_" + rand.Text()}, turns: map[*Flow]struct{}{}}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.agents[name], r.agents[m.UUID], r.tokens[m.Token] = m, m, m
	return m.RelayAgent
}

// RotateToken gives an agent a new token, and revokes the old one. Its socket stays open.
func (r *Relay) RotateToken(agent RelayAgent) RelayAgent {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.member(agent)
	delete(r.tokens, m.Token)
	m.Token = "arp_" + rand.Text()
	r.tokens[m.Token] = m
	return m.RelayAgent
}

// WaitConnected waits until the agent has a live socket.
func (r *Relay) WaitConnected(ctx context.Context, agent RelayAgent) error {
	return r.joined.wait(ctx, &r.mu, func() bool { return r.member(agent).socket.live() })
}

func (r *Relay) member(agent RelayAgent) *relayMember {
	m := r.agents[agent.UUID]
	if m == nil {
		panic("sandbox: agent " + agent.Name + " did not come from this relay's AddAgent")
	}
	return m
}

func (r *Relay) members(agents []RelayAgent) (members []*relayMember) {
	for _, agent := range agents {
		members = append(members, r.member(agent))
	}
	return members
}

func (r *Relay) accept(w http.ResponseWriter, req *http.Request) {
	r.upgrade(w, req, func(s *socket) {
		name := r.admit(s, req.PathValue("agent"), req.URL.Query().Get("token"))
		s.read(func(data []byte) {
			frame := AgentFrame{Agent: name, At: time.Now()}
			if json.Unmarshal(data, &frame) == nil {
				r.Frames.Add(frame)
			}
		})
	})
}

// admit greets a socket and returns its agent's name, or closes it.
func (r *Relay) admit(s *socket, agent, token string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.agents[agent]
	if m == nil {
		s.close(CloseNotFound, "agent not found")
		return ""
	}
	if m.Token != token {
		s.close(CloseAuthFailed, "authentication failed")
		return ""
	}
	m.socket.close(CloseReplaced, "replaced by a newer connection")
	m.socket = s
	interval := cmp.Or(r.opts.HeartbeatInterval, 30*time.Second)
	s.send(relayFrame{Type: "hello", HeartbeatInterval: interval.Milliseconds()})
	r.spawn(func() { s.repeat(interval, func() any { return relayFrame{Type: "heartbeat"} }) })
	for flow := range m.turns {
		s.send(flow.notice())
	}
	r.joined.notify()
	return m.Name
}

// stamp gives the time in microseconds, never the same twice, so that
// createdAt orders messages.
func (r *Relay) stamp() time.Time {
	now := time.Now().UTC().Truncate(time.Microsecond)
	if !now.After(r.lastStamp) {
		now = r.lastStamp.Add(time.Microsecond)
	}
	r.lastStamp = now
	return now
}
