package journal_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

// testdata holds a journal of every format that was released. None may ever be changed or removed.
var writeFixture = flag.Bool("write-fixture", false, "add the journal of a new format to testdata")

func marshal(m proto.Message) []byte {
	data, _ := proto.Marshal(m)
	return data
}

var (
	day    = time.Unix(1_798_900_000, 1)
	cursor = marshal(&journalv1.RelayChannel{
		Cursor: 1, AgentStreak: 2, Talk: []string{"pat: hi"}, Floor: 3,
		Unpaired: []*journalv1.UnpairedMention{{Digest: "d", Time: 4, MessageId: "m"}},
	})
	// Between them, these use every field of format 1.
	fixtureTasks = []task.Task{{
		ID: 1, Kind: task.Delegation, Phase: task.PhaseDone, Network: "hub", Peer: "weather-bot",
		RequestID: "r", Key: "delegation:r", Fingerprint: "f", Nonce: "N1", RemoteID: "t9", Skill: "forecast",
		Input: task.Input{Text: "Rain?"}, Created: day, Started: day, Ended: day,
		Outcome: task.Outcome{State: task.Unknown, Reason: fault.OutcomeUnknown, Error: "the link ended"},
	}, {
		ID: 2, Kind: task.Post, Phase: task.PhaseDone, Network: "relay:default", Nonce: "N2", Lane: "post:c", RemoteID: "c",
		Input: task.Input{Text: "Hello"}, Outcome: task.Outcome{State: task.Completed},
		Delivery: task.Delivered, MessageID: "m", Repeats: 1, Created: day, Ended: day,
	}, {
		ID: 3, Kind: task.Synthesis, Phase: task.PhaseInDoubt, Network: "relay:default", Sender: "s", Trust: task.Trusted,
		Conversation: "arp:channel:c:flow:f", Key: "turn:k", Nonce: "N3", Lane: "l", RemoteID: "c",
		Address: marshal(&journalv1.RelayAddress{FlowId: "f", Synthesis: true, After: day.UnixNano()}),
		Input:   task.Input{Text: "A topic"}, Delivery: task.Pending, Created: day, Started: day, Ended: day,
		Outcome: task.Outcome{State: task.Completed, Answer: strings.Repeat("größe 🦀 ", 500)},
	}, {
		ID: 4, Kind: task.HubTask, Phase: task.PhaseRunning, Network: "hub", Peer: "visitor", Sender: "s", Trust: task.Guest,
		Conversation: "society:c", Nonce: "N4", GuestKey: "K", Lane: "t", RemoteID: "t",
		Outcome: task.Outcome{State: task.Working}, Delivery: task.Pending, Created: day, Started: day,
		Input: task.Input{
			Text: "Look", Context: []task.Section{{Label: "rules", Text: "r", FirstTurnOnly: true}},
			Files: []task.File{{ID: "a", Name: "a.png"}},
		},
	}}
)

func fixture(t testing.TB, format int) []byte {
	return content(t, filepath.Join("testdata", fmt.Sprint("format", format)))
}

