package integration_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

func TestAFloodOfRefusalsHoldsLittleAndLocksNobodyOut(t *testing.T) {
	t.Parallel()
	g := newGate()
	r := rig.Running(t, g.options())
	r.Send(sandbox.Task{ID: "t", UserID: "flooder", Text: "hold"})
	r.Send(sandbox.Task{ID: "t", UserID: "flooder", Text: strings.Repeat(" ", 6<<20)})
	for range 10_000 {
		r.Send(sandbox.Task{ID: "t", UserID: "flooder"})
	}
	equal(t, "the owner", r.Ask(sandbox.Task{Owner: true, Text: "hi"}).State, "completed")
	equal(t, "another guest", r.Ask(sandbox.Task{UserID: "other", Text: "hi"}).State, "completed")
	if kept := rig.Must(r.Tasks().GetTask(r.Ctx, &pb.GetTaskRequest{Id: "2"}))(t).Task.Text; len(kept) > 1000 {
		t.Errorf("%d bytes of a refused task are kept", len(kept))
	}
	g.open()
	equal(t, "the turn before the flood", r.Completion("t", 1).Text, "re: hold")
}

func TestATurnTooLargeForTheGatewayFailsAlone(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	// Each of these bytes takes six as JSON.
	file := r.Hub.AddFile(sandbox.File{Content: []byte(strings.Repeat("a", 600) + strings.Repeat("\x01", 250_000))})
	large := sandbox.Task{Text: "hi"}
	for range 20 {
		large.Files = append(large.Files, file)
	}
	contains(t, "the answer", r.Ask(large).Text, "too large")
	equal(t, "dials", r.Gateway.Attempts(), 1)
}

func TestAMentionDroppedFromAFullBacklogIsFoundInTheListing(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	settle(r)
	r.Relay.Inject(sandbox.Fault{Method: "GET", Path: "/messages", Hang: true})
	listings := r.Relay.Requests.Len()
	r.Relay.Cut()
	r.Until("the listing hangs", func() bool {
		return slices.ContainsFunc(r.Relay.Requests.All()[listings:], func(q sandbox.Request) bool { return strings.HasSuffix(q.Path, "/messages") })
	})
	filler := `{"type":"channel_message","channelId":"` + r.Channel.ID + `","content":"` + strings.Repeat(" ", 12<<20) + `"}`
	for range 3 {
		r.Relay.SendRaw(filler)
	}
	r.Channel.Say("pat", at+"dropped")
	rig.Must(r.Channel.Summarize(r.Ctx, r.Agent))(t) // the socket has been read this far
	r.Relay.CutHTTP()
	equal(t, "the answer", r.Post(2).Content, "re: "+at+"dropped")
}

func TestAStalledHubDoesNotHoldUpTheEnd(t *testing.T) {
	t.Parallel()
	stalled := make(chan struct{})
	defer close(stalled)
	options := scripted(func(context.Context, *sandbox.Run) (string, error) { return strings.Repeat("x", 900_000), nil })
	options.Hub.OnTaskEvent = func(sandbox.TaskEvent) { <-stalled }
	r := rig.Running(t, options)
	for range 20 {
		r.Send(sandbox.Task{Owner: true, Text: "hi"})
	}
	r.Until("the answers are ready", func() bool { return r.Status().Work.Undelivered == 20 })
	r.Kill()
	// Had the end waited for the socket's own time limit, the link would have been reported down.
	lacks(t, "the log", r.Log(), "i/o timeout")
}
