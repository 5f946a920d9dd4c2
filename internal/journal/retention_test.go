package journal_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

var small = journal.Retention{Age: 7 * 24 * time.Hour, Tasks: 100, Bytes: 1 << 20, RefusalKeys: 2000}

func refused(id int) task.Task {
	t := over(id, "")
	t.State, t.Started = task.Failed, time.Time{}
	return t
}

func kept(t *testing.T, j *journal.Journal) int {
	t.Helper()
	tasks, err := j.List(journal.Query{Limit: 100_000})
	check(t, err)
	return len(tasks)
}

func TestNoFloodEvictsTheOwnersTasksOrAKey(t *testing.T) {
	large := strings.Repeat("x", 200_000)
	for name, flood := range map[string]struct {
		count int
		build func(id int) task.Task
	}{
		"large":   {200, func(id int) task.Task { return over(id, large) }},
		"small":   {3000, func(id int) task.Task { return over(id, "x") }},
		"refused": {20_000, refused},
		"trusted": {200, func(id int) task.Task {
			t := over(id, large)
			t.Trust = task.Trusted
			return t
		}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			j := open(t, dir, small)
			owners, delegation, post, mention, waiting := over(1, "a"), over(2, "b"), over(3, ""), over(4, "d"), over(5, "e")
			owners.Trust, delegation.Trust, post.Trust = task.Owner, "", ""
			delegation.Kind, post.Kind = task.Delegation, task.Post
			mention.Fingerprint, mention.Delivery = "f", task.Dropped
			waiting.Phase, waiting.Delivery = task.PhaseReady, task.Pending
			check(t, j.Write(batchOf(owners, delegation, post, mention, waiting)))
			step := max(1, flood.count/100)
			for id := 6; id < 6+flood.count; id += step {
				fill(t, j, id, id+step-1, flood.build)
			}

			for _, id := range []task.ID{1, 2, 3, 5} {
				if _, err := j.Get(id); err != nil {
					t.Errorf("task %d: %v", id, err)
				}
			}
			if _, err := j.Get(4); (err == nil) != (name == "trusted") {
				t.Errorf("a guest's task from before the flood: %v", err)
			}
			for _, key := range []string{mention.Key, task.ConversationKey(mention.Conversation)} {
				if got, err := j.Lookup(key); err != nil || got.ID != 4 || got.Fingerprint != "f" || got.Delivery != task.Dropped {
					t.Errorf("%s: %+v, %v", key, got, err)
				}
			}
			if _, err := j.Lookup("key6"); (err == nil) == (name == "refused") {
				t.Errorf("the flood's first key: %v", err)
			}
			check(t, j.Close())
			summary, err := journal.Check(pathIn(dir))
			if err != nil || summary.Tasks > 105 || summary.Bytes > 4<<20 {
				t.Errorf("after the flood: %+v, %v", summary, err)
			}
		})
	}
}

func TestExpiryGoesOnWhileWritesNeverStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, began := open(t, t.TempDir(), small), time.Now()
		waiting := over(2, "undelivered")
		waiting.Phase, waiting.Delivery = task.PhaseReady, task.Pending
		check(t, j.Write(journal.Batch{
			Tasks: []task.Task{over(1, "old"), waiting}, Counts: map[journal.Counter]int{{Day: began, Name: "spent"}: 3},
		}))
		after := func(wait time.Duration) (found int) {
			time.Sleep(wait)
			check(t, j.Write(journal.Batch{States: map[string][]byte{"cursor": {1}}}))
			_, taskErr := j.Get(1)
			_, keyErr := j.Lookup("key1")
			_, markErr := j.Lookup(task.ConversationKey("c1"))
			for _, err := range []error{taskErr, keyErr, markErr} {
				if !errors.Is(err, journal.ErrNotFound) {
					found++
				}
			}
			return found
		}
		if before, past := after(small.Age-time.Second), after(2*time.Second); before != 3 || past != 0 {
			t.Errorf("of a task, its key and its mark, %d are there just before 7 days and %d just after", before, past)
		}
		counts, _ := j.Counts(began)
		if got, err := j.Get(2); err != nil || got.Answer != "undelivered" || len(counts) != 0 || j.LastID() != 2 {
			t.Errorf("the unfinished task: %v; old counts: %v; last id: %d", err, counts, j.LastID())
		}
	})
}

func TestAConversationsMarkLastsFromItsLastTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := open(t, t.TempDir(), small)
		for id := 1; id <= 3; id++ {
			turn := over(id, "a")
			turn.Conversation = "c"
			check(t, j.Write(batchOf(turn)))
			time.Sleep(5 * 24 * time.Hour)
			check(t, j.Write(journal.Batch{}))
			if got, err := j.Lookup(task.ConversationKey("c")); err != nil || got.ID != turn.ID {
				t.Fatalf("five days after turn %d: task %d, %v", id, got.ID, err)
			}
		}
	})
}

func TestAnEmptyWriteRemovesLittleAndTheRestFollows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		retention := forever
		retention.Age = time.Hour
		j := open(t, t.TempDir(), retention)
		fill(t, j, 1, 2000, func(id int) task.Task { return over(id, "a") })
		time.Sleep(2 * time.Hour)
		check(t, j.Write(journal.Batch{}))
		atOnce := kept(t, j)
		time.Sleep(time.Minute)
		if _, err := j.Lookup("key2000"); atOnce < 1800 || kept(t, j) != 0 || err == nil {
			t.Errorf("%d tasks were left at once, and %d a minute later; the last key: %v", atOnce, kept(t, j), err)
		}
	})
}
