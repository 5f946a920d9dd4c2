package integration_test

import (
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/sideclaw/sideclaw/internal/test/rig"
)

func TestTheLargestFramesStayWithinMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("it sends 600 MB")
	}
	t.Parallel()
	padding := strings.Repeat(" ", 15<<20)
	options := newGate().options()
	options.Hub.Discard = true
	r := rig.New(t, options)
	process := r.StartBinary()
	r.WaitConnected()
	r.Hub.SendRaw(`{"method":"task.execute","params":{"id":"skipped","metadata":{"body":"` + strings.Repeat("\xff", 15<<20) + `"}}}`)
	sent := 0
	for _, metadata := range []string{
		`{"user_id":"stranger","blocks":[{"kind":"contact","text":"x` + padding + `"}]}`,
		`{"user_id":"x` + padding + `"}`,
		`{"user_id":"stranger","frame":{"from":{"kind":"agent","name":"x` + padding + `"}}}`,
		`{"user_id":"stranger","body":"` + strings.Repeat("x", 16<<20-300) + `"}`,
		`{"user_id":"stranger","blocks":[{"text":"` + strings.Repeat("\xff", 1<<20-300) + `"}]}`,
	} {
		frame := `{"method":"task.execute","params":{"id":"t","message":{"parts":["hold"]},"metadata":` + metadata + `}}`
		for range 8 {
			r.Hub.SendRaw(frame)
			sent++
		}
		r.Until("the tasks are accepted", func() bool {
			work := r.Status().GetWork()
			return int(work.GetQueued()+work.GetRunning()+work.GetUndelivered()) == sent
		})
		status := rig.Must(rig.Must(procfs.NewProc(process.Pid))(t).NewStatus())(t)
		t.Logf("the peak is %d MB after %d tasks", status.VmHWM/1e6, sent)
		if status.VmHWM > 200e6 {
			t.Errorf("%.60q: the peak is %d MB", metadata, status.VmHWM/1e6)
		}
	}
}
