package openclaw_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

const notSent = "[Not sent, because only text can be sent here: "

// installation is a gateway with MCP servers, under test as it is after some use.
type installation struct {
	subject
	*planner
	// env is what a sideclaw needs beyond the gateway's address.
	env map[string]string
	// restart kills the gateway and starts it again.
	restart func(t *testing.T)
	// makeBusy has the gateway refuse the next run and history request of a sideclaw that is yet to start, and returns how often it has.
	makeBusy func(r *rig.Rig) (refusals func() int)
	// setWindow sets the size of the model's context, in tokens. No compaction works with a scripted model.
	setWindow func(t *testing.T, tokens int)
	// askForApproval makes exec need one, and approve follows status's remedy.
	askForApproval, approve func(t *testing.T)
}

func TestInUseOnTheSandbox(t *testing.T) {
	model := newPlanner()
	var asks atomic.Bool
	gateway := rig.Must(sandbox.StartGateway(sandbox.GatewayOptions{Script: model.onSandbox(asks.Load)}))(t)
	defer gateway.Close()
	runInUse(t, installation{
		subject: subject{url: gateway.URL(), token: gateway.Token()}, planner: model,
		restart: func(*testing.T) { gateway.Restart() },
		makeBusy: func(*rig.Rig) func() int {
			busy := map[string]int{"agent": 1, "chat.history": 1}
			gateway.Configure(func(o *sandbox.GatewayOptions) { o.Busy = busy })
			return func() (refusals int) {
				gateway.Configure(func(*sandbox.GatewayOptions) { refusals = 2 - busy["agent"] - busy["chat.history"] })
				return refusals
			}
		},
		setWindow: func(_ *testing.T, tokens int) {
			gateway.Configure(func(o *sandbox.GatewayOptions) { o.ContextBytes = 3 * tokens })
		},
		askForApproval: func(*testing.T) { asks.Store(true) }, approve: func(*testing.T) { asks.Store(false) },
	})
}

// runInUse is what sideclaw relies on in turns of several steps, and on a gateway that is no longer new.
func runInUse(t *testing.T, g installation) {
	t.Run("answers", g.testAnswers)
	t.Run("sub-agents", g.testSubAgents)
	t.Run("sessions", g.testSessions)
	t.Run("rejections", g.testRejections)
	t.Run("many conversations", g.testManyConversations)
	// These come last, since the real gateway disables a key that has no credit.
	t.Run("status", g.testStatus)
}

// sideclaw is a rig on the gateway, whose channel is trusted so that it has the owner's tools.
func (g installation) sideclaw(t *testing.T) *rig.Rig {
	r := rig.New(t, stage.Options{})
	r.Env["OPENCLAW_GATEWAY_URL"], r.Env["OPENCLAW_GATEWAY_TOKEN"] = g.url, g.token
	r.Env["ARP_TRUSTED_CHANNELS"] = r.Channel.ID
	maps.Copy(r.Env, g.env)
	return r
}

func mention(r *rig.Rig, text string) { r.Channel.Say("pat", "@"+stage.AgentName+" "+text) }

func streamed(r *rig.Rig, id string) (text string) {
	for _, event := range r.Hub.Events(id).All() {
		if !event.Complete {
			text += event.Text
		}
	}
	return text
}

func wantAnswer(t *testing.T, end sandbox.TaskEvent, want string) {
	t.Helper()
	if end.State != "completed" || end.Text != want {
		t.Errorf("%s with %.300q, want %.300q", end.State, end.Text, want)
	}
}

func hasProblem(r *rig.Rig, code string) bool {
	return slices.ContainsFunc(r.Status().GetProblems(), func(p *pb.Problem) bool { return p.Code == code })
}

