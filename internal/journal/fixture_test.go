package journal_test

import (
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

// testdata holds a journal of every format that was released. None may ever be changed or removed.
var writeFixture = flag.Bool("write-fixture", false, "add the journal of a new format to testdata")

var (
	forever = journal.Retention{Age: 50 * 365 * 24 * time.Hour, Tasks: math.MaxUint64, Bytes: math.MaxUint64}
	day     = time.Unix(1_798_900_000, 1)
	cursor  = &journalv1.RelayChannel{Cursor: 1, AgentStreak: 2, Talk: []string{"pat: hi"}, Floor: 3, Unpaired: []*journalv1.UnpairedMention{{Digest: "d", Time: 4, MessageId: "m"}}}
	// Between them, these use every field.
	fixtureTasks = []task.Task{{
		ID: 1, Kind: task.Delegation, Network: "hub", Peer: "weather-bot", Key: "delegation:r", Fingerprint: "f", Nonce: "N1",
		Address: task.Address{RemoteID: "t9", Skill: "forecast"}, Input: task.Input{Text: "Rain?"},
		Outcome: task.Outcome{State: task.Unknown, Reason: fault.OutcomeUnknown, Error: "the link ended"}, Created: day, Started: day, Ended: day,
	}, {
		ID: 2, Kind: task.Post, Network: "relay:default", Nonce: "N2", Address: task.Address{Lane: "post:c", RemoteID: "c"}, Input: task.Input{Text: "Hello"},
		Outcome: task.Outcome{State: task.Completed}, Delivery: task.Delivered, MessageID: "m", Repeats: 1, Created: day, Ended: day,
	}, {
		ID: 3, Kind: task.Synthesis, Network: "relay:default", Sender: "s", Trust: task.Trusted, Conversation: "arp:channel:c:flow:f", Key: "turn:k", Nonce: "N3",
		Address: task.Address{Lane: "l", RemoteID: "c", FlowID: "f", Synthesis: true, After: day}, Input: task.Input{Text: "A topic"},
		Outcome: task.Outcome{State: task.Completed, Answer: strings.Repeat("größe 🦀 ", 500)}, Delivery: task.Pending, InDoubt: true, Created: day, Started: day, Ended: day,
	}, {
		ID: 4, Kind: task.HubTask, Network: "hub", Peer: "visitor", Sender: "s", Trust: task.Guest, Conversation: "society:c", Nonce: "N4", GuestKey: "K",
		Address: task.Address{Lane: "t", RemoteID: "t"}, Outcome: task.Outcome{State: task.Working}, Delivery: task.Pending, Created: day, Started: day,
		Input: task.Input{Text: "Look", Context: []task.Section{{Label: "rules", Text: "r", FirstTurnOnly: true}}, Files: []task.File{{ID: "a", Name: "a.png"}}},
	}}
)

func TestJournalsOfEveryReleasedFormatOpenWhole(t *testing.T) {
	if *writeFixture {
		dir := t.TempDir()
		j := open(t, dir, forever)
		for _, stored := range fixtureTasks {
			j.WriteLater(journal.Add(stored))
		}
		j.SaveState("relay/a/c", cursor)
		check(t, j.Commit(journal.SetCount(day, "delegations", 1)))
		check(t, j.Close())
		check(t, os.CopyFS(fmt.Sprint("testdata/format", journal.Format), os.DirFS(dir))) // it refuses to overwrite
	}
	for format := 1; format <= journal.Format; format++ {
		dir := t.TempDir()
		check(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", fmt.Sprint("format", format)))))
		j := open(t, dir, forever)
		for _, want := range fixtureTasks {
			if got, err := j.Get(want.ID); err != nil || !cmp.Equal(got, want) {
				t.Errorf("format %d: %v\n%s", format, err, cmp.Diff(want, got))
			}
		}
		unfinished, _ := j.Unfinished()
		working, _ := j.List(journal.Query{States: []task.State{task.Working}, Limit: 9})
		keyed, _ := j.Lookup("delegation:r")
		counts, _ := j.Counts(day)
		state := &journalv1.RelayChannel{}
		check(t, j.LoadState("relay/a/c", state))
		got := fmt.Sprint(ids(unfinished), ids(working), keyed.ID, j.LastID(), counts, proto.Equal(state, cursor))
		if want := "[3 4] [4] 1 4 map[delegations:1] true"; got != want {
			t.Errorf("format %d: got %s, want %s", format, got, want)
		}
		check(t, j.Commit(journal.Add(over(5, "it can be written to"))))
	}
}
