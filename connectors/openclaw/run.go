package openclaw

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// pollEvery paces the look at a run whose final response will not come.
	pollEvery = 250 * time.Millisecond
	// maxRunIDs bounds how often a turn that the gateway dropped before it began is sent anew.
	maxRunIDs = 4
	// stoppedByRestart is the stop reason of a run that the gateway will resume.
	stoppedByRestart = "restart"
)

// errUnfinished says that the turn is not over, and that the next step will look again.
var errUnfinished = errors.New("the turn is not over")

// run is one turn's progress on the gateway.
type run struct {
	*Gateway
	task.Turn
	// home is the conversation's first session key. session differs from it once the conversation has moved.
	home, session string
	// generation counts the run ids under which the gateway dropped the turn.
	generation int
	// idle says that the last look at the history found the turn not running.
	idle bool
	// imagesRefused says that the gateway would not take the turn's images.
	imagesRefused bool
	// restored and freedSlots keep each repair to one try.
	restored, freedSlots bool
	// placed says that it is settled whether the turn starts in its own session.
	placed bool
	// move is set while the turn is tried in new sessions.
	move *move
	// result is set once the turn's own run has ended well. Its sub-agents may still be working.
	result     *result
	background backgroundWork
	stream     *stream
	// unlock is set while the turn holds its conversation's lock.
	unlock func()
}

// id is derived, not random, so that the next start finds the same run.
func (r *run) id() string {
	id := r.RunID
	if r.move != nil {
		id += "-" + string(r.move.current())
	}
	if r.generation > 0 {
		id += fmt.Sprintf("-%d", r.generation)
	}
	return id
}

type agentParams struct {
	AgentID        string       `json:"agentId"`
	SessionKey     string       `json:"sessionKey"`
	Message        string       `json:"message"`
	IdempotencyKey string       `json:"idempotencyKey"`
	Deliver        bool         `json:"deliver"`
	Timeout        int          `json:"timeout,omitzero"`
	Attachments    []attachment `json:"attachments,omitempty"`
	// FreeMCPSlot keeps the session from holding one of the gateway's 256 MCP slots for good.
	FreeMCPSlot bool `json:"cleanupBundleMcpOnRunEnd"`
}

type attachment struct {
	Type     string `json:"type"`
	MIMEType string `json:"mimeType"`
	FileName string `json:"fileName"`
	Content  []byte `json:"content"`
}

// Run implements bridge.Agent. It outlasts any number of lost sockets and gateway restarts.
func (g *Gateway) Run(ctx context.Context, turn task.Turn) (string, error) {
	r := &run{Gateway: g, Turn: turn}
	defer r.close()
	answer, err := r.complete(ctx)
	r.recordOutcome(ctx, err)
	if err == nil {
		r.clearLastFailure(r.session)
	}
	if err != nil && ctx.Err() == nil && fault.ReasonOf(err) == fault.Internal {
		err = fault.New(fault.AgentFailed, "the run failed: %v", err)
	}
	return answer, err
}

func (r *run) close() {
	r.stopListening()
	if r.unlock != nil {
		r.unlock()
	}
	r.countTurn()
}

// complete takes steps until the turn has an answer or a lasting error.
func (r *run) complete(ctx context.Context) (string, error) {
	for {
		conn, err := r.Await(ctx)
		if err != nil {
			return "", err
		}
		answer, err := r.step(ctx, conn)
		switch {
		case errors.Is(err, link.ErrDown):
			select {
			case <-conn.Done():
			case <-ctx.Done():
			}
		case errors.Is(err, errUnfinished) || isTransient(err):
			link.Sleep(ctx, retryDelay(err))
		default:
			return answer, err
		}
	}
}

// locate finds the turn's agent and session.
func (r *run) locate() error {
	if r.session != "" {
		return nil
	}
	r.Agent = cmp.Or(r.Agent, r.AgentFor(r.Trust))
	if r.Agent == "" {
		return errNoOwnerAgent
	}
	r.home = sessionKey(r.Agent, r.Conversation)
	session, err := r.currentSession(r.home)
	if err == nil {
		r.session = session
	}
	return err
}

func (r *run) step(ctx context.Context, conn *link.Conn) (string, error) {
	err := r.locate()
	if err == nil && r.unlock == nil {
		r.unlock, err = r.locks.lock(ctx, r.home)
	}
	if err == nil && r.result == nil {
		r.result, err = r.attempt(ctx, conn)
	}
	if err == nil && r.move != nil {
		err = r.finishMove(ctx, conn)
	}
	if err != nil {
		return "", err
	}
	return r.answer(ctx, conn)
}

