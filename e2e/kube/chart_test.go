//go:build kube

// Package kube tests the Helm chart on a real node. Run it with make test-kube.
package kube

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"slowlane/emulation"
	"slowlane/farm"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/kubetest"
	"slowlane/internal/testca"
)

// story is one release's life. Each step builds on those before.
type story struct {
	*release
	// held is a governed session that lives through it all, in pod.
	held   farm.Session
	pod    corev1.Pod
	clicks int
	// authority is the farm's from the upgrade on.
	authority testca.Authority
}

func TestTheChart(t *testing.T) {
	s := &story{release: install(t), authority: testca.New()}
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"helm test passes", func(t *testing.T) { s.Helm(t, "test", "slowlane") }},
		{"the cluster takes the optional objects", s.takesOptionalObjects},
		{"the worker may do no more than it needs", s.hasLeastPrivilege},
		{"Puppeteer drives a governed session in a warm pod", s.drivesASession},
		{"the lease lasts through an upgrade", s.lastsThroughAnUpgrade},
		{"the lease lasts through a deleted worker and a restart of Redis", s.lastsThroughDeletedPods},
		{"an audit's files reach the API", s.audits},
		{"a dev server with the farm's certificate is audited through the tunnel", s.auditsADevServer},
		{"a large lease gets its own pod, and none is left at its expiry", s.sizesAndExpires},
		{"a full quota takes the warm pod, and then shows on the session", s.waitsForQuota},
		{"an unschedulable pod and an eviction show on the session", s.waitsForANode},
		{"a failed pull shows on the session", s.failsToPull},
		{"uninstalling leaves no pod", s.uninstalls},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func (s *story) takesOptionalObjects(t *testing.T) {
	all := s.Helm(t, "template", "other", chart(), "--values", chart()+"/../testdata/everything.yaml",
		"--set", "worker.autoscaling.kind=hpa,metrics.serviceMonitor.enabled=false") // The node has no custom resources.
	s.Kubectl(t, "apply", "--dry-run=server", "--validate=strict", "--filename", kubetest.File(t, withoutPods(all)))
}

// withoutPods drops helm test's pod, whose account and classes do not exist in a dry run.
func withoutPods(manifests string) (rest string) {
	for manifest := range strings.SplitSeq(manifests, "\n---\n") {
		if !strings.Contains(manifest, "\nkind: Pod\n") {
			rest += manifest + "\n---\n"
		}
	}
	return rest
}

func (s *story) hasLeastPrivilege(t *testing.T) {
	for question, want := range map[string]string{
		"worker create pods": "yes", "worker get secrets": "no", "worker create pods --subresource=exec": "no",
		"worker list pods --all-namespaces": "no", "api list pods": "no", "browser list pods": "no",
	} {
		words := strings.Fields(question)
		args := append([]string{"auth", "can-i", "--as", "system:serviceaccount:" + s.Name + ":slowlane-" + words[0]}, words[1:]...)
		if got := strings.TrimSpace(s.Try(t, "kubectl", args...).Stdout); got != want {
			t.Errorf("may %s: %q", question, got)
		}
	}
}

func (s *story) drivesASession(t *testing.T) {
	s.pod = s.warmPod(t)
	s.held = s.lease(t, `{"device": "mobile", "cpu_rate": 4, "cpu_engine": "governor"}`)
	s.click(t, s.site)
	s.warmPod(t, agent(s.pod)) // which shows that the first was taken

	spec, resources := s.pod.Spec, s.pod.Spec.Containers[0].Resources
	if got := fmt.Sprint(resources.Requests.Cpu(), " ", resources.Limits.Cpu(), " ", resources.Limits.Memory()); got != "500m 0 2Gi" {
		t.Errorf("the CPU request, the CPU limit and the memory limit are %s", got)
	}
	if longest := int64(4.5 * 3600); *spec.ActiveDeadlineSeconds < longest || *spec.ActiveDeadlineSeconds > longest+600 {
		t.Errorf("the deadline is %d s", *spec.ActiveDeadlineSeconds)
	}
	inside := s.Kubectl(t, "exec", s.pod.Name, "--", "sh", "-c", `
		grep -E '^(Uid|CapBnd|NoNewPrivs|Seccomp):' /proc/1/status | tr -s '\t' ' '
		ls /var/run/secrets 2>&1; touch /var/tmp/x 2>&1; echo redis variables: $(env | grep -c REDIS); df -h /dev/shm`)
	for _, want := range []string{"Uid: 10001 ", "CapBnd: 0000000000000000", "NoNewPrivs: 1", "Seccomp: 2", "No such file", "Read-only file system", "redis variables: 0", "2.0G"} {
		if !strings.Contains(inside, want) {
			t.Errorf("want %q in:\n%s", want, inside)
		}
	}
}

