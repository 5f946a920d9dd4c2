package doctor

import (
	"context"
	"slices"

	"github.com/sideclaw/sideclaw/connectors/openclaw"
	"github.com/sideclaw/sideclaw/connectors/openclaw/guestpolicy"
	"github.com/sideclaw/sideclaw/internal/cli/setup"
)

// checkGuest judges the guest as a running gateway has it.
func (e *checker) checkGuest(ctx context.Context, gateway *openclaw.Gateway) {
	guest, problems, err := gateway.InspectGuest(ctx)
	if err != nil {
		e.add(Failure, "guest_unchecked", "See `openclaw logs`, then run `sideclaw doctor` again.",
			"the gateway did not say what the guest can use: %v", err)
		return
	}
	e.addGuestProblems(problems)
	if !e.foundAny(guestpolicy.Unsafe, guestpolicy.ToolsMissing) {
		e.ok("guest", "the agent %q runs on the built-in runtime, and has only the tools meant for strangers",
			e.settings.Guest.Agent)
	}
	if guest != nil {
		e.addExposures(guest)
	}
}

// checkGuestSettings judges the guest from openclaw.json, as far as no gateway has done so.
func (e *checker) checkGuestSettings(o *setup.OpenClaw) {
	if !e.foundAny("guest", guestpolicy.Unsafe, guestpolicy.ToolsMissing) {
		e.addGuestProblems(o.Guest().Problems())
	}
	if !e.foundAny("guest_tool", "guest_tool_unsafe", "guest_skills_unusable") {
		e.addExposures(o.Guest())
	}
	// An unsafe guest has its finding already.
	if edits := o.GuestEdits(); len(edits) > 0 && !e.found(guestpolicy.Unsafe) {
		e.add(Warning, "guest_incomplete", runInit, "the guest's settings need: %s", list(edits))
	}
}

// addGuestProblems leaves out those that a running sideclaw has reported.
func (e *checker) addGuestProblems(problems []*guestpolicy.Problem) {
	for _, problem := range problems {
		if !e.found(problem.Code) {
			e.fail(problem.Problem)
		}
	}
}

func (e *checker) addExposures(guest *guestpolicy.Guest) {
	for _, exposure := range guest.Exposures() {
		if exposure.Remedy == "" {
			e.ok("guest_tool", "%s", exposure)
		} else {
			e.add(Warning, "guest_tool_unsafe", exposure.Remedy, "%s", exposure)
		}
	}
	if guest.HasUnusableSkills() {
		e.add(Warning, "guest_skills_unusable", setup.UnusableSkillsRemedy, setup.UnusableSkills)
	}
}

func (e *checker) foundAny(codes ...string) bool { return slices.ContainsFunc(codes, e.found) }
