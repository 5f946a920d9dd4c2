package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/server/access"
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

// guard decides who a caller is.
type guard struct {
	config.API
	// localKey, in the state folder, signs tokens for local callers.
	localKey   secret.Secret
	gatewayURL string
}

func newGuard(settings config.Settings) *guard {
	return &guard{settings.API, access.LocalKey(settings.StateDir), settings.Gateway.URL}
}

// policy says what a caller may do on a route, or why it is refused.
type policy func(caller) (access.Grant, error)

// identify is the usual policy. It takes a token, or else a local caller whose OS user is admitted.
func (g *guard) identify(c caller) (access.Grant, error) {
	if c.isForeignPage() {
		return access.Grant{}, fault.New(fault.Forbidden, "a web page from another origin may not use this API")
	}
	var tokenErr error
	if token, sent := c.bearer(); sent {
		grant, err := g.verify(c, token)
		if err == nil {
			return grant, nil
		}
		tokenErr = fault.New(fault.Unauthenticated, "%v", err)
		// Without a secret, an admitted user's client may send any token: some cannot be told to send none.
		if g.Secret.IsSet() {
			return access.Grant{}, tokenErr
		}
	}
	if c.isLocal() && !c.hasLocalHost() {
		return access.Grant{}, fault.New(fault.Forbidden, "without a token, the Host must be localhost or a loopback address")
	}
	err := g.checkUser(c)
	if err != nil {
		return access.Grant{}, cmp.Or(tokenErr, err)
	}
	return access.Grant{Scopes: access.Scopes}, nil
}

// verify checks a token against the API secret and against the state folder's key.
func (g *guard) verify(c caller, token string) (access.Grant, error) {
	grant, err := access.Verify(g.Secret, token)
	if errors.Is(err, access.ErrNotSigned) && !g.RequireToken {
		grant, err = access.Verify(g.localKey, token)
		if err == nil && !c.isLocal() {
			return access.Grant{}, errors.New("the token is for local callers only; " + needsSecret)
		}
	}
	if err != nil {
		return access.Grant{}, fmt.Errorf("%w; make one with `sideclaw token`", err)
	}
	return grant, nil
}

const needsSecret = "set SIDECLAW_API_SECRET and make one with `sideclaw token`"

// checkUser returns why a caller needs a token, or nil. Any user reads these words, so they name no path.
func (g *guard) checkUser(c caller) error {
	if !c.isLocal() || g.RequireToken {
		return fault.New(fault.Unauthenticated, "this caller needs a bearer token; "+needsSecret)
	}
	user, err := c.remote.user()
	if err != nil {
		return fault.New(fault.Unauthenticated,
			"this caller needs a bearer token, because %v; sideclaw's owner can make one with `sideclaw token`", err)
	}
	if !user.admitted {
		return fault.New(fault.Unauthenticated,
			"the OS user %d is not in api.localUsers; sideclaw's owner can set %s and restart it, "+
				"or make a bearer token with `sideclaw token`", user.uid, g.settingWith(user.uid))
	}
	return nil
}

// anyLocalCaller is the policy of routes that give a caller nothing by themselves.
// It also takes a local caller that identify refuses, and grants it the scopes.
func (g *guard) anyLocalCaller(scopes ...access.Scope) policy {
	return func(c caller) (access.Grant, error) {
		grant, err := g.identify(c)
		if err != nil && c.isLocal() && c.hasLocalHost() && !c.isForeignPage() {
			return access.Grant{Scopes: scopes}, nil
		}
		return grant, err
	}
}

// guestPolicy guards /mcp/guest, where each tool asks for the key of a running turn and reaches no further than
// that turn. It does not depend on OpenClaw's user or token, because a guest without its tools fails every run.
func (g *guard) guestPolicy() policy {
	if g.RequireToken {
		return g.identify
	}
	return g.anyLocalCaller(access.Read, access.Search, access.Delegate, access.Post)
}

type grantKey struct{}

// admit lets through the HTTP callers that the policy takes and that have the scope, if one is given.
// The services check their own scopes.
func admit(identify policy, scope access.Scope, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		grant, err := identify(httpCaller(r))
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
func (g *guard) authorize(ctx context.Context, method string) (access.Grant, error) {
	if strings.HasPrefix(method, "/grpc.health.v1.Health/") {
		return access.Grant{}, nil
	}
	grant, identified := ctx.Value(grantKey{}).(access.Grant)
	if !identified {
		var err error
		grant, err = g.identify(grpcCaller(ctx))
		if err != nil {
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
