package openclaw_test

import (
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sideclaw/sideclaw/connectors/openclaw"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/realclaw"
	"github.com/sideclaw/sideclaw/internal/test/rig"
	"github.com/sideclaw/sideclaw/internal/text"
)

var conversations = flag.Int("conversations", 270, "how many strangers write in a row; the gateway has 256 MCP slots")

type session struct {
	Key                    string
	Archived, HasActiveRun bool
}

// call makes a request as another client of the gateway.
func (s subject) call(t testing.TB, method, params string, args ...any) []byte {
	t.Helper()
	return rig.Must(realclaw.Call(t.Context(), s.url, s.token, method, fmt.Sprintf(params, args...)))(t)
}

// sessions lists an agent's sessions, the newest first.
func (s subject) sessions(t testing.TB, agent string) []session {
	t.Helper()
	var list struct{ Sessions []session }
	if err := json.Unmarshal(s.call(t, "sessions.list", `{"agentId":%q,"archived":"all","sortBy":"activity","limit":200}`, agent), &list); err != nil {
		t.Fatal(err)
	}
	return list.Sessions
}

// holdsSlot reports whether a session is connected to the MCP servers.
func (s subject) holdsSlot(t testing.TB, key string) bool {
	return !strings.Contains(string(s.call(t, "tools.effective", `{"sessionKey":%q}`, key)), "mcp-not-yet-connected")
}

// takeSlot runs a turn that leaves its MCP slot taken.
func (s subject) takeSlot(r *rig.Rig, key string) {
	id := rand.Text()
	s.call(r.T, "agent", `{"sessionKey":%q,"message":"hello","idempotencyKey":%q}`, key, id)
	s.call(r.T, "agent.wait", `{"runId":%q,"timeoutMs":60000}`, id)
}

// recall asks in a conversation, and returns what the model saw of it.
func (m *planner) recall(r *rig.Rig, conversation sandbox.Task) string {
	r.T.Helper()
	p := m.plan(step{say: "Recalled."})
	conversation.Text = p.name
	if end := r.Ask(conversation); end.Text != "Recalled." {
		r.T.Errorf("%s with %q", end.State, end.Text)
	}
	return strings.Join(p.requests.All(), "")
}

func newChat() sandbox.Task { return sandbox.Task{UserID: "stranger", SessionID: rand.Text()} }

func saying(chat sandbox.Task, words string) sandbox.Task {
	chat.Text = words
	return chat
}

func (g installation) testSessions(t *testing.T) {
	r := g.sideclaw(t)
	left := "agent:guest:society:" + text.Digest(rand.Text())
	const ownersChat = "agent:main:main"
	r.Start().WaitConnected()

	t.Run("no session of sideclaw's keeps an MCP slot", func(t *testing.T) {
		g.takeSlot(r, left)
		g.takeSlot(r, ownersChat)
		if !g.holdsSlot(t, ownersChat) {
			t.Fatal("a plain run leaves no slot taken")
		}
		r.Stop()
		r.Start().Until("the slot from before the start is free", func() bool { return !g.holdsSlot(t, left) })
		r.WaitConnected().Ask(sandbox.Task{Text: "hello"})
		r.Ask(sandbox.Task{Owner: true, Text: g.plan(step{tool: "draw"}, step{say: "Drawing it."}, step{say: "Your cat."}).name})
		for _, s := range []session{g.sessions(t, "guest")[0], g.sessions(t, "main")[0]} {
			if !strings.Contains(s.Key, ":society:") || g.holdsSlot(t, s.Key) {
				t.Errorf("%s holds a slot", s.Key)
			}
		}
		if !g.holdsSlot(t, ownersChat) {
			t.Error("the owner's own chat lost its slot")
		}
	})

	t.Run("strangers' old sessions are archived, come back with their context, and at last are deleted", func(t *testing.T) {
		chat, gateway := newChat(), g.connect(t, t.TempDir())
		r.Ask(saying(chat, "the word is plum"))
		key := g.sessions(t, "guest")[0].Key
		r.Ask(sandbox.Task{Text: "hello"})
		owners := g.sessions(t, "main")
		trim := func(limits openclaw.SessionLimits) []session {
			if err := gateway.TrimSessions(r.Ctx, limits); err != nil {
				t.Fatal(err)
			}
			return slices.DeleteFunc(g.sessions(t, "guest"), func(s session) bool { return !strings.Contains(s.Key, ":society:") })
		}

		if kept := trim(openclaw.SessionLimits{Active: 1, Total: 100, Idle: time.Hour}); kept[0].Archived || kept[1] != (session{Key: key, Archived: true}) {
			t.Errorf("the sessions are %v", kept)
		}
		if !strings.Contains(g.recall(r, chat), "the word is plum") {
			t.Error("the archived conversation lost its context")
		}
		if kept := trim(openclaw.SessionLimits{Active: 1, Total: 1, Idle: time.Hour}); !slices.Equal(kept, []session{{Key: key}}) {
			t.Errorf("the sessions are %v", kept)
		}
		if kept := trim(openclaw.SessionLimits{Active: 1, Total: 1}); len(kept) > 0 {
			t.Errorf("the sessions are %v", kept)
		}
		if strings.Contains(g.recall(r, chat), "plum") {
			t.Error("the deleted conversation kept its context")
		}
		if now := g.sessions(t, "main"); len(now) != len(owners) || slices.ContainsFunc(now, func(s session) bool { return s.Archived }) {
			t.Errorf("the owner's sessions are now %v", now)
		}
	})
}

