package main

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/cli/client"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/statedir"
	"github.com/sideclaw/sideclaw/internal/test/ports"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

const (
	hostileText   = "a\x1b[2J\u009b1m\u202eb\rc"
	hostileRunes  = "\x1b\u009b\u202e\r"
	testAPISecret = "0123456789abcdef0123456789abcdef"
)

// cliRun is one run of the built binary.
type cliRun struct {
	*exec.Cmd
	t           testing.TB
	out, stderr strings.Builder
}

func prepareCLI(r *rig.Rig, args ...string) *cliRun {
	run := &cliRun{Cmd: r.Command(args...), t: r.T}
	run.Stdout, run.Stderr = &run.out, &run.stderr
	return run
}

func (run *cliRun) input(text string) *cliRun {
	run.Stdin = strings.NewReader(text)
	return run
}

func (run *cliRun) env(variables ...string) *cliRun {
	run.Env = append(run.Env, variables...)
	return run
}

func (run *cliRun) start() *cliRun {
	run.t.Helper()
	if err := run.Start(); err != nil {
		run.t.Fatal(err)
	}
	run.t.Cleanup(func() { _ = run.Process.Kill() })
	return run
}

// expect waits for the end, checks the code and that both streams together hold the phrases, and returns standard output.
func (run *cliRun) expect(code exitCode, phrases ...string) string {
	run.t.Helper()
	if run.Process == nil {
		run.start()
	}
	_ = run.Wait()
	all := run.out.String() + run.stderr.String()
	if got := run.ProcessState.ExitCode(); got != int(code) {
		run.t.Errorf("%q exited %d, want %d:\n%s", run.Args[1:], got, code, all)
	}
	for _, phrase := range phrases {
		if !strings.Contains(all, phrase) {
			run.t.Errorf("%q did not say %q:\n%s", run.Args[1:], phrase, all)
		}
	}
	if strings.ContainsAny(all, hostileRunes) {
		run.t.Errorf("%q could steer a terminal: %q", run.Args[1:], all)
	}
	return run.out.String()
}

func decodeJSON[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return value
}

// scriptedHub treats a delegation as its skill says. "hold" answers when release is closed.
func scriptedHub(release <-chan struct{}) stage.Options {
	return stage.Options{Hub: sandbox.HubOptions{Delegate: func(d sandbox.Delegation) sandbox.DelegationOutcome {
		return map[string]sandbox.DelegationOutcome{
			"echo": {Text: d.Message}, "hold": {Text: d.Message, Hold: release}, "fail": {Error: d.Message},
			"refuse": {Refusal: d.Message}, "ask": {Text: "Which city?", Status: "input-required"},
		}[d.SkillID]
	}}}
}

func TestStatusCommand(t *testing.T) {
	r := rig.Running(t, stage.Options{})
	prepareCLI(r, "status").expect(0, "Hub            connected  as demo-agent", "Relay default  connected", "0 running")
	r.Hub.GoAway()
	r.Until("status has a problem", func() bool { return len(r.Status().GetProblems()) > 0 })
	prepareCLI(r, "status").expect(exitNotNow, "disconnected", "\n  ", "\nhub_")
	prepareCLI(r, "delegate", "a", "b", "c", "--json").expect(exitNotNow, `"reason":"HUB_UNAVAILABLE"`)
}

