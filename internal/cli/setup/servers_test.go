package setup_test

import (
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/cli/setup"
	"github.com/sideclaw/sideclaw/internal/statedir"
	"github.com/sideclaw/sideclaw/server/access"
)

func TestWithNoLocalUsersInitMakesATokenThatServeAccepts(t *testing.T) {
	h := newHome(t, nil)
	h.giveHubCredentials()
	t.Setenv("SIDECLAW_API_LOCAL_USERS", "none")
	out := h.mustInit(setup.Options{Yes: true})
	token := statedir.Token(h.StateDir())
	key := strings.TrimSpace(read(t, h.path(".sideclaw/"+access.LocalKeyFile)))
	if strings.Count(patchIn(t, out), `"Authorization"`) != 2 || strings.Contains(out, token) || strings.Contains(out, key) {
		t.Errorf("both servers need a header, and no secret may show:\n%s", out)
	}
	h.Start()
	for header, want := range map[string]int{"": 401, "Bearer " + token: 200} {
		if got, _ := h.REST("GET", "/api/status", "", "Authorization", header); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}
