package integration_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// A pause happens to a process, so this test cannot have virtual time.
func TestAnAnswerFinishedDuringAPauseIsNotTimedOut(t *testing.T) {
	t.Parallel()
	const timeout = 10 * time.Second
	g := newGate()
	r := rig.New(t, g.options())
	r.Env["SIDECLAW_TURN_TIMEOUT"] = timeout.String()
	process := r.StartBinary()
	id := r.WaitConnected().Send(sandbox.Task{Owner: true, Text: "hold"})
	g.holding(r, 1)
	rig.Must(0, process.Signal(syscall.SIGSTOP))(t)
	r.Gateway.Cut() // so that the answer cannot win a race with the timer
	finished(r, g)
	time.Sleep(timeout)
	rig.Must(0, process.Signal(syscall.SIGCONT))(t)
	equal(t, "the answer", r.Completion(id, 1).Text, "re: hold")
}
