package openclaw

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/text"
)

// response is the gateway's answer to a request.
type response[T any] struct {
	OK      bool    `json:"ok"`
	Payload T       `json:"payload"`
	Error   refusal `json:"error"`
}

// refusal is an error that the gateway sent.
type refusal struct {
	Code         string `json:"code"`
	Message      string `json:"message"`
	Retryable    bool   `json:"retryable"`
	RetryAfterMs int64  `json:"retryAfterMs"`
	Details      struct {
		Code      string `json:"code"`
		Reason    string `json:"reason"`
		RequestID string `json:"requestId"`
	} `json:"details"`
}

func (r *refusal) Error() string { return text.Line(r.Code) + ": " + r.Message }

// isTransient reports whether the gateway is only starting, stopping or busy, or is in the middle of changing a session.
func (r *refusal) isTransient() bool {
	return r.Code == "UNAVAILABLE" && (r.Retryable || r.RetryAfterMs > 0 || r.restarting()) || r.sessionChanging()
}

func (r *refusal) restarting() bool {
	return r.Details.Reason == "gateway-restarting" || r.Details.Reason == "startup-sidecars"
}

func (r *refusal) sessionChanging() bool {
	return strings.Contains(r.Message, "while starting work. Retry.") || strings.Contains(r.Message, "is still initializing")
}

// superseded reports whether an edit of openclaw.json, or a change of its session, came between a run and its model.
func (r *refusal) superseded() bool {
	return r.sessionChanging() || strings.Contains(r.Message, "prepared model runtime") && strings.Contains(r.Message, "superseded")
}

func request[P any](id, method string, params P) []byte {
	return wire.Encode(struct {
		Type   string `json:"type"`
		ID     string `json:"id"`
		Method string `json:"method"`
		Params P      `json:"params"`
	}{"req", id, method, params})
}

// send makes a request. Unless it fails, the caller closes the call.
func send[P any](g *Gateway, conn *link.Conn, method string, params P) (link.Call[[]byte], error) {
	call := g.calls.Open(conn)
	frame := request(call.ID, method, params)
	if limit := g.maxPayload.Load(); limit > 0 && int64(len(frame)) > limit {
		// The gateway would close the socket, which every other turn shares.
		call.Close()
		return call, fault.New(fault.TooLarge, "the turn has %d bytes as JSON, and the gateway takes %d", len(frame), limit)
	}
	if conn.Send(frame) != nil {
		call.Close()
		return call, link.ErrDown
	}
	return call, nil
}

// receive returns a call's next response. The payload may be filled beside a *refusal.
func receive[T any](ctx context.Context, g *Gateway, call link.Call[[]byte]) (T, error) {
	var r response[T]
	data, err := call.Next(ctx)
	for err == nil && wire.Decode(data, &r) != nil {
		r = response[T]{}
		data, err = call.Next(ctx) // a malformed frame is skipped
	}
	if err == nil && !r.OK {
		r.Error.Message = g.scrub(r.Error.Message)
		err = &r.Error
	}
	return r.Payload, err
}

var errNoResponse = errors.New("the gateway did not respond")

// ask makes a request that has one response.
func ask[T, P any](ctx context.Context, g *Gateway, conn *link.Conn, method string, params P) (payload T, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, errNoResponse)
	defer cancel()
	call, err := send(g, conn, method, params)
	if err != nil {
		return payload, err
	}
	defer call.Close()
	return receive[T](ctx, g, call)
}

// isTransient reports whether the same request may work in a moment.
func isTransient(err error) bool {
	refused, _ := errors.AsType[*refusal](err)
	return errors.Is(err, link.ErrDown) || errors.Is(err, errNoResponse) || refused != nil && refused.isTransient()
}

// retryDelay is how long to wait before the next try. Turns that a busy gateway refused together should not return together.
func retryDelay(err error) time.Duration {
	refused, _ := errors.AsType[*refusal](err)
	if refused == nil {
		return pollEvery
	}
	asked := min(time.Duration(refused.RetryAfterMs)*time.Millisecond, callTimeout)
	return max(asked, pollEvery) + rand.N(pollEvery)
}
