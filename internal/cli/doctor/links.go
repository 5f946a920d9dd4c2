package doctor

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sideclaw/sideclaw/connectors/openclaw"
	"github.com/sideclaw/sideclaw/internal/cli/setup"
)

// checksAtOnce bounds the credentials being tried, of up to a thousand accounts.
const checksAtOnce = 32

// checkDaemon passes on what a running sideclaw knows, which is more than a check from outside can see.
func (e *exam) checkDaemon() {
	status := e.status
	if status == nil {
		e.add(Warning, "not_running", "Start it with `sideclaw serve`.", "sideclaw is not running")
		return
	}
	e.ok("running", "sideclaw %s is running on port %d", status.Version, status.Api.GetPort())
	if status.Hub.GetRegistered() {
		e.ok("hub", "the hub has registered %s", status.Agent)
	}
	for _, relay := range status.Relays {
		if relay.Status == "connected" {
			e.ok("relay", "the relay account %s is connected", relay.Account)
		}
	}
	explained := status.AllConnected
	for _, problem := range status.Problems {
		level := Failure
		// Limits that bite are working as they should.
		if strings.Contains(problem.Code, "limit") || slices.Contains([]string{"port_moved", "queue_full", "network_removed"}, problem.Code) {
			level = Warning
		}
		explained = explained || level == Failure
		e.add(level, problem.Code, problem.Remedy, "%s", problem.Message)
	}
	if !explained {
		e.add(Failure, "connecting", "Run `sideclaw doctor` again in a few seconds.", "a link is still connecting")
	}
	if e.found("port_moved") && e.pluginAnswers() {
		e.pluginIsRunning()
	}
}

// checkNetworks tries the credentials when no sideclaw is there to say how they fare.
func (e *exam) checkNetworks() {
	if e.status != nil {
		return
	}
	hub, relays := e.settings.Hub, e.settings.Relays
	var hubFailure *setup.Failure
	failures, checks := make([]*setup.Failure, len(relays)), errgroup.Group{}
	checks.SetLimit(checksAtOnce)
	if hub != nil {
		checks.Go(func() error { hubFailure = setup.CheckHub(e.ctx, *hub); return nil })
	}
	for i, relay := range relays {
		checks.Go(func() error { failures[i] = setup.CheckRelay(e.ctx, relay); return nil })
	}
	_ = checks.Wait()
	if hubFailure != nil {
		e.fail(hubFailure.Problem)
	} else if hub != nil {
		e.ok("hub", "the hub accepts the API key")
	}
	for i, failed := range failures {
		if failed != nil {
			e.fail(failed.Problem)
		} else {
			e.ok("relay", "the relay accepts the token of the account %s", relays[i].Account)
		}
	}
}

// checkGateway connects even beside a running sideclaw, whose last look at the guest may be some seconds old.
func (e *exam) checkGateway() {
	if e.status != nil && e.status.Gateway.GetStatus() != "connected" {
		return
	}
	failed := setup.CheckGateway(e.ctx, e.settings, func(ctx context.Context, gateway *openclaw.Gateway) {
		e.ok("gateway", "OpenClaw %s accepts this device, with protocol 4 and the scope operator.write", gateway.Version())
		e.checkGuest(ctx, gateway)
	})
	switch {
	case failed == nil:
	case e.status != nil:
		e.add(Warning, "guest_unchecked", "Run `sideclaw doctor` with the variables that sideclaw was started with.",
			"sideclaw reaches the gateway, but these settings do not, so the guest was not checked: %s", failed.Message)
	default:
		e.fail(failed.Problem)
	}
}
