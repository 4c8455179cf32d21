package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"slowlane/browser/chrome/chrometest"
	"slowlane/emulation"
	"slowlane/emulation/governor/procfs"
	"slowlane/farm"
	"slowlane/internal/farmtest"
)

func governorPages() http.Handler { return http.FileServer(http.Dir("testdata/governor")) }

// testGovernedWork holds for every driver. url and otherURL serve governorPages as two sites.
func testGovernedWork(t *testing.T, f *farmtest.Farm, url, otherURL string) {
	s := f.Lease(fmt.Sprintf(`{"url": "%s/?other=%s/"}`, url, otherURL))
	measure := func(change emulation.Change) (ms map[string]struct{ Best, Mean float64 }) {
		_, err := f.Emulate(t.Context(), s.ID, change)
		farmtest.Must(t, err)
		f.Node(&ms, "clients/governor.js", s.CDPURL)
		t.Log(ms)
		return ms
	}
	governed := func(rate float64) emulation.Change {
		return emulation.Change{Conditions: emulation.Conditions{CPURate: &rate}}
	}
	mild, slow, reset := measure(governed(1.5)), measure(governed(20)), measure(emulation.Change{Reset: true})
	for _, place := range []string{"page", "worker", "frame"} {
		// A busy machine alone can make work five times slower.
		if slow[place].Mean < max(5*mild[place].Best, 10*reset[place].Best) {
			t.Errorf("%s: %.1f ms at 1.5x, %.1f ms at 20x and %.1f ms after the reset", place, mild[place].Best, slow[place].Mean, reset[place].Best)
		}
	}
	_, err := f.Release(t.Context(), s.ID)
	farmtest.Must(t, err)
}

// governorStatus returns a line of /proc/PID/status, or "" if the process is gone.
func governorStatus(pid int, key string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, value, _ := strings.Cut(string(text), "\n"+key+":\t")
	value, _, _ = strings.Cut(value, "\n")
	return value
}

// pausedLease opens a session that is always in debt, and returns the processes
// of its lease, the agent first, once a renderer has been seen paused.
func pausedLease(t *testing.T, f *farmtest.Farm, url string, agents func() []int) (s farm.Session, lease []procfs.Process) {
	s = f.Lease(fmt.Sprintf(`{"url": "%s/?spin", "cpu_rate": 6, "cpu_engine": "governor"}`, url))
	farmtest.Eventually(t, func() error {
		for _, agent := range agents() {
			lease = procfs.Tree(agent)
			if slices.ContainsFunc(lease, func(p procfs.Process) bool { return strings.Contains(governorStatus(p.PID, "State"), "stop") }) {
				return nil
			}
		}
		return fmt.Errorf("no renderer of %s is paused", s.ID)
	})
	return s, lease
}

func awaitLeaseGone(t *testing.T, lease []procfs.Process) {
	farmtest.Eventually(t, func() error {
		for _, p := range lease {
			if state := governorStatus(p.PID, "State"); state != "" && !strings.Contains(state, "zombie") {
				return fmt.Errorf("process %d is left: %s", p.PID, state)
			}
		}
		return nil
	})
}

// starveLease puts a lease on one core, with busy loops beside it until the test ends.
func starveLease(t *testing.T, lease []procfs.Process, loops int) {
	var allowed, one unix.CPUSet
	farmtest.Must(t, unix.SchedGetaffinity(0, &allowed))
	for core := 0; one.Count() == 0; core++ {
		if allowed.IsSet(core) {
			one.Set(core)
		}
	}
	for _, p := range lease {
		for _, tid := range procfs.Threads(p.PID) {
			_ = unix.SchedSetaffinity(tid, &one) // it may have ended
		}
	}
	ctx, stop := context.WithCancel(t.Context())
	t.Cleanup(stop)
	for range loops {
		loop := exec.CommandContext(ctx, "sh", "-c", "while kill -0 $PPID; do :; done")
		// The kernel may share a core between login sessions first, so each loop gets its own.
		loop.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		farmtest.Must(t, loop.Start())
		t.Cleanup(func() { _ = loop.Wait() })
		farmtest.Must(t, unix.SchedSetaffinity(loop.Process.Pid, &one))
	}
}

