package trend

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"slowlane/farm"
	"slowlane/farm/monitor"
	"slowlane/farm/sweep/results"
)

// Trouble names a state of a cell by the kind of change that begins it.
type Trouble struct {
	Kind string `json:"kind"`
	// Metric is that of a budget.
	Metric string `json:"metric,omitempty"`
}

// standing is what a reading says of a trouble.
type standing int

const (
	unknown standing = iota
	present
	absent
)

func (t Trouble) in(r *monitor.Reading) standing {
	is := func(so bool) standing { return map[bool]standing{true: present, false: absent}[so] }
	switch {
	case t.Kind == monitor.Failed:
		return is(r.Status == results.CellFailed || r.Status == monitor.Unmeasured)
	case !r.IsOfItsPage():
		return unknown
	case t.Kind == monitor.CutOff:
		return is(r.Mark == results.MarkPartial)
	}
	v := t.verdictIn(r)
	if v != nil && v.Met { // It is met narrowly. Ending the trouble here would tell of it again and again.
		return unknown
	}
	return is(v != nil)
}

func (t Trouble) verdictIn(r *monitor.Reading) *results.Verdict {
	for i, v := range r.Budgets {
		if v.Metric == t.Metric {
			return &r.Budgets[i]
		}
	}
	return nil
}

// troubleChanges lists the troubles that two readings of the cell both begin, or both end.
func (c *Cell) troubleChanges(now, again *monitor.Reading) (changes []monitor.Change) {
	possible := []Trouble{{Kind: monitor.Failed}, {Kind: monitor.CutOff}}
	for _, v := range now.Budgets {
		possible = append(possible, Trouble{monitor.OverBudget, v.Metric})
	}
	for _, t := range possible {
		if slices.Contains(c.Open, t) || t.in(now) != present || t.in(again) != present {
			continue
		}
		change := monitor.Change{Kind: t.Kind, Reason: now.Reason}
		if v := t.verdictIn(now); v != nil {
			change.Metric, change.After, change.Limit, change.Reason = v.Metric, v.Median, &v.Limit, v.Reason
		}
		changes = append(changes, change)
	}
	for _, t := range c.Open {
		if t.in(now) == absent && t.in(again) == absent {
			change := monitor.Change{Kind: monitor.Recovered, From: t.Kind, Shift: monitor.Shift{Metric: t.Metric}}
			if v, isKept := now.Medians[t.Metric]; isKept {
				change.After = &v
			}
			changes = append(changes, change)
		}
	}
	return changes
}

// note remembers that a trouble has begun or ended.
func (c *Cell) note(change *monitor.Change) {
	t := Trouble{cmp.Or(change.From, change.Kind), change.Metric}
	c.Open = slices.DeleteFunc(slices.Clone(c.Open), func(open Trouble) bool { return open == t })
	if change.IsBad() {
		c.Open = append(c.Open, t)
	}
}

// judgeRun finds the beginning or the end of a failure of the whole run.
func (m Memory) judgeRun(known Cell, p *monitor.Point) (changes []monitor.Change) {
	change := monitor.Change{Kind: monitor.Failed, Reason: strings.Join(append([]string{p.Failure}, p.Warnings...), " "), Cause: monitor.CausePlan, First: p.Run, Found: p.Run}
	if p.Failure == "" {
		change.Kind, change.From, change.Reason = monitor.Recovered, monitor.Failed, ""
	}
	if change.IsBad() != (len(known.Open) > 0) {
		changes = append(changes, change)
	}
	delete(m, "")
	if change.IsBad() {
		m[""] = Cell{Open: []Trouble{{Kind: monitor.Failed}}}
	}
	return changes
}

// Health sums up a monitor's newest point.
func Health(p *monitor.Point) string {
	has := func(is func(r monitor.Reading) bool) bool { return slices.ContainsFunc(p.Cells, is) }
	switch {
	case p.Cancelled:
		return monitor.HealthDoubtful
	case p.Failure != "" || has(func(r monitor.Reading) bool { return Trouble{Kind: monitor.Failed}.in(&r) == present }):
		return monitor.HealthFailing
	case has(func(r monitor.Reading) bool { return r.Status == results.CellOverBudget }):
		return monitor.HealthOverBudget
	case has(func(r monitor.Reading) bool {
		return r.Mark == results.MarkPartial || r.Fidelity == farm.FidelityContended
	}):
		return monitor.HealthDoubtful
	}
	return monitor.HealthSteady
}

// Setbacks lists the regressions that their cells have not recovered from, and that nobody has accepted.
func (m Memory) Setbacks() (all []monitor.Setback) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if c := m[key]; c.Slower != nil && !c.SlowerAt.IsZero() {
			all = append(all, monitor.Setback{Cell: key, Shift: *c.Slower, FoundAt: c.SlowerAt})
		}
	}
	return all
}

// Accept makes every regression its page's level at once. Its recovery is still told.
func (m Memory) Accept() {
	for key, c := range m {
		c.SlowerAt = time.Time{}
		m[key] = c
	}
}
