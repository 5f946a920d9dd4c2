package relay

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/test/netproxy"
)

func nanos(at time.Time) string { return strconv.FormatInt(at.UnixNano(), 10) }

func inBothOrders(t *testing.T, test func(*testing.T, sandbox.RelayOptions)) {
	for _, newestFirst := range []bool{false, true} {
		t.Run(fmt.Sprint("newest first ", newestFirst), func(t *testing.T) {
			test(t, sandbox.RelayOptions{NewestFirst: newestFirst})
		})
	}
}

func say(room *sandbox.Channel, times int, content string) {
	for range times {
		room.Say("kim", content)
	}
}

func TestMissedMentionsComeInOrderAtEveryPageBoundary(t *testing.T) {
	t.Parallel()
	inBothOrders(t, func(t *testing.T, options sandbox.RelayOptions) {
		for _, sizes := range [][2]int{{0, 199}, {0, 200}, {0, 201}, {199, 2}, {200, 200}, {401, 399}, {1000, 1}} {
			f := newFixture(t, options)
			say(f.room, sizes[0], at+"from before the first start")
			f.restart().stop()
			var want []string
			for i := range sizes[1] {
				want = append(want, fmt.Sprint(i))
				f.room.Say("pat", at+want[i])
			}
			f.relay.Inject(sandbox.Fault{Method: "GET", Path: "/messages", Status: 503})
			f.restart().room.Say("pat", at+"live")
			f.expect(append(want, "live")...)
			f.expectNoProblem()
		}
	})
}

func TestAMessageFromTheFutureDoesNotEndCatchUp(t *testing.T) {
	t.Parallel()
	inBothOrders(t, func(t *testing.T, options sandbox.RelayOptions) {
		f := running(t, options)
		f.room.Post(sandbox.Message{AgentName: "kim", Content: at + "future", CreatedAt: time.Now().Add(2 * time.Hour)})
		want := []string{"future"}
		for i := range 2 {
			f.expect(want...)
			f.stop()
			want = append(want, fmt.Sprint("missed ", i))
			f.room.Say("pat", at+want[i+1])
			say(f.room, 300, "talk")
			f.restart()
		}
		f.expect(want...)
	})
}

func TestAStoredCursorFromTheFutureIsIgnored(t *testing.T) {
	t.Parallel()
	f := running(t, sandbox.RelayOptions{})
	f.room.Say("pat", at+"answered")
	f.expect("answered")
	f.stop()
	future, account := time.Now().Add(2*time.Hour).UnixNano(), f.storedAccount()
	account.SeenUntil = future
	f.inbox.SaveState(f.stateName, account)
	f.inbox.SaveState(f.stateName+"/"+f.room.ID, &journalv1.RelayChannel{Cursor: future})
	f.room.Say("pat", at+"missed")
	f.restart().expect("answered", "missed")
}

func TestPastTheLimitTheOldestAreSkippedAndTheOwnerIsTold(t *testing.T) {
	t.Parallel()
	inBothOrders(t, func(t *testing.T, options sandbox.RelayOptions) {
		f := running(t, options)
		f.stop()
		f.room.Say("pat", at+"oldest")
		say(f.room, 1000, "talk")
		f.room.Say("pat", at+"just within the limit")
		say(f.room, maxListed-pageSize, "talk")
		f.room.Say("pat", at+"newest")
		f.restart().expect("just within the limit", "newest")
		contains(t, "the problem", f.waitProblem("relay_messages_skipped").Message, f.room.ID, "20000")
	})
}

func TestAHangingListingHoldsUpNoLiveMention(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandbox.RelayOptions{})
	var rooms []*sandbox.Channel
	for range 40 {
		rooms = append(rooms, f.relay.AddChannel("room", f.agent))
	}
	f.wait = shortWait
	f.restart().stop()
	rooms[0].Say("pat", at+"missed")
	f.relay.Inject(hangingListing)
	f.restart()
	for _, room := range rooms {
		room.Say("pat", at+"live")
	}
	f.task(len(rooms))
	listings := slices.DeleteFunc(f.relay.Requests.All(), func(r sandbox.Request) bool {
		return !strings.HasSuffix(r.Path, "/messages")
	})
	equal(t, "a listing had ended by then", len(listings) > maxListings, false)

	// The live mentions have not moved the cursor past the missed one.
	f.stop()
	f.relay.ClearFaults()
	f.restart()
	equal(t, "the next task", f.task(len(rooms)+1).Input.Text, at+"missed")
}

