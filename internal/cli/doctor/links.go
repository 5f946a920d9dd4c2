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
func (e *checker) checkDaemon() {
	status := e.status
	if status == nil {
		e.add(Warning, "not_running", "Start it with `sideclaw serve`.", "sideclaw is not running")
		return
	}
	e.ok("running", "sideclaw %s is running on port %d", status.Version, status.Api.GetPort())
	for _, link := range status.Links {
		if link.Status == "connected" {
			e.ok(link.Kind, "%s is connected as %s", link.Title, link.Agent)
		}
	}
	explained := status.AllConnected
	for _, problem := range status.Problems {
		level := Failure
		// Limits that are reached are working as they should.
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
func (e *checker) checkNetworks() {
	if e.status != nil {
		return
	}
	accounts := e.settings.Accounts
	failures, checks := make([]*setup.Failure, len(accounts)), errgroup.Group{}
	checks.SetLimit(checksAtOnce)
	for i, account := range accounts {
		checks.Go(func() error { failures[i] = setup.CheckAccount(e.ctx, account); return nil })
	}
	_ = checks.Wait()
	for i, account := range accounts {
		if failures[i] != nil {
			e.fail(failures[i].Problem)
		} else {
			e.ok(account.Network.Kind, "%s accepts the %s", account.Peer(), account.Network.Credential)
		}
	}
}

// checkGateway connects even beside a running sideclaw, whose last look at the guest may be some seconds old.
func (e *checker) checkGateway() {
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
