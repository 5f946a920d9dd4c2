// Package bridge is the life of a task: accept, queue, run, deliver. It knows no protocol.
//
// Every change of a task is decided in machine.go, written by writer.go, and only then acted on.
// One mutex guards all state, and nothing blocks under it.
package bridge

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/sideclaw/sideclaw/internal/bridge/limits"
	"github.com/sideclaw/sideclaw/internal/bridge/scheduler"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

// Agent runs turns.
type Agent interface {
	// Reachable reports whether a turn can start. The channel is closed when that changes. It never blocks.
	Reachable() (bool, <-chan struct{})
	// AgentFor names the OpenClaw agent that serves a trust level now. It never blocks.
	AgentFor(trust task.Trust) string
	// Run returns the whole answer, "" for silence. When ctx ends it leaves the run alone.
	Run(ctx context.Context, turn task.Turn) (string, error)
	// Abort stops a run: now if it can, else when the gateway is back. Unless it fails, a restart does not undo it.
	Abort(ctx context.Context, turn task.Turn) error
}

// Observer is told of what metrics count. It must not block.
type Observer interface {
	Finished(t task.Task)
	Delivered(t task.Task)
	FirstText(t task.Task, sinceAccepted time.Duration)
}

// Options is what a Bridge is made of.
type Options struct {
	Store    journal.Store
	Limits   config.Limits
	Observer Observer
	Log      *slog.Logger
	// LogText adds the start of messages and answers to the log.
	LogText bool
}

// Bridge carries tasks between the connectors and the agent.
type Bridge struct {
	options Options
	agent   Agent
	// networks is by name. The map does not change after Start.
	networks map[string]*network
	// ctx ends at Stop, and with it the workers.
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	// ended is closed when the last outcome has been announced.
	ended chan struct{}

	// keyMu makes the search for a key and the acceptance of its task one step. It is taken before mu.
	keyMu sync.Mutex

	mu     sync.Mutex
	lastID task.ID
	// live holds every task that is not done on disk. keys and guestKeys index it.
	live      map[task.ID]*entry
	keys      map[string]*entry
	guestKeys map[string]*entry
	lanes     map[laneKey][]*entry
	scheduler *scheduler.Scheduler
	limiter   *limits.Limiter
	watchers  map[*watcher]struct{}
	writer    writer
	agentUp   bool
	draining  bool
}

// entry is a live task. The values that it points at are never changed, so they can be shared.
type entry struct {
	// decided is the task after its latest transition. Only the machine goes by it.
	decided *task.Task
	// stored is a preview of the task as it is on disk, or nil before its first write. Everyone else goes by it.
	stored *task.Task
	// unwritten are the transitions from stored to decided.
	unwritten []transition
	// stopWork ends the task's run, delegation or try at delivery, and waits for none of them.
	stopWork context.CancelCauseFunc
	// runEnded is closed when the task's run has returned. It is nil if this process began none.
	runEnded chan struct{}
	// delegator is set for a delegation.
	delegator Delegator
	// stream is as much of the answer as the agent has written.
	stream strings.Builder
	// lastState is what watchers were last given.
	lastState *change
	// gatewayWait is how long the turn has waited for a gateway that is away.
	gatewayWait time.Duration
	changed     signal
}

// signal wakes everyone who waits for a change of state under Bridge.mu.
type signal struct{ ch chan struct{} }

func (s *signal) wait() <-chan struct{} {
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) broadcast() {
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

// New returns a bridge that does nothing until Start.
func New(options Options) *Bridge {
	b := &Bridge{
		options:   options,
		networks:  map[string]*network{},
		ended:     make(chan struct{}),
		lastID:    options.Store.LastID(),
		live:      map[task.ID]*entry{},
		keys:      map[string]*entry{},
		guestKeys: map[string]*entry{},
		lanes:     map[laneKey][]*entry{},
		watchers:  map[*watcher]struct{}{},
		writer:    newWriter(),
	}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	return b
}

// goLocked starts a worker, unless the bridge has stopped. The next start then takes up what it would have done.
func (b *Bridge) goLocked(work func()) {
	if b.ctx.Err() == nil {
		b.workers.Go(work)
	}
}
