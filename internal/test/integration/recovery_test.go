package integration_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/sidecar"
	"github.com/sideclaw/sideclaw/internal/statedir"
	"github.com/sideclaw/sideclaw/internal/test/netproxy"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

func completions(r *rig.Rig, id string) (texts []string) {
	for _, event := range r.Hub.Events(id).All() {
		if event.Complete {
			texts = append(texts, event.Text)
		}
	}
	return texts
}

// finished waits until the gateway has ended a session's first turn.
func finished(r *rig.Rig, g *gate) {
	g.open()
	r.Until("the run has ended", func() bool { return r.Gateway.Idle() })
}

func TestARunIsRejoinedNotRepeated(t *testing.T) {
	t.Parallel()
	for name, disturb := range map[string]func(*rig.Rig, *gate){
		"socket cut": func(r *rig.Rig, g *gate) {
			r.Gateway.Cut()
			r.Until("redialled", func() bool { return r.Gateway.Attempts() > 1 })
			g.open()
		},
		"sideclaw killed": func(r *rig.Rig, g *gate) { r.Kill(); r.Start().WaitConnected(); g.open() },
		"ends meanwhile":  func(r *rig.Rig, g *gate) { r.Kill(); finished(r, g); r.Start() },
		"cache expired":   func(r *rig.Rig, g *gate) { r.Kill(); finished(r, g); r.Gateway.ExpireCache(); r.Start() },
		"run forgotten":   func(r *rig.Rig, g *gate) { r.Kill(); finished(r, g); r.Gateway.Restart(); r.Start() },
		"gateway killed":  func(r *rig.Rig, g *gate) { r.Gateway.Restart(); g.holding(r, 2); g.open() },
		"both killed":     func(r *rig.Rig, g *gate) { r.Kill(); r.Gateway.Restart(); r.Start(); g.holding(r, 2); g.open() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGate()
			r := rig.Running(t, g.options())
			long := "hold " + strings.Repeat("a long answer ", 4000) + "end"
			r.Send(sandbox.Task{ID: "t", Text: "before"})
			r.Completion("t", 1)
			r.Send(sandbox.Task{ID: "t", Text: long})
			r.Send(sandbox.Task{ID: "t", Text: "after"})
			r.WaitTask("queued", withText("after"))
			g.holding(r, 1)
			disturb(r, g)
			r.Completion("t", 3)
			r.WaitIdle()
			equal(t, "the answers", strings.Join(completions(r, "t"), "|"), "re: before|re: "+long+"|re: after")
			started := 0
			for _, run := range r.Gateway.Runs.All() {
				if run.Resumes == "" {
					started++
				}
			}
			equal(t, "runs started", started, 3)
		})
	}
}

func TestARejoinedRunKeepsItsFailureOrSilence(t *testing.T) {
	t.Parallel()
	for want, end := range map[string]error{"completed": nil, "failed": errors.New("no credit")} {
		g := newGate()
		r := rig.Running(t, scripted(func(ctx context.Context, run *sandbox.Run) (string, error) {
			_, _ = g.script(ctx, run)
			return "NO_REPLY", end
		}))
		id := r.Send(sandbox.Task{Text: "hold"})
		g.holding(r, 1)
		r.Kill()
		finished(r, g)
		got := r.Start().Completion(id, 1)
		equal(t, "the state", got.State, want)
		lacks(t, "the text", got.Text, "credit", "NO_REPLY")
	}
}

func TestATurnLostFromTheGatewaysQueueIsSentAnew(t *testing.T) {
	t.Parallel()
	g := newGate()
	options := g.options()
	options.Gateway.MaxConcurrent = 1
	r := rig.Running(t, options)
	r.Send(sandbox.Task{Text: "hold", Owner: true})
	g.holding(r, 1)
	id := r.Send(sandbox.Task{Text: "waits", Owner: true})
	rig.Must(r.Gateway.Calls.Find(r.Ctx, func(c sandbox.GatewayCall) bool { return strings.Contains(string(c.Params), "waits") }))(t)
	r.Gateway.Restart()
	g.open()
	equal(t, "the answer", r.Completion(id, 1).Text, "re: waits")
}

