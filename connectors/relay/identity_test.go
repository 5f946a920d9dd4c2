package relay

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
)

func TestEachRelayHasItsOwnIdentityAndCursors(t *testing.T) {
	t.Parallel()
	f := running(t, sandbox.RelayOptions{})
	first := *f
	f.stop()
	f.room.Say("pat", at+"missed on the first")

	f.useNewRelay(sandbox.RelayOptions{})
	f.room.Say("kim", at+"from before the first start here")
	f.restart().reconnect()
	f.expect()
	equal(t, "the identities are the same", f.Identity() == first.Identity(), false)
	f.stop()
	f.room.Say("kim", at+"missed on the second")
	f.restart().expect("missed on the second")

	f.relay, f.agent, f.room, f.settings = first.relay, first.agent, first.room, first.settings
	f.restart().expect("missed on the second", "missed on the first")
	equal(t, "the identity, back on the first", f.Identity(), first.Identity())
}

func TestWhatAnEarlierVersionStoredKeepsWorking(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandbox.RelayOptions{})
	name := "relay/" + text.Digest("default", "scout")
	f.inbox.SaveState(name, &journalv1.RelayAccount{FirstStart: time.Now().Add(-time.Hour).UnixNano()})
	answered := f.room.Say("pat", at+"answered")
	f.inbox.SaveState(name+"/"+f.room.ID, &journalv1.RelayChannel{
		Cursor: answered.CreatedAt.UnixNano(), Talk: []string{"sam: stored talk"},
	})
	flow := f.room.StartFlow(sandbox.FlowOptions{Topic: "taken", MaxTurns: 2})
	flow.Say("opening")
	opened := text.Digest(name, f.room.ID, flow.ID, "flow_turn", nanos(flow.Messages.All()[0].CreatedAt), "opening")
	for _, key := range []string{"mention:" + text.Digest(name, f.room.ID, answered.ID), "turn:" + opened} {
		_, _, _ = f.inbox.Accept(task.Task{Key: key, Input: task.Input{Text: "stored"}})
	}
	f.room.Say("pat", at+"missed")

	f.restart().expect("stored", "stored", "missed")
	contains(t, "the context", f.task(3).Input.Context, "stored talk")
	f.restart().expect("stored", "stored", "missed")
}

func TestNothingIsWrittenWithAnotherAgentsToken(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandbox.RelayOptions{})
	other := f.relay.AddAgent("other")
	f.room = f.relay.AddChannel("shared", f.agent, other)
	var token atomic.Value
	token.Store(f.agent.Token)
	f.settings.Token = secret.From(func() (string, error) { return token.Load().(string), nil })
	f.restart()
	token.Store(other.Token)

	for _, when := range []string{"while it runs", "after a restart"} {
		receipt := f.Deliver(f.ctx, f.newPost("private"))
		equal(t, "the delivery "+when, receipt.Delivery, task.Pending)
		equal(t, "it may have been sent", receipt.Sent, false)
		contains(t, "a write's error", f.SetMemory(f.ctx, f.room.ID, "private"), "another agent's")
		f.waitProblem("relay_bad_token")
		f.launch()
	}
	equal(t, "the identity", f.Identity(), "")
	equal(t, "messages", f.room.Messages.Len(), 0)
	equal(t, "the memory", f.room.Memory(), "")
}

func TestARotatedTokenLosesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandbox.RelayOptions{})
	var token atomic.Value
	token.Store(f.agent.Token)
	f.settings.Token = secret.From(func() (string, error) { return token.Load().(string), nil })
	identity := f.restart().Identity()

	token.Store(f.relay.RotateToken(f.agent).Token)
	post := f.newPost("hello")
	f.until("the post is delivered", func() bool { return f.Deliver(f.ctx, post).Delivery == task.Delivered })
	f.stop()
	token.Store(f.relay.RotateToken(f.agent).Token)
	f.room.Say("pat", at+"missed")
	f.restart().expect("missed")
	equal(t, "the identity", f.Identity(), identity)
	equal(t, "the posts", strings.Join(f.posts(), "|"), "hello")
}

func TestANewAgentUnderTheOldNameStartsAfresh(t *testing.T) {
	t.Parallel()
	f := running(t, sandbox.RelayOptions{WrapAgentRecord: true})
	identity := f.Identity()
	f.stop()
	f.agent = f.relay.AddAgent("scout")
	f.room = f.relay.AddChannel("theirs", f.agent)
	f.room.Say("pat", at+"old")
	f.settings.Token = secret.Literal(f.agent.Token)

	// Without the directory, the socket is dialed as the agent that was stored.
	f.relay.Inject(sandbox.Fault{Path: "/agents/", Status: 503})
	f.launch()
	f.waitProblem("relay_bad_token")
	f.restart().expect()
	equal(t, "the identities are the same", f.Identity() == identity, false)
}

func TestTheIdentityDoesNotDependOnTheDirectory(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandbox.RelayOptions{})
	identities := map[string]bool{}
	for _, down := range []bool{true, false, true} {
		if down {
			f.relay.Inject(sandbox.Fault{Path: "/agents/", Status: 503})
		}
		identities[f.restart().Identity()] = true
	}
	equal(t, "identities", len(identities), 1)
}

func TestPostsGoOnWhileTheSocketIsDown(t *testing.T) {
	t.Parallel()
	f := running(t, sandbox.RelayOptions{})
	f.relay.CloseSockets(sandbox.CloseReplaced, "replaced")
	f.waitProblem("relay_displaced")
	reachable, _ := f.Reachable()
	equal(t, "reachable", reachable, true)
	equal(t, "the delivery", f.Deliver(f.ctx, f.newPost("hi")).Delivery, task.Delivered)
}

func TestTrustFollowsThePresentSettings(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandbox.RelayOptions{})
	home, ignored := f.relay.AddChannel("home", f.agent), f.relay.AddChannel("ignored", f.agent)
	f.settings.Channels, f.settings.TrustedChannels = []string{f.room.ID, home.ID}, []string{home.ID}
	f.restart()
	ignored.Say("pat", at+"ignored")
	home.Say("pat", at+"home")
	trusted := f.task(1)
	f.room.Say("pat", at+"room")
	f.expect("home", "room")
	equal(t, "the trusted channel", trusted.Trust, task.Trusted)
	equal(t, "another", f.task(2).Trust, task.Guest)
	equal(t, "the ignored channel is known", f.Knows(ignored.ID), false)

	f.settings.TrustedChannels = nil
	equal(t, "once it is not trusted", must(f.restart().Trust(trusted)), task.Guest)
	f.settings.Channels = []string{f.room.ID}
	_, err := f.restart().Trust(trusted)
	contains(t, "once it is not listed", err, "no longer")
}

func TestProbeTriesTheTokenWithoutASocket(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sandbox.RelayOptions{})
	probe := func() error { return New(f.settings, slog.New(slog.DiscardHandler)).Probe(f.ctx) }
	equal(t, "a good token", probe(), nil)
	f.relay.Inject(sandbox.Fault{Status: 404, Times: 2})
	equal(t, "a relay without the routes", probe(), nil)
	f.settings.Token = secret.Literal("wrong")
	contains(t, "a bad token", probe(), "refused the token")
	equal(t, "sockets", f.relay.Attempts(), 0)
}
