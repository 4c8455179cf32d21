package runner_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/artifact"
	"slowlane/farm/service"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/simfarm"
)

// lab is a real farm whose browsers are simulated.
type lab struct {
	*simfarm.Node
	t      *testing.T
	redis  *ft.Redis
	config service.Config

	mu     sync.Mutex
	visits map[string]int // by URL
}

func newLab(t *testing.T) *lab {
	t.Parallel()
	files, err := artifact.OpenDir(t.TempDir(), artifact.Limits{})
	ft.Must(t, err)
	l := &lab{t: t, redis: ft.StartRedis(t), config: service.Config{Artifacts: files, SecretKey: "a key", Logger: slog.New(slog.DiscardHandler)}, visits: map[string]int{}}
	l.Node = l.open()
	return l
}

func (l *lab) open() *simfarm.Node {
	n, err := simfarm.Open(l.t.Context(), l.redis.URL, l.config)
	ft.Must(l.t, err)
	l.t.Cleanup(n.Close)
	return n
}

// worker adds a worker with 2 cores. page is told which visit of its URL this is, from 0.
func (l *lab) worker(page func(ctx context.Context, v simfarm.Visit, nth int) (*farm.AuditRun, error)) *simfarm.Node {
	n := l.open()
	ft.Must(l.t, n.Work(l.t.Context(), farm.NewID("host"), 2, func(ctx context.Context, v simfarm.Visit) (*farm.AuditRun, error) {
		l.mu.Lock()
		nth := l.visits[v.URL]
		l.visits[v.URL]++
		l.mu.Unlock()
		return page(ctx, v, nth)
	}))
	return n
}

func (l *lab) visited(url string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.visits[url]
}

func (l *lab) try(ctx context.Context, text, key string) (sweep.Sweep, error) {
	p, _, err := sweep.ParsePlan([]byte(text))
	ft.Must(l.t, err)
	return l.Sweeps.Start(ctx, p, key)
}

func (l *lab) start(text string) string {
	s, err := l.try(l.t.Context(), text, "")
	ft.Must(l.t, err)
	return s.ID
}

func (l *lab) await(id string, reached func(sweep.Sweep) bool) (s sweep.Sweep) {
	l.t.Helper()
	ft.Eventually(l.t, func() (err error) {
		if s, err = l.Sweeps.Get(l.t.Context(), id, sweep.Query{}); err == nil && !reached(s) {
			err = fmt.Errorf("the sweep is at %+v", s)
		}
		return err
	})
	return s
}

// finished waits for the end, and wants every run once.
func (l *lab) finished(id string) (sweep.Sweep, *results.Results) {
	l.t.Helper()
	s := l.await(id, sweep.Sweep.Ended)
	r, err := l.Sweeps.Results(l.t.Context(), id)
	ft.Must(l.t, err)
	for _, c := range r.Cells {
		for i, run := range c.Runs {
			if run.Round*c.Users+run.User != i {
				l.t.Errorf("%v has %+v in place %d", c.CellKey, run, i)
			}
		}
	}
	if s.State != farm.SweepDone || s.Progress.Done != s.Runs || r.Summary.Runs != s.Runs || s.Running != 0 {
		l.t.Errorf("it ended as %+v with %+v", s, r.Summary)
	}
	return s, r
}

func quick(_ context.Context, v simfarm.Visit, _ int) (*farm.AuditRun, error) {
	return simfarm.Load(v, 1000), nil
}

