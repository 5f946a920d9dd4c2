// Package rig runs a sideclaw on a stage for a test, in this process or as the built binary.
package rig

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/sideclaw/sideclaw/connectors"
	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/cli/client"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/sidecar"
	"github.com/sideclaw/sideclaw/server/access"
	"github.com/sideclaw/sideclaw/server/access/sockowner"
)

// patience is how long a test may take before its waits give up. No passing test comes near it.
const patience = 5 * time.Minute

// Rig is a stage, and a sideclaw that can be started and stopped on it.
type Rig struct {
	*stage.Stage
	T testing.TB
	// Ctx ends with the test, or when it hangs.
	Ctx context.Context
	// Env is sideclaw's whole environment. Change it before a start.
	Env map[string]string
	// Networks are those that a sideclaw in this process can join.
	Networks []*config.Network
	// URL and Conn reach the sideclaw that was started last.
	URL  string
	Conn *grpc.ClientConn

	// token is empty except on a system that admits no caller for its OS user.
	token string
	log   lockedBuffer
	stop  func(graceful bool)
}

// Echo is a script that answers "re: " and the message.
func Echo(_ context.Context, run *sandbox.Run) (string, error) {
	return "re: " + stage.Question(run.Message), nil
}

// New sets up a stage, with Echo as the default script. It does not start sideclaw.
func New(t testing.TB, options stage.Options) *Rig {
	t.Helper()
	if options.Gateway.Script == nil {
		options.Gateway.Script = Echo
	}
	s, err := stage.Start(options)
	if err != nil {
		t.Fatal(err)
	}
	limit := patience
	if testing.Short() {
		limit /= 5
	}
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	r := &Rig{Stage: s, T: t, Ctx: ctx, Env: s.Env(t.TempDir()), Networks: connectors.Networks()}
	t.Cleanup(func() {
		cancel()
		r.Kill()
		s.Close()
		if log := r.Log(); t.Failed() {
			t.Logf("sideclaw's log:\n%s", log[max(0, len(log)-16<<10):])
		}
	})
	return r
}

// Running is New, Start and WaitConnected.
func Running(t testing.TB, options stage.Options) *Rig {
	t.Helper()
	return New(t, options).Start().WaitConnected()
}

// StateDir is sideclaw's state folder.
func (r *Rig) StateDir() string { return filepath.Join(r.Env["HOME"], ".sideclaw") }

// Settings is what Env amounts to.
func (r *Rig) Settings() config.Settings {
	r.T.Helper()
	return Must(config.Load(r.Sources()))(r.T)
}

// Sources has Env and Networks.
func (r *Rig) Sources() config.Options {
	return config.Options{Getenv: func(name string) string { return r.Env[name] }, Networks: r.Networks}
}

// Start runs sideclaw in this process.
func (r *Rig) Start() *Rig {
	r.T.Helper()
	running := Must(sidecar.Start(sidecar.Options{Settings: r.Settings(), Log: slog.New(slog.NewJSONHandler(&r.log, nil))}))(r.T)
	r.attach(running.URL, func(graceful bool) {
		ctx, cancel := context.WithTimeout(context.Background(), sidecar.DrainLimit)
		defer cancel()
		if !graceful {
			cancel()
		}
		if err := running.Stop(ctx); err != nil {
			r.T.Errorf("stopping: %v", err)
		}
	})
	return r
}

func (r *Rig) attach(url string, stop func(graceful bool)) {
	r.T.Helper()
	r.URL, r.stop = url, stop
	r.token = ""
	if sockowner.Supported() != nil && access.HasLocalKey(r.StateDir()) {
		r.token = Must(access.Issue(access.LocalKey(r.StateDir()), "rig", access.Scopes, 24*time.Hour))(r.T)
	}
	r.Conn = Must(client.Dial(url, r.token, ""))(r.T)
}

// Stop ends sideclaw as SIGTERM does, and fails the test unless it ends well.
func (r *Rig) Stop() { r.end(true) }

// Kill ends sideclaw at once: the binary by SIGKILL, one in this process by a stop with no time to drain.
func (r *Rig) Kill() { r.end(false) }

