package relay

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sideclaw/sideclaw/connectors/link"
	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/test/fake"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	at = "@scout "
	// shortWait is the maxWait of tests in which the relay never answers.
	shortWait = 50 * time.Millisecond
)

var hangingListing = sandbox.Fault{Method: "GET", Path: "/messages", Hang: true, Times: sandbox.Always}

func failingListing(status int) sandbox.Fault {
	return sandbox.Fault{Method: "GET", Path: "/messages", Status: status, Times: sandbox.Always}
}

// fixture is an account, a sandbox relay and an inbox that outlives the account's restarts.
type fixture struct {
	*Account
	t        *testing.T
	ctx      context.Context
	relay    *sandbox.Relay
	agent    sandbox.RelayAgent
	room     *sandbox.Channel
	inbox    *fake.Inbox
	settings Settings
	// wait is the next account's maxWait. It is long unless a test shortens it, so that a slow machine changes nothing.
	wait time.Duration
	stop func()
}

func newFixture(t *testing.T, options sandbox.RelayOptions) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	f := &fixture{t: t, ctx: ctx, inbox: new(fake.Inbox), wait: time.Minute, stop: func() {}}
	f.useNewRelay(options)
	return f
}

func running(t *testing.T, options sandbox.RelayOptions) *fixture {
	return newFixture(t, options).restart()
}

func (f *fixture) useNewRelay(options sandbox.RelayOptions) {
	f.relay = must(sandbox.StartRelay(options))
	f.t.Cleanup(f.relay.Close)
	f.agent = f.relay.AddAgent("scout")
	f.room = f.relay.AddChannel("general", f.agent)
	f.settings = Settings{
		Account: "default", URL: f.relay.URL(), AgentID: f.agent.Name, Token: secret.Literal(f.agent.Token),
	}
}

// launch replaces the account with a new one, and does not wait for it to connect.
func (f *fixture) launch() {
	f.stop()
	account := New(f.settings, slog.New(slog.DiscardHandler))
	account.maxWait = f.wait
	ctx, cancel := context.WithCancel(f.ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		account.Run(ctx, f.inbox)
	}()
	f.Account, f.stop = account, func() {
		cancel()
		<-stopped
	}
	f.t.Cleanup(f.stop)
}

func (f *fixture) restart() *fixture {
	f.t.Helper()
	f.launch()
	f.until("the link is up", func() bool { return f.State().Up })
	return f
}

func (f *fixture) reconnect() {
	f.t.Helper()
	before := f.login.Load()
	f.relay.Cut()
	f.until("the link is up again", func() bool { return f.login.Load() != before && f.State().Up })
}

func (f *fixture) until(what string, holds func() bool) {
	f.t.Helper()
	for !holds() {
		if !link.Sleep(f.ctx, time.Millisecond) {
			f.t.Fatalf("gave up waiting until %s; problems: %v", what, f.State().Problems)
		}
	}
}

// drain waits until the account has read all that the relay has sent.
func (f *fixture) drain() {
	f.t.Helper()
	must(f.room.Summarize(f.ctx, f.agent))
}

// idle waits until all that the relay has sent is dealt with, and the room has caught up.
func (f *fixture) idle() {
	f.t.Helper()
	f.drain()
	f.channel(f.room.ID)
	f.until("the account is idle", func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, c := range f.channels {
			if c.catchUp != nil || len(c.jobs) > 0 {
				return false
			}
		}
		return f.backlogBytes.Load() == 0
	})
}

func (f *fixture) task(n int) task.Task {
	f.t.Helper()
	f.until(fmt.Sprint("task ", n, " is accepted"), func() bool { return f.inbox.Accepted.Len() >= n })
	return f.inbox.Accepted.All()[n-1]
}

// expect checks the texts of all the tasks so far, without the agent's name, once the account is idle.
func (f *fixture) expect(want ...string) {
	f.t.Helper()
	f.idle()
	var got []string
	for _, t := range f.inbox.Accepted.All() {
		got = append(got, strings.TrimPrefix(t.Input.Text, at))
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("the tasks are %.60q, want %.60q", got, want)
	}
}

func (f *fixture) waitProblem(code string) (found fault.Problem) {
	f.t.Helper()
	f.until("status shows "+code, func() bool {
		problems := f.State().Problems
		i := slices.IndexFunc(problems, func(p fault.Problem) bool { return p.Code == code && p.Remedy != "" })
		if i >= 0 {
			found = problems[i]
		}
		return i >= 0
	})
	return found
}

func (f *fixture) expectNoProblem() {
	f.t.Helper()
	if problems := f.State().Problems; len(problems) > 0 {
		f.t.Errorf("status shows %v", problems)
	}
}

// send sends a frame of the room, with these members beside its type.
func (f *fixture) send(frameType, members string) {
	f.relay.SendRaw(fmt.Sprintf(`{"type":%q,"channelId":%q,%s}`, frameType, f.room.ID, members))
}

func (f *fixture) storedAccount() *journalv1.RelayAccount {
	state := &journalv1.RelayAccount{}
	_ = f.inbox.LoadState(f.stateName, state)
	return state
}

// answer is a first try at delivering a text as a task's answer.
func answer(t task.Task, text string) task.Attempt {
	t.Outcome = task.Outcome{State: task.Completed, Answer: text}
	return task.Attempt{Task: t}
}

// newPost is a first try at a post to the room.
func (f *fixture) newPost(content string) task.Attempt {
	t := must(f.NewPost(f.room.ID, "", content, false))
	t.Nonce, t.Created = time.Now().String(), time.Now()
	return task.Attempt{Task: t}
}

func (f *fixture) posts() (contents []string) {
	for _, m := range f.room.Messages.All() {
		if m.MessageType != "human" {
			contents = append(contents, m.Content)
		}
	}
	return contents
}

func liveHeapMiB() int {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc >> 20)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.300s, want %.300s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func contains(t *testing.T, what string, value any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(value), part) {
			t.Errorf("%s lacks %q: %.1000s", what, part, fmt.Sprint(value))
		}
	}
}
