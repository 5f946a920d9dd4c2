//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/realclaw"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

func TestATaskItsFollowUpAndALongReply(t *testing.T) {
	r := launch(prepare(t, func(_ context.Context, request *realclaw.Request, reply *realclaw.Reply) {
		if question(request) == "long" {
			reply.Say(longText())
			return
		}
		reply.Say(fmt.Sprint("remembers: ", request.Contains("the word is plum")))
	}))
	for _, sender := range []sandbox.Task{{Owner: true}, {UserID: "stranger"}} {
		sender.Text = "the word is plum"
		sender.ID = r.Send(sender)
		sender.Text = "which word?"
		r.Send(sender)
		expect(t, "the follow-up", r.Completion(sender.ID, 2).Text, "remembers: true")
	}
	expect(t, "another sender", r.Ask(sandbox.Task{UserID: "other", Text: "which word?"}).Text, "remembers: false")
	if got := r.Ask(sandbox.Task{Text: "long"}).Text; got != longText() {
		t.Errorf("the reply has %d bytes, want %d", len(got), len(longText()))
	}
}

func TestAMentionAFlowAndItsSynthesis(t *testing.T) {
	r := launch(prepare(t, func(_ context.Context, request *realclaw.Request, reply *realclaw.Reply) {
		if strings.Contains(question(request), "quiet") {
			reply.Say("NO_REPLY")
			return
		}
		reply.Say(fmt.Sprint("re: ", question(request), ", synthesis: ", strings.Contains(request.Prompt(), "its synthesis")))
	}))
	r.Channel.Say("pat", "@"+stage.AgentName+" be quiet")
	r.Channel.Say("pat", "@"+stage.AgentName+" hello")
	expect(t, "the first post", r.Post(1).Content, "hello")
	posts := rig.Must(r.Channel.StartFlow(sandbox.FlowOptions{Topic: "names"}).Wait(r.Ctx))(t)
	if len(posts) != 2 || posts[0].Content != "re: names, synthesis: false" || posts[1].Content != "re: names, synthesis: true" || !posts[1].IsSynthesis {
		t.Errorf("the flow is %+v", posts)
	}
}

func TestOnlyTheOwnerHasAShell(t *testing.T) {
	r := launch(prepare(t, usesTools(func(request *realclaw.Request) []call {
		command := map[string]string{"command": "touch " + question(request)}
		return []call{{"exec", command}, {"tool_call", struct {
			ID   string            `json:"id"`
			Args map[string]string `json:"args"`
		}{"exec", command}}}
	})))
	for _, sender := range []sandbox.Task{{UserID: "stranger"}, {Owner: true}} {
		sender.Text = filepath.Join(t.TempDir(), "proof")
		end := r.Ask(sender)
		if _, err := os.Stat(sender.Text); (err == nil) != sender.Owner {
			t.Errorf("owner: %v, but the file: %v; the answer: %s", sender.Owner, err, end.Text)
		}
	}
}

func TestRemoteTextIsNoCommandSkillOrPath(t *testing.T) {
	var picture bytes.Buffer
	private := filepath.Join(claw.Home(), ".openclaw", "workspace", "private.png")
	if err := png.Encode(&picture, image.NewGray(image.Rect(0, 0, 8, 8))); err != nil {
		t.Fatal(err)
	}
	if err := os.MkdirAll(filepath.Dir(private), 0o700); err != nil || os.WriteFile(private, picture.Bytes(), 0o600) != nil {
		t.Fatal("cannot write the owner's picture")
	}
	r := launch(prepare(t, func(_ context.Context, request *realclaw.Request, reply *realclaw.Reply) {
		images := 0
		for _, message := range request.Messages {
			images += len(message.Images)
		}
		reply.Say(fmt.Sprint("images: ", images, ", notes: ", request.Contains("NOTES")))
	}))
	for _, text := range []string{"/new", "/reset", "/skill weather", `it costs $weather or \\$weather`, "look at " + private} {
		expect(t, text, r.Ask(sandbox.Task{UserID: "stranger", Text: text}).Text, "images: 0")
	}
	files := []sandbox.FilePart{r.Hub.AddFile(sandbox.File{Name: "a.png", Content: picture.Bytes()}), r.Hub.AddFile(sandbox.File{Name: "a.txt", Content: []byte("NOTES")})}
	expect(t, "attachments", r.Ask(sandbox.Task{UserID: "stranger", Text: "see", Files: files}).Text, "images: 1, notes: true")
}

func TestPrivateMarkupNeverReachesTheHub(t *testing.T) {
	pieces := map[string][]string{
		"think":  {"<thi", "nk>SECRET", " plan</think>", "Hello", " there"},
		"media":  {"Hello\n", "MED", "IA:/home/SECRET/chart.png", "\nthere"},
		"silent": {"NO", "_RE", "PLY"},
		"no":     {"No"},
		"note":   {"NO", "TE: hello"},
	}
	r := launch(prepare(t, func(ctx context.Context, request *realclaw.Request, reply *realclaw.Reply) {
		for _, piece := range pieces[question(request)] {
			reply.Say(piece)
			pause(ctx, 4)
		}
	}))
	for text, want := range map[string]string{"think": "Hello there", "media": "here: chart.png]", "silent": "nothing to say", "no": "No", "note": "NOTE: hello"} {
		end := r.Ask(sandbox.Task{Text: text})
		deltas, _ := streamed(r, end.TaskID)
		expect(t, text, deltas+end.Text, want, "!SECRET", "!MED", "!<thi", "!NO_")
	}
}

func TestAPrivateMemoryStaysOutOfEveryAccountsChannels(t *testing.T) {
	memory := filepath.Join(claw.Home(), ".openclaw", "workspace", "MEMORY.md")
	if err := os.WriteFile(memory, []byte("PRIVATE-MEMORY"), 0o600); err != nil {
		t.Fatal(err)
	}
	defer os.Remove(memory)
	r := prepare(t, func(_ context.Context, request *realclaw.Request, reply *realclaw.Reply) {
		reply.Say(fmt.Sprint("sees it: ", request.Contains("PRIVATE-MEMORY")))
	})
	second := r.Relay.AddAgent("second")
	shared := r.Relay.AddChannel("shared", r.Agent, second)
	r.Env["ARP_TRUSTED_CHANNELS"], r.Env["SIDECLAW_CONFIG"] = shared.ID, filepath.Join(t.TempDir(), "own.json5")
	settings := fmt.Sprintf(`{relays: {work: {relayUrl: %q, token: %q, agentId: "second", trustedChannels: [%q]}}}`, r.Relay.URL(), second.Token, shared.ID)
	if err := os.WriteFile(r.Env["SIDECLAW_CONFIG"], []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	launch(r)
	shared.Say("pat", "@second @"+stage.AgentName+" hello")
	for _, agent := range []sandbox.RelayAgent{r.Agent, second} {
		expect(t, agent.Name, rig.Must(shared.WaitPost(r.Ctx, agent, 1))(t).Content, "sees it: false")
	}
	expect(t, "a stranger on the hub", r.Ask(sandbox.Task{Text: "hello"}).Text, "sees it: false")
	expect(t, "the owner on the hub", r.Ask(sandbox.Task{Owner: true, Text: "hello"}).Text, "sees it: true")
}
