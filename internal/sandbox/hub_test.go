package sandbox_test

import (
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/test/netproxy"
)

func startHub(t *testing.T) *sandbox.Hub {
	hub := must(sandbox.StartHub(sandbox.HubOptions{}))
	t.Cleanup(hub.Close)
	return hub
}

func (c *client) rpc(id, method, params string) {
	c.send(`{"jsonrpc":"2.0","id":%q,"method":%q,"params":%s}`, id, method, params)
}

func register(t *testing.T, hub *sandbox.Hub, addr, name, want string) *client {
	t.Helper()
	token := field(rest(t, "POST", hub.APIURL()+"/auth/agent-token", "", `{"api_key":"`+hub.APIKey()+`"}`), "token")
	c := dial(t, "ws://"+addr+"/ws/agents")
	c.next("connection.established")
	c.rpc("r", "agent.register", `{"agent_name":"`+name+`","auth_token":"`+token+`"}`)
	c.next(want)
	return c
}

const registered = `"registered":true`

func TestHubRegistration(t *testing.T) {
	hub := startHub(t)
	holds(t, rest(t, "POST", hub.APIURL()+"/auth/agent-token", "", `{"api_key":"wrong"}`), "401")
	first := register(t, hub, hub.Addr(), "a", registered)
	second := register(t, hub, hub.Addr(), "a", "already connected")
	second.rpc("s", "agent.search", `{"query":"weather"}`)
	second.next("not registered")

	hub.GoAway()
	first.closedWith(websocket.CloseAbnormalClosure)
	if _, err := tryDial(t, hub.URL()); err == nil {
		t.Fatal("connected to a hub that is away")
	}
	equal(t, hub.Attempts(), 3)
	hub.ComeBack()
	register(t, hub, hub.Addr(), "a", registered)

	hub.Configure(func(o *sandbox.HubOptions) { o.TokenLifetime = -time.Minute })
	register(t, hub, hub.Addr(), "b", "expired")
}

func TestHubDelegatesToAConnectedAgent(t *testing.T) {
	hub := startHub(t)
	a, b := register(t, hub, hub.Addr(), "a", registered), register(t, hub, hub.Addr(), "b", registered)
	a.rpc("s", "agent.search", `{"query":"weather"}`)
	a.next(`"name":"weather-bot"`, `"best_skill_id":"forecast"`, `"total":1`)

	a.rpc("d", "agent.send_task", `{"agent_id":"b","skill_id":"chat","message":"hello"}`)
	id := field(a.next(`"id":"d"`), "task_id")
	b.next("task.execute", id, `"text":"hello"`, `"kind":"agent"`)
	b.rpc("c", "task.complete", `{"task_id":"`+id+`","status":{"state":"completed","message":{"parts":[{"type":"text","text":"hi"}]}}}`)
	a.next("delegation.result", `"original_id":"d"`, `"response":"hi"`)
	equal(t, must(hub.WaitComplete(deadline(t), id, 1)).Text, "hi")

	hub.Configure(func(o *sandbox.HubOptions) {
		o.Delegate = func(sandbox.Delegation) sandbox.DelegationOutcome { return sandbox.DelegationOutcome{BeforeAck: true} }
	})
	a.rpc("e", "agent.send_task", `{"agent_id":"x","skill_id":"y","message":"z","task_id":"old"}`)
	a.next("delegation.result")
	a.next(`"result":{"task_id":"old"}`)
}

func TestHubServesAttachedFiles(t *testing.T) {
	hub := startHub(t)
	c := register(t, hub, hub.Addr(), "a", registered)
	must(hub.Send(sandbox.Task{Owner: true, Files: []sandbox.FilePart{hub.AddFile(sandbox.File{Content: []byte("bytes")})}}))
	url := hub.APIURL() + "/api/v1/files/" + field(c.next(`"kind":"owner"`, `"user_id":"`+hub.OwnerID()), "artifact_id")
	holds(t, rest(t, "GET", url, "", ""), "401")
	link := field(rest(t, "GET", url, hub.APIKey(), ""), "url")
	equal(t, rest(t, "GET", link, "leaked", ""), "200 OK bytes")
	equal(t, hub.Downloads.All()[0].Authorization, "Bearer leaked")
}

func TestProxyHidesADeadClientUntilHealed(t *testing.T) {
	hub := startHub(t)
	proxy := must(netproxy.StartProxy(hub.Addr()))
	t.Cleanup(proxy.Close)
	silenced := register(t, hub, proxy.Addr(), "a", registered)
	proxy.BlackHole()
	silenced.rpc("h", "heartbeat", "{}")
	fresh := register(t, hub, proxy.Addr(), "a", "already connected")

	proxy.Heal()
	if _, frame, err := silenced.ws.ReadMessage(); err == nil {
		t.Fatalf("%s came through a black hole", frame)
	}
	fresh.rpc("h", "heartbeat", "{}")
	fresh.next("heartbeat_ack")
	equal(t, hub.Heartbeats.Len(), 1)
	proxy.Cut()
	fresh.closedWith(websocket.CloseAbnormalClosure)
}
