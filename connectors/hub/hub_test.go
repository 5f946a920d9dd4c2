package hub

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/internal/task"
)

func TestRegistration(t *testing.T) {
	t.Parallel()
	f := connected(t, sandbox.HubOptions{})
	got := f.peer.Registrations.All()[0]
	equal(t, "the registration", got.Agent+" "+got.Visibility+" "+wire.Get[string](got.Params, "adapter_version"), "my-agent private 1.2.3")
	equal(t, "the info", f.Info(), task.Info{Name: "hub", Title: "Hub", Agent: "my-agent", KnowsOwner: true})
	for _, request := range f.peer.Requests.All() {
		equal(t, "the query of "+request.Path, request.Query, "")
	}
}

func TestAHubThatNeverGreetsAndWantsTheTokenInTheURL(t *testing.T) {
	t.Parallel()
	f := connected(t, sandbox.HubOptions{NoGreeting: true, TokenInQuery: true})
	equal(t, "upgrades", f.peer.Attempts(), 2)
	equal(t, "registrations", f.peer.Registrations.Len(), 1)
}

func TestEachRefusalHasItsProblemAndPace(t *testing.T) {
	t.Parallel()
	refuse := func(reason string) func(*sandbox.HubOptions) {
		return func(o *sandbox.HubOptions) { o.RefuseRegister = reason }
	}
	for _, c := range []struct {
		code      string
		wait      time.Duration
		newToken  bool
		configure func(*sandbox.HubOptions)
	}{
		{"hub_name_in_use", time.Second, false, refuse("Agent my-agent ALREADY CONNECTED")},
		{"hub_name_taken", link.Never, false, refuse("Name is owned by another user")},
		{"hub_name_taken", link.Never, false, refuse("Routing ID mismatch")},
		{"hub_refused", time.Second, true, refuse("Invalid token")},
		{"hub_refused", time.Second, true, func(o *sandbox.HubOptions) { o.RPCErrors = map[string]string{"agent.register": "no"} }},
		{"hub_bad_key", time.Minute, true, func(o *sandbox.HubOptions) { o.APIKey = "another" }},
		{"hub_agent_removed", link.Never, true, func(o *sandbox.HubOptions) { o.AgentDeleted = true }},
	} {
		f := prepare(t, sandbox.HubOptions{})
		f.peer.Configure(c.configure)
		for range 2 {
			refusal, ok := errors.AsType[*link.Refusal](f.Link.Probe(f.ctx, func() {}))
			if !ok || refusal.Code != c.code || refusal.Wait != c.wait || refusal.Remedy == "" {
				t.Errorf("%s: got %+v", c.code, refusal)
			}
		}
		equal(t, c.code+": a new token for the second try", f.peer.Exchanges() == 2, c.newToken)
		equal(t, c.code+": the identity", f.Identity(), "")
	}
}

func TestAHubThatEchoesTheKeyDoesNotGetItShown(t *testing.T) {
	t.Parallel()
	const key = "sai_0123456789abcdef"
	for code, spoil := range map[string]func(*sandbox.Hub){
		"hub_refused": func(h *sandbox.Hub) { h.Configure(func(o *sandbox.HubOptions) { o.RefuseRegister = "bad\n" + key }) },
		"hub_bad_key": func(h *sandbox.Hub) { h.Inject(sandbox.Fault{Status: http.StatusForbidden, Body: "bad\n" + key}) },
	} {
		f := prepare(t, sandbox.HubOptions{APIKey: key})
		spoil(f.peer)
		f.run()
		message := f.problem(code).Message
		if !strings.Contains(message, "bad ") || strings.Contains(message+strings.Join(f.lines.All(), ""), key) {
			t.Errorf("the problem is %q, and the log %q", message, f.lines.All())
		}
	}
}

func TestOnlyThisAgentsRemovalEndsTheLink(t *testing.T) {
	t.Parallel()
	f := connected(t, sandbox.HubOptions{})
	f.peer.SendRaw(`{"method":"agent.removed","params":{"agent_name":"another"}}`)
	f.settle()
	equal(t, "the answer to agent.update", f.peer.Responses.All()[0].Code, -32601)
	must(0, f.peer.RemoveAgent("", "deleted"))(t)
	f.problem("hub_agent_removed")
	equal(t, "upgrades", f.peer.Attempts(), 1)
}

