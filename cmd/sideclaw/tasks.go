package main

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/cli/client"
	"github.com/sideclaw/sideclaw/internal/cli/terminal"
	"github.com/sideclaw/sideclaw/internal/task"
)

// completionWait keeps the Tab key from hanging.
const completionWait = 2 * time.Second

func (c *cli) tasks() pb.TaskServiceClient { return pb.NewTaskServiceClient(c.conn) }

func (c *cli) tasksCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "tasks",
		Short: "List, read, cancel and watch tasks",
		Long:  "A task is a message for the agent from either network, a delegation, or a post.",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(c.listCommand(), c.getCommand(), c.cancelCommand(), c.watchCommand())
	return command
}

func (c *cli) listCommand() *cobra.Command {
	request := &pb.ListTasksRequest{}
	command := c.command(&cobra.Command{
		Use:     "list",
		Short:   "List tasks, newest first",
		Example: "  sideclaw tasks list --state failed,unknown",
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, _ []string) error {
		page, err := callAPI(ctx, c, "sideclaw", c.tasks().ListTasks, request)
		if err != nil {
			return err
		}
		c.show(page, func() {
			if len(page.Tasks) == 0 {
				c.notes.Say(terminal.Plain, "No tasks.")
				return
			}
			rows := []terminal.Row{terminal.Header("ID", "AGE", "KIND", "STATE", "TRUST", "PEER", "TEXT")}
			for _, t := range page.Tasks {
				rows = append(rows, taskRow(t, briefDuration(max(time.Second, time.Since(t.CreateTime.AsTime())))))
			}
			c.out.Table(rows...)
			if page.NextPageToken != "" {
				c.notes.Say(terminal.Dim, "For older tasks, add: --page-token %s", page.NextPageToken)
			}
		})
		return nil
	})
	choiceFlag(command, &request.Kind, "kind", "only these kinds", task.Kinds)
	choiceFlag(command, &request.State, "state", "only these states", task.States)
	command.Flags().Int32Var(&request.PageSize, "limit", 20, "how many tasks to list, up to 500")
	command.Flags().StringVar(&request.PageToken, "page-token", "", "go on where an earlier list ended")
	return command
}

// taskProgress is a task's state or, if its answer has not arrived, what became of that.
func taskProgress(t *pb.Task) string {
	if task.State(t.State) != task.Completed {
		return t.State
	}
	switch task.Delivery(t.Delivery) {
	case task.Pending:
		return "undelivered"
	case task.Unconfirmed, task.Dropped:
		return t.Delivery
	}
	return t.State
}

func taskRow(t *pb.Task, when string) terminal.Row {
	return terminal.Row{
		{Text: t.Id, Style: terminal.Bold}, {Text: when, Style: terminal.Dim}, {Text: t.Kind}, stateCell(taskProgress(t)),
		{Text: cmp.Or(t.Trust, "-")}, {Text: cmp.Or(t.Peer, "-"), Limit: 16}, {Text: t.Text},
	}
}

func (c *cli) getCommand() *cobra.Command {
	return c.command(&cobra.Command{
		Use:               "get <id>",
		Short:             "Show a task with its whole message and answer",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.completeTaskID(false),
	}, func(ctx context.Context, args []string) error {
		response, err := callAPI(ctx, c, "sideclaw", c.tasks().GetTask, &pb.GetTaskRequest{Id: args[0]})
		if err == nil {
			c.show(response, func() { c.printTask(response.Task) })
		}
		return err
	})
}

func (c *cli) printTask(t *pb.Task) {
	var rows []terminal.Row
	fact := func(name string, value terminal.Cell) {
		if value.Text != "" {
			rows = append(rows, terminal.Row{{Text: name, Style: terminal.Dim}, value})
		}
	}
	word := func(name, value string) { fact(name, terminal.Cell{Text: value}) }
	word("Task", t.Id)
	word("Kind", t.Kind)
	fact("State", stateCell(t.State))
	word("Reason", t.Reason)
	fact("Delivery", stateCell(t.Delivery))
	if t.Repeats > 0 {
		word("Repeats", strconv.Itoa(int(t.Repeats)))
	}
	word("Network", t.Network)
	word("Peer", t.Peer)
	word("Trust", t.Trust)
	word("Remote id", t.RemoteId)
	word("Accepted", t.CreateTime.AsTime().Local().Format(time.DateTime+" MST"))
	if t.StartTime != nil {
		word("Waited", briefDuration(t.StartTime.AsTime().Sub(t.CreateTime.AsTime())))
		if t.EndTime != nil {
			word("Ran", briefDuration(t.EndTime.AsTime().Sub(t.StartTime.AsTime())))
		}
	}
	c.out.Table(rows...)
	for _, part := range [][2]string{{"Message", t.Text}, {"Answer", t.Answer}, {"Error", t.Error}} {
		if part[1] != "" {
			c.out.Say(terminal.Bold, "\n%s", part[0])
			c.out.Quote(part[1])
		}
	}
}

func (c *cli) cancelCommand() *cobra.Command {
	return c.command(&cobra.Command{
		Use:   "cancel <id>",
		Short: "Cancel a task",
		Long: "Abort a turn, stop waiting for a delegation, or withdraw an answer that has not been delivered.\n" +
			"A task that is over stays as it is. An agent that was delegated to may still do and bill the work.",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.completeTaskID(true),
	}, func(ctx context.Context, args []string) error {
		response, err := callAPI(ctx, c, "the task to end", c.tasks().CancelTask, &pb.CancelTaskRequest{Id: args[0]})
		if err == nil {
			c.show(response, func() {
				c.out.Say(terminal.Plain, "Task %s is %s.", response.Task.GetId(), taskProgress(response.Task))
			})
		}
		return err
	})
}

// completeTaskID offers the newest tasks, or just those that are not over.
func (c *cli) completeTaskID(onlyOpen bool) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, _ string) (offers []string, directive cobra.ShellCompDirective) {
		directive = cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
		if len(args) > 0 {
			return nil, directive
		}
		ctx, cancel := context.WithTimeout(command.Context(), completionWait)
		defer cancel()
		conn, err := client.Connect(ctx, c.target)
		if err != nil {
			return nil, directive
		}
		defer conn.Close()
		page, _ := pb.NewTaskServiceClient(conn).ListTasks(ctx, &pb.ListTasksRequest{})
		for _, t := range page.GetTasks() {
			// No sender's words go to the shell.
			if id, ok := task.ParseID(t.Id); ok && (!onlyOpen || !taskIsOver(t)) {
				offers = append(offers, cobra.CompletionWithDesc(id.String(), terminal.Line(t.Kind+", "+taskProgress(t))))
			}
		}
		return offers, directive
	}
}

func taskIsOver(t *pb.Task) bool {
	return task.Task{Outcome: task.Outcome{State: task.State(t.State)}, Delivery: task.Delivery(t.Delivery)}.IsOver()
}
