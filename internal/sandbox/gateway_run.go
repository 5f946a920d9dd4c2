package sandbox

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Script stands for the model: it is called once for each run, and must
// return when ctx ends, which it does on abort, timeout, crash and Close.
//
// An empty reply or NO_REPLY ends the run as incomplete. [ErrTimeout] ends it
// as timed out, [ErrYield] and [ErrCutOff] as they say, and any other error as a failure of the model's provider.
type Script func(ctx context.Context, run *Run) (reply string, err error)

// Ways in which a [Script] can end a run.
var (
	// ErrTimeout acts as though the run's timeout had passed.
	ErrTimeout = errors.New("sandbox: run timed out")
	// ErrYield calls sessions_yield, to wait for the sub-agents.
	ErrYield = errors.New("sandbox: run yielded")
	// ErrCutOff goes with a reply that reached the model's output limit.
	ErrCutOff = errors.New("sandbox: output limit")
	// ErrFiltered is the provider's content filter stopping the reply.
	ErrFiltered = errors.New("sandbox: content filter")
)

// ProviderError is how the gateway words a provider's HTTP status.
type ProviderError int

func (status ProviderError) Error() string {
	switch status {
	case http.StatusBadRequest:
		return "LLM request failed: provider rejected the request schema or tool payload."
	case http.StatusUnauthorized:
		return "Authentication failed (provider returned HTTP 401)."
	case http.StatusPaymentRequired:
		return "⚠️ scripted (m) returned a billing error."
	case http.StatusForbidden:
		return "⚠️ scripted/m request failed (authentication failed, HTTP 403)."
	case http.StatusNotFound:
		return "The selected model was not found by the provider."
	case http.StatusRequestEntityTooLarge:
		return "Context overflow: prompt too large for the model."
	}
	return "LLM request failed: provider returned an internal error."
}

var (
	errAborted = errors.New("aborted")
	errReplay  = errors.New("agent run failed")
	errNoTools = errors.New("no callable tools remain after resolving explicit tool allowlist")
	errFull    = errors.New("preflight compaction required but failed")
	errNoSlot  = errors.New("bundle-mcp: live runtime limit (256) reached")
	errSkill   = errors.New(`skill "weather" is not available to this agent`)
)

// Run is one turn of an agent. Its exported fields are fixed once the script is called.
type Run struct {
	ID                  string // the idempotency key
	AgentID, SessionKey string
	Message             string
	ExtraSystemPrompt   string
	Attachments         []Attachment
	Timeout             time.Duration
	Earlier             []Turn // the session's finished turns, oldest first
	// Resumes is the id of the run that a crash interrupted, if the gateway
	// started this one in its place. Message is then that run's.
	Resumes   string
	StartedAt time.Time

	// The rest is guarded by the gateway's mutex.
	gateway    *Gateway
	session    *session
	request    *gatewayRequest    // nil for a resume
	doomed     error              // fails without reaching the script
	cancel     context.CancelFunc // set once it starts
	text       string             // of the present message
	tools      int                // calls so far, each of which ends a message
	toolFailed bool               // the last one
	// freesSlot is cleanupBundleMcpOnRunEnd.
	freesSlot bool
	// job is set for a sub-agent's run, and answers for the run that hands its result to the parent.
	job, answers *job
	seq          int
	ended        signal
	endedAt      time.Time
	place        int // in the order of ending
	outcome      outcome
}

// Turn is a finished exchange in a session. A failed one has no Reply.
type Turn struct{ Message, Reply string }

// Attachment is an image sent with a message.
type Attachment struct {
	Type     string `json:"type"`
	MIMEType string `json:"mimeType"`
	FileName string `json:"fileName"`
	Content  []byte `json:"content"`
}

const agentFields = "message agentId provider model to replyTo sessionId sessionKey thinking deliver attachments channel " +
	"timeout lane modelRun promptMode extraSystemPrompt bootstrapContextMode inputProvenance forceRestartSafeTools idempotencyKey label " +
	"cleanupBundleMcpOnRunEnd"

