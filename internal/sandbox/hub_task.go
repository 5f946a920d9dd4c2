package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/google/uuid"
)

// Task is one task.execute. Only Text is needed.
type Task struct {
	To        string // the agent's name; default: the last to register
	ID        string // default: a random UUID. Repeat it for a follow-up
	SessionID string
	Text      string
	Files     []FilePart
	Data      []json.RawMessage

	// Owner sends the task as the agent's owner, by filling in UserID and
	// Frame.From where they are empty.
	Owner bool

	UserID            string
	FromSupervisor    string
	SenderAccess      *SenderAccess
	ChatID            string
	AgentTaskID       string
	SkillID           string
	AgentInstructions string
	SkillInstructions string

	// The composed form.
	Frame     *Frame
	Blocks    []Block
	Body      string
	NextSteps string
	Protocol  string
}

// Frame says who sent a composed task, and why.
type Frame struct {
	Cause          string `json:"cause,omitempty"`
	Rendered       string `json:"rendered,omitempty"`
	ConversationID string `json:"conversation_id,omitempty"`
	Session        string `json:"session,omitempty"` // updates, or group:<id>
	From           Sender `json:"from,omitzero"`
}

// Sender is the author of a composed task.
type Sender struct {
	Kind       string `json:"kind,omitempty"` // owner, user, agent, supervisor, platform or group
	ID         string `json:"id,omitempty"`
	Name       string `json:"name,omitempty"`
	OwnerName  string `json:"owner_name,omitempty"`
	Permission string `json:"permission,omitempty"`
}

// SenderAccess describes whoever wrote in a group.
type SenderAccess struct {
	Kind       string `json:"kind,omitempty"`
	Permission string `json:"permission,omitempty"`
}

// Block is a piece of context in a composed task.
type Block struct {
	Kind  string `json:"kind"`
	Label string `json:"label,omitempty"`
	Text  string `json:"text"`
}

// FilePart attaches a file to a task; [Hub.AddFile] makes one that can be fetched.
type FilePart struct {
	ArtifactID string `json:"-"`
	Name       string `json:"name"`
	MIMEType   string `json:"mimeType"`
	URI        string `json:"uri,omitempty"`
}

// TaskEvent is one task.status or task.complete from an agent.
type TaskEvent struct {
	Agent, TaskID string
	Complete      bool   // task.complete rather than task.status
	Final         bool   // the frame's own flag
	State         string // working, completed, failed and so on
	Text          string // the text parts: a delta, or the whole answer
	Data          []json.RawMessage
	At            time.Time
}

type hubPart struct {
	Type     string          `json:"type"`
	Text     string          `json:"text,omitempty"`
	Data     json.RawMessage `json:"data,omitempty"`
	File     *FilePart       `json:"file,omitempty"`
	Metadata struct {
		ArtifactID string `json:"artifact_id"`
	} `json:"metadata,omitzero"`
}

type hubMessage struct {
	Role  string    `json:"role"`
	Parts []hubPart `json:"parts"`
}

type executeParams struct {
	ID        string       `json:"id"`
	SessionID string       `json:"sessionId,omitempty"`
	Message   hubMessage   `json:"message"`
	Metadata  taskMetadata `json:"metadata,omitzero"`
}

type taskMetadata struct {
	UserID            string        `json:"user_id,omitempty"`
	FromSupervisor    string        `json:"from_supervisor,omitempty"`
	SenderAccess      *SenderAccess `json:"sender_access,omitempty"`
	ChatID            string        `json:"chat_id,omitempty"`
	AgentTaskID       string        `json:"agent_task_id,omitempty"`
	SkillID           string        `json:"skill_used,omitempty"`
	AgentInstructions string        `json:"agent_instructions,omitempty"`
	SkillInstructions string        `json:"skill_instructions,omitempty"`
	Frame             *Frame        `json:"frame,omitempty"`
	Blocks            []Block       `json:"blocks,omitempty"`
	Body              string        `json:"body,omitempty"`
	NextSteps         string        `json:"next_steps,omitempty"`
	Protocol          struct {
		Text string `json:"text"`
	} `json:"protocol,omitzero"`
}

