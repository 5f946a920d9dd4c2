package config_test

import (
	"path/filepath"
	"testing"

	"github.com/sideclaw/sideclaw/internal/config"
)

func auth(fields string) string { return `{gateway: {auth: {` + fields + `}}}` }

func TestGatewaySecret(t *testing.T) {
	withProvider := func(id, provider string) string {
		return `{gateway: {auth: {token: {source: "file", provider: "p", id: "` + id + `"}}}, secrets: {providers: {p: ` + provider + `}}}`
	}
	for name, w := range map[string]world{
		"literal":              {theirFile: auth(`token: "right"`)},
		"variable":             {theirFile: auth(`token: "r${A}t"`), "A": "igh", ".openclaw/.env": "A=wrong"},
		"state .env":           {theirFile: `{env: {vars: {A: "wrong"}}, gateway: {auth: {token: "${A}"}}}`, ".openclaw/.env": "export A='right' # note"},
		"working .env":         {theirFile: auth(`token: "${A}"`), "PWD": "work", "work/.env": "A=right", ".openclaw/.env": "A=wrong"},
		"untrusted .env":       {"PWD": "work", "work/.env": "OPENCLAW_GATEWAY_TOKEN=wrong", ".openclaw/.env": "OPENCLAW_GATEWAY_TOKEN=right"},
		"run in state folder":  {"PWD": ".openclaw", ".openclaw/.env": "OPENCLAW_GATEWAY_TOKEN=right"},
		"gateway.env":          {".config/openclaw/gateway.env": "OPENCLAW_GATEWAY_TOKEN=right"},
		"env.vars":             {theirFile: `{env: {vars: {A: "right"}}, gateway: {auth: {token: "${A}"}}}`},
		"env block":            {theirFile: `{env: {A: "right"}, gateway: {auth: {token: "$A"}}}`},
		"env reference":        {theirFile: auth(`token: {source: "env", provider: "default", id: "A"}`), "A": "right"},
		"pointer":              {theirFile: withProvider("/a~1b/1/~0", `{path: "~/s"}`), "s": `{"a/b": [0, {"~": "right"}]}`},
		"single value":         {theirFile: withProvider("value", `{path: "~/s", mode: "singleValue"}`), "s": "right\n"},
		"token mode":           {theirFile: auth(`mode: "token", token: "right", password: "${UNSET}"`), "OPENCLAW_GATEWAY_PASSWORD": "wrong"},
		"password mode":        {theirFile: auth(`mode: "password", token: "wrong", password: "right"`)},
		"password variable":    {theirFile: auth(`mode: "password"`), "OPENCLAW_GATEWAY_PASSWORD": "right", "OPENCLAW_GATEWAY_TOKEN": "wrong"},
		"no mode":              {theirFile: auth(`password: "right"`)},
		"exec overridden":      {theirFile: auth(`token: {source: "exec", provider: "v", id: "x"}`), "OPENCLAW_GATEWAY_TOKEN": "right"},
		"own file overrides":   {theirFile: auth(`token: "${UNSET}"`), ownFile: `{gateway: {token: "right"}}`},
		"state folder moved":   {"OPENCLAW_STATE_DIR": "~/x", "x/openclaw.json": auth(`token: "${A}"`), "x/.env": "A=right", theirFile: "{"},
		"file moved":           {"OPENCLAW_HOME": "~/h", "OPENCLAW_CONFIG_PATH": "~/c.json", "h/c.json": auth(`token: "right"`)},
		"include":              {theirFile: `{gateway: {$include: "d/g"}}`, ".openclaw/d/g": `{auth: {token: {$include: "t"}}}`, ".openclaw/d/t": `"right"`},
		"includes merge":       {theirFile: `{$include: ["a", "b"]}`, ".openclaw/a": auth(`token: "wrong", mode: "token"`), ".openclaw/b": auth(`token: "right", password: "wrong"`)},
		"sibling wins":         {theirFile: auth(`$include: "a", token: "right"`), ".openclaw/a": `{token: "wrong"}`},
		"include root":         {theirFile: `{$include: "../shared/a"}`, "shared/a": auth(`token: "right"`), "OPENCLAW_INCLUDE_ROOTS": "~/shared"},
		"unused parts broken":  {theirFile: `{env: {$include: "gone"}, models: {key: "${UNSET}", $include: "gone"}, gateway: {auth: {token: "right"}}}`},
		"broken but overruled": {theirFile: auth(`$include: "gone", mode: "token", token: "right"`)},
	} {
		t.Run(name, func(t *testing.T) {
			if got := reveal(w.load(t).Gateway.Token); got != "right" {
				t.Errorf("token = %q", got)
			}
		})
	}
}

