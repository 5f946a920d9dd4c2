// Package task holds the words that the connectors, the bridge and the journal share.
package task

import (
	"strconv"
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
	ID   ID
	Kind Kind
	// Network names the connector: "hub", or "relay:" and the account.
	Network string
	// Peer is the other side's display name. Sender is its identity, for fairness.
	Peer, Sender string
	Trust        Trust
	// Conversation ends the session key. Its turns run in order.
	Conversation string
	Address      Address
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

	Delivery Delivery
	// InDoubt says that the outcome may already have reached the network.
	InDoubt bool
	// Repeats counts the sends that followed a doubtful one.
	Repeats int
	// MessageID is the relay's id of the delivered post.
	MessageID string

	Created, Started, Ended time.Time
}

// Address says where an outcome goes.
type Address struct {
	// Lane orders deliveries: those with the same lane go out one by one.
	Lane string
	// RemoteID is the hub's task id or the relay's channel id.
	RemoteID  string
	FlowID    string
	Synthesis bool
	// After is the relay's time of the last message before a flow turn.
	After time.Time
	// Skill is the skill that a delegation asks for.
	Skill string
}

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

// Err returns the failure that the task records, or nil.
func (t Task) Err() error {
	if t.Reason == "" {
		return nil
	}
	return &fault.Error{Reason: t.Reason, Message: t.Error, TaskID: t.ID.String()}
}

// PreviewBytes bounds each text of a preview.
const PreviewBytes = 400

// Preview returns the task with its texts cut for a listing.
func (t Task) Preview() Task {
	t.Truncated = t.Truncated || len(t.Input.Text) > PreviewBytes || len(t.Answer) > PreviewBytes
	t.Input = Input{Text: text.Shorten(t.Input.Text, PreviewBytes)}
	t.Answer = text.Shorten(t.Answer, PreviewBytes)
	return t
}
