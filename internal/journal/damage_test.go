package journal_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	bolt "go.etcd.io/bbolt"

	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/test/storetest"
)

var (
	damageSeed   = flag.Uint64("damage-seed", 1, "the seed of the random damage")
	damageRounds = flag.Int("damage-rounds", 150, "how many journals of each format to damage at random")
)

const (
	accountState = "relay/account"
	repairAdvice = "`sideclaw journal repair`"
)

var pageSize = os.Getpagesize()

func account(firstStart int64) []byte {
	return marshal(&journalv1.RelayAccount{FirstStart: firstStart, Identity: "identity"})
}

// contents is all that can be read from a journal.
type contents struct {
	LastID           task.ID
	Tasks            map[task.ID]task.Task
	List, Unfinished []task.Task
	Keys             map[string]task.ID
	States           map[string]string
	Counts           map[string]int
}

// readAll reads on after an error. Of the keys, it looks for those that like has.
func readAll(j *journal.Journal, like *contents) (c contents, err error) {
	note := func(failure error) bool {
		if !errors.Is(failure, journal.ErrNotFound) {
			err = errors.Join(err, failure)
		}
		return failure == nil
	}
	c = contents{LastID: j.LastID(), Tasks: map[task.ID]task.Task{}, Keys: map[string]task.ID{}, States: map[string]string{}}
	if like == nil {
		like = &c
	}
	var failure error
	c.List, failure = j.List(journal.Query{Limit: 10_000})
	if !note(failure) {
		return c, err
	}
	c.Unfinished, failure = j.Unfinished()
	note(failure)
	c.Counts, failure = j.Counts(time.Now())
	note(failure)
	for _, listed := range slices.Concat(c.List, like.List) {
		if _, read := c.Tasks[listed.ID]; read {
			continue
		}
		if t, failure := j.Get(listed.ID); note(failure) {
			c.Tasks[t.ID] = t
		}
		for _, key := range []string{listed.Key, task.ConversationKey(listed.Conversation)} {
			if t, failure := j.Lookup(key); note(failure) {
				c.Keys[key] = t.ID
			}
		}
	}
	names, failure := j.StateNames("")
	note(failure)
	for _, name := range names {
		if state, failure := j.State(name); note(failure) {
			c.States[name] = string(state)
		}
	}
	return c, err
}

// original is a journal before it is damaged.
type original struct {
	data []byte
	contents
	// pages has the pages in use, by type.
	pages map[string][]int
}

func newOriginal(t *testing.T, dir string) *original {
	o := &original{pages: map[string][]int{"meta": {0, 1}}}
	db, err := bolt.Open(pathIn(dir), 0o600, &bolt.Options{ReadOnly: true, PreLoadFreelist: true})
	check(t, err)
	check(t, errors.Join(db.View(func(tx *bolt.Tx) error {
		o.data = content(t, dir)[:tx.Size()]
		for id := 2; ; id++ {
			info, err := tx.Page(id)
			if info == nil {
				return err
			}
			if info.Type != "free" {
				o.pages[info.Type] = append(o.pages[info.Type], id)
				id += info.OverflowCount
			}
		}
	}), db.Close()))
	o.contents, err = readAll(open(t, dir, forever), nil)
	check(t, err)
	return o
}

func randomOriginal(t *testing.T, writes int) *original {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(*damageSeed, 1))
	j := open(t, dir, forever)
	check(t, j.Write(journal.Batch{States: map[string][]byte{accountState: account(1)}}))
	for range writes {
		check(t, j.Write(storetest.RandomBatch(random, j)))
	}
	check(t, j.Close())
	return newOriginal(t, dir)
}

func (o *original) edited(edit func(data []byte)) []byte {
	data := bytes.Clone(o.data)
	edit(data)
	return data
}

func (o *original) isInUse(page int) bool {
	return slices.Contains(o.pages["leaf"], page) || slices.Contains(o.pages["branch"], page)
}

// leafWith returns the first leaf in use that has a text within so many bytes of its start.
func (o *original) leafWith(text string, within int) int {
	leaves := o.pages["leaf"]
	return leaves[slices.IndexFunc(leaves, func(page int) bool {
		return bytes.Contains(o.data[page*pageSize:][:within], []byte(text))
	})]
}

