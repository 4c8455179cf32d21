package results

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"slowlane/farm"
)

func TestAPageThatFailsAtTimesDoesNotPassOnItsGoodRuns(t *testing.T) {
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
		failed     int
		code       string
		pageIsGood bool
	}{{4, "page_hung", false}, {3, "no_paint", false}, {1, "http_error", false}, {4, "run_lost", true}, {4, farm.CodeEgressDenied, false}} {
		head := withFailures(c.failed, c.code)
		for _, v := range head.Cells[0].Verdicts {
			if v.Met != c.pageIsGood {
				t.Errorf("%+v: the verdict is %+v", c, v)
			}
		}
		if got := mustCompare(t, withFailures(0, ""), head, CompareOptions{}); got.Passed != c.pageIsGood || head.Summary.Passed {
			t.Errorf("%+v: the comparison says %s, and the sweep passed: %t", c, got.Verdict, head.Summary.Passed)
		}
		head.Budgets = nil
		head.Summarize()
		if head.Summary.Passed || !strings.Contains(head.Cells[0].Faults()[0], fmt.Sprintf("%d of 5 runs failed: %s", c.failed, c.code)) {
			t.Errorf("%+v: with no budget the cell is %s, for %q", c, head.Cells[0].Status, head.Cells[0].Faults())
		}
	}
	if got := mustCompare(t, withFailures(3, "no_paint"), withFailures(3, "no_paint"), CompareOptions{}); got.Passed || got.Verdict != Failed {
		t.Errorf("a page that fails as often as before is %s", got.Verdict)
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
		"a load that never did":          {[]Run{cutOff}, []Run{cutOff}, TooFewRuns},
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
	cancelled.Summarize()
	if cancelled.Summary.Passed {
		t.Error("a sweep that lacks a run has passed")
	}
}

func TestTheWrongPageIsNoImprovement(t *testing.T) {
	at := func(address string, lcp float64, problems ...farm.Problem) Run {
		return Run{FinalURL: address, Metrics: RunMetrics{LCP: &lcp}, Problems: problems}
	}
	good, wall := at("http://a/account", 3000), at("http://a/login", 100, farm.Problem{Code: farm.ProblemWrongPage})
	throwing := func(lcp float64) Run {
		run := at("http://a/account", lcp)
		run.UncaughtErrors = 1
		return run
	}
	broken := at("http://a/account", 100, farm.Problem{Code: farm.ProblemBrokenPage})
	shows := func(title string, characters int) Run {
		run := good
		run.Content = &farm.PageContent{Title: title, Characters: characters}
		return run
	}
	for name, c := range map[string]struct {
		base, head Run
		want       string
	}{
		"a wall in the head":            {good, wall, WrongPage},
		"a wall in the base":            {wall, good, WrongPage},
		"a wall on both sides":          {wall, wall, WrongPage},
		"a broken head":                 {good, broken, BrokenPage},
		"a crash that is faster":        {good, throwing(100), BrokenPage},
		"an error that changes nothing": {good, throwing(3000), Unchanged},
		"another page":                  {good, at("http://a/maintenance", 100), WrongPage},
		"another route":                 {at("http://a/#/orders", 100), at("http://a/#/home", 100), WrongPage},
		"another query":                 {good, at("http://www.a/account/?visit=2#top", 3000), Unchanged},
		"a holding page in the head":    {shows("Shop", 25), shows("Wird gebaut", 70), WrongPage},
		"a holding page in the base":    {shows("", 20), shows("Shop", 4000), WrongPage},
		"a page that lost its text":     {shows("Shop", 4000), shows("Shop", 20), WrongPage},
		"a page that was filled":        {shows("Shop", 20), shows("Shop", 4000), Unchanged},
		"a preview's title":             {shows("Shop", 25), shows("[PR 7] SHOP", 40), Unchanged},
		"only another title":            {shows("Shop", 25), shows("Store", 25), Unchanged},
		"a long page with a new title":  {shows("Shop", 4000), shows("Store", 900), Unchanged},
		"a base with no content kept":   {good, shows("Store", 25), Unchanged},
		"a base with no such URL":       {at("", 3000), good, Unchanged},
	} {
		got := mustCompare(t, sevenOfEach(t, "{}", c.base), sevenOfEach(t, "{}", c.head), CompareOptions{})
		if got.Verdict != c.want || got.Passed != (c.want == Unchanged) {
			t.Errorf("%s: the verdict is %s, and it passed: %t", name, got.Verdict, got.Passed)
		}
	}
	if mustCompare(t, sevenOfEach(t, "{}", good), sevenOfEach(t, "{}", throwing(3000)), CompareOptions{Strict: true}).Passed {
		t.Error("a new error in every run passes a strict comparison")
	}
	if got := mustCompare(t, sevenOfEach(t, "{}", throwing(3000)), sevenOfEach(t, "{}", throwing(100)), CompareOptions{}); got.Verdict != Improved {
		t.Errorf("with an old error, a faster page is %s", got.Verdict)
	}
	once := sevenOfEach(t, `{"lcp": 9000}`, good)
	once.Cells[0].Runs[3] = wall
	once.Summarize()
	if once.Summary.Passed || once.Cells[0].Verdicts[0].Met || len(once.Cells[0].FinalURLs) != 2 {
		t.Errorf("a wall in one run of seven gives %+v", once.Cells[0])
	}
	if got := mustCompare(t, sevenOfEach(t, "{}", good), sevenOfEach(t, "{}", good, broken), CompareOptions{}); got.Passed {
		t.Error("a broken page that only the head has passes")
	}
}

func TestStrictFailsOnASweepThatLacksRuns(t *testing.T) {
	run := Run{Metrics: RunMetrics{LCP: new(3000.0)}}
	whole, cancelled := sevenOfEach(t, "{}", run), sevenOfEach(t, "{}", run)
	cancelled.Cells[0].Planned = 50
	cancelled.Summarize()
	for _, sides := range [][2]*Results{{whole, cancelled}, {cancelled, whole}} {
		if mustCompare(t, sides[0], sides[1], CompareOptions{Strict: true}).Passed || !mustCompare(t, sides[0], sides[1], CompareOptions{}).Passed {
			t.Error("only a strict comparison is to fail on 7 of 50 runs")
		}
	}
	if mustCompare(t, whole, whole, CompareOptions{Strict: true, Metrics: []string{"lcp", "inp"}}).Passed {
		t.Error("a metric that was named and never measured passes")
	}
}
