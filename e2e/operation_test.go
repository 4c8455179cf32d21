package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"slowlane/farm"
	"slowlane/farm/client"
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

// heldPage is a page that answers once open is closed.
type heldPage struct {
	url   string
	open  chan struct{}
	loads atomic.Int32
}

func holdPage(t *testing.T) *heldPage {
	site := newAuditSite(t)
	p := &heldPage{url: site.URL + "/held", open: make(chan struct{})}
	site.HandleFunc("/held", func(w http.ResponseWriter, r *http.Request) {
		p.loads.Add(1)
		select {
		case <-p.open:
			http.ServeFile(w, r, "testdata/audit/page.html")
		case <-r.Context().Done():
		}
	})
	return p
}

func (p *heldPage) awaitLoad(t *testing.T) {
	ft.Eventually(t, func() error {
		if p.loads.Load() == 0 {
			return fmt.Errorf("nothing has asked for %s", p.url)
		}
		return nil
	})
}

func TestADrainingWorkerFinishesItsAuditOnAnothersBrowsers(t *testing.T) {
	f, page := ft.API(t), holdPage(t)
	leaving := f.Worker("--drain-timeout", "10m", "--warm", "0")
	_, body := f.Request(http.MethodPost, "/v1/audits", fmt.Sprintf(`{"url": %q, "runs": 2, "wait_s": 0, %s}`, page.url, auditUnthrottled))
	page.awaitLoad(t)
	f.Worker("--warm", "0")
	ft.Must(t, syscall.Kill(leaving.PID(), syscall.SIGTERM))
	close(page.open)
	leaving.Wait()
	if a, err := f.Audit(t.Context(), decodeAudit(t, body).ID, farm.AuditQuery{WaitS: new(0.0)}); err != nil || a.State != farm.JobDone {
		t.Errorf("when its worker had gone the audit was %s, %v", a.State, err)
	}
}

func TestADrainingAPIFinishesAKeyedCallWhoseCallerLeft(t *testing.T) {
	f, page := ft.API(t, "--drain-timeout", "10m"), holdPage(t)
	f.Worker("--warm", "0")
	id, keyed := f.Lease(`{}`).ID, client.WithIdempotencyKey(t.Context(), "once")
	steps := farm.StepsRequest{Steps: []farm.Step{{Action: "navigate", Value: farm.StepValue(page.url)}}}
	ctx, hangUp := context.WithCancel(keyed)
	left := make(chan struct{})
	go func() {
		defer close(left)
		_, _ = f.Steps(ctx, id, steps)
	}()
	page.awaitLoad(t)
	hangUp()
	<-left

	leaving := f.Process
	ft.Must(t, syscall.Kill(leaving.PID(), syscall.SIGTERM))
	f.Serve("api")
	close(page.open)
	leaving.Wait()
	if reply, err := f.Steps(keyed, id, steps); err != nil || reply.URL != page.url || page.loads.Load() != 1 {
		t.Errorf("the repeat gave %+v, %v, after %d loads", reply, err, page.loads.Load())
	}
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
