package relay

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/task"
)

func TestChannelCalls(t *testing.T) {
	t.Parallel()
	f := running(t, sandbox.RelayOptions{})
	id := f.room.ID
	equal(t, "a memory that was never written", *must(f.Memory(f.ctx, id)).Content, "")
	equal(t, "writing it", f.SetMemory(f.ctx, id, "notes"), nil)
	equal(t, "the memory", *must(f.Memory(f.ctx, id)).Content, "notes")

	topic := string(must(f.CreateTopic(f.ctx, id, "plans")).ID)
	moved := f.room.Say("pat", "moved").ID
	f.room.Say("pat", "left")
	equal(t, "messages moved", must(f.MoveMessages(f.ctx, id, topic, []string{moved, "unknown"})), 1)
	equal(t, "the topic's count", must(f.Topics(f.ctx, id))[0].MessageCount, 1)
	page := must(f.Messages(f.ctx, id, Query{TopicID: topic}))
	equal(t, "the topic's messages", fmt.Sprint(len(page.Messages), " ", page.Messages[0].ID), "1 "+moved)

	equal(t, "raising attention", f.RaiseAttention(f.ctx, id, "info", "look"), nil)
	equal(t, "its reason", f.room.Attention.All()[0].Reason, "look")
	contains(t, "a refusal", f.RaiseAttention(f.ctx, id, "loud", "look"), "refused", "HTTP 400")
}

func TestAMemoryThatCannotBeReadIsNotAnEmptyOne(t *testing.T) {
	t.Parallel()
	f := running(t, sandbox.RelayOptions{})
	for _, fault := range []sandbox.Fault{
		{Status: 500}, {Status: 404, Body: "channel not found"}, {Status: 200, Body: "<html>"}, {Status: 200, Body: "{}"},
	} {
		f.relay.Inject(fault)
		if _, err := f.Memory(f.ctx, f.room.ID); err == nil {
			t.Errorf("%+v passed for a memory", fault)
		}
	}
}

func TestAListingMayBeABareArray(t *testing.T) {
	t.Parallel()
	page := readPage([]byte(`[{"id":"a","content":"hi"},{"type":"channel_message","message":{"id":"b"}}]`))
	equal(t, "the ids", page.Messages[0].id()+page.Messages[1].id(), "ab")
}

func TestABriefingHasTheChannelsContext(t *testing.T) {
	t.Parallel()
	f := running(t, sandbox.RelayOptions{})
	f.room.SetMemory("MEMORY")
	f.room.AddTopic("TOPIC")
	f.room.AddPin(sandbox.Pin{CachedContent: new("PINNED" + strings.Repeat("p", 1<<20)), InjectContext: true})
	f.room.AddPin(sandbox.Pin{CachedContent: new("UNWANTED")})
	brief := func(kind task.Kind) string {
		return fmt.Sprint(f.Brief(f.ctx, task.Task{Kind: kind, RemoteID: f.room.ID}))
	}
	whole := brief(task.Mention)
	contains(t, "the briefing", whole, "MEMORY", "TOPIC", "PINNED", f.room.ID, "You were mentioned")
	equal(t, "it keeps to its limits", len(whole) < 2*maxPinBytes && !strings.Contains(whole, "UNWANTED"), true)
	f.relay.Inject(sandbox.Fault{Status: 500, Times: sandbox.Always})
	contains(t, "while the relay fails", brief(task.FlowTurn), "do not overwrite it", "your turn in a flow")
}

func TestMembersSeeTheAgentAtWorkOnceItHasDecidedToSpeak(t *testing.T) {
	t.Parallel()
	f := running(t, sandbox.RelayOptions{})
	for _, kind := range []task.Kind{task.Mention, task.Talk} {
		follower := f.Follow(task.Task{Kind: kind, RemoteID: f.room.ID})
		follower.Running()
		follower.Text("a")
		follower.Text("b")
		follower.Close()
	}
	f.relay.SendRaw(`{"type":"heartbeat"}`)
	must(f.relay.Frames.Find(f.ctx, func(frame sandbox.AgentFrame) bool { return frame.Type == "heartbeat_ack" }))
	var frames []string
	for _, frame := range f.relay.Frames.All() {
		frames = append(frames, strings.TrimPrefix(frame.Type, "activity_")+" "+frame.Activity)
	}
	equal(t, "the frames", strings.Join(frames, ","),
		"start thinking,start typing,stop typing,start typing,stop typing,heartbeat_ack ")
}
