package doctor

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/sideclaw/sideclaw/internal/cli/setup"
	"github.com/sideclaw/sideclaw/internal/cli/skill"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/ports"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

const (
	openclawJSON = ".openclaw/openclaw.json"
	skillGuide   = ".openclaw/skills/society-ai/SKILL.md"
	journalFile  = ".sideclaw/" + journal.FileName
)

// patient is a healthy set-up on the sandbox, for a test to spoil.
type patient struct {
	*rig.Rig
	port string
}

func newPatient(t *testing.T) patient {
	p := patient{rig.New(t, stage.Options{}), ports.Hold(t)}
	p.Env["SOCIETY_AI_API_PORT"] = p.port
	p.write(openclawJSON, fmt.Sprintf(`{
		agents: {entries: {main: {}, guest: {workspace: "~/guest", skills: [], tools: {allow: ["sideclaw-guest__*"], codeMode: false, fs: {workspaceOnly: true}, elevated: {enabled: false}}}}},
		mcp: {servers: {
			sideclaw: {url: "http://localhost:%[1]s/mcp", transport: "streamable-http", requestTimeoutMs: 300000},
			"sideclaw-guest": {url: "http://127.0.0.1:%[1]s/mcp/guest", transport: "streamable-http", requestTimeoutMs: 300000}}}}`, p.port))
	rig.Must(skill.Install(p.path(".openclaw/skills"), setup.SkillOptions(p.Settings())))(t)
	return p
}

func (p patient) path(name string) string { return filepath.Join(p.Env["HOME"], name) }

func (p patient) must(err error) {
	p.T.Helper()
	rig.Must(0, err)(p.T)
}

func (p patient) write(name, content string) {
	p.must(errors.Join(os.MkdirAll(filepath.Dir(p.path(name)), 0o700), os.WriteFile(p.path(name), []byte(content), 0o600)))
}

func (p patient) edit(old, replacement string) {
	p.write(openclawJSON, strings.Replace(string(rig.Must(os.ReadFile(p.path(openclawJSON)))(p.T)), old, replacement, 1))
}

func (p patient) add(member string) { p.edit("{", "{"+member+",") }

// holdPort answers every request on the API's port with body.
func (p patient) holdPort(body string) {
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })}
	listener := rig.Must(net.Listen("tcp", "127.0.0.1:"+p.port))(p.T)
	go func() { _ = server.Serve(listener) }()
	p.T.Cleanup(func() { _ = server.Close() })
}

// unpin makes the port one that may move.
func (p patient) unpin() {
	delete(p.Env, "SOCIETY_AI_API_PORT")
	p.add(`plugins: {entries: {"society-ai": {enabled: false, config: {apiPort: ` + p.port + `}}}}`)
}

func (p patient) drop(prefixes ...string) {
	for name := range p.Env {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			delete(p.Env, name)
		}
	}
}

func (p patient) examine() Report {
	return Run(p.Ctx, p.Sources())
}

func gateway(change func(*sandbox.GatewayOptions)) func(patient) {
	return func(p patient) { p.Gateway.Configure(change) }
}

func refusing(refusal sandbox.Refusal) func(patient) {
	return gateway(func(o *sandbox.GatewayOptions) { o.Refuse = refusal })
}

func env(name, value string) func(patient) { return func(p patient) { p.Env[name] = value } }

const pluginStatus = `{"connected":true,"hub":{"status":"connected"}}`