func TestDollarSignsThatStay(t *testing.T) {
	for want, w := range map[string]world{
		"${A}":     {theirFile: auth(`token: "$${A}"`), "A": "wrong"},
		"$a${b}$":  {theirFile: auth(`token: "$a${b}$"`)},
		"x${B}":    {theirFile: auth(`token: "${A}"`), "A": "x${B}", "B": "wrong"},
		"y${B}":    {"OPENCLAW_GATEWAY_TOKEN": "y${B}", "B": "wrong"},
		"pa$WORD1": {".openclaw/.env": "not an assignment\r\nOPENCLAW_GATEWAY_TOKEN = pa$WORD1\r\n"},
		"":         {theirFile: auth(`mode: "none", token: "${UNSET}"`)},
	} {
		if got := reveal(w.load(t).Gateway.Token); got != want {
			t.Errorf("token = %q, want %q", got, want)
		}
	}
}

func TestGatewayAddress(t *testing.T) {
	for _, c := range []struct {
		world     world
		url, cert string
	}{
		{world{theirFile: `{gateway: {port: 0x10}}`}, "ws://127.0.0.1:16", ""},
		{world{theirFile: `{gateway: {port: "${UNSET}"}}`, "OPENCLAW_GATEWAY_PORT": "127.0.0.1:2"}, "ws://127.0.0.1:2", ""},
		{world{theirFile: `{gateway: {port: "x"}}`, ownFile: `{gateway: {url: "https://g.test"}}`}, "wss://g.test", ""},
		{world{theirFile: `{gateway: {tls: {enabled: true}}}`}, "wss://127.0.0.1:18789", ".openclaw/gateway/tls/gateway-cert.pem"},
		{world{theirFile: `{gateway: {tls: {enabled: true, certPath: "~/c.pem"}}}`}, "wss://127.0.0.1:18789", "c.pem"},
		{world{"OPENCLAW_CONFIG_PATH": "~/c/o.json", "c/o.json": `{gateway: {tls: {enabled: true}}}`}, "wss://127.0.0.1:18789", "c/gateway/tls/gateway-cert.pem"},
	} {
		home := t.TempDir()
		if c.cert != "" {
			c.cert = filepath.Join(home, c.cert)
		}
		if s, err := config.Load(c.world.options(t, home)); err != nil || s.Gateway.URL != c.url || s.Gateway.TLSCertFile != c.cert {
			t.Errorf("%v: got %+v, %v", c.world, s.Gateway, err)
		}
	}
}

func TestIncludedArraysJoin(t *testing.T) {
	s := world{
		theirFile:     `{channels: {arp: {accounts: {a: {$include: "a", channels: ["two"]}}}}}`,
		".openclaw/a": `{relayUrl: "wss://relay.test", token: "t", agentId: "a", channels: ["one"]}`,
	}.load(t)
	if d := diff([]string{"one", "two"}, s.Relays[0].Channels); d != "" {
		t.Error(d)
	}
}

func TestOldPlugins(t *testing.T) {
	on, off := config.Plugin{Present: true, Enabled: true}, config.Plugin{Present: true}
	const both = `entries: {arp: {}, "society-ai": {enabled: true}}`
	for file, want := range map[string]config.OldPlugins{
		`{}`:                        {},
		`{channels: {arp: {}}}`:     {ARPChannel: true},
		`{plugins: {` + both + `}}`: {SocietyAI: on, ARP: on},
		`{plugins: {enabled: false, ` + both + `}}`: {SocietyAI: off, ARP: off},
		`{plugins: {deny: ["arp"], ` + both + `}}`:  {SocietyAI: on, ARP: off},
		`{plugins: {allow: ["arp"], ` + both + `}}`: {SocietyAI: off, ARP: on},
	} {
		if got := (world{theirFile: file}).load(t).OldPlugins; got != want {
			t.Errorf("%s: got %+v", file, got)
		}
	}
	s := world{theirFile: `{plugins: {entries: {"society-ai": {enabled: false, config: {apiKey: "k", agentName: "demo", hubUrl: "wss://hub.test"}}}}}`}.load(t)
	if s.Hub == nil || reveal(s.Hub.APIKey) != "k" || s.OldPlugins.SocietyAI != off {
		t.Errorf("a disabled plugin's settings must still serve: %+v, %+v", s.Hub, s.OldPlugins)
	}
}
