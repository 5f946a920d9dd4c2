//go:build e2e

package console_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

var screenshots = flag.String("screenshots", "", "a folder to save pictures of the demo's console in")

func TestFitsEveryScreen(t *testing.T) {
	b := openDemo(rig.New(t, stage.Options{}))
	b.enter("[name=query]", "weather translate"+kb.Enter)
	b.click("#agents button")
	b.press("Will it rain in Lisbon today?", kb.Tab, kb.Enter)
	b.sees(row(6), "Completed")
	b.click("#tab-search")
	b.click("#demo [value=task]")
	b.sees(row(7), "Completed")
	b.until("[...document.querySelectorAll('#work dd')].map(count => count.textContent).join() == '0,0,0,0,5,1'")
	b.click("h1")

	backgrounds := map[string]bool{}
	for _, screen := range []struct {
		name, scheme  string
		width, height int64
	}{{"light", "light", 1280, 900}, {"dark", "dark", 1280, 900}, {"tablet", "light", 820, 1180}, {"phone", "light", 360, 1000}} {
		b.emulate(screen.scheme, screen.width, screen.height)
		backgrounds[eval[string](b, "getComputedStyle(document.body).backgroundColor")] = true
		if over := eval[int](b, "document.documentElement.scrollWidth - innerWidth"); over > 0 {
			t.Errorf("%s: the page is %d px too wide", screen.name, over)
		}
		b.save(screen.name)
	}
	if len(backgrounds) != 2 {
		t.Errorf("light and dark give the backgrounds %v", backgrounds)
	}
}

func (b *tab) emulate(scheme string, width, height int64) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(width, height))
	rig.Must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}))(b.t)
}

// save takes a picture, if pictures were asked for.
func (b *tab) save(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	picture := rig.Must(chromedp.Run(b.ctx, chromedp.CaptureScreenshot()))(b.t)
	if err := os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644); err != nil {
		b.t.Fatal(err)
	}
}