func (g installation) testAnswers(t *testing.T) {
	const answer = "The answer is 42, and I will note that down."
	long := strings.Repeat("größe 🦀 ", 3000) + "end"
	silent := step{say: "NO_REPLY", repeat: true}
	r := g.sideclaw(t).Start().WaitConnected()
	posts := 0
	for _, c := range []struct {
		name  string
		steps []step
		// hub is the whole answer, and channel what is posted if that differs.
		hub, channel string
	}{
		{"text before a tool call", []step{{say: answer, tool: "read"}, {say: "Saved."}}, answer + "\n\nSaved.", ""},
		{"narration", []step{{say: "Let me look.", tool: "read"}, {say: "It is 42."}}, "Let me look.\n\nIt is 42.", "It is 42."},
		{"a long text before a tool call", []step{{say: long, tool: "read"}, {say: "Saved."}}, long + "\n\nSaved.", "skip"},
		{"silence after a tool call", []step{{tool: "read"}, silent}, "(The agent had nothing to say.)", "nothing"},
		{"silence after an answer", []step{{say: answer, tool: "read"}, silent}, answer, ""},
		{"nothing after a tool that failed", []step{{say: answer, tool: "write"}, {repeat: true}}, answer, ""},
		{"NO_REPLY before text", []step{{say: "NO_REPLY\n\nHello after all."}}, "Hello after all.", ""},
		{"a file", []step{{say: "Here.\nMEDIA:/home/owner/report.pdf"}}, "Here.\n\n" + notSent + "report.pdf]", ""},
		{"a file alone", []step{{say: "MEDIA:/home/owner/a.png"}}, notSent + "a.png]", ""},
		{"a file before a tool call", []step{{say: "A chart.\nMEDIA:/home/owner/a.png", tool: "read"}, {say: "See ![it](/home/owner/b.png)"}},
			"A chart.\n\nSee it\n\n" + notSent + "a.png, b.png]", ""},
		{"text to be spoken", []step{{say: "Listen. [[tts:text]]It is 42.[[/tts:text]]"}}, "Listen.\n\nIt is 42.", ""},
		{"the output limit", []step{{say: "Half of", finish: "length"}}, "Half of\n\n[The answer was cut off at a length limit.]", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			end := r.Ask(sandbox.Task{Owner: true, Text: g.plan(c.steps...).name})
			wantAnswer(t, end, c.hub)
			if deltas := streamed(r, end.TaskID); deltas != "" && deltas != end.Text {
				t.Errorf("the deltas are %.300q", deltas)
			}
			want := c.hub
			switch c.channel {
			case "skip":
				return
			case "nothing":
				mention(r, g.plan(c.steps...).name)
				c.steps, want = []step{{say: "The next post."}}, "The next post."
			case "":
			default:
				want = c.channel
			}
			mention(r, g.plan(c.steps...).name)
			posts++
			if got := r.Post(posts).Content; got != want {
				t.Errorf("posted %q, want %q", got, want)
			}
		})
	}

	t.Run("streaming goes on after a tool call", func(t *testing.T) {
		first := step{say: "Let me:\n- look", tool: "read", until: make(chan struct{})}
		second := step{say: "It is 42.", until: make(chan struct{})}
		whole := first.say + "\n\n" + second.say
		id := r.Send(sandbox.Task{Owner: true, Text: g.plan(first, second).name})
		r.Until("the narration is streamed", func() bool { return streamed(r, id) == first.say })
		close(first.until)
		r.Until("the answer is streamed", func() bool { return streamed(r, id) == whole })
		close(second.until)
		wantAnswer(t, r.Completion(id, 1), whole)
	})

	t.Run("all of it is found again after a restart", func(t *testing.T) {
		back := make(chan struct{})
		p := g.plan(step{say: answer + "\nMEDIA:/home/owner/a.png", tool: "read"}, step{say: "Saved.", until: back})
		id := r.Send(sandbox.Task{Owner: true, Text: p.name})
		rig.Must(p.requests.Nth(r.Ctx, 2))(t)
		r.Kill()
		close(back)
		wantAnswer(t, r.Start().Completion(id, 1), answer+"\n\nSaved.\n\n"+notSent+"a.png]")
	})

	t.Run("a content filter is no silence", func(t *testing.T) {
		if end := r.Ask(sandbox.Task{Text: g.plan(step{say: "Par", finish: "content_filter", repeat: true}).name}); end.State != "failed" {
			t.Errorf("%s with %q", end.State, end.Text)
		}
	})

	t.Run("code arrives unchanged and calls no skill", func(t *testing.T) {
		const code = `mv "$f" "$dest"; echo $weather \$x \\$y $HOME`
		for _, sender := range []sandbox.Task{{Owner: true}, {UserID: "stranger"}} {
			p := g.plan(step{say: "Read."})
			sender.Text = "/weather " + p.name + "\n" + code
			wantAnswer(t, r.Ask(sender), "Read.")
			if seen := strings.Join(p.requests.All(), ""); !strings.Contains(seen, sender.Text) || strings.Contains(seen, "referenced skills") {
				t.Errorf("the model saw %s", seen)
			}
		}
	})
}

