//go:build e2e && linux

package shipping

import (
	"crypto/rand"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// An answer that would clear the screen if it were printed as it is.
const forecast = "Sunny\x1b[2J\u009b2J"

// serveClients runs the binary. Each delegation's result waits for a send on release.
func serveClients(t *testing.T, needToken bool) (r *rig.Rig, release chan struct{}, token string) {
	release = make(chan struct{})
	r = rig.New(t, stage.Options{Hub: sandbox.HubOptions{Delegate: func(sandbox.Delegation) sandbox.DelegationOutcome {
		return sandbox.DelegationOutcome{Text: forecast, Hold: release}
	}}})
	if needToken {
		r.Env["SIDECLAW_API_SECRET"], r.Env["SIDECLAW_API_REQUIRE_TOKEN"] = rand.Text()+rand.Text(), "true"
		token = strings.TrimSpace(output(t, r.Command("token", "--scope", "read,search,delegate")))
	}
	r.StartBinary()
	r.Until("the hub link is up", func() bool {
		_, status := r.REST("GET", "/api/status", "", "Authorization", "Bearer "+token)
		return strings.Contains(strings.ReplaceAll(status, " ", ""), `"registered":true`)
	})
	return r, release, token
}

func TestExampleClients(t *testing.T) {
	goClient := filepath.Join(t.TempDir(), "client")
	for _, example := range []struct {
		language string
		prepare  [][]string
		run      []string
	}{
		{"go", [][]string{{"go", "build", "-o", goClient, "./examples/go"}}, []string{goClient}},
		{"python", [][]string{{"examples/generate", "python"}}, []string{"python3", "examples/python/client.py"}},
		{
			"typescript",
			[][]string{{"examples/generate", "typescript"}, {"npm", "--prefix", "examples/typescript", "run", "check"}},
			[]string{"node", "examples/typescript/client.ts"},
		},
	} {
		t.Run(example.language, func(t *testing.T) {
			for _, step := range example.prepare {
				output(t, command(step[0], step[1:]...))
			}
			for _, needToken := range []bool{false, true} {
				r, release, token := serveClients(t, needToken)
				ask := func(query, token string) *exec.Cmd {
					cmd := command(example.run[0], append(example.run[1:], query, "Rain in Zürich?")...)
					return withEnv(cmd, "SIDECLAW_URL="+r.URL, "SIDECLAW_TOKEN="+token)
				}
				client := start(t, ask("weather", token))
				client.until("it shows the task at work", func() bool { return strings.Contains(client.printed(), "working") })
				close(release)
				client.wait()
				if got := client.printed(); !strings.Contains(got, "completed") || !strings.Contains(got, "Sunny") || strings.ContainsAny(got, "\x1b\u009b") {
					t.Errorf("it printed %q", got)
				}

				query, want := "juggling", "no agent offers that"
				if needToken {
					query, want = "weather", "needs a bearer token"
				}
				if said := refusal(t, ask(query, "")); !strings.Contains(said, want) {
					t.Errorf("it printed %q, want %q", said, want)
				}
				if sent := r.Hub.Delegations.All(); len(sent) != 1 || sent[0].AgentID != "weather-bot" || sent[0].Message != "Rain in Zürich?" {
					t.Errorf("the hub got %+v", sent)
				}
			}
		})
	}
}

func TestGrpcurl(t *testing.T) {
	output(t, command("examples/generate", "proto"))
	r, release, token := serveClients(t, true)
	close(release)
	for _, call := range []struct {
		flags        []string
		method, want string
	}{
		{nil, "list", "sideclaw.v1.RelayPostService"},
		{[]string{"-d", `{"query":"weather"}`}, "sideclaw.v1.SearchService/Search", "weather-bot"},
		{[]string{"-d", `{"agent_id":"weather-bot","skill_id":"forecast","message":"Rain?"}`}, "sideclaw.v1.DelegateService/Delegate", "Sunny"},
		// Without reflection, which shows that the exported files are complete.
		{[]string{"-import-path", "examples/proto", "-proto", "sideclaw/v1/task.proto"}, "sideclaw.v1.TaskService/ListTasks", "Sunny"},
	} {
		cmd := command("grpcurl", "-plaintext", "-H", "Authorization: Bearer "+token)
		cmd.Args = append(append(cmd.Args, call.flags...), strings.TrimPrefix(r.URL, "http://"), call.method)
		if got := output(t, cmd); !strings.Contains(got, call.want) {
			t.Errorf("%s gave %s, want %q", call.method, got, call.want)
		}
	}
}
