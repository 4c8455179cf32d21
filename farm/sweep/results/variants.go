package results

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"slowlane/farm"
	"slowlane/farm/journey"
	"slowlane/farm/sweep/results/paired"
	"slowlane/internal/median"
	"slowlane/internal/weburl"
)

// Side is what results say of one variant of a sweep. The first is the base.
type Side struct {
	Name    string   `json:"name"`
	BaseURL string   `json:"base_url,omitempty"`
	Metrics []string `json:"metrics,omitempty" doc:"What it is compared by, if not what all are"`
}

// minRounds is how many a cell gets before a page that fails ends it, so that the report can say how often it does.
const minRounds = 3

// within is an address without what a variant's pages all begin with.
func (v Side) within(address string) string {
	if v.BaseURL == "" {
		return farm.Route(address)
	}
	route, root := farm.Route(address), farm.Route(v.BaseURL)
	if dir := path.Dir(root); strings.Contains(path.Base(root), ".") && route != root { // A file's neighbours count from its directory.
		root = strings.TrimSuffix(dir, "/")
	}
	if rest, under := strings.CutPrefix(route, root); under && (rest == "" || rest[0] == '/' || rest[0] == '#') {
		return rest
	}
	return route
}

// PairedTest compares each variant of a sweep with the base, round by round.
type PairedTest struct {
	CompareOptions
	// Cells is how many the sweep holds against a base, which share the chance of a false alarm.
	Cells int
	// ForGain makes it a test of one hoped-for saving, which only its first metric needs to decide.
	ForGain bool
}

// Settled reports whether further rounds would add nothing to these, which are a cell's first.
func (t PairedTest) Settled(base, head *Cell, sides [2]Side) bool {
	_, settled := t.Changes(base, head, sides)
	return settled
}

// Changes compares two summarized cells. Its figures are those of the first round after which it knew.
func (t PairedTest) Changes(base, head *Cell, sides [2]Side) (changes []Change, settled bool) {
	return t.changes(base, head, sides, false)
}

func (t PairedTest) changes(base, head *Cell, sides [2]Side, baseWorks bool) (changes []Change, settled bool) {
	if len(sides[1].Metrics) > 0 {
		t.Metrics = sides[1].Metrics
	}
	o, _ := t.withDefaults() // checked with the plan
	changes = pairing{CompareOptions: o, baseWorks: baseWorks, sides: &sides}.changesOf(base, head)
	rounds := roundsOf(base, head)
	var tested []*Change
	isBad := false
	for i := range changes {
		if c := &changes[i]; c.Delta != nil {
			tested = append(tested, c)
		} else {
			isBad = isBad || c.Metric == "" || c.Outcome == Regressed
		}
	}
	if len(tested) == 0 || isBad {
		settled = min(len(base.Runs), len(head.Runs)) >= minRounds
	}
	// Each end of an interval is then wrong with a chance of at most half of alpha.
	evidence := float64(max(2, len(tested)*max(t.Cells, 1))) / *o.Alpha
	n := 0
	for known := false; n < len(rounds) && !known; {
		n++
		known = t.knows(tested, evidence, func(c *Change) weighed { return weigh(c, rounds[:n], o) })
		settled = settled || known && len(tested) > 0
	}
	for _, c := range tested {
		weigh(c, rounds[:n], o).fill(c, evidence, *o.Alpha)
		if c.Outcome == Regressed || c.LooksWorse {
			c.Grew = whatGrew(c, rounds, sides)
		}
	}
	for _, c := range tested {
		if c.Outcome == Undecided && c.Reason == "" && slices.ContainsFunc(tested, func(o *Change) bool { return o.Outcome == Regressed }) {
			c.Reason = "measuring stopped at the regression"
		}
	}
	return changes, settled
}

// knows reports whether the rounds so far end a cell.
func (t PairedTest) knows(tested []*Change, evidence float64, weigh func(*Change) weighed) bool {
	var outcomes []string
	for _, c := range tested {
		if outcome := weigh(c).outcome(evidence); outcome != Undecided || c.bounded == "" {
			outcomes = append(outcomes, outcome)
		}
	}
	if !t.ForGain || len(tested) == 0 {
		return slices.Contains(outcomes, Regressed) || !slices.Contains(outcomes, Undecided)
	}
	// A saving is worth a few more rounds, to be known within a fifth of itself.
	w := weigh(tested[0])
	if len(w.Differences) >= enoughForAGain && (slices.Contains(outcomes, Improved) || slices.Contains(outcomes, Regressed)) {
		return true
	} else if outcome := w.outcome(evidence); outcome != Improved {
		return outcome != Undecided
	}
	saving := w.Estimate()
	margin := max(2*w.bound, -saving/5)
	return w.Above(saving-margin) >= evidence && w.Below(saving+margin) >= evidence
}

