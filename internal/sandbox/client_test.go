package sandbox_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"go.uber.org/goleak"
)

// These tests write the protocols out as text, so that they check the
// sandbox's wire format and not only its agreement with itself.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 30 * time.Second

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func deadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func holds(t *testing.T, text string, parts ...string) string {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %s in %.2000s", part, text)
		}
	}
	return text
}

// field gives the last value of a key, at any depth, in JSON text.
func field(text, key string) string {
	var value json.RawMessage
	_ = json.NewDecoder(strings.NewReader(text[strings.LastIndex(text, `"`+key+`":`)+len(key)+3:])).Decode(&value)
	return strings.Trim(string(value), `"`)
}

type client struct {
	t  *testing.T
	ws *websocket.Conn
}

func tryDial(t *testing.T, url string) (*client, error) {
	ws, response, err := websocket.DefaultDialer.Dial(url, nil)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = ws.Close() })
	return &client{t, ws}, errors.Join(response.Body.Close(), ws.SetReadDeadline(time.Now().Add(patience)))
}

func dial(t *testing.T, url string) *client { return must(tryDial(t, url)) }

func (c *client) send(format string, args ...any) {
	c.t.Helper()
	if err := c.ws.WriteMessage(websocket.TextMessage, fmt.Appendf(nil, format, args...)); err != nil {
		c.t.Fatal(err)
	}
}

// next reads one frame, which must hold every part.
func (c *client) next(parts ...string) string {
	c.t.Helper()
	_, frame, err := c.ws.ReadMessage()
	if err != nil {
		c.t.Fatalf("waiting for %v: %v", parts, err)
	}
	return holds(c.t, string(frame), parts...)
}

func (c *client) closedWith(code int) {
	c.t.Helper()
	if _, frame, err := c.ws.ReadMessage(); !websocket.IsCloseError(err, code) {
		c.t.Fatalf("got %s, %v; want close %d", frame, err, code)
	}
}

// rest gives a response's status and body, or the error's text.
func rest(t *testing.T, method, url, token, body string) string {
	request := must(http.NewRequestWithContext(deadline(t), method, url, strings.NewReader(body)))
	request.Close = true
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "no response: " + err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	return response.Status + " " + string(must(io.ReadAll(response.Body)))
}
