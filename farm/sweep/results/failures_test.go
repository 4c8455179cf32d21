package results

import (
	"fmt"
	"slices"
	"testing"

	"slowlane/farm"
)

func TestAPageThatMostlyFailsDoesNotPassOnItsFewGoodRuns(t *testing.T) {
	withFailures := func(n int, code string) *Results {
		r := &Results{Budgets: mustParse(t, `{"lcp": 2000, "score": 50}`), Cells: []Cell{{CellKey: CellKey{URL: "http://a/"}}}}
		for round := range 5 {
			run := Run{Round: round, Metrics: RunMetrics{LCP: new(1000.0), Score: new(90.0)}}
			if round < n {
				run = Run{Round: round, Failure: &farm.Error{Code: code}}
			}
			r.Cells[0].Runs = append(r.Cells[0].Runs, run)
		}
		r.Summarize()
		return r
	}
	for _, c := range []struct {
		failed int
		code   string
		passes bool
	}{{4, "page_hung", false}, {3, "no_paint", false}, {2, "page_timeout", true}, {4, "run_lost", true}, {4, farm.CodeEgressDenied, false}} {
		head := withFailures(c.failed, c.code)
		for _, v := range head.Cells[0].Verdicts {
			if v.Met != c.passes {
				t.Errorf("%+v: the verdict is %+v", c, v)
			}
		}
		if got := mustCompare(t, withFailures(0, ""), head, CompareOptions{}); got.Passed != c.passes || head.Summary.Passed != c.passes {
			t.Errorf("%+v: the comparison says %s, and the sweep passed: %t", c, got.Verdict, head.Summary.Passed)
		}
	}
	if got := mustCompare(t, withFailures(3, "no_paint"), withFailures(3, "no_paint"), CompareOptions{}); !got.Passed {
		t.Error("a page that fails as often as before has regressed")
	}
}

// sevenOfEach has a cell for each run, of seven such runs.
func sevenOfEach(t *testing.T, budgets string, runs ...Run) *Results {
	r := &Results{Budgets: mustParse(t, budgets)}
	for i, run := range runs {
		r.Cells = append(r.Cells, Cell{CellKey: CellKey{URL: fmt.Sprint("http://a/#/", i)}, Runs: slices.Repeat([]Run{run}, 7)})
	}
	r.Summarize()
	return r
}

func TestWhatWasNotMeasuredPassesNoGate(t *testing.T) {
	const loose = `{"lcp": 9000}`
	good := Run{Metrics: RunMetrics{LCP: new(3000.0)}}
	failed := func(code string) Run { return Run{Failure: &farm.Error{Code: code}} }
	var audit farm.AuditRun
	audit.Report = farm.AuditReport{Partial: "load_timeout", Metrics: []farm.AuditMetric{{ID: farm.MetricLCP, Value: new(900.0), Reason: "a lower bound"}}}
	cutOff := RunOf(&audit)
	for name, c := range map[string]struct {
		base, head []Run
		want       string
	}{
		"a base that is down":            {[]Run{failed("connection_refused")}, []Run{good}, TooFewRuns},
		"a base cell that the farm lost": {[]Run{good, failed("run_lost")}, []Run{good, good}, TooFewRuns},
		"a new page":                     {[]Run{good, failed("http_error")}, []Run{good, good}, Improved},
		"a load that no longer ends":     {[]Run{good}, []Run{cutOff}, Regressed},
		"a load that never did":          {[]Run{cutOff}, []Run{cutOff}, Unchanged},
	} {
		got := mustCompare(t, sevenOfEach(t, loose, c.base...), sevenOfEach(t, loose, c.head...), CompareOptions{Strict: true})
		if got.Verdict != c.want || got.Passed != (c.want == Improved || c.want == Unchanged) {
			t.Errorf("%s: the verdict is %s, and it passed: %t", name, got.Verdict, got.Passed)
		}
	}
	for _, budget := range []string{`{"total_kb": 3000}`, `{"js_requests": 50}`} {
		if sevenOfEach(t, budget, cutOff).Summary.Passed {
			t.Errorf("%s is met by a load that was cut off", budget)
		}
	}
	if sevenOfEach(t, `{"url": "/#/0", "lcp": 1}`, good).Summary.Passed {
		t.Error("a budget for a route in the fragment is not checked")
	}
	cancelled := sevenOfEach(t, loose, good)
	cancelled.Cells[0].Planned++
	if cancelled.Summarize(); cancelled.Summary.Passed {
		t.Error("a sweep that lacks a run has passed")
	}
}