// try checks that damage is harmless or reported, and that a repair owns up to all that it loses.
func (o *original) try(t *testing.T, data []byte) (repaired *journal.Repaired) {
	dir := folderWith(t, data)
	_, found := journal.Check(pathIn(dir))
	if errors.Is(found, journal.ErrNewer) {
		return nil // the bit was in the format's number
	}
	j, err := journal.Open(folderWith(t, data), forever)
	if err == nil {
		var got contents
		got, err = readAll(j, &o.contents)
		got.LastID = min(got.LastID, o.LastID) // format 1 has no checksum on it, and ids may skip ahead
		if err == nil && !reflect.DeepEqual(o.contents, got) {
			t.Fatalf("changed in silence:\n%s", cmp.Diff(o.contents, got))
		}
		err = errors.Join(err, j.Write(batchOf(over(int(o.LastID)+1, strings.Repeat("new", 5000)))), j.Close())
	}
	if err == nil && found == nil {
		return nil
	}
	if !errors.Is(err, journal.ErrDamaged) || !errors.Is(found, journal.ErrDamaged) || !strings.Contains(err.Error(), repairAdvice) {
		t.Fatalf("using it: %v\nchecking it: %v", err, found)
	}

	repaired, err = journal.Repair(dir)
	check(t, err)
	if kept, _ := os.ReadFile(repaired.Original); !bytes.Equal(kept, data) {
		t.Error("the original was not kept")
	}
	_, err = journal.Check(pathIn(dir))
	check(t, err)
	j = open(t, dir, forever)
	got, err := readAll(j, &o.contents)
	check(t, errors.Join(err, j.Close()))
	o.checkRepair(t, got, repaired)
	return repaired
}

var phaseOrder = []task.Phase{
	task.PhaseQueued, task.PhaseInterrupted, task.PhaseRunning, task.PhaseStopping, task.PhaseDelegating,
	task.PhaseReady, task.PhaseInDoubt, task.PhaseDone,
}

func (o *original) checkRepair(t *testing.T, got contents, r *journal.Repaired) {
	lostLastWrite := strings.Contains(r.Damage, "header")
	if got.LastID < o.LastID || r.NextID != got.LastID+1 || r.Kept != len(got.Tasks) {
		t.Errorf("the last id was %d and is %d, with %d tasks: %+v", o.LastID, got.LastID, len(got.Tasks), r)
	}
	if state, kept := got.States[accountState]; kept && r.MayLackMore && state != string(account(0)) {
		t.Error("keys may be lost, and the relay account would still look back or has lost its identity")
	}
	if !r.MayLackMore && (!cmp.Equal(got.States, o.States) || !cmp.Equal(got.Counts, o.Counts)) {
		t.Error("states or counts were lost in silence")
	}
	for key := range o.Keys {
		if got.Keys[key] == 0 && !r.MayLackMore {
			t.Errorf("the key %q was lost in silence", key)
		}
	}
	for id, before := range o.Tasks {
		after, kept := got.Tasks[id]
		switch {
		case !kept && !r.MayLackMore && !slices.Contains(r.LostTasks, id):
			t.Errorf("task %d was lost in silence", id)
		case !kept || lostLastWrite:
		case slices.Index(phaseOrder, after.Phase) < slices.Index(phaseOrder, before.Phase):
			t.Errorf("task %d went back from %s to %s", id, before.Phase, after.Phase)
		case slices.Contains(r.LostTexts, id):
			if after.Phase != task.PhaseDone && after.Answer != "" && after.Answer != before.Answer {
				t.Errorf("task %d would be answered with part of a text", id)
			}
		default:
			after.Size, after.Phase = before.Size, before.Phase
			if !reflect.DeepEqual(before, after) {
				t.Errorf("task %d changed in silence:\n%s", id, cmp.Diff(before, after))
			}
		}
	}
}

func TestRandomDamage(t *testing.T) {
	for format, o := range map[int]*original{1: newOriginal(t, format1(t, 150, oldMention)), 2: randomOriginal(t, 60)} {
		random := rand.New(rand.NewPCG(*damageSeed, uint64(format)))
		types := []string{"meta", "freelist", "branch", "branch", "leaf", "leaf", "leaf", "leaf"}
		for round := range *damageRounds {
			pages := o.pages[types[random.IntN(len(types))]]
			page := pages[random.IntN(len(pages))] * pageSize
			at, bit := page+random.IntN([]int{16, 96, 96, 512, pageSize}[random.IntN(5)]), random.IntN(8)
			t.Run(fmt.Sprintf("format %d, round %d, page %d, byte %d, bit %d", format, round, at/pageSize, at%pageSize, bit), func(t *testing.T) {
				switch round % 15 {
				case 0:
					o.try(t, o.data[:at])
				case 1:
					o.try(t, o.edited(func(data []byte) { clear(data[page : page+pageSize]) }))
				case 2:
					noise := rand.NewChaCha8([32]byte{byte(round)})
					o.try(t, o.edited(func(data []byte) { _, _ = noise.Read(data[at:min(len(data), at+512)]) }))
				default:
					r := o.try(t, o.edited(func(data []byte) { data[at] ^= 1 << bit }))
					if r != nil && r.Kept < len(o.Tasks)-30 {
						t.Errorf("one bit cost all but %d of %d tasks: %s", r.Kept, len(o.Tasks), r.Damage)
					}
				}
			})
		}
	}
}

