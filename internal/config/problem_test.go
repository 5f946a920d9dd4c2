package config_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/config/source"
)

func TestProblems(t *testing.T) {
	relay := func(fields string) world {
		return world{ownFile: `{relays: {a: {relayUrl: "wss://relay.test", token: "s3cr3t", agentId: "a", ` + fields + `}}}`}
	}
	// chain includes each next file width times.
	chain := func(length, width int) world {
		w := world{theirFile: `{$include: "i0"}`, fmt.Sprint(".openclaw/i", length): `{}`}
		for i := range length {
			w[fmt.Sprint(".openclaw/i", i)] = `{$include: [` + strings.Repeat(fmt.Sprintf(`"i%d",`, i+1), width) + `]}`
		}
		return w
	}
	for _, c := range []struct {
		world world
		// want has a part of each line of the error.
		want string
	}{
		{world{"SOCIETY_AI_API_KEY": "s3cr3t"}, "hub.agentName: is missing: set SOCIETY_AI_AGENT_NAME"},
		{world{ownFile: `{hub: {enabled: true}}`}, "hub.apiKey: is missing\nhub.agentName: is missing"},
		{world{"ARP_TOKEN": "s3cr3t"}, "set ARP_RELAY_URL\nset ARP_AGENT_ID"},
		{world{ownFile: `{relays: {work: {relayUrl: "wss://relay.test", agentId: "a"}}}`}, "relays.work.token: is missing: add it to"},
		{world{"SOCIETY_AI_API_KEY": "s3cr3t\nmore", "SOCIETY_AI_AGENT_NAME": "s3cr3t!", "SOCIETY_AI_API_URL": "http://hub.test", "SOCIETY_AI_VISIBILITY": "s3cr3t"},
			"SOCIETY_AI_API_KEY: must be one line\nSOCIETY_AI_AGENT_NAME: must be\nSOCIETY_AI_API_URL: would send\nSOCIETY_AI_VISIBILITY: must be one of"},
		{relay(`relayUrl: "ws://localhost.test"`), "relays.a.relayUrl: would send credentials unencrypted"},
		{relay(`relayUrl: "wss://u:s3cr3t@relay.test"`), "no user name"},
		{relay(`relayUrl: "wss://relay.test?token=s3cr3t"`), "query"},
		{relay(`relayUrl: "wss://relay.test:s3cr3t"`), "must be a URL"},
		{relay(`relayUrl: "wss://relay.test:70000"`), "its port"},
		{relay(`relayUrl: "relay.test"`), "must be a URL"},
		{relay(`channels: ","`), "relays.a.channels: must be names"},
		{relay(`channels: [""]`), "relays.a.channels[0]: is empty"},
		{relay(`trustedChannels: [12345678901234567890]`), "put an id or a key in quotes"},
		{relay(`agentUuid: "s3cr3t"`), "must be a UUID"},
		{relay(`tokenFile: "x"`), "relays.a.token: is set together with relays.a.tokenFile"},
		{relay(`}, b: {relayUrl: "https://relay.test/", token: "t", agentId: "a"`), `relays.b: is the same agent on the same relay as account "a"`},
		{world{ownFile: `{relays: {"\u001b[2J": {}}}`}, `relays."\x1b[2J": an account's name`},
		{world{"SIDECLAW_API_HOST": "0.0.0.0"}, "SIDECLAW_API_HOST: listening beyond loopback needs an API secret"},
		{world{"SIDECLAW_API_HOST": "::", "SIDECLAW_API_SECRET": "s3cr3t"}, "SIDECLAW_API_SECRET: must be at least 32 bytes"},
		{world{"SIDECLAW_API_HOST": "127.0.0.1:80"}, "no scheme or port"},
		{world{"SIDECLAW_API_REQUIRE_TOKEN": "true"}, "SIDECLAW_API_REQUIRE_TOKEN: needs an API secret"},
		{world{"SIDECLAW_API_SECRET_FILE": "~/s3cr3t"}, "SIDECLAW_API_SECRET_FILE: the file it names cannot be read"},
		{world{"SIDECLAW_API_SECRET_FILE": "~"}, "is not a regular file"},
		{world{"SIDECLAW_API_SECRET_FILE": "~/s", "s": strings.Repeat("\x80", 32)}, "is not UTF-8 text"},
		{world{"SIDECLAW_TLS_KEY_FILE": "~/k"}, "TLS needs both"},
		{world{"SIDECLAW_AGENT": "Guest"}, "SIDECLAW_AGENT: guest.agent and gateway.agent must differ"},
		{world{"SIDECLAW_GUEST_MODEL": "opus"}, "as provider/model"},
		{world{"SIDECLAW_GUEST_TOOLS": `["a"]`}, "no brackets"},
		{world{"SIDECLAW_CONFIG": "~/gone"}, "gone does not exist"},
		{world{"HOME": ""}, "SIDECLAW_STATE_DIR: needs a home folder"},
		{world{"SOCIETY_AI_API_PORT": "65536", "SIDECLAW_TELEMETRY_ADDRESS": "9090", ownFile: `{limits: {concurrentTurns: 0, queuedTasks: 1.5, turnTimeout: 600000}, log: {level: "s3cr3t", messageText: "s3cr3t"}}`},
			"SOCIETY_AI_API_PORT: must\nhost:port\nconfig.json5: limits.concurrentTurns: must\nlimits.queuedTasks\nlimits.turnTimeout\nlog.level\nlog.messageText"},
		{world{ownFile: `{hub: {api_key: "s3cr3t"}, relay: {}, zebra: 1}`}, "hub.api_key: is not a setting; did you mean apiKey?\ndid you mean relays?\nzebra: is not a setting; the keys here are hub, relays"},
		{relay(`relayURL: ""`), "relays.a.relayURL: is not a setting; did you mean relayUrl?"},
		{world{ownFile: `["s3cr3t"]`}, "config.json5: must be an object"},
		{world{ownFile: `{api: {port: [1]}}`}, "api.port: must be a single value"},
		{world{ownFile: `{api: {port: [1]}}`, "SOCIETY_AI_API_PORT": "1"}, "api.port: must be a single value"},
		{world{ownFile: "{\r\n/* a\r\nb */ hub: {\r\napiKey: s3cr3t}}"}, "config.json5: line 4: is not valid JSON5: expected a value"},
		{world{theirFile: "{\na: 's3cr3t\n}"}, "openclaw.json: line 2: is not valid JSON5: a closing quote"},
		{world{theirFile: "{}\n/* s3cr3t"}, "openclaw.json: line 2"},
		{world{theirFile: `{gateway: {$include: "g.json5"}}`, ".openclaw/g.json5": `{port: "s3cr3t"}`}, "g.json5: gateway.port: must be a whole number"},
		{world{theirFile: `{gateway: {$include: "g.json5"}}`, ".openclaw/g.json5": "{a: 1\nb: 2}"}, "g.json5: line 2: is not valid JSON5: a comma"},
		{world{theirFile: `{gateway: {$include: "gone", port: 1}}`}, `openclaw.json: $include "gone": cannot be read`},
		{world{theirFile: `{gateway: {$include: 1}}`}, "must be a path"},
		{world{theirFile: `{$include: "openclaw.json"}`}, "includes itself"},
		{world{theirFile: `{$include: "../a"}`, "a": `{}`}, "is outside the folder"},
		{world{theirFile: `{channels: {arp: {accounts: []}}}`}, "channels.arp.accounts: must be an object"},
		{world{theirFile: auth(`token: "s3cr3t${UNSET}"`)}, "openclaw.json: gateway.auth.token: needs the variable UNSET"},
		{world{theirFile: auth(`token: "$UNSET"`)}, "gateway.auth.token: needs a variable that is not set"},
		{world{theirFile: auth(`token: {source: "exec", provider: "v", id: "x"}`)}, `cannot read OpenClaw's "exec" secrets`},
		{world{theirFile: auth(`token: {source: "store", provider: "v", id: "X"}`)}, `cannot read OpenClaw's "store" secrets`},
		{world{theirFile: auth(`token: {source: "file", provider: "v", id: "/x"}`)}, "secrets.providers"},
		{chain(10, 1), "more than 10 includes deep"},
		{chain(9, 10), "past the limit of 1000 includes"},
		{world{theirFile: strings.Repeat("[", 101)}, "nested more than 100 deep"},
		{world{ownFile: strings.Repeat(" ", 2<<20+1)}, "larger than 2 MiB"},
		{world{theirFile: auth(`token: "` + strings.Repeat("${A}", 3000) + `"`), "A": strings.Repeat("a", 1000)}, "add up to more than 2 MiB"},
	} {
		t.Run(c.want, func(t *testing.T) {
			_, err := config.Load(c.world.options(t, t.TempDir()))
			problems, _ := errors.AsType[source.Problems](err)
			want := strings.Split(c.want, "\n")
			if len(problems) != len(want) || strings.Contains(err.Error(), "s3cr3t") {
				t.Fatalf("got:\n%v", err)
			}
			for i, problem := range problems {
				if !strings.Contains(problem.Error(), want[i]) {
					t.Errorf("got %q, want %q in it", problem, want[i])
				}
			}
		})
	}
	chain(9, 1).load(t)
}
