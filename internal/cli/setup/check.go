package setup

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/openclaw"
	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/cli/client"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/version"
)

const (
	checkLimit  = 45 * time.Second
	statusLimit = 5 * time.Second
)

// Failure is a check that did not pass.
type Failure struct {
	fault.Problem
	// Refused is false when the peer gave no verdict.
	Refused bool
}

// failure uses the peer's refusal if there is one, and else the given problem with the cause added.
func failure(err error, unreachable fault.Problem) *Failure {
	if refusal, ok := errors.AsType[*link.Refusal](err); ok {
		return &Failure{refusal.Problem, true}
	} else if err == nil {
		return nil
	}
	unreachable.Message += ": " + err.Error()
	return &Failure{Problem: unreachable}
}

func quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

// CheckAccount tries an account's credentials. It takes no running client's identity.
func CheckAccount(ctx context.Context, account config.Account) *Failure {
	return failure(account.Connect(quiet()).Probe(ctx), fault.Problem{
		Code: account.Network.Kind + "_unreachable", Message: account.Peer() + " cannot be reached",
		Remedy: "Check the network and the " + account.Network.Kind + "'s address, then run `sideclaw doctor` again.",
	})
}

// CheckGateway connects once as the state folder's device, which it makes if need be, and calls use meanwhile.
func CheckGateway(ctx context.Context, settings config.Settings, use func(context.Context, *openclaw.Gateway)) *Failure {
	device, err := openclaw.LoadDevice(settings.StateDir)
	if err != nil {
		return &Failure{Problem: fault.Problem{Code: "device_key", Message: err.Error(), Remedy: "Fix or move " + openclaw.DeviceFile + " in the state folder, then run `sideclaw doctor`."}}
	}
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	gateway := openclaw.New(openclaw.Options{Settings: settings.Gateway, Guest: settings.Guest, Device: device, Version: version.String(), Log: quiet()})
	return failure(gateway.Probe(ctx, func() { use(ctx, gateway) }), fault.Problem{
		Code: "gateway_unreachable", Message: "OpenClaw's gateway cannot be reached at " + settings.Gateway.URL,
		Remedy: "Start it with `openclaw gateway run`, or set OPENCLAW_GATEWAY_URL.",
	})
}

// Status asks the sideclaw that runs with these settings' state folder.
func Status(ctx context.Context, settings config.Settings) (*pb.GetStatusResponse, error) {
	conn, err := client.Local(settings)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, statusLimit)
	defer cancel()
	return pb.NewStatusServiceClient(conn).GetStatus(ctx, &pb.GetStatusRequest{})
}
