package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sideclaw/sideclaw/internal/statedir"
)

// build keeps the binary in the checkout's cache folder, where an unchanged one need not be linked again.
var build = sync.OnceValues(func() (string, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", err
	}
	here, err := os.Getwd()
	if err != nil {
		return "", err
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	// Packages are tested side by side, so each has its own copy.
	path := filepath.Join(root, ".cache", "bin", filepath.Base(here), "sideclaw")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	command := exec.Command("go", "build", "-o", path, "./cmd/sideclaw")
	command.Dir = root
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return path, nil
})

// Binary builds sideclaw, once, and returns its path.
func Binary(t testing.TB) string {
	t.Helper()
	return Must(build())(t)
}

// Command is the binary with these arguments, in the rig's environment plus PATH.
func (r *Rig) Command(arguments ...string) *exec.Cmd {
	r.T.Helper()
	command := exec.Command(Binary(r.T), arguments...)
	command.Dir, command.Env = r.Env["HOME"], []string{"PATH=" + os.Getenv("PATH")}
	for name, value := range r.Env {
		command.Env = append(command.Env, name+"="+value)
	}
	return command
}

// StartBinary runs `sideclaw serve` as a process, and returns that.
func (r *Rig) StartBinary() *os.Process {
	r.T.Helper()
	_ = os.Remove(filepath.Join(r.StateDir(), statedir.URLFile)) // a killed one leaves it behind
	command := r.Command("serve")
	command.Stderr = &r.log
	if err := command.Start(); err != nil {
		r.T.Fatal(err)
	}
	exited := make(chan error, 1)
	go func() { exited <- command.Wait() }()
	r.T.Cleanup(func() { _ = command.Process.Kill() })
	var url string
	r.Until("sideclaw has recorded its address", func() bool {
		if len(exited) > 0 {
			r.T.Fatalf("sideclaw ended at once: %v", <-exited)
		}
		url, _ = statedir.URL(r.StateDir())
		return url != ""
	})
	r.attach(url, func(graceful bool) {
		if !graceful || command.Process.Signal(syscall.SIGTERM) != nil {
			graceful = false
			_ = command.Process.Kill()
		}
		if err := <-exited; graceful && err != nil {
			r.T.Errorf("after SIGTERM: %v", err)
		}
	})
	return command.Process
}
