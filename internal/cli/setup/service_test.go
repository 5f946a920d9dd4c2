package setup

import (
	"encoding/xml"
	"slices"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/config"
)

func TestServicesTakeAwkwardPaths(t *testing.T) {
	const odd = `/a b/"<&>"/100%/$x`
	t.Setenv("OPENCLAW_CONFIG_PATH", odd)
	t.Setenv("SOCIETY_AI_API_KEY", "hush")
	settings := config.Settings{StateDir: odd}

	unit := serviceFor("linux", "/bin/sideclaw", settings).content
	for _, want := range []string{`"serve" "--state-dir" "/a b/\"<&>\"/100%%/$$x"`, `Environment="OPENCLAW_CONFIG_PATH=/a b/\"<&>\"/100%%/$x"`} {
		if !strings.Contains(unit, want) || strings.Contains(unit, "hush") {
			t.Errorf("no %s in:\n%s", want, unit)
		}
	}
	var plist struct {
		Arguments []string `xml:"dict>array>string"`
	}
	if err := xml.Unmarshal([]byte(serviceFor("darwin", "/bin/sideclaw", settings).content), &plist); err != nil || !slices.Contains(plist.Arguments, odd) {
		t.Errorf("the agent runs %q: %v", plist.Arguments, err)
	}
	if serviceFor("windows", "sideclaw.exe", settings) != nil {
		t.Error("Windows was offered a service")
	}
}
