package farm

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func runWith(score *int, lcp *float64) AuditResult {
	return AuditResult{Report: AuditReport{Score: score, Metrics: []AuditMetric{{ID: MetricLCP, Value: lcp}}}}
}

func medianOf(runs []AuditResult) AuditResult {
	var standings []Standing
	for _, run := range runs {
		standings = append(standings, run.Report.Standing())
	}
	return runs[MedianRun(standings)]
}

func TestTheMedianRunIsNeverBetterThanMost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var runs []AuditResult
		for _, score := range rapid.SliceOfN(rapid.Ptr(rapid.IntRange(0, 100), true), 1, 9).Draw(t, "scores") {
			runs = append(runs, runWith(score, nil))
		}
		rank := func(r AuditResult) int {
			if r.Report.Score == nil {
				return -1
			}
			return *r.Report.Score
		}
		median, better, worse := rank(medianOf(runs)), 0, 0
		for _, r := range runs {
			if rank(r) > median {
				better++
			} else if rank(r) < median {
				worse++
			}
		}
		if 2*worse >= len(runs) || 2*better > len(runs) {
			t.Fatalf("of %d runs %d are better than the median and %d worse", len(runs), better, worse)
		}
	})
}

func TestSummarize(t *testing.T) {
	runs := []AuditResult{runWith(new(100), new(900.0)), runWith(new(100), new(400.0)), runWith(new(100), new(600.0)), runWith(nil, nil), runWith(new(100), new(500.0))}
	runs[0].Metadata.Fidelity.Status = FidelityContended
	result := medianOf(runs)
	result.Summarize(runs)
	want := AuditMetric{ID: MetricLCP, Value: new(600.0), Spread: &MetricSpread{Min: 400, Median: 550, Max: 900, Runs: 4,
		Values: []*float64{new(900.0), new(400.0), new(600.0), nil, new(500.0)}}}
	if diff := cmp.Diff(want, result.Report.Metrics[0]); diff != "" {
		t.Error(diff)
	}
	if m := result.Metadata; m.Runs != 5 || !m.Fidelity.Contended() {
		t.Errorf("metadata: %+v", m)
	}
}

func TestAProblemOfAnyRunIsThatOfTheAudit(t *testing.T) {
	runs := []AuditResult{runWith(new(90), nil), runWith(new(100), nil), runWith(new(80), nil)}
	runs[0].Report.Warnings, runs[2].Report.Warnings = []string{"It took 12 ms."}, []string{"It took 15 ms.", "A request failed."}
	runs[1].Report.Problems, runs[1].Metadata.FinalURL = []Problem{{Code: ProblemWrongPage, Message: "a wall"}}, "http://a/login"
	result := medianOf(runs)
	result.Summarize(runs)
	if diff := cmp.Diff([]Problem{{Code: ProblemWrongPage, Message: "in run 2 of 3, a wall"}}, result.Report.Problems); diff != "" {
		t.Error(diff)
	}
	want := []string{"It took 12 ms.", "In run 2 of 3: It ended on another page, http://a/login.", "In run 3 of 3: A request failed."}
	if diff := cmp.Diff(want, result.Report.Warnings); diff != "" {
		t.Error(diff)
	}
}
