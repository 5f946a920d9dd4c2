package journal

import (
	"encoding/binary"
	"errors"
	"time"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// removeAhead is how many more entries a write may take out of each queue than it can put in.
	removeAhead = 128
	// removePause separates the writes that remove a backlog.
	removePause = 50 * time.Millisecond
	unmapEvery  = time.Second
)

// Write implements Store. Each write also removes a little of what is past the retention.
func (j *Journal) Write(batch Batch) error {
	removed, limit := 0, 2*len(batch.Tasks)+removeAhead
	err := j.update(func(tx *txn) {
		tx.apply(batch)
		removed = tx.expire(j.retention, limit)
	})
	if err != nil && removed > 0 && !errors.Is(err, ErrDamaged) {
		err = j.update(func(tx *txn) { tx.apply(batch) }) // removal takes room too, and the disk may have none
	} else if err == nil && removed >= limit && j.removing.CompareAndSwap(false, true) {
		time.AfterFunc(removePause, func() {
			j.removing.Store(false)
			_ = j.Write(Batch{})
		})
	}
	return explain(j.file.Name(), err)
}

func (j *Journal) update(f func(tx *txn)) error {
	if err := j.verified(); err != nil {
		return err
	}
	return j.use(func(db *bolt.DB) error {
		return db.Update(func(update *bolt.Tx) error {
			if time.Since(j.unmapped) >= unmapEvery {
				j.unmapped = time.Now()
				unmapPages(update)
			}
			tx := &txn{Tx: update, now: time.Now()}
			if tx.bucket(totalsBucket) != nil { // else f lays out the file
				tx.totals = tx.readTotals()
			}
			f(tx)
			tx.put(totalsBucket, []byte(totalsBucket), tx.must(binary.Append(nil, binary.BigEndian, tx.totals)))
			return tx.err
		})
	})
}

func (tx *txn) apply(batch Batch) {
	for _, t := range batch.Tasks {
		tx.putTask(t)
	}
	for counter, count := range batch.Counts {
		tx.put(countsBucket, append(dayKey(counter.Day), counter.Name...), number(uint64(count)))
	}
	for name, state := range batch.States {
		if state == nil {
			tx.delete(statesBucket, []byte(name))
		} else {
			tx.put(statesBucket, []byte(name), state)
		}
	}
}

func (tx *txn) putTask(t task.Task) {
	earlier := tx.preview(t.ID)
	if earlier.Phase == task.PhaseDone {
		return
	}
	if earlier.ID == 0 {
		tx.putBody(t.ID, inputKey, tx.must(proto.Marshal(inputRecord(t.Input))))
	} else {
		tx.delete(listBucket, listKey(earlier.Kind, earlier.State, t.ID))
	}
	if t.Answer != "" && earlier.Answer == "" {
		tx.putBody(t.ID, answerKey, []byte(t.Answer))
	}
	tx.putRecord(t, earlier)
}

func (tx *txn) putBody(id task.ID, name string, data []byte) {
	bodies := tx.bucket(bodiesBucket)
	bodies.FillPercent = appendFill
	body, err := bodies.CreateBucketIfNotExists(idKey(id))
	if err == nil {
		err = body.Put([]byte(name), seal(nil, nil, data))
	}
	tx.fail(err)
}

// putRecord writes all of a task but its texts.
func (tx *txn) putRecord(t, earlier task.Task) {
	key, listed, record := idKey(t.ID), listKey(t.Kind, t.State, t.ID), tx.must(proto.Marshal(taskRecord(t)))
	tx.totals.LastID = max(tx.totals.LastID, t.ID)
	tx.put(listBucket, listed, nil)
	if t.Phase == task.PhaseDone {
		tx.delete(unfinishedBucket, key)
		tx.put(finishedBucket, key, record)
		tx.enqueue(taskQueue(t), key, len(record)+t.Size, listed)
	} else {
		tx.put(unfinishedBucket, key, record)
	}
	if t.Key != "" && (earlier.ID == 0 || t.Phase == task.PhaseDone) {
		tx.putKey(hashKey(t.Key), t)
	} else if t.Key == "" && earlier.Key != "" {
		tx.deleteKey(hashKey(earlier.Key))
	}
	if t.Kind.IsTurn() && t.State == task.Completed && earlier.State != task.Completed {
		tx.putKey(hashKey(task.ConversationKey(t.Conversation)), t)
	}
}

func (tx *txn) putKey(hash []byte, t task.Task) {
	tx.deleteKey(hash)
	key := &journalv1.Key{TaskId: uint64(t.ID), Fingerprint: t.Fingerprint, Delivery: string(t.Delivery)}
	key.Expiry = tx.enqueue(keyQueue(t), hash, 0, nil)
	tx.put(keysBucket, hash, tx.must(proto.Marshal(key)))
}

func (tx *txn) deleteKey(hash []byte) {
	var key journalv1.Key
	if tx.getMessage(keysBucket, hash, &key) {
		tx.remove(key.Expiry)
	}
}
