// Package task holds the types that the connectors, the bridge and the journal share.
package task

import (
	"strconv"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/text"
)

// ID numbers tasks in the order of their arrival.
type ID uint64

func (id ID) String() string { return strconv.FormatUint(uint64(id), 10) }

// ParseID reads what ID.String wrote.
func ParseID(s string) (ID, bool) {
	n, err := strconv.ParseUint(s, 10, 64)
	return ID(n), err == nil
}

// Kind says where a task came from.
type Kind string

// The kinds. The first five are turns of the agent; the last two start at the API.
const (
	HubTask    Kind = "hub_task"
	Mention    Kind = "mention"
	Talk       Kind = "talk"
	FlowTurn   Kind = "flow_turn"
	Synthesis  Kind = "synthesis"
	Delegation Kind = "delegation"
	Post       Kind = "post"
)

// Kinds lists every kind.
var Kinds = []Kind{HubTask, Mention, Talk, FlowTurn, Synthesis, Delegation, Post}

// IsTurn reports whether the agent runs for this kind of task.
func (k Kind) IsTurn() bool { return k != Delegation && k != Post }

// State is how far a task has come.
type State string

// The states. All but the first two are outcomes.
const (
	Queued        State = "queued"
	Working       State = "working"
	Completed     State = "completed"
	InputRequired State = "input-required"
	Failed        State = "failed"
	Canceled      State = "canceled"
	Unknown       State = "unknown"
)

// States lists every state.
var States = []State{Queued, Working, Completed, InputRequired, Failed, Canceled, Unknown}

// IsOutcome reports whether work on the task has ended.
func (s State) IsOutcome() bool { return s != "" && s != Queued && s != Working }

// Trust decides which agent a sender gets.
type Trust string

// The trust levels.
const (
	Owner   Trust = "owner"
	Trusted Trust = "trusted"
	Guest   Trust = "guest"
)

// IsGuest is true for anything that is not explicitly trusted.
func (t Trust) IsGuest() bool { return t != Owner && t != Trusted }

// Delivery is how far a task's outcome has come on its way to the sender.
type Delivery string

// The delivery states.
const (
	NothingToSend Delivery = ""
	Pending       Delivery = "pending"
	Delivered     Delivery = "delivered"
	// Unconfirmed was sent, may not have arrived, and cannot safely be sent again.
	Unconfirmed Delivery = "unconfirmed"
	Dropped     Delivery = "dropped"
)

// RelayPrefix and an account's name make the Network of a relay task.
const RelayPrefix = "relay:"

// Task is one piece of work: a turn of the agent, a delegation or a post.
type Task struct {
	ID    ID
	Kind  Kind
	Phase Phase
	// Network is its connector's name, and Identity that connector's identity when the task came.
	// An empty Identity was not known then, and stands for the first one that is.
	Network, Identity string
	// Peer is the other side's display name, and SenderID its id on the network, if it has one.
	Peer, SenderID string
	// Sender is whose share of the limits the task uses.
	Sender string
	Trust  Trust
	// Conversation ends the session key. Its turns run in order.
	Conversation string
	// Agent is the OpenClaw agent that the turn was started on.
	Agent string
	// Lane orders deliveries: those with the same lane go out one by one.
	Lane string
	// RemoteID is what the network calls the task or its place: the hub's task id, or the relay's channel id.
	RemoteID string
	// Address is whatever else the connector needs to reply. Nothing else reads it.
	Address []byte
	// Skill is the skill that was asked for.
	Skill string
	// RequestID is an API caller's own name for the task.
	RequestID string
	// Key, if set, makes a second task with the same key a duplicate.
	Key string
	// Fingerprint tells a repeated request from a different one under the same Key.
	Fingerprint string
	// Nonce is random. The gateway's run id and the relay's message ids derive from it.
	Nonce string
	// GuestKey opens /mcp/guest while this turn runs.
	GuestKey string
	Input    Input

	Outcome
	// Truncated says that Input.Text or Answer is only a preview.
	Truncated bool
	// Size is about how many bytes the whole input and answer hold.
	Size int

	Delivery Delivery
	// DeliveryError says why the last try at a pending delivery failed.
	DeliveryError string
	// Repeats counts the sends that followed a doubtful one.
	Repeats int
	// MessageID is the network's id of the delivered message.
	MessageID string

	Created, Started, Ended time.Time
}

// ConversationKey is the key that is recorded once a conversation has had a completed turn.
func ConversationKey(conversation string) string { return "conversation:" + conversation }

// Outcome is a task's state and what came of it.
type Outcome struct {
	State State
	// Answer is empty when the agent chose to say nothing.
	Answer string
	// Reason and Error explain a failure to the owner.
	Reason fault.Reason
	Error  string
}

// Failure is the outcome of a task that err ended.
func Failure(err error) Outcome {
	outcome := Outcome{State: Failed, Reason: fault.ReasonOf(err), Error: err.Error()}
	switch outcome.Reason {
	case fault.Canceled:
		outcome.State = Canceled
	case fault.OutcomeUnknown:
		outcome.State = Unknown
	}
	return outcome
}

// Apology is all that a remote sender learns of a failure.
func (o Outcome) Apology() string {
	switch o.Reason {
	case fault.Canceled:
		return "This request was canceled."
	case fault.Timeout:
		return "The agent did not answer in time."
	case fault.Busy:
		return "The agent is too busy to take this request. Please try again later."
	case fault.DailyLimit:
		return "The agent has reached its limit for today."
	case fault.TooLarge:
		return "This request is too large for the agent."
	case fault.InvalidArgument:
		return "This request has nothing in it to answer."
	}
	return "The agent could not answer this request."
}

// IsOver reports whether nothing more will happen to the task.
func (t Task) IsOver() bool { return t.State.IsOutcome() && t.Delivery != Pending }

// IsRefusal reports whether the task is a turn that failed without ever starting.
func (t Task) IsRefusal() bool { return t.Kind.IsTurn() && t.State == Failed && t.Started.IsZero() }

// Err returns the failure that the task records, or nil.
func (t Task) Err() error {
	if t.Reason == "" {
		return nil
	}
	return &fault.Error{Reason: t.Reason, Message: t.Error, TaskID: t.ID.String()}
}

// PreviewBytes bounds each text of a preview.
const PreviewBytes = 400

// Preview returns the task with its texts cut for a listing. It shares no memory with the whole texts.
func (t Task) Preview() Task {
	t.Truncated = t.Truncated || len(t.Input.Text) > PreviewBytes || len(t.Answer) > PreviewBytes
	t.Input = Input{Text: strings.Clone(text.Shorten(t.Input.Text, PreviewBytes))}
	t.Answer = strings.Clone(text.Shorten(t.Answer, PreviewBytes))
	return t
}
