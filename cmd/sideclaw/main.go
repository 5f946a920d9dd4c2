// Command sideclaw puts an OpenClaw agent on the Society AI hub and on ARP relays.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sideclaw/sideclaw/connectors"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/version"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once; the journal makes that safe.
	context.AfterFunc(ctx, stop)

	root, understood := rootCommand(), false
	root.PersistentPreRun = func(*cobra.Command, []string) { understood = true }
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return
	}
	asJSON, _ := command.Flags().GetBool("json")
	if !understood {
		err = fault.New(fault.InvalidArgument, "%v\nRun `%s --help` for usage.", err, command.CommandPath())
		asJSON = slices.Contains(os.Args, "--json") // parsing may have stopped before it
	}
	os.Exit(int(reportFailure(command, err, asJSON)))
}

func rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:          "sideclaw",
		Short:        "Put an OpenClaw agent on the Society AI hub and on ARP relays",
		Version:      version.String(),
		SilenceUsage: true, SilenceErrors: true,
	}
	options := &config.Options{Flags: map[string]string{}, Networks: connectors.Networks()}
	root.PersistentFlags().StringVar(&options.ConfigPath, "config", "", "sideclaw's own settings file (default <state-dir>/config.json5)")
	root.PersistentFlags().StringVar(&options.StateDir, "state-dir", "", "the state folder (default ~/.sideclaw)")
	_ = root.MarkPersistentFlagFilename("config")
	_ = root.MarkPersistentFlagDirname("state-dir")
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
		}
		root.AddCommand(commands...)
	}
	group("Set up and run", demoCommand(options), initCommand(options), doctorCommand(options), serveCommand(options))
	group("Use a running sideclaw", clientCommands(options)...)
	root.AddCommand(tokenCommand(options), versionCommand())
	return root
}

func versionCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "version",
		Short: "Print this program's version",
		Long:  "Print this program's version. `sideclaw status` shows that of the running sideclaw.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			format := "sideclaw version %s\n"
			if asJSON {
				format = `{"version":%q}` + "\n"
			}
			_, err := fmt.Fprintf(command.OutOrStdout(), format, version.String())
			return err
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}