func (g installation) testManyConversations(t *testing.T) {
	r := g.sideclaw(t)
	r.Ctx = t.Context() // the rig's own patience is too short for a thousand
	r.Start().WaitConnected()
	var strangers sync.WaitGroup
	var next atomic.Int64
	for range 3 {
		strangers.Go(func() {
			for n := next.Add(1); n <= int64(*conversations) && !t.Failed(); n = next.Add(1) {
				wantAnswer(t, r.Ask(sandbox.Task{UserID: fmt.Sprint("stranger-", n), Text: "hello"}), "No plan.")
			}
		})
	}
	strangers.Wait()
	// A new session needs a slot of its own.
	p := g.plan(step{say: "Still here."})
	g.call(t, "agent", `{"sessionKey":"agent:main:owners-own","message":%q,"idempotencyKey":%[1]q}`, p.name)
	if end := g.call(t, "agent.wait", `{"runId":%q,"timeoutMs":60000}`, p.name); !strings.Contains(string(end), "Still here.") {
		t.Errorf("the owner's own chat got %s", end)
	}
	if problems := r.Status().GetProblems(); len(problems) > 0 {
		t.Errorf("status has %v", problems)
	}
}

func (g installation) testRejections(t *testing.T) {
	r := g.sideclaw(t)
	delete(r.Env, "ARP_TRUSTED_CHANNELS")
	r.Start().WaitConnected()
	keys := func() (keys []string) {
		for _, s := range g.sessions(t, "guest") {
			keys = append(keys, s.Key)
		}
		return slices.Sorted(slices.Values(keys))
	}

	t.Run("a channel goes on with its history, also after a restart", func(t *testing.T) {
		before := keys()
		// A turn that is silent leaves no answer in the history. The gateway asks it twice.
		silent := g.plan(step{say: "NO_REPLY"}, step{say: "NO_REPLY"})
		mention(r, "the word is plum "+silent.name)
		rig.Must(silent.requests.Nth(r.Ctx, 1))(t)
		r.WaitIdle()
		g.drop(silent)
		for _, words := range []string{poison, poison + " again", poison + " once more"} {
			mention(r, words)
		}
		r.Post(3)
		for n := 4; n <= 5; n++ {
			p := g.plan(step{say: fmt.Sprint("Answer ", n)})
			mention(r, p.name)
			got, seen := r.Post(n).Content, strings.Join(p.requests.All(), "")
			if got != fmt.Sprint("Answer ", n) || !strings.Contains(seen, "plum") || strings.Contains(seen, "the last turns") || n == 5 && !strings.Contains(seen, "Answer 4") {
				t.Errorf("posted %q, after the model saw %s", got, seen)
			}
			r.Stop()
			r.Start().WaitConnected()
		}
		made := slices.DeleteFunc(keys(), func(key string) bool { return slices.Contains(before, key) || strings.HasSuffix(key, ":check") })
		if len(made) != 2 || !strings.HasPrefix(made[1], "agent:guest:arp:channel:"+r.Channel.ID+":") {
			t.Errorf("the new sessions are %v", made)
		}
	})

	t.Run("a recap stands in for a history that is rejected even so", func(t *testing.T) {
		chat := newChat()
		chat.Protocol = "THE HUB'S RULES"
		r.Ask(saying(chat, "the word is plum"))
		// A recap leaves out what came with a message, as it does images and tool results.
		withData := saying(chat, g.plan(step{say: "Fine then."}).name)
		withData.Data = []json.RawMessage{json.RawMessage(`"LATER"`)}
		r.Ask(withData)
		g.reject("LATER")
		defer g.reject(poison)
		if end := r.Ask(saying(chat, "hello")); end.State != "failed" {
			t.Errorf("%s with %q", end.State, end.Text)
		}
		seen := g.recall(r, chat)
		for _, kept := range []string{"Message: the word is plum", "Your answer: Fine then.", chat.Protocol} {
			if !strings.Contains(seen, kept) {
				t.Errorf("the model did not see %q in %s", kept, seen)
			}
		}
	})

	t.Run("a full session that cannot be compacted goes on with a recap", func(t *testing.T) {
		g.setWindow(t, 40_000)
		defer g.setWindow(t, 1_000_000)
		chat := sandbox.Task{Owner: true, SessionID: rand.Text()}
		long := saying(chat, "the word is plum "+strings.Repeat("lorem ipsum dolor sit ", 800))
		for turns := 0; r.Ask(long).State == "completed"; turns++ {
			if turns == 20 {
				t.Fatal("the session never filled up")
			}
		}
		wantAnswer(t, r.Ask(long), "No plan.")
		if !strings.Contains(g.recall(r, chat), "Message: the word is plum") {
			t.Error("the conversation lost its context")
		}
	})

	t.Run("an outage moves nothing, even one that rejects everything", func(t *testing.T) {
		chat := newChat()
		r.Ask(saying(chat, "the word is plum"))
		before := keys()
		for _, status := range []int{400, 400, 404, 400} {
			g.setOutage(status)
			r.Ask(saying(chat, "anyone there?"))
		}
		g.setOutage(0)
		if seen := g.recall(r, chat); !strings.Contains(seen, "plum") || strings.Contains(seen, "the last turns") || !slices.Equal(keys(), before) {
			t.Errorf("the sessions went from %v to %v, and the model saw %s", before, keys(), seen)
		}
	})

	t.Run("a turn that has used a tool is not run again", func(t *testing.T) {
		chat := sandbox.Task{Owner: true, SessionID: rand.Text()}
		r.Ask(saying(chat, g.plan(step{status: 400}).name))
		p := g.plan(step{tool: "read"}, step{status: 400}, step{say: "A second run."})
		if end := r.Ask(saying(chat, p.name)); end.State != "failed" || p.requests.Len() != 2 {
			t.Errorf("%s with %q after %d model calls", end.State, end.Text, p.requests.Len())
		}
	})

	t.Run("a restart in the middle of a move runs the turn once", func(t *testing.T) {
		chat, back := newChat(), make(chan struct{})
		r.Ask(saying(chat, "the word is plum"))
		r.Ask(saying(chat, poison))
		p := g.plan(step{say: "Once.", until: back}, step{say: "Twice."})
		id := r.Send(saying(chat, p.name))
		rig.Must(p.requests.Nth(r.Ctx, 1))(t)
		r.Kill()
		r.Start().WaitConnected()
		close(back)
		wantAnswer(t, r.Completion(id, 1), "Once.")
		if seen := g.recall(r, chat); !strings.Contains(seen, "plum") || !strings.Contains(seen, "Once.") {
			t.Errorf("the model saw %s", seen)
		}
	})
}

