package integration_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

func TestEachRefusalShowsWithItsRemedy(t *testing.T) {
	t.Parallel()
	const wrong = "wrong-secret-value"
	hub := func(options sandbox.HubOptions) stage.Options { return stage.Options{Hub: options} }
	gateway := func(refusal sandbox.Refusal) stage.Options {
		return stage.Options{Gateway: sandbox.GatewayOptions{Refuse: refusal}}
	}
	for _, c := range []struct {
		code, remedy, variable string
		options                stage.Options
	}{
		{code: "hub_bad_key", remedy: "SOCIETY_AI_API_KEY", variable: "SOCIETY_AI_API_KEY"},
		{code: "hub_agent_removed", remedy: "sideclaw init", options: hub(sandbox.HubOptions{AgentDeleted: true})},
		{code: "hub_name_in_use", remedy: "plugin", options: hub(sandbox.HubOptions{RefuseRegister: "Agent x Already Connected"})},
		{code: "hub_name_taken", remedy: "SOCIETY_AI_AGENT_NAME", options: hub(sandbox.HubOptions{RefuseRegister: "owned by another user"})},
		{code: "hub_refused", remedy: "keeps trying", options: hub(sandbox.HubOptions{APIKey: wrong, RPCErrors: map[string]string{"agent.register": "bad " + wrong}})},
		{code: "relay_bad_token", remedy: "ARP_TOKEN", variable: "ARP_TOKEN"},
		{code: "relay_unknown_agent", remedy: "ARP_AGENT_ID", variable: "ARP_AGENT_ID"},
		{code: "gateway_bad_token", remedy: "OPENCLAW_GATEWAY_TOKEN", variable: "OPENCLAW_GATEWAY_TOKEN"},
		{code: "gateway_pairing", remedy: "openclaw devices approve " + sandbox.PairingRequestID, options: gateway(sandbox.PairingRequired)},
		{code: "gateway_scopes", remedy: "openclaw devices", options: gateway(sandbox.NoScopes)},
		{code: "gateway_version", remedy: "openclaw update", options: gateway(sandbox.Protocol3)},
		{code: "gateway_starting", remedy: "Wait", options: gateway(sandbox.Starting)},
	} {
		t.Run(c.code, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, c.options)
			if c.variable == "ARP_AGENT_ID" {
				r.Env[c.variable] = "nobody"
			} else if c.variable != "" {
				r.Env[c.variable] = wrong
			}
			contains(t, "the remedy", r.Start().WaitProblem(c.code).Remedy, c.remedy)
			equal(t, "all_connected", r.Status().AllConnected, false)
			equal(t, "connected", r.Status().Connected && !strings.HasPrefix(c.code, "relay"), false)
			_, status := r.REST("GET", "/api/status", "")
			lacks(t, "status and log", status+r.Log(), wrong, r.Hub.APIKey(), r.Agent.Token, r.Gateway.Token(), "eyJ")
		})
	}
}

func TestADisplacedRelayIdentityIsNotFoughtOver(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	r.Relay.CloseSockets(sandbox.CloseReplaced, "replaced")
	r.WaitProblem("relay_displaced")
	// The other links redial several times while this one stays away.
	for n := 2; n < 5; n++ {
		r.Hub.Cut()
		rig.Must(r.Hub.Registrations.Nth(r.Ctx, n))(t)
	}
	equal(t, "relay dials", r.Relay.Attempts(), 1)
}

func TestEveryLinkComesBackWithRotatedSecrets(t *testing.T) {
	t.Parallel()
	r := rig.New(t, stage.Options{})
	write := func(variable, value string) {
		path := filepath.Join(r.Env["HOME"], variable)
		delete(r.Env, variable)
		r.Env[variable+"_FILE"] = path
		if err := os.WriteFile(path, []byte(value+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("SOCIETY_AI_API_KEY", r.Hub.APIKey())
	write("OPENCLAW_GATEWAY_TOKEN", r.Gateway.Token())
	r.Start().WaitConnected()
	for _, peer := range []*sandbox.Endpoint{&r.Hub.Endpoint, &r.Relay.Endpoint, &r.Gateway.Endpoint} {
		peer.GoAway()
	}
	for _, code := range []string{"hub_unreachable", "relay_unreachable", "gateway_unreachable"} {
		r.WaitProblem(code)
	}
	r.Hub.Configure(func(o *sandbox.HubOptions) { o.APIKey = "new-key" })
	r.Gateway.Configure(func(o *sandbox.GatewayOptions) { o.Token = "new-token" })
	write("SOCIETY_AI_API_KEY", "new-key")
	write("OPENCLAW_GATEWAY_TOKEN", "new-token")
	for _, peer := range []*sandbox.Endpoint{&r.Hub.Endpoint, &r.Relay.Endpoint, &r.Gateway.Endpoint} {
		peer.ComeBack()
	}
	equal(t, "problems", len(r.WaitConnected().Status().Problems), 0)
	equal(t, "exchanges of the two keys", r.Hub.Exchanges(), 2)
}

func TestEitherNetworkMayBeLeftOut(t *testing.T) {
	t.Parallel()
	for _, prefix := range []string{"SOCIETY_AI_", "ARP_"} {
		r := rig.New(t, stage.Options{})
		for name := range r.Env {
			if strings.HasPrefix(name, prefix) && !strings.HasSuffix(name, "_PORT") {
				delete(r.Env, name)
			}
		}
		status := r.Start().WaitConnected().Status()
		equal(t, "connected without "+prefix, status.Connected, true)
		equal(t, "the agent", status.Agent, stage.AgentName)
		_, search := r.REST("POST", "/api/search", `{"query":"weather"}`)
		_, post := r.REST("POST", "/api/relay/post", `{"channel_id":"`+r.Channel.ID+`","content":"hi"}`)
		equal(t, "calls that are not configured", strings.Count(search+post, "NOT_CONFIGURED"), 1)
	}
}
