package relay

import (
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
)

const (
	// maxBacklogBytes bounds the frames that wait in one channel. Past it, catch-up finds the mentions.
	maxBacklogBytes = 32 << 20
	// frameOverhead is what a waiting frame takes beyond its text.
	frameOverhead = 1 << 10
)

// channel is an account's view of one channel. Its work is done one piece at a
// time, in order, so that a slow listing holds up neither the socket nor another channel.
type channel struct {
	account *Account
	id      string
	muted   atomic.Bool

	// These are guarded by Account.mu.
	backlog      []func()
	working      bool
	backlogBytes int
	// overflows counts the frames dropped; overflowsMended is its value at the last catch-up.
	overflows, overflowsMended int
	// caughtUp is the account's count of gaps when this channel last caught up.
	caughtUp int

	// The rest belongs to the work in hand.
	state  *journalv1.RelayChannel
	recent []*sighting
	held   []*notice
	// unstatedSince is when the first message came that is in the streak for want of an author.
	unstatedSince time.Time
	// unsaved says that state has changed; it is saved once for each batch of work.
	unsaved bool
	// retrying says that another catch-up is scheduled, and batching that a talk turn is.
	retrying, batching bool
}

// channel returns the view of a channel, or nil if its id cannot be used.
func (a *Account) channel(id string) *channel {
	a.mu.Lock()
	c := a.channels[id]
	if c != nil || !usable(id) || len(a.channels) >= maxChannels {
		a.mu.Unlock()
		return c
	}
	c = &channel{account: a, id: id, state: &journalv1.RelayChannel{}}
	a.channels[id] = c
	c.push(func() {
		if err := a.inbox.LoadState(c.stateName(), c.state); err != nil {
			a.log.Error("cannot read a channel's cursor; what was missed there stays unanswered", "error", err)
			c.state.Floor = a.now().UnixNano()
		}
	})
	a.mu.Unlock()
	return c
}

func (a *Account) knownChannels() []*channel {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Values(a.channels))
}

// do queues work for the channel.
func (c *channel) do(work func()) {
	c.account.mu.Lock()
	defer c.account.mu.Unlock()
	c.push(work)
}

// receive queues the handling of a frame of that many bytes, if there is room.
func (c *channel) receive(size int, work func()) {
	c.account.mu.Lock()
	defer c.account.mu.Unlock()
	if c.backlogBytes < maxBacklogBytes {
		c.backlogBytes += size + frameOverhead
		c.push(work)
	} else if c.overflows++; c.overflows == c.overflowsMended+1 {
		c.push(c.catchUpIfBehind)
	}
}

func (c *channel) push(work func()) {
	a := c.account
	if a.lifetime.Err() != nil {
		return
	}
	c.backlog = append(c.backlog, work)
	if !c.working {
		c.working = true
		a.workers.Go(c.work)
	}
}

func (c *channel) work() {
	a := c.account
	for {
		a.mu.Lock()
		batch := c.backlog
		c.backlog, c.backlogBytes, c.working = nil, 0, len(batch) > 0
		a.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		for _, work := range batch {
			work()
		}
		if c.unsaved {
			c.save()
		}
	}
}

// after queues work for later. The timer is not stopped at the end, since push then drops it.
func (c *channel) after(delay time.Duration, work func()) {
	time.AfterFunc(delay, func() { c.do(work) })
}

// stateName includes the identity, so that an account pointed elsewhere starts afresh.
func (a *Account) stateName() string {
	return "relay/" + text.Digest(a.settings.Account, a.settings.AgentID)
}

func (c *channel) stateName() string { return c.account.stateName() + "/" + c.id }

func (c *channel) save() {
	c.unsaved = false
	c.account.inbox.SaveState(c.stateName(), c.state)
}

// sessionPart is an id as a session key may hold it: the gateway lower-cases keys and splits them at colons.
func sessionPart(id string) string {
	if isUUID(id) {
		return strings.ToLower(id)
	}
	return text.Digest(id)
}

// task starts a turn of this channel or, given its id, of one of its flows.
func (c *channel) task(kind task.Kind, flowID string) task.Task {
	a := c.account
	t := task.Task{
		Kind: kind, Network: a.network, Trust: task.Guest, Sender: a.network + "/" + c.id,
		Conversation: "arp:channel:" + sessionPart(c.id),
	}
	address{channelID: c.id, flowID: flowID, synthesis: kind == task.Synthesis && flowID != ""}.putIn(&t)
	if flowID != "" {
		t.Conversation += ":flow:" + sessionPart(flowID)
	}
	if a.settings.Account != "default" {
		// Two accounts in one channel are two speakers, and another relay may reuse an id.
		t.Conversation = "arp-" + text.Digest(a.settings.Account)[:12] + ":" + t.Conversation
	}
	if slices.Contains(a.settings.TrustedChannels, c.id) {
		t.Trust = task.Trusted
	}
	t.Lane = t.Conversation
	return t
}

// accept hands a task to the bridge, and returns the earlier one if it is a duplicate.
func (c *channel) accept(t task.Task) (earlier task.Task, duplicate bool) {
	earlier, duplicate, err := c.account.inbox.Accept(t)
	if err != nil {
		t.Outcome, t.Nonce, t.Created = task.Failure(err), t.Key+time.Now().String(), time.Now()
		receipt := c.account.Deliver(c.account.lifetime, task.Attempt{Task: t})
		c.account.log.Warn("refused a task without recording it", "error", err, "delivery", string(receipt.Delivery))
	}
	return earlier, duplicate
}
