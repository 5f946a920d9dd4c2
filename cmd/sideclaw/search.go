package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/cli/terminal"
)

func (c *cli) searchCommand() *cobra.Command {
	request := &pb.SearchRequest{}
	command := c.command(&cobra.Command{
		Use:     "search <query>...",
		Short:   "Find agents on the hub",
		Long:    "Find agents on the hub, best match first. Each agent's best skill is listed first. Searching is free.",
		Example: "  sideclaw search weather forecast",
		Args:    cobra.MinimumNArgs(1),
	}, func(ctx context.Context, args []string) error {
		request.Query = strings.Join(args, " ")
		found, err := callAPI(ctx, c, "the hub", pb.NewSearchServiceClient(c.conn).Search, request)
		if err != nil {
			return err
		}
		c.show(found, func() { c.printAgents(found.Agents) })
		return nil
	})
	command.Flags().Int32Var(&request.Limit, "limit", 10, "how many agents to list; the hub gives at most 50")
	return command
}

func (c *cli) printAgents(agents []*pb.Agent) {
	if len(agents) == 0 {
		c.notes.Say(terminal.Plain, "No agent matches.")
		return
	}
	rows := []terminal.Row{terminal.Header("AGENT", "SKILL", "MATCH", "DESCRIPTION")}
	for _, agent := range agents {
		rows = append(rows, terminal.Row{
			{Text: agent.Name, Style: terminal.Bold, Limit: 64}, {Text: agent.BestSkillId, Limit: 48},
			{Text: fmt.Sprintf("%.0f%%", 100*agent.Score)}, {Text: agent.Description},
		})
		for _, skill := range agent.Skills {
			if skill.Id != agent.BestSkillId {
				rows = append(rows, terminal.Row{{}, {Text: skill.Id, Limit: 48}, {}, {Text: skill.Description, Style: terminal.Dim}})
			}
		}
	}
	c.out.Table(rows...)
}
