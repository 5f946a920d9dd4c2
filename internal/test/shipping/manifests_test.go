//go:build e2e && linux

package shipping

import (
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
)

// The Kustomize folders that a user applies.
const (
	oneAgent      = "deploy/kubernetes"
	severalAgents = "deploy/kubernetes/several-agents"
	underOperator = "deploy/kubernetes/operator"
)

// object is what the tests read of a Kubernetes object, of any kind.
type object struct {
	Kind     string
	Metadata named
	Data     map[string]string
	Spec     struct {
		Template struct {
			Metadata struct{ Labels map[string]string }
			Spec     podSpec
		}
		Claims []struct{ Metadata named } `yaml:"volumeClaimTemplates"`

		// Of an OpenClawInstance.
		InitContainers []container `yaml:"initContainers"`
		Sidecars       []container
	}
}

type named struct{ Name string }

type podSpec struct {
	InitContainers []container `yaml:"initContainers"`
	Containers     []container
	Volumes        []volume
	Security       securityContext `yaml:"securityContext"`
}

type securityContext struct {
	User int `yaml:"runAsUser"`
}

type container struct {
	Name, Image   string
	Args          []string
	RestartPolicy string `yaml:"restartPolicy"`
	Env           []struct{ Name, Value string }
	EnvFrom       []struct {
		ConfigMap named `yaml:"configMapRef"`
		Secret    named `yaml:"secretRef"`
	} `yaml:"envFrom"`
	Ports []struct {
		Name string
		Port string `yaml:"containerPort"`
	}
	Mounts []struct {
		Name    string
		Path    string `yaml:"mountPath"`
		SubPath string `yaml:"subPath"`
	} `yaml:"volumeMounts"`
	Security  securityContext `yaml:"securityContext"`
	Resources map[string]map[string]string
	Startup   probe `yaml:"startupProbe"`
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
}

type probe struct {
	Exec struct{ Command []string }
	Get  struct{ Path, Port string } `yaml:"httpGet"`
}

type volume struct {
	Name      string
	ConfigMap named `yaml:"configMap"`
	Secret    struct {
		Name  string `yaml:"secretName"`
		Items []struct{ Key, Path string }
	}
}

type manifests []object

func render(t *testing.T, folder string) (all manifests) {
	t.Helper()
	decoder := yaml.NewDecoder(strings.NewReader(output(t, command("kubectl", "kustomize", folder))))
	for {
		var next object
		if err := decoder.Decode(&next); errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatal(err)
		}
		all = append(all, next)
	}
}

// find returns the object of a kind whose name starts so; a ConfigMap's ends in a hash.
func (m manifests) find(t *testing.T, kind, name string) object {
	t.Helper()
	at := slices.IndexFunc(m, func(o object) bool { return o.Kind == kind && strings.HasPrefix(o.Metadata.Name, name) })
	if at < 0 {
		t.Fatalf("there is no %s %s", kind, name)
	}
	return m[at]
}

func TestAgentsShareNothing(t *testing.T) {
	all, ownerOf := render(t, severalAgents), map[string]string{}
	for _, agent := range []string{"research", "support"} {
		set := all.find(t, "StatefulSet", agent)
		own := []string{
			"name " + all.find(t, "ConfigMap", agent+"-sideclaw-settings").Data["SOCIETY_AI_AGENT_NAME"],
			"label " + set.Spec.Template.Metadata.Labels["app.kubernetes.io/instance"],
		}
		for _, v := range set.Spec.Template.Spec.Volumes {
			if source := v.Secret.Name + v.ConfigMap.Name; source != "" {
				own = append(own, source)
			}
		}
		for _, thing := range own {
			if other, taken := ownerOf[thing]; taken {
				t.Errorf("%s and %s share %q", other, agent, thing)
			}
			ownerOf[thing] = agent
		}
	}
}

// No test runs the operator, so its example must not drift from the pod that is run.
func TestOperatorExampleMatchesThePod(t *testing.T) {
	pod := render(t, oneAgent).find(t, "StatefulSet", "agent").Spec.Template.Spec
	instance := render(t, underOperator).find(t, "OpenClawInstance", "agent").Spec
	got := slices.Concat(instance.InitContainers, instance.Sidecars)
	for i := range pod.InitContainers {
		pod.InitContainers[i].RestartPolicy = ""
	}
	if diff := cmp.Diff(pod.InitContainers, got); diff != "" {
		t.Errorf("sideclaw's containers (-pod +operator):\n%s", diff)
	}
	if image := got[0].Image; path.Dir(image) == "." {
		t.Errorf("Kustomize did not set the image %q", image)
	}
}
