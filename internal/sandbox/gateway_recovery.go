package sandbox

import (
	"cmp"
	"time"

	"github.com/google/uuid"
)

// How long the real gateway remembers an ended run.
const (
	cacheEntries  = 1000
	cacheLifetime = 5 * time.Minute
	waitLifetime  = 10 * time.Minute
)

func (g *Gateway) cached(run *Run) bool {
	return run.place > max(g.expired, g.finished-cacheEntries) && time.Since(run.endedAt) < cacheLifetime
}

func (g *Gateway) forgotten(run *Run) bool {
	return !run.endedAt.IsZero() && (run.place <= g.forgot || time.Since(run.endedAt) > waitLifetime)
}

// ExpireCache acts as five minutes would: ended runs leave the idempotency
// cache, though agent.wait still knows them.
func (g *Gateway) ExpireCache() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.expired = g.finished
}

// ForgetRuns acts as ten minutes would: only the history recalls ended runs.
func (g *Gateway) ForgetRuns() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.expired, g.forgot = g.finished, g.finished
}

// Crash acts as kill -9 would, and the gateway stays away until Restart.
// History survives, queued runs are lost, and running ones will be resumed.
func (g *Gateway) Crash() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.GoAway()
	for _, s := range g.sessions {
		queue := s.queue
		s.queue = nil
		g.freeSlot(s)
		for _, run := range queue {
			run.end()
			switch {
			case run.job != nil || run.answers != nil: // Restart tells the parent
			case run.cancel == nil && run.Resumes == "":
				s.dropped = append(s.dropped, run.pending("interrupted"))
			case run.doomed == nil:
				s.queue = []*Run{{
					ID: uuid.NewString(), Resumes: cmp.Or(run.Resumes, run.ID),
					AgentID: run.AgentID, SessionKey: run.SessionKey, Message: run.Message, Attachments: run.Attachments,
					gateway: g, session: s,
				}}
			}
		}
	}
	g.bootID, g.booted, g.runs, g.ready = uuid.NewString(), time.Now(), map[string]*Run{}, nil
}

// Restart crashes the gateway if it is up, then starts it on the same address
// with a new boot id. Interrupted runs resume, under new ids, after ResumeDelay.
func (g *Gateway) Restart() {
	g.Crash()
	g.mu.Lock()
	defer g.mu.Unlock()
	var resumes []*Run
	var interrupted []*job
	for _, s := range g.sessions {
		interrupted = append(interrupted, s.jobs...)
		for _, run := range s.queue {
			resumes, g.runs[run.ID] = append(resumes, run), run
		}
	}
	delay := g.opts.ResumeDelay
	g.spawn(func() {
		if sleep(g.ctx, delay) {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.ready = append(g.ready, resumes...)
			g.recoverJobs(interrupted)
			g.schedule()
		}
	})
	g.ComeBack()
}
