package server

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/connectors/hub"
	"github.com/sideclaw/sideclaw/connectors/relay"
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
		Links:        s.links(now.Links[1:]),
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
	addOlderFields(status)
	for _, problem := range now.Problems {
		status.Problems = append(status.Problems, &pb.Problem{Code: problem.Code, Message: problem.Message, Remedy: problem.Remedy})
	}
	return status, nil
}

// links lists each network's accounts, or says that it has none. states are those of the connectors.
func (s *Server) links(states []task.LinkState) (links []*pb.LinkStatus) {
	for _, network := range s.Settings.Networks {
		before := len(links)
		for i, account := range s.Settings.Accounts {
			if info := s.Connectors[i].Info(); account.Network == network {
				links = append(links, &pb.LinkStatus{
					Name: info.Name, Title: info.Title, Kind: network.Kind, KindTitle: network.Title,
					Account: account.Name, Status: linkWord(states[i]), Agent: info.Agent,
				})
			}
		}
		if len(links) == before {
			title := strings.ToUpper(network.Kind[:1]) + network.Kind[1:]
			links = append(links, &pb.LinkStatus{Title: title, Kind: network.Kind, KindTitle: network.Title, Status: "not configured"})
		}
	}
	return links
}

// addOlderFields repeats the links in the fields that the Society AI plugin's clients, and sideclaw's first ones, read.
func addOlderFields(status *pb.GetStatusResponse) {
	status.Hub, status.Connected = &pb.HubStatus{Status: "disconnected"}, status.AllConnected
	for _, link := range status.Links {
		status.Agent = cmp.Or(status.Agent, link.Agent)
		switch {
		case link.Name == "":
		case link.Kind == hub.Description.Kind:
			status.Hub = &pb.HubStatus{Status: link.Status, Registered: link.Status == "connected", Configured: true}
			status.Agent, status.Connected = link.Agent, status.Hub.Registered && status.Gateway.Status == "connected"
		case link.Kind == relay.Description.Kind:
			status.Relays = append(status.Relays, &pb.RelayStatus{Account: link.Account, Agent: link.Agent, Status: link.Status})
		}
	}
}
