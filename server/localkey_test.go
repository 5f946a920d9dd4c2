package server_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/internal/statedir"
	"github.com/sideclaw/sideclaw/internal/test/rig"
	"github.com/sideclaw/sideclaw/server/access"
)

// withNoLocalUsers is a sideclaw as it runs on macOS and Windows.
func withNoLocalUsers(t *testing.T) *rig.Rig {
	r := rig.New(t, stage.Options{})
	r.Env["SIDECLAW_API_LOCAL_USERS"] = "none"
	return r
}

// callWith makes a request with a token, or with none if it is empty.
func callWith(r *rig.Rig, token, route string) (int, string) {
	method, path, _ := strings.Cut(route, " ")
	if token != "" {
		token = "Bearer " + token
	}
	return r.REST(method, path, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`,
		"Authorization", token, "Content-Type", "application/json", "Accept", "application/json, text/event-stream")
}

func TestWithNoLocalUsersServeSavesAPrivateToken(t *testing.T) {
	t.Parallel()
	r := withNoLocalUsers(t).Start()
	token := statedir.Token(r.StateDir())
	for _, name := range []string{access.LocalKeyFile, statedir.TokenFile} {
		mode := rig.Must(os.Stat(filepath.Join(r.StateDir(), name)))(t).Mode()
		if mode != 0o600 && runtime.GOOS != "windows" {
			t.Errorf("%s has the mode %s", name, mode)
		}
	}
	for route, want := range map[string]int{"GET /api/tasks": 401, "GET /metrics": 401, "GET /": 200, "POST /mcp/guest": 200} {
		if got, _ := callWith(r, "", route); got != want {
			t.Errorf("%s without a token: got %d, want %d", route, got, want)
		}
		if got, _ := callWith(r, token, route); got != 200 {
			t.Errorf("%s with the token: %d", route, got)
		}
	}
	r.Stop()
	// OpenClaw holds a copy, so neither a restart nor a new API secret may change it.
	r.Env["SIDECLAW_API_SECRET"] = apiSecret
	got, _ := callWith(r.Start(), token, "GET /api/tasks")
	if got != 200 || statedir.Token(r.StateDir()) != token || strings.Contains(r.Log(), token) {
		t.Errorf("after a restart the token gets %d, has changed, or is in the log", got)
	}
}

func TestStatusShowsThatMCPLacksATokenUntilItSendsOne(t *testing.T) {
	t.Parallel()
	r := withNoLocalUsers(t).Start()
	token := statedir.Token(r.StateDir())
	for _, sent := range []string{"", token, "stale", token} {
		code, _ := callWith(r, sent, "POST /mcp")
		_, status := callWith(r, token, "GET /api/status")
		shown := strings.Contains(status, "mcp_token_refused") && strings.Contains(status, "sideclaw init")
		if refused := sent != token; refused != (code == 401) || refused != shown {
			t.Errorf("with a valid token %t: got %d, and the status %s", !refused, code, status)
		}
	}
}

func TestADamagedLocalKeySignsNothingAndIsReplaced(t *testing.T) {
	t.Parallel()
	r := withNoLocalUsers(t).Start()
	rig.Must(0, os.WriteFile(filepath.Join(r.StateDir(), access.LocalKeyFile), []byte("A"), 0o600))(t)
	guessed := rig.Must(access.Issue(secret.Literal("A"), "test", access.Scopes, time.Hour))(t)
	if got, _ := callWith(r, guessed, "GET /api/tasks"); got != 401 {
		t.Errorf("a token signed with the damaged key: %d", got)
	}
	r.Stop()
	r.Start()
	if got, _ := callWith(r, statedir.Token(r.StateDir()), "GET /api/tasks"); got != 200 {
		t.Errorf("the saved token after a restart: %d", got)
	}
}

func TestALocalTokenIsOfNoUseFromOutsideOrWithRequireToken(t *testing.T) {
	t.Parallel()
	r := withNoLocalUsers(t)
	r.Env["SIDECLAW_API_SECRET"] = apiSecret
	token := statedir.Token(r.Start().StateDir())
	got, body := newOutsider(r).rest("GET /api/status", "", token)
	if got != 401 || !strings.Contains(body, "local callers only") {
		t.Errorf("from outside: %d %s", got, body)
	}
	r.Stop()
	r.Env["SIDECLAW_API_REQUIRE_TOKEN"] = "true"
	r.Start()
	for _, route := range []string{"GET /api/status", "POST /mcp/guest"} {
		if got, _ := callWith(r, token, route); got != 401 {
			t.Errorf("%s with requireToken: %d", route, got)
		}
	}
	if access.HasLocalKey(r.StateDir()) {
		t.Error("`sideclaw token` would still sign with the local key")
	}
}
