package relay

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
)

// The relay does not push what an agent missed, so mentions are looked for in the listing.
const (
	// overlap reaches back before the cursor, since broadcasts can overtake each other.
	overlap = 30 * time.Second
	// maxLookBack is shorter than the journal's memory of what was answered.
	maxLookBack = 6 * 24 * time.Hour
	// clockSlack is the skew that a Date header, with its whole seconds, cannot show.
	clockSlack      = 2 * time.Second
	checkpointEvery = time.Minute
)

// now is the time on the relay's clock.
func (a *Account) now() time.Time { return a.onRelayClock(time.Now()) }

func (a *Account) onRelayClock(at time.Time) time.Time { return at.Add(time.Duration(a.skew.Load())) }

func (a *Account) isFuture(at time.Time) bool { return at.After(a.now().Add(clockSlack)) }

func (a *Account) noteClock(header http.Header) {
	if at, err := http.ParseTime(header.Get("Date")); err == nil {
		skew := time.Until(at)
		if skew.Abs() <= clockSlack {
			skew = 0
		}
		a.skew.Store(int64(skew))
	}
}

// findChannels opens the channels in which something may have been missed. Each then catches up by itself.
func (a *Account) findChannels(ctx context.Context) {
	stored, _ := a.inbox.StateNames(a.stateName + "/")
	for _, id := range stored {
		a.channel(id)
	}
	_ = a.retry(ctx, catchUpFailing, "the list of channels", func() (err error) {
		ids := a.settings.Channels
		if len(ids) == 0 {
			ids, err = a.memberships(ctx)
		}
		for _, id := range ids {
			if c := a.channel(canonical(id)); c != nil {
				c.joined.Store(true)
			}
		}
		return err
	})
}

// checkpoint records that everything so far has been handled, if that is so.
func (a *Account) checkpoint(ctx context.Context, conn *link.Conn) {
	now := a.now()
	// The pong proves that the socket lived until now. After a laptop's sleep it only seems to.
	if conn.Confirm(ctx) != nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, c := range a.channels {
		if c.catchUp != nil || len(c.jobs) > 0 {
			return
		}
	}
	a.state.SeenUntil = now.Add(-overlap).UnixNano()
	a.inbox.SaveState(a.stateName, a.state)
}

// catchUp is a channel's search for what it missed.
type catchUp struct {
	stop context.CancelFunc
	// wait ends with the search, or when live messages have waited long enough for it.
	wait context.Context
}

// startCatchUpLocked starts a catch-up, in place of any that is under way.
func (a *Account) startCatchUpLocked(c *channel) {
	if c.catchUp != nil {
		c.catchUp.stop()
	}
	ctx, stop := context.WithCancel(a.lifetime)
	wait, endWait := context.WithTimeout(ctx, a.maxWait)
	c.catchUp, c.overflowed = &catchUp{stop, wait}, false
	a.goLocked(func() {
		defer stop()
		defer endWait()
		_ = a.retry(ctx, catchUpFailing, c.id, func() error { return c.readMissed(ctx) })
		a.mu.Lock()
		defer a.mu.Unlock()
		if ctx.Err() == nil {
			c.catchUp = nil
		}
	})
}

// awaitCatchUp lets missed mentions go before live ones, unless the listing is slow or down.
func (c *channel) awaitCatchUp() {
	for running, _ := c.behind(); running != nil && running.wait.Err() == nil; running, _ = c.behind() {
		<-running.wait.Done()
	}
}

// behind returns the catch-up under way, and reports whether there may be messages that the channel has not seen.
func (c *channel) behind() (*catchUp, bool) {
	c.account.mu.Lock()
	defer c.account.mu.Unlock()
	return c.catchUp, c.catchUp != nil || c.overflowed
}

// readMissed handles what the listing has since the cursor.
func (c *channel) readMissed(ctx context.Context) error {
	a, began := c.account, c.account.now()
	cursor, since := c.resumePoint()
	skipped, err := a.listSince(ctx, a.catchUps, channelPath(c.id), since, func(m Message) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if at := m.time(); !at.IsZero() { // one without a time may be of any age
			c.handleMessageLocked(m, !at.After(cursor) || a.isFuture(at))
			c.moveCursorLocked(at)
		}
	})
	if skipped {
		a.report(catchUpSkipped, c.id, fmt.Errorf("more than %d were missed", maxListed))
		time.AfterFunc(24*time.Hour, func() { a.report(catchUpSkipped, c.id, nil) })
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.moveCursorLocked(began.Add(-overlap)) // a quiet channel is not read from the same place for ever
	}
	c.saveLocked()
	return err
}

// resumePoint returns the time until which the channel has been handled, and the time from which to read.
func (c *channel) resumePoint() (cursor, since time.Time) {
	a := c.account
	c.mu.Lock()
	defer c.mu.Unlock()
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, stored := range []*int64{&c.state.Cursor, &a.state.SeenUntil} {
		if a.isFuture(time.Unix(0, *stored)) {
			*stored = 0 // it would hide all that comes before it; the tasks' keys keep a longer read from repeating
		}
	}
	handled := max(c.state.Cursor, a.state.SeenUntil)
	from := max(handled-int64(overlap), a.state.FirstStart, c.state.Floor, a.now().Add(-maxLookBack).UnixNano())
	return time.Unix(0, handled), time.Unix(0, from)
}

func (c *channel) moveCursorLocked(to time.Time) {
	if to.After(time.Unix(0, c.state.Cursor)) && !c.account.isFuture(to) {
		c.state.Cursor = to.UnixNano()
	}
}
