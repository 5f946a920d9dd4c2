package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/gorilla/websocket"
)

// GatewayOptions set how a [Gateway] behaves. The zero value is a healthy
// gateway, and [Gateway.Configure] changes any of them but Discard while it runs.
type GatewayOptions struct {
	Token  string // the shared secret; default: random
	Script Script // default: an instant short reply

	// Agents lists the default agent first. Nil means main, which has every
	// tool, and a restricted guest.
	Agents []GatewayAgent
	// MCPTools are the tools of the configured MCP servers, as server__tool.
	// Nil means a few of sideclaw's. As on the real gateway, every run fails
	// for an agent whose allow list matches no tool.
	MCPTools []string
	// Settings is a JSON merge patch of openclaw.json, laid over what Agents and MCPTools amount to.
	// It can set models, runtimes and tool policies.
	Settings string
	// Unapplied makes config.get report an edit that the gateway has not taken up.
	Unapplied bool
	// FailingModels, each a provider/model, fail over to the next model of the chain.
	FailingModels []string
	// SessionModels holds, by full session key, a model that was chosen for that session alone.
	SessionModels map[string]string
	// StoredLogins are CLI backends, such as claude-cli, that have a credential which openclaw.json does not show.
	StoredLogins []string

	Refuse     Refusal         // how to treat a correct handshake
	Stopping   bool            // answer every call with gateway-restarting
	Unanswered map[string]bool // methods to ignore
	Busy       map[string]int  // by method, how many of the next calls get "The server is busy"

	TickInterval  time.Duration // default 30 s; applies to new sockets
	MaxConcurrent int           // runs at once; default 8, as on a small real gateway
	ContextBytes  int           // if set, a session that holds more needs a compaction, which fails
	MCPSlots      int           // sessions that can hold a connection to the MCP servers; default 256
	ResumeDelay   time.Duration // from Restart until interrupted runs resume

	Discard bool // keep no Requests, Calls or Runs, only counts; history is always kept
}

// Gateway is a scripted OpenClaw gateway that speaks protocol 4.
type Gateway struct {
	Endpoint
	Calls Log[GatewayCall] // every request, connect included
	Runs  Log[*Run]        // every call of the script, which stands for the model
	// Programs names, for each run that left the built-in runtime, the program that ran it with tools of its own.
	Programs Log[string]

	mu       sync.Mutex
	opts     GatewayOptions
	joined   signal
	bootID   string
	booted   time.Time
	file     settingsFile
	clients  map[*gatewayClient]struct{}
	sessions map[string]*session
	runs     map[string]*Run // this boot's, by id
	ready    []*Run          // heads of their sessions, waiting for a slot
	running  int
	slots    int // sessions that hold an MCP slot
	finished int // how many runs have ended; each remembers its place in that order
	expired  int // runs up to this place have left the idempotency cache
	forgot   int // and up to this one, agent.wait's memory
}

// GatewayCall is one request as it arrived.
type GatewayCall struct {
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
}

type gatewayClient struct {
	*socket
	nonce     string
	hasOrigin bool

	connected  bool
	device     string
	scopes     []string
	scoped     bool // has the cap session-scoped-events
	subscribed map[string]bool
}

// gatewayRequest is a call being served, under the gateway's mutex.
type gatewayRequest struct {
	GatewayCall
	Type   string `json:"type"`
	ID     string `json:"id"`
	client *gatewayClient
}

type gatewayResponse struct {
	Type    string        `json:"type"`
	ID      string        `json:"id"`
	OK      bool          `json:"ok"`
	Payload any           `json:"payload,omitempty"`
	Error   *gatewayError `json:"error,omitempty"`
}

type gatewayEvent struct {
	Type    string `json:"type"`
	Event   string `json:"event"`
	Payload any    `json:"payload"`
}

