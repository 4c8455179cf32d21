package farm

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"slowlane/farm/journey"
	"slowlane/internal/median"
)

// Standing is what runs are ranked by. What a run did not measure is nil, and counts as the worst.
type Standing struct{ Score, LCP *float64 }

// MedianRun picks the run that stands for all: the middle one by score and then by LCP, and the worse of
// two middle ones. runs must not be empty.
func MedianRun(runs []Standing) int {
	order := make([]int, len(runs))
	for i := range order {
		order[i] = i
	}
	score := func(i int) float64 { return *cmp.Or(runs[i].Score, new(-1.0)) }
	lcp := func(i int) float64 { return *cmp.Or(runs[i].LCP, new(math.Inf(1))) }
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(score(b), score(a)), cmp.Compare(lcp(a), lcp(b))) })
	return order[len(order)/2]
}

// Standing ranks the run among others.
func (r *AuditReport) Standing() Standing {
	return Standing{r.Reading(MetricScore).Value, r.Reading(MetricLCP).Value}
}

// Reading gives the score or a step's figure in the form of a metric, and a metric that is missing as one that is null.
func (r *AuditReport) Reading(id string) *AuditMetric {
	switch {
	case journey.IsID(id):
		value, doubt := r.Value(id)
		return &AuditMetric{Value: value, Reason: doubt, Spread: r.JourneySpreads[id]}
	case id != MetricScore:
		return cmp.Or(r.Metric(id), &AuditMetric{Reason: "the report has no such metric"})
	case r.Score == nil:
		return &AuditMetric{Reason: r.ScoreReason, Spread: r.ScoreSpread}
	}
	return &AuditMetric{Value: new(float64(*r.Score)), Spread: r.ScoreSpread}
}

// Summarize turns r, one of runs, into the result of them all: it gains each metric's spread, the
// fidelity of the most starved run, the hits of all, and the problems and warnings of the others.
func (r *AuditResult) Summarize(runs []AuditResult) {
	r.Metadata.Runs = len(runs)
	var fidelities []Fidelity
	var hits []RuleHits
	var replayed *ReplayReport
	for _, run := range runs {
		replayed = replayed.Plus(run.Report.Replay)
		fidelities, hits = append(fidelities, run.Metadata.Fidelity), AddHits(hits, run.Report.Rules)
		if t := run.Metadata.Tunnel; t != nil && t.Spoiled {
			r.Metadata.Tunnel = t
		}
	}
	r.Report.Rules, r.Report.Replay, r.Report.Warnings = hits, replayed, append(IdleRules(hits), r.Report.Warnings...)
	if len(runs) < 2 {
		return
	}
	r.Metadata.Fidelity = WorstFidelity(fidelities...)
	r.Report.Metrics, r.Report.ScoreSpread = slices.Clone(r.Report.Metrics), spreadOf(MetricScore, runs)
	for i := range r.Report.Metrics {
		r.Report.Metrics[i].Spread = spreadOf(r.Report.Metrics[i].ID, runs)
	}
	r.Report.JourneySpreads = map[string]*MetricSpread{}
	for _, id := range r.Report.IDs() {
		r.Report.JourneySpreads[id] = spreadOf(id, runs)
	}
	r.takeFindingsOf(runs)
}

// takeFindingsOf adds what other runs said and r does not. Messages that differ only in their numbers count as one.
func (r *AuditResult) takeFindingsOf(runs []AuditResult) {
	report, said := &r.Report, map[string]bool{}
	isNew := func(text string) bool {
		gist := Gist(text)
		defer func() { said[gist] = true }()
		return !said[gist]
	}
	report.Problems, report.Warnings = slices.Clone(report.Problems), slices.Clone(report.Warnings)
	for _, p := range report.Problems {
		isNew(p.Message)
	}
	for _, warning := range report.Warnings {
		isNew(warning)
	}
	for i, run := range runs {
		which := fmt.Sprintf("run %d of %d", i+1, len(runs))
		for _, p := range run.Report.Problems {
			if isNew(p.Message) {
				p.Message = "in " + which + ", " + p.Message
				report.Problems = append(report.Problems, p)
			}
		}
		warnings := run.Report.Warnings
		if ended := run.Metadata.FinalURL; Route(ended) != Route(r.Metadata.FinalURL) {
			warnings = append([]string{fmt.Sprintf("It ended on another page, %.300s.", ended)}, warnings...)
		}
		for _, warning := range warnings {
			if isNew(warning) {
				report.Warnings = append(report.Warnings, "In "+which+": "+warning)
			}
		}
	}
}

func spreadOf(id string, runs []AuditResult) *MetricSpread {
	spread := &MetricSpread{Values: make([]*float64, len(runs))}
	var values []float64
	for i, run := range runs {
		m := run.Report.Reading(id)
		if m.Value != nil {
			values = append(values, *m.Value)
		}
		spread.Reason = cmp.Or(spread.Reason, m.Reason)
		if m.Reason == "" {
			spread.Values[i] = m.Value
		}
	}
	if len(values) == 0 {
		return nil
	}
	slices.Sort(values)
	spread.Min, spread.Median, spread.Max, spread.Runs = values[0], Round(median.Of(values), 4), values[len(values)-1], len(values)
	return spread
}
