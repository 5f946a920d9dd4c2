package main

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/cli/terminal"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
)

func (c *cli) watchCommand() *cobra.Command {
	return c.command(&cobra.Command{
		Use:   "watch [id]",
		Short: "Follow all tasks, or wait for one task's answer",
		Long: "With no id, print a line for each change of any task, until Ctrl-C. With an id, print that task's\n" +
			"answer (on a terminal, as it is written) and exit by its outcome, as delegate does.\n" +
			"With --json, print a line of the form {\"result\":…} for each event.",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: c.completeTaskID(false),
	}, func(ctx context.Context, args []string) error {
		if len(args) == 0 {
			return c.watchAll(ctx)
		}
		return c.watchOne(ctx, args[0])
	})
}

// watch calls each for every event, after printing it if JSON was asked for.
func (c *cli) watch(ctx context.Context, id string, each func(*pb.WatchTasksResponse)) error {
	stream, err := c.tasks().WatchTasks(ctx, &pb.WatchTasksRequest{Id: id})
	for err == nil && c.out.Err() == nil {
		var event *pb.WatchTasksResponse
		if event, err = stream.Recv(); err == nil {
			if c.asJSON {
				c.out.Print(`{"result":` + messageJSON(event) + "}\n")
			}
			each(event)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (c *cli) watchAll(ctx context.Context) error {
	shown := map[string]string{}
	return c.watch(ctx, "", func(event *pb.WatchTasksResponse) {
		switch t := event.Task; {
		case c.asJSON:
		case event.Id == "":
			c.notes.Say(terminal.Dim, "Watching; Ctrl-C stops.")
		case t != nil:
			if progress := taskProgress(t); shown[t.Id] != progress {
				shown[t.Id] = progress
				row := taskRow(t, time.Now().Format(time.TimeOnly))
				for i, width := range []int{4, 8, 10, 14, 7, 16} {
					row[i].Width = width
				}
				c.out.Table(row)
			}
			if taskIsOver(t) {
				delete(shown, t.Id)
			}
		}
	})
}

func (c *cli) watchOne(ctx context.Context, id string) error {
	if id == "" {
		return fault.New(fault.InvalidArgument, "the id is empty") // the API would watch all tasks
	}
	stopProgress := func() {}
	if !c.asJSON {
		stopProgress = c.notes.Progress("Waiting for task " + id)
	}
	// A pipe gets only the final answer, since the agent may take back what it has written.
	live := c.out.IsTerminal() && !c.asJSON
	var shown strings.Builder
	stream := func(more string) {
		if live && more != "" {
			stopProgress()
			shown.WriteString(more)
			c.out.Print(strings.ReplaceAll(more, "\r", "")) // a CRLF may come in two pieces
		}
	}
	endLine := func() {
		if shown.Len() > 0 && !strings.HasSuffix(shown.String(), "\n") {
			c.out.Print("\n")
		}
	}
	last := &pb.Task{}
	err := c.watch(ctx, id, func(event *pb.WatchTasksResponse) {
		if event.Task == nil {
			stream(event.Delta)
			return
		}
		last = event.Task
		more, continues := strings.CutPrefix(last.Answer, shown.String())
		if !continues {
			endLine()
			shown.Reset()
		}
		stream(more)
	})
	stopProgress()
	endLine()
	if err != nil {
		return err
	}
	if !live && !c.asJSON {
		c.printAnswer(last.Answer)
	}
	if task.Kind(last.Kind) == task.Delegation && task.State(last.State) == task.InputRequired {
		c.suggestFollowUp(last.Peer, "SKILL", last.RemoteId)
	}
	if task.Delivery(last.Delivery) == task.Unconfirmed {
		c.notes.Say(terminal.Plain, "sideclaw: it was sent, but may not have arrived")
		return exitInDoubt
	}
	return c.outcome(taskProgress(last), last.Error)
}
