package bridge_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/sideclaw/sideclaw/internal/task"
)

func failing(sent bool) func(task.Attempt) task.Receipt {
	return func(task.Attempt) task.Receipt {
		return task.Receipt{Delivery: task.Pending, Sent: sent, Err: errors.New("HTTP 503")}
	}
}

func TestAnAnswerWaitsAWeekForItsNetworkUnlessWithdrawn(t *testing.T) {
	inWorld(t, func(w *world) { w.network.down = true }, func(w *world) {
		w.send("a", "c")
		w.send("a", "c")
		w.pass(6 * 24 * time.Hour)
		withdrawn, _ := w.CancelOrWithdraw(context.Background(), 2)
		w.want("the one behind it, withdrawn", withdrawn.Delivery, "dropped")
		w.want("after six days", w.describe(1), "ready completed pending")
		w.pass(25 * time.Hour)
		w.want("after a week", w.describe(1), "done completed TIMEOUT dropped")
	})
}

func TestADeliveryThatKeepsFailingShowsUntilItIsGivenUp(t *testing.T) {
	for sent, want := range map[bool]string{false: "done canceled CANCELED dropped", true: "done canceled CANCELED unconfirmed"} {
		inWorld(t, func(w *world) { w.onDeliver = failing(sent) }, func(w *world) {
			id, _ := w.Post(post(""))
			w.pass(10 * time.Second)
			w.want("at first", w.problems(), "[]")
			w.pass(time.Hour)
			stuck, _ := w.Get(context.Background(), id)
			w.want("later", fmt.Sprint(w.problems(), stuck.DeliveryError), "[delivery_stuck]HTTP 503")
			if tries := len(w.tries()); tries < 100 || tries > 160 {
				t.Errorf("%d tries in an hour", tries)
			}
			_, _ = w.CancelOrWithdraw(context.Background(), id)
			w.want("withdrawn", fmt.Sprint(w.describe(id), w.problems()), want+"[]")
		})
	}
}

func TestOnlyAPeersWishKeepsANewLinkFromBeingTriedAtOnce(t *testing.T) {
	for retryAfter, want := range map[time.Duration]string{0: "1", time.Hour: "0"} {
		inWorld(t, func(w *world) {
			w.onDeliver = func(task.Attempt) task.Receipt { return task.Receipt{Delivery: task.Pending, RetryAfter: retryAfter} }
		}, func(w *world) {
			_, _ = w.Post(post(""))
			w.pass(10 * time.Minute)
			before := len(w.tries())
			w.setLink(&w.network, false)
			w.want("tries on the new link", len(w.tries())-before, want)
		})
	}
}

func TestATryThatACrashCutsIsRepeatedAsDoubtful(t *testing.T) {
	inWorld(t, func(w *world) {
		w.onDeliver = func(attempt task.Attempt) task.Receipt {
			time.Sleep(time.Second)
			return delivered(attempt)
		}
	}, func(w *world) {
		w.send("a", "c")
		w.send("a", "c")
		w.pass(time.Minute)
		w.restart()
		w.pass(2 * time.Minute)
		var tries []string
		for _, try := range w.tries() {
			tries = append(tries, fmt.Sprint(try.ID, try.Doubtful, try.Superseded))
		}
		w.want("the tries", tries, "[1 false true 1 true true 2 false false]")
		first, _ := w.Get(context.Background(), 1)
		w.want("repeats", first.Repeats, "1")
	})
}

func TestASendersLateCancelDoesNotWithdrawItsAnswer(t *testing.T) {
	inWorld(t, func(w *world) { w.network.down = true }, func(w *world) {
		w.send("a", "c")
		w.pass(2 * time.Minute)
		w.Cancel(1)
		w.setLink(&w.network, false)
		w.want("the task", w.describe(1), "done completed delivered")
	})
}

func TestASecondCancelWithdrawsOnlyANoticeThatCannotGetThrough(t *testing.T) {
	for want, change := range map[string]func(*world){
		"ready canceled CANCELED pending": func(w *world) { w.network.down = true },
		"done canceled CANCELED dropped":  func(w *world) { w.onDeliver = failing(false) },
	} {
		inWorld(t, change, func(w *world) {
			w.send("a", "c")
			for range 2 {
				w.pass(time.Second)
				_, _ = w.CancelOrWithdraw(context.Background(), 1)
			}
			w.want("the task", w.describe(1), want)
		})
	}
}
