package relay

import (
	"fmt"
	"testing"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/task"
)

// finish answers a task as the bridge would.
func (f *fixture) finish(n int, text string) task.Receipt {
	f.t.Helper()
	attempt := answer(f.task(n), text)
	f.inbox.Update(attempt.ID, func(t *task.Task) { t.Outcome = attempt.Outcome })
	receipt := f.Deliver(f.ctx, attempt)
	f.inbox.Update(attempt.ID, func(t *task.Task) { t.Delivery = receipt.Delivery })
	return receipt
}

func TestEachTurnOfAFlowIsTakenOnce(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]sandbox.RelayOptions{
		"usual": {}, "no history": {NoRecentMessages: true},
		"by name": {FlowWantsName: true, BroadcastFlowPosts: true, EchoOwnPosts: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := running(t, options)
			flow := f.room.StartFlow(sandbox.FlowOptions{Topic: "x", RolePrompt: "ROLE", MaxTurns: 3})
			for n := 1; n <= 4; n++ {
				f.task(n)
				f.reconnect() // the open turn is pushed again
				f.idle()
				equal(t, "the delivery", f.finish(n, fmt.Sprint("post ", n)).Delivery, task.Delivered)
			}
			f.expect("x", "x", "x", "x")
			contains(t, "the third turn", f.task(3).Input.Context, "ROLE", "scout: post 2")
			equal(t, "the last post is the synthesis", must(flow.Wait(f.ctx))[3].IsSynthesis, true)
		})
	}
}

func TestAStaleRepeatOfTheFirstTurnIsCheckedWithTheRelay(t *testing.T) {
	t.Parallel()
	f := running(t, sandbox.RelayOptions{})
	f.room = f.relay.AddChannel("flow", f.agent, f.relay.AddAgent("other"))
	flow := f.room.StartFlow(sandbox.FlowOptions{Topic: "x", MaxTurns: 4})
	f.finish(1, "mine")
	f.relay.Inject(sandbox.Fault{Path: "/turn", Status: 503, Times: 2})
	f.send("turn_notification", fmt.Sprintf(`"flowId":%q,"topic":"stale"`, flow.ID))
	f.expect("x")
}

func TestATurnWhoseAnswerWasDroppedIsTakenAgain(t *testing.T) {
	t.Parallel()
	f := running(t, sandbox.RelayOptions{})
	f.room = f.relay.AddChannel("flow", f.relay.AddAgent("other"), f.agent)
	f.room.StartFlow(sandbox.FlowOptions{Topic: "x"}).Say("opening")
	f.task(1)
	f.relay.Inject(sandbox.Fault{Method: "POST", Status: 403, Times: 2})
	equal(t, "the delivery", f.finish(1, "mine").Delivery, task.Dropped)
	f.reconnect()
	f.expect("x", "x")
}

func TestAFlowAnswerNeverTakesTwoTurns(t *testing.T) {
	t.Parallel()
	f := running(t, sandbox.RelayOptions{})
	flow := f.room.StartFlow(sandbox.FlowOptions{Topic: "x", MaxTurns: 5})
	f.relay.Inject(sandbox.Fault{Method: "POST", Status: 400})
	f.finish(1, "a text that the relay refuses")
	equal(t, "the post in its place", flow.Messages.All()[0].Content, nothingToAdd)

	attempt := answer(f.task(2), "second")
	f.relay.Inject(sandbox.Fault{Method: "POST", After: true})
	equal(t, "a try whose response is lost", f.Deliver(f.ctx, attempt).Delivery, task.Pending)
	attempt.Doubtful, attempt.Superseded = true, true
	equal(t, "the next try", f.Deliver(f.ctx, attempt).Delivery, task.Delivered)

	attempt = answer(f.task(3), "late")
	attempt.Superseded = true
	equal(t, "an answer after a newer turn has come", f.Deliver(f.ctx, attempt).Delivery, task.Dropped)
	equal(t, "posts", flow.Messages.Len(), 2)
}
