//go:build e2e

package openclaw_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/sideclaw/sideclaw/internal/test/ports"
	"github.com/sideclaw/sideclaw/internal/test/realclaw"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// onReal is the planner as the real gateway's model.
func (m *planner) onReal(ctx context.Context, request *realclaw.Request, reply *realclaw.Reply) {
	var conversation strings.Builder
	for _, message := range request.Messages {
		if message.Role == "user" || message.Role == "assistant" {
			conversation.WriteString(message.Text + "\n")
		}
	}
	s, p := m.next(conversation.String())
	if s.status != 0 {
		reply.Fail(s.status)
		return
	}
	s.speak(ctx, p, reply.Say)
	reply.FinishWith(s.finish)
	switch s.tool {
	case "read":
		reply.Call("read", map[string]string{"path": "AGENTS.md"})
	case "write":
		reply.Call("write", map[string]string{"path": "../openclaw.json/note", "content": "42"})
	case "exec":
		reply.Call("exec", map[string]string{"command": "/usr/bin/id"})
	case "yield":
		reply.Call("sessions_yield", struct{}{})
	case "spawn":
		reply.CallByID("sessions_spawn", map[string]string{"task": s.task})
	case "draw":
		reply.CallByID("image_generate", map[string]string{"prompt": "a cat for " + p.name})
	}
}

func TestInUseOnTheRealGateway(t *testing.T) {
	model, port := newPlanner(), ports.Hold(t)
	mcp := "http://127.0.0.1:" + port + "/mcp"
	gateway := rig.Must(realclaw.Start(t.Context(), realclaw.Options{
		Script: model.onReal, Guest: realclaw.RestrictedGuest,
		MCP: map[string]realclaw.MCPServer{"sideclaw": {URL: mcp}, "sideclaw-guest": {URL: mcp + "/guest"}},
		// The image provider is the scripted model, on loopback.
		Settings: "browser: { ssrfPolicy: { dangerouslyAllowPrivateNetwork: true } },",
	}))(t)
	defer func() {
		if output := gateway.Output(); t.Failed() {
			t.Logf("the gateway's output:\n%s", output[max(0, len(output)-6000):])
		}
		gateway.Close()
	}()
	patch := func(t *testing.T, settings string) {
		if err := gateway.Patch(t.Context(), settings); err != nil {
			t.Fatal(err)
		}
	}
	patch(t, fmt.Sprintf(`{"models":{"providers":{"openai":{"baseUrl":%q,"apiKey":"unused","models":[]}}},
		"agents":{"defaults":{"systemAgent":{"agentId":"main"},"mediaModels":{"image":{"primary":"openai/gpt-image-2"}}}}}`, gateway.Model.URL()))

	g := installation{
		subject: subject{url: gateway.URL(), token: gateway.Token()}, planner: model, env: map[string]string{"SOCIETY_AI_API_PORT": port},
		restart: func(t *testing.T) {
			gateway.Kill()
			if err := gateway.Start(t.Context()); err != nil {
				t.Fatal(err)
			}
		},
		makeBusy: func(r *rig.Rig) func() int { return crowdOut(r, gateway.URL(), "agent", "chat.history") },
		setWindow: func(t *testing.T, tokens int) {
			const model = `{"id":"m","name":"m","input":["text","image"],"contextWindow":%d,"maxTokens":%d}`
			patch(t, fmt.Sprintf(`{"models":{"providers":{"scripted":{"models":[`+model+`]}}}}`, tokens, tokens/10))
		},
		askForApproval: func(t *testing.T) { patch(t, `{"tools":{"exec":{"mode":"ask"}}}`) },
		approve: func(t *testing.T) {
			remedy := exec.Command("openclaw", "approvals", "allowlist", "add", "--agent", "main", "/usr/bin/id")
			remedy.Env = gateway.Env()
			if output, err := remedy.CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, output)
			}
		},
	}
	runInUse(t, g)
}

// batchedConn collects its writes while batch is set.
type batchedConn struct {
	net.Conn
	batch atomic.Pointer[bytes.Buffer]
}

func (c *batchedConn) Write(p []byte) (int, error) {
	if batch := c.batch.Load(); batch != nil {
		return batch.Write(p)
	}
	return c.Conn.Write(p)
}

// crowdOut puts a proxy before the gateway, which sends the first request of each method
// in one write behind more requests than the gateway queues. It counts those that were refused.
func crowdOut(r *rig.Rig, url string, methods ...string) (refusals func() int) {
	var refused atomic.Int64
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		dialer := websocket.Dialer{NetDial: func(network, address string) (net.Conn, error) {
			conn, err := net.Dial(network, address)
			return &batchedConn{Conn: conn}, err
		}}
		gateway, _, err := dialer.Dial(url, nil) //nolint:bodyclose // gorilla's response needs no closing
		if err != nil {
			return
		}
		defer gateway.Close()
		client, err := new(websocket.Upgrader).Upgrade(w, request, nil)
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			for {
				kind, frame, err := gateway.ReadMessage()
				if err != nil {
					return
				}
				if strings.Contains(string(frame), `"id":"crowd`) {
					continue
				}
				if strings.Contains(string(frame), "The server is busy") {
					refused.Add(1)
				}
				_ = client.WriteMessage(kind, frame)
			}
		}()
		for {
			var call struct{ Method string }
			kind, frame, err := client.ReadMessage()
			if err != nil || json.Unmarshal(frame, &call) != nil {
				return
			}
			if len(methods) == 0 || call.Method != methods[0] {
				_ = gateway.WriteMessage(kind, frame)
				continue
			}
			methods = methods[1:]
			conn := gateway.NetConn().(*batchedConn)
			conn.batch.Store(new(bytes.Buffer))
			for i := range 300 {
				_ = gateway.WriteMessage(kind, fmt.Appendf(nil, `{"type":"req","id":"crowd%d","method":"agent.wait","params":{"runId":"x","timeoutMs":0}}`, i))
			}
			_ = gateway.WriteMessage(kind, frame)
			_, _ = conn.batch.Swap(nil).WriteTo(conn)
		}
	}))
	r.T.Cleanup(proxy.Close)
	r.Env["OPENCLAW_GATEWAY_URL"] = "ws" + strings.TrimPrefix(proxy.URL, "http")
	return func() int { return int(refused.Load()) }
}
