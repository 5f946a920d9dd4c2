package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sideclaw/sideclaw/internal/cli/doctor"
	"github.com/sideclaw/sideclaw/internal/config"
)

func doctorCommand(options *config.Options) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Find out what is wrong, and how to fix it",
		Long: "Check the settings, the state folder, the ports, each link, the guest, the MCP servers, the skill and the old plugins.\n" +
			"It works with or without a running sideclaw, and never takes its place on a network. It exits with 1 on a failure.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			report := doctor.Run(command.Context(), *options)
			if err := command.Context().Err(); err != nil {
				return err
			}
			report.Print(command.OutOrStdout())
			if failures := report.Failures(); failures > 0 {
				return fmt.Errorf("%d of %d checks failed", failures, len(report))
			}
			return nil
		},
	}
}