func TestEachRunLandsInItsCell(t *testing.T) {
	l := newLab(t)
	for range 2 {
		l.worker(func(_ context.Context, v simfarm.Visit, _ int) (*farm.AuditRun, error) {
			return simfarm.Load(v, float64(1000*len(v.URL))+100*v.Conditions.CPU.Rate+float64(len(v.Conditions.Device))), nil
		})
	}
	s, r := l.finished(l.start("{urls: [http://a/, http://b/x, http://a/], devices: [mobile, desktop], cpu_rates: [4, 6], users: [1, 3], runs: 2, budgets: {lcp: 10000}}"))
	if s.Runs != 64 || len(r.Cells) != 16 || r.Summary.CellsOverBudget != 8 || len(s.Warnings) != 1 || l.visited("http://a/") != 32 {
		t.Errorf("got %+v and %+v", s, r.Summary)
	}
	for _, c := range r.Cells {
		want := float64(1000*len(c.URL)) + 100*c.CPURate + float64(len(c.Device))
		if lcp := c.Stats["lcp"]; lcp.Min != want || lcp.Max != want || c.Runs[0].BenchmarkIndex != 2000 {
			t.Errorf("%v has %+v, want %g", c.CellKey, lcp, want)
		}
	}
}

func TestPagesThatDifferInASecretKeepTheirBudgetsAndTheirPairs(t *testing.T) {
	l := newLab(t)
	lcps := map[string]float64{"http://a/?code=madeUp1": 1000, "http://a/?code=madeUp2": 3000}
	l.worker(func(_ context.Context, v simfarm.Visit, _ int) (*farm.AuditRun, error) {
		if v.Expect.URL != "/?code=madeUp*" {
			t.Errorf("a run expects %+v", v.Expect)
		}
		return simfarm.Load(v, lcps[v.URL]), nil
	})
	const rest = `expect: {url: "/?code=madeUp*"}, budgets: [{url: "/?code=madeUp1", lcp: 2000}, {url: "http://a/?code=madeUp2", lcp: 2900}]}`
	id := l.start(`{urls: ["http://a/?code=madeUp1", "http://a/?code=madeUp2"], ` + rest)
	_, base := l.finished(id)
	if first, second := base.Cells[0], base.Cells[1]; first.Status != "ok" || second.Status != "over_budget" || first.Verdicts[0].Limit != 2000 {
		t.Errorf("the verdicts are %+v and %+v", first.Verdicts, second.Verdicts)
	}
	content, err := l.Sweeps.Store.SweepContent(t.Context(), id)
	if stored := fmt.Sprintf("%s %+v", content.Plan, base); err != nil || strings.Contains(stored, "madeUp") {
		t.Errorf("stored: %s, %v", stored, err)
	}
	_, head := l.finished(l.start(`{urls: ["http://a/?code=madeUp2", "http://a/?code=madeUp1"], ` + rest))
	if head.Cells[0].URL != base.Cells[1].URL || head.Cells[1].URL != base.Cells[0].URL || head.Cells[0].URL == head.Cells[1].URL {
		t.Errorf("in another order the pages are %s and %s", head.Cells[0].URL, head.Cells[1].URL)
	}
}

func TestRetriesAreBoundedAndCounted(t *testing.T) {
	l := newLab(t)
	l.worker(func(_ context.Context, v simfarm.Visit, nth int) (*farm.AuditRun, error) {
		run := simfarm.Load(v, 1000)
		switch name := v.URL[len("http://a/"):]; {
		case name == "broken":
			return nil, farm.Errorf(http.StatusUnprocessableEntity, "http_error", "404")
		case name == "lost" || name == "lost-once" && nth == 0:
			return nil, farm.ErrEnded("ses", farm.EndCrashed)
		case name == "busy" || name == "busy-once" && nth == 0:
			run.Metadata.Fidelity.Status = farm.FidelityContended
		}
		return run, nil
	})
	s, r := l.finished(l.start("{urls: [http://a/fine, http://a/broken, http://a/busy, http://a/busy-once, http://a/lost, http://a/lost-once], runs: 1}"))
	var got []string
	for _, c := range r.Cells {
		run := c.Runs[0]
		got = append(got, fmt.Sprint(l.visited(c.URL), run.Retries, " ", run.Fidelity, cmp.Or(run.Failure, &farm.Error{}).Code))
	}
	if want := []string{"1 0 ok", "1 0 http_error", "3 2 contended", "2 1 ok", "4 3 session_ended", "2 1 ok"}; !slices.Equal(got, want) {
		t.Errorf("visits, retries and outcomes are %q, want %q", got, want)
	}
	if s.FailedRuns != 2 || s.ContendedRuns != 1 || s.RetriedContended != 3 || s.RetriedLost != 4 {
		t.Errorf("the counts are %+v", s)
	}
}

