package journal

import (
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// idMargin is more tasks than one write can hold.
	idMargin = 1_000_000
	// repairEntries and repairBytes bound one transaction of a repair.
	repairEntries, repairBytes = 2000, 16 << 20
)

// relayAccountState matches the state of a relay account, but not those of its channels.
var relayAccountState = regexp.MustCompile(`^relay/[^/]+$`)

var errTextLost = fault.New(fault.JournalFailed, "its text was lost when the journal was damaged")

// Repaired says what a repair kept and lost.
type Repaired struct {
	// Damage is what was wrong. If it is empty, nothing was changed.
	Damage string `json:"damage"`
	// Original is where the damaged file is kept.
	Original string `json:"original"`
	Kept     int    `json:"kept"`
	// LostTasks are gone. LostTexts are kept with only the start of a text, and EndedTasks were unfinished ones of those.
	LostTasks  []task.ID `json:"lost_tasks"`
	LostTexts  []task.ID `json:"lost_texts"`
	EndedTasks []task.ID `json:"ended_tasks"`
	// MayLackMore says that tasks, keys, counts or cursors may be lost without a trace.
	// Mentions from before the next start are then not answered.
	MayLackMore bool `json:"may_lack_more"`
	// NextID is what the next task will be numbered.
	NextID task.ID `json:"next_id"`
}

// Repair replaces a damaged journal in dir with what can be read of it. Until the last step it changes nothing.
func Repair(dir string) (*Repaired, error) {
	path, err := filepath.EvalSymlinks(filepath.Join(dir, FileName)) // a link stays a link
	if err != nil {
		return nil, err
	}
	unlock, err := lockShared(path)
	if err != nil {
		return nil, explain(path, err)
	}
	defer unlock()
	summary, confined, err := check(path)
	if !errors.Is(err, ErrDamaged) {
		return &Repaired{Kept: summary.Tasks}, explain(path, err)
	}
	result := &Repaired{Damage: err.Error(), MayLackMore: !confined}
	work, err := os.MkdirTemp(filepath.Dir(path), ".journal-repair-*")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(work)
	if err := rebuild(path, work, result); err != nil {
		return nil, err
	}
	if err := copyOwner(filepath.Join(work, FileName), path); err != nil {
		return nil, err
	}
	// A copy, not a rename: a crash must not leave the folder without a journal, which is a first start.
	result.Original, err = keepOriginal(path)
	if err != nil {
		return nil, err
	}
	if runtime.GOOS == "windows" {
		unlock() // it cannot replace a file that is open
	}
	return result, os.Rename(filepath.Join(work, FileName), path)
}

func keepOriginal(path string) (string, error) {
	original, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer original.Close()
	kept, err := os.CreateTemp(filepath.Dir(path), FileName+".damaged-"+time.Now().UTC().Format("20060102")+"-*")
	if err != nil {
		return "", err
	}
	_, err = io.Copy(kept, original)
	err = errors.Join(err, kept.Sync(), kept.Close())
	if err != nil {
		return "", errors.Join(err, os.Remove(kept.Name()))
	}
	return kept.Name(), nil
}

// rebuilder writes what was salvaged into a new journal.
type rebuilder struct {
	*salvage
	result *Repaired
	// doneAt is when each task was queued for removal, and begun is for upgrade.
	doneAt map[task.ID]int64
	begun  map[string]bool
	// hasWholeQueues says that doneAt lacks no task.
	hasWholeQueues bool
	// highest is the highest id that anything names.
	highest task.ID
}

func rebuild(path, dir string, result *Repaired) error {
	source, err := os.Open(path)
	if err != nil {
		return err
	}
	defer source.Close()
	found, err := readSalvage(source)
	if err != nil {
		return err
	}
	j, err := Open(dir, DefaultRetention)
	if err != nil {
		return err
	}
	r := &rebuilder{salvage: found, result: result, doneAt: map[task.ID]int64{}, begun: map[string]bool{}}
	r.readQueues()
	err = writeEach(j, slices.Sorted(maps.Keys(r.records)), r.restoreTask)
	for _, bucket := range []string{keysBucket, countsBucket, statesBucket, usageBucket} {
		keys := slices.Sorted(maps.Keys(r.entries[bucket]))
		err = errors.Join(err, writeEach(j, keys, func(tx *txn, key string) int { return r.restoreEntry(tx, bucket, key) }))
	}
	return errors.Join(err, j.update(r.restoreLastID), j.Close())
}

// writeEach spreads items over transactions. write returns about how many bytes it wrote.
func writeEach[T any](j *Journal, items []T, write func(*txn, T) int) (err error) {
	for err == nil && len(items) > 0 {
		err = j.update(func(tx *txn) {
			for count, size := 0, 0; len(items) > 0 && count < repairEntries && size < repairBytes; count++ {
				size += write(tx, items[0])
				items = items[1:]
			}
		})
	}
	return err
}

func (r *rebuilder) restoreTask(tx *txn, id task.ID) (size int) {
	found := r.records[id]
	record := found.decode()
	t := recordedTask(id, record)
	if found.bucket == oldTasksBucket {
		t = upgrade(id, record, r.begun)
	}
	r.highest = max(r.highest, id)
	if t.Phase != task.PhaseDone && found.doubtful && !r.isStillUnfinished(t) {
		// It may have been finished since, and must not be done again.
		r.known[id] = true
		delete(r.records, id)
		if t.Key != "" {
			tx.putKey(hashKey(t.Key), t)
		}
		return 0
	}
	if found.doubtful || r.lostHeader {
		assumeNextStep(&t)
	}
	texts := r.texts(t)
	r.replaceLostTexts(&t, texts)
	for name, data := range texts {
		tx.putBody(id, name, data)
		size += len(data)
	}
	t.Size, tx.now = size, time.Now()
	if doneAt := r.doneAt[id]; doneAt != 0 {
		tx.now = time.Unix(0, doneAt)
	}
	tx.putRecord(t, task.Task{})
	r.result.Kept++
	return size
}

