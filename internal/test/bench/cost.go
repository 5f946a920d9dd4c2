package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sideclaw/sideclaw/internal/sandbox"
)

const (
	conversations = 64
	// loneGap lets the last task's writes end, so that the next is really alone.
	loneGap = 5 * time.Millisecond
	// linearSlack is how much the CPU per byte may grow from the middle size to the largest.
	linearSlack = 1.5
)

func (b *bench) search(ctx context.Context) error {
	type way struct {
		name string
		door door
	}
	var ways []way
	cpu, rates := map[way][]time.Duration{}, map[way][]float64{}
	for _, s := range b.subjects {
		for _, d := range s.doors() {
			if d != rest && d != grpcDoor && d != unixSocket {
				continue
			}
			w := way{s.name, d}
			ways = append(ways, w)
			if err := b.with(ctx, s, func(in *instance) error {
				// Node needs several seconds of calls to reach its speed.
				callers, err := in.warm(searchCall(small), d, busyCallers, samples(b, 7*time.Second))
				for round := 0; round < 3 && err == nil; round++ {
					r := in.drive(callers, samples(b, time.Second), callLimit)
					cpu[w], rates[w], err = append(cpu[w], r.cpuPerCall()), append(rates[w], r.rate()), r.err()
				}
				return err
			}); err != nil {
				return err
			}
		}
	}
	var rows [][]string
	for _, w := range ways {
		rows = append(rows, []string{w.name, string(w.door), duration(median(cpu[w])), ratio(median(cpu[w]), median(cpu[ways[0]])), figure(median(rates[w]))})
	}
	printTable("CPU per search of 10 agents", "32 callers, after a warm-up; the median of three rounds.",
		[]string{"Program", "Interface", "CPU per search", "Ratio", "Searches/s"}, rows)
	for _, d := range []door{rest, grpcDoor} {
		own := median(cpu[way{sideclaw, d}])
		goalAgainst(b, fmt.Sprintf("CPU per search by %s: half the official client's", d), 2, own, median(cpu[way{official, unixSocket}]), duration)
		name := fmt.Sprintf("CPU per search by %s: at most 3x the baseline's", d)
		goalAgainst(b, name, 1.0/3, own, median(cpu[way{baseline, rest}]), duration)
	}
	return nil
}

// taskTakers leaves out the official client, which hands tasks to Claude Code rather than to a gateway.
func (b *bench) taskTakers() []subject {
	return slices.DeleteFunc(slices.Clone(b.subjects), subject.usesSocket)
}

func (b *bench) throughput(ctx context.Context) error {
	var rows [][]string
	for _, senders := range []string{"the owner", "64 guests"} {
		var own float64
		for _, s := range b.taskTakers() {
			if err := b.with(ctx, s, func(in *instance) error {
				r, err := in.measure(hubTask(small, senders == "the owner"), hubSocket, conversations, samples(b, 2*time.Second))
				if err != nil {
					return err
				}
				if s.name == sideclaw {
					own = r.rate()
					b.goal("2,000 tasks a second over 64 conversations of "+senders, figure(own)+"/s", own >= 2000)
				}
				rows = append(rows, []string{
					s.name, senders, figure(r.rate()), ratio(r.rate(), own), duration(median(r.times)), duration(percentile(r.times, 99)), duration(r.cpuPerCall()),
				})
				return nil
			}); err != nil {
				return err
			}
		}
	}
	printTable("Tasks over 64 conversations", "Hub tasks of 100 B on the instant gateway. sideclaw syncs each task and each answer to disk, and checks each guest's tool policy.",
		[]string{"Program", "Senders", "Tasks/s", "Ratio", "p50", "p99", "CPU per task"}, rows)
	return nil
}

func (b *bench) lone(ctx context.Context) error {
	var rows [][]string
	var own time.Duration
	for _, s := range b.taskTakers() {
		if err := b.with(ctx, s, func(in *instance) error {
			task, err := hubTask(small, true)(in, hubSocket)
			if err != nil {
				return err
			}
			if err := in.drive([]caller{task}, samples(b, 500*time.Millisecond), probeLimit).err(); err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(ctx, callLimit)
			defer cancel()
			times := make([]time.Duration, samples(b, 600))
			for i := range times {
				pause(ctx, loneGap)
				sent := time.Now()
				if err := task(ctx); err != nil {
					return err
				}
				times[i] = time.Since(sent)
			}
			p99 := percentile(times, 99)
			if s.name == sideclaw {
				own = p99
				b.goal("Under 5 ms added to a lone task at p99", duration(p99), p99 < 5*time.Millisecond)
			}
			rows = append(rows, []string{s.name, duration(median(times)), duration(p99), ratio(p99, own), fmt.Sprint(len(times))})
			return nil
		}); err != nil {
			return err
		}
	}
	printTable("Time added to a lone task", "From the hub's send to its receipt of the answer, on the instant gateway. The sandbox's own time is in it, so this is an upper bound.",
		[]string{"Program", "p50", "p99", "p99 ratio", "Samples"}, rows)
	return nil
}

// linear compares the CPU per byte at growing sizes. A cost that grew with the square would multiply it by the step.
func (b *bench) linear(ctx context.Context) error {
	task, instant := func(size int) workload { return hubTask(size, true) }, func(int) int { return 0 }
	payloads := []int{medium, 100_000, large}
	var rows [][]string
	for _, series := range []struct {
		name     string
		door     door
		sizes    []int
		workload func(int) workload
		pieces   func(size int) int
	}{
		{"a delegation by REST", rest, payloads, delegateCall, instant},
		{"a delegation by gRPC", grpcDoor, payloads, delegateCall, instant},
		{"a hub task", hubSocket, payloads, task, instant},
		{"an answer streamed in 40 pieces", hubSocket, []int{2000, 20_000, 200_000}, task, func(int) int { return 40 }},
		{"an answer streamed in pieces of 50 B", hubSocket, []int{4000, 16_000, 64_000}, task, func(size int) int { return size / 50 }},
	} {
		var perKB, before time.Duration
		for _, size := range series.sizes {
			if err := b.with(ctx, b.subjects[0], func(in *instance) error {
				in.Gateway.Configure(func(o *sandbox.GatewayOptions) { o.Script = echo(series.pieces(size)) })
				r, err := in.measure(series.workload(size), series.door, 1, samples(b, 400*time.Millisecond))
				before, perKB = perKB, r.cpuPerCall()*1000/time.Duration(size)
				rows = append(rows, []string{series.name, payloadSize(size), duration(r.cpuPerCall()), duration(perKB), ratio(perKB, before)})
				return err
			}); err != nil {
				return err
			}
		}
		b.goal("Cost linear in the size of "+series.name, ratio(perKB, before)+" the CPU per KB at the last step", float64(perKB) <= linearSlack*float64(before))
	}
	printTable("Cost by size", "sideclaw with one caller. Linear means at most 1.5x the CPU per KB at the last step. "+
		"The gateway repeats the whole text so far with each piece, so with pieces of a fixed size its own output grows with the square.",
		[]string{"Work", "Size", "CPU per call", "CPU per KB", "Against the size before"}, rows)
	return nil
}
