package results

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"slowlane/farm"
	"slowlane/farm/budget"
)

func mustParse(t *testing.T, text string) Budgets {
	t.Helper()
	b, err := ParseBudgets([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

type limits = map[string]float64

func TestWhichLimitsApply(t *testing.T) {
	const rules = `[{"LCP": 2500, "tbt": "200"}, {"url": "/cart", "lcp": 3000}, {"network": "3g", "cpu_rate": 4, "limits": {"lcp": 9000}},
		{"url": "https://blog.*/", "only": true}, {"url": "/café$", "users": 1, "device": "Mobile", "score": 90}, {"cpu_tier": "low-tier-mobile", "tbt": 900}]`
	lighthouse := "\uFEFF" + strings.ReplaceAll(string(sample(t, "budget.json")), "\n", "\r\n")
	slow, tier := keyOf("/cart"), keyOf("/")
	slow.Network, tier.CPURate, tier.CPUTier = "Slow 3G", 0, "low-tier-mobile"
	for _, c := range []struct {
		budgets string
		key     CellKey
		want    limits
	}{
		{`{"lcp": 2500, "cls": 0}`, keyOf("/x"), limits{"lcp": 2500, "cls": 0}},
		{`"{\"lcp\": 1}"`, keyOf(""), limits{"lcp": 1}},
		{`{}`, keyOf("/"), limits{}},
		{rules, keyOf("/?next=/cart"), limits{"lcp": 2500, "tbt": 200}},
		{rules, keyOf("/cart/1?a=b"), limits{"lcp": 3000, "tbt": 200}},
		{rules, slow, limits{"lcp": 9000, "tbt": 200}},
		{rules, tier, limits{"lcp": 2500, "tbt": 900}},
		{rules, keyOf("/caf%C3%A9"), limits{"lcp": 2500, "tbt": 200, "score": 90}},
		{rules, CellKey{URL: "https://blog.example/cart"}, limits{}},
		{lighthouse, keyOf("/cart/1"), limits{"lcp": 2500, "tti": 5000, "js_kb": 125, "total_kb": 300, "third_party_requests": 10}},
		{lighthouse, keyOf("/cart"), limits{"cls": 0.1, "max_potential_fid": 130}},
	} {
		got := limits{}
		for _, v := range mustParse(t, c.budgets).judge(&Cell{CellKey: c.key}) {
			got[v.Metric] = v.Limit
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%v under %.30q (-want +got):\n%s", c.key, c.budgets, diff)
		}
	}
}

func TestPatternsMatchAsARegexpWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern, text := rapid.StringMatching(`[ab*]{0,6}\$?`).Draw(t, "pattern"), rapid.StringMatching(`[ab]{0,6}`).Draw(t, "text")
		if want := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*")).MatchString(text); matchPattern(pattern, text) != want {
			t.Fatalf("want %t", want)
		}
	})
}

func TestVerdicts(t *testing.T) {
	with := func(c Cell, more ...Run) Cell {
		c.Runs = append(c.Runs, more...)
		return c
	}
	unpainted := Run{Reasons: map[string]string{"lcp": "nothing was painted"}}
	atLeast := Run{Metrics: RunMetrics{LCP: new(10.0)}, Reasons: map[string]string{"lcp": "a lower bound"}}
	for name, c := range map[string]struct {
		cell Cell
		want Verdict
	}{
		"the limit itself is met":      {cellOf("/", "lcp", 10, 100, 9000), Verdict{"lcp", 100, new(100.0), true, ""}},
		"the best run does not decide": {cellOf("/", "lcp", 10, 101, 102), Verdict{"lcp", 100, new(101.0), false, ""}},
		"a score is a floor":           {cellOf("/", "score", 89, 89, 100), Verdict{"score", 90, new(89.0), false, ""}},
		"and is met from it on":        {cellOf("/", "score", 10, 90, 100), Verdict{"score", 90, new(90.0), true, ""}},
		"no valid run":                 {with(cellOf("/", "lcp"), failedRun), Verdict{"lcp", 100, nil, false, "no valid run"}},
		"no run":                       {cellOf("/", "lcp"), Verdict{"lcp", 100, nil, false, "no valid run"}},
		"null is not 0":                {with(cellOf("/", "lcp"), unpainted), Verdict{"lcp", 100, nil, false, "nothing was painted"}},
		"null in most runs":            {with(cellOf("/", "lcp", 10), unpainted, unpainted), Verdict{"lcp", 100, new(10.0), false, "nothing was painted"}},
		"null in one run":              {with(cellOf("/", "lcp", 10, 20), unpainted), Verdict{"lcp", 100, new(15.0), true, ""}},
		"lower bounds cannot meet it":  {with(cellOf("/", "lcp", 10), atLeast, atLeast), Verdict{"lcp", 100, new(10.0), false, "a lower bound"}},
		"sizes that nobody counted":    {cellOf("/", "lcp", 10), Verdict{"js_kb", 100, nil, false, "not measured in enough runs"}},
	} {
		r := &Results{Cells: []Cell{c.cell}, Budgets: Budgets{{Limits: limits{c.want.Metric: c.want.Limit}}}}
		r.Summarize()
		if diff := cmp.Diff([]Verdict{c.want}, r.Cells[0].Verdicts); diff != "" || r.Summary.Passed != c.want.Met {
			t.Errorf("%s: passed is %t (-want +got):\n%s", name, r.Summary.Passed, diff)
		}
	}
}

