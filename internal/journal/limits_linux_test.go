package journal_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

// inOwnProcess runs the test again as a child, since a limit holds for a whole process. It reports whether this is that.
func inOwnProcess(t *testing.T) bool {
	const variable = "JOURNAL_TEST_CHILD"
	if os.Getenv(variable) != "" {
		return true
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run", "^"+t.Name()+"$", "-test.timeout", "2m")
	child.Env = append(os.Environ(), variable+"=1", "MALLOC_ARENA_MAX=1")
	if output, err := child.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
	return false
}

func limit(t *testing.T, resource int, value uint64) (lift func()) {
	var before syscall.Rlimit
	check(t, syscall.Getrlimit(resource, &before))
	check(t, syscall.Setrlimit(resource, &syscall.Rlimit{Cur: value, Max: before.Max}))
	return func() { check(t, syscall.Setrlimit(resource, &before)) }
}

func TestSmallWritesWorkAfterTheMapCouldNotGrow(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	dir := t.TempDir()
	j, large, id := open(t, dir, forever), strings.Repeat("x", 4<<20), 1
	for ; id < 60; id++ { // just short of a map of 256 MiB
		check(t, j.Write(batchOf(over(id, large))))
	}
	statm, err := os.ReadFile("/proc/self/statm")
	check(t, err)
	var pages uint64
	_, err = fmt.Sscan(string(statm), &pages)
	check(t, err)
	lift := limit(t, syscall.RLIMIT_AS, pages*uint64(os.Getpagesize())+230<<20)
	for ; err == nil && id < 70; id++ {
		err = j.Write(batchOf(over(id, large)))
	}
	if err == nil || errors.Is(err, journal.ErrDamaged) {
		t.Fatalf("past the limit: %v", err)
	}
	for range 3 {
		_, err := j.Get(task.ID(1))
		check(t, err)
		id++
		check(t, j.Write(batchOf(over(id, "small"))))
		if j.Write(batchOf(over(id+1, large))) == nil {
			t.Fatal("the limit no longer holds")
		}
	}
	if _, err := journal.Open(dir, forever); !errors.Is(err, journal.ErrInUse) {
		t.Errorf("a second open: %v", err)
	}
	lift()
	check(t, j.Write(batchOf(over(id+1, large))))
	check(t, j.Close())
	_, err = journal.Check(pathIn(dir))
	check(t, err)
}

// A limit on the file's size stands in for a full disk. Each time it is hit, the migration stops as at a crash.
func TestAMigrationThatRunsOutOfRoomGoesOnLater(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	const count = 5000
	dir := format1(t, count, oldMention)
	before, err := journal.Check(pathIn(dir))
	check(t, err)
	check(t, os.Truncate(pathIn(dir), 64<<20)) // as on a disk, only writing takes room
	room, halfway := int64(0), 0
	for ; ; room += 32 << 10 {
		lift := limit(t, syscall.RLIMIT_FSIZE, uint64(before.Bytes+room))
		j, err := journal.Open(dir, forever)
		lift()
		if err == nil {
			check(t, j.Close())
			break
		}
		if !errors.Is(err, syscall.EFBIG) {
			t.Fatal(err)
		}
		if summary, err := journal.Check(pathIn(dir)); err != nil || summary.Tasks != before.Tasks {
			t.Fatalf("with room for %d bytes: %+v, %v", room, summary, err)
		}
		db, err := bolt.Open(pathIn(dir), 0, &bolt.Options{ReadOnly: true})
		check(t, err)
		check(t, errors.Join(db.View(func(tx *bolt.Tx) error {
			if moved := tx.Bucket([]byte("finished")); moved != nil && moved.Stats().KeyN > 0 {
				halfway++
			}
			return nil
		}), db.Close()))
	}
	t.Logf("it needed %d bytes beyond %d", room, before.Bytes)
	if halfway == 0 || room > before.Bytes {
		t.Errorf("it stopped halfway %d times, and needed %d bytes beyond %d", halfway, room, before.Bytes)
	}
	wantMigrated(t, dir, count)
}

func TestAFileThatIsCutWhileInUseHangsNothing(t *testing.T) {
	for _, pages := range []int{0, 1, 2, 3} {
		dir := t.TempDir()
		j := open(t, dir, forever)
		fill(t, j, 1, 100, func(id int) task.Task { return over(id, "answer") })
		check(t, os.Truncate(pathIn(dir), int64(pages*pageSize)))
		for range 2 {
			_, readErr := j.Get(1)
			writeErr := j.Write(batchOf(over(101, "answer")))
			if !errors.Is(readErr, journal.ErrDamaged) || !errors.Is(writeErr, journal.ErrDamaged) {
				t.Errorf("cut to %d pages: %v; %v", pages, readErr, writeErr)
			}
		}
		check(t, j.Close())
	}
}
