package wire

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/proxy"
)

const (
	// dialTimeout is below requestTimeout, so that a silent proxy is named before the request gives up.
	dialTimeout = 10 * time.Second
	// maxConnectResponse bounds a proxy's answer to CONNECT.
	maxConnectResponse = 64 << 10
)

// DialFunc opens a network connection, as net.Dialer.DialContext does.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Dial opens a TCP connection to address: through the proxy or, if p is nil, directly. A proxy's
// failure is a *ProxyError. TLS with the peer is left to the caller, so its settings never apply to the proxy.
func (p *Proxy) Dial(ctx context.Context, dial DialFunc, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if p == nil {
		return dial(ctx, "tcp", address)
	}
	conn, err := dial(ctx, "tcp", p.url.Host)
	if err != nil {
		return nil, p.failure(fmt.Errorf("cannot be reached: %w", err))
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	tunnel, err := p.openTunnel(conn, address)
	if !stop() {
		err = fmt.Errorf("did not answer in time: %w", ctx.Err())
	}
	if err != nil {
		_ = conn.Close()
		return nil, p.failure(err)
	}
	return tunnel, nil
}

func (p *Proxy) failure(err error) error {
	return &ProxyError{Variable: p.variable, Address: p.String(), Err: err}
}

// openTunnel asks the proxy at the other end of conn to connect to address.
func (p *Proxy) openTunnel(conn net.Conn, address string) (net.Conn, error) {
	switch p.url.Scheme {
	case "http":
		return conn, p.connectHTTP(conn, address)
	case "https":
		secure := tls.Client(conn, &tls.Config{ServerName: p.url.Hostname()})
		if err := secure.Handshake(); err != nil {
			return nil, fmt.Errorf("failed the TLS handshake: %w", err)
		}
		return secure, p.connectHTTP(secure, address)
	default:
		return conn, p.connectSOCKS(conn, address)
	}
}

// connectHTTP's errors quote nothing that the proxy wrote, since it may echo the credentials.
func (p *Proxy) connectHTTP(conn net.Conn, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if p.url.User != nil {
		password, _ := p.url.User.Password()
		credentials := base64.StdEncoding.EncodeToString([]byte(p.url.User.Username() + ":" + password))
		request.Header.Set("Proxy-Authorization", "Basic "+credentials)
	}
	if err := request.Write(conn); err != nil {
		return fmt.Errorf("did not take the request: %w", err)
	}
	// The buffer can be dropped afterwards, since no peer speaks before it is spoken to.
	reader := bufio.NewReader(io.LimitReader(conn, maxConnectResponse))
	response, err := http.ReadResponse(reader, request) //nolint:bodyclose // what follows the header is the tunnel
	if err != nil {
		return errors.New("gave no valid HTTP answer")
	}
	if response.StatusCode/100 != 2 {
		status := fmt.Sprintf("HTTP %d %s", response.StatusCode, http.StatusText(response.StatusCode))
		return fmt.Errorf("did not connect to %s: %s", address, strings.TrimSpace(status))
	}
	return nil
}

// connectSOCKS leaves name resolution to the proxy for socks5 as for socks5h, as net/http does.
func (p *Proxy) connectSOCKS(conn net.Conn, address string) error {
	var auth *proxy.Auth
	if p.url.User != nil {
		password, _ := p.url.User.Password()
		auth = &proxy.Auth{User: p.url.User.Username(), Password: password}
	}
	socks, err := proxy.SOCKS5("tcp", p.url.Host, auth, openConn{conn})
	if err == nil {
		_, err = socks.Dial("tcp", address)
	}
	if wrapper, ok := errors.AsType[*net.OpError](err); ok {
		err = wrapper.Err // the wrapper only repeats both addresses
	}
	if err != nil {
		return fmt.Errorf("did not connect to %s: %w", address, err)
	}
	return nil
}

// openConn hands the SOCKS client a connection that is already open.
type openConn struct{ conn net.Conn }

func (c openConn) Dial(_, _ string) (net.Conn, error) { return c.conn, nil }
