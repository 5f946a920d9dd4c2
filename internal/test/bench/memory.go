package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sideclaw/sideclaw/internal/sandbox"
)

const (
	busyCallers        = 32
	waitingDelegations = 5000
	// waitingBatch is fewer new connections than any subject's listen backlog.
	waitingBatch = 250
)

func (b *bench) memory(ctx context.Context) error {
	idle, busy := map[string]memory{}, map[string]memory{}
	var rows [][]string
	for _, s := range b.subjects {
		if err := b.with(ctx, s, func(in *instance) (err error) {
			pause(ctx, samples(b, 5*time.Second))
			idle[s.name] = in.memory()
			busy[s.name] = in.peakMemory(func() {
				_, err = in.warm(searchCall(small), s.doors()[0], busyCallers, samples(b, 5*time.Second))
			})
			return err
		}); err != nil {
			return err
		}
		row := []string{s.name}
		for _, state := range []map[string]memory{idle, busy} {
			row = append(row, megabytes(state[s.name].resident), ratio(state[s.name].resident, state[sideclaw].resident), megabytes(state[s.name].anonymous))
		}
		rows = append(rows, row)
	}
	printTable("Memory", "VmRSS of the process tree: idle with every link up, then the peak while 32 callers search. RssAnon leaves out mapped files, such as the program itself.",
		[]string{"Program", "Idle", "Ratio", "Idle RssAnon", "32 callers", "Ratio", "32 callers RssAnon"}, rows)
	goalAgainst(b, "Idle memory: 2.5x less than the baseline", 2.5, idle[sideclaw].resident, idle[baseline].resident, megabytes)
	goalAgainst(b, "Memory under 32 callers: 3x less than the baseline", 3, busy[sideclaw].resident, busy[baseline].resident, megabytes)
	return nil
}

func (in *instance) peakMemory(work func()) (peak memory) {
	working, done := context.WithCancel(context.Background())
	go func() {
		defer done()
		work()
	}()
	for more := true; more; {
		more = pause(working, 100*time.Millisecond)
		now := in.memory()
		peak = memory{max(peak.resident, now.resident), max(peak.anonymous, now.anonymous)}
	}
	return peak
}

func (b *bench) waiting(ctx context.Context) error {
	var rows [][]string
	var first uint64
	for _, s := range b.subjects {
		for _, d := range s.doors() {
			if d != rest && d != grpcDoor {
				continue
			}
			if err := b.with(ctx, s, func(in *instance) error {
				held, err := in.holdDelegations(d)
				if err != nil {
					return err
				}
				if first == 0 {
					first = held.resident
				}
				rows = append(rows, []string{s.name, string(d), megabytes(held.resident), ratio(held.resident, first), megabytes(held.anonymous)})
				if s.name == sideclaw {
					b.goal(fmt.Sprintf("5,000 waiting delegations by %s: within 150 MB", d), megabytes(held.resident), held.resident <= 150e6)
				}
				return nil
			}); err != nil {
				return err
			}
		}
	}
	printTable("5,000 waiting delegations", "Every caller waits, on a connection of its own by REST, while the hub withholds the results. Then each gets the right one.",
		[]string{"Program", "Interface", "VmRSS", "Ratio", "RssAnon"}, rows)
	return nil
}

// holdDelegations returns the memory in use while the hub has every delegation and has answered none.
func (in *instance) holdDelegations(d door) (held memory, _ error) {
	release := make(chan struct{})
	in.Hub.Configure(func(o *sandbox.HubOptions) {
		o.Delegate = func(d sandbox.Delegation) sandbox.DelegationOutcome {
			return sandbox.DelegationOutcome{Text: d.Message, Hold: release}
		}
	})
	callers, err := in.callers(delegateCall(small), d, waitingDelegations)
	if err != nil {
		return held, err
	}
	ctx, fail := context.WithCancelCause(in.ctx)
	defer fail(nil)
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	ended, sent := make(chan struct{}, len(callers)), 0
	for batch := range slices.Chunk(callers, waitingBatch) {
		for _, call := range batch {
			go func() {
				if err := call(ctx); err != nil {
					fail(err)
				}
				ended <- struct{}{}
			}()
		}
		for sent += len(batch); in.Hub.Delegations.Len() < sent && ctx.Err() == nil; {
			pause(ctx, 5*time.Millisecond)
		}
	}
	held = in.peakMemory(func() { pause(ctx, time.Second) })
	close(release)
	for range callers {
		<-ended
	}
	return held, context.Cause(ctx)
}
