//go:build e2e && linux

package soak

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/sideclaw/sideclaw/internal/test/rig"
)

const (
	// calmRounds is the last stretch: a third to warm up, and two thirds to compare.
	calmRounds = 12
	// memorySlack is what the collector's timing alone moves anonymous memory by.
	memorySlack = 4 << 20
)

// goroutines first drops the idle HTTP connections, whose number is a matter of chance.
func (s *soak) goroutines() int {
	s.Hub.CutHTTP()
	s.Relay.CutHTTP()
	pause(s.Ctx, 20*time.Millisecond)
	_, metrics := s.REST(http.MethodGet, "/metrics", "")
	_, rest, _ := strings.Cut(metrics, "\ngo_goroutines ")
	value, _, _ := strings.Cut(rest, "\n")
	return rig.Must(strconv.Atoi(value))(s.T)
}

// idleGoroutines is the median of a few looks, since one may catch a goroutine that is just ending.
func (s *soak) idleGoroutines() int {
	counts := make([]int, 9)
	for i := range counts {
		counts[i] = s.goroutines()
	}
	slices.Sort(counts)
	return counts[len(counts)/2]
}

// checkLeaks runs one process through more traffic and cut sockets. Only anonymous memory
// is compared: the journal is a mapped file, which grows until its retention is reached.
func (s *soak) checkLeaks(idle int) {
	s.round(1, s.terminate())
	process := rig.Must(procfs.NewProc(s.daemon.Pid))(s.T)
	var samples []uint64
	for i := range calmRounds {
		s.round(max(*taskCount/2/calmRounds, 50), s.cut([]*link{s.hub, s.relay, s.gateway}[i%3]))
		s.settle()
		samples = append(samples, rig.Must(process.NewStatus())(s.T).RssAnon)
	}
	s.T.Logf("RssAnon after each round of the last stretch: %d", samples)
	middle, last := samples[calmRounds/3:2*calmRounds/3], samples[2*calmRounds/3:]
	if grown := mean(last) - mean(middle); grown > memorySlack {
		s.breach("memory grows", "by %d bytes in %d rounds", grown, len(last))
	}

	now := s.goroutines()
	for limit := time.Now().Add(patience / 3); now > idle && time.Now().Before(limit); {
		now = s.goroutines()
	}
	s.T.Logf("goroutines: %d before any task, %d at the end", idle, now)
	if now > idle {
		s.breach("goroutines leak", "%d, from %d", now, idle)
	}
}

func mean(values []uint64) (sum int64) {
	for _, value := range values {
		sum += int64(value)
	}
	return sum / int64(len(values))
}
