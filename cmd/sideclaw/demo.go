package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/sideclaw/sideclaw/internal/cli/demo"
	"github.com/sideclaw/sideclaw/internal/config"
)

func demoCommand(user *config.Options) *cobra.Command {
	var openClaw bool
	command := &cobra.Command{
		Use:   "demo",
		Short: "Try sideclaw with a local hub, relay and scripted agent",
		Long: "Run the real sidecar between a local hub, relay and scripted agent. It needs no account and no\n" +
			"network, and leaves your settings and state alone. SOCIETY_AI_API_PORT sets its port.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			log := newLogger(config.Log{Level: slog.LevelWarn, Format: "text"})
			return demo.Run(command.Context(), demo.Options{OpenClaw: openClaw, User: *user, Out: command.OutOrStdout(), Log: log})
		},
	}
	command.Flags().BoolVar(&openClaw, "openclaw", false, "use your real OpenClaw gateway, to try skills without paying other agents")
	return command
}
