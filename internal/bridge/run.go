package bridge

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sideclaw/sideclaw/internal/awake"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/prompt"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	guestKeyLength = 16
	// gatewayTick is how often waiting turns are looked at while the gateway is away.
	gatewayTick = time.Second
	// readPatience is how long a turn waits for a journal that cannot be read.
	readPatience = time.Minute
)

var errTrustLowered = fault.New(fault.Forbidden, "its sender stopped being trusted while it ran")

func isWaiting(t *task.Task) bool {
	return t.Phase == task.PhaseQueued || t.Phase == task.PhaseInterrupted
}

// scheduleLocked keeps the scheduler and the guests' keys in step with a task's phase.
func (b *Bridge) scheduleLocked(e *entry) {
	t := e.decided
	switch {
	case isWaiting(t) && b.networkForLocked(t) != nil:
		b.scheduler.Add(t)
	case t.Phase != task.PhaseRunning && t.Phase != task.PhaseStopping:
		b.scheduler.Remove(t.ID)
	}
	if t.GuestKey != "" && (t.Phase == task.PhaseRunning || t.Phase == task.PhaseInterrupted) {
		b.guestKeys[t.GuestKey] = e
	} else {
		delete(b.guestKeys, t.GuestKey)
	}
}

// startTurnsLocked starts as many turns as there are slots.
func (b *Bridge) startTurnsLocked() {
	for b.agentUp && !b.draining {
		id, found := b.scheduler.Next()
		if !found {
			return
		}
		b.startLocked(b.live[id])
	}
}

// trustNow is the lower of the trust that a turn came with and that which it would get now.
// An error says that it may not run, or not go on running.
func (n *network) trustNow(t *task.Task) (task.Trust, error) {
	allowed, err := n.Trust(*t)
	switch {
	case err != nil || !allowed.IsGuest() || t.Trust.IsGuest():
		return t.Trust, err
	case t.Phase == task.PhaseInterrupted:
		return task.Guest, errTrustLowered
	}
	return task.Guest, nil
}

func (b *Bridge) startLocked(e *entry) {
	trust, err := b.networks[e.decided.Network].trustNow(e.decided)
	if err != nil {
		b.moveLocked(e, stopped, withOutcome(task.Failure(err)))
		return
	}
	b.moveLocked(e, started, func(t *task.Task) {
		t.State, t.Trust = task.Working, trust
		if trust.IsGuest() && t.GuestKey == "" {
			t.GuestKey = rand.Text()[:guestKeyLength]
		}
		// A run is rejoined on the agent that it began on, whatever the settings say by then.
		if t.Agent == "" {
			t.Agent = b.agent.AgentFor(trust)
		}
		if t.Started.IsZero() {
			t.Started = time.Now()
		}
	})
}

// stopLocked fails a turn or a delegation that has no outcome yet.
func (b *Bridge) stopLocked(e *entry, cause error) {
	b.fireLocked(e, stopped, withOutcome(task.Failure(cause)))
}

func withOutcome(outcome task.Outcome) func(*task.Task) {
	return func(t *task.Task) {
		t.Outcome, t.Ended = outcome, time.Now()
		t.Size += len(outcome.Answer)
	}
}

func (b *Bridge) turnOf(t *task.Task) task.Turn {
	return task.Turn{
		RunID: task.RunIDPrefix + strings.ToLower(t.Nonce), Conversation: t.Conversation,
		Trust: t.Trust, Agent: t.Agent, Timeout: b.options.Limits.TurnTimeout,
		// The hub's sender has seen the narration streamed, and the answer must add up to that.
		SkipNarration: t.Kind != task.HubTask,
	}
}

func (b *Bridge) runLocked(e *entry, rejoin bool) {
	ctx, cancel := context.WithCancelCause(b.ctx)
	t, ended := e.stored, make(chan struct{})
	e.stopWork, e.runEnded = cancel, ended
	b.goLocked(func() {
		defer close(ended)
		defer cancel(nil)
		limit := b.options.Limits.TurnTimeout
		stopTimer := awake.AfterFunc(limit, func() {
			late := fault.New(fault.Timeout, "the agent did not finish within %s", limit)
			b.fire(e, stopped, withOutcome(task.Failure(late)))
		})
		answer, err := b.run(ctx, e, t, rejoin)
		stopTimer()
		switch {
		case err == nil:
			b.fire(e, finished, withOutcome(task.Outcome{State: task.Completed, Answer: answer}))
		case b.ctx.Err() == nil: // on the way down the run is left to the gateway, and rejoined at the next start
			b.fire(e, finished, withOutcome(task.Failure(err)))
		}
	})
}

