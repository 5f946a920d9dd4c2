package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sideclaw/sideclaw/connectors/openclaw"
	"github.com/sideclaw/sideclaw/connectors/openclaw/guestpolicy"
)

const noModel = "none"

var guestPath = []string{"guest"}

// chooseGuestModel checks guest.model, or offers to set it if the guest needs one. It returns o under the new settings.
func (s *session) chooseGuestModel(o *OpenClaw) (*OpenClaw, error) {
	guest, err := o.guestAfter(o.GuestEdits())
	if err != nil {
		return nil, err
	}
	if model := s.Guest.Model; model != "" {
		// Without OpenClaw's settings, its providers are unknown.
		if err := guest.CheckModel(model); err != nil && s.Files.OpenClaw.Exists {
			return nil, fmt.Errorf("guest.model: %w", err)
		}
		return o, nil
	}
	s.modelProblem = cmp.Or(modelProblem(guest.Problems()), s.gatewaysModelProblem())
	if s.modelProblem == nil || !s.canAsk() {
		return o, nil
	}
	if !s.askGuestModel(guest) {
		return o, s.err
	}
	s.modelProblem = nil
	return Inspect(s.Sources, s.Settings)
}

func modelProblem(problems []*guestpolicy.Problem) *guestpolicy.Problem {
	if i := slices.IndexFunc(problems, func(p *guestpolicy.Problem) bool { return p.NeedsModel }); i >= 0 {
		return problems[i]
	}
	return nil
}

// gatewaysModelProblem finds what no file shows, such as a stored login to a CLI.
func (s *session) gatewaysModelProblem() (problem *guestpolicy.Problem) {
	if s.gatewayIsUp {
		CheckGateway(s.ctx, s.Settings, func(ctx context.Context, gateway *openclaw.Gateway) {
			// A gateway that does not answer is asked again once the edits are made.
			_, problems, _ := gateway.InspectGuest(ctx)
			problem = modelProblem(problems)
		})
	}
	return problem
}

// askGuestModel puts the answer in the draft. It returns false if the person wants no model.
func (s *session) askGuestModel(guest *guestpolicy.Guest) bool {
	s.say("\nThe guest's model\n  As it is, %s.", s.modelProblem.Message)
	s.say("  The guest can have a model of its own, on OpenClaw's built-in runtime. That needs an API key or a local\n" +
		"  model; a login to a program such as Claude Code is not enough. Your own agent stays as it is.")
	for s.canAsk() {
		model := s.ask(`  Its model, as provider/model, or "`+noModel+`"`, cmp.Or(guest.SuggestModel(), noModel))
		if model == noModel || s.err != nil {
			break
		}
		s.answer(guestPath, "model", model)
		err := guest.CheckModel(model)
		if problem := s.problemWith("guest.model"); problem != "" {
			err = errors.New("guest.model " + problem)
		}
		if err == nil {
			return true
		}
		s.say("  %v.", err)
	}
	s.answer(guestPath, "model", nil)
	return false
}
