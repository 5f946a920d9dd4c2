package journal

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"

	"github.com/sideclaw/sideclaw/internal/task"
)

// Retention bounds what is kept. The oldest go first. A task that is not done is never removed.
type Retention struct {
	// Age is how long tasks and keys are kept.
	Age time.Duration
	// Tasks and Bytes bound the owner's tasks, the trusted senders' and the guests', each apart. Keys outlive them.
	Tasks, Bytes int64
	// RefusalKeys bounds the keys of turns that never ran. No other limit says how many of those can come.
	RefusalKeys int64
}

// DefaultRetention is what a running sideclaw keeps.
var DefaultRetention = Retention{Age: 7 * 24 * time.Hour, Tasks: 100_000, Bytes: 512 << 20, RefusalKeys: 1_000_000}

// The queues of expiryBucket. Nothing in one can push anything out of another.
const (
	ownerTasks byte = iota
	trustedTasks
	guestTasks
	lastingKeys
	refusalKeys
	queues
)

// queuePrefix is the length of a queue's number and a time.
const queuePrefix = 1 + 8

type totals struct {
	LastID task.ID
	Queues [queues]struct{ Entries, Bytes int64 }
}

func (tx *txn) readTotals() (t totals) {
	_, err := binary.Decode(tx.get(totalsBucket, []byte(totalsBucket)), binary.BigEndian, &t)
	tx.fail(err)
	return t
}

func taskQueue(t task.Task) byte {
	switch {
	case t.Trust == task.Owner || t.Trust == "" && !t.Kind.IsTurn():
		return ownerTasks
	case t.Trust == task.Trusted:
		return trustedTasks
	}
	return guestTasks
}

func keyQueue(t task.Task) byte {
	if t.IsRefusal() {
		return refusalKeys
	}
	return lastingKeys
}

// enqueue has a task or a key removed in its turn, and returns its entry's key.
func (tx *txn) enqueue(queue byte, name []byte, size int, listed []byte) []byte {
	entry := slices.Concat([]byte{queue}, number(uint64(tx.now.UnixNano())), name)
	tx.put(expiryBucket, entry, append(number(uint64(size)), listed...))
	tx.totals.Queues[queue].Entries++
	tx.totals.Queues[queue].Bytes += int64(size)
	return entry
}

// remove removes an entry of a queue with its task or key. It does not read the task, which may be damaged.
func (tx *txn) remove(entry []byte) {
	queue, name, data := entry[0], entry[queuePrefix:], tx.get(expiryBucket, entry)
	tx.totals.Queues[queue].Entries--
	tx.totals.Queues[queue].Bytes -= int64(binary.BigEndian.Uint64(data))
	tx.delete(expiryBucket, entry)
	if queue >= lastingKeys {
		tx.delete(keysBucket, name)
		return
	}
	tx.delete(listBucket, data[8:])
	tx.delete(finishedBucket, name)
	tx.fail(tx.bucket(bodiesBucket).DeleteBucket(name))
}

// expire removes up to limit entries from each queue, and as many old counts. It returns how many it removed.
func (tx *txn) expire(r Retention, limit int) (removed int) {
	// first returns the first key with a prefix, or nil.
	first := func(bucket string, prefix []byte) []byte {
		for key := range tx.scan(bucket, prefix) {
			return key
		}
		return nil
	}
	oldest, yesterday := tx.now.Add(-r.Age).UnixNano(), dayKey(tx.now.AddDate(0, 0, -1))
	for queue := range queues {
		for range limit {
			held, entry := tx.totals.Queues[queue], first(expiryBucket, []byte{queue})
			isFull := queue < lastingKeys && (held.Entries > r.Tasks || held.Bytes > r.Bytes) ||
				queue == refusalKeys && held.Entries > r.RefusalKeys
			if entry == nil || !isFull && int64(binary.BigEndian.Uint64(entry[1:])) >= oldest {
				break
			}
			tx.remove(entry)
			removed++
		}
	}
	for range limit {
		key := first(countsBucket, nil)
		if key == nil || bytes.Compare(key, yesterday) >= 0 {
			break
		}
		tx.delete(countsBucket, key)
		removed++
	}
	return removed
}
