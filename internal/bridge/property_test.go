package bridge_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

var seeds = flag.Int("seeds", 60, "how many random histories the property test runs")

// TestPromisesHoldWhateverHappens drives the machine with random events, crashes and failed writes. The world checks
// each run and each delivery as it happens. The seed fixes the events; Go's scheduler still varies their interleaving.
func TestPromisesHoldWhateverHappens(t *testing.T) {
	for seed := range *seeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			h := &history{
				events: rand.New(rand.NewPCG(uint64(seed), 1)), faults: rand.New(rand.NewPCG(uint64(seed), 2)),
				arrived: map[string]task.Receipt{}, acknowledged: map[string]task.Task{},
			}
			inWorld(t, h.setUp, func(*world) {
				for range 200 {
					h.step()
				}
				h.heal()
				h.checkEnd()
			})
		})
	}
}

type history struct {
	*world
	events *rand.Rand
	// accepted are the turns that the running bridge has taken.
	accepted []task.Task
	calls    sync.WaitGroup

	faultsMu sync.Mutex
	faults   *rand.Rand
	// arrived holds, by nonce, the last try that reached the network.
	arrived map[string]task.Receipt
	// acknowledged holds, by nonce, what a cancel returned.
	acknowledged map[string]task.Task
}

func (h *history) roll(sides int) int {
	h.faultsMu.Lock()
	defer h.faultsMu.Unlock()
	return h.faults.IntN(sides)
}

func (h *history) setUp(w *world) {
	h.world = w
	w.limits.ConcurrentTurns, w.limits.QueuedTasks, w.limits.TurnTimeout = 3, 20, 90*time.Second
	w.runTime = func() time.Duration { return time.Duration(h.roll(11)*h.roll(11)) * time.Second }
	w.onDeliver = h.flakyDelivery
}

func (h *history) flakyDelivery(attempt task.Attempt) task.Receipt {
	receipt := delivered(attempt)
	switch h.roll(6) {
	case 0:
		return task.Receipt{Delivery: task.Pending, Err: errors.New("refused")}
	case 1:
		receipt = task.Receipt{Delivery: task.Pending, Sent: true, Err: errors.New("no response")}
	}
	h.faultsMu.Lock()
	if _, again := h.arrived[attempt.Nonce]; again && !attempt.Doubtful {
		h.t.Errorf("task %s is sent again as if for the first time", attempt.ID)
	}
	h.arrived[attempt.Nonce] = receipt
	h.faultsMu.Unlock()
	time.Sleep(time.Duration(h.roll(3)) * 300 * time.Millisecond)
	return receipt
}

