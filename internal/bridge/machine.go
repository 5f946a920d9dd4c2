package bridge

import (
	"github.com/sideclaw/sideclaw/internal/task"
)

// event is something that happens to a task.
type event string

const (
	// accepted is the arrival of a turn, and answered that of a post or of a turn that is refused.
	accepted  event = "accepted"
	answered  event = "answered"
	delegated event = "delegated"
	started   event = "started"
	// finished is the end of a run or a delegation by itself.
	finished event = "finished"
	// stopped is a cancel, a timeout, or any other reason not to let a turn or a delegation finish.
	stopped event = "stopped"
	aborted event = "aborted"
	// tried is the start of a try at delivery. The three after it are the ways in which one can end.
	tried       event = "tried"
	settled     event = "settled"
	notSent     event = "not_sent"
	unconfirmed event = "unconfirmed"
	// givenUp ends a task without another try: it was withdrawn, is no longer allowed, or has waited too long.
	givenUp   event = "given_up"
	restarted event = "restarted"
)

// transitions is the state machine. An event that a phase does not list changes nothing there,
// which is why the first outcome wins. docs/architecture.md has it as a diagram.
var transitions = map[task.Phase]map[event]task.Phase{
	task.PhaseNew:         {accepted: task.PhaseQueued, answered: task.PhaseReady, delegated: task.PhaseDelegating},
	task.PhaseQueued:      {started: task.PhaseRunning, stopped: task.PhaseReady},
	task.PhaseRunning:     {finished: task.PhaseReady, stopped: task.PhaseStopping, restarted: task.PhaseInterrupted},
	task.PhaseInterrupted: {started: task.PhaseRunning, stopped: task.PhaseStopping},
	task.PhaseStopping:    {aborted: task.PhaseReady, restarted: task.PhaseStopping},
	task.PhaseDelegating:  {finished: task.PhaseDone, stopped: task.PhaseDone, restarted: task.PhaseDone},
	task.PhaseReady:       {tried: task.PhaseSending, givenUp: task.PhaseDone},
	task.PhaseSending: {
		settled: task.PhaseDone, notSent: task.PhaseReady, unconfirmed: task.PhaseInDoubt,
		givenUp: task.PhaseDone, restarted: task.PhaseInDoubt,
	},
	task.PhaseInDoubt: {
		settled: task.PhaseDone, notSent: task.PhaseInDoubt, unconfirmed: task.PhaseInDoubt, givenUp: task.PhaseDone,
	},
}

// transition is one step of a task through the table.
type transition struct {
	from, to task.Phase
	event    event
}

func (b *Bridge) fire(e *entry, ev event, change func(*task.Task)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fireLocked(e, ev, change)
}

// fireLocked applies an event to a task, with the change that comes with it, if its phase takes that event.
// Nothing of it is seen outside until it is on disk. Several transitions may share one write.
func (b *Bridge) fireLocked(e *entry, ev event, change func(*task.Task)) {
	b.moveLocked(e, ev, change)
	b.startTurnsLocked()
}

// moveLocked is fireLocked for the code that is itself giving out the slots.
func (b *Bridge) moveLocked(e *entry, ev event, change func(*task.Task)) {
	from := e.decided.Phase
	to, listed := transitions[from][ev]
	if !listed {
		return
	}
	e.unwritten = append(e.unwritten, transition{from, to, ev})
	b.amendLocked(e, func(t *task.Task) {
		if change != nil {
			change(t)
		}
		t.Phase = to
	})
	b.scheduleLocked(e)
	if to == task.PhaseReady && from != task.PhaseSending {
		b.tryAtOnceLocked(e)
	}
}

// amendLocked changes what a task holds, and has that written. Only moveLocked changes the phase.
func (b *Bridge) amendLocked(e *entry, change func(*task.Task)) {
	next := *e.decided
	change(&next)
	b.limiter.Remove(e.decided)
	b.limiter.Add(&next)
	e.decided = &next
	b.writer.tasks[next.ID] = e
	b.writer.wakeUp()
}

// storedLocked makes a write known, and starts what its transitions call for.
func (b *Bridge) storedLocked(w *taskWrite) {
	e, before, now := w.entry, w.entry.stored, new(w.task.Preview())
	e.stored, e.unwritten = now, e.unwritten[len(w.transitions):]
	if e.decided == w.task {
		// From here on the whole texts are on disk only.
		e.decided, e.unwritten = now, nil
		delete(b.writer.tasks, now.ID)
	}
	if now.State.IsOutcome() && (before == nil || !before.State.IsOutcome()) {
		w.hasNewOutcome = true
		b.endStreamLocked(e, w.task.Answer)
		b.options.Observer.Finished(*now)
	}
	if isNews(before, now) {
		b.publishLocked(e.presentState())
	}
	for _, step := range w.transitions {
		b.actLocked(e, step)
	}
	e.changed.broadcast()
}

// actLocked starts the work of the phase that a transition has led to.
// Delivery is not here: each lane's worker follows its first task's phase.
func (b *Bridge) actLocked(e *entry, step transition) {
	if step.to != e.decided.Phase {
		return // it has moved on
	}
	switch step.to {
	case task.PhaseRunning:
		b.runLocked(e, step.from == task.PhaseInterrupted)
	case task.PhaseStopping:
		b.abortLocked(e)
	case task.PhaseDelegating:
		b.delegateLocked(e)
	case task.PhaseDone:
		b.forgetLocked(e)
	}
}

func (b *Bridge) forgetLocked(e *entry) {
	if e.stopWork != nil {
		e.stopWork(e.stored.Err())
	}
	delete(b.live, e.stored.ID)
	if b.keys[e.stored.Key] == e {
		delete(b.keys, e.stored.Key)
	}
	b.options.Observer.Delivered(*e.stored)
}