func TestARunsShareFollowsItsNeedAndItsContention(t *testing.T) {
	l := newLab(t)
	shares := make(chan float64, 100)
	l.worker(func(ctx context.Context, v simfarm.Visit, nth int) (*farm.AuditRun, error) {
		ledger, err := l.Sessions.Store.Ledger(ctx)
		for _, c := range ledger.Held {
			shares <- c.Share
		}
		run := simfarm.Load(v, 1000)
		if run.Cores = 0.3; nth == 1 || nth == 2 {
			run.Metadata.Fidelity.Status = farm.FidelityContended
		}
		return run, err
	})
	l.finished(l.start("{urls: [http://a/], runs: 20, concurrency: 1}"))
	var got []float64
	for len(shares) > 0 {
		got = append(got, <-shares)
	}
	// A guess, what was seen, two retries, and then more than was seen, for a while.
	if len(got) != 22 || got[0] >= 0.3 || got[1] <= 0.3 || got[2] <= got[1] || got[3] != 1 || got[4] <= got[1] || got[21] != got[1] {
		t.Errorf("the shares were %v", got)
	}
}

func TestOnlyTheMedianRunsAuditIsKept(t *testing.T) {
	l := newLab(t)
	orders := map[string][]float64{"http://a/": {3, 1, 2, 4, 5}, "http://b/": {1, 2, 3, 4, 5}, "http://c/": {5, 1, 4, 2, 3}, "http://d/": {1, 2, 5, 3, 4}}
	l.worker(func(_ context.Context, v simfarm.Visit, nth int) (*farm.AuditRun, error) {
		return simfarm.Load(v, 1000*orders[v.URL][nth]), nil
	})
	id := l.start("{urls: [http://a/, http://b/, http://c/, http://d/], per_origin: 1}")
	l.finished(id)
	stored := func(want int) {
		ft.Eventually(t, func() error {
			if files, err := l.Files.Store.List(t.Context(), func(artifact.Meta) bool { return true }); len(files) != want {
				return fmt.Errorf("%d files are kept, want %d: %w", len(files), want, err)
			}
			return nil
		})
	}
	stored(len(orders))
	_, r := l.finished(id)
	for _, c := range r.Cells {
		if _, _, err := l.Files.Open(t.Context(), c.Runs[*c.MedianRun].AuditID); err != nil {
			t.Errorf("%s: %v", c.URL, err)
		}
	}
	_, err := l.Sweeps.Cancel(t.Context(), id, sweep.CancelRequest{Purge: true})
	ft.Must(t, err)
	stored(0)
	if list, err := l.Sweeps.List(t.Context(), farm.PageRequest{}); err != nil || len(list.Sweeps) > 0 {
		t.Errorf("a purged sweep is listed: %v %v", list, err)
	}
}

