// Package relay speaks the Agent Relay Protocol: mentions and flows in, posts out.
package relay

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/sideclaw/sideclaw/connectors/link"
	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
	"github.com/sideclaw/sideclaw/internal/wire"
)

const (
	maxFrameIn  = 16 << 20
	maxIDBytes  = 256
	maxChannels = 10_000
	// lookupTimeout keeps a slow directory from holding up the socket.
	lookupTimeout = 3 * time.Second
)

// Account is one agent identity on one relay.
type Account struct {
	*link.Link
	settings config.Relay
	network  string
	restURL  string
	inbox    task.Inbox
	journal  *journal.Journal
	log      *slog.Logger
	http     *wire.Client
	// lifetime ends with Supervise; it bounds the channels' work.
	lifetime context.Context
	end      context.CancelFunc
	workers  sync.WaitGroup
	// listings bounds the catch-up requests in flight.
	listings chan struct{}
	// skew is the relay's clock less ours, when they differ by seconds.
	skew atomic.Int64

	mu       sync.Mutex
	uuid     string
	state    *journalv1.RelayAccount
	channels map[string]*channel
	// aliases covers the latest posts, so that an equal text is not taken for another one.
	aliases []alias
	// gaps counts the times when frames may have been missed.
	gaps int
}

// New returns an account that connects when Supervise is called.
func New(settings config.Relay, inbox task.Inbox, j *journal.Journal, log *slog.Logger) *Account {
	a := &Account{
		settings: settings, network: task.RelayPrefix + settings.Account, restURL: "http" + strings.TrimPrefix(settings.URL, "ws"),
		inbox: inbox, journal: j, http: wire.NewClient(), listings: make(chan struct{}, 4),
		uuid: settings.AgentUUID, state: &journalv1.RelayAccount{}, channels: map[string]*channel{},
	}
	a.log = log.With("network", a.network)
	a.lifetime, a.end = context.WithCancel(context.Background())
	a.Link = link.New(link.Options{
		Name: a.network, Session: a.session, MaxDelay: 15 * time.Second, MaxFrame: maxFrameIn, Log: log,
		Unreachable: a.problem("relay_unreachable", "it cannot be reached", "sideclaw keeps trying. If it lasts, check the network and the account's relayUrl."),
	})
	return a
}

// Name is the account's name in the settings.
func (a *Account) Name() string { return a.settings.Account }

// AgentName is the agent's name on the relay.
func (a *Account) AgentName() string { return a.settings.AgentID }

// Network is the account's name in tasks.
func (a *Account) Network() string { return a.network }

// Supervise keeps the link up until ctx ends.
func (a *Account) Supervise(ctx context.Context) {
	a.Link.Supervise(ctx)
	a.mu.Lock()
	a.end()
	a.mu.Unlock()
	a.workers.Wait()
	a.http.DropIdle()
}

// Reachable implements task.Network. Posts go by REST, so they do not wait for the socket.
func (a *Account) Reachable() (bool, <-chan struct{}) {
	_, changed := a.Current()
	return true, changed
}

// State is the link's state, with the channels whose limit is biting.
func (a *Account) State() link.State {
	state := a.Link.State()
	var muted []string
	for _, c := range a.knownChannels() {
		if c.muted.Load() {
			muted = append(muted, c.id)
		}
	}
	if slices.Sort(muted); len(muted) > 0 {
		state.Problems = append(state.Problems, a.problem("relay_loop_limit",
			"agents kept answering each other, so the agent has stopped in "+text.Line(strings.Join(muted, ", ")), "It answers again once a person posts in that channel."))
	}
	return state
}

func (a *Account) problem(code, message, remedy string) fault.Problem {
	return fault.Problem{Code: code, Message: "relay account " + a.settings.Account + ": " + message, Remedy: remedy}
}

// Allows reports whether the account's allow-list admits a channel.
func (a *Account) Allows(channelID string) bool {
	return len(a.settings.Channels) == 0 || slices.Contains(a.settings.Channels, canonical(channelID))
}

// Knows reports whether the account has seen a channel, or lists it.
func (a *Account) Knows(channelID string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.channels[canonical(channelID)] != nil || slices.Contains(a.settings.Channels, canonical(channelID))
}

func isUUID(id string) bool { return len(id) == 36 && uuid.Validate(id) == nil }

// canonical lower-cases a UUID. Other ids may differ in case alone.
func canonical(id string) string {
	if isUUID(id) {
		return strings.ToLower(id)
	}
	return id
}

// usable reports whether an id from the relay can stand in a URL's path.
func usable(id string) bool { return strings.Trim(id, ".") != "" && len(id) <= maxIDBytes }

