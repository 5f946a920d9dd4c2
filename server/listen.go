package server

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/sideclaw/sideclaw/internal/config"
)

const (
	// portsToTry is how far the default port may move up.
	portsToTry = 100
	// firstBytesWait bounds a TLS handshake and the start of a first request.
	firstBytesWait = 10 * time.Second
	writeWait      = 2 * time.Minute
	// Windows reports a taken port with a number of its own.
	wsaAddressInUse = syscall.Errno(10048)
)

// Listen binds the API's port. The default port moves up when it is taken; one that was asked for does not.
func Listen(api config.API) (net.Listener, error) {
	loadCertificate := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		// Read for each handshake, so that a renewed certificate needs no restart.
		certificate, err := tls.LoadX509KeyPair(api.TLSCertFile, api.TLSKeyFile)
		return &certificate, err
	}
	if api.TLSCertFile != "" {
		if _, err := loadCertificate(nil); err != nil {
			return nil, fmt.Errorf("cannot use the TLS certificate and key: %w", err)
		}
	}
	for port := api.Port; ; port++ {
		listener, err := net.Listen("tcp", net.JoinHostPort(api.Host, strconv.Itoa(port)))
		taken := errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, wsaAddressInUse)
		switch {
		case taken && !api.PortIsExplicit && port < api.Port+portsToTry:
		case taken:
			return nil, fmt.Errorf("port %d is taken; stop what holds it, or set SOCIETY_AI_API_PORT to another", port)
		case err != nil || api.TLSCertFile == "":
			return listener, err
		default:
			// HTTP/1.1 is preferred, so only gRPC clients, which offer nothing else, get HTTP/2.
			return tls.NewListener(listener, &tls.Config{GetCertificate: loadCertificate, NextProtos: []string{"http/1.1", "h2"}, MinVersion: tls.VersionTLS12}), nil
		}
	}
}

// splitter shares one port: HTTP/2 goes to gRPC's own server, which is much
// faster than gRPC over net/http, and everything else to net/http.
type splitter struct {
	net.Listener
	grpc, http *subListener
	guard      *guard
}

func split(listener net.Listener, guard *guard) *splitter {
	newSubListener := func() *subListener {
		return &subListener{addr: listener.Addr(), conns: make(chan net.Conn), closed: make(chan struct{})}
	}
	return &splitter{listener, newSubListener(), newSubListener(), guard}
}

// serve accepts until the listener is closed.
func (s *splitter) serve() {
	for {
		conn, err := s.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(50 * time.Millisecond) // out of file descriptors, most likely
		default:
			go s.route(conn)
		}
	}
}

func (s *splitter) route(conn net.Conn) {
	start := make([]byte, len("PRI"))
	_ = conn.SetDeadline(time.Now().Add(firstBytesWait))
	if _, err := io.ReadFull(conn, start); err != nil {
		_ = conn.Close()
		return
	}
	_ = conn.SetDeadline(time.Time{})
	target := s.http
	if string(start) == "PRI" {
		target = s.grpc
	}
	peeked := &peekedConn{conn, io.MultiReader(bytes.NewReader(start), conn), s.guard.addrOf(socketOf(conn))}
	select {
	case target.conns <- peeked:
	case <-target.closed:
		_ = conn.Close()
	}
}

// socketOf returns the TCP connection beneath one that came from Listen.
func socketOf(conn net.Conn) *net.TCPConn {
	if encrypted, ok := conn.(*tls.Conn); ok {
		conn = encrypted.NetConn()
	}
	return conn.(*net.TCPConn)
}

type peekedConn struct {
	net.Conn
	reader io.Reader
	remote *remoteAddr
}

func (c *peekedConn) RemoteAddr() net.Addr { return c.remote }

func (c *peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// Write gives up on a client that has stopped reading, which would otherwise hold its answer in memory for ever.
func (c *peekedConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(writeWait))
	return c.Conn.Write(p)
}

// CloseWrite lets net/http get an error to a client that is still sending.
func (c *peekedConn) CloseWrite() error {
	return c.Conn.(interface{ CloseWrite() error }).CloseWrite()
}

// subListener is one side of a splitter, as a listener.
type subListener struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (b *subListener) Addr() net.Addr { return b.addr }

func (b *subListener) Accept() (net.Conn, error) {
	select {
	case conn := <-b.conns:
		return conn, nil
	case <-b.closed:
		return nil, net.ErrClosed
	}
}

func (b *subListener) Close() error {
	b.once.Do(func() { close(b.closed) })
	return nil
}
