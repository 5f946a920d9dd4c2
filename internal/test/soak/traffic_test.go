//go:build e2e && linux

package soak

import (
	"context"
	"fmt"
	"hash/fnv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/status"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
)

// record is what was sent, in order, and what was seen of it.
type record struct {
	hubTurns    []*hubTurn
	mentions    []turn
	flows       []*flow
	posts       []*post
	delegations []*delegation
	// visits are the turns that were sent to another identity.
	visits []turn
	names  int

	cancellations    sandbox.Log[cancellation]
	hubCancellations sandbox.Log[hubCancellation]
	events           sandbox.Log[hubEvent]
	// foreignEvents are the frames that went to another hub, or under another name.
	foreignEvents sandbox.Log[sandbox.TaskEvent]
	runEnds       sandbox.Log[runEnd]

	// recordedMentions counts the first mentions, which sideclaw is known to have.
	recordedMentions int

	lives   []life
	strikes []strike
	tally   map[string]int
}

// turn is one thing for the agent to answer. Its name is unique, and decides the answer.
type turn struct {
	name, conversation string
	sender             sender
	sent               time.Time
}

type sender int

const (
	stranger sender = iota
	trusted
	owner
)

// Names start with their kind. These two are not part of the ordinary traffic.
const (
	visitor = "visit"
	// endless is a turn that runs until it is aborted.
	endless = "endless"
)

const nothingToAdd = "I have nothing to add this turn."

type hubTurn struct {
	turn
	task sandbox.Task
	// The socket that took it has a number between these two.
	socketBefore, socketAfter int
}

// hubEvent is a frame that the hub read, and the number of its socket.
type hubEvent struct {
	sandbox.TaskEvent
	socket int
}

// runEnd is the model's return from a turn.
type runEnd struct {
	name string
	at   time.Time
}

type flow struct {
	name string
	// own lists the agent's turns. The other posts are the partner's.
	own   []turn
	posts int
	*sandbox.Flow
}

type post struct {
	request *pb.RelayPostRequest
	// send makes the call, whose result is a message's id or the reason for a failure.
	send              func()
	messageID, reason string
}

type delegation struct {
	request      *pb.DelegateRequest
	result       delegationResult
	began, ended time.Time
}

// delegationResult has a response or the reason for a failure.
type delegationResult struct{ id, response, reason string }

func dice(name string) uint32 {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(name))
	return hash.Sum32() >> 8
}

// answerTo gives every word the turn's name, so that any piece can be traced. A few
// answers are longer than a relay post, and than what the gateway's history shows.
func answerTo(name string) string {
	words := 2 + dice(name)%40
	if dice(name)%25 == 0 && !strings.HasPrefix(name, "flow") {
		words = 1500
	}
	var answer strings.Builder
	for i := range words {
		fmt.Fprintf(&answer, "%s/%d%s", name, i, []string{" ", "é ", "\"語\"\n"}[i%3])
	}
	return strings.TrimSpace(answer.String())
}

// nameIn returns the name in a question, an answer or a piece of one.
func nameIn(text string) string {
	word, rest, _ := strings.Cut(strings.TrimSpace(text), " ")
	if strings.HasPrefix(word, "@") {
		word, _, _ = strings.Cut(rest, " ")
	}
	name, _, _ := strings.Cut(word, "/")
	return name
}

func flowStep(flow string, step int) string { return fmt.Sprintf("%s.%d", flow, step) }

// turnOf names the turn that a prompt is for. A flow's step follows from the posts that the prompt shows.
func turnOf(prompt string) string {
	name := nameIn(stage.Question(prompt))
	if !strings.HasPrefix(name, "flow") {
		return name
	}
	_, posts, _ := strings.Cut(prompt, ": the flow so far ---")
	return flowStep(name, strings.Count(posts, "/0 ")+strings.Count(posts, nothingToAdd))
}

func (s *soak) model(ctx context.Context, run *sandbox.Run) (string, error) {
	s.pass(runBegun)
	name := turnOf(run.Message)
	defer func() { s.runEnds.Add(runEnd{name, time.Now()}) }()
	if strings.HasPrefix(name, endless) {
		<-ctx.Done()
		return "", ctx.Err()
	}
	// Some turns are let through, so that there are answers waiting too.
	for s.holdsRuns.Load() && dice(name)%3 != 0 && ctx.Err() == nil {
		pause(ctx, 5*time.Millisecond)
	}
	answer := answerTo(name)
	for _, line := range strings.SplitAfterN(answer, "\n", 3) {
		pause(ctx, time.Duration(dice(name)%12)*time.Millisecond)
		run.Stream(line)
	}
	s.pass(runEnding)
	return answer, ctx.Err()
}

