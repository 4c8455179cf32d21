package farm

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
)

// BudgetScore is the id of the one budget that is a floor. Those of metrics are ceilings.
const BudgetScore = "score"

// Budget is a limit on a metric, in the metric's unit, or on the score.
type Budget struct {
	ID    string  `json:"id"`
	Limit float64 `json:"limit"`
}

// BudgetVerdict is a budget held against an audit.
type BudgetVerdict struct {
	Budget
	Value  *float64 `json:"value"`
	Met    bool     `json:"met"`
	Reason string   `json:"reason,omitempty"`
}

// ParseBudget reads a budget such as "lcp=2500".
func ParseBudget(text string) (Budget, error) {
	ids := []string{MetricLCP, MetricFCP, MetricSI, MetricTTI, MetricCLS, MetricTBT, MetricTTFB, BudgetScore}
	refuse := func(cause string) (Budget, error) {
		return Budget{}, Invalid("budget %.80q %s", text, cause).
			WithHint("Write it as lcp=2500 (in ms), cls=0.1 or score=90. The names are %s.", strings.Join(ids, ", "))
	}
	id, number, _ := strings.Cut(text, "=")
	if id = strings.ToLower(strings.TrimSpace(id)); !slices.Contains(ids, id) {
		return refuse("names no metric")
	}
	limit, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	switch {
	case err != nil || math.IsNaN(limit) || math.IsInf(limit, 0) || limit < 0:
		return refuse("has no limit that is a plain number of 0 or more")
	case id == BudgetScore && limit > 100:
		return refuse("asks for a score above 100")
	}
	return Budget{id, limit}, nil
}

// Check holds the budget against a report. Over several runs the metric's own median decides. What could
// not be measured, or is only a lower bound, fails.
func (b Budget) Check(r *AuditReport) BudgetVerdict {
	v := BudgetVerdict{Budget: b}
	if b.ID == BudgetScore {
		if v.Reason = r.ScoreReason; r.Score != nil {
			v.Value, v.Met = new(float64(*r.Score)), float64(*r.Score) >= b.Limit
		}
		return v
	}
	m := cmp.Or(r.Metric(b.ID), &AuditMetric{Reason: "the report has no such metric"})
	if v.Value, v.Reason = m.Value, m.Reason; m.Value != nil && m.Spread != nil {
		v.Value = &m.Spread.Median
	}
	v.Met = v.Value != nil && v.Reason == "" && *v.Value <= b.Limit
	return v
}
