package integration_test

import (
	"fmt"
	"testing"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

func TestAWithdrawnPostStaysWithdrawnAfterARestart(t *testing.T) {
	t.Parallel()
	r := rig.New(t, newGate().options())
	r.StartBinary()
	r.WaitConnected()
	// The first post's try hangs, and the second waits behind it.
	r.Relay.Inject(sandbox.Fault{Method: "POST", Path: "/messages", Hang: true, Times: sandbox.Always})
	for i, content := range []string{"first", "second"} {
		go func() {
			_, _ = pb.NewRelayPostServiceClient(r.Conn).RelayPost(r.Ctx, &pb.RelayPostRequest{ChannelId: r.Channel.ID, Content: content})
		}()
		r.Until("it waits", func() bool { return int(r.Status().Work.Undelivered) > i })
	}
	for _, c := range [][2]string{{"2", "dropped"}, {"1", "unconfirmed"}} {
		canceled := rig.Must(r.Tasks().CancelTask(r.Ctx, &pb.CancelTaskRequest{Id: c[0]}))(t).Task
		equal(t, "task "+c[0], canceled.State+" "+canceled.Delivery, "canceled "+c[1])
	}
	r.Kill()
	r.Relay.ClearFaults()
	r.StartBinary()
	r.WaitConnected()
	settle(r)
	equal(t, "the posts", fmt.Sprint(posts(r)), "[re: "+at+"last]")
}

func TestAPendingAbortOutlivesARestart(t *testing.T) {
	t.Parallel()
	g := newGate()
	r := rig.New(t, g.options())
	r.StartBinary()
	id := r.WaitConnected().Send(sandbox.Task{Text: "hold"})
	g.holding(r, 1)
	r.Gateway.GoAway()
	r.WaitProblem("gateway_unreachable")
	rig.Must(r.Hub.Cancel("", id))(t)
	equal(t, "the hub's view", r.Completion(id, 1).State, "canceled")
	r.Kill()
	r.Gateway.ComeBack()
	r.StartBinary()
	rig.Must(g.aborted.Nth(r.Ctx, 1))(t)
}

func TestTurnsThatNeverStartedCostTheGatewayNoAbort(t *testing.T) {
	t.Parallel()
	r := rig.New(t, newGate().options())
	r.Gateway.GoAway()
	r.Start().Until("registered", func() bool { return r.Status().GetHub().GetRegistered() })
	var ids []string
	for i := range 500 {
		ids = append(ids, r.Send(sandbox.Task{UserID: fmt.Sprint("u", i), Text: "hi"}))
	}
	r.Until("all are queued", func() bool { return r.Status().Work.Queued == 500 })
	r.Stop()
	r.Start().Until("registered", func() bool { return r.Status().GetHub().GetRegistered() })
	for _, id := range ids {
		rig.Must(r.Hub.Cancel("", id))(t)
	}
	r.WaitIdle()
	r.Gateway.ComeBack()
	equal(t, "the owner", r.Ask(sandbox.Task{Owner: true, Text: "hi"}).State, "completed")
	for _, call := range r.Gateway.Calls.All() {
		if call.Method == "chat.abort" {
			t.Fatalf("the gateway was sent %s", call.Params)
		}
	}
}
