//go:build unix

package integration_test

import (
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// Virtual time has no late timers, so only a real pause shows what they do.
func TestTasksSentDuringAPauseAreAnswered(t *testing.T) {
	if testing.Short() {
		t.Skip("it pauses for longer than a socket may be silent")
	}
	t.Parallel()
	var cases sync.WaitGroup
	for name, meanwhile := range map[string]func(*sandbox.Hub){
		"the hub waits":  func(*sandbox.Hub) {},
		"the hub closes": func(hub *sandbox.Hub) { hub.CloseSockets(1001, "no heartbeat") },
	} {
		cases.Go(func() {
			t.Run(name, func(t *testing.T) {
				r := rig.New(t, stage.Options{})
				process := r.StartBinary()
				r.WaitConnected()
				rig.Must(0, process.Signal(syscall.SIGSTOP))(t)
				time.Sleep(time.Second) // for the signal to reach every thread
				var ids []string
				for range 20 {
					ids = append(ids, r.Send(sandbox.Task{Owner: true, Text: "during"}))
				}
				meanwhile(r.Hub)
				time.Sleep(27 * time.Second)
				rig.Must(0, process.Signal(syscall.SIGCONT))(t)
				for _, id := range ids {
					equal(t, "the answer", r.Completion(id, 1).Text, "re: during")
				}
				equal(t, "dials of the gateway", r.Gateway.Attempts(), 1)
			})
		})
	}
	cases.Wait()
}