type taskRef struct {
	TaskID string `json:"task_id"`
}

// Send queues a task on its agent's socket and returns the task's id. As on
// the real hub, a task whose socket dies on the way is not sent again.
func (h *Hub) Send(task Task) (string, error) {
	task.ID = cmp.Or(task.ID, uuid.NewString())
	if task.Owner {
		owner, frame := h.OwnerID(), *cmp.Or(task.Frame, &Frame{Cause: "message"})
		frame.From = cmp.Or(frame.From, Sender{Kind: "owner", ID: owner, Permission: "act"})
		task.UserID, task.Frame = cmp.Or(task.UserID, owner), &frame
	}
	_, err := h.request(task.To, "task.execute", task.params())
	return task.ID, err
}

func (t *Task) params() executeParams {
	parts := []hubPart{}
	if t.Text != "" {
		parts = append(parts, hubPart{Type: "text", Text: t.Text})
	}
	for _, file := range t.Files {
		part := hubPart{Type: "file", File: &file}
		part.Metadata.ArtifactID = file.ArtifactID
		parts = append(parts, part)
	}
	for _, data := range t.Data {
		parts = append(parts, hubPart{Type: "data", Data: data})
	}
	metadata := taskMetadata{
		UserID: t.UserID, ChatID: t.ChatID, AgentTaskID: t.AgentTaskID, SkillID: t.SkillID,
		FromSupervisor: t.FromSupervisor, SenderAccess: t.SenderAccess,
		AgentInstructions: t.AgentInstructions, SkillInstructions: t.SkillInstructions,
		Frame: t.Frame, Blocks: t.Blocks, Body: t.Body, NextSteps: t.NextSteps,
	}
	metadata.Protocol.Text = t.Protocol
	return executeParams{t.ID, t.SessionID, hubMessage{"user", parts}, metadata}
}

// Cancel sends task.cancel and returns the id to look for in Responses.
func (h *Hub) Cancel(agent, taskID string) (string, error) {
	return h.request(agent, "task.cancel", taskRef{taskID})
}

// Events is the record of all turns of a task. It stays empty under Discard.
func (h *Hub) Events(taskID string) *Log[TaskEvent] {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.tasks[taskID] == nil {
		h.tasks[taskID] = new(Log[TaskEvent])
	}
	return h.tasks[taskID]
}

// WaitComplete waits for a task's nth task.complete, counting from 1.
func (h *Hub) WaitComplete(ctx context.Context, taskID string, n int) (TaskEvent, error) {
	return h.Events(taskID).Find(ctx, func(event TaskEvent) bool {
		if event.Complete {
			n--
		}
		return n == 0
	})
}

func (h *Hub) taskUpdate(c *hubCall) {
	var params struct {
		taskRef
		Final  bool `json:"final"`
		Status struct {
			State   string     `json:"state"`
			Message hubMessage `json:"message"`
		} `json:"status"`
	}
	if json.Unmarshal(c.Params, &params) != nil || params.TaskID == "" || params.Status.State == "" {
		c.fail(rpcInvalidParams, "task_id and status.state are required")
		return
	}
	event := TaskEvent{
		Agent: c.agent, TaskID: params.TaskID, Complete: c.Method == "task.complete",
		Final: params.Final, State: params.Status.State, At: time.Now(),
	}
	for _, part := range params.Status.Message.Parts {
		switch part.Type {
		case "text":
			event.Text += part.Text
		case "data":
			event.Data = append(event.Data, part.Data)
		}
	}
	if !c.opts.Discard {
		h.Events(event.TaskID).Add(event)
	}
	if c.opts.OnTaskEvent != nil {
		c.opts.OnTaskEvent(event)
	}
	if event.Complete {
		h.completeDelegated(event)
	}
	if c.opts.AckReplies {
		c.reply(params.taskRef)
	}
}