func TestCancelStopsTheBrowsersAndKeepsTheRuns(t *testing.T) {
	l := newLab(t)
	l.worker(func(ctx context.Context, v simfarm.Visit, nth int) (*farm.AuditRun, error) {
		if nth >= 3 && v.Headers["X-Token"] == "hunter2" {
			<-ctx.Done()
		}
		return simfarm.Load(v, 1000), ctx.Err()
	})
	id := l.start("{urls: [http://a/], runs: 50, headers: {X-Token: hunter2}}")
	l.await(id, func(s sweep.Sweep) bool {
		current, _ := l.Sessions.Ledger(t.Context())
		placeable, _ := current.Plan(time.Now())
		return s.Progress.Done == 3 && l.visited("http://a/") == 3+len(current.Held) && current.Queued > 0 && len(placeable) == 0
	})
	if content, err := l.Sweeps.Store.SweepContent(t.Context(), id); err != nil || strings.Contains(string(content.Plan)+string(content.Secret), "hunter2") {
		t.Errorf("the header is stored in clear: %v", err)
	}
	// The farm is full of runs, and more wait. A session goes ahead of those.
	session, err := l.Sessions.Open(t.Context(), farm.OpenRequest{WaitS: new(0.0)}, "")
	ft.Must(t, err)
	if session.QueuePosition != 1 {
		t.Errorf("the session is at %+v", session)
	}
	s, err := l.Sweeps.Cancel(t.Context(), id, sweep.CancelRequest{})
	ft.Must(t, err)
	_, err = l.Sessions.AwaitReady(t.Context(), session.ID)
	ft.Must(t, err)
	l.finished(l.start("{urls: [http://b/], runs: 8}"))
	r, err := l.Sweeps.Results(t.Context(), id)
	ft.Must(t, err)
	if s.State != farm.SweepCancelled || s.Running != 0 || r.Summary.Runs != 3 || r.Cells[0].Stats["lcp"].Median != 1000 {
		t.Errorf("got %+v and %+v", s, r.Summary)
	}
	if content, err := l.Sweeps.Store.SweepContent(t.Context(), id); err != nil || len(content.Secret) > 0 {
		t.Errorf("the header outlived the sweep: %v", err)
	}
}

func TestASweepOutlastsItsWorkerAndARestartOfRedis(t *testing.T) {
	l := newLab(t)
	first := l.worker(func(ctx context.Context, v simfarm.Visit, nth int) (*farm.AuditRun, error) {
		if nth >= 5 {
			<-ctx.Done()
		}
		return simfarm.Load(v, 1000), ctx.Err()
	})
	id := l.start("{urls: [http://a/], runs: 20}")
	l.await(id, func(s sweep.Sweep) bool { return s.Progress.Done == 5 })
	first.Close()
	l.redis.Stop()
	l.redis.Restart()
	l.worker(quick)
	if s, _ := l.finished(id); s.FailedRuns != 0 {
		t.Errorf("got %+v", s)
	}
}

func TestAKeyThatIsUsedAgainAfterAPurgeRunsItsNewPlan(t *testing.T) {
	l := newLab(t)
	l.worker(quick)
	for _, url := range []string{"http://a/", "http://b/"} {
		s, err := l.try(t.Context(), "{urls: ["+url+"], runs: 2}", "key")
		ft.Must(t, err)
		l.finished(s.ID)
		if l.visited(url) != 2 {
			t.Errorf("%s was loaded %d times", url, l.visited(url))
		}
		_, err = l.Sweeps.Cancel(t.Context(), s.ID, sweep.CancelRequest{Purge: true})
		ft.Must(t, err)
	}
}

func TestALoadStepWaitsForAFarmThatHasShrunk(t *testing.T) {
	l := newLab(t)
	id := l.start("{urls: [http://a/], users: [6], runs: 1}") // with no worker, nothing speaks against it
	l.worker(quick)
	l.await(id, func(s sweep.Sweep) bool { return s.State == farm.SweepRunning })
	if s, err := l.Sweeps.Get(t.Context(), id, sweep.Query{WaitS: 1}); err != nil || s.Progress.Done+s.RetriedLost > 0 {
		t.Fatalf("on one worker: %+v, %v", s, err)
	}
	l.worker(quick)
	if s, _ := l.finished(id); s.FailedRuns > 0 {
		t.Errorf("got %+v", s)
	}
}

