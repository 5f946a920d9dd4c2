package sandbox_test

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sideclaw/sideclaw/internal/sandbox"
)

// script acts on the message, and otherwise echoes it.
func script(ctx context.Context, run *sandbox.Run) (string, error) {
	switch {
	case run.Message == "hang" && run.Resumes == "":
		<-ctx.Done()
	case run.Message == "fail":
		return "", errors.New("provider down")
	case run.Message == "stream":
		run.Stream("wrong")
		run.Replace("str")
	}
	return run.Message, nil
}

func startGateway(t *testing.T) *sandbox.Gateway {
	gateway := must(sandbox.StartGateway(sandbox.GatewayOptions{Script: script}))
	t.Cleanup(gateway.Close)
	return gateway
}

// greet connects as the numbered device; signed is the token that it signs for.
func greet(t *testing.T, gateway *sandbox.Gateway, device byte, signed string) *client {
	c := dial(t, gateway.URL())
	challenge := c.next("connect.challenge")
	nonce, ts := field(challenge, "nonce"), field(challenge, "ts")
	key := ed25519.NewKeyFromSeed(append(make([]byte, 31), device))
	id := fmt.Sprintf("%x", sha256.Sum256(key[32:]))
	signature := ed25519.Sign(key, []byte("v3|"+id+"|gateway-client|backend|operator|operator.write|"+ts+"|"+signed+"|"+nonce+"|linux|"))
	c.send(`{"type":"req","id":"1","method":"connect","params":{"minProtocol":4,"maxProtocol":4,"caps":["session-scoped-events"],
		"client":{"id":"gateway-client","mode":"backend","version":"1","platform":"linux"},"role":"operator","scopes":["operator.write"],
		"auth":{"token":%q},"device":{"id":%q,"publicKey":%q,"signature":%q,"signedAt":%s,"nonce":%q}}}`,
		gateway.Token(), id, base64.RawURLEncoding.EncodeToString(key[32:]), base64.RawURLEncoding.EncodeToString(signature), ts, nonce)
	return c
}

func connect(t *testing.T, gateway *sandbox.Gateway, device byte) *client {
	c := greet(t, gateway, device, gateway.Token())
	c.next("hello-ok", `"scopes":["operator.write"]`)
	return c
}

const session = `"sessionKey":"agent:guest:s"`

func (c *client) call(method, params string, want ...string) string {
	c.t.Helper()
	c.send(`{"type":"req","id":"2","method":%q,"params":{%s}}`, method, params)
	return c.next(want...)
}

func (c *client) agent(key, message string, want ...string) {
	c.t.Helper()
	c.call("agent", fmt.Sprintf(`%s,"idempotencyKey":%q,"message":%q`, session, key, message), want...)
}

func TestGatewayRefusals(t *testing.T) {
	gateway := startGateway(t)
	c := greet(t, gateway, 1, "another token")
	c.next("DEVICE_AUTH_SIGNATURE_INVALID")
	c.closedWith(1008)
	connect(t, gateway, 1).call("agent", `"colour":1`, "unexpected property 'colour'")
	for refusal, want := range map[sandbox.Refusal]string{
		sandbox.PairingRequired: "PAIRING_REQUIRED", sandbox.NoScopes: `"scopes":[]`,
		sandbox.Protocol3: `"expectedProtocol":3`, sandbox.Starting: "startup-sidecars",
	} {
		gateway.Configure(func(o *sandbox.GatewayOptions) { o.Refuse = refusal })
		greet(t, gateway, 1, gateway.Token()).next(want)
	}
}