// click checks that the held session still has its page and its conditions.
func (s *story) click(t *testing.T, url string) {
	t.Helper()
	s.clicks++
	if seen := drive(t, s.held.CDPURL, url); seen.Clicks != s.clicks || seen.Width != 412 || seen.Slowdown < 2 {
		t.Errorf("at click %d the page saw %+v", s.clicks, seen)
	}
}

func (s *story) isAdopted(t *testing.T) {
	t.Helper()
	s.held.Worker = s.await(t, s.held.ID, func(now farm.Session) bool { return ready(now) && now.Worker != s.held.Worker }).Worker
	s.click(t, "")
}

// The old token still opens the API afterwards, which shows that the secrets were kept.
func (s *story) lastsThroughAnUpgrade(t *testing.T) {
	kubetest.InstallSeccomp(t)
	s.values = append(s.values, "--set-file", "farm.siteCA="+kubetest.File(t, s.authority.PEM()))
	s.upgrade(t, "browser.sandbox=localhostProfile", "clusterDNS=false", "farm.publicURL=https://slowlane.invalid")
	s.isAdopted(t)
	s.warmPod(t, agent(s.pod))
	if health, err := s.Health(t.Context()); err != nil || !health.Workers[0].Sandbox || health.Workers[0].Index <= 0 {
		t.Errorf("want the sandbox on and the node calibrated, got %+v, %v", health.Workers, err)
	}
}

func (s *story) lastsThroughDeletedPods(t *testing.T) {
	s.Kubectl(t, "delete", "pod", "--selector", workers, "--grace-period", "0", "--force")
	s.isAdopted(t)

	s.Kubectl(t, "delete", "pod", "slowlane-redis-0")
	s.Kubectl(t, "wait", "pod/slowlane-redis-0", "--for", "create", "--timeout", "5m")
	s.Kubectl(t, "wait", "pods", "--selector", "app.kubernetes.io/component in (api,worker,redis)", "--for", "condition=Ready", "--timeout", "5m")
	s.await(t, s.held.ID, ready)
	s.click(t, "")
}

func (s *story) audits(t *testing.T) {
	req := farm.StartAuditRequest{URL: s.site, TimeoutS: new(120.0)}
	req.CPUEngine = emulation.EngineGovernor
	audit, err := s.RunAudit(t.Context(), req, func(farm.Progress) {})
	ft.Must(t, err)
	if audit.Report == nil || len(audit.Report.Artifacts) == 0 {
		t.Fatalf("the audit is %+v", audit)
	}
	for _, artifact := range audit.Report.Artifacts {
		file, err := s.Artifact(t.Context(), artifact.ID)
		ft.Must(t, err)
		if n, err := io.Copy(io.Discard, file); n == 0 || errors.Join(err, file.Close()) != nil {
			t.Errorf("%s has %d bytes: %v", artifact.ID, n, err)
		}
	}
}

