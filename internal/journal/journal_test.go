package journal_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

var forever = journal.Retention{
	Age: 50 * 365 * 24 * time.Hour, Tasks: math.MaxInt64, Bytes: math.MaxInt64, RefusalKeys: math.MaxInt64,
}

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

func pathIn(dir string) string { return filepath.Join(dir, journal.FileName) }

func content(t testing.TB, dir string) []byte {
	t.Helper()
	data, err := os.ReadFile(pathIn(dir))
	check(t, err)
	return data
}

func folderWith(t testing.TB, data []byte) string {
	t.Helper()
	dir := t.TempDir()
	check(t, os.WriteFile(pathIn(dir), data, 0o600))
	return dir
}

// over is a guest's turn that was answered.
func over(id int, answer string) task.Task {
	return task.Task{
		ID: task.ID(id), Kind: task.Mention, Phase: task.PhaseDone, Trust: task.Guest, Key: fmt.Sprint("key", id),
		Conversation: fmt.Sprint("c", id), Size: len(answer), Started: time.Now(),
		Outcome: task.Outcome{State: task.Completed, Answer: answer}, Delivery: task.Delivered,
	}
}

func batchOf(tasks ...task.Task) journal.Batch { return journal.Batch{Tasks: tasks} }

func fill(t testing.TB, j *journal.Journal, from, to int, build func(id int) task.Task) {
	t.Helper()
	var tasks []task.Task
	for id := from; id <= to; id++ {
		tasks = append(tasks, build(id))
		if len(tasks) == 1000 || id == to {
			check(t, j.Write(batchOf(tasks...)))
			tasks = nil
		}
	}
}

func ids(tasks []task.Task) (ids []task.ID) {
	for _, t := range tasks {
		ids = append(ids, t.ID)
	}
	return ids
}

func TestAJournalIsPrivateAndHasOneUser(t *testing.T) {
	dir := t.TempDir()
	j := open(t, dir, forever)
	_, openErr := journal.Open(dir, forever)
	_, repairErr := journal.Repair(dir)
	if !errors.Is(openErr, journal.ErrInUse) || !errors.Is(repairErr, journal.ErrInUse) {
		t.Errorf("a second open: %v; a repair: %v", openErr, repairErr)
	}
	check(t, j.Close())
	if j.Write(journal.Batch{}) == nil {
		t.Error("a closed journal was written to")
	}
	check(t, os.Chmod(pathIn(dir), 0o644))
	open(t, dir, forever)
	if info, _ := os.Stat(pathIn(dir)); info.Mode().Perm() != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the mode is %s", info.Mode())
	}
}

func TestANewerJournalIsLeftAsItIs(t *testing.T) {
	dir := t.TempDir()
	check(t, open(t, dir, forever).Close())
	newer := bytes.ReplaceAll(content(t, dir), []byte("format2"), []byte("format3"))
	dir = folderWith(t, newer)
	_, openErr := journal.Open(dir, forever)
	_, repairErr := journal.Repair(dir)
	if !errors.Is(openErr, journal.ErrNewer) || !errors.Is(repairErr, journal.ErrNewer) || !bytes.Equal(content(t, dir), newer) {
		t.Errorf("open: %v; repair: %v", openErr, repairErr)
	}
}

func TestASnapshotThatNobodyReadsHoldsUpNoWrite(t *testing.T) {
	dir := t.TempDir()
	j := open(t, dir, forever)
	check(t, j.Write(batchOf(over(1, "before"))))
	snapshot, err := j.Snapshot()
	check(t, err)
	// The memory map must grow for this, which an open transaction would prevent.
	check(t, j.Write(batchOf(over(2, strings.Repeat("x", 8<<20)))))
	data, err := io.ReadAll(snapshot)
	check(t, errors.Join(err, snapshot.Close()))
	tasks, err := open(t, folderWith(t, data), forever).List(journal.Query{Limit: 9})
	files, _ := os.ReadDir(dir)
	if err != nil || len(tasks) != 1 || tasks[0].Answer != "before" || int64(len(data)) != snapshot.Size || len(files) != 1 {
		t.Errorf("the copy has %v (%v) in %d of %d bytes, and the folder %v", ids(tasks), err, len(data), snapshot.Size, files)
	}
}

// BenchmarkStoredTasks shows that start-up and a page cost the same however much is stored.
func BenchmarkStoredTasks(b *testing.B) {
	for _, stored := range []int{1000, 100_000} {
		dir := b.TempDir()
		j := open(b, dir, journal.DefaultRetention)
		fill(b, j, 1, stored, func(id int) task.Task { return over(id, strings.Repeat("x", 200)) })
		for name, q := range map[string]journal.Query{"page": {Limit: 50}, "rare-filter": {States: []task.State{task.Failed}, Limit: 50}} {
			b.Run(fmt.Sprint(name, "/", stored), func(b *testing.B) {
				for b.Loop() {
					_, err := j.List(q)
					check(b, err)
				}
			})
		}
		check(b, j.Close())
		for name, use := range map[string]func(*journal.Journal) ([]task.Task, error){
			"start":    (*journal.Journal).Unfinished,
			"verified": func(j *journal.Journal) ([]task.Task, error) { return j.List(journal.Query{Limit: 1}) },
		} {
			b.Run(fmt.Sprint(name, "/", stored), func(b *testing.B) {
				for b.Loop() {
					j, err := journal.Open(dir, journal.DefaultRetention)
					check(b, err)
					_, err = use(j)
					check(b, errors.Join(err, j.Close()))
				}
			})
		}
	}
}

// BenchmarkWrite writes each task three times, 64 tasks to a write, into a journal that is at its limit.
func BenchmarkWrite(b *testing.B) {
	j, id := open(b, b.TempDir(), journal.DefaultRetention), 100_000
	fill(b, j, 1, id, func(id int) task.Task { return over(id, "answer") })
	for b.Loop() {
		tasks := make([]task.Task, 64)
		for _, phase := range []task.Phase{task.PhaseRunning, task.PhaseSending, task.PhaseDone} {
			for i := range tasks {
				tasks[i] = over(id+1+i, "answer")
				if tasks[i].Phase = phase; phase == task.PhaseRunning {
					tasks[i].Outcome = task.Outcome{State: task.Working}
				}
			}
			check(b, j.Write(batchOf(tasks...)))
		}
		id += len(tasks)
	}
	b.ReportMetric(float64(id-100_000)/b.Elapsed().Seconds(), "tasks/s")
}
