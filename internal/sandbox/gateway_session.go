package sandbox

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
)

// session is one conversation. It survives a crash, but for its queue.
type session struct {
	id      string
	rows    []historyRow
	rowByID map[string]int
	started map[string]bool // run ids that have a user row
	dropped []pendingInput  // inputs that were queued and never ran
	turns   []Turn
	queue   []*Run // the first is running, or next to
	jobs    []*job

	clock             int64
	used              time.Time
	status, lastRunID string
	archived, hasSlot bool
	// blocked is why the session takes no more work, in the gateway's words.
	blocked string
}

type textBlock struct {
	Type string `json:"type"`
	Text string `json:"text,omitempty"`
	Alt  string `json:"alt,omitempty"`
}

func textContent(text string) []textBlock { return []textBlock{{Type: "text", Text: text}} }

type historyRow struct {
	Role           string `json:"role"`
	Content        any    `json:"content"` // a string for the user, else text blocks
	Timestamp      int64  `json:"timestamp"`
	StopReason     string `json:"stopReason,omitempty"`
	IdempotencyKey string `json:"idempotencyKey,omitempty"`
	ToolName       string `json:"toolName,omitempty"`
	IsError        bool   `json:"isError,omitempty"`
	Provenance     struct {
		Kind       string `json:"kind"`
		SourceTool string `json:"sourceTool"`
	} `json:"provenance,omitzero"`
	Delivery struct {
		TTS struct {
			Text string `json:"text"`
		} `json:"tts"`
	} `json:"openclawDelivery,omitzero"`
	Abort struct {
		Aborted bool   `json:"aborted"`
		RunID   string `json:"runId"`
	} `json:"openclawAbort,omitzero"`
	Meta struct {
		ID             string `json:"id"`
		RunID          string `json:"runId,omitempty"`
		IdempotencyKey string `json:"idempotencyKey,omitempty"`
		Seq            int    `json:"seq,omitempty"`
		Truncated      bool   `json:"truncated,omitempty"`
	} `json:"__openclaw"`
	text, image string
	// turns is how many of the session's turns had finished before it.
	turns int
}

type pendingInput struct {
	RunID   string     `json:"runId"`
	State   string     `json:"state"` // queued, cancelled or interrupted
	Message historyRow `json:"message"`
}

func (run *Run) pending(state string) pendingInput {
	return pendingInput{run.ID, state, historyRow{Role: "user", text: run.Message}.withText(historyCut)}
}

// Cuts, in characters, that the real gateway makes.
const (
	historyCut = 8000
	waitCut    = 4096
)

func cut(text string, chars int) string {
	for i := range text {
		if chars == 0 {
			return text[:i]
		}
		chars--
	}
	return text
}

func (row historyRow) withText(maxChars int) historyRow {
	text := cut(row.text, maxChars)
	if row.Meta.Truncated = len(text) < len(row.text); row.Meta.Truncated {
		text += "\n...(truncated)..."
	}
	switch {
	case row.Role == "user":
		row.Content = text
	case row.image != "":
		row.Content = append(textContent(text), textBlock{Type: "image", Alt: row.image})
	default:
		row.Content = textContent(text)
	}
	return row
}

// now is the time in milliseconds, but never the same twice: the real gateway's steps are that far apart.
func (s *session) now() int64 {
	s.clock = max(s.clock+1, time.Now().UnixMilli())
	return s.clock
}

func (s *session) append(row historyRow) {
	row.Timestamp, row.turns = s.now(), len(s.turns)
	row.Meta.ID, row.Meta.Seq, row.Meta.IdempotencyKey = uuid.NewString(), len(s.rows)+1, row.IdempotencyKey
	s.rowByID[row.Meta.ID] = len(s.rows)
	s.rows = append(s.rows, row)
}

func (g *Gateway) session(key string) *session {
	if g.sessions[key] == nil {
		g.sessions[key] = &session{id: uuid.NewString(), used: time.Now(), rowByID: map[string]int{}, started: map[string]bool{}}
	}
	return g.sessions[key]
}

