package bridge_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sideclaw/sideclaw/internal/bridge"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/test/storetest"
	"github.com/sideclaw/sideclaw/server/metrics"
)

// The bridge knows no protocol, so these tests implement its interfaces directly, and run under virtual time.

var errDiskFull = errors.New("no space left on device")

// world is a bridge with a disk, a gateway and a network around it, which outlast its restarts.
// In every test, it reports a broken promise the moment that it sees one.
type world struct {
	*bridge.Bridge
	t      *testing.T
	disk   journal.Store
	limits config.Limits
	log    *slog.Logger
	// process is the running bridge's view of the world.
	process *process

	mu               sync.Mutex
	gateway, network link
	identity         string
	ownerAgent       string
	// untrusted holds the senders whose trust is revoked, and banned those who are not served at all.
	untrusted, banned map[string]bool
	// onWrite may fail or stall a write. It calls apply to let it reach the disk.
	onWrite storetest.WriteHook
	// onDeliver decides a try at delivery.
	onDeliver func(task.Attempt) task.Receipt
	runTime   func() time.Duration

	runs      []*gatewayRun
	running   map[string]bool
	attempts  []task.Attempt
	delegated []task.ID
	shown     map[task.ID]string
}

type link struct {
	down    bool
	changed chan struct{}
}

type gatewayRun struct {
	task.Turn
	prompt  string
	ends    time.Time
	aborted bool
}

// process is what one bridge sees. Once it has crashed, nothing that it does has any effect.
type process struct {
	*world
	store   *storetest.Faulty
	crashed bool
}

func inWorld(t *testing.T, change func(*world), test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			t: t, disk: storetest.NewMemory(), limits: config.Defaults().Limits, log: slog.New(slog.DiscardHandler),
			gateway: link{changed: make(chan struct{})}, network: link{changed: make(chan struct{})},
			identity: "me", ownerAgent: "main", untrusted: map[string]bool{}, banned: map[string]bool{},
			onDeliver: delivered, runTime: func() time.Duration { return time.Minute },
			running: map[string]bool{}, shown: map[task.ID]string{},
		}
		if change != nil {
			change(w)
		}
		w.start()
		defer w.crash()
		test(w)
	})
}

func delivered(task.Attempt) task.Receipt { return task.Receipt{Delivery: task.Delivered, Sent: true} }

func diskFull(journal.Batch, func() error) error { return errDiskFull }

func (w *world) start() {
	w.process = &process{world: w, store: storetest.NewFaulty(w.disk)}
	w.process.store.OnWrite(w.process.write)
	w.Bridge = bridge.New(bridge.Options{
		Store: w.process.store, Limits: w.limits, Observer: metrics.New(), Log: w.log, LogText: true,
	})
	if err := w.Start(agent{w.process}, []task.Connector{network{w.process}}); err != nil {
		w.t.Fatal(err)
	}
	synctest.Wait()
}

func (w *world) crash() {
	synctest.Wait()
	w.set(func() { w.process.crashed = true })
	w.Stop()
	_ = w.Close() // it cannot write what is left
}

func (w *world) restart() {
	w.crash()
	w.start()
}

// set changes the world, or reads it.
func (w *world) set(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) setLink(l *link, down bool) {
	w.set(func() {
		close(l.changed)
		l.down, l.changed = down, make(chan struct{})
	})
	synctest.Wait()
}

func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// turn is a sender's message in a conversation. Names that start with "friend" are trusted.
func turn(sender, conversation string) task.Task {
	t := task.Task{
		Kind: task.HubTask, Network: "net", Sender: sender, Trust: task.Guest,
		Conversation: conversation, Lane: conversation, Input: task.Input{Text: "hi"},
	}
	if sender == "owner" {
		t.Trust = task.Owner
	} else if strings.HasPrefix(sender, "friend") {
		t.Trust = task.Trusted
	}
	return t
}

func (w *world) accept(t task.Task) task.Task {
	w.t.Helper()
	accepted, _, err := w.Accept(t)
	if err != nil {
		w.t.Fatal(err)
	}
	return accepted
}

func (w *world) send(sender, conversation string) task.Task {
	w.t.Helper()
	return w.accept(turn(sender, conversation))
}

func post(key string) *task.Task {
	return &task.Task{Kind: task.Post, Network: "net", Lane: "posts", Key: key, Input: task.Input{Text: "a post"}}
}

func delegation(key string) *task.Task {
	return &task.Task{Kind: task.Delegation, Network: "net", Key: key, Input: task.Input{Text: "a job"}}
}

