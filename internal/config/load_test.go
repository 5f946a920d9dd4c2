package config_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sideclaw/sideclaw/connectors/hub"
	"github.com/sideclaw/sideclaw/connectors/relay"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/secret"
)

const fullFile = `{
  // Everything but TLS.
  hub: {
    enabled: true, apiKeyFile: "key", agentName: 'demo', visibility: "public",
    hubUrl: "ws://127.0.0.1:1/socket", apiUrl: "http://127.0.0.1:2", trustedUsers: ["u1", "u2"],
  },
  relays: {default: {
    relayUrl: "ws://localhost:3", token: "${RELAY}", agentId: "Demo", agentUuid: "` + someUUID + `",
    channels: ["` + someUUID + `", "General"], trustedChannels: "a, b", joinUnasked: true,
  }},
  gateway: {url: "ws://gateway.test:4", token: "gw", agent: "main"},
  api: {host: "0.0.0.0", port: "5", secret: "` + longSecret + `", requireToken: true, localUsers: "none", telemetryAddress: ":6"},
  guest: {agent: "visitor", tools: ["web_search"], skills: ["weather"], model: "acme/small-1", mayDelegate: true},
  limits: {concurrentTurns: 7, queuedTasks: 8, turnTimeout: "90s", guestTurnsPerDay: 0, delegationsPerDay: 9},
  log: {level: "debug", format: "json", messageText: true},
}`

func fullSettings() loaded {
	return loaded{
		Hub: &hub.Settings{
			APIKey: secret.Literal("k"), AgentName: "demo", Visibility: "public",
			URL: "ws://127.0.0.1:1/socket", APIURL: "http://127.0.0.1:2", TrustedUsers: []string{"u1", "u2"},
		},
		Relays: []relay.Settings{{
			Account: "default", URL: "ws://localhost:3", Token: secret.Literal("r"), AgentID: "Demo", AgentUUID: someUUID,
			Channels: []string{someUUID, "General"}, TrustedChannels: []string{"a", "b"}, JoinUnasked: true,
		}},
		Settings: config.Settings{
			Gateway: config.Gateway{URL: "ws://gateway.test:4", Token: secret.Literal("gw"), Agent: "main"},
			API:     config.API{Host: "0.0.0.0", Port: 5, PortIsExplicit: true, Secret: secret.Literal(longSecret), RequireToken: true, TelemetryAddress: ":6"},
			Guest:   config.Guest{Agent: "visitor", Tools: []string{"web_search"}, Skills: []string{"weather"}, Model: "acme/small-1", MayDelegate: true},
			Limits:  config.Limits{ConcurrentTurns: 7, QueuedTasks: 8, TurnTimeout: 90 * time.Second, DelegationsPerDay: 9},
			Log:     config.Log{Level: slog.LevelDebug, Format: "json", MessageText: true},
		},
	}
}

func TestEverySetting(t *testing.T) {
	for name, w := range map[string]world{
		"file":         {ownFile: fullFile, ".sideclaw/key": "k\n", "RELAY": "r"},
		"windows file": {ownFile: "\ufeff" + strings.ReplaceAll(fullFile, "\n", "\r\n"), ".sideclaw/key": "\xff\xfek\x00\r\x00\n\x00", "RELAY": "r"},
		"environment, untidy": {
			"SOCIETY_AI_API_KEY": " k\u200b\n", "SOCIETY_AI_AGENT_NAME": "demo ", "SOCIETY_AI_VISIBILITY": "Public",
			"SOCIETY_AI_HUB_URL": "HTTP://127.0.0.1:1/socket/", "SOCIETY_AI_API_URL": "ws://127.0.0.1:2//", "SOCIETY_AI_TRUSTED_USERS": "u1, u2,",
			"ARP_RELAY_URL": "http://localhost:3/", "ARP_TOKEN_FILE": "~/token", "token": "r\r\n", "ARP_AGENT_ID": "Demo",
			"ARP_AGENT_UUID": strings.ToUpper(someUUID), "ARP_CHANNELS": strings.ToUpper(someUUID) + ";General",
			"ARP_TRUSTED_CHANNELS": "a b", "ARP_JOIN_UNASKED": "1",
			"OPENCLAW_GATEWAY_URL": "http://gateway.test:4/", "OPENCLAW_GATEWAY_TOKEN": "gw", "SIDECLAW_AGENT": "Main",
			"SIDECLAW_API_HOST": "0.0.0.0", "SOCIETY_AI_API_PORT": " 5", "SIDECLAW_API_SECRET": longSecret,
			"SIDECLAW_API_REQUIRE_TOKEN": "TRUE", "SIDECLAW_API_LOCAL_USERS": "None", "SIDECLAW_TELEMETRY_ADDRESS": ":6",
			"SIDECLAW_GUEST_AGENT": "visitor", "SIDECLAW_GUEST_TOOLS": "web_search", "SIDECLAW_GUEST_MAY_DELEGATE": "yes",
			"SIDECLAW_GUEST_SKILLS": "weather", "SIDECLAW_GUEST_MODEL": "acme/small-1",
			"SIDECLAW_CONCURRENT_TURNS": "7", "SIDECLAW_QUEUED_TASKS": "8", "SIDECLAW_TURN_TIMEOUT": "90",
			"SIDECLAW_GUEST_TURNS_PER_DAY": "0", "SIDECLAW_DELEGATIONS_PER_DAY": "9",
			"SIDECLAW_LOG_LEVEL": "DEBUG", "SIDECLAW_LOG_FORMAT": "json", "SIDECLAW_LOG_MESSAGE_TEXT": "on",
		},
	} {
		if d := diff(fullSettings(), w.load(t)); d != "" {
			t.Errorf("%s (-want +got):\n%s", name, d)
		}
	}
}

