//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/test/realclaw"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// pause is the scripted model thinking, for some twentieths of a second.
func pause(ctx context.Context, ticks int) {
	select {
	case <-time.After(time.Duration(ticks) * 50 * time.Millisecond):
	case <-ctx.Done():
	}
}

func TestTheFirstWordsReachTheHubAtOnceAndTheDeltasAddUp(t *testing.T) {
	var said sandbox.Log[time.Time]
	seen := make(chan struct{}, 1)
	r := launch(prepare(t, func(ctx context.Context, _ *realclaw.Request, reply *realclaw.Reply) {
		said.Add(time.Now())
		reply.Say("First words")
		// The model goes on only when the hub has them, so nothing can have held them for more text.
		select {
		case <-seen:
		case <-ctx.Done():
		}
		for i := range 40 {
			reply.Say(fmt.Sprint(" and ", i))
			pause(ctx, 2)
		}
	}))
	// The model's clock starts before the gateway's first delta, so this bounds the delay from above.
	// A busy machine can only make it longer, hence the best of a few.
	best := time.Hour
	for turn := 1; turn <= 10 && best > 50*time.Millisecond; turn++ {
		id := r.Send(sandbox.Task{Owner: true, Text: "go"})
		rig.Must(r.Hub.Events(id).Find(r.Ctx, func(e sandbox.TaskEvent) bool { return e.Text != "" }))(t)
		seen <- struct{}{}
		end := r.Completion(id, 1)
		deltas, first := streamed(r, id)
		if deltas != end.Text || first.Text != "First words" {
			t.Errorf("the deltas are %q, starting with %q; the answer is %q", deltas, first.Text, end.Text)
		}
		best = min(best, first.At.Sub(said.All()[said.Len()-1]))
	}
	if t.Logf("from the model's first words to the hub: %s", best); best > 50*time.Millisecond {
		t.Error("the first words were held back in every turn")
	}
}
