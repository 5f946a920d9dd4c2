package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/cli/client"
	"github.com/sideclaw/sideclaw/internal/cli/terminal"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
)

const requestIDUsage = "makes a retry safe: a repeat gives the first result and sends nothing (default random)"

func (c *cli) delegateCommand() *cobra.Command {
	request, noWait := &pb.DelegateRequest{}, false
	command := c.command(&cobra.Command{
		Use:   "delegate <agent> <skill> [message|-]",
		Short: "Hand work to an agent on the hub, and print its answer",
		Long: "Hand work to an agent on the hub, and print its answer. This can cost money, and takes up to 190 s.\n" +
			"With no message, or with -, it reads standard input. Ctrl-C only stops the waiting:\n" +
			"`sideclaw tasks watch <id>` prints the answer later.",
		Example: "  sideclaw delegate weather-bot forecast \"Rain in Oslo today?\"\n  sideclaw delegate translator translate < letter.txt > lettre.txt",
		Args:    cobra.RangeArgs(2, 3),
	}, func(ctx context.Context, args []string) (err error) {
		request.AgentId, request.SkillId, request.RequestId = args[0], args[1], cmp.Or(request.RequestId, rand.Text())
		if request.Message, err = c.text(ctx, args[2:]); err != nil {
			return err
		}
		response, err := c.delegate(ctx, request, !noWait)
		if err != nil {
			return err
		}
		c.show(response, func() {
			if noWait {
				c.out.Say(terminal.Plain, "%s", response.Id)
			} else {
				c.printAnswer(response.Response)
			}
		})
		if task.State(response.Status) == task.InputRequired {
			c.suggestFollowUp(request.AgentId, request.SkillId, response.TaskId)
		}
		return c.outcome(response.Status, response.Error)
	})
	flags := command.Flags()
	flags.StringVar(&request.TaskId, "task-id", "", "the hub's task id from an earlier answer, to continue that conversation")
	flags.StringVar(&request.SessionId, "session-id", "", "continue a conversation by session, for agents that expect that")
	flags.StringVar(&request.RequestId, "request-id", "", requestIDUsage)
	flags.BoolVar(&noWait, "no-wait", false, "print the task's id and return at once")
	return command
}

// delegate first has the delegation recorded, to learn its id. The second call
// has the same request id, so it only waits.
func (c *cli) delegate(ctx context.Context, request *pb.DelegateRequest, wait bool) (*pb.DelegateResponse, error) {
	send := pb.NewDelegateServiceClient(c.conn).Delegate
	request.ReturnImmediately = true
	response, err := callAPI(ctx, c, "sideclaw", send, request)
	if err != nil || !wait {
		return response, c.inDoubt(ctx, err, request.RequestId, "")
	}
	id := response.Id
	request.ReturnImmediately = false
	response, err = callAPI(ctx, c, request.AgentId+" (task "+id+")", send, request)
	return response, c.inDoubt(ctx, err, request.RequestId, id)
}

// inDoubt describes a call that broke off, so that nobody pays or posts twice. id is empty if no task is known yet.
func (c *cli) inDoubt(ctx context.Context, err error, requestID, id string) error {
	if err == nil {
		return nil
	}
	failure := client.Explain(err)
	switch {
	case ctx.Err() != nil:
		failure.Reason, failure.Message = reasonInterrupted, "interrupted"
	case failure.TaskID == "" && (id != "" || failure.Reason == client.ConnectionLost || failure.Reason == fault.Timeout):
		failure.Reason = fault.OutcomeUnknown
	case exitCodeOf(failure) != exitInDoubt:
		return err
	}
	if failure.TaskID = cmp.Or(failure.TaskID, id); failure.TaskID != "" {
		failure.Message += fmt.Sprintf(".\nIt is recorded as task %s. Get its result with: %s", failure.TaskID, c.suggest("tasks", "watch", failure.TaskID))
	} else {
		failure.Message += "; this may have been sent.\nTo be sure that it is sent just once, run the same command with: --request-id " + requestID
	}
	return &failure
}

func (c *cli) suggestFollowUp(agent, skill, hubTaskID string) {
	c.notes.Say(terminal.Yellow, "The agent needs more. Answer it with: %s", c.suggest("delegate", agent, skill, "--task-id", hubTaskID))
}

func (c *cli) printAnswer(answer string) {
	if answer != "" {
		c.out.Print(strings.TrimSuffix(answer, "\n") + "\n")
	}
}

// outcome turns a task's state into an exit code, and says why if it went wrong.
func (c *cli) outcome(state, why string) error {
	code := exitFailed
	switch task.State(state) {
	case task.Completed, task.Queued, task.Working:
		return nil
	case task.InputRequired:
		return exitAsked
	case task.Unknown:
		code = exitInDoubt
	}
	c.notes.Say(terminal.Plain, "sideclaw: %s: %s", terminal.Line(state), terminal.Line(cmp.Or(why, "no reason was given")))
	return code
}

func (c *cli) postCommand() *cobra.Command {
	request := &pb.RelayPostRequest{}
	command := c.command(&cobra.Command{
		Use:   "post <channel> [text|-]",
		Short: "Post to a relay channel, and print the message's id",
		Long: "Post to a relay channel, named by its UUID, and print the message's id. With no text, or with -,\n" +
			"it reads standard input. If the relay has not taken the post within 15 s, it exits 6, and sideclaw\n" +
			"goes on trying.",
		Example: "  git log -5 --oneline | sideclaw post \"$CHANNEL\"",
		Args:    cobra.RangeArgs(1, 2),
	}, func(ctx context.Context, args []string) (err error) {
		request.ChannelId, request.RequestId = args[0], cmp.Or(request.RequestId, rand.Text())
		if request.Content, err = c.text(ctx, args[1:]); err != nil {
			return err
		}
		response, err := callAPI(ctx, c, "the relay", pb.NewRelayPostServiceClient(c.conn).RelayPost, request)
		if err != nil {
			return c.inDoubt(ctx, err, request.RequestId, "")
		}
		c.show(response, func() { c.out.Say(terminal.Plain, "%s", terminal.Line(response.MessageId)) })
		return nil
	})
	flags := command.Flags()
	flags.StringVar(&request.Account, "account", "", "the relay account, when more than one fits")
	flags.StringVar(&request.FlowId, "flow", "", "a flow's UUID, to take the agent's turn in it")
	flags.BoolVar(&request.IsSynthesis, "synthesis", false, "post the flow's synthesis; needs --flow")
	flags.StringVar(&request.RequestId, "request-id", "", requestIDUsage)
	return command
}
