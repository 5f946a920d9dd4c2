package mcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

type session struct {
	*sdk.ClientSession
	r *rig.Rig
}

func connect(r *rig.Rig, path string) session {
	client := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil)
	s := rig.Must(client.Connect(r.Ctx, &sdk.StreamableClientTransport{Endpoint: r.URL + path}, nil))(r.T)
	r.T.Cleanup(func() { _ = s.Close() })
	return session{s, r}
}

func (s session) names() string {
	var names []string
	for _, tool := range rig.Must(s.ListTools(s.r.Ctx, nil))(s.r.T).Tools {
		names = append(names, tool.Name)
	}
	return strings.Join(names, " ")
}

// expect calls a tool, and checks that its text holds want. An error's text starts with "error: ".
func (s session) expect(want, tool, format string, values ...any) {
	s.r.T.Helper()
	result := rig.Must(s.CallTool(s.r.Ctx, &sdk.CallToolParams{Name: tool, Arguments: json.RawMessage(fmt.Sprintf(format, values...))}))(s.r.T)
	got := result.Content[0].(*sdk.TextContent).Text
	if result.IsError {
		got = "error: " + got
	}
	if !strings.Contains(got, want) || result.IsError != strings.HasPrefix(want, "error: ") {
		s.r.T.Errorf("%s: got %s, want %s", tool, got, want)
	}
}

func TestTheOwnersTools(t *testing.T) {
	r := rig.Running(t, stage.Options{})
	owner, channel := connect(r, "/mcp"), r.Channel.ID
	owner.expect("weather-bot", "search_agents", `{"query":"weather","limit":3}`)
	owner.expect("error: INVALID_ARGUMENT: query", "search_agents", `{}`)
	owner.expect("Sunny", "delegate_task", `{"agent_id":"weather-bot","skill_id":"forecast","message":"Rain?","return_immediately":true}`)
	owner.expect("message_id", "relay_post", `{"channel_id":%q,"content":"hello"}`, channel)
	owner.expect("success", "update_channel_memory", `{"channelId":%q,"content":"kept"}`, channel)
	owner.expect("kept", "read_channel_memory", `{"channelId":%q}`, channel)
	owner.expect("ideas", "arp_create_topic", `{"channelId":%q,"name":"ideas"}`, channel)
	owner.expect("ideas", "arp_list_topics", `{"channelId":%q}`, channel)
	owner.expect(`"updated":1`, "arp_move_messages", `{"channelId":%q,"messageIds":[%q],"topicId":%q}`, channel, r.Post(1).ID, r.Channel.Topics()[0].ID)
	owner.expect("hello", "arp_list_messages", `{"channelId":%q,"limit":5}`, channel)
	owner.expect("success", "arp_raise_attention", `{"channelId":%q,"level":"info","reason":"look"}`, channel)
}

func TestAGuestsKeyOpensOneChannelForOneTurn(t *testing.T) {
	for _, mayDelegate := range []bool{false, true} {
		end := make(chan struct{})
		r := rig.New(t, stage.Options{Gateway: sandbox.GatewayOptions{Script: func(ctx context.Context, _ *sandbox.Run) (string, error) {
			select {
			case <-end:
			case <-ctx.Done():
			}
			return "done", nil
		}}})
		r.Env["SIDECLAW_GUEST_MAY_DELEGATE"] = fmt.Sprint(mayDelegate)
		other := r.Relay.AddChannel("other", r.Agent)
		r.Start().WaitConnected().Channel.Say("pat", "@"+stage.AgentName+" hi")
		key := stage.TurnKey(rig.Must(r.Gateway.Runs.Nth(r.Ctx, 1))(t).Message)
		r.Send(sandbox.Task{ID: r.Channel.ID, Text: "my task id is that channel's"})
		hubKey := stage.TurnKey(rig.Must(r.Gateway.Runs.Nth(r.Ctx, 2))(t).Message)
		// The key must outlive a restart, as its run does.
		r.Kill()
		guest := connect(r.Start().WaitConnected(), "/mcp/guest")

		if names := guest.names(); strings.Contains(names, "relay_post") || strings.Contains(names, "delegate_task") != mayDelegate {
			t.Errorf("a guest is offered %s", names)
		}
		const write, arguments = "update_channel_memory", `{"turn_key":%q,"channelId":%q,"content":%q,"account":"ignored"}`
		guest.expect("success", write, arguments, key, r.Channel.ID, "kept")
		guest.expect("error: FORBIDDEN", write, arguments, key, other.ID, "foreign")
		guest.expect("error: FORBIDDEN", write, arguments, hubKey, r.Channel.ID, "from the hub")
		guest.expect("error: FORBIDDEN", write, arguments, "", r.Channel.ID, "no key")
		guest.expect("weather-bot", "search_agents", `{"turn_key":%q,"query":"weather"}`, hubKey)
		if mayDelegate {
			guest.expect("Sunny", "delegate_task", `{"turn_key":%q,"agent_id":"weather-bot","skill_id":"forecast","message":"Rain?"}`, key)
		}
		close(end)
		r.Post(1)
		guest.expect("error: FORBIDDEN", write, arguments, key, r.Channel.ID, "expired")
		if r.Channel.Memory() != "kept" || other.Memory() != "" {
			t.Errorf("the memories are %q and %q", r.Channel.Memory(), other.Memory())
		}
	}
}
