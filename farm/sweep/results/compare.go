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
	side := func(r *Results) ComparedSweep {
		return ComparedSweep{r.ID, r.Name, r.StartedAt, r.Setup, r.Summary.Runs}
	}
	c := &Comparison{Version: Version, Base: side(base), Head: side(head), Alpha: *o.Alpha, Counts: map[string]int{}, Warnings: doubts(base, head)}
	baseWorks := base.Summary.FailedRuns < base.Summary.Runs
	for _, pair := range c.pair(base, head) {
		c.Changes = append(c.Changes, changesOf(pair[0], pair[1], baseWorks, o)...)
	}
	if c.Cells == 0 {
		return nil, farm.Invalid("the two sweeps have no cell in common").WithHint("Cells match by URL, device, network, CPU and users. Run the same plan for both.")
	}
	if len(c.Changes) == 0 {
		return nil, farm.Invalid("neither sweep measured %s", strings.Join(o.Metrics, " or ")).WithHint("Compare other metrics. inp needs steps in the plan.")
	}
	c.judge(o)
	for _, change := range c.Changes {
		c.Counts[change.Outcome]++
	}
	order := []string{Regressed, TooFewRuns, Noise, Improved, Unchanged}
	slices.SortStableFunc(c.Changes, func(a, b Change) int {
		return cmp.Or(slices.Index(order, a.Outcome)-slices.Index(order, b.Outcome), cmp.Compare(b.size(), a.size()))
	})
	c.Verdict = Unchanged
	for _, outcome := range []string{Improved, TooFewRuns, Regressed} {
		if c.Counts[outcome] > 0 {
			c.Verdict = outcome
		}
	}
	if slices.ContainsFunc(c.Changes, func(ch Change) bool { return ch.Outcome == TooFewRuns && ch.Delta != nil }) {
		for c.RunsNeeded = 1; bestP(c.RunsNeeded, c.RunsNeeded)*float64(max(c.Tests, 1)) > c.Alpha+slack; {
			c.RunsNeeded++
		}
	}
	c.Passed = c.Verdict != Regressed && (!o.Strict || c.Verdict != TooFewRuns && len(c.OnlyInBase) == 0)
	return c, nil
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
func (c *Comparison) pair(base, head *Results) (pairs [][2]*Cell) {
	from, to := base.Origin(), head.Origin()
	moved := from != "" && to != "" && from != to
	if moved {
		c.Warnings = append(c.Warnings, fmt.Sprintf("Pages are matched by path: the base is of %s and the head of %s.", from, to))
	}
	keyOf := func(cell *Cell) CellKey {
		k := cell.CellKey
		if moved {
			_, k.URL = SplitURL(k.URL)
		}
		if k.CPURate = max(k.CPURate, 1); k.CPUTier != "" {
			k.CPURate = 0
		}
		return k
	}
	waiting := map[CellKey][]*Cell{}
	for i := range base.Cells {
		k := keyOf(&base.Cells[i])
		waiting[k] = append(waiting[k], &base.Cells[i])
	}
	paired := map[*Cell]bool{}
	for i := range head.Cells {
		cell := &head.Cells[i]
		if k := keyOf(cell); len(waiting[k]) > 0 {
			pairs, paired[waiting[k][0]] = append(pairs, [2]*Cell{waiting[k][0], cell}), true
			waiting[k] = waiting[k][1:]
		} else {
			c.OnlyInHead = append(c.OnlyInHead, cell.CellKey)
		}
	}
	for i := range base.Cells {
		if !paired[&base.Cells[i]] {
			c.OnlyInBase = append(c.OnlyInBase, base.Cells[i].CellKey)
		}
	}
	if c.Cells = len(pairs); len(c.OnlyInBase)+len(c.OnlyInHead) > 0 {
		c.Warnings = append(c.Warnings, fmt.Sprintf("Cells that one sweep lacks are not compared: %d only in the base, %d only in the head.", len(c.OnlyInBase), len(c.OnlyInHead)))
	}
	return pairs
}

// SplitURL returns an address's origin, and the rest of it from the first slash on.
func SplitURL(address string) (origin, rest string) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return "", address
	}
	if rest = u.RequestURI(); u.Fragment != "" {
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

// changesOf sets a cell's metrics side by side. It gives an outcome only where no test is needed.
// Unless baseWorks, no page of the base loaded, which speaks of its address and not of the head.
func changesOf(base, head *Cell, baseWorks bool, o CompareOptions) (changes []Change) {
	whole := func(outcome, reason string) []Change {
		return []Change{{CellKey: head.CellKey, Outcome: outcome, Reason: reason}}
	}
	failure, headFails := head.mostlyFails()
	_, baseFails := base.mostlyFails()
	switch {
	case base.Valid > 0 && head.Status == CellFailed:
		return whole(Regressed, "every run fails now: "+head.Runs[0].Failure.Message)
	case base.Valid > 0 && headFails && !baseFails:
		return whole(Regressed, "most runs fail now: "+failure)
	case base.Status == CellFailed && baseFails && baseWorks && head.Valid > 0:
		return whole(Improved, "every run of the base failed")
	case head.Valid == 0:
		return whole(TooFewRuns, "the head has no valid run")
	case base.Valid == 0:
		return whole(TooFewRuns, "the base has no valid run")
	}
	for _, id := range o.Metrics {
		c := Change{CellKey: head.CellKey, Metric: id, BaseRuns: base.samples(id), HeadRuns: head.samples(id)}
		if len(c.BaseRuns) > 0 {
			c.Base = new(round(median(c.BaseRuns)))
		}
		if len(c.HeadRuns) > 0 {
			c.Head = new(round(median(c.HeadRuns)))
		}
		why, headUnmeasured := head.mostlyUnmeasured(id)
		_, baseUnmeasured := base.mostlyUnmeasured(id)
		switch {
		case c.Base == nil && c.Head == nil:
			continue
		case c.Base == nil:
			c.Outcome, c.Reason = TooFewRuns, "the base did not measure it"
		case c.Head == nil:
			// A page that stops painting must not pass. INP comes and goes with the plan's steps.
			if c.Outcome, c.Reason = TooFewRuns, "the head did not measure it"; id != MetricINP && len(base.Values(id)) == base.Valid {
				c.Outcome, c.Reason = Regressed, "it can no longer be measured"
			}
			if why := head.Runs[*head.MedianRun].Reason(id); why != "" {
				c.Reason += ": " + why
			}
		case headUnmeasured && !baseUnmeasured && id != MetricINP: // A load that is cut off has early paints and few bytes.
			c.Outcome, c.Reason = Regressed, "most runs no longer measure it: "+why
		default:
			c.Delta, c.MinEffect = new(round(*c.Head-*c.Base)), o.minEffect(id, *c.Base)
		}
		changes = append(changes, c)
	}
	return changes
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
	if x, y := a.BenchmarkIndex, b.BenchmarkIndex; x > 0 && y > 0 && max(x/y, y/x) > maxCalibrationGap {
		all = append(all, fmt.Sprintf("The calibration differs: the workers' benchmark index is %.0f in the base, %.0f in the head.", x, y))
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
			all = append(all, fmt.Sprintf("In the %s, %d of %d runs failed and are left out.", name, t.FailedRuns, t.Runs))
		}
		if t.ContendedRuns > 0 {
			all = append(all, fmt.Sprintf("In the %s, %d of %d runs had a contended CPU, so their timings are too slow.", name, t.ContendedRuns, t.Runs))
		}
	}
	return all
}