// sessionParams are those of any method that names a session.
type sessionParams struct {
	SessionKey, Key, AgentID string
	RunID, MessageID         string
	Limit, Offset, MaxChars  int

	EntryID, ExpectedSessionID, ParentSessionKey string
	Archived, ArchivedOnly, ClearQueued, Fork    bool
}

func (g *Gateway) decodeSession(r *gatewayRequest, p *sessionParams, fields string) (string, *GatewayAgent, *gatewayError) {
	if failure := r.decode(p, fields); failure != nil {
		return "", nil, failure
	}
	if p.SessionKey+p.Key == "" {
		return "", nil, invalid("invalid " + r.Method + " params: a session key is required")
	}
	return g.resolve(p.SessionKey+p.Key, p.AgentID)
}

// resolve gives a session key its full form, agent:<id>:<rest>, and finds the agent.
func (g *Gateway) resolve(key, agentID string) (string, *GatewayAgent, *gatewayError) {
	key = strings.ToLower(key)
	if rest, ok := strings.CutPrefix(key, "agent:"); ok {
		var owner string
		owner, key, _ = strings.Cut(rest, ":")
		if agentID != "" && agentID != owner {
			return "", nil, invalid(`agent "` + agentID + `" does not match session key agent "` + owner + `"`)
		}
		agentID = owner
	}
	if agentID == "" {
		if len(g.opts.Agents) != 1 {
			return "", nil, invalid("several agents are configured; the session key must name one")
		}
		agentID = g.opts.Agents[0].ID
	}
	agent := g.opts.agent(agentID)
	if agent == nil {
		return "", nil, invalid(`unknown agent id "` + agentID + `"`)
	}
	return "agent:" + agentID + ":" + cmp.Or(key, "main"), agent, nil
}

func (g *Gateway) sessionsCreate(r *gatewayRequest) *gatewayError {
	var p sessionParams
	key, _, failure := g.decodeSession(r, &p, "key agentId label permissionMode parentSessionKey fork")
	if failure == nil && p.Fork {
		parent := g.sessions[p.ParentSessionKey]
		if parent == nil {
			return invalid("unknown parent session")
		}
		g.copySession(key, parent.rows, parent.turns)
	}
	if failure == nil {
		r.respond(struct {
			OK        bool   `json:"ok"`
			Key       string `json:"key"`
			SessionID string `json:"sessionId"`
		}{true, key, g.session(key).id}, nil)
	}
	return failure
}

func (g *Gateway) subscribe(r *gatewayRequest) *gatewayError {
	key, _, failure := g.decodeSession(r, new(sessionParams), "key agentId")
	if failure != nil {
		return failure
	}
	if r.Method == "sessions.messages.subscribe" {
		r.client.subscribed[key] = true
	} else {
		delete(r.client.subscribed, key)
	}
	r.respond(struct {
		Subscribed bool   `json:"subscribed"`
		Key        string `json:"key"`
	}{r.client.subscribed[key], key}, nil)
	return nil
}

type history struct {
	SessionKey    string       `json:"sessionKey"`
	SessionID     string       `json:"sessionId,omitempty"`
	Messages      []historyRow `json:"messages"`
	HasMore       bool         `json:"hasMore"`
	NextOffset    int          `json:"nextOffset,omitempty"`
	TotalMessages int          `json:"totalMessages"`
	PendingInputs struct {
		Items []pendingInput `json:"items"`
		Total int            `json:"total"`
	} `json:"pendingInputs"`
	SessionInfo struct {
		HasActiveRun bool   `json:"hasActiveRun"`
		LastRunID    string `json:"lastRunId,omitempty"`
	} `json:"sessionInfo"`
	InFlightRun struct {
		RunID string `json:"runId"`
		Text  string `json:"text"`
	} `json:"inFlightRun,omitzero"`
}

