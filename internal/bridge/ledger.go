package bridge

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// maxInputBytes bounds one task's message and context.
	maxInputBytes = 4 << 20
	// maxHeldBytes bounds the text of the live turns, and likewise that of delegations and of posts.
	maxHeldBytes = 256 << 20
	// maxOutbound bounds the waiting delegations, and the undelivered posts.
	maxOutbound = 8192
	// spareRefusals is room beyond the queue for refusals on their way out. One sender gets a tenth.
	spareRefusals = 10_000
	// biteShows is how long a full queue stays in status.
	biteShows = time.Minute

	// Names of loads and of daily counts.
	allTurns    = "turns"
	allGuests   = "guests"
	refusals    = "refusals"
	delegations = "delegations"
	posts       = "posts"
)

type load struct{ tasks, bytes int }

// ledger counts what is held and what was spent today, and refuses past the limits.
type ledger struct {
	limits config.Limits
	loads  map[string]load
	day    time.Time
	counts map[string]int
	bites  map[string]bite
}

// bite is a limit that has refused something.
type bite struct {
	problem fault.Problem
	until   time.Time
}

func newLedger(limits config.Limits) ledger {
	return ledger{limits: limits, loads: map[string]load{}, bites: map[string]bite{}}
}

// accounts names the loads that a task counts towards.
func accounts(t *task.Task) []string {
	switch {
	case t.Kind == task.Delegation:
		return []string{delegations}
	case t.Kind == task.Post:
		return []string{posts}
	case t.State == task.Failed && t.Started.IsZero():
		return []string{refusals, refusals + "/" + t.Sender}
	case t.Trust.IsGuest():
		return []string{allTurns, allGuests, guestAccount(t)}
	}
	return []string{allTurns}
}

func guestAccount(t *task.Task) string { return "guest/" + t.Sender }

// charge sets what is held against a task to its present size.
func (l *ledger) charge(e *entry) {
	l.discharge(e)
	e.accounts, e.charged = accounts(&e.task), e.task.Input.Size()+len(e.task.Answer)
	l.add(e, 1)
}

func (l *ledger) discharge(e *entry) {
	l.add(e, -1)
	e.accounts = nil
}

func (l *ledger) add(e *entry, sign int) {
	for _, name := range e.accounts {
		if sum := (load{l.loads[name].tasks + sign, l.loads[name].bytes + sign*e.charged}); sum.tasks == 0 {
			delete(l.loads, name)
		} else {
			l.loads[name] = sum
		}
	}
}

// fits reports whether t keeps an account within a percentage of the limits.
func (l *ledger) fits(account string, t *task.Task, tasks, percent int) bool {
	held := l.loads[account]
	return held.tasks < share(tasks, percent) && held.bytes+t.Input.Size() <= share(maxHeldBytes, percent)
}

func share(whole, percent int) int { return int((int64(whole)*int64(percent) + 99) / 100) }

// allowRefusal says whether a refusal can still be recorded and delivered in its turn.
func (l *ledger) allowRefusal(t *task.Task) error {
	if l.loads[refusals].tasks >= spareRefusals || l.loads[refusals+"/"+t.Sender].tasks >= spareRefusals/10 {
		return l.queueFull("too many refused tasks wait to be answered")
	}
	return nil
}

// allowOutbound says whether one more delegation or post may wait.
func (l *ledger) allowOutbound(t *task.Task) error {
	if account := accounts(t)[0]; !l.fits(account, t, maxOutbound, 100) {
		return fault.New(fault.Busy, "too many %s are waiting; the limit is %d, or %d MiB", account, maxOutbound, maxHeldBytes>>20)
	}
	return nil
}

// allowTurn checks a turn against the queue's limits and the guests' daily cap.
// One guest gets at most half of either, so that it cannot starve the others.
func (l *ledger) allowTurn(t *task.Task) ([]journal.Change, error) {
	queued, perDay := l.limits.QueuedTasks, l.limits.GuestTurnsPerDay
	const raise = "It resets at midnight UTC. To allow more, raise SIDECLAW_GUEST_TURNS_PER_DAY."
	switch {
	case t.Input.Size() > maxInputBytes:
		return nil, fault.New(fault.TooLarge, "the task has %d bytes of text; the limit is %d", t.Input.Size(), maxInputBytes)
	case !l.fits(allTurns, t, queued, 100):
		return nil, l.queueFull("the queue is full")
	case !t.Trust.IsGuest():
		return nil, nil
	case !l.fits(allGuests, t, queued, 90):
		return nil, l.queueFull("guests have filled their share of the queue")
	case !l.fits(guestAccount(t), t, queued, 50):
		return nil, l.queueFull("one sender has filled its share of the queue")
	case l.today()[allGuests] >= perDay:
		return nil, l.dayOver("guest_daily_limit", fmt.Sprintf("guests have used today's %d turns", perDay), raise)
	case l.today()[guestAccount(t)] >= share(perDay, 50):
		return nil, l.dayOver("sender_daily_limit", fmt.Sprintf("one sender has used its half of today's %d guest turns", perDay), raise)
	}
	return []journal.Change{l.spend(allGuests), l.spend(guestAccount(t))}, nil
}

func (l *ledger) allowDelegation() ([]journal.Change, error) {
	if perDay := l.limits.DelegationsPerDay; l.today()[delegations] >= perDay {
		return nil, l.dayOver("delegation_daily_limit", fmt.Sprintf("today's %d delegations are used up", perDay),
			"It resets at midnight UTC. To allow more, raise SIDECLAW_DELEGATIONS_PER_DAY.")
	}
	return []journal.Change{l.spend(delegations)}, nil
}

func startOfDay() time.Time { return time.Now().UTC().Truncate(24 * time.Hour) }

func (l *ledger) today() map[string]int {
	if day := startOfDay(); !day.Equal(l.day) {
		l.day, l.counts = day, map[string]int{}
	}
	return l.counts
}

func (l *ledger) spend(name string) journal.Change {
	l.today()[name]++
	return journal.SetCount(l.day, name, l.counts[name])
}

func (l *ledger) queueFull(message string) error {
	remedy := "See who is sending with `sideclaw tasks list`, or raise SIDECLAW_QUEUED_TASKS or SIDECLAW_CONCURRENT_TURNS."
	l.bites["queue_full"] = bite{fault.Problem{Code: "queue_full", Message: message, Remedy: remedy}, time.Now().Add(biteShows)}
	return fault.New(fault.Busy, "%s", message)
}

func (l *ledger) dayOver(code, message, remedy string) error {
	l.bites[code] = bite{fault.Problem{Code: code, Message: message, Remedy: remedy}, l.day.Add(24 * time.Hour)}
	return fault.New(fault.DailyLimit, "%s", message)
}

func (l *ledger) problems() (problems []fault.Problem) {
	for _, code := range slices.Sorted(maps.Keys(l.bites)) {
		if bite := l.bites[code]; time.Now().Before(bite.until) {
			problems = append(problems, bite.problem)
		}
	}
	return problems
}
