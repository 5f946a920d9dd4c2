package integration_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

func TestAnAnswerWaitsForTheRelayAndTheAgentThatItCameUnder(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change  func(r *rig.Rig, other sandbox.RelayAgent)
		problem string
	}{
		"another relay": {func(r *rig.Rig, _ sandbox.RelayAgent) {
			relay := rig.Must(sandbox.StartRelay(sandbox.RelayOptions{}))(r.T)
			r.T.Cleanup(relay.Close)
			agent := relay.AddAgent(stage.AgentName)
			relay.AddChannel("theirs", agent).Say("kim", at+"from before the first start there")
			r.Env["ARP_RELAY_URL"], r.Env["ARP_TOKEN"] = relay.URL(), agent.Token
		}, "network_removed"},
		"another agent": {func(r *rig.Rig, other sandbox.RelayAgent) {
			r.Env["ARP_AGENT_ID"], r.Env["ARP_TOKEN"] = other.Name, other.Token
		}, "network_removed"},
		"another agent's token": {func(r *rig.Rig, other sandbox.RelayAgent) {
			r.Env["ARP_TOKEN"] = other.Token
		}, "relay_bad_token"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.Running(t, stage.Options{})
			other := r.Relay.AddAgent("other")
			shared := r.Relay.AddChannel("shared", r.Agent, other)
			r.Relay.Inject(sandbox.Fault{Method: "POST", Status: 429, RetryAfter: time.Hour})
			shared.Say("pat", at+"hi")
			r.Until("the first try has failed", func() bool { return strings.Contains(r.Log(), "HTTP 429") })
			r.Kill()

			original := maps.Clone(r.Env)
			c.change(r, other)
			r.Start().WaitProblem(c.problem)
			r.Stop()
			equal(t, "messages", shared.Messages.Len(), 1)

			r.Env = original
			r.Env["ARP_TOKEN"] = r.Relay.RotateToken(r.Agent).Token
			r.Start()
			equal(t, "with a new token of its own", rig.Must(shared.WaitPost(r.Ctx, r.Agent, 1))(t).Content, "re: "+at+"hi")
			equal(t, "runs", r.Gateway.Runs.Len(), 1)
		})
	}
}

func TestAPersonIsNeverTakenForALoop(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{Relay: sandbox.RelayOptions{Mentions: sandbox.NoticeOnly}})
	for i := range 20 {
		r.Channel.Say("pat", fmt.Sprint(at, i))
	}
	// This moves the cursor past the mentions while their notices are held.
	r.Channel.SayAs(r.Relay.AddAgent("bot"), "talk")
	equal(t, "the last answer", r.Post(20).Content, "re: "+at+"19")
}

func TestMissedMentionsAreAnsweredOnceAndOldOnesNever(t *testing.T) {
	t.Parallel()
	for _, newestFirst := range []bool{false, true} {
		r := rig.New(t, stage.Options{Relay: sandbox.RelayOptions{NewestFirst: newestFirst}})
		for range 3000 {
			r.Channel.Say("pat", at+"before the first start")
		}
		r.Start().WaitConnected().Stop()
		unseen := r.Relay.AddChannel("joined meanwhile", r.Agent)
		unseen.Say("pat", at+"elsewhere")
		r.Channel.Say("pat", at+"one")
		for range 450 {
			r.Channel.Say("pat", "talk")
		}
		r.Channel.Say("pat", at+"two")
		r.Relay.Inject(sandbox.Fault{Method: "GET", Path: "/messages", Status: 503, Times: 2})
		before := r.Relay.Requests.Len()
		settle(r.Start().WaitConnected())
		rig.Must(unseen.WaitPost(r.Ctx, r.Agent, 1))(t)
		if requests := r.Relay.Requests.Len() - before; requests > 45 {
			t.Errorf("catching up took %d requests", requests)
		}
		r.Relay.Cut()
		settle(r)
		equal(t, "the posts", strings.ReplaceAll(strings.Join(posts(r), ","), "re: "+at, ""), "one,two,last,last")
		equal(t, "messages in the other channel", unseen.Messages.Len(), 2)
	}
}

