package link_test

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sideclaw/sideclaw/connectors/link"
)

const (
	packet = 4 << 10
	// plenty is a buffer that swallows all that a test writes, as a kernel's or a proxy's can.
	plenty = 16 << 20
)

// line is a network under virtual time, with a buffer in each direction and a limited uplink.
type line struct {
	// rate is the uplink's, in bytes a second; 0 is unlimited.
	rate int
	// buffer is how many bytes the uplink takes before a write blocks.
	buffer int
	// serve is the peer of the first connection. Later dials are only counted.
	serve func(ws *websocket.Conn)
	// handle gets each frame on the reader's goroutine.
	handle func(conn *link.Conn, frame string)

	dials atomic.Int32
	work  sync.WaitGroup
	// reset makes the link's writes fail, as they do once the peer has closed.
	reset atomic.Bool
}

type resettable struct {
	net.Conn
	reset *atomic.Bool
}

func (c resettable) Write(p []byte) (int, error) {
	if c.reset.Load() {
		return 0, io.ErrClosedPipe
	}
	return c.Conn.Write(p)
}

// carry copies through a buffer. What is buffered is still delivered after from has closed.
func (l *line) carry(ctx context.Context, from, to net.Conn, buffer, rate int) {
	packets := make(chan []byte, buffer/packet)
	l.work.Go(func() {
		defer close(packets)
		for data := make([]byte, packet); ; {
			n, err := from.Read(data)
			if err != nil {
				return
			}
			packets <- bytes.Clone(data[:n])
		}
	})
	l.work.Go(func() {
		defer to.Close()
		for data := range packets {
			if rate > 0 {
				link.Sleep(ctx, time.Duration(len(data))*time.Second/time.Duration(rate))
			}
			_, _ = to.Write(data)
		}
	})
}

func (l *line) dial(ctx context.Context) (net.Conn, error) {
	if l.dials.Add(1) > 1 {
		return nil, io.EOF
	}
	near, nearNetwork := net.Pipe()
	far, farNetwork := net.Pipe()
	l.carry(ctx, nearNetwork, farNetwork, l.buffer, l.rate)
	l.carry(ctx, farNetwork, nearNetwork, plenty, 0)
	l.work.Go(func() {
		defer far.Close()
		request, _ := http.ReadRequest(bufio.NewReader(far))
		ws, _ := new(websocket.Upgrader).Upgrade(hijackable{httptest.NewRecorder(), far}, request, nil)
		l.serve(ws)
	})
	return resettable{near, &l.reset}, nil
}

// connect supervises a link over the line until the test ends, and returns its first connection.
func (l *line) connect(t *testing.T) *link.Conn {
	first := make(chan *link.Conn, 1)
	supervised := link.New(link.Options{
		MaxDelay: time.Minute, MaxFrame: 1 << 20, Log: slog.New(slog.DiscardHandler),
		NetDial: func(context.Context, string, string) (net.Conn, error) { return l.dial(t.Context()) },
		Session: func(ctx context.Context, attempt *link.Attempt) error {
			conn, _, err := attempt.Dial(ctx, "ws://localhost/")
			if err != nil {
				return err
			}
			attempt.Up()
			first <- conn
			for {
				frame, err := conn.Read()
				if err != nil {
					return err
				}
				if l.handle != nil {
					l.handle(conn, string(frame))
				}
			}
		},
	})
	l.work.Go(func() { supervised.Supervise(t.Context()) })
	t.Cleanup(l.work.Wait)
	return <-first
}

// arrivals is a peer that reads everything, and notes when each frame came.
type arrivals struct {
	mu     sync.Mutex
	bySize map[int][]time.Time
}

func (a *arrivals) serve(ws *websocket.Conn) {
	for {
		_, frame, err := ws.ReadMessage()
		if err != nil {
			return
		}
		a.mu.Lock()
		a.bySize[len(frame)] = append(a.bySize[len(frame)], time.Now())
		a.mu.Unlock()
	}
}

func (a *arrivals) of(size int) []time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.bySize[size])
}
