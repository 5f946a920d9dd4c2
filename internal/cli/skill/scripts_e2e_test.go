//go:build e2e

package skill_test

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sideclaw/sideclaw/internal/cli/skill"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/statedir"
	"github.com/sideclaw/sideclaw/internal/test/rig"
	"github.com/sideclaw/sideclaw/server/access"
)

// installed is the skill in a folder with an awkward name.
type installed struct {
	t   *testing.T
	dir string
	env []string
}

func install(t *testing.T, options skill.Options, env ...string) installed {
	dir := filepath.Join(t.TempDir(), "it's $here")
	rig.Must(skill.Install(dir, options))(t)
	// Nothing but bash and curl is on the PATH.
	bin := t.TempDir()
	for _, program := range []string{"bash", "curl"} {
		if err := os.Symlink(rig.Must(exec.LookPath(program))(t), filepath.Join(bin, program)); err != nil {
			t.Fatal(err)
		}
	}
	return installed{t, skill.Folder(dir), append(env, "PATH="+bin, "LANG=C.UTF-8")}
}

func (s installed) run(input, script string, arguments ...string) (string, error) {
	command := exec.Command(filepath.Join(s.dir, script), arguments...)
	command.Env, command.Stdin = s.env, strings.NewReader(input)
	output, err := command.CombinedOutput()
	return string(output), err
}

func (s installed) expect(succeeds bool, want, script string, arguments ...string) {
	s.t.Helper()
	if output, err := s.run("", script, arguments...); (err == nil) != succeeds || !strings.Contains(output, want) {
		s.t.Errorf("%s %q gave %v, %s; want %q", script, arguments, err, output, want)
	}
}

func TestTextArrivesByteForByte(t *testing.T) {
	r := rig.Running(t, stage.Options{})
	s := install(t, skill.Options{StateDir: r.StateDir()})
	var ascii strings.Builder
	for code := range 127 {
		ascii.WriteByte(byte(code + 1))
	}
	texts := []string{
		`it's "quoted" \ \\n & \& %s $(id) ` + "`id`", "two\r\nlines\n\n", "-n", "@file", ascii.String(),
		strings.Repeat("x", 256), strings.Repeat("Привет 世界 مرحبا 🦞\u2028\"\t", 2000),
	}
	for _, text := range texts {
		for _, argument := range []string{text, "-"} {
			if output, err := s.run(text, "delegate-task.sh", "weather-bot", "forecast", argument); err != nil {
				t.Fatalf("%.40q: %v: %s", text, err, output)
			}
			if all := r.Hub.Delegations.All(); all[len(all)-1].Message != text {
				t.Errorf("sent %.200q, and the hub got %.200q", text, all[len(all)-1].Message)
			}
		}
	}
	s.expect(true, `"message_id"`, "relay-post.sh", r.Channel.ID, texts[0], "--account", "default")
	if got := r.Post(1).Content; got != texts[0] {
		t.Errorf("the relay got %q", got)
	}
}

func TestFollowUpsFlowsAndFailures(t *testing.T) {
	r := rig.Running(t, stage.Options{})
	s := install(t, skill.Options{}, "HOME="+r.Env["HOME"], "SOCIETY_AI_API_PORT=0")
	s.expect(true, "weather-bot", "search-agents.sh", "weather", "08")
	var first struct {
		TaskID string `json:"task_id"`
	}
	_ = json.Unmarshal([]byte(rig.Must(s.run("", "delegate-task.sh", "weather-bot", "forecast", "Rain?"))(t)), &first)
	s.expect(true, first.TaskID, "delegate-task.sh", "weather-bot", "forecast", "And later?", first.TaskID)
	if second := r.Hub.Delegations.All()[1]; !second.FollowUp {
		t.Errorf("not a follow-up: %+v", second)
	}

	flow := r.Channel.StartFlow(sandbox.FlowOptions{Topic: "tea"})
	rig.Must(flow.Wait(r.Ctx))(t)
	s.expect(false, `"success":false`, "relay-post.sh", r.Channel.ID, "late", "--flow", flow.ID, "--synthesis")
	s.expect(false, "channel_id", "relay-post.sh", "general", "hello")
	s.expect(false, "Usage", "relay-post.sh", r.Channel.ID, "hello", "--flow")
	s.expect(false, "Usage", "search-agents.sh")
	s.expect(false, "Usage", "search-agents.sh", "weather", "1}")
	s.expect(false, "Usage", "delegate-task.sh", "weather-bot")
}

func TestFindsThePortAndTheToken(t *testing.T) {
	r := rig.New(t, stage.Options{})
	r.Env["SIDECLAW_API_SECRET"], r.Env["SIDECLAW_API_REQUIRE_TOKEN"] = strings.Repeat("s", 32), "true"
	r.Start()
	token := rig.Must(access.Issue(r.Settings().API.Secret, "test", access.Scopes, time.Hour))(t)
	port := "SOCIETY_AI_API_PORT= " + r.URL[strings.LastIndex(r.URL, ":")+1:]
	install(t, skill.Options{StateDir: t.TempDir()}, port).expect(false, "bearer token", "search-agents.sh", "weather")
	s := install(t, skill.Options{StateDir: t.TempDir()}, "SIDECLAW_STATE_DIR="+r.StateDir())
	if err := os.WriteFile(filepath.Join(r.StateDir(), statedir.TokenFile), []byte(token), 0o600); err != nil {
		t.Fatal(err)
	}
	r.Until("a search works", func() bool {
		output, _ := s.run("", "search-agents.sh", "weather")
		return strings.Contains(output, "weather-bot")
	})

	// A crash leaves the address behind.
	r.Stop()
	if err := os.WriteFile(filepath.Join(r.StateDir(), statedir.URLFile), []byte(r.URL+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	s.expect(false, "sideclaw doctor", "search-agents.sh", "weather")
}

func TestTrustsTheAPIsCertificate(t *testing.T) {
	r := rig.New(t, stage.Options{})
	// The standard library's test certificate names 127.0.0.1.
	source := httptest.NewTLSServer(nil)
	source.Close()
	file, pair := filepath.Join(t.TempDir(), "the api.pem"), source.TLS.Certificates[0]
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: rig.Must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))(t)})...)
	if err := os.WriteFile(file, both, 0o600); err != nil {
		t.Fatal(err)
	}
	r.Env["SIDECLAW_TLS_CERT_FILE"], r.Env["SIDECLAW_TLS_KEY_FILE"] = file, file
	r.Start()
	install(t, skill.Options{StateDir: r.StateDir()}).expect(false, "certificate", "relay-post.sh", r.Channel.ID, "hello")
	install(t, skill.Options{StateDir: r.StateDir(), CertFile: file}).expect(true, "message_id", "relay-post.sh", r.Channel.ID, "hello")
}

func TestShellcheck(t *testing.T) {
	scripts := rig.Must(filepath.Glob(filepath.Join(install(t, skill.Options{StateDir: "/it's"}).dir, "*.sh")))(t)
	if output, err := exec.Command("shellcheck", scripts...).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
}
