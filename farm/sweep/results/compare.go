package results

import (
	"cmp"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"

	"slowlane/farm"
)

// maxCalibrationGap is how far two sweeps' benchmark indexes may lie apart, as a ratio, without a warning.
const maxCalibrationGap = 1.1

// Compare tells where head is worse or better than base. Both must have been summarized.
func Compare(base, head *Results, options CompareOptions) (*Comparison, error) {
	o, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	c := &Comparison{
		Version: Version, Base: sideOf(base), Head: sideOf(head), Strict: o.Strict, Alpha: *o.Alpha, Counts: map[string]int{}, Warnings: doubts(base, head),
	}
	pairs, byPath := c.pair(base, head)
	if c.Cells == 0 {
		return nil, farm.Invalid("the two sweeps have no cell in common").WithHint("Cells match by URL, device, network, CPU and users. Run the same plan for both.")
	}
	p := pairing{CompareOptions: o, baseWorks: base.Summary.FailedRuns < base.Summary.Runs, byPath: byPath}
	for _, pair := range pairs {
		changes := p.changesOf(pair[0], pair[1])
		if len(changes) > 0 {
			changes[0].Warnings = pair[1].Warnings
		}
		c.Changes = append(c.Changes, changes...)
	}
	if !slices.ContainsFunc(c.Changes, func(ch Change) bool { return ch.Metric == "" || ch.Base != nil || ch.Head != nil }) {
		return nil, farm.Invalid("neither sweep measured %s", cmp.Or(strings.Join(o.Metrics, " or "), "any of the default metrics")).WithHint("Compare other metrics. inp needs steps in the plan.")
	}
	c.judge(o)
	c.conclude()
	return c, nil
}

func sideOf(r *Results) ComparedSweep {
	side := ComparedSweep{ID: r.ID, Name: r.Name, StartedAt: r.StartedAt, Setup: r.Setup, Runs: r.Summary.Runs}
	for i := range r.Cells {
		side.MissingRuns += r.Cells[i].lacking()
		side.Warnings = addNew(side.Warnings, r.Cells[i].Warnings, farm.Gist)
	}
	return side
}

// conclude sums up changes that all have their outcome.
func (c *Comparison) conclude() {
	order := Outcomes()
	// Where no two numbers were ever set side by side, there is nothing that could have held.
	nothingChecked := !slices.ContainsFunc(c.Changes, func(ch Change) bool { return ch.Delta != nil || ch.Outcome == Improved })
	c.Passed = !c.Strict || len(c.OnlyInBase)+c.Base.MissingRuns+c.Head.MissingRuns == 0
	for i := range c.Changes {
		ch := &c.Changes[i]
		c.Counts[ch.Outcome]++
		plainlyBad := slices.Index(order, ch.Outcome) < slices.Index(order, TooFewRuns)
		doubtFails := c.Strict || ch.LooksWorse || nothingChecked
		ch.Fails = plainlyBad || IsOpen(ch.Outcome) && doubtFails
		c.Passed = c.Passed && !ch.Fails
	}
	rank := func(ch Change) int {
		if ch.LooksWorse {
			return 2*slices.Index(order, ch.Outcome) - 1
		}
		return 2 * slices.Index(order, ch.Outcome)
	}
	slices.SortStableFunc(c.Changes, func(a, b Change) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(b.size(), a.size())) })
	c.Verdict = Unchanged
	if i := slices.IndexFunc(c.Changes, func(ch Change) bool { return ch.Outcome != Noise }); i >= 0 {
		c.Verdict = c.Changes[i].Outcome
	}
	if slices.ContainsFunc(c.Changes, func(ch Change) bool { return ch.Outcome == TooFewRuns && ch.Delta != nil && ch.bounded == "" }) {
		for c.RunsNeeded = 1; bestP(c.RunsNeeded, c.RunsNeeded)*float64(max(c.Tests, 1)) > c.Alpha+slack; {
			c.RunsNeeded++
		}
		if i := slices.IndexFunc(c.Changes, func(ch Change) bool { return ch.LooksWorse }); i >= 0 {
			c.RunsNeeded = max(c.RunsNeeded, min(len(c.Changes[i].BaseRuns), len(c.Changes[i].HeadRuns))+1)
		}
	}
}

// size is the change in minimum effects, which makes metrics comparable.
func (c *Change) size() float64 {
	if c.Delta == nil {
		return math.Inf(1)
	}
	return math.Abs(*c.Delta) / max(c.MinEffect, 1e-9)
}