// describe is a task as it is on disk.
func (w *world) describe(id task.ID) string {
	t, _ := w.disk.Get(id)
	return strings.Join(strings.Fields(fmt.Sprintf("%s %s %s %s", t.Phase, t.State, t.Reason, t.Delivery)), " ")
}

func (w *world) started() (conversations []string) {
	w.set(func() {
		for _, run := range w.runs {
			conversations = append(conversations, run.Conversation)
		}
	})
	return conversations
}

func (w *world) tries() (attempts []task.Attempt) {
	w.set(func() { attempts = slices.Clone(w.attempts) })
	return attempts
}

func (w *world) problems() (codes []string) {
	for _, problem := range w.Problems() {
		codes = append(codes, problem.Code)
	}
	return codes
}

func (w *world) want(what string, got any, want string) {
	w.t.Helper()
	if fmt.Sprint(got) != want {
		w.t.Errorf("%s: got %.300s, want %s", what, fmt.Sprint(got), want)
	}
}

// write is the process's way to the disk.
func (p *process) write(batch journal.Batch, apply func() error) error {
	var onWrite storetest.WriteHook
	p.set(func() { onWrite = p.onWrite })
	applyIfAlive := func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.crashed {
			return errors.New("the process is dead")
		}
		return apply()
	}
	if onWrite == nil {
		return applyIfAlive()
	}
	return onWrite(batch, applyIfAlive)
}

type agent struct{ *process }

func (a agent) Reachable() (up bool, changed <-chan struct{}) {
	a.set(func() { up, changed = !a.gateway.down, a.gateway.changed })
	return up, changed
}

func (a agent) AgentFor(trust task.Trust) (name string) {
	if trust.IsGuest() {
		return "guest"
	}
	a.set(func() { name = a.ownerAgent })
	return name
}

func (w *world) runLocked(id string) *gatewayRun {
	if at := slices.IndexFunc(w.runs, func(run *gatewayRun) bool { return run.RunID == id }); at >= 0 {
		return w.runs[at]
	}
	return nil
}

func runID(t task.Task) string { return task.RunIDPrefix + strings.ToLower(t.Nonce) }

// answerTo is longer than a preview, so that what is delivered must have been read back from disk.
func answerTo(runID string) string { return strings.Repeat(runID+" ", 20) + "end" }

