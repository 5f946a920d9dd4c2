package openclaw

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/openclaw/guestpolicy"
)

var errNoGuestSession = errors.New("the gateway does not describe its session")

type guestSessionParams struct {
	Key string `json:"key"`
}

// readSession fills in a session's model, runtime and tools. An archived session answers like any other.
func (g *Gateway) readSession(ctx context.Context, conn *link.Conn, key string, facts *guestpolicy.Gateway) error {
	err := g.describeGuestSession(ctx, conn, key, facts)
	// The session has to exist, and making one does not call the model. The second try is for one deleted meanwhile.
	for range 2 {
		_, refused := errors.AsType[*refusal](err)
		if isTransient(err) || !refused && !errors.Is(err, errNoGuestSession) {
			break
		}
		_, err = ask[struct{}](ctx, g, conn, "sessions.create", guestSessionParams{key})
		if err == nil {
			err = g.describeGuestSession(ctx, conn, key, facts)
		}
	}
	return err
}

func (g *Gateway) describeGuestSession(ctx context.Context, conn *link.Conn, key string, facts *guestpolicy.Gateway) error {
	var listing errgroup.Group
	listing.Go(func() (err error) {
		facts.Tools, err = g.guestTools(ctx, conn, key)
		return err
	})
	described, err := askStrictly[struct {
		Session *guestpolicy.Session `json:"session"`
	}](ctx, g, conn, "sessions.describe", guestSessionParams{key})
	err = cmp.Or(listing.Wait(), err)
	switch session := described.Session; {
	case err != nil:
		return err
	case session == nil:
		return errNoGuestSession
	case session.Provider == "" || session.Model == "" || session.Runtime.ID == "":
		return errors.New("the gateway does not say which model and runtime its session has")
	}
	facts.Session = *described.Session
	facts.Session.Key = key
	return nil
}

func (g *Gateway) guestTools(ctx context.Context, conn *link.Conn, key string) ([]guestpolicy.Tool, error) {
	effective, err := askStrictly[struct {
		AgentID string `json:"agentId"`
		Groups  []struct {
			Tools []guestpolicy.Tool `json:"tools"`
		} `json:"groups"`
	}](ctx, g, conn, "tools.effective", sessionParams{SessionKey: key})
	if err != nil {
		return nil, err
	}
	if effective.AgentID != g.options.Guest.Agent {
		return nil, errors.New("the gateway gives its sessions to another agent")
	}
	var tools []guestpolicy.Tool
	for _, group := range effective.Groups {
		tools = append(tools, group.Tools...)
	}
	return tools, nil
}
