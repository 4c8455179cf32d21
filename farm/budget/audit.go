package budget

import (
	"slices"
	"strings"

	"slowlane/farm"
	"slowlane/farm/journey"
)

// Parse reads a limit on an audit, such as "lcp=2500".
func Parse(text string) (Limit, error) {
	ids := []string{farm.MetricLCP, farm.MetricFCP, farm.MetricSI, farm.MetricTTI, farm.MetricCLS, farm.MetricTBT, farm.MetricTTFB, farm.MetricINP, farm.MetricScore}
	name, number := text, ""
	if at := strings.LastIndex(text, "="); at >= 0 {
		name, number = text[:at], text[at+1:]
	}
	id, ofJourney := journey.ParseID(name)
	if !ofJourney {
		id = strings.ToLower(strings.TrimSpace(name))
	}
	if !ofJourney && !slices.Contains(ids, id) {
		return Limit{}, farm.Invalid("budget %.80q names no metric", text).
			WithHint("Write it as lcp=2500 (in ms), cls=0.1, score=90, STEP.duration=1500 or measure:NAME=300. The names are %s.", strings.Join(ids, ", "))
	}
	limit, err := ParseLimit(id, number)
	if err != nil {
		return Limit{}, farm.Invalid("the limit of budget %.80q must be %s", text, err.Message).WithHint("%s", err.Hint)
	}
	return limit, nil
}

// JudgeAudit holds the limit against all the runs of an audit.
func (l Limit) JudgeAudit(r *farm.AuditReport) Verdict {
	m := r.Reading(l.ID)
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
