package link

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sideclaw/sideclaw/connectors/wire"
)

const (
	pingEvery = 10 * time.Second
	// silenceLimit is how long a socket may carry nothing, pongs included.
	silenceLimit = 25 * time.Second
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

	sending sync.Mutex
	mu      sync.Mutex
	// pings numbers the pings sent; pongs is the highest number that came back.
	pings, pongs uint64
	ponged       chan struct{}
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
	c := &Conn{ws: ws, log: options.Log, maxFrame: options.MaxFrame, life: life, ponged: make(chan struct{})}
	c.close = sync.OnceFunc(func() {
		end()
		_ = ws.Close()
	})
	ws.SetPongHandler(c.onPong)
	a.conn = c
	a.Go(func() { c.keepAlive(ctx) })
	return c, header, nil
}

func (c *Conn) keepAlive(ctx context.Context) {
	tick := time.NewTicker(pingEvery)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			c.ping()
		case <-c.Done():
			return
		case <-ctx.Done():
			defer time.AfterFunc(goodbyeWait, c.close).Stop()
			_ = c.ws.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""), time.Now().Add(goodbyeWait))
			<-c.Done()
			return
		}
	}
}

// Read returns the next frame, which is valid until the next Read.
func (c *Conn) Read() ([]byte, error) {
	for {
		if c.frame != nil {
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
		if err != nil || size <= c.maxFrame {
			return c.frame.Bytes(), err
		}
		c.log.Warn("skipped a frame past the size limit", "limit", c.maxFrame)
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
	_ = c.ws.SetWriteDeadline(time.Now().Add(silenceLimit))
	err := c.ws.WriteMessage(websocket.TextMessage, frame)
	if err != nil && !errors.Is(err, websocket.ErrCloseSent) {
		// The reader may still have frames to take, and the peer's reason for closing.
		time.AfterFunc(goodbyeWait, c.close)
	}
	return err
}

func (c *Conn) ping() uint64 {
	c.mu.Lock()
	c.pings++
	number := c.pings
	c.mu.Unlock()
	// A ping that cannot be written ends in silence, which the reader notices.
	_ = c.ws.WriteControl(websocket.PingMessage, strconv.AppendUint(nil, number, 10), time.Now().Add(silenceLimit))
	return number
}

func (c *Conn) onPong(payload string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if number, err := strconv.ParseUint(payload, 10, 64); err == nil && number > c.pongs && number <= c.pings {
		c.pongs = number
		close(c.ponged)
		c.ponged = make(chan struct{})
	}
	return nil
}

// Confirm returns nil once the peer has read every frame sent so far: it answers
// a ping only after what came before it.
func (c *Conn) Confirm(ctx context.Context) error {
	number := c.ping()
	for failure := error(nil); ; {
		c.mu.Lock()
		confirmed, ponged := c.pongs >= number, c.ponged
		c.mu.Unlock()
		if confirmed {
			return nil
		}
		if failure != nil {
			return failure
		}
		select {
		case <-ponged:
		case <-c.Done():
			failure = ErrDown
		case <-ctx.Done():
			failure = context.Cause(ctx)
		}
	}
}

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.life.Done() }

// UpSince is when the peer accepted the connection.
func (c *Conn) UpSince() time.Time { return c.upSince }

func (c *Conn) alive() bool { return c.life.Err() == nil }

// AfterEnd calls f in a goroutine of its own once the connection has ended, unless stop is called first.
func (c *Conn) AfterEnd(f func()) (stop func() bool) { return context.AfterFunc(c.life, f) }

// CloseCode returns the code with which the peer closed the socket, or 0.
func CloseCode(err error) int {
	if closed, ok := errors.AsType[*websocket.CloseError](err); ok {
		return closed.Code
	}
	return 0
}