func (g *Gateway) chatHistory(r *gatewayRequest) *gatewayError {
	var p sessionParams
	key, _, failure := g.decodeSession(r, &p, "sessionKey agentId limit offset maxChars messageId")
	if failure != nil {
		return failure
	}
	if p.Limit < 0 || p.Limit > 1000 || p.Offset < 0 {
		return invalid("invalid chat.history params: limit or offset is out of range")
	}
	s := cmp.Or(g.sessions[key], new(session))
	h := history{SessionKey: key, SessionID: s.id, Messages: []historyRow{}, TotalMessages: len(s.rows)}
	older := s.rows[:max(0, len(s.rows)-p.Offset)]
	if i, found := s.rowByID[p.MessageID]; found {
		older = s.rows[:i+1]
	}
	for _, row := range last(older, cmp.Or(p.Limit, 200)) {
		h.Messages = append(h.Messages, row.withText(cmp.Or(p.MaxChars, historyCut)))
	}
	if h.HasMore = len(h.Messages) < len(older); h.HasMore {
		h.NextOffset = p.Offset + len(h.Messages)
	}
	pending := append([]pendingInput{}, s.dropped...)
	for _, run := range s.queue {
		if run.cancel != nil {
			h.InFlightRun.RunID, h.InFlightRun.Text = run.ID, run.text
		} else if run.Resumes == "" {
			pending = append(pending, run.pending("queued"))
		}
	}
	h.PendingInputs.Items, h.PendingInputs.Total = last(pending, 20), len(pending)
	h.SessionInfo.HasActiveRun, h.SessionInfo.LastRunID = len(s.queue) > 0, s.lastRunID
	r.respond(h, nil)
	return nil
}

func (g *Gateway) chatMessageGet(r *gatewayRequest) *gatewayError {
	var p sessionParams
	key, _, failure := g.decodeSession(r, &p, "sessionKey agentId messageId maxChars")
	if failure != nil {
		return failure
	}
	var result struct {
		OK      bool        `json:"ok"`
		Message *historyRow `json:"message,omitempty"`
		Reason  string      `json:"unavailableReason,omitempty"`
	}
	s := cmp.Or(g.sessions[key], new(session))
	if i, ok := s.rowByID[p.MessageID]; ok {
		result.OK, result.Message = true, new(s.rows[i].withText(cmp.Or(p.MaxChars, 1_000_000)))
		if result.Message.Role == "assistant" && result.Message.StopReason == "" { // the text before a tool call is left out
			result.Message = new(historyRow{Role: "assistant", StopReason: "toolUse"}.withText(0))
		}
	} else {
		result.Reason = "not_found"
	}
	r.respond(result, nil)
	return nil
}

func (g *Gateway) chatAbort(r *gatewayRequest) *gatewayError {
	var p sessionParams
	key, _, failure := g.decodeSession(r, &p, "sessionKey agentId runId")
	if failure != nil {
		return failure
	}
	runs := slices.DeleteFunc(slices.Clone(cmp.Or(g.sessions[key], new(session)).queue),
		func(run *Run) bool { return p.RunID != "" && run.ID != p.RunID })
	if slices.ContainsFunc(runs, func(run *Run) bool { return !run.abortableBy(r.client) }) {
		return invalid("unauthorized")
	}
	ids := []string{}
	for _, run := range runs {
		ids = append(ids, run.ID)
	}
	r.respond(struct {
		OK      bool     `json:"ok"`
		Aborted bool     `json:"aborted"`
		RunIDs  []string `json:"runIds"`
	}{true, len(ids) > 0, ids}, nil)
	for _, run := range slices.Backward(runs) { // so that none starts in place of the one before it
		g.finish(run, "", errAborted)
	}
	return nil
}

func (run *Run) abortableBy(c *gatewayClient) bool {
	if run.request == nil { // the gateway's own resume
		return true
	}
	owner := run.request.client
	return owner == c || (c.device != "" && c.device == owner.device) || c.may(scopeAdmin)
}
