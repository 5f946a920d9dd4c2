package config_test

import (
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/config"
)

// Whatever init gathers from an own file gives the same settings once it is written back.
func FuzzOwnFile(f *testing.F) {
	f.Add(fullFile)
	f.Add(`{api: {port: "${PORT}"}, guest: {tools: []}, relays: {a: {enabled: false}}, limits: {turnTimeout: 60}}`)
	home := f.TempDir()
	options := world{"PORT": "1", "RELAY": "r", ".sideclaw/key": "k"}.options(f, home)
	f.Fuzz(func(t *testing.T, text string) {
		if text != fullFile && strings.Contains(text, "File") {
			return // It could name any file.
		}
		world{ownFile: text}.options(t, home)
		draft := config.Gather(options, nil)
		if len(draft.Problems) > 0 {
			return
		}
		if err := draft.File.Write(draft.Files.Own.Path); err != nil {
			t.Fatal(err)
		}
		again, err := load(options)
		if d := diff(flatten(draft.Settings), again); err != nil || d != "" {
			t.Errorf("%v\n%s", err, d)
		}
	})
}

// No accepted URL sends a credential in the clear, and each is in its final form.
func FuzzNetworkURL(f *testing.F) {
	for _, text := range []string{"https://hub.test/a/", "ws://[::1]:1", "HTTP://localhost", "ws://u@127.0.0.1?x#y"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		clean, err := config.ParseNetworkURL(text)
		if err != nil {
			return
		}
		u, err := url.Parse(clean)
		if err != nil {
			t.Fatal(err)
		}
		address, _ := netip.ParseAddr(u.Hostname())
		isLocal := address.IsLoopback() || strings.EqualFold(u.Hostname(), "localhost")
		if u.User != nil || u.RawQuery != "" || u.Scheme != "wss" && !isLocal {
			t.Fatalf("accepted %q", clean)
		}
		if again, err := config.ParseNetworkURL(clean); again != clean {
			t.Errorf("%q became %q, %v", clean, again, err)
		}
	})
}

// Any openclaw.json gives complete settings or an error.
func FuzzOpenClaw(f *testing.F) {
	f.Add(hubPlugin(`{apiKey: "$A", agentName: "demo", hubUrl: "ws://127.0.0.1:1", apiPort: "1"}`))
	f.Add(`{env: {vars: {B: "b"}}, channels: {arp: {accounts: {a: {$include: ["a"], token: {source: "env", id: "B"}, channels: ["${A}"]}}}}}`)
	f.Add(`{gateway: {port: 1, tls: {enabled: true}, auth: {mode: "password", password: "$${A}"}}}`)
	home := f.TempDir()
	options := world{"A": "a", ".openclaw/a": `{relayUrl: "wss://relay.test", agentId: "a", channels: ["b"]}`}.options(f, home)
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "providers") {
			return // A provider's path could name any file.
		}
		world{theirFile: text}.options(t, home)
		s, err := load(options)
		if err != nil {
			return
		}
		if hub := s.Hub; hub != nil && (reveal(hub.APIKey) == "" || hub.AgentName == "" || hub.URL == "" || hub.APIURL == "") {
			t.Errorf("incomplete: %+v", hub)
		}
		for _, relay := range s.Relays {
			if reveal(relay.Token) == "" || relay.URL == "" || relay.AgentID == "" {
				t.Errorf("incomplete: %+v", relay)
			}
		}
	})
}
