// Package kubetest reaches the node of scripts/with-kube.sh, and no other cluster.
package kubetest

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

// Setting reads one of the SLOWLANE_TEST_* variables that the scripts set.
func Setting(t testing.TB, name string) string {
	t.Helper()
	value := os.Getenv("SLOWLANE_TEST_" + name)
	if value == "" {
		t.Fatal("run this with make test-kube")
	}
	return value
}

// Namespace is one that enforces Pod Security restricted, and ends with the test.
type Namespace struct {
	Name, Kubeconfig string
}

// NewNamespace makes one.
func NewNamespace(t testing.TB) Namespace {
	n := Namespace{strings.ReplaceAll(farm.NewID("test"), "_", "-"), Setting(t, "KUBECONFIG")}
	n.Apply(t, `{apiVersion: v1, kind: Namespace, metadata: {name: `+n.Name+`, labels: {pod-security.kubernetes.io/enforce: restricted}}}`)
	t.Cleanup(func() {
		if t.Failed() {
			for _, args := range [][]string{{"get", "pods", "--output", "wide"}, {"events", "--types", "Warning"}, {"logs", "--prefix", "--tail", "40", "--selector", "app.kubernetes.io/component in (api,worker,test)"}} {
				out, _ := exec.Command("kubectl", n.flags(args)...).CombinedOutput()
				t.Logf("kubectl %s:\n%s", args[0], out)
			}
		}
		_ = exec.Command("kubectl", n.flags([]string{"delete", "namespace", n.Name, "--wait=false"})...).Run()
	})
	n.Kubectl(t, "wait", "serviceaccount/default", "--for", "create", "--timeout", ft.Patience.String())
	return n
}

func (n Namespace) flags(args []string) []string {
	return append([]string{"--kubeconfig", n.Kubeconfig, "--namespace", n.Name}, args...)
}

// Try runs kubectl or helm in the namespace.
func (n Namespace) Try(t testing.TB, program string, args ...string) ft.Result {
	t.Helper()
	return ft.Run(t, nil, program, n.flags(args)...)
}

func (n Namespace) run(t testing.TB, program string, args []string) string {
	t.Helper()
	r := n.Try(t, program, args...)
	if r.Code != 0 {
		t.Fatalf("%s %v: %s%s", program, args, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

// Kubectl runs a command that must succeed, and returns its output.
func (n Namespace) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return n.run(t, "kubectl", args)
}

// Helm is Kubectl for helm.
func (n Namespace) Helm(t testing.TB, args ...string) string {
	t.Helper()
	return n.run(t, "helm", args)
}

// File writes text to a file that ends with the test.
func File(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "file.yaml")
	ft.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Apply creates objects from YAML.
func (n Namespace) Apply(t testing.TB, manifest string) {
	t.Helper()
	n.Kubectl(t, "apply", "--filename", File(t, "---\n"+manifest))
}

// Pods lists the pods with some labels, or all.
func (n Namespace) Pods(t testing.TB, selector string) []corev1.Pod {
	t.Helper()
	var list corev1.PodList
	ft.Must(t, json.Unmarshal([]byte(n.Kubectl(t, "get", "pods", "--selector", selector, "--output", "json")), &list))
	return list.Items
}

// Evict asks for a pod's eviction, as kubectl drain does.
func (n Namespace) Evict(t testing.TB, pod string) {
	t.Helper()
	n.Kubectl(t, "create", "--raw", "/api/v1/namespaces/"+n.Name+"/pods/"+pod+"/eviction",
		"--filename", File(t, `{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "`+pod+`"}}`))
}

// Quota adds a ResourceQuota named quota, and waits until it is in force.
func (n Namespace) Quota(t testing.TB, hard string) {
	t.Helper()
	n.Kubectl(t, "create", "quota", "quota", "--hard", hard)
	n.Kubectl(t, "wait", "quota/quota", "--for", "jsonpath={.status.used}", "--timeout", ft.Patience.String())
}

// EmptyRegistry is the address of an image registry that has no image.
func EmptyRegistry(t testing.TB) string {
	server := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// InstallSeccomp puts the chart's profile on the node as docs/kubernetes.md says, and returns its name.
func InstallSeccomp(t testing.TB) string {
	profile, err := os.ReadFile(filepath.Join(ft.Root(), "charts", "slowlane", "files", "seccomp.json"))
	ft.Must(t, err)
	dir := filepath.Join(Setting(t, "NODE_DIR"), "kubelet", "seccomp")
	ft.Must(t, os.MkdirAll(dir, 0o755))
	ft.Must(t, os.WriteFile(filepath.Join(dir, "slowlane.json"), profile, 0o644))
	return "slowlane.json"
}
