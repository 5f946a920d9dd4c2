// Package limits counts the work in hand and what was spent today, and refuses
// what would pass a limit. It is not safe for concurrent use.
package limits

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// maxInputBytes bounds one task's message and context.
	maxInputBytes = 4 << 20
	// maxHeldBytes bounds the text of the unfinished turns, and likewise that of delegations and of posts.
	maxHeldBytes = 256 << 20
	// maxOutbound bounds the waiting delegations, and the undelivered posts.
	maxOutbound = 8192
	// maxRefusals is room beyond the queue for refusals on their way out. One sender gets a tenth.
	maxRefusals = 10_000
	// queueFullShows is how long a full queue stays in status.
	queueFullShows = time.Minute
)

// Names of accounts. The journal has the daily counts under these.
const (
	Guests      = "guests"
	Delegations = "delegations"
	turns       = "turns"
	refusals    = "refusals"
	posts       = "posts"
)

// Limiter applies the limits.
type Limiter struct {
	limits config.Limits
	// loads is what the unfinished tasks add up to, by account.
	loads  map[string]load
	day    time.Time
	counts map[string]int
	// reached holds the limits that have refused something, by their problem's code.
	reached map[string]reachedLimit
}

type load struct{ tasks, bytes int }

type reachedLimit struct {
	problem fault.Problem
	until   time.Time
}

// Today is the day that counts belong to.
func Today() time.Time { return time.Now().UTC().Truncate(24 * time.Hour) }

// New returns a limiter that starts from today's counts.
func New(limits config.Limits, counts map[string]int) *Limiter {
	return &Limiter{
		limits: limits, loads: map[string]load{}, day: Today(), counts: counts, reached: map[string]reachedLimit{},
	}
}

// accounts names the loads that a task counts towards.
func accounts(t *task.Task) []string {
	switch {
	case t.Phase == task.PhaseNew || t.Phase == task.PhaseDone:
		return nil
	case t.Kind == task.Delegation:
		return []string{Delegations}
	case t.Kind == task.Post:
		return []string{posts}
	case t.IsRefusal():
		return []string{refusals, refusals + "/" + t.Sender}
	case t.Trust.IsGuest():
		return []string{turns, Guests, guestAccount(t)}
	}
	return []string{turns, string(t.Trust)}
}

func guestAccount(t *task.Task) string { return "guest/" + t.Sender }

// Add counts a task as work in hand, unless it is done.
func (l *Limiter) Add(t *task.Task) { l.change(t, 1) }

// Remove undoes Add for the same value.
func (l *Limiter) Remove(t *task.Task) { l.change(t, -1) }

func (l *Limiter) change(t *task.Task, sign int) {
	for _, name := range accounts(t) {
		sum := l.loads[name]
		l.loads[name] = load{sum.tasks + sign, sum.bytes + sign*t.Size}
		if l.loads[name].tasks == 0 {
			delete(l.loads, name)
		}
	}
}

// fits reports whether t keeps an account within a percentage of the limits.
func (l *Limiter) fits(account string, t *task.Task, tasks, percent int) bool {
	held := l.loads[account]
	return held.tasks < share(tasks, percent) && held.bytes+t.Input.Size() <= share(maxHeldBytes, percent)
}

func share(whole, percent int) int { return int((int64(whole)*int64(percent) + 99) / 100) }

// Allow says why a new task may not be taken. If it may, Allow spends what it costs of today's counts, and names those.
func (l *Limiter) Allow(t *task.Task) (spent []string, err error) {
	switch {
	case t.Kind == task.Post:
		err = l.checkOutbound(posts, t)
	case t.Kind == task.Delegation:
		spent, err = []string{Delegations}, l.checkDelegation(t)
	case t.State.IsOutcome():
		err = l.checkRefusal(t)
	case t.Input.Size() > maxInputBytes:
		err = fault.New(fault.TooLarge, "the task has %d bytes of text; the limit is %d", t.Input.Size(), maxInputBytes)
	case t.Trust.IsGuest():
		spent, err = []string{Guests, guestAccount(t)}, l.checkGuest(t)
	case !l.fits(turns, t, l.limits.QueuedTasks, 100) && !l.fits(string(t.Trust), t, l.limits.QueuedTasks, 10):
		// The owner, and the trusted senders together, always get a tenth, whatever others' turns and answers hold.
		err = l.queueFull("the queue is full")
	}
	if err != nil {
		return nil, err
	}
	for _, name := range spent {
		l.Counts()[name]++
	}
	return spent, nil
}

