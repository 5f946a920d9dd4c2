//go:build e2e && linux

package soak

import (
	"bytes"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/sideclaw/sideclaw/internal/cli/client"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/statedir"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// longPause is longer than any socket may be silent.
const longPause = 29 * time.Second

// daemon is the sideclaw process that was started last.
type daemon struct {
	*os.Process
	exited chan error
	// wrapped says that it is this test binary, whose store can be spoiled, and not the built one.
	wrapped bool
}

// life is one process, from its start to the next.
type life struct {
	settings
	began time.Time
	// firstCall counts the gateway's requests before it.
	firstCall int
}

// logWriter keeps the log in memory, where a limit on file size does not reach it.
type logWriter struct{ sandbox.Log[[]byte] }

func (w *logWriter) Write(p []byte) (int, error) {
	w.Add(bytes.Clone(p))
	return len(p), nil
}

func (w *logWriter) bytes() []byte { return bytes.Join(w.All(), nil) }

// start starts sideclaw with the present settings, and lets the API callers reach it.
func (s *soak) start() {
	s.startWith(nil)
	s.api.Store(s.Conn)
}

// startWith starts sideclaw with some variables replaced.
func (s *soak) startWith(replaced map[string]string) {
	s.renewPatience()
	_ = os.Remove(filepath.Join(s.StateDir(), statedir.URLFile)) // a killed one leaves it behind
	command := s.Command("serve")
	command.Stderr = &s.log
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // a test that times out runs no cleanup
	if s.wrapNext {
		command.Path = rig.Must(os.Executable())(s.T)
		command.Env = append(command.Env, diskVariable+"="+s.diskFile())
	}
	for _, variables := range []map[string]string{s.settings.variables(s.channels[0]), replaced} {
		for name, value := range variables {
			command.Env = append(command.Env, name+"="+value)
		}
	}
	s.lives = append(s.lives, life{settings: s.settings, began: time.Now(), firstCall: s.Gateway.Calls.Len()})
	s.check(command.Start())
	exited := make(chan error, 1)
	go func() { exited <- command.Wait() }()
	s.daemon = &daemon{Process: command.Process, exited: exited, wrapped: s.wrapNext}
	s.Until("sideclaw has recorded its address", func() bool {
		if len(exited) > 0 {
			s.T.Fatalf("sideclaw ended at once: %v", <-exited)
		}
		s.URL, _ = statedir.URL(s.StateDir())
		return s.URL != ""
	})
	s.Conn = rig.Must(client.Dial(s.URL, "", ""))(s.T)
	s.limitFileSize()
}

// kill ends sideclaw as kill -9 does.
func (s *soak) kill() { _ = s.end(syscall.SIGKILL) }

// stop sends SIGTERM, after which sideclaw must end well unless it cannot write.
func (s *soak) stop() {
	err := s.end(syscall.SIGTERM)
	if err != nil && !s.writesFail() {
		s.breach("bad exit", "after SIGTERM: %v", err)
	}
}

func (s *soak) end(signal os.Signal) (exit error) {
	s.check(s.daemon.Signal(signal))
	select {
	case exit = <-s.daemon.exited:
	case <-s.Ctx.Done():
		s.T.Fatalf("sideclaw did not end on %v", signal)
	}
	s.daemon = nil
	_ = s.Conn.Close()
	return exit
}

func (s *soak) crash() fault {
	return fault{name: "kill -9", target: process, strike: s.kill, heal: s.start, harm: seversHub}
}

func (s *soak) terminate() fault {
	return fault{name: "SIGTERM", target: process, strike: s.stop, heal: s.start, harm: closesHub, drains: true}
}

// suspend stops the process as a laptop's sleep does. That excuses nothing, however long it lasts.
func (s *soak) suspend(name string, atLeast time.Duration) fault {
	return fault{
		name: name, target: process,
		strike: func() { s.check(s.daemon.Signal(syscall.SIGSTOP)) },
		heal: func() {
			pause(s.Ctx, atLeast)
			s.check(s.daemon.Signal(syscall.SIGCONT))
		},
	}
}

func (s *soak) check(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}
