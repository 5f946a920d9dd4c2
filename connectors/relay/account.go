// Package relay speaks the Agent Relay Protocol: mentions and flows in, posts out.
package relay

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/wire"
	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	maxFrameIn  = 16 << 20
	maxIDBytes  = 256
	maxChannels = 10_000
)

// Account is one agent identity on one relay.
type Account struct {
	*link.Link
	settings Settings
	network  string
	inbox    task.Inbox
	// stateName names the account's state, and is part of its channels' state names and of its tasks' keys.
	stateName string
	log       *slog.Logger
	http      *wire.Client
	// lifetime ends with Run; it bounds the channels' work.
	lifetime context.Context
	end      context.CancelFunc
	workers  sync.WaitGroup
	// catchUps and lookups bound the listings being read. They are two, so that no lookup waits for a long catch-up.
	catchUps, lookups *semaphore.Weighted
	// maxWait is how long a live message or a turn waits for the relay to answer, before it goes on without.
	maxWait time.Duration
	// skew is the relay's clock less ours, when they differ by seconds.
	skew         atomic.Int64
	backlogBytes atomic.Int64
	// login is nil until the relay has accepted a socket.
	login atomic.Pointer[login]

	mu    sync.Mutex
	uuid  string
	state *journalv1.RelayAccount
	// resumed says that there was an earlier connection, so that messages may have been missed.
	resumed  bool
	channels map[string]*channel
	problems map[problemKey]error
	// aliases covers the latest posts, so that an equal text is not taken for another one.
	aliases []alias
}

// New returns an account that connects when Run is called.
func New(settings Settings, log *slog.Logger) *Account {
	a := &Account{
		settings: settings, network: task.RelayPrefix + settings.Account, http: wire.NewClient(),
		catchUps: semaphore.NewWeighted(maxListings), lookups: semaphore.NewWeighted(maxListings),
		maxWait: 3 * time.Second, uuid: canonical(settings.AgentUUID), state: &journalv1.RelayAccount{},
		channels: map[string]*channel{}, problems: map[problemKey]error{},
	}
	a.log = log.With("network", a.network)
	a.lifetime, a.end = context.WithCancel(context.Background())
	a.Link = link.New(link.Options{
		Name: a.network, Session: a.session, MaxDelay: 15 * time.Second, MaxFrame: maxFrameIn, Log: log,
		Unreachable: a.problem("relay_unreachable", "it cannot be reached",
			"sideclaw keeps trying. If it lasts, check the network and the account's relayUrl."),
	})
	return a
}

// Name is the account's name in the settings.
func (a *Account) Name() string { return a.settings.Account }

// Info implements task.Connector.
func (a *Account) Info() task.Info {
	return task.Info{Name: a.network, Title: "Relay " + a.settings.Account, Agent: a.settings.AgentID}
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
	a.loadState()
	a.Supervise(ctx)
	a.mu.Lock()
	a.end()
	a.mu.Unlock()
	a.workers.Wait()
	a.http.DropIdle()
}

func (a *Account) goLocked(work func()) {
	if a.lifetime.Err() == nil {
		a.workers.Go(work)
	}
}

// Reachable implements task.Connector. Posts go by REST, so after the first login they do not wait for the socket.
func (a *Account) Reachable() (bool, <-chan struct{}) {
	_, changed := a.Current()
	return a.login.Load() != nil, changed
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

// fitsPath reports whether an id from the relay can stand in a URL's path.
func fitsPath(id string) bool { return strings.Trim(id, ".") != "" && len(id) <= maxIDBytes }

// Probe implements task.Connector. It tries the token by REST, so it takes no running client's identity.
func (a *Account) Probe(ctx context.Context) error {
	defer a.http.DropIdle()
	err := a.learnUUID(ctx)
	if err == nil || wire.StatusOf(err) == http.StatusNotFound {
		_, err = a.memberships(ctx)
	}
	if wire.StatusOf(err) == http.StatusNotFound {
		return nil // the relay has no such listing, and took the token
	}
	return a.explain(err)
}
