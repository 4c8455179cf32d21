package farm

import (
	"cmp"
	"math"
	"slices"
)

// MedianRun picks the run that stands for all: the middle one by score and then by LCP, and the worse of
// two middle ones. A run without a score counts as the worst. runs must not be empty.
func MedianRun(runs []AuditResult) int {
	order := make([]int, len(runs))
	for i := range order {
		order[i] = i
	}
	score := func(i int) int { return *cmp.Or(runs[i].Report.Score, new(-1)) }
	lcp := func(i int) float64 {
		return *cmp.Or(cmp.Or(runs[i].Report.Metric(MetricLCP), &AuditMetric{}).Value, new(math.Inf(1)))
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(score(b), score(a)), cmp.Compare(lcp(a), lcp(b))) })
	return order[len(order)/2]
}

// Summarize turns r, one of runs, into the result of them all: it gains each metric's spread and the
// fidelity of the most starved run.
func (r *AuditResult) Summarize(runs []AuditResult) {
	r.Metadata.Runs = len(runs)
	if len(runs) < 2 {
		return
	}
	var fidelities []Fidelity
	for _, run := range runs {
		fidelities = append(fidelities, run.Metadata.Fidelity)
	}
	r.Metadata.Fidelity = WorstFidelity(fidelities...)
	r.Report.Metrics = slices.Clone(r.Report.Metrics)
	for i := range r.Report.Metrics {
		r.Report.Metrics[i].Spread = spreadOf(r.Report.Metrics[i].ID, runs)
	}
}

func spreadOf(id string, runs []AuditResult) *MetricSpread {
	var values []float64
	for _, run := range runs {
		if m := run.Report.Metric(id); m != nil && m.Value != nil {
			values = append(values, *m.Value)
		}
	}
	n := len(values)
	if n == 0 {
		return nil
	}
	slices.Sort(values)
	median := (values[(n-1)/2] + values[n/2]) / 2
	return &MetricSpread{Min: values[0], Median: Round(median, 4), Max: values[n-1], Runs: n}
}
