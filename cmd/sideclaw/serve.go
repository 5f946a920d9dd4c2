package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/sidecar"
)

func serveCommand(options *config.Options) *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the sidecar",
		Long: "Run the sidecar until it is stopped. On SIGTERM or Ctrl-C, running turns get 20 s to finish;\n" +
			"what is left resumes at the next start.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			settings, err := config.Load(*options)
			if err != nil {
				return err
			}
			log := newLogger(settings.Log)
			running, err := sidecar.Start(sidecar.Options{Settings: settings, Log: log})
			if err != nil {
				return err
			}
			<-command.Context().Done()
			log.Info("shutting down")
			ctx, cancel := context.WithTimeout(context.Background(), sidecar.DrainLimit)
			defer cancel()
			return running.Stop(ctx)
		},
	}
	settingFlag(command, options, "host", "the `address` to listen on (default 127.0.0.1)")
	settingFlag(command, options, "port", "the API's `port` (default 19791, which moves up when it is taken)")
	return command
}

// newLogger's handlers both escape control characters, so remote text cannot forge a line.
func newLogger(settings config.Log) *slog.Logger {
	options := &slog.HandlerOptions{Level: settings.Level}
	if settings.Format == "text" || settings.Format == "auto" && term.IsTerminal(int(os.Stderr.Fd())) {
		return slog.New(slog.NewTextHandler(os.Stderr, options))
	}
	return slog.New(slog.NewJSONHandler(os.Stderr, options))
}