func TestNothingConfigured(t *testing.T) {
	for name, w := range map[string]world{
		"no files":       {},
		"empty files":    {ownFile: "// nothing yet", theirFile: ""},
		"blank values":   {ownFile: `{hub: {apiKey: "", agentName: null}, log: {format: "auto"}}`, "ARP_TOKEN": " "},
		"null device":    {"SIDECLAW_CONFIG": os.DevNull, "OPENCLAW_CONFIG_PATH": os.DevNull},
		"only a hub URL": {"SOCIETY_AI_HUB_URL": "ws://127.0.0.1:1"},
		"hub disabled":   {ownFile: `{hub: {enabled: false}}`, theirFile: hubPlugin(`{apiKey: "${UNSET}"}`)},
		"no home":        {"HOME": "", "SIDECLAW_STATE_DIR": t.TempDir()},
	} {
		if d := diff(loaded{Settings: config.Defaults()}, w.load(t)); d != "" {
			t.Errorf("%s (-want +got):\n%s", name, d)
		}
	}
}

func TestDefaults(t *testing.T) {
	got := config.Defaults()
	want := config.Settings{
		API:     config.API{Host: "127.0.0.1", Port: 19791, LocalUsers: got.API.LocalUsers},
		Gateway: config.Gateway{URL: "ws://127.0.0.1:18789"},
		Guest:   config.Guest{Agent: "guest"},
		Limits: config.Limits{
			ConcurrentTurns: 6, QueuedTasks: 10_000, TurnTimeout: 10 * time.Minute, GuestTurnsPerDay: 5000, DelegationsPerDay: 200,
		},
		Log: config.Log{Format: "auto"},
	}
	if d := diff(want, got); d != "" {
		t.Error(d)
	}
}

func TestPortPrecedence(t *testing.T) {
	w := world{}
	check := func(flag string, port int, explicit bool) {
		t.Helper()
		options := w.options(t, t.TempDir())
		options.Flags = map[string]string{"port": flag}
		if s, err := config.Load(options); err != nil || s.API.Port != port || s.API.PortIsExplicit != explicit {
			t.Errorf("got %d, explicit %v, %v; want %d, %v", s.API.Port, s.API.PortIsExplicit, err, port, explicit)
		}
	}
	check("", 19791, false)
	w[theirFile] = hubPlugin(`{apiPort: 1}`)
	check("", 1, false)
	w[ownFile] = `{api: {port: 19791}}`
	check("", 19791, true)
	w["SOCIETY_AI_API_PORT"] = "3"
	check("", 3, true)
	check("0", 0, true)
}

func TestHubURLs(t *testing.T) {
	for _, c := range []struct{ hub, api, plugin, wantHub, wantAPI string }{
		{"", "", `{}`, "wss://api.societyai.com/ws/agents", "https://api.societyai.com"},
		{"ws://[::1]:1/ws/agents", "", `{}`, "ws://[::1]:1/ws/agents", "http://[::1]:1"},
		{"https://hub.test", "", `{}`, "wss://hub.test/ws/agents", "https://hub.test"},
		{"wss://hub.test/a/ws/agents", "", `{}`, "wss://hub.test/a/ws/agents", "https://hub.test/a"},
		{"wss://hub.test/socket", "", `{}`, "wss://hub.test/socket", "https://hub.test"},
		{"wss://ws/agents", "", `{}`, "wss://ws/agents", "https://ws"},
		{"", "https://hub.test/a/", `{}`, "wss://hub.test/a/ws/agents", "https://hub.test/a"},
		{"", "", `{apiUrl: "https://hub.test"}`, "wss://hub.test/ws/agents", "https://hub.test"},
		{"ws://localhost:1", "", `{hubUrl: "wss://hub.test", apiUrl: "https://hub.test"}`, "ws://localhost:1/ws/agents", "http://localhost:1"},
	} {
		hub := world{
			"SOCIETY_AI_API_KEY": "k", "SOCIETY_AI_AGENT_NAME": "demo",
			"SOCIETY_AI_HUB_URL": c.hub, "SOCIETY_AI_API_URL": c.api, theirFile: hubPlugin(c.plugin),
		}.load(t).Hub
		if hub.URL != c.wantHub || hub.APIURL != c.wantAPI || hub.Visibility != "private" {
			t.Errorf("%+v: got %+v", c, hub)
		}
	}
}

