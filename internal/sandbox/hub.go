package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/gorilla/websocket"
)

// ErrNotConnected says that the agent has no live, registered socket.
var ErrNotConnected = errors.New("sandbox: agent not connected")

// HubOptions set how a [Hub] behaves. The zero value is a healthy hub, and
// [Hub.Configure] changes any of them but Discard while it runs.
type HubOptions struct {
	APIKey        string        // default: random. Changing it revokes the old key
	OwnerID       string        // the tokens' subject; default: a random UUID
	TokenLifetime time.Duration // default 15 minutes; negative issues expired tokens
	AgentDeleted  bool          // refuse the key with X-Society-Agent-Status: deleted

	NoGreeting       bool          // leave out connection.established
	TokenInQuery     bool          // answer 401 to an upgrade without a valid ?token=
	HeartbeatTimeout time.Duration // default 90 s; a dead socket holds its name this long
	AckReplies       bool          // answer task.status and task.complete

	RefuseRegister string // answer registered:false with this reason
	// RPCErrors answers a method, such as agent.register, with a JSON-RPC
	// error holding this message. Unanswered ignores it altogether.
	RPCErrors  map[string]string
	Unanswered map[string]bool

	// Directory is what agent.search looks through, besides connected agents.
	// Nil means three built-in agents, weather-bot among them.
	Directory []DirectoryAgent
	// Delegate decides each delegation to an agent that is not connected. By
	// default the Directory's agents answer at once and others are refused.
	Delegate func(Delegation) DelegationOutcome

	// OnTaskEvent sees each status and completion, in order for each socket.
	OnTaskEvent func(TaskEvent)
	Discard     bool // keep no records, only counts
}

// Hub is a local Society AI hub.
type Hub struct {
	Endpoint
	Registrations Log[Registration] // every agent.register that was considered
	Heartbeats    Log[time.Time]
	Delegations   Log[Delegation]
	Responses     Log[Response] // agents' answers to the hub's own requests
	Downloads     *Log[Request] // requests for signed file links

	storage    Endpoint // serves the signed links, on another port
	signingKey []byte
	exchanges  atomic.Int64
	requestIDs atomic.Int64

	mu        sync.Mutex
	opts      HubOptions
	joined    signal
	agents    map[string]*socket
	latest    string // the agent that registered last
	claimed   map[string]DirectoryAgent
	tasks     map[string]*Log[TaskEvent]
	delegated map[string][]chan TaskEvent // by task id, the delegations that await a completion
	files     map[string]File
}

// Registration is one agent.register request and its fate.
type Registration struct {
	Agent      string          `json:"agent_name"`
	Token      string          `json:"auth_token"`
	Visibility string          `json:"visibility"`
	Params     json.RawMessage `json:"-"`
	Refusal    string          `json:"-"` // empty if it succeeded
}

// Response is an agent's JSON-RPC answer to a request from the hub.
type Response struct {
	ID     string
	Result json.RawMessage
	Code   int // of the error; 0 on success
}

type rpcFrame[T any] struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  T               `json:"params,omitempty"`
	Result  T               `json:"result,omitempty"`
	Error   *rpcError       `json:"error,omitempty"`
}

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// JSON-RPC error codes.
const (
	rpcMethodNotFound = -32601
	rpcInvalidParams  = -32602
	rpcRefused        = -32000
)

func notification(method string, params any) rpcFrame[any] {
	return rpcFrame[any]{Version: "2.0", Method: method, Params: params}
}

// hubCall is a request from an agent.
type hubCall struct {
	rpcFrame[json.RawMessage]
	socket *socket
	agent  string // empty before registration
	opts   HubOptions
}

func (c *hubCall) reply(result any) {
	if c.ID != nil {
		c.socket.send(rpcFrame[any]{Version: "2.0", ID: c.ID, Result: result})
	}
}

func (c *hubCall) fail(code int, message string) {
	if c.ID != nil {
		c.socket.send(rpcFrame[any]{Version: "2.0", ID: c.ID, Error: &rpcError{code, message}})
	}
}

