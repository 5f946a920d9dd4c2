package server

import (
	"context"

	"github.com/sideclaw/sideclaw/connectors/relay"
	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
)

// onChannel runs a call on the account that a request means. A response that comes with an error is not used.
func onChannel[Response any](s services, request channelRequest, call func(*relay.Account) (*Response, error)) (*Response, error) {
	account, err := s.accountFor(request)
	if err != nil {
		return nil, err
	}
	return call(account)
}

func (s services) GetMemory(ctx context.Context, r *pb.GetMemoryRequest) (*pb.GetMemoryResponse, error) {
	return onChannel(s, r, func(account *relay.Account) (*pb.GetMemoryResponse, error) {
		memory, err := account.Memory(ctx, r.ChannelId)
		if err != nil {
			return nil, err
		}
		return &pb.GetMemoryResponse{Content: *memory.Content, UpdatedAt: string(memory.UpdatedAt), UpdatedBy: string(memory.UpdatedBy)}, nil
	})
}

func (s services) UpdateMemory(ctx context.Context, r *pb.UpdateMemoryRequest) (*pb.UpdateMemoryResponse, error) {
	return onChannel(s, r, func(account *relay.Account) (*pb.UpdateMemoryResponse, error) {
		return &pb.UpdateMemoryResponse{Success: true}, account.SetMemory(ctx, r.ChannelId, r.GetContent())
	})
}

func (s services) ListPins(ctx context.Context, r *pb.ListPinsRequest) (*pb.ListPinsResponse, error) {
	return onChannel(s, r, func(account *relay.Account) (*pb.ListPinsResponse, error) {
		pins, err := account.Pins(ctx, r.ChannelId)
		response := &pb.ListPinsResponse{}
		for _, pin := range pins {
			response.Pins = append(response.Pins, &pb.Pin{
				Id: string(pin.ID), DisplayName: string(pin.DisplayName), RepoUrl: string(pin.RepoURL), FilePath: string(pin.FilePath),
				Branch: string(pin.Branch), Content: string(pin.Content), InjectContext: pin.InjectContext,
			})
		}
		return response, err
	})
}

func topicMessage(topic relay.Topic) *pb.Topic {
	return &pb.Topic{Id: string(topic.ID), Name: string(topic.Name), MessageCount: topic.MessageCount}
}

func (s services) ListTopics(ctx context.Context, r *pb.ListTopicsRequest) (*pb.ListTopicsResponse, error) {
	return onChannel(s, r, func(account *relay.Account) (*pb.ListTopicsResponse, error) {
		topics, err := account.Topics(ctx, r.ChannelId)
		response := &pb.ListTopicsResponse{}
		for _, topic := range topics {
			response.Topics = append(response.Topics, topicMessage(topic))
		}
		return response, err
	})
}

func (s services) CreateTopic(ctx context.Context, r *pb.CreateTopicRequest) (*pb.CreateTopicResponse, error) {
	return onChannel(s, r, func(account *relay.Account) (*pb.CreateTopicResponse, error) {
		topic, err := account.CreateTopic(ctx, r.ChannelId, r.Name)
		return &pb.CreateTopicResponse{Topic: topicMessage(topic)}, err
	})
}

func (s services) MoveMessages(ctx context.Context, r *pb.MoveMessagesRequest) (*pb.MoveMessagesResponse, error) {
	return onChannel(s, r, func(account *relay.Account) (*pb.MoveMessagesResponse, error) {
		updated, err := account.MoveMessages(ctx, r.ChannelId, r.TopicId, r.MessageIds)
		return &pb.MoveMessagesResponse{Updated: updated}, err
	})
}

func (s services) ListMessages(ctx context.Context, r *pb.ListMessagesRequest) (*pb.ListMessagesResponse, error) {
	return onChannel(s, r, func(account *relay.Account) (*pb.ListMessagesResponse, error) {
		page, err := account.Messages(ctx, r.ChannelId, relay.Query{TopicID: r.TopicId, Before: r.Before, Limit: int(r.Limit), Offset: int(r.Offset)})
		response := &pb.ListMessagesResponse{HasMore: page.HasMore}
		for _, m := range page.Messages {
			response.Messages = append(response.Messages, &pb.ChannelMessage{
				Id: string(m.ID), Sender: m.Sender(), AgentId: string(m.AgentID), Content: string(m.Content),
				TopicId: string(m.TopicID), FlowId: string(m.FlowID), CreatedAt: string(m.CreatedAt),
			})
		}
		return response, err
	})
}

func (s services) RaiseAttention(ctx context.Context, r *pb.RaiseAttentionRequest) (*pb.RaiseAttentionResponse, error) {
	return onChannel(s, r, func(account *relay.Account) (*pb.RaiseAttentionResponse, error) {
		return &pb.RaiseAttentionResponse{Success: true}, account.RaiseAttention(ctx, r.ChannelId, r.Level, r.Reason)
	})
}
