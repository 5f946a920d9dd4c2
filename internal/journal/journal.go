// Package journal keeps tasks, their outcomes and the connectors' cursors on disk.
package journal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// FileName is the journal's name in the state folder.
	FileName = "journal.db"
	// Format is the version of the layout below.
	Format = 1
	// lockWait lets a process that was just killed let go of the file.
	lockWait = 500 * time.Millisecond
)

// The layout. Ids and times in keys are big-endian, so keys sort by them.
var (
	metaBucket   = []byte("meta")   // format, totals
	tasksBucket  = []byte("tasks")  // id → Record
	bodiesBucket = []byte("bodies") // id → a bucket with the input and the answer
	indexBucket  = []byte("index")  // kind, state, id → nothing
	openBucket   = []byte("open")   // id → nothing, until the task is over
	overBucket   = []byte("over")   // time, id → size; the order of removal
	keysBucket   = []byte("keys")   // de-duplication key → id
	countsBucket = []byte("counts") // day, name → count
	statesBucket = []byte("states") // name → a connector's message

	formatKey = []byte("format")
	totalsKey = []byte("totals")
	inputKey  = []byte("input")
	answerKey = []byte("answer")

	allBuckets = [][]byte{metaBucket, tasksBucket, bodiesBucket, indexBucket, openBucket, overBucket, keysBucket, countsBucket, statesBucket}
)

// Why a journal cannot be used.
var (
	ErrInUse   = errors.New("another sideclaw is using this state folder")
	ErrDamaged = errors.New("the journal is damaged")
	ErrNewer   = errors.New("the journal was written by a newer sideclaw")
)

// Journal is the Store in a bbolt file.
type Journal struct {
	db        *bolt.DB
	retention Retention
	unmapped  time.Time
}

// Open opens or creates the journal in dir. It changes nothing in a file that it refuses.
func Open(dir string, retention Retention) (*Journal, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot create the state folder: %w", err)
	}
	path := filepath.Join(dir, FileName)
	j := &Journal{retention: retention}
	if err := guarded(func() error { return j.open(path) }); err != nil {
		if j.db != nil {
			_ = j.db.Close()
		}
		return nil, explain(path, err)
	}
	return j, nil
}

func (j *Journal) open(path string) (err error) {
	j.db, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: lockWait, FreelistType: bolt.FreelistMapType, NoStatistics: true})
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	empty := false
	err = j.db.View(func(tx *bolt.Tx) error {
		if tx.Size() > info.Size() {
			return fmt.Errorf("%w: it is cut short", ErrDamaged)
		}
		if name, _ := tx.Cursor().First(); name == nil {
			empty = true
			return nil
		}
		if err := checkLayout(tx); err != nil {
			return err
		}
		return nil
	})
	if err == nil && empty {
		err = j.db.Update(createLayout)
	}
	if err == nil && info.Mode().Perm()&0o077 != 0 {
		// A restored backup or a volume's fsGroup may have widened it.
		err = os.Chmod(path, 0o600)
	}
	return err
}

func createLayout(tx *bolt.Tx) error {
	for _, name := range allBuckets {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	return tx.Bucket(metaBucket).Put(formatKey, []byte(strconv.Itoa(Format)))
}

func checkLayout(tx *bolt.Tx) error {
	format := 0
	if meta := tx.Bucket(metaBucket); meta != nil {
		format, _ = strconv.Atoi(string(meta.Get(formatKey)))
	}
	if format > Format {
		return fmt.Errorf("%w: it has format %d, and this version reads up to %d", ErrNewer, format, Format)
	}
	for _, name := range allBuckets {
		if format < 1 || tx.Bucket(name) == nil {
			return fmt.Errorf("%w: it is not laid out as a journal", ErrDamaged)
		}
	}
	return nil
}

func explain(path string, err error) error {
	_, fromSystem := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("%s: %w; stop it, or give this one its own SIDECLAW_STATE_DIR", filepath.Dir(path), ErrInUse)
	case errors.Is(err, ErrNewer):
		return fmt.Errorf("%s: %w; upgrade sideclaw", path, err)
	case fromSystem:
		return fmt.Errorf("cannot open the journal %s: %w", path, err)
	case !errors.Is(err, ErrDamaged):
		err = fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return fmt.Errorf("%s: %w; it was left as it is, so restore a backup or move it away to start afresh", path, err)
}

// guarded turns bbolt's way of reporting a bad page, a panic or a fault in its
// memory map, into an error.
func guarded(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", ErrDamaged, cause)
		}
	}()
	return f()
}

// LastID implements Store.
func (j *Journal) LastID() (id task.ID) {
	_ = j.view(func(tx *bolt.Tx) error {
		id = task.ID(tx.Bucket(tasksBucket).Sequence())
		return nil
	})
	return id
}

// Close closes the file.
func (j *Journal) Close() error { return j.db.Close() }
