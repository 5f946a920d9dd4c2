// Package fake has stand-ins for the parts of sideclaw around the one that a test is about.
package fake

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/task"
)

// Inbox is a task.Inbox that keeps what it is given, and runs nothing. The zero value is ready for use.
type Inbox struct {
	// Accepted holds the tasks that were no duplicates, and Canceled the ids given to Cancel.
	Accepted sandbox.Log[task.Task]
	Canceled sandbox.Log[task.ID]

	mu      sync.Mutex
	tasks   []task.Task
	states  map[string]proto.Message
	refusal error
}

// Refuse makes Accept fail with err, or work again if it is nil.
func (in *Inbox) Refuse(err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.refusal = err
}

// Update changes an accepted task, as running and delivering it would.
func (in *Inbox) Update(id task.ID, change func(*task.Task)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	change(&in.tasks[id-1])
}

// Accept implements task.Inbox.
func (in *Inbox) Accept(t task.Task) (task.Task, bool, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	at := slices.IndexFunc(in.tasks, func(earlier task.Task) bool { return t.Key != "" && earlier.Key == t.Key })
	if at >= 0 {
		return in.tasks[at], true, nil
	}
	if in.refusal != nil {
		return t, false, in.refusal
	}
	t.ID, t.Nonce, t.Created, t.Delivery = task.ID(len(in.tasks)+1), rand.Text(), time.Now(), task.Pending
	if t.State == "" {
		t.State = task.Queued
	}
	in.tasks = append(in.tasks, t)
	in.Accepted.Add(t)
	return t, false, nil
}

// Knows implements task.Inbox.
func (in *Inbox) Knows(key string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.ContainsFunc(in.tasks, func(t task.Task) bool {
		return t.Key == key || t.State == task.Completed && task.ConversationKey(t.Conversation) == key
	})
}

// Lane implements task.Inbox.
func (in *Inbox) Lane(network, lane string) (open []task.Summary) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, t := range in.tasks {
		if t.Network == network && t.Lane == lane && !t.IsOver() {
			open = append(open, task.Summary{ID: t.ID, Kind: t.Kind, State: t.State})
		}
	}
	return open
}

// Cancel implements task.Inbox.
func (in *Inbox) Cancel(id task.ID) func(context.Context) error {
	in.Canceled.Add(id)
	return in.Flush
}

// LoadState implements task.StateStore.
func (in *Inbox) LoadState(name string, state proto.Message) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if saved := in.states[name]; saved != nil {
		proto.Merge(state, saved)
	}
	return nil
}

// StateNames implements task.StateStore.
func (in *Inbox) StateNames(prefix string) (names []string, _ error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(in.states)) {
		if rest, found := strings.CutPrefix(name, prefix); found {
			names = append(names, rest)
		}
	}
	return names, nil
}

// SaveState implements task.StateStore.
func (in *Inbox) SaveState(name string, state proto.Message) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.states == nil {
		in.states = map[string]proto.Message{}
	}
	in.states[name] = proto.Clone(state)
	if state == nil {
		delete(in.states, name)
	}
}

// Flush implements task.StateStore.
func (*Inbox) Flush(context.Context) error { return nil }