type agentParams struct {
	Message, AgentID, SessionKey, IdempotencyKey string
	ExtraSystemPrompt, Channel, Provider, Model  string
	Deliver, CleanupBundleMcpOnRunEnd            bool
	Timeout                                      int
	Attachments                                  []Attachment
}

func (p *agentParams) check(client *gatewayClient) *gatewayError {
	words := strings.Fields(strings.ToLower(cut(strings.TrimSpace(p.Message), 10)))
	switch {
	case p.Message == "" || p.IdempotencyKey == "" || p.Timeout < 0:
		return invalid("invalid agent params: message and idempotencyKey are required, and timeout cannot be negative")
	case len(words) == 0:
		return unavailable("Message (--message) is required")
	case p.Deliver || p.Channel != "":
		return invalid("invalid agent params: no such channel is configured")
	case p.Provider+p.Model != "" && !client.may(scopeAdmin):
		return invalid("provider/model overrides are not authorized for this caller")
	case (words[0] == "/new" || words[0] == "/reset") && !client.may(scopeAdmin):
		return missingScope(scopeAdmin)
	case slices.ContainsFunc(p.Attachments, func(a Attachment) bool { return !strings.HasPrefix(a.MIMEType, "image/") }):
		return invalid("attachment: only images are supported")
	}
	return nil
}

func (g *Gateway) agent(r *gatewayRequest) *gatewayError {
	var p agentParams
	if failure := r.decode(&p, agentFields); failure != nil {
		return failure
	}
	if failure := p.check(r.client); failure != nil {
		return failure
	}
	if known := g.runs[p.IdempotencyKey]; known != nil && known.endedAt.IsZero() {
		r.respond(known.status("in_flight"), nil)
		return nil
	} else if known != nil && g.cached(known) {
		r.respond(known.outcome.final, known.outcome.failure)
		return nil
	}
	key, agent, failure := g.resolve(p.SessionKey, p.AgentID)
	if failure != nil {
		return failure
	}
	if refusal := g.session(key).refusal(); refusal != "" {
		return invalid(`Session "` + key + `" ` + refusal)
	}
	run := &Run{
		ID: p.IdempotencyKey, AgentID: agent.ID, SessionKey: key, Message: p.Message,
		ExtraSystemPrompt: p.ExtraSystemPrompt, Attachments: p.Attachments, Timeout: time.Duration(p.Timeout) * time.Second,
		gateway: g, session: g.session(key), request: r, freesSlot: p.CleanupBundleMcpOnRunEnd,
	}
	scanned := !strings.HasPrefix(p.Message, "/")
	if agent.NoSkills && scanned && strings.Count(p.Message, "$weather") > strings.Count(p.Message, `\$weather`) {
		run.doomed = errSkill
	}
	if err := g.prepare(run); err != nil {
		run.doomed = err
	}
	if failure := g.enqueue(run); failure != nil {
		return failure
	}
	g.runs[run.ID] = run
	r.respond(run.status("accepted"), nil)
	g.schedule()
	return nil
}

// enqueue admits a run whose key is not in the cache, but may be in the session's history.
func (g *Gateway) enqueue(run *Run) *gatewayError {
	s := run.session
	switch {
	case len(s.queue) > 0 && s.queue[0].Resumes == run.ID:
		if s.queue[0].cancel != nil {
			return unavailable("session changed while starting work").because("SESSION_WORK_START_CHANGED")
		}
		s.queue[0].end() // the resend takes the place of a resume that has not begun
		s.queue[0] = run
	case slices.ContainsFunc(s.dropped, func(input pendingInput) bool { return input.RunID == run.ID }):
		return unavailable("Pending input ownership ended; submit a new turn to continue")
	default:
		if s.started[run.ID] {
			run.doomed = errReplay
		}
		s.queue = append(s.queue, run)
	}
	if s.queue[0] == run {
		g.ready = append(g.ready, run)
	}
	return nil
}