func TestASessionThatTheGatewayHasClosedIsReplaced(t *testing.T) {
	for why, keepsContext := range map[string]bool{sandbox.SessionEnded: true, sandbox.SessionPaused: false} {
		r, model := sandboxInUse(t, sandbox.GatewayOptions{})
		chat := newChat()
		r.Start().WaitConnected().Ask(saying(chat, "the word is plum"))
		r.Gateway.BlockSession(r.Gateway.Runs.All()[0].SessionKey, why)
		if seen := model.recall(r, chat); strings.Contains(seen, "plum") != keepsContext {
			t.Errorf("%s: the model saw %s", why, seen)
		}
	}
}

func TestAFaultOfOneConversationAloneIsNoOutage(t *testing.T) {
	r, model := sandboxInUse(t, sandbox.GatewayOptions{})
	chat := newChat()
	r.Start().WaitConnected().Ask(saying(chat, "the word is plum"))
	sessions := len(r.Gateway.SessionKeys())
	// Once named, this plan fails every request of its session that has no newer one with steps left.
	r.Ask(saying(chat, model.plan(step{status: 500, repeat: true}).name))
	for range 2 {
		if end := r.Ask(saying(chat, "hello")); end.State != "failed" || len(r.Gateway.SessionKeys()) > sessions+1 || !hasProblem(r, "model_unavailable") {
			t.Fatalf("%s, with the sessions %v", end.State, r.Gateway.SessionKeys())
		}
	}
	r.Ask(saying(newChat(), "hello"))
	// Only this process knows that the other conversation was answered.
	back, runs := make(chan struct{}), r.Gateway.Runs.Len()
	p := model.plan(step{status: 500}, step{say: "Moved.", until: back})
	id := r.Send(saying(chat, p.name))
	rig.Must(p.requests.Nth(r.Ctx, 2))(t)
	r.Kill()
	r.Start()
	close(back)
	wantAnswer(t, r.Completion(id, 1), "Moved.")
	if r.Gateway.Runs.Len() != runs+2 {
		t.Errorf("the turn ran %d times", r.Gateway.Runs.Len()-runs)
	}
	if !strings.Contains(model.recall(r, chat), "plum") {
		t.Error("the conversation lost its context")
	}
}

