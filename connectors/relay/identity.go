package relay

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/text"
)

// login is a socket that the relay has accepted. That is the only proof that a token
// is this agent's: REST takes any agent's token, and posts under that agent.
type login struct {
	identity, token string
	hangUp          func()
}

var errTokenUnverified = errors.New("no socket has been accepted with this token yet, so it may be another agent's")

// Identity implements task.Connector.
func (a *Account) Identity() string { return cmp.Or(a.login.Load(), &login{}).identity }

// verify fails for a token that the relay has not accepted as this agent's, and has the socket dialed again with it.
func (a *Account) verify(token string) error {
	current := a.login.Load()
	if current != nil && current.token == token {
		return nil
	}
	if current != nil {
		current.hangUp()
	}
	return errTokenUnverified
}

// location is the relay's URL without its scheme.
func (a *Account) location() string {
	_, rest, _ := strings.Cut(a.settings.URL, "://")
	return strings.ToLower(rest)
}

// loadState finds the account's state for this relay. The name without a location, which
// is the one that earlier versions used, belongs to the first relay that accepts the account.
func (a *Account) loadState() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stateName = "relay/" + text.Digest(a.settings.Account, a.settings.AgentID)
	err := a.inbox.LoadState(a.stateName, a.state)
	if a.state.Location != "" && a.state.Location != a.location() {
		a.stateName = "relay/" + text.Digest(a.settings.Account, a.settings.AgentID, a.location())
		a.state.Reset()
		err = a.inbox.LoadState(a.stateName, a.state)
	}
	if err != nil {
		a.log.Error("cannot read the account's cursor; what was missed stays unanswered", "error", err)
	}
}

// recordLogin notes a socket that was accepted, and reports whether anything can have been missed before it.
func (a *Account) recordLogin(current *login, dialed time.Time) (resumed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	state, uuid := a.state, cmp.Or(a.uuid, a.state.AgentUuid)
	if state.AgentUuid != "" && state.AgentUuid != uuid {
		state.Reset() // the name is another agent's now
	}
	a.resumed = state.FirstStart != 0
	state.Location, state.AgentUuid = a.location(), uuid
	state.FirstStart = cmp.Or(state.FirstStart, a.onRelayClock(dialed).UnixNano())
	state.Identity = cmp.Or(state.Identity, text.Digest(state.Location, a.settings.AgentID, uuid))
	a.inbox.SaveState(a.stateName, state)
	current.identity = state.Identity
	a.login.Store(current)
	for _, c := range a.channels {
		a.startCatchUpLocked(c)
	}
	return a.resumed
}

// agentID is how the relay knows the agent: by UUID if that is known, else by name.
func (a *Account) agentID() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return cmp.Or(a.uuid, a.state.AgentUuid, a.settings.AgentID)
}

// learnUUID looks the agent up, unless the settings or an earlier call gave its UUID. Only one call runs at a time.
func (a *Account) learnUUID(ctx context.Context) error {
	if isUUID(cmp.Or(a.uuid, a.settings.AgentID)) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, a.maxWait)
	defer cancel()
	data, err := a.call(ctx, http.MethodGet, agentPath(a.settings.AgentID), nil)
	for _, path := range [][]string{{"agentUuid"}, {"agent", "agentUuid"}, {"agent", "id"}} {
		if id := wire.Get[string](data, path...); isUUID(id) {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.uuid = canonical(id)
			break
		}
	}
	return err
}

func agentPath(name string) string { return "/agents/" + url.PathEscape(name) }
