package openclaw

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// A clean-up runs at the start, and then after this time or this many turns.
	cleanEvery, cleanAfterTurns = time.Hour, 200
	sessionsPerPage             = 50
)

// SessionLimits bound what strangers leave on the gateway.
type SessionLimits struct {
	// Active is how many of the guest's sessions stay out of the archive, and Total how many are kept at all.
	Active, Total int
	// Idle is how long an unused one is kept.
	Idle time.Duration
}

// DefaultSessionLimits stay well under the gateway's 5,000 active sessions, past which it archives anyone's.
var DefaultSessionLimits = SessionLimits{Active: 1000, Total: 10_000, Idle: 90 * 24 * time.Hour}

// conversationKey matches the session keys that sideclaw makes, and channelKey those of relay channels.
var (
	conversationKey = regexp.MustCompile(`^agent:[^:]+:(society:[0-9a-f]{32}|(arp-[0-9a-f]{12}:)?arp:channel:[^:]+(:flow:[^:]+)?)$`)
	channelKey      = regexp.MustCompile(`:arp:channel:[^:]+$`)
)

// countTurn asks for a clean-up after many turns, each of which may have made a session.
func (g *Gateway) countTurn() {
	if g.turns.Add(1)%cleanAfterTurns == 0 {
		select {
		case g.cleanupDue <- struct{}{}:
		default:
		}
	}
}

// CleanUp keeps sideclaw's sessions from burdening the gateway, until ctx ends.
func (g *Gateway) CleanUp(ctx context.Context) {
	for freed := false; ; {
		conn, err := g.Await(ctx)
		if err != nil {
			return
		}
		if !freed {
			// A crash, or a sideclaw that did not free them, may have left slots taken.
			err = g.freeSlots(ctx, conn)
			freed = !isTransient(err)
		}
		err = errors.Join(err, g.TrimSessions(ctx, DefaultSessionLimits))
		wait := cleanEvery
		if isTransient(err) {
			wait = time.Minute
		} else if err != nil && ctx.Err() == nil {
			g.options.Log.Warn("could not clean up the gateway's sessions", "error", err)
		}
		select {
		case <-time.After(wait):
		case <-g.cleanupDue:
		case <-ctx.Done():
			return
		}
	}
}

type listParams struct {
	AgentID string `json:"agentId"`
	SortBy  string `json:"sortBy"`
	// Archived is "all" to include the archive.
	Archived      string `json:"archived,omitempty"`
	ActiveMinutes int    `json:"activeMinutes,omitzero"`
	Limit         int    `json:"limit"`
	Offset        int    `json:"offset,omitzero"`
}

// oldestFirst visits sideclaw's idle sessions in a listing, each with the number of newer ones, while visit asks for more.
// Going from the end lets visit remove sessions, and spares reading those that will stay.
func (g *Gateway) oldestFirst(
	ctx context.Context, conn *link.Conn, params listParams, visit func(session sessionInfo, newer int) (more bool),
) error {
	type listing struct {
		Total    int           `json:"totalCount"`
		Sessions []sessionInfo `json:"sessions"`
	}
	params.SortBy, params.Limit = "activity", 1
	page, err := ask[listing](ctx, g, conn, "sessions.list", params)
	for end := page.Total; err == nil && end > 0; end = params.Offset {
		params.Offset = max(0, end-sessionsPerPage)
		params.Limit = end - params.Offset
		page, err = ask[listing](ctx, g, conn, "sessions.list", params)
		for i, session := range slices.Backward(page.Sessions) {
			idle := !session.HasActiveRun && session.Status != "running"
			if idle && conversationKey.MatchString(homeOf(session.Key)) && !visit(session, params.Offset+i) {
				return nil
			}
		}
	}
	return err
}

// sweep changes sessions one by one. One that the gateway refuses does not keep it from the rest.
type sweep struct {
	locks *conversationLocks
	err   error
}

func (s *sweep) change(session sessionInfo, work func() error) (more bool) {
	err := s.locks.ifIdle(homeOf(session.Key), work)
	if err != nil {
		s.err = err
	}
	_, refused := errors.AsType[*refusal](err)
	return err == nil || refused && !isTransient(err)
}

// freeSlots frees the MCP slots that sideclaw's idle sessions hold. Only those used since the gateway started can have one.
func (g *Gateway) freeSlots(ctx context.Context, conn *link.Conn) error {
	g.mu.Lock()
	minutes := int(time.Since(g.gatewayStarted).Minutes()) + 1
	g.mu.Unlock()
	var errs []error
	for _, trust := range []task.Trust{task.Guest, task.Owner} {
		agent := g.AgentFor(trust)
		if agent == "" {
			return errNoOwnerAgent
		}
		s := sweep{locks: &g.locks}
		err := g.oldestFirst(ctx, conn, listParams{AgentID: agent, ActiveMinutes: minutes}, func(session sessionInfo, _ int) bool {
			return s.change(session, func() error { return g.freeSlot(ctx, conn, session.Key) })
		})
		errs = append(errs, err, s.err)
	}
	return errors.Join(errs...)
}

// TrimSessions deletes and archives the guest's sessions that are past the limits. An archived one comes back with
// its next turn. Pinned sessions are left alone, and no flood of others gets a channel's deleted.
func (g *Gateway) TrimSessions(ctx context.Context, limits SessionLimits) error {
	conn, err := g.Await(ctx)
	if err != nil {
		return err
	}
	guest := g.options.Guest.Agent
	if owner := g.AgentFor(task.Owner); owner == "" || owner == guest {
		return nil // the guest's sessions may be the owner's
	}
	s := sweep{locks: &g.locks}
	deleting := g.oldestFirst(ctx, conn, listParams{AgentID: guest, Archived: "all"}, func(session sessionInfo, newer int) bool {
		switch expired := session.idleFor() > limits.Idle; {
		case !expired && newer < limits.Total:
			return false
		case session.Pinned || !expired && channelKey.MatchString(homeOf(session.Key)):
			return true
		}
		return s.change(session, func() error { return g.forget(ctx, conn, session) })
	})
	archiving := g.oldestFirst(ctx, conn, listParams{AgentID: guest}, func(session sessionInfo, newer int) bool {
		if newer < limits.Active {
			return false
		}
		return session.Pinned || s.change(session, func() error { return g.setArchived(ctx, conn, session, true) })
	})
	return errors.Join(deleting, archiving, s.err)
}

// forget deletes a listed session, and the record of a move to it.
func (g *Gateway) forget(ctx context.Context, conn *link.Conn, listed sessionInfo) error {
	session, err := g.describe(ctx, conn, listed.Key)
	if session == nil || session.LastRunID != listed.LastRunID {
		return err // it has had a turn since the listing
	}
	if err := g.deleteSession(ctx, conn, *session); err != nil {
		return err
	}
	home := homeOf(session.Key)
	current, err := g.currentSession(home)
	if current == session.Key && current != home {
		g.options.States.SaveState(stateName(home), nil)
	}
	return err
}
