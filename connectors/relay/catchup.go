package relay

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/wire"
)

// The relay does not push what an agent missed, so mentions are looked for in the listing.
const (
	// overlap reaches back before the cursor, since broadcasts can overtake each other.
	overlap = 30 * time.Second
	// maxLookBack is shorter than the journal's memory of what was answered.
	maxLookBack  = 6 * 24 * time.Hour
	catchUpRetry = 5 * time.Second
	// quickTries is how often live frames wait for a failing listing, to keep their order.
	quickTries = 4
	// clockSlack is the skew that a Date header, with its whole seconds, cannot show.
	clockSlack = 2 * time.Second
)

// now is the time on the relay's clock.
func (a *Account) now() time.Time { return a.onRelayClock(time.Now()) }

func (a *Account) onRelayClock(at time.Time) time.Time { return at.Add(time.Duration(a.skew.Load())) }

func (a *Account) noteClock(header http.Header) {
	if at, err := http.ParseTime(header.Get("Date")); err == nil {
		skew := time.Until(at)
		if skew.Abs() <= clockSlack {
			skew = 0
		}
		a.skew.Store(int64(skew))
	}
}

// markGap notes a new connection, and reports whether anything can have been missed before it.
func (a *Account) markGap(dialed time.Time) bool {
	a.mu.Lock()
	if a.state.FirstStart == 0 {
		if err := a.inbox.LoadState(a.stateName(), a.state); err != nil {
			a.log.Error("cannot read the account's cursor; what was missed stays unanswered", "error", err)
		}
	}
	missed := a.state.FirstStart != 0
	if missed {
		a.gaps++
	} else {
		a.state.FirstStart = a.onRelayClock(dialed).UnixNano()
		a.inbox.SaveState(a.stateName(), a.state)
	}
	a.mu.Unlock()
	if !missed {
		_ = a.inbox.Flush(a.lifetime) // a crash right now must not make the next start a first one
	}
	return missed
}

// keepUp catches up with every channel, then moves the account's mark along while the link lives.
func (a *Account) keepUp(ctx context.Context, conn *link.Conn, missed bool) {
	stored, _ := a.inbox.StateNames(a.stateName() + "/")
	visit := func(ids []string) {
		for _, id := range ids {
			if !a.Allows(id) {
				continue
			}
			if c := a.channel(canonical(id)); c != nil {
				c.do(c.catchUpIfBehind)
			}
		}
	}
	visit(slices.Concat(stored, a.settings.Channels))
	for delay := time.Second / 4; missed && len(a.settings.Channels) == 0; delay = min(2*delay, time.Minute) {
		ids, err := a.memberships(ctx)
		if visit(ids); !isTransient(err) {
			break
		}
		if !link.Sleep(ctx, max(delay, wire.RetryAfter(err))) {
			return
		}
	}
	for link.Sleep(ctx, a.markEvery) {
		// The pong proves that the socket lived until now. After a laptop's sleep it only seems to.
		if now := a.now(); conn.Confirm(ctx) == nil && !slices.ContainsFunc(a.knownChannels(), (*channel).isBehind) {
			a.mu.Lock()
			a.state.SeenUntil = now.Add(-overlap).UnixNano()
			a.inbox.SaveState(a.stateName(), a.state)
			a.mu.Unlock()
		}
	}
}

func (c *channel) isBehind() bool {
	c.account.mu.Lock()
	defer c.account.mu.Unlock()
	return c.caughtUp != c.account.gaps || c.overflows != c.overflowsMended
}

// catchUpIfBehind runs before any live frame. If the listing stays down, live frames go first.
func (c *channel) catchUpIfBehind() {
	if c.retrying || !c.isBehind() {
		return
	}
	began := time.Now()
	err := c.catchUp()
	for try := 1; err != nil && try < quickTries && (try == 1 || time.Since(began) < catchUpRetry) && wire.RetryAfter(err) < catchUpRetry; try++ {
		link.Sleep(c.account.lifetime, max(wire.RetryAfter(err), time.Duration(try)*100*time.Millisecond))
		err = c.catchUp()
	}
	if err != nil && c.account.lifetime.Err() == nil {
		c.account.log.Warn("cannot look for missed mentions yet", "error", err)
		c.retrying = true
		c.after(max(catchUpRetry, wire.RetryAfter(err)), func() {
			c.retrying = false
			c.catchUpIfBehind()
		})
	}
}

// catchUp handles what the listing has since the cursor. It fails only if another try may work.
func (c *channel) catchUp() error {
	a := c.account
	a.mu.Lock()
	gaps, overflows, began := a.gaps, c.overflows, a.now()
	cursor := max(c.state.Cursor, a.state.SeenUntil)
	since := max(cursor-int64(overlap), a.state.FirstStart, c.state.Floor, began.Add(-maxLookBack).UnixNano())
	a.mu.Unlock()

	a.listings <- struct{}{}
	messages, err := a.listSince(a.lifetime, threadPath(address{channelID: c.id}), time.Unix(0, since))
	<-a.listings
	if isTransient(err) {
		return err
	}
	if err != nil {
		a.log.Warn("the relay will not list a channel, so mentions missed there stay unanswered", "channel", c.id, "error", err)
	}
	a.mu.Lock()
	c.caughtUp, c.overflowsMended = gaps, overflows
	a.mu.Unlock()
	for _, m := range messages {
		if !m.time().IsZero() { // one without a time may be of any age
			c.see(m, m.time().UnixNano() <= cursor)
		}
	}
	if err == nil && began.Add(-overlap).UnixNano() > c.state.Cursor && c.state.Cursor != 0 {
		c.state.Cursor = began.Add(-overlap).UnixNano() // a quiet channel is not read from the same place for ever
		c.unsaved = true
	}
	return nil
}
