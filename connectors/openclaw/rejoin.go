package openclaw

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/wire"
)

const (
	// resumeWait is how long a restarted gateway gets to resume a run by itself. It takes 4 to 15 s.
	resumeWait = 45 * time.Second
	// surelyCached is within the five minutes for which a resend gives the final response.
	surelyCached = 4 * time.Minute
	historyPage  = 100
	maxPages     = 50
	// maxMessageChars is the most that chat.message.get will return.
	maxMessageChars = 2_000_000
)

// row is one message of a session's history.
type row struct {
	Role           string  `json:"role"`
	Content        content `json:"content"`
	StopReason     string  `json:"stopReason"`
	IdempotencyKey string  `json:"idempotencyKey"`
	Provenance     struct {
		SourceTool string `json:"sourceTool"`
	} `json:"provenance"`
	// An aborted half answer has the stop reason of a whole one.
	Abort struct {
		Aborted bool `json:"aborted"`
	} `json:"openclawAbort"`
	Meta struct {
		ID        string `json:"id"`
		Truncated bool   `json:"truncated"`
	} `json:"__openclaw"`
}

// content is a row's visible text, given as a string or as blocks.
type content string

// UnmarshalJSON implements json.Unmarshaler.
func (c *content) UnmarshalJSON(data []byte) error {
	if wire.Raw(data).Kind() == '"' {
		return wire.Decode(data, (*string)(c))
	}
	var blocks []struct {
		Type string `json:"type"`
		Text string `json:"text"`
	}
	err := wire.Decode(data, &blocks)
	var texts []string
	for _, block := range blocks {
		if block.Type == "text" {
			texts = append(texts, block.Text)
		}
	}
	*c = content(strings.Join(texts, "\n"))
	return err
}

// startsTurn is false for the row with which the gateway resumes an interrupted turn.
func (r row) startsTurn() bool {
	return r.Role == "user" && r.Provenance.SourceTool != "main_session_restart_recovery"
}

// trace is what a session's history shows of a turn.
type trace struct {
	// runID is the id under which the turn began, or "" if it never did.
	runID string
	// last is the turn's newest row after its message, if any.
	last *row
	// active says that the turn is still going, as activeID if the gateway names it.
	active   bool
	activeID string
	// closed says that a later turn has begun, so this one will not be resumed.
	closed bool
}

// trace reads the history backwards as far as this turn, or the sideclaw turn before it.
func (r *run) trace(ctx context.Context, conn *link.Conn) (found trace, err error) {
	params := sessionParams{SessionKey: r.session, Limit: historyPage}
	for range maxPages {
		page, err := ask[struct {
			Messages    []row `json:"messages"`
			HasMore     bool  `json:"hasMore"`
			NextOffset  int   `json:"nextOffset"`
			SessionInfo struct {
				HasActiveRun bool `json:"hasActiveRun"`
			} `json:"sessionInfo"`
			InFlightRun struct {
				RunID string `json:"runId"`
			} `json:"inFlightRun"`
			Pending struct {
				Items []struct {
					RunID string `json:"runId"`
					State string `json:"state"`
				} `json:"items"`
			} `json:"pendingInputs"`
		}](ctx, r.Gateway, conn, "chat.history", params)
		if err != nil {
			return trace{}, err
		}
		for _, input := range page.Pending.Items {
			if input.State == "queued" && strings.HasPrefix(input.RunID, r.RunID) {
				return trace{runID: input.RunID, active: true, activeID: input.RunID}, nil
			}
		}
		if params.Offset == 0 {
			found.active, found.activeID = page.SessionInfo.HasActiveRun, page.InFlightRun.RunID
		}
		for _, row := range slices.Backward(page.Messages) {
			switch {
			case strings.HasPrefix(row.IdempotencyKey, r.RunID) && row.Role == "user":
				found.runID = strings.TrimSuffix(row.IdempotencyKey, ":user")
				return found, nil
			case row.startsTurn() && strings.HasPrefix(row.IdempotencyKey, task.RunIDPrefix):
				return trace{}, nil
			case row.startsTurn():
				found = trace{closed: true} // someone else wrote to the session; what followed is theirs
			case found.last == nil && (row.Role == "assistant" || row.Role == "user" || row.Role == "toolResult"):
				found.last = &row
			}
		}
		if !page.HasMore || page.NextOffset <= params.Offset {
			break
		}
		params.Offset = page.NextOffset
	}
	return trace{}, nil
}

