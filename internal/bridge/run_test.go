package bridge_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sideclaw/sideclaw/internal/fault"
)

func TestTheDebugLogFollowsATaskThroughEachTransition(t *testing.T) {
	var log bytes.Buffer
	inWorld(t, func(w *world) {
		w.log = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}, func(w *world) {
		w.send("a", "c")
		w.pass(2 * time.Minute)
		var phases []string
		for _, line := range regexp.MustCompile(`task_id=1 event=\S+ from=\S+ to=(\S+)`).FindAllStringSubmatch(log.String(), -1) {
			phases = append(phases, line[1])
		}
		w.want("the phases", phases, "[queued running ready sending done]")
	})
}

func TestTheDeltasAddUpToTheAnswerAndStandingContextComesOnce(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		first := w.send("a", "c")
		w.send("a", "c")
		w.pass(time.Second)
		running, _ := w.Get(context.Background(), first.ID)
		w.want("the answer so far", running.Answer, runID(first))
		w.pass(3 * time.Minute)
		w.want("what the sender was shown", w.shown[first.ID], answerTo(runID(first)))
		for i, run := range w.runs {
			w.want(fmt.Sprint("the rules in turn ", i), strings.Contains(run.prompt, "THE RULES"), fmt.Sprint(i == 0))
		}
	})
}

func TestNobodyElseTakesTheOwnersSlot(t *testing.T) {
	for _, others := range [][]string{{"friend"}, {"a", "b"}, {"friend", "friend2", "a"}} {
		inWorld(t, nil, func(w *world) {
			for i := range 100 {
				w.send(others[i%len(others)], fmt.Sprint(i))
			}
			w.send("c", "another guest")
			w.send("owner", "owner")
			w.pass(time.Second)
			w.want("started at first", fmt.Sprint(len(w.started()), slices.Contains(w.started(), "owner")), "6 true")
			w.pass(time.Minute)
			w.want("another guest, after one round", slices.Contains(w.started(), "another guest"), "true")
		})
	}
}

func TestOnlyAnAbsentGatewayMakesAQueuedTurnExpire(t *testing.T) {
	for away, want := range map[bool]string{false: "done completed delivered", true: "done failed TIMEOUT delivered"} {
		inWorld(t, func(w *world) { w.gateway.down = away }, func(w *world) {
			for range 30 {
				w.send("a", "long")
			}
			w.pass(9 * time.Minute)
			w.want("after nine minutes", w.describe(30), "queued queued pending")
			w.pass(22 * time.Minute)
			w.want("in the end", w.describe(30), want)
		})
	}
}

func TestATurnPastItsTimeoutIsAbortedBeforeTheNextStarts(t *testing.T) {
	inWorld(t, func(w *world) { w.limits.TurnTimeout = 40 * time.Second }, func(w *world) {
		w.send("a", "c")
		w.send("a", "c")
		w.pass(39 * time.Second)
		w.want("before", w.describe(1), "running working pending")
		w.pass(2 * time.Second)
		w.want("after", w.describe(1), "done failed TIMEOUT delivered")
		w.want("aborted, and the next running", fmt.Sprint(w.runs[0].aborted, len(w.runs)), "true 2")
	})
}

func TestAGuestsKeyOpensItsToolsOnlyWhileItsTurnRuns(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.send("a", "c")
		w.pass(time.Second)
		key := regexp.MustCompile(`turn_key: (\S+)`).FindStringSubmatch(w.runs[0].prompt)[1]
		opens := func() bool { _, running := w.GuestTurn(key); return running }
		w.want("while it runs", opens(), "true")
		w.setLink(&w.gateway, true)
		w.restart()
		w.want("before it is rejoined", opens(), "true")
		w.Cancel(1)
		w.want("after its cancel", opens(), "false")
	})
}

func TestTheGuestsDailyCapIsSharedOutlivesARestartAndResets(t *testing.T) {
	inWorld(t, func(w *world) { w.limits.GuestTurnsPerDay = 4 }, func(w *world) {
		for range 2 {
			var refused []string
			for i, sender := range []string{"a", "a", "a", "b", "c", "d", "owner"} {
				if w.send(sender, sender).Reason == fault.DailyLimit {
					refused = append(refused, fmt.Sprint(i, sender))
				}
			}
			w.want("refused", refused, "[2a 5d]")
			w.want("problems", w.problems(), "[guest_daily_limit sender_daily_limit]")
			w.restart()
			w.want("after a restart", w.send("e", "e").Reason, "DAILY_LIMIT")
			w.pass(24 * time.Hour)
			w.want("problems the next day", w.problems(), "[]")
		}
	})
}

