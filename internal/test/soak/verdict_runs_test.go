//go:build e2e && linux

package soak

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/sideclaw/sideclaw/internal/sandbox"
)

// handshake is the first request on a socket to the gateway.
const handshake = "connect"

// judgeRuns checks that the model ran once for each turn, in order, as the right agent, in its conversation's session.
func (s *soak) judgeRuns(turns []acceptedTurn) {
	place := map[string]int{}
	for i, t := range turns {
		place[t.name] = i
	}
	started, latest := map[string]*sandbox.Run{}, map[string]int{}
	sessions, threads := map[string]string{}, map[string]string{}
	for _, run := range s.Gateway.Runs.All() {
		name, when := turnOf(run.Message), run.StartedAt.Format(clock)
		at, accepted := place[name]
		if !accepted {
			s.breach("run of a turn that was not accepted", "%s at %s", name, when)
			continue
		}
		t, first := turns[at], started[name]
		switch {
		case t.stored.Reason == "JOURNAL_FAILED":
			s.breach("run of a turn that was refused", "%s at %s", name, when)
		case first == nil:
			started[name] = run
		case run.Resumes == first.ID:
			s.tally["runs that the gateway resumed"]++
		default:
			s.breach("run twice", "%s as %s at %s and as %s at %s", name, first.ID, first.StartedAt.Format(clock), run.ID, when)
		}

		conversation := t.conversation
		if t.sender == trusted && t.stored.Kind == "hub_task" {
			conversation += " " + t.stored.Conversation // what they send as a stranger is a conversation apart
		}
		// The next turn does not wait for an abort that the gateway has yet to get.
		if before := latest[conversation]; before > at && t.stored.State == "completed" {
			s.breach("run out of order", "%s at %s, after %s", name, when, turns[before].name)
		}
		latest[conversation] = max(latest[conversation], at)

		thread := run.AgentID + " " + conversation
		if sessions[thread] == "" && threads[run.SessionKey] == "" {
			sessions[thread], threads[run.SessionKey] = run.SessionKey, thread
		}
		if sessions[thread] != run.SessionKey || !s.mayRunOn(t, run.AgentID) {
			s.breach("wrong session or agent", "%s ran in %s at %s: %v", name, run.SessionKey, when, t.stored)
		}
		if t.sender == trusted && run.AgentID == guestAgent {
			s.tally["runs on the guest while trust was revoked"]++
		}
	}
	for _, t := range turns {
		if started[t.name] == nil && t.stored.State == "completed" {
			s.breach("never run", "%s", t.name)
		}
	}
}

// mayRunOn reports whether an agent is the one that the settings gave a turn when it was first started.
func (s *soak) mayRunOn(t acceptedTurn, agent string) bool {
	created, started := t.stored.CreateTime.AsTime(), t.stored.StartTime.AsTime()
	atStart := s.livesBetween(started, started)
	if len(atStart) == 0 {
		return false
	}
	revoked := atStart[0].revoked || s.livesBetween(created, created)[0].revoked
	if t.sender == stranger || t.sender == trusted && revoked {
		return agent == guestAgent
	}
	return agent == atStart[0].agent
}

// judgeRequests checks what each process asked the gateway to run. A run's own start would not do,
// since the gateway may queue or resume what an earlier process had every right to send.
func (s *soak) judgeRequests(turns []acceptedTurn) {
	senders, canceled := map[string]sender{}, map[string]time.Time{}
	for _, t := range turns {
		senders[t.name] = t.sender
	}
	for _, c := range slices.Backward(s.cancellations.All()) {
		if c.acknowledged.GetState() == "canceled" {
			canceled[c.name] = c.at
		}
	}
	calls, agents := s.Gateway.Calls.All(), map[string]string{}
	for _, l := range slices.Backward(s.lives) {
		own := calls[l.firstCall:]
		calls = calls[:l.firstCall]
		// What comes before its handshake was still on the way from the process before.
		connect := slices.IndexFunc(own, func(call sandbox.GatewayCall) bool { return call.Method == handshake })
		if connect < 0 {
			continue
		}
		for _, call := range own[connect:] {
			if call.Method != "agent" {
				continue
			}
			var request struct{ AgentID, Message string }
			s.check(json.Unmarshal(call.Params, &request))
			name, began := turnOf(request.Message), l.began.Format(clock)
			untrusted := senders[name] == stranger || senders[name] == trusted && l.revoked
			if untrusted && request.AgentID != guestAgent {
				s.breach("the owner's agent for a sender who is not trusted", "%s, by the process of %s", name, began)
			}
			if other := agents[name]; other != "" && other != request.AgentID {
				s.breach("sent to two agents", "%s to %s by the process of %s, and later to %s",
					name, request.AgentID, began, other)
			}
			agents[name] = request.AgentID
			if at, found := canceled[name]; found && at.Before(l.began) {
				s.breach("canceled and run after a restart", "%s, by the process of %s", name, began)
			}
		}
	}
}
