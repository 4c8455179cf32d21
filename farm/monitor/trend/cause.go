package trend

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"slowlane/farm"
	"slowlane/farm/monitor"
	"slowlane/farm/sweep/results"
)

// maxCalibrationGap is how far the workers' benchmark index may move, as a ratio, before they count as others.
const maxCalibrationGap = 1.1

const planChanged = "the monitor's plan was changed"

var sizeNames = map[string]string{
	"document_kb": "documents", "js_kb": "scripts", "css_kb": "style sheets", "img_kb": "images", "font_kb": "fonts", "third_party_kb": "third parties",
}

// explain fills in where in a cell's history a change began, and what else changed there.
func explain(c *monitor.Change, history []seen, at int) {
	first := history[at]
	c.First, c.Cause = first.point.Run, monitor.CausePage
	if c.Kind == monitor.Failed {
		c.Reason = strings.Join(append([]string{strings.TrimSuffix(c.Reason, ".") + "."}, first.point.Warnings...), " ")
		if first.Status == monitor.Unmeasured {
			c.Cause = monitor.CauseLab
		}
	}
	before := seen{first.point, &monitor.Reading{}}
	for _, h := range slices.Backward(history[:at]) {
		if h.IsOfItsPage() {
			before, c.Previous = h, &h.point.Run
			break
		}
	}
	if c.Metric == "" { // A failure and its end have their own cause.
		return
	}
	isWorse := c.Kind == monitor.OverBudget || c.Before != nil && *c.After > *c.Before
	c.Lab = labChanges(before, first, isWorse)
	if isWorse && c.Previous != nil {
		c.Grew = grownTotals(before.Reading, first.Reading)
	}
	Blame(c)
}

// Blame sets a change's cause from what grew and what changed beside the page. Slower functions clear no lab of
// blame, since a slower machine or another Chrome gives those too.
func Blame(c *monitor.Change) {
	ofThePage := func(g results.Growth) bool {
		longWait := g.Kind == "request" && c.Before != nil && 2*(g.Head-g.Base) >= *c.After-*c.Before
		return g.New || g.Blocks || g.Unit == "kb" || longWait
	}
	switch {
	case slices.Contains(c.Lab, planChanged):
		c.Cause = monitor.CausePlan
	case len(c.Lab) > 0 && c.Previous != nil && !slices.ContainsFunc(c.Grew, ofThePage):
		c.Cause = monitor.CauseLab
	default:
		c.Cause = monitor.CausePage
	}
}

func labChanges(before, after seen, isWorse bool) (all []string) {
	a, b := before.point, after.point
	if a.PlanVersion != b.PlanVersion {
		all = append(all, planChanged)
	}
	if a.Browser != b.Browser {
		all = append(all, fmt.Sprintf("Chrome went from %s to %s", a.Browser, b.Browser))
	}
	if x, y := a.BenchmarkIndex, b.BenchmarkIndex; x > 0 && y > 0 && max(x/y, y/x) > maxCalibrationGap {
		all = append(all, fmt.Sprintf("the workers' benchmark index went from %.0f to %.0f", x, y))
	}
	if a.Rules != b.Rules {
		all = append(all, fmt.Sprintf("Slowlane's measuring rules went from version %d to %d", a.Rules, b.Rules))
	}
	if isWorse && after.Fidelity == farm.FidelityContended {
		all = append(all, "its runs had a contended CPU")
	} else if !isWorse && before.Fidelity == farm.FidelityContended {
		all = append(all, "the runs before had a contended CPU")
	}
	return all
}

// grownTotals is what two readings alone can tell of what grew, the most first.
func grownTotals(before, after *monitor.Reading) (grown []results.Growth) {
	grew := func(id string) bool { return after.Medians[id]-before.Medians[id] >= leastStep(id, before.Medians[id]) }
	for _, id := range monitor.Sizes() {
		if grew(id) {
			grown = append(grown, results.Growth{Kind: "total", Name: "of " + sizeNames[id], Unit: "kb", Base: before.Medians[id], Head: after.Medians[id]})
		}
	}
	slices.SortStableFunc(grown, func(a, b results.Growth) int { return cmp.Compare(b.Head-b.Base, a.Head-a.Base) })
	if id := farm.MetricTTFB; grew(id) {
		grown = slices.Insert(grown, 0, results.Growth{Kind: "request", Name: after.URL, Unit: "ms", Base: before.Medians[id], Head: after.Medians[id]})
	}
	return grown
}
