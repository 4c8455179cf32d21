package sweepreport

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"slowlane/farm/sweep/results"
)

// comparisonHeadline is a comparison's outcome in a sentence.
func comparisonHeadline(c *results.Comparison) string {
	cells := plural(c.Cells, "cell")
	switch worse := looksWorse(c); {
	case c.Verdict == results.WrongPage || c.Verdict == results.BrokenPage:
		return fmt.Sprintf("%s in %s of %s", c.Verdict, count(c.Counts[c.Verdict]), cells)
	case c.Verdict == results.Regressed:
		return plural(c.Counts[results.Regressed], "regression") + " in " + cells
	case c.Verdict == results.Failed:
		return "The page fails in " + count(c.Counts[results.Failed]) + " of " + cells
	case worse > 0:
		return "Worse, with too few runs to prove it, in " + plural(worse, "comparison") + " of " + count(len(c.Changes))
	case c.Verdict == results.TooFewRuns:
		return "Too few runs to tell, in " + plural(c.Counts[results.TooFewRuns], "comparison") + " of " + count(len(c.Changes))
	case !c.Passed && len(c.OnlyInBase) > 0:
		return "The head lacks " + plural(len(c.OnlyInBase), "cell") + " of the base"
	case c.Base.MissingRuns+c.Head.MissingRuns > 0:
		return "The two sweeps lack " + plural(c.Base.MissingRuns+c.Head.MissingRuns, "run")
	case c.Verdict == results.Improved:
		return "No regression, and " + plural(c.Counts[results.Improved], "improvement") + ", in " + cells
	}
	return "No regression in " + cells
}

func looksWorse(c *results.Comparison) (n int) {
	for i := range c.Changes {
		if c.Changes[i].LooksWorse {
			n++
		}
	}
	return n
}

func comparisonDoubts(c *results.Comparison) (all []string) {
	if c.RunsNeeded > 0 {
		all = append(all, fmt.Sprintf("Some cells have too few runs to tell. Take at least %d valid runs a cell in both sweeps; %d leave room for an outlier.", c.RunsNeeded, c.RunsNeeded+3))
	}
	all = append(all, c.Warnings...)
	for _, warning := range c.Head.Warnings {
		all = append(all, "In the head: "+warning)
	}
	for _, warning := range c.Base.Warnings {
		all = append(all, "In the base: "+warning)
	}
	origin, said := changesOrigin(c), map[string]bool{}
	for i := range c.Changes {
		ch := &c.Changes[i]
		if ended := ch.HeadFinalURL; ended != "" && !ch.Fails && !said[ch.URL] && pageName(ended, origin) != pageName(ch.URL, origin) {
			said[ch.URL], all = true, append(all, "Measured after a redirect: "+pageAndEnd(ch.URL, []string{ended}, origin, 100))
		}
	}
	return all
}

func comparisonMethod(c *results.Comparison) string {
	return fmt.Sprintf("One-sided Mann-Whitney tests at alpha %g, with the Benjamini-Hochberg correction for %s. A change counts from its minimum effect on.", c.Alpha, plural(c.Tests, "test"))
}

func outcomeName(outcome string) string {
	switch outcome {
	case results.Noise:
		return "within noise"
	case results.WrongPage, results.BrokenPage:
		return outcome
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
		return shortLine(id, 80)
	}
	return shortLine(name, 80) + " (" + shortLine(id, 80) + ")"
}

// tally counts a comparison's changes by outcome, such as "2 regressed, 14 unchanged".
func tally(c *results.Comparison) string {
	var parts []string
	for _, outcome := range results.Outcomes() {
		if n := c.Counts[outcome]; n > 0 {
			parts = append(parts, count(n)+" "+outcomeName(outcome))
		}
	}
	return strings.Join(parts, ", ")
}

// shownOutcomes leaves out the outcomes of pages that went wrong, where there are none.
func shownOutcomes(c *results.Comparison) []string {
	return slices.DeleteFunc(results.Outcomes(), func(outcome string) bool {
		return c.Counts[outcome] == 0 && outcome != results.Regressed && outcomeClass(outcome) == results.Regressed
	})
}

// outcomeClass is the style of an outcome: all that are worse than undecided look like a regression.
func outcomeClass(outcome string) string {
	if order := results.Outcomes(); slices.Index(order, outcome) < slices.Index(order, results.TooFewRuns) {
		return results.Regressed
	}
	return outcome
}
