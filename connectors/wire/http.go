package wire

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/internal/text"
)

const (
	requestTimeout = 15 * time.Second
	maxRetryAfter  = time.Hour
	// MaxBody bounds a peer's HTTP answer unless the request sets its own limit.
	MaxBody = 16 << 20
)

// ErrTooLarge says that an answer passed its limit.
var ErrTooLarge = errors.New("the answer is too large")

// Request is one HTTP call to a peer.
type Request struct {
	Method, URL string
	Bearer      string
	// Body is sent as JSON unless it is nil.
	Body any
	// Limit bounds the answer; 0 means MaxBody.
	Limit int64
	// Secret is masked in errors, like Bearer.
	Secret string
}

// StatusError is an answer outside 2xx.
type StatusError struct {
	Code   int
	Header http.Header
	// Detail is the peer's own short explanation.
	Detail string
}

func (e *StatusError) Error() string {
	if e.Detail == "" {
		return fmt.Sprintf("HTTP %d", e.Code)
	}
	return fmt.Sprintf("HTTP %d: %s", e.Code, e.Detail)
}

// StatusOf returns the HTTP status that err carries, or 0.
func StatusOf(err error) int {
	if e, ok := errors.AsType[*StatusError](err); ok {
		return e.Code
	}
	return 0
}

// RetryAfter returns how long the peer asked to be left alone, or 0.
func RetryAfter(err error) time.Duration {
	e, ok := errors.AsType[*StatusError](err)
	if !ok {
		return 0
	}
	value := e.Header.Get("Retry-After")
	var wait time.Duration
	if seconds, err := strconv.ParseInt(value, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(value); err == nil {
		wait = time.Until(at)
	}
	return min(max(wait, 0), maxRetryAfter)
}

// Client calls one peer over HTTP.
type Client struct{ http http.Client }

// NewClient returns a client that follows no redirect: one would carry a
// credential to another address, or turn a POST into a GET that seems to succeed.
func NewClient() *Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	// The Transport's own proxy support returns errors that cannot be told from the peer's.
	transport.Proxy = nil
	transport.DialContext = dialForRequest
	transport.MaxIdleConnsPerHost = 64
	// Without pings, a dead HTTP/2 connection would take every later request with it.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 10 * time.Second}
	return &Client{http.Client{
		Transport:     transport,
		Timeout:       requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// proxyKey is the context key of a request's *Proxy.
type proxyKey struct{}

func dialForRequest(ctx context.Context, _, address string) (net.Conn, error) {
	proxy, _ := ctx.Value(proxyKey{}).(*Proxy)
	return proxy.Dial(ctx, new(net.Dialer).DialContext, address)
}

// DropIdle closes the pooled connections, which a dead link makes suspect.
func (c *Client) DropIdle() { c.http.CloseIdleConnections() }

// Do makes the call and returns the answer's body.
func (c *Client) Do(ctx context.Context, r Request) ([]byte, error) {
	var body io.Reader
	if r.Body != nil {
		body = bytes.NewReader(Encode(r.Body))
	}
	req, err := http.NewRequestWithContext(ctx, r.Method, r.URL, body)
	if err != nil {
		return nil, WithoutURL(err)
	}
	if r.Body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if r.Bearer != "" {
		req.Header.Set("Authorization", "Bearer "+r.Bearer)
	}
	proxy, err := ProxyFor(req.URL)
	if err != nil {
		return nil, err
	}
	resp, err := c.http.Do(req.WithContext(context.WithValue(ctx, proxyKey{}, proxy)))
	if err != nil {
		if os.IsTimeout(err) {
			c.DropIdle() // the others may be half-open too
		}
		return nil, proxy.Annotate(WithoutURL(err))
	}
	defer resp.Body.Close()
	limit := cmp.Or(r.Limit, MaxBody)
	data, err := io.ReadAll(io.LimitReader(resp.Body, limit+1))
	switch {
	case resp.StatusCode/100 != 2:
		detail := secret.Scrub(explanation(data), r.Bearer, r.Secret)
		return nil, &StatusError{Code: resp.StatusCode, Header: resp.Header, Detail: text.Line(detail)}
	case int64(len(data)) > limit:
		return nil, ErrTooLarge
	}
	return data, err
}

// JSON makes the call and decodes the answer into v.
func (c *Client) JSON(ctx context.Context, r Request, v any) error {
	data, err := c.Do(ctx, r)
	if err != nil {
		return err
	}
	if err := Decode(data, v); err != nil {
		return errors.New("the answer is not JSON")
	}
	return nil
}

func explanation(body []byte) string {
	return cmp.Or(string(Get[Text](body, "error")+Get[Text](body, "detail")), string(body))
}

// WithoutURL drops the address from an error, since a signed link is a credential.
func WithoutURL(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err
	}
	return err
}
