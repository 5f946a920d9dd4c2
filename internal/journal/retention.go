package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/sideclaw/sideclaw/internal/task"
)

// pruneAhead is how many more tasks a commit may remove than it can add.
const pruneAhead = 256

// Retention bounds the tasks that are over. The oldest go first. A task that
// is not over is never removed.
type Retention struct {
	Age          time.Duration
	Tasks, Bytes uint64
}

// DefaultRetention is what a running sideclaw keeps.
var DefaultRetention = Retention{Age: 7 * 24 * time.Hour, Tasks: 100_000, Bytes: 512 << 20}

// totals counts the tasks that are over.
type totals struct{ tasks, bytes uint64 }

func readTotals(tx *bolt.Tx) totals {
	value := tx.Bucket(metaBucket).Get(totalsKey)
	if value == nil {
		return totals{}
	}
	return totals{binary.BigEndian.Uint64(value), binary.BigEndian.Uint64(value[8:])}
}

func (t totals) write(tx *bolt.Tx) error {
	return tx.Bucket(metaBucket).Put(totalsKey, append(number(t.tasks), number(t.bytes)...))
}

// retire queues a task for removal.
func retire(tx *bolt.Tx, id task.ID, size int) error {
	over, sum := tx.Bucket(overBucket), readTotals(tx)
	over.FillPercent = appendFill
	sum.tasks++
	sum.bytes += uint64(size)
	key := append(number(uint64(time.Now().UnixNano())), idKey(id)...)
	return errors.Join(over.Put(key, number(uint64(size))), sum.write(tx))
}

// prune removes at most limit tasks that are past the retention.
func (j *Journal) prune(tx *bolt.Tx, limit int) error {
	over, before := tx.Bucket(overBucket), readTotals(tx)
	sum := before
	oldest := uint64(time.Now().Add(-j.retention.Age).UnixNano())
	var expired [][]byte
	cursor := over.Cursor()
	for key, size := cursor.First(); key != nil && len(expired) < limit; key, size = cursor.Next() {
		if sum.tasks <= j.retention.Tasks && sum.bytes <= j.retention.Bytes && binary.BigEndian.Uint64(key) >= oldest {
			break
		}
		sum.tasks--
		sum.bytes -= binary.BigEndian.Uint64(size)
		expired = append(expired, key)
	}
	for _, key := range expired {
		if err := errors.Join(remove(tx, parseIDKey(key[8:])), over.Delete(key)); err != nil {
			return err
		}
	}
	if sum == before {
		return nil
	}
	return sum.write(tx)
}

func remove(tx *bolt.Tx, id task.ID) error {
	key := idKey(id)
	var errs []error
	// A record that cannot be read is removed too, or it would stop every commit.
	if t, err := readRecord(tx, id); err == nil {
		errs = append(errs, tx.Bucket(indexBucket).Delete(indexKey(t.Kind, t.State, id)))
		keys := tx.Bucket(keysBucket)
		for _, name := range []string{t.Key, task.ConversationKey(t.Conversation)} {
			if bytes.Equal(keys.Get([]byte(name)), key) {
				errs = append(errs, keys.Delete([]byte(name)))
			}
		}
	}
	return errors.Join(append(errs, tx.Bucket(tasksBucket).Delete(key), tx.Bucket(bodiesBucket).DeleteBucket(key))...)
}

// tidy does the removal that commits do not: all of an idle journal's expired
// tasks, and the counts of past days.
func (j *Journal) tidy(tx *bolt.Tx) error {
	counts, today := tx.Bucket(countsBucket), dayKey(time.Now())
	for key, _ := counts.Cursor().First(); key != nil && bytes.Compare(key, today) < 0; key, _ = counts.Cursor().First() {
		if err := counts.Delete(key); err != nil {
			return err
		}
	}
	return j.prune(tx, math.MaxInt)
}
