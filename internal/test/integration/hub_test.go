package integration_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

func TestTurnsThatShareATaskIDRunInOrderWithContext(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	for range 3 {
		r.Send(sandbox.Task{ID: "same", Text: "again", UserID: "u"})
	}
	r.Send(sandbox.Task{ID: "same", SessionID: "elsewhere", Text: "last", UserID: "u"})
	equal(t, "the last answer", r.Completion("same", 4).Text, "re: last")
	var shape []string
	for _, event := range r.Hub.Events("same").All() {
		if event.Complete || event.Text == "" {
			shape = append(shape, event.State)
		}
	}
	equal(t, "the frames", strings.Join(shape, " "), strings.TrimSpace(strings.Repeat("working completed ", 4)))
	deepest := 0
	for _, run := range r.Gateway.Runs.All() {
		deepest = max(deepest, len(run.Earlier))
	}
	equal(t, "earlier turns seen by the third", deepest, 2)
}

func TestWhoGetsWhichAgent(t *testing.T) {
	t.Parallel()
	r := rig.New(t, stage.Options{})
	r.Env["SOCIETY_AI_TRUSTED_USERS"] = "friend"
	r.Start().WaitConnected()
	from := func(kind string) *sandbox.Frame { return &sandbox.Frame{From: sandbox.Sender{Kind: kind, ID: "x"}} }
	owner := r.Hub.OwnerID()
	for i, c := range []struct {
		task  sandbox.Task
		agent string
	}{
		{sandbox.Task{Owner: true}, "main"},
		{sandbox.Task{UserID: owner}, "guest"},
		{sandbox.Task{UserID: owner, Frame: from("agent")}, "guest"},
		{sandbox.Task{UserID: "stranger", Frame: from("owner")}, "guest"},
		{sandbox.Task{Frame: from("owner")}, "guest"},
		{sandbox.Task{UserID: "friend"}, "main"},
		{sandbox.Task{UserID: "friend", Frame: from("user")}, "main"},
		{sandbox.Task{UserID: "friend", Frame: from("agent")}, "guest"},
		{sandbox.Task{}, "guest"},
	} {
		c.task.Text = "hello"
		c.task.Blocks = []sandbox.Block{{Kind: "scope", Text: "OWNER'S SCOPE"}, {Kind: "activity", Text: "OWNER'S DAY"}}
		r.Ask(c.task)
		got := run(r, i+1)
		equal(t, fmt.Sprintf("the agent of case %d", i), got.AgentID, c.agent)
		equal(t, fmt.Sprintf("the owner's blocks in case %d", i), strings.Contains(got.Message, "OWNER'S"), c.task.Owner)
	}
}

func TestStrangersCannotEnterEachOthersConversation(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	for _, user := range []string{"a", "A", "", ""} {
		r.Ask(sandbox.Task{SessionID: "main", UserID: user, Text: "hi"})
	}
	for _, run := range r.Gateway.Runs.All() {
		equal(t, "earlier turns in "+run.SessionKey, len(run.Earlier), 0)
	}
}

func TestComposedTaskPutsContextFirstAndStandingContextOnce(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	composed := sandbox.Task{
		Owner: true, SessionID: "s", Protocol: "RULES", Body: "/new $weather BODY", Text: "ignored", NextSteps: "NEXT", AgentInstructions: "BE KIND",
		Blocks: []sandbox.Block{{Kind: "identity", Text: "WHO"}, {Kind: "process", Text: "HOW"}},
	}
	r.Ask(composed)
	r.Stop()
	r.Start().WaitConnected().Ask(composed)
	first, second := run(r, 1).Message, run(r, 2).Message
	contains(t, "the first prompt", first, "RULES", "WHO", "HOW", "NEXT", "BE KIND")
	contains(t, "the second prompt", second, "HOW", "NEXT")
	lacks(t, "the second prompt", second, "RULES", "WHO", "ignored")
	if !strings.HasSuffix(first, `/new $weather BODY`) || !strings.HasPrefix(first, "// A message") {
		t.Errorf("the message is not last and unchanged, behind a start that calls no skill:\n%s", first)
	}
}