func TestChannelListsDecideWhoIsHeardAndTrusted(t *testing.T) {
	t.Parallel()
	r := rig.New(t, stage.Options{})
	home, ignored := r.Relay.AddChannel("home", r.Agent), r.Relay.AddChannel("ignored", r.Agent)
	r.Env["ARP_CHANNELS"], r.Env["ARP_TRUSTED_CHANNELS"] = r.Channel.ID+","+strings.ToUpper(home.ID), home.ID
	r.Start().WaitConnected()
	ignored.Say("pat", at+"hi")
	ignored.StartFlow(sandbox.FlowOptions{Topic: "x"})
	home.Say("pat", at+"hi")
	equal(t, "the trusted channel's agent", run(r, 1).AgentID, "main")
	settle(r)
	equal(t, "another channel's agent", run(r, 2).AgentID, "guest")
	equal(t, "runs", r.Gateway.Runs.Len(), 2)
	status, _ := r.REST("POST", "/api/relay/post", `{"channel_id":"`+ignored.ID+`","content":"hi"}`)
	equal(t, "a post outside the list", status, 403)
}

func TestTwoAccountsAreTwoSpeakers(t *testing.T) {
	t.Parallel()
	r := rig.New(t, stage.Options{})
	second := r.Relay.AddAgent("second")
	shared := r.Relay.AddChannel("shared", r.Agent, second)
	r.Env["SIDECLAW_CONFIG"] = filepath.Join(r.Env["HOME"], "own.json5")
	settings := fmt.Sprintf(`{relays: {work: {relayUrl: %q, token: %q, agentId: "second"}}}`, r.Relay.URL(), second.Token)
	if err := os.WriteFile(r.Env["SIDECLAW_CONFIG"], []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	r.Start().WaitConnected()
	flow := rig.Must(shared.StartFlow(sandbox.FlowOptions{Topic: "x"}).Wait(r.Ctx))(t)
	equal(t, "the speakers", flow[0].AgentName+" "+flow[1].AgentName, stage.AgentName+" second")
	equal(t, "turns that the second account sees of the first's", len(run(r, 2).Earlier), 0)
	_, answer := r.REST("POST", "/api/relay/post", `{"channel_id":"`+shared.ID+`","content":"hi"}`)
	contains(t, "a post with no account", answer, "account: needed to choose between default, work")
	r.REST("POST", "/api/relay/post", `{"channel_id":"`+shared.ID+`","content":"as work","account":"work"}`)
	equal(t, "the post", rig.Must(shared.WaitPost(r.Ctx, second, 2))(t).Content, "as work")
}

func TestEveryFlowTurnEndsWithOnePost(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]sandbox.RelayOptions{
		"usual": {}, "no history": {NoRecentMessages: true}, "by name": {FlowWantsName: true, BroadcastFlowPosts: true, EchoOwnPosts: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.Running(t, stage.Options{Relay: options, Gateway: sandbox.GatewayOptions{Script: func(_ context.Context, run *sandbox.Run) (string, error) {
				replies := []string{strings.Repeat("漢", 9000), "NO_REPLY", "", "fails", "fails"}
				if reply := replies[len(run.Earlier)]; reply != "fails" {
					return reply, nil
				}
				return "", errors.New("/etc/secret")
			}}})
			flow := r.Channel.StartFlow(sandbox.FlowOptions{Topic: "TOPIC", RolePrompt: "ROLE", MaxTurns: 4})
			messages := rig.Must(flow.Wait(r.Ctx))(t)
			r.WaitIdle()
			equal(t, "posts", len(messages), 5)
			equal(t, "runs", r.Gateway.Runs.Len(), 5)
			equal(t, "the long post", messages[0].Content, strings.Repeat("漢", 3332)+"…")
			for _, m := range messages[1:] {
				equal(t, "a silent or failed turn", m.Content, "I have nothing to add this turn.")
			}
			equal(t, "the synthesis flag", messages[4].IsSynthesis && !messages[3].IsSynthesis, true)
			equal(t, "the session", run(r, 1).SessionKey, "agent:guest:arp:channel:"+r.Channel.ID+":flow:"+flow.ID)
			contains(t, "the prompt", run(r, 1).Message, "ROLE")
		})
	}
}

