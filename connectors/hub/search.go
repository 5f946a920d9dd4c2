package hub

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/wire"
	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/awake"
	"github.com/sideclaw/sideclaw/internal/fault"
)

const (
	defaultLimit = 10
	maxLimit     = 50
)

var (
	// searchTimeout is within the 20 s that skill scripts allow. Tests shorten it.
	searchTimeout    = 15 * time.Second
	errUnavailable   = fault.New(fault.HubUnavailable, "the hub is not connected; status says why")
	errSearchTimeout = fault.New(fault.Timeout, "the hub did not answer the search within %s", searchTimeout)
)

// Search asks the hub for agents. A limit of 0 means the default. The API's fields have the hub's names.
func (h *Hub) Search(ctx context.Context, query string, limit int) (*pb.SearchResponse, error) {
	conn, _ := h.Current()
	if conn == nil {
		return nil, errUnavailable
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stopTimer := awake.AfterFunc(searchTimeout, func() { cancel(errSearchTimeout) })
	defer stopTimer()
	call := h.calls.Open(conn)
	defer call.Close()
	if conn.Send(request(call.ID, "agent.search", struct {
		Query string `json:"query"`
		Limit int    `json:"limit"`
	}{query, min(cmp.Or(limit, defaultLimit), maxLimit)})) != nil {
		return nil, errUnavailable
	}
	answer, err := call.Next(ctx)
	if errors.Is(err, link.ErrDown) {
		return nil, errUnavailable
	} else if err != nil {
		return nil, err
	}
	var result struct {
		pb.SearchResponse
		Error wire.Raw `json:"error"`
	}
	if answer.body.Kind() == '[' {
		_ = wire.Decode(answer.body, &result.Agents)
	} else {
		_ = wire.Decode(answer.body, &result)
	}
	if err := h.refusal("search", answer.refusal, result.Error); err != nil {
		return nil, err
	}
	result.Total = max(result.Total, int32(len(result.Agents)))
	return &result.SearchResponse, nil
}

// refusal is an error if any of the places where the hub may say no holds something.
func (h *Hub) refusal(what string, places ...wire.Raw) error {
	for _, place := range places {
		if wire.Truthy(place) {
			return fault.New(fault.HubRefused, "the hub refused the %s: %s", what, h.explanation(place))
		}
	}
	return nil
}

func (h *Hub) explanation(value wire.Raw) string {
	return h.scrub(cmp.Or(string(wire.Get[wire.Text](value)), string(value)))
}
