package task

import (
	"context"
	"time"
)

// Network is what a connector offers the bridge for the tasks that it brought.
type Network interface {
	// Reachable reports whether a delivery is worth trying. The channel is
	// closed when the link next goes up or down.
	Reachable() (bool, <-chan struct{})
	// Brief gathers what a turn needs beyond its input.
	Brief(ctx context.Context, t Task) Briefing
	// Follow tells the sender that t is in hand. It is called when t is first in its lane.
	Follow(t Task) Follower
	// Deliver makes one try at sending an outcome.
	Deliver(ctx context.Context, p Parcel) Receipt
}

// Checker is a Network on which a doubtful outcome cannot be repeated once a
// later task waits in its lane. Such an outcome is sent only right after CheckLink has worked.
type Checker interface {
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

// Parcel is an outcome on its way out.
type Parcel struct {
	Task
	// Doubtful says that an earlier try may have arrived.
	Doubtful bool
	// Superseded says that a later task waits in the same lane.
	Superseded bool
	// Tries counts the failed tries since the link last changed.
	Tries int
}

// Receipt is the result of one try.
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
	// Accept takes a task without blocking. A task that already has an outcome
	// is recorded and delivered, not run. If t.Key is known, Accept returns the
	// earlier task as a duplicate. After an error the connector must fail the
	// task to its sender itself.
	Accept(t Task) (accepted Task, duplicate bool, err error)
	// Lane returns the tasks of a lane that are not over, oldest first.
	Lane(network, lane string) []Summary
	// Cancel ends a task without waiting for it.
	Cancel(id ID)
}
