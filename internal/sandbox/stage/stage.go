// Package stage sets the sandbox's three peers up around one sideclaw, for the
// demo, the tests and the benchmark.
package stage

import (
	"errors"

	"github.com/sideclaw/sideclaw/internal/sandbox"
)

// AgentName is the agent's name on the hub and on the relay.
const AgentName = "demo-agent"

// Options sets how each peer behaves.
type Options struct {
	Hub     sandbox.HubOptions
	Relay   sandbox.RelayOptions
	Gateway sandbox.GatewayOptions
}

// Stage is a hub, a relay with one channel, and a scripted gateway, all on loopback.
type Stage struct {
	Hub     *sandbox.Hub
	Relay   *sandbox.Relay
	Gateway *sandbox.Gateway
	Agent   sandbox.RelayAgent
	Channel *sandbox.Channel
}

// Start starts the three peers.
func Start(options Options) (*Stage, error) {
	hub, hubErr := sandbox.StartHub(options.Hub)
	relay, relayErr := sandbox.StartRelay(options.Relay)
	gateway, gatewayErr := sandbox.StartGateway(options.Gateway)
	if err := errors.Join(hubErr, relayErr, gatewayErr); err != nil {
		return nil, err
	}
	agent := relay.AddAgent(AgentName)
	return &Stage{Hub: hub, Relay: relay, Gateway: gateway, Agent: agent, Channel: relay.AddChannel("general", agent)}, nil
}

// Env is an environment in which a sideclaw talks to the stage alone, and keeps everything under home.
func (s *Stage) Env(home string) map[string]string {
	return map[string]string{
		"HOME": home, "USERPROFILE": home, "SOCIETY_AI_API_PORT": "0",
		"SOCIETY_AI_API_KEY": s.Hub.APIKey(), "SOCIETY_AI_AGENT_NAME": AgentName,
		"SOCIETY_AI_HUB_URL": s.Hub.URL(), "SOCIETY_AI_API_URL": s.Hub.APIURL(),
		"ARP_RELAY_URL": s.Relay.URL(), "ARP_TOKEN": s.Agent.Token, "ARP_AGENT_ID": AgentName,
		"OPENCLAW_GATEWAY_URL": s.Gateway.URL(), "OPENCLAW_GATEWAY_TOKEN": s.Gateway.Token(),
	}
}

// Close stops the peers.
func (s *Stage) Close() {
	s.Hub.Close()
	s.Relay.Close()
	s.Gateway.Close()
}
