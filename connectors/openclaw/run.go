package openclaw

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
)

const (
	// pollEvery paces the look at a run whose final response will not come.
	pollEvery = 250 * time.Millisecond
	// maxRunIDs bounds how often a turn that the gateway dropped before it began is sent anew.
	maxRunIDs = 4
	// stoppedByRestart is the stop reason of a run that the gateway will resume.
	stoppedByRestart = "restart"
)

// errRunning says that the gateway has the run and has not finished it.
var errRunning = errors.New("the run is going on")

// run is one turn's progress on the gateway.
type run struct {
	*Gateway
	task.Turn
	agent, session string
	// generation counts the run ids under which the gateway dropped the turn.
	generation int
	// idle says that the last look at the history found the turn not running.
	idle bool
	// imagesRefused says that the gateway would not take the turn's images.
	imagesRefused bool
}

func sessionKey(agent, conversation string) string { return "agent:" + agent + ":" + conversation }

// id is derived, not random, so that the next start finds the same run.
func (r *run) id() string {
	if r.generation == 0 {
		return r.RunID
	}
	return fmt.Sprintf("%s-%d", r.RunID, r.generation)
}

type sessionParams struct {
	SessionKey string `json:"sessionKey"`
	RunID      string `json:"runId,omitempty"`
	MessageID  string `json:"messageId,omitempty"`
	Limit      int    `json:"limit,omitzero"`
	Offset     int    `json:"offset,omitzero"`
	MaxChars   int    `json:"maxChars,omitzero"`
}

type agentParams struct {
	AgentID        string       `json:"agentId"`
	SessionKey     string       `json:"sessionKey"`
	Message        string       `json:"message"`
	IdempotencyKey string       `json:"idempotencyKey"`
	Deliver        bool         `json:"deliver"`
	Timeout        int          `json:"timeout,omitzero"`
	Attachments    []attachment `json:"attachments,omitempty"`
}

type attachment struct {
	Type     string `json:"type"`
	MIMEType string `json:"mimeType"`
	FileName string `json:"fileName"`
	Content  []byte `json:"content"`
}

// runResult is either response to "agent".
type runResult struct {
	Status     string `json:"status"`
	Summary    string `json:"summary"`
	StopReason string `json:"stopReason"`
	Result     struct {
		Payloads []struct {
			Text        string `json:"text"`
			IsError     bool   `json:"isError"`
			IsReasoning bool   `json:"isReasoning"`
		} `json:"payloads"`
		Meta struct {
			Aborted    bool   `json:"aborted"`
			StopReason string `json:"stopReason"`
			RawText    string `json:"finalAssistantRawText"`
			Error      struct {
				Kind string `json:"kind"`
			} `json:"error"`
		} `json:"meta"`
	} `json:"result"`
}

// Run implements bridge.Agent. It outlasts any number of lost sockets and gateway restarts.
func (g *Gateway) Run(ctx context.Context, turn task.Turn) (string, error) {
	r := &run{Gateway: g, Turn: turn}
	for {
		conn, err := g.Await(ctx)
		if err != nil {
			return "", err
		}
		answer, err := r.step(ctx, conn)
		switch {
		case err == nil:
			return withoutSilence(answer), nil
		case errors.Is(err, link.ErrDown):
			select {
			case <-conn.Done():
			case <-ctx.Done():
			}
		case errors.Is(err, errRunning) || isPassing(err):
			link.Sleep(ctx, pollEvery)
		case fault.ReasonOf(err) == fault.Internal:
			return "", fault.New(fault.AgentFailed, "the run failed: %v", err)
		default:
			return "", err
		}
	}
}

func (r *run) locate(ctx context.Context, conn *link.Conn) (err error) {
	if r.agent == "" {
		r.agent, err = r.agentFor(ctx, conn, r.Trust)
		r.session = sessionKey(r.agent, r.Conversation)
	}
	return err
}

