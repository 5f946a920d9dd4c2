package server

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/bridge"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	defaultPageSize = 50
	maxPageSize     = 500
)

func (s services) ListTasks(_ context.Context, request *pb.ListTasksRequest) (*pb.ListTasksResponse, error) {
	size := int(min(cmp.Or(request.PageSize, defaultPageSize), maxPageSize))
	query := journal.Query{Kinds: typed[task.Kind](request.Kind), States: typed[task.State](request.State), Limit: size + 1}
	if request.PageToken != "" {
		var ok bool
		if query.Before, ok = task.ParseID(request.PageToken); !ok {
			return nil, fault.New(fault.InvalidArgument, "page_token: must be the next_page_token of an earlier page")
		}
	}
	tasks, err := s.Bridge.List(query)
	if err != nil {
		return nil, err
	}
	response := &pb.ListTasksResponse{}
	if len(tasks) > size {
		tasks, response.NextPageToken = tasks[:size], tasks[size-1].ID.String()
	}
	for _, t := range tasks {
		response.Tasks = append(response.Tasks, taskMessage(&t))
	}
	return response, nil
}

func typed[T ~string](values []string) (converted []T) {
	for _, value := range values {
		converted = append(converted, T(value))
	}
	return converted
}

func parseID(id string) (task.ID, error) {
	parsed, ok := task.ParseID(id)
	if !ok || parsed == 0 {
		return 0, fault.New(fault.NotFound, "id: there is no such task; sideclaw's ids are numbers, unlike the hub's task_id")
	}
	return parsed, nil
}

func (s services) GetTask(ctx context.Context, request *pb.GetTaskRequest) (*pb.GetTaskResponse, error) {
	id, err := parseID(request.Id)
	if err != nil {
		return nil, err
	}
	t, err := s.Bridge.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return &pb.GetTaskResponse{Task: taskMessage(t)}, nil
}

func (s services) CancelTask(ctx context.Context, request *pb.CancelTaskRequest) (*pb.CancelTaskResponse, error) {
	id, err := parseID(request.Id)
	if err != nil {
		return nil, err
	}
	t, err := s.Bridge.CancelOrWithdraw(ctx, id)
	if err != nil {
		return nil, err
	}
	return &pb.CancelTaskResponse{Task: taskMessage(t)}, nil
}

func (s services) WatchTasks(request *pb.WatchTasksRequest, stream grpc.ServerStreamingServer[pb.WatchTasksResponse]) (err error) {
	var only task.ID
	if request.Id != "" {
		if only, err = parseID(request.Id); err != nil {
			return err
		}
	}
	return s.Bridge.Watch(stream.Context(), only, func(event bridge.Event) error {
		response := &pb.WatchTasksResponse{Delta: event.Delta}
		if event.ID != 0 {
			response.Id = event.ID.String()
		}
		if event.Task != nil {
			response.Task = taskMessage(event.Task)
		}
		return stream.Send(response)
	})
}

func taskMessage(t *task.Task) *pb.Task {
	return &pb.Task{
		Id: t.ID.String(), Kind: string(t.Kind), State: string(t.State), Network: t.Network,
		Peer: t.Peer, Trust: string(t.Trust), Conversation: t.Conversation, RemoteId: t.RemoteID,
		Text: t.Input.Text, Answer: t.Answer, Truncated: t.Truncated, Reason: string(t.Reason), Error: t.Error,
		Delivery: string(t.Delivery), DeliveryError: t.DeliveryError, Repeats: int32(t.Repeats),
		CreateTime: timestamp(t.Created), StartTime: timestamp(t.Started), EndTime: timestamp(t.Ended),
	}
}

func timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}