func TestAnUnsafeGuestIsRefusedUntilItIsMended(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	for name, spoil := range map[string]func(*sandbox.GatewayAgent){
		"no allow list":       func(a *sandbox.GatewayAgent) { a.Allow = nil },
		"exec":                func(a *sandbox.GatewayAgent) { a.Allow = append(a.Allow, "exec") },
		"the owner's tools":   func(a *sandbox.GatewayAgent) { a.Allow = []string{"sideclaw*"} },
		"a hidden tool":       func(a *sandbox.GatewayAgent) { a.ExtraTools = []string{"shell"} },
		"files anywhere":      func(a *sandbox.GatewayAgent) { a.WorkspaceOnly = false },
		"no workspace":        func(a *sandbox.GatewayAgent) { a.Workspace = "" },
		"the root as its own": func(a *sandbox.GatewayAgent) { a.Workspace = "/" },
	} {
		guest := sandbox.RestrictedGuest()
		spoil(&guest)
		r.Gateway.SetAgent(guest)
		end := r.Ask(sandbox.Task{UserID: "stranger", Text: "hi"})
		equal(t, name, end.State+": "+end.Text, "failed: The agent could not answer this request.")
	}
	r.Gateway.RemoveAgent("guest")
	equal(t, "with no guest", r.Ask(sandbox.Task{Text: "hi"}).State, "failed")
	equal(t, "model runs", r.Gateway.Runs.Len(), 0)
	contains(t, "the remedy", r.WaitProblem("guest_unsafe").Remedy, "sideclaw init")
	equal(t, "the owner meanwhile", r.Ask(sandbox.Task{Owner: true, Text: "hi"}).State, "completed")

	r.Gateway.SetAgent(sandbox.RestrictedGuest())
	equal(t, "once fixed", r.Ask(sandbox.Task{Text: "hi"}).State, "completed")
	equal(t, "problems", len(r.Status().Problems), 0)
}

func TestTheOwnerMayNameFurtherGuestTools(t *testing.T) {
	t.Parallel()
	r := rig.New(t, stage.Options{})
	guest := sandbox.RestrictedGuest()
	guest.Allow = append(guest.Allow, "web_search")
	r.Gateway.SetAgent(guest)
	r.Env["SIDECLAW_GUEST_TOOLS"] = "web_search"
	equal(t, "the outcome", r.Start().WaitConnected().Ask(sandbox.Task{Text: "hi"}).State, "completed")
}

func TestFailuresReachTheSenderInNeutralWords(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, scripted(func(_ context.Context, run *sandbox.Run) (string, error) {
		switch stage.Question(run.Message) {
		case "fail":
			return "", errors.New("/home/owner/secret.txt is missing")
		case "slow":
			return "", sandbox.ErrTimeout
		}
		return "NO_REPLY", nil
	}))
	for text, want := range map[string]string{
		"fail":                     "failed: The agent could not answer this request.",
		"slow":                     "failed: The agent did not answer in time.",
		"quiet":                    "completed: (The agent had nothing to say.)",
		" ":                        "failed: This request has nothing in it to answer.",
		strings.Repeat("x", 5<<20): "failed: This request is too large for the agent.",
	} {
		end := r.Ask(sandbox.Task{Text: text})
		equal(t, "the end", end.State+": "+end.Text, want)
	}
}

func TestLongAnswersArriveWholeOrVisiblyCut(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	whole := strings.Repeat("größe 漢字 \"q\"\n", 4000) + "end"
	equal(t, "a 70 KB answer", r.Ask(sandbox.Task{Text: whole}).Text, "re: "+whole)
	cut := r.Ask(sandbox.Task{Text: strings.Repeat("\"é", 700_000)}).Text
	if encoded := rig.Must(json.Marshal(cut))(t); len(encoded) > 1<<20 || len(encoded) < 1<<19 || !strings.HasSuffix(cut, "size limit.]") {
		t.Errorf("a 2 MB answer became %d bytes, ending %q", len(encoded), cut[len(cut)-40:])
	}
}

func TestMalformedFramesAreSkippedAndTheLinksLive(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	for _, frame := range []string{
		"", "{", "null", "[]", `"text"`, `{"method":7,"type":{},"id":[]}`, strings.Repeat("[", 20_000), `"` + strings.Repeat("x", 17<<20) + `"`,
		`{"method":"task.execute","params":"x"}`, `{"type":"turn_notification"}`, `{"type":"channel_message","channelId":"..","message":5}`,
	} {
		r.Hub.SendRaw(frame)
		r.Relay.SendRaw(frame)
		r.Gateway.SendRaw(frame)
	}
	r.Hub.SendRaw(`{"id":42,"method":"task.execute","params":{"sessionId":{},"metadata":{"agent_instructions":[1],"frame":"x"},"message":{"parts":["a",{"kind":"text","text":"b\ud83d"},null,3]}}}`)
	equal(t, "an oddly typed task", r.Completion("42", 1).Text, "re: ab\uFFFD")
	settle(r)
	equal(t, "dials", r.Hub.Attempts()+r.Relay.Attempts()+r.Gateway.Attempts(), 3)
}

