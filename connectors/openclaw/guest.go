package openclaw

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/openclaw/guestpolicy"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// GuestServer is the name under which OpenClaw knows /mcp/guest.
	GuestServer = guestpolicy.Server
	// guestRecheck is how soon status notices that a guest was fixed.
	guestRecheck = 5 * time.Second
	// guestIdleCheck is how long a guest without problems goes unchecked while no stranger writes.
	guestIdleCheck = 15 * time.Second
)

// guestState is what the checks of the guest have found. The gateway's mutex guards it.
type guestState struct {
	problems []fault.Problem
	// session is the one that was refused for a model of its own. Another session cannot clear that problem.
	session   string
	checkedAt time.Time
	// safeSettings identifies the settings that the gateway ran with when the guest was last found safe.
	safeSettings string
}

// AgentFor implements bridge.Agent. The owner's is "" if neither the settings nor the gateway name one.
func (g *Gateway) AgentFor(trust task.Trust) string {
	if trust.IsGuest() {
		return g.options.Guest.Agent
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return cmp.Or(g.options.Settings.Agent, g.defaultAgent)
}

var errNoOwnerAgent = errors.New("the gateway names no default agent; set SIDECLAW_AGENT")

// checkSession is the session that stands in for a stranger's between turns. It never runs.
func (g *Gateway) checkSession() string { return sessionKey(g.options.Guest.Agent, "sideclaw:check") }

// InspectGuest returns the guest as the gateway has it, and its problems.
// The guest is nil if the gateway's answers could not be read, which is a problem too.
func (g *Gateway) InspectGuest(ctx context.Context) (*guestpolicy.Guest, []*guestpolicy.Problem, error) {
	conn, err := g.Await(ctx)
	if err != nil {
		return nil, nil, err
	}
	return g.reviewGuest(ctx, conn, g.checkSession())
}

// CheckGuest says why the guest cannot serve strangers as it should, or returns nil.
// A finding is a *guestpolicy.Problem.
func (g *Gateway) CheckGuest(ctx context.Context) error {
	_, problems, err := g.InspectGuest(ctx)
	if len(problems) > 0 {
		return problems[0]
	}
	return err
}

// watchGuest keeps the status true between guest turns.
func (g *Gateway) watchGuest(ctx context.Context, conn *link.Conn) {
	for first := true; first || link.Sleep(ctx, guestRecheck); first = false {
		g.mu.Lock()
		due := first || len(g.guest.problems) > 0 || time.Since(g.guest.checkedAt) >= guestIdleCheck
		session := cmp.Or(g.guest.session, g.checkSession())
		g.mu.Unlock()
		if due {
			// A finding goes to the status, and a failed check stays due.
			_ = g.checkGuest(ctx, conn, session)
		}
	}
}

// checkGuest says why a stranger's turn must not run in a session, or returns nil. Missing tools
// show in status but refuse no turn: the gateway itself fails a run that has none left.
func (g *Gateway) checkGuest(ctx context.Context, conn *link.Conn, session string) error {
	guest, problems, err := g.reviewGuest(ctx, conn, session)
	if err != nil {
		return err
	}
	refusedSession := ""
	unsafe := guestpolicy.First(problems, guestpolicy.Unsafe)
	if unsafe != nil && guest != nil && guest.Gateway != nil && guest.Gateway.Session.HasOverride() {
		refusedSession = session
	}
	g.recordGuest(session, refusedSession, problems)
	if unsafe != nil {
		return unsafe
	}
	return nil
}

// recordGuest puts the first problem of each code in the status, and logs those that are new.
func (g *Gateway) recordGuest(session, refusedSession string, problems []*guestpolicy.Problem) {
	g.mu.Lock()
	defer g.mu.Unlock()
	state := &g.guest
	isOtherSession := state.session != "" && state.session != session
	if isOtherSession && guestpolicy.First(problems, guestpolicy.Unsafe) == nil {
		return
	}
	var shown []fault.Problem
	for _, problem := range guestpolicy.FirstOfEach(problems) {
		if !slices.Contains(state.problems, problem.Problem) {
			g.options.Log.Warn("the guest agent has a problem", "error", problem.Message, "remedy", problem.Remedy)
		}
		shown = append(shown, problem.Problem)
	}
	state.problems, state.session, state.checkedAt = shown, refusedSession, time.Now()
}
