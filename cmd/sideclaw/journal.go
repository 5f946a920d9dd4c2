package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/cli/client"
	"github.com/sideclaw/sideclaw/internal/cli/terminal"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

// maxListedIDs is how many tasks a line of a repair's report names. --json has them all.
const maxListedIDs = 50

// journalCLI is what the journal commands share. Unlike the other commands, they work without a running sideclaw.
type journalCLI struct {
	target client.Target
	asJSON bool
}

func journalCommand(options *config.Options) *cobra.Command {
	c := &journalCLI{target: client.Target{Settings: options}}
	command := &cobra.Command{
		Use:   "journal",
		Short: "Check, repair and back up the journal",
		Long:  "The journal is journal.db in the state folder. It holds tasks, undelivered answers and relay cursors.",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	backup := c.command(c.backup, &cobra.Command{
		Use:     "backup <file>",
		Short:   "Copy the journal, whether or not sideclaw is running",
		Long:    "Copy the journal to a new file that only you can read, and check the copy. It needs the scope admin.",
		Example: "  sideclaw journal backup journal-monday.db",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
	})
	backup.Flags().StringVar(&c.target.URL, "url", "", "the API's address, for a remote sideclaw (or SIDECLAW_URL)")
	backup.Flags().StringVar(&c.target.CertFile, "cert-file", "", "trust exactly this TLS certificate")
	command.AddCommand(c.command(c.check, &cobra.Command{
		Use:   "check [file]",
		Short: "Look for damage in the journal, or in a backup",
		Long:  "Read the whole journal, and change nothing. While sideclaw is running, a temporary backup is checked.",
		Args:  cobra.MaximumNArgs(1), ValidArgsFunction: backup.ValidArgsFunction,
	}), c.command(c.repair, &cobra.Command{
		Use:   "repair",
		Short: "Replace a damaged journal with what can be read of it",
		Long:  "Stop sideclaw first. The damaged file is kept beside the new one, and what was lost is listed.",
		Args:  cobra.NoArgs,
	}), backup)
	return command
}

// command runs a function that returns its result twice: for --json, and in words.
func (c *journalCLI) command(run func(context.Context, []string) (any, string, error), command *cobra.Command) *cobra.Command {
	command.Flags().BoolVar(&c.asJSON, "json", false, "print JSON, for errors too")
	command.RunE = func(command *cobra.Command, args []string) error {
		result, words, err := run(command.Context(), args)
		switch {
		case err != nil && command.Context().Err() != nil:
			return exitInterrupted
		case errors.Is(err, journal.ErrDamaged), errors.Is(err, journal.ErrNewer):
			return fault.New(fault.JournalFailed, "%v", err)
		case err != nil:
			return err
		case c.asJSON:
			return json.NewEncoder(command.OutOrStdout()).Encode(result)
		}
		out := terminal.New(command.OutOrStdout())
		out.Say(terminal.Plain, "%s", words)
		return out.Err()
	}
	return command
}

// stateDir returns the state folder, if it has a journal.
func (c *journalCLI) stateDir() (string, error) {
	dir, err := config.StateDir(*c.target.Settings)
	if err != nil {
		return "", err
	}
	return dir, mustExist(filepath.Join(dir, journal.FileName))
}

func mustExist(path string) error {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return fault.New(fault.NotFound, "there is no journal at %s", path)
	}
	return nil
}

func describeJournal(summary journal.Summary) string {
	return fmt.Sprintf("tasks: %d, size: %.1f MiB, format: %d", summary.Tasks, float64(summary.Bytes)/(1<<20), summary.Format)
}

func (c *journalCLI) check(ctx context.Context, args []string) (any, string, error) {
	if len(args) > 0 {
		if err := mustExist(args[0]); err != nil {
			return nil, "", err
		}
		summary, err := journal.Check(args[0])
		if errors.Is(err, journal.ErrDamaged) {
			err = fmt.Errorf("%w on a state folder that has this file as its %s", err, journal.FileName)
		}
		return summary, "The file is whole (" + describeJournal(summary) + ").", err
	}
	dir, err := c.stateDir()
	if err != nil {
		return nil, "", err
	}
	summary, err := journal.Check(filepath.Join(dir, journal.FileName))
	if errors.Is(err, journal.ErrInUse) {
		c.target.Settings.StateDir = dir // so that SIDECLAW_URL does not lead to another sideclaw
		summary, err = c.copyAndCheck(ctx, dir, func(string) error { return nil })
	}
	return summary, "The journal is whole (" + describeJournal(summary) + ").", err
}

