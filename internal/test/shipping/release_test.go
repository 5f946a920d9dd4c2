//go:build e2e && linux

package shipping

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/test/rig"
)

func TestReleaseArchiveRunsTheDemo(t *testing.T) {
	// The real settings, but for this machine's target alone: each other one is a cold build.
	settings := string(rig.Must(os.ReadFile(filepath.Join(checkout, ".goreleaser.yaml")))(t))
	target := "linux_" + runtime.GOARCH
	dist, trial := t.TempDir(), filepath.Join(t.TempDir(), "goreleaser.yaml")
	writeFile(t, trial, regexp.MustCompile(`targets: \[.*\]`).ReplaceAllString(settings, "targets: ["+target+"]")+"\ndist: "+dist)
	output(t, command("goreleaser", "release", "--snapshot", "--clean", "--config", trial))

	var release struct{ Version string }
	if err := json.Unmarshal(rig.Must(os.ReadFile(filepath.Join(dist, "metadata.json")))(t), &release); err != nil {
		t.Fatal(err)
	}
	name := fmt.Sprintf("sideclaw_%s_%s", release.Version, target)
	check := exec.Command("sha256sum", "--check", "checksums.txt")
	check.Dir = dist
	if checked := output(t, check); !strings.Contains(checked, name+".tar.gz") {
		t.Errorf("the checksums cover only %s", checked)
	}

	elsewhere := t.TempDir()
	output(t, command("tar", "-xzf", filepath.Join(dist, name+".tar.gz"), "-C", elsewhere))
	output(t, command("kubectl", "kustomize", filepath.Join(elsewhere, name, oneAgent)))
	unpacked := func(argument string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(elsewhere, name, "sideclaw"), argument)
		cmd.Dir, cmd.Env = elsewhere, []string{"HOME=" + elsewhere, "SOCIETY_AI_API_PORT=0"}
		return cmd
	}
	if got := output(t, unpacked("version")); !strings.Contains(got, release.Version) {
		t.Errorf("got %q, want the version %s", got, release.Version)
	}
	demo := start(t, unpacked("demo"))
	demo.until("the tour is over", func() bool { return strings.Contains(demo.printed(), "Ctrl-C") })
	if tour := demo.printed(); !strings.Contains(tour, "Scripted answer") {
		t.Errorf("the demo printed:\n%s", tour)
	}
	demo.terminate()
	demo.wait()
}
