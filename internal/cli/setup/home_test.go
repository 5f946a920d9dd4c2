package setup_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/connectors"
	"github.com/sideclaw/sideclaw/internal/cli/setup"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/ports"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// TestMain lets this binary be an `openclaw` command that repeats its arguments and input, and fails.
func TestMain(m *testing.M) {
	if strings.HasPrefix(filepath.Base(os.Args[0]), "openclaw") {
		input, _ := io.ReadAll(os.Stdin)
		fmt.Printf("refused %v \x1b[31m%s", os.Args[1:], input)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func read(t testing.TB, path string) string {
	t.Helper()
	return string(rig.Must(os.ReadFile(path))(t))
}

func write(t testing.TB, path, content string) {
	t.Helper()
	_ = os.MkdirAll(filepath.Dir(path), 0o700)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func lines(answers ...string) string { return strings.Join(answers, "\n") + "\n" }

func wants(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("no %q in:\n%s", part, got)
		}
	}
}

// home is a person's home folder beside the sandbox's peers, with no OpenClaw command.
type home struct {
	*rig.Rig
	dir, port string
}

// newHome's openclaw.json has the gateway and, from extra, more members.
func newHome(t *testing.T, extra func(h home) string) home {
	r := rig.New(t, stage.Options{})
	h := home{r, r.Env["HOME"], ports.Hold(t)}
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if prefix, _, _ := strings.Cut(name, "_"); slices.Contains([]string{"SOCIETY", "ARP", "OPENCLAW", "SIDECLAW", "XDG", "PWD"}, prefix) {
			t.Setenv(name, "")
		}
	}
	r.Env = map[string]string{"HOME": h.dir, "USERPROFILE": h.dir, "PATH": h.path("bin")}
	for name, value := range r.Env {
		t.Setenv(name, value)
	}
	members := ""
	if extra != nil {
		members = extra(h)
	}
	_, port, _ := strings.Cut(h.Gateway.Addr(), ":")
	write(t, h.openclaw(), fmt.Sprintf("{gateway: {port: %s, auth: {token: %q}}, %s}", port, h.Gateway.Token(), members))
	return h
}

func (h home) path(name string) string { return filepath.Join(h.dir, filepath.FromSlash(name)) }
func (h home) openclaw() string        { return h.path(".openclaw/openclaw.json") }
func (h home) own() string             { return h.path(".sideclaw/config.json5") }

// init runs with the sandbox's hub and a free port, unless the options give flags of their own.
func (h home) init(options setup.Options, answers ...string) (string, error) {
	if options.Sources.Flags == nil {
		options.Sources.Flags = map[string]string{"hub-url": h.Hub.URL(), "port": h.port}
	}
	options.Sources.Networks = connectors.Networks()
	var out bytes.Buffer
	options.In, options.Out = strings.NewReader(lines(answers...)), &out
	err := setup.Run(h.Ctx, options)
	return out.String(), err
}

func (h home) mustInit(options setup.Options, answers ...string) string {
	h.T.Helper()
	out, err := h.init(options, answers...)
	if err != nil {
		h.T.Fatalf("%v\n%s", err, out)
	}
	return out
}

// failsUntouched checks that init ends with an error, and leaves no own file and no guest.
func (h home) failsUntouched(want string, options setup.Options, answers ...string) {
	h.T.Helper()
	out, err := h.init(options, answers...)
	wants(h.T, fmt.Sprint(err), want)
	if setup.Exists(h.own()) || setup.Exists(h.path(".openclaw/workspace-guest")) {
		h.T.Errorf("something was written:\n%s", out)
	}
}

func (h home) giveHubCredentials() {
	h.T.Setenv("SOCIETY_AI_API_KEY", h.Hub.APIKey())
	h.T.Setenv("SOCIETY_AI_AGENT_NAME", stage.AgentName)
}

func (h home) addFailingOpenClaw() {
	name := "bin/openclaw"
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	_ = os.Mkdir(h.path("bin"), 0o700)
	if err := os.Symlink(rig.Must(os.Executable())(h.T), h.path(name)); err != nil {
		h.T.Fatal(err)
	}
}

// patchIn returns the settings that init printed, without white space.
func patchIn(t testing.TB, out string) string {
	t.Helper()
	var patch json.RawMessage
	var compact bytes.Buffer
	_, rest, _ := strings.Cut(out, "as it is:")
	if err := json.NewDecoder(strings.NewReader(rest)).Decode(&patch); err != nil {
		t.Fatalf("%v in:\n%s", err, out)
	}
	_ = json.Compact(&compact, patch)
	return compact.String()
}
