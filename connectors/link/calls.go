package link

import (
	"context"
	"crypto/rand"
	"strconv"
	"sync"
	"sync/atomic"
)

// Calls matches replies to requests. Its ids are unique across connections and
// restarts, so a late reply never answers a newer request.
type Calls[Reply any] struct {
	serial atomic.Uint64
	// waiting maps an id to its func(Reply).
	waiting sync.Map
}

var idPrefix = rand.Text()[:8] + "-"

// Call is one request that waits for its replies.
type Call[Reply any] struct {
	ID      string
	calls   *Calls[Reply]
	conn    *Conn
	replies chan Reply
}

// NewID returns an id for a request whose reply nobody waits for.
func (c *Calls[Reply]) NewID() string { return idPrefix + strconv.FormatUint(c.serial.Add(1), 10) }

// Listen gives the replies to an id from NewID to handle, on the reader's goroutine, until Forget.
func (c *Calls[Reply]) Listen(id string, handle func(Reply)) { c.waiting.Store(id, handle) }

// Forget stops listening to an id.
func (c *Calls[Reply]) Forget(id string) { c.waiting.Delete(id) }

// Answer hands a reply to whoever listens to its id.
func (c *Calls[Reply]) Answer(id string, reply Reply) {
	if handle, found := c.waiting.Load(id); found {
		handle.(func(Reply))(reply)
	}
}

// Open starts to collect the replies to a request that will be sent on conn.
func (c *Calls[Reply]) Open(conn *Conn) Call[Reply] {
	replies := make(chan Reply, 2) // the gateway answers a run twice
	call := Call[Reply]{ID: c.NewID(), calls: c, conn: conn, replies: replies}
	c.Listen(call.ID, func(reply Reply) {
		select {
		case replies <- reply:
		default:
		}
	})
	return call
}

// Next returns the next reply, or ErrDown, or the context's cause.
func (c Call[Reply]) Next(ctx context.Context) (reply Reply, err error) {
	select {
	case reply = <-c.replies:
		return reply, nil
	case <-c.conn.Done():
		err = ErrDown
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	// A reply that came just before the end still counts.
	select {
	case reply = <-c.replies:
		return reply, nil
	default:
		return reply, err
	}
}

// Close stops waiting.
func (c Call[Reply]) Close() { c.calls.Forget(c.ID) }
