package journal

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/task"
)

// The buckets of format 1 that are read. Their checksums cover only the value, and counts have none.
const (
	oldTasksBucket  = "tasks"  // id → Record
	oldOverBucket   = "over"   // when the task was over, id → size
	oldCountsBucket = "counts" // day, name → count
	oldStatesBucket = "states" // name → a connector's message
	// migrateStep is how many tasks one transaction moves. The next reuses the pages that it frees.
	migrateStep = 1000
)

// format1Buckets begins with those that go in the first step, which makes room for the others.
var format1Buckets = []string{
	"index", "open", "keys", oldCountsBucket, oldStatesBucket, oldTasksBucket, oldOverBucket, metaBucket, bodiesBucket,
}

// migrate lays out a new file, or moves the records of format 1 into the present layout. The texts stay where they are.
// Each step is one transaction, so after a crash or a full disk the next start goes on from there.
func (j *Journal) migrate() error {
	overAt, begun := map[task.ID]int64{}, map[string]bool{}
	hasMore := false
	err := j.update(func(tx *txn) {
		if j.file.format < Format {
			tx.layOut()
		}
		hasMore = tx.bucket(oldTasksBucket) != nil
		if !hasMore {
			return
		}
		tx.fail(tx.bucket(oldOverBucket).ForEach(func(key, _ []byte) error {
			overAt[idOf(key)] = int64(binary.BigEndian.Uint64(key))
			return nil
		}))
		for _, t := range tx.unfinished() {
			begun[t.Conversation] = begun[t.Conversation] || t.Kind.IsTurn() && !t.State.IsOutcome()
		}
	})
	if hasMore {
		defer debug.FreeOSMemory()
	}
	for err == nil && hasMore {
		err = j.update(func(tx *txn) { hasMore = tx.moveTasks(overAt, begun) })
	}
	if err != nil && j.file.format != 0 {
		return fmt.Errorf("its upgrade to format %d stopped, and goes on at the next start: %w", Format, err)
	}
	return err
}

func (tx *txn) layOut() {
	for _, name := range allBuckets {
		_, err := tx.CreateBucketIfNotExists([]byte(name))
		tx.fail(err)
	}
	tx.fail(tx.bucket(metaBucket).Put([]byte("format"), []byte(strconv.Itoa(Format))))
	if tx.bucket(oldTasksBucket) == nil {
		return
	}
	tx.totals.LastID = task.ID(tx.bucket(oldTasksBucket).Sequence())
	tx.fail(tx.bucket(oldCountsBucket).ForEach(func(key, count []byte) error {
		tx.put(countsBucket, key, count)
		return nil
	}))
	tx.fail(tx.bucket(oldStatesBucket).ForEach(func(name, value []byte) error {
		tx.put(statesBucket, name, tx.must(unseal(nil, nil, value)))
		return nil
	}))
	for _, name := range format1Buckets[:5] {
		tx.fail(tx.DeleteBucket([]byte(name)))
	}
}

// moveTasks moves the oldest tasks. Their keys and their conversations' marks follow from their records.
func (tx *txn) moveTasks(overAt map[task.ID]int64, begun map[string]bool) (hasMore bool) {
	old, now := tx.bucket(oldTasksBucket), tx.now.UnixNano()
	for range migrateStep {
		key, value := old.Cursor().First()
		if key == nil {
			tx.fail(cmp.Or(tx.DeleteBucket([]byte(oldTasksBucket)), tx.DeleteBucket([]byte(oldOverBucket))))
			unmapPages(tx.Tx)
			return false
		}
		var record journalv1.Record
		tx.fail(proto.Unmarshal(tx.must(unseal(nil, nil, value)), &record))
		t, body := upgrade(idOf(key), &record, begun), tx.bucket(bodiesBucket).Bucket(key)
		t.Size = len(body.Get([]byte(inputKey))) + len(body.Get([]byte(answerKey)))
		tx.now = time.Unix(0, min(now, max(record.Ended, cmp.Or(overAt[t.ID], now))))
		tx.putRecord(t, task.Task{})
		tx.fail(old.Delete(key))
	}
	return true
}

// upgrade reads a record of format 1. Records must come oldest first; begun has the conversations with a turn under way.
func upgrade(id task.ID, r *journalv1.Record, begun map[string]bool) task.Task {
	t := recordedTask(id, r)
	t.Address, _ = proto.Marshal(&journalv1.RelayAddress{FlowId: r.FlowId, Synthesis: r.Synthesis, After: r.After})
	if !t.Kind.IsTurn() {
		t.RequestID = strings.TrimPrefix(t.Key, r.Kind+":")
	}
	switch {
	case t.IsOver():
		t.Phase = task.PhaseDone
	case t.State.IsOutcome() && r.InDoubt:
		t.Phase = task.PhaseInDoubt
	case t.State.IsOutcome():
		t.Phase = task.PhaseReady
	case t.Kind == task.Delegation:
		t.Phase = task.PhaseDelegating
	case t.State == task.Working:
		t.Phase, begun[t.Conversation] = task.PhaseRunning, true
	case !begun[t.Conversation]: // format 1 wrote "working" late, so the gateway may have this turn
		t.Phase, begun[t.Conversation] = task.PhaseInterrupted, true
	default:
		t.Phase = task.PhaseQueued
	}
	return t
}