func TestControlFramesFromTheHub(t *testing.T) {
	t.Parallel()
	g := newGate()
	r := rig.Running(t, g.options())
	rig.Must(r.Hub.RequestUpdate("", "9"))(t)
	equal(t, "the answer to agent.update", rig.Must(r.Hub.Responses.Nth(r.Ctx, 1))(t).Code, -32601)

	id := r.Send(sandbox.Task{Text: "hold"})
	r.Send(sandbox.Task{ID: id, Text: "next"})
	g.holding(r, 1)
	rig.Must(r.Hub.Cancel("", id))(t)
	equal(t, "the canceled turn", r.Completion(id, 1).State, "canceled")
	rig.Must(g.aborted.Nth(r.Ctx, 1))(t)
	equal(t, "the turn after it", r.Completion(id, 2).Text, "re: next")

	if err := r.Hub.RemoveAgent("", "deleted"); err != nil {
		t.Fatal(err)
	}
	r.WaitProblem("hub_agent_removed")
}

func TestAttachments(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	png := "\x89PNG\r\n\x1a\n" + strings.Repeat("p", 100)
	file := func(name, mimeType, content string) sandbox.FilePart {
		return r.Hub.AddFile(sandbox.File{Name: name, MIMEType: mimeType, Content: []byte(content)})
	}
	r.Ask(sandbox.Task{Data: []json.RawMessage{[]byte(`{"city":"Oslo"}`)}, Files: []sandbox.FilePart{
		file("a.png", "application/octet-stream", png),
		file("notes.txt", "text/plain", "\uFEFFline one\r\n"),
		file("wide.txt", "text/plain", "\xff\xfeh\x00i\x00!\x00"),
		file("fake.png", "image/png", "%PDF-1.7 \x00"),
		r.Hub.AddFile(sandbox.File{Name: "lying.png", Content: []byte(png + strings.Repeat("p", 6<<20)), Size: 10}),
		{Name: "by-uri.png", URI: r.Relay.APIURL() + "/stolen"},
		{Name: "gone.txt", ArtifactID: "../../../auth/agent-token"},
	}})
	got := run(r, 1)
	if len(got.Attachments) != 1 || string(got.Attachments[0].Content) != png || got.Attachments[0].MIMEType != "image/png" {
		t.Errorf("the images are %d, want the one PNG", len(got.Attachments))
	}
	contains(t, "the prompt", got.Message, `{"city":"Oslo"}`, "notes.txt\nline one", "wide.txt\nhi!", "fake.png: it is neither",
		"lying.png: it is too large", "by-uri.png: it has no artifact id", "gone.txt: it could not be fetched")
	equal(t, "downloads", r.Hub.Downloads.Len(), 5)
	for _, download := range r.Hub.Downloads.All() {
		equal(t, "the credential sent to a signed link", download.Authorization, "")
	}
	for _, request := range r.Relay.Requests.All() {
		lacks(t, "a request to another host", request.Path, "stolen")
	}
}

func TestTheAnswerStreamsAndAddsUp(t *testing.T) {
	t.Parallel()
	seen := make(chan struct{})
	r := rig.Running(t, scripted(func(_ context.Context, run *sandbox.Run) (string, error) {
		run.Stream("First")
		<-seen
		for range 500 {
			run.Stream(" more")
		}
		run.Stream(" no")
		return "First" + strings.Repeat(" more", 500) + " no", nil
	}))
	id := r.Send(sandbox.Task{Text: "go"})
	rig.Must(r.Hub.Events(id).Find(r.Ctx, func(e sandbox.TaskEvent) bool { return e.Text == "First" }))(t)
	close(seen)
	end := r.Completion(id, 1)
	streamed, events := "", r.Hub.Events(id).All()
	for _, event := range events[:len(events)-1] {
		streamed += event.Text
	}
	equal(t, "the deltas joined", streamed, end.Text)
	if len(events) > 250 {
		t.Errorf("500 pieces went out as %d frames", len(events))
	}
}
