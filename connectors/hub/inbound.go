package hub

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
)

const (
	maxTaskID   = 4096
	maxSenderID = 256
	maxFiles    = 32
)

// execution is the params of task.execute, less the sender, which readSender takes.
type execution struct {
	ID        wire.Text `json:"id"`
	SessionID wire.Text `json:"sessionId"`
	Message   message   `json:"message"`
	Metadata  metadata  `json:"metadata"`
}

type metadata struct {
	AgentInstructions string    `json:"agent_instructions"`
	SkillInstructions string    `json:"skill_instructions"`
	SkillUsed         string    `json:"skill_used"`
	SkillID           string    `json:"skill_id"`
	ChatID            wire.Text `json:"chat_id"`
	AgentTaskID       wire.Text `json:"agent_task_id"`
	Context           struct {
		ChatID wire.Text `json:"chat_id"`
	} `json:"context"`
	Frame struct {
		Rendered       string    `json:"rendered"`
		ConversationID wire.Text `json:"conversation_id"`
	} `json:"frame"`
	Blocks wire.List[struct {
		Kind  string `json:"kind"`
		Label string `json:"label"`
		Text  string `json:"text"`
	}] `json:"blocks"`
	Body      string `json:"body"`
	NextSteps string `json:"next_steps"`
	Protocol  struct {
		Text string `json:"text"`
	} `json:"protocol"`
}

// execute hands a task to the bridge. Ids repeat across turns, so none is a duplicate.
func (s *session) execute(in frame) {
	t, ok := parseTask(in, s.token.owner, s.settings.TrustedUsers, s.log)
	if !ok {
		s.log.Warn("skipped a hub task without a usable id")
		return
	}
	if _, _, err := s.inbox.Accept(t); err != nil {
		if len(s.inbox.Lane(Network, t.Lane)) > 0 {
			// Out of its turn, the refusal would complete an earlier task with this id.
			s.log.Warn("dropped a hub task that could be neither recorded nor refused", "error", err)
			return
		}
		t.Outcome = task.Failure(err)
		_ = s.conn.Send(s.completion(t))
	}
}

// cancel ends the turn that the sender is waiting on, which then completes as canceled.
func (s *session) cancel(ctx context.Context, in frame) {
	id := cmp.Or(wire.Get[wire.Text](in.Params.Value, "task_id"), wire.Get[wire.Text](in.Params.Value, "id"))
	turns := s.inbox.Lane(Network, string(id))
	at := slices.IndexFunc(turns, func(t task.Summary) bool { return !t.State.IsOutcome() })
	if at < 0 {
		s.respond(in, accepted)
		return
	}
	await, request := s.inbox.Cancel(turns[at].ID), frame{ID: in.ID}
	s.attempt.Go(func() {
		if await(ctx) == nil {
			s.respond(request, accepted)
		}
	})
}

func parseTask(in frame, ownerID string, trustedUsers []string, log *slog.Logger) (task.Task, bool) {
	e := wire.Get[execution](in.Params.Value)
	id := string(cmp.Or(e.ID, in.id()))
	if id == "" || len(id) > maxTaskID {
		return task.Task{}, false
	}
	from := readSender(in.Params)
	if from.unreadable != "" {
		log.Warn("a hub task's sender cannot be read, so it gets the guest", "field", from.unreadable)
	}
	trust := from.trust(ownerID, trustedUsers)
	t := task.Task{
		Kind: task.HubTask, Network: Network, Trust: trust,
		Peer:         from.displayName(),
		SenderID:     text.Head(cmp.Or(from.userID, from.id), maxSenderID),
		Sender:       from.account(),
		Skill:        text.Line(cmp.Or(e.Metadata.SkillUsed, e.Metadata.SkillID)),
		Conversation: conversation(from, trust, &e, id, in.Params.Value),
		Lane:         id, RemoteID: id,
		Input: e.input(trust),
	}
	if len(e.Message.Parts) == wire.MaxItems {
		t.Outcome = task.Failure(fault.New(fault.TooLarge, "the message has %d parts or more", wire.MaxItems))
	} else if wire.Blank(t.Input.Text) {
		t.Outcome = task.Failure(fault.New(fault.InvalidArgument, "the task has no text"))
	}
	return t, true
}

func (e *execution) input(trust task.Trust) (in task.Input) {
	m := &e.Metadata
	add := func(label, body string, firstTurnOnly bool) {
		if !wire.Blank(body) {
			in.Context = append(in.Context, task.Section{Label: label, Text: body, FirstTurnOnly: firstTurnOnly})
		}
	}
	add("the hub's rules", m.Protocol.Text, true)
	var blocks []string
	for _, block := range m.Blocks {
		aboutOwner := block.Kind == "scope" || block.Kind == "activity"
		if (aboutOwner && trust != task.Owner) || wire.Blank(block.Text) {
			continue
		}
		// The limits count only what is kept, so the white space around it must not stay in memory.
		body := strings.Clone(strings.TrimSpace(block.Label + "\n" + block.Text))
		add("background from the hub", body, aboutOwner || block.Kind == "identity")
		blocks = append(blocks, block.Text)
	}
	// A hub in transition sends the instructions both as blocks and in their older place.
	for _, instructions := range [][2]string{{"agent", m.AgentInstructions}, {"skill", m.SkillInstructions}} {
		if !slices.ContainsFunc(blocks, func(block string) bool { return strings.Contains(block, instructions[1]) }) {
			add("the "+instructions[0]+"'s instructions, as set on the hub", instructions[1], false)
		}
	}
	add("the skill that was asked for", cmp.Or(m.SkillUsed, m.SkillID), false)
	add("how the hub introduces this message", m.Frame.Rendered, false)
	add("the hub's guidance on what to do next", m.NextSteps, false)

	attached := e.Message.attach(&in)
	if in.Text = m.Body; wire.Blank(in.Text) {
		in.Text = e.Message.text()
	}
	if wire.Blank(in.Text) && (attached || !wire.Blank(m.Frame.Rendered)) {
		in.Text = "(no text beyond what is above)"
	}
	return in
}

func (m message) text() string {
	if len(m.Parts) == 1 {
		return m.Parts[0].Text
	}
	var all strings.Builder
	for _, p := range m.Parts {
		all.WriteString(p.Text)
	}
	return all.String()
}

// attach adds every part that is not text, and reports whether there was one.
func (m message) attach(in *task.Input) bool {
	sections, unusable := len(in.Context), 0
	for _, p := range m.Parts {
		switch {
		case p.File != nil && len(in.Files) < maxFiles:
			in.Files = append(in.Files, task.File{ID: cmp.Or(p.Metadata.ID, p.File.Metadata.ID), Name: text.Line(p.File.Name)})
		case wire.Truthy(p.Data) && len(p.Data) <= maxTextBytes:
			in.Context = append(in.Context, task.Section{Label: "attached data", Text: strings.ToValidUTF8(string(p.Data), "\uFFFD")})
		case p.File != nil || wire.Truthy(p.Data) || p.Text == "" && cmp.Or(p.Type, p.Kind, "text") != "text":
			unusable++
		}
	}
	if unusable > 0 {
		in.Context = append(in.Context, task.Section{
			Label: "attachments that are unavailable",
			Text:  fmt.Sprintf("%d parts of the message were too large, too many or of an unknown kind", unusable),
		})
	}
	return len(in.Files) > 0 || len(in.Context) > sections
}
