package integration_test

import (
	"fmt"
	"testing"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

func TestAnUnreadableSenderGetsTheGuestAndANewConversation(t *testing.T) {
	t.Parallel()
	r := rig.New(t, stage.Options{Hub: sandbox.HubOptions{OwnerID: "me"}})
	r.Env["SOCIETY_AI_TRUSTED_USERS"] = "friend"
	r.Start().WaitConnected()
	for i, c := range []struct{ metadata, agent string }{
		{`"user_id":"friend","frame":null,"sender_access":null`, "main"},
		{`"user_id":"me","frame":{"from":{"kind":"owner"}}`, "main"},
		{`"user_id":"pat"`, "guest"},
		{`"user_id":"pat","frame":{"from":"agent:bot"}`, "guest"},
		{`"user_id":"friend","sender_access":"group"`, "guest"},
		{`"user_id":"friend","frame":{"from":"agent:bot"}`, "guest"},
		{`"user_id":"friend","from_supervisor":{"name":"boss"}`, "guest"},
		{`"user_id":"me","frame":{"from":{"kind":"owner"}},"sender_access":{"kind":"group"}`, "guest"},
		{`"user_id":{"String":"me"},"frame":{"from":{"kind":"owner"}}`, "guest"},
	} {
		r.Hub.SendRaw(`{"method":"task.execute","params":{"id":"t","sessionId":"s","message":{"parts":["hi"]},` +
			`"metadata":{` + c.metadata + `}}}`)
		equal(t, "the answer to "+c.metadata, r.Completion("t", i+1).Text, "re: hi")
		equal(t, "the agent for "+c.metadata, run(r, i+1).AgentID, c.agent)
		equal(t, "earlier turns for "+c.metadata, len(run(r, i+1).Earlier), 0)
	}
	contains(t, "the log", r.Log(), `"field":"sender_access"`)
}

func agentTask(userID, name, ownerName string) sandbox.Task {
	from := sandbox.Sender{Kind: "agent", Name: name, OwnerName: ownerName, Permission: "chat"}
	return sandbox.Task{SessionID: "s", UserID: userID, Frame: &sandbox.Frame{From: from}, Text: "hi"}
}

func groupTask(userID, groupID string) sandbox.Task {
	from := sandbox.Sender{Kind: "group", ID: groupID, Name: "Team"}
	return sandbox.Task{
		SessionID: "s", UserID: userID, Text: "hi",
		Frame:        &sandbox.Frame{Session: "group:" + groupID, From: from},
		SenderAccess: &sandbox.SenderAccess{Kind: "user", Permission: "chat"},
	}
}

func TestAgentsOfOneUserKeepConversationsOfTheirOwn(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	senders := []sandbox.Task{
		agentTask("pat", "scout", "Pat"), agentTask("pat", "clerk", "Pat"),
		agentTask("", "scout", "Pat"), agentTask("", "scout", "Sam"),
		groupTask("pat", "g1"), groupTask("pat", "g2"),
		{SessionID: "s", UserID: "pat", Text: "hi"},
		{SessionID: "s", UserID: "pat", FromSupervisor: "boss", Text: "hi"},
	}
	for i, sender := range senders {
		r.Ask(sender)
		equal(t, fmt.Sprint("earlier turns of sender ", i), len(run(r, i+1).Earlier), 0)
	}
	for i, sender := range senders {
		r.Ask(sender)
		equal(t, fmt.Sprint("the session of sender ", i), run(r, len(senders)+i+1).SessionKey, run(r, i+1).SessionKey)
	}
}

func TestARenamedAgentStaysAtItsDailyLimit(t *testing.T) {
	t.Parallel()
	for _, userID := range []string{"pat", ""} {
		r := rig.New(t, stage.Options{})
		r.Env["SIDECLAW_GUEST_TURNS_PER_DAY"] = "4"
		r.Start().WaitConnected()
		for i, want := range []string{"completed", "completed", "failed"} {
			equal(t, fmt.Sprint("turn ", i), r.Ask(agentTask(userID, fmt.Sprint("name-", i), "")).State, want)
		}
		equal(t, "another user's turn", r.Ask(agentTask("sam", "scout", "")).State, "completed")
	}
}

func TestAnotherChannelsMessageEarnsNoTrust(t *testing.T) {
	t.Parallel()
	r := rig.New(t, stage.Options{})
	r.Env["ARP_TRUSTED_CHANNELS"] = r.Channel.ID
	r.Start().WaitConnected()
	for _, form := range []string{
		`"channelId":%q,"message":{"channelId":"public",`,
		`"channelId":["public"],"message":{"channelId":%q,`,
		`"channelId":"public","channelId":%q,"message":{`,
	} {
		r.Relay.SendRaw(`{"type":"channel_message",` + fmt.Sprintf(form, r.Channel.ID) + `"content":"` + at + `intruder"}}`)
	}
	settle(r)
	equal(t, "runs", r.Gateway.Runs.Len(), 1)
	equal(t, "the channel's own agent", run(r, 1).AgentID, "main")
	lacks(t, "its prompt", run(r, 1).Message, "intruder")
}

func TestAnAgentWithoutAnIDDoesNotPassForAPerson(t *testing.T) {
	t.Parallel()
	for _, flat := range []bool{false, true} {
		t.Run(fmt.Sprint("flat frames ", flat), func(t *testing.T) {
			t.Parallel()
			r := rig.Running(t, stage.Options{Relay: sandbox.RelayOptions{FlatMessages: flat}})
			// mention posts, and returns why the turn failed, if it did.
			mention := func(messageType string, n int) string {
				content := fmt.Sprint(at, messageType, n)
				r.Channel.Post(sandbox.Message{AgentName: "kim", MessageType: messageType, Content: content})
				return r.WaitTask("over", func(t *pb.Task) bool {
					return t.Text == content && (t.Delivery == "delivered" || t.Reason != "")
				}).Reason
			}
			for n := 0; mention("agent", n) != "LOOP_LIMIT"; n++ {
				if n > 12 {
					t.Fatal("the loop goes on")
				}
			}
			r.WaitProblem("relay_loop_limit")
			for n := range 15 {
				equal(t, "why a person's turn failed", mention("human", n), "")
			}
			equal(t, "problems", len(r.Status().Problems), 0)
		})
	}
}
