package sandbox

import (
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gorilla/websocket"
)

// Always is the [Fault.Times] that lasts until [Endpoint.ClearFaults].
const Always = -1

// Fault spoils matching HTTP requests, WebSocket upgrades included. With
// neither Status nor Hang, the connection is dropped without a response.
type Fault struct {
	Method string // empty matches any
	Path   string // a substring of the path; empty matches any
	Times  int    // how many requests to spoil: 0 means one, or Always

	// After lets the request take effect first, so that only its response is
	// spoiled. It does not apply to upgrades.
	After bool

	Status     int
	Body       string
	RetryAfter time.Duration // sent in whole seconds, rounded up
	Hang       bool          // say nothing until the client gives up
}

// Inject adds a fault. The oldest one that matches a request applies.
func (e *Endpoint) Inject(fault Fault) {
	e.netMu.Lock()
	defer e.netMu.Unlock()
	e.faults = append(e.faults, &fault)
}

// ClearFaults removes every injected fault.
func (e *Endpoint) ClearFaults() {
	e.netMu.Lock()
	defer e.netMu.Unlock()
	e.faults = nil
}

func (e *Endpoint) takeFault(r *http.Request) *Fault {
	e.netMu.Lock()
	defer e.netMu.Unlock()
	for i, f := range e.faults {
		if (f.Method != "" && f.Method != r.Method) || !strings.Contains(r.URL.Path, f.Path) {
			continue
		}
		if f.Times > 1 {
			f.Times--
		} else if f.Times != Always {
			e.faults = slices.Delete(e.faults, i, i+1)
		}
		return f
	}
	return nil
}

func (e *Endpoint) withFaults(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if websocket.IsWebSocketUpgrade(r) {
			e.attempts.Add(1)
		}
		fault := e.takeFault(r)
		e.Requests.Add(Request{r.Method, r.URL.Path, r.URL.RawQuery, r.Header.Get("Authorization"), time.Now()})
		if fault == nil {
			next.ServeHTTP(w, r)
			return
		}
		if fault.After {
			next.ServeHTTP(lostResponse{}, r)
		}
		// The server notices that a client has left only once the body is read.
		_, _ = io.Copy(io.Discard, r.Body)
		if fault.Hang {
			<-r.Context().Done()
		}
		if fault.Hang || fault.Status == 0 {
			panic(http.ErrAbortHandler)
		}
		if fault.RetryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(int((fault.RetryAfter+time.Second-1)/time.Second)))
		}
		http.Error(w, fault.Body, fault.Status)
	})
}

type lostResponse struct{}

func (lostResponse) Header() http.Header         { return http.Header{} }
func (lostResponse) Write(p []byte) (int, error) { return len(p), nil }
func (lostResponse) WriteHeader(int)             {}
