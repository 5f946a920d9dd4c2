package main

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sideclaw/sideclaw/internal/cli/terminal"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/server/access"
)

// maxTokenLifetime bounds the harm of a lost token, which only a new secret revokes.
const maxTokenLifetime = 365 * 24 * time.Hour

var errNoKey = errors.New("there is no key to sign with; give this command and `sideclaw serve` the same " +
	"SIDECLAW_API_SECRET or, for a caller on this machine, start `sideclaw serve` first")

func tokenCommand(options *config.Options) *cobra.Command {
	names := []string{string(access.Read)}
	var subject string
	var lifetime time.Duration
	command := &cobra.Command{
		Use:   "token",
		Short: "Make a token for another machine, another OS user or the console",
		Long: "Print a bearer token, signed with SIDECLAW_API_SECRET. By default it can only read, for an hour.\n" +
			"The read scope covers status, metrics, and the text of every task and channel; post covers every\n" +
			"write to a channel; delegate can spend money; admin can back up the journal.\n" +
			"Changing the secret revokes its tokens.\n" +
			"With no secret set, it signs with the state folder's local-key, and the token works on this machine only.",
		Example: "  sideclaw token --scope search,delegate --ttl 720h --subject reports > token.txt",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if lifetime < time.Second || lifetime > maxTokenLifetime {
				return fault.New(fault.InvalidArgument, "--ttl must be from 1s to %.0fh", maxTokenLifetime.Hours())
			}
			settings, problems := config.Load(*options)
			key, where := settings.API.Secret, ""
			if !key.IsSet() {
				if !access.HasLocalKey(settings.StateDir) {
					return errors.Join(errNoKey, problems)
				}
				key, where = access.LocalKey(settings.StateDir), ", from this machine only"
			}
			var scopes []access.Scope
			for _, name := range names {
				scopes = append(scopes, access.Scope(strings.TrimSpace(name)))
			}
			token, err := access.Issue(key, subject, scopes, lifetime)
			if err != nil {
				return fault.New(fault.InvalidArgument, "%v", err)
			}
			out := terminal.New(command.OutOrStdout())
			out.Print(token + "\n")
			if notes := terminal.New(command.ErrOrStderr()); notes.IsTerminal() {
				until := time.Now().Add(lifetime).Format(time.DateTime + " MST")
				notes.Say(terminal.Dim, "It may %s until %s%s.", strings.Join(names, ", "), until, where)
			}
			return out.Err()
		},
	}
	choiceFlag(command, &names, "scope", "what it allows", access.Scopes)
	command.Flags().DurationVar(&lifetime, "ttl", time.Hour, "how long it lasts, such as 15m or 720h; a year at most")
	command.Flags().StringVar(&subject, "subject", "client", "whom it is for; a label inside the token")
	return command
}
