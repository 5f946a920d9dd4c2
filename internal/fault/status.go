package fault

import (
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// ToStatus is the error as gRPC carries it, with the reason and the task in an ErrorInfo detail.
func (e *Error) ToStatus(code codes.Code) error {
	info := &errdetails.ErrorInfo{Reason: string(e.Reason), Domain: "sideclaw"}
	if e.TaskID != "" {
		info.Metadata = map[string]string{"id": e.TaskID}
	}
	s, _ := status.New(code, strings.ToValidUTF8(e.Message, "?")).WithDetails(info)
	return s.Err()
}

// FromStatus undoes ToStatus. It returns nil for any other error.
func FromStatus(err error) *Error {
	s := status.Convert(err)
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			return &Error{Reason: Reason(info.Reason), Message: s.Message(), TaskID: info.Metadata["id"]}
		}
	}
	return nil
}
