package journal_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	bolt "go.etcd.io/bbolt"

	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string, retention journal.Retention) *journal.Journal {
	t.Helper()
	j, err := journal.Open(dir, retention)
	check(t, err)
	t.Cleanup(func() { _ = j.Close() })
	return j
}

func over(id int, answer string) task.Task {
	return task.Task{ID: task.ID(id), Kind: task.HubTask, Key: fmt.Sprint("key", id), Outcome: task.Outcome{State: task.Completed, Answer: answer}, Delivery: task.Delivered}
}

func ids(tasks []task.Task) (ids []task.ID) {
	for _, t := range tasks {
		ids = append(ids, t.ID)
	}
	return ids
}

func TestListingAgreesWithAScan(t *testing.T) {
	random, j := rand.New(rand.NewPCG(1, 2)), open(t, t.TempDir(), journal.DefaultRetention)
	var all []task.Task
	for id := 1; id <= 2000; id++ {
		stored := task.Task{ID: task.ID(id), Kind: task.Kinds[random.IntN(len(task.Kinds))], Outcome: task.Outcome{State: task.States[random.IntN(len(task.States))]}, Delivery: task.Pending}
		j.WriteLater(journal.Add(stored))
		stored.State = task.States[random.IntN(len(task.States))]
		j.WriteLater(journal.Update(stored))
		all = append(all, stored)
	}
	check(t, j.Commit())
	slices.Reverse(all)
	for range 200 {
		q := journal.Query{Kinds: task.Kinds[:random.IntN(3)], States: task.States[4 : 4+random.IntN(3)], Before: task.ID(random.IntN(2100)), Limit: 1 + random.IntN(100)}
		want := slices.DeleteFunc(slices.Clone(all), func(c task.Task) bool {
			return len(q.Kinds) > 0 && !slices.Contains(q.Kinds, c.Kind) || len(q.States) > 0 && !slices.Contains(q.States, c.State) || q.Before > 0 && c.ID >= q.Before
		})
		got, err := j.List(q)
		if diff := cmp.Diff(ids(want[:min(len(want), q.Limit)]), ids(got)); err != nil || diff != "" {
			t.Fatalf("%+v: %v\n%s", q, err, diff)
		}
	}
}

func TestRetentionBoundsTheFileAndSparesWhatIsNotOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		j := open(t, dir, journal.Retention{Age: 24 * time.Hour, Tasks: 100, Bytes: 1 << 20})
		waiting := over(1, "undelivered")
		waiting.Delivery = task.Pending
		check(t, j.Commit(journal.Add(waiting), journal.SetCount(time.Now(), "spent", 3)))
		began := time.Now()
		kept := func() int {
			tasks, err := j.List(journal.Query{Limit: 10_000})
			check(t, err)
			return len(tasks) - 1
		}
		for id := 2; id < 1000; id++ {
			j.WriteLater(journal.Add(over(id, "small")))
		}
		if check(t, j.Commit()); kept() != 100 {
			t.Errorf("%d small tasks are kept", kept())
		}
		for id := 1000; id < 1300; id++ {
			check(t, j.Commit(journal.Add(over(id, strings.Repeat("x", 200_000)))))
		}
		info, err := os.Stat(filepath.Join(dir, journal.FileName))
		if err != nil || kept() != 5 || info.Size() > 8<<20 {
			t.Errorf("after 60 MB, %d tasks are kept in %d bytes", kept(), info.Size())
		}
		time.Sleep(26 * time.Hour)
		counts, _ := j.Counts(began)
		if _, err := j.Lookup("key1299"); kept() != 0 || len(counts) != 0 || !errors.Is(err, journal.ErrNotFound) {
			t.Errorf("a day later there are %d tasks, the counts %v, and a key: %v", kept(), counts, err)
		}
		check(t, j.Close())
		j = open(t, dir, journal.DefaultRetention)
		if unfinished, err := j.Unfinished(); err != nil || len(unfinished) != 1 || unfinished[0].Answer != "undelivered" || j.LastID() != 1299 {
			t.Errorf("unfinished: %+v, %v; last id %d", unfinished, err, j.LastID())
		}
	})
}