func (g installation) testSubAgents(t *testing.T) {
	const result = "The helper found 7."
	r := g.sideclaw(t).Start().WaitConnected()
	awaitParent := func(parent *plan, requests int) {
		rig.Must(parent.requests.Nth(r.Ctx, requests))(r.T)
		isRunning := func(s session) bool { return s.HasActiveRun && strings.Contains(s.Key, ":society:") }
		r.Until("the parent's run has ended", func() bool { return !slices.ContainsFunc(g.sessions(r.T, "main"), isRunning) })
	}
	// delegate sends a task whose sub-agent answers once it is released, which is after the parent's own run.
	delegate := func(rest ...step) (id string, child *plan, release func()) {
		released := make(chan struct{})
		child = g.plan(step{say: "7", until: released})
		parent := g.plan(append([]step{{tool: "spawn", task: child.name}}, rest...)...)
		id = r.Send(sandbox.Task{Owner: true, Text: parent.name})
		rig.Must(child.requests.Nth(r.Ctx, 1))(r.T)
		awaitParent(parent, 2)
		return id, child, func() { close(released) }
	}
	started, yield, report := step{say: "I have started on it."}, step{tool: "yield"}, step{say: result}

	t.Run("with and without a yield", func(t *testing.T) {
		for want, steps := range map[string][]step{result: {yield, report}, started.say + "\n\n" + result: {started, report}} {
			id, _, release := delegate(steps...)
			release()
			wantAnswer(t, r.Completion(id, 1), want)
			if deltas := streamed(r, id); deltas != want {
				t.Errorf("the deltas are %q", deltas)
			}
		}
	})

	t.Run("in a channel", func(t *testing.T) {
		mention(r, g.plan(step{tool: "spawn", task: g.plan(step{say: "7"}).name}, started, report).name)
		if got := r.Post(1).Content; got != result {
			t.Errorf("posted %q", got)
		}
	})

	t.Run("a second sub-agent after the first", func(t *testing.T) {
		id, _, release := delegate(yield, step{tool: "spawn", task: g.plan(step{say: "8"}).name}, started, report)
		release()
		wantAnswer(t, r.Completion(id, 1), started.say+"\n\n"+result)
	})

	t.Run("two at once, and the gateway's last question about both", func(t *testing.T) {
		silence, seven, eight := step{say: "NO_REPLY"}, step{say: "One found 7."}, step{say: "One found 8."}
		for want, steps := range map[string][]step{
			eight.say:                      {silence, eight, silence},
			seven.say + "\n\n" + eight.say: {seven, eight, silence},
			seven.say + "\n\n" + eight.say + "\n\n" + result: {seven, eight, report},
		} {
			fast, slow := make(chan struct{}), make(chan struct{})
			first, second := g.plan(step{say: "7", until: fast}), g.plan(step{say: "8", until: slow})
			spawns := []step{{tool: "spawn", task: first.name}, {tool: "spawn", task: second.name}, started}
			parent := g.plan(slices.Concat(spawns, steps)...)
			id := r.Send(sandbox.Task{Owner: true, Text: parent.name})
			awaitParent(parent, 3)
			close(fast)
			awaitParent(parent, 4)
			close(slow)
			wantAnswer(t, r.Completion(id, 1), started.say+"\n\n"+want)
		}
	})

	t.Run("across a restart of sideclaw", func(t *testing.T) {
		id, child, release := delegate(yield, report)
		r.Kill()
		r.Start().WaitConnected()
		release()
		wantAnswer(t, r.Completion(id, 1), result)
		r.WaitIdle()
		completions := slices.DeleteFunc(r.Hub.Events(id).All(), func(e sandbox.TaskEvent) bool { return !e.Complete })
		if len(completions) != 1 || child.requests.Len() != 1 {
			t.Errorf("%d completions of %d sub-agents", len(completions), child.requests.Len())
		}
	})

	t.Run("across a restart of the gateway", func(t *testing.T) {
		id, _, _ := delegate(yield, step{say: "The helper was interrupted."})
		g.restart(t)
		wantAnswer(t, r.Completion(id, 1), "The helper was interrupted.")
	})

	t.Run("a result to which the agent says nothing is sent as it is", func(t *testing.T) {
		id, _, release := delegate(started, step{say: "NO_REPLY"})
		release()
		wantAnswer(t, r.Completion(id, 1), started.say+"\n\n7")
	})

	t.Run("a generated image is named", func(t *testing.T) {
		end := r.Ask(sandbox.Task{Owner: true, Text: g.plan(step{tool: "draw"}, step{say: "Drawing it."}, step{say: "Your cat."}).name})
		wantAnswer(t, end, "Drawing it.\n\nYour cat.\n\n"+notSent+"image-1.png]")
	})

	t.Run("a cancel ends the sub-agent", func(t *testing.T) {
		id, child, _ := delegate(yield, report)
		working := r.WaitTask("working", func(task *pb.Task) bool { return task.State == "working" })
		rig.Must(r.Tasks().CancelTask(r.Ctx, &pb.CancelTaskRequest{Id: working.Id}))(t)
		rig.Must(child.hangUps.Nth(r.Ctx, 1))(t)
		if end := r.Completion(id, 1); end.State != "canceled" {
			t.Errorf("%s with %q", end.State, end.Text)
		}
	})
}