// ending is what agent.wait knows. It forgets a run after ten minutes, and at a restart.
type ending struct {
	Status     string `json:"status"`
	EndedAt    int64  `json:"endedAt"`
	StopReason string `json:"stopReason"`
	Error      string `json:"error"`
	Reply      struct {
		Disposition string `json:"disposition"`
	} `json:"terminalReply"`
}

func (r *run) wait(ctx context.Context, conn *link.Conn, runID string, patience time.Duration) (ending, error) {
	return ask[ending](ctx, r.Gateway, conn, "agent.wait", struct {
		RunID     string `json:"runId"`
		TimeoutMs int64  `json:"timeoutMs"`
	}{runID, patience.Milliseconds()})
}

// rejoin finds a run whose final response will not come. The history is read
// before anything is sent again: once the gateway's cache has expired, a resend
// loses the answer, and after a restart it may run the turn twice.
func (r *run) rejoin(ctx context.Context, conn *link.Conn) (string, error) {
	found, err := r.trace(ctx, conn)
	if err != nil {
		return "", err
	}
	wasIdle := r.idle
	if r.idle = !found.active; found.active {
		_, err := r.wait(ctx, conn, cmp.Or(found.activeID, found.runID), time.Second)
		return "", cmp.Or(err, errRunning)
	}
	if found.runID == "" {
		return r.resend(ctx, conn)
	}
	end, err := r.wait(ctx, conn, found.runID, 0)
	if err != nil {
		return "", err
	}
	ended := end.EndedAt != 0 && end.StopReason != stoppedByRestart
	last := cmp.Or(found.last, &row{})
	switch {
	case last.Role == "assistant" && (last.StopReason == "stop" || last.StopReason == "length") && !last.Abort.Aborted && (!ended || end.Status == "ok"):
		return r.wholeText(ctx, conn, *last)
	case !wasIdle:
		return "", errRunning // the rows may have been read just before it ended
	case ended && (end.Reply.Disposition == "silent" || end.Status == "ok"):
		return "", nil // the history leaves out a silent reply
	case ended && found.runID == r.id() && time.Since(time.UnixMilli(end.EndedAt)) < surelyCached:
		return r.start(ctx, conn) // only the final response tells an empty reply from a failure
	case !ended && !found.closed && time.Since(conn.UpSince()) < resumeWait:
		return "", errRunning
	case ended || last.Role == "assistant" && last.StopReason != "toolUse":
		return "", fmt.Errorf("it ended without an answer (%s)", r.scrub(cmp.Or(end.Error, end.StopReason, last.StopReason)))
	}
	// The gateway runs an interrupted turn that it has not resumed, and refuses a finished one.
	answer, err := r.start(ctx, conn)
	if _, resuming := errors.AsType[*resendRefused](err); resuming {
		return "", errRunning
	}
	return answer, err
}

// resend sends a turn that the history does not show: it never arrived, or never left the gateway's queue.
func (r *run) resend(ctx context.Context, conn *link.Conn) (string, error) {
	answer, err := r.start(ctx, conn)
	if _, dropped := errors.AsType[*resendRefused](err); dropped && r.generation+1 < maxRunIDs {
		r.generation++ // a restart emptied that queue, and the id cannot be used again
		return "", errRunning
	}
	return answer, err
}

func (r *run) wholeText(ctx context.Context, conn *link.Conn, answer row) (string, error) {
	if answer.Meta.Truncated {
		whole, err := ask[struct {
			Message *row `json:"message"`
		}](ctx, r.Gateway, conn, "chat.message.get", sessionParams{SessionKey: r.session, MessageID: answer.Meta.ID, MaxChars: maxMessageChars})
		if err != nil {
			return "", err
		}
		if whole.Message == nil || whole.Message.Meta.Truncated {
			return "", errors.New("its answer is too large to be read back from the history")
		}
		answer = *whole.Message
	}
	return clean(string(answer.Content)), nil
}
