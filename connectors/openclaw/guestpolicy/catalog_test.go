package guestpolicy_test

import (
	"net/http/httptest"
	"slices"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sideclaw/sideclaw/connectors/openclaw/guestpolicy"
	"github.com/sideclaw/sideclaw/internal/test/rig"
	"github.com/sideclaw/sideclaw/server/mcp"
)

func TestServerToolNamesAreThoseOfTheServer(t *testing.T) {
	server := httptest.NewServer(mcp.Guest(nil, nil, false))
	defer server.Close()
	client := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil)
	session := rig.Must(client.Connect(t.Context(), &sdk.StreamableClientTransport{Endpoint: server.URL}, nil))(t)
	defer session.Close()
	var served []string
	for _, tool := range rig.Must(session.ListTools(t.Context(), nil))(t).Tools {
		served = append(served, tool.Name)
	}
	slices.Sort(served)
	if !slices.Equal(served, slices.Sorted(slices.Values(guestpolicy.ServerToolNames))) {
		t.Errorf("/mcp/guest serves %v", served)
	}
}
