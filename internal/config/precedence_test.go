package config_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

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
		s, err := load(w.options(t, home))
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