// pair matches the cells of both sweeps, and notes those left over. Two sweeps of one site each, such as
// production and a preview, are matched by path.
func (c *Comparison) pair(base, head *Results) (pairs [][2]*Cell, moved bool) {
	from, to := base.Origin(), head.Origin()
	moved = from != "" && to != "" && from != to
	if moved {
		c.Warnings = append(c.Warnings, fmt.Sprintf("Pages are matched by path: the base is of %s and the head of %s.", from, to))
	}
	baseShown, headShown := shownIn(base), shownIn(head)
	keyOf := func(cell *Cell, shown Shown) CellKey {
		k := cell.CellKey
		k.URL = shown.Of(k.URL)
		if moved {
			_, k.URL = SplitURL(k.URL)
		}
		k.CPURate = max(k.CPURate, 1)
		if k.CPUTier != "" {
			k.CPURate = 0
		}
		return k
	}
	waiting := map[CellKey][]*Cell{}
	for i := range base.Cells {
		k := keyOf(&base.Cells[i], baseShown)
		waiting[k] = append(waiting[k], &base.Cells[i])
	}
	paired := map[*Cell]bool{}
	for i := range head.Cells {
		cell := &head.Cells[i]
		if k := keyOf(cell, headShown); len(waiting[k]) > 0 {
			pairs, paired[waiting[k][0]] = append(pairs, [2]*Cell{waiting[k][0], cell}), true
			waiting[k] = waiting[k][1:]
		} else {
			c.OnlyInHead = append(c.OnlyInHead, cell.CellKey)
			if outcome, reason := faultOf(cell); outcome != "" {
				c.Changes = append(c.Changes, Change{CellKey: cell.CellKey, Outcome: outcome, Reason: reason, HeadFinalURL: firstOf(cell.FinalURLs)})
			}
		}
	}
	for i := range base.Cells {
		if !paired[&base.Cells[i]] {
			c.OnlyInBase = append(c.OnlyInBase, base.Cells[i].CellKey)
		}
	}
	c.Cells = len(pairs)
	if len(c.OnlyInBase)+len(c.OnlyInHead) > 0 {
		c.Warnings = append(c.Warnings, fmt.Sprintf("Cells that one sweep lacks are not compared: %d only in the base, %d only in the head.", len(c.OnlyInBase), len(c.OnlyInHead)))
	}
	return pairs, moved
}

// SplitURL returns an address's origin, and the rest of it from the first slash on.
func SplitURL(address string) (origin, rest string) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return "", address
	}
	rest = u.RequestURI()
	if u.Fragment != "" {
		rest += "#" + u.EscapedFragment()
	}
	return u.Scheme + "://" + u.Host, rest
}

// Origin returns the origin that all the sweep's pages share, or "".
func (r *Results) Origin() string {
	return SharedOrigin(len(r.Cells), func(i int) string { return r.Cells[i].URL })
}

// SharedOrigin returns the origin that n addresses share, or "".
func SharedOrigin(n int, address func(int) string) (shared string) {
	for i := range n {
		origin, _ := SplitURL(address(i))
		if i > 0 && origin != shared {
			return ""
		}
		shared = origin
	}
	return shared
}

// doubts lists the reasons, other than the site, why two sweeps' numbers may differ.
func doubts(base, head *Results) (all []string) {
	a, b := base.Setup, head.Setup
	for _, d := range []struct{ what, base, head string }{
		{"measuring engines", a.Engine, b.Engine}, {"CPU engines", a.CPUEngine, b.CPUEngine},
		{"network engines", a.NetworkEngine, b.NetworkEngine}, {"cache settings", a.Cache, b.Cache},
		{"Chrome versions", strings.Join(a.Browsers, " and "), strings.Join(b.Browsers, " and ")},
	} {
		if d.base != d.head {
			all = append(all, fmt.Sprintf("The %s differ: %s in the base, %s in the head.", d.what, cmp.Or(d.base, "unknown"), cmp.Or(d.head, "unknown")))
		}
	}
	if x, y := max(a.Rules, 1), max(b.Rules, 1); x != y {
		all = append(all, fmt.Sprintf("The two sides were measured by different rules: version %d in the base, %d in the head. Measure the older one again.", x, y))
	}
	if x, y := a.BenchmarkIndex, b.BenchmarkIndex; x > 0 && y > 0 && max(x/y, y/x) > maxCalibrationGap {
		all = append(all, fmt.Sprintf("The calibration differs: the workers' benchmark index is %.0f in the base, %.0f in the head.", x, y))
	}
	if !slices.EqualFunc(base.Rules, head.Rules, func(x, y farm.RuleHits) bool { return x.Match == y.Match && x.Action == y.Action }) {
		all = append(all, fmt.Sprintf("The two sides were measured under different request rules: %d in the base, %d in the head.", len(base.Rules), len(head.Rules)))
	}
	if base.ID != "" && base.ID == head.ID {
		all = append(all, "Both sides are the same sweep.")
	}
	for i, r := range []*Results{base, head} {
		name, t := []string{"base", "head"}[i], r.Summary
		if t.Runs < t.PlannedRuns {
			all = append(all, fmt.Sprintf("The %s has only %d of its %d runs.", name, t.Runs, t.PlannedRuns))
		}
		if t.FailedRuns > 0 {
			all = append(all, fmt.Sprintf("In the %s, %d of %d runs failed.", name, t.FailedRuns, t.Runs))
		}
		for _, cause := range t.SlowedRuns() {
			all = append(all, fmt.Sprintf("In the %s, %d of %d runs had %s, so their timings are too slow.", name, cause.Runs, t.Runs, cause.By))
		}
	}
	return all
}
