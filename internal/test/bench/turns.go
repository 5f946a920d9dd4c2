package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
)

// The payload sizes.
const (
	small  = 100
	medium = 10_000
	large  = 1_000_000
)

const (
	// marker starts a payload, so that the gateway finds it in any subject's prompt.
	marker = "Payload-"
	prose  = "The tide turns at six, so the crew will sail at five. Bring the \"long\" rope, two lamps and a chart of the bay. " +
		"If the wind backs to the south, we wait a day.\n"
)

// payload is a unique text of exactly that size.
func (in *instance) payload(size int) string {
	text := fmt.Sprint(marker, in.serial.Add(1), " ") + strings.Repeat(prose, size/len(prose)+1)
	return text[:size-1] + "."
}

// echo answers with the payload: at once if pieces is 0, else streamed in that many.
func echo(pieces int) sandbox.Script {
	return func(ctx context.Context, run *sandbox.Run) (string, error) {
		answer := run.Message[max(0, strings.LastIndex(run.Message, marker)):]
		for i := range pieces {
			run.Stream(answer[i*len(answer)/pieces : (i+1)*len(answer)/pieces])
			pause(ctx, time.Millisecond)
		}
		return answer, nil
	}
}

// inbox takes what arrives for one hub task id or one relay channel.
type inbox chan sandbox.TaskEvent

// newInbox has room for all the posts of the largest payload.
func newInbox() inbox { return make(inbox, 256) }

func (in *instance) deliver(key string, event sandbox.TaskEvent) {
	if box, ok := in.inboxes.Load(key); ok {
		select {
		case box.(inbox) <- event:
		default: // its caller has failed and left
		}
	}
}

func (in *instance) onTaskEvent(event sandbox.TaskEvent) {
	if event.Complete || event.Text != "" {
		in.deliver(event.TaskID, event)
	}
}

func (in *instance) onPost(m sandbox.Message) {
	in.deliver(m.ChannelID, sandbox.TaskEvent{Text: m.Content})
}

func (in *instance) newChannel() (*sandbox.Channel, inbox) {
	channel := in.Relay.AddChannel("bench", in.Agent)
	posts := newInbox()
	in.inboxes.Store(channel.ID, posts)
	return channel, posts
}

// expect waits for posts that add up to a text.
func (box inbox) expect(ctx context.Context, text string) error {
	for text != "" {
		select {
		case post := <-box:
			if !strings.HasPrefix(text, post.Text) {
				return errWrong
			}
			text = text[len(post.Text):]
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// ask sends a hub task, checks its answer, and says when its first text came.
func (in *instance) ask(ctx context.Context, t sandbox.Task, box inbox, answer string) (firstText time.Time, err error) {
	t.ID = fmt.Sprint("task-", in.serial.Add(1))
	in.inboxes.Store(t.ID, box)
	defer in.inboxes.Delete(t.ID)
	if _, err := in.Hub.Send(t); err != nil {
		return firstText, err
	}
	for {
		select {
		case event := <-box:
			if firstText.IsZero() {
				firstText = event.At
			}
			switch {
			case !event.Complete:
			case event.State != "completed":
				return firstText, errors.New(event.State + ": " + event.Text)
			case event.Text != answer:
				return firstText, errWrong
			default:
				return firstText, nil
			}
		case <-ctx.Done():
			return firstText, ctx.Err()
		}
	}
}

// hubTask gives each caller a conversation: one of the owner's, or that of a guest of its own.
func hubTask(size int, owner bool) workload {
	return func(in *instance, _ door) (caller, error) {
		t, box := sandbox.Task{SessionID: fmt.Sprint("session-", in.serial.Add(1)), Owner: owner}, newInbox()
		if !owner {
			t.UserID = "user-of-" + t.SessionID
		}
		return func(ctx context.Context) error {
			t.Text = in.payload(size)
			_, err := in.ask(ctx, t, box, t.Text)
			return err
		}, nil
	}
}

func relayTurn(size int) workload {
	return func(in *instance, _ door) (caller, error) {
		channel, posts := in.newChannel()
		return func(ctx context.Context) error {
			question := in.payload(size)
			channel.Say("person", "@"+stage.AgentName+" "+question)
			return posts.expect(ctx, question)
		}, nil
	}
}
