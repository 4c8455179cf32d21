package kubernetes

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
	"slowlane/pool"
)

func readTemplate(t testing.TB, text string) (corev1.PodTemplateSpec, error) {
	path := filepath.Join(t.TempDir(), "pod.yaml")
	ft.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return ReadTemplate(path)
}

const template = `metadata:
  labels: {team: web, slowlane.farm: another}

spec:
  nodeSelector: {pool: browsers}
  containers:
    - name: browser
      securityContext: {allowPrivilegeEscalation: true}
      resources:
        requests: {memory: 300Mi}
`

func TestAPodIsTheTemplateWithWhatTheDriverDecides(t *testing.T) {
	for _, text := range []string{template, "\ufeff" + strings.ReplaceAll(template, "\n", "\r\n")} {
		read, err := readTemplate(t, text)
		ft.Must(t, err)
		d := &Driver{Config: Config{FarmID: "farm_a", Template: read, MemoryMB: 1024, WarmCPU: 0.5, WarmFor: time.Minute, MaxTTL: time.Hour}}
		for share, cpu := range map[float64]string{0: "500m", 1/3.0 + 0.25: "583m", 1: "1"} {
			pod := d.pod(pool.Spec{Instance: pool.Instance{ID: "agt_b", Worker: "wrk_c"}, Secret: "secret", Share: share})
			s, c := pod.Spec, pod.Spec.Containers[0]
			got := fmt.Sprintln(pod.Name, pod.Labels, s.NodeSelector, *s.ActiveDeadlineSeconds, *s.AutomountServiceAccountToken, *c.SecurityContext.AllowPrivilegeEscalation,
				c.Resources.Requests.Cpu(), c.Resources.Requests.Memory(), c.Resources.Limits.Cpu(), c.Resources.Limits.Memory(), len(c.Env))
			want := "slowlane-agt-b map[slowlane.agent:agt_b slowlane.farm:farm_a slowlane.worker:wrk_c team:web] map[pool:browsers] 3840 false false " + cpu + " 300Mi 0 1Gi 1\n"
			if got != want {
				t.Errorf("got  %swant %s", got, want)
			}
		}
	}
}

func TestABadTemplateNamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"spec: {nodeSelecter: {}}":                                             "nodeSelecter",
		"spec: {hostNetwork: true}":                                            "hostNetwork",
		"spec: {automountServiceAccountToken: true}":                           "no token",
		"spec: {containers: [{name: browser, resources: {limits: {cpu: 1}}}]}": "CPU limit",
		"spec: {containers: [{name: browser, image: x}]}":                      "image",
		"spec: {containers: [{name: sidecar}]}":                                "another container",
	} {
		if _, err := readTemplate(t, text); !farm.HasCode(err, "invalid_request") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", text, err)
		}
	}
}

func FuzzATemplateNeverUnlocksThePod(f *testing.F) {
	f.Add(template)
	f.Fuzz(func(t *testing.T, text string) {
		read, err := readTemplate(t, text)
		if err != nil {
			return
		}
		s := (&Driver{Config: Config{Template: read, MemoryMB: 256}}).pod(pool.Spec{}).Spec
		if c := agentIn(&s); *s.AutomountServiceAccountToken || !c.Resources.Limits.Cpu().IsZero() || c.Resources.Limits.Memory().String() != "256Mi" {
			t.Errorf("got %+v", s)
		}
	})
}

// These are the ends that the node of make test-kube cannot safely be driven to.
func TestAPodsEndIsExplained(t *testing.T) {
	for status, want := range map[string]string{
		`{phase: Failed, reason: Evicted, message: low on memory}`:                                                       "evicted",
		`{phase: Failed, conditions: [{type: DisruptionTarget, status: "True", reason: PreemptionByScheduler}]}`:         "evicted",
		`{phase: Running, conditions: [{type: DisruptionTarget, status: "True", reason: EvictionByEvictionAPI}]}`:        "",
		`{phase: Failed, reason: DeadlineExceeded}`:                                                                      "pod_failed",
		`{phase: Succeeded, containerStatuses: [{name: browser, state: {terminated: {exitCode: 0}}}]}`:                   "",
		`{phase: Failed, containerStatuses: [{name: browser, state: {terminated: {exitCode: 137, reason: OOMKilled}}}]}`: "out_of_memory",
	} {
		pod, got := &corev1.Pod{}, ""
		ft.Must(t, yaml.UnmarshalStrict([]byte(status), &pod.Status))
		if why := fate(sighting{pod: pod}); why != nil {
			got = why.Code
		}
		if got != want {
			t.Errorf("%s gave %q", status, got)
		}
	}
}

func TestTheSelectedContextIsNeverUsed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config")
	ft.Must(t, os.WriteFile(path, []byte(`{current-context: a, contexts: [{name: a, context: {cluster: a, namespace: lab}}], clusters: [{name: a, cluster: {server: "https://cluster.invalid"}}]}`), 0o600))
	t.Setenv("KUBECONFIG", path)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	if _, err := New(Config{}); !farm.HasCode(err, "invalid_request") {
		t.Errorf("got %v", err)
	}
	if d, err := New(Config{Kubeconfig: path}); err != nil || d.Namespace != "lab" { // New makes no call.
		t.Errorf("got %+v, %v", d, err)
	}
}

// Every lease agent is this same binary, and pays for all that it links.
func TestOnlyCoreV1IsLinked(t *testing.T) {
	listing := ft.Run(t, nil, "go", "list", "-deps", "slowlane/cmd/slowlane").Stdout
	if !strings.Contains(listing, "\nk8s.io/api/core/v1\n") || strings.Count(listing, "\nk8s.io/api/") != 1 {
		t.Errorf("%d API groups are linked", strings.Count(listing, "\nk8s.io/api/"))
	}
}
