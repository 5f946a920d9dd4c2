//go:build e2e && linux

package soak

import (
	"crypto/rand"
	"slices"
	"time"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

const (
	// trustedUser and the first channel are trusted, except while that is revoked.
	trustedUser = "user-0"
	otherName   = "other-agent"

	firstAgent, secondAgent, guestAgent = "main", "second", "guest"
)

// settings are those that decide which agent runs a turn.
type settings struct {
	agent   string
	revoked bool
}

func (c settings) variables(trusted *sandbox.Channel) map[string]string {
	variables := map[string]string{"SIDECLAW_AGENT": c.agent}
	if !c.revoked {
		variables["SOCIETY_AI_TRUSTED_USERS"], variables["ARP_TRUSTED_CHANNELS"] = trustedUser, trusted.ID
	}
	return variables
}

// identity is a hub and a relay, and a name on both, other than those that the traffic is for.
type identity struct {
	name  string
	hub   *sandbox.Hub
	relay *sandbox.Relay
	agent sandbox.RelayAgent
	lobby *sandbox.Channel
}

// addIdentities sets up the same name on other peers, and another name on the same peers.
func (s *soak) addIdentities() {
	hub := rig.Must(sandbox.StartHub(sandbox.HubOptions{
		// With the same owner and name, only the address tells the two hubs apart.
		OwnerID: s.Hub.OwnerID(), OnTaskEvent: s.foreignEvents.Add,
	}))(s.T)
	s.T.Cleanup(hub.Close)
	relay := rig.Must(sandbox.StartRelay(sandbox.RelayOptions{}))(s.T)
	s.T.Cleanup(relay.Close)
	s.elsewhere = identity{name: stage.AgentName, hub: hub, relay: relay, agent: relay.AddAgent(stage.AgentName)}
	s.renamed = identity{name: otherName, hub: s.Hub, relay: s.Relay, agent: s.Relay.AddAgent(otherName)}
	for _, other := range []*identity{&s.elsewhere, &s.renamed} {
		other.lobby = other.relay.AddChannel("lobby", other.agent)
	}
}

// restart kills sideclaw while tasks are queued, running and waiting for a peer. Then change starts it again.
func (s *soak) restart(name string, change func()) fault {
	away := []*link{s.hub, s.relay, s.gateway}[s.random.IntN(3)]
	return fault{
		name: name, target: everything, harm: seversHub,
		before: s.holdRuns,
		strike: func() {
			pause(s.Ctx, trafficSpan/2)
			away.peer.GoAway()
			s.releaseRuns()
			pause(s.Ctx, s.between(0, 30*time.Millisecond))
			s.kill()
			s.Gateway.Cut() // what is still in this socket would be taken for the next process's
			away.peer.ComeBack()
		},
		heal: change,
	}
}

func (s *soak) settingsFaults() []fault {
	elsewhere, renamed := s.elsewhere, s.renamed
	return []fault{
		s.restart("rotated key and tokens", s.rotateSecrets),
		s.restart("changed agent", s.changeAgent),
		s.restart("trust revoked", s.revokeTrust),
		s.restart("another hub and relay", func() {
			s.visit(elsewhere, map[string]string{
				"SOCIETY_AI_HUB_URL": elsewhere.hub.URL(), "SOCIETY_AI_API_URL": elsewhere.hub.APIURL(),
				"SOCIETY_AI_API_KEY": elsewhere.hub.APIKey(),
				"ARP_RELAY_URL":      elsewhere.relay.URL(), "ARP_TOKEN": elsewhere.agent.Token,
			})
		}),
		s.restart("another name", func() {
			s.visit(renamed, map[string]string{
				"SOCIETY_AI_AGENT_NAME": otherName, "ARP_AGENT_ID": otherName, "ARP_TOKEN": renamed.agent.Token,
			})
		}),
	}
}

func (s *soak) rotateSecrets() {
	key, token := "sai_"+rand.Text(), rand.Text()
	s.Hub.Configure(func(o *sandbox.HubOptions) { o.APIKey = key })
	s.Gateway.Configure(func(o *sandbox.GatewayOptions) { o.Token = token })
	s.Env["ARP_TOKEN"] = s.Relay.RotateToken(s.Agent).Token
	s.Env["SOCIETY_AI_API_KEY"], s.Env["OPENCLAW_GATEWAY_TOKEN"] = key, token
	s.start()
}

// changeAgent lasts until it strikes again.
func (s *soak) changeAgent() {
	s.settings.agent = map[string]string{firstAgent: secondAgent, secondAgent: firstAgent}[s.settings.agent]
	s.Gateway.ExpireCache() // or that would hide a turn that is sent again
	s.start()
}

func (s *soak) revokeTrust() {
	s.settings.revoked = true
	s.start()
	s.WaitConnected()
	pause(s.Ctx, s.between(100*time.Millisecond, 600*time.Millisecond))
	s.kill()
	s.Gateway.Cut()
	s.settings.revoked = false
	s.start()
}

// visit runs sideclaw under another identity until it has answered on both networks there, then changes back.
// The API callers are kept out, since what they asked for then would rightly go to that identity.
func (s *soak) visit(other identity, variables map[string]string) {
	s.startWith(variables)
	s.WaitConnected()
	onHub, onRelay := s.newName(visitor), s.newName(visitor)
	s.visits = append(s.visits, turn{name: onHub, conversation: onHub}, turn{name: onRelay, conversation: other.lobby.ID})
	rig.Must(other.hub.Send(sandbox.Task{To: other.name, ID: onHub, UserID: onHub, Text: onHub}))(s.T)
	other.lobby.Say("person", "@"+other.name+" "+onRelay)
	for _, name := range []string{onHub, onRelay} {
		s.Until(name+" is answered", func() bool {
			pause(s.Ctx, 20*time.Millisecond)
			return slices.ContainsFunc(s.newestTasks(s.Ctx, s.Conn), func(t *pb.Task) bool {
				return nameIn(t.Text) == name && t.Delivery == "delivered"
			})
		})
	}
	s.kill()
	s.start()
}
