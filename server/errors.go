package server

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"buf.build/go/protovalidate"
	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/server/apijson"
)

// codesOf is the one table from a failure's reason to its gRPC code and HTTP status.
func codesOf(reason fault.Reason) (codes.Code, int) {
	switch reason {
	case fault.InvalidArgument:
		return codes.InvalidArgument, http.StatusBadRequest
	case fault.Unauthenticated:
		return codes.Unauthenticated, http.StatusUnauthorized
	case fault.Forbidden:
		return codes.PermissionDenied, http.StatusForbidden
	case fault.NotFound:
		return codes.NotFound, http.StatusNotFound
	case fault.MethodNotAllowed:
		return codes.Unimplemented, http.StatusMethodNotAllowed
	case fault.RequestIDReused:
		return codes.AlreadyExists, http.StatusConflict
	case fault.Canceled:
		return codes.Canceled, http.StatusConflict
	case fault.TooLarge:
		return codes.ResourceExhausted, http.StatusRequestEntityTooLarge
	case fault.Busy, fault.DailyLimit:
		return codes.ResourceExhausted, http.StatusTooManyRequests
	case fault.HubRefused, fault.RelayRefused:
		return codes.FailedPrecondition, http.StatusBadGateway
	case fault.OutcomeUnknown:
		// Not UNAVAILABLE, which clients retry.
		return codes.Unknown, http.StatusBadGateway
	case fault.NotConfigured:
		return codes.FailedPrecondition, http.StatusServiceUnavailable
	case fault.HubUnavailable, fault.RelayUnavailable, fault.JournalFailed, fault.ShuttingDown:
		return codes.Unavailable, http.StatusServiceUnavailable
	case fault.Timeout, fault.PostPending:
		return codes.DeadlineExceeded, http.StatusGatewayTimeout
	}
	return codes.Internal, http.StatusInternalServerError
}

// describe gives any error a reason and a message.
func describe(err error) *fault.Error {
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return known
	}
	if known := fault.FromStatus(err); known != nil {
		return known
	}
	if invalid, ok := errors.AsType[*protovalidate.ValidationError](err); ok {
		return &fault.Error{Reason: fault.InvalidArgument, Message: violations(invalid)}
	}
	s, isStatus := status.FromError(err)
	if !isStatus {
		s = status.FromContextError(err)
	}
	described := &fault.Error{Reason: fault.Internal, Message: s.Message()}
	switch s.Code() {
	case codes.InvalidArgument:
		described.Reason = fault.InvalidArgument
		if s.Message() == new(http.MaxBytesError).Error() {
			described.Reason = fault.TooLarge // grpc-gateway keeps only the words of a failed read
		}
	case codes.NotFound:
		described.Reason = fault.NotFound
	case codes.Canceled:
		described.Reason = fault.Canceled
	case codes.DeadlineExceeded:
		described.Reason = fault.Timeout
	}
	return described
}

func violations(invalid *protovalidate.ValidationError) string {
	var lines []string
	for _, v := range invalid.Violations[:min(len(invalid.Violations), 10)] {
		words := v.Proto.GetMessage()
		if v.Proto.GetRuleId() == "string.pattern" {
			words = "must not be blank" // the API's only pattern
		}
		lines = append(lines, protovalidate.FieldPathString(v.Proto.GetField())+": "+words)
	}
	return strings.Join(lines, "; ")
}

func grpcError(err error) error {
	if err == nil {
		return nil
	}
	failure := describe(err)
	code, _ := codesOf(failure.Reason)
	return failure.ToStatus(code)
}

func writeError(w http.ResponseWriter, err error) {
	failure := describe(err)
	body := &pb.ErrorResponse{Error: strings.ToValidUTF8(failure.Message, "?"), Reason: string(failure.Reason)}
	if failure.TaskID != "" {
		body.Id = &failure.TaskID
	}
	if failure.Reason == fault.Unauthenticated {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	_, httpStatus := codesOf(failure.Reason)
	data, _ := apijson.Marshal(body)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(httpStatus)
	_, _ = w.Write(data)
}

func restError(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, _ *http.Request, err error) {
	writeError(w, err)
}

func routingError(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, r *http.Request, httpStatus int) {
	if httpStatus == http.StatusMethodNotAllowed {
		writeError(w, fault.New(fault.MethodNotAllowed, "this path does not take %s; /openapi.json lists the routes", r.Method))
		return
	}
	writeError(w, fault.New(fault.NotFound, "there is no such path; /openapi.json lists the routes"))
}
