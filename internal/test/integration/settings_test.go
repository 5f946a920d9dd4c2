package integration_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// killedInMidRun leaves a running and a queued turn of the owner's, both with the task id "t".
func killedInMidRun(t *testing.T) *rig.Rig {
	g := newGate()
	r := rig.Running(t, g.options())
	r.Send(sandbox.Task{ID: "t", Owner: true, Text: "hold"})
	r.Send(sandbox.Task{ID: "t", Owner: true, Text: "queued"})
	r.WaitTask("queued", withText("queued"))
	g.holding(r, 1)
	r.Kill()
	finished(r, g)
	return r
}

func TestAnswersWaitForTheHubAndTheIdentityThatTheyCameUnder(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*rig.Rig) (hub *sandbox.Hub, undo func()){
		"another hub": func(r *rig.Rig) (*sandbox.Hub, func()) {
			other := rig.Must(sandbox.StartHub(sandbox.HubOptions{APIKey: r.Hub.APIKey(), OwnerID: r.Hub.OwnerID()}))(t)
			r.T.Cleanup(other.Close)
			r.Env["SOCIETY_AI_HUB_URL"], r.Env["SOCIETY_AI_API_URL"] = other.URL(), other.APIURL()
			return other, func() { r.Env["SOCIETY_AI_HUB_URL"], r.Env["SOCIETY_AI_API_URL"] = r.Hub.URL(), r.Hub.APIURL() }
		},
		"another name": func(r *rig.Rig) (*sandbox.Hub, func()) {
			name := r.Env["SOCIETY_AI_AGENT_NAME"]
			r.Env["SOCIETY_AI_AGENT_NAME"] = "someone-else"
			return r.Hub, func() { r.Env["SOCIETY_AI_AGENT_NAME"] = name }
		},
		"another owner's key": func(r *rig.Rig) (*sandbox.Hub, func()) {
			owner := r.Hub.OwnerID()
			r.Hub.Configure(func(o *sandbox.HubOptions) { o.OwnerID = "someone-else" })
			return r.Hub, func() { r.Hub.Configure(func(o *sandbox.HubOptions) { o.OwnerID = owner }) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := killedInMidRun(t)
			hub, undo := change(r)
			r.Start().WaitConnected().WaitProblem("network_removed")
			rig.Must(hub.Send(sandbox.Task{ID: "t", Text: "new"}))(t)
			equal(t, "the first answer there", rig.Must(hub.WaitComplete(r.Ctx, "t", 1))(t).Text, "re: new")
			equal(t, "runs", r.Gateway.Runs.Len(), 2)
			r.Stop()

			before := len(completions(r, "t"))
			undo()
			r.Start().Completion("t", before+2)
			equal(t, "back as it was", fmt.Sprint(completions(r, "t")[before:]), "[re: hold re: queued]")
		})
	}
}

func TestARotatedKeyLosesNothing(t *testing.T) {
	t.Parallel()
	r := killedInMidRun(t)
	r.Hub.Configure(func(o *sandbox.HubOptions) { o.APIKey += "2" })
	r.Env["SOCIETY_AI_API_KEY"] = r.Hub.APIKey()
	r.Start().Completion("t", 2)
	equal(t, "the answers", fmt.Sprint(completions(r, "t")), "[re: hold re: queued]")
}

func TestARunIsRejoinedOnTheAgentThatItBeganOn(t *testing.T) {
	t.Parallel()
	r := killedInMidRun(t)
	r.Gateway.SetAgent(sandbox.GatewayAgent{ID: "work", Workspace: "/srv/work"})
	r.Gateway.ExpireCache()
	r.Env["SIDECLAW_AGENT"] = "work"
	r.Start().Completion("t", 2)
	equal(t, "the answers", fmt.Sprint(completions(r, "t")), "[re: hold re: queued]")
	equal(t, "the runs' agents", fmt.Sprint(r.Gateway.Runs.Len(), run(r, 1).AgentID, " ", run(r, 2).AgentID), "2main work")
}

func TestRevokedTrustReachesTheTurnsThatWereAlreadyAccepted(t *testing.T) {
	t.Parallel()
	g := newGate()
	r := rig.New(t, g.options())
	r.Env["ARP_TRUSTED_CHANNELS"], r.Env["SOCIETY_AI_TRUSTED_USERS"] = r.Channel.ID, "ex"
	r.Start().WaitConnected()
	for _, text := range []string{"hold", "queued"} {
		r.Channel.Say("pat", at+text)
		r.Send(sandbox.Task{ID: "t", UserID: "ex", Text: text})
	}
	g.holding(r, 2)
	r.WaitTask("queued", withText("queued"))
	r.WaitTask("queued", withText(at+"queued"))
	r.Kill()

	delete(r.Env, "ARP_TRUSTED_CHANNELS")
	delete(r.Env, "SOCIETY_AI_TRUSTED_USERS")
	r.Env["ARP_CHANNELS"] = r.Relay.AddChannel("kept", r.Agent).ID
	r.Start().Completion("t", 2)
	r.WaitIdle()
	rig.Must(g.aborted.Nth(r.Ctx, 2))(t)
	equal(t, "the hub's answers", strings.Join(completions(r, "t"), "|"), "The agent could not answer this request.|re: queued")
	equal(t, "the new runs", fmt.Sprint(r.Gateway.Runs.Len()-2, " on ", run(r, 3).AgentID), "1 on guest")
	equal(t, "its task", r.WaitTask("there", withText("queued")).Trust, "guest")
	equal(t, "posts in a channel that is no longer listed", len(posts(r)), 0)
	equal(t, "its task", r.WaitTask("there", withText(at+"queued")).Reason, "FORBIDDEN")
}