func TestTasksOfAnotherIdentityWaitAWeekForIt(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.send("a", "c")
		w.send("a", "c")
		w.pass(time.Second)
		w.set(func() { w.identity = "another" })
		w.setLink(&w.network, false) // a key file was changed, and the link came back under it
		w.send("a", "d")
		w.pass(6 * 24 * time.Hour)
		w.want("the three", []string{w.describe(1), w.describe(2), w.describe(3)},
			"[ready completed pending queued queued pending done completed delivered]")
		w.want("problems", w.problems(), "[network_removed]")
		w.pass(25 * time.Hour)
		w.want("after a week", w.describe(2), "done failed NOT_CONFIGURED dropped")
		w.want("problems", w.problems(), "[]")
	})
}

func TestATaskWithNoIdentityTakesTheFirstThatIsKnown(t *testing.T) {
	inWorld(t, func(w *world) { w.identity = "" }, func(w *world) {
		w.send("a", "c")
		w.pass(time.Hour)
		w.want("while it is unknown", fmt.Sprint(w.describe(1), w.problems()), "queued queued pending[]")
		w.set(func() { w.identity = "me" })
		w.send("a", "c")
		w.pass(3 * time.Minute)
		w.want("the first sent", w.tries()[0].ID, "1")
	})
}

func TestDrainLetsATurnFinishButNotPastItsLimit(t *testing.T) {
	for limit, want := range map[time.Duration]string{20 * time.Second: "running working pending", time.Hour: "done completed delivered"} {
		inWorld(t, nil, func(w *world) {
			w.send("a", "c")
			w.send("a", "c")
			w.pass(time.Second)
			ctx, cancel := context.WithTimeout(context.Background(), limit)
			defer cancel()
			began := time.Now()
			w.Drain(ctx)
			w.want("it took", time.Since(began).Round(time.Second), min(limit, 59*time.Second).String())
			w.want("the running turn", w.describe(1), want)
			w.want("the next", w.describe(2), "queued queued pending")
		})
	}
}

func TestADelegationIsSentOnceAndEndsAsWhatIsKnownOfIt(t *testing.T) {
	for want, then := range map[string]func(*world){
		"done completed":               func(w *world) { w.pass(time.Minute) },
		"done unknown OUTCOME_UNKNOWN": (*world).restart,
		"done canceled CANCELED":       func(w *world) { _, _ = w.CancelOrWithdraw(context.Background(), 1) },
	} {
		inWorld(t, nil, func(w *world) {
			_, _ = w.delegate(delegation("key"))
			w.pass(time.Second)
			then(w)
			again, err := w.delegate(delegation("key"))
			ended, _ := w.Await(context.Background(), again, nil)
			w.want("the repeat", fmt.Sprint(again, err, w.delegated, " ", ended.RemoteID), "1 <nil> [1] remote")
			w.want("its end", w.describe(1), want)

			other := delegation("key")
			other.Fingerprint = "another request"
			_, err = w.delegate(other)
			w.want("another request under its key", fault.ReasonOf(err), "REQUEST_ID_REUSED")
		})
	}
}

func TestOthersAnswersDoNotLockTheOwnerOut(t *testing.T) {
	inWorld(t, func(w *world) { w.network.down, w.limits.QueuedTasks = true, 20 }, func(w *world) {
		for i := range 30 {
			w.send([]string{"friend", "a", "b"}[i%3], fmt.Sprint(i))
		}
		w.pass(time.Hour)
		w.want("a guest", w.send("c", "c").Reason, "BUSY")
		w.want("the owner", w.send("owner", "c").Reason, "")
	})
}

func TestARevokedSendersRunIsAbortedBeforeAnyLinkIsUp(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.send("friend", "c")
		w.crash()
		w.identity, w.network.down, w.untrusted["friend"] = "", true, true
		w.start()
		w.want("the task, and its abort", fmt.Sprint(w.describe(1), " ", w.runs[0].aborted), "ready failed FORBIDDEN pending true")
	})
}
