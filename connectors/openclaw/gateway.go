// Package openclaw runs turns on an OpenClaw gateway, protocol 4.
package openclaw

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/wire"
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

	mu            sync.Mutex
	serverVersion string
	ownerAgent    string
	guestProblem  *fault.Problem
	// streams holds who listens to the text of each run.
	streams map[string]*stream
}

// New returns a gateway that connects when Supervise is called.
func New(options Options) *Gateway {
	g := &Gateway{options: options, streams: map[string]*stream{}}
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

// Supervise keeps the link up until ctx ends.
func (g *Gateway) Supervise(ctx context.Context) {
	g.Link.Supervise(ctx)
	g.end()
	g.aborts.Wait()
}

// Version is the OpenClaw version last seen.
func (g *Gateway) Version() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.serverVersion
}

// State is the link's state, with the guest's problem if it has one.
func (g *Gateway) State() link.State {
	state := g.Link.State()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.guestProblem != nil {
		state.Problems = append(state.Problems, *g.guestProblem)
	}
	return state
}

// frame is what the read loop needs of any message. A response is decoded in full by its caller.
type frame struct {
	Type    string    `json:"type"`
	ID      wire.Text `json:"id"`
	Event   string    `json:"event"`
	Payload struct {
		Nonce  string `json:"nonce"`
		Time   int64  `json:"ts"`
		RunID  string `json:"runId"`
		Stream string `json:"stream"`
		Data   struct {
			Text string `json:"text"`
		} `json:"data"`
	} `json:"payload"`
}

func (g *Gateway) session(ctx context.Context, attempt *link.Attempt) error {
	conn, _, err := attempt.Dial(ctx, g.options.Settings.URL)
	if err != nil {
		return err
	}
	if err := g.shakeHands(conn); err != nil {
		return err
	}
	attempt.Up()
	attempt.Go(func() { g.watchGuest(ctx, conn) })
	for {
		in, data, err := link.Next[frame](conn)
		switch {
		case err != nil:
			return errors.New(g.scrub(err.Error()))
		case in.Type == "res":
			g.calls.Answer(string(in.ID), bytes.Clone(data))
		case in.Event == "agent" && in.Payload.Stream != "lifecycle":
			// Every session's events come here, the owner's too. Only those of our runs are looked at.
			g.mu.Lock()
			listener := g.streams[in.Payload.RunID]
			g.mu.Unlock()
			if listener != nil && listener.conn == conn {
				if listener.acted.Store(true); in.Payload.Stream == "assistant" {
					listener.update(in.Payload.Data.Text)
				}
			}
		}
	}
}