func TestABudgetThatChecksNothingFails(t *testing.T) {
	const file = `[{"path": "/cart", "timings": [{"metric": "largest-contentful-paint", "budget": 5}]}, {"path": "/spare", "timings": [{"metric": "interactive", "budget": 5}]}]`
	for _, c := range []struct{ budgets, path, want string }{
		{`{"url": "/Plain", "lcp": 5}`, "/plain", "The budget for /Plain matches no cell."},
		{`[{"lcp": 5}, {"device": "desktop", "lcp": 5}]`, "/", "The budget for desktop matches no cell."},
		{`[{"lcp": 5}, {"url": "/admin", "only": true}]`, "/", ""},
		{file, "/cart", ""},
		{file, "/", "No path of the budget.json matches a cell."},
	} {
		r := &Results{Cells: []Cell{cellOf(c.path, "lcp", 1)}, Budgets: mustParse(t, c.budgets)}
		r.Summarize()
		if strings.Join(r.Unchecked, "") != c.want || r.Summary.Passed != (c.want == "") {
			t.Errorf("%s on %s: passed is %t, with %q", c.budgets, c.path, r.Summary.Passed, r.Unchecked)
		}
	}
}

func TestEveryLimitOfABudgetFileIsChecked(t *testing.T) {
	var audit farm.AuditRun
	audit.Metadata.FinalURL, audit.Report.Diagnostics.MaxPotentialFIDMS = "https://shop.example/heavy", new(300.0)
	audit.Usage = []farm.HostUsage{
		{Host: "shop.example", Type: "js", Requests: 600, SizeKB: 200}, {Host: "shop.example", Type: "media", Requests: 1, SizeKB: 900},
		{Host: "a.cdn.example", Type: "img", Requests: 3, SizeKB: 40, IsThirdParty: true}, {Host: "ads.example", Type: "img", Requests: 2, SizeKB: 7, IsThirdParty: true},
	}
	r := &Results{Cells: []Cell{{CellKey: keyOf("/old"), Runs: []Run{RunOf(&audit)}}}, Budgets: mustParse(t, `[{
		"path": "/heavy", "options": {"firstPartyHostnames": ["shop.example", "*.CDN.example"]},
		"timings": [{"metric": "max-potential-fid", "budget": 100}],
		"resourceCounts": [{"resourceType": "script", "budget": 600}, {"resourceType": "third-party", "budget": 2}],
		"resourceSizes": [{"resourceType": "script", "budget": 10}, {"resourceType": "media", "budget": 500}, {"resourceType": "third-party", "budget": 10}]}]`)}
	r.Summarize()
	want := []Verdict{
		{"js_kb", 10, new(200.0), false, ""}, {"js_requests", 600, new(600.0), true, ""},
		{"third_party_kb", 10, new(7.0), true, ""}, {"third_party_requests", 2, new(2.0), true, ""},
		{"media_kb", 500, new(900.0), false, ""}, {"max_potential_fid", 100, new(300.0), false, ""},
	}
	if diff := cmp.Diff(want, r.Cells[0].Verdicts); diff != "" {
		t.Error(diff)
	}
}

