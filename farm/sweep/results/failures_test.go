package results

import (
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
	}{{4, "page_hung", false}, {3, "no_paint", false}, {2, "page_timeout", true}, {4, "run_lost", true}} {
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
