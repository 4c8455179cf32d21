package results_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"slowlane/farm"
	"slowlane/farm/journey"
	"slowlane/farm/sweep/results"
)

const baseURL, headURL = "https://shop.example/", "https://preview.shop.example/pr/7/"

// pairedSweep has rounds of a cart page on two sides. change alters a run of the head.
func pairedSweep(rounds int, seed uint64, noise float64, change func(head *results.Run)) *results.Results {
	r, random := &results.Results{ID: "sweep_1", State: farm.SweepDone, Variants: []results.Side{{Name: "base", BaseURL: baseURL}, {Name: "head", BaseURL: headURL}}}, rand.New(rand.NewPCG(seed, 1))
	for _, side := range r.Variants {
		r.Cells = append(r.Cells, results.Cell{CellKey: results.CellKey{URL: baseURL + "cart", Condition: results.Condition{Variant: side.Name}}})
	}
	drift := 700.0
	for round := range rounds {
		drift += 100 * random.NormFloat64() // far more than any change that is looked for
		for i, side := range r.Variants {
			lcp := max(drift, 300) + noise*random.NormFloat64()
			run := results.Run{
				Round: round, FinalURL: side.BaseURL + "cart", Metrics: results.RunMetrics{LCP: new(lcp), FCP: new(lcp - 100), TBT: new(0.0), CLS: new(0.0)},
				Requests: []results.RequestCost{{URL: side.BaseURL + "app-" + []string{"3f2a1b9c", "Cv540V0s"}[i] + ".js", KB: 100, WaitMS: 50}},
			}
			if i == 1 {
				change(&run)
			}
			r.Cells[i].Runs = append(r.Cells[i].Runs, run)
		}
	}
	r.Summarize()
	return r
}

func slower(ms float64) func(*results.Run) { return func(r *results.Run) { *r.Metrics.LCP += ms } }

func TestPairsSeeThroughDrift(t *testing.T) {
	alarms, found, falseGreens := 0, 0, 0
	for seed := range uint64(100) {
		if same := pairedSweep(60, seed, 25, slower(0)).Comparison; !same.Passed {
			alarms++
		}
		if c := pairedSweep(60, seed, 25, slower(30)).Comparison; c.Verdict == results.Regressed {
			found++
		}
		if c := pairedSweep(60, seed, 25, slower(150)).Comparison; c.Verdict != results.Regressed || c.Pairs > 9 || c.Passed {
			falseGreens++
		}
	}
	if alarms > 5 || found < 90 || falseGreens > 0 {
		t.Errorf("of 100: %d false alarms, 30 ms found in %d, and 150 ms missed or late in %d", alarms, found, falseGreens)
	}
}

func TestEachVerdictOfAPairedComparison(t *testing.T) {
	for name, c := range map[string]struct {
		rounds        int
		noise         float64
		change        func(*results.Run)
		verdict, says string
		passes        bool
	}{
		"the same":        {60, 5, slower(0), results.Unchanged, `"bound":`, true},
		"faster":          {60, 5, slower(-200), results.Improved, `"ci_high":-`, true},
		"too noisy":       {20, 300, slower(0), results.Undecided, `"ci_low":-`, true},
		"slower, in few":  {4, 5, slower(900), results.Undecided, "looks worse", false},
		"a larger script": {20, 5, func(r *results.Run) { slower(400)(r); r.Requests[0].KB = 180 }, results.Regressed, `app-Cv540V0s.js","unit":"kb","base":100,"head":180`, false},
		"a slower answer": {20, 5, func(r *results.Run) { slower(400)(r); r.Requests[0].WaitMS = 450 }, results.Regressed, `"unit":"ms","base":50,"head":450`, false},
		"a blocking one":  {20, 5, func(r *results.Run) { slower(400)(r); r.Requests[0].BlockedMS = 400 }, results.Regressed, `"blocks":true`, false},
		"a new request": {20, 5, func(r *results.Run) {
			slower(400)(r)
			r.Requests = append(r.Requests, results.RequestCost{URL: "https://ads.example/tag.js", KB: 90})
		}, results.Regressed, `"name":"https://ads.example/tag.js","unit":"kb","base":0,"head":90,"new":true`, false},
		"a slow function": {20, 5, func(r *results.Run) {
			r.Metrics.TBT, r.Functions = new(300.0), []journey.Function{{Place: journey.Place{Name: "sortAll", File: "src/cart.js", Line: 9}, SelfMS: 350}}
		}, results.Regressed, "sortAll (src/cart.js:9)", false},
		"another page":         {20, 5, func(r *results.Run) { r.FinalURL = headURL + "empty" }, results.WrongPage, "/pr/7/empty", false},
		"led back to the base": {20, 5, func(r *results.Run) { r.FinalURL = baseURL + "cart" }, results.WrongPage, "the head on https://shop.example/cart", false},
		"faster by throwing":   {20, 5, func(r *results.Run) { slower(-200)(r); r.UncaughtErrors = 1 }, results.BrokenPage, "uncaught error", false},
		"down": {3, 5, func(r *results.Run) {
			r.Failure = &farm.Error{Code: farm.CodeConnectionRefused, Message: "it refused"}
		}, results.Regressed, "it refused", false},
	} {
		r := pairedSweep(c.rounds, 1, c.noise, c.change)
		text, _ := json.Marshal(r.Comparison)
		if r.Comparison.Verdict != c.verdict || r.Summary.Passed != c.passes || !strings.Contains(string(text), c.says) {
			t.Errorf("%s: %s", name, text)
		}
		if strict, _ := results.CompareVariants(r, results.CompareOptions{Strict: true}); strict.Passed != (c.passes && c.verdict != results.Undecided) {
			t.Errorf("%s: strictly it passes: %v", name, strict.Passed)
		}
	}
}

func TestBudgetsHoldTheHeadAndAnUnfinishedComparisonDoesNotPass(t *testing.T) {
	r := pairedSweep(60, 1, 5, slower(-200))
	r.Budgets = results.Budgets{{Limits: map[string]float64{farm.MetricLCP: r.Cells[0].Stats[farm.MetricLCP].Median - 100}}}
	if r.Summarize(); !r.Summary.Passed {
		t.Errorf("a head that mends the base failed: %+v", r.Comparison)
	}
	r.State = farm.SweepCancelled
	if r.Summarize(); r.Comparison.Passed {
		t.Error("a cancelled comparison passed")
	}
	r.State, r.Budgets[0].Limits[farm.MetricLCP] = farm.SweepDone, 1
	if r.Summarize(); r.Comparison.Passed || r.Comparison.Verdict != results.OverBudget {
		t.Errorf("a missed budget gave %s", r.Comparison.Verdict)
	}
}

func TestStoredResultsWithVariantsOpen(t *testing.T) {
	data, err := os.ReadFile("testdata/results-v2.json")
	if err != nil {
		t.Fatal(err)
	}
	r, err := results.Read(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	if c := r.Comparison; r.Version != 2 || c.Verdict != results.Regressed || c.Pairs != 8 || c.Changes[0].Variant != "head" {
		t.Errorf("it reads as %+v", c)
	}
}