func (l *Limiter) checkRefusal(t *task.Task) error {
	if l.loads[refusals].tasks >= maxRefusals || l.loads[refusals+"/"+t.Sender].tasks >= maxRefusals/10 {
		return l.queueFull("too many refused tasks wait to be answered")
	}
	return nil
}

func (l *Limiter) checkOutbound(account string, t *task.Task) error {
	if l.fits(account, t, maxOutbound, 100) {
		return nil
	}
	return fault.New(fault.Busy, "too many %s are waiting; the limit is %d, or %d MiB",
		account, maxOutbound, maxHeldBytes>>20)
}

func (l *Limiter) checkDelegation(t *task.Task) error {
	if perDay := l.limits.DelegationsPerDay; l.Counts()[Delegations] >= perDay {
		message := fmt.Sprintf("today's %d delegations are used up", perDay)
		return l.dailyLimit("delegation_daily_limit", message, "SIDECLAW_DELEGATIONS_PER_DAY")
	}
	return l.checkOutbound(Delegations, t)
}

// checkGuest gives one guest at most half of the queue and of the day's turns, so that it cannot starve the others.
func (l *Limiter) checkGuest(t *task.Task) error {
	const setting = "SIDECLAW_GUEST_TURNS_PER_DAY"
	queued, perDay := l.limits.QueuedTasks, l.limits.GuestTurnsPerDay
	switch {
	case !l.fits(turns, t, queued, 100):
		return l.queueFull("the queue is full")
	case !l.fits(Guests, t, queued, 90):
		return l.queueFull("guests have filled their share of the queue")
	case !l.fits(guestAccount(t), t, queued, 50):
		return l.queueFull("one sender has filled its share of the queue")
	case l.Counts()[Guests] >= perDay:
		return l.dailyLimit("guest_daily_limit", fmt.Sprintf("guests have used today's %d turns", perDay), setting)
	case l.Counts()[guestAccount(t)] >= share(perDay, 50):
		message := fmt.Sprintf("one sender has used its half of today's %d guest turns", perDay)
		return l.dailyLimit("sender_daily_limit", message, setting)
	}
	return nil
}

// Counts returns today's counts by name.
func (l *Limiter) Counts() map[string]int {
	if day := Today(); !day.Equal(l.day) {
		l.day, l.counts = day, map[string]int{}
	}
	return l.counts
}

func (l *Limiter) queueFull(message string) error {
	remedy := "See who is sending with `sideclaw tasks list`, or raise SIDECLAW_QUEUED_TASKS or SIDECLAW_CONCURRENT_TURNS."
	problem := fault.Problem{Code: "queue_full", Message: message, Remedy: remedy}
	l.reached[problem.Code] = reachedLimit{problem, time.Now().Add(queueFullShows)}
	return fault.New(fault.Busy, "%s", message)
}

func (l *Limiter) dailyLimit(code, message, setting string) error {
	remedy := "It resets at midnight UTC. To allow more, raise " + setting + "."
	l.reached[code] = reachedLimit{fault.Problem{Code: code, Message: message, Remedy: remedy}, l.day.Add(24 * time.Hour)}
	return fault.New(fault.DailyLimit, "%s", message)
}

// Problems lists the limits that have refused something lately.
func (l *Limiter) Problems() (problems []fault.Problem) {
	for _, code := range slices.Sorted(maps.Keys(l.reached)) {
		if limit := l.reached[code]; time.Now().Before(limit.until) {
			problems = append(problems, limit.problem)
		}
	}
	return problems
}
