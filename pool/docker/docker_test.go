//go:build docker

package docker

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
	"slowlane/pool"
	"slowlane/pool/drivertest"
)

func newDriver(t *testing.T, c Config) *Driver {
	d, err := New(c)
	ft.Must(t, err)
	t.Cleanup(func() { ft.Must(t, d.Close()) })
	return d
}

func image(t *testing.T) string {
	if os.Getenv("SLOWLANE_TEST_IMAGE") == "" {
		t.Fatal("run this under scripts/with-docker.sh")
	}
	return os.Getenv("SLOWLANE_TEST_IMAGE")
}

func docker(t *testing.T, args ...string) string {
	r := ft.Run(t, nil, "docker", args...)
	if r.Code != 0 {
		t.Fatalf("docker %v: %s", args, r.Stderr)
	}
	return r.Stdout
}

func TestDockerConformance(t *testing.T) {
	drivertest.Run(t, drivertest.Subject{
		New: func(t *testing.T, farmID, chrome string) pool.Driver {
			return newDriver(t, Config{FarmID: farmID, Image: image(t), Args: []string{"--chrome", chrome}})
		},
		Leftovers: func(t *testing.T, id string) []string {
			return strings.Fields(docker(t, "ps", "--all", "--quiet", "--filter", "name="+id))
		},
		Freeze:  func(t *testing.T, id string) { docker(t, "pause", name(id)) },
		Sandbox: true,
	})
}

func TestDockerContainersAreLockedDown(t *testing.T) {
	network := farm.NewID("slowlane-test")
	docker(t, "network", "create", network)
	t.Cleanup(func() { _ = exec.Command("docker", "network", "rm", network).Run() })
	ref, _, err := drivertest.Start(t, newDriver(t, Config{FarmID: farm.NewID("farm"), Image: image(t), Network: network, MemoryMB: 1024}))
	ft.Must(t, err)

	seen := docker(t, "exec", name(ref.ID), "sh", "-c", `
		grep -E '^(Uid|CapBnd|NoNewPrivs|Seccomp):' /proc/1/status | tr -s '\t' ' '
		touch /var/x 2>&1
		cd /sys/fs/cgroup; echo limits $(cat memory.max pids.max memory/memory.limit_in_bytes pids/pids.max 2>/dev/null)
		for p in /proc/[0-9]*; do
			grep -qa 'type=rendere[r]' $p/cmdline && echo renderer in $(grep NSpid $p/status | wc -w) words
		done; true`)
	// A sandboxed renderer has an id in PID namespaces below the container's.
	for _, want := range []string{"Uid: 10001 ", "CapBnd: 0000000000000000", "NoNewPrivs: 1", "Seccomp: 2", "Read-only file system", "limits 1073741824 2048", "renderer in "} {
		if !strings.Contains(seen, want) || strings.Contains(seen, "renderer in 2 words") {
			t.Errorf("want %q, and no renderer outside the sandbox, in:\n%s", want, seen)
		}
	}
}

func TestAMissingImageOrEngineNamesTheRemedy(t *testing.T) {
	if _, err := newDriver(t, Config{Image: "slowlane-no-such-image"}).Describe(t.Context()); !farm.HasCode(err, "image_missing") {
		t.Errorf("got %v", err)
	}
	t.Setenv("DOCKER_HOST", "unix://"+t.TempDir()+"/none.sock")
	if _, err := newDriver(t, Config{}).Describe(t.Context()); !farm.HasCode(err, "docker_unavailable") {
		t.Errorf("got %v", err)
	}
}
