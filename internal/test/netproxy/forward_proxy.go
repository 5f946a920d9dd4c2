package netproxy

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/sideclaw/sideclaw/internal/sandbox"
)

// ForwardProxyOptions set how a [ForwardProxy] behaves.
type ForwardProxyOptions struct {
	SOCKS bool         // speak SOCKS5 rather than HTTP CONNECT
	TLS   *Certificate // serve clients over TLS, as an https:// proxy does
	// User and Password, if set, are required of clients.
	User, Password string
	// Routes holds every host:port that may be asked for. No name is ever resolved.
	Routes map[string]Route
}

// Route leads to one of the sandbox's peers.
type Route struct {
	Peer *sandbox.Endpoint
	// TLS, if set, is presented inside the tunnel in the peer's name, since the peers speak only plain HTTP.
	TLS *Certificate
}

// ForwardProxy is a loopback proxy of the kind that HTTPS_PROXY names.
type ForwardProxy struct {
	*Proxy
	// Tunnels holds the host:port of every tunnel that was asked for with the right credentials.
	Tunnels sandbox.Log[string]

	opts   ForwardProxyOptions
	answer atomic.Pointer[string]
}

// StartForwardProxy starts a proxy on a free loopback port.
func StartForwardProxy(opts ForwardProxyOptions) (_ *ForwardProxy, err error) {
	p := &ForwardProxy{opts: opts}
	p.Proxy, err = startProxy(p.openTunnel)
	return p, err
}

// AnswerWith makes the proxy send these bytes, and nothing more, to every new client until Heal.
func (p *ForwardProxy) AnswerWith(raw string) { p.answer.Store(&raw) }

// Heal ends AnswerWith.
func (p *ForwardProxy) Heal() { p.answer.Store(nil) }

func (p *ForwardProxy) openTunnel(client net.Conn) (net.Conn, string) {
	if p.opts.TLS != nil {
		client = tls.Server(client, p.opts.TLS.Server)
	}
	if answer := p.answer.Load(); answer != nil {
		_, _ = io.WriteString(client, *answer)
		_, _ = io.Copy(io.Discard, client)
		return nil, ""
	}
	handshake := p.acceptConnect
	if p.opts.SOCKS {
		handshake = p.acceptSOCKS
	}
	route, ok := handshake(client)
	if !ok {
		return nil, ""
	}
	if route.TLS != nil {
		client = tls.Server(client, route.TLS.Server)
	}
	return client, route.Peer.Addr()
}

func (p *ForwardProxy) lookUp(address string) (Route, bool) {
	p.Tunnels.Add(address)
	route, known := p.opts.Routes[address]
	return route, known
}

func (p *ForwardProxy) acceptConnect(client net.Conn) (Route, bool) {
	request, err := http.ReadRequest(bufio.NewReader(client))
	if err != nil || request.Method != http.MethodConnect {
		return Route{}, false
	}
	// net/http parses credentials only under this name.
	request.Header.Set("Authorization", request.Header.Get("Proxy-Authorization"))
	user, password, _ := request.BasicAuth()
	if user != p.opts.User || password != p.opts.Password {
		_, _ = io.WriteString(client, "HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
		return Route{}, false
	}
	route, known := p.lookUp(request.Host)
	if !known {
		_, _ = io.WriteString(client, "HTTP/1.1 403 Forbidden\r\n\r\n")
		return Route{}, false
	}
	_, err = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n")
	return route, err == nil
}
