package journal

import (
	"errors"
	"time"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"github.com/sideclaw/sideclaw/internal/task"
)

// appendFill packs the pages of buckets whose keys only grow.
const appendFill = 0.95

// Add records a new task with its input and its key.
func Add(t task.Task) Change {
	return func(tx *bolt.Tx) error {
		tasks := tx.Bucket(tasksBucket)
		input, err := sealMessage(inputRecord(t.Input))
		err = errors.Join(err,
			tasks.SetSequence(max(tasks.Sequence(), uint64(t.ID))),
			tx.Bucket(openBucket).Put(idKey(t.ID), nil),
			putBody(tx, t.ID, inputKey, input),
		)
		if err == nil && t.Key != "" {
			err = Mark(t.Key, t.ID)(tx)
		}
		return errors.Join(err, Finish(t)(tx))
	}
}

// Finish is Update that also records the task's answer.
func Finish(t task.Task) Change {
	return func(tx *bolt.Tx) error {
		if t.Answer != "" {
			if err := putBody(tx, t.ID, answerKey, seal(append(make([]byte, 0, len(t.Answer)+sumSize), t.Answer...))); err != nil {
				return err
			}
		}
		return Update(t)(tx)
	}
}

// Update records a task's state. Once the task is over, retention may remove it.
func Update(t task.Task) Change {
	return func(tx *bolt.Tx) error {
		key, tasks, index := idKey(t.ID), tx.Bucket(tasksBucket), tx.Bucket(indexBucket)
		open := tx.Bucket(openBucket)
		if found, _ := open.Cursor().Seek(key); string(found) != string(key) {
			return nil // over already, or removed: its record is final
		}
		tasks.FillPercent, index.FillPercent = appendFill, appendFill
		record, err := sealMessage(taskRecord(t))
		err = errors.Join(err,
			unindex(tx, t.ID),
			tasks.Put(key, record),
			index.Put(indexKey(t.Kind, t.State, t.ID), nil),
		)
		if err != nil || !t.IsOver() {
			return err
		}
		return errors.Join(open.Delete(key), retire(tx, t.ID, len(record)+t.Input.Size()+len(t.Answer)))
	}
}

// unindex removes the index entry of a task's recorded state, if it has one that can be read.
func unindex(tx *bolt.Tx, id task.ID) error {
	if recorded, err := readRecord(tx, id); err == nil {
		return tx.Bucket(indexBucket).Delete(indexKey(recorded.Kind, recorded.State, id))
	}
	return nil
}

// Mark points a key at a task. The key lasts as long as that task is kept,
// provided that it is the task's Key or its conversation's ConversationKey.
func Mark(key string, id task.ID) Change {
	return func(tx *bolt.Tx) error { return tx.Bucket(keysBucket).Put([]byte(key), idKey(id)) }
}

// ConversationKey is the key that says a conversation has had a turn.
func ConversationKey(conversation string) string { return "conversation:" + conversation }

// SetCount records one of a day's counts.
func SetCount(day time.Time, name string, count int) Change {
	return func(tx *bolt.Tx) error {
		return tx.Bucket(countsBucket).Put(append(dayKey(day), name...), number(uint64(count)))
	}
}

// SaveState records a connector's message under a name. A crash may lose the
// last moment's states, but never keeps one without the tasks accepted before it.
func (j *Journal) SaveState(name string, state proto.Message) {
	value, err := sealMessage(state)
	j.WriteLater(func(tx *bolt.Tx) error { return errors.Join(err, tx.Bucket(statesBucket).Put([]byte(name), value)) })
}

// DeleteState removes what SaveState recorded under a name.
func DeleteState(name string) Change {
	return func(tx *bolt.Tx) error { return tx.Bucket(statesBucket).Delete([]byte(name)) }
}

// putBody uses a bucket for each task, so that a large text is not rewritten
// whenever a neighbour on its page changes.
func putBody(tx *bolt.Tx, id task.ID, name, value []byte) error {
	bodies := tx.Bucket(bodiesBucket)
	bodies.FillPercent = appendFill
	body, err := bodies.CreateBucketIfNotExists(idKey(id))
	if err != nil {
		return err
	}
	return body.Put(name, value)
}