func (g installation) testStatus(t *testing.T) {
	t.Run("a busy gateway is asked again", func(t *testing.T) {
		r := g.sideclaw(t)
		refusals := g.makeBusy(r)
		p := g.plan(step{say: "Yes.", tool: "read"}, step{say: "Saved."})
		end := r.Start().WaitConnected().Ask(sandbox.Task{Owner: true, Text: p.name})
		wantAnswer(t, end, "Yes.\n\nSaved.")
		if refusals() < 2 || p.requests.Len() != 2 || streamed(r, end.TaskID) != end.Text {
			t.Errorf("%d refusals, %d model calls, and the deltas %q", refusals(), p.requests.Len(), streamed(r, end.TaskID))
		}
	})

	r := g.sideclaw(t).Start().WaitConnected()
	t.Run("an approval that no run can get", func(t *testing.T) {
		for _, refused := range []bool{true, false} {
			if refused {
				g.askForApproval(t)
			} else {
				g.approve(t)
			}
			wantAnswer(t, r.Ask(sandbox.Task{Owner: true, Text: g.plan(step{tool: "exec"}, step{say: "Tried."}).name}), "Tried.")
			if hasProblem(r, "exec_approvals") != refused {
				t.Errorf("refused: %v, but status has %v", refused, r.Status().GetProblems())
			}
		}
	})

	for _, c := range []struct {
		status, turns int
		code          string
	}{{400, 3, "turns_failing"}, {404, 1, "model_not_found"}, {402, 2, "model_billing"}} {
		t.Run(fmt.Sprint("HTTP ", c.status), func(t *testing.T) {
			wantAnswer(t, r.Ask(sandbox.Task{Text: "hello"}), "No plan.")
			if problems := r.Status().GetProblems(); len(problems) > 0 {
				t.Errorf("after an answer, status has %v", problems)
			}
			g.setOutage(c.status)
			defer g.setOutage(0)
			for range c.turns {
				if end := r.Ask(sandbox.Task{Text: "hello"}); end.State != "failed" || end.Text != "The agent could not answer this request." {
					t.Errorf("%s with %q", end.State, end.Text)
				}
			}
			if !hasProblem(r, c.code) {
				t.Errorf("status has %v", r.Status().GetProblems())
			}
		})
	}
}

