//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/realclaw"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

type arguments = map[string]string

func TestTheOwnersAgentDelegatesByMCPAndASlowOneIsSentOnce(t *testing.T) {
	r := prepare(t, usesTools(func(*realclaw.Request) []call {
		return []call{
			{"sideclaw__search_agents", arguments{"query": "weather"}},
			{"sideclaw__delegate_task", arguments{"agent_id": "weather-bot", "skill_id": "forecast", "message": "90s"}},
		}
	}))
	r.Hub.Configure(func(o *sandbox.HubOptions) {
		o.Delegate = func(d sandbox.Delegation) sandbox.DelegationOutcome {
			delay, _ := time.ParseDuration(d.Message)
			return sandbox.DelegationOutcome{Text: "SUNNY", Delay: delay}
		}
	})
	id := launch(r).Send(sandbox.Task{Owner: true, Text: "weather?"})
	// Meanwhile a script of the old plugin waits its three minutes, and the links idle past every timeout.
	status, answer := r.REST("POST", "/api/delegate-task", `{"agent_id":"weather-bot","skill_id":"forecast","message":"179s"}`)
	expect(t, "the script's answer", fmt.Sprint(status, answer), "200", "SUNNY")
	expect(t, "the agent's answer", r.Completion(id, 1).Text, "weather-bot", "SUNNY")
	if sent, dials, beats := r.Hub.Delegations.Len(), r.Hub.Attempts()+r.Relay.Attempts(), r.Hub.Heartbeats.Len(); sent != 2 || dials != 2 || beats < 5 {
		t.Errorf("%d delegations, %d dials and %d heartbeats; want 2, 2 and one for each 30 s", sent, dials, beats)
	}
}

func TestAGuestReachesItsOwnChannelAndNothingElse(t *testing.T) {
	var own, other string
	var oldKey atomic.Value
	r := prepare(t, usesTools(func(request *realclaw.Request) []call {
		key := stage.TurnKey(request.Prompt())
		write := func(key, channel, content string) call {
			return call{"sideclaw-guest__update_channel_memory", arguments{"turn_key": key, "channelId": channel, "content": content}}
		}
		if oldKey.CompareAndSwap(nil, key); strings.HasSuffix(question(request), "first") {
			return []call{write(key, own, "KEPT")}
		}
		delegation := arguments{"turn_key": key, "agent_id": "weather-bot", "skill_id": "forecast", "message": "rain?"}
		return []call{
			write(key, other, "FOREIGN"), write(oldKey.Load().(string), own, "EXPIRED"),
			{"sideclaw__update_channel_memory", arguments{"channelId": own, "content": "OWNER'S"}},
			{"sideclaw-guest__delegate_task", delegation}, {"sideclaw__delegate_task", delegation},
			{"sideclaw-guest__search_agents", arguments{"turn_key": key, "query": "weather"}},
		}
	}))
	foreign := r.Relay.AddChannel("other", r.Agent)
	own, other = r.Channel.ID, foreign.ID
	launch(r).Channel.Say("pat", "@"+stage.AgentName+" first")
	r.Post(1)
	r.Channel.Say("pat", "@"+stage.AgentName+" second")
	expect(t, "the second turn", r.Post(2).Content, "may not reach that channel", "has expired", "best_skill_id")
	expect(t, "a hub stranger", r.Ask(sandbox.Task{Text: "third"}).Text, "may not reach that channel")
	if r.Channel.Memory() != "KEPT" || foreign.Memory() != "" || r.Hub.Delegations.Len() != 0 {
		t.Errorf("the memories are %q and %q, with %d delegations", r.Channel.Memory(), foreign.Memory(), r.Hub.Delegations.Len())
	}
}

func TestATrustedChannelsAgentKeepsMemoryFiles(t *testing.T) {
	r := prepare(t, usesTools(func(request *realclaw.Request) []call {
		if strings.HasSuffix(question(request), "note") {
			return []call{{"write", arguments{"path": "memory/notes.md", "content": "PLUM"}}}
		}
		return []call{{"read", arguments{"path": "memory/notes.md"}}}
	}))
	r.Env["ARP_TRUSTED_CHANNELS"] = r.Channel.ID
	launch(r).Channel.Say("pat", "@"+stage.AgentName+" note")
	r.Channel.Say("pat", "@"+stage.AgentName+" recall")
	expect(t, "the second turn", r.Post(2).Content, "PLUM")
}

func TestThreeSideclawsFinishAFlowAndTheirRingDiesOut(t *testing.T) {
	names := []string{stage.AgentName, "second", "third"}
	first := launch(prepare(t, func(_ context.Context, request *realclaw.Request, reply *realclaw.Reply) {
		for i, name := range names {
			if strings.Contains(request.Prompt(), "You are "+name+" in") {
				reply.Say("over to you, @" + names[(i+1)%len(names)])
			}
		}
	}))
	members, rigs := []sandbox.RelayAgent{first.Agent}, []*rig.Rig{first}
	for _, name := range names[1:] {
		r, agent := rig.New(t, stage.Options{}), first.Relay.AddAgent(name)
		r.Env["OPENCLAW_GATEWAY_URL"], r.Env["OPENCLAW_GATEWAY_TOKEN"] = claw.URL(), claw.Token()
		r.Env["ARP_RELAY_URL"], r.Env["ARP_TOKEN"], r.Env["ARP_AGENT_ID"] = first.Relay.URL(), agent.Token, name
		members, rigs = append(members, agent), append(rigs, launch(r))
	}
	channel := first.Relay.AddChannel("ring", members...)
	posts := rig.Must(channel.StartFlow(sandbox.FlowOptions{Topic: "plan", MaxTurns: 3}).Wait(first.Ctx))(t)
	if len(posts) != 4 || !posts[3].IsSynthesis || posts[2].Content != "over to you, @"+names[0] {
		t.Errorf("the flow is %+v", posts)
	}
	channel.Say("pat", "@second begin")
	rigs[1].WaitTask("stopped by the limit", func(t *pb.Task) bool { return t.Reason == "LOOP_LIMIT" })
	for _, r := range rigs {
		r.WaitIdle()
	}
	if replies := channel.Messages.Len() - len(posts) - 1; replies != 12 {
		t.Errorf("the ring made %d replies", replies)
	}
}
