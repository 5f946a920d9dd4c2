//go:build e2e && linux

package shipping

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

func TestAlertsFire(t *testing.T) {
	output(t, command("promtool", "check", "rules", "deploy/alerts.yaml"))
	output(t, command("promtool", "test", "rules", "internal/test/shipping/testdata/alerts.yaml"))
}

func TestAlertsNameExportedSeries(t *testing.T) {
	r := rig.Running(t, stage.Options{})
	r.Ask(sandbox.Task{Owner: true, Text: "Hello"})
	r.WaitIdle()
	r.Hub.GoAway()
	r.WaitProblem("hub_unreachable")
	_, scrape := r.REST("GET", "/metrics", "")

	rules := string(rig.Must(os.ReadFile(filepath.Join(checkout, "deploy/alerts.yaml")))(t))
	selectors := regexp.MustCompile(`(sideclaw_\w+)(?:\{(\w+)(?:="(\w+)")?)?`).FindAllStringSubmatch(rules, -1)
	if len(selectors) == 0 {
		t.Fatal("the rules name no series")
	}
	values := map[string]string{"delivery": string(task.Dropped), "outcome": string(task.Failed)}
	for _, selector := range selectors {
		series, label, value := selector[1], selector[2], selector[3]
		if !regexp.MustCompile(`(?m)^` + series + `\b.*\b` + label).MatchString(scrape) {
			t.Errorf("%s is not exported with the label %q", series, label)
		}
		if value != values[label] {
			t.Errorf("%s never has %s=%q", series, label, value)
		}
	}

	lint := command("promtool", "check", "metrics")
	lint.Stdin = strings.NewReader(scrape)
	output(t, lint)
}
