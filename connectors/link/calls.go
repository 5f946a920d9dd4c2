package link

import (
	"context"
	"crypto/rand"
	"strconv"
	"sync"
)

// Calls matches replies to requests. Its ids are unique across connections and
// restarts, so a late reply never answers a newer request.
type Calls[Reply any] struct {
	mu      sync.Mutex
	prefix  string
	serial  uint64
	waiting map[string]chan Reply
}

// Call is one request that waits for its replies.
type Call[Reply any] struct {
	ID      string
	calls   *Calls[Reply]
	conn    *Conn
	replies chan Reply
}

// NewID returns an id for a request whose reply nobody waits for.
func (c *Calls[Reply]) NewID() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting == nil {
		c.prefix, c.waiting = rand.Text()[:8]+"-", map[string]chan Reply{}
	}
	c.serial++
	return c.prefix + strconv.FormatUint(c.serial, 10)
}

// Open starts to wait for the replies to a request that will be sent on conn.
func (c *Calls[Reply]) Open(conn *Conn) Call[Reply] {
	// Both protocols answer some requests twice.
	call := Call[Reply]{ID: c.NewID(), calls: c, conn: conn, replies: make(chan Reply, 2)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting[call.ID] = call.replies
	return call
}

// Answer hands a reply to the call with that id, if there is one. It never blocks.
func (c *Calls[Reply]) Answer(id string, reply Reply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case c.waiting[id] <- reply:
	default:
	}
}

// Next returns the next reply, or ErrDown, or the context's cause.
func (c Call[Reply]) Next(ctx context.Context) (reply Reply, err error) {
	select {
	case reply = <-c.replies:
		return reply, nil
	case <-c.conn.done:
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
func (c Call[Reply]) Close() {
	c.calls.mu.Lock()
	defer c.calls.mu.Unlock()
	delete(c.calls.waiting, c.ID)
}
