package limits_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/bridge/limits"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
)

func turn(trust task.Trust, sender string, size int) *task.Task {
	return &task.Task{Kind: task.HubTask, Phase: task.PhaseQueued, Trust: trust, Sender: sender, Size: size}
}

// fill adds copies of a task until one is refused, and says how many fitted and why no more.
func fill(l *limits.Limiter, t *task.Task) string {
	for n := 0; ; n++ {
		if _, err := l.Allow(t); err != nil {
			return fmt.Sprint(n, " ", fault.ReasonOf(err))
		}
		l.Add(t)
	}
}

func newLimiter() *limits.Limiter {
	return limits.New(config.Limits{QueuedTasks: 100, GuestTurnsPerDay: 1000, DelegationsPerDay: 3}, map[string]int{})
}

func TestEachKindOfTaskHasItsShare(t *testing.T) {
	refusal := turn(task.Guest, "a", 1)
	refusal.State = task.Failed
	tooLarge := turn(task.Owner, "owner", 0)
	tooLarge.Input.Text = strings.Repeat("x", 4<<20+1)
	l := newLimiter()
	for _, c := range []struct {
		task *task.Task
		want string
	}{
		{turn(task.Guest, "a", 1), "50 BUSY"},
		{turn(task.Guest, "b", 1), "40 BUSY"},
		{turn(task.Trusted, "friend", 1), "10 BUSY"},
		{turn(task.Owner, "owner", 1), "10 BUSY"},
		{refusal, "1000 BUSY"},
		{tooLarge, "0 TOO_LARGE"},
		{&task.Task{Kind: task.Post, Phase: task.PhaseReady}, "8192 BUSY"},
		{&task.Task{Kind: task.Delegation, Phase: task.PhaseDelegating}, "3 DAILY_LIMIT"},
	} {
		if got := fill(l, c.task); got != c.want {
			t.Errorf("%s of %q: got %s, want %s", c.task.Kind, c.task.Sender, got, c.want)
		}
	}
}

func TestGuestsAnswersPastTheLimitOnBytesStopOnlyGuests(t *testing.T) {
	l, answers := newLimiter(), turn(task.Guest, "a", 300<<20)
	l.Add(answers)
	got := []string{fill(l, turn(task.Guest, "b", 1)), fill(l, turn(task.Trusted, "friend", 1)), fill(l, turn(task.Owner, "owner", 1))}
	l.Remove(answers)
	got = append(got, fill(l, turn(task.Guest, "b", 1)))
	if want := "[0 BUSY 10 BUSY 10 BUSY 50 BUSY]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