func TestEachFinding(t *testing.T) {
	// want is the findings that are not OK, apart from not_running; a failure is marked with "!".
	for _, c := range []struct {
		want  string
		cause func(patient)
	}{
		{"!settings_wrong", func(p patient) { p.write(".sideclaw/config.json5", "{hubb: {}}") }},
		{"!no_network", func(p patient) { p.drop("ARP_", "SOCIETY_AI_API_KEY", "SOCIETY_AI_AGENT_NAME") }},
		{"settings_exposed state_exposed", func(p patient) {
			if runtime.GOOS == "windows" {
				p.T.Skip("Windows has no modes")
			}
			p.write(".sideclaw/config.json5", "{}")
			p.must(errors.Join(os.Chmod(p.path(".sideclaw/config.json5"), 0o644), os.Chmod(p.StateDir(), 0o755)))
		}},
		{"!state_unusable", func(p patient) { p.write(".sideclaw", ""); p.Env["SIDECLAW_CONFIG"] = os.DevNull }},
		{"!state_unusable", func(p patient) { p.write(journalFile+"/inside", "") }},
		{"!journal_damaged", func(p patient) { p.write(journalFile, strings.Repeat("junk", 5000)) }},
		{"!journal_newer", func(p patient) {
			p.Start().Stop()
			db := rig.Must(bolt.Open(p.path(journalFile), 0o600, nil))(p.T)
			p.must(errors.Join(db.Update(func(tx *bolt.Tx) error { return tx.Bucket([]byte("meta")).Put([]byte("format"), []byte("99")) }), db.Close()))
		}},
		{"!daemon_silent", func(p patient) { p.Start(); p.must(os.Remove(p.path(".sideclaw/api-url"))) }},
		{"!device_key", func(p patient) { p.write(".sideclaw/device.pem", "junk") }},

		{"!port_unusable", func(p patient) { p.holdPort("") }},
		{"port_moved", func(p patient) { p.unpin(); p.holdPort(`{"hub":{},"all_connected":true}`) }},
		{"!old_plugin_running", func(p patient) { p.holdPort(pluginStatus) }},
		{"port_moved !old_plugin_running !mcp_wrong", func(p patient) { p.unpin(); p.holdPort(pluginStatus); p.Start().WaitConnected() }},
		{"!telemetry_unusable", func(p patient) { p.Env["SIDECLAW_TELEMETRY_ADDRESS"] = p.Hub.Addr() }},

		{"!hub_bad_key", env("SOCIETY_AI_API_KEY", "wrong")},
		{"!hub_unreachable", func(p patient) { p.Hub.GoAway() }},
		{"!hub_agent_removed", func(p patient) { p.Hub.Configure(func(o *sandbox.HubOptions) { o.AgentDeleted = true }) }},
		{"!relay_bad_token", env("ARP_TOKEN", "wrong")},
		{"!relay_unreachable", func(p patient) { p.Relay.GoAway() }},
		{"!gateway_unreachable", func(p patient) { p.Gateway.GoAway() }},
		{"!gateway_bad_token", env("OPENCLAW_GATEWAY_TOKEN", "wrong")},
		{"!gateway_version", refusing(sandbox.Protocol3)},
		{"!gateway_scopes", refusing(sandbox.NoScopes)},
		{"!gateway_pairing", refusing(sandbox.PairingRequired)},
		{"!gateway_starting", refusing(sandbox.Starting)},

		{"!hub_bad_key", func(p patient) {
			p.Env["SOCIETY_AI_API_KEY"] = "wrong"
			p.Start().WaitProblem("hub_bad_key")
			p.awaitGateway()
		}},
		{"!gateway_pairing", func(p patient) { refusing(sandbox.PairingRequired)(p); p.Start().WaitProblem("gateway_pairing") }},
		{"!connecting", func(p patient) {
			p.Hub.Configure(func(o *sandbox.HubOptions) { o.Unanswered = map[string]bool{"agent.register": true} })
			p.Start()
			p.awaitGateway()
		}},
		{"delegation_daily_limit", func(p patient) {
			p.Env["SIDECLAW_DELEGATIONS_PER_DAY"] = "0"
			p.Start().WaitConnected().REST("POST", "/api/delegate", `{"agent_id":"weather-bot","skill_id":"forecast","message":"hi"}`)
		}},

		{"!guest_unsafe", func(p patient) { p.Gateway.RemoveAgent("guest") }},
		{"!guest_unsafe", func(p patient) { p.Gateway.RemoveAgent("guest"); p.Start().WaitConnected().WaitProblem("guest_unsafe") }},
		{"!guest_unsafe", func(p patient) {
			p.Start().WaitConnected().Ask(sandbox.Task{Text: "hi"})
			guest := sandbox.RestrictedGuest()
			guest.ExtraTools = []string{"exec"}
			p.Gateway.SetAgent(guest)
		}},
		{"!guest_unchecked", gateway(func(o *sandbox.GatewayOptions) { o.Stopping = true })},
		{"guest_unchecked", func(p patient) {
			p.Start().WaitConnected()
			p.drop("ARP_", "SOCIETY_AI_API_KEY", "SOCIETY_AI_AGENT_NAME", "OPENCLAW_GATEWAY_TOKEN")
		}},
		{"guest_incomplete", func(p patient) { p.edit("skills: [],", "") }},
		{"!guest_unsafe", gateway(func(o *sandbox.GatewayOptions) { o.Settings = `{"agents":{"defaults":{"model":"claude-cli/x"}}}` })},
		{"!gateway_unreachable !guest_unsafe", func(p patient) { p.Gateway.GoAway(); p.edit("skills:", `model: "claude-cli/x", skills:`) }},
		{"!guest_tools_missing", gateway(func(o *sandbox.GatewayOptions) { o.Settings = `{"tools":{"profile":"minimal"}}` })},
		{"!gateway_unreachable !guest_tools_missing", func(p patient) { p.Gateway.GoAway(); p.add(`tools: {allow: ["read"]}`) }},
		{"guest_tool_unsafe guest_incomplete", env("SIDECLAW_GUEST_TOOLS", "write,web_search")},
		{"!gateway_unreachable guest_tool_unsafe guest_incomplete", func(p patient) { p.Gateway.GoAway(); p.Env["SIDECLAW_GUEST_TOOLS"] = "exec" }},
		{"guest_skills_unusable", func(p patient) { p.edit("skills: []", `skills: ["weather"]`) }},
		{"!openclaw_unreadable", func(p patient) { p.edit("skills:", `runtime: "acp", skills:`) }},
		{"guest_ritual", func(p patient) { p.write("guest/BOOTSTRAP.md", "") }},

		{"openclaw_not_found", func(p patient) { p.must(os.Remove(p.path(openclawJSON))) }},
		{"!openclaw_unreadable", func(p patient) { p.add(`models: {$include: "./absent.json5"}`) }},
		{"!mcp_wrong", func(p patient) { p.edit(`"sideclaw-guest":`, "other:") }},
		{"!mcp_wrong", func(p patient) { p.edit("300000", "60000") }},
		{"!mcp_wrong", func(p patient) { p.edit("transport", "enabled: false, transport") }},
		{"!mcp_wrong", env("SOCIETY_AI_API_PORT", "0")},
		{"!mcp_wrong !skill_token", func(p patient) {
			p.Env["SIDECLAW_API_SECRET"], p.Env["SIDECLAW_API_REQUIRE_TOKEN"] = strings.Repeat("s", 32), "true"
		}},

		{"skill_missing", func(p patient) { p.must(os.RemoveAll(p.path(".openclaw/skills"))) }},
		{"skill_outdated", func(p patient) { p.must(os.Remove(p.path(skillGuide))) }},
		{"skill_changed", func(p patient) { p.write(skillGuide, "mine") }},
		{"skill_unreadable", func(p patient) { p.must(os.Remove(p.path(skillGuide))); p.write(skillGuide+"/inside", "") }},
		{"skill_shadowed", func(p patient) { p.write(".openclaw/workspace/skills/society-ai/SKILL.md", "old") }},

		{"!old_plugin_enabled !old_plugin_enabled", func(p patient) { p.add(`plugins: {entries: {arp: {}, "society-ai": {}}}`) }},
		{"!arp_left_behind", func(p patient) { p.add(`channels: {arp: {}}`) }},
		{"arp_left_behind", func(p patient) { p.add(`channels: {arp: {}}, plugins: {entries: {arp: {enabled: false}}}`) }},
	} {
		t.Run(c.want, func(t *testing.T) {
			p := newPatient(t)
			c.cause(p)
			report := p.examine()
			var got []string
			for _, f := range report {
				if f.Level != OK && f.Code != "not_running" {
					got = append(got, map[Level]string{Failure: "!"}[f.Level]+f.Code)
				}
				if (f.Level == OK) != (f.Remedy == "") {
					t.Errorf("the remedy does not fit the level: %+v", f)
				}
			}
			if strings.Join(got, " ") != c.want || report.Failures() != strings.Count(c.want, "!") {
				t.Errorf("found %v in %+v", got, report)
			}
		})
	}
}

