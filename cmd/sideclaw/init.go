package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/sideclaw/sideclaw/internal/cli/setup"
	"github.com/sideclaw/sideclaw/internal/config"
)

func initCommand(options *config.Options) *cobra.Command {
	// Each of these flags stands for a variable, and is checked like it.
	settings := []struct{ flag, variable, usage string }{
		{"agent-name", "SOCIETY_AI_AGENT_NAME", "the agent's `name` on the hub"},
		{"hub-url", "SOCIETY_AI_HUB_URL", "the `URL` of a hub other than Society AI's own"},
		{"visibility", "SOCIETY_AI_VISIBILITY", "`who` may find the agent on the hub: private (the default), shared or public"},
		{"trusted-users", "SOCIETY_AI_TRUSTED_USERS", "hub user `ids` that get your own agent, separated by commas"},
		{"relay-url", "ARP_RELAY_URL", "the relay's `URL`"},
		{"relay-agent", "ARP_AGENT_ID", "the agent's `name` on the relay"},
		{"trusted-channels", "ARP_TRUSTED_CHANNELS", "relay channel `ids` that get your own agent, separated by commas"},
		{"guest-model", "SIDECLAW_GUEST_MODEL", "the `provider/model` that the guest runs, on OpenClaw's built-in runtime"},
		{"port", "SOCIETY_AI_API_PORT", "the API's `port` (default 19791, or the next free one)"},
	}
	asked := setup.Options{Given: map[string]string{}}
	command := &cobra.Command{
		Use:   "init",
		Short: "Set sideclaw and OpenClaw up",
		Long: "Find OpenClaw and the old plugins' settings, ask for what is missing, check each credential, and save sideclaw's file.\n" +
			"Then give OpenClaw the restricted guest agent, both MCP servers and the skill, and turn the old plugins off.\n" +
			"It shows the changes first, and can be run again at any time.\n\n" +
			"Secrets have no flags. Type them when asked, or set SOCIETY_AI_API_KEY and ARP_TOKEN, or their _FILE forms.",
		Example: "  sideclaw init\n" +
			"  SOCIETY_AI_API_KEY_FILE=hub.key sideclaw init --yes --agent-name my-agent\n" +
			"  sideclaw init --openclaw-only --yes",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			for _, setting := range settings {
				if value, _ := command.Flags().GetString(setting.flag); value != "" {
					asked.Given[setting.variable] = value
				}
			}
			asked.ConfigPath, asked.StateDir = options.ConfigPath, options.StateDir
			asked.In, asked.Out = command.InOrStdin(), command.OutOrStdout()
			err := setup.Run(command.Context(), asked)
			problems, _ := errors.AsType[config.Problems](err)
			for i, problem := range problems {
				for _, setting := range settings {
					if problem.Where == setting.variable && asked.Given[setting.variable] != "" {
						problems[i].Where = "--" + setting.flag
					}
				}
			}
			return err
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.BoolVarP(&asked.Yes, "yes", "y", false, "ask nothing, and make the changes")
	for _, setting := range settings {
		flags.String(setting.flag, "", setting.usage)
	}
	flags.BoolVar(&asked.Register, "register", false, "create the agent on the hub")
	flags.StringVar(&asked.Description, "description", "", "what the agent does, for --register")
	flags.BoolVar(&asked.CopyPersona, "copy-persona", false, "copy your agent's SOUL.md and IDENTITY.md to the guest")
	flags.BoolVar(&asked.Service, "service", false, "write a systemd user unit or a launchd agent")
	flags.BoolVar(&asked.OpenClawOnly, "openclaw-only", false, "set up only the guest, the MCP servers and the skill; needs no credentials")
	flags.StringVar(&asked.SkillDir, "skill-dir", "", "only write the skill, to society-ai in this `folder`; needs no OpenClaw")
	_ = command.MarkFlagDirname("skill-dir")
	return command
}
