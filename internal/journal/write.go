package journal

import (
	"errors"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// appendFill packs the pages of buckets whose keys only grow.
	appendFill = 0.95
	unmapEvery = time.Second
)

// Write implements Store. Each write also removes some of what is past the retention, and an empty one all of that.
func (j *Journal) Write(batch Batch) error {
	err := guarded(func() error {
		return j.db.Update(func(tx *bolt.Tx) error {
			if err := apply(tx, batch); err != nil {
				return err
			}
			if len(batch.Tasks)+len(batch.Counts)+len(batch.States) == 0 {
				return j.tidy(tx)
			}
			return j.prune(tx, len(batch.Tasks)+pruneAhead)
		})
	})
	if time.Since(j.unmapped) >= unmapEvery {
		j.unmapPages()
		j.unmapped = time.Now()
	}
	return err
}

func apply(tx *bolt.Tx, batch Batch) (err error) {
	for _, t := range batch.Tasks {
		err = errors.Join(err, putTask(tx, t))
	}
	for counter, count := range batch.Counts {
		err = errors.Join(err, tx.Bucket(countsBucket).Put(append(dayKey(counter.Day), counter.Name...), number(uint64(count))))
	}
	for name, state := range batch.States {
		if state == nil {
			err = errors.Join(err, tx.Bucket(statesBucket).Delete([]byte(name)))
		} else {
			err = errors.Join(err, tx.Bucket(statesBucket).Put([]byte(name), seal(state[:len(state):len(state)])))
		}
	}
	return err
}

func putTask(tx *bolt.Tx, t task.Task) error {
	key, tasks, index, keys := idKey(t.ID), tx.Bucket(tasksBucket), tx.Bucket(indexBucket), tx.Bucket(keysBucket)
	tasks.FillPercent, index.FillPercent = appendFill, appendFill
	var errs []error
	earlier, err := readRecord(tx, t.ID)
	switch {
	case errors.Is(err, ErrNotFound):
		input, err := sealMessage(inputRecord(t.Input))
		errs = append(errs, err, putBody(tx, t.ID, inputKey, input), tx.Bucket(openBucket).Put(key, nil),
			tasks.SetSequence(max(tasks.Sequence(), uint64(t.ID))))
		if t.Key != "" {
			errs = append(errs, keys.Put([]byte(t.Key), key))
		}
	case earlier.Phase == task.PhaseDone:
		return nil
	case err == nil:
		errs = append(errs, index.Delete(indexKey(earlier.Kind, earlier.State, t.ID)))
	}
	if t.Answer != "" && earlier.Answer == "" {
		errs = append(errs, putBody(tx, t.ID, answerKey, seal(append(make([]byte, 0, len(t.Answer)+sumSize), t.Answer...))))
	}
	if t.Kind.IsTurn() && t.State == task.Completed && earlier.State != task.Completed {
		errs = append(errs, keys.Put([]byte(task.ConversationKey(t.Conversation)), key))
	}
	record, err := sealMessage(taskRecord(t))
	errs = append(errs, err, tasks.Put(key, record), index.Put(indexKey(t.Kind, t.State, t.ID), nil))
	if t.Phase == task.PhaseDone {
		errs = append(errs, tx.Bucket(openBucket).Delete(key), retire(tx, t.ID, len(record)+t.Size))
	}
	return errors.Join(errs...)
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
