//go:build kube

package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/kubetest"
	"slowlane/pool"
	"slowlane/pool/drivertest"
)

func newDriver(t *testing.T, ns kubetest.Namespace, change func(*Config)) *Driver {
	c := Config{
		FarmID: farm.NewID("farm"), Image: "slowlane-test/slowlane-browser:" + kubetest.Setting(t, "TAG"),
		Kubeconfig: ns.Kubeconfig, Namespace: ns.Name,
	}
	c.Template.Spec.SecurityContext = &corev1.PodSecurityContext{
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeLocalhost, LocalhostProfile: new(kubetest.InstallSeccomp(t))},
	}
	if change != nil {
		change(&c)
	}
	d, err := New(c)
	ft.Must(t, err)
	t.Cleanup(func() { ft.Must(t, d.Close()) })
	return d
}

// containers asks the node's runtime, not Kubernetes, for an agent's containers.
func containers(t *testing.T, id, filter string) []string {
	r := ft.Run(t, nil, "ctr", "--namespace", "k8s.io", "containers", "list", "--quiet", `labels."io.kubernetes.pod.name"==`+name(id)+filter)
	if r.Code != 0 {
		t.Fatal(r.Stderr)
	}
	return strings.Fields(r.Stdout)
}

func signal(t *testing.T, id, name string) {
	agent := containers(t, id, `,labels."io.kubernetes.container.name"==`+agentContainer)
	if len(agent) != 1 || ft.Run(t, nil, "ctr", "--namespace", "k8s.io", "tasks", "kill", "--signal", name, agent[0]).Code != 0 {
		t.Fatalf("no %s for %v", name, agent)
	}
}

func leftovers(t *testing.T, ns kubetest.Namespace, id string) (left []string) {
	for _, pod := range ns.Pods(t, labelAgent+"="+id) {
		left = append(left, pod.Name)
	}
	tasks := ft.Run(t, nil, "ctr", "--namespace", "k8s.io", "tasks", "list", "--quiet").Stdout
	for _, container := range containers(t, id, "") {
		if strings.Contains(tasks, container) {
			left = append(left, container)
		}
	}
	return left
}

func TestConformance(t *testing.T) {
	ns := kubetest.NewNamespace(t)
	drivertest.Run(t, drivertest.Subject{
		New: func(t *testing.T, farmID, chrome string) pool.Driver {
			return newDriver(t, ns, func(c *Config) { c.FarmID, c.Args = farmID, []string{"--chrome", chrome} })
		},
		Leftovers: func(t *testing.T, id string) []string { return leftovers(t, ns, id) },
		Freeze:    func(t *testing.T, id string) { signal(t, id, "SIGSTOP") },
		Sandbox:   true,
	})
}

func expect(t *testing.T, err error, code, text string) {
	t.Helper()
	if !farm.HasCode(err, code) || !strings.Contains(err.Error(), text) || farm.AsError(err).Hint == "" {
		t.Errorf("want %s with %q and a hint, got %#v", code, text, farm.AsError(err))
	}
}

