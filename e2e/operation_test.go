package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

func TestADrainingFarmFinishesWhatRunsAndTakesNothingNew(t *testing.T) {
	f := ft.Up(t, "--drain-timeout", "10m", "--metrics-listen", "127.0.0.1:0")
	metrics := f.Process.Await(`Metrics +(\S+)`)
	_, err := f.Release(t.Context(), f.Lease(`{}`).ID)
	ft.Must(t, err)
	s := f.Lease(`{}`)
	samples := scrape(t, metrics)
	for name, want := range map[string]float64{
		"slowlane_demand": 1, `slowlane_sessions{state="running"}`: 1, `slowlane_sessions_ended_total{reason="released"}`: 1,
		"slowlane_session_wait_seconds_count": 2, `slowlane_session_wait_seconds_bucket{le="300"}`: 2, "slowlane_workers": 1, "slowlane_redis_up": 1,
	} {
		if samples[name] != want {
			t.Errorf("%s is %v, want %v", name, samples[name], want)
		}
	}
	if _, body := f.Request(http.MethodGet, "/metrics", ""); !strings.Contains(body, "slowlane_demand 1") {
		t.Errorf("the API's own /metrics is %.200s", body)
	}

	ft.Must(t, syscall.Kill(f.Process.PID(), syscall.SIGTERM))
	ft.Eventually(t, func() error {
		if resp, body := f.Request(http.MethodGet, "/readyz", ""); resp.StatusCode != http.StatusServiceUnavailable {
			return fmt.Errorf("/readyz says %s", body)
		}
		return nil
	})
	if _, err := f.Open(t.Context(), farm.OpenRequest{}); !farm.HasCode(err, "draining") {
		t.Errorf("a new session gave %v", err)
	}
	ft.Must(t, mark(t.Context(), f.Client, s.ID))
	_, err = f.Release(t.Context(), s.ID)
	ft.Must(t, err)
	f.Process.Wait()
}

func TestOnlyTheLastWorkerEndsLeases(t *testing.T) {
	f := ft.API(t)
	first := f.Worker("--end-leases", "last", "--warm", "0")
	s := f.Lease(`{}`)
	second := f.Worker("--end-leases", "last", "--warm", "0")
	first.Stop()
	ft.Must(t, mark(t.Context(), f.Client, s.ID))
	second.Stop() // perhaps before it has adopted the lease
	wantEnd(t, f, s.ID, farm.EndShutdown)
	if left := localBackend.leftovers(f); len(left) > 0 {
		t.Errorf("left behind: %.200q", left)
	}
}

func TestSessionsEndThoughNoWorkerIsLeftToSeeIt(t *testing.T) {
	t.Parallel() // It mostly waits.
	f := ft.API(t)
	worker := f.Worker("--warm", "0")
	lost := f.Lease(`{}`)
	itsProcesses := localBrowsers(f)
	kept, idle := f.Lease(`{}`), f.Lease(`{"idle_s": 10}`)
	worker.Kill()
	for pid := range itsProcesses {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	wantEnd(t, f, idle.ID, farm.EndIdle)
	wantEnd(t, f, lost.ID, farm.EndLost)
	ft.Must(t, mark(t.Context(), f.Client, kept.ID))
	_, err := f.Release(t.Context(), kept.ID)
	ft.Must(t, err)
}