// In format 1 no checksum covers a record's id, so a flipped bit can give it that of another task.
func TestARecordUnderAnotherTasksIDIsNotTakenForIt(t *testing.T) {
	o := newOriginal(t, format1(t, 150, oldMention))
	for _, id := range []uint64{106, 107} {
		at := bytes.LastIndex(o.data, append(binary.BigEndian.AppendUint64(nil, id), "\x0a\x07mention"...))
		for bit := range 16 {
			t.Run(fmt.Sprintf("task %d, bit %d", id, bit), func(t *testing.T) {
				r := o.try(t, o.edited(func(data []byte) { data[at+7-bit/8] ^= 1 << (bit % 8) }))
				if r == nil || !slices.Contains(r.LostTasks, task.ID(id)) || len(r.LostTasks) > 2 {
					t.Errorf("the repair: %+v", r)
				}
			})
		}
	}
}

func TestABranchThatLeadsIntoAnotherBucketLosesNothing(t *testing.T) {
	for format, o := range map[int]*original{1: newOriginal(t, format1(t, 150, oldMention)), 2: randomOriginal(t, 60)} {
		for _, from := range o.pages["branch"] {
			for _, to := range o.pages["branch"] {
				t.Run(fmt.Sprintf("format %d, page %d to %d", format, from, to), func(t *testing.T) {
					r := o.try(t, o.edited(func(data []byte) { binary.NativeEndian.PutUint64(data[from*pageSize+16+8:], uint64(to)) }))
					if r == nil || r.Kept != len(o.Tasks) || len(r.LostTexts) > 0 {
						t.Errorf("of %d tasks: %+v", len(o.Tasks), r)
					}
				})
			}
		}
	}
}

// Free pages hold what was true once, and a damaged page's sizes can make one of them look like a part of it.
func TestAnEntryThatRunsOnIntoUnusedPagesIsNotBelieved(t *testing.T) {
	dir := t.TempDir()
	j, waiting := open(t, dir, forever), over(1, "")
	waiting.Phase, waiting.State, waiting.Delivery = task.PhaseQueued, task.Queued, task.Pending
	waiting.Peer = strings.Repeat("a page of its own ", 100)
	check(t, j.Write(batchOf(waiting)))
	earlier := content(t, dir)
	stale := earlier[bytes.Index(earlier, []byte(waiting.Peer))/pageSize*pageSize:][:pageSize]
	waiting.Phase, waiting.State = task.PhaseRunning, task.Working
	check(t, errors.Join(j.Write(batchOf(waiting)), j.Close()))

	o := newOriginal(t, dir)
	at := o.leafWith("unfinished", pageSize) * pageSize
	o.try(t, append(o.edited(func(data []byte) {
		// The number of further pages, then the first element's flag, position, key size and value size.
		for i, field := range []int{1000, 1, len(data) - at - 16 - 1 - 16, 1, 16 + pageSize} {
			binary.NativeEndian.PutUint32(data[at+12+4*i:], uint32(field))
		}
	}), stale...))
}

// The list of tasks has the same entry for an answer before and after its delivery.
func TestAnOldRecordOfADeliveredAnswerIsNotSentAgain(t *testing.T) {
	dir := t.TempDir()
	j, done := open(t, dir, forever), over(1, "answer")
	done.Peer = strings.Repeat("a page of its own ", 100)
	waiting := done
	waiting.Phase, waiting.Delivery = task.PhaseReady, task.Pending
	check(t, j.Write(batchOf(waiting)))
	earlier := content(t, dir)
	stale := earlier[bytes.Index(earlier, []byte(done.Peer))/pageSize*pageSize:][:pageSize]
	check(t, errors.Join(j.Write(batchOf(done)), j.Close()))

	o := newOriginal(t, dir)
	binary.NativeEndian.PutUint64(stale, uint64(len(o.data)/pageSize))
	r := o.try(t, append(o.edited(func(data []byte) {
		clear(data[o.leafWith(done.Peer, pageSize)*pageSize:][:pageSize])
	}), stale...))
	if r == nil || !slices.Equal(r.LostTasks, []task.ID{1}) {
		t.Errorf("the repair: %+v", r)
	}
}