// enoughForAGain is the rounds after which any proven change ends the test of a saving.
const enoughForAGain = 12

// roundsOf pairs the valid runs of two cells, in the order of their rounds.
func roundsOf(base, head *Cell) (rounds [][2]*Run) {
	byRound := map[int]*Run{}
	for i := range base.Runs {
		byRound[base.Runs[i].Round] = &base.Runs[i]
	}
	for i := range head.Runs {
		if a, b := byRound[head.Runs[i].Round], &head.Runs[i]; a != nil && a.Failure == nil && b.Failure == nil {
			rounds = append(rounds, [2]*Run{a, b})
		}
	}
	return rounds
}

// weighed is one metric over some rounds. Its differences are positive where the head is worse.
type weighed struct {
	paired.Sample
	base, head []float64 // rising
	// A proven change counts from least on. One that is proven to be within bound is none.
	least, bound float64
}

func weigh(c *Change, rounds [][2]*Run, o CompareOptions) (w weighed) {
	for _, pair := range rounds {
		a, hasA := pair[0].Value(c.Metric)
		b, hasB := pair[1].Value(c.Metric)
		if hasA && hasB {
			w.base, w.head, w.Differences = append(w.base, a), append(w.head, b), append(w.Differences, worseBy(c.Metric, b-a))
		}
	}
	slices.Sort(w.base)
	slices.Sort(w.head)
	_, w.Unit = CompareOptions{}.pairedEffects(c.Metric, 0)
	if len(w.base) > 0 {
		w.least, w.bound = o.pairedEffects(c.Metric, median.Of(w.base))
	}
	return w
}

// worseBy turns a rise into a worsening, and back.
func worseBy(metric string, rise float64) float64 {
	if HigherIsBetter(metric) {
		return -rise
	}
	return rise
}

// pairedEffects gives the least change that counts, and the bound within which a metric is unchanged. A minimum
// effect that the caller gave is both. Pairs leave no drift to allow for, so the defaults are finer than for two sweeps.
func (o CompareOptions) pairedEffects(id string, baseline float64) (least, bound float64) {
	bound = o.minEffect(id, baseline)
	if _, given := o.MinEffects[id]; given || o.MinEffectPercent != nil {
		return bound, bound
	}
	const paintBound = 30
	if slices.Contains([]string{farm.MetricLCP, farm.MetricFCP, farm.MetricSI, farm.MetricTTI, farm.MetricTTFB}, journey.Kind(id)) {
		bound = round(max(paintBound, math.Abs(baseline)*0.03))
	}
	return bound / 2, bound
}

func (w weighed) outcome(evidence float64) string {
	switch {
	case len(w.Differences) == 0:
	case w.Above(0) >= evidence && w.Estimate() >= w.least:
		return Regressed
	case w.Below(0) >= evidence && w.Estimate() <= -w.least:
		return Improved
	case w.Above(-w.bound) >= evidence && w.Below(w.bound) >= evidence:
		return Unchanged
	}
	return Undecided
}

// fill puts the figures and the outcome into a change.
func (w weighed) fill(c *Change, evidence, alpha float64) {
	c.Outcome, c.Pairs = w.outcome(evidence), len(w.Differences)
	if c.Pairs == 0 {
		c.Delta, c.Reason = nil, "no round measured it on both sides"
		return
	}
	worse := w.Estimate()
	low, high, hasInterval := w.Interval(evidence)
	if hasInterval {
		worse = min(max(worse, low), high)
		a, b := worseBy(c.Metric, low), worseBy(c.Metric, high)
		c.CILow, c.CIHigh = new(round(min(a, b))), new(round(max(a, b)))
	}
	c.BaseRuns, c.HeadRuns, c.MinEffect, c.Bound = w.base, w.head, w.least, w.bound
	c.Base, c.Head, c.Delta = new(round(median.Of(w.base))), new(round(median.Of(w.head))), new(round(worseBy(c.Metric, worse)))
	switch {
	case c.Outcome == Improved && c.newlyThrows: // A page that stops half way is fast.
		c.Outcome, c.Reason = BrokenPage, "it is faster, but "+reasonThrows
	case c.Outcome != Regressed && c.bounded != "":
		c.Outcome, c.Reason = Undecided, "most runs of both sides do not measure it: "+c.bounded
	case c.Outcome == Undecided && worse >= w.bound && worse > 0 && (w.Above(0) >= 1/alpha || !hasInterval && slices.Min(w.Differences) > 0):
		c.LooksWorse, c.Reason = true, fmt.Sprintf("it looks worse, but %d pairs do not prove it", c.Pairs)
	case c.Outcome == Undecided && !hasInterval:
		c.Reason = fmt.Sprintf("%d pairs are too few for an interval", c.Pairs)
	}
}