// StartHub starts a hub on a free loopback port.
func StartHub(opts HubOptions) (*Hub, error) {
	opts.APIKey = cmp.Or(opts.APIKey, "sai_"+rand.Text())
	opts.OwnerID = cmp.Or(opts.OwnerID, uuid.NewString())
	if opts.Directory == nil {
		opts.Directory = builtInAgents()
	}
	h := &Hub{
		opts:       opts,
		signingKey: []byte(rand.Text() + rand.Text()),
		agents:     map[string]*socket{},
		claimed:    map[string]DirectoryAgent{},
		tasks:      map[string]*Log[TaskEvent]{},
		delegated:  map[string][]chan TaskEvent{},
		files:      map[string]File{},
	}
	h.Downloads = &h.storage.Requests
	h.Registrations.discard, h.Heartbeats.discard = opts.Discard, opts.Discard
	h.Delegations.discard, h.Responses.discard = opts.Discard, opts.Discard

	mux := http.NewServeMux()
	mux.HandleFunc("GET /ws/agents", h.accept)
	mux.HandleFunc("POST /auth/agent-token", h.exchangeToken)
	mux.HandleFunc("GET /api/v1/files/{id}", h.withKey(h.describeFile))
	mux.HandleFunc("POST /api/v1/self-hosted/agents", h.withKey(h.claimAgent))
	if err := h.storage.start(http.HandlerFunc(h.serveFile), opts.Discard); err != nil {
		return nil, err
	}
	if err := h.start(mux, opts.Discard); err != nil {
		h.storage.Close()
		return nil, err
	}
	return h, nil
}

// Close stops the hub and waits for all of its goroutines.
func (h *Hub) Close() {
	h.Endpoint.Close()
	h.storage.Close()
}

// URL is the address of the agents' WebSocket.
func (h *Hub) URL() string { return "ws://" + h.addr + "/ws/agents" }

// APIURL is the base of the REST API.
func (h *Hub) APIURL() string { return "http://" + h.addr }

// APIKey is the key that the hub accepts now.
func (h *Hub) APIKey() string { return h.options().APIKey }

// OwnerID is the user id of the key's owner.
func (h *Hub) OwnerID() string { return h.options().OwnerID }

// Configure changes the options. Replace their maps and slices rather than
// edit them, and call no method of the hub from change.
func (h *Hub) Configure(change func(*HubOptions)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(&h.opts)
}

func (h *Hub) options() HubOptions {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.opts
}

// WaitRegistered waits until the agent has a live, registered socket. Here
// and in the hub's other methods, an empty name means the last to register.
func (h *Hub) WaitRegistered(ctx context.Context, agent string) error {
	return h.joined.wait(ctx, &h.mu, func() bool { return h.agents[cmp.Or(agent, h.latest)].live() })
}

func (h *Hub) socketOf(agent string) (name string, s *socket, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	name = cmp.Or(agent, h.latest)
	if s = h.agents[name]; !s.live() {
		return name, nil, ErrNotConnected
	}
	return name, s, nil
}

// request sends a request with a numeric id, which it returns as text.
func (h *Hub) request(agent, method string, params any) (string, error) {
	_, s, err := h.socketOf(agent)
	if err != nil {
		return "", err
	}
	id := strconv.FormatInt(h.requestIDs.Add(1), 10)
	s.send(rpcFrame[any]{Version: "2.0", ID: json.RawMessage(id), Method: method, Params: params})
	return id, nil
}

// RequestUpdate sends agent.update and returns the id to look for in Responses.
func (h *Hub) RequestUpdate(agent, version string) (string, error) {
	return h.request(agent, "agent.update", struct {
		Version string `json:"latest_version"`
		Reason  string `json:"reason"`
	}{version, "update available"})
}

