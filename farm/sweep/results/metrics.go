package results

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"slowlane/farm"
	"slowlane/farm/journey"
	"slowlane/internal/median"
)

// Ids of the metrics that a sweep adds to an audit's.
const (
	MetricINP   = "inp"
	MetricScore = farm.MetricScore
	// MetricMaxPotentialFID is for budgets and comparisons only.
	MetricMaxPotentialFID = "max_potential_fid"
)

// What a sweep keeps of each run's warnings.
const maxRunWarnings, maxWarningLength = 5, 400

// resourcesReason is the key in Run.Reasons that stands for every size and count by type.
const resourcesReason = "resources"

// Timings lists the ids of RunMetrics, in the order that reports show them.
func Timings() []string {
	return []string{farm.MetricLCP, farm.MetricFCP, farm.MetricTBT, farm.MetricCLS, MetricINP, farm.MetricSI, farm.MetricTTI, farm.MetricTTFB, MetricScore}
}

// MetricIDs lists all that a budget or a comparison can name of a load: the timings, then sizes and counts. Package
// journey has those of steps.
func MetricIDs() []string {
	ids := Timings()
	for _, kind := range []string{"total", "document", "js", "css", "img", "font", "other", "third_party"} {
		ids = append(ids, kind+"_kb", kind+"_requests")
	}
	return append(ids, "media_kb", "media_requests", MetricMaxPotentialFID)
}

// HigherIsBetter is true of the score alone.
func HigherIsBetter(id string) bool { return id == MetricScore }

func (m *RunMetrics) field(id string) **float64 {
	switch id {
	case farm.MetricLCP:
		return &m.LCP
	case farm.MetricFCP:
		return &m.FCP
	case farm.MetricSI:
		return &m.SI
	case farm.MetricTTI:
		return &m.TTI
	case farm.MetricTBT:
		return &m.TBT
	case farm.MetricCLS:
		return &m.CLS
	case farm.MetricTTFB:
		return &m.TTFB
	case MetricINP:
		return &m.INP
	case MetricScore:
		return &m.Score
	case MetricMaxPotentialFID:
		return &m.MaxPotentialFID
	}
	return nil
}

// Value returns a metric of the run, and false if the run failed or did not measure it.
func (r *Run) Value(id string) (float64, bool) {
	switch field := r.Metrics.field(id); {
	case r.Failure != nil:
		return 0, false
	case journey.IsID(id):
		value, _ := r.Timings.Value(id)
		return *cmp.Or(value, new(0.0)), value != nil
	case field == nil:
		return r.Resources[id], len(r.Resources) > 0
	case *field == nil:
		return 0, false
	default:
		return **field, true
	}
}

// Reason says why a metric is null, or only a lower bound.
func (r *Run) Reason(id string) string {
	if journey.IsID(id) {
		_, doubt := r.Timings.Value(id)
		return doubt
	}
	if r.Metrics.field(id) == nil && !strings.HasPrefix(id, "total_") {
		id = resourcesReason
	}
	return r.Reasons[id]
}

// Explain records why a metric is null, or only a lower bound. An empty reason changes nothing.
func (r *Run) Explain(id, reason string) {
	if reason == "" {
		return
	}
	if r.Reasons == nil {
		r.Reasons = map[string]string{}
	}
	r.Reasons[id] = reason
}

// RunOf takes from an audit's run what a sweep keeps of it. The caller adds the run's place, its worker,
// its retries and the link to the audit.
func RunOf(audit *farm.AuditRun) Run {
	meta, report := audit.Metadata, audit.Report
	run := Run{StartedAt: meta.Timestamp, Browser: meta.Browser, Fidelity: meta.Fidelity.Status, FinalURL: meta.FinalURL, Problems: report.Problems}
	for _, warning := range report.Warnings[:min(len(report.Warnings), maxRunWarnings)] {
		run.Warnings = append(run.Warnings, fmt.Sprintf("%.*s", maxWarningLength, warning))
	}
	run.UncaughtErrors, run.Rules, run.Tunnel = report.Diagnostics.UncaughtErrors, report.Rules, meta.Tunnel
	run.Timings, run.Replay, run.Functions, run.Look = report.Timings, report.Replay, report.Diagnostics.Functions, audit.Look
	run.Metrics.MaxPotentialFID, run.Content = report.Diagnostics.MaxPotentialFIDMS, report.Diagnostics.Content
	for _, m := range report.Metrics {
		if field := run.Metrics.field(m.ID); field != nil {
			*field = m.Value
			run.Explain(m.ID, m.Reason)
		}
	}
	if report.Score != nil {
		run.Metrics.Score = new(float64(*report.Score))
	}
	run.Explain(MetricScore, report.ScoreReason)

	run.Resources = map[string]float64{"total_kb": report.PageStats.TotalSizeKB, "total_requests": float64(report.PageStats.TotalRequests)}
	run.Hosts = map[string]Usage{}
	for _, used := range audit.Usage {
		kinds := []string{used.Type}
		if used.IsThirdParty {
			kinds = append(kinds, "third_party")
		}
		for _, kind := range kinds {
			run.Resources[kind+"_kb"] = round(run.Resources[kind+"_kb"] + used.SizeKB)
			run.Resources[kind+"_requests"] += float64(used.Requests)
		}
		host := run.Hosts[used.Host]
		run.Hosts[used.Host] = Usage{round(host.KB + used.SizeKB), host.Requests + float64(used.Requests)}
	}
	if report.Partial != "" {
		run.Explain(MetricMaxPotentialFID, "a lower bound: the run ended before the page had settled")
	}
	if report.Partial != "" && report.Partial != "trace_truncated" {
		for _, id := range []string{resourcesReason, "total_kb", "total_requests"} {
			run.Explain(id, "a lower bound: time ran out before the page had settled")
		}
	}
	return run
}

// Values returns a metric of each valid run that measured it, in rising order.
func (c *Cell) Values(id string) []float64 {
	var values []float64
	for i := range c.Runs {
		if v, ok := c.Runs[i].Value(id); ok {
			values = append(values, v)
		}
	}
	slices.Sort(values)
	return values
}

// samples returns independent observations of a metric, in rising order. The browsers of one load step
// slow each other down, so a step counts once, with its median.
func (c *Cell) samples(id string) []float64 {
	if c.Users <= 1 {
		return c.Values(id)
	}
	rounds := map[int][]float64{}
	for i := range c.Runs {
		if v, ok := c.Runs[i].Value(id); ok {
			rounds[c.Runs[i].Round] = append(rounds[c.Runs[i].Round], v)
		}
	}
	var medians []float64
	for _, values := range rounds {
		slices.Sort(values)
		medians = append(medians, median.Of(values))
	}
	slices.Sort(medians)
	return medians
}

// round drops the noise of floating-point sums; CLS, the finest metric, has three places.
func round(v float64) float64 { return farm.Round(v, 4) }
