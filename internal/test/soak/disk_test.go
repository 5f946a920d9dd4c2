//go:build e2e && linux

package soak

import (
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
)

// diskState is what happens to the journal's writes.
type diskState string

const (
	diskHealthy diskState = ""
	// diskFull fails every write, by a limit on file size. The others need the wrapped store.
	diskFull       diskState = "full"
	diskUnreliable diskState = "unreliable"
	diskSlow       diskState = "slow"
	diskStalled    diskState = "stalled"
)

func (s *soak) diskFile() string { return filepath.Join(s.Env["HOME"], "disk") }

// spoilDisk lasts through a restart.
func (s *soak) spoilDisk(state diskState) fault {
	f := fault{name: "disk " + string(state), target: disk, wrapped: state != diskFull, stalls: state == diskStalled}
	fails := state == diskFull || state == diskUnreliable
	f.strike = func() {
		if fails {
			s.diskChanges.Add(1)
		}
		s.setDisk(state)
	}
	f.heal = func() { s.setDisk(diskHealthy) }
	if fails {
		f.harm, f.recovered = failsWrites, s.awaitWrites
	}
	return f
}

func (s *soak) setDisk(state diskState) {
	s.disk = state
	s.check(os.WriteFile(s.diskFile(), []byte(state), 0o600))
	s.limitFileSize()
}

func (s *soak) limitFileSize() {
	if s.daemon == nil {
		return
	}
	var limit unix.Rlimit
	s.check(unix.Getrlimit(unix.RLIMIT_FSIZE, &limit))
	if s.disk == diskFull {
		limit.Cur = 1
	}
	s.check(unix.Prlimit(s.daemon.Pid, unix.RLIMIT_FSIZE, &limit, nil))
}

// awaitWrites waits until sideclaw has found that it can write again, since it refuses work until then.
func (s *soak) awaitWrites() {
	// A write that began on the bad disk may have yet to fail, and has done so once this post is through.
	s.newPost(s.channels[0]).send()
	s.Until("the journal works again", func() bool {
		status := s.Status()
		failed := slices.ContainsFunc(status.GetProblems(), func(p *pb.Problem) bool { return p.Code == "journal_failed" })
		return status != nil && !failed
	})
	s.diskChanges.Add(1)
}

func (s *soak) writesFail() bool { return s.diskChanges.Load()%2 == 1 }