// RemoveAgent sends agent.removed and closes the agent's socket.
func (h *Hub) RemoveAgent(agent, reason string) error {
	name, s, err := h.socketOf(agent)
	if err != nil {
		return err
	}
	s.send(notification("agent.removed", struct {
		Agent  string `json:"agent_name"`
		Reason string `json:"reason"`
	}{name, reason}))
	s.close(websocket.CloseNormalClosure, "agent removed")
	return nil
}

func (h *Hub) accept(w http.ResponseWriter, r *http.Request) {
	opts := h.options()
	if opts.TokenInQuery && !h.validToken(r.URL.Query().Get("token"), audienceAgent) {
		http.Error(w, "token required", http.StatusUnauthorized)
		return
	}
	h.upgrade(w, r, func(s *socket) {
		opts.expectHeartbeat(s)
		if !opts.NoGreeting {
			s.send(notification("connection.established", struct {
				ID string `json:"connection_id"`
			}{uuid.NewString()}))
		}
		var agent string
		s.read(func(frame []byte) {
			call := &hubCall{socket: s, agent: agent, opts: h.options()}
			if json.Unmarshal(frame, &call.rpcFrame) == nil && call.Version == "2.0" {
				h.dispatch(call)
				agent = call.agent
			}
		})
	})
}

func (o *HubOptions) expectHeartbeat(s *socket) {
	_ = s.ws.SetReadDeadline(time.Now().Add(cmp.Or(o.HeartbeatTimeout, 90*time.Second)))
}

func (h *Hub) dispatch(c *hubCall) {
	switch {
	case c.Method == "":
		response := Response{ID: idText(c.ID), Result: c.Result}
		if c.Error != nil {
			response.Code = c.Error.Code
		}
		h.Responses.Add(response)
	case c.opts.Unanswered[c.Method]:
	case c.opts.RPCErrors[c.Method] != "":
		c.fail(rpcRefused, c.opts.RPCErrors[c.Method])
	case c.Method == "heartbeat":
		c.opts.expectHeartbeat(c.socket)
		h.Heartbeats.Add(time.Now())
		c.socket.send(notification("heartbeat_ack", struct{}{}))
	case c.Method == "agent.register":
		h.register(c)
	case c.agent == "":
		c.fail(rpcRefused, "Agent not registered")
	case c.Method == "task.status", c.Method == "task.complete":
		h.taskUpdate(c)
	case c.Method == "agent.search":
		h.search(c)
	case c.Method == "agent.send_task":
		h.delegate(c)
	default:
		c.fail(rpcMethodNotFound, "Method not found")
	}
}

// idText gives a JSON-RPC id, string or number, as text.
func idText(id json.RawMessage) string {
	var text string
	if json.Unmarshal(id, &text) != nil {
		return string(id)
	}
	return text
}

func (h *Hub) register(c *hubCall) {
	reg := Registration{Params: c.Params}
	if json.Unmarshal(c.Params, &reg) != nil || reg.Agent == "" {
		c.fail(rpcInvalidParams, "agent_name is required")
		return
	}
	// The answer is queued under the lock so that no task can overtake it.
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case c.opts.RefuseRegister != "":
		reg.Refusal = c.opts.RefuseRegister
	case !h.validToken(reg.Token, audienceAgent):
		reg.Refusal = "Invalid or expired auth token"
	case h.agents[reg.Agent].live():
		reg.Refusal = "Agent " + reg.Agent + " already connected"
	}
	result := struct {
		Registered bool   `json:"registered"`
		Error      string `json:"error,omitempty"`
		Agent      string `json:"agent_id,omitempty"`
		OwnerID    string `json:"owner_user_id,omitempty"`
	}{Error: reg.Refusal}
	if reg.Refusal == "" {
		result.Registered, result.Agent, result.OwnerID = true, reg.Agent, c.opts.OwnerID
		c.agent, h.latest, h.agents[reg.Agent] = reg.Agent, reg.Agent, c.socket
		h.joined.notify()
	}
	h.Registrations.Add(reg)
	c.reply(result)
}
