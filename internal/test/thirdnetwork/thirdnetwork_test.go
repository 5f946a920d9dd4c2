package thirdnetwork

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sideclaw/sideclaw/internal/cli/doctor"
	"github.com/sideclaw/sideclaw/internal/cli/setup"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/statedir"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// newRig has the pager as its third network, and as the only one that is configured.
func newRig(t *testing.T, options stage.Options) (*rig.Rig, *service) {
	peer := newService(t)
	r := rig.New(t, options)
	r.Networks = append(r.Networks, pagerNetwork)
	for _, name := range []string{"SOCIETY_AI_API_KEY", "SOCIETY_AI_AGENT_NAME", "ARP_RELAY_URL", "ARP_TOKEN", "ARP_AGENT_ID"} {
		delete(r.Env, name)
	}
	r.Env["PAGER_URL"], r.Env["PAGER_TOKEN"] = peer.URL, goodToken
	return r, peer
}

func wants(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("no %q in:\n%s", part, got)
		}
	}
}

func writeState(r *rig.Rig, name, text string) {
	rig.Must(0, statedir.WriteLine(r.StateDir(), name, text))(r.T)
}

func TestItsSettingsLoadAndAreChecked(t *testing.T) {
	r, peer := newRig(t, stage.Options{})
	delete(r.Env, "PAGER_TOKEN")
	writeState(r, "token", "from-a-file")
	writeState(r, "config.json5", `{pager: {url: "wss://overridden.test", tokenFile: "token"}}`)
	got := r.Settings().Accounts[0].Settings.(*settings)
	if token, _ := got.Token.Reveal(); token != "from-a-file" || got.URL != "ws://"+peer.Listener.Addr().String() {
		t.Errorf("got the URL %s and the token %q", got.URL, token)
	}

	r.Env["PAGER_URL"] = "pager.test"
	writeState(r, "config.json5", `{pager: {tokn: "t"}}`)
	_, err := config.Load(r.Sources())
	wants(t, fmt.Sprint(err), "PAGER_URL: must be a URL", "did you mean token?", "pager.token: is missing: set PAGER_TOKEN")
}

func TestInitAsksForItAndTriesItsToken(t *testing.T) {
	r, peer := newRig(t, stage.Options{})
	delete(r.Env, "PAGER_URL")
	delete(r.Env, "PAGER_TOKEN")
	for name, value := range r.Env {
		t.Setenv(name, value)
	}
	var out strings.Builder
	answers := []string{"n", "n", "y", "nonsense", peer.URL, "wrong", goodToken, "y", ""}
	options := setup.Options{Sources: r.Sources(), In: strings.NewReader(strings.Join(answers, "\n")), Out: &out}
	if err := setup.Run(r.Ctx, options); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	wants(t, out.String(), "Join a pager service?", "pager.url must be a URL", "the pager refused the token", "The token works")
	wants(t, string(rig.Must(os.ReadFile(filepath.Join(r.StateDir(), "config.json5")))(t)), peer.URL, goodToken)
	r.Start().WaitConnected()
}

func TestDoctorReportsIt(t *testing.T) {
	r, peer := newRig(t, stage.Options{})
	report := func() string {
		var out strings.Builder
		doctor.Run(r.Ctx, r.Sources()).Print(&out)
		return out.String()
	}
	wants(t, report(), "OK    the pager accepts the token")
	r.Start().WaitConnected()
	wants(t, report(), "OK    Pager is connected as beeper")
	r.Stop()
	r.Env["PAGER_TOKEN"] = "wrong"
	wants(t, report(), "FAIL  the pager refused the token")
	peer.Close()
	wants(t, report(), "FAIL  the pager cannot be reached")
}

func TestStatusAndMetricsShowIt(t *testing.T) {
	r, _ := newRig(t, stage.Options{})
	status := r.Start().WaitConnected().Status()
	var links []string
	for _, link := range status.Links {
		links = append(links, fmt.Sprintf("%s|%s|%s", link.Name, link.KindTitle, link.Status))
	}
	want := []string{"|Society AI hub|not configured", "|ARP relay|not configured", "pager|Pager service|connected"}
	if !slices.Equal(links, want) || !status.Connected || status.Agent != "beeper" || status.Hub.Configured {
		t.Errorf("the status is %v", status)
	}
	_, metrics := r.REST("GET", "/metrics", "")
	wants(t, metrics, `sideclaw_link_up{link="pager"} 1`)
	// This program was built without the pager.
	printed := rig.Must(r.Command("status").Output())(t)
	wants(t, strings.Join(strings.Fields(string(printed)), " "), "Hub not configured", "Pager connected as beeper")
}

func TestItsTasksAreAnsweredOnceAcrossARestart(t *testing.T) {
	var runs atomic.Int32
	release := make(chan struct{})
	script := func(ctx context.Context, run *sandbox.Run) (string, error) {
		if runs.Add(1) == 2 {
			select {
			case <-release:
			case <-ctx.Done():
			}
		}
		return rig.Echo(ctx, run)
	}
	r, peer := newRig(t, stage.Options{Gateway: sandbox.GatewayOptions{Script: script}})
	r.Start().WaitConnected()
	first := peer.page("ann", "one")
	r.Until("the first page is answered", func() bool { return len(peer.answersTo(first)) > 0 })
	r.WaitIdle()

	second := peer.page("bob", "two")
	r.Until("the second turn runs", func() bool { return runs.Load() == 2 })
	r.Kill()
	r.Start().WaitConnected()
	close(release)
	r.Until("the second page is answered", func() bool { return len(peer.answersTo(second)) > 0 })
	r.WaitIdle()
	if got := fmt.Sprint(peer.answersTo(first), peer.answersTo(second), runs.Load()); got != "[re: one] [re: two] 2" {
		t.Errorf("the answers and the number of runs are %s", got)
	}
}
