package relay

import (
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
)

const (
	// These bound the frames that wait in one channel, and in all. Past them, catch-up finds the mentions.
	maxChannelBacklog, maxAccountBacklog = 4 << 20, 24 << 20
	// frameOverhead is what a waiting frame takes beyond its text.
	frameOverhead = 1 << 10
)

// channel is an account's view of one channel. Its jobs run one at a time, in
// order, so that one that waits holds up neither the socket nor another channel.
type channel struct {
	account      *Account
	id           string
	backlogBytes atomic.Int64
	// joined says that the agent is known to be a member.
	joined atomic.Bool

	// Account.mu guards these. The first job is the one that is running.
	jobs    []func()
	catchUp *catchUp
	// overflowed says that a frame was dropped, and that the catch-up for it has yet to start.
	overflowed bool

	// mu is held for the whole of a job, and while a catch-up handles a message. Account.mu may be taken under it.
	mu     sync.Mutex
	state  *journalv1.RelayChannel
	recent []*recentMessage
	held   []*notice
	// batching says that a talk turn is scheduled.
	batching bool
	// abandoned says that Run ended while a task was still refused. The next start must find the state from before it.
	abandoned bool
}

// channel returns the view of a channel, or nil if it is not served.
func (a *Account) channel(id string) *channel {
	a.mu.Lock()
	defer a.mu.Unlock()
	c := a.channels[id]
	if c != nil || !fitsPath(id) || !a.Allows(id) || len(a.channels) >= maxChannels {
		return c
	}
	c = &channel{account: a, id: id, state: &journalv1.RelayChannel{}}
	a.channels[id] = c
	if err := a.inbox.LoadState(a.stateName+"/"+id, c.state); err != nil {
		a.log.Error("cannot read a channel's cursor; what was missed there stays unanswered", "error", err)
		c.state.Floor = a.now().UnixNano()
	}
	if a.resumed {
		a.startCatchUpLocked(c)
	}
	return c
}

func (c *channel) saveLocked() {
	if !c.abandoned {
		c.account.inbox.SaveState(c.account.stateName+"/"+c.id, c.state)
	}
}

// receive queues the handling of a frame, if there is room.
func (c *channel) receive(in frame, handle func(*channel, frame)) {
	a := c.account
	c.joined.Store(true)
	scale := int64(1)
	if in.isTurn() {
		scale = 2 // no listing has it, and it comes again only with the next socket
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case c.backlogBytes.Load() < scale*maxChannelBacklog && a.backlogBytes.Load() < scale*maxAccountBacklog:
		a.queueLocked(c, c.retaining(in, func() { handle(c, in) }))
	case !c.overflowed:
		c.overflowed = true
		a.queueLocked(c, func() {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.startCatchUpLocked(c)
		})
	}
}

// retaining counts a frame towards the backlog until the job that it returns has run.
func (c *channel) retaining(in frame, job func()) func() {
	size := int64(in.size + frameOverhead)
	c.backlogBytes.Add(size)
	c.account.backlogBytes.Add(size)
	return func() {
		job()
		c.backlogBytes.Add(-size)
		c.account.backlogBytes.Add(-size)
	}
}

// after queues a job later. The timer is not stopped at the end of Run, since no worker starts then.
func (c *channel) after(delay time.Duration, job func()) {
	time.AfterFunc(delay, func() {
		c.account.mu.Lock()
		defer c.account.mu.Unlock()
		c.account.queueLocked(c, job)
	})
}

func (a *Account) queueLocked(c *channel, job func()) {
	c.jobs = append(c.jobs, job)
	if len(c.jobs) == 1 {
		a.goLocked(func() { c.work(job) })
	}
}

func (c *channel) work(job func()) {
	for ; job != nil; job = c.nextJob() {
		c.awaitCatchUp()
		c.mu.Lock()
		job()
		c.mu.Unlock()
	}
}

// nextJob removes the job that has run, and returns the next or nil.
func (c *channel) nextJob() func() {
	c.account.mu.Lock()
	defer c.account.mu.Unlock()
	c.jobs[0], c.jobs = nil, c.jobs[1:]
	if len(c.jobs) == 0 {
		return nil
	}
	return c.jobs[0]
}

// sessionPart is an id as a session key may hold it: the gateway lower-cases keys and splits them at colons.
func sessionPart(id string) string {
	if isUUID(id) {
		return canonical(id)
	}
	return text.Digest(id)
}

// task starts a turn of this channel or, if the address names one, of one of its flows.
func (c *channel) task(kind task.Kind, to *journalv1.RelayAddress) task.Task {
	a := c.account
	t := task.Task{
		Kind: kind, Network: a.network, RemoteID: c.id, Sender: a.network + "/" + c.id,
		Conversation: "arp:channel:" + sessionPart(c.id),
	}
	t.Address, _ = proto.Marshal(to)
	if to.GetFlowId() != "" {
		t.Conversation += ":flow:" + sessionPart(to.FlowId)
	}
	if a.settings.Account != "default" {
		// Two accounts in one channel are two speakers, and another relay may reuse an id.
		t.Conversation = "arp-" + text.Digest(a.settings.Account)[:12] + ":" + t.Conversation
	}
	t.Trust, _ = a.Trust(t) // only allowed channels are served
	t.Lane = t.Conversation
	return t
}

// acceptLocked hands a task to the bridge, and returns the earlier one if it is a duplicate.
func (c *channel) acceptLocked(t task.Task) (earlier task.Task, duplicate bool) {
	c.offerLocked(func() (err error) {
		earlier, duplicate, err = c.account.inbox.Accept(t)
		return err
	})
	return earlier, duplicate
}

// offerLocked repeats a call to Accept until it works. The channel waits meanwhile, so its cursor cannot pass the task.
func (c *channel) offerLocked(accept func() error) {
	if !c.abandoned {
		c.abandoned = c.account.retry(c.account.lifetime, notAccepted, c.id, accept) != nil
	}
}
