package results

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"slowlane/farm/journey"
)

func TestABudgetOnAStep(t *testing.T) {
	for text, want := range map[string]string{
		`{"step": "Orders", "duration": 1500, "INP": 200, "cls": 0.1, "blocking_ms": 50, "kb": 9}`: "orders.cls orders.duration orders.inp orders.tbt orders.total_kb",
		`{"step": 2, "list-render": 300, "measures": {"lcp": 1, "L-cp": 2}}`:                       "step2.measure:L-cp step2.measure:lcp step2.measure:list-render",
		`{"v1.2 list.duration": 1, "measure:app.boot": 2}`:                                         "measure:app.boot v1.2 list.duration",
		`{"step": "orders", "duraton": 1}`:                                                         "is not a known field",
		`{"step": "orders", "score": 90}`:                                                          "is not a known field",
		`{"duration": 1500}`:                                                                       "is not a known field",
		`{"step": 0, "duration": 1}`:                                                               "a step's name",
		`{"step": "orders"}`:                                                                       "sets no limit",
	} {
		budgets, err := ParseBudgets([]byte(text))
		if err != nil {
			if !strings.Contains(err.Error(), want) {
				t.Errorf("%s gave %v", text, err)
			}
			continue
		}
		stored, _ := json.Marshal(budgets)
		again, err := ParseBudgets(stored)
		if err != nil || strings.Join(slices.Sorted(maps.Keys(again[0].Limits)), " ") != want {
			t.Errorf("%s is stored as %s: %v", text, stored, err)
		}
	}
}

// walked is a sweep of five runs that each took one step, a little slower than the last.
func walked(step journey.StepTiming) *Results {
	r := &Results{Cells: []Cell{{CellKey: CellKey{URL: "http://shop.example/"}}}}
	for round := range 5 {
		step.Name, step.DurationMS = "Orders", step.DurationMS+1
		r.Cells[0].Runs = append(r.Cells[0].Runs, Run{Round: round, Metrics: RunMetrics{LCP: new(900.0)}, Timings: journey.Timings{Journey: []journey.StepTiming{step}}})
	}
	r.Summarize()
	return r
}

func TestAComparisonCoversSteps(t *testing.T) {
	to := func(path string) *journey.Navigation { return &journey.Navigation{URL: "http://shop.example" + path} }
	measure := func(name string, ms float64) []journey.Measure {
		return []journey.Measure{{Name: name, DurationMS: ms}}
	}
	base := walked(journey.StepTiming{DurationMS: 1000, Navigation: to("/orders"), Measures: measure("list", 100)})
	for want, step := range map[string]journey.StepTiming{
		"orders.duration regressed":     {DurationMS: 4000, Navigation: to("/orders")},
		"orders.measure:list regressed": {DurationMS: 1000, Navigation: to("/orders"), Measures: measure("list", 400)},
		"lcp unchanged":                 {DurationMS: 1000, Navigation: to("/orders?page=1"), Measures: measure("list-7", 400)},
		" wrong_page":                   {DurationMS: 100, Navigation: to("/login")},
		"orders.cls regressed":          {DurationMS: 500, Navigation: to("/orders"), Reason: "a lower bound"},
	} {
		c, err := Compare(base, walked(step), CompareOptions{Strict: true})
		if err != nil || !slices.ContainsFunc(c.Changes, func(ch Change) bool { return ch.Metric+" "+ch.Outcome == want }) || c.Passed != (want == "lcp unchanged") {
			t.Errorf("want %s, got %+v, %v", want, c, err)
		}
	}
}
