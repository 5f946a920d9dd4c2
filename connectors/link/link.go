// Package link keeps one WebSocket up: dial, keep-alive, backoff and state.
// A protocol supplies the session; everything about retrying lives here.
package link

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/awake"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// stableAfter is how long a link must stay up before its backoff resets.
	stableAfter = 10 * time.Second
	firstDelay  = 40 * time.Millisecond
	// handshakeTimeout bounds the time from the start of a session to Up.
	handshakeTimeout = 30 * time.Second
	// Never is a Refusal's wait when only a person can fix the cause.
	Never time.Duration = -1
)

// Refusal is a failure with a known cause and remedy. Any other error is transient.
type Refusal struct {
	fault.Problem
	// Wait is the least time before the next dial.
	Wait time.Duration
}

func (r *Refusal) Error() string { return r.Message }

// Options describes a link.
type Options struct {
	// Name appears in logs.
	Name string
	// Session dials, shakes hands, calls Up, and reads until the socket fails.
	Session func(ctx context.Context, attempt *Attempt) error
	// Unreachable is the problem shown for a transient fault, with the cause added.
	Unreachable fault.Problem
	MaxDelay    time.Duration
	// MaxFrame bounds an inbound frame. A larger one is skipped.
	MaxFrame int64
	Log      *slog.Logger
	// TLS, if set, replaces the usual check of the peer's certificate.
	TLS *tls.Config
	// NetDial replaces TCP, for tests under virtual time.
	NetDial wire.DialFunc
}

// Link is one supervised connection.
type Link struct {
	options Options

	mu      sync.Mutex
	conn    *Conn
	problem *fault.Problem
	changed chan struct{}
	dials   int
}

// New returns a link that is down until Supervise.
func New(options Options) *Link {
	if options.NetDial == nil {
		options.NetDial = new(net.Dialer).DialContext
	}
	options.Log = options.Log.With("link", options.Name)
	return &Link{options: options, changed: make(chan struct{})}
}

// Supervise keeps the link up until ctx ends.
func (l *Link) Supervise(ctx context.Context) {
	delays := backoff.ExponentialBackOff{InitialInterval: firstDelay, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: l.options.MaxDelay}
	delays.Reset()
	for {
		upFor, err := l.try(ctx)
		if ctx.Err() != nil {
			return
		}
		if upFor >= stableAfter {
			delays.Reset()
		}
		problem, least := l.options.Unreachable, wire.RetryAfter(err)
		problem.Message += ": " + err.Error()
		if failure, ok := errors.AsType[*wire.ProxyError](err); ok {
			problem.Remedy = failure.Remedy()
		}
		if refusal, ok := errors.AsType[*Refusal](err); ok {
			problem, least = refusal.Problem, refusal.Wait
		}
		l.report(problem)
		var again <-chan time.Time
		if least != Never {
			again = time.After(max(delays.NextBackOff(), least+rand.N(least/4+1)))
		}
		select {
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}

// Probe connects once, calls use while the link is up, and says why it could not.
func (l *Link) Probe(ctx context.Context, use func()) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	_, changed := l.Current()
	var err error
	over := make(chan struct{})
	go func() {
		defer close(over)
		_, err = l.try(ctx)
	}()
	select {
	case <-over:
		return err
	case <-changed:
		use()
		hangUp()
		<-over
		return nil
	}
}

// try runs one session to its end.
func (l *Link) try(ctx context.Context) (upFor time.Duration, err error) {
	ctx, end := context.WithCancelCause(ctx)
	attempt := &Attempt{link: l}
	attempt.stopTimeout = awake.AfterFunc(handshakeTimeout, func() { end(errors.New("the handshake got no answer")) })
	l.mu.Lock()
	l.dials++
	l.mu.Unlock()

	err = l.options.Session(ctx, attempt)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	attempt.stopTimeout()
	l.mu.Lock()
	attempt.over = true
	if l.conn != nil {
		upFor = time.Since(l.conn.UpSince())
		l.setConnLocked(nil)
	}
	l.mu.Unlock()
	if attempt.conn != nil {
		attempt.conn.close()
	}
	end(nil)
	attempt.helpers.Wait()
	return upFor, err
}

func (l *Link) setConnLocked(conn *Conn) {
	l.conn = conn
	close(l.changed)
	l.changed = make(chan struct{})
}

// report shows a problem, and logs it unless it is the one already shown.
func (l *Link) report(problem fault.Problem) {
	l.mu.Lock()
	shown := l.problem
	l.problem = &problem
	l.mu.Unlock()
	if shown == nil || shown.Code != problem.Code {
		l.options.Log.Warn("link is down", "code", problem.Code, "error", problem.Message, "remedy", problem.Remedy)
	}
}

// Current returns the connection, or nil while the link is down. The channel is closed at the next change.
func (l *Link) Current() (*Conn, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.conn, l.changed
}

// Reachable is Current for those who only ask whether the link is up.
func (l *Link) Reachable() (bool, <-chan struct{}) {
	conn, changed := l.Current()
	return conn != nil, changed
}

// Await returns the connection as soon as there is a live one.
func (l *Link) Await(ctx context.Context) (*Conn, error) {
	for ctx.Err() == nil {
		conn, changed := l.Current()
		if conn != nil && conn.life.Err() == nil {
			return conn, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return nil, context.Cause(ctx)
}

// State returns how the link is now.
func (l *Link) State() task.LinkState {
	l.mu.Lock()
	defer l.mu.Unlock()
	state := task.LinkState{Name: l.options.Name, Up: l.conn != nil, Dials: l.dials}
	if l.problem != nil {
		state.Problems = []fault.Problem{*l.problem}
	}
	return state
}

// Attempt is one session's handle on its link.
type Attempt struct {
	link        *Link
	conn        *Conn
	stopTimeout func()
	helpers     sync.WaitGroup
	over        bool
}

// Go runs work that ends with the session's context.
func (a *Attempt) Go(work func()) { a.helpers.Go(work) }

// Up says that the peer has accepted the connection. A second call does nothing.
func (a *Attempt) Up() {
	a.stopTimeout()
	l := a.link
	l.mu.Lock()
	first := !a.over && l.conn == nil
	if first {
		a.conn.upSince, l.problem = time.Now(), nil
		l.setConnLocked(a.conn)
	}
	l.mu.Unlock()
	if first {
		l.options.Log.Info("link is up")
	}
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
