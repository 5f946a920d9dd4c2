package bridge_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

func TestAnAnswerThatCannotBeWrittenWaitsAndNewWorkIsRefused(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.send("a", "c")
		w.pass(time.Second)
		w.set(func() { w.onWrite = diskFull })
		w.pass(24 * time.Hour)
		_, _, err := w.Accept(turn("owner", "d"))
		w.want("a new task", fault.ReasonOf(err), "JOURNAL_FAILED")
		w.send("a", "c") // behind the first, it cannot be refused
		w.want("meanwhile", fmt.Sprint(len(w.tries()), w.problems(), w.Ready() != nil, w.Alive()), "0 [journal_failed] true <nil>")
		w.set(func() { w.onWrite = nil })
		w.pass(2 * time.Second)
		w.want("afterwards", fmt.Sprint(w.describe(1), w.problems(), w.Ready()), "done completed delivered[] <nil>")
		w.want("the one behind it", w.describe(2), "running working pending")
	})
}

func TestACallThatCannotBeRecordedFailsAndCanBeRepeated(t *testing.T) {
	for _, call := range []func(*world) (task.ID, error){
		func(w *world) (task.ID, error) { return w.Post(post("key")) },
		func(w *world) (task.ID, error) { return w.delegate(delegation("key")) },
	} {
		inWorld(t, func(w *world) { w.onWrite = diskFull }, func(w *world) {
			id, _ := call(w)
			failed, _ := w.Await(context.Background(), id, nil)
			w.want("the first call", failed.Reason, "JOURNAL_FAILED")
			w.set(func() { w.onWrite = nil })
			w.pass(time.Minute)
			id, _ = call(w)
			repeated, _ := w.Await(context.Background(), id, nil)
			w.want("its repeat, and what went out", fmt.Sprint(repeated.State, " ", len(w.tries())+len(w.delegated)), "completed 1")
		})
	}
}

func TestATaskThatDoesNotFitHoldsUpNoOther(t *testing.T) {
	inWorld(t, func(w *world) {
		w.onWrite = func(batch journal.Batch, apply func() error) error {
			if slices.ContainsFunc(batch.Tasks, func(t task.Task) bool { return t.Input.Size() > 400 }) {
				return errDiskFull
			}
			return apply()
		}
	}, func(w *world) {
		large := turn("a", "c")
		large.Input.Text = strings.Repeat("x", 100_000)
		w.accept(large)
		w.send("owner", "d")
		w.pass(2 * time.Minute)
		w.want("the large one", w.describe(1), "done failed JOURNAL_FAILED delivered")
		w.want("the other", fmt.Sprint(w.describe(2), w.started(), w.problems()), "done completed delivered[d] []")

		mention := large
		mention.Key = "a message's id"
		w.accept(mention)
		w.pass(time.Minute)
		_, _, err := w.Accept(turn("owner", "d"))
		w.want("while one with a key waits for room", fmt.Sprint(w.problems(), fault.ReasonOf(err)), "[journal_failed]JOURNAL_FAILED")
		w.set(func() { w.onWrite = nil })
		w.pass(2 * time.Minute)
		w.want("once there is room", w.describe(3), "done completed delivered")
	})
}

func TestAWriteThatHangsFailsTheProbesAndBlocksNoCall(t *testing.T) {
	inWorld(t, func(w *world) {
		w.onWrite = func(_ journal.Batch, apply func() error) error {
			time.Sleep(time.Minute)
			return apply()
		}
	}, func(w *world) {
		health := func() string { return fmt.Sprint(w.Ready() == nil, w.Alive() == nil, w.problems()) }
		w.send("a", "c")
		w.pass(time.Second)
		w.want("after a second", health(), "true true []")
		w.pass(9 * time.Second)
		w.want("after ten", health(), "false true [journal_slow]")
		w.pass(30 * time.Second)
		w.want("after forty", health(), "false false [journal_slow]")
		w.send("a", "d")
		_, err := w.List(journal.Query{Limit: 10})
		w.want("meanwhile", fmt.Sprint(w.Stats().Queued, w.started(), err), "2 [] <nil>")
		w.set(func() { w.onWrite = nil })
		w.pass(2 * time.Minute)
		w.want("afterwards", fmt.Sprint(health(), len(w.tries())), "true true []2")
	})
}

func TestAJournalThatCannotBeReadForAWhileLosesNothing(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.send("a", "answered meanwhile")
		w.pass(50 * time.Second)
		w.process.store.FailReads(errors.New("the file is not mapped"))
		w.send("a", "started meanwhile")
		w.pass(20 * time.Second)
		w.process.store.FailReads(nil)
		w.pass(3 * time.Minute)
		w.want("both", []string{w.describe(1), w.describe(2)}, "[done completed delivered done completed delivered]")
	})
}

func TestAStateIsSeenAtOnceAndWrittenSoon(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		load := func() int64 {
			var state journalv1.RelayChannel
			w.want("loading", w.LoadState("a/b", &state), "<nil>")
			return state.Cursor
		}
		w.SaveState("a/b", &journalv1.RelayChannel{Cursor: 1})
		w.want("at once", load(), "1")
		w.pass(time.Second)
		w.restart()
		names, _ := w.StateNames("a/")
		w.want("after a restart", fmt.Sprint(load(), names), "1 [b]")
		w.SaveState("a/b", nil)
		w.want("flushing", w.Flush(context.Background()), "<nil>")
		w.restart()
		w.want("after its deletion", load(), "0")
	})
}

func TestADamagedTextHoldsUpNoOtherTask(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		long := turn("a", "c")
		long.Input.Text = strings.Repeat("x", 1000)
		w.accept(long)
		w.accept(long)
		w.pass(59 * time.Second)
		w.process.store.FailReads(journal.ErrDamaged)
		w.pass(2 * time.Second)
		w.want("a damaged answer", w.describe(1), "done completed JOURNAL_FAILED dropped")
		w.want("a damaged message", w.describe(2), "done failed JOURNAL_FAILED delivered")
	})
}

func TestNewTasksAreRefusedWhenOnlyAnEmptyWriteFits(t *testing.T) {
	inWorld(t, func(w *world) {
		w.onWrite = func(batch journal.Batch, apply func() error) error {
			if len(batch.Tasks) > 0 {
				return errDiskFull
			}
			return apply()
		}
	}, func(w *world) {
		first := turn("a", "c")
		first.Input.Text = strings.Repeat("x", 30_000)
		w.accept(first)
		w.pass(time.Second)
		_, _, err := w.Accept(turn("a", "d"))
		w.want("the next task", fault.ReasonOf(err), "JOURNAL_FAILED")
	})
}
