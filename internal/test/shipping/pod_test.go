//go:build e2e && linux

package shipping

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/cli/client"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/ports"
	"github.com/sideclaw/sideclaw/internal/test/realclaw"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// pod is the overlay's support agent, which is on both networks, between the sandbox's hub and relay.
type pod struct {
	*rig.Rig
	kubelet
	model             *realclaw.Model
	secrets           map[string]string
	sidecar, openclaw running
}

func newPod(t *testing.T) *pod {
	all, r := render(t, severalAgents), rig.New(t, stage.Options{})
	p := &pod{Rig: r, model: realclaw.StartModel(nil)}
	t.Cleanup(p.model.Close)
	// Two starts of OpenClaw on a busy machine can outlast the rig's own patience.
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	t.Cleanup(cancel)
	r.Ctx = ctx

	own, openclaw := all.find(t, "ConfigMap", "support-sideclaw-settings"), all.find(t, "ConfigMap", "support-openclaw-settings")
	for _, url := range []string{"SOCIETY_AI_HUB_URL", "SOCIETY_AI_API_URL", "ARP_RELAY_URL"} {
		own.Data[url] = r.Env[url]
	}
	openclaw.Data["openclaw.json"] = withModel(openclaw.Data["openclaw.json"], p.model.URL())
	r.Agent = r.Relay.AddAgent(own.Data["ARP_AGENT_ID"])
	r.Channel = r.Relay.AddChannel("support", r.Agent)
	p.secrets = map[string]string{"hub-key": r.Hub.APIKey(), "relay-token": r.Agent.Token}

	api := ports.Hold(t)
	p.kubelet = kubelet{
		t: t, spec: all.find(t, "StatefulSet", "support-agent").Spec.Template.Spec, volumes: t.TempDir(),
		// The first pairs keep the sandbox's ports from being taken for the pod's.
		addresses: []string{
			r.Hub.Addr(), r.Hub.Addr(), r.Relay.Addr(), r.Relay.Addr(), p.model.URL(), p.model.URL(),
			"0.0.0.0", "127.0.0.1", "19791", api, "9464", ports.Hold(t), "18789", ports.Hold(t),
		},
		sources: map[string]map[string]string{
			own.Metadata.Name: own.Data, openclaw.Metadata.Name: openclaw.Data,
			"support-sideclaw-secrets": p.secrets, "support-openclaw-secrets": {"OPENCLAW_GATEWAY_TOKEN": rand.Text()},
		},
	}
	r.Conn = rig.Must(client.Dial("http://127.0.0.1:"+api, "", ""))(t)
	t.Cleanup(func() { _ = r.Conn.Close() })
	return p
}

// withModel puts the scripted model in the place of the real one.
func withModel(settings, url string) string {
	settings = regexp.MustCompile(`"primary": "[^"]*"`).ReplaceAllString(settings, `"primary": "scripted/m"`)
	return fmt.Sprintf(`{"models": {"mode": "replace", "catalogRefresh": {"enabled": false}, "providers": {"scripted": {
		"baseUrl": %q, "apiKey": "unused", "api": "openai-completions",
		"models": [{"id": "m", "name": "m", "contextWindow": 1000000, "maxTokens": 100000}]}}},%s`, url, strings.TrimPrefix(settings, "{"))
}

func TestPodAgainstRealOpenClaw(t *testing.T) {
	rig.NeedRoot(t)
	p := newPod(t)
	p.sidecar = p.initialize()
	p.sidecar.mustBeHealthy("before the gateway exists")
	p.outlastsAHubOutageAndRotatesItsKey()

	early := p.Send(sandbox.Task{Text: "Before the gateway"})
	p.openclaw = p.run(p.spec.Containers[0])
	p.openclaw.mustBeHealthy("after its start")
	p.wantAnswer(early, "A scripted reply.")
	if status := p.Status(); !status.GetAllConnected() || len(status.GetProblems()) > 0 {
		t.Fatalf("status: %v", status)
	}
	p.keepsSecretsFromOpenClaw()
	p.givesEachAgentItsTools()
	p.admitsOnlyItsOwnUsers()

	late := p.stopsWithATaskInFlight()
	p.model.SetScript(nil)
	p.dropLocalUsers()
	p.sidecar = p.initialize()
	p.openclaw = p.run(p.spec.Containers[0])
	p.wantAnswer(late, "A scripted reply.")
	p.ownerSearchesByMCP()
	p.admitsOnlyItsOwnUsers()
}

func (p *pod) wantAnswer(id, want string) {
	p.t.Helper()
	if end := p.Completion(id, 1); end.State != "completed" || !strings.Contains(end.Text, want) {
		p.t.Fatalf("got %s %q, want an answer with %q", end.State, end.Text, want)
	}
}