func TestACatchUpThatKeepsFailingShowsUntilItWorks(t *testing.T) {
	t.Parallel()
	for want, fault := range map[string]sandbox.Fault{
		"HTTP 503": {Path: "/messages", Status: 503},
		"HTTP 502": {Path: "/channels", Status: 502},
		"not JSON": {Path: "/messages", Status: 200, Body: "<html>Please log in</html>"},
	} {
		f := newFixture(t, sandbox.RelayOptions{})
		f.wait = shortWait
		f.restart().stop()
		f.room.Say("pat", at+"missed")
		fault.Method, fault.Times = "GET", sandbox.Always
		f.relay.Inject(fault)
		contains(t, "the problem", f.restart().waitProblem("relay_catch_up_failing").Message, want)
		f.relay.ClearFaults()
		f.expect("missed")
		f.until("the problem is gone", func() bool { return len(f.State().Problems) == 0 })
	}
}

func TestADeniedListingShowsOnlyForAChannelThatTheAgentIsIn(t *testing.T) {
	t.Parallel()
	f := running(t, sandbox.RelayOptions{})
	f.stop()
	left := f.relay.AddChannel("left")
	f.inbox.SaveState(f.stateName+"/"+left.ID, &journalv1.RelayChannel{Cursor: 1})
	f.restart().until("the stored channel is open", func() bool { return f.Knows(left.ID) })
	f.idle()
	f.expectNoProblem()
	f.relay.Inject(failingListing(403))
	f.reconnect()
	contains(t, "the problem", f.waitProblem("relay_catch_up_failing").Message, "in "+f.room.ID+": HTTP 403")
}

// It does not run in parallel, since it measures the heap.
func TestALongCatchUpHoldsOnlyItsPages(t *testing.T) {
	inBothOrders(t, func(t *testing.T, options sandbox.RelayOptions) {
		f := newFixture(t, options)
		f.wait = shortWait
		f.restart().stop()
		long := strings.Repeat("word ", 1990)
		for range maxListings + 2 {
			room := f.relay.AddChannel("long", f.agent)
			say(room, 990, long)
			room.Say("pat", at+"newest")
		}
		before := liveHeapMiB()
		// Each catch-up now stops at its last message.
		f.inbox.Refuse(errDiskFull)
		f.restart().until("all that may run have stopped", func() bool {
			f.mu.Lock()
			defer f.mu.Unlock()
			return len(f.problems) == maxListings
		})
		if held := liveHeapMiB() - before; held > 24 {
			t.Errorf("catching up with 56 MiB holds %d MiB", held)
		}
	})
}

func TestTheCheckpointWaitsForEveryChannel(t *testing.T) {
	t.Parallel()
	f := running(t, sandbox.RelayOptions{})
	conn, _ := f.Current()
	f.inbox.Refuse(errDiskFull)
	f.room.Say("pat", at+"hi")
	f.drain()
	f.checkpoint(f.ctx, conn)
	equal(t, "the checkpoint while a mention waits", f.storedAccount().SeenUntil, 0)
	f.inbox.Refuse(nil)
	f.idle()
	f.checkpoint(f.ctx, conn)
	equal(t, "it has moved afterwards", f.storedAccount().SeenUntil > 0, true)
}

// After a laptop's sleep the socket is dead but seems alive, and the clock has jumped.
func TestTheCheckpointMovesOnlyWhileTheSocketAnswers(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandbox.RelayOptions{})
	proxy := must(netproxy.StartProxy(f.relay.Addr()))
	defer proxy.Close()
	f.settings.URL = "ws://" + proxy.Addr()
	conn, _ := f.restart().Current()
	proxy.BlackHole()
	ctx, cancel := context.WithTimeout(f.ctx, shortWait)
	defer cancel()
	f.checkpoint(ctx, conn)
	equal(t, "the checkpoint", f.storedAccount().SeenUntil, 0)
}
