//go:build e2e

package console_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// tab is the console in a Chromium of its own. A script error or a breach of the policy fails the test.
type tab struct {
	t   testing.TB
	ctx context.Context
}

func open(r *rig.Rig, url string) *tab {
	t := r.T
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(rig.Must(exec.LookPath("chromium"))(t)), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		// Chromium's own services get no further than this machine.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	ctx, stopBrowser := chromedp.NewExecAllocator(r.Ctx, options...)
	ctx, _ = chromedp.NewContext(ctx)
	t.Cleanup(stopBrowser)
	b := &tab{t, ctx}
	b.do()
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range messages {
			if err != nil {
				return
			}
			// Failed requests are part of the tests.
			if !b.expected(message) {
				t.Errorf("the browser says: %+v", message)
			}
		}
	}()
	t.Cleanup(func() { stopBrowser(); <-done })
	b.do(chromedp.Navigate(url))
	return b
}

func (b *tab) expected(message chromedp.ConsoleMessage) bool {
	return strings.Contains(message.Text, "Failed to load resource") || strings.HasPrefix(message.Text, "[DOM]") ||
		strings.Contains(message.Text, "frame-ancestors") || strings.Contains(message.Text, "requires 'TrustedHTML'")
}

func (b *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, actions...); err != nil {
		b.t.Fatal(err)
	}
}

// script fills each %s with a string literal.
func script(format string, texts ...string) string {
	var literals []any
	for _, text := range texts {
		literal, _ := json.Marshal(text)
		literals = append(literals, literal)
	}
	return fmt.Sprintf(format, literals...)
}

func eval[T any](b *tab, expression string) T {
	b.t.Helper()
	return rig.Must(chromedp.Run(b.ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise)))(b.t)
}

// until waits for a condition on the page.
func (b *tab) until(condition string, texts ...string) {
	b.t.Helper()
	condition = script(condition, texts...)
	tick := time.NewTicker(20 * time.Millisecond)
	defer tick.Stop()
	for page := ""; ; <-tick.C {
		seen, err := chromedp.Run(b.ctx, chromedp.Evaluate[struct {
			Holds bool
			Page  string
		}]("({Holds: Boolean("+condition+"), Page: document.body.innerText.slice(0, 3000)})"))
		switch {
		case seen.Holds:
			return
		case b.ctx.Err() != nil:
			b.t.Fatalf("gave up waiting until %s; the page says:\n%s", condition, page)
		case err == nil:
			page = seen.Page
		}
	}
}

// sees waits until an element is visible and holds the text.
func (b *tab) sees(selector, text string) {
	b.t.Helper()
	b.until("[...document.querySelectorAll(%s)].some(e => e.checkVisibility() && e.innerText.includes(%s))", selector, text)
}

func (b *tab) hides(selector string) {
	b.t.Helper()
	b.until("!document.querySelector(%s)?.checkVisibility()", selector)
}

func (b *tab) focuses(selector string) {
	b.t.Helper()
	b.until("document.activeElement.matches(%s)", selector)
}

func (b *tab) click(selector string) {
	b.t.Helper()
	b.sees(selector, "")
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b *tab) press(keys ...string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(strings.Join(keys, "")))
}

// enter types over what a field holds.
func (b *tab) enter(selector, text string) {
	b.t.Helper()
	b.click(selector)
	eval[bool](b, "document.activeElement.select(), true")
	b.press(text)
}

func row(id int) string { return fmt.Sprintf(`.task[data-id="%d"]`, id) }

// openDemo runs `sideclaw demo` and opens its console once the tour is over.
func openDemo(r *rig.Rig) *tab {
	r.T.Helper()
	command := r.Command("demo")
	out := rig.Must(command.StdoutPipe())(r.T)
	if err := command.Start(); err != nil {
		r.T.Fatal(err)
	}
	context.AfterFunc(r.Ctx, func() { _ = command.Process.Signal(os.Interrupt) })
	r.T.Cleanup(func() { _, _ = io.Copy(io.Discard, out); _ = command.Wait() })
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if url, found := strings.CutPrefix(lines.Text(), "The console is at "); found {
			return open(r, url)
		}
	}
	r.T.Fatal("the demo did not name its console")
	return nil
}
