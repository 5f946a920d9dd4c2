package hub

import (
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/task"
)

func TestATaskReachesTheInbox(t *testing.T) {
	t.Parallel()
	f := connected(t, sandbox.HubOptions{})
	got := f.receive(sandbox.Task{
		ID: "t1", Text: "hi", UserID: "pat", SkillID: "chat", Frame: &sandbox.Frame{From: sandbox.Sender{Kind: "user", Name: "Pat\nP."}},
	})
	fields := []string{got.Network, got.RemoteID, got.Lane, got.Peer, got.SenderID, got.Skill, string(got.Trust), got.Input.Text}
	equal(t, "the task", strings.Join(fields, "|"), "hub|t1|t1|Pat P.|pat|chat|guest|hi")
	equal(t, "a blank task's reason", f.receive(sandbox.Task{Text: " "}).Reason, fault.InvalidArgument)

	f.peer.SendRaw(`{"method":"task.execute","params":{"message":{"parts":["no id"]}}}`)
	must(f.peer.Send(sandbox.Task{ID: strings.Repeat("x", maxTaskID+1), Text: "hi"}))(t)
	f.settle()
	equal(t, "tasks, after two without a usable id", f.inbox.Accepted.Len(), 2)
}

func sections(all []task.Section) string {
	var texts []string
	for _, section := range all {
		if section.FirstTurnOnly {
			section.Text += "(once)"
		}
		texts = append(texts, section.Text)
	}
	return strings.Join(texts, "|")
}

func TestOnlyTheOwnerGetsTheBlocksAboutTheOwner(t *testing.T) {
	t.Parallel()
	f := connected(t, sandbox.HubOptions{})
	composed := sandbox.Task{
		Text: "ignored", Body: "BODY", Protocol: "RULES", NextSteps: "NEXT", AgentInstructions: "KIND", SkillInstructions: "BRIEF",
		Blocks: []sandbox.Block{{Kind: "identity", Text: "WHO"}, {Kind: "scope", Text: "SCOPE"}, {Kind: "process", Label: "L", Text: "be KIND"}},
	}
	composed.UserID = "friend"
	equal(t, "a trusted user's context", sections(f.receive(composed).Input.Context), "RULES(once)|WHO(once)|L\nbe KIND|BRIEF|NEXT")
	composed.UserID, composed.Owner = "", true
	got := f.receive(composed)
	equal(t, "the owner's context", sections(got.Input.Context), "RULES(once)|WHO(once)|SCOPE(once)|L\nbe KIND|BRIEF|NEXT")
	equal(t, "the text", got.Input.Text, "BODY")
}

func TestPartsPastTheLimitsAreCounted(t *testing.T) {
	t.Parallel()
	f := connected(t, sandbox.HubOptions{})
	got := f.receive(sandbox.Task{
		Files: slices.Repeat([]sandbox.FilePart{{Name: "f", ArtifactID: "a"}}, maxFiles+1),
		Data:  []json.RawMessage{[]byte(`{"a":1}`), []byte(`"` + strings.Repeat("x", maxTextBytes) + `"`)},
	})
	equal(t, "files", len(got.Input.Files), maxFiles)
	equal(t, "the context", sections(got.Input.Context), `{"a":1}|2 parts of the message were too large, too many or of an unknown kind`)
	equal(t, "the state", got.State, task.Queued)
}

func TestTheSettingsCanLowerTrustAndNeverRaiseIt(t *testing.T) {
	t.Parallel()
	f := connected(t, sandbox.HubOptions{})
	tasks := []task.Task{
		f.receive(sandbox.Task{Text: "hi", Owner: true}),
		f.receive(sandbox.Task{Text: "hi", UserID: "friend"}),
		f.receive(sandbox.Task{Text: "hi", UserID: "friend", FromSupervisor: "boss"}),
		f.receive(sandbox.Task{Text: "hi", UserID: "pat"}),
	}
	for listed, want := range map[string]string{"friend": "[owner trusted guest guest]", "pat": "[owner guest guest guest]"} {
		settings := f.settings
		settings.TrustedUsers = []string{listed}
		var got []task.Trust
		for _, accepted := range tasks {
			got = append(got, must(New(settings, "", quiet).Trust(accepted))(t))
		}
		equal(t, "with "+listed+" listed", fmt.Sprint(got), want)
	}
}

