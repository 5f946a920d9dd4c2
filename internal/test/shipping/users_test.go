//go:build e2e && linux

package shipping

import (
	"cmp"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// commandOf runs a program as a container's user, in a new folder of that user's.
func (k *kubelet) commandOf(c container, argv ...string) *exec.Cmd {
	uid := strconv.Itoa(cmp.Or(c.Security.User, k.spec.Security.User))
	setpriv := []string{
		"--reuid", uid, "--regid", uid, "--clear-groups", "--pdeathsig", "keep",
		// The programs under test may be installed where only root can read, which an image's are not.
		"--securebits", "+no_setuid_fixup", "--inh-caps", "+dac_read_search", "--ambient-caps", "+dac_read_search",
	}
	cmd := exec.Command("setpriv", slices.Concat(setpriv, argv)...)
	cmd.Dir = k.t.TempDir()
	owned := []string{cmd.Dir}
	for _, m := range c.Mounts {
		owned = append(owned, filepath.Join(k.volumes, m.Name))
	}
	output(k.t, exec.Command("chown", slices.Concat([]string{"-R", uid}, owned)...))
	return cmd
}

// admitsOnlyItsOwnUsers calls the API with curl, as kubectl's commands and as another container would.
func (p *pod) admitsOnlyItsOwnUsers() {
	for uid, want := range map[string]string{"0": "200", "1000": "200", "65532": "200", "4711": "401"} {
		curl := exec.Command("setpriv", "--reuid", uid, "/usr/bin/curl", "-q", "--silent", "--noproxy", "*",
			"--write-out", "%{http_code}", p.sidecar.remap.Replace("http://127.0.0.1:19791/api/tasks"))
		if got := string(rig.Must(curl.Output())(p.t)); !strings.HasSuffix(got, want) {
			p.t.Errorf("the user %s got %s, want %s", uid, got, want)
		}
	}
}

// dropLocalUsers leaves the settings of a pod that has only swapped its image for one with api.localUsers.
func (p *pod) dropLocalUsers() {
	settings := p.source(p.sidecar.EnvFrom[0].ConfigMap.Name)
	delete(settings, "SIDECLAW_API_LOCAL_USERS")
	settings["KUBERNETES_SERVICE_HOST"] = "127.0.0.1" // the kubelet sets it
}
