package openclaw

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/openclaw/reply"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/text"
)

// gatewayNotices start the texts that the gateway passes off as the agent's. No field marks them.
var gatewayNotices = []string{
	"The tool run finished, but no final summary was produced",
	"⚠️ Reply truncated at the model's output token limit",
	"↪️ Model Fallback",
}

func isGatewayNotice(words string) bool {
	return slices.ContainsFunc(gatewayNotices, func(notice string) bool { return strings.HasPrefix(words, notice) })
}

// runResponse is either response to "agent".
type runResponse struct {
	Status     string `json:"status"`
	Summary    string `json:"summary"`
	StopReason string `json:"stopReason"`
	Result     struct {
		Payloads []struct {
			Text        string   `json:"text"`
			MediaURL    string   `json:"mediaUrl"`
			MediaURLs   []string `json:"mediaUrls"`
			IsError     bool     `json:"isError"`
			IsReasoning bool     `json:"isReasoning"`
		} `json:"payloads"`
		Meta struct {
			Aborted     bool   `json:"aborted"`
			Yielded     bool   `json:"yielded"`
			StopReason  string `json:"stopReason"`
			RawText     string `json:"finalAssistantRawText"`
			ToolSummary struct {
				Calls int `json:"calls"`
			} `json:"toolSummary"`
			Error struct {
				Kind    string `json:"kind"`
				Message string `json:"message"`
			} `json:"error"`
		} `json:"meta"`
	} `json:"result"`
}

// result is what is known of a run that has ended well.
type result struct {
	// messages are those of the final response, which leaves out all that came before a tool call.
	messages []reply.Message
	// whole says that the final response is all there is, as it is for most runs without a tool call.
	whole bool
	// warning is what the gateway says of a tool that failed, when the agent has said nothing since.
	warning string
}

// resultOf reads a final response. Failures come in several shapes, some with ok:true and a text.
func (r *run) resultOf(final runResponse) (*result, error) {
	meta := final.Result.Meta
	ended := &result{whole: meta.ToolSummary.Calls == 0 && !meta.Yielded && !r.stream.needsHistory()}
	var errorTexts []string
	for _, payload := range final.Result.Payloads {
		switch {
		case payload.IsError:
			errorTexts = append(errorTexts, payload.Text)
		case !payload.IsReasoning && !isGatewayNotice(payload.Text):
			files := slices.Concat(payload.MediaURLs, []string{payload.MediaURL})
			ended.messages = append(ended.messages, reply.Message{Text: payload.Text, Files: files})
		}
	}
	if len(ended.messages) == 0 {
		ended.warning = r.scrub(strings.Join(errorTexts, " "))
	}
	switch {
	case meta.Error.Kind == "incomplete_turn" && text.IsSilence(meta.RawText) && isEmptyReply(meta.Error.Message):
		ended.messages, ended.warning = nil, ""
		return ended, nil
	case final.Summary == "aborted":
		return nil, errAborted
	case final.Status == "timeout":
		return nil, fault.New(fault.Timeout, "the gateway ended the run")
	case final.Status != "ok" || meta.Aborted || meta.StopReason == "error" || ended.warning != "" && ended.whole:
		return nil, errors.New(r.scrub(cmp.Or(strings.Join(errorTexts, " "), final.Summary, final.Status)))
	}
	if meta.StopReason == "length" && len(ended.messages) > 0 {
		ended.messages[len(ended.messages)-1].CutOff = true
	}
	return ended, nil
}

// isEmptyReply tells a model that chose to say nothing from one that its provider stopped, as a content filter does.
func isEmptyReply(problem string) bool {
	return problem == "" || strings.Contains(problem, "couldn't generate a response")
}

// answer is all that the agent said in a turn whose own run has ended. It waits for what that run left going.
func (r *run) answer(ctx context.Context, conn *link.Conn) (string, error) {
	if r.result.whole {
		return reply.Reply{Messages: r.result.messages}.Text(r.SkipNarration), nil
	}
	found, err := r.awaitBackground(ctx, conn)
	if err != nil {
		return "", err
	}
	if found.runID == "" && len(r.result.messages) == 0 {
		return "", errors.New("its answer is neither in the final response nor in the session's history")
	}
	said, err := r.readReply(ctx, conn, found)
	if err != nil {
		return "", err
	}
	if !found.lastOwn().isAnswer() {
		// A runtime need not keep its answer in the gateway's history.
		said.Messages = append(said.Messages, r.result.messages...)
	}
	for _, message := range r.result.messages {
		// What a tool attaches is in the final response alone.
		said.Files = append(said.Files, message.Files...)
	}
	if err := r.addResults(ctx, conn, &said, found); err != nil {
		return "", err
	}
	r.recordApprovals(found.rows)
	if found.hasOtherRuns() {
		// The runs that the gateway starts by itself keep their MCP slot. A failure only leaves it taken.
		_ = r.freeSlot(ctx, conn, r.session)
	}
	if r.result.warning != "" && said.Text(true) == "" {
		return "", errors.New(r.result.warning) // silence would hide that the work was not done
	}
	return said.Text(r.SkipNarration), nil
}

// readReply gathers the agent's messages from a turn's rows.
func (r *run) readReply(ctx context.Context, conn *link.Conn, found trace) (reply.Reply, error) {
	var said reply.Reply
	var lastID string
	for _, row := range found.rows {
		if !row.isAgents() {
			continue
		}
		whole, err := r.wholeRow(ctx, conn, row)
		if err != nil {
			return said, err
		}
		message := reply.Message{
			Text: whole.fullText(), Files: whole.Content.files, Raw: true,
			BeforeTool: !row.isAnswer(), CutOff: row.StopReason == "length" || whole.Meta.Truncated,
		}
		if row.Meta.ID != "" && row.Meta.ID == lastID {
			// The history gives each block of a message before a tool call a row of its own.
			said.Messages[len(said.Messages)-1].Extend(message)
		} else {
			said.Messages = append(said.Messages, message)
		}
		lastID = row.Meta.ID
	}
	return said, nil
}
