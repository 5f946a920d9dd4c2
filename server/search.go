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
	return s.Hub.Search(ctx, request.Query, int(request.Limit))
}
