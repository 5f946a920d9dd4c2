//go:build e2e && linux

package shipping

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/sideclaw/sideclaw/internal/test/rig"
)

const (
	checkout = "../../.."
	// patience ends a wait that hangs. No passing test comes near it.
	patience = 3 * time.Minute
)

// command runs at the top of the checkout.
func command(program string, arguments ...string) *exec.Cmd {
	cmd := exec.Command(program, arguments...)
	cmd.Dir = checkout
	return cmd
}

// withEnv adds NAME=value pairs to a command's environment.
func withEnv(cmd *exec.Cmd, pairs ...string) *exec.Cmd {
	cmd.Env = append(cmd.Environ(), pairs...)
	return cmd
}

// output runs a command that must succeed.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}

// refusal runs a command that must fail, and returns all that it printed.
func refusal(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	printed, err := cmd.CombinedOutput()
	if _, failed := errors.AsType[*exec.ExitError](err); !failed {
		t.Fatalf("%s: got %v, want a failure\n%s", cmd, err, printed)
	}
	return string(printed)
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
}

// process is a program in the background, which ends with the test at the latest.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

func start(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	log := rig.Must(os.CreateTemp(t.TempDir(), "log"))(t)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p := &process{t: t, cmd: cmd, log: log.Name(), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		// As in a container, nothing outlives the first process.
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-p.exited
		if printed := p.printed(); t.Failed() {
			t.Logf("%s printed:\n%s", cmd, printed[max(0, len(printed)-8<<10):])
		}
	})
	return p
}

func (p *process) printed() string { return string(rig.Must(os.ReadFile(p.log))(p.t)) }

// until waits for a state that the process should reach.
func (p *process) until(what string, holds func() bool) {
	p.t.Helper()
	for giveUp := time.After(patience); !holds(); {
		select {
		case <-time.After(100 * time.Millisecond):
		case <-p.exited:
			p.t.Fatalf("%s ended (%s) before %s", p.cmd, p.cmd.ProcessState, what)
		case <-giveUp:
			p.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (p *process) terminate() {
	p.t.Helper()
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		p.t.Fatal(err)
	}
}

// wait fails the test unless the process ends well.
func (p *process) wait() {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%s does not end", p.cmd)
	}
	if !p.cmd.ProcessState.Success() {
		p.t.Fatalf("%s: %s", p.cmd, p.cmd.ProcessState)
	}
}
