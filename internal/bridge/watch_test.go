package bridge_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/sideclaw/sideclaw/internal/bridge"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
)

func TestAWatcherOfOneTaskGetsItsWholeAnswerTwiceOver(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		sent := w.send("a", "c")
		for _, want := range []string{answerTo(runID(sent)), ""} { // live, and then from the journal
			var streamed, whole string
			err := w.Watch(context.Background(), sent.ID, func(event bridge.Event) error {
				streamed += event.Delta
				if event.Task != nil && event.Task.State.IsOutcome() {
					whole = event.Task.Answer
				} else if event.Task != nil {
					streamed = event.Task.Answer
				}
				return nil
			})
			w.want("the deltas", fmt.Sprint(streamed, err), want+"<nil>")
			w.want("the last state's answer", whole, answerTo(runID(sent)))
		}
		w.want("a task that never was", fault.ReasonOf(w.Watch(context.Background(), 9, nil)), "NOT_FOUND")
	})
}

func TestAWatcherThatDoesNotReadSlowsNobodyAndIsCutOff(t *testing.T) {
	inWorld(t, func(w *world) { w.limits.ConcurrentTurns = 100 }, func(w *world) {
		unblocked, ended := make(chan struct{}), make(chan error, 1)
		defer close(unblocked)
		go func() {
			ended <- w.Watch(context.Background(), 0, func(bridge.Event) error { <-unblocked; return nil })
		}()
		w.pass(0)
		for i := range 1000 {
			w.send("owner", fmt.Sprint(i))
		}
		w.pass(11 * time.Minute)
		w.want("outcomes", len(w.tries()), "1000")
		w.want("the watcher, while its send is still blocked", fault.ReasonOf(<-ended), "BUSY")
	})
}

func TestWatchersThatDoNotReadHoldALimitedAmount(t *testing.T) {
	for only, want := range map[task.ID]string{0: "256", 1: "6"} {
		inWorld(t, nil, func(w *world) {
			large := turn("a", "c")
			large.Input.Text = strings.Repeat("x", 4<<20-100)
			w.accept(large)
			w.pass(time.Second)
			unblocked, refused := make(chan struct{}), make(chan error, 300)
			defer close(unblocked)
			for range cap(refused) {
				go func() {
					refused <- w.Watch(w.t.Context(), only, func(bridge.Event) error { <-unblocked; return io.EOF })
				}()
			}
			w.pass(time.Second)
			w.want("watchers that were let in", cap(refused)-len(refused), want)
			w.want("the others", fault.ReasonOf(<-refused), "BUSY")
		})
	}
}
