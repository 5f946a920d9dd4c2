package server

import (
	"context"

	"github.com/sideclaw/sideclaw/connectors/hub"
	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
)

func (s services) Delegate(ctx context.Context, request *pb.DelegateRequest) (*pb.DelegateResponse, error) {
	if s.Hub == nil {
		return nil, errNoHub
	}
	t := &task.Task{
		Kind: task.Delegation, Network: hub.Network, Peer: request.AgentId, Conversation: request.SessionId,
		RemoteID: request.TaskId, Skill: request.SkillId, Input: task.Input{Text: request.Message},
	}
	makeRepeatable(t, request.RequestId, request.AgentId, request.SkillId, request.Message, request.TaskId, request.SessionId)
	id, err := s.Bridge.Delegate(t, s.Hub)
	if err != nil {
		return nil, err
	}
	if t, err = s.Bridge.Await(ctx, id, func(*task.Task) bool { return request.ReturnImmediately }); err != nil {
		return nil, err
	}
	// The target's own failure has no reason. It is a response, since `curl -sf` would discard an error's body.
	if err := t.Err(); err != nil {
		return nil, err
	}
	return &pb.DelegateResponse{
		Success: t.State != task.Failed, TaskId: t.RemoteID, Status: string(t.State), Response: t.Answer,
		Agent: t.Peer, Skill: t.Skill, Id: t.ID.String(), Error: t.Error,
	}, nil
}

// makeRepeatable ties a task to its caller's request id, if there is one, and to the request's content.
func makeRepeatable(t *task.Task, requestID string, content ...string) {
	if requestID != "" {
		t.RequestID, t.Key, t.Fingerprint = requestID, string(t.Kind)+":"+requestID, text.Digest(content...)
	}
}
