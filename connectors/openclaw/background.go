package openclaw

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/openclaw/reply"
)

const (
	// listedJobs is how many of a session's tasks are read. Those of the present turn changed last, so they come first.
	listedJobs = 100
	// summaryWait is how long an idle session is given to start the run that sums its sub-agents up. That takes under a second.
	summaryWait = 10 * time.Second
)

// job is an entry of the gateway's task list, which outlasts a restart: a sub-agent, a picture being made, or a plain run.
type job struct {
	ID       string `json:"id"`
	RunID    string `json:"runId"`
	Kind     string `json:"kind"`
	Session  string `json:"childSessionKey"`
	Status   string `json:"status"`
	Delivery string `json:"deliveryStatus"`
	Error    string `json:"error"`
	Created  int64  `json:"createdAt"`
	Ended    int64  `json:"endedAt"`
}

func (j job) isRunning() bool { return j.Status == "queued" || j.Status == "running" }

func (j job) makesMedia() bool { return strings.HasSuffix(j.Kind, "_generation") }

// isOwed reports whether the gateway has yet to hand the agent this job's result.
// A job that makes media shows no delivery, and runs until the agent has had it.
func (j job) isOwed() bool {
	return j.Delivery == "pending" || j.Delivery == "session_queued" || j.makesMedia() && j.isRunning()
}

func (j job) isLost() bool { return j.Delivery == "failed" || j.Delivery == "parent_missing" }

// isNamedBy reports whether a run is the one that hands the agent this job's result.
func (j job) isNamedBy(runID string) bool {
	return isFollowUp(runID) && (strings.Contains(runID, j.RunID) || strings.Contains(runID, j.ID))
}

func (g *Gateway) jobs(ctx context.Context, conn *link.Conn, session string) ([]job, error) {
	list, err := ask[struct {
		Tasks []job `json:"tasks"`
	}](ctx, g, conn, "tasks.list", sessionParams{SessionKey: session, Limit: listedJobs})
	return list.Tasks, err
}

// backgroundWork is what a turn has left going on the gateway.
type backgroundWork struct {
	// since is the gateway's time of the turn's start, once it is known.
	since int64
	// jobs are this turn's, and older those of earlier turns.
	jobs, older []job
	// seen holds the ids of the jobs whose result the agent has had, whether or not it said anything.
	seen []string
	// idleSince is when the session was first found idle with no result owed.
	idleSince time.Time
}

// set keeps the jobs whose results are for the agent.
func (w *backgroundWork) set(jobs []job) {
	w.jobs, w.older = nil, nil
	for _, j := range jobs {
		switch {
		case !j.makesMedia() && cmp.Or(j.Delivery, "not_applicable") == "not_applicable":
		case j.Created < w.since:
			w.older = append(w.older, j)
		default:
			w.jobs = append(w.jobs, j)
		}
	}
}

// isEarlierTurns reports whether a row answers only the work of an earlier turn, such as one that was canceled.
func (w *backgroundWork) isEarlierTurns(r row) bool {
	isNamed := func(j job) bool { return j.isNamedBy(r.Meta.RunID) }
	return slices.ContainsFunc(w.older, isNamed) && !slices.ContainsFunc(w.jobs, isNamed)
}

func (w *backgroundWork) isSeen(j job) bool { return slices.Contains(w.seen, j.ID) }

func (w *backgroundWork) isWaiting() bool {
	return slices.ContainsFunc(w.jobs, func(j job) bool { return j.isOwed() && !w.isSeen(j) })
}

// isSummaryDue reports whether one more run is to come. After sub-agents that ran side by side, and whose results
// it handed over one by one, the gateway asks the agent for its final answer. No job shows that this is owed.
func (w *backgroundWork) isSummaryDue(found trace) bool {
	agents := slices.DeleteFunc(slices.Clone(w.jobs), job.makesMedia)
	if len(agents) < 2 {
		return false
	}
	last := slices.MaxFunc(agents, func(a, b job) int { return cmp.Compare(a.Created, b.Created) })
	ranBeside := slices.ContainsFunc(agents, func(j job) bool { return j.ID != last.ID && j.Ended > last.Created })
	isSummary := func(runID string) bool { return strings.Contains(runID, ":requester-settle:") && last.isNamedBy(runID) }
	if !ranBeside || isSummary(found.lastRunID) || slices.ContainsFunc(found.rows, func(r row) bool { return isSummary(r.Meta.RunID) }) {
		return false
	}
	if w.idleSince.IsZero() {
		w.idleSince = time.Now()
	}
	return time.Since(w.idleSince) < summaryWait
}

