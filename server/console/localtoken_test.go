//go:build e2e

package console_test

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

func TestWithNoLocalUsersThePagesOwnCommandGivesAToken(t *testing.T) {
	r := rig.New(t, stage.Options{})
	r.Env["SIDECLAW_API_LOCAL_USERS"] = "none"
	b := open(r, r.Start().URL)
	b.focuses("[name=token]")
	shown := strings.Fields(eval[string](b, "document.querySelector('#sign-in pre').textContent"))
	token := rig.Must(r.Command(shown[1:]...).Output())(t)
	b.press(strings.TrimSpace(string(token)), kb.Enter)
	b.sees("#link-hub", "Connected")
}
