package results

import (
	"cmp"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"
)

// Budgets is a list of rules. For each metric of a cell, the last rule that matches and names it decides.
type Budgets []BudgetRule

// BudgetRule puts limits on the medians of the cells that it matches. An empty selector matches all.
type BudgetRule struct {
	URL     string  `json:"url,omitempty" doc:"How the path (/cart) or the whole URL starts; * is any text and a last $ is the end"`
	Device  string  `json:"device,omitempty"`
	Network string  `json:"network,omitempty"`
	CPURate float64 `json:"cpu_rate,omitempty"`
	CPUTier string  `json:"cpu_tier,omitempty"`
	Users   int     `json:"users,omitempty"`

	Limits    map[string]float64 `json:"limits" doc:"By metric: a ceiling, or for score a floor"`
	Only      bool               `json:"only,omitempty" doc:"Earlier rules do not apply where this one does, as in Lighthouse's budget.json"`
	Unchecked []string           `json:"unchecked,omitempty" doc:"Limits of a budget.json that Slowlane does not measure"`
}

// Matches reports whether the rule applies to a cell.
func (b BudgetRule) Matches(k CellKey) bool {
	same := func(want, have string) bool { return want == "" || fold(want) == fold(have) }
	return same(b.Device, k.Device) && same(b.Network, k.Network) && same(b.CPUTier, k.CPUTier) &&
		(b.CPURate == 0 || k.CPUTier == "" && b.CPURate == max(k.CPURate, 1)) &&
		(b.Users == 0 || b.Users == max(k.Users, 1)) && matchURL(b.URL, k.URL)
}

// selector says which cells the rule is for.
func (b BudgetRule) selector() string {
	parts := []string{b.URL, b.Device, b.Network, b.CPUTier}
	if b.CPURate != 0 {
		parts = append(parts, fmt.Sprintf("%gx CPU", b.CPURate))
	}
	if b.Users != 0 {
		parts = append(parts, fmt.Sprint(b.Users, " users"))
	}
	return cmp.Or(strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ", "), "all pages")
}

// fold drops what does not matter in a name: case, spaces, - and _.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r == ' ' || r == '-' || r == '_' {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

// matchURL follows robots.txt, as Lighthouse does. A pattern may spell a path with or without escapes.
func matchURL(pattern, address string) bool {
	if pattern == "" {
		return true
	}
	if u, err := url.Parse(address); err == nil && strings.HasPrefix(pattern, "/") {
		address = u.RequestURI()
	}
	if matchPattern(pattern, address) {
		return true
	}
	plain, err := url.PathUnescape(address)
	return err == nil && matchPattern(pattern, plain)
}

func matchPattern(pattern, text string) bool {
	pattern, anchored := strings.CutSuffix(pattern, "$")
	if !anchored {
		pattern += "*"
	}
	parts := strings.Split(pattern, "*")
	text, ok := strings.CutPrefix(text, parts[0])
	if !ok || len(parts) == 1 {
		return ok && text == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if _, text, ok = strings.Cut(text, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(text, parts[len(parts)-1])
}

// For returns the limits on a cell, by metric.
func (b Budgets) For(k CellKey) map[string]float64 {
	limits := map[string]float64{}
	for _, rule := range b {
		if !rule.Matches(k) {
			continue
		}
		if rule.Only {
			clear(limits)
		}
		for id, limit := range rule.Limits {
			limits[id] = limit
		}
	}
	return limits
}

// Warnings names the limits that will not be checked on these cells: a misspelt pattern would else pass in silence.
func (b Budgets) Warnings(cells []CellKey) (warnings []string) {
	for _, rule := range b {
		if !slices.ContainsFunc(cells, rule.Matches) {
			warnings = append(warnings, fmt.Sprintf("The budget for %.200s matches no cell.", rule.selector()))
		} else if len(rule.Unchecked) > 0 {
			warnings = append(warnings, fmt.Sprintf("The budget for %.200s is not checked for %s, which Slowlane does not measure.", rule.selector(), strings.Join(rule.Unchecked, ", ")))
		}
	}
	return warnings
}

// check holds one limit against the cell's median.
func (c *Cell) check(id string, limit float64) Verdict {
	v := Verdict{Metric: id, Limit: limit}
	// A run that has no value, or only a lower bound, could have been as bad as any.
	sign := 1.0
	if HigherIsBetter(id) {
		sign = -1
	}
	var worst []float64
	var doubt string
	for i := range c.Runs {
		run := &c.Runs[i]
		if run.Failure != nil {
			continue
		}
		value, ok := run.Value(id)
		if reason := run.Reason(id); !ok || reason != "" {
			value, doubt = sign*math.Inf(1), cmp.Or(doubt, reason)
		}
		worst = append(worst, sign*value)
	}
	if len(worst) == 0 {
		v.Reason = "no valid run"
		return v
	}
	if values := c.Values(id); len(values) > 0 {
		v.Median = new(round(median(values)))
	}
	slices.Sort(worst)
	v.Met = round(median(worst)) <= sign*limit
	if !v.Met && (v.Median == nil || sign**v.Median <= sign*limit) {
		v.Reason = cmp.Or(doubt, "not measured in enough runs")
	}
	return v
}