// awaitBackground returns the turn's rows once the agent has had every result that it is owed, and errUnfinished before.
func (r *run) awaitBackground(ctx context.Context, conn *link.Conn) (trace, error) {
	work := &r.background
	// The jobs are read before the rows, so that a delivered result is in them.
	jobs, err := r.jobs(ctx, conn, r.session)
	if err != nil {
		return trace{}, err
	}
	work.set(jobs)
	if err := r.noteSeen(ctx, conn); err != nil {
		return trace{}, err
	}
	if work.since != 0 && work.isWaiting() {
		return trace{}, errUnfinished
	}
	found, err := r.trace(ctx, conn)
	if err != nil || found.runID == "" {
		work.jobs = nil
		return found, err
	}
	work.since = found.began
	work.set(jobs)
	found.rows = slices.DeleteFunc(found.rows, work.isEarlierTurns)
	if work.isWaiting() || len(work.jobs) > 0 && found.active {
		work.idleSince = time.Time{}
		return trace{}, errUnfinished
	}
	if work.isSummaryDue(found) {
		return trace{}, errUnfinished
	}
	for _, j := range work.jobs {
		if j.isLost() && !work.isSeen(j) {
			return trace{}, fmt.Errorf("the agent could not answer its sub-agent's result: %s", r.scrub(cmp.Or(j.Error, j.Delivery)))
		}
	}
	return found, nil
}

// noteSeen finds the results to which the agent has said nothing. The gateway
// counts those as not delivered, and would keep the turn waiting for half an hour.
func (r *run) noteSeen(ctx context.Context, conn *link.Conn) error {
	work := &r.background
	for _, j := range work.jobs {
		if j.isRunning() || work.isSeen(j) || !j.isOwed() && !j.isLost() {
			continue
		}
		seen, err := r.hasSeen(ctx, conn, j)
		if err != nil {
			return err
		}
		if seen {
			work.seen = append(work.seen, j.ID)
			return errUnfinished // that run may have started more work since the jobs were read
		}
	}
	return nil
}

// hasSeen reports whether a run that handed the agent a job's result has ended well.
func (r *run) hasSeen(ctx context.Context, conn *link.Conn, j job) (bool, error) {
	// A result that is handed over by itself has a run id that can be worked out.
	end, err := r.wait(ctx, conn, "announce:v1:"+j.Session+":"+j.RunID, 0)
	if err != nil || end.Status == "ok" {
		return err == nil, err
	}
	// After a yield all results come in one run, which is then the session's last.
	session, err := r.describe(ctx, conn, r.session)
	return session != nil && session.Status == "done" && !session.HasActiveRun && j.isNamedBy(session.LastRunID), err
}

// addResults gives the sender the results that the agent's words do not carry.
func (r *run) addResults(ctx context.Context, conn *link.Conn, said *reply.Reply, found trace) error {
	hasFiles := slices.ContainsFunc(found.rows, func(r row) bool { return r.isAgents() && len(r.Content.files) > 0 })
	for _, j := range slices.Backward(r.background.jobs) {
		spokeSince := slices.ContainsFunc(found.rows, func(r row) bool {
			return r.isAnswer() && (r.Time > j.Ended || j.isNamedBy(r.Meta.RunID))
		})
		switch {
		case j.makesMedia() && j.Status == "completed" && !hasFiles:
			said.Files = append(said.Files, "generated "+strings.TrimSuffix(j.Kind, "_generation"))
		case (j.isOwed() || j.isLost()) && !spokeSince:
			// OpenClaw tells the agent to be silent when a result comes after its answer, be that only "I have started".
			result, err := r.subAgentsAnswer(ctx, conn, j)
			if isTransient(err) {
				return err
			}
			said.Messages = append(said.Messages, result.Messages...)
			said.ResultMissing = said.ResultMissing || result.Text(false) == ""
		}
	}
	return nil
}

// subAgentsAnswer is a sub-agent's last message, if it ended with one and its session is still there.
func (r *run) subAgentsAnswer(ctx context.Context, conn *link.Conn, j job) (reply.Reply, error) {
	child := &run{Gateway: r.Gateway, session: j.Session}
	var last row
	err := child.readHistory(ctx, conn, 0, func(page historyPage) bool {
		for _, row := range page.Messages {
			if row.Role == "assistant" {
				last = row
			}
		}
		return false
	})
	if err != nil || !last.isAnswer() {
		return reply.Reply{}, err
	}
	return child.readReply(ctx, conn, trace{rows: []row{last}})
}
