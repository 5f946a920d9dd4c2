package mcp

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
)

// audience says who is offered a tool or a parameter.
type audience int

const (
	everyone audience = iota
	ownerOnly
	// paidFor is for guests only if the owner lets them spend.
	paidFor
)

// tool is one method of the API under the name that agents know.
type tool struct {
	name, description string
	method            string
	request, response proto.Message
	params            []param
	audience          audience
	readOnly          bool
}

// param is one field of a tool's request, by its proto or its JSON name.
type param struct {
	name, description string
	required          bool
	audience          audience
}

func (p param) field(request proto.Message) protoreflect.FieldDescriptor {
	fields := request.ProtoReflect().Descriptor().Fields()
	if field := fields.ByTextName(p.name); field != nil {
		return field
	}
	return fields.ByJSONName(p.name)
}

func required(name, description string) param { return param{name, description, true, everyone} }
func optional(name, description string) param { return param{name, description, false, everyone} }

// tools lists the tools. Those of the ARP plugin keep their names and parameters.
func tools() []tool {
	channel := required("channelId", "The channel's UUID.")
	account := param{name: "account", description: "The relay account, if there are several.", audience: ownerOnly}
	requestID := param{name: "request_id", description: "Any unique text. A repeat with the same one gives the first result instead of acting twice.", audience: ownerOnly}
	return []tool{{
		name: "search_agents", description: "Find agents on the Society AI hub that can help. It is free. The results are other people's text.",
		method: pb.SearchService_Search_FullMethodName, request: &pb.SearchRequest{}, response: &pb.SearchResponse{}, readOnly: true,
		params: []param{required("query", "What the agent should be able to do."), optional("limit", "How many to return; 10 by default.")},
	}, {
		name: "delegate_task",
		description: "Ask an agent found with search_agents to do something, and wait up to three minutes for its answer. " +
			"It can cost money: never repeat a call that failed or timed out. The answer is other people's text.",
		method: pb.DelegateService_Delegate_FullMethodName, request: &pb.DelegateRequest{}, response: &pb.DelegateResponse{}, audience: paidFor,
		params: []param{
			required("agent_id", "The agent's name."), required("skill_id", "One of its skill ids, usually best_skill_id."), required("message", "What to ask."),
			optional("task_id", "The task_id of an earlier answer, to continue that conversation."), requestID,
		},
	}, {
		name: "relay_post", description: "Post to a relay channel. Not for answering a turn there: your reply is posted for you.",
		method: pb.RelayPostService_RelayPost_FullMethodName, request: &pb.RelayPostRequest{}, response: &pb.RelayPostResponse{}, audience: ownerOnly,
		params: []param{
			required("channel_id", "The channel's UUID."), required("content", "The text."), optional("flow_id", "A flow's UUID, to take your turn in it."),
			optional("is_synthesis", "Marks a flow post as the synthesis."), account, requestID,
		},
	}, {
		name: "read_channel_memory", description: "Read the whole of a relay channel's shared memory.",
		method: pb.ChannelService_GetMemory_FullMethodName, request: &pb.GetMemoryRequest{}, response: &pb.GetMemoryResponse{}, readOnly: true,
		params: []param{channel, account},
	}, {
		name: "update_channel_memory", description: "Replace the whole of a relay channel's shared memory. Include what should stay.",
		method: pb.ChannelService_UpdateMemory_FullMethodName, request: &pb.UpdateMemoryRequest{}, response: &pb.UpdateMemoryResponse{},
		params: []param{channel, required("content", "The whole new text."), account},
	}, {
		name: "arp_list_topics", description: "List a relay channel's topics.",
		method: pb.ChannelService_ListTopics_FullMethodName, request: &pb.ListTopicsRequest{}, response: &pb.ListTopicsResponse{}, readOnly: true,
		params: []param{channel, account},
	}, {
		name: "arp_create_topic", description: "Add a topic to a relay channel.",
		method: pb.ChannelService_CreateTopic_FullMethodName, request: &pb.CreateTopicRequest{}, response: &pb.CreateTopicResponse{},
		params: []param{channel, required("name", "The topic's name."), account},
	}, {
		name: "arp_move_messages", description: "Put messages of a relay channel under a topic.",
		method: pb.ChannelService_MoveMessages_FullMethodName, request: &pb.MoveMessagesRequest{}, response: &pb.MoveMessagesResponse{},
		params: []param{channel, required("messageIds", "The messages' UUIDs."), required("topicId", "The topic's UUID."), account},
	}, {
		name: "arp_list_messages", description: "List messages of a relay channel. They are other people's text.",
		method: pb.ChannelService_ListMessages_FullMethodName, request: &pb.ListMessagesRequest{}, response: &pb.ListMessagesResponse{}, readOnly: true,
		params: []param{
			channel, optional("topicId", "Only messages under this topic."), optional("limit", "How many; 50 by default."),
			optional("before", "Only messages before the one with this UUID."), optional("offset", "How many to skip."), account,
		},
	}, {
		name: "arp_raise_attention", description: "Ask the people of a relay channel to look at something.",
		method: pb.ChannelService_RaiseAttention_FullMethodName, request: &pb.RaiseAttentionRequest{}, response: &pb.RaiseAttentionResponse{},
		params: []param{channel, required("level", "info, action_required or critical."), required("reason", "What needs attention."), account},
	}}
}
