//go:build e2e

package setup_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/ports"
	"github.com/sideclaw/sideclaw/internal/test/realclaw"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// user is someone with a real OpenClaw and the built binary, and no variable of sideclaw's.
type user struct {
	*rig.Rig
	gateway *realclaw.Gateway
	port    string
}

func newUser(t *testing.T, gateway *realclaw.Gateway) user {
	u := user{rig.New(t, stage.Options{}), gateway, ports.Hold(t)}
	clear(u.Env)
	for _, pair := range gateway.Env() {
		name, value, _ := strings.Cut(pair, "=")
		u.Env[name] = value
	}
	if err := os.RemoveAll(u.StateDir()); err != nil {
		t.Fatal(err)
	}
	return u
}

func (u user) run(input string, arguments ...string) string {
	u.T.Helper()
	command := u.Command(arguments...)
	command.Stdin = strings.NewReader(input)
	output, err := command.CombinedOutput()
	if err != nil {
		u.T.Fatalf("sideclaw %v: %v\n%s", arguments, err, output)
	}
	return string(output)
}

func (u user) serve() {
	u.T.Helper()
	u.StartBinary()
	u.WaitConnected()
}

// ask sends a hub task, and returns the model's last request for it.
func (u user) ask(task sandbox.Task) *realclaw.Request {
	u.T.Helper()
	end := u.Ask(task)
	if end.State != "completed" {
		u.T.Fatalf("%q ended as %+v\n%s", task.Text, end, u.gateway.Output())
	}
	requests := u.gateway.Model.Requests.All()
	return requests[len(requests)-1]
}

// bothAgentsAnswer checks that the owner still has the agent with the private notes, and a stranger the guest.
func (u user) bothAgentsAnswer() {
	u.T.Helper()
	if owner := u.ask(sandbox.Task{Text: "hello", Owner: true}); !owner.Contains(privateNote) {
		u.T.Error("the owner did not get the agent with the notes")
	}
	guest := u.ask(sandbox.Task{Text: "hello", UserID: "stranger"})
	if guest.Contains(privateNote) || guest.Contains("BOOTSTRAP.md") || !guest.Contains("Serving other people through sideclaw") {
		u.T.Errorf("the guest's prompt is wrong: %+v", guest.Messages)
	}
	if !strings.Contains(read(u.T, u.gateway.ConfigPath()), `"systemAgent"`) || strings.Contains(u.gateway.Output(), "no resolvable owner") {
		u.T.Error("OpenClaw's own jobs have lost their agent")
	}
	wants(u.T, u.run("", "doctor"), "neither old plugin is on", "only the tools meant for strangers")
}

const privateNote = "the safe's code is 4711"

