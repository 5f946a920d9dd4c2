package relay

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/task"
)

var conflict = sandbox.Fault{Method: "POST", Status: 409, Body: `{"ok":false,"error":"channel is archived"}`}

func TestAReceiptSaysWhatBecameOfATry(t *testing.T) {
	t.Parallel()
	f := running(t, sandbox.RelayOptions{})
	for _, c := range []struct {
		fault    sandbox.Fault
		tries    int
		delivery task.Delivery
		sent     bool
		cause    string
	}{
		{conflict, 0, task.Dropped, false, "HTTP 409: channel is archived"},
		{sandbox.Fault{Status: 403}, 0, task.Dropped, false, "HTTP 403"},
		{sandbox.Fault{Status: 200, Body: `{"ok":false,"error":"no"}`}, 0, task.Dropped, false, ": no"},
		{sandbox.Fault{Status: 429, RetryAfter: time.Second}, 0, task.Pending, false, "HTTP 429"},
		{sandbox.Fault{Status: 502}, 0, task.Pending, true, "HTTP 502"},
		{sandbox.Fault{Status: 502}, maxTries, task.Unconfirmed, true, "HTTP 502"},
		{sandbox.Fault{}, maxTries, task.Pending, true, "did not answer"},
		{sandbox.Fault{Status: 201, Body: "Created"}, 0, task.Delivered, true, "<nil>"},
	} {
		post := f.newPost("hi")
		post.Tries = c.tries
		f.relay.Inject(c.fault)
		receipt := f.Deliver(f.ctx, post)
		equal(t, c.cause+": the delivery", receipt.Delivery, c.delivery)
		equal(t, c.cause+": sent", receipt.Sent, c.sent)
		equal(t, c.cause+": the wait", receipt.RetryAfter, c.fault.RetryAfter)
		contains(t, "the error", receipt.Err, c.cause)
	}
}

func TestALaterConflictIsADeliveryOnlyIfThePostIsThere(t *testing.T) {
	t.Parallel()
	landsNow := conflict
	landsNow.After = true
	listingBusy := sandbox.Fault{Method: "GET", Status: 503}
	emptyListing := sandbox.Fault{Method: "GET", Status: 200, Body: `{"ok":true,"messages":null}`}
	for name, c := range map[string]struct {
		faults []sandbox.Fault
		want   task.Delivery
	}{
		"it is there":         {[]sandbox.Fault{landsNow}, task.Delivered},
		"it is not":           {[]sandbox.Fault{conflict}, task.Dropped},
		"there is no listing": {[]sandbox.Fault{conflict, failingListing(403)}, task.Unconfirmed},
		"the listing is busy": {[]sandbox.Fault{conflict, emptyListing, listingBusy}, task.Pending},
	} {
		f := running(t, sandbox.RelayOptions{})
		for _, fault := range c.faults {
			f.relay.Inject(fault)
		}
		post := f.newPost("hi")
		post.Doubtful = true
		equal(t, name, f.Deliver(f.ctx, post).Delivery, c.want)
	}
}

func TestARetryPostsOnlyThePartsThatAreMissing(t *testing.T) {
	t.Parallel()
	for _, ignoreIDs := range []bool{false, true} {
		for _, landed := range []bool{false, true} {
			f := running(t, sandbox.RelayOptions{IgnoreClientIDs: ignoreIDs})
			// The parts are all alike, and so is an earlier post.
			long := strings.Repeat("x", 35_000)
			f.Deliver(f.ctx, f.newPost(long))
			failOnce := sync.OnceFunc(func() { f.relay.Inject(sandbox.Fault{Method: "POST", Status: 503, After: landed}) })
			f.relay.Configure(func(o *sandbox.RelayOptions) { o.OnMessage = func(sandbox.Message) { failOnce() } })
			post := f.newPost(long)
			equal(t, "the first try", f.Deliver(f.ctx, post).Delivery, task.Pending)

			post.Doubtful = true
			f.relay.Inject(sandbox.Fault{Method: "GET", Status: 503})
			contains(t, "a try without the listing", f.Deliver(f.ctx, post).Err, "listing", "HTTP 503")
			receipt := f.Deliver(f.ctx, post)
			equal(t, "the message id", receipt.MessageID, f.room.Messages.All()[4].ID)
			equal(t, fmt.Sprint("bytes posted, ", ignoreIDs, landed), len(strings.Join(f.posts(), "")), 2*len(long))
		}
	}
}

func TestWhatIsPostedForAnOutcome(t *testing.T) {
	t.Parallel()
	failed, silent := task.Failure(fault.New(fault.Timeout, "/etc/secret")), task.Outcome{State: task.Completed}
	for want, turns := range map[string][]task.Task{
		"": {
			{Kind: task.Mention, Outcome: silent}, {Kind: task.Mention, Outcome: task.Failure(errLoopLimit)},
			{Kind: task.Talk, Outcome: failed},
		},
		failed.Apology(): {{Kind: task.Mention, Outcome: failed}},
		nothingToAdd:     {{Kind: task.FlowTurn, Outcome: failed}, {Kind: task.Synthesis, Outcome: silent}},
	} {
		for _, turn := range turns {
			equal(t, fmt.Sprint(turn.Kind, turn.Outcome), strings.Join(postsFor(turn), "|"), want)
		}
	}
}

func TestAPostThatCannotWorkIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	f := running(t, sandbox.RelayOptions{})
	_, err := f.NewPost(f.room.ID, "", "hi", true)
	contains(t, "a synthesis outside a flow", err, "needs flow_id")
	_, err = f.NewPost(f.room.ID, "flow", strings.Repeat("x", maxPostBytes+1), false)
	contains(t, "a long flow post", err, "10000 bytes")
	_, err = f.NewPost(f.room.ID, "", "NO_REPLY", false)
	contains(t, "silence", err, "never posted")
}
