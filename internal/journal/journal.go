// Package journal keeps tasks, their outcomes and the connectors' cursors on disk.
package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	// FileName is the journal's name in the state folder.
	FileName = "journal.db"
	// lockWait lets a process that was just killed let go of the file.
	lockWait = 500 * time.Millisecond
	// quickPages is as many pages as can be verified without slowing the start.
	quickPages = 256
	// verifyDelay leaves the processor to the start.
	verifyDelay = 20 * time.Millisecond
)

// Why a journal cannot be used.
var (
	ErrInUse   = errors.New("another sideclaw is using this state folder")
	ErrDamaged = errors.New("the journal is damaged")
	ErrNewer   = errors.New("the journal was written by a newer sideclaw")
)

var errChanged = damaged("a page of it has become unreadable")

// Journal is the Store in a bbolt file.
type Journal struct {
	retention Retention
	file      *file
	// verified waits until the whole file has been verified.
	verified func() error
	// unmapped is used only within a write transaction.
	unmapped time.Time
	// removing says that a write is planned, to go on with a backlog of what has expired.
	removing atomic.Bool
	// panicked says that bbolt met damage done since Open. It may have kept its locks, so it is not called again.
	panicked atomic.Bool

	// mu is held for writing while db is replaced.
	mu sync.RWMutex
	db *bolt.DB
}

// Open opens, creates or migrates the journal in dir. It verifies what a start reads. The rest of a
// large journal is verified in the background, and whatever needs it waits for that.
func Open(dir string, retention Retention) (*Journal, error) {
	path, j := filepath.Join(dir, FileName), &Journal{retention: retention}
	if err := guarded(func() error { return j.open(path) }); err != nil {
		_ = j.Close()
		return nil, explain(path, err)
	}
	return j, nil
}

func (j *Journal) open(path string) (err error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := create(path); err != nil {
			return err
		}
	}
	j.file, err = openFile(path)
	if err != nil {
		return err
	}
	j.verified = sync.OnceValue(func() error { return guarded(j.file.verifyRest) })
	if !j.file.isCurrent || j.file.Pages <= quickPages {
		if err := j.verified(); err != nil {
			return err
		}
	}
	if err := j.connectLocked(); err != nil {
		return err
	}
	if !j.file.isCurrent {
		return j.migrate()
	}
	time.AfterFunc(verifyDelay, func() { _ = j.verified() })
	return nil
}

// create makes a bbolt file with nothing in it.
func create(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: lockWait})
	if err == nil {
		return db.Close()
	}
	if !errors.Is(err, bolterrors.ErrTimeout) {
		_ = os.Remove(path) // on a full disk, say; what is left would count as damaged
	}
	return err
}

// connectLocked opens db. The lock was free for a moment, so it makes sure that nobody has changed the file.
func (j *Journal) connectLocked() error {
	path := j.file.Name()
	verified, err := j.file.Stat()
	if err != nil {
		return err
	}
	options := &bolt.Options{Timeout: lockWait, FreelistType: bolt.FreelistMapType, NoStatistics: true}
	db, err := bolt.Open(path, 0o600, options)
	if err != nil {
		return err
	}
	opened, err := os.Stat(path)
	if err == nil && (!os.SameFile(verified, opened) || j.file.hasChanged()) {
		err = ErrInUse
	}
	if err == nil && opened.Mode().Perm()&0o077 != 0 {
		err = os.Chmod(path, 0o600) // a restored backup or a volume's fsGroup may have widened it
	}
	if err != nil {
		return errors.Join(err, db.Close())
	}
	j.db = db
	return nil
}

// use calls f with the database. When its memory map cannot grow, bbolt is left without one, so it is opened anew.
func (j *Journal) use(f func(db *bolt.DB) error) error {
	for !j.panicked.Load() {
		var err error
		j.mu.RLock()
		db := j.db
		if guarded(func() error { err = f(db); return nil }) != nil {
			j.panicked.Store(true)
			err = errChanged
		}
		j.mu.RUnlock()
		if !errors.Is(err, bolterrors.ErrInvalidMapping) && !errors.Is(err, bolterrors.ErrDatabaseNotOpen) {
			return err
		}
		if err := j.reconnect(db); err != nil {
			return err
		}
	}
	return errChanged
}

func (j *Journal) reconnect(broken *bolt.DB) (err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.db != broken {
		return nil
	}
	if broken.Path() != "" { // it is still open
		j.file.header, err = j.file.readHeader()
		if err != nil {
			return err
		}
		// bbolt maps the whole file, and the unused end that it adds can call for a map twice the size.
		_ = os.Truncate(j.file.Name(), j.file.offset(j.file.Pages))
		_ = broken.Close()
	}
	return j.connectLocked()
}

func explain(path string, err error) error {
	_, fromSystem := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, bolterrors.ErrTimeout), errors.Is(err, ErrInUse):
		return fmt.Errorf("%s: %w; stop it, or give this one its own SIDECLAW_STATE_DIR", filepath.Dir(path), ErrInUse)
	case errors.Is(err, ErrNewer):
		return fmt.Errorf("%s: %w; upgrade sideclaw", path, err)
	case errors.Is(err, ErrDamaged):
		return fmt.Errorf("%s: %w; with sideclaw stopped, run `sideclaw journal repair`", path, err)
	case fromSystem:
		return fmt.Errorf("cannot use the journal %s: %w", path, err)
	}
	return err
}

// Close closes the file, which also ends its verification.
func (j *Journal) Close() error {
	if j.file != nil {
		_ = j.file.Close()
	}
	if j.panicked.Load() {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.db == nil {
		return nil
	}
	return j.db.Close()
}