func (r *Rig) end(graceful bool) {
	if stop := r.stop; stop != nil {
		r.stop = nil
		stop(graceful)
		_ = r.Conn.Close()
		http.DefaultClient.CloseIdleConnections()
	}
}

// Log is everything that sideclaw has logged.
func (r *Rig) Log() string { return r.log.String() }

// Until waits for a state that announces itself by no event.
func (r *Rig) Until(what string, holds func() bool) {
	r.T.Helper()
	tick := time.NewTicker(3 * time.Millisecond)
	defer tick.Stop()
	for !holds() {
		select {
		case <-tick.C:
		case <-r.Ctx.Done():
			r.T.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Status returns the status, or nil if it cannot be had.
func (r *Rig) Status() *pb.GetStatusResponse {
	status, _ := pb.NewStatusServiceClient(r.Conn).GetStatus(r.Ctx, &pb.GetStatusRequest{})
	return status
}

// WaitConnected waits until every link is up.
func (r *Rig) WaitConnected() *Rig {
	r.T.Helper()
	r.Until("all links are up", func() bool { return r.Status().GetAllConnected() })
	return r
}

// WaitIdle waits until nothing is queued, running or undelivered.
func (r *Rig) WaitIdle() {
	r.T.Helper()
	r.Until("sideclaw is idle", func() bool {
		work := r.Status().GetWork()
		return work != nil && work.Queued+work.Running+work.Undelivered+work.Delegating == 0
	})
}

// WaitProblem waits until status shows a problem with that code.
func (r *Rig) WaitProblem(code string) (problem *pb.Problem) {
	r.T.Helper()
	r.Until("status shows "+code, func() bool {
		problems := r.Status().GetProblems()
		at := slices.IndexFunc(problems, func(p *pb.Problem) bool { return p.Code == code })
		if at >= 0 {
			problem = problems[at]
		}
		return at >= 0
	})
	return problem
}

// Tasks is the task service.
func (r *Rig) Tasks() pb.TaskServiceClient { return pb.NewTaskServiceClient(r.Conn) }

// WaitTask waits until the newest task that matches exists, and returns it.
func (r *Rig) WaitTask(what string, matches func(*pb.Task) bool) (found *pb.Task) {
	r.T.Helper()
	r.Until("a task is "+what, func() bool {
		page, _ := r.Tasks().ListTasks(r.Ctx, &pb.ListTasksRequest{PageSize: 500})
		at := slices.IndexFunc(page.GetTasks(), matches)
		if at >= 0 {
			found = page.Tasks[at]
		}
		return at >= 0
	})
	return found
}

// Send sends a hub task and returns its id.
func (r *Rig) Send(t sandbox.Task) string {
	r.T.Helper()
	return Must(r.Hub.Send(t))(r.T)
}

// Completion waits for the nth task.complete of a hub task, counting from 1.
func (r *Rig) Completion(id string, n int) sandbox.TaskEvent {
	r.T.Helper()
	return Must(r.Hub.WaitComplete(r.Ctx, id, n))(r.T)
}

// Ask sends a hub task with a new id and waits for its end.
func (r *Rig) Ask(t sandbox.Task) sandbox.TaskEvent {
	r.T.Helper()
	return r.Completion(r.Send(t), 1)
}

// Post waits for the agent's nth post in the stage's channel, counting from 1.
func (r *Rig) Post(n int) sandbox.Message {
	r.T.Helper()
	return Must(r.Channel.WaitPost(r.Ctx, r.Agent, n))(r.T)
}

// REST makes a request as `curl -d` does, with headers given as name, value, name, value.
func (r *Rig) REST(method, path, body string, headers ...string) (status int, answer string) {
	r.T.Helper()
	request := Must(http.NewRequestWithContext(r.Ctx, method, r.URL+path, strings.NewReader(body)))(r.T)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if r.token != "" {
		request.Header.Set("Authorization", "Bearer "+r.token)
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		r.T.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, string(Must(io.ReadAll(response.Body))(r.T))
}

// Must is for calls that a test expects to work: Must(call())(t).
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