func (r *run) step(ctx context.Context, conn *link.Conn) (string, error) {
	if err := r.locate(ctx, conn); err != nil {
		return "", err
	}
	if r.MayHaveStarted {
		return r.rejoin(ctx, conn)
	}
	return r.start(ctx, conn)
}

// start sends the run. Sending one that the gateway has in hand does not start it again.
func (r *run) start(ctx context.Context, conn *link.Conn) (string, error) {
	message, images := r.Prompt()
	if r.imagesRefused {
		message, images = "The attached images named below are unavailable: you cannot be shown them.\n"+message, nil
	}
	params := agentParams{AgentID: r.agent, SessionKey: r.session, Message: disarm(message), IdempotencyKey: r.id()}
	for _, image := range images {
		params.Attachments = append(params.Attachments, attachment{"image", image.MIMEType, "image", image.Data})
	}
	if deadline, ok := ctx.Deadline(); ok {
		// A backstop for a sideclaw that never comes back; the gateway's default is two days.
		params.Timeout = int(math.Ceil(time.Until(deadline).Seconds())) + 60
	}
	if r.Trust.IsGuest() {
		if err := r.checkGuest(ctx, conn, r.session); err != nil {
			return "", err
		}
	}
	if err := context.Cause(ctx); err != nil {
		return "", err
	}
	again, listener := r.MayHaveStarted, &stream{conn: conn, emit: r.OnText}
	if !again {
		defer r.listen(r.id(), listener)()
	}
	r.MayHaveStarted = true
	call, err := send(r.Gateway, conn, "agent", params)
	if err != nil {
		return "", err
	}
	defer call.Close()
	var result runResult
	accepted := false
	for err == nil {
		if result, err = receive[runResult](ctx, r.Gateway, call); result.Status != "accepted" {
			break
		}
		accepted = true
	}
	refused, _ := errors.AsType[*refusal](err)
	switch {
	case result.Status == "in_flight" || cmp.Or(result.StopReason, result.Result.Meta.StopReason) == stoppedByRestart:
		return "", errRunning
	case refused != nil && again && !accepted && result.Status == "" && refused.Code == "UNAVAILABLE" && !refused.passing():
		return "", &resendRefused{refused}
	case refused != nil && !accepted && len(images) > 0 && strings.Contains(refused.Message, "attachment"):
		// A model that takes only text can still answer the rest.
		r.imagesRefused, r.MayHaveStarted = true, again
		return r.start(ctx, conn)
	case refused != nil && refused.lostToReload() && !again && !listener.acted.Load() && r.generation+1 < maxRunIDs:
		r.generation, r.MayHaveStarted = r.generation+1, false
		return "", errRunning
	case err != nil:
		return "", err
	}
	return r.answerOf(result)
}

// resendRefused is the gateway declining an id that a restart interrupted.
type resendRefused struct{ error }

// answerOf reads a final response. Failures come in several shapes, some with ok:true and a text.
func (r *run) answerOf(final runResult) (string, error) {
	meta := final.Result.Meta
	var texts, errorTexts []string
	for _, payload := range final.Result.Payloads {
		switch {
		case payload.IsError:
			errorTexts = append(errorTexts, payload.Text)
		case !payload.IsReasoning && payload.Text != "":
			texts = append(texts, payload.Text)
		}
	}
	switch {
	case meta.Error.Kind == "incomplete_turn" && text.IsSilence(meta.RawText):
		return "", nil
	case final.Summary == "aborted":
		return "", errors.New("it was aborted on the gateway")
	case final.Status == "timeout":
		return "", fault.New(fault.Timeout, "the gateway ended the run")
	case final.Status != "ok" || meta.Aborted || meta.StopReason == "error" || len(errorTexts) > 0 && len(texts) == 0:
		return "", errors.New(r.scrub(cmp.Or(strings.Join(errorTexts, " "), final.Summary, final.Status)))
	}
	return strings.Join(texts, "\n\n"), nil
}
