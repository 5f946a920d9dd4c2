package openclaw

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/connectors/openclaw/guestpolicy"
	"github.com/sideclaw/sideclaw/internal/fault"
)

const (
	// failuresToShow is how many turns in a row must fail for no known cause before status says so.
	failuresToShow = 3
	// approvalsShown is how long a command that could not be approved stays in status, unless another one works.
	approvalsShown = 24 * time.Hour
	autoClearNote  = " The next answered turn clears this."
)

// agentHealth is what an agent's latest turns have shown. The gateway's mutex guards it.
type agentHealth struct {
	// answered says that the latest turn was.
	answered bool
	// failures counts the turns that have failed since the last answer, and problem is why.
	failures int
	problem  *fault.Problem
	// approvalRefused is when a command last failed for want of an approval.
	approvalRefused time.Time
}

func (g *Gateway) healthLocked(agent string) *agentHealth {
	if g.health[agent] == nil {
		g.health[agent] = new(agentHealth)
	}
	return g.health[agent]
}

// isAnswering reports whether an agent answered the last turn that it finished.
func (g *Gateway) isAnswering(agent string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.healthLocked(agent).answered
}

// recordOutcome keeps the status true to how turns are faring.
func (r *run) recordOutcome(ctx context.Context, failure error) {
	if r.Agent == "" {
		return // the turn never got as far as an agent, so no agent's answer could clear a problem
	}
	why := otherFailure
	up, _ := r.Reachable()
	switch {
	case failure == nil:
	case fault.ReasonOf(failure) == fault.Timeout && up:
		// The gateway retries a provider for longer than a turn may take.
	case ctx.Err() != nil || causeOf(failure) == notRunsFault:
		return
	default:
		why = causeOf(failure)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	health := r.healthLocked(r.Agent)
	if failure == nil {
		health.answered, health.failures, health.problem = true, 0, nil
		return
	}
	health.answered = false
	isToolsMissing := func(p fault.Problem) bool { return p.Code == guestpolicy.ToolsMissing }
	if why == noTools && r.Trust.IsGuest() && slices.ContainsFunc(r.guest.problems, isToolsMissing) {
		return // the guest's check names the cause, and sees when it is fixed
	}
	if why == keyDisabled && health.problem != nil {
		return // the failure that disabled the key said more
	}
	health.failures++
	problem, known := problemOf(why, r.Agent)
	if !known && health.failures < failuresToShow {
		return
	}
	problem.Message += ": " + r.scrub(failure.Error())
	if health.problem == nil || health.problem.Code != problem.Code {
		r.options.Log.Warn("turns are failing", "code", problem.Code, "error", problem.Message, "remedy", problem.Remedy)
	}
	health.problem = &problem
}

// problemOf describes a cause to the owner, and reports whether one failure is enough to know it.
func problemOf(why cause, agent string) (problem fault.Problem, known bool) {
	code, what, remedy := "turns_failing", "has failed its last turns",
		"See `openclaw logs` and `sideclaw tasks list`. If the turns ran out of time, raise SIDECLAW_TURN_TIMEOUT."
	status := "`openclaw models status --agent " + agent + "`"
	switch why {
	case noCredit, keyDisabled:
		code, what = "model_billing", "cannot use its model, whose provider wants payment or has refused the key"
		remedy = "Add credit at the provider, or give the agent another key or model; " + status + " shows which it has. " +
			"OpenClaw leaves a refused key alone for ten minutes."
	case badCredentials:
		code, what = "model_auth", "has no credential that its model's provider accepts"
		remedy = "Run " + status + ", and renew that provider's key or login with `openclaw configure`."
	case forbidden:
		code, what = "model_auth", "was refused by its model's provider, for its key or for a message that was flagged"
		remedy = "If it was a message, wait a minute for OpenClaw to use the key again. Otherwise run " + status + ", and renew the key."
	case unknownModel:
		code, what = "model_not_found", "has a model that its provider does not offer"
		remedy = "Choose one from `openclaw models list`, and set it with `openclaw models set`, " +
			"or for the guest with `sideclaw init --guest-model`."
	case providerDown:
		code, what = "model_unavailable", "cannot reach its model"
		remedy = "Wait for the provider, or add a second model with `openclaw models fallbacks add`."
	case noTools:
		code, what = "agent_tools_missing", "has no tools left, so OpenClaw fails its runs"
		remedy = "Run `sideclaw doctor`, which names the tool policy or the MCP server at fault."
	case slotsFull:
		code, what = "gateway_mcp_full", "cannot run, because other sessions hold all of the gateway's MCP slots"
		remedy = "Run `openclaw config set mcp.sessionIdleTtlMs 600000`, then `openclaw gateway restart`."
	}
	problem = fault.Problem{Code: code, Message: fmt.Sprintf("the agent %q %s", agent, what), Remedy: remedy + autoClearNote}
	return problem, code != "turns_failing"
}

// recordApprovals notices commands that needed an approval. A run has sideclaw's scopes, with which it cannot ask for one.
func (r *run) recordApprovals(rows []row) {
	r.mu.Lock()
	defer r.mu.Unlock()
	health, refused := r.healthLocked(r.Agent), false
	for _, row := range rows {
		switch {
		// In Code Mode the refusal is part of a script's result, which need not be an error.
		case (row.IsError || row.ToolName == "exec") && strings.Contains(row.Content.text, "missing scope: operator.approvals"):
			health.approvalRefused, refused = time.Now(), true
		case row.ToolName == "exec" && !row.IsError && !refused:
			health.approvalRefused = time.Time{}
		}
	}
}

// turnProblemsLocked lists what the agents' turns have shown.
func (g *Gateway) turnProblemsLocked() (problems []fault.Problem) {
	for _, agent := range slices.Sorted(maps.Keys(g.health)) {
		health := g.health[agent]
		if health.problem != nil {
			problems = append(problems, *health.problem)
		}
		if time.Since(health.approvalRefused) < approvalsShown {
			problems = append(problems, fault.Problem{
				Code:    "exec_approvals",
				Message: fmt.Sprintf("a command of the agent %q needed an approval, which nobody can give in a turn from the hub or a relay", agent),
				Remedy: "Allow each program that it needs with `openclaw approvals allowlist add --agent " + agent + " /path/to/program`; " +
					"`openclaw approvals get` shows the policy. The next command that works clears this, as does a day.",
			})
		}
	}
	return problems
}
