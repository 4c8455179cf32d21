package report

import (
	"fmt"
	"math"
	"strings"

	"slowlane/farm/sweep/results"
)

// comparisonHeadline is a comparison's outcome in a sentence.
func comparisonHeadline(c *results.Comparison) string {
	cells := plural(c.Cells, "cell")
	switch {
	case c.Verdict == results.Regressed:
		return plural(c.Counts[results.Regressed], "regression") + " in " + cells
	case c.Verdict == results.TooFewRuns:
		return "Too few runs to tell, in " + plural(c.Counts[results.TooFewRuns], "comparison") + " of " + count(len(c.Changes))
	case !c.Passed:
		return "The head lacks " + plural(len(c.OnlyInBase), "cell") + " of the base"
	case c.Verdict == results.Improved:
		return "No regression, and " + plural(c.Counts[results.Improved], "improvement") + ", in " + cells
	}
	return "No regression in " + cells
}

func comparisonDoubts(c *results.Comparison) []string {
	if c.RunsNeeded == 0 {
		return c.Warnings
	}
	advice := fmt.Sprintf("Some cells have too few runs to tell. Take at least %d valid runs a cell in both sweeps; %d leave room for an outlier.", c.RunsNeeded, c.RunsNeeded+3)
	return append([]string{advice}, c.Warnings...)
}

func comparisonMethod(c *results.Comparison) string {
	return fmt.Sprintf("One-sided Mann-Whitney tests at alpha %g, with the Benjamini-Hochberg correction for %s. A change counts from its minimum effect on.", c.Alpha, plural(c.Tests, "test"))
}

func outcomeName(outcome string) string {
	if outcome == results.Noise {
		return "within noise"
	}
	return strings.ReplaceAll(outcome, "_", " ")
}

// delta writes a change, such as "+150 ms (+12%)".
func delta(c *results.Change) string {
	if c.Delta == nil {
		return none
	}
	sign := "+"
	if *c.Delta < 0 {
		sign = "-"
	}
	text := value(c.Metric, math.Abs(*c.Delta))
	if text == value(c.Metric, 0) {
		return text
	}
	text = sign + text
	if *c.Base > 0 {
		text += fmt.Sprintf(" (%s%.0f%%)", sign, math.Abs(*c.Delta) / *c.Base * 100)
	}
	return text
}

func pValue(p *float64) string {
	switch {
	case p == nil:
		return none
	case *p < 0.001:
		return "<0.001"
	}
	return fmt.Sprintf("%.3f", *p)
}

func changesOrigin(c *results.Comparison) string {
	return results.SharedOrigin(len(c.Changes), func(i int) string { return c.Changes[i].URL })
}

func sweepName(id, name string) string {
	if name == "" {
		return clip(id, 80)
	}
	return clip(name, 80) + " (" + clip(id, 80) + ")"
}

// tally counts a comparison's changes by outcome, such as "2 regressed, 14 unchanged".
func tally(c *results.Comparison) string {
	var parts []string
	for _, outcome := range outcomes {
		if n := c.Counts[outcome]; n > 0 {
			parts = append(parts, count(n)+" "+outcomeName(outcome))
		}
	}
	return strings.Join(parts, ", ")
}

var outcomes = []string{results.Regressed, results.TooFewRuns, results.Noise, results.Improved, results.Unchanged}
