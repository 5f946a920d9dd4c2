package journal

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
)

// readStart reads from the startBuckets.
func readStart[T any](j *Journal, f func(tx *txn) T) (result T, err error) {
	err = j.use(func(db *bolt.DB) error {
		return db.View(func(view *bolt.Tx) error {
			tx := &txn{Tx: view}
			result = f(tx)
			return tx.err
		})
	})
	return result, explain(j.file.Name(), err)
}

// read reads from any bucket.
func read[T any](j *Journal, f func(tx *txn) T) (result T, err error) {
	if err := j.verified(); err != nil {
		return result, explain(j.file.Name(), err)
	}
	return readStart(j, f)
}

// preview returns a task with the id 0 if there is none.
func (tx *txn) preview(id task.ID) task.Task {
	var record journalv1.Record
	if !tx.getMessage(unfinishedBucket, idKey(id), &record) && !tx.getMessage(finishedBucket, idKey(id), &record) {
		return task.Task{}
	}
	return recordedTask(id, &record)
}

// LastID implements Store.
func (j *Journal) LastID() task.ID {
	totals, _ := readStart(j, (*txn).readTotals) // Open has verified them
	return totals.LastID
}

// Get implements Store.
func (j *Journal) Get(id task.ID) (task.Task, error) {
	return read(j, func(tx *txn) task.Task {
		t := tx.preview(id)
		if t.ID == 0 {
			tx.fail(ErrNotFound)
			return t
		}
		body, input := tx.bucket(bodiesBucket).Bucket(idKey(id)), &journalv1.Input{}
		tx.fail(proto.Unmarshal(tx.must(unseal(nil, nil, body.Get([]byte(inputKey)))), input))
		t.Input, t.Truncated = recordedInput(input), false
		if t.Answer != "" {
			t.Answer = string(tx.must(unseal(nil, nil, body.Get([]byte(answerKey)))))
		}
		return t
	})
}

// Lookup implements Store.
func (j *Journal) Lookup(key string) (task.Task, error) {
	return read(j, func(tx *txn) task.Task {
		var known journalv1.Key
		if !tx.getMessage(keysBucket, hashKey(key), &known) {
			tx.fail(ErrNotFound)
		}
		// The key alone will do if its task is gone or damaged.
		t := (&txn{Tx: tx.Tx}).preview(task.ID(known.TaskId))
		if t.ID == 0 {
			t = task.Task{ID: task.ID(known.TaskId), Fingerprint: known.Fingerprint, Delivery: task.Delivery(known.Delivery)}
		}
		return t
	})
}

// Unfinished implements Store.
func (j *Journal) Unfinished() ([]task.Task, error) { return readStart(j, (*txn).unfinished) }

func (tx *txn) unfinished() (tasks []task.Task) {
	for key, data := range tx.scan(unfinishedBucket, nil) {
		var record journalv1.Record
		tx.fail(proto.Unmarshal(data, &record))
		tasks = append(tasks, recordedTask(idOf(key), &record))
	}
	return tasks
}

// List implements Store. Its cost depends on the page, not on what is stored. A damaged task is listed as an error.
func (j *Journal) List(q Query) ([]task.Task, error) {
	return read(j, func(tx *txn) (tasks []task.Task) {
		var ids []task.ID
		for _, kind := range task.Kinds {
			for _, state := range task.States {
				if allows(q.Kinds, kind) && allows(q.States, state) {
					ids = tx.appendNewest(ids, listKey(kind, state, cmp.Or(q.Before, math.MaxUint64)), q.Limit)
				}
			}
		}
		slices.Sort(ids)
		for _, id := range slices.Backward(ids[max(0, len(ids)-q.Limit):]) {
			t := (&txn{Tx: tx.Tx}).preview(id) // with an error of its own
			if t.ID == 0 {
				t = task.Task{ID: id, Phase: task.PhaseDone, Outcome: damagedOutcome}
			}
			tasks = append(tasks, t)
		}
		return tasks
	})
}

var damagedOutcome = task.Outcome{
	State: task.Unknown, Reason: fault.JournalFailed,
	Error: "its record is damaged; with sideclaw stopped, run `sideclaw journal repair`",
}

func allows[T comparable](filter []T, value T) bool {
	return len(filter) == 0 || slices.Contains(filter, value)
}

// appendNewest adds the ids of up to limit list keys that precede end and share its kind and state.
func (tx *txn) appendNewest(ids []task.ID, end []byte, limit int) []task.ID {
	cursor := tx.bucket(listBucket).Cursor()
	key, _ := cursor.Seek(end)
	if key == nil {
		key, _ = cursor.Last()
	} else {
		key, _ = cursor.Prev()
	}
	for ; limit > 0 && bytes.HasPrefix(key, end[:len(end)-idSize]); key, _ = cursor.Prev() {
		ids = append(ids, idOf(key))
		limit--
	}
	return ids
}

// Counts implements Store.
func (j *Journal) Counts(day time.Time) (map[string]int, error) {
	return readStart(j, func(tx *txn) map[string]int {
		counts, prefix := map[string]int{}, dayKey(day)
		for key, count := range tx.scan(countsBucket, prefix) {
			counts[string(key[len(prefix):])] = int(binary.BigEndian.Uint64(count))
		}
		return counts
	})
}

// State implements Store.
func (j *Journal) State(name string) ([]byte, error) {
	return readStart(j, func(tx *txn) []byte {
		state := tx.get(statesBucket, []byte(name))
		if state == nil {
			tx.fail(ErrNotFound)
		}
		return bytes.Clone(state)
	})
}

// StateNames implements Store.
func (j *Journal) StateNames(prefix string) ([]string, error) {
	return readStart(j, func(tx *txn) (names []string) {
		for key := range tx.scan(statesBucket, []byte(prefix)) {
			names = append(names, string(key[len(prefix):]))
		}
		return names
	})
}
