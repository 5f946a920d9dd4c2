//go:build e2e && linux

package soak

import (
	"net/http"
	"slices"
	"time"

	"github.com/sideclaw/sideclaw/internal/sandbox"
)

// fault is something that goes wrong until it is healed.
type fault struct {
	name string
	// target is what it strikes. Faults that overlap have different ones.
	target       string
	strike, heal func()
	// before, if set, runs ahead of the round's traffic.
	before func()
	// recovered, if set, waits for its effects to end, once every fault of the round is healed.
	recovered func()
	harm      harm
	// wrapped says that it needs the store that can be spoiled.
	wrapped bool
	// A fault that drains waits for running work, so it cannot strike while that stalls.
	drains, stalls bool
}

// harm is the set of things that a fault may excuse. Most excuse nothing.
type harm int

const (
	// closesHub ends the socket in good order, which loses only frames on their way in.
	closesHub harm = 1 << iota
	// losesPong comes between a completion and the record of its pong.
	losesPong
	// failsWrites has new work refused.
	failsWrites

	seversHub = closesHub | losesPong
)

// strike is a fault that happened.
type strike struct {
	fault
	began, ended time.Time
}

// moment is an instant at which a fault does most harm, and which chance would seldom hit.
type moment int

const (
	completionRead moment = iota // by the hub, which has not sent its pong
	postStored                   // by the relay, which has not responded
	runBegun
	runEnding
	moments
)

const (
	process    = "process"
	disk       = "disk"
	everything = "everything"
)

// pass holds a peer at a moment while a fault that waits for it strikes.
func (s *soak) pass(m moment) {
	select {
	case struck := <-s.traps[m]:
		<-struck
	default:
	}
}

func nothing() {}

func (s *soak) cut(l *link) fault { return s.onLink(l, "cut", l.Cut, nothing) }

func (s *soak) onLink(l *link, name string, strike, heal func()) fault {
	f := fault{name: l.name + " " + name, target: l.name, strike: strike, heal: heal}
	if l == s.hub {
		f.harm = seversHub
	}
	return f
}

// deck has every kind of brief fault.
func (s *soak) deck() []fault {
	kill := s.crash()
	crash := s.onLink(s.gateway, "crash", s.Gateway.Crash, s.Gateway.Restart)
	comeBackAfter := func(forget func()) func() {
		return func() {
			forget()
			s.Gateway.ComeBack()
		}
	}
	spoil := func(name string, spoiled sandbox.Fault) fault {
		spoiled.Path, spoiled.Times = "/messages", 3
		return s.onLink(s.relay, name, func() { s.Relay.Inject(spoiled) }, s.Relay.ClearFaults)
	}
	deck := []fault{
		kill, kill, kill, s.terminate(), crash, crash, s.suspend("short pause", 0), s.abortThenKill(),
		s.spoilDisk(diskFull), s.spoilDisk(diskUnreliable), s.spoilDisk(diskSlow), s.spoilDisk(diskStalled),
		s.onLink(s.gateway, "away past its cache", s.Gateway.GoAway, comeBackAfter(s.Gateway.ExpireCache)),
		s.onLink(s.gateway, "away past its memory of runs", s.Gateway.GoAway, comeBackAfter(s.Gateway.ForgetRuns)),
		spoil("429", sandbox.Fault{Status: http.StatusTooManyRequests, RetryAfter: time.Second}),
		spoil("503 before storing", sandbox.Fault{Method: http.MethodPost, Status: http.StatusServiceUnavailable}),
		spoil("500 after storing", sandbox.Fault{Method: http.MethodPost, Status: http.StatusInternalServerError, After: true}),
		spoil("response lost", sandbox.Fault{Method: http.MethodPost, After: true}),
		spoil("listing 502", sandbox.Fault{Method: http.MethodGet, Status: http.StatusBadGateway}),
	}
	for _, l := range []*link{s.hub, s.relay, s.gateway} {
		deck = append(deck,
			s.cut(l), s.onLink(l, "black hole", l.BlackHole, l.Heal), s.onLink(l, "away", l.peer.GoAway, l.peer.ComeBack),
			s.cancelThenKill(l),
			fault{name: l.name + " slow", target: l.name, strike: func() { l.Slow(30 * time.Millisecond) }, heal: func() { l.Slow(0) }})
	}
	return append(deck, s.settingsFaults()...)
}

// longSilence black-holes every socket until sideclaw has given each up by itself and dialed again.
func (s *soak) longSilence() fault {
	links, dials := []*link{s.hub, s.relay, s.gateway}, map[*link]int{}
	return fault{name: "black holes until noticed", target: everything, harm: seversHub,
		strike: func() {
			for _, l := range links {
				dials[l] = l.peer.Attempts()
				l.BlackHole()
			}
		},
		heal: func() {
			for _, l := range links {
				s.Until("sideclaw notices the silence of the "+l.name, func() bool { return l.peer.Attempts() > dials[l] })
			}
			for _, l := range links {
				l.Heal()
			}
		},
	}
}

// deal returns the faults of each round, in whole decks: one fault and, for a third of them, a second.
func (s *soak) deal(least int) (hands [][]fault) {
	for len(hands) < max(least, 1) {
		deck := s.deck()
		var dealt [][]fault
		for _, first := range deck {
			second := deck[s.random.IntN(len(deck))]
			if s.chance(33) && canOverlap(first, second) {
				dealt = append(dealt, []fault{first, second})
			} else {
				dealt = append(dealt, []fault{first})
			}
			// What was decided and not yet written shows only if the process dies.
			if first.target == disk {
				dealt = append(dealt, []fault{first, s.crash()})
			}
		}
		s.random.Shuffle(len(dealt), func(i, j int) { dealt[i], dealt[j] = dealt[j], dealt[i] })
		hands = append(hands, dealt...)
	}
	return hands
}

func canOverlap(a, b fault) bool {
	stuck := a.drains && b.stalls || a.stalls && b.drains
	return a.target != b.target && a.target != everything && b.target != everything && !stuck
}

// inflict strikes with each fault in turn, then heals them.
func (s *soak) inflict(faults []fault) {
	first := len(s.strikes)
	for _, f := range faults {
		pause(s.Ctx, s.between(20*time.Millisecond, 120*time.Millisecond))
		struck := make(chan struct{})
		// A drain would wait for the peer that is being held.
		if m := moment(s.random.IntN(int(moments) + 1)); m < moments && !f.drains {
			select {
			case s.traps[m] <- struck:
			case <-time.After(200 * time.Millisecond):
			}
		}
		s.strikes = append(s.strikes, strike{fault: f, began: time.Now()})
		func() {
			defer close(struck)
			f.strike()
		}()
	}
	strikes := s.strikes[first:]
	for i, f := range faults {
		pause(s.Ctx, s.between(20*time.Millisecond, 400*time.Millisecond))
		f.heal()
		strikes[i].ended = time.Now()
	}
	for i, f := range faults {
		if f.recovered != nil {
			f.recovered()
			strikes[i].ended = time.Now()
		}
		// A process that ends takes with it all that a bad disk has kept it from writing.
		ends := func(other fault) bool { return other.target == process && other.harm != 0 }
		if f.target == disk && slices.ContainsFunc(faults, ends) {
			strikes[i].harm |= seversHub
		}
	}
}