func TestProbeTakesNoName(t *testing.T) {
	t.Parallel()
	f := prepare(t, sandbox.HubOptions{})
	for want, fault := range map[string]sandbox.Fault{
		"HTTP 503: later": {Status: http.StatusServiceUnavailable, Body: `{"detail":"later"}`},
		"has no token":    {Status: http.StatusOK, Body: `{}`},
		"is not JSON":     {Status: http.StatusOK, Body: `<html>`},
	} {
		f.peer.Inject(fault)
		if err := f.Probe(f.ctx); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	must(0, f.Probe(f.ctx))(t)
	equal(t, "upgrades", f.peer.Attempts(), 0)
}

func TestATokenIsKeptUntilTheKeyChanges(t *testing.T) {
	t.Parallel()
	f := prepare(t, sandbox.HubOptions{APIKey: "first"})
	var key atomic.Value
	key.Store("first")
	f.settings.APIKey = secret.From(func() (string, error) { return key.Load().(string), nil })
	f.run()
	f.reconnect()
	equal(t, "exchanges after a cut", f.peer.Exchanges(), 1)

	identity := f.Identity()
	f.peer.Configure(func(o *sandbox.HubOptions) { o.APIKey = "second" })
	key.Store("second")
	f.reconnect()
	equal(t, "exchanges after the key changed", f.peer.Exchanges(), 2)
	equal(t, "the identity under the new key", f.Identity(), identity)
}

func TestATokenIsRenewedBesideTheSocket(t *testing.T) {
	t.Parallel()
	f := connected(t, sandbox.HubOptions{TokenLifetime: 2 * time.Second})
	exchanges := 0
	must(f.peer.Requests.Find(f.ctx, func(r sandbox.Request) bool {
		if r.Method == http.MethodPost {
			exchanges++
		}
		return exchanges == 2
	}))(t)
	f.peer.Inject(sandbox.Fault{Method: http.MethodPost, Status: http.StatusBadGateway})
	f.logged("could not renew")
	f.settle()
	equal(t, "upgrades", f.peer.Attempts(), 1)
	f.reconnect()
}

func TestTheIdentityIsTheHubTheNameAndTheOwner(t *testing.T) {
	t.Parallel()
	peer := prepare(t, sandbox.HubOptions{}).peer
	identity := func(owner string, change func(*fixture)) string {
		peer.Configure(func(o *sandbox.HubOptions) { o.OwnerID = owner })
		f := prepare(t, sandbox.HubOptions{APIKey: peer.APIKey(), OwnerID: owner})
		f.settings.URL, f.settings.APIURL = peer.URL(), peer.APIURL()
		change(f)
		defer f.run()()
		must(f.Await(f.ctx))(t)
		return f.Identity()
	}
	usual := identity("me", func(*fixture) {})
	for what, c := range map[string]struct {
		same   bool
		owner  string
		change func(*fixture)
	}{
		"the name in capitals": {true, "me", func(f *fixture) { f.settings.AgentName = "MY-AGENT" }},
		"another visibility":   {true, "me", func(f *fixture) { f.settings.Visibility = "public" }},
		"another name":         {false, "me", func(f *fixture) { f.settings.AgentName = "other" }},
		"another owner":        {false, "pat", func(*fixture) {}},
		"another hub":          {false, "me", func(f *fixture) { f.settings.URL, f.settings.APIURL = f.peer.URL(), f.peer.APIURL() }},
	} {
		equal(t, what+" keeps the identity", identity(c.owner, c.change) == usual, c.same)
	}
}

func TestNothingIsSentWhileTheLinkIsDown(t *testing.T) {
	t.Parallel()
	f := prepare(t, sandbox.HubOptions{})
	receipt := f.Deliver(f.ctx, task.Attempt{})
	equal(t, "the receipt", receipt, task.Receipt{Delivery: task.Pending, Err: link.ErrDown})
	equal(t, "the check of the link", f.CheckLink(f.ctx), link.ErrDown)
	f.Follow(task.Task{}).Text("lost")
	_, err := f.Search(context.Background(), "weather", 0)
	equal[error](t, "a search", err, errUnavailable)
	equal[error](t, "the check of a delegation", f.CheckDelegation(&task.Task{}), errUnavailable)
	equal(t, "a delegation", f.delegate(f.ctx).wait(), task.Failure(errUnavailable))
	equal(t, "requests", f.peer.Requests.Len(), 0)
}
