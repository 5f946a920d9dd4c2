package doctor

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/statedir"
)

// notOK lists the level and code of each finding that asks for something.
func notOK(report Report) string {
	var all []string
	for _, finding := range report {
		if finding.Level != OK {
			all = append(all, string(finding.Level)+":"+finding.Code)
		}
	}
	return strings.Join(all, " ")
}

func TestAnInstallationThatNowNeedsAToken(t *testing.T) {
	p := newPatient(t)
	p.Env["SIDECLAW_API_LOCAL_USERS"] = "none"
	p.Start()
	p.Until("all links are up", func() bool { return p.Command("status").Run() == nil })
	expect := func(when, want string) {
		t.Helper()
		if got := notOK(p.examine()); got != want {
			t.Errorf("%s: got %q, want %q", when, got, want)
		}
	}
	p.REST("POST", "/mcp", "", "Authorization", "")
	expect("before init", "fail:mcp_token_refused fail:mcp_wrong")

	header := "Bearer " + statedir.Token(p.StateDir())
	for _, path := range []string{`/mcp",`, `/mcp/guest",`} {
		p.edit(path, path+` headers: {Authorization: "`+header+`"},`)
	}
	expect("once OpenClaw has the token", "warn:mcp_token_refused")
	p.REST("POST", "/mcp", "", "Authorization", header)
	expect("once OpenClaw has sent it", "")

	if runtime.GOOS != "windows" {
		p.must(os.Chmod(p.path(".sideclaw/local-key"), 0o644))
		expect("with a key that others can read", "warn:token_exposed")
	}
}
