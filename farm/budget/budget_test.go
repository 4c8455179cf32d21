package budget

import (
	"fmt"
	"testing"

	"slowlane/farm"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]Limit{"lcp=2500": {"lcp", 2500}, " CLS = 0.1": {"cls", 0.1}, "tbt=0": {"tbt", 0}, "score=90": {"score", 90}} {
		if got, err := Parse(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "lcp", "lcp=", "lpc=1", "lcp=2.5s", "lcp=-1", "lcp=NaN", "lcp=inf", "score=101", "score=0.9"} {
		if _, err := Parse(text); !farm.HasCode(err, "invalid_request") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("lcp=2500")
	f.Add("score=1e2")
	f.Fuzz(func(t *testing.T, text string) {
		if b, err := Parse(text); err == nil {
			if again, err := Parse(fmt.Sprintf("%s=%g", b.ID, b.Limit)); err != nil || again != b {
				t.Errorf("%v reads back as %v, %v", b, again, err)
			}
		}
	})
}

func TestAnAuditOfOneRun(t *testing.T) {
	r := &farm.AuditReport{Score: new(90), Metrics: []farm.AuditMetric{
		{ID: "fcp", Value: new(1000.0)},
		{ID: "si", Value: new(1000.0), Reason: "a lower bound"},
		{ID: "tbt", Reason: "the page hung"},
	}}
	for limit, want := range map[Limit]bool{
		{"fcp", 1000}: true, {"fcp", 999}: false, {"score", 90}: true, {"score", 91}: false, {"si", 5000}: false, {"tbt", 5000}: false, {"cls", 1}: false,
	} {
		if got := limit.JudgeAudit(r); got.Met != want {
			t.Errorf("%v: got %+v", limit, got)
		}
	}
	if (Limit{"score", 0}).JudgeAudit(&farm.AuditReport{}).Met {
		t.Error("a missing score met its budget")
	}
	r.Problems = []farm.Problem{{Code: farm.ProblemWrongPage}}
	if got := (Limit{"fcp", 1000}).JudgeAudit(r); got.Met || got.Reason != farm.ProblemWrongPage {
		t.Errorf("on the wrong page: %+v", got)
	}
}

func TestRunsWithoutAValueCountAsTheWorst(t *testing.T) {
	var runs []farm.AuditResult
	for _, lcp := range []*float64{new(2000.0), new(2400.0), new(3000.0), nil, nil} {
		runs = append(runs, farm.AuditResult{Report: farm.AuditReport{Metrics: []farm.AuditMetric{{ID: "lcp", Value: lcp}}}})
	}
	all := runs[0]
	all.Summarize(runs)
	for limit, want := range map[float64]bool{2500: false, 3000: true} {
		if got := (Limit{"lcp", limit}).JudgeAudit(&all.Report); got.Met != want {
			t.Errorf("against %v: %+v", limit, got)
		}
	}
}
