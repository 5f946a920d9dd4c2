package server

import (
	"context"
	"fmt"
	"net"
	"time"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/version"
	"github.com/sideclaw/sideclaw/server/metrics"
)

type statusService struct {
	pb.UnsafeStatusServiceServer
	*Server
}

func (s *Server) port() int { return s.listener.Addr().(*net.TCPAddr).Port }

// snapshot lists the gateway's link first, then the connectors'.
func (s *Server) snapshot() metrics.Snapshot {
	now := metrics.Snapshot{Links: []task.LinkState{s.Gateway.State()}, Work: s.Bridge.Stats()}
	for _, connector := range s.Connectors {
		now.Links = append(now.Links, connector.State())
	}
	for _, state := range now.Links {
		now.Problems = append(now.Problems, state.Problems...)
	}
	now.Problems = append(now.Problems, s.Bridge.Problems()...)
	if refused := s.refusals.problem.Load(); refused != nil {
		now.Problems = append(now.Problems, *refused)
	}
	if asked := s.Settings.API.Port; asked != 0 && asked != s.port() {
		now.Problems = append(now.Problems, fault.Problem{
			Code: "port_moved", Message: fmt.Sprintf("port %d was taken, so the API is on %d; scripts with a fixed port reach another program", asked, s.port()),
			Remedy: fmt.Sprintf("Stop what holds port %d, often the Society AI plugin, and restart; or set SOCIETY_AI_API_PORT.", asked),
		})
	}
	return now
}

func linkWord(state task.LinkState) string {
	if state.Up {
		return "connected"
	}
	return "disconnected"
}

func (s statusService) GetStatus(context.Context, *pb.GetStatusRequest) (*pb.GetStatusResponse, error) {
	now := s.snapshot()
	gateway := now.Links[0]
	status := &pb.GetStatusResponse{
		Version:      version.String(),
		AllConnected: true,
		Hub:          &pb.HubStatus{Status: linkWord(task.LinkState{})},
		Gateway:      &pb.GatewayStatus{Status: linkWord(gateway), Version: s.Gateway.Version()},
		Api:          &pb.ApiStatus{Port: int32(s.port()), Uptime: int32(time.Since(s.started).Seconds())},
		Work: &pb.WorkStatus{
			Queued: int32(now.Work.Queued), Running: int32(now.Work.Running),
			Undelivered: int32(now.Work.Undelivered), Delegating: int32(now.Work.Delegating),
			GuestTurnsToday: int32(now.Work.GuestTurnsToday), DelegationsToday: int32(now.Work.DelegationsToday),
		},
	}
	for _, state := range now.Links {
		status.AllConnected = status.AllConnected && state.Up
	}
	for _, account := range s.Relays {
		status.Relays = append(status.Relays, &pb.RelayStatus{Account: account.Name(), Agent: account.Info().Agent, Status: linkWord(account.State())})
	}
	if s.Hub != nil {
		hub := s.Hub.State()
		status.Hub = &pb.HubStatus{Status: linkWord(hub), Registered: hub.Up, Configured: true}
		status.Agent, status.Connected = s.Hub.Info().Agent, hub.Up && gateway.Up
	} else if len(s.Relays) > 0 {
		status.Agent, status.Connected = s.Relays[0].Info().Agent, status.AllConnected
	}
	for _, problem := range now.Problems {
		status.Problems = append(status.Problems, &pb.Problem{Code: problem.Code, Message: problem.Message, Remedy: problem.Remedy})
	}
	return status, nil
}
