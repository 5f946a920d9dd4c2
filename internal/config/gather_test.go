package config

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// gatherIn gathers with these files under a fresh home.
func gatherIn(t *testing.T, env, files map[string]string) File {
	t.Helper()
	home := t.TempDir()
	for name, content := range files {
		path := filepath.Join(home, name)
		_ = os.MkdirAll(filepath.Dir(path), 0o700)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	env["HOME"] = home
	file, err := Gather(Options{Getenv: func(name string) string { return env[name] }})
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestGatherTakesInVariablesAndPlugins(t *testing.T) {
	got := gatherIn(t, map[string]string{
		"SOCIETY_AI_API_KEY": " k${EY} ", "OPENCLAW_GATEWAY_TOKEN": "shared", "SIDECLAW_GUEST_TOOLS": "web_search",
	}, map[string]string{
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
	})
	want := File{
		Hub:   HubFile{APIKey: "k$${EY}", AgentName: "${NAME}", APIURL: "http://127.0.0.1:1"},
		Guest: GuestFile{Tools: Value[[]string]{Text: "web_search"}},
		Relays: map[string]RelayFile{
			"a": {Token: "${A}", Channels: ValueOf([]string{"c"}), Enabled: ValueOf(false)},
			"b": {Token: "from-file", AgentID: "mine"},
			"c": {},
		},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestGatherEnablesOnlyTheAccountThatVariablesDescribe(t *testing.T) {
	got := gatherIn(t, map[string]string{"ARP_TOKEN": "t"}, map[string]string{
		".openclaw/openclaw.json": `{channels: {arp: {enabled: false, accounts: {old: {}}}}}`,
	})
	want := map[string]RelayFile{"old": {Enabled: ValueOf(false)}, EnvAccount: {Token: "t", Enabled: ValueOf(true)}}
	if diff := cmp.Diff(want, got.Relays); diff != "" {
		t.Error(diff)
	}
}

// The manual's tables pair each key with its variable, and the tags must agree.
func TestVariableTagsMatchTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	for section := range reflect.TypeFor[File]().Fields() {
		kind := section.Type
		if kind.Kind() == reflect.Map {
			kind = kind.Elem()
		}
		for field := range kind.Fields() {
			key, variable := strings.TrimSuffix(keyOf(field), "File"), strings.TrimSuffix(field.Tag.Get("env"), "_FILE")
			if key != "enabled" && (variable == "" || !regexp.MustCompile(key+"(File)?`.*`"+variable+"(_FILE)?`").Match(manual)) {
				t.Errorf("%s.%s has the variable %q", section.Name, field.Name, variable)
			}
		}
	}
}
