//go:build e2e

package console_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/ports"
	"github.com/sideclaw/sideclaw/internal/test/rig"
	"github.com/sideclaw/sideclaw/server/access"
	"github.com/sideclaw/sideclaw/server/console"
)

// slowAgent echoes, but never finishes a message that has "slow" in it.
func slowAgent() stage.Options {
	return stage.Options{Gateway: sandbox.GatewayOptions{Script: func(ctx context.Context, run *sandbox.Run) (string, error) {
		if strings.Contains(stage.Question(run.Message), "slow") {
			run.Stream("Let me think")
			<-ctx.Done()
			return "", ctx.Err()
		}
		return rig.Echo(ctx, run)
	}}}
}

// keepPort makes every start use the same address, so that an open page finds the next.
func keepPort(r *rig.Rig) { r.Env["SOCIETY_AI_API_PORT"] = ports.Hold(r.T) }

func TestLinksAndProblems(t *testing.T) {
	r := rig.Running(t, stage.Options{})
	b := open(r, r.URL)
	for _, link := range []string{"#link-hub", "#link-relay", "#gateway"} {
		b.sees(link, "Connected")
	}
	b.sees("#empty", "No tasks yet")
	b.hides("#demo")

	r.Gateway.GoAway()
	b.sees("#gateway", "Disconnected")
	b.sees("#problems p", "")
	b.until("document.querySelector('#problems p').textContent == %s", strings.ReplaceAll(r.Status().Problems[0].Remedy, "`", ""))
	b.save("problem")
	r.Gateway.ComeBack()
	b.sees("#gateway", "Connected")
	b.hides("#problems .notice")
}

func TestRemoteTextStaysText(t *testing.T) {
	const html = `<img src=x onerror="window.ran=1"><script>window.ran=1</script><b>bold</b>`
	r := rig.Running(t, stage.Options{Hub: sandbox.HubOptions{Directory: []sandbox.DirectoryAgent{
		{Name: html, Description: "findme " + html, Skills: []sandbox.Skill{{ID: html}}},
	}}})
	b := open(r, r.URL)
	r.Channel.Say("<i>eve</i>", "@"+stage.AgentName+" "+html+strings.Repeat("w", 500)+" the end")
	b.sees(row(1)+" .peer", "<i>eve</i>")
	b.sees(row(1)+" .text", html)
	b.sees(row(1)+" .state", "Completed")
	b.click(row(1) + " summary")
	b.sees(row(1)+" [data-part=text]", "the end")
	b.sees(row(1)+" [data-part=answer]", html)

	b.enter("[name=query]", "findme"+kb.Enter)
	b.sees("#agents p", html)
	b.click("#agents button")
	b.press(html, kb.Tab, kb.Enter)
	b.sees("#delegate output[data-tone=answer]", html)

	if eval[bool](b, "'ran' in window || !!document.querySelector('main :is(img, script, b, i)')") {
		t.Error("remote text became markup")
	}
	if !eval[bool](b, "try { document.createElement('p').innerHTML = '<b>'; false } catch { true }") {
		t.Error("the page may turn text into markup")
	}
	b.save("html")
	b.do(chromedp.EmulateViewport(360, 740))
	if over := eval[int](b, "document.documentElement.scrollWidth - innerWidth"); over > 0 {
		t.Errorf("the page is %d px too wide for a phone", over)
	}
}

func TestPageCannotBeFramed(t *testing.T) {
	r := rig.Running(t, stage.Options{})
	// sideclaw's guard refuses a frame's request too, so the page is served here without it.
	mux := http.NewServeMux()
	mux.Handle("/console/", console.Handler())
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, `<!doctype html><iframe src="/console/" onload="window.loaded = true"></iframe>`)
	})
	site := httptest.NewServer(mux)
	t.Cleanup(site.Close)
	b := open(r, site.URL)
	b.until("window.loaded")
	if eval[bool](b, "!!document.querySelector('iframe').contentDocument?.querySelector('#tasks')") {
		t.Error("the console is in a frame")
	}
}

func TestKeyboardAndCancel(t *testing.T) {
	r := rig.Running(t, slowAgent())
	slow := r.Send(sandbox.Task{Text: "slow", UserID: "visitor"})
	b := open(r, r.URL)
	b.sees(row(1), "Let me think")
	b.sees(row(1)+" .trust", "guest")

	b.press(kb.Tab, kb.Tab, kb.ArrowRight, kb.Tab)
	b.focuses(row(1) + " summary")
	b.press(kb.Enter, kb.Tab)
	b.sees(row(1)+" [data-part=answer]", "Let me think")
	r.Ask(sandbox.Task{Text: "quick", Owner: true})
	b.until("document.querySelector(%s)?.textContent == 'Completed'", row(2)+" .state")
	b.hides(row(2)) // the arrow chose "Active"
	b.focuses(row(1) + " .cancel")
	b.save("working")

	b.press(kb.Enter)
	b.sees(row(1)+" .state", "Canceled")
	b.focuses(row(1) + " summary")
	if end := r.Completion(slow, 1); end.State == "completed" {
		t.Errorf("the hub got %+v", end)
	}

	b.press(kb.Tab, kb.Tab, "echo", kb.Enter)
	b.sees("#agents", "echo-bot")
	b.press(kb.Tab, kb.Tab, kb.Enter, "by keyboard")
	b.do(chromedp.KeyEvent(kb.Enter, chromedp.KeyModifiers(kb.ModifierCtrl)))
	b.sees("#delegate output", "by keyboard")

	b.do(chromedp.Focus(chromedp.CSS("#tab-delegate")))
	b.press(kb.ArrowRight, kb.Tab, r.Channel.ID, kb.Tab, "hello", kb.Tab, kb.Enter)
	b.sees("#post output", "Posted.")
	if post := r.Post(1); post.Content != "hello" {
		t.Errorf("the relay got %q", post.Content)
	}
}

