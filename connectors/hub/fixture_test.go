package hub

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/test/fake"
)

// fixture is a connector between the sandbox's hub and a fake inbox.
type fixture struct {
	*Hub
	t *testing.T
	// ctx ends with the test, or when it hangs.
	ctx   context.Context
	peer  *sandbox.Hub
	inbox fake.Inbox
	lines logLines
}

type logLines struct{ sandbox.Log[string] }

func (l *logLines) Write(p []byte) (int, error) {
	l.Add(string(p))
	return len(p), nil
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.300s, want %.300s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// prepare returns a connector that does not run yet, so that its settings can be changed.
func prepare(t *testing.T, options sandbox.HubOptions) *fixture {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	f := &fixture{t: t, ctx: ctx, peer: must(sandbox.StartHub(options))(t)}
	t.Cleanup(f.peer.Close)
	f.Hub = New(Settings{
		APIKey: secret.Literal(f.peer.APIKey()), AgentName: "my-agent", Visibility: "private",
		URL: f.peer.URL(), APIURL: f.peer.APIURL(), TrustedUsers: []string{"friend"},
	}, "1.2.3", slog.New(slog.NewTextHandler(&f.lines, nil)))
	return f
}

// run starts the connector, and returns what stops it before the test ends.
func (f *fixture) run() (stop func()) {
	ctx, cancel := context.WithCancel(f.ctx)
	var running sync.WaitGroup
	running.Go(func() { f.Run(ctx, &f.inbox) })
	stop = func() {
		cancel()
		running.Wait()
	}
	f.t.Cleanup(stop)
	return stop
}

func connected(t *testing.T, options sandbox.HubOptions) *fixture {
	t.Helper()
	f := prepare(t, options)
	f.run()
	must(f.Await(f.ctx))(t)
	return f
}

// reconnect cuts the socket, and waits for the next.
func (f *fixture) reconnect() {
	f.t.Helper()
	old := must(f.Await(f.ctx))(f.t)
	f.peer.Cut()
	<-old.Done()
	must(f.Await(f.ctx))(f.t)
}

// settle returns once each side has handled all that the other sent so far.
func (f *fixture) settle() {
	f.t.Helper()
	id := must(f.peer.RequestUpdate("", "9"))(f.t)
	must(f.peer.Responses.Find(f.ctx, func(r sandbox.Response) bool { return r.ID == id }))(f.t)
}

// logged waits for a line of the log.
func (f *fixture) logged(words string) {
	f.t.Helper()
	must(f.lines.Find(f.ctx, func(line string) bool { return strings.Contains(line, words) }))(f.t)
}

// problem waits until the link is down for this reason.
func (f *fixture) problem(code string) fault.Problem {
	f.t.Helper()
	f.logged("code=" + code)
	return f.State().Problems[0]
}

// receive has the hub send a task, and returns what the inbox got, with the identity that the bridge would add.
func (f *fixture) receive(sent sandbox.Task) task.Task {
	f.t.Helper()
	before := f.inbox.Accepted.Len()
	must(f.peer.Send(sent))(f.t)
	got := must(f.inbox.Accepted.Nth(f.ctx, before+1))(f.t)
	got.Identity = f.Identity()
	return got
}

// events returns all that the hub has had for a task, as "state:text".
func (f *fixture) events(taskID string) string {
	f.t.Helper()
	f.settle()
	var all []string
	for _, event := range f.peer.Events(taskID).All() {
		all = append(all, event.State+":"+event.Text)
	}
	return strings.Join(all, " ")
}

// shorten changes a timeout for a test, which must not be parallel.
func shorten(t *testing.T, timeout *time.Duration) {
	usual := *timeout
	*timeout = 50 * time.Millisecond
	t.Cleanup(func() { *timeout = usual })
}
