package server

import (
	"context"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/fault"
)

var errNoHub = fault.New(fault.NotConfigured, "no hub is configured; set SOCIETY_AI_API_KEY and SOCIETY_AI_AGENT_NAME, or run `sideclaw init`")

func (s services) Search(ctx context.Context, request *pb.SearchRequest) (*pb.SearchResponse, error) {
	if s.Hub == nil {
		return nil, errNoHub
	}
	matches, err := s.Hub.Search(ctx, request.Query, int(request.Limit))
	if err != nil {
		return nil, err
	}
	response := &pb.SearchResponse{Total: matches.Total, Agents: make([]*pb.Agent, len(matches.Agents))}
	for i, found := range matches.Agents {
		agent := &pb.Agent{
			Name: found.Name, Description: found.Description, Score: found.Score,
			BestSkillId: found.BestSkillID, Skills: make([]*pb.Skill, len(found.Skills)),
		}
		for j, skill := range found.Skills {
			agent.Skills[j] = &pb.Skill{Id: skill.ID, Name: skill.Name, Description: skill.Description}
		}
		response.Agents[i] = agent
	}
	return response, nil
}