func TestRetryInDoubtPaysOnce(t *testing.T) {
	r := rig.New(t, stage.Options{Hub: sandbox.HubOptions{Delegate: func(d sandbox.Delegation) sandbox.DelegationOutcome {
		return sandbox.DelegationOutcome{NoResult: d.Message == "lost", Text: "Which city?", Status: "input-required"}
	}}})
	keepPort(r)
	r.StartBinary()
	b := open(r.WaitConnected(), r.URL)
	b.click("#tab-delegate")
	b.press(kb.Tab, "bot", kb.Tab, "skill", kb.Tab, "lost", kb.Tab, kb.Enter, kb.Enter)
	rig.Must(r.Hub.Delegations.Nth(r.Ctx, 1))(t)
	r.Kill()
	b.sees("#delegate output", "did not answer")
	r.Start().WaitConnected()
	b.press(kb.Enter)
	b.sees("#delegate output", "unknown")
	if sent := r.Hub.Delegations.Len(); sent != 1 {
		t.Fatalf("%d delegations were sent", sent)
	}

	// The same words after an answer are a new request, in the same conversation.
	for range 2 {
		b.enter("[name=message]", "again")
		b.click("#delegate .primary")
		b.until("document.querySelector('[name=message]').value == ''")
	}
	if all := r.Hub.Delegations.All(); len(all) != 3 || all[2].TaskID != all[1].TaskID {
		t.Errorf("the hub got %+v", all)
	}
}

func TestReconnectsAndCatchesUp(t *testing.T) {
	r := rig.New(t, slowAgent())
	port := ports.Hold(t)
	r.Env["SOCIETY_AI_API_PORT"] = port
	b := open(r.Start().WaitConnected(), r.URL)
	r.Send(sandbox.Task{Text: "slow", Owner: true})
	b.sees(row(1), "Let me think")
	r.Kill()
	b.sees("#offline", "not answering")
	b.sees("#link-hub", "Unknown")
	b.save("offline")

	// On another port, the page misses these changes.
	r.Env["SOCIETY_AI_API_PORT"] = "0"
	r.Start().WaitConnected()
	rig.Must(r.Tasks().CancelTask(r.Ctx, &pb.CancelTaskRequest{Id: "1"}))(t)
	r.Ask(sandbox.Task{Text: "missed", Owner: true})
	r.Stop()
	r.Env["SOCIETY_AI_API_PORT"] = port
	r.Start().WaitConnected()
	b.sees(row(1), "Canceled")
	b.sees(row(2), "re: missed")
	b.hides("#offline")
	r.Send(sandbox.Task{Text: "live again", Owner: true})
	b.sees(row(3), "re: live again")
}

func TestListIsBounded(t *testing.T) {
	r := rig.Running(t, slowAgent())
	b := open(r, r.URL)
	r.Ask(sandbox.Task{Text: "being read", Owner: true})
	b.click(row(1) + " summary")
	r.Send(sandbox.Task{Text: "slow", Owner: true})
	for range 250 {
		r.Send(sandbox.Task{Text: "one of many", Owner: true})
	}
	b.sees(row(252), "Completed")
	b.sees("#older", "sideclaw tasks list")
	b.sees(row(2), "Working")
	b.focuses(row(1) + " summary")
	if rows := eval[int](b, "document.querySelectorAll('.task').length"); rows != 200 {
		t.Errorf("%d rows", rows)
	}
}

func TestToken(t *testing.T) {
	r := rig.New(t, stage.Options{})
	r.Env["SIDECLAW_API_SECRET"], r.Env["SIDECLAW_API_REQUIRE_TOKEN"] = strings.Repeat("s", 32), "true"
	token := func(scope access.Scope) string {
		return rig.Must(access.Issue(r.Settings().API.Secret, "test", []access.Scope{scope}, time.Hour))(t)
	}
	b := open(r, r.Start().URL)
	for typed, why := range map[string]string{"wrong": "not one that this sideclaw signed", token(access.Post): `lacks the scope "read"`} {
		b.focuses("[name=token]")
		b.press(typed, kb.Enter)
		b.sees("#sign-in output", why)
	}
	b.save("token")
	b.press(" ", token(access.Read), kb.Enter)
	b.sees("#link-hub", "Connected")
	b.do(chromedp.Reload())
	b.enter("[name=query]", "weather"+kb.Enter)
	b.sees("#search output", `lacks the scope "search"`)
	if eval[bool](b, "localStorage.length > 0 || document.cookie != '' || location.search != ''") {
		t.Error("the token may outlive the tab")
	}
	b.click("#forget")
	b.sees("#sign-in", "needs a token")
}

func TestDemoPanel(t *testing.T) {
	b := openDemo(rig.New(t, stage.Options{}))
	b.enter("#demo [name=text]", "from the page"+kb.Enter)
	b.sees(row(6), "Scripted answer from the agent \"guest\" to “from the page”")
	b.click("#demo [name=owner]")
	b.click("#demo [value=task]")
	b.sees(row(7)+" .trust", "owner")
	b.click("#demo [value=mention]")
	b.sees(row(8), "Mention")
	b.click("#demo [value=flow]")
	b.sees(row(11), "Synthesis")
	b.click("#tab-post")
	b.enter("[name=content]", "the channel is filled in")
	b.click("#post .primary")
	b.sees("#post output", "Posted.")
}
