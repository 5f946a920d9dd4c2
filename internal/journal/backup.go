package journal

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Snapshot is a consistent copy of a journal, in a private file that goes when it is closed.
type Snapshot struct {
	*os.File
	Size int64
}

// Close removes the copy.
func (s *Snapshot) Close() error {
	defer os.Remove(s.Name())
	return s.File.Close()
}

// Snapshot copies the journal within the state folder. An open transaction would keep the file from
// growing, and with that hold up writes, so it lasts only as long as the disk takes, whoever reads the copy.
func (j *Journal) Snapshot() (*Snapshot, error) {
	copied, err := os.CreateTemp(filepath.Dir(j.file.Name()), ".journal-backup-*")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(copied.Name()) // so that a crash leaves nothing; Windows refuses
	s := &Snapshot{File: copied}
	s.Size, err = read(j, func(tx *txn) int64 {
		size, err := tx.WriteTo(copied)
		tx.fail(err)
		return size
	})
	if err == nil {
		_, err = copied.Seek(0, io.SeekStart)
	}
	if err != nil {
		const message = "cannot copy the journal within the state folder, as only a running sideclaw must: %w"
		return nil, errors.Join(fmt.Errorf(message, err), s.Close())
	}
	return s, nil
}

// CopyStopped writes the journal in dir, which no sideclaw may be using, to w as it is.
func CopyStopped(dir string, w io.Writer) error {
	path := filepath.Join(dir, FileName)
	unlock, err := lockShared(path)
	if err != nil {
		return explain(path, err)
	}
	defer unlock()
	if _, err := Check(path); err != nil {
		return err
	}
	f, err := openFile(path)
	if f != nil {
		defer f.Close()
	}
	if err == nil {
		_, err = io.CopyN(w, f, f.offset(f.Pages))
	}
	return err
}
