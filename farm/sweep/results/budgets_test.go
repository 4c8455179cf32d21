package results

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"slowlane/farm"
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
		{lighthouse, keyOf("/cart"), limits{"cls": 0.1}},
	} {
		if diff := cmp.Diff(c.want, mustParse(t, c.budgets).For(c.key)); diff != "" {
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

func TestLimitsThatAreNotCheckedAreNamedOnce(t *testing.T) {
	r := sweepOf(cellOf("/cart", "lcp", 1))
	r.Budgets = append(mustParse(t, string(sample(t, "budget.json"))), mustParse(t, `{"url": "/crat", "lcp": 1}`)...)
	r.Summarize()
	r.Summarize()
	if len(r.Warnings) != 2 || !strings.Contains(r.Warnings[0], "max-potential-fid") || !strings.Contains(r.Warnings[1], "/crat matches no cell") {
		t.Errorf("warnings = %q", r.Warnings)
	}
}

func TestBadBudgets(t *testing.T) {
	for text, want := range map[string]string{
		`{"lpc": 1}`:                                        `budgets.lpc is not a known field Did you mean "lcp"`,
		`[{"lcp": 1}, {"lcp": "2,5"}]`:                      "budgets[1].lcp must be a plain number",
		`{"lcp": -1}`:                                       "budgets.lcp must be",
		`{"lcp": "NaN"}`:                                    "budgets.lcp must be",
		`{"lcp": null}`:                                     "budgets.lcp must be",
		`{"lcp": 1, "LCP": 2}`:                              "given twice",
		`{"lcp": 1, "limits": {"lcp": 2}}`:                  "a second time",
		`{"score": 0.9}`:                                    "0.9 is 90",
		`[{"url": "/"}]`:                                    "budgets[0] sets no limit",
		`{"url": "cart", "lcp": 1}`:                         "budgets.url must be a pattern",
		`{"device": "mobil", "lcp": 1}`:                     `Did you mean "mobile"`,
		`{"network": "Slow 5G", "lcp": 1}`:                  `budgets[0].network: "Slow 5G" is not known`,
		`{"users": 1.5, "lcp": 1}`:                          "whole number",
		`[2500]`:                                            "budgets[0] must be an object",
		"[\n{]":                                             "line 2",
		`[{"path": "/", "timing": []}]`:                     `Did you mean "timings"`,
		`[{"timings": [{"metric": "speed"}]}]`:              `budgets[0].timings[0].metric: "speed" is not known`,
		`[{"resourceSizes": [{"resourceType": "font"}]}]`:   "budgets[0].resourceSizes[0].budget must be",
		"[" + strings.Repeat("{},", MaxBudgetRules) + "{}]": "at most 1000",
	} {
		b, err := ParseBudgets([]byte(text))
		if err == nil {
			err = b.CheckNetworks([]string{"satellite"})
		}
		if err == nil {
			t.Errorf("%.60q was accepted", text)
		} else if e := farm.AsError(err); e.Status != 400 || e.Hint == "" || !strings.Contains(e.Message+" "+e.Hint, want) {
			t.Errorf("%.60q gave %+v, want %q", text, *e, want)
		}
	}
	if err := mustParse(t, `{"network": "Satellite", "lcp": 1}`).CheckNetworks([]string{"satellite"}); err != nil {
		t.Errorf("a plan's own network: %v", err)
	}
}

// What was accepted is stored as JSON, and must mean the same when it is read again.
func FuzzParseBudgets(f *testing.F) {
	f.Add(sample(f, "budget.json"))
	f.Add([]byte(`[{"lcp": 1, "url": "/a*b$", "users": 2, "network": "3g", "cpu_rate": 1.5}, {"only": true}, {"options": {"x": 1}}]`))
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
