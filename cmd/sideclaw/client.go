package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/sideclaw/sideclaw/internal/cli/client"
	"github.com/sideclaw/sideclaw/internal/cli/terminal"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/server/apijson"
)

// callLimit is above the longest that sideclaw itself waits, which is 190 s for a delegation.
const callLimit = 4 * time.Minute

// cli is what the commands that call a running sideclaw share.
type cli struct {
	target client.Target
	asJSON bool

	conn *grpc.ClientConn
	in   io.Reader
	// out gets the result alone, and notes everything else.
	out, notes *terminal.Output
}

func clientCommands(options *config.Options) []*cobra.Command {
	c := &cli{target: client.Target{Settings: options}}
	return []*cobra.Command{c.statusCommand(), c.searchCommand(), c.delegateCommand(), c.postCommand(), c.tasksCommand()}
}

// command gives a command the shared flags, and runs it with a connection.
func (c *cli) command(command *cobra.Command, run func(ctx context.Context, args []string) error) *cobra.Command {
	flags := command.Flags()
	flags.BoolVar(&c.asJSON, "json", false, "print the REST API's JSON, for errors too")
	flags.StringVar(&c.target.URL, "url", "", "the API's address, for the demo or a remote sideclaw (or SIDECLAW_URL)")
	flags.StringVar(&c.target.CertFile, "cert-file", "", "trust exactly this TLS certificate")
	_ = command.MarkFlagFilename("cert-file")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		given := slices.Clone(args)
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) { given = append(given, flag.Value.String()) })
		if !utf8.ValidString(strings.Join(given, " ")) {
			return fault.New(fault.InvalidArgument, "an argument is not UTF-8 text; check the terminal's encoding")
		}
		ctx := command.Context()
		c.in, c.out, c.notes = command.InOrStdin(), terminal.New(command.OutOrStdout()), terminal.New(command.ErrOrStderr())
		if c.conn, err = client.Connect(ctx, c.target); err == nil {
			defer c.conn.Close()
			err = run(ctx, args)
		}
		if err != nil && ctx.Err() != nil && fault.ReasonOf(err) != reasonInterrupted {
			return exitInterrupted
		}
		return cmp.Or(c.out.Err(), err)
	}
	return command
}

// callAPI makes one call, with a progress line if it takes long.
func callAPI[Request, Response any](ctx context.Context, c *cli, waitingFor string,
	method func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request,
) (Response, error) {
	defer c.notes.Progress("Waiting for " + waitingFor)()
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	return method(ctx, request)
}

// show prints a response as JSON or, by calling printText, as text.
func (c *cli) show(response proto.Message, printText func()) {
	if c.asJSON {
		printMessage(c.out, response)
	} else {
		printText()
	}
}

func messageJSON(message proto.Message) string {
	data, _ := apijson.Marshal(message) // only invalid UTF-8 fails, which gRPC does not carry
	return string(data)
}

func printMessage(out *terminal.Output, message proto.Message) {
	out.Print(messageJSON(message) + "\n")
}

// text returns the one argument left or, if that is "-" or missing, standard input.
func (c *cli) text(ctx context.Context, args []string) (string, error) {
	if len(args) > 0 && args[0] != "-" {
		return args[0], nil
	}
	if file, ok := c.in.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		c.notes.Say(terminal.Dim, "Type the text, and end it with Ctrl-D on a line of its own (Ctrl-Z and Enter on Windows).")
	}
	var text string
	done := make(chan error, 1)
	go func() { // a read cannot be interrupted
		var err error
		text, err = client.ReadText(c.in)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-done:
		if err != nil {
			return "", fault.New(fault.InvalidArgument, "standard input %v", err)
		}
		return text, nil
	}
}

// suggest returns a command that reaches the same sideclaw as this one.
func (c *cli) suggest(words ...string) string {
	flags := []string{"--url", c.target.URL, "--cert-file", c.target.CertFile, "--state-dir", c.target.Settings.StateDir, "--config", c.target.Settings.ConfigPath}
	for flag := range slices.Chunk(flags, 2) {
		if flag[1] != "" {
			words = append(words, flag...)
		}
	}
	for i, word := range words {
		// A word may be the hub's, and the line may be pasted into a shell.
		if strings.Trim(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:") != "" {
			words[i] = "'" + strings.ReplaceAll(terminal.Line(word), "'", `'\''`) + "'"
		}
	}
	return "sideclaw " + strings.Join(words, " ")
}

// choiceFlag adds a flag that takes any of a few words, and completes them.
func choiceFlag[T ~string](command *cobra.Command, into *[]string, name, usage string, choices []T) {
	var words []string
	for _, choice := range choices {
		words = append(words, string(choice))
	}
	command.Flags().StringSliceVar(into, name, *into, usage+": "+strings.Join(words, ", "))
	_ = command.RegisterFlagCompletionFunc(name, func(_ *cobra.Command, _ []string, typed string) (offers []string, _ cobra.ShellCompDirective) {
		for _, word := range words {
			offers = append(offers, typed[:strings.LastIndex(typed, ",")+1]+word)
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	})
}

// briefDuration keeps the two largest units.
func briefDuration(d time.Duration) string {
	switch {
	case d < time.Second:
		return strconv.FormatInt(max(0, d.Milliseconds()), 10) + "ms"
	case d < time.Hour:
		return d.Truncate(time.Second).String()
	case d < 24*time.Hour:
		return fmt.Sprintf("%dh%dm", int(d.Hours()), int(d.Minutes())%60)
	}
	return fmt.Sprintf("%dd%dh", int(d.Hours())/24, int(d.Hours())%24)
}
