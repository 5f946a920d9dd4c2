package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
)

const maxBody = 4 << 20

// Endpoint is the listener that the hub, relay and gateway each embed, with
// the faults that they have in common.
type Endpoint struct {
	// Requests holds every HTTP request, upgrades and faulted ones included.
	Requests Log[Request]

	addr       string
	server     *http.Server
	ctx        context.Context // ends at Close
	stop       context.CancelFunc
	work       sync.WaitGroup
	attempts   atomic.Int64
	maxBacklog int // of each socket; 0 means defaultBacklog

	netMu   sync.Mutex
	away    bool
	conns   map[net.Conn]struct{} // plain HTTP
	sockets map[*socket]struct{}
	faults  []*Fault
}

// Request is one HTTP request as it arrived.
type Request struct {
	Method, Path, Query string
	Authorization       string
	At                  time.Time
}

func listenLoopback() (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("sandbox: %w", err)
	}
	return listener, nil
}

func (e *Endpoint) start(handler http.Handler, discard bool) error {
	listener, err := listenLoopback()
	if err != nil {
		return err
	}
	e.addr = listener.Addr().String()
	e.Requests.discard = discard
	e.ctx, e.stop = context.WithCancel(context.Background())
	e.conns, e.sockets = map[net.Conn]struct{}{}, map[*socket]struct{}{}
	e.server = &http.Server{
		Handler:           http.MaxBytesHandler(e.withFaults(handler), maxBody),
		ReadHeaderTimeout: time.Minute,
		BaseContext:       func(net.Listener) context.Context { return e.ctx },
		ConnState:         e.track,
	}
	e.work.Go(func() { _ = e.server.Serve(listener) })
	return nil
}

func (e *Endpoint) track(conn net.Conn, state http.ConnState) {
	e.netMu.Lock()
	defer e.netMu.Unlock()
	switch state {
	case http.StateNew:
		e.work.Add(1)
		e.conns[conn] = struct{}{}
		if e.away {
			e.attempts.Add(1)
			_ = conn.Close()
		}
	case http.StateHijacked, http.StateClosed:
		delete(e.conns, conn)
		e.work.Done()
	default:
	}
}

// spawn runs f in a goroutine that Close waits for; after Close it does nothing.
func (e *Endpoint) spawn(f func()) {
	e.netMu.Lock()
	defer e.netMu.Unlock()
	if e.ctx.Err() == nil {
		e.work.Go(f)
	}
}

// upgrade accepts a WebSocket, which lasts until serve returns.
func (e *Endpoint) upgrade(w http.ResponseWriter, r *http.Request, serve func(*socket)) {
	e.work.Add(1)
	defer e.work.Done()
	ws, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	ws.SetReadLimit(maxFrame)
	ctx, cancel := context.WithCancel(e.ctx)
	s := &socket{ws: ws, ctx: ctx, wake: make(chan struct{}, 1), maxBacklog: cmp.Or(e.maxBacklog, defaultBacklog), cut: func() {
		cancel()
		_ = ws.Close()
	}}
	defer s.cut()

	e.netMu.Lock()
	e.sockets[s] = struct{}{}
	if e.away {
		s.cut()
	}
	e.netMu.Unlock()
	e.work.Go(s.write)
	serve(s)
	e.netMu.Lock()
	delete(e.sockets, s)
	e.netMu.Unlock()
}

func (e *Endpoint) eachSocket(f func(*socket)) {
	e.netMu.Lock()
	defer e.netMu.Unlock()
	for s := range e.sockets {
		f(s)
	}
}

// Addr is the host and port that the peer listens on.
func (e *Endpoint) Addr() string { return e.addr }

// Attempts counts WebSocket upgrade requests, plus connections refused while away.
func (e *Endpoint) Attempts() int { return int(e.attempts.Load()) }

// SendRaw sends a text frame, valid or not, on every open WebSocket.
func (e *Endpoint) SendRaw(frame string) {
	e.eachSocket(func(s *socket) { s.sendRaw([]byte(frame)) })
}

// Cut drops every WebSocket at once, with no close frame.
func (e *Endpoint) Cut() { e.eachSocket(func(s *socket) { s.cut() }) }

// CutHTTP drops every plain HTTP connection, idle or not, and leaves the WebSockets.
func (e *Endpoint) CutHTTP() {
	e.netMu.Lock()
	defer e.netMu.Unlock()
	for conn := range e.conns {
		_ = conn.Close()
	}
}

// CloseSockets ends every WebSocket with a close code.
func (e *Endpoint) CloseSockets(code int, reason string) {
	e.eachSocket(func(s *socket) { s.close(code, reason) })
}

// GoAway drops every connection and refuses new ones until ComeBack. It
// refuses by closing them unread, which keeps the port from being taken.
func (e *Endpoint) GoAway() {
	e.netMu.Lock()
	e.away = true
	e.netMu.Unlock()
	e.CutHTTP()
	e.Cut()
}

// ComeBack accepts connections again, on the same address.
func (e *Endpoint) ComeBack() {
	e.netMu.Lock()
	defer e.netMu.Unlock()
	e.away = e.ctx.Err() != nil
}

// Close stops the peer and waits for all of its goroutines.
func (e *Endpoint) Close() {
	e.stop()
	e.GoAway()
	_ = e.server.Close()
	e.work.Wait()
}

func bearer(r *http.Request) string {
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		return token
	}
	return ""
}

func readJSON(r *http.Request, into any) bool { return json.NewDecoder(r.Body).Decode(into) == nil }

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(encode(body))
}
