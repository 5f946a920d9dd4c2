package config_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideclaw/sideclaw/internal/config"
)

func (w world) gather(t *testing.T, answers config.File) config.Draft {
	t.Helper()
	return config.Gather(w.options(t, t.TempDir()), answers)
}

func wantFile(t *testing.T, got config.File, text string) {
	t.Helper()
	var want config.File
	if err := json.Unmarshal([]byte(text), &want); err != nil {
		t.Fatal(err)
	}
	if d := cmp.Diff(want, got); d != "" {
		t.Error(d)
	}
}

func TestGatherTakesInVariablesAndPlugins(t *testing.T) {
	got := world{
		"SOCIETY_AI_API_KEY": " k${EY} ", "OPENCLAW_GATEWAY_TOKEN": "shared", "SIDECLAW_GUEST_TOOLS": "web_search",
		".sideclaw/config.json5": `{hub: {apiKeyFile: "key", apiUrl: "http://127.0.0.1:1"}, relays: {b: {agentId: "mine"}}}`,
		"token":                  "from-file\n",
		".openclaw/openclaw.json": `{
			gateway: {auth: {token: "shared"}},
			secrets: {providers: {default: {path: "~/token", mode: "singleValue"}}},
			plugins: {entries: {"society-ai": {config: {apiKey: "old", agentName: "${NAME}", hubUrl: "ws://127.0.0.1:2", visibility: "public"}}}},
			channels: {arp: {accounts: {
				a: {token: {source: "env", id: "A"}, channels: ["c"], enabled: false},
				b: {token: {source: "file", id: "value"}, agentId: "theirs"},
				c: {token: {source: "exec", id: "x"}},
			}}}}`,
	}.gather(t, nil)
	wantFile(t, got.File, `{
		"hub": {"apiKey": "k$${EY}", "agentName": "${NAME}", "apiUrl": "http://127.0.0.1:1"},
		"guest": {"tools": "web_search"},
		"relays": {"a": {"token": "${A}", "channels": ["c"], "enabled": false}, "b": {"token": "from-file", "agentId": "mine"}}}`)
}

func TestGatherEnablesOnlyTheAccountThatVariablesDescribe(t *testing.T) {
	got := world{"ARP_TOKEN": "t", theirFile: `{channels: {arp: {enabled: false, accounts: {old: {}}}}}`}.gather(t, nil)
	wantFile(t, got.File, `{"relays": {"old": {"enabled": false}, "default": {"token": "t", "enabled": true}}}`)
}

func TestAnAnswerReplacesBothFormsOfASecret(t *testing.T) {
	answers := config.File{}
	answers.Set("typed", []string{"gateway"}, "token")
	w := world{"OPENCLAW_GATEWAY_TOKEN": "stale", "OPENCLAW_GATEWAY_PASSWORD": "stale", ownFile: `{gateway: {tokenFile: "gone"}}`}
	got := w.gather(t, answers)
	wantFile(t, got.File, `{"gateway": {"token": "typed"}}`)
	if token := reveal(got.Gateway.Token); token != "typed" || len(got.Problems) > 0 {
		t.Errorf("got %q, %v", token, got.Problems)
	}
}

func TestAVariablesPathIsSavedWhole(t *testing.T) {
	home := t.TempDir()
	got := config.Gather(world{"SIDECLAW_API_SECRET_FILE": "~/s", "s": longSecret}.options(t, home), nil)
	if path := got.File.Get([]string{"api"}, "secretFile"); path != filepath.Join(home, "s") {
		t.Errorf("saved %v", path)
	}
}

// init may go on past a problem only if an answer can fix it. Past any other, it would lose what it cannot read.
func TestWhichProblemsNameASetting(t *testing.T) {
	for _, c := range []struct {
		world          world
		where, setting string
	}{
		{world{"SIDECLAW_LOG_LEVEL": "loud"}, "SIDECLAW_LOG_LEVEL", "log.level"},
		{world{"SOCIETY_AI_AGENT_NAME": "a"}, "hub.apiKey", "hub.apiKey"},
		// A file would take this for a variable's name.
		{world{"OPENCLAW_GATEWAY_TOKEN": "$WORD"}, "OPENCLAW_GATEWAY_TOKEN", "gateway.token"},
		{world{ownFile: `{hub: {enabled: false, agentNmae: "a"}}`}, "hub.agentNmae", ""},
		{world{ownFile: `{relays: {a: {enabled: false, channels: [12345678901234567890]}}}`}, "channels[0]", ""},
		{world{theirFile: `{channels: {arp: {accounts: {a: {$include: "gone", enabled: false}}}}}`}, `"gone"`, ""},
	} {
		got := c.world.gather(t, nil).Problems
		if len(got) != 1 || !strings.HasSuffix(got[0].Where, c.where) || got[0].Setting != c.setting {
			t.Errorf("%v: got %#v", c.world, got)
		}
	}
}
