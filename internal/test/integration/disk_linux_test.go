package integration_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/statedir"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// limitFiles sets a limit on file size. A tiny one makes every write fail, as on a full disk.
func limitFiles(t *testing.T, process *os.Process, size uint64) {
	t.Helper()
	limit := &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}
	rig.Must(0, unix.Prlimit(process.Pid, unix.RLIMIT_FSIZE, limit, nil))(t)
}

func TestOnAFullDiskAcceptedWorkWaitsAndCompletesOnce(t *testing.T) {
	t.Parallel()
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart=", restart), func(t *testing.T) {
			t.Parallel()
			g := newGate()
			r := rig.New(t, g.options())
			process := r.StartBinary()
			running := r.WaitConnected().Send(sandbox.Task{Text: "hold"})
			r.Channel.Say("pat", at+"hold")
			g.holding(r, 2)
			limitFiles(t, process, 1)
			g.open()
			r.WaitProblem("journal_failed")
			status, _ := r.REST("GET", "/readyz", "")
			equal(t, "readyz", status, 503)

			equal(t, "a new task", r.Ask(sandbox.Task{Text: "hi"}).State, "failed")
			_, delegation := r.REST("POST", "/api/delegate", `{"agent_id":"weather-bot","skill_id":"forecast","message":"rain?"}`)
			_, post := r.REST("POST", "/api/relay/post", `{"channel_id":"`+r.Channel.ID+`","content":"hi"}`)
			contains(t, "a delegation", delegation, "JOURNAL_FAILED")
			contains(t, "a post", post, "JOURNAL_FAILED")
			equal(t, "what went out unrecorded", r.Hub.Delegations.Len()+len(posts(r))+len(completions(r, running)), 0)

			if restart {
				r.Kill()
				r.StartBinary()
			} else {
				limitFiles(t, process, unix.RLIM_INFINITY)
			}
			r.Completion(running, 1)
			r.WaitIdle()
			r.Stop()
			r.StartBinary()
			r.WaitConnected().WaitIdle()
			equal(t, "the outcomes", fmt.Sprint(completions(r, running), posts(r)), "[re: hold] [re: "+at+"hold]")
			equal(t, "runs", r.Gateway.Runs.Len(), 2)
		})
	}
}

func TestAnAddressThatCouldNotBeSavedIsSavedLater(t *testing.T) {
	t.Parallel()
	r := rig.New(t, stage.Options{})
	obstacle := filepath.Join(r.StateDir(), statedir.URLFile)
	rig.Must(0, os.MkdirAll(obstacle, 0o700))(t)
	r.Start()
	rig.Must(0, os.Remove(obstacle))(t)
	r.Until("the address is saved", func() bool {
		url, _ := statedir.URL(r.StateDir())
		return url == r.URL
	})
}
