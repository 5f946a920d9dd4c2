package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/cli/terminal"
)

func (c *cli) statusCommand() *cobra.Command {
	return c.command(&cobra.Command{
		Use:   "status",
		Short: "Show the links, the work in hand, and any problem with its remedy",
		Long:  "Show the links, the work in hand, and any problem with its remedy. Exits 5 while a link is down.",
		Args:  cobra.NoArgs,
	}, func(ctx context.Context, _ []string) error {
		status, err := callAPI(ctx, c, "sideclaw", pb.NewStatusServiceClient(c.conn).GetStatus, &pb.GetStatusRequest{})
		if err != nil {
			return err
		}
		c.show(status, func() { c.printStatus(status) })
		if !status.AllConnected {
			return exitNotNow
		}
		return nil
	})
}

func (c *cli) printStatus(status *pb.GetStatusResponse) {
	c.out.Say(terminal.Bold, "sideclaw %s on port %d, up %s\n", terminal.Line(status.Version),
		status.Api.GetPort(), briefDuration(time.Duration(status.Api.GetUptime())*time.Second))

	var links []terminal.Row
	link := func(name, state, label, detail string) {
		row := terminal.Row{{Text: name}, stateCell(state)}
		if detail != "" {
			row = append(row, terminal.Cell{Text: label + " " + detail, Style: terminal.Dim})
		}
		links = append(links, row)
	}
	link("OpenClaw", status.Gateway.GetStatus(), "version", status.Gateway.GetVersion())
	for _, network := range status.Links {
		link(network.Title, network.Status, "as", network.Agent)
	}
	c.out.Table(links...)

	work := status.Work
	c.out.Say(terminal.Plain, "\nNow:   %d running, %d queued, %d delegating, %d undelivered\nToday: %d guest turns, %d delegations",
		work.GetRunning(), work.GetQueued(), work.GetDelegating(), work.GetUndelivered(), work.GetGuestTurnsToday(), work.GetDelegationsToday())
	for _, problem := range status.Problems {
		c.out.Say(terminal.Yellow, "\n%s: %s", terminal.Line(problem.Code), terminal.Line(problem.Message))
		c.out.Quote(problem.Remedy)
	}
}

// stateCell colours the state of a link, a task or a delivery.
func stateCell(state string) terminal.Cell {
	style := terminal.Dim
	switch state {
	case "connected", "completed", "delivered":
		style = terminal.Green
	case "working":
		style = terminal.Cyan
	case "input-required", "unknown", "pending", "unconfirmed", "undelivered":
		style = terminal.Yellow
	case "disconnected", "failed", "dropped":
		style = terminal.Red
	}
	return terminal.Cell{Text: state, Style: style}
}