func (p *pod) outlastsAHubOutageAndRotatesItsKey() {
	registered := func() bool { return p.Status().GetHub().GetRegistered() }
	p.Until("the hub link is up", registered)
	p.Hub.GoAway()
	p.Until("the hub link is down", func() bool { return !registered() })
	p.sidecar.mustBeHealthy("while the hub is away")

	p.secrets["hub-key"] = rand.Text()
	p.mount(p.sidecar.container)
	p.Hub.Configure(func(o *sandbox.HubOptions) { o.APIKey = p.secrets["hub-key"] })
	exchanges := p.Hub.Exchanges()
	p.Hub.ComeBack()
	p.Until("the hub has taken the new key", func() bool { return registered() && p.Hub.Exchanges() > exchanges })
}

func (p *pod) keepsSecretsFromOpenClaw() {
	visible := slices.Collect(maps.Values(p.environment(p.openclaw.container)))
	for _, theirs := range p.openclaw.Mounts {
		visible = slices.AppendSeq(visible, maps.Values(p.files(theirs.Name)))
		for _, ours := range p.sidecar.Mounts {
			if ours.Name == theirs.Name {
				p.t.Errorf("both containers mount %s", ours.Name)
			}
		}
	}
	for name, secret := range p.secrets {
		if strings.Contains(strings.Join(visible, "\n"), secret) {
			p.t.Errorf("OpenClaw's container can read %s", name)
		}
	}
}

// callsOnce makes the model call a tool, and then answer with what came of it.
func (p *pod) callsOnce(call func(*realclaw.Request, *realclaw.Reply)) {
	p.model.SetScript(func(_ context.Context, request *realclaw.Request, reply *realclaw.Reply) {
		if results := request.ToolResults(); len(results) > 0 {
			reply.Say(results[0])
		} else {
			call(request, reply)
		}
	})
}

type arguments map[string]string

func (p *pod) ownerSearchesByMCP() {
	p.callsOnce(func(_ *realclaw.Request, reply *realclaw.Reply) {
		reply.CallByID("sideclaw__search_agents", arguments{"query": "weather"})
	})
	p.wantAnswer(p.Send(sandbox.Task{Owner: true, Text: "Use MCP"}), "weather-bot")
}

func (p *pod) givesEachAgentItsTools() {
	p.ownerSearchesByMCP()

	// The script is found as a model finds it, from the list of skills in its prompt.
	location := regexp.MustCompile(`<location>(.*/society-ai)/SKILL\.md`)
	p.callsOnce(func(request *realclaw.Request, reply *realclaw.Reply) {
		if skill := location.FindStringSubmatch(request.Messages[0].Text); skill != nil {
			reply.Call("exec", arguments{"command": "bash " + skill[1] + "/search-agents.sh weather"})
		} else {
			reply.Say("The skill is not on offer.")
		}
	})
	p.wantAnswer(p.Send(sandbox.Task{Owner: true, Text: "Use the skill"}), "weather-bot")

	p.callsOnce(func(request *realclaw.Request, reply *realclaw.Reply) {
		reply.CallByID("sideclaw-guest__search_agents", arguments{"query": "weather", "turn_key": stage.TurnKey(request.Prompt())})
	})
	p.Channel.Say("visitor", "@"+p.Agent.Name+" who knows the weather?")
	if post := p.Post(1); !strings.Contains(post.Content, "weather-bot") {
		p.t.Fatalf("the guest's search gave %q", post.Content)
	}
}

// stopsWithATaskInFlight stops the pod in the kubelet's order. It returns a task that came too late to run.
func (p *pod) stopsWithATaskInFlight() (late string) {
	finish := make(chan struct{})
	p.model.SetScript(func(ctx context.Context, _ *realclaw.Request, reply *realclaw.Reply) {
		reply.Say("Begun, ")
		select {
		case <-finish:
			reply.Say("and finished.")
		case <-ctx.Done():
		}
	})
	asked := p.model.Requests.Len()
	inFlight := p.Send(sandbox.Task{Text: "In flight"})
	rig.Must(p.model.Requests.Nth(p.Ctx, asked+1))(p.t)

	p.openclaw.terminate()
	p.openclaw.until("OpenClaw drains", func() bool { return !p.openclaw.passes(p.openclaw.Readiness) })
	late = p.Send(sandbox.Task{Text: "While OpenClaw drains"})
	p.WaitTask("offered to the draining gateway", func(task *pb.Task) bool { return task.RemoteId == late && task.State != "queued" })
	close(finish)
	p.openclaw.wait()
	p.sidecar.terminate()
	p.sidecar.wait()

	p.wantAnswer(inFlight, "Begun, and finished.")
	if requests := p.model.Requests.Len() - asked; requests != 1 {
		p.t.Errorf("the model was asked %d times while the pod stopped, want once", requests)
	}
	return late
}
