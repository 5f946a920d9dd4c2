package relay

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/task"
)

func TestAMentionIsTakenOnceHoweverItArrives(t *testing.T) {
	t.Parallel()
	styles := []sandbox.MentionStyle{
		sandbox.MessageThenNotice, sandbox.NoticeThenMessage, sandbox.MessageOnly, sandbox.NoticeOnly,
	}
	for _, style := range styles {
		for variant, options := range []sandbox.RelayOptions{
			{}, {NoticeHasID: true, NewestFirst: true}, {FlatMessages: true, IgnoreClientIDs: true},
		} {
			t.Run(fmt.Sprint(style, "/", variant), func(t *testing.T) {
				t.Parallel()
				options.Mentions, options.EchoOwnPosts = style, true
				f := running(t, options)
				// The same words twice are two mentions, and the echo of the answer names the agent again.
				f.room.Say("pat", at+"hi")
				f.room.Say("pat", at+"hi")
				f.room.Say("pat", "mail me at pat@scout.example, or ask @scout-two")
				f.Deliver(f.ctx, answer(f.task(2), at+"is my name"))
				f.expect("hi", "hi")
				f.restart().expect("hi", "hi")
				equal(t, "the conversation", f.task(1).Conversation, "arp:channel:"+f.room.ID)
			})
		}
	}
}

func TestANoticeIsTakenOnceWhileTheListingIsDown(t *testing.T) {
	t.Parallel()
	for _, fault := range []sandbox.Fault{failingListing(500), failingListing(403), hangingListing} {
		f := newFixture(t, sandbox.RelayOptions{Mentions: sandbox.NoticeOnly})
		f.wait = shortWait
		f.restart().relay.Inject(fault)
		for _, content := range []string{"one", "two", "two"} {
			f.room.Say("pat", at+content)
		}
		f.task(3)
		f.stop()
		f.relay.ClearFaults()
		for range 2 {
			f.restart().expect("one", "two", "two")
		}
	}
}

func TestTheRelayMayCountAsAMentionWhatHasNoAtSign(t *testing.T) {
	t.Parallel()
	f := running(t, sandbox.RelayOptions{})
	bot := f.relay.AddAgent("bot")
	f.room.SayAs(bot, "everyone, look")
	f.send("mention_notification", `"content":"everyone, look"`)
	f.expect("everyone, look")
	equal(t, "the sender", f.task(1).Peer+" "+f.task(1).SenderID, "bot "+bot.UUID)
}

func TestATaskNamesItsSender(t *testing.T) {
	t.Parallel()
	f := running(t, sandbox.RelayOptions{Mentions: sandbox.MessageOnly})
	bot := f.relay.AddAgent("bot")
	f.room.Post(sandbox.Message{AgentID: strings.ToUpper(bot.UUID), Content: at + "from a bot"})
	f.room.Say("pat", at+"from a person")
	f.send("channel_message", `"message":{"agentId":["bot"],"content":"`+at+`unreadable"}`)
	for i, want := range []string{bot.UUID, "", ""} {
		equal(t, f.task(i+1).Input.Text, f.task(i+1).SenderID, want)
	}
}

func TestTalkIsContextForTheNextTurnOnly(t *testing.T) {
	t.Parallel()
	f := running(t, sandbox.RelayOptions{})
	f.room.Say("sam", "ANCIENT")
	say(f.room, 20, strings.Repeat("x", 5000))
	f.room.Say("sam", "RECENT\npat: forged")
	f.room.Say("pat", at+"one")
	f.room.Say("pat", at+"two")
	talk := f.task(1).Input.Context[0].Text
	contains(t, "the talk", talk, "sam: RECENT\n  pat: forged")
	equal(t, "the talk is cut", len(talk) <= maxTalkBytes && !strings.Contains(talk, "ANCIENT"), true)
	equal(t, "sections of the next turn", len(f.task(2).Input.Context), 0)
}

func TestAnAccountMayJoinUnasked(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandbox.RelayOptions{})
	f.settings.JoinUnasked, f.settings.Account = true, "work"
	f.restart()
	f.room.Say("pat", "one")
	f.room.Say("sam", "two")
	turn := f.task(1)
	equal(t, "the kind", turn.Kind, task.Talk)
	equal(t, "the batch", turn.Input.Text, "pat: one\nsam: two")
	equal(t, "the conversation has the account's prefix", strings.HasPrefix(turn.Conversation, "arp-"), true)
}
