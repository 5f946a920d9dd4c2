//go:build e2e && linux

package shipping

import (
	"cmp"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// kubelet runs a pod's containers as processes of their own users,
// with mounts as folders and ports moved to free ones on loopback.
type kubelet struct {
	t    *testing.T
	spec podSpec
	// sources holds the keys and values of each ConfigMap and Secret, by its name.
	sources map[string]map[string]string
	// addresses are pairs: a host or a port of the pod, and what stands in for it.
	addresses []string
	volumes   string
}

// running is a container that was started.
type running struct {
	*process
	container
	remap *strings.Replacer
}

// files returns what a volume is filled with, by file name.
func (k *kubelet) files(name string) map[string]string {
	at := slices.IndexFunc(k.spec.Volumes, func(v volume) bool { return v.Name == name })
	if at < 0 {
		return nil // a claim
	}
	v := k.spec.Volumes[at]
	all := k.source(v.Secret.Name + v.ConfigMap.Name)
	if v.Secret.Items == nil {
		return all
	}
	chosen := map[string]string{}
	for _, item := range v.Secret.Items {
		chosen[item.Path] = all[item.Key]
	}
	return chosen
}

func (k *kubelet) source(name string) map[string]string {
	if name != "" && k.sources[name] == nil {
		k.t.Fatalf("the pod needs %q, which does not exist", name)
	}
	return k.sources[name]
}

// mount writes the present contents of a container's volumes, and returns the means to find them.
func (k *kubelet) mount(c container) *strings.Replacer {
	pairs := slices.Clone(k.addresses)
	for _, m := range c.Mounts {
		pairs = append(pairs, m.Path, filepath.Join(k.volumes, m.Name, m.SubPath))
	}
	remap := strings.NewReplacer(pairs...)
	for _, m := range c.Mounts {
		if err := os.MkdirAll(filepath.Join(k.volumes, m.Name), 0o700); err != nil {
			k.t.Fatal(err)
		}
		for name, content := range k.files(m.Name) {
			writeFile(k.t, filepath.Join(k.volumes, m.Name, name), remap.Replace(content))
		}
	}
	return remap
}

func (k *kubelet) environment(c container) map[string]string {
	env := map[string]string{}
	for _, from := range c.EnvFrom {
		maps.Copy(env, k.source(from.ConfigMap.Name+from.Secret.Name))
	}
	for _, variable := range c.Env {
		env[variable.Name] = variable.Value
	}
	return env
}

// run starts a container and waits as the kubelet does before the next: for its startup probe, or else for its end.
func (k *kubelet) run(c container) running {
	k.t.Helper()
	remap := k.mount(c)
	var argv []string
	// OpenClaw's entry point only passes its arguments on.
	if strings.HasPrefix(path.Base(c.Image), "sideclaw:") {
		argv = []string{rig.Binary(k.t)}
	}
	for _, argument := range c.Args {
		argv = append(argv, remap.Replace(argument))
	}
	cmd := k.commandOf(c, argv...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + cmd.Dir}
	for name, value := range k.environment(c) {
		cmd.Env = append(cmd.Env, name+"="+remap.Replace(value))
	}
	r := running{start(k.t, cmd), c, remap}
	if c.Startup.Exec.Command == nil && c.Startup.Get.Path == "" {
		r.wait()
	} else {
		r.until(c.Name+" has started", func() bool { return r.passes(c.Startup) })
	}
	return r
}

// initialize runs the init containers in order, and returns the one that stays as a sidecar.
func (k *kubelet) initialize() (sidecar running) {
	k.t.Helper()
	for _, c := range k.spec.InitContainers {
		if r := k.run(c); c.RestartPolicy == "Always" {
			sidecar = r
		}
	}
	if sidecar.process == nil {
		k.t.Fatal("the pod has no native sidecar")
	}
	return sidecar
}

func (r running) passes(p probe) bool {
	if argv := slices.Clone(p.Exec.Command); argv != nil {
		for i := range argv {
			argv[i] = r.remap.Replace(argv[i])
		}
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Env = r.cmd.Env
		return cmd.Run() == nil
	}
	var port string
	for _, declared := range r.Ports {
		if declared.Name == p.Get.Port {
			port = declared.Port
		}
	}
	response, err := http.Get("http://127.0.0.1:" + r.remap.Replace(cmp.Or(port, p.Get.Port)) + p.Get.Path)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (r running) mustBeHealthy(when string) {
	r.t.Helper()
	if live, ready := r.passes(r.Liveness), r.passes(r.Readiness); !live || !ready {
		r.t.Fatalf("%s %s: live %t, ready %t", r.Name, when, live, ready)
	}
}
