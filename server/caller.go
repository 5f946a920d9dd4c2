package server

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
)

// forwardingHeaders reveal a proxy, whose clients may be anywhere.
var forwardingHeaders = []string{
	"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Forwarded-Client-Cert", "X-Real-Ip",
}

// caller is what the guard knows of a request, over HTTP or gRPC.
type caller struct {
	// remote is nil if the request came through no socket of the API's.
	remote *remoteAddr
	host   string
	header func(name string) []string
}

func httpCaller(r *http.Request) caller {
	return caller{remoteOf(r.Context()), r.Host, func(name string) []string { return r.Header[name] }}
}

func grpcCaller(ctx context.Context) caller {
	md, _ := metadata.FromIncomingContext(ctx)
	c := caller{remote: remoteOf(ctx), header: md.Get}
	c.host = c.first(":authority")
	return c
}

// withPeer gives an HTTP connection's context the client's address, as gRPC does for its own.
func withPeer(ctx context.Context, conn net.Conn) context.Context {
	return peer.NewContext(ctx, &peer.Peer{Addr: conn.RemoteAddr()})
}

func remoteOf(ctx context.Context) *remoteAddr {
	from, ok := peer.FromContext(ctx)
	if !ok {
		return nil
	}
	remote, _ := from.Addr.(*remoteAddr)
	return remote
}

func (c caller) first(name string) string {
	if values := c.header(name); len(values) > 0 {
		return values[0]
	}
	return ""
}

// bearer returns the caller's token, and whether it claims to have one.
func (c caller) bearer() (token string, sent bool) {
	scheme, token, _ := strings.Cut(c.first("Authorization"), " ")
	return strings.TrimSpace(token), strings.EqualFold(scheme, "Bearer")
}

func (c caller) isLocal() bool {
	if c.remote == nil {
		return false
	}
	// Service meshes forward from other loopback addresses, such as 127.0.0.6.
	ip := c.remote.AddrPort().Addr().Unmap()
	return (ip == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || ip == netip.IPv6Loopback()) &&
		!slices.ContainsFunc(forwardingHeaders, func(name string) bool { return len(c.header(name)) > 0 })
}

// hasLocalHost is false for a web page whose name was made to resolve to this machine.
func (c caller) hasLocalHost() bool {
	host := c.host
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	ip, _ := netip.ParseAddr(strings.Trim(host, "[]"))
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// isForeignPage reports whether a browser makes the request for another site.
func (c caller) isForeignPage() bool {
	if origin := c.first("Origin"); origin != "" {
		page, err := url.Parse(origin)
		return err != nil || page.Host == "" || !strings.EqualFold(page.Host, c.host)
	}
	// Images and scripts carry no Origin. A person following a link is let through.
	site := c.first("Sec-Fetch-Site")
	return (site == "cross-site" || site == "same-site") && c.first("Sec-Fetch-Dest") != "document"
}