func TestRefusalsAndOwners(t *testing.T) {
	l := newLab(t)
	l.worker(quick)
	site := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a sitemap was fetched against the egress policy") }))
	defer site.Close()
	as := func(c access.Caller) context.Context { return access.WithCaller(t.Context(), c) }
	const one = "urls: [http://a/]\n"
	for _, c := range []struct {
		caller     access.Caller
		plan, code string
	}{
		{plan: "urls: [http://a/, http://b/]\nruns: 50001", code: "sweep_too_large"},
		{plan: one + "users: [1, 5]", code: "group_too_large"},
		{plan: one + "cpu_rates: [7]", code: "invalid_conditions"},
		{plan: one + "state_id: state_none", code: "state_not_found"},
		{plan: "urls_file: /etc/hosts", code: "invalid_request"},
		{plan: "sitemap: " + site.URL, code: farm.CodeEgressDenied},
		{access.Caller{Owner: "a", Quotas: farm.Quotas{SweepRuns: 4}}, one, "quota_exceeded"},
		{access.Caller{Owner: "a", NoEmulation: true}, one, "emulation_disabled"},
		{access.Caller{Owner: "a", NoEval: true}, one + "steps: [{action: eval, value: x}]", "eval_disabled"},
	} {
		if _, err := l.try(as(c.caller), c.plan, ""); err == nil || farm.AsError(err).Code != c.code {
			t.Errorf("%q: got %v, want %s", c.plan, err, c.code)
		}
	}
	dry, err := l.try(t.Context(), "{urls: [http://a/, http://b/], runs: 50000, dry_run: true}", "")
	if list, _ := l.Sweeps.List(t.Context(), farm.PageRequest{}); err != nil || dry.Runs != sweep.MaxRuns || dry.EstimateS < 10_000 || len(list.Sweeps) > 0 {
		t.Errorf("a dry run gave %+v, %v; stored are %v", dry, err, list)
	}

	ann, bob := as(access.Caller{Owner: "ann"}), as(access.Caller{Owner: "bob"})
	first, err := l.try(ann, one, "key")
	ft.Must(t, err)
	again, _ := l.try(ann, one, "key")
	bobs, _ := l.try(bob, one, "key")
	if _, err := l.try(ann, one+"runs: 1", "key"); again.ID != first.ID || bobs.ID == first.ID || !farm.HasCode(err, "key_reused") {
		t.Errorf("one key gave %s, %s, %s and %v", first.ID, again.ID, bobs.ID, err)
	}
	_, getErr := l.Sweeps.Get(bob, first.ID, sweep.Query{})
	_, cancelErr := l.Sweeps.Cancel(bob, first.ID, sweep.CancelRequest{})
	_, compareErr := l.Sweeps.Compare(bob, first.ID, bobs.ID, results.CompareOptions{})
	for _, err := range []error{getErr, cancelErr, compareErr} {
		if !farm.HasCode(err, "sweep_not_found") {
			t.Errorf("another owner got %v", err)
		}
	}
	own, _ := l.Sweeps.List(bob, farm.PageRequest{})
	page, _ := l.Sweeps.List(t.Context(), farm.PageRequest{Limit: 1})
	rest, _ := l.Sweeps.List(t.Context(), farm.PageRequest{Cursor: page.Cursor})
	if len(own.Sweeps) != 1 || own.Sweeps[0].ID != bobs.ID || len(page.Sweeps) != 1 || len(rest.Sweeps) != 1 || page.Sweeps[0].ID == rest.Sweeps[0].ID {
		t.Errorf("the lists are %v, %v and %v", own, page, rest)
	}
	l.finished(first.ID)
}

func TestATierRunsAtTheRateThatItsSearchFound(t *testing.T) {
	l := newLab(t)
	l.worker(func(_ context.Context, v simfarm.Visit, _ int) (*farm.AuditRun, error) {
		if rate := v.Conditions.CPU.Rate; rate != simfarm.TierRate {
			t.Errorf("the rate is %v", rate)
		}
		return simfarm.Load(v, 1000), nil
	})
	if _, r := l.finished(l.start("{urls: [http://a/], cpu_tiers: [mid-tier-mobile], runs: 1}")); !r.Summary.Passed {
		t.Errorf("got %+v", r.Summary)
	}
}