// The limits and faults below take too long to bring about on the real gateway.

func sandboxInUse(t *testing.T, options sandbox.GatewayOptions) (*rig.Rig, *planner) {
	model := newPlanner()
	options.Script = model.onSandbox(nil)
	return rig.New(t, stage.Options{Gateway: options}), model
}

func TestASubAgentsResultThatCannotBeAnsweredFailsTheTask(t *testing.T) {
	r, model := sandboxInUse(t, sandbox.GatewayOptions{})
	p := model.plan(step{tool: "spawn", task: model.plan(step{say: "7"}).name}, step{say: "I have started on it."}, step{status: 402})
	if end := r.Start().WaitConnected().Ask(sandbox.Task{Owner: true, Text: p.name}); end.State != "failed" || !hasProblem(r, "model_billing") {
		t.Errorf("%s with %q, and status has %v", end.State, end.Text, r.Status().GetProblems())
	}
}

func TestTheTurnsTimeoutEndsItsSubAgent(t *testing.T) {
	r, model := sandboxInUse(t, sandbox.GatewayOptions{})
	r.Env["SIDECLAW_TURN_TIMEOUT"] = time.Second.String()
	child := model.plan(step{until: make(chan struct{})})
	end := r.Start().WaitConnected().Ask(sandbox.Task{Owner: true, Text: model.plan(step{tool: "spawn", task: child.name}, step{tool: "yield"}).name})
	if end.Text != "The agent did not answer in time." {
		t.Errorf("%s with %q", end.State, end.Text)
	}
	rig.Must(child.hangUps.Nth(r.Ctx, 1))(t)
}

func TestAnEarlierTurnsResultIsNoPartOfThisAnswer(t *testing.T) {
	r, model := sandboxInUse(t, sandbox.GatewayOptions{})
	other, chat := subject{url: r.Gateway.URL(), token: r.Gateway.Token()}, sandbox.Task{Owner: true, SessionID: "mine"}
	r.Start().WaitConnected().Ask(saying(chat, "hello"))
	stale, fresh := make(chan struct{}), make(chan struct{})
	child := model.plan(step{until: stale})
	earlier := model.plan(step{tool: "spawn", task: child.name}, step{say: "Started."})
	other.call(t, "agent", `{"sessionKey":%q,"message":%q,"idempotencyKey":%[2]q}`, r.Gateway.Runs.All()[0].SessionKey, earlier.name)
	other.call(t, "agent.wait", `{"runId":%q}`, earlier.name)

	p := model.plan(step{tool: "spawn", task: model.plan(step{until: fresh}).name}, step{tool: "yield"}, step{say: "Stale."}, step{say: "Fresh."})
	id := r.Send(saying(chat, p.name))
	rig.Must(p.requests.Nth(r.Ctx, 2))(t)
	close(stale)
	rig.Must(p.requests.Nth(r.Ctx, 3))(t)
	close(fresh)
	wantAnswer(t, r.Completion(id, 1), "Fresh.")
}

func TestASubAgentThatFailsUnremarkedIsNamed(t *testing.T) {
	r, model := sandboxInUse(t, sandbox.GatewayOptions{})
	fails := make(chan struct{})
	p := model.plan(step{tool: "spawn", task: model.plan(step{status: 404, until: fails}).name}, step{say: "Started."}, step{say: "NO_REPLY"})
	id := r.Start().WaitConnected().Send(sandbox.Task{Owner: true, Text: p.name})
	r.Until("the agent has answered", func() bool { return streamed(r, id) == "Started." })
	other := subject{url: r.Gateway.URL(), token: r.Gateway.Token()}
	other.call(t, "agent.wait", `{"runId":%q}`, r.Gateway.Runs.All()[0].ID)
	close(fails)
	wantAnswer(t, r.Completion(id, 1), "Started.\n\n[Work that the agent started has ended without a result.]")
}
