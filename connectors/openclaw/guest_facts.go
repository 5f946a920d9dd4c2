package openclaw

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/openclaw/guestpolicy"
	"github.com/sideclaw/sideclaw/connectors/wire"
)

var errNoGuestSession = errors.New("the gateway does not describe its session")

// askStrictly is ask for an answer that bears on safety, in which a field of the wrong type is an error.
func (g *Gateway) askStrictly(ctx context.Context, conn *link.Conn, method string, params, answer any) error {
	payload, err := ask[wire.Raw](ctx, g, conn, method, params)
	if err == nil {
		err = guestpolicy.Decode(payload, answer)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", method, err)
	}
	return nil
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
		_, err = ask[struct{}](ctx, g, conn, "sessions.create", keyParams{Key: key})
		if err == nil {
			err = g.describeGuestSession(ctx, conn, key, facts)
		}
	}
	return err
}

func (g *Gateway) describeGuestSession(ctx context.Context, conn *link.Conn, key string, facts *guestpolicy.Gateway) error {
	var effective struct {
		AgentID string `json:"agentId"`
		Groups  []struct {
			Tools []guestpolicy.Tool `json:"tools"`
		} `json:"groups"`
	}
	var described struct {
		Session *guestpolicy.Session `json:"session"`
	}
	var listing errgroup.Group
	listing.Go(func() error {
		return g.askStrictly(ctx, conn, "tools.effective", sessionParams{SessionKey: key}, &effective)
	})
	err := g.askStrictly(ctx, conn, "sessions.describe", keyParams{Key: key}, &described)
	listErr := listing.Wait()
	switch session := described.Session; {
	case listErr == nil && effective.AgentID != g.options.Guest.Agent:
		return errors.New("the gateway gives its sessions to another agent")
	case listErr != nil || err != nil:
		return cmp.Or(listErr, err)
	case session == nil:
		return errNoGuestSession
	case session.Provider == "" || session.Model == "" || session.Runtime.ID == "":
		return errors.New("the gateway does not say which model and runtime its session has")
	}
	facts.Session = *described.Session
	facts.Session.Key = key
	for _, group := range effective.Groups {
		facts.Tools = append(facts.Tools, group.Tools...)
	}
	return nil
}

type modelParams struct {
	AgentID string `json:"agentId"`
	// PreparedOnly keeps the gateway from asking the providers for their models.
	PreparedOnly bool `json:"preparedOnly,omitzero"`
}

// readRuntimes asks for what the settings and the session's description leave open, which is often nothing.
func (g *Gateway) readRuntimes(ctx context.Context, conn *link.Conn, guest *guestpolicy.Guest) error {
	var list struct {
		Models []guestpolicy.ListedModel `json:"models"`
	}
	var logins struct {
		Providers   []guestpolicy.Login `json:"providers"`
		Unavailable *struct{}           `json:"unavailable"`
	}
	var health struct {
		Plugins struct {
			Loaded []string `json:"loaded"`
		} `json:"plugins"`
	}
	var reading errgroup.Group
	readIf := func(needed bool, method string, params, answer any) {
		if needed {
			reading.Go(func() error { return g.askStrictly(ctx, conn, method, params, answer) })
		}
	}
	agent := g.options.Guest.Agent
	readIf(guest.NeedsModelList(), "models.list", modelParams{AgentID: agent, PreparedOnly: true}, &list)
	readIf(guest.NeedsLogins(), "models.authStatus", modelParams{AgentID: agent}, &logins)
	// Not plugins.list, which makes the gateway call OpenClaw's plugin store.
	readIf(guest.NeedsPlugins(), "health", struct{}{}, &health)
	err := reading.Wait()
	if err == nil && logins.Unavailable != nil {
		return fmt.Errorf("%w: its logins are not loaded", errUnsettled)
	}
	facts := guest.Gateway
	facts.Models, facts.Logins, facts.Plugins = list.Models, logins.Providers, health.Plugins.Loaded
	return err
}