type gatewayError struct {
	Code         string       `json:"code"`
	Message      string       `json:"message"`
	Details      errorDetails `json:"details,omitzero"`
	Retryable    bool         `json:"retryable,omitempty"`
	RetryAfterMs int          `json:"retryAfterMs,omitempty"`
}

type errorDetails struct {
	Code             string `json:"code,omitempty"`
	Reason           string `json:"reason,omitempty"`
	RequestID        string `json:"requestId,omitempty"`
	MissingScope     string `json:"missingScope,omitempty"`
	ExpectedProtocol int    `json:"expectedProtocol,omitempty"`
}

const (
	scopeWrite = "operator.write"
	scopeAdmin = "operator.admin"
)

func invalid(message string) *gatewayError {
	return &gatewayError{Code: "INVALID_REQUEST", Message: message}
}

func unavailable(message string) *gatewayError {
	return &gatewayError{Code: "UNAVAILABLE", Message: message}
}

func missingScope(scope string) *gatewayError {
	return &gatewayError{Code: "FORBIDDEN", Message: "missing scope: " + scope, Details: errorDetails{Code: "MISSING_SCOPE", MissingScope: scope}}
}

func (e *gatewayError) because(code string) *gatewayError {
	e.Details.Code = code
	return e
}

func (e *gatewayError) retryAfter(ms int, reason string) *gatewayError {
	e.Retryable, e.RetryAfterMs, e.Details.Reason = true, ms, reason
	return e
}

func (r *gatewayRequest) respond(payload any, failure *gatewayError) {
	r.client.send(gatewayResponse{"res", r.ID, failure == nil, payload, failure})
}

// decode reads closed params, in which only the space-separated fields may appear.
func (r *gatewayRequest) decode(into any, fields string) *gatewayError {
	var given map[string]json.RawMessage
	if r.Params == nil {
		return nil
	}
	if err := cmp.Or(json.Unmarshal(r.Params, &given), json.Unmarshal(r.Params, into)); err != nil {
		return invalid("invalid " + r.Method + " params: " + err.Error())
	}
	allowed := strings.Fields(fields)
	for name := range given {
		if !slices.Contains(allowed, name) {
			return invalid("invalid " + r.Method + " params: at root: unexpected property '" + name + "'")
		}
	}
	return nil
}

// StartGateway starts a gateway on a free loopback port.
func StartGateway(opts GatewayOptions) (*Gateway, error) {
	opts.Token = cmp.Or(opts.Token, rand.Text())
	if opts.Agents == nil {
		opts.Agents = []GatewayAgent{{ID: "main", Workspace: "/sandbox/workspace"}, RestrictedGuest()}
	}
	if opts.MCPTools == nil {
		opts.MCPTools = []string{"sideclaw__search_agents", "sideclaw__delegate_task", "sideclaw-guest__search_agents"}
	}
	g := &Gateway{
		opts: opts, bootID: uuid.NewString(), booted: time.Now(),
		clients: map[*gatewayClient]struct{}{}, sessions: map[string]*session{}, runs: map[string]*Run{},
	}
	g.Calls.discard, g.Runs.discard = opts.Discard, opts.Discard
	g.maxBacklog = gatewayBacklog
	g.loadSettings()
	if err := g.start(http.HandlerFunc(g.accept), opts.Discard); err != nil {
		return nil, err
	}
	return g, nil
}

// URL is the address of the gateway's WebSocket.
func (g *Gateway) URL() string { return "ws://" + g.addr }

// Token is the secret that the gateway accepts now.
func (g *Gateway) Token() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.opts.Token
}

// Configure changes the options. Call no method of the gateway from change.
func (g *Gateway) Configure(change func(*GatewayOptions)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change(&g.opts)
	g.loadSettings()
	g.schedule()
}

// WaitConnected waits until some client has a live socket and its hello-ok.
func (g *Gateway) WaitConnected(ctx context.Context) error {
	return g.joined.wait(ctx, &g.mu, func() bool {
		for client := range g.clients {
			if client.live() {
				return true
			}
		}
		return false
	})
}