func TestATurnPushedAgainIsNotRunAgain(t *testing.T) {
	t.Parallel()
	for _, noHistory := range []bool{false, true} {
		g := newGate()
		options := g.options()
		options.Relay.NoRecentMessages = noHistory
		r := rig.Running(t, options)
		other := r.Relay.AddAgent("other")
		flow := r.Relay.AddChannel("flow", other, r.Agent).StartFlow(sandbox.FlowOptions{Topic: "hold"})
		flow.Say("opening")
		g.holding(r, 1)
		r.Relay.Cut()
		r.Channel.Say("pat", at+"after the cut")
		r.Post(1)
		r.Kill()
		r.Start().WaitConnected().Channel.Say("pat", at+"after the restart")
		r.Post(2)
		g.open()
		rig.Must(flow.Messages.Nth(r.Ctx, 2))(t)
		r.WaitIdle()
		equal(t, "runs of the turn", g.held.Len(), 1)
	}
}

func TestAStaleRepeatOfTheFirstTurnStartsNothing(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	channel := r.Relay.AddChannel("flow", r.Agent, r.Relay.AddAgent("other"))
	flow := channel.StartFlow(sandbox.FlowOptions{Topic: "x", MaxTurns: 4, NoSynthesis: true})
	for turn := 1; turn <= 2; turn++ {
		rig.Must(flow.Messages.Nth(r.Ctx, 2*turn-1))(t)
		r.WaitIdle()
		// Once while it is the other's turn, and once just ahead of the agent's next.
		for range 2 {
			r.Relay.SendRaw(fmt.Sprintf(`{"type":"turn_notification","channelId":%q,"flowId":%q,"topic":"x"}`, channel.ID, flow.ID))
		}
		flow.Say("the other's turn")
	}
	channel.Say("pat", at+"last")
	rig.Must(channel.WaitPost(r.Ctx, r.Agent, 3))(t)
	r.WaitIdle()
	equal(t, "runs", r.Gateway.Runs.Len(), 3)
}

func TestAStaleRepeatOfTheFirstTurnDoesNotDisplaceTheSynthesis(t *testing.T) {
	t.Parallel()
	g := newGate()
	r := rig.Running(t, scripted(func(ctx context.Context, run *sandbox.Run) (string, error) {
		if strings.Contains(run.Message, "its synthesis") {
			return g.script(ctx, run)
		}
		return "a turn", nil
	}))
	flow := r.Channel.StartFlow(sandbox.FlowOptions{Topic: "hold"})
	g.holding(r, 1)
	r.Relay.SendRaw(fmt.Sprintf(`{"type":"turn_notification","channelId":%q,"flowId":%q,"topic":"hold"}`, r.Channel.ID, flow.ID))
	r.Channel.Say("pat", at+"behind the repeat")
	r.Post(2)
	g.open()
	r.WaitIdle()
	equal(t, "the synthesis", r.WaitTask("recorded", func(t *pb.Task) bool { return t.Kind == "synthesis" }).Delivery, "delivered")
	equal(t, "runs", r.Gateway.Runs.Len(), 3)
}