func TestAFailingWriteFailsAlone(t *testing.T) {
	j := open(t, t.TempDir(), journal.DefaultRetention)
	j.WriteLater(journal.Add(over(1, "before")))
	j.WriteLater(func(*bolt.Tx) error { return errors.New("does not fit") })
	check(t, j.Commit(journal.Add(over(2, "after"))))
	if tasks, _ := j.List(journal.Query{Limit: 10}); len(tasks) != 2 {
		t.Errorf("kept %v", ids(tasks))
	}
}

func TestAJournalThatCannotBeUsedIsLeftAsItIs(t *testing.T) {
	dir := t.TempDir()
	path, j := filepath.Join(dir, journal.FileName), open(t, dir, journal.DefaultRetention)
	pending := over(1, strings.Repeat("an answer ", 10_000)+"THE END")
	pending.Delivery = task.Pending
	check(t, j.Commit(journal.Add(pending)))
	if _, err := journal.Open(dir, journal.DefaultRetention); !errors.Is(err, journal.ErrInUse) {
		t.Errorf("a second open: %v", err)
	}
	check(t, j.Close())
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the mode is %s", info.Mode())
	}
	good, err := os.ReadFile(path)
	check(t, err)
	pages := 2 * os.Getpagesize()
	for name, c := range map[string]struct {
		content []byte
		want    error
	}{
		"newer":         {bytes.ReplaceAll(good, []byte("format1"), []byte("format2")), journal.ErrNewer},
		"text":          {[]byte("not a database"), journal.ErrDamaged},
		"noise":         {bytes.Repeat([]byte{0xAB}, len(good)), journal.ErrDamaged},
		"cut short":     {good[:pages*3], journal.ErrDamaged},
		"zeroed pages":  {append(good[:pages:pages], make([]byte, len(good)-pages)...), journal.ErrDamaged},
		"a flipped bit": {bytes.ReplaceAll(good, []byte("THE END"), []byte("THE ENE")), journal.ErrDamaged},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, journal.FileName)
		check(t, os.WriteFile(path, c.content, 0o600))
		j, err := journal.Open(dir, journal.DefaultRetention)
		if err == nil {
			_, err = j.Unfinished()
			check(t, j.Close())
		}
		if after, _ := os.ReadFile(path); !errors.Is(err, c.want) || !strings.Contains(err.Error(), path) || !bytes.Equal(after, c.content) {
			t.Errorf("%s: %v; unchanged: %v", name, err, bytes.Equal(after, c.content))
		}
	}
}

// BenchmarkStoredTasks shows that start-up and a page cost the same however much is stored.
func BenchmarkStoredTasks(b *testing.B) {
	for _, stored := range []int{1000, 100_000} {
		dir := b.TempDir()
		j := open(b, dir, journal.DefaultRetention)
		for id := 1; id <= stored; id++ {
			if j.WriteLater(journal.Add(over(id, strings.Repeat("x", 200)))); id%1000 == 0 {
				check(b, j.Commit())
			}
		}
		for name, q := range map[string]journal.Query{"page": {Limit: 50}, "rare-filter": {States: []task.State{task.Failed}, Limit: 50}} {
			b.Run(fmt.Sprint(name, "/", stored), func(b *testing.B) {
				for b.Loop() {
					_, err := j.List(q)
					check(b, err)
				}
			})
		}
		check(b, j.Close())
		b.Run(fmt.Sprint("start/", stored), func(b *testing.B) {
			for b.Loop() {
				j, err := journal.Open(dir, journal.DefaultRetention)
				check(b, err)
				_, err = j.Unfinished()
				check(b, errors.Join(err, j.Close()))
			}
		})
	}
}