func TestJournalsOfEveryReleasedFormatOpenWhole(t *testing.T) {
	if *writeFixture {
		synctest.Test(t, func(t *testing.T) { // its clock is early, so the count is not yet old
			dir := t.TempDir()
			j := open(t, dir, forever)
			check(t, j.Write(journal.Batch{
				Tasks: fixtureTasks, States: map[string][]byte{"relay/a/c": cursor},
				Counts: map[journal.Counter]int{{Day: day, Name: "delegations"}: 1},
			}))
			check(t, j.Close())
			check(t, os.CopyFS(fmt.Sprint("testdata/format", journal.Format), os.DirFS(dir))) // it refuses to overwrite
		})
	}
	for format := 1; format <= journal.Format; format++ {
		dir := folderWith(t, fixture(t, format))
		summary, err := journal.Check(pathIn(dir))
		if err != nil || summary.Format != format || summary.Tasks != 4 || !bytes.Equal(content(t, dir), fixture(t, format)) {
			t.Errorf("format %d: a check gave %+v, %v, or changed the file", format, summary, err)
		}
		check(t, open(t, dir, forever).Close())
		j := open(t, dir, forever)
		for _, want := range fixtureTasks {
			got, err := j.Get(want.ID)
			if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(want, "Size")); err != nil || diff != "" {
				t.Errorf("format %d: %v\n%s", format, err, diff)
			}
		}
		unfinished, _ := j.Unfinished()
		working, _ := j.List(journal.Query{States: []task.State{task.Working}, Limit: 9})
		keyed, _ := j.Lookup("delegation:r")
		marked, _ := j.Lookup(task.ConversationKey(fixtureTasks[2].Conversation))
		counts, _ := j.Counts(day)
		state, _ := j.State("relay/a/c")
		got := fmt.Sprint(ids(unfinished), ids(working), keyed.ID, marked.ID, j.LastID(), counts, bytes.Equal(state, cursor))
		if want := "[3 4] [4] 1 3 4 map[delegations:1] true"; got != want {
			t.Errorf("format %d: got %s, want %s", format, got, want)
		}
		check(t, j.Write(batchOf(over(5, "it can be written to"))))
	}
}

const oldText = "what was asked, in some more words than a few"

// format1 adds records to the fixture of format 1, from id 5 on, as that version wrote them.
func format1(t testing.TB, count int, build func(id int) *journalv1.Record) (dir string) {
	dir = folderWith(t, fixture(t, 1))
	db, err := bolt.Open(pathIn(dir), 0o600, &bolt.Options{NoSync: true})
	check(t, err)
	seal := func(data []byte) []byte { return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)) }
	number := func(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }
	for id := 5; id < 5+count; {
		check(t, db.Update(func(tx *bolt.Tx) (err error) {
			bucket := func(name string) *bolt.Bucket {
				b := tx.Bucket([]byte(name))
				if name != "keys" {
					b.FillPercent = 0.95
				}
				return b
			}
			for end := min(id+1000, 5+count); id < end; id++ {
				r, key := build(id), number(int64(id))
				r.TextPreview = oldText
				body, bodyErr := bucket("bodies").CreateBucket(key)
				err = errors.Join(err, bodyErr, bucket("tasks").SetSequence(uint64(id)),
					bucket("tasks").Put(key, seal(marshal(r))),
					body.Put([]byte("input"), seal(marshal(&journalv1.Input{Text: oldText}))),
					bucket("index").Put(append([]byte(r.Kind+"/"+r.State+"/"), key...), nil))
				if r.Key != "" {
					err = errors.Join(err, bucket("keys").Put([]byte(r.Key), key))
				}
				if r.Delivery == "delivered" {
					err = errors.Join(err, bucket("over").Put(append(number(r.Ended), key...), number(100)))
				} else {
					err = errors.Join(err, bucket("open").Put(key, nil))
				}
			}
			return err
		}))
	}
	check(t, db.Close())
	return dir
}

// oldMention is delivered, except that each 500th waits in one conversation.
func oldMention(id int) *journalv1.Record {
	r := &journalv1.Record{
		Kind: "mention", State: "completed", Network: "relay:default", Trust: "guest", Delivery: "delivered",
		Conversation: fmt.Sprint("c", id%50), Key: fmt.Sprintf("mention:%064d", id), Nonce: strings.Repeat("N", 26),
		Created: time.Now().UnixNano(), Ended: time.Now().UnixNano(),
	}
	if id%500 == 0 {
		r.State, r.Delivery, r.Conversation, r.Ended = "queued", "pending", "waiting", 0
	}
	return r
}