func (s *story) auditsADevServer(t *testing.T) {
	server := httptest.NewUnstartedServer(http.FileServer(http.Dir("testdata")))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{s.authority.Issue("localhost")}}
	server.StartTLS()
	defer server.Close()
	port := server.Listener.Addr().(*net.TCPAddr).Port
	req := farm.StartAuditRequest{URL: fmt.Sprint("https://localhost:", port), TimeoutS: new(120.0)}
	req.CPUEngine = emulation.EngineGovernor
	if _, err := s.RunAudit(t.Context(), req, func(farm.Progress) {}); !farm.HasCode(err, farm.CodeEgressDenied) {
		t.Fatalf("without a tunnel: %v", err)
	}
	tunnel, err := s.OpenTunnel(t.Context(), port)
	ft.Must(t, err)
	defer tunnel.Close()
	req.TunnelID = tunnel.ID
	audit, err := s.RunAudit(t.Context(), req, func(farm.Progress) {})
	ft.Must(t, err)
	if audit.Metadata.Tunnel == nil || audit.Report.Metric(farm.MetricLCP).Value == nil {
		t.Errorf("the audit is %+v", audit)
	}
}

func (s *story) sizesAndExpires(t *testing.T) {
	warm := s.warmPod(t, agent(s.pod))
	large := s.lease(t, `{"cpu_rate": 1.8, "cpu_engine": "governor", "ttl_s": 30}`)
	own := browsers + ",slowlane.agent notin (" + agent(s.pod) + "," + agent(warm) + ")"
	var found *corev1.Pod
	for _, pod := range s.Pods(t, own) {
		if pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue() == 806 { // 1/1.8 + 0.25
			found = &pod
		}
	}
	if found == nil {
		t.Fatal("no new pod requests the lease's share")
	}
	if end := s.await(t, large.ID, ended); end.EndReason != farm.EndExpired || end.Failure != nil {
		t.Errorf("it ended as %s, %v", end.EndReason, end.Failure)
	}
	s.awaitNoPods(t, "slowlane.agent="+agent(*found))
}

func waitsFor(text string) func(farm.Session) bool {
	return func(s farm.Session) bool { return strings.Contains(s.WaitingFor, text) }
}

func (s *story) end(t *testing.T, sessions ...farm.Session) {
	t.Helper()
	for _, session := range sessions {
		_, err := s.Release(t.Context(), session.ID)
		ft.Must(t, err)
	}
}

func (s *story) waitsForQuota(t *testing.T) {
	s.warmPod(t, agent(s.pod))
	s.Quota(t, fmt.Sprint("pods=", len(s.Pods(t, ""))))
	first := s.lease(t, `{"cpu_rate": 3, "cpu_engine": "governor"}`)
	second := s.ask(t, `{}`)
	s.await(t, second.ID, waitsFor("exceeded quota"))
	s.end(t, first)
	s.await(t, second.ID, ready)
	s.end(t, second)
	s.Kubectl(t, "delete", "quota", "quota")
}

func (s *story) waitsForANode(t *testing.T) {
	s.warmPod(t, agent(s.pod))
	s.Kubectl(t, "cordon", "node")
	large := s.ask(t, `{"cpu_rate": 3, "cpu_engine": "governor"}`)
	s.await(t, large.ID, waitsFor("no node can take a browser"))
	s.Kubectl(t, "uncordon", "node")
	s.await(t, large.ID, ready)

	for _, pod := range s.Pods(t, browsers) {
		if pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue() == 583 {
			s.Evict(t, pod.Name)
		}
	}
	if end := s.await(t, large.ID, ended); end.EndReason != farm.EndLost || end.Failure == nil || end.Failure.Code != "evicted" {
		t.Errorf("it ended as %s, %v", end.EndReason, end.Failure)
	}
}

func (s *story) failsToPull(t *testing.T) {
	s.Kubectl(t, "set", "env", "deployment/slowlane-worker", "SLOWLANE_IMAGE="+kubetest.EmptyRegistry(t)+"/browser:1")
	s.Kubectl(t, "rollout", "status", "deployment/slowlane-worker", "--timeout", "5m")
	s.await(t, s.held.ID, func(now farm.Session) bool { return now.Worker != s.held.Worker })
	waiting := s.ask(t, `{}`)
	s.await(t, waiting.ID, waitsFor("cannot get the image"))
	s.end(t, waiting)
}

func (s *story) uninstalls(t *testing.T) {
	s.await(t, s.held.ID, ready)
	s.Helm(t, "uninstall", "slowlane")
	s.awaitNoPods(t, "")
}