func TestGovernor(t *testing.T) {
	f := farmtest.Up(t, "--max-cpu-rate", "20")
	site := chrometest.Serve(t, governorPages())
	agents := func() []int { return procfs.Children(f.Process.PID()) }
	release := func(t *testing.T, s farm.Session) {
		_, err := f.Release(t.Context(), s.ID)
		farmtest.Must(t, err)
	}

	t.Run("page, worker and frame follow live changes and a reset", func(t *testing.T) {
		testGovernedWork(t, f, site.URL, site.OtherURL)
	})

	t.Run("the end of a lease leaves nothing stopped", func(t *testing.T) {
		s, lease := pausedLease(t, f, site.URL, agents)
		release(t, s)
		awaitLeaseGone(t, lease)
	})

	t.Run("kill -9 of the agent leaves nothing stopped", func(t *testing.T) {
		s, lease := pausedLease(t, f, site.URL, agents)
		farmtest.Must(t, syscall.Kill(lease[0].PID, syscall.SIGKILL))
		awaitLeaseGone(t, lease)
		f.AwaitState(s.ID, farm.StateEnded)
	})

	t.Run("tiers are calibrated and delivered", func(t *testing.T) {
		s := f.Lease(`{"cpu_tier": "low-tier-mobile", "network": "Fast 4G", "network_engine": "link"}`)
		defer release(t, s)
		low := s.Emulation.CPU.Rate
		var v farm.Verification
		f.Node(&v, "clients/verify.js", s.ID)
		if c := v.CPU.Slowdown; low <= 1 || math.Abs(*c.Asked-low) > 0.01 || *c.Delivered < 0.8*low {
			t.Errorf("the tier's rate is %v; verify says asked %v, delivered %v", low, *c.Asked, *c.Delivered)
		}
		if c := v.Network.UploadKbps; *c.Asked != 1500 || *c.Delivered > 2*1500 {
			t.Errorf("upload: asked %v, delivered %v", *c.Asked, *c.Delivered)
		}

		mid, err := f.Emulate(t.Context(), s.ID, emulation.Change{Conditions: emulation.Conditions{CPUTier: "mid-tier-mobile"}})
		farmtest.Must(t, err)
		if mid.CPU.Rate >= low || mid.CPU.Rate < 1 {
			t.Errorf("the low tier is %vx, and the mid tier %vx with the warning %q", low, mid.CPU.Rate, mid.Warning)
		}
	})

	t.Run("a starved run comes back contended", func(t *testing.T) {
		s, lease := pausedLease(t, f, site.URL, agents)
		defer release(t, s)
		_, err := f.Emulate(t.Context(), s.ID, emulation.Change{Reset: true})
		farmtest.Must(t, err)
		starveLease(t, lease, 4)

		r := f.CLI("session", "verify", s.ID, "--json")
		var v farm.Verification
		farmtest.Must(t, json.Unmarshal([]byte(r.Stdout), &v))
		if r.Code != 1 || v.Status != farm.Deviates || !v.Fidelity.Contended() || v.Fidelity.Evidence.RunQueueMS == 0 {
			t.Errorf("exit code %d:\n%s%s", r.Code, r.Stdout, r.Stderr)
		}
	})

	t.Run("verify for people, and its refusals", func(t *testing.T) {
		s := f.Lease(`{"cpu_rate": 2, "network": "Offline"}`)
		r := f.CLI("session", "verify", s.ID)
		t.Log(r.Stdout)
		for _, want := range []string{"slowdown  governor  2x", "offline: no request", "fidelity: "} {
			if !strings.Contains(r.Stdout, want) {
				t.Errorf("%q is missing from:\n%s%s", want, r.Stdout, r.Stderr)
			}
		}
		path := "/v1/sessions/" + s.ID + "/emulation/verify"
		if resp, body := f.Request(http.MethodPost, path, `{"cpu_rate": 4}`); resp.StatusCode != http.StatusBadRequest {
			t.Errorf("with a field: %s %s", resp.Status, body)
		}
		release(t, s)
		if resp, body := f.Request(http.MethodPost, path, ""); resp.StatusCode != http.StatusGone {
			t.Errorf("after the end: %s %s", resp.Status, body)
		}
	})
}
