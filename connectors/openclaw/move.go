package openclaw

import (
	"cmp"
	"context"
	"strings"

	"github.com/sideclaw/sideclaw/connectors/link"
	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
)

// movedMark separates a conversation's first session key from what makes a later one unique.
const movedMark = ":moved-"

// carryOver is how much of its context a conversation takes to a new session.
type carryOver string

const (
	// carryHistory is the gateway's own copy of everything before the turns that failed.
	carryHistory carryOver = "history"
	// carryRecap is the text of the last answered turns, without their images and tool results.
	carryRecap   carryOver = "recap"
	carryNothing carryOver = "empty"
)

var allSteps = []carryOver{carryHistory, carryRecap, carryNothing}

// move tries a turn in new sessions, with less context each time, because its own session keeps failing.
// The conversation follows only to one where the model answers, so an outage moves nothing.
// The sessions' keys derive from the turn, so after a restart the same steps find the same runs.
type move struct {
	from    string
	failure error
	earlier earlierTurns
	// steps are those still to try, the present one first.
	steps []carryOver
	// entered says that the present step's session exists and is the run's.
	entered bool
	// failed are the sessions that did not help.
	failed []string
}

func (m *move) current() carryOver { return m.steps[0] }

// recap is what the prompt must make up for, or nil if the session has the conversation's history.
func (m *move) recap() *task.Recap {
	switch {
	case m == nil || m.current() == carryHistory:
		return nil
	case m.current() == carryRecap:
		return &task.Recap{Turns: m.earlier.answered}
	}
	return &task.Recap{}
}

func (r *run) newSessionKey(step carryOver) string {
	return r.home + movedMark + text.Digest(r.RunID, string(step))[:8]
}

func homeOf(session string) string {
	home, _, _ := strings.Cut(session, movedMark)
	return home
}

func stateName(home string) string { return "gateway/session/" + home }

// currentSession is where a conversation lives now.
func (g *Gateway) currentSession(home string) (string, error) {
	var moved journalv1.MovedSession
	err := g.options.States.LoadState(stateName(home), &moved)
	return cmp.Or(moved.Key, home), err
}

// enterNewSession makes the present step's session the run's.
func (r *run) enterNewSession(ctx context.Context, conn *link.Conn) error {
	key := r.newSessionKey(r.move.current())
	existing, err := r.describe(ctx, conn, key)
	if err != nil {
		return err
	}
	if existing == nil && r.move.current() == carryHistory {
		err := r.copyHistory(ctx, conn, key)
		if isTransient(err) || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
		if err != nil {
			r.options.Log.Warn("the gateway could not copy a session", "session", r.move.from, "error", err)
			r.move.steps = allSteps[1:]
			return errUnfinished
		}
	}
	r.session, r.generation, r.idle = key, 0, false
	r.MayHaveStarted, r.move.entered = existing != nil, true
	return nil
}

// copyHistory takes two copies. Only the first kind can end at a message, and only the
// second can have a key of our choosing, by which the gateway knows a channel from a private chat.
func (r *run) copyHistory(ctx context.Context, conn *link.Conn, key string) error {
	fork, err := ask[struct {
		Key string `json:"sessionKey"`
	}](ctx, r.Gateway, conn, "sessions.fork", sessionParams{SessionKey: r.move.from, EntryID: r.move.earlier.firstFailed})
	if err != nil {
		return err
	}
	_, err = ask[struct{}](ctx, r.Gateway, conn, "sessions.create", keyParams{Key: key, Parent: fork.Key, Fork: true})
	r.discard(ctx, conn, fork.Key)
	return err
}

// continueMove goes on to the next step after a failure in a new session, or gives up.
func (r *run) continueMove(ctx context.Context, conn *link.Conn, failure error) error {
	found, err := r.trace(ctx, conn)
	if isTransient(err) {
		return err
	}
	if found.acted() {
		// The provider took this history, and the turn must not run a second time.
		return cmp.Or(r.finishMove(ctx, conn), failure)
	}
	m := r.move
	m.failed = append(m.failed, r.session)
	why := causeOf(failure)
	if (why == rejected || why == compactionFailed) && len(m.steps) > 1 {
		m.steps, m.entered = m.steps[1:], false
		return errUnfinished
	}
	r.discard(ctx, conn, m.failed...)
	return failure
}

// finishMove records that the conversation lives in the run's session from now on.
func (r *run) finishMove(ctx context.Context, conn *link.Conn) error {
	m := r.move
	r.move = nil
	r.clearLastFailure(m.from)
	// It reaches the disk with the answer. A crash before that repeats the same steps.
	r.options.States.SaveState(stateName(r.home), &journalv1.MovedSession{Key: r.session})
	r.options.Log.Warn("a conversation moved to a new session",
		"from", m.from, "to", r.session, "context", string(m.current()), "error", m.failure)
	r.discard(ctx, conn, m.failed...)
	return ctx.Err()
}

// discard deletes sessions that a move made and does not need. One that stays behind does no harm.
func (r *run) discard(ctx context.Context, conn *link.Conn, keys ...string) {
	for _, key := range keys {
		session, err := r.describe(ctx, conn, key)
		if session != nil {
			err = r.deleteSession(ctx, conn, *session)
		}
		if err != nil {
			r.options.Log.Warn("could not delete a spare session", "session", key, "error", err)
		}
	}
}