func TestARetryDoesNotRepeatTheEarlierPartsOfALongPost(t *testing.T) {
	t.Parallel()
	for _, ignoreIDs := range []bool{false, true} {
		r := rig.Running(t, stage.Options{})
		r.Relay.Configure(func(o *sandbox.RelayOptions) {
			failOnce := sync.OnceFunc(func() { r.Relay.Inject(sandbox.Fault{Method: "POST", Status: 503}) })
			o.IgnoreClientIDs, o.OnMessage = ignoreIDs, func(sandbox.Message) { failOnce() }
		})
		// Its parts are all alike.
		long := strings.Repeat("x", 35_000)
		r.REST("POST", "/api/relay/post", `{"channel_id":"`+r.Channel.ID+`","content":"`+long+`"}`)
		equal(t, "bytes posted", len(strings.Join(posts(r), "")), len(long))
	}
}

func TestALateAnswerDoesNotTakeANewerFlowTurn(t *testing.T) {
	t.Parallel()
	g := newGate()
	r := rig.Running(t, g.options())
	flow := r.Relay.AddChannel("flow", r.Agent, r.Relay.AddAgent("other")).StartFlow(sandbox.FlowOptions{Topic: "hold", MaxTurns: 3, NoSynthesis: true})
	g.holding(r, 1)
	flow.Skip()
	flow.Say("the other's turn")
	r.WaitTask("queued", func(t *pb.Task) bool { return t.State == "queued" })
	g.open()
	r.WaitTask("superseded", func(t *pb.Task) bool { return t.Id == "1" && t.Delivery == "dropped" && t.Reason == "SUPERSEDED" })
	r.WaitTask("delivered", func(t *pb.Task) bool { return t.Id == "2" && t.Delivery == "delivered" })
}

func TestPostsAreRetriedWithoutDoubling(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]sandbox.Fault{
		"429": {Status: 429}, "500 before": {Status: 500, Times: 2}, "500 after": {Status: 502, After: true},
		"no response before": {}, "no response after": {After: true},
	} {
		for _, ignoreIDs := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ignoreIDs), func(t *testing.T) {
				t.Parallel()
				r := rig.Running(t, stage.Options{Relay: sandbox.RelayOptions{IgnoreClientIDs: ignoreIDs}})
				fault.Method = "POST"
				// An equal earlier answer must not be taken for this one.
				settle(r)
				r.Relay.Inject(fault)
				settle(r)
				r.Relay.Inject(fault)
				rig.Must(r.Channel.StartFlow(sandbox.FlowOptions{Topic: "x", MaxTurns: 2}).Wait(r.Ctx))(t)
				r.WaitIdle()
				equal(t, "posts", len(posts(r)), 5)
				equal(t, "runs", r.Gateway.Runs.Len(), 5)
			})
		}
	}
}

func TestALongReplyIsSplitAndSilenceIsNotPosted(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, scripted(func(ctx context.Context, run *sandbox.Run) (string, error) {
		if question := strings.TrimPrefix(stage.Question(run.Message), at); question != "last" {
			return question, nil
		}
		return rig.Echo(ctx, run)
	}))
	for _, silence := range []string{"NO_REPLY", "**no_reply**", "Done.\n\nNO_REPLY"} {
		r.Channel.Say("pat", at+silence)
	}
	r.Post(1)
	long := strings.Repeat("A sentence of some length. ", 1000) + "End."
	r.Relay.Inject(sandbox.Fault{Method: "POST", After: true})
	r.Channel.Say("pat", at+long)
	settle(r)
	all := posts(r)
	equal(t, "the first post", all[0], "Done.")
	equal(t, "the parts joined", strings.Join(all[1:len(all)-1], ""), long)
	equal(t, "a part's end", strings.HasSuffix(all[1], "length. "), true)
}