// attempt waits for the turn's own run. After a failure that it could repair it returns errUnfinished.
func (r *run) attempt(ctx context.Context, conn *link.Conn) (*result, error) {
	if !r.placed {
		if err := r.startInMove(ctx, conn); err != nil {
			return nil, err
		}
		r.placed = true
	}
	if r.move != nil && !r.move.entered {
		if err := r.enterNewSession(ctx, conn); err != nil {
			return nil, err
		}
	}
	wait := r.start
	if r.MayHaveStarted {
		wait = r.rejoin
	}
	result, err := wait(ctx, conn)
	if err == nil || errors.Is(err, errUnfinished) || isTransient(err) || ctx.Err() != nil {
		return result, err
	}
	return nil, r.repair(ctx, conn, err)
}

// repair deals with a failure that lies in the gateway's state and not in the turn. It returns any other as it is.
func (r *run) repair(ctx context.Context, conn *link.Conn, failure error) error {
	switch cause := causeOf(failure); {
	case cause == sessionArchived && !r.restored:
		err := r.restore(ctx, conn, r.session)
		r.restored = err == nil
		return cmp.Or(err, errUnfinished)
	case cause == slotsFull && !r.freedSlots:
		if err := r.freeSlots(ctx, conn); isTransient(err) {
			return err
		}
		// The run failed before the model was called, but its id is used up.
		r.freedSlots, r.generation, r.MayHaveStarted = true, r.generation+1, false
		return errUnfinished
	case r.move != nil:
		return r.continueMove(ctx, conn, failure)
	default:
		return r.beginMove(ctx, conn, failure)
	}
}

func (r *run) params() agentParams {
	message, images := r.Prompt(r.move.recap())
	if r.imagesRefused {
		message, images = "The attached images named below are unavailable: you cannot be shown them.\n"+message, nil
	}
	params := agentParams{
		AgentID: r.Agent, SessionKey: r.session, Message: withoutSkillCalls(message),
		IdempotencyKey: r.id(), FreeMCPSlot: true,
	}
	for _, image := range images {
		params.Attachments = append(params.Attachments, attachment{"image", image.MIMEType, "image", image.Data})
	}
	if r.Timeout > 0 {
		// A backstop for a sideclaw that never comes back; the gateway's default is two days.
		params.Timeout = int((r.Timeout + time.Minute).Seconds())
	}
	return params
}

// withoutSkillCalls keeps each $name in a message from calling a skill, and changes none of its text.
// The gateway looks for such names only in a message that does not start with a slash, and "//" names no command.
func withoutSkillCalls(message string) string {
	if strings.Contains(message, "$") {
		return "// " + message
	}
	return message
}

// start sends the run. Sending one that the gateway already has does not start it again.
func (r *run) start(ctx context.Context, conn *link.Conn) (*result, error) {
	params := r.params()
	if r.Trust.IsGuest() {
		if err := r.checkGuest(ctx, conn, r.session); err != nil {
			return nil, err
		}
	}
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	again := r.MayHaveStarted
	if !again {
		r.listen(conn)
	}
	r.MayHaveStarted = true
	call, err := send(r.Gateway, conn, "agent", params)
	if err != nil {
		return nil, err
	}
	defer call.Close()
	final, err := receive[runResponse](ctx, r.Gateway, call)
	accepted := final.Status == "accepted"
	for err == nil && final.Status == "accepted" {
		final, err = receive[runResponse](ctx, r.Gateway, call)
	}
	if final.Status == "in_flight" || cmp.Or(final.StopReason, final.Result.Meta.StopReason) == stoppedByRestart {
		return nil, errUnfinished
	}
	refused, _ := errors.AsType[*refusal](err)
	switch {
	case err == nil:
		return r.resultOf(final)
	case refused == nil:
		return nil, err
	case refused.superseded() && !again && !r.stream.acted.Load() && r.generation+1 < maxRunIDs:
		r.generation, r.MayHaveStarted = r.generation+1, false
		return nil, errUnfinished
	case again && refused.sessionChanging():
		return nil, &resendRefused{errors.New(refused.Error())}
	case (accepted || final.Status != "") && !refused.restarting():
		// The run itself failed. Whatever the gateway says of retries, the same id would only give this again.
		return nil, errors.New(refused.Error())
	case accepted:
		return nil, refused
	}
	// The gateway did not take the request, so it has no more of the turn than it had before.
	r.MayHaveStarted = again
	switch {
	case again && refused.Code == "UNAVAILABLE" && !refused.isTransient() && causeOf(refused) == otherFailure:
		return nil, &resendRefused{refused}
	case len(params.Attachments) > 0 && strings.Contains(refused.Message, "attachment"):
		// A model that takes only text can still answer the rest.
		r.imagesRefused = true
		return r.start(ctx, conn)
	}
	return nil, refused
}

// resendRefused is the gateway declining an id that a restart interrupted.
type resendRefused struct{ error }
