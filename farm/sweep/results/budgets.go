package results

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/budget"
	"slowlane/farm/journey"
	"slowlane/internal/wildcard"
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

	Limits     map[string]float64 `json:"limits" doc:"By metric: a ceiling, or for score a floor. That of a step is STEP.METRIC"`
	Only       bool               `json:"only,omitempty" doc:"Earlier rules do not apply where this one does, as in Lighthouse's budget.json"`
	Spare      bool               `json:"spare,omitempty" doc:"It is an entry of a budget.json, which may match no cell as long as another does"`
	FirstParty []string           `json:"first_party,omitempty" doc:"The hosts that third_party limits leave out, in place of the page's own site; *.shop.example is any under it"`
	Unchecked  []string           `json:"unchecked,omitempty" doc:"Only in sweeps of measuring rules 1: the limits that were left out"`
}

// target is a cell, with the spellings of its address, and of those that it ended on, that a pattern is held against.
type target struct {
	CellKey
	paths, urls []string
}

func targetOf(k CellKey, finalURLs []string) target {
	spellings := func(s string) []string {
		if plain, err := url.PathUnescape(s); err == nil && plain != s {
			return []string{s, plain}
		}
		return []string{s}
	}
	t := target{CellKey: k}
	for _, address := range append([]string{k.URL}, finalURLs...) {
		t.urls = append(t.urls, spellings(address)...)
		if u, err := url.Parse(address); err == nil {
			t.paths = append(t.paths, spellings(u.RequestURI())...)
			if u.Fragment != "" { // a route of a single-page app
				t.paths = append(t.paths, spellings(u.RequestURI()+"#"+u.EscapedFragment())...)
			}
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

// matchPattern follows robots.txt, as Lighthouse does: a pattern is a prefix, unless it ends with $.
func matchPattern(pattern, text string) bool {
	pattern, anchored := strings.CutSuffix(pattern, "$")
	if !anchored {
		pattern += "*"
	}
	return wildcard.Match(pattern, text)
}

// deciding returns, by metric, the rule that limits it in a cell.
func (b Budgets) deciding(t target) map[string]*BudgetRule {
	rules := map[string]*BudgetRule{}
	for i := range b {
		if !b[i].matches(t) {
			continue
		}
		if b[i].Only {
			clear(rules)
		}
		for id := range b[i].Limits {
			rules[id] = &b[i]
		}
	}
	return rules
}

// NeedHosts reports whether runs must keep what came from each host.
func (b Budgets) NeedHosts() bool {
	return slices.ContainsFunc(b, func(rule BudgetRule) bool { return len(rule.FirstParty) > 0 })
}

// Migrate reads budgets that were stored under measuring rules 1, which did not mark the entries of a budget.json.
func (b Budgets) Migrate(rules int) {
	for i := range b {
		b[i].Spare = b[i].Spare || rules < 2 && b[i].Only
	}
}

// IsPreset reports whether a budget would take name for a preset's.
func IsPreset(name string) bool { return networkNames[emulation.Fold(name)] != "" }

// Check refuses a limit that cannot be checked, and a network that is neither a preset nor one of the plan's own.
func (b Budgets) Check(custom []string) error {
	known := byFolded(custom, func(name string) []string { return []string{name} })
	maps.Copy(known, networkNames)
	for i, rule := range b {
		if len(rule.Unchecked) > 0 {
			return farm.Invalid("budgets[%d].unchecked: %.100q cannot be checked", i, rule.Unchecked).WithHint("Take it out.")
		}
		if rule.Network == "" {
			continue
		}
		if _, err := (node{fmt.Sprintf("budgets[%d].network", i), rule.Network}).oneOf(known); err != nil {
			return err
		}
	}
	return nil
}

// Matching leaves out the budgets that match none of the cells, and is for a sweep of a part of a plan.
func (b Budgets) Matching(cells []Cell) Budgets {
	return slices.DeleteFunc(slices.Clone(b), func(rule BudgetRule) bool {
		return !slices.ContainsFunc(cells, func(c Cell) bool { return rule.matches(targetOf(c.CellKey, c.FinalURLs)) })
	})
}

// Warnings names, before a sweep, the budgets that will fail it unless a page redirects to what they match.
func (b Budgets) Warnings(keys []CellKey) []string {
	cells := make([]Cell, len(keys))
	for i, k := range keys {
		cells[i].CellKey = k
	}
	warnings := b.unchecked(cells)
	for i := range warnings {
		warnings[i] += " " + redirectAdvice
	}
	return warnings
}

const redirectAdvice = "That fails the sweep, unless a page redirects there."

// Foretells reports whether a warning came from Budgets.Warnings, and so is outdated by results.
func Foretells(warning string) bool { return strings.HasSuffix(warning, redirectAdvice) }

// unchecked names the budgets that match none of these cells: a misspelt pattern must not pass.
func (b Budgets) unchecked(cells []Cell) (all []string) {
	if len(b) == 0 {
		return nil
	}
	targets := make([]target, len(cells))
	for i := range cells {
		targets[i] = targetOf(cells[i].CellKey, cells[i].FinalURLs)
	}
	hasFile, fileUsed := false, false
	for _, rule := range b {
		if len(rule.Limits) == 0 {
			continue
		}
		matched := slices.ContainsFunc(targets, rule.matches)
		if rule.Spare {
			hasFile, fileUsed = true, fileUsed || matched
		} else if !matched {
			all = append(all, fmt.Sprintf("The budget for %.200s matches no cell.", rule.selector()))
		}
	}
	if hasFile && !fileUsed {
		all = append(all, "No path of the budget.json matches a cell.")
	}
	return all
}

// judge holds a cell's limits against its runs.
func (b Budgets) judge(c *Cell) (verdicts []Verdict) {
	if len(b) == 0 {
		return nil
	}
	rules := b.deciding(targetOf(c.CellKey, c.FinalURLs))
	ofSteps := slices.DeleteFunc(slices.Sorted(maps.Keys(rules)), func(id string) bool { return !journey.IsID(id) })
	for _, id := range append(MetricIDs(), ofSteps...) {
		rule := rules[id]
		if rule == nil {
			continue
		}
		var readings []budget.Reading
		for i := range c.Runs {
			if run := &c.Runs[i]; c.Valid > 0 && (run.Failure == nil || run.pageFailed()) {
				readings = append(readings, run.reading(id, rule.FirstParty))
			}
		}
		v := budget.Limit{ID: id, Limit: rule.Limits[id]}.Judge(readings)
		verdicts = append(verdicts, Verdict{Metric: id, Limit: rule.Limits[id], Median: v.Value, Met: v.Met, Reason: v.Reason})
	}
	return verdicts
}

func (r *Run) reading(id string, firstParty []string) budget.Reading {
	reading := budget.Reading{Doubt: r.Reason(id), Fault: r.Fault()}
	value, measured := r.Value(id)
	if unit, ok := strings.CutPrefix(id, "third_party_"); ok && len(firstParty) > 0 {
		value, measured = r.beyond(firstParty, unit), measured && len(r.Hosts) > 0
	}
	if measured {
		reading.Value = &value
	} else if id == MetricINP {
		reading.Doubt = cmp.Or(reading.Doubt, "it takes steps that click or type")
	}
	return reading
}

// beyond sums the KB or the requests of all hosts but these.
func (r *Run) beyond(firstParty []string, unit string) (sum float64) {
	for host, used := range r.Hosts {
		own := slices.ContainsFunc(firstParty, func(name string) bool {
			domain, wild := strings.CutPrefix(name, "*.")
			return host == domain || wild && strings.HasSuffix(host, "."+domain)
		})
		if !own && unit == "kb" {
			sum += used.KB
		} else if !own {
			sum += used.Requests
		}
	}
	return round(sum)
}