func (c *journalCLI) backup(ctx context.Context, args []string) (any, string, error) {
	path := args[0]
	if path == "-" {
		return nil, "", fault.New(fault.InvalidArgument, "a backup is checked before it is kept, so it needs a file's name")
	}
	if _, err := os.Lstat(path); err == nil {
		return nil, "", fault.New(fault.InvalidArgument, "%s exists already, and a backup replaces nothing", path)
	}
	summary, err := c.copyAndCheck(ctx, filepath.Dir(path), func(copied string) error { return os.Rename(copied, path) })
	return summary, "Saved " + path + " (" + describeJournal(summary) + ").", err
}

// copyAndCheck copies the journal to a temporary file in dir and, if that is whole, hands it to keep.
func (c *journalCLI) copyAndCheck(ctx context.Context, dir string, keep func(path string) error) (journal.Summary, error) {
	copied, err := os.CreateTemp(dir, ".journal-copy-*")
	if err != nil {
		return journal.Summary{}, fault.New(fault.InvalidArgument, "cannot write in %s: %v", dir, errors.Unwrap(err))
	}
	defer os.Remove(copied.Name())
	err = c.copyTo(ctx, copied)
	if closeErr := errors.Join(copied.Sync(), copied.Close()); err == nil {
		err = closeErr
	}
	if err != nil {
		return journal.Summary{}, err
	}
	summary, err := journal.Check(copied.Name())
	if err != nil {
		return summary, fault.New(fault.JournalFailed, "%s", strings.TrimPrefix(err.Error(), copied.Name()+": "))
	}
	return summary, keep(copied.Name())
}

// copyTo asks the running sideclaw for a copy or, if the state folder has none, reads the file.
func (c *journalCLI) copyTo(ctx context.Context, w io.Writer) error {
	conn, err := client.Connect(ctx, c.target)
	if fault.ReasonOf(err) == client.NotRunning && c.target.GivenURL() == "" {
		dir, err := c.stateDir()
		if err != nil {
			return err
		}
		return journal.CopyStopped(dir, w)
	} else if err != nil {
		return err
	}
	defer conn.Close()
	stream, err := pb.NewJournalServiceClient(conn).BackupJournal(ctx, &pb.BackupJournalRequest{})
	for err == nil {
		var chunk *pb.BackupJournalResponse
		chunk, err = stream.Recv()
		if err == nil {
			_, err = w.Write(chunk.Data)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (c *journalCLI) repair(context.Context, []string) (any, string, error) {
	dir, err := c.stateDir()
	if err != nil {
		return nil, "", err
	}
	result, err := journal.Repair(dir)
	switch {
	case errors.Is(err, journal.ErrInUse):
		return nil, "", fault.New(fault.Busy, "a sideclaw is using %s; stop it, then repair the journal", dir)
	case err != nil:
		return nil, "", fmt.Errorf("nothing was changed: %w", err)
	case result.Damage == "":
		return result, "The journal is whole, so nothing was changed.", nil
	}
	lines := []string{"Found: " + result.Damage + ".", fmt.Sprintf("Tasks kept: %d.", result.Kept)}
	list := func(what string, ids []task.ID) {
		if len(ids) > 0 {
			shown := strings.Trim(fmt.Sprint(ids[:min(len(ids), maxListedIDs)]), "[]")
			lines = append(lines, fmt.Sprintf("%s (%d): %s", what, len(ids), shown))
		}
	}
	list("Tasks lost", result.LostTasks)
	list("Tasks of which only the start of a text is left", result.LostTexts)
	list("Of those, unfinished tasks that were ended", result.EndedTasks)
	if result.MayLackMore {
		lines = append(lines, "More may be lost without a trace: tasks, request ids, today's counts and cursors.",
			"So that none is answered twice, mentions from before the next start will not be answered.")
	}
	lines = append(lines, fmt.Sprintf("The next task will be number %s.", result.NextID),
		"The damaged file is kept as "+result.Original+".")
	return result, strings.Join(lines, "\n"), nil
}
