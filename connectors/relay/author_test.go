package relay

import (
	"fmt"
	"testing"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/sandbox"
)

func readFrame(t *testing.T, data string) (in frame) {
	t.Helper()
	if err := wire.Decode([]byte(data), &in); err != nil {
		t.Fatalf("%s: %v", data, err)
	}
	return in
}

func TestWhoCountsAsAPerson(t *testing.T) {
	for members, want := range map[string]bool{
		`"agentName":"pat"`:                           true,
		`"agentId":null,"messageType":"human"`:        true,
		`"agentId":{"String":"","Valid":false}`:       true,
		`"agentId":"bot","messageType":"human"`:       false,
		`"messageType":"agent"`:                       false,
		`"messageType":["human"]`:                     false,
		`"messageType":{"message":"human"}`:           false,
		`"agentId":true`:                              false,
		`"agentId":["bot"]`:                           false,
		`"agentId":{}`:                                false,
		`"agentId":{"id":"bot"}`:                      false,
		`"agentId":{"String":7,"Valid":true}`:         false,
		`"agentId":"bot","agentId":""`:                false,
		`"messageType":"agent","messageType":"human"`: false,
	} {
		if got := readFrame(t, `{"message":{"content":"hi",`+members+`}}`).post().fromPerson(); got != want {
			t.Errorf("%s: got %v", members, got)
		}
	}
	for _, data := range []string{`{"senderId":"pat","content":"hi"}`, `{"message":"hi"}`, `{"message":{}}`} {
		if readFrame(t, data).post().fromPerson() {
			t.Errorf("%s counts as a person's", data)
		}
	}
}

func TestAFrameBelongsToOneReadableChannel(t *testing.T) {
	for data, want := range map[string]string{
		`{"channelId":"a"}`: "a",
		`{"channelId":null,"message":{"channelId":"a"}}`:  "a",
		`{"channelId":"a","message":{"channelId":"a"}}`:   "a",
		`{"channelId":{"String":"a","Valid":true}}`:       "a",
		`{"channelId":{"String":"a","Valid":false}}`:      "skipped",
		`{"channelId":{"message":"a"}}`:                   "skipped",
		`{"channelId":"b","channelId":"a"}`:               "skipped",
		`{"channelId":"a","message":{"channelId":"b"}}`:   "skipped",
		`{"channelId":"a","message":{"channelId":["b"]}}`: "skipped",
		`{"channelId":["b"],"message":{"channelId":"a"}}`: "skipped",
	} {
		got, ok := readFrame(t, data).channelID()
		if !ok {
			got = "skipped"
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", data, got, want)
		}
	}
}

// refusedAsLoop posts a mention, and reports whether the loop limit refused it.
func (f *fixture) refusedAsLoop(from sandbox.Message) bool {
	f.t.Helper()
	n := f.inbox.Accepted.Len() + 1
	from.Content = fmt.Sprint(at, n)
	f.room.Post(from)
	turn := f.task(n)
	if turn.Reason == "" {
		f.Deliver(f.ctx, answer(turn, "@bot and you?"))
	}
	return turn.Reason == fault.LoopLimit
}

func TestTheLoopLimitStopsAgentsAndNeverAPerson(t *testing.T) {
	t.Parallel()
	person := sandbox.Message{AgentName: "pat", MessageType: "human"}
	for name, c := range map[string]struct {
		options           sandbox.RelayOptions
		noListing, noUUID bool
	}{
		"whole messages":          {},
		"a bot without an id":     {noUUID: true},
		"flat frames":             {options: sandbox.RelayOptions{FlatMessages: true, EchoOwnPosts: true}},
		"flat frames and no id":   {options: sandbox.RelayOptions{FlatMessages: true}, noUUID: true},
		"flat frames, no listing": {options: sandbox.RelayOptions{FlatMessages: true}, noListing: true},
		"notices":                 {options: sandbox.RelayOptions{Mentions: sandbox.NoticeOnly}},
		"notices, no listing":     {options: sandbox.RelayOptions{Mentions: sandbox.NoticeOnly}, noListing: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := running(t, c.options)
			bot := sandbox.Message{AgentName: "bot", MessageType: "agent"}
			if !c.noUUID {
				bot.AgentID = f.relay.AddAgent("bot").UUID
			}
			if c.noListing {
				f.relay.Inject(failingListing(403))
			}
			answers := 0
			for answers <= maxStreak && !f.refusedAsLoop(bot) {
				answers++
			}
			equal(t, "answers to the bot", answers, maxStreak/2)
			contains(t, "the problem", f.waitProblem("relay_loop_limit").Message, f.room.ID)
			for i := range maxStreak + 1 {
				equal(t, fmt.Sprint("a person's mention ", i, " is refused"), f.refusedAsLoop(person), false)
			}
			if !c.noListing {
				f.expectNoProblem()
			}
		})
	}
}

func TestAPersonsFlatMessageCountsAfterARestart(t *testing.T) {
	t.Parallel()
	f := running(t, sandbox.RelayOptions{FlatMessages: true})
	bot := sandbox.Message{AgentID: f.relay.AddAgent("bot").UUID, AgentName: "bot", MessageType: "agent"}
	for range maxStreak/2 - 1 {
		f.refusedAsLoop(bot)
	}
	f.room.Say("pat", "carry on")
	f.idle()
	f.stop()
	// The catch-up must not be what finds the person.
	f.relay.Configure(func(o *sandbox.RelayOptions) { o.FlatMessages = false })
	f.relay.Inject(sandbox.Fault{Method: "GET", Path: "/messages", Status: 403})
	f.restart().idle()
	for range 3 {
		equal(t, "the bot is refused", f.refusedAsLoop(bot), false)
	}
}
