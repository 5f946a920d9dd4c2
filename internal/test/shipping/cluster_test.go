//go:build e2e && linux

package shipping

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/test/ports"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// cluster is a real etcd and kube-apiserver on loopback, with no controllers and no nodes.
type cluster struct{ kubeconfig, cache string }

func startCluster(t *testing.T) cluster {
	dir, token := t.TempDir(), rand.Text()
	clients, peers, port := "http://127.0.0.1:"+ports.Hold(t), "http://127.0.0.1:"+ports.Hold(t), ports.Hold(t)
	start(t, command("etcd", "--data-dir", filepath.Join(dir, "etcd"),
		"--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers))

	key, tokens := filepath.Join(dir, "accounts.key"), filepath.Join(dir, "tokens.csv")
	private := x509.MarshalPKCS1PrivateKey(rig.Must(rsa.GenerateKey(rand.Reader, 2048))(t))
	writeFile(t, key, string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: private})))
	writeFile(t, tokens, token+",test,test,system:masters\n")
	server := start(t, command("kube-apiserver", "--etcd-servers", clients, "--cert-dir", dir, "--token-auth-file", tokens,
		"--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--secure-port", port, "--endpoint-reconciler-type", "none",
		"--service-cluster-ip-range", "10.0.0.0/24", "--service-account-issuer", "https://127.0.0.1",
		"--service-account-key-file", key, "--service-account-signing-key-file", key,
		// It would wait for a controller to give each namespace its default account.
		"--disable-admission-plugins", "ServiceAccount"))

	c := cluster{filepath.Join(dir, "kubeconfig"), filepath.Join(dir, "cache")}
	writeFile(t, c.kubeconfig, fmt.Sprintf(`
current-context: test
contexts: [{name: test, context: {cluster: test, user: test, namespace: sideclaw}}]
clusters: [{name: test, cluster: {server: "https://127.0.0.1:%s", certificate-authority: apiserver.crt}}]
users: [{name: test, user: {token: %s}}]`, port, token))
	server.until("the API server is ready", func() bool { return c.kubectl("get", "--raw", "/readyz").Run() == nil })
	return c
}

// kubectl fails on warnings, which are all that Pod Security gives for a StatefulSet.
func (c cluster) kubectl(arguments ...string) *exec.Cmd {
	return command("kubectl", append([]string{"--kubeconfig", c.kubeconfig, "--cache-dir", c.cache, "--warnings-as-errors"}, arguments...)...)
}

// createPod does what the StatefulSet controller would, as a dry run. edit is a JSON object laid over the pod's spec.
func (c cluster) createPod(t *testing.T, set object, edit string) *exec.Cmd {
	var spec map[string]json.RawMessage
	var volumes []json.RawMessage
	decode := func(text string, into any) {
		if err := json.Unmarshal([]byte(text), into); err != nil {
			t.Fatal(err)
		}
	}
	name := set.Metadata.Name
	decode(output(t, c.kubectl("get", "statefulset", name, "-o", "jsonpath={.spec.template.spec}")), &spec)
	decode(edit, &spec)
	decode(string(spec["volumes"]), &volumes)
	for _, claim := range set.Spec.Claims {
		volumes = append(volumes, fmt.Appendf(nil, `{"name":%[1]q,"persistentVolumeClaim":{"claimName":"%[1]s-%[2]s-0"}}`, claim.Metadata.Name, name))
	}
	spec["volumes"] = rig.Must(json.Marshal(volumes))(t)
	create := c.kubectl("create", "--dry-run=server", "-f", "-")
	create.Stdin = strings.NewReader(fmt.Sprintf(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"%s-0"},"spec":%s}`, name, rig.Must(json.Marshal(spec))(t)))
	return create
}

func TestAPIServerAcceptsTheManifestsAsRestricted(t *testing.T) {
	c := startCluster(t)
	for folder, sets := range map[string][]string{oneAgent: {"agent"}, severalAgents: {"research-agent", "support-agent"}} {
		output(t, c.kubectl("apply", "--validate=strict", "-k", folder))
		all := render(t, folder)
		for _, name := range sets {
			output(t, c.createPod(t, all.find(t, "StatefulSet", name), `{}`))
		}
	}

	// Baseline allows root, so this refusal shows that the level is restricted.
	asRoot := c.createPod(t, render(t, oneAgent).find(t, "StatefulSet", "agent"), `{"securityContext":{"runAsUser":0}}`)
	if said := refusal(t, asRoot); !strings.Contains(said, `is forbidden: violates PodSecurity "restricted`) {
		t.Errorf("a pod that runs as root: %s", said)
	}
}