// holdRuns keeps most runs from ending, so that a fault finds tasks running and queued.
func (s *soak) holdRuns() { s.holdsRuns.Store(true) }

func (s *soak) releaseRuns() { s.holdsRuns.Store(false) }

func delegate(d sandbox.Delegation) sandbox.DelegationOutcome {
	return sandbox.DelegationOutcome{Text: answerTo(d.Message), Delay: time.Duration(dice(d.Message)%80) * time.Millisecond, BeforeAck: dice(d.Message)%7 == 0}
}

func (s *soak) onTaskEvent(event sandbox.TaskEvent) {
	if event.Agent != stage.AgentName {
		s.foreignEvents.Add(event)
		return
	}
	s.events.Add(hubEvent{event, s.Hub.Registrations.Len()})
	if event.Complete {
		s.pass(completionRead)
	}
}

type step func(context.Context)

// plan draws at least so many tasks, as two lists of steps: the relay goes on while the hub cannot send.
func (s *soak) plan(tasks int) (feeds [2][]step) {
	for ; tasks > 0; tasks-- {
		channel := s.channels[s.random.IntN(len(s.channels))]
		var next step
		switch draw := s.random.IntN(100); {
		case draw < 60:
			t := s.newHubTurn()
			feeds[0] = append(feeds[0], func(ctx context.Context) { s.sendHubTurn(ctx, t) })
			if s.chance(3) {
				feeds[0] = append(feeds[0], func(context.Context) { s.cancelOnHub(t.task.ID) })
			}
			continue
		case draw < 85:
			next = s.planMention(channel)
		case draw < 87:
			next = s.inBackground(func() { s.cancelPending(s.ctx, 1) })
			tasks++
		case draw < 90:
			next = s.planFlow(channel)
			tasks -= len(s.flows[len(s.flows)-1].own) - 1
		case draw < 95:
			next = s.inBackground(s.newPost(channel).send)
		default:
			name := s.newName("delegation")
			d := &delegation{request: &pb.DelegateRequest{AgentId: "helper", SkillId: "help", Message: name, RequestId: name}}
			s.delegations = append(s.delegations, d)
			next = s.inBackground(func() {
				d.began = time.Now()
				d.result = s.delegate(s.ctx, d.request)
				d.ended = time.Now()
			})
		}
		feeds[1] = append(feeds[1], next)
	}
	return feeds
}

func (s *soak) senderIn(channel *sandbox.Channel) sender {
	if channel == s.channels[0] {
		return trusted
	}
	return stranger
}

func (s *soak) planMention(channel *sandbox.Channel) step {
	t := turn{name: s.newName("mention"), conversation: channel.ID, sender: s.senderIn(channel), sent: time.Now()}
	s.mentions = append(s.mentions, t)
	person := fmt.Sprint("person-", s.random.IntN(3))
	return func(context.Context) { channel.Say(person, "@"+stage.AgentName+" "+t.name) }
}

func (s *soak) newPost(channel *sandbox.Channel) *post {
	name := s.newName("post")
	p := &post{request: &pb.RelayPostRequest{ChannelId: channel.ID, Content: answerTo(name), RequestId: name}}
	p.send = func() { p.messageID, p.reason = s.post(s.ctx, p.request) }
	s.posts = append(s.posts, p)
	return p
}

func (s *soak) inBackground(work func()) step {
	return func(context.Context) { s.callers.Go(work) }
}

func (s *soak) newName(kind string) string {
	s.names++
	return fmt.Sprint(kind, s.names)
}

// newHubTurn starts a task, or follows up a recent one, which may or may not have been answered.
func (s *soak) newHubTurn() *hubTurn {
	t := new(hubTurn)
	name := s.newName("hub")
	if len(s.hubTurns) > 0 && s.chance(35) {
		earlier := s.hubTurns[len(s.hubTurns)-1-s.random.IntN(min(len(s.hubTurns), 20))]
		t.turn, t.task = earlier.turn, earlier.task
	}
	if t.task.ID == "" || strings.HasPrefix(t.name, endless) {
		// Senders share session ids, which must not join their conversations.
		t.sender, t.task = owner, sandbox.Task{
			To: stage.AgentName, ID: "task-" + name, SessionID: fmt.Sprint("session-", s.random.IntN(4)), Owner: s.chance(30),
		}
		if !t.task.Owner {
			t.sender, t.task.UserID = stranger, fmt.Sprint("user-", s.random.IntN(5))
		}
		if t.task.UserID == trustedUser {
			t.sender = trusted
		}
		t.conversation = t.task.UserID + " " + t.task.SessionID
	}
	t.name, t.task.Text = name, name
	if s.chance(2) {
		t.task.Text += strings.Repeat(" more", 20_000) // a frame of several reads
	}
	s.hubTurns = append(s.hubTurns, t)
	return t
}