func (b *Bridge) run(ctx context.Context, e *entry, t *task.Task, rejoin bool) (string, error) {
	whole, err := backoff.Retry(ctx, func() (*task.Task, error) {
		whole, err := b.options.Store.Get(t.ID)
		if errors.Is(err, journal.ErrDamaged) {
			err = backoff.Permanent(err)
		}
		return &whole, err
	}, backoff.WithMaxElapsedTime(readPatience))
	if err != nil {
		return "", journalFault(err)
	}
	brief := sync.OnceValue(func() task.Briefing { return b.networks[t.Network].Brief(ctx, *whole) })
	turn := b.turnOf(t)
	turn.MayHaveStarted = rejoin
	turn.Prompt = func(recap *task.Recap) (string, []task.Image) {
		firstTurn := !b.Knows(task.ConversationKey(t.Conversation))
		return prompt.Build(*whole, brief(), firstTurn, recap), brief().Images
	}
	turn.OnText = func(delta string) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if e.decided.Phase == task.PhaseRunning {
			b.addTextLocked(e, delta)
		}
	}
	return b.agent.Run(ctx, turn)
}

// abortLocked ends a turn's run, first here and then on the gateway.
func (b *Bridge) abortLocked(e *entry) {
	t, runEnded := e.stored, e.runEnded
	if runEnded != nil {
		e.stopWork(t.Err())
	}
	b.goLocked(func() {
		if runEnded != nil {
			<-runEnded
		}
		if b.agent.Abort(b.ctx, b.turnOf(t)) == nil {
			b.fire(e, aborted, nil)
		}
	})
}

// watchAgent starts turns when the gateway is there, and fails those that wait too long for it.
func (b *Bridge) watchAgent() {
	for waited := time.Duration(0); b.ctx.Err() == nil; {
		up, changed := b.agent.Reachable()
		b.mu.Lock()
		b.agentUp = up
		b.countGatewayWaitLocked(waited)
		b.startTurnsLocked()
		b.mu.Unlock()
		var tick <-chan time.Time
		if !up {
			tick = time.After(gatewayTick)
		}
		select {
		case <-changed:
			waited = 0
		case <-tick:
			waited = gatewayTick // however long it took, so that a pause does not count
		case <-b.ctx.Done():
		}
	}
}

func (b *Bridge) countGatewayWaitLocked(waited time.Duration) {
	limit := b.options.Limits.TurnTimeout
	for _, e := range b.live {
		if b.agentUp || !isWaiting(e.decided) || b.isOrphanLocked(e.decided) {
			e.gatewayWait = 0
			continue
		}
		e.gatewayWait += waited
		if e.gatewayWait >= limit {
			b.stopLocked(e, fault.New(fault.Timeout, "the gateway was away for %s", limit))
		}
	}
}

// addTextLocked extends what has been written of a task's answer.
func (b *Bridge) addTextLocked(e *entry, delta string) {
	if e.stream.Len() == 0 {
		b.options.Observer.FirstText(*e.stored, time.Since(e.stored.Created))
	}
	e.stream.WriteString(delta)
	b.publishLocked(&change{task: e.stored, text: delta, isDelta: true})
	e.changed.broadcast()
}

// endStreamLocked adds the end that the stream held back, so that the deltas add up to the answer.
func (b *Bridge) endStreamLocked(e *entry, answer string) {
	rest, extends := strings.CutPrefix(answer, e.stream.String())
	if extends && rest != "" && e.stream.Len() > 0 {
		b.addTextLocked(e, rest)
	}
	if b.firstInLaneLocked(e.stored) != e {
		e.stream.Reset() // nobody is being shown it, and the answer may wait for days
	}
}

// GuestTurn returns the running guest turn that a key belongs to.
func (b *Bridge) GuestTurn(key string) (task.Task, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.guestKeys[key]
	if e == nil || b.isOrphanLocked(e.decided) {
		return task.Task{}, false
	}
	return *e.decided, true
}