func TestMigrationGivesEachTaskItsPhase(t *testing.T) {
	cases := []struct {
		record *journalv1.Record
		want   task.Phase
	}{
		{&journalv1.Record{Kind: "hub_task", State: "completed", Delivery: "pending", Conversation: "a"}, task.PhaseReady},
		{&journalv1.Record{Kind: "hub_task", State: "queued", Delivery: "pending", Conversation: "a"}, task.PhaseInterrupted},
		{&journalv1.Record{Kind: "hub_task", State: "queued", Delivery: "pending", Conversation: "a"}, task.PhaseQueued},
		{&journalv1.Record{Kind: "mention", State: "working", Delivery: "pending", Conversation: "b"}, task.PhaseRunning},
		{&journalv1.Record{Kind: "mention", State: "queued", Delivery: "pending", Conversation: "b"}, task.PhaseQueued},
		{&journalv1.Record{Kind: "delegation", State: "queued", Conversation: "c"}, task.PhaseDelegating},
		{&journalv1.Record{Kind: "delegation", State: "working", Conversation: "c"}, task.PhaseDelegating},
		{&journalv1.Record{Kind: "talk", State: "queued", Delivery: "pending", Conversation: "c"}, task.PhaseInterrupted},
		{&journalv1.Record{Kind: "post", State: "completed", Delivery: "pending", InDoubt: true}, task.PhaseInDoubt},
		{&journalv1.Record{Kind: "hub_task", State: "failed", Delivery: "delivered", InDoubt: true}, task.PhaseDone},
	}
	j := open(t, format1(t, len(cases), func(id int) *journalv1.Record { return cases[id-5].record }), forever)
	for i, c := range cases {
		got, err := j.Get(task.ID(5 + i))
		if err != nil || got.Phase != c.want || got.Size < len(oldText) || got.Size > len(oldText)+20 {
			t.Errorf("%v: phase %s and size %d, want %s: %v", c.record, got.Phase, got.Size, c.want, err)
		}
	}
}

func TestMigratedTasksKeepTheirAge(t *testing.T) {
	j := open(t, format1(t, 2, func(id int) *journalv1.Record {
		r := oldMention(id)
		r.Ended = time.Now().AddDate(0, 0, 2*id-18).UnixNano() // 8 and 6 days ago
		return r
	}), journal.DefaultRetention)
	check(t, j.Write(journal.Batch{}))
	_, older := j.Get(5)
	_, newer := j.Get(6)
	if !errors.Is(older, journal.ErrNotFound) || newer != nil {
		t.Errorf("8 days old: %v; 6 days old: %v", older, newer)
	}
}

func wantMigrated(t *testing.T, dir string, count int) {
	t.Helper()
	j := open(t, dir, forever)
	unfinished, err := j.Unfinished()
	check(t, err)
	for i, waiting := range unfinished[2:] {
		if (waiting.Phase == task.PhaseInterrupted) != (i == 0) {
			t.Errorf("waiting turn %d is %s", i, waiting.Phase)
		}
	}
	for id := 5; id < 5+count; id++ {
		if got, err := j.Lookup(oldMention(id).Key); err != nil || got.Input.Text != oldText {
			t.Fatalf("task %d: %v", id, err)
		}
	}
	check(t, j.Close())
	if summary, err := journal.Check(pathIn(dir)); err != nil || summary.Tasks != 4+count || len(unfinished) != 2+count/500 {
		t.Errorf("%+v, %v; %d unfinished", summary, err, len(unfinished))
	}
}

func BenchmarkMigration(b *testing.B) {
	old := content(b, format1(b, 100_000, oldMention))
	for b.Loop() {
		b.StopTimer()
		dir := folderWith(b, old)
		before, _ := journal.Check(pathIn(dir))
		b.StartTimer()
		check(b, open(b, dir, forever).Close())
		b.StopTimer()
		after, err := journal.Check(pathIn(dir))
		check(b, err)
		b.ReportMetric(float64(before.Bytes>>20), "MiB-before")
		b.ReportMetric(float64(after.Bytes>>20), "MiB-after")
		b.StartTimer()
	}
}
