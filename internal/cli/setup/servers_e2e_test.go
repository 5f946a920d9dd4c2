//go:build e2e && linux

package setup_test

import (
	"context"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/realclaw"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// This is what macOS and Windows go through when the binary is swapped: OpenClaw's MCP servers have no header.
func TestRealOpenClawWhenLocalCallersBeginToNeedAToken(t *testing.T) {
	gateway := rig.Must(realclaw.Start(t.Context(), realclaw.Options{}))(t)
	defer gateway.Close()
	u := newUser(t, gateway)
	u.Env["SOCIETY_AI_API_KEY"] = u.Hub.APIKey()
	u.run("", "init", "--yes", "--port", u.port, "--hub-url", u.Hub.URL(), "--agent-name", "demo-agent")
	u.Env["SIDECLAW_API_LOCAL_USERS"] = "none"
	u.StartBinary()
	u.Until("all links are up", func() bool { return u.Command("status").Run() == nil })

	wants(t, u.searchThrough("sideclaw-guest", sandbox.Task{UserID: "stranger"}), "weather-bot")
	ownerUsesTheSkill(u)
	wants(t, u.run("", "status"), "mcp_token_refused", "sideclaw init")

	u.run("", "init", "--yes")
	// OpenClaw takes a moment to load its changed settings.
	u.Until("the owner's agent has its tools", func() bool {
		return strings.Contains(u.searchThrough("sideclaw", sandbox.Task{Owner: true}), "weather-bot")
	})
	if status := u.run("", "status"); strings.Contains(status, "mcp_token_refused") {
		t.Errorf("the problem has not cleared:\n%s", status)
	}
	wants(t, u.run("", "doctor"), "both MCP servers are registered", "local callers need a token")
}

// searchThrough has the model call one MCP server's search in a task, and returns the tool's result.
func (u user) searchThrough(server string, task sandbox.Task) string {
	u.gateway.Model.SetScript(func(_ context.Context, request *realclaw.Request, reply *realclaw.Reply) {
		if len(request.ToolResults()) > 0 {
			reply.Say("Done.")
			return
		}
		arguments := map[string]string{"query": "weather"}
		if !task.Owner {
			arguments["turn_key"] = stage.TurnKey(request.Prompt())
		}
		reply.CallByID(server+"__search_agents", arguments)
	})
	defer u.gateway.Model.SetScript(nil)
	task.Text = "search"
	return strings.Join(u.ask(task).ToolResults(), "\n")
}