func TestChosenDamage(t *testing.T) {
	o := randomOriginal(t, 200) // large enough to be verified in the background
	everywhere := func(needle string, offset int) []byte {
		return o.edited(func(data []byte) {
			for from := 0; bytes.Contains(o.data[from:], []byte(needle)); from++ {
				from += bytes.Index(o.data[from:], []byte(needle))
				data[from+offset] ^= 1
			}
		})
	}
	freelist := o.pages["freelist"][0] * pageSize
	lossless := map[string][]byte{
		"a bit in the totals":        everywhere("totals\x00\x00\x00\x00\x00\x00", len("totals")+8+8+3),
		"a bit in a bucket's name":   everywhere("hashed", 5),
		"a bit in a name of 8 bytes": everywhere("finished", 1),
		"the size of an empty bucket": o.edited(func(data []byte) {
			root := o.leafWith("usage", pageSize) * pageSize
			data[root+16*int(data[root+10])+12] ^= 4 // that of the last element's value
		}),
		"the root listed as free": o.edited(func(data []byte) {
			for _, header := range o.pages["meta"] {
				if root := binary.NativeEndian.Uint64(data[header*pageSize+32:]); o.isInUse(int(root)) {
					binary.NativeEndian.PutUint64(data[freelist+16:], root)
				}
			}
		}),
		"the freelist's length": o.edited(func(data []byte) { data[freelist+15] ^= 0x40 }),
	}
	for _, name := range []string{"bodies", "finished", "hashed"} {
		lossless[name+" starts at a text's page"] = o.edited(func(data []byte) {
			root := o.leafWith(name, pageSize) * pageSize
			at := root + bytes.Index(data[root:], []byte(name)) + len(name)
			binary.NativeEndian.PutUint64(data[at:], uint64(o.leafWith("input", 64)))
		})
	}
	for _, page := range o.pages["branch"] {
		lossless[fmt.Sprint("page ", page, " is listed as free")] = o.edited(func(data []byte) {
			binary.NativeEndian.PutUint64(data[freelist+16:], uint64(page))
		})
		lossless[fmt.Sprint("page ", page, " is its own child")] = o.edited(func(data []byte) {
			binary.NativeEndian.PutUint64(data[page*pageSize+16+8:], uint64(page))
		})
	}
	for name, data := range lossless {
		t.Run(name, func(t *testing.T) {
			if r := o.try(t, data); r == nil || r.Kept != len(o.Tasks) || len(r.LostTexts) > 0 {
				t.Errorf("of %d tasks: %+v", len(o.Tasks), r)
			}
		})
	}
	for name, data := range map[string][]byte{
		"cut to nothing": nil, "cut to one page": o.data[:pageSize], "cut to half": o.data[:len(o.data)/2],
		"text": []byte("not a database"), "noise": bytes.Repeat([]byte{0xAB}, len(o.data)),
		"no headers": o.edited(func(data []byte) { clear(data[:2*pageSize]) }),
	} {
		t.Run(name, func(t *testing.T) {
			dir := folderWith(t, data)
			if _, err := journal.Open(dir, forever); err == nil || !bytes.Equal(content(t, dir), data) {
				t.Errorf("it was opened or changed: %v", err)
			}
			if r := o.try(t, data); !r.MayLackMore {
				t.Errorf("%+v", r)
			}
		})
	}
}

func TestOneBadRecordStopsNoOtherTask(t *testing.T) {
	dir := t.TempDir()
	j, bad, waiting := open(t, dir, forever), over(2, "answer"), over(3, strings.Repeat("long ", 200)+"THE END")
	bad.Peer, waiting.Phase, waiting.Delivery = "THE PEER", task.PhaseReady, task.Pending
	check(t, errors.Join(j.Write(batchOf(over(1, "good"), bad, waiting)), j.Close()))
	data := bytes.ReplaceAll(content(t, dir), []byte("THE "), []byte("THF "))

	j = open(t, folderWith(t, data), journal.Retention{Age: time.Hour, Tasks: 1, Bytes: 1 << 20})
	listed, err := j.List(journal.Query{Limit: 9})
	check(t, err)
	if len(listed) != 3 || !strings.Contains(listed[1].Error, repairAdvice) || listed[2].Answer != "good" {
		t.Errorf("listed: %+v", listed)
	}
	if keyed, err := j.Lookup(bad.Key); err != nil || keyed.ID != bad.ID {
		t.Errorf("its key gives task %d, %v", keyed.ID, err)
	}
	for _, id := range []task.ID{2, 3} {
		if _, err := j.Get(id); !errors.Is(err, journal.ErrDamaged) {
			t.Errorf("task %d: %v", id, err)
		}
	}
	check(t, j.Write(batchOf(over(4, "new"))))
	if _, err := j.Get(2); !errors.Is(err, journal.ErrNotFound) {
		t.Errorf("past the retention: %v", err)
	}

	dir = folderWith(t, data)
	r, err := journal.Repair(dir)
	check(t, err)
	if got := fmt.Sprint(r.Kept, r.LostTasks, r.LostTexts, r.EndedTasks, r.MayLackMore, r.NextID); got != "2 [2] [3] [3] false 4" {
		t.Errorf("the repair says %s", got)
	}
	if ended, err := open(t, dir, forever).Get(3); err != nil || ended.State != task.Failed || ended.Phase != task.PhaseReady {
		t.Errorf("the answer that lost its text: %+v, %v", ended, err)
	}
}
