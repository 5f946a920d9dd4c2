package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// stableAfter is how long a link is up before it is cut, so that no subject takes it for flapping.
const stableAfter = 10*time.Second + 200*time.Millisecond

// start times a first start, which creates the state, and a second on that state.
func (b *bench) start(ctx context.Context) error {
	first, later := map[string][]time.Duration{}, map[string][]time.Duration{}
	for range samples(b, 11) {
		for _, s := range b.subjects {
			in, err := b.prepare(ctx, s)
			if err != nil {
				return err
			}
			for _, times := range []map[string][]time.Duration{first, later} {
				took, err := in.launch()
				if err != nil {
					in.discard()
					return fmt.Errorf("%s: %w", s.name, err)
				}
				times[s.name] = append(times[s.name], took)
				in.kill()
				in.Hub.Cut()
			}
			in.discard()
		}
	}
	var rows [][]string
	for _, s := range b.subjects {
		rows = append(rows, append(timesRow(s.name, later), duration(median(first[s.name]))))
	}
	printTable("Start to registered", "From starting the command until the hub has accepted the agent.", append(timesHeader(), "First start, median"), rows)
	goalAgainst(b, "Start to registered: 5x sooner than the baseline", 5, median(later[sideclaw]), median(later[baseline]), duration)
	return nil
}

// reconnect starts several of each subject, so that one wait serves every sample.
func (b *bench) reconnect(ctx context.Context) error {
	var instances []*instance
	for range samples(b, 7) {
		for _, s := range b.subjects {
			in, err := b.prepare(ctx, s)
			if err != nil {
				return err
			}
			defer in.discard()
			if err := in.launchReady(); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			instances = append(instances, in)
		}
	}
	pause(ctx, stableAfter)
	times := map[string][]time.Duration{}
	for _, in := range instances {
		began := time.Now()
		in.Hub.Cut()
		if err := in.await("register again", func(ctx context.Context) error { return in.Hub.WaitRegistered(ctx, "") }); err != nil {
			return fmt.Errorf("%s: %w", in.name, err)
		}
		times[in.name] = append(times[in.name], time.Since(began))
	}
	var rows [][]string
	for _, s := range b.subjects {
		rows = append(rows, timesRow(s.name, times))
	}
	printTable("Registered again after a cut", "The hub drops a socket that has been up for 10 s.", timesHeader(), rows)
	goalAgainst(b, "Registered again after a cut: 5x sooner than the baseline", 5, median(times[sideclaw]), median(times[baseline]), duration)
	return nil
}

func timesHeader() []string { return []string{"Program", "Median", "Ratio", "Range", "Samples"} }

func timesRow(name string, all map[string][]time.Duration) []string {
	times := all[name]
	return []string{
		name, duration(median(times)), ratio(median(times), median(all[sideclaw])),
		duration(slices.Min(times)) + " to " + duration(slices.Max(times)), fmt.Sprint(len(times)),
	}
}