func TestRelayAccounts(t *testing.T) {
	const accounts = `accounts: {
		b: {relayUrl: "wss://relay.test", token: "tb", agentId: "b", channels: ["x"]},
		a: {relayUrl: "wss://relay.test", token: "ta", agentId: "a"},
		off: {enabled: false, token: "${UNSET}"}}`
	a := relay.Settings{Account: "a", URL: "wss://relay.test", Token: secret.Literal("ta"), AgentID: "a"}
	b := relay.Settings{Account: "b", URL: "wss://relay.test", Token: secret.Literal("tb"), AgentID: "b", Channels: []string{"x"}}
	mixed := b
	mixed.Token, mixed.Channels = secret.Literal("own"), nil
	for name, c := range map[string]struct {
		channel, own string
		want         []relay.Settings
	}{
		"sorted":          {accounts, ``, []relay.Settings{a, b}},
		"value by value":  {accounts, `a: {enabled: false}, b: {token: "own", channels: []}`, []relay.Settings{mixed}},
		"channel off":     {`enabled: false, ` + accounts, `b: {joinUnasked: true}`, nil},
		"own file has it": {`enabled: false, ` + accounts, `a: {enabled: true}`, []relay.Settings{a}},
	} {
		got := world{theirFile: `{channels: {arp: {` + c.channel + `}}}`, ownFile: `{relays: {` + c.own + `}}`}.load(t).Relays
		if d := diff(c.want, got); d != "" {
			t.Errorf("%s (-want +got):\n%s", name, d)
		}
	}
}

func TestSecretFilesAreReadAgain(t *testing.T) {
	home := t.TempDir()
	s, err := config.Load(world{
		"SIDECLAW_API_SECRET_FILE": "~/api", "api": longSecret, "vault": `{"token": "old"}`,
		theirFile: `{gateway: {auth: {token: {source: "file", provider: "p", id: "/token"}}}, secrets: {providers: {p: {path: "~/vault"}}}}`,
	}.options(t, home))
	if err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(home, "api"), longSecret+"2\n")
	write(t, filepath.Join(home, "vault"), `{"token": " new "}`)
	if api, gateway := reveal(s.API.Secret), reveal(s.Gateway.Token); api != longSecret+"2" || gateway != "new" {
		t.Errorf("after rotation: %q, %q", api, gateway)
	}
	for text, want := range map[string]string{"": "is empty", "short": "at least 32 bytes"} {
		write(t, filepath.Join(home, "api"), text)
		if _, err := s.API.Secret.Reveal(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("rotated to %q: %v", text, err)
		}
	}
}

func TestPaths(t *testing.T) {
	home := t.TempDir()
	options := world{
		"SIDECLAW_STATE_DIR": "~/state", "state/config.json5": `{api: {tlsCertFile: "cert", tlsKeyFile: "~/key"}, log: 1}`,
		"state/cert": "c", "key": "k", "OPENCLAW_HOME": "~/service",
	}.options(t, home)
	s, err := config.Load(options)
	if err == nil {
		t.Error("a wrong setting was accepted")
	}
	want := config.Files{
		Own:              config.Path{filepath.Join(home, "state", "config.json5"), true},
		OpenClaw:         config.Path{filepath.Join(home, "service", theirFile), false},
		OpenClawStateDir: config.Path{filepath.Join(home, "service", ".openclaw"), false},
	}
	if s.Files != want || s.API.TLSCertFile != filepath.Join(home, "state", "cert") || s.API.TLSKeyFile != filepath.Join(home, "key") {
		t.Errorf("partial settings: %+v, %+v", s.Files, s.API)
	}
	for flag, want := range map[string]string{"": "state", "~/flag": "flag"} {
		options.StateDir = flag
		if dir, err := config.StateDir(options); err != nil || dir != filepath.Join(home, want) {
			t.Errorf("StateDir(%q) = %q, %v", flag, dir, err)
		}
	}
}
