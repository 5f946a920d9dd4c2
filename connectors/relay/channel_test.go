package relay

import (
	"fmt"
	"strings"
	"testing"
	"time"

	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/sandbox"
)

var errDiskFull = fault.New(fault.JournalFailed, "the disk is full")

func TestARefusedTaskIsOfferedAgainAndNothingIsPosted(t *testing.T) {
	t.Parallel()
	mention := func(f *fixture) { f.room.Say("pat", at+"first") }
	for name, arrive := range map[string]func(*fixture){
		"a mention": mention,
		"a notice whose message is listed": func(f *fixture) {
			f.relay.Configure(func(o *sandbox.RelayOptions) { o.Mentions = sandbox.NoticeOnly })
			mention(f)
		},
		"a lone notice": func(f *fixture) {
			f.relay.Configure(func(o *sandbox.RelayOptions) { o.Mentions = sandbox.NoticeOnly })
			f.relay.Inject(failingListing(403))
			mention(f)
		},
		"a flow turn": func(f *fixture) { f.room.StartFlow(sandbox.FlowOptions{Topic: "first"}) },
	} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", restart ", restart), func(t *testing.T) {
				t.Parallel()
				f := newFixture(t, sandbox.RelayOptions{})
				f.wait = 10 * shortWait
				f.restart().inbox.Refuse(errDiskFull)
				arrive(f)
				contains(t, "the problem", f.waitProblem("relay_messages_waiting").Message, "the disk is full")
				// A cursor that followed this message would leave the first task behind.
				f.skew.Store(int64(time.Hour))
				f.room.Post(sandbox.Message{MessageType: "human", Content: "talk", CreatedAt: time.Now().Add(2 * overlap)})
				f.drain()
				if restart {
					f.stop()
					stored := &journalv1.RelayChannel{}
					_ = f.inbox.LoadState(f.stateName+"/"+f.room.ID, stored)
					equal(t, "the cursor has passed it", stored.Cursor > time.Now().UnixNano(), false)
				}
				f.relay.ClearFaults()
				f.inbox.Refuse(nil)
				if restart {
					f.restart()
				}
				f.expect("first")
				f.restart().expect("first")
				equal(t, "posts", len(f.posts()), 0)
			})
		}
	}
}

func TestANoticeThatWaitedLongStillFindsItsMessage(t *testing.T) {
	t.Parallel()
	f := running(t, sandbox.RelayOptions{Mentions: sandbox.MessageOnly})
	f.room.Say("pat", at+"hi")
	f.idle()
	c, long := f.channel(f.room.ID), time.Now().Add(-10*pairWindow)
	c.mu.Lock()
	c.recent[0].at = long
	c.mu.Unlock()
	notice := readFrame(t, `{"senderId":"pat","content":"`+at+`hi"}`)
	notice.arrived = long
	c.receive(notice, (*channel).onNoticeLocked)
	f.expect("hi")
}

// It does not run in parallel, since it measures the heap.
func TestWhatWaitsIsBoundedAndWhatIsDroppedIsFoundLater(t *testing.T) {
	f := running(t, sandbox.RelayOptions{Mentions: sandbox.MessageOnly})
	f.inbox.Refuse(errDiskFull)
	before := liveHeapMiB()
	filler := strings.Repeat(" ", 1<<20)
	const rooms = 20
	for range rooms {
		room := f.relay.AddChannel("room", f.agent)
		room.Say("pat", at+"first")
		for range 5 {
			f.relay.SendRaw(fmt.Sprintf(`{"type":"channel_message","channelId":%q,"content":"%s"}`, room.ID, filler))
		}
		room.Say("pat", at+"dropped")
		f.drain()
	}
	f.room.StartFlow(sandbox.FlowOptions{Topic: "a turn, which no listing has"})
	f.drain()
	if held := liveHeapMiB() - before; held > 32 {
		t.Errorf("100 MiB of waiting frames hold %d MiB", held)
	}
	f.inbox.Refuse(nil)
	f.idle()
	equal(t, "tasks", f.inbox.Accepted.Len(), 2*rooms+1)
}

// It does not run in parallel, since it measures the heap.
func TestNothingThatIsKeptPinsALargeFrame(t *testing.T) {
	f := running(t, sandbox.RelayOptions{})
	before := liveHeapMiB()
	padding := strings.Repeat("x", 1<<20)
	for i := range 10 {
		for _, field := range []string{"id", "agentId", "agentName", "content", "topicId"} {
			f.send("channel_message", fmt.Sprintf(`"message":{"content":"hi","%s":"%d%s"}`, field, i, padding))
		}
		f.send("mention_notification", fmt.Sprintf(`"content":" ","senderId":"%s"`, padding))
		f.drain()
	}
	f.idle()
	if held := liveHeapMiB() - before; held > 5 {
		t.Errorf("%d MiB are still held", held)
	}
}