func TestAnOnlyConversationGetsPastAFaultOfItsOwnAndNotPastAnOutage(t *testing.T) {
	r, model := sandboxInUse(t, sandbox.GatewayOptions{})
	chat := newChat()
	r.Start().WaitConnected().Ask(saying(chat, "the word is plum"))
	first := r.Gateway.Runs.All()[0].SessionKey
	model.setOutage(503)
	for range 6 {
		r.Ask(saying(chat, "hello"))
	}
	model.setOutage(0)
	if seen, runs := model.recall(r, chat), r.Gateway.Runs.All(); !strings.Contains(seen, "plum") || runs[len(runs)-1].SessionKey != first {
		t.Errorf("after the outage the model saw %s", seen)
	}
	r.Ask(saying(chat, model.plan(step{status: 500, repeat: true}).name))
	for range 3 {
		r.Ask(saying(chat, "hello"))
	}
	wantAnswer(t, r.Ask(saying(chat, "hello")), "No plan.")
}

func TestAFlaggedMessageIsNotSentToTheProviderAgain(t *testing.T) {
	r, model := sandboxInUse(t, sandbox.GatewayOptions{})
	chat, flagged := newChat(), model.plan(step{status: 403, repeat: true})
	r.Start().WaitConnected().Ask(saying(chat, "the word is plum"))
	r.Ask(saying(chat, flagged.name))
	wantAnswer(t, r.Ask(saying(chat, "hello")), "No plan.")
	if flagged.requests.Len() != 1 || !strings.Contains(model.recall(r, chat), "plum") {
		t.Errorf("the provider got the message %d times", flagged.requests.Len())
	}
}

func TestACancelReachesATurnInItsNewSession(t *testing.T) {
	r, model := sandboxInUse(t, sandbox.GatewayOptions{})
	chat := newChat()
	r.Start().WaitConnected().Ask(saying(chat, poison))
	p := model.plan(step{until: make(chan struct{})})
	id := r.Send(saying(chat, p.name))
	rig.Must(p.requests.Nth(r.Ctx, 1))(t)
	rig.Must(r.Hub.Cancel(stage.AgentName, id))(t)
	rig.Must(p.hangUps.Nth(r.Ctx, 1))(t)
}

func TestSlotsThatRunOutAreFreedOrShown(t *testing.T) {
	r, _ := sandboxInUse(t, sandbox.GatewayOptions{MCPSlots: 1})
	other := subject{url: r.Gateway.URL(), token: r.Gateway.Token()}
	r.Start().WaitConnected().Ask(sandbox.Task{Text: "hello"})
	other.takeSlot(r, "agent:guest:society:"+text.Digest("left behind"))
	wantAnswer(t, r.Ask(sandbox.Task{Text: "hello"}), "No plan.")
	other.takeSlot(r, "agent:main:main")
	if end := r.Ask(sandbox.Task{Text: "hello"}); end.State != "failed" || !hasProblem(r, "gateway_mcp_full") {
		t.Errorf("%s, and status has %v", end.State, r.Status().GetProblems())
	}
}

func TestAMonthAndAQuarterOfIdleness(t *testing.T) {
	r, model := sandboxInUse(t, sandbox.GatewayOptions{})
	stranger, owner := newChat(), sandbox.Task{Owner: true, SessionID: "mine"}
	r.Start().WaitConnected()
	for _, chat := range []sandbox.Task{stranger, owner} {
		r.Ask(saying(chat, "the word is plum"))
	}
	mention(r, "hello")
	r.Post(1)
	isGuests := func(key string) bool {
		return strings.HasPrefix(key, "agent:guest:") && !strings.HasSuffix(key, ":check")
	}
	for _, days := range []time.Duration{31, 91} {
		r.Stop()
		r.Gateway.AgeSessions(days * 24 * time.Hour)
		r.Start().WaitConnected()
		if days > 90 {
			r.Until("the strangers' sessions are deleted", func() bool { return !slices.ContainsFunc(r.Gateway.SessionKeys(), isGuests) })
		}
		if !strings.Contains(model.recall(r, owner), "plum") || strings.Contains(model.recall(r, stranger), "plum") != (days < 90) {
			t.Errorf("after %d days the wrong conversations have their context", days)
		}
	}
}
