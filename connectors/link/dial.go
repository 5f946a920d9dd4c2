package link

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/awake"
)

const ioBuffer = 16 << 10

// dialWebSocket connects, through the environment's proxy if there is one, and upgrades.
func dialWebSocket(ctx context.Context, options Options, address string) (*websocket.Conn, http.Header, error) {
	target, err := url.Parse(address)
	if err != nil {
		return nil, nil, wire.WithoutURL(err)
	}
	proxy, err := wire.ProxyFor(target)
	if err != nil {
		return nil, nil, err
	}
	keep := func() bool { return false }
	// gorilla's own proxy support stays off: it lacks https and socks5h, and panics on a status with no reason phrase.
	dialer := websocket.Dialer{
		TLSClientConfig: options.TLS, ReadBufferSize: ioBuffer, WriteBufferSize: ioBuffer,
		NetDialContext: func(dialCtx context.Context, _, hostPort string) (net.Conn, error) {
			raw, err := proxy.Dial(dialCtx, options.NetDial, hostPort)
			if err != nil {
				return nil, err
			}
			// gorilla does not watch the context while it waits for the upgrade.
			keep = context.AfterFunc(ctx, func() { _ = raw.Close() })
			return watchedConn{raw}, nil
		},
	}
	ws, resp, err := dialer.DialContext(ctx, address, nil) //nolint:bodyclose // gorilla's response needs no closing
	keep()
	if errors.Is(err, websocket.ErrBadHandshake) {
		err = &wire.StatusError{Code: resp.StatusCode, Header: resp.Header}
	}
	if err != nil {
		return nil, nil, proxy.Annotate(wire.WithoutURL(err))
	}
	return ws, resp.Header, nil
}

// watchedConn fails a read or a write that makes no progress. It sets no deadline ahead of
// time, since one that passed during a pause would hide the frames that wait in the socket.
type watchedConn struct{ net.Conn }

func (c watchedConn) Read(p []byte) (int, error) {
	stop := awake.AfterFunc(silenceLimit, c.failReads)
	defer stop()
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	stop := awake.AfterFunc(silenceLimit, func() { _ = c.SetWriteDeadline(time.Now()) })
	defer stop()
	n, err := c.Conn.Write(p)
	if err != nil {
		// Frames may still wait to be read. If the peer has closed, reading ends by itself after the last.
		awake.AfterFunc(silenceLimit, c.failReads)
	}
	return n, err
}

func (c watchedConn) failReads() { _ = c.SetReadDeadline(time.Now()) }
