package bridge_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/sideclaw/sideclaw/internal/bridge"
	"github.com/sideclaw/sideclaw/internal/fault"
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
