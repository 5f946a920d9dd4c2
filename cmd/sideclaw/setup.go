package main

import (
	"github.com/spf13/cobra"

	"github.com/sideclaw/sideclaw/internal/config"
)

// setupCommands are the commands that set sideclaw up and check it.
func setupCommands(options *config.Options) []*cobra.Command {
	return []*cobra.Command{initCommand(options), doctorCommand(options)}
}
