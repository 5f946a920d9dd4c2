package bridge

import (
	"context"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

// expiryTick is how often waiting turns are looked at while the gateway is away.
const expiryTick = time.Second

func (b *Bridge) enqueue(e *entry) {
	b.queue.add(e)
	b.dispatch()
}

// dispatch starts as many turns as there are slots.
func (b *Bridge) dispatch() {
	for b.agentUp && !b.draining {
		e := b.queue.take()
		if e == nil {
			return
		}
		if e.ending {
			b.queue.release(e)
			continue
		}
		ctx := b.markWorking(e)
		t, turn := e.task, b.turnOf(e)
		e.mayHaveStarted = true
		if t.GuestKey != "" {
			b.guestKeys[t.GuestKey] = e
		}
		b.workers.Go(func() { b.run(ctx, e, t, turn) })
	}
}

// markWorking shows a task as begun, and returns the context that Cancel ends.
func (b *Bridge) markWorking(e *entry) context.Context {
	ctx, cancel := context.WithCancelCause(b.ctx)
	e.cancel, e.task.State = cancel, task.Working
	if e.task.Started.IsZero() {
		e.task.Started = time.Now()
	}
	// Recovery asks the gateway what it has, so it does not depend on this write.
	b.Journal.WriteLater(journal.Update(e.task))
	b.publish(e)
	return ctx
}

func (b *Bridge) turnOf(e *entry) task.Turn {
	return task.Turn{
		RunID: task.RunIDPrefix + strings.ToLower(e.task.Nonce), Conversation: e.task.Conversation,
		Trust: e.task.Trust, MayHaveStarted: e.mayHaveStarted,
		// The hub's sender has seen the narration streamed, and the answer must add up to that.
		SkipNarration: e.task.Kind != task.HubTask,
	}
}

func (b *Bridge) run(ctx context.Context, e *entry, t task.Task, turn task.Turn) {
	late := fault.New(fault.Timeout, "the agent did not finish within %s", b.Limits.TurnTimeout)
	ctx, release := context.WithTimeoutCause(ctx, b.Limits.TurnTimeout, late)
	defer release()
	turn.Prompt = b.prompt(ctx, t)
	turn.OnText = func(delta string) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if !e.ending {
			b.addText(e, delta)
		}
	}
	answer, err := b.Agent.Run(ctx, turn)
	// On the way down the run is left to the gateway, and rejoined at the next start.
	left := err != nil && b.ctx.Err() != nil
	if err != nil && ctx.Err() != nil && !left {
		err = context.Cause(ctx)
		b.Agent.Abort(turn)
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	e.cancel(nil)
	b.queue.release(e)
	switch {
	case left:
	case err != nil:
		b.finish(e, task.Failure(err))
	default:
		b.finish(e, task.Outcome{State: task.Completed, Answer: answer})
	}
	b.dispatch()
}

// abandon ends a turn that holds no slot.
func (b *Bridge) abandon(e *entry, cause error) {
	if e.mayHaveStarted && !e.ending && b.ctx.Err() == nil {
		turn := b.turnOf(e)
		b.workers.Go(func() { b.Agent.Abort(turn) })
	}
	b.finish(e, task.Failure(cause))
}

// followAgent starts turns when the gateway is there, and fails those that wait too long for it.
func (b *Bridge) followAgent() {
	for b.ctx.Err() == nil {
		up, changed := b.Agent.Reachable()
		b.mu.Lock()
		if b.agentUp && !up {
			b.agentLeft = time.Now()
		}
		b.agentUp = up
		b.dispatch()
		var tick <-chan time.Time
		if !up {
			b.expire()
			tick = time.After(expiryTick)
		}
		b.mu.Unlock()
		select {
		case <-changed:
		case <-tick:
		case <-b.ctx.Done():
		}
	}
}

func (b *Bridge) expire() {
	limit := b.Limits.TurnTimeout
	if time.Since(b.agentLeft) < limit {
		return
	}
	for _, turns := range b.queue.conversations {
		for _, e := range turns {
			if e.cancel == nil && time.Since(e.waitingSince) >= limit {
				b.abandon(e, fault.New(fault.Timeout, "the gateway was away for %s", limit))
			}
		}
	}
}

// addText extends what has been written of a task's answer.
func (b *Bridge) addText(e *entry, delta string) {
	if e.stream.Len() == 0 {
		b.Observer.FirstText(e.task, time.Since(e.task.Created))
	}
	e.stream.WriteString(delta)
	b.notify(e, func(bool) Event { return Event{ID: e.task.ID, Delta: delta} })
	e.changed.fire()
}

// completeStream adds the end that the stream held back, so that the deltas add up to the answer.
func (b *Bridge) completeStream(e *entry) {
	if rest, extends := strings.CutPrefix(e.task.Answer, e.stream.String()); extends && rest != "" && e.stream.Len() > 0 {
		b.addText(e, rest)
	}
}

// GuestTurn returns the running guest turn that a key belongs to.
func (b *Bridge) GuestTurn(key string) (task.Task, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.guestKeys[key]; e != nil && !e.ending {
		return e.task, true
	}
	return task.Task{}, false
}