// isStillUnfinished reports whether other entries vouch for a record that may be out of date.
// The list has a task's state, but only the queues show whether its outcome has been delivered.
func (r *rebuilder) isStillUnfinished(t task.Task) bool {
	listed, isListed := r.entries[listBucket][string(listKey(t.Kind, t.State, t.ID))]
	return isListed && !listed.doubtful && (!t.State.IsOutcome() || r.hasWholeQueues && r.doneAt[t.ID] == 0)
}

// readQueues notes when each task was done, and whether the totals show that none of those notes is lost.
func (r *rebuilder) readQueues() {
	var stored totals
	found := r.entries[totalsBucket][totalsBucket]
	_, err := binary.Decode(found.data, binary.BigEndian, &stored)
	missing := int64(0)
	for _, queue := range stored.Queues {
		missing += queue.Entries
	}
	for key, entry := range r.entries[expiryBucket] {
		if key[0] < lastingKeys {
			r.doneAt[idOf([]byte(key))] = int64(binary.BigEndian.Uint64([]byte(key[1:])))
		}
		if !entry.doubtful {
			missing--
		}
	}
	r.hasWholeQueues = err == nil && !found.doubtful && missing == 0
}

// assumeNextStep is for a task whose last write may be lost: what that write allowed may have been done.
func assumeNextStep(t *task.Task) {
	switch t.Phase {
	case task.PhaseQueued:
		t.Phase = task.PhaseInterrupted
	case task.PhaseReady:
		t.Phase = task.PhaseInDoubt
	}
}

// replaceLostTexts puts previews in their place, and ends a task that cannot go on with those.
func (r *rebuilder) replaceLostTexts(t *task.Task, texts map[string][]byte) {
	if t.Answer != "" && texts[answerKey] == nil && !t.Truncated {
		texts[answerKey] = []byte(t.Answer) // the preview is all of it
	}
	lostInput, lostAnswer := texts[inputKey] == nil, t.Answer != "" && texts[answerKey] == nil
	if lostInput {
		texts[inputKey], _ = proto.Marshal(inputRecord(t.Input))
	}
	if lostAnswer {
		texts[answerKey] = []byte(t.Answer)
	}
	if !lostInput && !lostAnswer {
		return
	}
	r.result.LostTexts = append(r.result.LostTexts, t.ID)
	switch {
	case t.Phase == task.PhaseDone || t.Phase == task.PhaseDelegating:
		return
	case !t.State.IsOutcome():
		t.Outcome, t.Ended = task.Failure(errTextLost), time.Now()
		if t.Phase == task.PhaseQueued {
			t.Phase = task.PhaseReady
		} else {
			t.Phase = task.PhaseStopping
		}
	case !lostAnswer && t.Kind != task.Post:
		return // what is left to send is whole
	case t.Phase == task.PhaseReady && t.Kind != task.Post:
		t.Outcome = task.Failure(errTextLost)
		delete(texts, answerKey)
	default:
		t.Delivery, t.Reason, t.Error = task.Unconfirmed, fault.JournalFailed, errTextLost.Error()
		if t.Phase == task.PhaseReady {
			t.Delivery = task.Dropped
		}
		t.Phase = task.PhaseDone
	}
	r.result.EndedTasks = append(r.result.EndedTasks, t.ID)
}

func (r *rebuilder) restoreEntry(tx *txn, bucket, name string) int {
	key, found := []byte(name), r.entries[bucket][name]
	switch {
	case bucket == keysBucket:
		var known journalv1.Key
		tx.fail(proto.Unmarshal(found.data, &known))
		r.highest = max(r.highest, task.ID(known.TaskId))
		if tx.get(keysBucket, key) == nil { // else its task has brought it back
			tx.now = time.Unix(0, int64(binary.BigEndian.Uint64(known.Expiry[1:])))
			tx.enqueue(known.Expiry[0], key, 0, nil)
			tx.put(keysBucket, key, found.data)
		}
	case bucket == statesBucket && r.result.MayLackMore && relayAccountState.MatchString(name):
		// An account at its first start answers nothing older. The rest stays, since waiting answers need its identity.
		var account journalv1.RelayAccount
		tx.fail(proto.Unmarshal(found.data, &account))
		account.FirstStart = 0
		tx.put(bucket, key, tx.must(proto.Marshal(&account)))
	default:
		tx.put(bucket, key, found.data)
	}
	return len(found.data)
}

func (r *rebuilder) restoreLastID(tx *txn) {
	for _, id := range slices.Sorted(maps.Keys(r.known)) {
		r.highest = max(r.highest, id)
		if _, kept := r.records[id]; !kept && r.known[id] {
			r.result.LostTasks = append(r.result.LostTasks, id)
		}
	}
	last := max(r.lastID, r.highest)
	switch {
	case r.lastID == 0 && (r.broken || last == 0):
		// Nothing says how far the ids had come. They cannot have grown faster than this clock.
		last = max(last+idMargin, task.ID(time.Now().UnixMicro()))
	case r.lastID == 0 || r.lostHeader:
		last += idMargin
	}
	tx.totals.LastID, r.result.NextID = last, last+1
}
