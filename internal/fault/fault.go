// Package fault names what can go wrong, for callers and for the owner.
package fault

import (
	"errors"
	"fmt"
)

// Reason is the stable, machine-readable name of a failure.
type Reason string

// The reasons. The server maps each to a gRPC code and an HTTP status.
const (
	InvalidArgument  Reason = "INVALID_ARGUMENT"
	NotFound         Reason = "NOT_FOUND"
	MethodNotAllowed Reason = "METHOD_NOT_ALLOWED"
	TooLarge         Reason = "TOO_LARGE"
	RequestIDReused  Reason = "REQUEST_ID_REUSED"
	Unauthenticated  Reason = "UNAUTHENTICATED"
	Forbidden        Reason = "FORBIDDEN"
	NotConfigured    Reason = "NOT_CONFIGURED"
	HubUnavailable   Reason = "HUB_UNAVAILABLE"
	HubRefused       Reason = "HUB_REFUSED"
	RelayUnavailable Reason = "RELAY_UNAVAILABLE"
	RelayRefused     Reason = "RELAY_REFUSED"
	PostPending      Reason = "POST_PENDING"
	Superseded       Reason = "SUPERSEDED"
	OutcomeUnknown   Reason = "OUTCOME_UNKNOWN"
	Timeout          Reason = "TIMEOUT"
	Canceled         Reason = "CANCELED"
	Busy             Reason = "BUSY"
	DailyLimit       Reason = "DAILY_LIMIT"
	LoopLimit        Reason = "LOOP_LIMIT"
	GuestUnsafe      Reason = "GUEST_UNSAFE"
	AgentFailed      Reason = "AGENT_FAILED"
	JournalFailed    Reason = "JOURNAL_FAILED"
	ShuttingDown     Reason = "SHUTTING_DOWN"
	Internal         Reason = "INTERNAL"
)

// Error is a failure whose message is fit for the owner and for API callers.
type Error struct {
	Reason  Reason
	Message string
	// TaskID is set when the failure is recorded as a task.
	TaskID string
}

func (e *Error) Error() string { return e.Message }

// New returns an Error with a formatted message.
func New(reason Reason, format string, args ...any) error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// ReasonOf returns the reason that err carries, or Internal.
func ReasonOf(err error) Reason {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Reason
	}
	return Internal
}

// Problem is a state that a person should fix. It is shown in status.
type Problem struct {
	Code, Message, Remedy string
}
