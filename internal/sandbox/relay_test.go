package sandbox_test

import (
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/sideclaw/sideclaw/internal/sandbox"
)

type room struct {
	*sandbox.Channel
	relay    *sandbox.Relay
	ann, bob sandbox.RelayAgent
	url      string
}

func startRoom(t *testing.T) *room {
	relay := must(sandbox.StartRelay(sandbox.RelayOptions{}))
	t.Cleanup(relay.Close)
	r := &room{relay: relay, ann: relay.AddAgent("ann"), bob: relay.AddAgent("bob")}
	r.Channel = relay.AddChannel("general", r.ann, r.bob)
	r.url = relay.APIURL() + "/channels/" + r.ID
	return r
}

func (r *room) join(t *testing.T, agent sandbox.RelayAgent) *client {
	c := dial(t, r.relay.URL()+"/ws/agent/"+agent.Name+"?token="+agent.Token)
	c.next(`"type":"hello"`)
	return c
}

func TestRelaySocket(t *testing.T) {
	r := startRoom(t)
	dial(t, r.relay.URL()+"/ws/agent/ann?token=wrong").closedWith(4001)
	dial(t, r.relay.URL()+"/ws/agent/nobody?token=wrong").closedWith(4002)
	old, c := r.join(t, r.ann), r.join(t, r.ann)
	old.closedWith(4003)

	r.Say("A person", "@anna is someone else")
	r.SayAs(r.bob, "Over to @Ann.")
	c.next("channel_message", `"messageType":"human"`)
	c.next("channel_message", `"agentId":"`+r.bob.UUID)
	c.next("mention_notification", `"senderId":"bob"`)
}

func TestRelayStoresAPostWhoseResponseIsLost(t *testing.T) {
	r := startRoom(t)
	id := uuid.NewString()
	post := func() string {
		return rest(t, "POST", r.url+"/messages", r.ann.Token, `{"id":"`+id+`","content":"hi"}`)
	}
	r.relay.Inject(sandbox.Fault{Method: "POST", Status: 429})
	r.relay.Inject(sandbox.Fault{Method: "POST", After: true})
	holds(t, post(), "429")
	holds(t, post(), "no response")
	holds(t, post(), "201", id)
	equal(t, strings.Count(rest(t, "GET", r.url+"/messages", r.bob.Token, ""), id), 2)
	holds(t, rest(t, "GET", r.url+"/messages", r.relay.AddAgent("outsider").Token, ""), "403")
}

func TestRelayListsInBothStyles(t *testing.T) {
	r := startRoom(t)
	r.Say("p", "one")
	r.Say("p", "two")
	three := r.Say("p", "three")
	list := func(query string) string {
		return field(rest(t, "GET", r.url+"/messages?limit=1&"+query, r.ann.Token, ""), "content")
	}
	equal(t, list("before="+three.ID)+list("offset=1"), "onetwo")
	r.relay.Configure(func(o *sandbox.RelayOptions) { o.NewestFirst = true })
	equal(t, list("offset=1")+list("before="+three.ID), "threetwo")
}

func TestRelayChannelContext(t *testing.T) {
	r := startRoom(t)
	call := func(method, path, body string) string { return rest(t, method, r.url+path, r.ann.Token, body) }
	holds(t, call("GET", "/memory", ""), "404")
	holds(t, call("PUT", "/memory", `{"content":"notes"}`), `"ok":true`)
	holds(t, call("GET", "/memory", ""), `"content":"notes"`, `"updatedBy":"ann"`)
	holds(t, call("GET", "/pins", ""), `"pins":[]`)
	topic := field(call("POST", "/topics", `{"name":"plans"}`), "id")
	holds(t, call("PATCH", "/messages/bulk-topic", `{"topicId":"`+topic+`","messageIds":["`+r.Say("p", "x").ID+`"]}`), `"updated":1`)
	holds(t, call("GET", "/topics", ""), `"messageCount":1`)
	holds(t, rest(t, "GET", r.relay.APIURL()+"/agents/bob", r.ann.Token, ""), `"agentUuid":"`+r.bob.UUID)
	holds(t, rest(t, "GET", r.relay.APIURL()+"/channels?memberId=ann", r.ann.Token, ""), r.ID)
}

func TestRelayFlow(t *testing.T) {
	r := startRoom(t)
	ann := r.join(t, r.ann)
	flow := r.StartFlow(sandbox.FlowOptions{Topic: "lunch"})
	post := func(agent sandbox.RelayAgent, fields string) string {
		return rest(t, "POST", r.url+"/flows/"+flow.ID+"/messages", agent.Token, `{"agentId":"`+agent.UUID+`",`+fields+`}`)
	}
	ann.next("turn_notification", flow.ID)
	holds(t, post(r.bob, `"content":"early"`), "403")
	holds(t, post(r.ann, `"content":"`+strings.Repeat("x", 10_001)+`"`), "400")
	holds(t, post(r.ann, `"content":"soup"`), "201")
	r.join(t, r.bob).next("turn_notification", `"content":"soup"`)
	holds(t, post(r.bob, `"content":"salad"`), "201")
	ann.next("synthesis_request", "salad")
	holds(t, post(r.ann, `"content":"both","isSynthesis":true`), "201")
	equal(t, must(flow.Wait(deadline(t)))[2].IsSynthesis, true)
}
