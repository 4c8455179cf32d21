// Package budget reads limits on metrics, and holds them against runs. Audits and sweeps both use it, so
// the same runs get the same verdict from either.
package budget

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"slowlane/farm"
	"slowlane/internal/median"
)

// maxLimit keeps any sum of limits from overflowing.
const maxLimit = 1e12

// Limit is a ceiling on a metric, in the metric's unit, or a floor for the score.
type Limit struct {
	ID    string  `json:"id"`
	Limit float64 `json:"limit"`
}

// ParseLimit reads the number of a limit on the metric id. An error's message says what the number must be.
func ParseLimit(id, number string) (Limit, *farm.Error) {
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	switch {
	case err != nil || !(value >= 0 && value <= maxLimit):
		return Limit{}, farm.Invalid("a plain number of 0 or more").WithHint("Times are in ms and sizes in KB. Write no unit and no thousands separator.")
	case id == farm.MetricScore && (value > 100 || value > 0 && value < 1):
		return Limit{}, farm.Invalid("a score from 1 to 100").WithHint("Lighthouse's 0.9 is 90.")
	}
	return Limit{id, value}, nil
}

// Reading is what one run says of a metric.
type Reading struct {
	// Value is nil if the run did not measure it.
	Value *float64
	// Doubt says why Value is nil, or only a lower bound.
	Doubt string
	// Fault says that the run did not measure the page that was asked for, and why.
	Fault string
}

// Verdict is a limit held against runs.
type Verdict struct {
	Limit
	// Value is the median of the runs that gave one.
	Value  *float64 `json:"value"`
	Met    bool     `json:"met"`
	Reason string   `json:"reason,omitempty"`
}

// Judge holds the limit against the median of the runs. One that has no value, or only a lower bound,
// could have been as bad as any and counts so. A single fault misses the limit.
func (l Limit) Judge(runs []Reading) Verdict {
	sign := 1.0
	if l.ID == farm.MetricScore {
		sign = -1
	}
	var values, atWorst []float64
	var doubt, fault string
	for _, run := range runs {
		doubt, fault = cmp.Or(doubt, run.Doubt), cmp.Or(fault, run.Fault)
		bound := math.Inf(1)
		if run.Value != nil {
			values = append(values, *run.Value)
			if run.Doubt == "" {
				bound = sign * *run.Value
			}
		}
		atWorst = append(atWorst, bound)
	}
	v := Verdict{Limit: l}
	if len(runs) == 0 {
		v.Reason = "no valid run"
		return v
	}
	if len(values) > 0 {
		v.Value = new(roundedMedian(values))
	}
	v.Met = fault == "" && roundedMedian(atWorst) <= sign*l.Limit
	plainlyOver := v.Value != nil && sign**v.Value > sign*l.Limit
	if !v.Met && !plainlyOver {
		v.Reason = cmp.Or(fault, doubt, "not measured in enough runs")
	}
	return v
}

// roundedMedian drops the noise of floating-point sums; CLS, the finest metric, has three places.
func roundedMedian(values []float64) float64 {
	return farm.Round(median.Of(values), 4)
}
