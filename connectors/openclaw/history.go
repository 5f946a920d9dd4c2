package openclaw

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
)

const (
	historyRows = 100
	maxPages    = 50
	// maxHistoryChars and maxMessageChars are the most that chat.history and chat.message.get will return.
	maxHistoryChars, maxMessageChars = 500_000, 2_000_000
)

// row is one message of a session's history.
type row struct {
	Role           string  `json:"role"`
	Content        content `json:"content"`
	Time           int64   `json:"timestamp"`
	StopReason     string  `json:"stopReason"`
	IdempotencyKey string  `json:"idempotencyKey"`
	Model          string  `json:"model"`
	CustomType     string  `json:"customType"`
	ToolName       string  `json:"toolName"`
	IsError        bool    `json:"isError"`
	Provenance     struct {
		SourceTool string `json:"sourceTool"`
	} `json:"provenance"`
	// Delivery holds the text that the agent marked to be spoken, which is then not in Content.
	Delivery struct {
		Speech struct {
			Text string `json:"text"`
		} `json:"tts"`
	} `json:"openclawDelivery"`
	// An aborted half answer has the stop reason of a whole one.
	Abort struct {
		Aborted bool `json:"aborted"`
	} `json:"openclawAbort"`
	Meta struct {
		ID        string `json:"id"`
		RunID     string `json:"runId"`
		Truncated bool   `json:"truncated"`
	} `json:"__openclaw"`
}

// content is what a row shows, given as a string or as blocks.
type content struct {
	text string
	// files names the attachments.
	files []string
}

var attachmentBlocks = []string{"image", "audio", "video", "file", "document", "attachment", "attachment_error", "canvas"}

// UnmarshalJSON implements json.Unmarshaler.
func (c *content) UnmarshalJSON(data []byte) error {
	if wire.Raw(data).Kind() == '"' {
		return wire.Decode(data, &c.text)
	}
	var blocks []struct {
		Type       string `json:"type"`
		Text       string `json:"text"`
		Alt        string `json:"alt"`
		FileName   string `json:"fileName"`
		Attachment struct {
			Label string `json:"label"`
		} `json:"attachment"`
	}
	err := wire.Decode(data, &blocks)
	var texts []string
	for _, block := range blocks {
		if block.Type == "text" {
			texts = append(texts, block.Text)
		} else if slices.Contains(attachmentBlocks, block.Type) {
			c.files = append(c.files, cmp.Or(block.FileName, block.Alt, block.Attachment.Label, block.Type))
		}
	}
	c.text = strings.Join(texts, "\n")
	return err
}

// fullText is a row's text, followed by what the agent wanted spoken, since only text is sent.
func (r row) fullText() string {
	spoken := r.Delivery.Speech.Text
	if strings.Contains(r.Content.text, spoken) {
		return r.Content.text
	}
	return strings.TrimSpace(r.Content.text) + "\n\n" + spoken
}

// startsTurn is false for the rows with which the gateway resumes a turn, or hands it a result.
func (r row) startsTurn() bool {
	source := r.Provenance.SourceTool
	isResult := strings.HasPrefix(source, "subagent_") || strings.HasSuffix(source, "_generate")
	return r.Role == "user" && source != "main_session_restart_recovery" && !isResult
}

func (r row) isFailure() bool {
	return r.Role == "assistant" && r.StopReason == "error" || r.CustomType == "run-failed-before-reply"
}

// isAgents reports whether a row holds the agent's own words, and not the gateway's or those of a broken attempt.
func (r row) isAgents() bool {
	broken := r.isFailure() || r.Abort.Aborted || r.StopReason == "aborted"
	return r.Role == "assistant" && !broken && r.Model != "delivery-mirror" && !isGatewayNotice(r.Content.text)
}

// endsRun reports whether a run ended well with this row, be it by an answer or to wait for its sub-agents.
func (r row) endsRun() bool {
	stopped := r.Role == "assistant" && (r.StopReason == "stop" || r.StopReason == "length") && !r.Abort.Aborted
	return stopped || r.ToolName == "sessions_yield" && !r.IsError
}

func (r row) isAnswer() bool { return r.isAgents() && r.endsRun() }

// isFollowUp reports whether a run is one that the gateway starts to hand the agent a result of background work.
func isFollowUp(runID string) bool {
	source, _, _ := strings.Cut(runID, ":")
	return source == "announce" || strings.HasSuffix(source, "_generate")
}

