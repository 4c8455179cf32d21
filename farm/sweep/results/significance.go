package results

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/aclements/go-moremath/mathx"
	"github.com/aclements/go-moremath/stats"

	"slowlane/internal/median"
)

// slack keeps a p-value that equals alpha, as 1/20 does, from failing by a rounding error.
const slack = 1e-12

// With ties the exact test costs the fourth power of the runs: minutes for a large sweep of 25 a cell.
func init() { stats.MannWhitneyTiesExactLimit = 15 }

// pHigher is the chance, if both samples had one source, that b would rank at least so far above a. It is
// exact, ties included, up to 15 samples a side. benchmath has only the two-sided form of this test.
func pHigher(a, b []float64) float64 {
	test, err := stats.MannWhitneyUTest(a, b, stats.LocationLess)
	if err != nil { // every value is the same
		return 1
	}
	return min(test.P, 1)
}

// bestP is the least p-value that samples of these sizes can give.
func bestP(n, m int) float64 { return 1 / mathx.Choose(n+m, n) }

// trial is a test of one change in one direction.
type trial struct {
	*Change
	p, adjusted float64
}

// family tests the changes for a move in one direction, +1 for worse and -1 for better, and corrects the
// p-values for their number.
//
// With few runs a p-value cannot be small, so a correction for every metric of every cell would let nothing
// through. A change is therefore left out if no way of dealing its values to the two sweeps could give both
// the minimum effect and a p-value within alpha. That looks only at the pooled values, never at which sweep
// gave which, so the tests that remain keep their error rate (Tarone's argument).
func family(changes []Change, direction float64, o CompareOptions) map[*Change]*trial {
	var trials []*trial
	for i := range changes {
		c := &changes[i]
		if c.Delta == nil {
			continue
		}
		low, high := c.BaseRuns, c.HeadRuns
		if (direction < 0) != HigherIsBetter(c.Metric) {
			low, high = high, low
		}
		pooled := slices.Concat(low, high)
		slices.Sort(pooled)
		lowest, highest := pooled[:len(low)], pooled[len(low):]
		if reach := round(median.Of(highest) - median.Of(lowest)); reach > 0 && reach >= o.minEffect(c.Metric, pooled[0]) && pHigher(lowest, highest) <= *o.Alpha+slack {
			trials = append(trials, &trial{Change: c, p: pHigher(low, high)})
		}
	}
	// Benjamini-Hochberg. When nothing changed, it bounds the chance of any alarm by alpha as Bonferroni
	// does; when many cells changed together, they support each other.
	slices.SortFunc(trials, func(a, b *trial) int { return cmp.Compare(a.p, b.p) })
	byChange := make(map[*Change]*trial, len(trials))
	least := 1.0
	for i, t := range slices.Backward(trials) {
		least = min(least, t.p*float64(len(trials))/float64(i+1))
		t.adjusted, byChange[t.Change] = least, t
	}
	return byChange
}

// judge gives an outcome to each change that has values on both sides.
func (c *Comparison) judge(o CompareOptions) {
	worse, better := family(c.Changes, +1, o), family(c.Changes, -1, o)
	c.Tests = len(worse)
	alpha := c.Alpha + slack
	for i := range c.Changes {
		change := &c.Changes[i]
		if change.Delta == nil {
			continue
		}
		t, outcome := better[change], Improved
		if (*change.Delta > 0) != HigherIsBetter(change.Metric) {
			t, outcome = worse[change], Regressed
		}
		if t != nil {
			change.P, change.AdjustedP = &t.p, &t.adjusted
		}
		n, m := len(change.BaseRuns), len(change.HeadRuns)
		moved := *change.Delta != 0 && math.Abs(*change.Delta) >= change.MinEffect
		proven, worsened := t != nil && t.adjusted <= alpha, moved && outcome == Regressed
		switch {
		case moved && !worsened && change.newlyThrows: // A page that stops half way is fast.
			change.Outcome, change.Reason = BrokenPage, "it is faster, but "+reasonThrows
		case worsened && proven:
			change.Outcome = Regressed
		case bestP(n, m) > alpha:
			change.Outcome, change.LooksWorse = TooFewRuns, worsened
			change.Reason = fmt.Sprintf("so few runs (%d against %d) cannot show any change", n, m)
		case worsened && change.standsOut():
			change.Outcome, change.LooksWorse = TooFewRuns, true
			change.Reason = fmt.Sprintf("it looks worse, but %d against %d runs cannot prove it", n, m)
		case change.bounded != "":
			change.Outcome, change.Reason = TooFewRuns, "most runs of both sweeps do not measure it: "+change.bounded
		case !moved:
			change.Outcome = Unchanged
		case proven && change.baseStarved:
			change.Outcome, change.Reason = Noise, "most runs of the base had a contended CPU or tunnel"
		case proven:
			change.Outcome = Improved
		case t != nil && worsened && bestP(n, m)*float64(c.Tests) > alpha:
			change.Outcome = TooFewRuns
			change.Reason = fmt.Sprintf("the runs overlap, and among %d tests, %d against %d cannot tell", c.Tests, n, m)
		default:
			change.Outcome = Noise
		}
	}
}

// standsOut reports whether a median that got worse did so beyond the scatter of the runs: every run of
// the head is worse than every run of the base, or the median is, and by a large share.
func (c *Change) standsOut() bool {
	const largeShare, largeEffects = 0.5, 3
	worstOfBase, bestOfHead, sign := slices.Max(c.BaseRuns), slices.Min(c.HeadRuns), 1.0
	if HigherIsBetter(c.Metric) {
		worstOfBase, bestOfHead, sign = slices.Min(c.BaseRuns), slices.Max(c.HeadRuns), -1
	}
	large := math.Abs(*c.Delta) >= max(largeShare**c.Base, largeEffects*c.MinEffect)
	return sign*bestOfHead > sign*worstOfBase || large && sign**c.Head > sign*worstOfBase
}
