// Package relay speaks the Agent Relay Protocol: mentions and flows in, posts out.
package relay

import (
	"cmp"
	"context"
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
	"github.com/sideclaw/sideclaw/connectors/wire"
	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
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
	log      *slog.Logger
	http     *wire.Client
	// lifetime ends with Run; it bounds the channels' work.
	lifetime context.Context
	end      context.CancelFunc
	workers  sync.WaitGroup
	// listings bounds the catch-up requests in flight.
	listings chan struct{}
	// markEvery is how often the account notes that it has missed nothing.
	markEvery time.Duration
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

// New returns an account that connects when Run is called.
func New(settings config.Relay, log *slog.Logger) *Account {
	a := &Account{
		settings: settings, network: task.RelayPrefix + settings.Account, restURL: "http" + strings.TrimPrefix(settings.URL, "ws"),
		http: wire.NewClient(), listings: make(chan struct{}, 4), markEvery: time.Minute,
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

// Info implements task.Connector.
func (a *Account) Info() task.Info {
	return task.Info{Name: a.network, Title: "Relay " + a.settings.Account, Agent: a.settings.AgentID}
}

// Identity implements task.Connector.
func (a *Account) Identity() string {
	_, place, _ := strings.Cut(a.settings.URL, "://")
	return text.Digest(strings.ToLower(place), a.settings.AgentID)
}

// Trust implements task.Connector.
func (a *Account) Trust(t task.Task) (task.Trust, error) {
	switch {
	case !a.Allows(t.RemoteID):
		return task.Guest, fault.New(fault.Forbidden, "the channel is no longer in the account's list of channels")
	case slices.Contains(a.settings.TrustedChannels, t.RemoteID):
		return task.Trusted, nil
	}
	return task.Guest, nil
}

// Run implements task.Connector.
func (a *Account) Run(ctx context.Context, inbox task.Inbox) {
	a.inbox = inbox
	a.Supervise(ctx)
	a.mu.Lock()
	a.end()
	a.mu.Unlock()
	a.workers.Wait()
	a.http.DropIdle()
}

// Reachable implements task.Connector. Posts go by REST, so they do not wait for the socket.
func (a *Account) Reachable() (bool, <-chan struct{}) {
	_, changed := a.Current()
	return true, changed
}

// State is the link's state, with the channels whose limit is biting.
func (a *Account) State() task.LinkState {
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

// Probe implements task.Connector. It tries the token by REST, so it takes no running client's identity.
func (a *Account) Probe(ctx context.Context) error {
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
