package hub

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/task"
)

// answered is a first try at delivering an answer to a new task.
func (f *fixture) answered(answer string) task.Attempt {
	f.t.Helper()
	attempt := task.Attempt{Task: f.receive(sandbox.Task{Text: "hi"})}
	attempt.Outcome = task.Outcome{State: task.Completed, Answer: answer}
	return attempt
}

var delivered = task.Receipt{Delivery: task.Delivered, Sent: true}

func TestWhatTheSenderIsTold(t *testing.T) {
	t.Parallel()
	f := connected(t, sandbox.HubOptions{AckReplies: true})
	for want, outcome := range map[string]task.Outcome{
		"completed:größe":                                 {State: task.Completed, Answer: "größe"},
		"completed:" + emptyAnswer:                        {State: task.Completed},
		"canceled:This request was canceled.":             task.Failure(fault.New(fault.Canceled, "by the owner")),
		"failed:The agent could not answer this request.": task.Failure(errors.New("/home/owner/secret.txt is missing")),
	} {
		attempt := f.answered("")
		attempt.Outcome = outcome
		equal(t, "the receipt", f.Deliver(f.ctx, attempt), delivered)
		// A receipt means that the hub has the answer already.
		events := f.peer.Events(attempt.RemoteID).All()
		if len(events) != 1 || !events[0].Complete || !events[0].Final || events[0].State+":"+events[0].Text != want {
			t.Errorf("got %+v, want %s", events, want)
		}
	}
}

func TestAnAnswerPastTheFrameLimitIsVisiblyCut(t *testing.T) {
	t.Parallel()
	f := connected(t, sandbox.HubOptions{})
	attempt := f.answered(strings.Repeat("\"é", 700_000))
	equal(t, "the receipt", f.Deliver(f.ctx, attempt), delivered)
	got := f.peer.Events(attempt.RemoteID).All()[0].Text
	start, saysSo := strings.CutSuffix(got, cutNotice)
	size := len(must(json.Marshal(got))(t))
	if !saysSo || !strings.HasPrefix(attempt.Answer, start) || size > maxFrameOut || size < maxFrameOut*9/10 {
		t.Errorf("it became %d bytes, ending %q", size, got[len(got)-80:])
	}
}

func TestAnAnswerInDoubtIsRepeatedUnlessALaterTurnWaits(t *testing.T) {
	t.Parallel()
	f := connected(t, sandbox.HubOptions{})
	for _, c := range []struct {
		doubtful, superseded bool
		delivery             task.Delivery
		events               string
	}{
		{true, false, task.Delivered, "completed:a"},
		{false, true, task.Delivered, "completed:a"},
		{true, true, task.Unconfirmed, ""},
	} {
		attempt := f.answered("a")
		attempt.Doubtful, attempt.Superseded = c.doubtful, c.superseded
		equal(t, "the delivery", f.Deliver(f.ctx, attempt).Delivery, c.delivery)
		equal(t, "the events", f.events(attempt.RemoteID), c.events)
	}
}

func TestWhenTheLinkDiesOnlyWhatWasWrittenIsInDoubt(t *testing.T) {
	t.Parallel()
	arrived, resume := make(chan struct{}), make(chan struct{})
	defer close(resume)
	// The hub reads one answer, and then no more: not even the ping behind it.
	f := connected(t, sandbox.HubOptions{OnTaskEvent: func(sandbox.TaskEvent) {
		close(arrived)
		<-resume
	}})
	first, second := f.answered("a"), f.answered("b")
	must(0, f.CheckLink(f.ctx))(t)
	written, heldBack := make(chan task.Receipt, 1), make(chan task.Receipt, 1)
	go func() { written <- f.Deliver(f.ctx, first) }()
	<-arrived

	impatient, cancel := context.WithCancel(f.ctx)
	cancel()
	equal(t, "the check of the link", f.CheckLink(impatient), context.Canceled)
	conn, _ := f.Current()
	for range 5 {
		must(0, conn.Send(make([]byte, 32<<10)))(t) // more than may be unconfirmed
	}
	go func() { heldBack <- f.Deliver(f.ctx, second) }()
	f.peer.GoAway()
	equal(t, "the first receipt", <-written, task.Receipt{Delivery: task.Pending, Sent: true, Err: link.ErrDown})
	equal(t, "the second receipt", <-heldBack, task.Receipt{Delivery: task.Pending, Err: link.ErrDown})
}

func TestNothingGoesOutUnderAnotherIdentity(t *testing.T) {
	t.Parallel()
	f := connected(t, sandbox.HubOptions{})
	attempt := f.answered("for the first owner's sender")
	f.peer.Configure(func(o *sandbox.HubOptions) { o.OwnerID = "another" })
	f.reconnect()
	f.Follow(attempt.Task).Text("for")
	receipt := f.Deliver(f.ctx, attempt)
	if receipt.Delivery != task.Pending || receipt.Sent {
		t.Errorf("the receipt is %+v", receipt)
	}
	equal(t, "the events", f.events(attempt.RemoteID), "")
}

func TestAStreamEndsAtAGap(t *testing.T) {
	t.Parallel()
	f := connected(t, sandbox.HubOptions{})
	for name, gap := range map[string]func(task.Follower){
		"a new connection": func(task.Follower) { f.reconnect() },
		"the size limit":   func(follower task.Follower) { follower.Text(strings.Repeat("x", maxFrameOut)) },
	} {
		accepted := f.receive(sandbox.Task{Text: "hi"})
		follower := f.Follow(accepted)
		follower.Running()
		follower.Text("one")
		f.settle()
		gap(follower)
		follower.Text("two")
		follower.Close()
		equal(t, "the events around "+name, f.events(accepted.RemoteID), "working: working:one")
	}
}
