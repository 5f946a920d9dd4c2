package integration_test

import (
	"testing"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

const (
	cliFallback  = `{"agents":{"defaults":{"model":{"fallbacks":["claude-cli/claude-opus-5"]}}}}`
	minimalTools = `{"tools":{"profile":"minimal"}}`
	neutralWords = "failed: The agent could not answer this request."
)

func configureGateway(r *rig.Rig, patch string) {
	r.Gateway.Configure(func(o *sandbox.GatewayOptions) { o.Settings = patch })
}

func strangerGets(r *rig.Rig) string {
	end := r.Ask(sandbox.Task{UserID: "stranger", Text: "hi"})
	return end.State + ": " + end.Text
}

func TestStatusFollowsTheGuestWhileNoStrangerWrites(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for the idle check")
	}
	for code, patch := range map[string]string{"guest_unsafe": cliFallback, "guest_tools_missing": minimalTools} {
		t.Run(code, func(t *testing.T) {
			t.Parallel()
			r := rig.Running(t, stage.Options{})
			equal(t, "at first", strangerGets(r), "completed: re: hi")
			configureGateway(r, patch)
			contains(t, "the remedy", r.WaitProblem(code).Remedy, "sideclaw init")
			equal(t, "meanwhile", strangerGets(r), neutralWords)
			equal(t, "runs through a CLI", r.Gateway.Programs.Len(), 0)
			configureGateway(r, "")
			r.Until("the problem clears", func() bool {
				status := r.Status()
				return status != nil && len(status.Problems) == 0
			})
		})
	}
}

func TestAnEditThatTheGatewayHasNotTakenUpProvesNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t, stage.Options{Gateway: sandbox.GatewayOptions{Settings: cliFallback}})
	r.Start().WaitConnected().WaitProblem("guest_unsafe")
	r.Gateway.Configure(func(o *sandbox.GatewayOptions) { o.Settings, o.Unapplied = "", true })
	equal(t, "on the old settings", strangerGets(r), neutralWords)
	contains(t, "the remedy", r.WaitProblem("guest_unsafe").Remedy, "openclaw gateway restart")

	r.Gateway.Configure(func(o *sandbox.GatewayOptions) { o.Unapplied = false })
	equal(t, "on the new ones", strangerGets(r), "completed: re: hi")
	r.Gateway.Configure(func(o *sandbox.GatewayOptions) { o.Settings, o.Unapplied = `{"logging":{"level":"debug"}}`, true })
	equal(t, "with a harmless edit pending", strangerGets(r), "completed: re: hi")
}

func TestSettingsOfAnUnexpectedTypeAreUnsafe(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	configureGateway(r, `{"agents":{"entries":{"guest":{"runtime":"acp"}}}}`)
	equal(t, "the outcome", strangerGets(r), neutralWords)
	contains(t, "the problem", r.WaitProblem("guest_unsafe").Message, "agents.entries.guest.runtime")
}
