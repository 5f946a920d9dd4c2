package openclaw

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
)

const (
	// maxRecapTurns bounds the earlier turns that are read for a recap, and recapChars each of their messages.
	maxRecapTurns, recapChars = 40, 100_000
	// tryMoveEvery is after how many failures in a row a new session is tried with no other sign that it would help.
	tryMoveEvery    = 5
	maxLastFailures = 10_000
)

// earlierTurns is what a session's history shows before the present turn.
type earlierTurns struct {
	// failures counts the turns in a row that failed just before it. firstFailed is the message id of the oldest.
	failures    int
	firstFailed string
	// answered are the last turns that did not fail, oldest first.
	answered []task.Exchange
}

func (r *run) readEarlierTurns(ctx context.Context, conn *link.Conn) (earlierTurns, error) {
	var earlier earlierTurns
	// last is the newest answer or failure of the turn whose message comes next, reading backwards.
	var last *row
	err := r.readHistory(ctx, conn, recapChars, func(page historyPage) bool {
		for _, row := range slices.Backward(page.Messages) {
			if last == nil && (row.isFailure() || row.isAnswer()) {
				last = &row
			}
			if !row.startsTurn() {
				continue
			}
			switch {
			case strings.HasPrefix(row.IdempotencyKey, r.RunID):
			case last == nil: // the history leaves out a silent reply
				earlier.answered = append(earlier.answered, task.Exchange{Prompt: row.Content.text, Answer: text.Silence})
			case last.isAnswer():
				earlier.answered = append(earlier.answered, task.Exchange{Prompt: row.Content.text, Answer: last.fullText()})
			case len(earlier.answered) == 0:
				earlier.failures++
				earlier.firstFailed = row.Meta.ID
			}
			last = nil
		}
		return len(earlier.answered) < maxRecapTurns
	})
	slices.Reverse(earlier.answered)
	return earlier, err
}

// beginMove returns errUnfinished if the turn will be tried in a new session, and else the failure.
func (r *run) beginMove(ctx context.Context, conn *link.Conn, failure error) error {
	why := causeOf(failure)
	if why == forbidden || why == compactionFailed && r.lastFailure(r.session) != why {
		r.setLastFailure(r.session, why)
		return failure
	}
	if !slices.Contains([]cause{sessionEnded, sessionPaused, compactionFailed, rejected, providerDown, otherFailure}, why) {
		return failure
	}
	found, err := r.trace(ctx, conn)
	if err != nil || found.acted() {
		return transientOr(err, failure)
	}
	earlier, err := r.readEarlierTurns(ctx, conn)
	if err != nil {
		return transientOr(err, failure)
	}
	var steps []carryOver
	switch {
	case why == sessionPaused:
		// The provider stopped that conversation on purpose, so none of it goes along.
		steps = []carryOver{carryNothing}
	case why == sessionEnded || why == compactionFailed:
		steps = []carryOver{carryRecap, carryNothing}
	case why == rejected && earlier.failures > 0, r.mayBeSessionFault(earlier):
		steps = allSteps
	default:
		return failure
	}
	if len(earlier.answered) == 0 {
		steps = []carryOver{carryNothing}
	}
	r.move = &move{from: r.session, failure: failure, earlier: earlier, steps: steps}
	return errUnfinished
}

// startInMove sends a turn straight to a new session, if it was in one before a restart, or if its own is known to do harm.
func (r *run) startInMove(ctx context.Context, conn *link.Conn) error {
	var steps []carryOver
	if r.lastFailure(r.session) == forbidden {
		// One more refusal would have the gateway disable the key again, for every conversation.
		steps = []carryOver{carryHistory}
	}
	for i, step := range allSteps {
		key := r.newSessionKey(step)
		if key == r.session {
			return nil // this turn has moved the conversation already
		}
		if r.MayHaveStarted {
			session, err := r.describe(ctx, conn, key)
			if err != nil {
				return transientOr(err, nil)
			}
			if session != nil {
				steps = allSteps[i:]
			}
		}
	}
	if steps == nil {
		return nil
	}
	earlier, err := r.readEarlierTurns(ctx, conn)
	if err == nil {
		r.move = &move{from: r.session, failure: errors.New("its earlier turns failed"), earlier: earlier, steps: steps}
	}
	return transientOr(err, nil)
}

// lastFailure returns what setLastFailure has recorded of a session.
func (g *Gateway) lastFailure(session string) cause {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.lastFailures[session]
}

// setLastFailure records a session's failure for its next turn. An answer clears it.
func (g *Gateway) setLastFailure(session string, why cause) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.lastFailures) >= maxLastFailures {
		clear(g.lastFailures) // that costs each of them one more failed turn
	}
	g.lastFailures[session] = why
}

func (g *Gateway) clearLastFailure(session string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.lastFailures, session)
}

// mayBeSessionFault reports whether failures that are not called rejections may lie in the session all the same.
// One that spares the agent's other conversations is no outage. Without others to go by, a try now and then finds out.
func (r *run) mayBeSessionFault(earlier earlierTurns) bool {
	failures := earlier.failures + 1
	return failures >= 3 && r.isAnswering(r.Agent) || failures%tryMoveEvery == 0
}

// transientOr returns err if it is worth another step, and else the failure that was being looked into.
func transientOr(err, failure error) error {
	if isTransient(err) {
		return err
	}
	return failure
}
