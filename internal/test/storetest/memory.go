// Package storetest holds what tests need around journal.Store: one in memory, a wrapper
// that fails or stalls on demand, and the contract that every implementation must pass.
package storetest

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

// Memory is a journal.Store that keeps everything for ever. Close does nothing, so a bridge can be restarted on it.
type Memory struct {
	mu       sync.Mutex
	lastID   task.ID
	previews map[task.ID]task.Task
	inputs   map[task.ID]task.Input
	answers  map[task.ID]string
	keys     map[string]task.ID
	// counts is by day, then by name.
	counts map[string]map[string]int
	states map[string][]byte
}

// NewMemory returns an empty store.
func NewMemory() *Memory {
	return &Memory{
		previews: map[task.ID]task.Task{},
		inputs:   map[task.ID]task.Input{},
		answers:  map[task.ID]string{},
		keys:     map[string]task.ID{},
		counts:   map[string]map[string]int{},
		states:   map[string][]byte{},
	}
}

func dayName(day time.Time) string { return day.UTC().Format(time.DateOnly) }

// Write implements journal.Store.
func (m *Memory) Write(batch journal.Batch) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, t := range batch.Tasks {
		m.putLocked(t)
	}
	for counter, count := range batch.Counts {
		day := dayName(counter.Day)
		if m.counts[day] == nil {
			m.counts[day] = map[string]int{}
		}
		m.counts[day][counter.Name] = count
	}
	for name, state := range batch.States {
		if state == nil {
			delete(m.states, name)
		} else {
			m.states[name] = bytes.Clone(state)
		}
	}
	return nil
}

func (m *Memory) putLocked(t task.Task) {
	earlier, known := m.previews[t.ID]
	if earlier.Phase == task.PhaseDone {
		return
	}
	if !known {
		m.lastID = max(m.lastID, t.ID)
		m.inputs[t.ID] = cloneInput(t.Input)
		if t.Key != "" {
			m.keys[t.Key] = t.ID
		}
	}
	if m.answers[t.ID] == "" {
		m.answers[t.ID] = t.Answer
	}
	if t.Kind.IsTurn() && t.State == task.Completed && earlier.State != task.Completed {
		m.keys[task.ConversationKey(t.Conversation)] = t.ID
	}
	t.Address = bytes.Clone(t.Address)
	m.previews[t.ID] = t.Preview()
}

func cloneInput(in task.Input) task.Input {
	in.Context, in.Files = slices.Clone(in.Context), slices.Clone(in.Files)
	return in
}

// LastID implements journal.Store.
func (m *Memory) LastID() task.ID {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lastID
}

// Get implements journal.Store.
func (m *Memory) Get(id task.ID) (task.Task, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t, known := m.previews[id]
	if !known {
		return t, journal.ErrNotFound
	}
	t.Input, t.Answer, t.Truncated = cloneInput(m.inputs[id]), m.answers[id], false
	return t, nil
}

// Lookup implements journal.Store.
func (m *Memory) Lookup(key string) (task.Task, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	id, known := m.keys[key]
	if !known {
		return task.Task{}, journal.ErrNotFound
	}
	return m.previews[id], nil
}

// List implements journal.Store.
func (m *Memory) List(q journal.Query) ([]task.Task, error) {
	tasks := m.matching(func(t task.Task) bool {
		return (len(q.Kinds) == 0 || slices.Contains(q.Kinds, t.Kind)) &&
			(len(q.States) == 0 || slices.Contains(q.States, t.State)) &&
			(q.Before == 0 || t.ID < q.Before)
	})
	slices.Reverse(tasks)
	return tasks[:min(len(tasks), q.Limit)], nil
}

// Unfinished implements journal.Store.
func (m *Memory) Unfinished() ([]task.Task, error) {
	return m.matching(func(t task.Task) bool { return t.Phase != task.PhaseDone }), nil
}

// matching returns previews, oldest first.
func (m *Memory) matching(wanted func(task.Task) bool) (tasks []task.Task) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(m.previews)) {
		if wanted(m.previews[id]) {
			tasks = append(tasks, m.previews[id])
		}
	}
	return tasks
}

// Counts implements journal.Store.
func (m *Memory) Counts(day time.Time) (map[string]int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts := map[string]int{}
	maps.Copy(counts, m.counts[dayName(day)])
	return counts, nil
}

// State implements journal.Store.
func (m *Memory) State(name string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	state, known := m.states[name]
	if !known {
		return nil, journal.ErrNotFound
	}
	return bytes.Clone(state), nil
}

// StateNames implements journal.Store.
func (m *Memory) StateNames(prefix string) (names []string, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(m.states)) {
		rest, found := strings.CutPrefix(name, prefix)
		if found {
			names = append(names, rest)
		}
	}
	return names, nil
}

// Close implements journal.Store.
func (m *Memory) Close() error { return nil }