func TestJSONIsWhatRESTGives(t *testing.T) {
	r := rig.Running(t, stage.Options{})
	r.Ask(sandbox.Task{Text: hostileText, Owner: true})
	r.WaitIdle()
	for _, c := range []struct {
		args, method, path, body string
		code                     exitCode
	}{
		{"search weather", "POST", "/api/search", `{"query":"weather"}`, 0},
		{"search nothing-matches", "POST", "/api/search", `{"query":"nothing-matches"}`, 0},
		{"delegate echo-bot echo hi --request-id r", "POST", "/api/delegate", `{"agent_id":"echo-bot","skill_id":"echo","message":"hi","request_id":"r"}`, 0},
		{"post " + r.Channel.ID + " hi --request-id p", "POST", "/api/relay/post", `{"channel_id":"` + r.Channel.ID + `","content":"hi","request_id":"p"}`, 0},
		{"post general hi", "POST", "/api/relay/post", `{"channel_id":"general","content":"hi"}`, exitUsage},
		{"tasks list --kind hub_task", "GET", "/api/tasks?kind=hub_task", "", 0},
		{"tasks get 1", "GET", "/api/tasks/1", "", 0},
		{"tasks get 99", "GET", "/api/tasks/99", "", exitFailed},
		{"tasks cancel 1", "POST", "/api/tasks/1/cancel", "", 0},
		{"tasks watch 1", "GET", "/api/tasks/1/watch", "", 0},
	} {
		got := prepareCLI(r, strings.Fields(c.args+" --json")...).expect(c.code)
		_, want := r.REST(c.method, c.path, c.body)
		if diff := cmp.Diff(decodeJSON[any](t, want), decodeJSON[any](t, got)); diff != "" {
			t.Errorf("%s: %s", c.args, diff)
		}
	}
	if sent, posted := r.Hub.Delegations.Len(), r.Channel.Messages.Len(); sent != 1 || posted != 1 {
		t.Errorf("%d delegations and %d posts, want one each", sent, posted)
	}
}

func TestDelegateOutcomes(t *testing.T) {
	release := make(chan struct{})
	r := rig.Running(t, scriptedHub(release))
	const answer = "func main() {\n\tprint(\"שלום 👩\u200d💻\")\n}\n"
	if got := prepareCLI(r, "delegate", "bot", "echo").input(answer).expect(0); got != answer {
		t.Errorf("the piped answer is %q", got)
	}
	prepareCLI(r, "delegate", "bot", "fail", "no luck").expect(exitFailed, "failed: no luck")
	prepareCLI(r, "delegate", "bot", "refuse", "no funds", "--json").expect(exitFailed, "HUB_REFUSED", "no funds")
	asked := prepareCLI(r, "delegate", "bot", "ask", "weather?")
	asked.expect(exitAsked, "Which city?")
	_, suggested, _ := strings.Cut(asked.stderr.String(), "with: sideclaw ")
	prepareCLI(r, strings.Fields(suggested)...).input("Oslo").expect(exitAsked)
	if all := r.Hub.Delegations.All(); len(all) != 5 || all[4].TaskID != all[3].TaskID {
		t.Errorf("the suggested command did not follow up: %+v", all)
	}
	prepareCLI(r, "tasks", "watch", "4").expect(exitAsked, "Which city?", "--task-id")

	id := strings.TrimSpace(prepareCLI(r, "delegate", "bot", "hold", "later", "--no-wait").expect(0))
	close(release)
	if got := prepareCLI(r, "tasks", "watch", id).expect(0); got != "later\n" {
		t.Errorf("the answer fetched later is %q", got)
	}
}

func TestDelegationInDoubtIsNotCalledRetryable(t *testing.T) {
	r := rig.New(t, scriptedHub(make(chan struct{})))
	r.StartBinary()
	for i, breakOff := range []func(){r.Hub.Cut, r.Kill} {
		r.WaitConnected()
		run := prepareCLI(r, "delegate", "bot", "hold", "work", "--json").start()
		rig.Must(r.Hub.Delegations.Nth(r.Ctx, i+1))(t)
		breakOff()
		run.expect(exitInDoubt, `"reason":"OUTCOME_UNKNOWN"`)
	}
}

func TestStandardInput(t *testing.T) {
	r := rig.Running(t, scriptedHub(nil))
	for _, saved := range []string{"é\nb", "\ufeffé\r\nb\r\n", "\xff\xfe\xe9\x00\r\x00\n\x00b\x00"} {
		prepareCLI(r, "post", r.Channel.ID, "-").input(saved).expect(0)
		if all := r.Channel.Messages.All(); all[len(all)-1].Content != "é\nb" {
			t.Errorf("%q was posted as %q", saved, all[len(all)-1].Content)
		}
	}
	for saved, why := range map[string]string{
		"caf\xe9": "not UTF-8", "\ufeffcaf\xe9": "not UTF-8", "a\x00b\x00": "not UTF-8", "\ufeff\r\n": "message",
		strings.Repeat("é", client.MaxTextBytes): "more than 1048576 bytes",
	} {
		prepareCLI(r, "delegate", "bot", "echo").input(saved).expect(exitUsage, why)
	}
	if sent := r.Hub.Delegations.Len(); sent != 0 {
		t.Errorf("%d refused inputs were sent", sent)
	}
}

