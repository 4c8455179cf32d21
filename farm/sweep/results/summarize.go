package results

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"

	"slowlane/farm"
	"slowlane/internal/median"
)

// confidence is what an interval of the median aims for. Fewer than six rounds cannot give it.
const confidence = 0.95

// Summarize works out all that follows from the runs and the budgets: each cell's statistics, verdicts and
// median run, the totals, and the Chrome versions and calibration. It may be called again.
func (r *Results) Summarize() {
	r.Version, r.Replay = Version, nil
	totals := Totals{Passed: true, Cells: len(r.Cells)}
	browsers := map[string]bool{}
	var indexes []float64
	var hits []farm.RuleHits
	for i := range r.Cells {
		c := &r.Cells[i]
		if len(r.Variants) > 0 && c.Variant == r.Variants[0].Name { // A change that mends the base must be able to pass.
			c.Summarize(nil)
		} else {
			c.Summarize(r.Budgets)
		}
		totals.add(c)
		for j := range c.Runs {
			if run := &c.Runs[j]; run.Failure == nil {
				browsers[run.Browser], r.Replay = true, r.Replay.Plus(run.Replay)
				if len(r.Variants) == 0 { // else each has rules of its own
					hits = farm.AddHits(hits, run.Rules)
				}
				if run.BenchmarkIndex > 0 {
					indexes = append(indexes, run.BenchmarkIndex)
				}
			}
		}
	}
	r.Unchecked = r.Budgets.unchecked(r.Cells)
	totals.Passed = totals.Passed && len(r.Unchecked) == 0
	r.Summary, r.Rules = totals, hits
	delete(browsers, "")
	if len(browsers) > 0 {
		r.Setup.Browsers = slices.Sorted(maps.Keys(browsers))
	}
	slices.Sort(indexes)
	if len(indexes) > 0 {
		r.Setup.BenchmarkIndex = math.Round(median.Of(indexes))
	}
	if len(r.Variants) > 0 {
		r.Version = VersionWithVariants
		r.Comparison, _ = CompareVariants(r, r.Compare) // Without one, it does not pass.
		r.Summary.Passed = r.Summary.Passed && r.Comparison != nil && r.Comparison.Passed
	}
}

// RuleHits sums what the rules did in the runs of one variant.
func (r *Results) RuleHits(variant string) (hits []farm.RuleHits) {
	for i := range r.Cells {
		for j := range r.Cells[i].Runs {
			if r.Cells[i].Variant == variant {
				hits = farm.AddHits(hits, r.Cells[i].Runs[j].Rules)
			}
		}
	}
	return hits
}

func (t *Totals) add(c *Cell) {
	switch c.Status {
	case CellOverBudget:
		t.CellsOverBudget++
	case CellFailed:
		t.CellsFailed++
	case CellPending:
		t.CellsPending++
	}
	t.Passed = t.Passed && c.Passed() && len(c.Runs) == c.Planned
	t.PlannedRuns += c.Planned
	t.Runs += len(c.Runs)
	t.FailedRuns += len(c.Runs) - c.Valid
	t.ContendedRuns += c.Contended
	for i := range c.Runs {
		t.Retries += c.Runs[i].Retries
		if tunnel := c.Runs[i].Tunnel; tunnel != nil && tunnel.Spoiled {
			t.SpoiledRuns++
		}
	}
}

// Passed reports whether the cell neither failed nor missed a budget. One with no run yet misses any it has.
func (c *Cell) Passed() bool {
	return c.Status != CellFailed && !slices.ContainsFunc(c.Verdicts, func(v Verdict) bool { return !v.Met })
}

// Summarize sorts the cell's runs and works out its statistics, verdicts and median run.
func (c *Cell) Summarize(budgets Budgets) {
	if c.Runs == nil {
		c.Runs = []Run{}
	}
	slices.SortStableFunc(c.Runs, inOrder)
	c.Users, c.Planned = max(c.Users, 1), max(c.Planned, len(c.Runs))
	c.Valid, c.Contended, c.Stats, c.Verdicts, c.MedianRun = 0, 0, nil, nil, nil
	for i := range c.Runs {
		if run := &c.Runs[i]; run.Failure == nil {
			c.Valid++
			if run.Fidelity == farm.FidelityContended {
				c.Contended++
			}
		}
	}
	if c.Valid > 0 {
		c.Stats, c.MedianRun = map[string]Stats{}, new(MedianRun(c.Runs))
	}
	for _, id := range slices.Concat(Timings(), []string{"total_kb", "total_requests"}, JourneyIDs(c)) {
		if values := c.Values(id); len(values) > 0 {
			c.Stats[id] = describe(values, c.samples(id))
		}
	}
	c.gatherFindings()
	c.Verdicts = budgets.judge(c)
	c.Status = CellOK
	switch {
	case len(c.Runs) == 0:
		c.Status = CellPending
	case len(c.Problems) > 0, c.Valid < len(c.Runs) && !slices.ContainsFunc(c.Verdicts, Verdict.plainlyMissed):
		c.Status = CellFailed
	case !c.Passed():
		c.Status = CellOverBudget
	}
}

// plainlyMissed reports a median that is over its limit, whatever became of the other runs.
func (v Verdict) plainlyMissed() bool { return !v.Met && v.Reason == "" }

// MedianRun returns the place of the run that stands for all, as in an audit, or -1 if none is valid.
func MedianRun(runs []Run) int {
	var valid []int
	for i := range runs {
		if runs[i].Failure == nil {
			valid = append(valid, i)
		}
	}
	if len(valid) == 0 {
		return -1
	}
	// Among equals the choice must not depend on the order in which they were recorded.
	slices.SortFunc(valid, func(a, b int) int { return inOrder(runs[a], runs[b]) })
	standings := make([]farm.Standing, len(valid))
	for i, place := range valid {
		standings[i] = farm.Standing{Score: runs[place].Metrics.Score, LCP: runs[place].Metrics.LCP}
	}
	return valid[farm.MedianRun(standings)]
}

func inOrder(a, b Run) int { return cmp.Or(cmp.Compare(a.Round, b.Round), cmp.Compare(a.User, b.User)) }

// describe takes a metric's values and its independent samples, both sorted and not empty.
func describe(values, samples []float64) Stats {
	n := len(samples)
	s := Stats{
		N: len(values), Median: round(median.Of(values)), P75: round(quantile(values, 0.75)), P95: round(quantile(values, 0.95)),
		Min: round(values[0]), Max: round(values[len(values)-1]), IQR: round(quantile(values, 0.75) - quantile(values, 0.25)),
	}
	// The interval lies between two of the samples, and assumes nothing about their distribution. It misses
	// if fewer than k samples fall on one side of the true median.
	tosses := stats.BinomialDist{N: n, P: 0.5}
	k := 1
	for 2*(k+1) <= n && 1-2*tosses.CDF(float64(k)) >= confidence {
		k++
	}
	s.CILow, s.CIHigh = min(round(samples[k-1]), s.Median), max(round(samples[n-k]), s.Median)
	s.Confidence = max(0, round(1-2*tosses.CDF(float64(k-1))))
	return s
}

// quantile interpolates between the two nearest values, as spreadsheets and NumPy do.
func quantile(sorted []float64, q float64) float64 {
	whole, part := math.Modf(q * float64(len(sorted)-1))
	i := int(whole)
	return sorted[i] + part*(sorted[min(i+1, len(sorted)-1)]-sorted[i])
}
