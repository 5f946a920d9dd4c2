package sandbox

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
)

// job is work that goes on after the run that started it. It is an entry of tasks.list.
type job struct {
	ID       string `json:"id"`
	RunID    string `json:"runId"`
	Kind     string `json:"kind"`
	Session  string `json:"childSessionKey,omitempty"`
	Status   string `json:"status"`
	Delivery string `json:"deliveryStatus"`
	Error    string `json:"error,omitempty"`
	Created  int64  `json:"createdAt"`
	Ended    int64  `json:"endedAt,omitempty"`

	parent, child *Run
	answered      bool
	// image is the name of the picture that the job makes, if it is not a sub-agent.
	image string
}

// UseTool ends the text streamed so far with a tool call that has this result.
func (run *Run) UseTool(name, result string, failed bool) {
	run.ifRunning(func() { run.useTool(name, result, failed) })
}

// Buffer is Stream for text that comes at once with a tool call. The gateway tells of it only on one line, at that call.
func (run *Run) Buffer(text string) {
	run.ifRunning(func() { run.text += text })
}

func (run *Run) ifRunning(change func()) {
	run.gateway.mu.Lock()
	defer run.gateway.mu.Unlock()
	if run.endedAt.IsZero() {
		change()
	}
}

func (run *Run) useTool(name, result string, failed bool) {
	rows := []historyRow{
		{Role: "assistant", text: run.text},
		{Role: "assistant", StopReason: "toolUse"},
		{Role: "toolResult", ToolName: name, IsError: failed, text: result},
	}
	if run.text == "" {
		rows = rows[1:]
	} else {
		preamble := strings.Join(strings.Fields(run.text), " ")
		run.emit("agent", runEvent{Stream: "item", Data: streamData{Kind: "preamble", Phase: "end", Preamble: preamble}})
	}
	for _, row := range rows {
		row.Meta.RunID = run.ID
		run.session.append(row)
	}
	run.text, run.toolFailed = "", failed
	run.tools++
	for _, phase := range []string{"start", "end"} {
		run.emit("agent", runEvent{Stream: "item", Data: streamData{Kind: "tool", Phase: phase}})
	}
}

// Spawn calls sessions_spawn. The script is called for the sub-agent with the
// task as its message, and then in the parent's session with the sub-agent's reply.
func (run *Run) Spawn(task string) {
	run.ifRunning(func() {
		run.useTool("sessions_spawn", `{"status":"accepted"}`, false)
		j := run.addJob("subagent", "pending")
		j.Session = "agent:" + run.AgentID + ":subagent:" + uuid.NewString()
		j.child = run.gateway.startRun(&Run{
			ID: j.RunID, AgentID: run.AgentID, SessionKey: j.Session, Message: task, job: j, freesSlot: true,
		})
		run.gateway.schedule()
	})
}

// GenerateImage calls image_generate. The script is called again after this run, and its reply gets the picture.
func (run *Run) GenerateImage(name string) {
	run.ifRunning(func() {
		run.useTool("image_generate", "Background task started", false)
		j := run.addJob("image_generation", "not_applicable")
		j.image = name
		run.gateway.announce(j, "image_generate:"+j.ID+":ok:agent-loop", "The image is ready.")
	})
}

func (run *Run) addJob(kind, delivery string) *job {
	j := &job{
		ID: uuid.NewString(), RunID: uuid.NewString(), Kind: kind, Status: "running", Delivery: delivery,
		Created: run.session.now(), parent: run,
	}
	run.session.jobs = append(run.session.jobs, j)
	return j
}

// startRun queues a run of the gateway's own.
func (g *Gateway) startRun(run *Run) *Run {
	run.gateway, run.session = g, g.session(run.SessionKey)
	g.runs[run.ID] = run
	_ = g.enqueue(run) // its id is new
	return run
}

func (g *Gateway) announce(j *job, runID, result string) {
	g.startRun(&Run{ID: runID, AgentID: j.parent.AgentID, SessionKey: j.parent.SessionKey, Message: result, answers: j})
}

func (g *Gateway) endChild(j *job, status, result string) {
	j.Status, j.Ended = status, j.parent.session.now()
	g.announce(j, "announce:v1:"+j.child.SessionKey+":"+j.RunID, result)
}

// settleJobs records what the end of a run means for background work.
// The real gateway tries a failed or silent follow-up a few more times.
func (g *Gateway) settleJobs(run *Run, err error) {
	reply := run.outcome.wait.TerminalReply.Text
	switch j := run.answers; {
	case errors.Is(err, errAborted):
		g.cancelJobs(run.session, func(j *job) bool { return j.parent == run })
	case run.job != nil && run.job.Status == "running":
		g.endChild(run.job, "completed", reply)
	case j == nil:
	case j.image != "":
		j.Status, j.Ended = "completed", j.parent.session.now()
	case run.outcome.failure != nil:
		j.Delivery, j.Error = "failed", run.outcome.failure.Message
	case reply != "" || errors.Is(err, ErrYield):
		j.Delivery = "delivered"
	}
	if j := run.answers; j != nil && j.child != nil && !j.answered {
		j.answered = true
		g.askForSummary(j)
	}
}

// summaryDelay is the pause in which nothing shows that a summary will be asked for.
const summaryDelay = 400 * time.Millisecond

// askForSummary starts one more run once all the sub-agents of a run that started several have been answered.
func (g *Gateway) askForSummary(last *job) {
	var ids []string
	for _, j := range last.parent.session.jobs {
		if j.parent == last.parent && j.child != nil {
			if !j.answered {
				return
			}
			ids = append(ids, j.RunID)
		}
	}
	if len(ids) < 2 {
		return
	}
	g.spawn(func() {
		if sleep(g.ctx, summaryDelay) {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.announce(last, "announce:requester-settle:"+strings.Join(ids, ","), "Every sub-agent has settled.")
			g.schedule()
		}
	})
}

func (g *Gateway) cancelJobs(s *session, chosen func(*job) bool) {
	for _, j := range s.jobs {
		if j.Status == "running" && j.child != nil && chosen(j) {
			j.Status, j.Delivery = "cancelled", "not_applicable"
			g.finish(j.child, "", errAborted)
		}
	}
}

// recoverJobs tells the parents of the sub-agents that a crash interrupted, or whose results they had not answered.
func (g *Gateway) recoverJobs(jobs []*job) {
	for _, j := range jobs {
		if j.Delivery == "pending" {
			g.endChild(j, strings.Replace(j.Status, "running", "failed", 1), "The sub-agent was interrupted by a restart.")
		}
	}
}

func (g *Gateway) tasksList(r *gatewayRequest) *gatewayError {
	var p sessionParams
	key, _, failure := g.decodeSession(r, &p, "sessionKey limit")
	if failure != nil {
		return failure
	}
	jobs := []*job{}
	if s := g.sessions[key]; s != nil {
		jobs = append(jobs, last(s.jobs, max(1, p.Limit))...)
	}
	slices.Reverse(jobs)
	r.respond(struct {
		Tasks []*job `json:"tasks"`
	}{jobs}, nil)
	return nil
}
