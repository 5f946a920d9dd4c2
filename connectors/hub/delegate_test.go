package hub

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/task"
)

// delegated is what a delegation has reported.
type delegated struct {
	*fixture
	names    sandbox.Log[string]
	outcomes sandbox.Log[task.Outcome]
}

func (f *fixture) delegate(ctx context.Context) *delegated {
	d := &delegated{fixture: f}
	f.Delegate(ctx, task.Task{Peer: "bot", Skill: "s", Input: task.Input{Text: "hi"}}, d.names.Add, d.outcomes.Add)
	f.t.Cleanup(func() { equal(f.t, "outcomes", d.outcomes.Len(), 1) })
	return d
}

func (d *delegated) wait() task.Outcome {
	d.t.Helper()
	return must(d.outcomes.Nth(d.ctx, 1))(d.t)
}

func playing(outcome sandbox.DelegationOutcome) sandbox.HubOptions {
	return sandbox.HubOptions{Delegate: func(sandbox.Delegation) sandbox.DelegationOutcome { return outcome }}
}

func TestHowADelegationEnds(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		plays sandbox.DelegationOutcome
		want  task.Outcome
	}{
		{sandbox.DelegationOutcome{Text: "a"}, task.Outcome{State: task.Completed, Answer: "a"}},
		{sandbox.DelegationOutcome{Text: "a", BeforeAck: true}, task.Outcome{State: task.Completed, Answer: "a"}},
		{sandbox.DelegationOutcome{Text: "a", NoAck: true}, task.Outcome{State: task.Completed, Answer: "a"}},
		{sandbox.DelegationOutcome{Text: "?", Status: "input-required"}, task.Outcome{State: task.InputRequired, Answer: "?"}},
		{sandbox.DelegationOutcome{Error: "broke\x1b"}, task.Outcome{State: task.Failed, Error: "broke"}},
		{sandbox.DelegationOutcome{Refusal: "no funds"}, task.Failure(fault.New(fault.HubRefused, "the hub refused the delegation: no funds"))},
	} {
		f := connected(t, playing(c.plays))
		d := f.delegate(f.ctx)
		equal(t, fmt.Sprintf("%+v", c.plays), d.wait(), c.want)
		if c.plays.Refusal == "" {
			equal(t, "the task id", d.names.All()[0], f.peer.Delegations.All()[0].TaskID)
		}
		f.settle()
	}
}

func TestAFollowUpNamesItsTaskAndSession(t *testing.T) {
	t.Parallel()
	f := connected(t, playing(sandbox.DelegationOutcome{}))
	followUp := task.Task{Peer: "bot", Skill: "s", RemoteID: "t1", Conversation: "c1", Input: task.Input{Text: "Oslo"}}
	f.Delegate(f.ctx, followUp, func(string) {}, func(task.Outcome) {})
	got := must(f.peer.Delegations.Nth(f.ctx, 1))(t)
	equal(t, "the request", strings.Join([]string{got.AgentID, got.SkillID, got.TaskID, got.SessionID, got.Message}, " "), "bot s t1 c1 Oslo")
}

func TestAResultWithoutAnIDWaitsForTheAcknowledgement(t *testing.T) {
	t.Parallel()
	f := connected(t, playing(sandbox.DelegationOutcome{NoAck: true, NoResult: true}))
	for i, want := range []string{"[late]", "[]"} {
		d := f.delegate(f.ctx)
		id := must(f.peer.Delegations.Nth(f.ctx, i+1))(t).RequestID
		f.peer.SendRaw(fmt.Sprintf(`{"method":"delegation.result","params":{"original_id":%q,"response":"a"}}`, id))
		if want != "[]" {
			f.peer.SendRaw(fmt.Sprintf(`{"id":%q,"result":{"task_id":"late"}}`, id))
		}
		equal(t, "the outcome", d.wait(), task.Outcome{State: task.Completed, Answer: "a"})
		equal(t, "the task ids", fmt.Sprint(d.names.All()), want)
	}
}

func TestADelegationWithoutAResultIsUnknownAndNeverSentAgain(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*fixture, context.CancelFunc){
		"the link ends":    func(f *fixture, _ context.CancelFunc) { f.reconnect() },
		"the bridge stops": func(_ *fixture, cancel context.CancelFunc) { cancel() },
	} {
		f := connected(t, playing(sandbox.DelegationOutcome{NoResult: true}))
		ctx, cancel := context.WithCancel(f.ctx)
		d := f.delegate(ctx)
		must(d.names.Nth(f.ctx, 1))(t)
		end(f, cancel)
		equal(t, name, d.wait().State, task.Unknown)
		f.settle()
		equal(t, "delegations sent", f.peer.Delegations.Len(), 1)
		cancel()
	}
}

func TestADelegationTimesOut(t *testing.T) {
	shorten(t, &delegationTimeout)
	f := connected(t, playing(sandbox.DelegationOutcome{NoResult: true}))
	equal(t, "the outcome", f.delegate(f.ctx).wait(), noResult)
}

func TestADelegationMustFitAFrameAsJSON(t *testing.T) {
	t.Parallel()
	f := connected(t, sandbox.HubOptions{})
	must(0, f.CheckDelegation(&task.Task{Input: task.Input{Text: strings.Repeat("x", 1_000_000)}}))(t)
	err := f.CheckDelegation(&task.Task{Input: task.Input{Text: strings.Repeat("\x01", 200_000)}})
	equal(t, "the reason", fault.ReasonOf(err), fault.InvalidArgument)
}
