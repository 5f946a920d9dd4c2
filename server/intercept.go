package server

import (
	"context"
	"runtime/debug"
	"time"

	"buf.build/go/protovalidate"
	middleware "github.com/grpc-ecosystem/go-grpc-middleware/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/sideclaw/sideclaw/internal/fault"
)

// maxCalls bounds the calls in flight. It leaves room beside the most delegations that may wait.
const maxCalls = 10_000

// intercept is the one path of every call, from REST, gRPC or MCP: access, the
// limit on calls, recovery, error codes and metrics.
func (s *Server) intercept(ctx context.Context, method string, stream bool, call func(context.Context) error) (err error) {
	began, inFlight := time.Now(), s.calls.Add(1)
	defer func() {
		s.calls.Add(-1)
		if cause := recover(); cause != nil {
			s.Log.Error("a call panicked", "method", method, "cause", cause, "stack", string(debug.Stack()))
			err = fault.New(fault.Internal, "sideclaw failed; its log has the details")
		}
		err = grpcError(err)
		s.Metrics.Called(method, status.Code(err).String(), time.Since(began))
	}()
	grant, err := s.guard.authorize(ctx, method)
	switch {
	case err != nil:
		return err
	case inFlight > maxCalls:
		return fault.New(fault.Busy, "there are already %d calls in flight", maxCalls)
	case stream && !grant.Expires.IsZero():
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, grant.Expires, fault.New(fault.Unauthenticated, "the token has expired"))
		defer cancel()
	}
	return call(ctx)
}

func (s *Server) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (response any, err error) {
	err = s.intercept(ctx, info.FullMethod, false, func(ctx context.Context) (err error) {
		// The validator takes megabytes when it is first used, and a status request has nothing to check.
		if message := request.(proto.Message); message.ProtoReflect().Descriptor().Fields().Len() > 0 {
			err = protovalidate.Validate(message)
		}
		if err == nil {
			response, err = handler(ctx, request)
		}
		return err
	})
	return response, err
}

func (s *Server) streaming(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return s.intercept(stream.Context(), info.FullMethod, true, func(ctx context.Context) error {
		// The only streamed request, WatchTasksRequest, has no rules to check.
		return handler(service, &middleware.WrappedServerStream{ServerStream: stream, WrappedContext: ctx})
	})
}
