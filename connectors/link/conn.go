package link

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/gorilla/websocket"
	"golang.org/x/sync/semaphore"

	"github.com/sideclaw/sideclaw/connectors/wire"
)

const (
	pingEvery = 10 * time.Second
	// pingEveryBytes keeps pongs coming on a slow uplink, where a timed ping waits behind all that is buffered.
	pingEveryBytes = 32 << 10
	// bulkWindow is how much may be unconfirmed when SendBulk starts a frame.
	bulkWindow = 4 * pingEveryBytes
	// silenceLimit is how long a socket may carry nothing, pongs included.
	silenceLimit = 25 * time.Second
	// hugeFrame is a size past which garbage is collected after each frame. Decoding one
	// leaves several times its size, and the collector would let that of two or three pile up.
	hugeFrame = 4 << 20
	// maxRepaired bounds a frame that is not UTF-8, as WebSocket requires. Decoding triples each bad byte.
	maxRepaired = 1 << 20
	// goodbyeWait lets frames that are already on their way be read before closing.
	goodbyeWait = time.Second
)

// ErrDown says that the connection ended before an answer came.
var ErrDown = errors.New("the connection was lost")

// frames lends read buffers, so that a large one is reused while busy and freed when idle.
var frames = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Conn is one open socket. One goroutine reads; any may send.
type Conn struct {
	ws       *websocket.Conn
	log      *slog.Logger
	maxFrame int64
	frame    *bytes.Buffer
	upSince  time.Time
	// life ends with the connection.
	life  context.Context
	close func()

	// sent counts the bytes of frames, and one for each ping.
	// A ping carries the count, so its pong says how far the peer has read.
	sent atomic.Int64
	// bulk is where the callers of SendBulk wait, so that they are not ahead of a Send.
	bulk *semaphore.Weighted

	sending sync.Mutex
	// unpinged counts the bytes since Send's last ping.
	unpinged int

	mu sync.Mutex
	// confirmed is the highest count that came back. ponged is closed when it rises.
	confirmed int64
	ponged    chan struct{}
}

// Dial opens the session's socket. A refused upgrade is a *wire.StatusError.
// No error quotes the URL, which may hold a token.
func (a *Attempt) Dial(ctx context.Context, url string) (*Conn, http.Header, error) {
	options := a.link.options
	ws, header, err := dialWebSocket(ctx, options, url)
	if err != nil {
		return nil, nil, err
	}
	life, end := context.WithCancel(context.Background())
	c := &Conn{ws: ws, log: options.Log, maxFrame: options.MaxFrame, life: life}
	c.bulk, c.ponged = semaphore.NewWeighted(1), make(chan struct{})
	c.close = sync.OnceFunc(func() {
		end()
		_ = ws.Close()
	})
	ws.SetPongHandler(c.onPong)
	ws.SetPingHandler(func(payload string) error {
		// gorilla's own handler fails the read if the pong cannot be written, which loses the frames behind the ping.
		c.control(websocket.PongMessage, []byte(payload))
		return nil
	})
	a.conn = c
	a.Go(func() {
		for Sleep(life, pingEvery) {
			c.ping()
		}
	})
	a.Go(func() {
		<-ctx.Done()
		defer time.AfterFunc(goodbyeWait, c.close).Stop()
		c.control(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""))
		<-c.Done()
	})
	return c, header, nil
}

// Read returns the next frame, which is valid until the next Read.
func (c *Conn) Read() ([]byte, error) {
	for {
		if c.frame != nil {
			if c.frame.Len() > hugeFrame {
				runtime.GC()
			}
			frames.Put(c.frame)
			c.frame = nil
		}
		_, reader, err := c.ws.NextReader()
		if err != nil {
			return nil, err
		}
		c.frame = frames.Get().(*bytes.Buffer)
		c.frame.Reset()
		size, err := c.frame.ReadFrom(io.LimitReader(reader, c.maxFrame+1))
		if err != nil || size <= c.maxFrame && (size <= maxRepaired || utf8.Valid(c.frame.Bytes())) {
			return c.frame.Bytes(), err
		}
		c.log.Warn("skipped a frame that is past the size limit, or large and not UTF-8", "limit", c.maxFrame)
	}
}

// Next decodes the next well-formed frame into a T, and also returns its bytes.
func Next[T any](c *Conn) (T, []byte, error) {
	for {
		var frame T
		data, err := c.Read()
		if err != nil || wire.Decode(data, &frame) == nil {
			return frame, data, err
		}
		c.log.Warn("skipped a frame that is not JSON", "bytes", len(data))
	}
}

// Send writes one text frame. After an error the peer cannot have read it whole.
func (c *Conn) Send(frame []byte) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	writer, err := c.ws.NextWriter(websocket.TextMessage)
	if err != nil {
		return err
	}
	for part := range slices.Chunk(frame, pingEveryBytes) {
		if _, err := writer.Write(part); err != nil {
			return err
		}
		c.sent.Add(int64(len(part)))
		c.unpinged += len(part)
		if c.unpinged >= pingEveryBytes {
			c.unpinged = 0
			c.ping()
		}
	}
	return writer.Close()
}

// SendBulk is Send once the peer has read most of what went before, so that a heartbeat
// is never buffered behind more than about one such frame. The reader must not call it.
func (c *Conn) SendBulk(ctx context.Context, frame []byte) error {
	if err := c.bulk.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.bulk.Release(1)
	if err := c.awaitPong(ctx, c.sent.Load()-bulkWindow); err != nil {
		return err
	}
	return c.Send(frame)
}

// Confirm returns nil once the peer has read every frame sent so far: it answers
// a ping only after what came before it.
func (c *Conn) Confirm(ctx context.Context) error { return c.awaitPong(ctx, c.ping()) }

// control drops a failure to write, which also ends the reading.
func (c *Conn) control(kind int, payload []byte) { _ = c.ws.WriteControl(kind, payload, time.Time{}) }

func (c *Conn) ping() (count int64) {
	count = c.sent.Add(1)
	c.control(websocket.PingMessage, strconv.AppendInt(nil, count, 10))
	return count
}

func (c *Conn) onPong(payload string) error {
	count, _ := strconv.ParseInt(payload, 10, 64)
	c.mu.Lock()
	defer c.mu.Unlock()
	if count > c.confirmed && count <= c.sent.Load() {
		c.confirmed = count
		close(c.ponged)
		c.ponged = make(chan struct{})
	}
	return nil
}

// awaitPong waits until the peer has read up to count. A pong that came just before the end still counts.
func (c *Conn) awaitPong(ctx context.Context, count int64) (err error) {
	for {
		c.mu.Lock()
		confirmed, ponged := c.confirmed, c.ponged
		c.mu.Unlock()
		if confirmed >= count {
			return nil
		}
		if err != nil {
			return err
		}
		select {
		case <-ponged:
		case <-c.Done():
			err = ErrDown
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
}

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.life.Done() }

// UpSince is when the peer accepted the connection.
func (c *Conn) UpSince() time.Time { return c.upSince }

// AfterEnd calls f in a goroutine of its own once the connection has ended, unless stop is called first.
func (c *Conn) AfterEnd(f func()) (stop func() bool) { return context.AfterFunc(c.life, f) }

// CloseCode returns the code with which the peer closed the socket, or 0.
func CloseCode(err error) int {
	if closed, ok := errors.AsType[*websocket.CloseError](err); ok {
		return closed.Code
	}
	return 0
}
