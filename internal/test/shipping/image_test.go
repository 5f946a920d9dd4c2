//go:build e2e && linux

package shipping

import (
	"crypto/x509"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// enterReadOnly takes a root folder, a user and a command. Only the state folder stays writable.
// `buildah run` will not do: it has no read-only root, and turns SIGTERM into SIGKILL.
const enterReadOnly = `root=$1 user=$2; shift 2
mount --bind "$root/var/lib/sideclaw" "$root/var/lib/sideclaw"
mount --rbind "$root" "$root"
mount -o remount,bind,ro "$root"
exec chroot --userspec="$user" "$root" "$@"`

// TestImage needs root, or `buildah unshare`.
func TestImage(t *testing.T) {
	store := t.TempDir()
	storage := filepath.Join(store, "storage.conf")
	writeFile(t, storage, fmt.Sprintf("[storage]\ndriver = \"vfs\"\ngraphroot = \"%[1]s/graph\"\nrunroot = \"%[1]s/run\"\n", store))
	t.Setenv("CONTAINERS_STORAGE_CONF", storage)
	buildah := func(arguments ...string) string {
		return strings.TrimSpace(output(t, command("buildah", arguments...)))
	}
	output(t, withEnv(command("deploy/build-image", "localhost/sideclaw", runtime.GOARCH), "VERSION=1.2.3-test"))
	name := buildah("from", "--pull-never", "localhost/sideclaw")
	root := buildah("mount", name)
	var inspected struct {
		OCIv1 struct {
			Config struct {
				User                 string
				Env, Entrypoint, Cmd []string
			}
		}
	}
	if err := json.Unmarshal([]byte(buildah("inspect", name)), &inspected); err != nil {
		t.Fatal(err)
	}
	image := inspected.OCIv1.Config
	if image.User != "65532:65532" {
		t.Errorf("the image's user is %q", image.User)
	}
	if !x509.NewCertPool().AppendCertsFromPEM(rig.Must(os.ReadFile(filepath.Join(root, "etc/ssl/certs/ca-certificates.crt")))(t)) {
		t.Error("the image has no root certificates")
	}

	// The image has no libc, so only a static binary starts.
	r := rig.New(t, stage.Options{})
	inImage := func(arguments ...string) *exec.Cmd {
		enter := []string{"--mount", "sh", "-ec", enterReadOnly, "sh", root, image.User}
		cmd := command("unshare", slices.Concat(enter, image.Entrypoint, arguments)...)
		for variable, value := range r.Env {
			cmd.Env = append(cmd.Env, variable+"="+value)
		}
		for _, pair := range image.Env {
			if strings.HasPrefix(pair, "PATH=") {
				pair += ":" + os.Getenv("PATH") // for mount and chroot
			}
			cmd.Env = append(cmd.Env, pair)
		}
		return cmd
	}
	container := start(t, inImage(image.Cmd...))
	container.until("it has registered", func() bool { return r.Hub.Registrations.Len() > 0 })
	if err := r.Hub.WaitRegistered(r.Ctx, ""); err != nil {
		t.Fatal(err)
	}
	if end := r.Ask(sandbox.Task{Owner: true, Text: "Hello"}); end.Text != "re: Hello" {
		t.Errorf("got %s %q", end.State, end.Text)
	}
	if status := output(t, inImage("status", "--json")); !strings.Contains(status, `"version":"1.2.3-test"`) {
		t.Errorf("status in the image: %s", status)
	}
	if said := refusal(t, inImage("serve", "--state-dir", "/var/elsewhere")); !strings.Contains(said, "read-only file system") {
		t.Errorf("a state folder outside the volume: %s", said)
	}
	container.terminate()
	container.wait()
}
