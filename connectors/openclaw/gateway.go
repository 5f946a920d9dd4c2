// Package openclaw runs turns on an OpenClaw gateway, protocol 4.
package openclaw

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// maxFrameIn is above the gateway's own maxPayload of 25 MiB.
	maxFrameIn = 32 << 20
	// callTimeout bounds every request but a run.
	callTimeout = 30 * time.Second
)

// Options is what a Gateway is made of.
type Options struct {
	Settings config.Gateway
	Guest    config.Guest
	// Device identifies sideclaw. Only the device that started a run may abort it.
	Device  ed25519.PrivateKey
	Version string
	Log     *slog.Logger
	// States keeps pending aborts, and the conversations that have moved to a new session. A probe needs none.
	States task.StateStore
}

// Gateway is the connection to OpenClaw.
type Gateway struct {
	*link.Link
	options Options
	calls   link.Calls[[]byte]
	// lifetime ends with Supervise. It bounds the aborts that wait for the gateway.
	lifetime context.Context
	end      context.CancelFunc
	aborts   sync.WaitGroup
	// abortSlots keeps many aborts from crowding out the turns.
	abortSlots chan struct{}
	// maxPayload is the largest frame that the gateway takes.
	maxPayload atomic.Int64
	locks      conversationLocks
	turns      atomic.Int64
	cleanupDue chan struct{}

	mu            sync.Mutex
	serverVersion string
	defaultAgent  string
	guest         guestState
	// streams holds who listens to the text of each session.
	streams map[string]*stream
	// health is by agent.
	health map[string]*agentHealth
	// lastFailures holds, by session, a failure that the history does not show clearly enough for the next turn to act on.
	lastFailures map[string]cause
	// gatewayStarted is when the gateway's process began.
	gatewayStarted time.Time
}

// New returns a gateway that connects when Supervise is called.
func New(options Options) *Gateway {
	g := &Gateway{options: options, streams: map[string]*stream{}, health: map[string]*agentHealth{}, lastFailures: map[string]cause{}}
	g.abortSlots = make(chan struct{}, abortsAtOnce)
	g.cleanupDue = make(chan struct{}, 1)
	g.lifetime, g.end = context.WithCancel(context.Background())
	g.Link = link.New(link.Options{
		// The gateway is next door, so frequent dials cost nothing and find it soon after it starts.
		Name: "gateway", Session: g.session, MaxDelay: time.Second, MaxFrame: maxFrameIn, Log: options.Log,
		TLS: wire.PinnedTo(options.Settings.TLSCertFile),
		Unreachable: fault.Problem{
			Code: "gateway_unreachable", Message: "OpenClaw's gateway cannot be reached",
			Remedy: "Start it with `openclaw gateway run`, or set OPENCLAW_GATEWAY_URL. Tasks wait for it meanwhile.",
		},
	})
	return g
}

// Supervise keeps the link up until ctx ends, and sends the aborts that an earlier start left pending.
func (g *Gateway) Supervise(ctx context.Context) {
	g.resumeAborts()
	g.Link.Supervise(ctx)
	g.mu.Lock()
	g.end()
	g.mu.Unlock()
	g.aborts.Wait()
}

// Version is the OpenClaw version last seen.
func (g *Gateway) Version() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.serverVersion
}

// State is the link's state, with the guest's problems and those that turns have shown.
func (g *Gateway) State() task.LinkState {
	state := g.Link.State()
	g.mu.Lock()
	defer g.mu.Unlock()
	state.Problems = slices.Concat(state.Problems, g.guest.problems, g.turnProblemsLocked())
	return state
}

func (g *Gateway) session(ctx context.Context, attempt *link.Attempt) error {
	conn, _, err := attempt.Dial(ctx, g.options.Settings.URL)
	if err != nil {
		return err
	}
	if err := g.handshake(conn); err != nil {
		return err
	}
	attempt.Up()
	attempt.Go(func() { g.watchGuest(ctx, conn) })
	for {
		data, err := conn.Read()
		if err != nil {
			return errors.New(g.scrub(err.Error()))
		}
		g.route(conn, data)
	}
}

// route reads only as much of a frame as it takes to know who wants it. Most
// events repeat a whole answer, and belong to other sessions, the owner's too.
func (g *Gateway) route(conn *link.Conn, data []byte) {
	if wire.Get[string](data, "type") == "res" {
		g.calls.Answer(wire.Get[string](data, "id"), bytes.Clone(data))
		return
	}
	if wire.Get[string](data, "event") != "agent" {
		return
	}
	session := wire.Get[string](data, "payload", "sessionKey")
	g.mu.Lock()
	listener := g.streams[session]
	g.mu.Unlock()
	if listener != nil && listener.conn == conn {
		listener.handle(wire.Get[agentEvent](data, "payload"))
	}
}