func TestWithRealOpenClaw(t *testing.T) {
	gateway := rig.Must(realclaw.Start(t.Context(), realclaw.Options{}))(t)
	defer gateway.Close()
	// As after `openclaw onboard`: a tool profile, and first-run files for each new workspace.
	onboarded := strings.NewReplacer("skipBootstrap: true,", "", "telemetry:", `tools: { profile: "coding" }, telemetry:`).Replace(read(t, gateway.ConfigPath()))
	// settle gives OpenClaw the owner's notes, and settings with these further members.
	settle := func(members string) {
		write(t, gateway.ConfigPath(), strings.Replace(onboarded, "{", "{"+members, 1))
		workspace := filepath.Join(gateway.Home(), ".openclaw", "workspace")
		write(t, filepath.Join(workspace, "USER.md"), privateNote)
		write(t, filepath.Join(workspace, "SOUL.md"), "You speak like a pirate.")
	}
	// OpenClaw would restore settings that have shrunk from its backups, so those go too.
	startOver := func(members string) {
		gateway.Kill()
		rig.Must(0, os.RemoveAll(filepath.Dir(gateway.ConfigPath())))(t)
		settle(members)
	}
	settle("")

	t.Run("first set-up", func(t *testing.T) { firstSetUp(newUser(t, gateway)) })

	t.Run("move from the Society AI plugin", func(t *testing.T) {
		u := newUser(t, gateway)
		folder := standInPlugin(t, "society-ai", "")
		startOver(fmt.Sprintf(`plugins: { load: { paths: [%q] }, entries: { "society-ai": {
			enabled: true, config: { apiKey: %q, agentName: "demo-agent", hubUrl: %q, apiPort: %s } } } },`, folder, u.Hub.APIKey(), u.Hub.URL(), u.port))
		wants(t, u.run("", "init", "--yes"), "do not carry over", "OpenClaw is set up")
		u.restartGateway(folder, false)
		u.serve()
		u.bothAgentsAnswer()
	})

	t.Run("move from the ARP plugin", func(t *testing.T) {
		u := newUser(t, gateway)
		folder, other := standInPlugin(t, "arp", "arp"), standInPlugin(t, "homechat", "homechat")
		startOver(fmt.Sprintf(`
			plugins: { load: { paths: [%q, %q] }, entries: { arp: { enabled: true }, homechat: { enabled: true } } },
			channels: { homechat: { room: "kitchen" }, arp: { accounts: { work: { relayUrl: %q, token: "${RELAY_TOKEN}", agentId: "demo-agent" } } } },`,
			folder, other, u.Relay.URL()))
		write(t, filepath.Join(gateway.Home(), ".openclaw", ".env"), "RELAY_TOKEN="+u.Agent.Token)
		u.restartGateway(folder, true)
		u.Env["SOCIETY_AI_API_KEY"] = u.Hub.APIKey()
		wants(t, u.run("", "init", "--yes", "--port", u.port, "--hub-url", u.Hub.URL(), "--agent-name", "demo-agent"), "remove channels.arp")
		delete(u.Env, "SOCIETY_AI_API_KEY")
		wants(t, strings.Join(strings.Fields(read(t, gateway.ConfigPath())), ""), `"bindings":[{"agentId":"main","match":{"channel":"homechat","accountId":"*"}}]`)

		// OpenClaw must start even with the plugin gone.
		rig.Must(0, os.RemoveAll(folder))(t)
		u.restartGateway(other, true)
		u.serve()
		u.Channel.Say("ann", "@demo-agent hello")
		if post := u.Post(1); post.Content == "" {
			t.Errorf("the mention got %+v", post)
		}
		u.bothAgentsAnswer()
	})
}

func firstSetUp(u user) {
	t := u.T
	// Before: the owner has a conversation, and there is no guest.
	before := u.Stage.Env(u.Env["HOME"])
	for _, name := range []string{"SOCIETY_AI_API_KEY", "SOCIETY_AI_AGENT_NAME", "SOCIETY_AI_HUB_URL", "SOCIETY_AI_API_PORT"} {
		u.Env[name] = before[name]
	}
	u.serve()
	u.ask(sandbox.Task{Text: "my cat is Tuna", Owner: true, ChatID: "chat"})
	u.Stop()
	for name := range before {
		if strings.HasPrefix(name, "SOCIETY") {
			delete(u.Env, name)
		}
	}

	answers := lines("y", u.Hub.APIKey(), "demo-agent", "", "y", "", "n", "y", "n", "y")
	wants(t, u.run(answers, "init", "--hub-url", u.Hub.URL(), "--port", u.port), "The gateway confirms that the guest is restricted")
	u.serve()
	u.bothAgentsAnswer()
	if !u.ask(sandbox.Task{Text: "who is my cat?", Owner: true, ChatID: "chat"}).Contains("my cat is Tuna") {
		t.Error("the owner's session was lost")
	}
	if !u.ask(sandbox.Task{Text: "ahoy", UserID: "stranger"}).Contains("like a pirate") {
		t.Error("the guest lacks the persona")
	}

	// An unrestricted guest is refused, and init fixes it.
	write(t, u.gateway.ConfigPath(), strings.Replace(read(t, u.gateway.ConfigPath()), `"sideclaw-guest__*"`, `"*"`, 1))
	u.Until("a stranger is refused", func() bool { return u.Ask(sandbox.Task{Text: "hi", UserID: "stranger"}).State == "failed" })
	if report, err := u.Command("doctor").Output(); err == nil || !strings.Contains(string(report), "not safe") {
		t.Errorf("doctor gave %v: %s", err, report)
	}
	wants(t, u.run("", "init", "--yes"), "guest.tools.allow", "The gateway confirms")
	fixed := read(t, u.gateway.ConfigPath())
	wants(t, u.run("", "init", "--yes"), "nothing to change")
	if read(t, u.gateway.ConfigPath()) != fixed {
		t.Error("the second run changed openclaw.json")
	}
	u.ask(sandbox.Task{Text: "hi again", UserID: "stranger"})

	// With tokens demanded, the skill and the guest's MCP server still work.
	u.Stop()
	u.Env["SIDECLAW_API_SECRET"], u.Env["SIDECLAW_API_REQUIRE_TOKEN"] = strings.Repeat("s", 32), "true"
	output := u.run("", "init", "--yes")
	if token := strings.TrimSpace(read(t, filepath.Join(u.StateDir(), "agent-token"))); strings.Contains(output, token) {
		t.Error("init showed the token")
	}
	u.StartBinary()
	u.Until("doctor is content", func() bool { return u.Command("doctor").Run() == nil })
	u.ask(sandbox.Task{Text: "hello", UserID: "another stranger"})
	ownerUsesTheSkill(u)
}

