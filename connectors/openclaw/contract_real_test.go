//go:build e2e

package openclaw_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/test/realclaw"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

func TestContractOnTheRealGateway(t *testing.T) {
	gateway := rig.Must(realclaw.Start(t.Context(), realclaw.Options{Guest: realclaw.RestrictedGuest}))(t)
	defer gateway.Close()
	runContract(t, subject{gateway.URL(), gateway.Token(), func(m model) {
		gateway.Model.SetScript(func(ctx context.Context, request *realclaw.Request, reply *realclaw.Reply) {
			var history strings.Builder
			for _, message := range request.Messages {
				if message.Role == "user" {
					history.WriteString(message.Text)
				}
			}
			if m(ctx, request.Prompt(), history.String(), reply.Say) != nil && ctx.Err() == nil {
				reply.Fail(http.StatusBadRequest)
			}
		})
	}})
}
