package hub

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/sandbox"
)

var unansweredSearch = sandbox.HubOptions{Unanswered: map[string]bool{"agent.search": true}}

func TestSearch(t *testing.T) {
	t.Parallel()
	bot := sandbox.DirectoryAgent{Name: "bot", Description: "weather", Skills: []sandbox.Skill{{ID: "f", Name: "F", Description: "rain"}}}
	f := connected(t, sandbox.HubOptions{Directory: slices.Repeat([]sandbox.DirectoryAgent{bot}, 60)})
	want := &pb.SearchResponse{Total: 1, Agents: []*pb.Agent{{
		Name: "bot", Description: "weather", Score: 1, BestSkillId: "f", Skills: []*pb.Skill{{Id: "f", Name: "F", Description: "rain"}},
	}}}
	if got := must(f.Search(f.ctx, "weather", 1))(t); !proto.Equal(got, want) {
		t.Errorf("the matches: got %v, want %v", got, want)
	}
	for limit, want := range map[int]int{0: defaultLimit, 500: maxLimit} {
		equal(t, fmt.Sprint("agents for the limit ", limit), len(must(f.Search(f.ctx, "weather", limit))(t).Agents), want)
	}
}

func TestTheFormsOfASearchsAnswer(t *testing.T) {
	t.Parallel()
	for answer, want := range map[string]string{
		`"result":[{"name":"a"},{"name":"b"}]`:                        "2 of 2, <nil>",
		`"result":{"agents":[{"name":"a","score":"high"}],"total":7}`: "1 of 7, <nil>",
		`"result":null`:                          "0 of 0, <nil>",
		`"result":{"error":"index down"}`:        "0 of 0, the hub refused the search: index down",
		`"error":{"code":-1,"message":"slower"}`: "0 of 0, the hub refused the search: slower",
		`"error":{"code":-1}`:                    `0 of 0, the hub refused the search: {"code":-1}`,
	} {
		f := connected(t, unansweredSearch)
		// Ids count up, so the search's follows this one. The answer is repeated until the search has begun.
		var prefix string
		var serial int
		id := f.calls.NewID()
		must(fmt.Sscanf(id, "%9s%d", &prefix, &serial))(t)
		done := make(chan string, 1)
		go func() {
			matches, err := f.Search(f.ctx, "weather", 0)
			done <- fmt.Sprintf("%d of %d, %v", len(matches.GetAgents()), matches.GetTotal(), err)
		}()
		for len(done) == 0 {
			f.peer.SendRaw(fmt.Sprintf(`{"id":"%s%d",%s}`, prefix, serial+1, answer))
			f.settle()
		}
		equal(t, answer, <-done, want)
	}
}

func TestASearchEndsWithItsLink(t *testing.T) {
	t.Parallel()
	f := connected(t, unansweredSearch)
	go f.peer.GoAway()
	_, err := f.Search(f.ctx, "weather", 0)
	equal(t, "the reason", fault.ReasonOf(err), fault.HubUnavailable)
}

func TestASearchTimesOut(t *testing.T) {
	shorten(t, &searchTimeout)
	f := connected(t, unansweredSearch)
	_, err := f.Search(f.ctx, "weather", 0)
	equal(t, "the reason", fault.ReasonOf(err), fault.Timeout)
}
