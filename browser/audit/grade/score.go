// Package grade turns what an engine measured into a finished report: scores, severities, caps and
// recommendations. Both audit engines use it, so that their reports read alike.
package grade

import (
	"math"
	"strings"

	"slowlane/farm"
	"slowlane/internal/clip"
)

// Passing is the least score with which a check passes.
const Passing = 0.9

// curve is a log-normal scoring curve, given by the values that score 0.9 and 0.5.
type curve struct{ good, median float64 }

type metricRule struct {
	id              string
	weight          float64
	vital           bool
	mobile, desktop curve
}

// rules lists the metrics in report order, with Lighthouse's weights and curves. Lighthouse does not
// score TTFB; its curve passes through the field thresholds for "good" and "poor".
var rules = []metricRule{
	{farm.MetricLCP, 25, true, curve{2500, 4000}, curve{1200, 2400}},
	{farm.MetricFCP, 10, true, curve{1800, 3000}, curve{934, 1600}},
	{farm.MetricSI, 10, false, curve{3387, 5800}, curve{1311, 2300}},
	{farm.MetricTTI, 0, false, curve{3785, 7300}, curve{2468, 4500}},
	{farm.MetricCLS, 25, true, curve{0.1, 0.25}, curve{0.1, 0.25}},
	{farm.MetricTBT, 30, true, curve{200, 600}, curve{150, 350}},
	{farm.MetricTTFB, 0, false, curve{800, 1800}, curve{800, 1800}},
}

// scriptCurve scores the time spent in JavaScript.
var scriptCurve = curve{1282, 3500}

// score places value on the curve, to two decimal places.
func (c curve) score(value float64) float64 {
	if value <= 0 {
		return 1
	}
	p := math.Erfc(math.Log(value/c.median)/math.Log(c.median/c.good)*math.Erfcinv(0.2)) / 2
	// Rounding must not move a value across either control point.
	switch {
	case value <= c.good:
		p = max(p, Passing)
		p += (p - Passing) / 20 // lets a near-perfect value reach 1
	case value <= c.median:
		p = min(max(p, 0.5), 0.899)
	default:
		p = min(p, 0.499)
	}
	return math.Floor(p*100) / 100
}

// scoreMetrics puts r's metrics in order, then scores and rounds them and sets the overall score.
func scoreMetrics(r *farm.AuditReport, desktop bool) {
	var (
		metrics     []farm.AuditMetric
		missing     []string
		sum, weight float64
	)
	for _, rule := range rules {
		m := farm.AuditMetric{ID: rule.id}
		if given := r.Metric(rule.id); given != nil {
			m = *given
		}
		rule.apply(&m, desktop)
		metrics = append(metrics, m)
		switch {
		case m.Score != nil && m.Reason == "": // A score of lower bounds would be too good.
			sum += *m.Score * rule.weight
			weight += rule.weight
		case rule.weight > 0:
			missing = append(missing, m.ID)
		}
	}
	r.Metrics = metrics
	if len(missing) > 0 {
		r.Score, r.ScoreReason = nil, "could not measure "+strings.Join(missing, ", ")+": "+r.Metric(missing[0]).Reason
		return
	}
	r.Score, r.ScoreReason = new(int(math.Round(sum/weight*100))), ""
}

func (rule metricRule) apply(m *farm.AuditMetric, desktop bool) {
	places := 0
	m.Unit = "ms"
	if m.ID == farm.MetricCLS {
		m.Unit, places = "unitless", 3
	}
	m.ElementContent = clip.End(m.ElementContent, maxContent)
	m.ElementSelector = clip.End(m.ElementSelector, maxSelector)
	m.ElementURL = clip.End(m.ElementURL, MaxURL)
	if m.Value == nil {
		if m.Reason == "" {
			m.Reason = "the engine gave no value"
		}
		return
	}
	c := rule.mobile
	if desktop {
		c = rule.desktop
	}
	m.Score = new(c.score(*m.Value))
	m.Value = new(farm.Round(*m.Value, places))
	// The limit of "good" is the same on every device. A lower bound can only show that it was missed.
	if good := *m.Value <= rule.mobile.good; rule.vital && (m.Reason == "" || !good) {
		m.PassesCoreWebVital = &good
	}
	if p := m.Phases; p != nil {
		p.TTFB, p.LoadDelay, p.LoadDuration = farm.Round(p.TTFB, 0), farm.Round(p.LoadDelay, 0), farm.Round(p.LoadDuration, 0)
		p.RenderDelay = max(0, *m.Value-p.TTFB-p.LoadDelay-p.LoadDuration)
	}
}

// ScoreINP rates INP by the field thresholds for "good" and "poor". It has no weight in the score.
func ScoreINP(m *farm.AuditMetric) {
	metricRule{id: farm.MetricINP, vital: true, mobile: curve{200, 500}}.apply(m, false)
}
