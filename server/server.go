// Package server serves the API on one port: gRPC, REST, MCP, the console and telemetry.
package server

import (
	"context"
	_ "embed"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/sideclaw/sideclaw/connectors/hub"
	"github.com/sideclaw/sideclaw/connectors/openclaw"
	"github.com/sideclaw/sideclaw/connectors/relay"
	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/bridge"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/server/access"
	"github.com/sideclaw/sideclaw/server/console"
	"github.com/sideclaw/sideclaw/server/mcp"
	"github.com/sideclaw/sideclaw/server/metrics"
)

const (
	// maxRequestBytes bounds a body or a gRPC message. It fits a megabyte of text however it is escaped.
	maxRequestBytes = 8 << 20
	maxHeaderBytes  = 64 << 10
	grpcWorkers     = 32
	grpcWindow      = 1 << 20
	// closeWait is how long answers that are being written get at the end.
	closeWait = time.Second
)

//go:embed openapi/sideclaw.swagger.json
var openAPI []byte

// Options is what the services work with.
type Options struct {
	Settings config.Settings
	Bridge   *bridge.Bridge
	// Connectors has one for each of Settings.Accounts, in that order.
	Connectors []task.Connector
	Gateway    *openclaw.Gateway
	Metrics    *metrics.Metrics
	Log        *slog.Logger
	// Demo, if set, is served under /demo/.
	Demo http.Handler
}

// Server is the API.
type Server struct {
	Options
	// Hub, nil when none is configured, and Relays are the connectors that have services of their own.
	Hub    *hub.Hub
	Relays []*relay.Account

	listener *splitter
	guard    *guard
	refusals *mcpRefusals
	started  time.Time
	calls    atomic.Int64
	draining atomic.Bool
	health   *health.Server
	grpc     *grpc.Server
	// http has the API's server and, if probes and metrics have an address of their own, a second one.
	http    []*http.Server
	serving sync.WaitGroup
}

// services has the API's methods, in a file for each service. They are not part of Server's own interface.
type services struct {
	*Server
	pb.UnsafeChannelServiceServer
	pb.UnsafeDelegateServiceServer
	pb.UnsafeRelayPostServiceServer
	pb.UnsafeSearchServiceServer
	pb.UnsafeTaskServiceServer
}

// Start serves on listener and, if it is not nil, on telemetry, until Close.
func Start(options Options, listener, telemetry net.Listener) *Server {
	s := &Server{Options: options, guard: newGuard(options.Settings), started: time.Now(), health: health.NewServer()}
	s.listener = split(listener, s.guard)
	s.refusals = &mcpRefusals{guard: s.guard, log: s.Log}
	for _, connector := range s.Connectors {
		switch connector := connector.(type) {
		case *hub.Hub:
			s.Hub = connector
		case *relay.Account:
			s.Relays = append(s.Relays, connector)
		}
	}
	s.grpc = grpc.NewServer(
		grpc.UnaryInterceptor(s.unary), grpc.StreamInterceptor(s.streaming),
		grpc.MaxRecvMsgSize(maxRequestBytes), grpc.MaxConcurrentStreams(maxCalls),
		grpc.MaxHeaderListSize(maxHeaderBytes), grpc.ConnectionTimeout(firstBytesWait),
		// Workers keep their grown stacks, and a fixed window needs no pings to size it.
		grpc.NumStreamWorkers(grpcWorkers), grpc.StaticStreamWindowSize(grpcWindow), grpc.StaticConnWindowSize(grpcWindow),
		// Clients may keep a three-minute call alive with pings.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	)
	conn := &inProcess{server: s, methods: map[string]method{}}
	pb.RegisterStatusServiceServer(conn, statusService{Server: s})
	pb.RegisterSearchServiceServer(conn, services{Server: s})
	pb.RegisterDelegateServiceServer(conn, services{Server: s})
	pb.RegisterRelayPostServiceServer(conn, services{Server: s})
	pb.RegisterTaskServiceServer(conn, services{Server: s})
	pb.RegisterChannelServiceServer(conn, services{Server: s})
	grpc_health_v1.RegisterHealthServer(s.grpc, s.health)
	reflection.Register(s.grpc)

	scrape := s.Metrics.Handler(s.snapshot)
	s.serving.Go(s.listener.serve)
	s.serving.Go(func() { _ = s.grpc.Serve(s.listener.grpc) })
	s.serveHTTP(s.listener.http, s.routes(conn, scrape))
	if telemetry != nil {
		s.serveHTTP(telemetry, s.telemetryRoutes(scrape))
	}
	return s
}

// serveHTTP sets no write timeout: a delegation takes minutes, and a watch has no end.
func (s *Server) serveHTTP(listener net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: firstBytesWait, ReadTimeout: time.Minute, IdleTimeout: 5 * time.Minute,
		MaxHeaderBytes: maxHeaderBytes, ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
		ConnContext: withPeer,
	}
	s.http = append(s.http, server)
	s.serving.Go(func() { _ = server.Serve(listener) })
}

func (s *Server) routes(conn grpc.ClientConnInterface, scrape http.Handler) http.Handler {
	identify := s.guard.identify
	guestTools := mcp.Guest(conn, s.Bridge.GuestTurn, s.Settings.Guest.MayDelegate)
	mux := s.telemetryRoutes(admit(identify, access.Read, scrape))
	mux.Handle("/", admit(identify, "", restGateway(conn)))
	mux.Handle("/mcp", admit(s.refusals.identify, "", mcp.Owner(conn)))
	mux.Handle("/mcp/guest", admit(s.guard.guestPolicy(), "", guestTools))
	mux.Handle("GET /openapi.json", admit(identify, "", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(openAPI)
	})))
	// The page holds no data. A local browser gets it without a token, so that it can ask for one.
	page := admit(s.guard.anyLocalCaller(), "", console.Handler())
	mux.Handle("GET /{$}", page)
	mux.Handle("GET /console/", page)
	if s.Demo != nil {
		mux.Handle("/demo/", admit(identify, access.Post, s.Demo))
	}
	return mux
}

// telemetryRoutes has the probes, which no link affects: a hub outage must not restart a pod.
func (s *Server) telemetryRoutes(scrape http.Handler) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", scrape)
	mux.Handle("GET /healthz", probe(s.Bridge.Alive))
	mux.Handle("GET /readyz", probe(func() error {
		if s.draining.Load() {
			return errors.New("shutting down")
		}
		return s.Bridge.Ready()
	}))
	return mux
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write([]byte("ok\n"))
	}
}

// Drain tells probes that sideclaw is on its way down. Calls still work.
func (s *Server) Drain() {
	s.draining.Store(true)
	s.health.Shutdown()
}

// Close stops serving.
func (s *Server) Close() {
	_ = s.listener.Close()
	ctx, cancel := context.WithTimeout(context.Background(), closeWait)
	defer cancel()
	defer context.AfterFunc(ctx, s.grpc.Stop)()
	s.serving.Go(s.grpc.GracefulStop)
	for _, server := range s.http {
		_ = server.Shutdown(ctx)
		_ = server.Close()
	}
	s.serving.Wait()
}
