package openclaw

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
)

const (
	// resumeWait is how long a restarted gateway gets to resume a run by itself. It takes 4 to 15 s.
	resumeWait = 45 * time.Second
	// surelyCached is within the five minutes for which a resend gives the final response.
	surelyCached = 4 * time.Minute
)

// waitResponse is what agent.wait knows. It forgets a run after ten minutes, and at a restart.
type waitResponse struct {
	Status     string `json:"status"`
	EndedAt    int64  `json:"endedAt"`
	StopReason string `json:"stopReason"`
	Error      string `json:"error"`
	Reply      struct {
		Disposition string `json:"disposition"`
	} `json:"terminalReply"`
}

func (r *run) wait(ctx context.Context, conn *link.Conn, runID string, timeout time.Duration) (waitResponse, error) {
	return ask[waitResponse](ctx, r.Gateway, conn, "agent.wait", struct {
		RunID     string `json:"runId"`
		TimeoutMs int64  `json:"timeoutMs"`
	}{runID, timeout.Milliseconds()})
}

// rejoin finds a run whose final response will not come. The history is read
// before anything is sent again: once the gateway's cache has expired, a resend
// loses the answer, and after a restart it may run the turn twice.
func (r *run) rejoin(ctx context.Context, conn *link.Conn) (*result, error) {
	found, err := r.trace(ctx, conn)
	if err != nil {
		return nil, err
	}
	wasIdle := r.idle
	r.idle = !found.active
	if found.active {
		_, err := r.wait(ctx, conn, cmp.Or(found.activeID, found.runID), time.Second)
		return nil, cmp.Or(err, errUnfinished)
	}
	if found.runID == "" {
		return r.resend(ctx, conn)
	}
	end, err := r.wait(ctx, conn, found.runID, 0)
	if err != nil {
		return nil, err
	}
	ended := end.EndedAt != 0 && end.StopReason != stoppedByRestart
	last := found.lastOwn()
	switch {
	case last.endsRun() && (!ended || end.Status == "ok"):
		return &result{}, nil
	case !wasIdle:
		return nil, errUnfinished // the rows may have been read just before it ended
	case ended && (end.Reply.Disposition == "silent" || end.Status == "ok"):
		return &result{}, nil // the history leaves out a silent reply
	case ended && found.runID == r.id() && time.Since(time.UnixMilli(end.EndedAt)) < surelyCached:
		return r.start(ctx, conn) // only the final response tells an empty reply from a failure
	case !ended && !found.closed && time.Since(conn.UpSince()) < resumeWait:
		return nil, errUnfinished
	case last.isFailure():
		return nil, fmt.Errorf("it ended without an answer (%s)", r.scrub(cmp.Or(end.Error, last.Content.text)))
	case ended || last.Role == "assistant" && last.StopReason != "toolUse":
		return nil, fmt.Errorf("it ended without an answer (%s)", r.scrub(cmp.Or(end.Error, end.StopReason, last.StopReason)))
	}
	// The gateway runs an interrupted turn that it has not resumed, and refuses a finished one.
	resent, err := r.start(ctx, conn)
	if _, resuming := errors.AsType[*resendRefused](err); resuming {
		return nil, errUnfinished
	}
	if resent != nil {
		resent.whole = false // the interrupted run may have said something
	}
	return resent, err
}

// resend sends a turn that the history does not show: it never arrived, or never left the gateway's queue.
func (r *run) resend(ctx context.Context, conn *link.Conn) (*result, error) {
	resent, err := r.start(ctx, conn)
	if _, dropped := errors.AsType[*resendRefused](err); dropped && r.generation+1 < maxRunIDs {
		r.generation++ // a restart emptied that queue, and the id cannot be used again
		return nil, errUnfinished
	}
	return resent, err
}
