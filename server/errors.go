package server

import (
	"cmp"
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

type statusCodes struct {
	grpc codes.Code
	http int
}

// codesByReason is the one table from a failure's reason to its gRPC code and HTTP status.
var codesByReason = map[fault.Reason]statusCodes{
	fault.InvalidArgument:  {codes.InvalidArgument, http.StatusBadRequest},
	fault.Unauthenticated:  {codes.Unauthenticated, http.StatusUnauthorized},
	fault.Forbidden:        {codes.PermissionDenied, http.StatusForbidden},
	fault.NotFound:         {codes.NotFound, http.StatusNotFound},
	fault.MethodNotAllowed: {codes.Unimplemented, http.StatusMethodNotAllowed},
	fault.RequestIDReused:  {codes.AlreadyExists, http.StatusConflict},
	fault.Canceled:         {codes.Canceled, http.StatusConflict},
	fault.TooLarge:         {codes.ResourceExhausted, http.StatusRequestEntityTooLarge},
	fault.Busy:             {codes.ResourceExhausted, http.StatusTooManyRequests},
	fault.DailyLimit:       {codes.ResourceExhausted, http.StatusTooManyRequests},
	fault.HubRefused:       {codes.FailedPrecondition, http.StatusBadGateway},
	fault.RelayRefused:     {codes.FailedPrecondition, http.StatusBadGateway},
	fault.OutcomeUnknown:   {codes.Unknown, http.StatusBadGateway}, // not UNAVAILABLE, which clients retry
	fault.NotConfigured:    {codes.FailedPrecondition, http.StatusServiceUnavailable},
	fault.HubUnavailable:   {codes.Unavailable, http.StatusServiceUnavailable},
	fault.RelayUnavailable: {codes.Unavailable, http.StatusServiceUnavailable},
	fault.JournalFailed:    {codes.Unavailable, http.StatusServiceUnavailable},
	fault.ShuttingDown:     {codes.Unavailable, http.StatusServiceUnavailable},
	fault.Timeout:          {codes.DeadlineExceeded, http.StatusGatewayTimeout},
	fault.PostPending:      {codes.DeadlineExceeded, http.StatusGatewayTimeout},
}

func codesOf(reason fault.Reason) statusCodes {
	return cmp.Or(codesByReason[reason], statusCodes{codes.Internal, http.StatusInternalServerError})
}

// reasonsByCode is for the errors of libraries, which have only a gRPC code.
var reasonsByCode = map[codes.Code]fault.Reason{
	codes.InvalidArgument:  fault.InvalidArgument,
	codes.NotFound:         fault.NotFound,
	codes.Canceled:         fault.Canceled,
	codes.DeadlineExceeded: fault.Timeout,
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
	reason := cmp.Or(reasonsByCode[s.Code()], fault.Internal)
	if reason == fault.InvalidArgument && s.Message() == new(http.MaxBytesError).Error() {
		reason = fault.TooLarge // grpc-gateway keeps only the text of a failed read
	}
	return &fault.Error{Reason: reason, Message: s.Message()}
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
	return failure.ToStatus(codesOf(failure.Reason).grpc)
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
	data, _ := apijson.Marshal(body)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(codesOf(failure.Reason).http)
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
