// Package hub speaks the Society AI hub's protocol: tasks in, answers out, search and delegation.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
)

const (
	// Network is the hub's name in tasks and in status.
	Network = "hub"

	heartbeatEvery = 30 * time.Second
	// greetingWait is how long to wait for the hub to speak first.
	greetingWait = 3 * time.Second
	maxFrameIn   = 16 << 20
	// maxFrameOut is the receive limit of the official clients' WebSocket library.
	maxFrameOut = 1 << 20
)

// Hub is the agent's connection to the hub.
type Hub struct {
	*link.Link
	settings Settings
	version  string
	log      *slog.Logger
	http     *wire.Client
	calls    link.Calls[reply]
	// cached is the latest token, or nil.
	cached atomic.Pointer[token]
	// inbox is set by Run.
	inbox task.Inbox
	// identity is that of the latest registration.
	identity atomic.Pointer[string]
}

// New returns a hub that connects when Run is called.
func New(settings Settings, version string, log *slog.Logger) *Hub {
	h := &Hub{settings: settings, version: version, log: log, http: wire.NewClient()}
	h.Link = link.New(link.Options{
		Name: Network, Session: h.session, MaxDelay: 15 * time.Second, MaxFrame: maxFrameIn, Log: log,
		Unreachable: fault.Problem{
			Code: "hub_unreachable", Message: "the hub cannot be reached",
			Remedy: "sideclaw keeps trying. If it lasts, check the network and SOCIETY_AI_HUB_URL.",
		},
	})
	return h
}

// Info implements task.Connector.
func (h *Hub) Info() task.Info {
	return task.Info{Name: Network, Title: "Hub", Agent: h.settings.AgentName, KnowsOwner: true}
}

// Identity implements task.Connector. It includes the owner, which only a registration tells.
func (h *Hub) Identity() string {
	return *cmp.Or(h.identity.Load(), new(string))
}

// Run implements task.Connector.
func (h *Hub) Run(ctx context.Context, inbox task.Inbox) {
	h.inbox = inbox
	h.Supervise(ctx)
}

// session is one connection's state.
type session struct {
	*Hub
	attempt    *link.Attempt
	conn       *link.Conn
	token      token
	registerID string
	register   func()
}

func (h *Hub) session(ctx context.Context, attempt *link.Attempt) error {
	defer h.http.DropIdle()
	token, err := h.token(ctx)
	if err != nil {
		return err
	}
	// The bare URL keeps the token out of access logs; some hubs want it there all the same.
	conn, _, err := attempt.Dial(ctx, h.settings.URL)
	if status := wire.StatusOf(err); status == http.StatusUnauthorized || status == http.StatusForbidden {
		conn, _, err = attempt.Dial(ctx, h.settings.URL+"?token="+url.QueryEscape(token.jwt))
		if err != nil {
			h.forgetToken()
		}
	}
	if err != nil {
		return err
	}
	s := &session{Hub: h, attempt: attempt, conn: conn, token: token, registerID: h.calls.NewID()}
	s.register = sync.OnceFunc(func() {
		_ = conn.Send(request(s.registerID, "agent.register", registration{h.settings.AgentName, token.jwt, h.settings.Visibility, h.version}))
	})
	defer time.AfterFunc(greetingWait, s.register).Stop()
	attempt.Go(func() {
		for link.Sleep(ctx, heartbeatEvery) {
			_ = conn.Send(request("", "heartbeat", struct{}{}))
		}
	})
	attempt.Go(func() { h.keepTokenFresh(ctx) })
	for {
		in, _, err := link.Next[frame](conn)
		if err != nil {
			return errors.New(h.scrub(err.Error()))
		}
		if err := s.handle(ctx, in); err != nil {
			return err
		}
	}
}

// handle acts on one frame. An error ends the session.
func (s *session) handle(ctx context.Context, in frame) error {
	switch in.Method {
	case "":
		if string(in.id()) == s.registerID {
			return s.registered(in)
		}
		s.calls.Answer(string(in.id()), reply{body: in.Result, refusal: in.Error})
	case "connection.established":
		s.register()
	case "delegation.result":
		id := wire.Get[wire.Text](in.Params.Value, "original_id")
		s.calls.Answer(string(id), reply{body: in.Params.Value, final: true})
	case "task.execute":
		s.execute(in)
	case "task.cancel", "tasks/cancel":
		s.cancel(ctx, in)
	case "agent.update":
		s.respond(in, noUpdating)
	case "agent.removed":
		name := wire.Get[string](in.Params.Value, "agent_name")
		if name == "" || strings.EqualFold(name, s.settings.AgentName) {
			return agentRemoved
		}
	}
	return nil
}

func (s *session) respond(to frame, r response) {
	if to.id() != "" {
		r.Version, r.ID = "2.0", to.ID
		_ = s.conn.Send(wire.Encode(r))
	}
}

func (s *session) registered(in frame) error {
	result := wire.Get[registrationResult](in.Result)
	if result.Registered {
		s.learnOwner(result.OwnerID)
		_, place, _ := strings.Cut(s.settings.URL, "://")
		s.identity.Store(new(text.Digest(strings.ToLower(place), strings.ToLower(s.settings.AgentName), s.token.owner)))
		s.attempt.Up()
		return nil
	}
	reason := s.scrub(string(result.Error + wire.Get[wire.Text](in.Error)))
	refusal := &link.Refusal{Wait: time.Second, Problem: fault.Problem{
		Code: "hub_refused", Message: fmt.Sprintf("the hub refused the name %q: %s", s.settings.AgentName, reason),
		Remedy: "sideclaw keeps trying. Check that the agent exists on the hub under that name.",
	}}
	switch lower := strings.ToLower(reason); {
	case strings.Contains(lower, "already connected"):
		refusal.Code = "hub_name_in_use"
		refusal.Remedy = "Stop the other client that uses this name, such as the Society AI plugin or a second sideclaw. A dead connection frees it within 90 s."
	case strings.Contains(lower, "owned by another user"), strings.Contains(lower, "routing id mismatch"):
		refusal.Code, refusal.Wait = "hub_name_taken", link.Never
		refusal.Remedy = "Set SOCIETY_AI_AGENT_NAME to an agent that this API key owns, then restart sideclaw."
	default:
		s.forgetToken() // the token may be what was refused
	}
	return refusal
}

// learnOwner prefers the registration's owner to the token's, which older hubs leave as the only one.
func (s *session) learnOwner(registered wire.Field[wire.ID]) {
	if registered.Invalid || registered.Value != "" {
		s.token.owner = string(registered.Value)
	}
	if s.token.owner == "" {
		s.log.Warn("the hub gave no readable id for the agent's owner, so the owner gets the guest")
	}
}

var agentRemoved = &link.Refusal{Wait: link.Never, Problem: fault.Problem{
	Code: "hub_agent_removed", Message: "the agent was deleted on the hub",
	Remedy: "Register an agent with `sideclaw init`, then restart sideclaw.",
}}

// scrub makes the hub's own words fit for a log, an error or the status.
func (h *Hub) scrub(words string) string {
	token := h.cachedToken()
	return text.Line(secret.Scrub(words, token.key, token.jwt))
}
