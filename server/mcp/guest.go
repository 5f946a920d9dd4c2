package mcp

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/task"
)

// Guest serves the guest's tools. An MCP call names no session, so each must
// bring the key of a running turn, and reaches only that turn's channel.
func Guest(services grpc.ClientConnInterface, turnOf func(key string) (task.Task, bool), mayDelegate bool) http.Handler {
	confine := func(arguments []byte, request proto.Message) error {
		var given struct {
			Key string `json:"turn_key"`
		}
		_ = wire.Decode(arguments, &given)
		turn, running := turnOf(strings.TrimSpace(given.Key))
		if !running {
			return errors.New("FORBIDDEN: turn_key is wrong or has expired; use the one given with the message that you are answering")
		}
		return keepToChannel(turn, request.ProtoReflect())
	}
	return serve("sideclaw-guest", func(server *sdk.Server) {
		for _, t := range tools() {
			if t.audience == everyone || t.audience == paidFor && mayDelegate {
				t.params = slices.DeleteFunc(t.params, func(p param) bool { return p.audience == ownerOnly })
				t.params = append(t.params, required("turn_key", "The turn_key given with the message that you are answering."))
				t.addTo(server, services, confine)
			}
		}
	})
}

func keepToChannel(turn task.Task, request protoreflect.Message) error {
	fields := request.Descriptor().Fields()
	channel := fields.ByName("channel_id")
	if channel == nil {
		return nil
	}
	account, onRelay := strings.CutPrefix(turn.Network, task.RelayPrefix)
	if asked := request.Get(channel).String(); !onRelay || asked != "" && !strings.EqualFold(asked, turn.RemoteID) {
		return errors.New("FORBIDDEN: this turn may not reach that channel")
	}
	request.Set(channel, protoreflect.ValueOfString(turn.RemoteID))
	request.Set(fields.ByName("account"), protoreflect.ValueOfString(account))
	return nil
}
