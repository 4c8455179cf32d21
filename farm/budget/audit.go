package budget

import (
	"cmp"
	"slices"
	"strings"

	"slowlane/farm"
)

// Parse reads a limit on an audit, such as "lcp=2500".
func Parse(text string) (Limit, error) {
	ids := []string{farm.MetricLCP, farm.MetricFCP, farm.MetricSI, farm.MetricTTI, farm.MetricCLS, farm.MetricTBT, farm.MetricTTFB, farm.MetricScore}
	id, number, _ := strings.Cut(text, "=")
	if id = strings.ToLower(strings.TrimSpace(id)); !slices.Contains(ids, id) {
		return Limit{}, farm.Invalid("budget %.80q names no metric", text).
			WithHint("Write it as lcp=2500 (in ms), cls=0.1 or score=90. The names are %s.", strings.Join(ids, ", "))
	}
	limit, err := ParseLimit(id, number)
	if err != nil {
		return Limit{}, farm.Invalid("the limit of budget %.80q must be %s", text, err.Message).WithHint("%s", err.Hint)
	}
	return limit, nil
}

// JudgeAudit holds the limit against all the runs of an audit.
func (l Limit) JudgeAudit(r *farm.AuditReport) Verdict {
	m := cmp.Or(r.Metric(l.ID), &farm.AuditMetric{Reason: "the report has no such metric"})
	if l.ID == farm.MetricScore {
		m = &farm.AuditMetric{Reason: r.ScoreReason, Spread: r.ScoreSpread}
		if r.Score != nil {
			m.Value = new(float64(*r.Score))
		}
	}
	runs := []Reading{{Value: m.Value, Doubt: m.Reason}}
	if m.Spread != nil && len(m.Spread.Values) > 0 {
		runs = make([]Reading, len(m.Spread.Values))
		for i, value := range m.Spread.Values {
			runs[i].Value = value
			if value == nil {
				runs[i].Doubt = m.Spread.Reason
			}
		}
	}
	if len(r.Problems) > 0 {
		runs[0].Fault = r.Problems[0].Code
	}
	return l.Judge(runs)
}