func ownerUsesTheSkill(u user) {
	folder := filepath.Join(u.gateway.Home(), ".openclaw", "skills", "society-ai")
	commands := []string{
		"bash '" + folder + "/search-agents.sh' 'weather forecast' 5",
		"bash '" + folder + "/delegate-task.sh' weather-bot forecast - <<'END'\nIs it \"wet\" in 東京?\nEND",
	}
	u.gateway.Model.SetScript(func(_ context.Context, request *realclaw.Request, reply *realclaw.Reply) {
		if done := request.ToolResults(); len(done) < len(commands) {
			reply.Call("exec", map[string]string{"command": commands[len(done)]})
		} else {
			reply.Say("Done.")
		}
	})
	defer u.gateway.Model.SetScript(nil)
	request := u.ask(sandbox.Task{Text: "find out the weather", Owner: true})
	if !request.Contains("Find other agents on the Society AI hub") {
		u.T.Error("OpenClaw does not offer the skill")
	}
	wants(u.T, strings.Join(request.ToolResults(), "\n"), `"best_skill_id":"forecast"`, `"status":"completed"`)
	if sent := u.Hub.Delegations.All(); len(sent) != 1 || sent[0].Message != "Is it \"wet\" in 東京?\n" {
		u.T.Errorf("the hub got %+v", sent)
	}
}

// standInPlugin is a plugin with an old one's id and settings, which only records that it was loaded.
func standInPlugin(t *testing.T, id, channel string) string {
	folder, manifest, register := t.TempDir(), "", ""
	if channel != "" {
		manifest = fmt.Sprintf(`"channels":[%[1]q],"channelConfigs":{%[1]q:{"schema":{"type":"object"}}},`, channel)
		register = fmt.Sprintf(`api.registerChannel({ plugin: { id: %[1]q, meta: { id: %[1]q, label: %[1]q, selectionLabel: %[1]q, docsPath: "/", blurb: "" },
			capabilities: { chatTypes: ["group"] }, config: { listAccountIds: () => ["default"], resolveAccount: () => ({}) },
			gateway: { startAccount: (account) => new Promise((stop) => account.abortSignal.addEventListener("abort", stop)) } } });`, channel)
	}
	write(t, filepath.Join(folder, "openclaw.plugin.json"), fmt.Sprintf(`{"id":%q,%s"activation":{"onStartup":true},"configSchema":{"type":"object"}}`, id, manifest))
	write(t, filepath.Join(folder, "package.json"), fmt.Sprintf(`{"name":%q,"version":"0.1.0","type":"module","openclaw":{"extensions":["./index.js"]}}`, id))
	write(t, filepath.Join(folder, "index.js"), fmt.Sprintf(`import fs from "node:fs";
		export default { id: %q, register(api) { fs.writeFileSync(%q, ""); %s } };`, id, filepath.Join(folder, "loaded"), register))
	return folder
}

func (u user) restartGateway(plugin string, loadsIt bool) {
	u.T.Helper()
	u.gateway.Stop()
	mark := filepath.Join(plugin, "loaded")
	_ = os.Remove(mark)
	if err := u.gateway.Start(u.Ctx); err != nil {
		u.T.Fatal(err)
	}
	if _, err := os.Stat(mark); (err == nil) != loadsIt {
		u.T.Fatalf("the plugin's mark: %v\n%s", err, u.gateway.Output())
	}
}
