package grade

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"slowlane/farm"
)

func runWith(values map[string]float64) *farm.AuditRun {
	run := &farm.AuditRun{}
	run.Metadata.FinalURL = "https://www.shop.co.uk/"
	for id, value := range values {
		run.Report.Metrics = append(run.Report.Metrics, farm.AuditMetric{ID: id, Value: &value})
	}
	return run
}

func TestCurvesPassThroughTheirPointsAndNeverRise(t *testing.T) {
	for _, rule := range rules {
		for _, c := range []curve{rule.mobile, rule.desktop} {
			got := []float64{c.score(0), c.score(c.good), c.score(c.good * 1.0001), c.score(c.median), c.score(c.median * 1.0001)}
			if !slices.Equal(got, []float64{1, 0.9, 0.89, 0.5, 0.49}) {
				t.Errorf("%s %v scores %v", rule.id, c, got)
			}
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		c := rapid.SampledFrom(rules).Draw(t, "rule").mobile
		low, more := rapid.Float64Range(0, 10).Draw(t, "low")*c.median, rapid.Float64Range(0, 1e6).Draw(t, "more")
		if a, b := c.score(low), c.score(low+more); a < b || a > 1 || b < 0 {
			t.Fatalf("%v then %v", a, b)
		}
	})
}

func TestScoreIsTheWeightedMeanForTheDevice(t *testing.T) {
	values := map[string]float64{"fcp": 1800, "si": 5800, "lcp": 4000, "tbt": 200, "cls": 0}
	mobile, desktop := runWith(values), runWith(values)
	desktop.Metadata.FormFactor = "desktop"
	Finish(mobile)
	Finish(desktop)
	// 0.9*10 + 0.5*10 + 0.5*25 + 0.9*30 + 25; TTI is missing, but has no weight.
	if got := *mobile.Report.Score; got != 79 || *desktop.Report.Score >= 65 {
		t.Errorf("mobile %d, desktop %d", got, *desktop.Report.Score)
	}
	if r := mobile.Report; !*r.Metric("tbt").PassesCoreWebVital || *r.Metric("lcp").PassesCoreWebVital || r.Metric("si").PassesCoreWebVital != nil {
		t.Errorf("got %+v", r.Metrics)
	}
}

func TestMissingMetricIsNullWithAReason(t *testing.T) {
	run := runWith(map[string]float64{"fcp": 1, "si": 1, "tbt": 0, "cls": 0})
	run.Report.Metrics = append(run.Report.Metrics, farm.AuditMetric{ID: "lcp", Reason: "nothing counted"})
	Finish(run)
	data, _ := json.Marshal(run.Report)
	for _, want := range []string{`"score":null,"score_reason":"could not measure lcp: nothing counted"`, `{"id":"lcp","score":null,"value_ms":null`, `"opportunities":[]`, `"prioritized_recommendations":[]`} {
		if !strings.Contains(string(data), want) {
			t.Errorf("%s lacks %s", data, want)
		}
	}
}

func TestSeverityCapsTheResources(t *testing.T) {
	for savings, want := range map[float64]string{
		299: "minor 3 57", 300: "moderate 10 50", 1000: "moderate 10 50", 1001: "serious 15 45", 2000: "serious 15 45", 2001: "critical 50 10",
	} {
		run, o := runWith(nil), farm.Opportunity{ID: farm.FindingRenderBlocking, SavingsMS: savings}
		for i := range 60 {
			o.Resources = append(o.Resources, farm.OpportunityResource{URL: "https://cdn.example/" + strings.Repeat("é", 999), SavingsMS: float64(i)})
		}
		run.Report.Opportunities = []farm.Opportunity{o}
		Finish(run)
		o = run.Report.Opportunities[0]
		worst := o.Resources[0]
		if got := fmt.Sprint(o.Severity, " ", len(o.Resources), o.Omitted); got != want || worst.SavingsMS != 59 || !worst.IsThirdParty || utf8.RuneCountInString(worst.URL) != MaxURL {
			t.Errorf("%v ms: got %s, want %s; first %+v", savings, got, want, worst)
		}
	}
}

func TestPageStatsGroupThirdPartiesByRegistrableDomain(t *testing.T) {
	run := runWith(nil)
	run.Waterfall = []farm.AuditRequest{
		{URL: "https://www.shop.co.uk/", Type: "document", SizeKB: 1}, {URL: "https://static.shop.co.uk/a.js", Type: "js", SizeKB: 2},
		{URL: "https://a.ads.co.uk/a.png", Type: "img", SizeKB: 4}, {URL: "https://b.ads.co.uk/a.css", Type: "css", SizeKB: 8},
		{URL: "http://127.0.0.1:81/a.woff", Type: "font", SizeKB: 16},
	}
	Finish(run)
	want := farm.PageStats{
		TotalSizeKB: 31, TotalRequests: 5, ResourceCounts: farm.ResourceCounts{JS: 1, CSS: 1, Img: 1, Font: 1, Other: 1}, ThirdPartySizeKB: 28,
		ThirdParties: []farm.ThirdParty{{Domain: "127.0.0.1", Requests: 1, SizeKB: 16}, {Domain: "ads.co.uk", Requests: 2, SizeKB: 12}},
	}
	if diff := cmp.Diff(want, run.Report.PageStats); diff != "" {
		t.Error(diff)
	}
}

func TestRecommendationsComeLargestGainFirst(t *testing.T) {
	run := runWith(map[string]float64{"lcp": 9000, "cls": 0.3, "tbt": 900})
	r := &run.Report
	r.Metric("lcp").ElementSelector, r.Metric("lcp").Phases = "img#hero", &farm.LCPPhases{TTFB: 600, LoadDelay: 400, LoadDuration: 7900}
	r.Opportunities = []farm.Opportunity{
		{ID: farm.FindingHTTP2, SavingsMS: 200},
		{ID: farm.FindingCompression, SavingsMS: 3000, Resources: []farm.OpportunityResource{{URL: "https://shop.co.uk/app.js?v=1"}, {URL: "https://shop.co.uk/"}}},
	}
	r.Diagnostics = farm.AuditDiagnostics{
		ScriptTimeMS: 1500, LongTasks: []farm.ScriptTasks{{URL: "https://shop.co.uk/app.js"}},
		LayoutShifts: []farm.LayoutShift{{Cause: "unsized_media", CauseSelector: "img#hero"}},
	}
	Finish(run)
	if diff := cmp.Diff([]string{
		"Improve LCP (9.0 s): shrink or prioritize the image of img#hero, it loads for 7.9 s.",
		"Enable text compression (app.js and 1 more) to save about 3.0 s.",
		"Reduce layout shifts (CLS 0.300): give img#hero a width and height.",
		"Reduce JavaScript execution time (1.5 s, TBT 900 ms): split the long tasks of app.js.",
		"Serve resources over HTTP/2 to save about 200 ms.",
	}, r.Recommendations); diff != "" {
		t.Error(diff)
	}
}

func TestLowerBoundsGiveNoScoreAndPassNoVital(t *testing.T) {
	run := runWith(map[string]float64{"fcp": 500, "si": 500, "lcp": 500, "tbt": 0, "cls": 0.3})
	r := &run.Report
	r.Metric("lcp").Reason, r.Metric("cls").Reason = "a lower bound", "a lower bound"
	Finish(run)
	if r.Score != nil || !strings.Contains(r.ScoreReason, "a lower bound") || r.Metric("lcp").PassesCoreWebVital != nil || *r.Metric("cls").PassesCoreWebVital {
		t.Errorf("got %+v", r)
	}
}
