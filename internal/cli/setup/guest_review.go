package setup

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/openclaw"
	"github.com/sideclaw/sideclaw/connectors/openclaw/guestpolicy"
	"github.com/sideclaw/sideclaw/internal/config"
)

// reloadLimit is how long a running gateway gets to notice its new settings.
const reloadLimit = 30 * time.Second

// UnusableSkills is what init and doctor say of a guest whose skills OpenClaw does not offer it.
const (
	UnusableSkills       = "the guest has skills, but OpenClaw offers it none without the tool read"
	UnusableSkillsRemedy = "Add read to guest.tools, then run `sideclaw init`. Strangers can then read the guest's workspace."
)

func guestSummary(guest config.Guest) string {
	if len(guest.Tools) > 0 {
		return "It has only sideclaw's tools and those in guest.tools."
	}
	return "It has no shell, and none of your files or private memory."
}

// reviewGuest says, before the plan is accepted, what the guest will expose, and notes what will still be wrong.
func (s *session) reviewGuest(p *plan, o *OpenClaw) error {
	guest, err := o.guestAfter(p.edits)
	if err != nil {
		return err
	}
	for i, exposure := range guest.Exposures() {
		if i == 0 {
			s.say("\nWhat guest.tools gives strangers:")
		}
		if exposure.Remedy == "" {
			s.say("  - %s", exposure)
		} else {
			s.say("  - NOT SAFE: %s\n    %s", exposure, exposure.Remedy)
		}
	}
	if guest.HasUnusableSkills() {
		s.noteProblem(UnusableSkills, UnusableSkillsRemedy)
	}
	problems := guest.Problems()
	if s.modelProblem != nil {
		problems = append(problems, s.modelProblem)
	}
	for _, problem := range guestpolicy.FirstOfEach(problems) {
		p.guestStaysFaulty = true
		s.noteProblem(problem.Message, problem.Remedy)
	}
	s.noteCredential(p)
	return nil
}

func (s *session) noteProblem(message, remedy string) {
	s.note("Left for you: %s.\n%s", message, remedy)
}

// noteCredential warns when a model is newly pinned, since the CLI's login no longer serves it.
func (s *session) noteCredential(p *plan) {
	if !slices.ContainsFunc(p.edits, func(e Edit) bool { return slices.Contains(e.Path, "agentRuntime") }) {
		return
	}
	const note = "The guest runs %s on the built-in runtime, with OpenClaw's own credential for it.\n" +
		"If there is none, add one with `openclaw models auth paste-api-key --agent %s --provider PROVIDER`."
	s.note(note, s.Guest.Model, s.Guest.Agent)
}

// awaitGuest has the gateway itself confirm the guest.
func (s *session) awaitGuest() {
	ctx, cancel := context.WithTimeout(s.ctx, reloadLimit)
	defer cancel()
	last := errors.New("it did not answer")
	for link.Sleep(ctx, time.Second/2) {
		CheckGateway(ctx, s.Settings, func(ctx context.Context, gateway *openclaw.Gateway) {
			if err := gateway.CheckGuest(ctx); err == nil || ctx.Err() == nil {
				last = err
			}
		})
		if last == nil {
			s.say("The gateway confirms that the guest is restricted.")
			return
		}
		// Only a guest that exists can show this, and no wait changes it.
		problem, _ := errors.AsType[*guestpolicy.Problem](last)
		if problem != nil && problem.NeedsModel && s.Guest.Model == "" {
			s.noteProblem(problem.Message, problem.Remedy)
			return
		}
	}
	s.note("The gateway has not confirmed the guest: %v.\nRun `openclaw gateway restart`, then `sideclaw doctor`.", last)
}
