package integration_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

func TestWorkThatCannotBeRecordedIsFailedToItsSender(t *testing.T) {
	t.Parallel()
	g := newGate()
	r := rig.New(t, g.options())
	process := r.StartBinary()
	// A limit on file size makes every write fail, as on a full disk.
	limitFiles := func(size uint64) {
		if err := unix.Prlimit(process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil); err != nil {
			t.Fatal(err)
		}
	}
	running := r.WaitConnected().Send(sandbox.Task{Text: "hold"})
	g.holding(r, 1)
	limitFiles(1)
	equal(t, "a new task", r.Ask(sandbox.Task{Text: "hi"}).State, "failed")
	r.Channel.Say("pat", at+"hi")
	equal(t, "a mention", r.Post(1).Content, "The agent could not answer this request.")
	_, delegation := r.REST("POST", "/api/delegate", `{"agent_id":"weather-bot","skill_id":"forecast","message":"rain?"}`)
	_, post := r.REST("POST", "/api/relay/post", `{"channel_id":"`+r.Channel.ID+`","content":"hi"}`)
	contains(t, "a delegation", delegation, "JOURNAL_FAILED")
	contains(t, "a post", post, "JOURNAL_FAILED")
	equal(t, "what went out unrecorded", r.Hub.Delegations.Len()+len(posts(r))+r.Gateway.Runs.Len(), 2)
	r.WaitProblem("journal_failed")
	g.open()
	equal(t, "the running task", r.Completion(running, 1).State, "failed")

	limitFiles(unix.RLIM_INFINITY)
	equal(t, "once there is room", r.Ask(sandbox.Task{Text: "hi"}).State, "completed")
	r.Stop()
	r.StartBinary()
	r.WaitConnected().WaitIdle()
	equal(t, "completions of the running task", len(completions(r, running)), 1)
}
