// Command sideclaw puts an OpenClaw agent on the Society AI hub and on ARP relays.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sideclaw/sideclaw/internal/config"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once; the journal makes that safe.
	context.AfterFunc(ctx, stop)
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "sideclaw:", err)
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:          "sideclaw",
		Short:        "Put an OpenClaw agent on the Society AI hub and on ARP relays",
		SilenceUsage: true, SilenceErrors: true,
	}
	options := &config.Options{}
	root.PersistentFlags().StringVar(&options.ConfigPath, "config", "", "sideclaw's own settings file (default <state-dir>/config.json5)")
	root.PersistentFlags().StringVar(&options.StateDir, "state-dir", "", "the state folder (default ~/.sideclaw)")
	root.AddCommand(serveCommand(options), demoCommand(options))
	root.AddCommand(setupCommands(options)...)
	return root
}