func TestAnAuditAndASweepJudgeTheSameRunsAlike(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var audits []farm.AuditResult
		cell := Cell{CellKey: keyOf("/")}
		for _, value := range rapid.SliceOfN(rapid.Ptr(rapid.IntRange(2, 9), true), 1, 6).Draw(t, "values") {
			var run farm.AuditRun
			lcp := farm.AuditMetric{ID: "lcp", Reason: rapid.SampledFrom([]string{"", "", "a lower bound"}).Draw(t, "reason")}
			run.Report.Score = value
			if value != nil {
				lcp.Value = new(float64(*value))
			}
			run.Report.Metrics = []farm.AuditMetric{lcp}
			audits, cell.Runs = append(audits, run.AuditResult), append(cell.Runs, RunOf(&run))
		}
		limit := budget.Limit{ID: rapid.SampledFrom([]string{"lcp", "score"}).Draw(t, "id"), Limit: float64(rapid.IntRange(2, 9).Draw(t, "limit"))}
		all := audits[0]
		all.Summarize(audits)
		cell.Summarize(Budgets{{Limits: limits{limit.ID: limit.Limit}}})
		if ours := limit.JudgeAudit(&all.Report); ours.Met != cell.Verdicts[0].Met {
			t.Fatalf("the audit says %+v, and the sweep %+v", ours, cell.Verdicts[0])
		}
	})
}

func TestBadBudgets(t *testing.T) {
	for text, want := range map[string]string{
		`{"lpc": 1}`:                       `budgets.lpc is not a known field Did you mean "lcp"`,
		`[{"lcp": 1}, {"lcp": "2,5"}]`:     "budgets[1].lcp must be a plain number",
		`{"lcp": -1}`:                      "budgets.lcp must be",
		`{"lcp": "NaN"}`:                   "budgets.lcp must be",
		`{"lcp": null}`:                    "budgets.lcp must be",
		`{"lcp": 1, "LCP": 2}`:             "given twice",
		`{"lcp": 1, "limits": {"lcp": 2}}`: "a second time",
		`{"score": 0.9}`:                   "0.9 is 90",
		`[{"url": "/"}]`:                   "budgets[0] sets no limit",
		`{"url": "cart", "lcp": 1}`:        "budgets.url must be a pattern",
		`{"device": "mobil", "lcp": 1}`:    `Did you mean "mobile"`,
		`{"network": "Slow 5G", "lcp": 1}`: `budgets[0].network: "Slow 5G" is not known`,
		`{"users": 1.5, "lcp": 1}`:         "whole number",
		`[{"timings": [{"metric": "first-cpu-idle", "budget": 1}]}]`:    "cannot be checked",
		`{"lcp": 1, "unchecked": ["media"]}`:                            "cannot be checked",
		`[{"options": {"firstPartyHostnames": ["https://a.example"]}}]`: "a list of host names",
		`[{"options": {"other": 1}}]`:                                   "not a known field",
		`[2500]`:                                                        "budgets[0] must be an object",
		"[\n{]":                                                         "line 2",
		`[{"path": "/", "timing": []}]`:                                 `Did you mean "timings"`,
		`[{"timings": [{"metric": "speed"}]}]`:                          `budgets[0].timings[0].metric: "speed" is not known`,
		`[{"resourceSizes": [{"resourceType": "font"}]}]`:               "budgets[0].resourceSizes[0].budget must be",
		"[" + strings.Repeat("{},", MaxBudgetRules) + "{}]":             "at most 1000",
	} {
		b, err := ParseBudgets([]byte(text))
		if err == nil {
			err = b.Check([]string{"satellite"})
		}
		if err == nil {
			t.Errorf("%.60q was accepted", text)
		} else if e := farm.AsError(err); e.Status != 400 || e.Hint == "" || !strings.Contains(e.Message+" "+e.Hint, want) {
			t.Errorf("%.60q gave %+v, want %q", text, *e, want)
		}
	}
	if err := mustParse(t, `{"network": "Satellite", "lcp": 1}`).Check([]string{"satellite"}); err != nil {
		t.Errorf("a plan's own network: %v", err)
	}
}

// What was accepted is stored as JSON, and must mean the same when it is read again.
func FuzzParseBudgets(f *testing.F) {
	f.Add(sample(f, "budget.json"))
	f.Add([]byte(`[{"lcp": 1, "url": "/a*b$", "users": 2, "network": "3g", "cpu_rate": 1.5}, {"only": true}, {"options": {"firstPartyHostnames": ["*.a"]}}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := ParseBudgets(data)
		if err != nil {
			if farm.AsError(err).Status != 400 {
				t.Fatal(err)
			}
			return
		}
		stored, err := json.Marshal(b)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(b, mustParse(t, string(stored))); diff != "" {
			t.Fatal(diff)
		}
	})
}
