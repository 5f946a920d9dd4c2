package sandbox

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
)

// The gateway's words for a session that takes no more work.
const (
	SessionEnded  = "ended during restart recovery. Use /new or /reset to start a replacement session."
	SessionPaused = "is paused as a precaution. Review the provider findings in chat before continuing."
)

// BlockSession makes a session refuse every run, with [SessionEnded] or [SessionPaused].
func (g *Gateway) BlockSession(key, why string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.session(key).blocked = why
}

// AgeSessions acts as that much idle time would. After 30 days the gateway archives all but a channel's session.
func (g *Gateway) AgeSessions(idle time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for key, s := range g.sessions {
		s.used = s.used.Add(-idle)
		_, rest, _ := strings.Cut(strings.TrimPrefix(key, "agent:"), ":")
		if time.Since(s.used) > 30*24*time.Hour && !strings.HasPrefix(rest, "arp:channel:") {
			s.archived = true
		}
	}
}

// SessionKeys lists the sessions, archived or not.
func (g *Gateway) SessionKeys() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Sorted(maps.Keys(g.sessions))
}

func (s *session) refusal() string {
	if s.blocked == "" && s.archived {
		return "is archived. Restore it before starting new work."
	}
	return s.blocked
}

func (s *session) size() (bytes int) {
	for _, row := range s.rows {
		bytes += len(row.text)
	}
	return bytes
}

func (g *Gateway) takeSlot(s *session) bool {
	if s.hasSlot || len(g.mcpTools()) == 0 {
		return true
	}
	if g.slots >= cmp.Or(g.opts.MCPSlots, 256) {
		return false
	}
	s.hasSlot = true
	g.slots++
	return true
}

func (g *Gateway) freeSlot(s *session) {
	if s.hasSlot {
		s.hasSlot = false
		g.slots--
	}
}

type sessionRow struct {
	describedModel
	Key          string `json:"key"`
	SessionID    string `json:"sessionId"`
	Status       string `json:"status,omitempty"`
	LastRunID    string `json:"lastRunId,omitempty"`
	Archived     bool   `json:"archived"`
	HasActiveRun bool   `json:"hasActiveRun"`
	LastActivity int64  `json:"lastActivityAt"`
}

func (g *Gateway) sessionRow(agentID, key string) sessionRow {
	s := g.sessions[key]
	return sessionRow{g.describeModel(agentID, key), key, s.id, s.status, s.lastRunID, s.archived, len(s.queue) > 0, s.used.UnixMilli()}
}

func (g *Gateway) sessionsDescribe(r *gatewayRequest) *gatewayError {
	key, agent, failure := g.decodeSession(r, new(sessionParams), "key")
	if failure != nil {
		return failure
	}
	var answer struct {
		Session *sessionRow `json:"session"`
	}
	if g.sessions[key] != nil {
		answer.Session = new(g.sessionRow(agent.ID, key))
	}
	r.respond(answer, nil)
	return nil
}

// sessionsList always sorts by activity, the newest first.
func (g *Gateway) sessionsList(r *gatewayRequest) *gatewayError {
	var p struct {
		AgentID, Archived            string
		Limit, Offset, ActiveMinutes int
	}
	if failure := r.decode(&p, "agentId archived sortBy limit offset activeMinutes"); failure != nil {
		return failure
	}
	var keys []string
	for key, s := range g.sessions {
		recent := p.ActiveMinutes == 0 || time.Since(s.used).Minutes() < float64(p.ActiveMinutes)
		if strings.HasPrefix(key, "agent:"+p.AgentID+":") && recent && (!s.archived || p.Archived == "all") {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b string) int {
		return cmp.Or(g.sessions[b].used.Compare(g.sessions[a].used), cmp.Compare(a, b))
	})
	rows := []sessionRow{}
	for _, key := range keys[min(p.Offset, len(keys)):min(p.Offset+p.Limit, len(keys))] {
		rows = append(rows, g.sessionRow(p.AgentID, key))
	}
	r.respond(struct {
		Total    int          `json:"totalCount"`
		Sessions []sessionRow `json:"sessions"`
	}{len(keys), rows}, nil)
	return nil
}

// changeSession serves a method that needs an existing session, and has nothing to say but that it worked.
func (g *Gateway) changeSession(r *gatewayRequest, fields string, change func(key string, s *session, p sessionParams) *gatewayError) *gatewayError {
	var p sessionParams
	key, _, failure := g.decodeSession(r, &p, fields)
	s := g.sessions[key]
	switch {
	case failure != nil:
	case s == nil || p.ExpectedSessionID != "" && p.ExpectedSessionID != s.id:
		failure = invalid("the session has changed")
	default:
		failure = change(key, s, p)
	}
	if failure == nil {
		r.respond(struct {
			OK bool `json:"ok"`
		}{true}, nil)
	}
	return failure
}

func (g *Gateway) sessionsPatch(r *gatewayRequest) *gatewayError {
	return g.changeSession(r, "key archived expectedSessionId", func(_ string, s *session, p sessionParams) *gatewayError {
		if p.ExpectedSessionID == "" {
			return invalid("expectedSessionId is required")
		}
		s.archived = p.Archived
		if s.archived {
			g.stop(s)
		}
		return nil
	})
}

func (g *Gateway) sessionsDelete(r *gatewayRequest) *gatewayError {
	return g.changeSession(r, "key archivedOnly deleteTranscript expectedSessionId", func(key string, s *session, p sessionParams) *gatewayError {
		if !p.ArchivedOnly || !s.archived {
			return missingScope(scopeAdmin)
		}
		g.freeSlot(s)
		delete(g.sessions, key)
		return nil
	})
}

func (g *Gateway) sessionsAbort(r *gatewayRequest) *gatewayError {
	return g.changeSession(r, "key clearQueued", func(_ string, s *session, p sessionParams) *gatewayError {
		g.stop(s)
		if p.ClearQueued {
			g.freeSlot(s)
		}
		return nil
	})
}

func (g *Gateway) stop(s *session) {
	g.cancelJobs(s, func(*job) bool { return true })
	for _, run := range slices.Backward(slices.Clone(s.queue)) {
		g.finish(run, "", errAborted)
	}
}

// sessionsFork copies what stands before a message, under a key of the gateway's choosing.
func (g *Gateway) sessionsFork(r *gatewayRequest) *gatewayError {
	var p sessionParams
	key, agent, failure := g.decodeSession(r, &p, "sessionKey entryId")
	if failure != nil {
		return failure
	}
	s := cmp.Or(g.sessions[key], new(session))
	at, found := s.rowByID[p.EntryID]
	if !found || s.rows[at].Role != "user" {
		return invalid("the entry is not a user message of this session")
	}
	fork := "agent:" + agent.ID + ":dashboard:" + uuid.NewString()
	g.copySession(fork, s.rows[:at], s.turns[:s.rows[at].turns])
	r.respond(struct {
		SessionKey string `json:"sessionKey"`
	}{fork}, nil)
	return nil
}

// copySession replaces any session that has the key.
func (g *Gateway) copySession(key string, rows []historyRow, turns []Turn) {
	delete(g.sessions, key)
	s := g.session(key)
	s.rows, s.turns = slices.Clone(rows), slices.Clone(turns)
	for i, row := range rows {
		s.rowByID[row.Meta.ID] = i
	}
}