// newLoneHubTurn starts a task of the owner's that waits for no other.
func (s *soak) newLoneHubTurn(kind string) *hubTurn {
	name := s.newName(kind)
	t := &hubTurn{
		turn: turn{name: name, conversation: name, sender: owner},
		task: sandbox.Task{To: stage.AgentName, ID: "task-" + name, Text: name, Owner: true},
	}
	s.hubTurns = append(s.hubTurns, t)
	return t
}

// sendHubTurn sends a turn once, as soon as the hub has a socket for it.
func (s *soak) sendHubTurn(ctx context.Context, t *hubTurn) {
	for s.Hub.WaitRegistered(ctx, stage.AgentName) == nil {
		t.sent, t.socketBefore = time.Now(), s.Hub.Registrations.Len()
		if _, err := s.Hub.Send(t.task); err == nil {
			t.socketAfter = s.Hub.Registrations.Len()
			return
		}
	}
}

// planFlow makes a flow of three turns and a synthesis, for the agent alone or with the partner second.
func (s *soak) planFlow(channel *sandbox.Channel) step {
	f := &flow{name: s.newName("flow"), posts: 4}
	s.flows = append(s.flows, f)
	members := []sandbox.RelayAgent{s.Agent, s.partner}[:1+s.random.IntN(2)]
	for step := range f.posts {
		if step != 1 || len(members) == 1 {
			f.own = append(f.own, turn{
				name: flowStep(f.name, step), conversation: f.name, sender: s.senderIn(channel), sent: time.Now(),
			})
		}
	}
	return func(context.Context) {
		f.Flow = channel.StartFlow(sandbox.FlowOptions{Topic: f.name, Participants: members, MaxTurns: f.posts - 1})
		s.callers.Go(func() {
			if _, err := f.Messages.Nth(s.ctx, 1); err == nil && len(members) == 2 {
				f.Say(answerTo(flowStep(f.name, 1)))
			}
			_, _ = f.Wait(s.ctx)
		})
	}
}

// post repeats a request until sideclaw says how it ended, as a careful caller would.
func (s *soak) post(ctx context.Context, request *pb.RelayPostRequest) (messageID, reason string) {
	for ; ctx.Err() == nil; pause(ctx, 100*time.Millisecond) {
		diskChanges := s.diskChanges.Load()
		response, err := pb.NewRelayPostServiceClient(s.api.Load()).RelayPost(ctx, request)
		if err == nil {
			return response.MessageId, ""
		}
		if _, reason := s.finalFailure(err, diskChanges); reason != "" {
			return "", reason
		}
	}
	return "", "unanswered"
}

// delegate repeats a request until sideclaw says how it ended.
func (s *soak) delegate(ctx context.Context, request *pb.DelegateRequest) delegationResult {
	for ; ctx.Err() == nil; pause(ctx, 100*time.Millisecond) {
		diskChanges := s.diskChanges.Load()
		response, err := pb.NewDelegateServiceClient(s.api.Load()).Delegate(ctx, request)
		if err == nil {
			return delegationResult{id: response.Id, response: response.Response}
		}
		if id, reason := s.finalFailure(err, diskChanges); reason != "" {
			return delegationResult{id: id, reason: reason}
		}
	}
	return delegationResult{}
}

// finalFailure returns the task and the reason that an error names, or nothing if the call is worth repeating.
// It takes the count of the disk's changes from before the call.
func (s *soak) finalFailure(err error, diskChanges int64) (id, reason string) {
	diskWorked := diskChanges%2 == 0 && diskChanges == s.diskChanges.Load()
	for _, detail := range status.Convert(err).Details() {
		info, _ := detail.(*errdetails.ErrorInfo)
		id, reason = info.GetMetadata()["id"], info.GetReason()
		transient := reason == "SHUTTING_DOWN" || reason == "POST_PENDING" || reason == "JOURNAL_FAILED" && !diskWorked
		if id != "" && !transient {
			return id, reason
		}
	}
	return "", ""
}