func (a agent) Run(ctx context.Context, turn task.Turn) (string, error) {
	prompt, _ := turn.Prompt(nil)
	run := a.begin(turn, prompt)
	if run == nil {
		<-ctx.Done()
		return "", ctx.Err()
	}
	defer a.set(func() { delete(a.running, turn.Conversation) })
	turn.OnText(turn.RunID)
	select {
	case <-time.After(time.Until(run.ends)):
		return answerTo(turn.RunID), nil
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

func (a agent) begin(turn task.Turn, prompt string) *gatewayRun {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.crashed {
		return nil
	}
	unfinished, _ := a.disk.Unfinished()
	at := slices.IndexFunc(unfinished, func(t task.Task) bool { return runID(t) == turn.RunID })
	run := a.runLocked(turn.RunID)
	switch {
	case at < 0 || unfinished[at].Agent != turn.Agent || unfinished[at].Started.IsZero():
		a.t.Errorf("%s runs before its start is on disk", turn.RunID)
	case run != nil && (!turn.MayHaveStarted || run.Agent != turn.Agent || run.aborted):
		a.t.Errorf("task %s runs twice: %+v, then %+v", unfinished[at].ID, run, turn)
	case turn.Agent != "guest" && a.untrusted[unfinished[at].Sender], a.banned[unfinished[at].Sender]:
		a.t.Errorf("task %s runs on %s, which its sender may not use", unfinished[at].ID, turn.Agent)
	case unfinished[at].Identity != a.identity:
		a.t.Errorf("task %s of %q runs under %q", unfinished[at].ID, unfinished[at].Identity, a.identity)
	case a.running[turn.Conversation] || len(a.running) >= a.limits.ConcurrentTurns:
		a.t.Errorf("task %s of %s runs beside %v", unfinished[at].ID, turn.Conversation, a.running)
	}
	if run == nil {
		run = &gatewayRun{Turn: turn, prompt: prompt, ends: time.Now().Add(a.runTime())}
		a.runs = append(a.runs, run)
	}
	a.running[turn.Conversation] = true
	return run
}

func (a agent) Abort(_ context.Context, turn task.Turn) error {
	a.set(func() {
		if run := a.runLocked(turn.RunID); run != nil && !a.crashed {
			run.aborted = true
		}
	})
	return nil
}

type network struct{ *process }

func (network) Info() task.Info                 { return task.Info{Name: "net", KnowsOwner: true} }
func (network) State() task.LinkState           { return task.LinkState{} }
func (network) Run(context.Context, task.Inbox) {}
func (network) Probe(context.Context) error     { return nil }

func (network) Brief(context.Context, task.Task) task.Briefing {
	return task.Briefing{Context: []task.Section{{Label: "rules", Text: "THE RULES", FirstTurnOnly: true}}}
}

func (n network) Identity() (identity string) {
	n.set(func() { identity = n.identity })
	return identity
}

func (n network) Reachable() (up bool, changed <-chan struct{}) {
	n.set(func() { up, changed = !n.network.down, n.network.changed })
	return up, changed
}

func (n network) CheckLink(context.Context) error {
	if up, _ := n.Reachable(); !up {
		return errors.New("the link is down")
	}
	return nil
}

func (n network) Trust(t task.Task) (trust task.Trust, err error) {
	trust = task.Owner
	n.set(func() {
		if n.banned[t.Sender] {
			err = errors.New("the sender is banned")
		} else if n.untrusted[t.Sender] {
			trust = task.Guest
		}
	})
	return trust, err
}

func (n network) Follow(t task.Task) task.Follower { return follower{n.world, t.ID} }

type follower struct {
	*world
	id task.ID
}

func (f follower) Text(delta string) { f.set(func() { f.shown[f.id] += delta }) }
func (follower) Running()            {}
func (follower) Close()              {}

func (n network) Deliver(_ context.Context, attempt task.Attempt) task.Receipt {
	onDeliver := n.record(attempt)
	if onDeliver == nil {
		return task.Receipt{Delivery: task.Pending, Err: errors.New("the process is dead")}
	}
	return onDeliver(attempt)
}

func (n network) record(attempt task.Attempt) func(task.Attempt) task.Receipt {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.crashed {
		return nil
	}
	onDisk, _ := n.disk.Get(attempt.ID)
	switch {
	case onDisk.Outcome != attempt.Outcome || onDisk.Phase != task.PhaseSending && onDisk.Phase != task.PhaseInDoubt:
		n.t.Errorf("task %s is sent as %+v, and is on disk as %s, %+v", attempt.ID, attempt.Outcome, onDisk.Phase, onDisk.Outcome)
	case attempt.Identity != n.identity || n.banned[attempt.Sender]:
		n.t.Errorf("task %s of %q from %s is sent under %q", attempt.ID, attempt.Identity, attempt.Sender, n.identity)
	case attempt.Kind.IsTurn() && attempt.State == task.Completed && attempt.Answer != answerTo(runID(attempt.Task)):
		n.t.Errorf("task %s is sent the answer %q", attempt.ID, attempt.Answer)
	}
	for _, earlier := range n.attempts {
		if earlier.Nonce == attempt.Nonce && earlier.Outcome != attempt.Outcome {
			n.t.Errorf("task %s has two outcomes: %+v, then %+v", attempt.ID, earlier.Outcome, attempt.Outcome)
		}
		if earlier.Identity == attempt.Identity && earlier.Lane == attempt.Lane && earlier.ID > attempt.ID {
			n.t.Errorf("task %s is sent after task %s of its lane", attempt.ID, earlier.ID)
		}
	}
	n.attempts = append(n.attempts, attempt)
	return n.onDeliver
}

func (network) CheckDelegation(*task.Task) error { return nil }

// Delegate gets its result after a minute.
func (n network) Delegate(ctx context.Context, t task.Task, named func(string), done func(task.Outcome)) {
	n.set(func() {
		if n.crashed {
			return
		}
		if _, err := n.disk.Get(t.ID); err != nil || slices.Contains(n.delegated, t.ID) {
			n.t.Errorf("delegation %s is sent twice, or before it is on disk: %v", t.ID, err)
		}
		n.delegated = append(n.delegated, t.ID)
	})
	named("remote")
	select {
	case <-time.After(time.Minute):
		done(task.Outcome{State: task.Completed, Answer: answerTo(t.Input.Text + t.Nonce)})
	case <-ctx.Done():
		done(task.Outcome{State: task.Unknown})
	}
}

func (w *world) delegate(t *task.Task) (task.ID, error) { return w.Delegate(t, network{w.process}) }
