// Package bridge is the life of a task: accept, queue, run, deliver. It knows no protocol.
//
// Every step that matters is on disk before the next begins. One mutex guards
// all state; nothing blocks under it, and the journal calls back in write order.
package bridge

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

// Agent runs turns.
type Agent interface {
	// Reachable reports whether a turn can start. The channel is closed when that changes.
	Reachable() (bool, <-chan struct{})
	// Run returns the whole answer, "" for silence. When ctx ends it leaves the run alone.
	Run(ctx context.Context, turn task.Turn) (string, error)
	// Abort stops a run: now if it can, else when the gateway is back.
	Abort(turn task.Turn)
}

// Observer is told of what metrics count. It must not block.
type Observer interface {
	Finished(t task.Task)
	Delivered(t task.Task)
	FirstText(t task.Task, sinceAccepted time.Duration)
}

// Options is what a Bridge is made of.
type Options struct {
	Journal  *journal.Journal
	Agent    Agent
	Limits   config.Limits
	Observer Observer
	Log      *slog.Logger
	// LogText adds the start of messages and answers to the log.
	LogText bool
}

// Bridge carries tasks between the networks and the agent.
type Bridge struct {
	Options
	// ctx ends when the bridge closes.
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	// closed is closed when the last outcome has been announced.
	closed chan struct{}

	mu       sync.Mutex
	networks map[string]task.Network
	lastID   task.ID
	// live holds every task that is not over on disk; the other two maps index it.
	live      map[task.ID]*entry
	keys      map[string]*entry
	guestKeys map[string]*entry
	lanes     map[laneName][]*entry
	queue     queue
	ledger    ledger
	watchers  map[*watcher]struct{}
	agentUp   bool
	agentLeft time.Time
	draining  bool
	// stranded counts the unfinished tasks of networks that are not configured.
	stranded int
}

// entry is a live task.
type entry struct {
	task task.Task
	// admitted says that the first write has ended, and recorded that it worked.
	admitted, recorded bool
	// ending says that an outcome is on its way to disk. The first one wins.
	ending bool
	// mayHaveStarted says that the gateway may have this run.
	mayHaveStarted bool
	// markedOnly says that InDoubt is set ahead of a send that has not happened.
	markedOnly bool
	// withdrawn says that the delivery was canceled.
	withdrawn, overOnDisk bool
	// waitingSince starts the wait for an absent gateway.
	waitingSince time.Time
	cancel       context.CancelCauseFunc
	stream       strings.Builder
	// charged is the size that the ledger holds against these accounts.
	charged  int
	accounts []string
	changed  signal
}

// signal wakes everyone who waits for a change of state under Bridge.mu.
type signal struct{ ch chan struct{} }

func (s *signal) wait() <-chan struct{} {
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) fire() {
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

// New returns a bridge that does nothing until Start.
func New(options Options) *Bridge {
	b := &Bridge{
		Options:   options,
		closed:    make(chan struct{}),
		networks:  map[string]task.Network{},
		lastID:    options.Journal.LastID(),
		live:      map[task.ID]*entry{},
		keys:      map[string]*entry{},
		guestKeys: map[string]*entry{},
		lanes:     map[laneName][]*entry{},
		queue:     newQueue(options.Limits.ConcurrentTurns),
		ledger:    newLedger(options.Limits),
		watchers:  map[*watcher]struct{}{},
	}
	b.ctx, b.stop = context.WithCancel(context.Background())
	return b
}

// Attach names a network. Call it before Start.
func (b *Bridge) Attach(name string, network task.Network) { b.networks[name] = network }
