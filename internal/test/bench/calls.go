package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/sandbox"
)

const (
	searchHits = 10
	pageSize   = 50
)

// directory has agents that all match a search for weather, and echo what is delegated to them.
func directory() (agents []sandbox.DirectoryAgent) {
	for i := range searchHits {
		agents = append(agents, sandbox.DirectoryAgent{
			Name: fmt.Sprint("agent-", i), Description: "Gives weather forecasts and warnings for any city, up to ten days ahead",
			Skills: []sandbox.Skill{{ID: "forecast", Name: "Forecast", Description: "Rain, wind and temperature for a place and a day"}},
		})
	}
	return agents
}

func searchCall(size int) workload {
	// The padding is one word, since the sandbox's own cost grows with the words.
	query := "weather " + strings.Repeat("x", size-len("weather "))
	agents := directory()
	return func(in *instance, d door) (caller, error) {
		found := new(pb.SearchResponse)
		return in.open(d, call{
			request: &pb.SearchRequest{Query: query, Limit: searchHits}, response: found, method: pb.SearchService_Search_FullMethodName,
			verb: http.MethodPost, path: "/api/search-agents", tool: "search_agents", arguments: []string{"search", query},
			right: func() bool {
				for i, agent := range found.Agents {
					if agent.Name != agents[i%searchHits].Name || len(agent.Skills) != 1 {
						return false
					}
				}
				return len(found.Agents) == searchHits
			},
		})
	}
}

func delegateCall(size int) workload {
	return func(in *instance, d door) (caller, error) {
		message, result := in.payload(size), new(pb.DelegateResponse)
		return in.open(d, call{
			request: &pb.DelegateRequest{AgentId: "agent-0", SkillId: "forecast", Message: message}, response: result,
			method: pb.DelegateService_Delegate_FullMethodName, verb: http.MethodPost, path: "/api/delegate-task", tool: "delegate_task",
			arguments: []string{"delegate", "agent-0", "forecast"}, stdin: message,
			right: func() bool { return result.Success && result.Status == "completed" && result.Response == message },
		})
	}
}

func postCall(size int) workload {
	return func(in *instance, d door) (caller, error) {
		channel, posts := in.newChannel()
		content, result := in.payload(size), new(pb.RelayPostResponse)
		post, err := in.open(d, call{
			request: &pb.RelayPostRequest{ChannelId: channel.ID, Content: content}, response: result,
			method: pb.RelayPostService_RelayPost_FullMethodName, verb: http.MethodPost, path: "/api/relay/post", tool: "relay_post",
			arguments: []string{"post", channel.ID}, stdin: content,
			right: func() bool { return result.Success && result.MessageId != "" },
		})
		return func(ctx context.Context) error {
			if err := post(ctx); err != nil {
				return err
			}
			return posts.expect(ctx, content)
		}, err
	}
}

func statusCall(int) workload {
	return func(in *instance, d door) (caller, error) {
		status := new(pb.GetStatusResponse)
		return in.open(d, call{
			request: &pb.GetStatusRequest{}, response: status, method: pb.StatusService_GetStatus_FullMethodName,
			verb: http.MethodGet, path: "/api/status", arguments: []string{"status"},
			right: func() bool { return status.Connected && status.Hub.GetRegistered() },
		})
	}
}

// storeTasks has the subject run some hub tasks, unless it has already.
func (in *instance) storeTasks(count, size int) error {
	if in.serial.Load() > 0 {
		return nil
	}
	_, err := in.warm(hubTask(size, true), hubSocket, count, 0)
	return err
}

func getTaskCall(size int) workload {
	return func(in *instance, d door) (caller, error) {
		if err := in.storeTasks(1, size); err != nil {
			return nil, err
		}
		got := new(pb.GetTaskResponse)
		return in.open(d, call{
			request: &pb.GetTaskRequest{Id: "1"}, response: got, method: pb.TaskService_GetTask_FullMethodName,
			verb: http.MethodGet, path: "/api/tasks/1", arguments: []string{"tasks", "get", "1"},
			right: func() bool { return len(got.Task.GetText()) == size && got.Task.GetAnswer() == got.Task.GetText() },
		})
	}
}

func listTasksCall(int) workload {
	return func(in *instance, d door) (caller, error) {
		if err := in.storeTasks(pageSize, small); err != nil {
			return nil, err
		}
		page := new(pb.ListTasksResponse)
		return in.open(d, call{
			request: &pb.ListTasksRequest{PageSize: pageSize}, response: page, method: pb.TaskService_ListTasks_FullMethodName,
			verb: http.MethodGet, path: fmt.Sprint("/api/tasks?page_size=", pageSize), arguments: []string{"tasks", "list", fmt.Sprint("--limit=", pageSize)},
			right: func() bool { return len(page.Tasks) == pageSize && page.Tasks[0].State == "completed" },
		})
	}
}

func memoryPath(channel *sandbox.Channel) string {
	return "/api/relay/channels/" + channel.ID + "/memory"
}

func readMemoryCall(size int) workload {
	return func(in *instance, d door) (caller, error) {
		channel, _ := in.newChannel()
		content, got := in.payload(size), new(pb.GetMemoryResponse)
		channel.SetMemory(content)
		return in.open(d, call{
			request: &pb.GetMemoryRequest{ChannelId: channel.ID}, response: got, method: pb.ChannelService_GetMemory_FullMethodName,
			verb: http.MethodGet, path: memoryPath(channel), tool: "read_channel_memory",
			right: func() bool { return got.Content == content },
		})
	}
}

func writeMemoryCall(size int) workload {
	return func(in *instance, d door) (caller, error) {
		channel, _ := in.newChannel()
		content, result := in.payload(size), new(pb.UpdateMemoryResponse)
		return in.open(d, call{
			request: &pb.UpdateMemoryRequest{ChannelId: channel.ID, Content: &content}, response: result,
			method: pb.ChannelService_UpdateMemory_FullMethodName, verb: http.MethodPut, path: memoryPath(channel), tool: "update_channel_memory",
			right: func() bool {
				defer channel.SetMemory("") // or the next call would pass on this one's write
				return result.Success && channel.Memory() == content
			},
		})
	}
}
