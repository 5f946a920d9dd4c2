package openclaw

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/openclaw/guestpolicy"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// settleLimit is how long the gateway gets to take up an edit of its settings, which takes about a second.
	settleLimit = 5 * time.Second
	settlePoll  = 250 * time.Millisecond
)

var (
	errInvalidSettings = errors.New("openclaw.json is not valid, so the settings that the gateway runs with are unknown")
	// errUnsettled is the cause of the errors that waiting may cure.
	errUnsettled = errors.New("the gateway has not taken up its settings")
)

// settingsSnapshot is the answer to config.get.
type settingsSnapshot struct {
	Valid  bool               `json:"valid"`
	Config guestpolicy.Config `json:"config"`
	// Config is the file's content, Saved identifies it, and Applied identifies what the gateway runs with.
	Saved   string `json:"configRevisionHash"`
	Applied string `json:"appliedConfigHash"`
}

// reviewGuest reads the guest afresh, since an edit applies within seconds. Whatever it cannot
// verify is a problem. The error is for a check that may work if it is repeated.
func (g *Gateway) reviewGuest(
	ctx context.Context, conn *link.Conn, session string,
) (*guestpolicy.Guest, []*guestpolicy.Problem, error) {
	deadline := time.Now().Add(settleLimit)
	guest, problems, err := g.readGuest(ctx, conn, session)
	for isUnsettled(err) && time.Now().Before(deadline) && link.Sleep(ctx, settlePoll) {
		guest, problems, err = g.readGuest(ctx, conn, session)
	}
	if isTransient(err) || ctx.Err() != nil {
		return nil, nil, cmp.Or(err, ctx.Err())
	}
	// The settings name the cause better than a call that failed for it, as for an agent that does not exist.
	if err != nil && guestpolicy.First(problems, guestpolicy.Unsafe) == nil {
		problems = append([]*guestpolicy.Problem{g.unverified(err)}, problems...)
	}
	return guest, problems, nil
}

// isUnsettled reports whether a check failed as checks do while the gateway reloads its settings.
func isUnsettled(err error) bool {
	refused, _ := errors.AsType[*refusal](err)
	// The caller waits out a transient error, with no limit of this check's.
	return errors.Is(err, errUnsettled) || refused != nil && refused.Code == "UNAVAILABLE" && !isTransient(err)
}

func (g *Gateway) unverified(err error) *guestpolicy.Problem {
	remedy := "See `openclaw logs` and `openclaw config validate`. sideclaw is made for OpenClaw 2026.9.6."
	switch {
	case errors.Is(err, errInvalidSettings):
		remedy = "Correct it; `openclaw config validate` says what is wrong."
	case errors.Is(err, errUnsettled):
		remedy = "Run `openclaw gateway restart`."
	}
	guest := guestpolicy.Guest{Settings: g.options.Guest}
	return guest.Unsafe(remedy, "it cannot be verified: %v", err)
}

// readGuest makes one attempt. Beside an error it returns the problems that the settings alone show, if it has them.
func (g *Gateway) readGuest(
	ctx context.Context, conn *link.Conn, session string,
) (*guestpolicy.Guest, []*guestpolicy.Problem, error) {
	owner := g.AgentFor(task.Owner)
	if owner == "" {
		return nil, nil, errNoOwnerAgent
	}
	var facts guestpolicy.Gateway
	var reading errgroup.Group
	reading.Go(func() error { return g.readSession(ctx, conn, session, &facts) })
	settings, err := g.readSettings(ctx, conn)
	sessionErr := reading.Wait()
	if err != nil {
		return nil, nil, err
	}

	guest := &guestpolicy.Guest{Settings: g.options.Guest, Owner: owner, Config: settings.Config, Gateway: &facts}
	err = sessionErr
	if err == nil {
		err = g.readRuntimes(ctx, conn, guest)
	}
	if err != nil {
		guest.Gateway = nil
		return guest, guest.Problems(), err
	}
	problems := guest.Problems()
	if settings.Saved == settings.Applied {
		g.rememberSettings(settings.Applied, guestpolicy.First(problems, guestpolicy.Unsafe) == nil)
	}
	return guest, problems, nil
}

func (g *Gateway) rememberSettings(applied string, isSafe bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.guest.safeSettings = ""
	if isSafe {
		g.guest.safeSettings = applied
	}
}

// readSettings fails unless the file tells what the gateway runs with. An edit that awaits
// a restart is no obstacle if the guest was found safe under the settings before it.
func (g *Gateway) readSettings(ctx context.Context, conn *link.Conn) (settingsSnapshot, error) {
	var settings settingsSnapshot
	err := g.askStrictly(ctx, conn, "config.get", struct{}{}, &settings)
	g.mu.Lock()
	wasSafe := settings.Applied != "" && settings.Applied == g.guest.safeSettings
	g.mu.Unlock()
	switch {
	case err != nil:
		return settings, err
	case !settings.Valid:
		return settings, errInvalidSettings
	case settings.Saved != settings.Applied && !wasSafe:
		return settings, errUnsettled
	}
	return settings, nil
}
