package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/task"
)

func (j *Journal) view(f func(tx *bolt.Tx) error) error {
	return guarded(func() error { return j.db.View(f) })
}

// Get returns a task with its whole texts.
func (j *Journal) Get(id task.ID) (t task.Task, err error) {
	err = j.view(func(tx *bolt.Tx) error {
		t, err = readWhole(tx, id)
		return err
	})
	return t, err
}

// Lookup returns a preview of the task that a key points at.
func (j *Journal) Lookup(key string) (t task.Task, err error) {
	err = j.view(func(tx *bolt.Tx) error {
		id := tx.Bucket(keysBucket).Get([]byte(key))
		if id == nil {
			return ErrNotFound
		}
		t, err = readRecord(tx, parseIDKey(id))
		return err
	})
	return t, err
}

// Unfinished returns the tasks that are not done, oldest first.
func (j *Journal) Unfinished() (tasks []task.Task, err error) {
	err = j.view(func(tx *bolt.Tx) error {
		return tx.Bucket(openBucket).ForEach(func(key, _ []byte) error {
			t, err := readRecord(tx, parseIDKey(key))
			tasks = append(tasks, t)
			return err
		})
	})
	if err != nil {
		return nil, explain(j.db.Path(), err)
	}
	return tasks, nil
}

// List returns previews, newest first. Its cost depends on the page, not on what is stored.
func (j *Journal) List(q Query) (tasks []task.Task, err error) {
	if q.Before == 0 {
		q.Before = math.MaxUint64
	}
	err = j.view(func(tx *bolt.Tx) error {
		var ids []task.ID
		for _, kind := range task.Kinds {
			for _, state := range task.States {
				if allows(q.Kinds, kind) && allows(q.States, state) {
					ids = appendNewest(ids, tx, indexKey(kind, state, q.Before), q.Limit)
				}
			}
		}
		slices.Sort(ids)
		for _, id := range slices.Backward(ids[max(0, len(ids)-q.Limit):]) {
			t, err := readRecord(tx, id)
			if errors.Is(err, ErrNotFound) {
				continue // it was damaged, so its removal could not find this entry
			} else if err != nil {
				return err
			}
			tasks = append(tasks, t)
		}
		return nil
	})
	return tasks, err
}

func allows[T comparable](filter []T, value T) bool {
	return len(filter) == 0 || slices.Contains(filter, value)
}

// appendNewest adds the ids of up to limit index keys that precede end and share its kind and state.
func appendNewest(ids []task.ID, tx *bolt.Tx, end []byte, limit int) []task.ID {
	prefix, cursor := end[:len(end)-8], tx.Bucket(indexBucket).Cursor()
	key, _ := cursor.Seek(end)
	if key == nil {
		key, _ = cursor.Last()
	} else {
		key, _ = cursor.Prev()
	}
	for ; limit > 0 && bytes.HasPrefix(key, prefix); key, _ = cursor.Prev() {
		ids = append(ids, parseIDKey(key[len(prefix):]))
		limit--
	}
	return ids
}

// Counts returns a day's counts by name.
func (j *Journal) Counts(day time.Time) (map[string]int, error) {
	counts := map[string]int{}
	return counts, j.scan(countsBucket, dayKey(day), func(name string, value []byte) error {
		counts[name] = int(binary.BigEndian.Uint64(value))
		return nil
	})
}

// State implements Store.
func (j *Journal) State(name string) (state []byte, err error) {
	err = j.view(func(tx *bolt.Tx) error {
		value := tx.Bucket(statesBucket).Get([]byte(name))
		if value == nil {
			return ErrNotFound
		}
		state, err = unseal(bytes.Clone(value))
		return err
	})
	return state, err
}

// StateNames returns the rest of every state's name that starts with prefix.
func (j *Journal) StateNames(prefix string) (names []string, err error) {
	err = j.scan(statesBucket, []byte(prefix), func(name string, _ []byte) error {
		names = append(names, name)
		return nil
	})
	return names, err
}

func (j *Journal) scan(bucket, prefix []byte, visit func(rest string, value []byte) error) error {
	return j.view(func(tx *bolt.Tx) error {
		cursor := tx.Bucket(bucket).Cursor()
		for key, value := cursor.Seek(prefix); key != nil && bytes.HasPrefix(key, prefix); key, value = cursor.Next() {
			if err := visit(strings.TrimPrefix(string(key), string(prefix)), value); err != nil {
				return err
			}
		}
		return nil
	})
}

func readRecord(tx *bolt.Tx, id task.ID) (task.Task, error) {
	value := tx.Bucket(tasksBucket).Get(idKey(id))
	if value == nil {
		return task.Task{}, ErrNotFound
	}
	var record journalv1.Record
	if err := unsealMessage(value, &record); err != nil {
		return task.Task{}, fmt.Errorf("task %s: %w", id, err)
	}
	return recordedTask(id, &record), nil
}

func readWhole(tx *bolt.Tx, id task.ID) (task.Task, error) {
	t, err := readRecord(tx, id)
	if err != nil {
		return t, err
	}
	body := tx.Bucket(bodiesBucket).Bucket(idKey(id))
	var input journalv1.Input
	err = unsealMessage(body.Get(inputKey), &input)
	t.Input, t.Truncated = recordedInput(&input), false
	if value := body.Get(answerKey); err == nil && value != nil {
		value, err = unseal(value)
		t.Answer = string(value)
	}
	if err != nil {
		return task.Task{}, fmt.Errorf("task %s: %w", id, err)
	}
	return t, nil
}
