package openclaw

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/internal/reply"
)

// listedJobs is how many of a session's tasks are read. Those of the present turn changed last, so they come first.
const listedJobs = 100

// job is an entry of the gateway's task list, which outlasts a restart: a sub-agent, a picture being made, or a plain run.
type job struct {
	ID       string `json:"id"`
	RunID    string `json:"runId"`
	Kind     string `json:"kind"`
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

func (g *Gateway) jobs(ctx context.Context, conn *link.Conn, session string) ([]job, error) {
	list, err := ask[struct {
		Tasks []job `json:"tasks"`
	}](ctx, g, conn, "tasks.list", sessionParams{SessionKey: session, Limit: listedJobs})
	return list.Tasks, err
}

// backgroundWork is what a turn has left going on the gateway.
type backgroundWork struct {
	// since is the gateway's time of the turn's start, once it is known. Older jobs are other turns'.
	since int64
	jobs  []job
	// seen holds the jobs whose result the agent has had, whether or not it said anything.
	seen map[string]bool
}

// set keeps the jobs of this turn whose results are for the agent.
func (w *backgroundWork) set(jobs []job) {
	w.jobs = slices.DeleteFunc(jobs, func(j job) bool {
		return j.Created < w.since || !j.makesMedia() && cmp.Or(j.Delivery, "not_applicable") == "not_applicable"
	})
}

func (w *backgroundWork) isWaiting() bool {
	return slices.ContainsFunc(w.jobs, func(j job) bool { return j.isOwed() && !w.seen[j.ID] })
}

// awaitBackground returns the turn's rows once the agent has had every result that it is owed, and errRunning before.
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
		return trace{}, errRunning
	}
	found, err := r.trace(ctx, conn)
	if err != nil || found.runID == "" {
		work.jobs = nil
		return found, err
	}
	work.since = found.began
	work.set(work.jobs)
	if work.isWaiting() || len(work.jobs) > 0 && found.active {
		return trace{}, errRunning
	}
	for _, j := range work.jobs {
		if j.isLost() && !work.seen[j.ID] {
			return trace{}, fmt.Errorf("the agent could not answer its sub-agent's result: %s", r.scrub(cmp.Or(j.Error, j.Delivery)))
		}
	}
	return found, nil
}

// noteSeen finds the results to which the agent has said nothing. The gateway
// counts those as not delivered, and would keep the turn waiting for half an hour.
func (r *run) noteSeen(ctx context.Context, conn *link.Conn) error {
	work := &r.background
	unconfirmed := func(j job) bool { return !j.isRunning() && (j.isOwed() || j.isLost()) }
	if !slices.ContainsFunc(work.jobs, unconfirmed) {
		return nil
	}
	session, err := r.describe(ctx, conn, r.session)
	if err != nil || session == nil || session.Status != "done" || session.HasActiveRun {
		return err
	}
	if work.seen == nil {
		work.seen = map[string]bool{}
	}
	for _, j := range work.jobs {
		if unconfirmed(j) && strings.Contains(session.LastRunID, j.RunID) {
			work.seen[j.ID] = true
		}
	}
	return nil
}

// addTo tells the sender of the results that the agent's words do not carry.
func (w *backgroundWork) addTo(said *reply.Reply, found trace) {
	hasFiles := slices.ContainsFunc(found.rows, func(r row) bool { return r.isAgents() && len(r.Content.files) > 0 })
	for _, j := range w.jobs {
		spokeSince := slices.ContainsFunc(found.rows, func(r row) bool { return r.isAnswer() && r.Time >= j.Ended })
		switch {
		case j.makesMedia() && j.Status == "completed" && !hasFiles:
			said.Files = append(said.Files, "generated "+strings.TrimSuffix(j.Kind, "_generation"))
		case w.seen[j.ID] && !spokeSince:
			said.ResultWithheld = true
		}
	}
}