// identity is how the relay knows the agent: by UUID if that is known, else by name.
func (a *Account) identity() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return cmp.Or(a.uuid, a.settings.AgentID)
}

func (a *Account) lookUpUUID(ctx context.Context) error {
	if isUUID(a.identity()) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	type record struct {
		AgentUUID string `json:"agentUuid"`
		ID        string `json:"id"`
	}
	var found struct {
		record
		Agent record `json:"agent"`
	}
	err := a.call(ctx, http.MethodGet, "/agents/"+url.PathEscape(a.settings.AgentID), nil, &found)
	if id := cmp.Or(found.AgentUUID, found.Agent.AgentUUID, found.Agent.ID); isUUID(id) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.uuid = canonical(id)
	}
	return err
}

// CheckToken tries the token by REST, so it takes no running client's identity.
func (a *Account) CheckToken(ctx context.Context) error {
	defer a.http.DropIdle()
	err := a.lookUpUUID(ctx)
	if err == nil || wire.StatusOf(err) == http.StatusNotFound {
		_, err = a.memberships(ctx)
	}
	if wire.StatusOf(err) == http.StatusNotFound {
		return nil // the relay has no such listing, and took the token
	}
	return a.explain(err)
}

func (a *Account) session(ctx context.Context, attempt *link.Attempt) error {
	token, err := a.settings.Token.Reveal()
	if err != nil {
		return err
	}
	_ = a.lookUpUUID(ctx) // the name does as well
	dialed := time.Now()
	conn, header, err := attempt.Dial(ctx, a.settings.URL+"/ws/agent/"+url.PathEscape(a.identity())+"?token="+url.QueryEscape(token))
	if err != nil {
		return a.explain(err)
	}
	defer a.http.DropIdle()
	a.noteClock(header)
	// A refusal comes as a close after the upgrade, so only a frame or a pong proves the token.
	accepted := sync.OnceFunc(func() {
		missed := a.markGap(dialed)
		attempt.Go(func() { a.keepUp(ctx, missed) })
		attempt.Up()
	})
	attempt.Go(func() {
		if conn.Confirm(ctx) == nil {
			accepted()
		}
	})
	for {
		in, _, err := link.Next[frame](conn)
		if err != nil {
			return a.explain(err)
		}
		if in.Type != "error" {
			accepted()
			a.handle(conn, in)
		}
	}
}

// explain gives the failures that a person can mend their remedy.
func (a *Account) explain(err error) error {
	refusal := func(wait time.Duration, code, message, remedy string) error {
		return &link.Refusal{Wait: wait, Problem: a.problem(code, message, remedy)}
	}
	switch cmp.Or(link.CloseCode(err), wire.StatusOf(err)) {
	case 4001, http.StatusUnauthorized, http.StatusForbidden:
		return refusal(time.Minute, "relay_bad_token", "the relay refused the token", "Set ARP_TOKEN, or the account's token, to this agent's current one.")
	case 4002, http.StatusNotFound:
		return refusal(time.Minute, "relay_unknown_agent", "the relay does not know the agent "+a.settings.AgentID, "Check ARP_AGENT_ID and ARP_RELAY_URL, or the account's agentId and relayUrl.")
	case 4003:
		// Dialling at once would make the two clients evict each other for ever.
		return refusal(5*time.Minute, "relay_displaced", "another client has connected as "+a.settings.AgentID,
			"Stop the other client, such as the ARP plugin or a second sideclaw. sideclaw tries again in five minutes, or when restarted.")
	}
	if link.CloseCode(err) != 0 {
		token, _ := a.settings.Token.Reveal()
		return errors.New(text.Line(secret.Scrub(err.Error(), token)))
	}
	return err
}

func (a *Account) handle(conn *link.Conn, in frame) {
	if in.Type == "heartbeat" {
		_ = conn.Send([]byte(`{"type":"heartbeat_ack"}`))
		return
	}
	channelID := canonical(string(in.ChannelID))
	if in.Message != nil && channelID == "" {
		channelID = canonical(string(in.Message.ChannelID))
	}
	if !a.Allows(channelID) {
		return
	}
	if in.Type == "summary_request" {
		_ = conn.Send(summarize(in))
		return
	}
	var work func(*channel)
	switch in.Type {
	case "channel_message":
		work = func(c *channel) { c.onMessage(in.post()) }
	case "mention_notification":
		work = func(c *channel) { c.onNotice(in.post()) }
	case "turn_notification", "synthesis_request":
		work = func(c *channel) { c.onTurn(in) }
	default:
		return
	}
	if c := a.channel(channelID); c != nil {
		c.do(func() { work(c) })
	}
}
