//go:build kube

package kube

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"slowlane/farm"
	"slowlane/farm/client"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/kubetest"
)

const (
	browsers = "app.kubernetes.io/component=browser"
	workers  = "app.kubernetes.io/component=worker"
)

// release is the chart, installed as slowlane, with a client that goes through its Service.
type release struct {
	kubetest.Namespace
	*client.Client
	site   string
	values []string
}

func install(t *testing.T) *release {
	r := &release{Namespace: kubetest.NewNamespace(t)}
	listener, err := net.Listen("tcp", kubetest.Setting(t, "NODE_IP")+":0")
	ft.Must(t, err)
	site := &http.Server{Handler: http.FileServer(http.Dir("testdata"))}
	go func() { _ = site.Serve(listener) }()
	t.Cleanup(func() { _ = site.Close() })
	r.site = "http://" + listener.Addr().String() + "/"

	for _, claim := range []string{"slowlane-artifacts", "data-slowlane-redis-0"} {
		dir := filepath.Join(kubetest.Setting(t, "NODE_DIR"), r.Name+claim)
		ft.Must(t, os.Mkdir(dir, 0o777))
		ft.Must(t, os.Chown(dir, 10001, 10001)) // fsGroup does not apply to a hostPath.
		r.Apply(t, fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s-%[2]s}, spec: {claimRef: {namespace: %[1]s, name: %[2]s},
			capacity: {storage: 10Gi}, accessModes: [ReadWriteOnce], hostPath: {path: %[3]q}}}`, r.Name, claim, dir))
	}
	tag := kubetest.Setting(t, "TAG")
	r.upgrade(t, "image.registry=slowlane-test", "image.tag="+tag, "redis.image=slowlane-test/redis:"+tag,
		"worker.warm=1", "farm.allowNet={"+listener.Addr().String()+"}")

	token, err := base64.StdEncoding.DecodeString(r.Kubectl(t, "get", "secret", "slowlane", "--output", "jsonpath={.data.token}"))
	ft.Must(t, err)
	r.Client, err = client.New("http://"+r.Kubectl(t, "get", "service", "slowlane", "--output", "jsonpath={.spec.clusterIP}")+":7700", string(token))
	ft.Must(t, err)
	return r
}

func chart() string { return filepath.Join(ft.Root(), "charts", "slowlane") }

// upgrade adds values, and returns when only the new pods are left.
func (r *release) upgrade(t *testing.T, values ...string) {
	t.Helper()
	for _, value := range values {
		r.values = append(r.values, "--set", value)
	}
	r.Helm(t, append([]string{"upgrade", "--install", "slowlane", chart(), "--wait", "--timeout", "5m"}, r.values...)...)
	eventually(t, func() error {
		if n := len(r.Pods(t, "app.kubernetes.io/component in (api,worker)")); n != 2 {
			return fmt.Errorf("the API and the worker have %d pods", n)
		}
		return nil
	})
}

// eventually is ft.Eventually for checks that start kubectl.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	ft.Eventually(t, func() error {
		err := check()
		if err != nil {
			time.Sleep(time.Second)
		}
		return err
	})
}

// ask opens a session without waiting for it.
func (r *release) ask(t *testing.T, request string) farm.Session {
	t.Helper()
	req := farm.OpenRequest{WaitS: new(0.0), IdleS: new(0.0), TTLS: new(3600.0)}
	ft.Must(t, json.Unmarshal([]byte(request), &req))
	s, err := r.Open(t.Context(), req)
	ft.Must(t, err)
	return s
}

// await waits until a session is as wanted. The API may be away meanwhile.
func (r *release) await(t *testing.T, id string, wanted func(farm.Session) bool) (s farm.Session) {
	t.Helper()
	eventually(t, func() (err error) {
		if s, err = r.Session(t.Context(), id); err != nil || wanted(s) {
			return err
		}
		if s.State == farm.StateEnded {
			t.Fatalf("the session ended: %s: %v", s.EndReason, s.Failure)
		}
		return fmt.Errorf("the session is %+v", s)
	})
	return s
}

func ready(s farm.Session) bool { return s.State == farm.StateReady }
func ended(s farm.Session) bool { return s.State == farm.StateEnded }

func (r *release) lease(t *testing.T, request string) farm.Session {
	t.Helper()
	return r.await(t, r.ask(t, request).ID, ready)
}

// warmPod waits until the one browser pod that is not among others is warm.
func (r *release) warmPod(t *testing.T, others ...string) (pod corev1.Pod) {
	t.Helper()
	eventually(t, func() error {
		selector := browsers
		for _, agent := range others {
			selector += ",slowlane.agent!=" + agent
		}
		health, err := r.Health(t.Context())
		pods := r.Pods(t, selector)
		if err != nil || len(health.Workers) != 1 || health.Workers[0].Warm != 1 || len(pods) != 1 {
			return fmt.Errorf("%d pods, %+v, %w", len(pods), health.Workers, err)
		}
		pod = pods[0]
		return nil
	})
	return pod
}

func agent(pod corev1.Pod) string { return pod.Labels["slowlane.agent"] }

func (r *release) awaitNoPods(t *testing.T, selector string) {
	t.Helper()
	eventually(t, func() error {
		if pods := r.Pods(t, selector); len(pods) > 0 {
			return fmt.Errorf("%d pods are left, %s among them", len(pods), pods[0].Name)
		}
		return nil
	})
}

// page is what testdata/drive.mjs saw.
type page struct {
	Clicks, Width int
	Slowdown      float64
}

func drive(t *testing.T, args ...string) (p page) {
	t.Helper()
	r := ft.Run(t, nil, "node", append([]string{"testdata/drive.mjs"}, args...)...)
	if err := json.Unmarshal([]byte(r.Stdout), &p); err != nil {
		t.Fatalf("Puppeteer: %s%s", r.Stdout, r.Stderr)
	}
	return p
}
