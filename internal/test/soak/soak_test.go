//go:build e2e && linux

// Package soak drives the built binary over both networks through seeded faults,
// and judges it by what the peers saw. The default form takes about a minute; docs/testing.md has the full one.
//
// A seed fixes the traffic, the faults and the relay's dialect, but not how they interleave.
package soak

import (
	"context"
	"flag"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/netproxy"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

var (
	seed       = flag.Uint64("seed", 1, "fixes the traffic and the faults")
	taskCount  = flag.Int("tasks", 1600, "least number of tasks sent among the faults")
	faultCount = flag.Int("faults", 0, "least number of rounds of brief faults; each kind strikes at least once")
	longCount  = flag.Int("long", 2, "number of faults that last half a minute")
	logFolder  = flag.String("logs", "", "folder to save sideclaw's whole logs in, at debug level")
)

const (
	// patience bounds each wait. No passing run comes near it.
	patience = 3 * time.Minute
	// maxBacklog keeps the faults among running tasks rather than behind a long queue.
	maxBacklog = 50
	// trafficSpan spreads a round's tasks out, so that some come before its faults and some during them.
	trafficSpan = 400 * time.Millisecond
)

// soak is one run. Only the test's goroutine uses the rig and the random source.
type soak struct {
	*rig.Rig
	random *rand.Rand
	// ctx ends with the run; the rig's ends with the present wait.
	ctx                 context.Context
	hub, relay, gateway *link
	partner             sandbox.RelayAgent
	channels            []*sandbox.Channel
	elsewhere, renamed  identity
	ignoresClientIDs    bool
	traps               [moments]chan chan struct{}

	daemon   *daemon
	log      logWriter
	settings settings
	disk     diskState
	// wrapNext has the next start use the store that can be spoiled.
	wrapNext bool

	api       atomic.Pointer[grpc.ClientConn]
	holdsRuns atomic.Bool
	// diskChanges is odd from when writes begin to fail until sideclaw has recovered.
	diskChanges atomic.Int64
	// callers are the API callers and flow partners, which outlive their round.
	callers sync.WaitGroup

	record
}

// link is a peer and the proxy through which sideclaw reaches it.
type link struct {
	name string
	*netproxy.Proxy
	peer *sandbox.Endpoint
}

// TestSoak gives the long faults a sideclaw of their own, since they mostly wait.
func TestSoak(t *testing.T) {
	t.Run("brief", func(t *testing.T) {
		t.Parallel()
		s := newSoak(t)
		idle := s.idleGoroutines()
		hands := s.deal(*faultCount)
		for _, hand := range hands {
			s.round((*taskCount+len(hands)-1)/len(hands), hand...)
		}
		s.settle()
		s.checkLeaks(idle)
		s.judge()
		s.stop()
	})
	t.Run("long", func(t *testing.T) {
		t.Parallel()
		s := newSoak(t)
		for i := range *longCount {
			s.round(100, []fault{s.longSilence(), s.suspend("long pause", longPause)}[i%2])
			// These keep a silence from excusing what a pause next to it has lost.
			for range settledAfter {
				s.syncHub()
			}
		}
		s.settle()
		s.judge()
		s.stop()
	})
}

// newSoak returns a run whose sideclaw is connected.
func newSoak(t *testing.T) *soak {
	s := &soak{
		random: rand.New(rand.NewPCG(*seed, 0)), settings: settings{agent: firstAgent},
		record: record{tally: map[string]int{}},
	}
	for i := range s.traps {
		s.traps[i] = make(chan chan struct{})
	}
	dialect := sandbox.RelayOptions{
		Mentions: sandbox.MentionStyle(s.random.IntN(4)), NoticeHasID: s.chance(50), EchoOwnPosts: s.chance(50),
		IgnoreClientIDs: s.chance(50), NewestFirst: s.chance(50), BroadcastFlowPosts: s.chance(50), Discard: true,
	}
	t.Logf("seed %d, relay %+v", *seed, dialect)
	s.ignoresClientIDs = dialect.IgnoreClientIDs
	dialect.OnMessage = func(sandbox.Message) { s.pass(postStored) }
	s.Rig = rig.New(t, stage.Options{
		Hub:   sandbox.HubOptions{OnTaskEvent: s.onTaskEvent, Delegate: delegate},
		Relay: dialect,
		// Fewer slots than sideclaw has, so that some runs wait in the gateway's queue.
		Gateway: sandbox.GatewayOptions{Script: s.model, MaxConcurrent: 6, ResumeDelay: 100 * time.Millisecond},
	})
	var cancel context.CancelFunc
	s.ctx, cancel = context.WithCancel(t.Context())
	t.Cleanup(func() {
		cancel()
		if s.daemon != nil {
			_ = s.daemon.Kill()
		}
		s.callers.Wait()
		s.saveLog()
	})

	s.hub = s.proxy("hub", &s.Hub.Endpoint)
	s.relay = s.proxy("relay", &s.Relay.Endpoint)
	s.gateway = s.proxy("gateway", &s.Gateway.Endpoint)
	s.Env["SIDECLAW_CONCURRENT_TURNS"] = "8"
	s.Env["SIDECLAW_GUEST_TURNS_PER_DAY"], s.Env["SIDECLAW_DELEGATIONS_PER_DAY"] = "1000000", "1000000"
	if *logFolder != "" {
		s.Env["SIDECLAW_LOG_LEVEL"] = "debug"
	}
	s.Gateway.SetAgent(sandbox.GatewayAgent{ID: secondAgent, Workspace: "/sandbox/workspace-second"})
	s.addIdentities()
	s.partner = s.Relay.AddAgent("partner")
	for _, name := range []string{"red", "green", "blue", "grey"} {
		// The other name is a member too, so the relay would take an answer that was posted under it.
		s.channels = append(s.channels, s.Relay.AddChannel(name, s.Agent, s.partner, s.renamed.agent))
	}
	s.start()
	s.WaitConnected()
	return s
}

func (s *soak) saveLog() {
	log := s.log.bytes()
	if *logFolder != "" {
		s.check(os.WriteFile(filepath.Join(*logFolder, path.Base(s.T.Name())+".log"), log, 0o600))
	} else if s.T.Failed() {
		s.T.Logf("the end of sideclaw's log:\n%s", log[max(0, len(log)-16<<10):])
	}
}

// proxy puts a proxy between sideclaw and a peer.
func (s *soak) proxy(name string, peer *sandbox.Endpoint) *link {
	proxy := rig.Must(netproxy.StartProxy(peer.Addr()))(s.T)
	s.T.Cleanup(proxy.Close)
	for variable, value := range s.Env {
		s.Env[variable] = strings.Replace(value, peer.Addr(), proxy.Addr(), 1)
	}
	return &link{name, proxy, peer}
}

func (s *soak) renewPatience() {
	var cancel context.CancelFunc
	s.Ctx, cancel = context.WithTimeout(s.ctx, patience)
	s.T.Cleanup(cancel)
}

// round sends some tasks, and strikes with the faults, together, while they are under way.
func (s *soak) round(tasks int, faults ...fault) {
	s.renewPatience()
	s.wrapNext = slices.ContainsFunc(faults, func(f fault) bool { return f.wrapped })
	if s.wrapNext && !s.daemon.wrapped {
		s.inflict([]fault{s.terminate()})
		s.WaitConnected()
	}
	for _, f := range faults {
		if f.before != nil {
			f.before()
		}
	}
	var feeders sync.WaitGroup
	defer feeders.Wait()
	ctx := s.Ctx
	for _, steps := range s.plan(tasks) {
		feeders.Go(func() {
			for _, step := range steps {
				step(ctx)
				pause(ctx, max(5*time.Millisecond, trafficSpan/time.Duration(len(steps))))
			}
		})
	}
	s.inflict(faults)
	s.WaitConnected()
	s.Until("the backlog is short", func() bool {
		work := s.Status().GetWork()
		return work != nil && work.Queued+work.Undelivered < maxBacklog
	})
}

// settle waits until all that was sent has ended. Its limit is not fatal, so that the verdict names what is missing.
func (s *soak) settle() {
	s.renewPatience()
	done := make(chan struct{})
	go func() {
		s.callers.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-s.Ctx.Done():
		s.T.Error("some flows or API calls never ended")
	}
	s.syncHub()
	for s.Ctx.Err() == nil && (!s.mentionsRecorded() || !s.Gateway.Idle()) {
		pause(s.Ctx, 50*time.Millisecond)
	}
	if s.Ctx.Err() != nil {
		s.T.Errorf("not everything was answered; status: %v", s.statusNow())
		s.judge()
		s.T.FailNow()
	}
	s.WaitIdle()
}

// syncHub returns once a new hub turn is answered. The socket then works, and every earlier frame has been read.
func (s *soak) syncHub() {
	for s.Ctx.Err() == nil {
		t := s.newLoneHubTurn("hub")
		s.sendHubTurn(s.Ctx, t)
		// The hub may have sent it into a socket that the last fault had ended.
		for s.Ctx.Err() == nil && s.Hub.Registrations.Len() == t.socketBefore {
			if slices.ContainsFunc(s.Hub.Events(t.task.ID).All(), func(e sandbox.TaskEvent) bool { return e.Complete }) {
				return
			}
			pause(s.Ctx, 5*time.Millisecond)
		}
	}
}

func (s *soak) statusNow() any {
	s.renewPatience()
	return s.Status()
}

func (s *soak) chance(percent int) bool { return s.random.IntN(100) < percent }

func (s *soak) between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.random.Int64N(int64(most-least)))
}

// pause paces traffic and faults. Nothing is asserted about time.
func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