// strayedFrom returns a page that the head ended on, if that is not the base's page on the head's own side.
func strayedFrom(base, head *Cell, sides [2]Side) string {
	was := base.FinalURLs[0]
	apart := weburl.Origin(cmp.Or(sides[0].BaseURL, base.URL)) != weburl.Origin(cmp.Or(sides[1].BaseURL, base.URL))
	for _, ended := range head.FinalURLs {
		if sides[1].within(ended) != sides[0].within(was) || apart && weburl.Origin(ended) == weburl.Origin(was) {
			return ended
		}
	}
	return ""
}

// CompareVariants holds each variant of a summarized sweep against the first, and against its budgets.
func CompareVariants(r *Results, options CompareOptions) (*Comparison, error) {
	o, err := options.withDefaults()
	if err != nil {
		return nil, err
	} else if len(r.Variants) < 2 {
		return nil, farm.Invalid("base is missing, and the sweep has no variants").WithHint("Give the id of the earlier sweep.")
	}
	c := &Comparison{Version: Version, Paired: true, Strict: o.Strict, Alpha: *o.Alpha, Counts: map[string]int{}, Warnings: slices.Clone(r.Warnings), Changes: []Change{}}
	bases, heads := r.sidesApart()
	c.Base, c.Head, c.Cells = sideOf(bases), sideOf(heads), len(heads.Cells)
	baseWorks := slices.ContainsFunc(bases.Cells, func(c Cell) bool { return c.Valid > 0 })
	byKey := map[CellKey]*Cell{}
	for i := range bases.Cells {
		byKey[bases.Cells[i].CellKey] = &bases.Cells[i]
	}
	for i := range heads.Cells {
		head := &heads.Cells[i]
		key, side := head.CellKey, slices.IndexFunc(r.Variants, func(v Side) bool { return v.Name == head.Variant })
		key.Variant = r.Variants[0].Name
		if byKey[key] == nil || side < 0 {
			return nil, farm.Invalid("the cell %.200q has no base", head.CellKey).WithHint(readHint)
		}
		changes, _ := PairedTest{CompareOptions: options, Cells: c.Cells}.changes(byKey[key], head, [2]Side{r.Variants[0], r.Variants[side]}, baseWorks)
		if len(changes) > 0 {
			changes[0].Warnings = head.Warnings
		}
		c.Changes = slices.Concat(c.Changes, changes, missedBudgets(head))
	}
	for _, unchecked := range r.Unchecked {
		c.Changes = append(c.Changes, Change{CellKey: heads.Cells[0].CellKey, Outcome: OverBudget, Reason: unchecked})
	}
	for _, ch := range c.Changes {
		c.Pairs, c.Tests = max(c.Pairs, ch.Pairs), c.Tests+min(ch.Pairs, 1)
	}
	for _, cause := range r.Summary.SlowedRuns() {
		c.Warnings = append(c.Warnings, fmt.Sprintf("%d of %d runs had %s. That adds noise to both sides alike.", cause.Runs, r.Summary.Runs, cause.By))
	}
	c.conclude()
	c.Passed = c.Passed && (r.State == "" || r.State == farm.SweepDone)
	return c, nil
}

// sidesApart splits a sweep into its base and its other variants.
func (r *Results) sidesApart() (bases, heads *Results) {
	var parts [2]Results
	for i, variants := range [][]Side{r.Variants[:1], r.Variants[1:]} {
		var names []string
		for _, v := range variants {
			names = append(names, strings.TrimSuffix(v.Name+" at "+v.BaseURL, " at "))
		}
		part := Results{ID: r.ID, Name: strings.Join(names, ", "), StartedAt: r.StartedAt, Setup: r.Setup}
		for _, cell := range r.Cells {
			if (cell.Variant == r.Variants[0].Name) == (i == 0) {
				part.Cells, part.Summary.Runs = append(part.Cells, cell), part.Summary.Runs+len(cell.Runs)
			}
		}
		parts[i] = part
	}
	return &parts[0], &parts[1]
}

func missedBudgets(c *Cell) (changes []Change) {
	for _, v := range c.Verdicts {
		if !v.Met && len(c.Faults()) == 0 {
			reason := strings.TrimSuffix(fmt.Sprintf("its budget is %g: %s", v.Limit, v.Reason), ": ")
			changes = append(changes, Change{CellKey: c.CellKey, Metric: v.Metric, Outcome: OverBudget, Head: v.Median, Reason: reason})
		}
	}
	return changes
}
