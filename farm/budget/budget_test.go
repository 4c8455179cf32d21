package farm

import (
	"fmt"
	"testing"
)

func TestParseBudget(t *testing.T) {
	for text, want := range map[string]Budget{"lcp=2500": {"lcp", 2500}, " CLS = 0.1": {"cls", 0.1}, "tbt=0": {"tbt", 0}, "score=90": {"score", 90}} {
		if got, err := ParseBudget(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "lcp", "lcp=", "lpc=1", "lcp=2.5s", "lcp=-1", "lcp=NaN", "lcp=inf", "score=101"} {
		if _, err := ParseBudget(text); !HasCode(err, "invalid_request") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func FuzzParseBudget(f *testing.F) {
	f.Add("lcp=2500")
	f.Add("score=1e2")
	f.Fuzz(func(t *testing.T, text string) {
		if b, err := ParseBudget(text); err == nil {
			if again, err := ParseBudget(fmt.Sprintf("%s=%g", b.ID, b.Limit)); err != nil || again != b {
				t.Errorf("%v reads back as %v, %v", b, again, err)
			}
		}
	})
}

func TestBudgetCheck(t *testing.T) {
	r := &AuditReport{Score: new(90), Metrics: []AuditMetric{
		{ID: "fcp", Value: new(1000.0)},
		{ID: "lcp", Value: new(1000.0), Spread: &MetricSpread{Min: 1000, Median: 3000, Max: 3100}},
		{ID: "si", Value: new(1000.0), Reason: "a lower bound"},
		{ID: "tbt", Reason: "the page hung"},
	}}
	for budget, want := range map[Budget]bool{
		{"fcp", 1000}: true, {"fcp", 999}: false, {"score", 90}: true, {"score", 91}: false,
		{"lcp", 2500}: false, {"lcp", 3000}: true, {"si", 5000}: false, {"tbt", 5000}: false, {"cls", 1}: false,
	} {
		if got := budget.Check(r); got.Met != want {
			t.Errorf("%v: got %+v", budget, got)
		}
	}
	if (Budget{"score", 0}).Check(&AuditReport{}).Met {
		t.Error("a missing score met its budget")
	}
}
