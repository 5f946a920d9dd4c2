package bridge

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideclaw/sideclaw/internal/task"
)

func TestTheDiagramInTheManualIsTheTable(t *testing.T) {
	page, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	var drawn, listed []string
	for _, arrow := range regexp.MustCompile(`(?m)^ +(\S+) --> (\S+): (.+)$`).FindAllStringSubmatch(string(page), -1) {
		for name := range strings.SplitSeq(arrow[3], ", ") {
			drawn = append(drawn, fmt.Sprintf("%s %s %s", strings.Trim(arrow[1], "[*]"), name, arrow[2]))
		}
	}
	for from, events := range transitions {
		for name, to := range events {
			listed = append(listed, fmt.Sprintf("%s %s %s", from, name, to))
		}
	}
	slices.Sort(drawn)
	slices.Sort(listed)
	if diff := cmp.Diff(listed, drawn); diff != "" {
		t.Errorf("docs/architecture.md differs from the table:\n%s", diff)
	}
}

func TestEveryPhaseLeadsToTheEnd(t *testing.T) {
	leadsToEnd := map[task.Phase]bool{task.PhaseDone: true}
	for range transitions {
		for from, events := range transitions {
			for _, to := range events {
				leadsToEnd[from] = leadsToEnd[from] || leadsToEnd[to]
			}
		}
	}
	for from, events := range transitions {
		for name, to := range events {
			if !leadsToEnd[to] {
				t.Errorf("after %s in %q, a task is stuck in %q", name, from, to)
			}
		}
	}
}
