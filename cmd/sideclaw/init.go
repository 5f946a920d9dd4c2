package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideclaw/sideclaw/internal/cli/setup"
	"github.com/sideclaw/sideclaw/internal/config"
)

func initCommand(options *config.Options) *cobra.Command {
	var asked setup.Options
	command := &cobra.Command{
		Use:   "init",
		Short: "Set sideclaw and OpenClaw up",
		Long: "Find OpenClaw and the old plugins' settings, ask for what is missing, check each credential, and save sideclaw's file.\n" +
			"Then give OpenClaw the restricted guest agent, both MCP servers and the skill, and turn the old plugins off.\n" +
			"It shows the changes first, and can be run again at any time.\n\n",
		Example: "  sideclaw init\n" +
			"  SOCIETY_AI_API_KEY_FILE=hub.key sideclaw init --yes --agent-name my-agent\n" +
			"  sideclaw init --openclaw-only --yes",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			asked.Sources, asked.In, asked.Out = *options, command.InOrStdin(), command.OutOrStdout()
			return setup.Run(command.Context(), asked)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.BoolVarP(&asked.Yes, "yes", "y", false, "ask nothing, and make the changes")
	var secrets []string
	for _, section := range config.Table(options.Networks) {
		for _, row := range section.Table {
			if row.Usage != "" {
				settingFlag(command, options, row.Flag, row.Usage)
			}
			if row.Required && row.Value.IsSecret {
				secrets = append(secrets, row.Variable)
			}
		}
	}
	command.Long += "Secrets have no flags. Type them when asked, or set " + strings.Join(secrets, " and ") +
		", or their _FILE forms."
	flags.BoolVar(&asked.Register, "register", false, "create the agent on the hub")
	flags.StringVar(&asked.Description, "description", "", "what the agent does, for --register")
	flags.BoolVar(&asked.CopyPersona, "copy-persona", false, "copy your agent's SOUL.md and IDENTITY.md to the guest")
	flags.BoolVar(&asked.Service, "service", false, "write a systemd user unit or a launchd agent")
	flags.BoolVar(&asked.OpenClawOnly, "openclaw-only", false, "set up only the guest, the MCP servers and the skill; needs no credentials")
	flags.StringVar(&asked.SkillDir, "skill-dir", "", "only write the skill, to society-ai in this `folder`; needs no OpenClaw")
	_ = command.MarkFlagDirname("skill-dir")
	return command
}

// settingFlag adds the flag of a row of the settings' table. The row checks its value.
func settingFlag(command *cobra.Command, options *config.Options, name, usage string) {
	command.Flags().Func(name, usage, func(value string) error {
		options.Flags[name] = value
		return nil
	})
}