func TestAStartThatFailsSaysWhy(t *testing.T) {
	// It gives up at the first lack of room, or failed pull.
	start := func(t *testing.T, ns kubetest.Namespace, share float64, change func(*Config)) error {
		d, id := newDriver(t, ns, change), farm.NewID("agt")
		ctx, cancel := context.WithTimeout(t.Context(), ft.Patience)
		defer cancel()
		_, err := d.Start(ctx, pool.Spec{Instance: pool.Instance{ID: id}, Secret: "secret", Share: share, Delayed: func(d *pool.Delay) {
			if d.NoRoom || d.Reason.Code == "image_pull_failed" {
				cancel()
			}
		}})
		ft.Must(t, d.Stop(t.Context(), id))
		if left := ns.Pods(t, labelAgent+"="+id); len(left) > 0 {
			t.Error("Stop left its pod")
		}
		return err
	}
	ns := kubetest.NewNamespace(t)
	t.Run("too little CPU", func(t *testing.T) {
		err := start(t, ns, 4096, nil)
		expect(t, err, "unschedulable", "Insufficient cpu")
		if !errors.As(err, new(*pool.Delay)) {
			t.Error("it is not a delay")
		}
	})
	t.Run("no node matches", func(t *testing.T) {
		expect(t, start(t, ns, 0, func(c *Config) { c.Template.Spec.NodeSelector = map[string]string{"pool": "none"} }), "unschedulable", "selector")
	})
	t.Run("a failed pull", func(t *testing.T) {
		image := kubetest.EmptyRegistry(t) + "/browser:1"
		expect(t, start(t, ns, 0, func(c *Config) { c.Image = image }), "image_pull_failed", image)
	})
	t.Run("a seccomp profile that is not on the node", func(t *testing.T) {
		expect(t, start(t, ns, 0, func(c *Config) { c.Template.Spec.SecurityContext.SeccompProfile.LocalhostProfile = new("absent.json") }), "start_failed", "absent.json")
	})
	t.Run("the default seccomp profile forbids the sandbox", func(t *testing.T) {
		_, _, err := drivertest.Start(t, newDriver(t, ns, func(c *Config) {
			c.Template.Spec.SecurityContext.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
		}))
		expect(t, err, "sandbox_unavailable", "sandbox")
	})
	t.Run("Describe finds what can be known without a pod", func(t *testing.T) {
		_, err := newDriver(t, ns, func(c *Config) { c.Template.Spec.SecurityContext = nil }).Describe(t.Context())
		expect(t, err, "pod_refused", "violates PodSecurity")
		_, err = newDriver(t, ns, func(c *Config) { c.Template.Spec.RuntimeClassName = new("absent") }).Describe(t.Context())
		expect(t, err, "pod_refused", "RuntimeClass")
		_, err = newDriver(t, ns, func(c *Config) { c.Owner = "absent" }).Describe(t.Context())
		expect(t, err, "invalid_request", "absent")
	})
	t.Run("a quota", func(t *testing.T) {
		ns.Quota(t, "requests.cpu=100m")
		expect(t, start(t, ns, 0, nil), "cluster_quota", "requests.cpu=100m")
		ns.Kubectl(t, "delete", "quota", "quota")
		ns.Quota(t, "limits.cpu=8")
		expect(t, start(t, ns, 0, nil), "cluster_quota", "must specify limits.cpu")
	})
}

func TestAPodThatIsTakenAwaySaysWhy(t *testing.T) {
	ns := kubetest.NewNamespace(t)
	ns.Kubectl(t, "create", "configmap", "owner")
	d := newDriver(t, ns, func(c *Config) { c.Owner = "owner" })
	for _, c := range []struct {
		name, code, text string
		act              func(t *testing.T, id string)
	}{
		{"evicted", "evicted", "EvictionByEvictionAPI", func(t *testing.T, id string) { ns.Evict(t, name(id)) }},
		{"killed", "pod_failed", "code 137", func(t *testing.T, id string) { signal(t, id, "SIGKILL") }},
		{"its owner deleted", "pod_deleted", "deleted", func(t *testing.T, _ string) { ns.Kubectl(t, "delete", "configmap", "owner") }},
	} {
		t.Run(c.name, func(t *testing.T) {
			ref, _, err := drivertest.Start(t, d)
			ft.Must(t, err)
			c.act(t, ref.ID)
			ft.Eventually(t, func() error {
				if left := leftovers(t, ns, ref.ID); len(left) > 0 {
					return fmt.Errorf("left behind: %v", left)
				}
				return nil
			})
			fate := d.Fate(t.Context(), ref.ID)
			if fate == nil {
				t.Fatal("it has no fate")
			}
			expect(t, fate, c.code, c.text)
		})
	}
}
