// Package netproxy has loopback proxies for tests: one that spoils the network, and those that HTTPS_PROXY names.
package netproxy

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
)

// Proxy is a loopback TCP proxy that spoils the network in front of a peer.
type Proxy struct {
	listener net.Listener
	route    router
	ctx      context.Context
	stop     context.CancelFunc
	work     sync.WaitGroup
	delay    atomic.Int64

	mu    sync.Mutex
	pipes map[*pipe]struct{}
}

// router says where a new client's traffic goes, or returns "" to drop it. It may wrap the connection.
type router func(client net.Conn) (wrapped net.Conn, target string)

// pipe is one proxied connection.
type pipe struct {
	ctx    context.Context
	cut    context.CancelFunc
	silent atomic.Bool
}

// StartProxy listens on a free loopback port and forwards to target, a host:port.
func StartProxy(target string) (*Proxy, error) {
	return startProxy(func(client net.Conn) (net.Conn, string) { return client, target })
}

func startProxy(route router) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, route: route, pipes: map[*pipe]struct{}{}}
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.work.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.work.Go(func() { p.serve(client) })
		}
	})
	return p, nil
}

// Addr is the host and port to use in place of the target's.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Cut closes every open connection.
func (p *Proxy) Cut() { p.eachPipe(func(c *pipe) { c.cut() }) }

// BlackHole silences every open connection: both ends stay open, and neither
// hears anything more, not even that the other has closed. New ones work.
func (p *Proxy) BlackHole() { p.eachPipe(func(c *pipe) { c.silent.Store(true) }) }

// Slow holds each read of up to 32 KiB for delay, in both directions.
func (p *Proxy) Slow(delay time.Duration) { p.delay.Store(int64(delay)) }

// Heal ends the slowness and closes silenced connections, whose streams have gaps.
func (p *Proxy) Heal() {
	p.Slow(0)
	p.eachPipe(func(c *pipe) {
		if c.silent.Load() {
			c.cut()
		}
	})
}

// Close stops the proxy and waits for all of its goroutines.
func (p *Proxy) Close() {
	p.stop()
	_ = p.listener.Close()
	p.work.Wait()
}

func (p *Proxy) eachPipe(f func(*pipe)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.pipes {
		f(c)
	}
}

func (p *Proxy) serve(accepted net.Conn) {
	c := new(pipe)
	c.ctx, c.cut = context.WithCancel(p.ctx)
	defer c.cut()
	context.AfterFunc(c.ctx, func() { _ = accepted.Close() })
	client, target := p.route(accepted)
	if target == "" {
		return
	}
	server, err := new(net.Dialer).DialContext(p.ctx, "tcp", target)
	if err != nil {
		return
	}
	defer server.Close()

	p.mu.Lock()
	p.pipes[c] = struct{}{}
	p.mu.Unlock()
	p.work.Go(func() { p.forward(c, client, server) })
	p.work.Go(func() { p.forward(c, server, client) })
	<-c.ctx.Done()
	p.mu.Lock()
	delete(p.pipes, c)
	p.mu.Unlock()
}

func (p *Proxy) forward(c *pipe, from, to net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if delay := time.Duration(p.delay.Load()); delay > 0 {
			link.Sleep(c.ctx, delay)
		}
		if c.ctx.Err() != nil {
			return
		}
		if !c.silent.Load() {
			// TLS can return the last bytes together with the end of the stream.
			_, writeErr := to.Write(buffer[:n])
			err = errors.Join(err, writeErr)
		}
		if err != nil {
			if !c.silent.Load() {
				c.cut()
			}
			return
		}
	}
}
