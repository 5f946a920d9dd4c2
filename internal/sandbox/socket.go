package sandbox

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/gorilla/websocket"
)

const (
	maxFrame = 25 << 20 // inbound; the real gateway's figure
	// Unsent bytes before a client that does not read is dropped. Only the gateway's real figure is known.
	gatewayBacklog = 50 << 20
	defaultBacklog = 1 << 30
)

// socket is one accepted WebSocket. Sending only queues, so it may be done
// under a lock and a stalled client delays nobody else.
type socket struct {
	ws         *websocket.Conn
	ctx        context.Context // ends with the connection
	cut        context.CancelFunc
	wake       chan struct{}
	maxBacklog int

	mu      sync.Mutex
	queue   [][]byte
	backlog int
	goodbye []byte // the close frame, once one is due
}

// live reports whether frames may still be sent.
func (s *socket) live() bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.goodbye == nil && s.ctx.Err() == nil
}

func (s *socket) send(frame any) { s.sendRaw(encode(frame)) }

// sendRaw drops the frame if the socket is nil or gone, as a network would.
func (s *socket) sendRaw(frame []byte) {
	if !s.live() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.backlog > s.maxBacklog {
		s.cut()
		return
	}
	s.queue = append(s.queue, frame)
	s.backlog += len(frame)
	s.nudge()
}

// close sends a close frame after whatever is queued.
func (s *socket) close(code int, reason string) {
	if !s.live() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.goodbye = websocket.FormatCloseMessage(code, reason)
	s.nudge()
}

func (s *socket) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *socket) write() {
	defer s.cut()
	for {
		select {
		case <-s.wake:
		case <-s.ctx.Done():
			return
		}
		s.mu.Lock()
		queue, goodbye := s.queue, s.goodbye
		s.queue, s.backlog = nil, 0
		s.mu.Unlock()
		for _, frame := range queue {
			if s.ws.WriteMessage(websocket.TextMessage, frame) != nil {
				return
			}
		}
		if goodbye != nil {
			// Closing at once could reset the connection before the client has read the code.
			if s.ws.WriteMessage(websocket.CloseMessage, goodbye) == nil {
				sleep(s.ctx, time.Second)
			}
			return
		}
	}
}

// read hands over each frame until the connection ends. Pings are answered
// from this loop, so a pong proves that every earlier frame was handled.
func (s *socket) read(handle func(frame []byte)) {
	for {
		_, frame, err := s.ws.ReadMessage()
		if err != nil {
			return
		}
		if s.live() {
			handle(frame)
		}
	}
}

// repeat sends a frame at each interval until the connection ends.
func (s *socket) repeat(interval time.Duration, frame func() any) {
	for sleep(s.ctx, interval) {
		s.send(frame())
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// encode panics on a value that has no JSON form, which is the caller's bug.
func encode(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic("sandbox: " + err.Error())
	}
	return data
}
