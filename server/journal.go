package server

import (
	"errors"
	"io"
	"sync"
	"time"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/fault"
)

const (
	backupChunkBytes = 256 << 10
	// backupPatience is how long a caller may leave a chunk unread before its copy is removed.
	backupPatience = time.Minute
)

type journalService struct {
	pb.UnsafeJournalServiceServer
	*Server
	// copying is held while a copy takes room on the disk.
	copying sync.Mutex
}

func (s *journalService) BackupJournal(_ *pb.BackupJournalRequest, stream pb.JournalService_BackupJournalServer) error {
	if !s.copying.TryLock() {
		return fault.New(fault.Busy, "another backup is under way")
	}
	snapshot, err := s.Journal.Snapshot()
	if err != nil {
		s.copying.Unlock()
		return fault.New(fault.JournalFailed, "%v", err)
	}
	release := sync.OnceFunc(func() {
		_ = snapshot.Close()
		s.copying.Unlock()
	})
	defer release()
	// Nothing can interrupt Send, so the copy is taken from under it.
	stalled := time.AfterFunc(backupPatience, release)
	defer stalled.Stop()
	for stream.Context().Err() == nil {
		chunk := make([]byte, backupChunkBytes) // REST's caller keeps it after Send
		size, err := snapshot.Read(chunk)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && !stalled.Stop():
			return fault.New(fault.Timeout, "the backup was not read for %s", backupPatience)
		case err != nil:
			return fault.New(fault.JournalFailed, "%v", err)
		}
		if err := stream.Send(&pb.BackupJournalResponse{Data: chunk[:size], Size: snapshot.Size}); err != nil {
			return err
		}
		stalled.Reset(backupPatience)
	}
	return stream.Context().Err()
}
