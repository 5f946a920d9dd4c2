package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"
)

const (
	cellTime = 400 * time.Millisecond
	// heldLimit is how much text sideclaw holds before it refuses more.
	heldLimit = 256 << 20
	// argumentLimit is the longest argument that Linux passes to a program.
	argumentLimit = 128 << 10
)

// feature is one table of the matrix.
type feature struct {
	name, note string
	doors      []door
	sizes      []int
	workload   func(size int) workload
	// shared says that the peers have it too.
	shared bool
}

func features() []feature {
	sizes, sizeless := []int{small, medium, large}, []int{0}
	all, noMCP, noCLI := []door{rest, grpcDoor, mcpDoor, cli}, []door{rest, grpcDoor, cli}, []door{rest, grpcDoor, mcpDoor}
	return []feature{
		{"search", "The payload is the query, which sideclaw limits to 64 KiB. Ten agents come back.", append(all, unixSocket), sizes, searchCall, true},
		{"delegate", "The payload goes out and comes back. sideclaw records both on disk.", all, sizes, delegateCall, true},
		{"post", "Each caller has a channel. A relay takes 10,000 bytes a post, so 1 MB is about a hundred posts.", all, sizes, postCall, false},
		{"status", "", noMCP, sizeless, statusCall, true},
		{"get a task", "The task has the payload as its text and as its answer.", noMCP, sizes, getTaskCall, false},
		{"list tasks", "A page of 50.", noMCP, sizeless, listTasksCall, false},
		{"read channel memory", "", noCLI, sizes, readMemoryCall, false},
		{"write channel memory", "", noCLI, sizes, writeMemoryCall, false},
		{
			"hub task", "Each caller has one of the owner's conversations. The instant gateway answers with the payload.",
			[]door{hubSocket}, sizes, func(size int) workload { return hubTask(size, true) }, true,
		},
		{
			"relay turn", "Each caller mentions the agent in an untrusted channel of its own, and waits for the payload to be posted. A real relay takes no mention of 1 MB.",
			[]door{relaySocket}, sizes, relayTurn, true,
		},
	}
}

func (b *bench) matrix(ctx context.Context) error {
	fmt.Printf("\n## The matrix\n\nOnly calls with the right answer count. Each caller waits for its answer, and stops at its first failure. "+
		"CPU is the program's own, plus the command's for the CLI. A peer's ratio is to sideclaw's first interface. "+
		"sideclaw runs with %d turn slots and its daily caps raised. Cells are short, so a peer's JIT is not fully warm.\n", turnSlots)
	var failures []error
	for _, f := range features() {
		var rows [][]string
		for _, size := range f.sizes {
			own := map[int]time.Duration{}
			for _, s := range b.subjects {
				for _, d := range f.doors {
					name := fmt.Sprintf("%s, %s, %s", f.name, d, payloadSize(size))
					if ctx.Err() != nil || !slices.Contains(s.doors(), d) || s.name != sideclaw && !f.shared || !strings.Contains(name, b.rows) {
						continue
					}
					log.Printf("%s: %s", name, s.name)
					failures = append(failures, b.with(ctx, s, func(in *instance) error {
						cells, err := b.cells(in, f, d, size, own)
						for _, cell := range cells {
							rows = append(rows, append([]string{payloadSize(size), s.name, string(d)}, cell...))
						}
						return err
					}))
				}
			}
		}
		printTable("Matrix: "+f.name, f.note,
			[]string{"Payload", "Program", "Interface", "Callers", "Not counted", "Calls/s", "p50", "p99", "CPU per call", "CPU ratio"}, rows)
	}
	return errors.Join(failures...)
}

// cells measures one interface with more and more callers. own keeps sideclaw's CPU per call, by callers.
func (b *bench) cells(in *instance, f feature, d door, size int, own map[int]time.Duration) (rows [][]string, _ error) {
	if d == cli && f.name == "search" && size > argumentLimit {
		return [][]string{{"any", "too long for an argument"}}, nil
	}
	span, w := samples(b, cellTime), f.workload(size)
	for _, count := range []int{1, 32, 512} {
		if b.quick && count > 32 {
			break
		}
		if count*size > heldLimit && !b.overload {
			return append(rows, []string{fmt.Sprint(count), "not run: past the 256 MiB that sideclaw holds"}), nil
		}
		callers, err := in.callers(w, d, count)
		if err != nil {
			return rows, err
		}
		var r result
		switch {
		case count == 1:
			r = in.drive(callers, span/2, probeLimit)
		case d != cli && size < large:
			r = in.drive(callers, span/2, callLimit) // opens the connections, and lets a JIT warm up
		}
		if len(r.failures) == 0 {
			r = in.drive(callers, span, callLimit)
		}
		cpuRatio := none
		if in.name != sideclaw {
			cpuRatio = ratio(r.cpuPerCall(), own[count])
		} else if d == f.doors[0] {
			own[count] = r.cpuPerCall()
		}
		rows = append(rows, []string{
			fmt.Sprint(count), r.trouble(), figure(r.rate()), duration(median(r.times)), duration(percentile(r.times, 99)), duration(r.cpuPerCall()), cpuRatio,
		})
		if in.name == sideclaw && r.failures[errWrong.Error()] > 0 {
			return rows, fmt.Errorf("%s by %s: %w", f.name, d, errWrong)
		}
		if len(r.times) == 0 {
			break // more callers would fare no better
		}
	}
	return rows, nil
}