func (g *Gateway) accept(w http.ResponseWriter, r *http.Request) {
	g.upgrade(w, r, func(s *socket) {
		client := &gatewayClient{socket: s, nonce: uuid.NewString(), hasOrigin: r.Header.Get("Origin") != "", subscribed: map[string]bool{}}
		s.send(gatewayEvent{"event", "connect.challenge", stamped{client.nonce, time.Now().UnixMilli()}})
		s.read(func(frame []byte) {
			request := &gatewayRequest{client: client}
			if json.Unmarshal(frame, request) == nil && request.Type == "req" {
				g.serve(request)
			}
		})
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.clients, client)
	})
}

type stamped struct {
	Nonce string `json:"nonce,omitempty"`
	TS    int64  `json:"ts"`
}

func (g *Gateway) serve(r *gatewayRequest) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !r.client.live() { // a crash came first
		return
	}
	g.Calls.Add(r.GatewayCall)
	switch {
	case g.opts.Unanswered[r.Method]:
	case !r.client.connected:
		if failure := g.handshake(r); failure != nil {
			r.respond(nil, failure)
			r.client.close(failure.closeCode(), failure.Code)
		}
	default:
		if failure := g.dispatch(r); failure != nil {
			r.respond(nil, failure)
		}
	}
}

func (e *gatewayError) closeCode() int {
	switch {
	case e.Details.ExpectedProtocol != 0:
		return websocket.CloseProtocolError
	case e.Code == "UNAVAILABLE":
		return websocket.CloseTryAgainLater
	}
	return websocket.ClosePolicyViolation
}

const gatewayMethods = "agent agent.wait chat.abort chat.history chat.message.get config.get " +
	"health models.authStatus models.list sessions.describe " +
	"sessions.abort sessions.delete sessions.fork sessions.list sessions.patch tasks.list " +
	"sessions.create sessions.messages.subscribe sessions.messages.unsubscribe tools.effective"

// dispatch serves a call. A method either responds or returns its refusal.
func (g *Gateway) dispatch(r *gatewayRequest) *gatewayError {
	if g.opts.Stopping {
		return unavailable("gateway is restarting").retryAfter(1000, "gateway-restarting")
	}
	if !r.client.may(scopeWrite) {
		return missingScope(scopeWrite)
	}
	if g.opts.Busy[r.Method] > 0 {
		g.opts.Busy[r.Method]--
		return &gatewayError{Code: "UNAVAILABLE", Message: "The server is busy. Please try again in a moment.", Retryable: true}
	}
	switch r.Method {
	case "agent":
		return g.agent(r)
	case "agent.wait":
		return g.agentWait(r)
	case "chat.abort":
		return g.chatAbort(r)
	case "chat.history":
		return g.chatHistory(r)
	case "chat.message.get":
		return g.chatMessageGet(r)
	case "config.get":
		return g.configGet(r)
	case "health":
		return g.health(r)
	case "models.authStatus":
		return g.modelsAuthStatus(r)
	case "models.list":
		return g.modelsList(r)
	case "sessions.describe":
		return g.sessionsDescribe(r)
	case "sessions.abort":
		return g.sessionsAbort(r)
	case "sessions.delete":
		return g.sessionsDelete(r)
	case "sessions.fork":
		return g.sessionsFork(r)
	case "sessions.list":
		return g.sessionsList(r)
	case "sessions.patch":
		return g.sessionsPatch(r)
	case "tasks.list":
		return g.tasksList(r)
	case "sessions.create":
		return g.sessionsCreate(r)
	case "sessions.messages.subscribe", "sessions.messages.unsubscribe":
		return g.subscribe(r)
	case "tools.effective":
		return g.toolsEffective(r)
	}
	return missingScope(scopeAdmin) // what the real gateway says of an unknown method
}

func (c *gatewayClient) may(scope string) bool {
	return slices.Contains(c.scopes, scope) || slices.Contains(c.scopes, scopeAdmin)
}