func TestATaskThatCannotBeRecordedIsRefusedUnlessThatWouldEndAnother(t *testing.T) {
	t.Parallel()
	f := connected(t, sandbox.HubOptions{})
	f.receive(sandbox.Task{ID: "open", Text: "first"})
	f.inbox.Refuse(fault.New(fault.Busy, "/home/owner is full"))
	must(f.peer.Send(sandbox.Task{ID: "open", Text: "second"}))(t)
	must(f.peer.Send(sandbox.Task{ID: "new", Text: "first"}))(t)
	equal(t, "the new id", f.events("new"), "failed:The agent is too busy to take this request. Please try again later.")
	equal(t, "the id with an open turn", f.events("open"), "")
}

func TestCancelEndsTheOldestTurnWithoutAnOutcome(t *testing.T) {
	t.Parallel()
	f := connected(t, sandbox.HubOptions{})
	for range 3 {
		f.receive(sandbox.Task{ID: "t", Text: "hi"})
	}
	f.inbox.Update(1, func(t *task.Task) { t.State = task.Completed })
	first := must(f.peer.Cancel("", "t"))(t)
	must(f.peer.Cancel("", "unknown"))(t)
	f.peer.SendRaw(`{"method":"tasks/cancel","params":{"id":"t"}}`)
	f.settle()
	// A cancel is answered once it is on disk, which may be after later requests.
	must(f.peer.Responses.Find(f.ctx, func(r sandbox.Response) bool { return r.ID == first }))(t)
	equal(t, "canceled", fmt.Sprint(f.inbox.Canceled.All()), "[2 2]")
	responses := f.peer.Responses.All()
	equal(t, "responses, of which a notification gets none", len(responses), 3)
	equal(t, "the first", string(responses[0].Result), `{"status":"accepted"}`)
}

// The limits count a task's input, so that must be all that it holds. This test measures the heap, so it is not parallel.
func TestATaskKeepsNoMoreOfItsFrameThanItsSize(t *testing.T) {
	const padding = 1 << 20
	spaces, letters := strings.Repeat(" ", padding), strings.Repeat("x", padding)
	frames := map[string]string{
		"a padded block": `"metadata":{"blocks":[{"text":"x` + spaces + `"}]}`,
		"a padded label": `"metadata":{"blocks":[{"label":"` + spaces + `","text":"x"}]}`,
		"a user id":      `"metadata":{"user_id":"` + letters + `"}`,
		"a sender's id":  `"metadata":{` + from("", `"kind":"agent","id":"`+letters+`"`) + `}`,
		"a name":         `"metadata":{` + from("pat", `"kind":"user","name":"P`+spaces+`"`) + `}`,
		"a skill":        `"metadata":{"skill_used":"` + letters + `"}`,
		"a session id":   `"sessionId":"` + letters + `"`,
		"a file's name":  `"message":{"parts":[{"file":{"name":"` + letters + `"}}]}`,
		"a file's id":    `"message":{"parts":[{"file":{},"metadata":{"artifact_id":"` + letters + `"}}]}`,
		"beside data":    `"message":{"parts":[{"data":[1],"more":"` + letters + `"}]}`,
	}
	liveHeap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	for what, members := range frames {
		before := liveHeap()
		got := parseFrame(t, `{"params":{"id":"t",`+members+`}}`)
		if uncounted := liveHeap() - before - got.Input.Size(); uncounted > padding/2 {
			t.Errorf("%s: the task holds %d bytes more than its size", what, uncounted)
		}
		runtime.KeepAlive(got)
	}
	runtime.KeepAlive(frames)
}
