package openclaw

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/openclaw/guestpolicy"
)

// readRuntimes asks for what the settings and the session's description leave open, which is often nothing.
func (g *Gateway) readRuntimes(ctx context.Context, conn *link.Conn, guest *guestpolicy.Guest) error {
	facts := guest.Gateway
	needsModels, needsLogins, needsPlugins := guest.NeedsModelList(), guest.NeedsLogins(), guest.NeedsPlugins()
	var reading errgroup.Group
	if needsModels {
		reading.Go(func() (err error) {
			facts.Models, err = g.guestModels(ctx, conn)
			return err
		})
	}
	if needsLogins {
		reading.Go(func() (err error) {
			facts.Logins, err = g.guestLogins(ctx, conn)
			return err
		})
	}
	if needsPlugins {
		reading.Go(func() (err error) {
			facts.Plugins, err = g.loadedPlugins(ctx, conn)
			return err
		})
	}
	return reading.Wait()
}

func (g *Gateway) guestModels(ctx context.Context, conn *link.Conn) ([]guestpolicy.ListedModel, error) {
	params := struct {
		AgentID string `json:"agentId"`
		// PreparedOnly keeps the gateway from asking the providers for their models.
		PreparedOnly bool `json:"preparedOnly"`
	}{g.options.Guest.Agent, true}
	list, err := askStrictly[struct {
		Models []guestpolicy.ListedModel `json:"models"`
	}](ctx, g, conn, "models.list", params)
	return list.Models, err
}

func (g *Gateway) guestLogins(ctx context.Context, conn *link.Conn) ([]guestpolicy.Login, error) {
	params := struct {
		AgentID string `json:"agentId"`
	}{g.options.Guest.Agent}
	status, err := askStrictly[struct {
		Providers   []guestpolicy.Login `json:"providers"`
		Unavailable *struct{}           `json:"unavailable"`
	}](ctx, g, conn, "models.authStatus", params)
	if status.Unavailable != nil {
		return nil, fmt.Errorf("%w: its logins are not loaded", errUnsettled)
	}
	return status.Providers, err
}

// loadedPlugins does not use plugins.list, which makes the gateway call OpenClaw's plugin store.
func (g *Gateway) loadedPlugins(ctx context.Context, conn *link.Conn) ([]string, error) {
	health, err := askStrictly[struct {
		Plugins struct {
			Loaded []string `json:"loaded"`
		} `json:"plugins"`
	}](ctx, g, conn, "health", struct{}{})
	return health.Plugins.Loaded, err
}