// schedule starts waiting runs while there are slots.
func (g *Gateway) schedule() {
	for len(g.ready) > 0 && g.running < g.opts.maxConcurrent() {
		run := g.ready[0]
		g.ready = g.ready[1:]
		if run.endedAt.IsZero() {
			g.begin(run)
		}
	}
}

func (g *Gateway) begin(run *Run) {
	g.running++
	s := run.session
	s.used, s.status, s.lastRunID = time.Now(), "running", run.ID
	if run.doomed == nil && !g.takeSlot(s) {
		run.doomed = errNoSlot
	}
	if g.opts.ContextBytes > 0 && s.size() > g.opts.ContextBytes {
		run.doomed = errFull
	}
	// The history hides the message of a follow-up, and gets nothing from a run whose compaction fails.
	if !s.started[run.ID] && run.answers == nil && !errors.Is(run.doomed, errFull) {
		s.started[run.ID] = true
		row := historyRow{Role: "user", IdempotencyKey: run.ID + ":user", text: run.Message}
		if run.Resumes != "" {
			row.text = "[System] Your previous turn was interrupted by a gateway restart. Continue it."
			row.Provenance.Kind, row.Provenance.SourceTool = "internal_system", "main_session_restart_recovery"
		}
		s.append(row)
	}
	ctx, cancel := context.WithCancel(g.ctx)
	run.cancel, run.Earlier, run.StartedAt = cancel, slices.Clip(s.turns), time.Now()
	run.emitLifecycle("start")

	end := func(reply string, err error) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.finish(run, reply, err)
	}
	if run.doomed != nil {
		g.spawn(func() { end("", run.doomed) })
		return
	}
	g.Runs.Add(run)
	script := g.opts.Script
	if script == nil {
		script = func(context.Context, *Run) (string, error) { return "A scripted reply.", nil }
	}
	g.spawn(func() {
		if run.Timeout > 0 {
			defer time.AfterFunc(run.Timeout, func() { end("", ErrTimeout) }).Stop()
		}
		end(script(ctx, run))
	})
}

// end marks a run as over, after which its script has no effect.
func (run *Run) end() {
	run.endedAt = time.Now()
	run.ended.notify()
	if run.cancel != nil {
		run.cancel()
		run.gateway.running--
	}
}

func (g *Gateway) finish(run *Run, reply string, err error) {
	if !run.endedAt.IsZero() {
		return
	}
	run.end()
	g.finished++
	run.place = g.finished
	run.conclude(reply, err)
	if run.freesSlot {
		g.freeSlot(run.session)
	}
	if run.request != nil {
		run.request.respond(run.outcome.final, run.outcome.failure)
	}

	s := run.session
	if s.queue[0] != run {
		s.queue = slices.DeleteFunc(s.queue, func(other *Run) bool { return other == run })
	} else if s.queue = s.queue[1:]; len(s.queue) > 0 {
		g.ready = append(g.ready, s.queue[0])
	}
	g.settleJobs(run, err)
	g.schedule()
}

func (g *Gateway) agentWait(r *gatewayRequest) *gatewayError {
	p := struct {
		RunID     string
		TimeoutMs int
	}{TimeoutMs: 30_000}
	if failure := r.decode(&p, "runId timeoutMs"); failure != nil {
		return failure
	}
	run := g.runs[p.RunID]
	if run == nil || g.forgotten(run) {
		run = new(Run) // never ends, so that an unknown run looks like a slow one
	}
	g.spawn(func() {
		ctx, cancel := context.WithTimeout(r.client.ctx, time.Duration(p.TimeoutMs)*time.Millisecond)
		defer cancel()
		result := waitResult{RunID: p.RunID, Status: "timeout"}
		if run.ended.wait(ctx, &g.mu, func() bool { return run.place > 0 }) == nil {
			result = run.outcome.wait
		}
		r.respond(result, nil)
	})
	return nil
}
