package task

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sideclaw/sideclaw/internal/fault"
)

// Connector is one identity on one network. It brings tasks to the bridge, and takes their outcomes back.
// The methods without a context or a Follower answer from memory, and never block.
type Connector interface {
	// Info describes the connector. It never changes.
	Info() Info
	// Identity names the peer and who the agent is there, or is "" until that is known. It holds no credential,
	// so a rotated key keeps it. A task runs and is delivered only under the identity that it came under.
	Identity() string
	// State is the link's state, for status and metrics.
	State() LinkState
	// Reachable reports whether a delivery is worth trying. The channel is closed when the link next goes up or down.
	Reachable() (bool, <-chan struct{})
	// Run keeps the link up, and hands what arrives to the inbox, until ctx ends.
	Run(ctx context.Context, inbox Inbox)
	// Probe tries the credentials without taking a running client's place.
	Probe(ctx context.Context) error

	// Trust is the most that the present settings allow t's sender.
	// An error says that they no longer allow t at all, so that it is neither run nor answered.
	Trust(t Task) (Trust, error)
	// Brief gathers what a turn needs beyond its input.
	Brief(ctx context.Context, t Task) Briefing
	// Follow tells the sender that t is in hand. It is called when t is first in its lane.
	Follow(t Task) Follower
	// Deliver makes one try at sending an outcome.
	Deliver(ctx context.Context, attempt Attempt) Receipt
}

// Info is what does not change about a connector.
type Info struct {
	// Name is the Network of its tasks, such as "hub" or "relay:default".
	Name string
	// Title is what people read, such as "Hub" or "Relay default".
	Title string
	// Agent is the agent's name on the network.
	Agent string
	// KnowsOwner says that the network can vouch for the agent's owner, for whom a slot is then kept free.
	KnowsOwner bool
}

// LinkState is a link as status and metrics show it.
type LinkState struct {
	Name     string
	Up       bool
	Dials    int
	Problems []fault.Problem
}

// LinkChecker is a Connector on which an outcome in doubt cannot be repeated once a later
// task waits in its lane. Such an outcome is sent only right after CheckLink has worked.
type LinkChecker interface {
	// CheckLink returns nil once the link has shown that it is alive.
	CheckLink(ctx context.Context) error
}

// Follower shows a sender how a turn is going. None of it is guaranteed to arrive.
type Follower interface {
	// Running is called once, when the agent starts.
	Running()
	// Text adds to the answer shown so far.
	Text(delta string)
	Close()
}

// Attempt is one try at delivering a task's outcome.
type Attempt struct {
	Task
	// Doubtful says that an earlier try may have arrived.
	Doubtful bool
	// Superseded says that a later task waits in the same lane.
	Superseded bool
	// Tries counts the failed tries since the link last changed.
	Tries int
}

// Receipt is the result of an Attempt.
type Receipt struct {
	// Delivery is Pending to ask for another try.
	Delivery  Delivery
	MessageID string
	// Sent says that this try reached the network, or may have.
	Sent       bool
	RetryAfter time.Duration
	Err        error
}

// Summary is what a connector needs to know of a task in a lane.
type Summary struct {
	ID    ID
	Kind  Kind
	State State
}

// Inbox is what the bridge offers a connector.
type Inbox interface {
	StateStore
	// Accept takes a task, and does not wait for it to be written. A task that already has an outcome is recorded
	// and delivered, not run. If t.Key is known, Accept returns the earlier task as a duplicate.
	// After an error nothing is kept of the task: offer it again later or, if it cannot come twice, refuse it.
	Accept(t Task) (accepted Task, duplicate bool, err error)
	// Knows reports whether a task's Key, or a ConversationKey, is recorded.
	Knows(key string) bool
	// Lane returns the tasks of a lane that are not over, oldest first.
	Lane(network, lane string) []Summary
	// Cancel ends a turn that has no outcome yet. Its sender is then told that it was canceled.
	// It does not wait, but await does, until the cancel is on disk.
	Cancel(id ID) (await func(context.Context) error)
}

// StateStore keeps a connector's own small records, such as cursors, in the journal.
type StateStore interface {
	// LoadState fills state from what was saved under a name, and leaves it alone if there is nothing.
	LoadState(name string, state proto.Message) error
	// StateNames returns the rest of every written state's name that starts with prefix.
	StateNames(prefix string) ([]string, error)
	// SaveState saves a state, or deletes it if it is nil, and does not wait for the write. A crash may lose
	// the last moment's states, but never keeps one without the tasks that were accepted before it.
	SaveState(name string, state proto.Message)
	// Flush waits until the states saved so far are on disk.
	Flush(ctx context.Context) error
}
