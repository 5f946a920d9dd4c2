//go:build e2e

// Package upgrade_test hands the state folder of the last release, built from git's history, to this version.
package upgrade_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/cli/client"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/statedir"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

const (
	released = "bacc3cc"
	at       = "@" + stage.AgentName + " "
	// standing is context that only a conversation's first turn is given.
	standing = "STANDING CONTEXT"
)

func buildReleased(t *testing.T) string {
	dir := t.TempDir()
	for _, arguments := range [][]string{
		{"git", "-C", "../../..", "archive", "-o", filepath.Join(dir, "source.tar"), released},
		{"tar", "-C", dir, "-xf", filepath.Join(dir, "source.tar")},
		{"go", "build", "-C", dir, "-trimpath", "-buildvcs=false", "-o", "released", "./cmd/sideclaw"},
	} {
		if output, err := exec.CommandContext(t.Context(), arguments[0], arguments[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", arguments, err, output)
		}
	}
	return filepath.Join(dir, "released")
}

func serve(r *rig.Rig, binary string) *exec.Cmd {
	command, like := exec.CommandContext(r.Ctx, binary, "serve"), r.Command()
	command.Dir, command.Env = like.Dir, like.Env
	return command
}

// start runs a binary, and points the rig at it.
func start(r *rig.Rig, binary string) (kill func()) {
	command := serve(r, binary)
	command.Stderr = r.T.Output()
	rig.Must(0, command.Start())(r.T)
	kill = sync.OnceFunc(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	r.T.Cleanup(kill)
	r.Until("it has recorded its address", func() bool {
		r.URL, _ = statedir.URL(r.StateDir())
		return r.URL != ""
	})
	conn := rig.Must(client.Dial(r.URL, "", ""))(r.T)
	r.T.Cleanup(func() { _ = conn.Close() })
	r.Conn = conn
	r.WaitConnected()
	return kill
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func completions(r *rig.Rig, id string) (texts []string) {
	for _, event := range r.Hub.Events(id).All() {
		if event.Complete {
			texts = append(texts, event.Text)
		}
	}
	return texts
}

func posts(r *rig.Rig, channel *sandbox.Channel) (texts []string) {
	for _, m := range channel.Messages.All() {
		if m.AgentID == r.Agent.UUID {
			texts = append(texts, strings.ReplaceAll(m.Content, at, ""))
		}
	}
	return texts
}

func waitFor(r *rig.Rig, text, state string) {
	r.T.Helper()
	r.WaitTask(state+": "+text, func(t *pb.Task) bool { return strings.HasSuffix(t.Text, text) && t.State == state })
}

func runOf(r *rig.Rig, text string) *sandbox.Run {
	r.T.Helper()
	found, err := r.Gateway.Runs.Find(r.Ctx, func(run *sandbox.Run) bool {
		return strings.HasSuffix(stage.Question(run.Message), text)
	})
	if err != nil {
		r.T.Fatalf("no run for %q: %v", text, err)
	}
	return found
}

func TestTheLastReleasesWorkIsNeitherLostNorRepeated(t *testing.T) {
	old := buildReleased(t)
	rig.Binary(t) // built before the rig's clock runs
	upgraded, died, hubStalled := make(chan struct{}), make(chan struct{}), make(chan bool, 2)
	script := func(ctx context.Context, run *sandbox.Run) (string, error) {
		if strings.Contains(stage.Question(run.Message), "running") {
			select {
			case <-upgraded:
			case <-ctx.Done():
				return "", ctx.Err()
			}
		}
		return rig.Echo(ctx, run)
	}
	// The hub reads one answer, and no further until the old version has died.
	stall := func(event sandbox.TaskEvent) {
		if event.Complete && event.TaskID == "doubt" {
			hubStalled <- true
			select {
			case <-died:
			case <-t.Context().Done():
			}
		}
	}
	r := rig.New(t, stage.Options{Gateway: sandbox.GatewayOptions{Script: script}, Hub: sandbox.HubOptions{OnTaskEvent: stall}})
	r.Env["SIDECLAW_CONCURRENT_TURNS"], r.Env["SOCIETY_AI_TRUSTED_USERS"] = "16", "friend"
	r.Env["SIDECLAW_AGENT"] = "main" // else the old version asks with agents.list, which the sandbox does not have
	channel := func(name string) *sandbox.Channel { return r.Relay.AddChannel(name, r.Agent) }
	busy, doubtful, refusing, flowing := channel("busy"), channel("doubtful"), channel("refusing"), channel("flowing")
	kill := start(r, old)

	// Finished work.
	ask := func(text string) {
		r.Ask(sandbox.Task{Owner: true, SessionID: "s", Text: text, Blocks: []sandbox.Block{{Kind: "identity", Text: standing}}})
	}
	ask("hub first")
	r.Channel.Say("pat", at+"relay first")
	r.Post(1)
	delegate := func(id, more string) string {
		_, body := r.REST("POST", "/api/delegate",
			`{"agent_id":"weather-bot","skill_id":"forecast","message":"rain?","request_id":"`+id+`"`+more+`}`)
		return body
	}
	post := func() string {
		_, body := r.REST("POST", "/api/relay/post", `{"channel_id":"`+r.Channel.ID+`","content":"posted","request_id":"p"}`)
		return body
	}
	delegated, posted := delegate("finished", ""), post()
	r.WaitIdle()

	// Running and queued work, and an answer that waits behind it.
	r.Send(sandbox.Task{ID: "lane", UserID: "friend", SessionID: "a", Text: "hub running"})
	r.Send(sandbox.Task{ID: "lane", UserID: "friend", SessionID: "b", Text: "hub undelivered"})
	r.Send(sandbox.Task{ID: "lane", UserID: "friend", SessionID: "a", Text: "hub queued"})
	busy.Say("pat", at+"relay running")
	busy.Say("pat", at+"relay queued")
	flow := flowing.StartFlow(sandbox.FlowOptions{Topic: "flow running", MaxTurns: 2})
	for _, text := range []string{"hub running", "relay running", "flow running"} {
		runOf(r, text)
	}
	waitFor(r, "hub undelivered", "completed")
	waitFor(r, "hub queued", "queued")
	waitFor(r, "relay queued", "queued")

	// Answers that the relay refuses for now, and answers and a delegation that may have arrived.
	r.Relay.Inject(sandbox.Fault{Method: "POST", Path: refusing.ID, Status: 429, Times: sandbox.Always})
	refusing.Say("pat", at+"relay undelivered")
	waitFor(r, "relay undelivered", "completed")
	r.Relay.Inject(sandbox.Fault{Method: "POST", Path: doubtful.ID, After: true, Hang: true})
	doubtful.Say("pat", at+"relay in doubt")
	rig.Must(doubtful.WaitPost(r.Ctx, r.Agent, 1))(t)
	r.Send(sandbox.Task{ID: "doubt", Text: "hub in doubt"})
	<-hubStalled
	delegate("cut", `,"return_immediately":true`)
	before := rig.Must(r.Tasks().ListTasks(r.Ctx, &pb.ListTasksRequest{}))(t).Tasks
	kill()
	close(died)
	r.Relay.ClearFaults()
	r.Channel.Say("pat", at+"relay missed")

	journal := filepath.Join(r.StateDir(), "journal.db")
	stored := rig.Must(os.ReadFile(journal))(t)
	checked := rig.Must(r.Command("journal", "check").CombinedOutput())(t)
	equal(t, "a check sees format 1", strings.Contains(string(checked), "format: 1"), true)
	equal(t, "a check changes nothing", string(rig.Must(os.ReadFile(journal))(t)) == string(stored), true)

	r.StartBinary()
	r.WaitConnected()
	close(upgraded)
	flowPosts := rig.Must(flow.Wait(r.Ctx))(t)
	r.Post(3)
	r.WaitIdle()
	equal(t, "the repeated delegation", delegate("finished", ""), delegated)
	equal(t, "the repeated post", post(), posted)
	equal(t, "the cut delegation is unknown", strings.Contains(delegate("cut", ""), "OUTCOME_UNKNOWN"), true)
	ask("hub second")
	r.Channel.Say("pat", at+"relay second")
	r.Post(4)
	r.WaitIdle()

	equal(t, "the hub's answers", completions(r, "lane"), "[re: hub running re: hub undelivered re: hub queued]")
	// The hub gives no receipt, so an answer in doubt is sent once more, and that is recorded.
	equal(t, "the hub's answer in doubt", completions(r, "doubt"), "[re: hub in doubt re: hub in doubt]")
	equal(t, "the first channel", posts(r, r.Channel), "[re: relay first posted re: relay missed re: relay second]")
	equal(t, "the busy channel", posts(r, busy), "[re: relay running re: relay queued]")
	equal(t, "the post in doubt", posts(r, doubtful), "[re: relay in doubt]")
	equal(t, "the refused post", posts(r, refusing), "[re: relay undelivered]")
	equal(t, "the flow's posts", len(flowPosts), 3)
	equal(t, "the flow's synthesis", flowPosts[2].IsSynthesis, true)
	equal(t, "at most the two delegations were sent", r.Hub.Delegations.Len() <= 2, true)
	equal(t, "runs: 6 for the hub, 7 for mentions and 3 for the flow", r.Gateway.Runs.Len(), 16)
	equal(t, "a trusted user's queued turn", runOf(r, "hub queued").SessionKey, runOf(r, "hub running").SessionKey)
	equal(t, "its agent", runOf(r, "hub queued").AgentID, "main")
	for _, network := range []string{"hub", "relay"} {
		first, second := runOf(r, network+" first"), runOf(r, network+" second")
		equal(t, network+": the session", second.SessionKey, first.SessionKey)
		equal(t, network+": it has its history", len(second.Earlier) > 0, true)
	}
	equal(t, "the first turn has the standing context", strings.Contains(runOf(r, "hub first").Message, standing), true)
	equal(t, "a later one has it again", strings.Contains(runOf(r, "hub second").Message, standing), false)
	equal(t, "tasks that the old version left", len(before), 14)
	for _, was := range before {
		now := rig.Must(r.Tasks().GetTask(r.Ctx, &pb.GetTaskRequest{Id: was.Id}))(t).Task
		equal(t, "task "+was.Id, []string{now.Kind, now.Trust, now.Text}, []string{was.Kind, was.Trust, was.Text})
		if now.Kind != "delegation" {
			equal(t, now.Text, now.State+" and "+now.Delivery, "completed and delivered")
		}
	}

	r.Stop()
	refusal, err := serve(r, old).CombinedOutput()
	if err == nil || !strings.Contains(string(refusal), "written by a newer sideclaw") {
		t.Errorf("the old version, on the migrated journal: %v\n%s", err, refusal)
	}
}