// Every expect checks for characters that steer, so this only has to make each command print remote text.
func TestRemoteTextCannotSteerTheTerminal(t *testing.T) {
	options := scriptedHub(nil)
	options.Hub.Directory = []sandbox.DirectoryAgent{{
		Name: hostileText, Description: "findme " + hostileText, Skills: []sandbox.Skill{{ID: hostileText}, {ID: "2" + hostileText, Description: hostileText}},
	}}
	r := rig.Running(t, options)
	r.Channel.Say(hostileText, "@"+stage.AgentName+" "+hostileText)
	r.Post(1)
	for _, c := range []struct {
		code exitCode
		args []string
	}{
		{0, []string{"search", "findme"}}, {0, []string{"tasks", "list"}}, {0, []string{"tasks", "get", "1"}}, {0, []string{"tasks", "watch", "1"}},
		{0, []string{"delegate", "bot", "echo", hostileText}},
		{exitFailed, []string{"delegate", "bot", "fail", hostileText}}, {exitFailed, []string{"delegate", "bot", "refuse", hostileText}},
	} {
		prepareCLI(r, c.args...).expect(c.code, "[2J")
		prepareCLI(r, append(c.args, "--json")...).expect(c.code, "[2J")
	}
	exact := decodeJSON[struct{ Response string }](t, prepareCLI(r, "delegate", "bot", "echo", hostileText, "--json").expect(0))
	if exact.Response != hostileText {
		t.Errorf("JSON changed the answer to %q", exact.Response)
	}
}

func TestTaskCommandsAndCompletion(t *testing.T) {
	r := rig.Running(t, stage.Options{Gateway: sandbox.GatewayOptions{Script: func(ctx context.Context, run *sandbox.Run) (string, error) {
		if run.Stream("a draft"); strings.Contains(run.Message, "slow") {
			<-ctx.Done()
		}
		return "Done.", ctx.Err()
	}}})
	prepareCLI(r, "tasks", "list").expect(0, "No tasks.")
	r.Ask(sandbox.Task{Text: "first\nState failed", Owner: true})
	r.WaitIdle()
	r.Send(sandbox.Task{Text: "slow", UserID: "visitor"})
	r.WaitTask("working", func(t *pb.Task) bool { return t.Id == "2" && t.State == "working" })

	prepareCLI(r, "tasks", "list", "--limit", "1").expect(0, "hub_task  working  guest", "--page-token 2")
	prepareCLI(r, "tasks", "list", "--page-token", "2").expect(0, "completed  owner", "first State failed")
	prepareCLI(r, "tasks", "list", "--state", "done").expect(exitUsage, "completed")
	prepareCLI(r, "tasks", "get", "1").expect(0, "Message\n  first\n  State failed\n\nAnswer\n  Done.\n")
	for typed, want := range map[string]string{
		"tasks get ": "2\thub_task, working\n1\thub_task, completed\n:", "tasks cancel ": "2\thub_task, working\n:",
		"tasks list --state failed,": "failed,queued\n", "tasks list --kind ": "hub_task\n", "token --scope ": "read\nsearch\n",
	} {
		if got := prepareCLI(r, strings.Split("__complete "+typed, " ")...).expect(0); !strings.HasPrefix(got, want) {
			t.Errorf("%q completes to %q", typed, got)
		}
	}
	watch := prepareCLI(r, "tasks", "watch", "2").start()
	prepareCLI(r, "tasks", "cancel", "2").expect(0, "Task 2 is canceled.")
	watch.expect(exitFailed, "canceled")
}

func TestUsageErrors(t *testing.T) {
	r := rig.New(t, stage.Options{})
	for _, args := range []string{"stauts", "tasks lsit", "search", "delegate bot", "status --bogus", "status --url localhost:1", "token --ttl 9000h"} {
		prepareCLI(r, strings.Fields(args)...).expect(exitUsage)
	}
	prepareCLI(r, "status", "--bogus", "--json").expect(exitUsage, `"reason":"INVALID_ARGUMENT"`)
	prepareCLI(r, "version").expect(0, "sideclaw version ")
}

