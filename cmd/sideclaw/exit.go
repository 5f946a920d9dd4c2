package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/cli/client"
	"github.com/sideclaw/sideclaw/internal/cli/terminal"
	"github.com/sideclaw/sideclaw/internal/fault"
)

// exitCode is how the process ends. As an error, it says that everything has been printed already.
type exitCode int

const (
	exitFailed      exitCode = 1
	exitUsage       exitCode = 2
	exitNotRunning  exitCode = 3
	exitDenied      exitCode = 4
	exitNotNow      exitCode = 5
	exitInDoubt     exitCode = 6
	exitAsked       exitCode = 7
	exitInterrupted exitCode = 130
)

// reasonInterrupted is the reason of a command that Ctrl-C ended.
const reasonInterrupted fault.Reason = "INTERRUPTED"

func (code exitCode) Error() string { return "exit code " + strconv.Itoa(int(code)) }

func exitCodeOf(failure fault.Error) exitCode {
	switch failure.Reason {
	case fault.InvalidArgument, fault.TooLarge, fault.RequestIDReused:
		return exitUsage
	case client.NotRunning, client.ConnectionLost:
		return exitNotRunning
	case fault.Unauthenticated, fault.Forbidden:
		return exitDenied
	case fault.HubUnavailable, fault.RelayUnavailable, fault.Busy, fault.DailyLimit:
		return exitNotNow
	case fault.OutcomeUnknown, fault.PostPending:
		return exitInDoubt
	case fault.Timeout, fault.ShuttingDown:
		if failure.TaskID != "" {
			return exitInDoubt
		}
		return exitNotNow
	case reasonInterrupted:
		return exitInterrupted
	}
	return exitFailed
}

// reportFailure prints an error for a person and, if asked, as REST would give it.
func reportFailure(command *cobra.Command, err error, asJSON bool) exitCode {
	if code, printed := errors.AsType[exitCode](err); printed {
		return code
	}
	failure := client.Explain(err)
	if asJSON {
		body := &pb.ErrorResponse{Error: strings.ToValidUTF8(failure.Message, "?"), Reason: string(failure.Reason)}
		if failure.TaskID != "" {
			body.Id = &failure.TaskID
		}
		printMessage(terminal.New(command.OutOrStdout()), body)
	}
	terminal.New(command.ErrOrStderr()).Say(terminal.Plain, "sideclaw: %s", failure.Message)
	return exitCodeOf(failure)
}
