package config

import (
	"encoding/json"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

// Whatever is JSON must mean the same as JSON5.
func FuzzJSON5(f *testing.F) {
	for text, plain := range json5Samples {
		f.Add(text)
		f.Add(plain)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, problem := parseJSON5("f", text)
		var want any
		if !utf8.ValidString(text) || json.Unmarshal([]byte(text), &want) != nil || strings.Count(text, "[")+strings.Count(text, "{") > maxNesting {
			return
		}
		if problem != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %#v, %v; want %#v", got, problem, want)
		}
	})
}

// A file that reads cleanly is the same after it is written back.
func FuzzOwnFile(f *testing.F) {
	f.Add(fullFile)
	f.Add(`{api: {port: "${PORT}"}, guest: {tools: []}, relays: {a: {}}, limits: {turnTimeout: 60}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var r report
		file := r.decodeFile(parseNode("f", text, nil))
		if r.err() != nil || !utf8.ValidString(text) {
			return
		}
		data, err := json.Marshal(file)
		if again := r.decodeFile(parseNode("f", string(data), err)); r.err() != nil || !reflect.DeepEqual(file, again) {
			t.Errorf("%v: %+v became %+v", r.err(), file, again)
		}
	})
}

// Whatever comes before it, the last line of a .env file counts, and is not expanded.
func FuzzDotEnv(f *testing.F) {
	f.Add("export A='x\ny' # note\r\nB: \"a\\n\"\nC=`$D`\n")
	f.Fuzz(func(t *testing.T, text string) {
		l := newLoader(Options{Getenv: func(string) string { return "" }})
		for name, value := range parseDotEnv(text + "\nLAST=${A} # note") {
			l.dotEnv[name] = node{value: value}
		}
		if got, err := l.expand("<${LAST}>"); got != "<${A}>" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

// No accepted URL sends a credential in the clear, and each is in its final form.
func FuzzNetworkURL(f *testing.F) {
	for _, text := range []string{"https://hub.test/a/", "ws://[::1]:1", "HTTP://localhost", "ws://u@127.0.0.1?x#y"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		clean, err := parseNetworkURL(text)
		if err != nil {
			return
		}
		u, err := url.Parse(clean)
		if err != nil || u.User != nil || u.RawQuery != "" || u.Scheme != "wss" && !isLoopback(u.Hostname()) {
			t.Fatalf("accepted %q: %v", clean, err)
		}
		if again, err := parseNetworkURL(clean); again != clean {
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
		s, err := Load(options)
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
