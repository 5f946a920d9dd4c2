package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sideclaw/sideclaw/internal/text"
)

const (
	// callLimit ends a call that the subject will never answer.
	callLimit = time.Minute
	// probeLimit does so for the first call, which has the subject to itself.
	probeLimit = 5 * time.Second
)

var errWrong = errors.New("wrong answer")

// caller makes one call and checks its answer.
type caller func(context.Context) error

// workload makes callers of one feature.
type workload func(*instance, door) (caller, error)

// result is what came of a load. Only calls with the right answer have a time.
type result struct {
	times        []time.Duration
	failures     map[string]int
	elapsed, cpu time.Duration
	redials      int
}

func (r result) rate() float64 { return float64(len(r.times)) / r.elapsed.Seconds() }

// cpuPerCall charges failed calls' CPU to the successful ones.
func (r result) cpuPerCall() time.Duration {
	if len(r.times) == 0 {
		return 0
	}
	return r.cpu / time.Duration(len(r.times))
}

// trouble words the failures, and is empty if there were none.
func (r result) trouble() string {
	var notes []string
	for _, reason := range slices.Sorted(maps.Keys(r.failures)) {
		notes = append(notes, fmt.Sprintf("%d × %s", r.failures[reason], reason))
	}
	notes = notes[:min(len(notes), 3)]
	if r.redials > 0 {
		notes = append(notes, fmt.Sprintf("%d sockets dialed again", r.redials))
	}
	return strings.Join(notes, "; ")
}

// err is for scenarios in which every call must work.
func (r result) err() error {
	if trouble := r.trouble(); trouble != "" {
		return errors.New(trouble)
	}
	return nil
}

func (in *instance) callers(w workload, d door, count int) (callers []caller, err error) {
	callers = make([]caller, count)
	for i := range callers {
		if callers[i], err = w(in, d); err != nil {
			return nil, err
		}
	}
	return callers, nil
}

// drive has each caller call at least once, and again until the span is over or it has failed.
func (in *instance) drive(callers []caller, span, limit time.Duration) result {
	r := result{failures: map[string]int{}}
	cpu := func() time.Duration { return in.cpu() + time.Duration(in.commandCPU.Load()) }
	cpuBefore, dialsBefore := cpu(), in.dials()
	ctx, cancel := context.WithTimeout(in.ctx, span+limit)
	defer cancel()
	var mu sync.Mutex
	var running sync.WaitGroup
	began := time.Now()
	for _, call := range callers {
		running.Go(func() {
			var times []time.Duration
			var err error
			for again := true; again; again = err == nil && time.Since(began) < span {
				sent := time.Now()
				if err = call(ctx); err == nil {
					times = append(times, time.Since(sent))
				}
			}
			mu.Lock()
			defer mu.Unlock()
			if r.times = append(r.times, times...); err != nil && ctx.Err() != nil {
				r.failures["no answer in "+limit.String()]++
			} else if err != nil {
				r.failures[text.Shorten(err.Error(), 120)]++
			}
		})
	}
	running.Wait()
	r.elapsed = time.Since(began)
	r.cpu, r.redials = cpu()-cpuBefore, in.dials()-dialsBefore
	return r
}

// warm makes callers and runs them for a while, so that connections are open and a JIT has done its work.
func (in *instance) warm(w workload, d door, count int, span time.Duration) ([]caller, error) {
	callers, err := in.callers(w, d, count)
	if err != nil {
		return nil, err
	}
	return callers, in.drive(callers, span, callLimit).err()
}

// measure warms a workload up for twice as long as it then measures it. Every call must work.
func (in *instance) measure(w workload, d door, count int, span time.Duration) (result, error) {
	callers, err := in.warm(w, d, count, 2*span)
	if err != nil {
		return result{}, err
	}
	r := in.drive(callers, span, callLimit)
	return r, r.err()
}
