package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/test/realclaw"
)

const (
	longQuestion  = "Tell the long story."
	shortQuestion = "Are you there?"
	shortAnswer   = "Word, and no more."
	// The long answer takes 4 s.
	longWords = 40
	wordTime  = 100 * time.Millisecond
)

// route is one way to the agent. ask checks the answer, and says when its first text came.
type route struct {
	name string
	ask  func(ctx context.Context, question, answer string) (firstText time.Time, err error)
}

func longAnswer() string { return strings.TrimSpace(strings.Repeat("Word ", longWords)) }

func model(ctx context.Context, request *realclaw.Request, reply *realclaw.Reply) {
	if !strings.Contains(request.Prompt(), longQuestion) {
		reply.Say(shortAnswer)
		return
	}
	for word := range strings.SplitAfterSeq(longAnswer(), " ") {
		reply.Say(word)
		pause(ctx, wordTime)
	}
}

func (b *bench) realGateway(ctx context.Context) error {
	if !b.openclaw {
		b.goals = append(b.goals, []string{firstTextGoal, "needs -openclaw", "not measured"})
		return nil
	}
	a2a, err := newA2A(b.a2aPlugin)
	if err != nil {
		return err
	}
	gateway, err := realclaw.Start(ctx, realclaw.Options{Script: model, Settings: a2a.settings()})
	if err != nil {
		return err
	}
	defer gateway.Close()
	var routes []route
	for _, s := range b.taskTakers() {
		in, err := b.prepare(ctx, s)
		if err != nil {
			return err
		}
		defer in.discard()
		in.env["OPENCLAW_GATEWAY_URL"], in.env["OPENCLAW_GATEWAY_TOKEN"] = gateway.URL(), gateway.Token()
		if err := in.launchReady(); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		routes = append(routes, route{s.name, func(ctx context.Context, question, answer string) (time.Time, error) {
			return in.ask(ctx, sandbox.Task{SessionID: s.name, Owner: true, Text: question}, newInbox(), answer)
		}})
	}
	if err := b.compareRoutes(ctx, append(routes, a2a.routes(gateway)...)); err != nil {
		output := gateway.Output()
		return fmt.Errorf("%w\nthe gateway's last output:\n%s", err, output[max(0, len(output)-6000):])
	}
	return nil
}

const firstTextGoal = "First text of a 4 s answer on the real gateway: 5x sooner than the baseline"

// compareRoutes takes the routes in turn in each round, since the gateway speeds up as it runs. One that fails drops out.
func (b *bench) compareRoutes(ctx context.Context, routes []route) error {
	failures := make([]error, len(routes))
	rounds := func(count int, question, answer string) (first, whole map[string][]time.Duration) {
		first, whole = map[string][]time.Duration{}, map[string][]time.Duration{}
		for range count {
			for i, r := range routes {
				// The gateway goes on working after a turn, which the next route should not pay for.
				if failures[i] != nil || !pause(ctx, 300*time.Millisecond) {
					continue
				}
				ctx, cancel := context.WithTimeout(ctx, callLimit)
				sent := time.Now()
				firstText, err := r.ask(ctx, question, answer)
				first[r.name], whole[r.name] = append(first[r.name], firstText.Sub(sent)), append(whole[r.name], time.Since(sent))
				if cancel(); err != nil {
					failures[i] = fmt.Errorf("%s: %w", r.name, err)
				}
			}
		}
		return first, whole
	}
	rounds(2, shortQuestion, shortAnswer)
	_, short := rounds(samples(b, 11), shortQuestion, shortAnswer)
	first, long := rounds(samples(b, 3), longQuestion, longAnswer())

	var rows [][]string
	for i, r := range routes {
		row := []string{r.name}
		if failures[i] != nil {
			delete(first, r.name)
			rows = append(rows, append(row, "failed"))
			continue
		}
		for _, times := range []map[string][]time.Duration{first, long, short} {
			row = append(row, duration(median(times[r.name])), ratio(median(times[r.name]), median(times[sideclaw])))
		}
		rows = append(rows, row)
	}
	printTable("On the real gateway", "Medians, with a scripted model, in a conversation that has begun. The A2A routes are called over HTTP, with no hub in between.",
		[]string{"Route", "First text of a 4 s answer", "Ratio", "All of it", "Ratio", "A whole short turn", "Ratio"}, rows)
	goalAgainst(b, firstTextGoal, 5, median(first[sideclaw]), median(first[baseline]), duration)
	return errors.Join(failures...)
}
