package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
)

// The problems that a channel can have.
var (
	loopLimit = &fault.Problem{
		Code: "relay_loop_limit", Message: "the agent has stopped answering",
		Remedy: "It answers again once a person posts in that channel.",
	}
	catchUpFailing = &fault.Problem{
		Code: "relay_catch_up_failing", Message: "missed mentions cannot be looked for",
		Remedy: "New mentions are answered, and sideclaw tries again. Check that the relay's REST API " +
			"is reachable and lets the agent list the channel, or ask people to repeat their mentions.",
	}
	catchUpSkipped = &fault.Problem{
		Code: "relay_messages_skipped", Message: "the oldest of the missed messages were not read",
		Remedy: "Ask people to repeat the mentions that got no answer. This shows for a day.",
	}
	notAccepted = &fault.Problem{
		Code: "relay_messages_waiting", Message: "messages wait to be recorded",
		Remedy: "They are answered once the cause is gone. See the other problems in `sideclaw status`.",
	}
)

type problemKey struct {
	kind      *fault.Problem
	channelID string
}

func (a *Account) problem(code, message, remedy string) fault.Problem {
	return fault.Problem{Code: code, Message: "relay account " + a.settings.Account + ": " + message, Remedy: remedy}
}

// report shows a channel's problem in status, or ends it if cause is nil.
func (a *Account) report(kind *fault.Problem, channelID string, cause error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	key := problemKey{kind, channelID}
	if cause == nil {
		delete(a.problems, key)
		return
	}
	if a.problems[key] == nil {
		a.log.Warn(kind.Message, "code", kind.Code, "channel", channelID, "error", cause)
	}
	a.problems[key] = cause
}

// State implements task.Connector. It adds the channels' problems to the link's.
func (a *Account) State() task.LinkState {
	state := a.Link.State()
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, kind := range []*fault.Problem{loopLimit, catchUpFailing, catchUpSkipped, notAccepted} {
		var ids []string
		for key, cause := range a.problems {
			// The relay rightly denies a channel that the agent has left.
			c := a.channels[key.channelID]
			if key.kind == kind && (!isDenied(cause) || c != nil && c.joined.Load()) {
				ids = append(ids, key.channelID)
			}
		}
		if len(ids) > 0 {
			slices.Sort(ids)
			where, cause := text.Line(strings.Join(ids, ", ")), a.problems[problemKey{kind, ids[0]}]
			message := fmt.Sprintf("%s in %s: %v", kind.Message, where, cause)
			state.Problems = append(state.Problems, a.problem(kind.Code, message, kind.Remedy))
		}
	}
	return state
}

func newBackOff() backoff.BackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval: 100 * time.Millisecond, RandomizationFactor: 0.2, Multiplier: 2, MaxInterval: 30 * time.Second,
	}
}

// retry calls try until it works, fails for good or ctx ends. A failure that lasts is reported as a problem.
// backoff.Retry would not do, since it starts its delays afresh after each Retry-After.
func (a *Account) retry(ctx context.Context, kind *fault.Problem, channelID string, try func() error) error {
	began, delays := time.Now(), newBackOff()
	for {
		err := try()
		// A page in place of JSON is most likely a proxy's or a captive portal's.
		transient := isTransient(err) || errors.Is(err, errNotJSON)
		if ctx.Err() == nil && (!transient || time.Since(began)+wire.RetryAfter(err) > a.maxWait) {
			a.report(kind, channelID, err)
		}
		if !transient || !link.Sleep(ctx, max(delays.NextBackOff(), wire.RetryAfter(err))) {
			return err
		}
	}
}
