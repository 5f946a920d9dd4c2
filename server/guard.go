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

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/access"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/fault"
)

// scopeOf says what each method needs. One that is missing here is refused to everyone.
func scopeOf(method string) access.Scope {
	switch method {
	case pb.StatusService_GetStatus_FullMethodName,
		pb.TaskService_ListTasks_FullMethodName, pb.TaskService_GetTask_FullMethodName, pb.TaskService_WatchTasks_FullMethodName,
		pb.ChannelService_GetMemory_FullMethodName, pb.ChannelService_ListPins_FullMethodName,
		pb.ChannelService_ListTopics_FullMethodName, pb.ChannelService_ListMessages_FullMethodName:
		return access.Read
	case pb.SearchService_Search_FullMethodName:
		return access.Search
	case pb.DelegateService_Delegate_FullMethodName:
		return access.Delegate
	case pb.RelayPostService_RelayPost_FullMethodName, pb.ChannelService_UpdateMemory_FullMethodName,
		pb.ChannelService_CreateTopic_FullMethodName, pb.ChannelService_MoveMessages_FullMethodName,
		pb.ChannelService_RaiseAttention_FullMethodName:
		return access.Post
	case pb.TaskService_CancelTask_FullMethodName:
		return access.Cancel
	}
	return ""
}

// forwardingHeaders betray a proxy, whose clients may be anywhere.
var forwardingHeaders = []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Forwarded-Client-Cert", "X-Real-Ip"}

// caller is what the guard knows of a request, over HTTP or gRPC.
type caller struct {
	address, host string
	header        func(name string) []string
}

func (c caller) first(name string) string {
	if values := c.header(name); len(values) > 0 {
		return values[0]
	}
	return ""
}

func (c caller) isLocal() bool {
	address, _ := netip.ParseAddrPort(c.address)
	// Service meshes forward from other loopback addresses, such as 127.0.0.6.
	ip := address.Addr().Unmap()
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

// guard decides who a caller is.
type guard struct{ config.API }

func (g guard) identify(c caller) (access.Grant, error) {
	if c.isForeignPage() {
		return access.Grant{}, fault.New(fault.Forbidden, "a web page from another origin may not use this API")
	}
	scheme, token, _ := strings.Cut(c.first("Authorization"), " ")
	switch {
	case g.Secret.IsSet() && strings.EqualFold(scheme, "Bearer"):
		grant, err := access.Verify(g.Secret, strings.TrimSpace(token))
		if err != nil {
			return grant, fault.New(fault.Unauthenticated, "%v; make one with `sideclaw token`", err)
		}
		return grant, nil
	case c.isLocal() && !c.hasLocalHost():
		return access.Grant{}, fault.New(fault.Forbidden, "without a token, the Host must be localhost or a loopback address")
	case !c.isLocal() || g.RequireToken:
		return access.Grant{}, fault.New(fault.Unauthenticated, "this caller needs a bearer token; set SIDECLAW_API_SECRET and make one with `sideclaw token`")
	}
	return access.Grant{Scopes: access.Scopes}, nil
}

type grantKey struct{}

// admit lets through the HTTP callers that it can identify and that have the scope, if one is given.
// The services check their own scopes.
func (g guard) admit(scope access.Scope, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		grant, err := g.identify(caller{r.RemoteAddr, r.Host, func(name string) []string { return r.Header[name] }})
		if err == nil && scope != "" {
			err = need(grant, scope)
		}
		if err == nil && r.ContentLength > maxRequestBytes {
			err = fault.New(fault.TooLarge, "the body has %d bytes; the limit is %d", r.ContentLength, maxRequestBytes)
		}
		if err != nil {
			writeError(w, err)
			return
		}
		r = r.WithContext(context.WithValue(r.Context(), grantKey{}, grant))
		r.Body = http.MaxBytesReader(w, r.Body, maxRequestBytes)
		next.ServeHTTP(w, r)
	})
}

// authorize checks a call of a method, whichever interface it came through.
func (g guard) authorize(ctx context.Context, method string) (access.Grant, error) {
	if strings.HasPrefix(method, "/grpc.health.v1.Health/") {
		return access.Grant{}, nil
	}
	grant, identified := ctx.Value(grantKey{}).(access.Grant)
	if !identified {
		md, _ := metadata.FromIncomingContext(ctx)
		c := caller{header: md.Get}
		c.host = c.first(":authority")
		if from, ok := peer.FromContext(ctx); ok {
			c.address = from.Addr.String()
		}
		var err error
		if grant, err = g.identify(c); err != nil {
			return grant, err
		}
	}
	if strings.HasPrefix(method, "/grpc.reflection.") {
		return grant, nil
	}
	return grant, need(grant, scopeOf(method))
}

func need(grant access.Grant, scope access.Scope) error {
	if scope == "" || !slices.Contains(grant.Scopes, scope) {
		return fault.New(fault.Forbidden, "the token lacks the scope %q", scope)
	}
	return nil
}
