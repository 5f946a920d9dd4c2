package link_test

import (
	"bufio"
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/internal/fault"
)

// These tests run under virtual time, which needs pipes in place of sockets.

type hijackable struct {
	*httptest.ResponseRecorder
	conn net.Conn
}

func (h hijackable) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return h.conn, bufio.NewReadWriter(bufio.NewReader(h.conn), bufio.NewWriter(h.conn)), nil
}

// dialTimes supervises a link for a while. serve is the far end of the nth
// connection; refusal, if not nil, is how each session ends.
func dialTimes(t *testing.T, duration time.Duration, refusal error, serve func(ctx context.Context, n int, ws *websocket.Conn)) (times []time.Duration) {
	ctx, cancel := context.WithTimeout(t.Context(), duration)
	defer cancel()
	began := time.Now()
	var peers sync.WaitGroup
	link.New(link.Options{
		MaxDelay: 15 * time.Second, MaxFrame: 100, Log: slog.New(slog.DiscardHandler),
		NetDial: func(context.Context, string, string) (net.Conn, error) {
			times = append(times, time.Since(began))
			near, far := net.Pipe()
			n := len(times)
			peers.Go(func() {
				defer far.Close()
				if request, err := http.ReadRequest(bufio.NewReader(far)); err == nil && serve != nil {
					ws, _ := new(websocket.Upgrader).Upgrade(hijackable{httptest.NewRecorder(), far}, request, nil)
					serve(ctx, n, ws)
				}
			})
			return near, nil
		},
		Session: func(ctx context.Context, attempt *link.Attempt) error {
			conn, _, err := attempt.Dial(ctx, "ws://localhost/")
			for err == nil && refusal == nil {
				if _, err = conn.Read(); err == nil {
					attempt.Up()
				}
			}
			if refusal != nil {
				return refusal
			}
			return err
		},
	}).Supervise(ctx)
	peers.Wait()
	return times
}

func greet(ws *websocket.Conn) { _ = ws.WriteMessage(websocket.TextMessage, []byte("hello")) }

// answerPings keeps a connection healthy until it ends or d has passed.
func answerPings(ws *websocket.Conn, d time.Duration) {
	_ = ws.SetReadDeadline(time.Now().Add(d))
	_, _, _ = ws.ReadMessage()
}

func TestItNeverGivesUpAndNeverStorms(t *testing.T) {
	for name, serve := range map[string]func(context.Context, int, *websocket.Conn){
		"no upgrade":             nil,
		"accepted, then dropped": func(_ context.Context, _ int, ws *websocket.Conn) { greet(ws) },
	} {
		synctest.Test(t, func(t *testing.T) {
			times, gaps := dialTimes(t, time.Hour, nil, serve), map[time.Duration]bool{}
			for i := 1; i < len(times); i++ {
				gaps[times[i]-times[i-1]] = true
			}
			if len(times) > 300 || times[len(times)-1] < 59*time.Minute || len(gaps) < len(times)/2 {
				t.Errorf("%s: %d dials with %d different gaps, the last at %s", name, len(times), len(gaps), times[len(times)-1])
			}
		})
	}
}

func TestAStableLinkRedialsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Twelve failures raise the backoff to its ceiling; ten seconds up reset it.
		times := dialTimes(t, 10*time.Minute, nil, func(_ context.Context, n int, ws *websocket.Conn) {
			if greet(ws); n == 13 {
				answerPings(ws, 10*time.Second+time.Millisecond)
			}
		})
		if before, after := times[12]-times[11], times[13]-times[12]-10*time.Second; before < 5*time.Second || after > 150*time.Millisecond {
			t.Errorf("waited %s before the stable spell and %s after it", before, after)
		}
	})
}

func TestOnlyASilentSocketIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		times := dialTimes(t, time.Hour, nil, func(ctx context.Context, n int, ws *websocket.Conn) {
			if greet(ws); n == 1 {
				<-ctx.Done()
			}
			answerPings(ws, 2*time.Hour)
		})
		if len(times) != 2 || times[1] > 30*time.Second {
			t.Errorf("dialled at %v", times)
		}
	})
}

func TestAHandshakeThatNeverEndsIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		times := dialTimes(t, time.Minute, nil, func(_ context.Context, _ int, ws *websocket.Conn) { answerPings(ws, time.Hour) })
		if len(times) != 2 {
			t.Errorf("dialled at %v", times)
		}
	})
}

func TestARefusalSetsThePace(t *testing.T) {
	for wait, most := range map[time.Duration]int{time.Minute: 60, link.Never: 1} {
		synctest.Test(t, func(t *testing.T) {
			if dials := len(dialTimes(t, time.Hour, &link.Refusal{Problem: fault.Problem{Code: "no"}, Wait: wait}, nil)); dials > most || dials < most*3/4 {
				t.Errorf("a wait of %s gave %d dials in an hour", wait, dials)
			}
		})
	}
}
