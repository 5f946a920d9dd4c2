package storetest_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/test/storetest"
)

func TestMemoryKeepsTheContract(t *testing.T) {
	storetest.RunContract(t, func(*testing.T) func() journal.Store {
		memory := storetest.NewMemory()
		return func() journal.Store { return storetest.NewFaulty(memory) }
	})
}

func TestFaultyFailsAndStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, broken := storetest.NewFaulty(storetest.NewMemory()), errors.New("broken")
		write := func(id task.ID) error { return store.Write(journal.Batch{Tasks: []task.Task{{ID: id}}}) }
		want := func(when string, err, wantErr error, lastID task.ID) {
			if !errors.Is(err, wantErr) || store.LastID() != lastID {
				t.Errorf("%s: %v, and the last id is %d", when, err, store.LastID())
			}
		}
		store.FailWrites(broken)
		want("failing before", write(1), broken, 0)
		store.OnWrite(func(_ journal.Batch, apply func() error) error { return errors.Join(apply(), broken) })
		want("failing after", write(1), broken, 1)

		release, written := store.StallWrites(), make(chan error)
		go func() { written <- write(2) }()
		synctest.Wait()
		want("stalled", nil, nil, 1)
		release()
		want("released", <-written, nil, 2)

		store.FailReads(broken)
		_, err := store.Get(1)
		want("failing reads", err, broken, 2)
	})
}