func TestATurnLostToASettingsReloadRunsAgainUnlessItHadBegun(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, scripted(func(ctx context.Context, run *sandbox.Run) (string, error) {
		if len(run.Earlier) > 0 {
			return rig.Echo(ctx, run)
		}
		if stage.Question(run.Message) == "begun" {
			run.Stream("So")
		}
		return "", errors.New("prepared model runtime plugin generation was superseded for /agent")
	}))
	equal(t, "before the model", r.Ask(sandbox.Task{Text: "hi"}).Text, "re: hi")
	equal(t, "after it", r.Ask(sandbox.Task{Text: "begun"}).State, "failed")
}

func TestATaskWaitsForAnAbsentGateway(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	r.Gateway.GoAway()
	r.WaitProblem("gateway_unreachable")
	id := r.Send(sandbox.Task{Text: "hi"})
	equal(t, "the state meanwhile", r.WaitTask("recorded", withText("hi")).State, "queued")
	status, _ := r.REST("POST", "/api/search", `{"query":"weather"}`)
	equal(t, "a search meanwhile", status, 200)
	r.Gateway.ComeBack()
	equal(t, "the answer", r.Completion(id, 1).Text, "re: hi")
}

func TestTheDeadlineAbortsTheRun(t *testing.T) {
	t.Parallel()
	g := newGate()
	r := rig.New(t, g.options())
	r.Env["SIDECLAW_TURN_TIMEOUT"] = "2s"
	equal(t, "the answer", r.Start().WaitConnected().Ask(sandbox.Task{Text: "hold"}).Text, "The agent did not answer in time.")
	rig.Must(g.aborted.Nth(r.Ctx, 1))(t)
}

func TestCancelReachesARunThatTheGatewayResumes(t *testing.T) {
	t.Parallel()
	g := newGate()
	r := rig.Running(t, g.options())
	id := r.Send(sandbox.Task{Text: "hold"})
	g.holding(r, 1)
	r.Gateway.Crash()
	canceled := rig.Must(r.Tasks().CancelTask(r.Ctx, &pb.CancelTaskRequest{Id: "1"}))(t)
	equal(t, "the task", canceled.Task.State, "canceled")
	equal(t, "the hub's view", r.Completion(id, 1).State, "canceled")
	r.Gateway.Restart()
	r.Until("the resumed run is aborted", func() bool { return r.Gateway.Idle() })
}

func TestAnswersWaitForTheHubInOrderAcrossARestart(t *testing.T) {
	t.Parallel()
	g := newGate()
	r := rig.Running(t, g.options())
	r.Send(sandbox.Task{ID: "t", SessionID: "a", UserID: "u", Text: "hold"})
	r.Send(sandbox.Task{ID: "t", SessionID: "b", UserID: "u", Text: "quick"})
	r.WaitTask("done first", func(t *pb.Task) bool { return t.Answer == "re: quick" })
	r.Hub.GoAway()
	r.WaitProblem("hub_unreachable")
	g.open()
	r.Until("both wait", func() bool { return r.Status().Work.Undelivered == 2 })
	r.Kill()
	r.Hub.ComeBack()
	r.Start().Completion("t", 2)
	equal(t, "the answers", strings.Join(completions(r, "t"), "|"), "re: hold|re: quick")
}

func behindProxy(r *rig.Rig, variable string) *netproxy.Proxy {
	address := rig.Must(url.Parse(r.Env[variable]))(r.T)
	proxy := rig.Must(netproxy.StartProxy(address.Host))(r.T)
	r.T.Cleanup(proxy.Close)
	address.Host = proxy.Addr()
	r.Env[variable] = address.String()
	return proxy
}

func TestAnswersWrittenToAHalfOpenSocketAreNotLost(t *testing.T) {
	t.Parallel()
	for _, want := range []string{"re: hold", "re: hold|re: later"} {
		g := newGate()
		r := rig.New(t, g.options())
		proxy := behindProxy(r, "SOCIETY_AI_HUB_URL")
		r.Start().WaitConnected().Send(sandbox.Task{ID: "t", Text: "hold"})
		if strings.Contains(want, "later") {
			r.Send(sandbox.Task{ID: "t", Text: "later"})
			r.WaitTask("queued", withText("later"))
		}
		g.holding(r, 1)
		proxy.BlackHole()
		g.open()
		r.Until("the answer is ready", func() bool { return strings.Contains(r.Log(), "task finished") })
		r.Kill()
		proxy.Heal()
		r.Start().Completion("t", 1)
		r.WaitIdle()
		equal(t, "the answers", strings.Join(completions(r, "t"), "|"), want)
	}
}