func (h *history) flakyDisk(_ journal.Batch, apply func() error) error {
	time.Sleep(time.Duration(h.roll(3)) * 200 * time.Millisecond)
	switch h.roll(5) {
	case 0, 1:
		return errDiskFull
	case 2:
		return errors.Join(apply(), errors.New("the sync failed"))
	}
	return apply()
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (h *history) step() {
	key := pick(h.events, "", strconv.Itoa(h.events.IntN(30)))
	switch n := h.events.IntN(100); {
	case n < 30:
		h.sendTurn(key)
	case n < 34:
		_, _ = h.Post(post("post" + key))
	case n < 38:
		_, _ = h.delegate(delegation("delegation" + key))
	case n < 48:
		h.cancel(h.disk.LastID() - task.ID(h.events.IntN(6)))
	case n < 56:
		onWrite := pick(h.events, nil, nil, diskFull, h.flakyDisk, h.flakyDisk)
		h.set(func() { h.onWrite = onWrite })
	case n < 60:
		h.setLink(&h.gateway, h.events.IntN(3) == 0)
	case n < 64:
		h.setLink(&h.network, h.events.IntN(3) == 0)
	case n < 69:
		h.crashAndChangeSettings()
	default:
		time.Sleep(pick(h.events, 0, 100*time.Millisecond, time.Second, 5*time.Second, 40*time.Second))
	}
	if h.events.IntN(2) == 0 {
		synctest.Wait()
	}
}

// sendTurn saves a cursor after each task, as a connector does.
func (h *history) sendTurn(key string) {
	sender := pick(h.events, "owner", "friend", "a", "b")
	t := turn(sender, sender+strconv.Itoa(h.events.IntN(2)))
	t.Key = key
	t, duplicate, err := h.Accept(t)
	if err == nil && !duplicate {
		h.accepted = append(h.accepted, t)
		h.SaveState("cursor", &journalv1.RelayChannel{Cursor: int64(t.ID)})
	}
}

func (h *history) cancel(id task.ID) {
	b := h.Bridge
	h.calls.Go(func() {
		if t, err := b.CancelOrWithdraw(context.Background(), id); err == nil && t.Kind.IsTurn() {
			h.faultsMu.Lock()
			defer h.faultsMu.Unlock()
			h.acknowledged[t.Nonce] = *t
		}
	})
}

func (h *history) crashAndChangeSettings() {
	h.crash()
	h.calls.Wait()
	h.set(func() {
		h.identity, h.ownerAgent = pick(h.events, "me", "me", "another"), pick(h.events, "main", "work")
		h.untrusted["friend"], h.banned["b"] = h.events.IntN(2) == 0, h.events.IntN(4) == 0
	})
	h.start()
	var cursor journalv1.RelayChannel
	h.want("loading the cursor", h.LoadState("cursor", &cursor), "<nil>")
	for _, t := range h.accepted {
		if _, err := h.disk.Get(t.ID); err != nil && int64(t.ID) <= cursor.Cursor {
			h.t.Errorf("the cursor has passed task %s, which is not on disk", t.ID)
		}
	}
	h.accepted = nil
}

// heal gives each identity a working disk, gateway and network for long enough to finish.
func (h *history) heal() {
	h.set(func() { h.onWrite = nil })
	h.setLink(&h.gateway, false)
	h.setLink(&h.network, false)
	h.pass(time.Hour)
	for _, t := range h.accepted {
		if _, err := h.disk.Get(t.ID); err != nil {
			h.t.Errorf("task %s never reached the disk", t.ID)
		}
	}
	for _, identity := range []string{"another", "me"} {
		h.crash()
		h.set(func() { h.identity = identity })
		h.start()
		h.pass(time.Hour)
	}
	h.calls.Wait()
}

func (h *history) checkEnd() {
	stats := h.Stats()
	h.want("the work in hand", fmt.Sprint(stats.Queued, stats.Running, stats.Undelivered, stats.Delegating), "0 0 0 0")
	tasks, _ := h.disk.List(journal.Query{Limit: 1000})
	keys := map[string]task.ID{}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, t := range tasks {
		last, arrived := h.arrived[t.Nonce]
		promised, wasCanceled := h.acknowledged[t.Nonce]
		run := h.runLocked(runID(t))
		switch {
		case t.Phase != task.PhaseDone || !t.IsOver():
			h.t.Errorf("task %s is left as %s", t.ID, h.describe(t.ID))
		case t.Key != "" && keys[t.Key] != 0:
			h.t.Errorf("the tasks %s and %s have the key %q", t.ID, keys[t.Key], t.Key)
		case t.Delivery == task.Delivered && last.Delivery != task.Delivered, t.Delivery == task.Dropped && arrived:
			h.t.Errorf("task %s is %s, and its last try was %+v", t.ID, t.Delivery, last)
		case t.Delivery != task.Delivered && t.Kind != task.Delegation && t.Reason == "":
			h.t.Errorf("task %s is %s for no reason", t.ID, t.Delivery)
		case wasCanceled && (t.State != promised.State || promised.IsOver() && t.Delivery != promised.Delivery):
			h.t.Errorf("task %s was %s, %s after its cancel, and is now %s", t.ID, promised.State, promised.Delivery, h.describe(t.ID))
		case run != nil && t.State != task.Completed && !run.aborted:
			h.t.Errorf("task %s is %s, and its run was not aborted", t.ID, h.describe(t.ID))
		}
		keys[t.Key] = t.ID
	}
}
