package link_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sideclaw/sideclaw/connectors/link"
)

const (
	slowUplink  = 256_000 / 8
	largeAnswer = 950_000
)

func TestLargeAnswersOnASlowUplink(t *testing.T) {
	for _, c := range []struct{ answers, size, buffer int }{
		{1, largeAnswer, 64 << 10}, {1, largeAnswer, plenty},
		{6, largeAnswer, 64 << 10}, {6, largeAnswer, plenty},
		{400, 10_000, plenty},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				peer := &arrivals{bySize: map[int][]time.Time{}}
				l := &line{rate: slowUplink, buffer: c.buffer, serve: peer.serve}
				conn := l.connect(t)
				// A goroutine that waits for a mutex stops virtual time, so the senders take turns here.
				turn, heartbeat := make(chan struct{}, 1), []byte("heartbeat")
				var confirms sync.WaitGroup
				go func() {
					for link.Sleep(t.Context(), 30*time.Second) {
						turn <- struct{}{}
						_ = conn.Send(heartbeat)
						<-turn
					}
				}()
				last := time.Now()
				for range c.answers {
					turn <- struct{}{}
					if err := conn.SendBulk(t.Context(), make([]byte, c.size)); err != nil {
						t.Error(err)
					}
					<-turn
					confirms.Go(func() {
						if err := conn.Confirm(t.Context()); err != nil {
							t.Error(err)
						}
					})
				}
				confirms.Wait()
				if arrived := len(peer.of(c.size)); arrived != c.answers || l.dials.Load() != 1 {
					t.Errorf("%d answers arrived, over %d connections", arrived, l.dials.Load())
				}
				for _, at := range append(peer.of(len(heartbeat)), time.Now()) {
					if gap := at.Sub(last); gap >= 90*time.Second {
						t.Errorf("the hub would have dropped the link, after %s without a heartbeat", gap)
					}
					last = at
				}
			})
		})
	}
}

func TestAHalfOpenSocketIsNoticedWhateverIsWritten(t *testing.T) {
	for _, c := range []struct{ answers, buffer int }{{0, plenty}, {3, plenty}, {3, 64 << 10}} {
		synctest.Test(t, func(t *testing.T) {
			l := &line{buffer: c.buffer, serve: func(*websocket.Conn) { <-t.Context().Done() }}
			conn, began, written := l.connect(t), time.Now(), 0
			for range c.answers {
				if conn.SendBulk(t.Context(), make([]byte, largeAnswer)) == nil {
					written++
				}
			}
			err := conn.Confirm(t.Context())
			if waited := time.Since(began); !errors.Is(err, link.ErrDown) || waited != 25*time.Second || written > 1 {
				t.Errorf("%+v: got %v after %s, with %d answers in doubt", c, err, waited, written)
			}
		})
	}
}

func TestAPeerThatTalksAndNeverReadsIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &line{buffer: 64 << 10, serve: func(ws *websocket.Conn) {
			for link.Sleep(t.Context(), time.Second/2) {
				greet(ws)
			}
		}}
		conn, began := l.connect(t), time.Now()
		err := conn.Send(make([]byte, largeAnswer))
		<-conn.Done()
		if waited := time.Since(began); err == nil || waited > time.Minute {
			t.Errorf("got %v, and the connection lasted %s", err, waited)
		}
	})
}

// This is what a process finds after a pause: frames in its socket, a peer that has gone, and writes that fail.
func TestWhatAPeerSentBeforeItClosedIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const tasks = 200
		var read atomic.Int32
		l := &line{buffer: plenty}
		l.serve = func(ws *websocket.Conn) {
			l.reset.Store(true)
			for range tasks {
				_ = ws.WriteMessage(websocket.PingMessage, nil)
				_ = ws.WriteMessage(websocket.TextMessage, make([]byte, 1000))
			}
		}
		l.handle = func(conn *link.Conn, _ string) {
			time.Sleep(100 * time.Millisecond) // a commit on a slow disk
			_ = conn.Send([]byte("working"))
			read.Add(1)
		}
		<-l.connect(t).Done()
		if read.Load() != tasks {
			t.Errorf("%d of %d tasks were read", read.Load(), tasks)
		}
	})
}

func TestABusyReaderIsNotTakenForSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &line{buffer: plenty, handle: func(*link.Conn, string) { time.Sleep(time.Minute) }}
		l.serve = func(ws *websocket.Conn) {
			greet(ws)
			answerPings(ws, time.Hour)
		}
		if err := l.connect(t).Confirm(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

// askingLog asks for the link's state at every line, which would hang if the link logged under its lock.
type askingLog struct {
	link  *link.Link
	lines int
}

func (w *askingLog) Write(p []byte) (int, error) {
	w.link.State()
	w.lines++
	return len(p), nil
}

func TestALinkLogsOutsideItsLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		l, log := &line{buffer: plenty, serve: greet}, new(askingLog)
		log.link = link.New(link.Options{
			MaxDelay: time.Minute, Log: slog.New(slog.NewTextHandler(log, nil)),
			NetDial: func(context.Context, string, string) (net.Conn, error) { return l.dial(ctx) },
			Session: func(ctx context.Context, attempt *link.Attempt) error {
				if _, _, err := attempt.Dial(ctx, "ws://localhost/"); err == nil {
					attempt.Up()
				}
				return io.EOF
			},
		})
		log.link.Supervise(ctx)
		l.work.Wait()
		if log.lines != 2 {
			t.Errorf("%d lines were logged, want one for up and one for down", log.lines)
		}
	})
}