func TestGatewayOutcomes(t *testing.T) {
	c := connect(t, startGateway(t), 1)
	for message, want := range map[string]string{
		"<think>hm</think>yes\nMEDIA:/a.png": `{"text":"yes","mediaUrls":["/a.png"]}`,
		"NO_REPLY":                           "incomplete_turn",
		"fail":                               `"ok":false`,
	} {
		c.agent(message, message, "accepted")
		c.next(want)
		c.agent(message, "something else", want)
	}

	long := strings.Repeat("é", 8001)
	c.agent("long", long, "accepted")
	c.next(long)
	id := field(c.call("chat.history", session, `é\n...(truncated)...`, `"idempotencyKey":"long:user"`), "id")
	c.call("chat.message.get", session+`,"messageId":"`+id+`"`, long)

	c.call("sessions.messages.subscribe", `"key":"agent:guest:s"`, `"subscribed":true`)
	c.agent("stream", "stream", "accepted")
	for _, want := range []string{
		`"phase":"start"`, `"delta":"wrong"`, `"deltaText":"wrong"`, `"text":"str","delta":"str","replace":true`, `"replace":true`,
		`"text":"stream","delta":"eam"`, `"deltaText":"eam"`, `"phase":"end"`, `"state":"final"`, `"status":"ok"`,
	} {
		c.next(want)
	}
}

func TestGatewayToolPolicy(t *testing.T) {
	gateway := startGateway(t)
	c := connect(t, gateway, 1)
	c.call("config.get", "", `"tools":{"allow":["sideclaw-guest__*"],"fs":{"workspaceOnly":true}}`)
	c.call("tools.effective", session, "unknown session key")
	c.call("sessions.create", `"key":"agent:guest:s"`, `"ok":true`)
	c.call("tools.effective", session, `"groups":[]`, "mcp-not-yet-connected")
	gateway.Configure(func(o *sandbox.GatewayOptions) { o.MCPTools = nil })
	c.agent("a", "hello", "accepted")
	c.next(`"ok":false`, "no callable tools")
	gateway.SetAgent(sandbox.GatewayAgent{ID: "guest"})
	c.call("tools.effective", session, `"id":"exec"`)
}

func TestGatewayAbortsOnlyForTheSameDevice(t *testing.T) {
	gateway := startGateway(t)
	c := connect(t, gateway, 1)
	c.agent("a", "hang", "accepted")
	c.agent("b", "second", "accepted")
	c.agent("a", "hang", "in_flight")
	connect(t, gateway, 2).call("chat.abort", session+`,"runId":"a"`, "unauthorized")
	connect(t, gateway, 1).call("chat.abort", session+`,"runId":"a"`, `"aborted":true`)
	c.next(`"summary":"aborted"`)
	c.next(`"text":"second"`)

	gateway.ExpireCache()
	c.call("agent.wait", `"runId":"b"`, "endedAt", `"text":"second"`)
	c.agent("b", "second", "accepted")
	c.next("Agent run failed")
	equal(t, gateway.Runs.Len(), 2)
}

func TestGatewayResumesAfterACrash(t *testing.T) {
	gateway := startGateway(t)
	c := connect(t, gateway, 1)
	c.agent("a", "hang", "accepted")
	c.agent("b", "queued", "accepted")

	gateway.Configure(func(o *sandbox.GatewayOptions) { o.ResumeDelay = time.Hour })
	gateway.Restart()
	c = connect(t, gateway, 1)
	c.call("chat.history", session, `"hasActiveRun":true`, `"runId":"b","state":"interrupted"`)
	c.agent("b", "queued", "submit a new turn")
	c.agent("a", "hang", "accepted")

	gateway.Configure(func(o *sandbox.GatewayOptions) { o.ResumeDelay = 0 })
	gateway.Restart()
	resume := must(gateway.Runs.Nth(deadline(t), 3))
	equal(t, resume.Resumes, "a")
	c = connect(t, gateway, 1)
	c.call("agent.wait", `"runId":"`+resume.ID+`"`, `"status":"ok"`)
	c.call("agent.wait", `"runId":"a","timeoutMs":1`, `"status":"timeout"}`)
	c.call("chat.history", session, "main_session_restart_recovery", `"totalMessages":3`, `"hasActiveRun":false`)
}
