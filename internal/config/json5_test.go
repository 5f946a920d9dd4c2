package config

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
)

// json5Samples maps JSON5 to the JSON that means the same.
var json5Samples = map[string]string{
	"// head\n{a: 1} // tail":                      `{"a":1}`,
	"{a: 1} /* tail */":                            `{"a":1}`,
	"/** see https://x.test/a * b / c **/ {a: 1}":  `{"a":1}`,
	"{a/**/:/**/1/**/,b :2,// c\r}":                `{"a":1,"b":2}`,
	"{a: [1,2,], b: {c: [],},}":                    `{"a":[1,2],"b":{"c":[]}}`,
	`{'a': 'it\'s "so" // here', $_b1: "/*'"}`:     `{"a":"it's \"so\" // here","$_b1":"/*'"}`,
	"[0x1F, -0xa, +1, .5, 5., 1e3, -.05, +.5e1]":   `[31,-10,1,0.5,5,1000,-0.05,5]`,
	"{café: 1, 名前 /**/ : 2, \\u0061b: 3, null: 4}": `{"café":1,"名前":2,"ab":3,"null":4}`,
	"{\u00a0a:\u2003\v1\ufeff}\f":                  `{"a":1}`,
	`["\x41\v\0\d\é\ ", 'C:\Users']`:               `["A\u000b\u0000dé ","C:Users"]`,
	"['a\tb', 'c\\\r\nd', '\\ud83e\\udd9e']":       `["a\tb","cd","🦞"]`,
}

func TestJSON5(t *testing.T) {
	for text, plain := range json5Samples {
		var want any
		if err := json.Unmarshal([]byte(plain), &want); err != nil {
			t.Fatal(err)
		}
		if got, problem := parseJSON5("f", text); problem != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q = %#v, %v; want %s", text, got, problem, plain)
		}
	}
	if got, problem := parseJSON5("f", "[Infinity, -Infinity, NaN]"); fmt.Sprint(got) != "[+Inf -Inf NaN]" {
		t.Errorf("got %v, %v", got, problem)
	}
	for _, text := range []string{"{a: b}", "{a: 1 b: 2}", "{,}", "{} {}", "/*/", "{a: 1", `"\1"`, `"\x4"`, "'a\nb'", "{a: 1e999}", `{a\n: 1}`} {
		if got, problem := parseJSON5("f", text); problem == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

// A setting comes from the highest source that has it, however the files are spelt.
func TestPrecedenceUnderAnySpelling(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	gap := func() string {
		return pick("", " ", "\n", "\r\n", "\t", "\u00a0", "/* a * b/c 'd */", "// \"e\n")
	}
	quoted := func(text string) string { quote := pick(`"`, `'`); return quote + text + quote }
	field := func(key, value string) string {
		return gap() + pick(key, quoted(key)) + gap() + ":" + gap() + value + gap()
	}
	nest := func(fields []string, keys ...string) string {
		text := "{" + strings.Join(fields, ",") + pick("", ",") + gap() + "}"
		for _, key := range keys {
			text = "{" + field(key, text) + pick("", ",") + "}"
		}
		return pick("", "\ufeff") + gap() + text + gap()
	}
	home := t.TempDir()
	for range 200 {
		w, want := world{}, map[string]string{}
		fields := [2][]string{{"enabled: true"}, {"enabled: true"}}
		for _, setting := range [][2]string{{"relayUrl", "ARP_RELAY_URL"}, {"token", "ARP_TOKEN"}, {"agentId", "ARP_AGENT_ID"}, {"channels", "ARP_CHANNELS"}} {
			key, sources := setting[0], 1+random.IntN(7)
			for source := range 3 {
				if sources&(1<<source) == 0 {
					continue
				}
				want[key] = fmt.Sprintf("wss://h%d.test", random.Uint32())
				value := pick("", " ") + want[key] + pick("", "\t")
				if source == 2 {
					w[setting[1]] = value
					continue
				}
				if name := fmt.Sprint("V", len(w)); random.IntN(3) == 0 {
					w[name], value = value, "${"+name+"}"
				}
				fields[source] = append(fields[source], field(key, quoted(value)))
			}
		}
		w[theirFile], w[ownFile] = nest(fields[0], "default", "accounts", "arp", "channels"), nest(fields[1], "default", "relays")
		s, err := Load(w.options(t, home))
		if err != nil {
			t.Fatalf("%q: %v", w, err)
		}
		relay := s.Relays[0]
		got := map[string]string{"relayUrl": relay.URL, "token": reveal(relay.Token), "agentId": relay.AgentID, "channels": strings.Join(relay.Channels, ",")}
		if d := diff(want, got); d != "" {
			t.Fatalf("%q (-want +got):\n%s", w, d)
		}
	}
}
