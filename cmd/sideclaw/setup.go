package main

import (
	"github.com/spf13/cobra"

	"github.com/sideclaw/sideclaw/internal/config"
)

// setupCommands are the commands that set sideclaw up and check it.
func setupCommands(*config.Options) []*cobra.Command { return nil }
