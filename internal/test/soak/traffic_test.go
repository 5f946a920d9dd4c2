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
	names       int

	events  sandbox.Log[hubEvent]
	strikes []strike
	tally   map[string]int
}

// turn is one thing for the agent to answer. Its name is unique, and decides the answer.
type turn struct {
	name, conversation string
	guest              bool
}

type hubTurn struct {
	turn
	task sandbox.Task
	sent time.Time
	// The socket that took it has a number between these two.
	socketBefore, socketAfter int
}

// hubEvent is a frame that the hub read, and the number of its socket.
type hubEvent struct {
	sandbox.TaskEvent
	socket int
}

type flow struct {
	name string
	// own lists the agent's turns. The other posts are the partner's.
	own   []turn
	posts int
	*sandbox.Flow
}

type post struct {
	request   *pb.RelayPostRequest
	messageID string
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
	word, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(text), "@"+stage.AgentName+" "), " ")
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
	step := 0
	for strings.Contains(prompt, flowStep(name, step)+"/0") {
		step++
	}
	return flowStep(name, step)
}

func (s *soak) model(ctx context.Context, run *sandbox.Run) (string, error) {
	s.pass(runBegun)
	name := turnOf(run.Message)
	answer := answerTo(name)
	for _, line := range strings.SplitAfterN(answer, "\n", 3) {
		pause(ctx, time.Duration(dice(name)%12)*time.Millisecond)
		run.Stream(line)
	}
	s.pass(runEnding)
	return answer, ctx.Err()
}

func delegate(d sandbox.Delegation) sandbox.DelegationOutcome {
	return sandbox.DelegationOutcome{Text: answerTo(d.Message), Delay: time.Duration(dice(d.Message)%80) * time.Millisecond, BeforeAck: dice(d.Message)%7 == 0}
}

func (s *soak) onTaskEvent(event sandbox.TaskEvent) {
	s.events.Add(hubEvent{event, s.Hub.Registrations.Len()})
	if event.Complete {
		s.pass(completionRead)
	}
}

type step func(context.Context)

// plan draws at least so many tasks, as two lists of steps: the relay goes on while the hub cannot send.
func (s *soak) plan(tasks int) (feeds [2][]step) {
	for ; tasks > 0; tasks-- {
		at := s.random.IntN(len(s.channels))
		channel, guest := s.channels[at], at != 0
		var next step
		switch draw := s.random.IntN(100); {
		case draw < 60:
			t := s.newHubTurn()
			feeds[0] = append(feeds[0], func(ctx context.Context) { s.sendHubTurn(ctx, t) })
			continue
		case draw < 87:
			t, person := turn{s.newName("mention"), channel.ID, guest}, fmt.Sprint("person-", s.random.IntN(3))
			s.mentions = append(s.mentions, t)
			next = func(context.Context) { channel.Say(person, "@"+stage.AgentName+" "+t.name) }
		case draw < 90:
			next = s.planFlow(channel, guest)
			tasks -= len(s.flows[len(s.flows)-1].own) - 1
		case draw < 95:
			name := s.newName("post")
			p := &post{request: &pb.RelayPostRequest{ChannelId: channel.ID, Content: answerTo(name), RequestId: name}}
			s.posts = append(s.posts, p)
			next = s.inBackground(func() { p.messageID = s.post(s.ctx, p.request) })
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
	} else {
		// Senders share session ids, which must not join their conversations.
		t.task = sandbox.Task{ID: "task-" + name, SessionID: fmt.Sprint("session-", s.random.IntN(4)), Owner: s.chance(30)}
		if t.guest = !t.task.Owner; t.guest {
			t.task.UserID = fmt.Sprint("user-", s.random.IntN(5))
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

// sendHubTurn sends a turn once, as soon as the hub has a socket for it.
func (s *soak) sendHubTurn(ctx context.Context, t *hubTurn) {
	for s.Hub.WaitRegistered(ctx, "") == nil {
		t.sent, t.socketBefore = time.Now(), s.Hub.Registrations.Len()
		if _, err := s.Hub.Send(t.task); err == nil {
			t.socketAfter = s.Hub.Registrations.Len()
			return
		}
	}
}

// planFlow makes a flow of three turns and a synthesis, for the agent alone or with the partner second.
func (s *soak) planFlow(channel *sandbox.Channel, guest bool) step {
	f := &flow{name: s.newName("flow"), posts: 4}
	s.flows = append(s.flows, f)
	members := []sandbox.RelayAgent{s.Agent, s.partner}[:1+s.random.IntN(2)]
	for step := range f.posts {
		if step != 1 || len(members) == 1 {
			f.own = append(f.own, turn{flowStep(f.name, step), f.name, guest})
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

// post repeats a request until it works, as a careful caller would.
func (s *soak) post(ctx context.Context, request *pb.RelayPostRequest) (messageID string) {
	for ; ctx.Err() == nil; pause(ctx, 100*time.Millisecond) {
		if response, err := pb.NewRelayPostServiceClient(s.api.Load()).RelayPost(ctx, request); err == nil {
			return response.MessageId
		}
	}
	return ""
}

// delegate repeats a request until sideclaw says how it ended.
func (s *soak) delegate(ctx context.Context, request *pb.DelegateRequest) delegationResult {
	for ; ctx.Err() == nil; pause(ctx, 100*time.Millisecond) {
		response, err := pb.NewDelegateServiceClient(s.api.Load()).Delegate(ctx, request)
		if err == nil {
			return delegationResult{id: response.Id, response: response.Response}
		}
		for _, detail := range status.Convert(err).Details() {
			if info, ok := detail.(*errdetails.ErrorInfo); ok && info.Metadata["id"] != "" && !strings.EqualFold(info.Reason, "shutting_down") {
				return delegationResult{id: info.Metadata["id"], reason: strings.ToLower(info.Reason)}
			}
		}
	}
	return delegationResult{}
}
