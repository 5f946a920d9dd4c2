package demo_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/statedir"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

func TestWhereCallersNeedATokenTheDemoPrintsOneAndTakesOpenClaws(t *testing.T) {
	r := rig.New(t, stage.Options{})
	r.Env["SIDECLAW_API_LOCAL_USERS"] = "none"
	r.Start().Stop()
	printed := tour(r, "--openclaw")
	tokenAndURL := regexp.MustCompile(`(?s)TOKEN=(\S+).*curl -H "Authorization: Bearer \$TOKEN" (\S+)/api/status`)
	found := tokenAndURL.FindStringSubmatch(printed)
	if found == nil {
		t.Fatalf("the demo printed:\n%s", printed)
	}
	r.URL = found[2]
	for token, want := range map[string]int{"": 401, found[1]: 200, statedir.Token(r.StateDir()): 200} {
		if got, _ := r.REST("GET", "/demo/", "", "Authorization", strings.TrimSpace("Bearer "+token)); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}