func TestFindingSideclaw(t *testing.T) {
	r := rig.New(t, stage.Options{})
	prepareCLI(r, "status", "--json").expect(exitNotRunning, `"reason":"NOT_RUNNING"`, "sideclaw serve")
	r.Env["SOCIETY_AI_API_PORT"] = ports.Hold(t)
	r.StartBinary()
	r.WaitConnected()
	if err := os.WriteFile(filepath.Join(r.StateDir(), "config.json5"), []byte("{ broken"), 0o600); err != nil {
		t.Fatal(err)
	}
	prepareCLI(r, "status").env("SOCIETY_AI_API_PORT=many").expect(0)
	elsewhere := "SIDECLAW_STATE_DIR=" + t.TempDir()
	prepareCLI(r, "status").env(elsewhere, "SIDECLAW_URL="+r.URL+"/").expect(0)
	notSideclaw := "SIDECLAW_URL=http://" + r.Hub.Addr()
	prepareCLI(r, "status").env(notSideclaw).expect(exitNotRunning, r.Hub.Addr())
	prepareCLI(r, "status", "--state-dir", r.StateDir()).env(elsewhere, notSideclaw).expect(0)

	r.Kill()
	if _, err := statedir.URL(r.StateDir()); err != nil {
		t.Fatalf("the crash left no address: %v", err)
	}
	prepareCLI(r, "status").expect(exitNotRunning, "sideclaw is not running")
	other := rig.New(t, stage.Options{})
	other.Env["SOCIETY_AI_API_PORT"] = r.Env["SOCIETY_AI_API_PORT"]
	other.Start()
	prepareCLI(r, "status").expect(exitNotRunning, "sideclaw is not running")
}

func TestTokenCommand(t *testing.T) {
	r := rig.New(t, stage.Options{})
	prepareCLI(r, "token").expect(exitFailed, "SIDECLAW_API_SECRET")
	r.Env["SIDECLAW_API_SECRET"], r.Env["SIDECLAW_API_REQUIRE_TOKEN"] = testAPISecret, "true"
	r.Start()
	r.Until("the command, with its own token, sees all links up", func() bool { return r.Command("status").Run() == nil })
	prepareCLI(r, "token", "--scope", "root").expect(exitUsage, "unknown scope")
	prepareCLI(r, "status", "--url", r.URL).expect(exitDenied, "sideclaw token")

	reader := "SIDECLAW_TOKEN=" + prepareCLI(r, "token").expect(0)
	prepareCLI(r, "status", "--url", r.URL).env(reader).expect(0)
	prepareCLI(r, "search", "weather", "--url", r.URL).env(reader).expect(exitDenied, `"search"`)

	path, token := filepath.Join(t.TempDir(), "token"), strings.TrimSpace(prepareCLI(r, "token", "--scope", "search,delegate", "--ttl", "5m").expect(0))
	if err := os.WriteFile(path, []byte("\ufeff"+token+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	prepareCLI(r, "delegate", "echo-bot", "echo", "paid", "--url", r.URL).env("SIDECLAW_TOKEN_FILE="+path).expect(0, "paid")
	prepareCLI(r, "status").env("SIDECLAW_TOKEN_FILE=" + path).expect(exitDenied)
	misplaced := prepareCLI(r, "status").env("SIDECLAW_TOKEN_FILE=" + token)
	if misplaced.expect(exitUsage, "cannot be read"); strings.Contains(misplaced.stderr.String(), token) {
		t.Error("the error shows the token")
	}
}

func TestTLS(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // only for its self-signed certificate
	donor.Close()
	certificate, path := donor.TLS.Certificates[0], filepath.Join(t.TempDir(), "tls.pem")
	both := slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: rig.Must(x509.MarshalPKCS8PrivateKey(certificate.PrivateKey))(t)}))
	if err := os.WriteFile(path, both, 0o600); err != nil {
		t.Fatal(err)
	}
	r := rig.New(t, stage.Options{})
	r.Env["SIDECLAW_TLS_CERT_FILE"], r.Env["SIDECLAW_TLS_KEY_FILE"] = path, path
	r.Start()
	prepareCLI(r, "tasks", "list").expect(0, "No tasks.")
	prepareCLI(r, "tasks", "list", "--url", r.URL, "--cert-file", path).expect(0, "No tasks.")
	prepareCLI(r, "tasks", "list", "--url", r.URL).expect(exitNotRunning, "certificate")
}
