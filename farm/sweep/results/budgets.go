package results

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strings"

	"slowlane/emulation"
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

// target is a cell, with the spellings of its address that a pattern is held against.
type target struct {
	CellKey
	paths, urls []string
}

func targetOf(k CellKey) target {
	spellings := func(s string) []string {
		if plain, err := url.PathUnescape(s); err == nil && plain != s {
			return []string{s, plain}
		}
		return []string{s}
	}
	t := target{CellKey: k, urls: spellings(k.URL)}
	if u, err := url.Parse(k.URL); err == nil {
		if t.paths = spellings(u.RequestURI()); u.Fragment != "" { // a route of a single-page app
			t.paths = append(t.paths, spellings(u.RequestURI()+"#"+u.EscapedFragment())...)
		}
	}
	return t
}

func (b BudgetRule) matches(t target) bool {
	texts := t.urls
	if strings.HasPrefix(b.URL, "/") {
		texts = t.paths
	}
	same := func(want, have string) bool {
		return want == "" || want == have || emulation.Fold(want) == emulation.Fold(have)
	}
	return slices.ContainsFunc(texts, func(text string) bool { return matchPattern(b.URL, text) }) &&
		same(b.Device, t.Device) && same(b.Network, t.Network) && same(b.CPUTier, t.CPUTier) &&
		(b.CPURate == 0 || t.CPUTier == "" && b.CPURate == max(t.CPURate, 1)) &&
		(b.Users == 0 || b.Users == max(t.Users, 1))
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

// matchPattern follows robots.txt, as Lighthouse does.
func matchPattern(pattern, text string) bool {
	pattern, anchored := strings.CutSuffix(pattern, "$")
	part, pattern, more := strings.Cut(pattern, "*")
	text, ok := strings.CutPrefix(text, part)
	for ok && more {
		if part, pattern, more = strings.Cut(pattern, "*"); !more && anchored {
			return strings.HasSuffix(text, part)
		}
		_, text, ok = strings.Cut(text, part)
	}
	return ok && (!anchored || text == "")
}

// For returns the limits on a cell, by metric.
func (b Budgets) For(k CellKey) map[string]float64 {
	limits, t := map[string]float64{}, targetOf(k)
	for _, rule := range b {
		if !rule.matches(t) {
			continue
		}
		if rule.Only {
			clear(limits)
		}
		maps.Copy(limits, rule.Limits)
	}
	return limits
}

// IsPreset reports whether a budget would take name for a preset's.
func IsPreset(name string) bool { return networkNames[emulation.Fold(name)] != "" }

// CheckNetworks refuses a rule whose network is neither a preset nor one of the plan's own.
func (b Budgets) CheckNetworks(custom []string) error {
	known := byFolded(custom, func(name string) []string { return []string{name} })
	maps.Copy(known, networkNames)
	for i, rule := range b {
		if rule.Network == "" {
			continue
		}
		if _, err := (node{fmt.Sprintf("budgets[%d].network", i), rule.Network}).oneOf(known); err != nil {
			return err
		}
	}
	return nil
}

// Warnings names the limits that will not be checked on these cells: a misspelt pattern would else pass in silence.
func (b Budgets) Warnings(cells []CellKey) (warnings []string) {
	targets := make([]target, len(cells))
	for i, k := range cells {
		targets[i] = targetOf(k)
	}
	for _, rule := range b {
		if !slices.ContainsFunc(targets, rule.matches) {
			warnings = append(warnings, fmt.Sprintf("The budget for %.200s matches no cell.", rule.selector()))
		} else if len(rule.Unchecked) > 0 {
			warnings = append(warnings, fmt.Sprintf("The budget for %.200s is checked without %.200s, which Slowlane does not support.", rule.selector(), strings.Join(rule.Unchecked, ", ")))
		}
	}
	return warnings
}

// check holds one limit against the cell's median.
func (c *Cell) check(id string, limit float64) Verdict {
	v := Verdict{Metric: id, Limit: limit}
	// A run that has no value, only a lower bound, or a page that failed, could have been as bad as any.
	sign := 1.0
	if HigherIsBetter(id) {
		sign = -1
	}
	var worst []float64
	var doubt string
	for i := range c.Runs {
		run := &c.Runs[i]
		if run.pageFailed() {
			worst, doubt = append(worst, math.Inf(1)), cmp.Or(doubt, "the page failed: "+run.Failure.Message)
		}
		if run.Failure != nil {
			continue
		}
		value, ok := run.Value(id)
		if reason := run.Reason(id); !ok || reason != "" {
			value, doubt = sign*math.Inf(1), cmp.Or(doubt, reason)
		}
		worst = append(worst, sign*value)
	}
	if c.Valid == 0 {
		v.Reason = "no valid run"
		return v
	}
	if values := c.Values(id); len(values) > 0 {
		v.Median = new(round(median(values)))
	}
	slices.Sort(worst)
	v.Met = round(median(worst)) <= sign*limit
	if !v.Met && (v.Median == nil || sign**v.Median <= sign*limit) {
		if id == MetricINP {
			doubt = cmp.Or(doubt, "it takes steps that click or type")
		}
		v.Reason = cmp.Or(doubt, "not measured in enough runs")
	}
	return v
}