func TestADoubtfulAnswerIsRepeatedUnlessALaterTurnHasCome(t *testing.T) {
	t.Parallel()
	for want, delivery := range map[string]string{"re: first|re: first": "delivered 1", "re: first|re: later": "unconfirmed 0"} {
		// The hub reads the first answer, and no further until sideclaw has died.
		arrived, died := make(chan bool, 3), make(chan struct{})
		r := rig.Running(t, stage.Options{Hub: sandbox.HubOptions{OnTaskEvent: func(event sandbox.TaskEvent) {
			if event.Complete {
				arrived <- true
				<-died
			}
		}}})
		r.Send(sandbox.Task{ID: "t", Text: "first"})
		if <-arrived; strings.Contains(want, "later") {
			r.Send(sandbox.Task{ID: "t", Text: "later"})
			r.WaitTask("answered", func(t *pb.Task) bool { return t.Answer == "re: later" })
		}
		r.Kill()
		close(died)
		r.Start().Completion("t", 2)
		r.WaitIdle()
		equal(t, "the answers", strings.Join(completions(r, "t"), "|"), want)
		first := r.WaitTask("recorded", withText("first"))
		equal(t, "the first turn's delivery and repeats", fmt.Sprint(first.Delivery, " ", first.Repeats), delivery)
	}
}

func TestShutdownFinishesWhatRunsAndStartsNothingNew(t *testing.T) {
	t.Parallel()
	g := newGate()
	r := rig.New(t, g.options())
	r.StartBinary()
	running := r.WaitConnected().Send(sandbox.Task{Text: "hold"})
	g.holding(r, 1)
	stopped := make(chan struct{})
	go func() { r.Stop(); close(stopped) }()
	r.Until("it drains", func() bool { status, _ := r.REST("GET", "/readyz", ""); return status == 503 })
	late := r.Send(sandbox.Task{Text: "late"})
	r.WaitTask("recorded", withText("late"))
	_, answer := r.REST("POST", "/api/delegate", `{"agent_id":"weather-bot","skill_id":"forecast","message":"rain?"}`)
	contains(t, "the running turn's delegation", answer, `"completed"`)
	g.open()
	<-stopped
	equal(t, "the running turn", fmt.Sprint(completions(r, running)), "[re: hold]")
	equal(t, "runs", r.Gateway.Runs.Len(), 1)
	r.StartBinary()
	equal(t, "the late task", r.Completion(late, 1).Text, "re: late")
}

func TestASecondSideclawTakesNothingFromTheFirst(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	if _, err := sidecar.Start(sidecar.Options{Settings: r.Settings()}); !errors.Is(err, journal.ErrInUse) {
		t.Errorf("got %v", err)
	}
	equal(t, "the recorded address", rig.Must(statedir.URL(r.StateDir()))(t), r.URL)
	equal(t, "dials", r.Hub.Attempts()+r.Relay.Attempts(), 2)
}

func TestPastTheQueueLimitTasksAreFailedAndTheOwnerStillFits(t *testing.T) {
	t.Parallel()
	g := newGate()
	r := rig.New(t, g.options())
	r.Env["SIDECLAW_QUEUED_TASKS"] = "10"
	r.Start().WaitConnected()
	var flood []string
	for range 8 {
		flood = append(flood, r.Send(sandbox.Task{UserID: "flooder", Text: "hold"}))
	}
	contains(t, "the sixth", r.Completion(flood[5], 1).Text, "too busy")
	r.WaitProblem("queue_full")
	equal(t, "another guest", r.Ask(sandbox.Task{UserID: "other", Text: "hi"}).State, "completed")
	equal(t, "the owner", r.Ask(sandbox.Task{Owner: true, Text: "hi"}).State, "completed")
	g.open()
	equal(t, "the fifth", r.Completion(flood[4], 1).State, "completed")
}
