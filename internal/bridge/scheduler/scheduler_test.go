package scheduler_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sideclaw/sideclaw/internal/bridge/scheduler"
	"github.com/sideclaw/sideclaw/internal/task"
)

func TestHowManySlotsAFloodGets(t *testing.T) {
	for _, c := range []struct {
		slots    int
		hasOwner bool
		trust    task.Trust
		senders  int
		want     int
	}{
		{6, true, task.Owner, 1, 6},
		{6, true, task.Trusted, 1, 5},
		{6, false, task.Trusted, 1, 6},
		{6, false, task.Guest, 9, 5},
		{6, true, task.Guest, 1, 3},
		{6, true, "", 1, 3},
		{1, true, task.Guest, 1, 1},
	} {
		s := scheduler.New(c.slots, c.hasOwner)
		for i := range 20 {
			s.Add(&task.Task{ID: task.ID(i), Conversation: fmt.Sprint(i), Trust: c.trust, Sender: fmt.Sprint(i % c.senders)})
			s.Next()
		}
		if s.Running() != c.want {
			t.Errorf("%+v: got %d", c, s.Running())
		}
	}
}

func TestEachConversationRunsInOrderAndNoTurnIsLeft(t *testing.T) {
	random, s := rand.New(rand.NewPCG(1, 2)), scheduler.New(4, true)
	var open []task.Task
	running := map[task.ID]bool{}
	for id := task.ID(1); id < 5000 || len(open) > 0; id++ {
		if id < 5000 && random.IntN(3) > 0 {
			trust := []task.Trust{task.Owner, task.Trusted, task.Guest}[random.IntN(3)]
			open = append(open, task.Task{ID: id, Conversation: fmt.Sprint(random.IntN(9)), Trust: trust, Sender: fmt.Sprint(id % 2)})
			s.Add(&open[len(open)-1])
		} else if len(open) > 0 {
			at := random.IntN(min(len(open), 12)) // a running or a waiting one
			s.Remove(open[at].ID)
			delete(running, open[at].ID)
			open = slices.Delete(open, at, at+1)
		}
		for next, found := s.Next(); found; next, found = s.Next() {
			at := slices.IndexFunc(open, func(t task.Task) bool { return t.ID == next })
			overtakes := slices.ContainsFunc(open[:at], func(t task.Task) bool { return t.Conversation == open[at].Conversation })
			if overtakes || running[next] {
				t.Fatalf("turn %s runs out of order, or twice", next)
			}
			running[next] = true
		}
		if s.Running() != len(running) || s.Running() > 4 || len(open) > 0 && len(running) == 0 {
			t.Fatalf("%d slots are held by %v, with %d turns open", s.Running(), running, len(open))
		}
	}
}