type historyPage struct {
	Messages    []row `json:"messages"`
	HasMore     bool  `json:"hasMore"`
	NextOffset  int   `json:"nextOffset"`
	SessionInfo struct {
		HasActiveRun bool   `json:"hasActiveRun"`
		LastRunID    string `json:"lastRunId"`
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
}

// readHistory visits the session's pages, the newest first, while visit asks for more.
// A maxChars of 0 is the gateway's 8000.
func (r *run) readHistory(ctx context.Context, conn *link.Conn, maxChars int, visit func(historyPage) bool) error {
	params := sessionParams{SessionKey: r.session, Limit: historyRows, MaxChars: maxChars}
	for range maxPages {
		page, err := ask[historyPage](ctx, r.Gateway, conn, "chat.history", params)
		if err != nil || !visit(page) || !page.HasMore || page.NextOffset <= params.Offset {
			return err
		}
		params.Offset = page.NextOffset
	}
	return nil
}

// trace is what a session's history shows of a turn.
type trace struct {
	// runID is the id under which the turn began, or "" if it never did.
	runID string
	// began is the gateway's time of the turn's message.
	began int64
	// rows follow that message, oldest first.
	rows []row
	// active says that the turn is still going, as activeID if the gateway names it.
	active   bool
	activeID string
	// lastRunID is the session's newest run, which has no row if it was silent.
	lastRunID string
	// closed says that a later turn has begun, so this one will not be resumed.
	closed bool
}

// lastOwn is the newest row of the turn's own run, or of the one that resumed it.
func (t trace) lastOwn() row {
	for _, row := range slices.Backward(t.rows) {
		if !isFollowUp(row.Meta.RunID) && row.Role != "system" && (row.Role != "custom" || row.isFailure()) {
			return row
		}
	}
	return row{}
}

// acted reports whether the model has answered or used a tool, after which the turn must not run again.
func (t trace) acted() bool {
	return slices.ContainsFunc(t.rows, func(r row) bool { return r.isAgents() || r.Role == "toolResult" })
}

func (t trace) hasOtherRuns() bool {
	return slices.ContainsFunc(t.rows, func(r row) bool { return r.Meta.RunID != "" && r.Meta.RunID != t.runID })
}

// trace reads the history backwards as far as this turn, or the sideclaw turn before it.
func (r *run) trace(ctx context.Context, conn *link.Conn) (trace, error) {
	var found trace
	first := true
	err := r.readHistory(ctx, conn, 0, func(page historyPage) bool {
		for _, input := range page.Pending.Items {
			if input.State == "queued" && strings.HasPrefix(input.RunID, r.RunID) {
				found = trace{runID: input.RunID, active: true, activeID: input.RunID}
				return false
			}
		}
		if first {
			found.active, found.activeID = page.SessionInfo.HasActiveRun, page.InFlightRun.RunID
			found.lastRunID, first = page.SessionInfo.LastRunID, false
		}
		for _, earlier := range slices.Backward(page.Messages) {
			switch {
			case !earlier.startsTurn():
				found.rows = append(found.rows, earlier)
			case strings.HasPrefix(earlier.IdempotencyKey, r.RunID):
				found.runID, found.began = strings.TrimSuffix(earlier.IdempotencyKey, ":user"), earlier.Time
				return false
			case strings.HasPrefix(earlier.IdempotencyKey, task.RunIDPrefix):
				return false
			default:
				// Someone else wrote to the session. What followed is theirs, but for the results of background work.
				isTheirs := func(later row) bool { return !isFollowUp(later.Meta.RunID) }
				found = trace{closed: true, rows: slices.DeleteFunc(found.rows, isTheirs)}
			}
		}
		return true
	})
	if err != nil || found.runID == "" {
		return trace{}, err
	}
	slices.Reverse(found.rows)
	found.rows = withoutUnrelatedRuns(found.rows)
	return found, nil
}

// withoutUnrelatedRuns drops what the agent said when the gateway woke it for something else, such as
// a heartbeat or a command that has ended. The history hides the messages that start those runs.
func withoutUnrelatedRuns(rows []row) (kept []row) {
	// own is the id of the turn's run, or of the one that resumed it, once that has ended well.
	own := ""
	for _, r := range rows {
		switch runID := r.Meta.RunID; {
		case r.Role == "user":
			own = ""
		case runID == "" || isFollowUp(runID):
		case own != "" && runID != own:
			continue
		case r.endsRun():
			own = runID
		}
		kept = append(kept, r)
	}
	return kept
}

// wholeRow undoes the cut that the history makes in a long text, as far as the gateway allows.
func (r *run) wholeRow(ctx context.Context, conn *link.Conn, cut row) (row, error) {
	if !cut.Meta.Truncated {
		return cut, nil
	}
	params := sessionParams{SessionKey: r.session, MessageID: cut.Meta.ID, MaxChars: maxMessageChars}
	if cut.isAnswer() {
		whole, err := ask[struct {
			Message *row `json:"message"`
		}](ctx, r.Gateway, conn, "chat.message.get", params)
		if err != nil {
			return cut, err
		}
		if whole.Message == nil || whole.Message.Meta.Truncated {
			return cut, errors.New("its answer is too large to be read back from the history")
		}
		return *whole.Message, nil
	}
	// chat.message.get leaves out the text before a tool call.
	params.Limit, params.MaxChars = 1, maxHistoryChars
	page, err := ask[historyPage](ctx, r.Gateway, conn, "chat.history", params)
	start := text.Head(cut.Content.text, len(cut.Content.text)/2) // a message's blocks share its id
	for _, whole := range page.Messages {
		if whole.Meta.ID == cut.Meta.ID && strings.HasPrefix(whole.Content.text, start) && !whole.Meta.Truncated {
			return whole, nil
		}
	}
	return cut, err
}
