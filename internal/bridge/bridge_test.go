package bridge_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sideclaw/sideclaw/internal/bridge"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/server/metrics"
)

// These tests cover what takes minutes or days, under virtual time. The
// bridge knows no protocol, so its two interfaces are implemented directly.

// world is an agent whose turns take a minute, and a network that takes every outcome.
type world struct {
	*bridge.Bridge
	t                  *testing.T
	agentAway, netAway bool

	mu        sync.Mutex
	started   []string
	delivered []task.Task
}

type agent struct{ *world }

func (a agent) Reachable() (bool, <-chan struct{}) { return !a.agentAway, nil }
func (a agent) Abort(task.Turn)                    {}

func (a agent) Run(ctx context.Context, turn task.Turn) (string, error) {
	a.mu.Lock()
	a.started = append(a.started, turn.Conversation)
	a.mu.Unlock()
	select {
	case <-time.After(time.Minute):
		return "done", nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

type network struct{ *world }

func (n network) Reachable() (bool, <-chan struct{})           { return !n.netAway, nil }
func (network) Brief(context.Context, task.Task) task.Briefing { return task.Briefing{} }
func (n network) Follow(task.Task) task.Follower               { return n }
func (network) Running()                                       {}
func (network) Text(string)                                    {}
func (network) Close()                                         {}

func (n network) Deliver(_ context.Context, p task.Parcel) task.Receipt {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.delivered = append(n.delivered, p.Task)
	return task.Receipt{Delivery: task.Delivered}
}

func inWorld(t *testing.T, w *world, change func(*config.Limits), test func()) {
	synctest.Test(t, func(t *testing.T) {
		j, err := journal.Open(t.TempDir(), journal.DefaultRetention)
		if err != nil {
			t.Fatal(err)
		}
		defer j.Close()
		limits := config.Defaults().Limits
		if change != nil {
			change(&limits)
		}
		w.t, w.Bridge = t, bridge.New(bridge.Options{Journal: j, Agent: agent{w}, Limits: limits, Observer: metrics.New(), Log: slog.New(slog.DiscardHandler)})
		w.Attach("net", network{w})
		if err := w.Start(); err != nil {
			t.Fatal(err)
		}
		defer w.Stop()
		test()
	})
}

// send gives a sender a turn in a conversation, and returns the reason if it is refused.
func (w *world) send(sender, conversation string) fault.Reason {
	trust := task.Guest
	if sender == "owner" {
		trust = task.Owner
	}
	t, _, err := w.Accept(task.Task{Kind: task.HubTask, Network: "net", Sender: sender, Trust: trust, Conversation: conversation, Address: task.Address{Lane: conversation}})
	if err != nil {
		w.t.Fatal(err)
	}
	return t.Reason
}

// after lets time pass, and returns the turns started and the outcomes delivered so far.
func (w *world) after(d time.Duration) (string, []task.Task) {
	time.Sleep(d)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(w.started, " "), w.delivered
}

func TestFloodsLeaveRoomForOtherGuestsAndTheOwner(t *testing.T) {
	w := &world{}
	inWorld(t, w, nil, func() {
		for _, flooder := range []string{"a", "b"} {
			for i := range 100 {
				w.send(flooder, fmt.Sprint(flooder, i))
			}
			w.after(time.Second)
		}
		w.send("c", "guest")
		w.send("owner", "owner")
		if started, _ := w.after(time.Second); strings.Count(started, "a") != 3 || strings.Count(started, "b") != 2 || !strings.Contains(started, "owner") {
			t.Errorf("at first: %s", started)
		}
		if started, _ := w.after(time.Minute); !strings.Contains(started, "guest") {
			t.Errorf("after one round: %s", started)
		}
	})
}

func TestOnlyAnAbsentGatewayMakesAQueuedTurnExpire(t *testing.T) {
	for _, w := range []*world{{}, {agentAway: true}} {
		inWorld(t, w, nil, func() {
			for range 30 {
				w.send("a", "long")
			}
			if _, delivered := w.after(9 * time.Minute); w.agentAway && len(delivered) > 0 {
				t.Errorf("gave up early: %+v", delivered[0])
			}
			_, delivered := w.after(22 * time.Minute)
			if len(delivered) != 30 || (delivered[29].Reason == fault.Timeout) != w.agentAway {
				t.Errorf("away %v: %d outcomes", w.agentAway, len(delivered))
			}
		})
	}
}

func TestTheGuestsDailyCapIsSharedAndResets(t *testing.T) {
	w := &world{}
	inWorld(t, w, func(l *config.Limits) { l.GuestTurnsPerDay = 4 }, func() {
		for range 2 {
			var refused []string
			for i, sender := range []string{"a", "a", "a", "b", "c", "d", "owner"} {
				if w.send(sender, sender) == fault.DailyLimit {
					refused = append(refused, fmt.Sprint(i, sender))
				}
			}
			if fmt.Sprint(refused) != "[2a 5d]" || len(w.Problems()) != 2 {
				t.Errorf("refused %v, with problems %v", refused, w.Problems())
			}
			if w.after(24 * time.Hour); len(w.Problems()) != 0 {
				t.Errorf("the next day: %v", w.Problems())
			}
		}
	})
}

func TestAnAnswerWaitsAWeekForItsNetworkUnlessWithdrawn(t *testing.T) {
	w := &world{netAway: true}
	inWorld(t, w, nil, func() {
		w.send("a", "one")
		w.send("a", "two")
		w.after(6 * 24 * time.Hour)
		w.Cancel(2)
		if w.after(time.Second); w.Stats().Undelivered != 1 {
			t.Errorf("after six days: %+v", w.Stats())
		}
		w.after(25 * time.Hour)
		if stored, err := w.Get(context.Background(), 1); err != nil || stored.Delivery != task.Dropped || stored.Answer != "done" {
			t.Errorf("after a week: %+v, %v", stored, err)
		}
	})
}

func TestDrainEndsAtItsLimitAndLeavesTheTurnOpen(t *testing.T) {
	w := &world{}
	inWorld(t, w, nil, func() {
		w.send("a", "slow")
		w.after(time.Second)
		ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
		defer cancel()
		began := time.Now()
		w.Drain(ctx)
		if unfinished, _ := w.Journal.Unfinished(); time.Since(began) != 20*time.Second || len(unfinished) != 1 {
			t.Errorf("drained for %s, leaving %d", time.Since(began), len(unfinished))
		}
	})
}

func TestAStuckWatcherSlowsNobodyAndIsCutOff(t *testing.T) {
	w := &world{}
	inWorld(t, w, nil, func() {
		unstuck, ended := make(chan struct{}), make(chan error)
		go func() { ended <- w.Watch(context.Background(), 0, func(bridge.Event) error { <-unstuck; return nil }) }()
		synctest.Wait()
		for i := range 1200 {
			w.send("owner", fmt.Sprint(i))
		}
		if _, delivered := w.after(201 * time.Minute); len(delivered) != 1200 {
			t.Errorf("%d outcomes", len(delivered))
		}
		close(unstuck)
		if err := <-ended; fault.ReasonOf(err) != fault.Busy {
			t.Errorf("the watcher got %v", err)
		}
	})
}
