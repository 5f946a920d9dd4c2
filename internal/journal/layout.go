package journal

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"iter"
	"runtime/debug"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"github.com/sideclaw/sideclaw/internal/task"
)

// Format is the version of the layout below.
const Format = 2

// The buckets. Ids and times in keys are big-endian, so keys sort by them.
const (
	metaBucket       = "meta"       // "format" → Format, with no checksum, since every version must read it
	totalsBucket     = "totals"     // "totals" → totals
	unfinishedBucket = "unfinished" // id → Record
	finishedBucket   = "finished"   // id → Record
	bodiesBucket     = "bodies"     // id → a bucket of the task's own, so that its neighbours' writes do not copy it
	listBucket       = "list"       // kind, state, id → nothing
	keysBucket       = "hashed"     // hash of a key → Key
	expiryBucket     = "expiry"     // queue, time, id or hash → size, and a task's entry in listBucket
	countsBucket     = "daily"      // day, name → count
	statesBucket     = "saved"      // name → a connector's message
	usageBucket      = "usage"      // day, network, sender, skill → Usage; retention does not apply

	inputKey, answerKey = "input", "answer" // in a task's body
	idSize, sumSize     = 8, 4
	// appendFill packs the pages of buckets whose keys only grow.
	appendFill = 0.95
)

var (
	// startBuckets are those that a start reads. They do not grow with the history.
	startBuckets = []string{metaBucket, totalsBucket, unfinishedBucket, countsBucket, statesBucket}
	allBuckets   = append(startBuckets, finishedBucket, bodiesBucket, listBucket, keysBucket, expiryBucket, usageBucket)
)

func number(n uint64) []byte      { return binary.BigEndian.AppendUint64(nil, n) }
func idKey(id task.ID) []byte     { return number(uint64(id)) }
func dayKey(day time.Time) []byte { return []byte(day.UTC().Format(time.DateOnly) + "/") }

// idOf reads the id that ends a key.
func idOf(key []byte) task.ID { return task.ID(binary.BigEndian.Uint64(key[len(key)-idSize:])) }

func listKey(kind task.Kind, state task.State, id task.ID) []byte {
	return append([]byte(string(kind)+"/"+string(state)+"/"), idKey(id)...)
}

func hashKey(key string) []byte {
	hash := sha256.Sum256([]byte(key))
	return hash[:16]
}

// checksum ends every value, since bbolt has none. It covers the bucket and the key too, except in a task's body.
func checksum(bucket, key, data []byte) uint32 {
	return crc32.Update(crc32.Update(crc32.ChecksumIEEE(bucket), crc32.IEEETable, key), crc32.IEEETable, data)
}

func seal(bucket, key, data []byte) []byte {
	return binary.BigEndian.AppendUint32(slices.Clip(data), checksum(bucket, key, data))
}

func unseal(bucket, key, value []byte) ([]byte, error) {
	size := len(value) - sumSize
	if size < 0 || checksum(bucket, key, value[:size]) != binary.BigEndian.Uint32(value[size:]) {
		return nil, damaged("an entry of %q fails its checksum", cmp.Or(string(bucket), bodiesBucket))
	}
	return value[:size], nil
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

// guarded turns bbolt's way of reporting a bad page, a panic or a fault in its memory map, into an error.
func guarded(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged("%v", cause)
		}
	}()
	return f()
}

// txn is a transaction that adds and checks checksums, and keeps its first error.
type txn struct {
	*bolt.Tx
	err error
	// now and totals are for writing.
	now    time.Time
	totals totals
}

func (tx *txn) fail(err error)                  { tx.err = cmp.Or(tx.err, err) }
func (tx *txn) bucket(name string) *bolt.Bucket { return tx.Bucket([]byte(name)) }
func (tx *txn) delete(name string, key []byte)  { tx.fail(tx.bucket(name).Delete(key)) }

func (tx *txn) put(name string, key, data []byte) {
	bucket := tx.bucket(name)
	if name != keysBucket {
		bucket.FillPercent = appendFill
	}
	tx.fail(bucket.Put(key, seal([]byte(name), key, data)))
}

// must returns data, and keeps the error that came with it.
func (tx *txn) must(data []byte, err error) []byte {
	tx.fail(err)
	return data
}

// get returns nil if there is no such entry.
func (tx *txn) get(name string, key []byte) []byte {
	value := tx.bucket(name).Get(key)
	if value == nil {
		return nil
	}
	return tx.must(unseal([]byte(name), key, value))
}

func (tx *txn) getMessage(name string, key []byte, into proto.Message) (found bool) {
	data := tx.get(name, key)
	tx.fail(proto.Unmarshal(data, into))
	return data != nil
}

// scan yields the entries whose keys start with prefix, until there is an error.
func (tx *txn) scan(name string, prefix []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, data []byte) bool) {
		cursor := tx.bucket(name).Cursor()
		for key, value := cursor.Seek(prefix); key != nil && bytes.HasPrefix(key, prefix); key, value = cursor.Next() {
			data := tx.must(unseal([]byte(name), key, value))
			if tx.err != nil || !yield(key, data) {
				return
			}
		}
	}
}