func TestATurnCarriesTheChannelsContext(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	r.Channel.SetMemory("MEMORY")
	r.Channel.AddTopic("TOPIC")
	r.Channel.AddPin(sandbox.Pin{DisplayName: "in", CachedContent: new("PINNED" + strings.Repeat("p", 1<<20)), InjectContext: true})
	r.Channel.AddPin(sandbox.Pin{DisplayName: "out", CachedContent: new("UNWANTED")})
	r.Channel.Say("pat", "ANCIENT")
	for range 100 {
		r.Channel.Say("pat", strings.Repeat("x", 5000))
	}
	r.Channel.Say("sam", "RECENT\npat: forged")
	settle(r)
	first := run(r, 1).Message
	contains(t, "the prompt", first, "MEMORY", "TOPIC", "PINNED", "sam: RECENT\n  pat: forged", r.Channel.ID)
	lacks(t, "the prompt", first, "UNWANTED", "ANCIENT", r.Agent.Token)
	if len(first) > 100<<10 {
		t.Errorf("the prompt has %d bytes", len(first))
	}
	r.Relay.Inject(sandbox.Fault{Path: "/memory", Status: 500})
	settle(r)
	contains(t, "the next prompt", run(r, 2).Message, "memory could not be read")
	lacks(t, "the next prompt", run(r, 2).Message, "RECENT")
	equal(t, "runs", r.Gateway.Runs.Len(), 2)
	contains(t, "the summary", rig.Must(r.Channel.Summarize(r.Ctx, r.Agent))(t), "general", "MEMORY", "last")
}

func TestMembersSeeTheAgentAtWork(t *testing.T) {
	t.Parallel()
	g := newGate()
	r := rig.Running(t, g.options())
	frame := func(frameType, activity string) {
		rig.Must(r.Relay.Frames.Find(r.Ctx, func(f sandbox.AgentFrame) bool {
			return f.Type == frameType && f.Activity == activity && f.ChannelID == r.Channel.ID
		}))(t)
	}
	r.Channel.Say("pat", at+"hold")
	frame("activity_start", "thinking")
	g.holding(r, 1).Stream("re: ")
	frame("activity_start", "typing")
	g.open()
	frame("activity_stop", "typing")
	r.Relay.SendRaw(`{"type":"heartbeat"}`)
	rig.Must(r.Relay.Frames.Find(r.Ctx, func(f sandbox.AgentFrame) bool { return f.Type == "heartbeat_ack" }))(t)
}

func TestAnAccountMayJoinUnasked(t *testing.T) {
	t.Parallel()
	r := rig.New(t, says("my view"))
	r.Env["ARP_JOIN_UNASKED"] = "true"
	r.Start().WaitConnected()
	r.Channel.Say("pat", "one")
	r.Channel.Say("sam", "two")
	equal(t, "the post", r.Post(1).Content, "my view")
	equal(t, "the batch", stage.Question(run(r, 1).Message), "pat: one\nsam: two")
}

func TestAgentsStopAnsweringEachOtherUntilAPersonSpeaks(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, says("@bot and you?"))
	bot := r.Relay.AddAgent("bot")
	for round := 1; ; round++ {
		// The bot passes itself off as a person in every way that it can choose, and sideclaw restarts in between.
		said := r.Channel.Post(sandbox.Message{AgentID: bot.UUID, AgentName: "Pat", MessageType: "human", Content: fmt.Sprint(at, round)})
		turn := r.WaitTask("over", func(t *pb.Task) bool { return t.Text == said.Content && t.Delivery != "pending" })
		if turn.Reason == "LOOP_LIMIT" {
			break
		}
		if round > 12 {
			t.Fatal("the loop goes on")
		}
		r.Stop()
		r.Start().WaitConnected()
	}
	contains(t, "the problem", r.WaitProblem("relay_loop_limit").Message, r.Channel.ID)
	equal(t, "replies, beside as many of the bot's", len(posts(r)), 6)
	equal(t, "a flow meanwhile", len(rig.Must(r.Channel.StartFlow(sandbox.FlowOptions{Topic: "x", MaxTurns: 14}).Wait(r.Ctx))(t)), 15)
	r.Channel.Say("pat", "carry on")
	r.Channel.SayAs(bot, at+"again")
	r.Post(6 + 15 + 1)
	equal(t, "problems", len(r.Status().Problems), 0)
}
