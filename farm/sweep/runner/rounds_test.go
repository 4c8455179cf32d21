package runner_test

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"slowlane/farm"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
	"slowlane/farm/sweep/runner"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/simfarm"
	"slowlane/internal/wait"
)

func (l *lab) finishPairs(id string) *results.Results {
	_, err := l.Sweeps.Get(l.t.Context(), id, sweep.Query{WaitS: 200})
	ft.Must(l.t, err)
	r, err := l.Sweeps.Results(l.t.Context(), id)
	ft.Must(l.t, err)
	return r
}

func TestPairsRunOnOneWorkerInRandomOrderUntilEachSideIsKnown(t *testing.T) {
	l := newLab(t)
	var visits atomic.Int64
	pages := func(ctx context.Context, v simfarm.Visit) (*farm.AuditRun, error) {
		wait.Sleep(ctx, 3*time.Millisecond) // so that the runs of a round have times of their own
		lcp := 1000.0
		if n := visits.Add(1); strings.Contains(v.URL, "/pr/") {
			lcp += 500
		} else if len(v.Rules) > 0 { // It is never decided.
			lcp += float64(n*7919%2001 - 1000)
		}
		return simfarm.Load(v, lcp), nil
	}
	for _, host := range []string{"a", "b"} {
		ft.Must(t, l.open().Work(t.Context(), host, 1, pages))
	}
	plan, _, err := sweep.ParsePlan([]byte(`{urls: [/cart], runs: 30, compare: {alpha: 0.01}, variants: [{name: base, base_url: "https://shop.example/?token=hush-hush-123"},
		{name: slow, base_url: "https://shop.example/pr/"}, {name: noisy, rules: [{match: /x, block: true}]}]}`))
	ft.Must(t, err)
	started, err := l.Sweeps.Start(t.Context(), plan, "")
	ft.Must(t, err)
	r := l.finishPairs(started.ID)
	base, slow, noisy := r.Cells[0], r.Cells[1], r.Cells[2]
	if len(slow.Runs) > 22 || len(noisy.Runs) != 30 || len(base.Runs) != 30 || r.Comparison.Verdict != results.Regressed || r.Summary.Passed {
		t.Fatalf("the sides took %d, %d and %d runs, and it is %s", len(base.Runs), len(slow.Runs), len(noisy.Runs), r.Comparison.Verdict)
	}
	workers, baseFirst := map[string]bool{}, 0
	for i, run := range noisy.Runs {
		if workers[run.Worker] = true; run.Worker != base.Runs[i].Worker {
			t.Errorf("round %d ran on %s and %s", i, base.Runs[i].Worker, run.Worker)
		}
		if base.Runs[i].StartedAt.Before(run.StartedAt) {
			baseFirst++
		}
	}
	if len(workers) != 2 || baseFirst < 2 || baseFirst > 28 { // by chance once in 17 million
		t.Errorf("%d workers took rounds, and the base came first in %d of 30", len(workers), baseFirst)
	}
	text, _ := json.Marshal(r)
	if before, _, found := strings.Cut(string(text), "hush-hush"); found {
		t.Errorf("the token stands after %s", before[max(len(before)-200, 0):])
	}
	if slow.FinalURLs[0] != "https://shop.example/pr/cart" || slow.Runs[0].AuditID == "" {
		t.Errorf("the slow side ended on %s, with the audit %q", slow.FinalURLs, slow.Runs[0].AuditID)
	}
}

func TestAComparisonLeavesEachRunTwoCores(t *testing.T) {
	l := newLab(t)
	var loading, overlaps atomic.Int64
	l.worker(func(ctx context.Context, v simfarm.Visit, _ int) (*farm.AuditRun, error) {
		defer loading.Add(-1)
		if loading.Add(1) > 1 {
			overlaps.Add(1)
		}
		wait.Sleep(ctx, 100*time.Millisecond)
		return simfarm.Load(v, 1000), nil
	})
	const sides = `variants: {base: {base_url: "http://a/"}, head: {base_url: "http://b/"}}}`
	if r := l.finishPairs(l.start("{" + sides)); overlaps.Load() > 0 || r.Comparison.Verdict != results.Unchanged {
		t.Errorf("%d runs began beside another, and it is %s", overlaps.Load(), r.Comparison.Verdict)
	}
	l.finishPairs(l.start("{concurrency: 4, " + sides))
	if overlaps.Load() == 0 {
		t.Error("with a concurrency of 4, no two runs overlapped")
	}
}

func TestAStoredSweepWithVariantsGoesOn(t *testing.T) {
	l := newLab(t)
	data, err := os.ReadFile("testdata/sweep_v3.json")
	ft.Must(t, err)
	var stored struct {
		Record       runner.Record
		Plan, Secret json.RawMessage
	}
	ft.Must(t, json.Unmarshal(data, &stored))
	_, err = l.Sweeps.Store.CreateSweep(t.Context(), &stored.Record, runner.Content{Plan: stored.Plan, Secret: stored.Secret}, runner.Lanes{Turns: []int{20}, Browsers: []int{1}})
	ft.Must(t, err)
	ft.Must(t, l.Work(t.Context(), "a", 2, func(_ context.Context, v simfarm.Visit) (*farm.AuditRun, error) {
		return simfarm.Load(v, 1000-float64(500*len(v.Rules))), nil
	}))
	if r := l.finishPairs(stored.Record.ID); r.Comparison.Verdict != results.Improved || r.Cells[1].FinalURLs[0] != "https://preview.example/" {
		t.Errorf("it gave %+v", r.Comparison)
	}
}