func (p patient) awaitGateway() {
	p.Until("the gateway is up", func() bool { return p.Status().GetGateway().GetStatus() == "connected" })
}

func TestAHealthySetUpIsLeftAsItIs(t *testing.T) {
	p := newPatient(t)
	codes := func() string {
		var all []string
		for _, f := range p.examine() {
			all = append(all, f.Code)
		}
		return strings.Join(all, " ")
	}
	if got := codes(); got != "settings state not_running port hub relay gateway guest mcp skill plugins" {
		t.Errorf("with no daemon: %s", got)
	}
	if setup.Exists(p.path(journalFile)) {
		t.Error("the doctor made a journal")
	}
	p.Start().WaitConnected()
	if got := codes(); got != "settings state running hub relay gateway guest mcp skill plugins" {
		t.Errorf("with a daemon: %s", got)
	}
	if p.Hub.Attempts() != 1 || p.Relay.Attempts() != 1 {
		t.Errorf("the hub saw %d sockets and the relay %d; only the daemon's may be there", p.Hub.Attempts(), p.Relay.Attempts())
	}
}

func TestAPeersWordsAreMadeHarmless(t *testing.T) {
	p := newPatient(t)
	p.Hub.Inject(sandbox.Fault{Status: http.StatusUnauthorized, Body: "\x1b[2J\nOK " + p.Hub.APIKey()})
	var out bytes.Buffer
	p.examine().Print(&out)
	if got := out.String(); !strings.Contains(got, "FAIL  the hub refused") || strings.Contains(got, "\x1b") || strings.Contains(got, p.Hub.APIKey()) {
		t.Errorf("printed %q", got)
	}
}
