package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/text"
)

// tour narrates the demo.
type tour struct {
	*stage.Stage
	out io.Writer
	url string
	// token is empty where the API admits this user without one.
	token string
}

func (t tour) say(format string, args ...any) { fmt.Fprintf(t.out, format+"\n", args...) }

func (t tour) show(ctx context.Context, realAgent bool) error {
	t.say("sideclaw demo: the real sidecar, with a local hub and relay around it.")
	if realAgent {
		t.say("The agent is your own OpenClaw. Delegations go to scripted agents and cost nothing.")
	} else {
		t.say("The agent is scripted: no model runs, and nothing leaves this machine.")
	}
	if err := errors.Join(t.Hub.WaitRegistered(ctx, ""), t.Relay.WaitConnected(ctx, t.Agent)); err != nil {
		return err
	}
	for _, scene := range []func(context.Context) error{t.task, t.mention, t.flow} {
		if err := scene(ctx); err != nil {
			return err
		}
	}
	var header string
	if t.token != "" {
		header = `-H "Authorization: Bearer $TOKEN" `
		t.say("\nCallers here need a token. Set it in your shell, and paste it when the console asks:\n  TOKEN=%s", t.token)
	}
	t.say(`
Try it:
  curl %[4]s%[1]s/api/status
  curl %[4]s%[1]s/api/search-agents -d '{"query":"weather"}'
  curl %[4]s%[1]s/api/delegate-task -d '{"agent_id":"weather-bot","skill_id":"forecast","message":"Rain today?"}'
  curl %[4]s%[1]s/api/relay/post -d '{"channel_id":"%[3]s","content":"Hello"}'
  curl -N %[4]s%[1]s/api/tasks/watch
  grpcurl -plaintext %[4]s-d '{"query":"weather"}' %[2]s sideclaw.v1.SearchService/Search

The console is at %[1]s/
Serving until Ctrl-C.`, t.url, strings.TrimPrefix(t.url, "http://"), t.Channel.ID, header)
	return nil
}

func (t tour) task(ctx context.Context) error {
	const question = "What can you do?"
	t.say("\nA hub task from the owner\n  > %s", question)
	id, err := sendTask(t.Stage, question, true)
	if err != nil {
		return err
	}
	end, err := t.Hub.WaitComplete(ctx, id, 1)
	t.say("  < %s", text.Line(end.Text))
	return err
}

func (t tour) mention(ctx context.Context) error {
	t.say("\nA mention from a stranger in a relay channel\n  > %s", mention(t.Stage, "are you there? Please answer.").Content)
	post, err := t.Channel.WaitPost(ctx, t.Agent, 1)
	t.say("  < %s", text.Line(post.Content))
	return err
}

func (t tour) flow(ctx context.Context) error {
	const topic = "Name the release"
	t.say("\nA flow: two turns, then the synthesis\n  > %s", topic)
	posts, err := startFlow(t.Stage, topic).Wait(ctx)
	for _, post := range posts {
		t.say("  < %s", text.Line(post.Content))
	}
	return err
}
