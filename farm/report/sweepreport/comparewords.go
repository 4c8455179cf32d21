package sweepreport

import (
	"cmp"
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
		return cellsWith(c, results.Regressed) + " of " + cells + " got worse"
	case c.Verdict == results.Failed:
		return "The page fails in " + count(c.Counts[results.Failed]) + " of " + cells
	case c.Verdict == results.OverBudget:
		return plural(c.Counts[results.OverBudget], "budget") + " missed in " + cellsWith(c, results.OverBudget) + " of " + cells
	case c.Verdict == results.Undecided && worse == 0:
		return "No verdict after " + plural(c.Pairs, "pair") + ", in " + plural(c.Counts[results.Undecided], "comparison") + " of " + count(len(c.Changes))
	case worse > 0:
		return "Worse, with too few runs to prove it, in " + plural(worse, "comparison") + " of " + count(len(c.Changes))
	case c.Verdict == results.TooFewRuns:
		return "Too few runs to tell, in " + plural(c.Counts[results.TooFewRuns], "comparison") + " of " + count(len(c.Changes))
	case !c.Passed && len(c.OnlyInBase) > 0:
		return "The head lacks " + plural(len(c.OnlyInBase), "cell") + " of the base"
	case c.Base.MissingRuns+c.Head.MissingRuns > 0:
		return "The two sweeps lack " + plural(c.Base.MissingRuns+c.Head.MissingRuns, "run")
	case c.Verdict == results.Improved:
		return "No regression, and " + cellsWith(c, results.Improved) + " of " + cells + " got better"
	}
	if c.Paired {
		return "Unchanged within the stated bounds in " + cells
	}
	return "No regression in " + cells
}

// cellsWith counts the cells in which any metric has an outcome.
func cellsWith(c *results.Comparison, outcome string) string {
	cells := map[results.CellKey]bool{}
	for i := range c.Changes {
		if c.Changes[i].Outcome == outcome {
			cells[c.Changes[i].CellKey] = true
		}
	}
	return count(len(cells))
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
		if ended := endOf(c, ch); ended != "" && !ch.Fails && !said[ch.URL] && pageName(ended, origin) != pageName(ch.URL, origin) {
			said[ch.URL], all = true, append(all, "Measured after a redirect: "+pageAndEnd(ch.URL, []string{ended}, origin, 100))
		}
	}
	return all
}

// endOf is where the load of a change's page ended. A variant's page lies elsewhere anyway, so its base's counts.
func endOf(c *results.Comparison, ch *results.Change) string {
	if c.Paired {
		return ch.BaseFinalURL
	}
	return ch.HeadFinalURL
}

func comparisonMethod(c *results.Comparison) string {
	if c.Paired {
		return fmt.Sprintf("%s, each on one worker in random order; %s. The intervals hold whenever it stops, and the chance of any false alarm is at most %g.",
			plural(c.Pairs, "pair"), cmp.Or(c.Head.Setup.NetworkEngine, "the")+" network engine", c.Alpha)
	}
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
	text := signed(c.Metric, *c.Delta)
	if *c.Base > 0 && text != Value(c.Metric, 0) {
		text += fmt.Sprintf(" (%+.0f%%)", *c.Delta / *c.Base * 100)
	}
	return text
}

// signed writes a difference with its sign, unless it rounds to nothing.
func signed(metric string, difference float64) string {
	switch text := Value(metric, math.Abs(difference)); {
	case text == Value(metric, 0):
		return text
	case difference < 0:
		return "-" + text
	default:
		return "+" + text
	}
}

// evidenceName heads what evidence writes.
func evidenceName(c *results.Comparison) string {
	if c.Paired {
		return "Interval"
	}
	return "Adjusted p"
}

// evidence is the interval of a paired change, and the p-value of any other.
func evidence(c *results.Change) string {
	if c.CILow == nil || c.CIHigh == nil {
		return pValue(c.AdjustedP)
	}
	return signed(c.Metric, *c.CILow) + " to " + signed(c.Metric, *c.CIHigh)
}

// explanation is what a change has to say beside its outcome.
func explanation(c *results.Change) string {
	parts := []string{c.Reason}
	if c.Outcome == results.Unchanged && c.Bound > 0 {
		parts = []string{"within " + Value(c.Metric, c.Bound)}
	}
	for _, g := range c.Grew {
		g.Name = shortLine(g.Name, 90)
		parts = append(parts, g.String())
	}
	return strings.TrimPrefix(strings.Join(parts, "; "), "; ")
}

// sidesOf names what was compared.
func sidesOf(c *results.Comparison) string {
	if c.Paired {
		return shortLine(c.Head.Name, 120) + " against " + shortLine(c.Base.Name, 120)
	}
	return sweepName(c.Head.ID, c.Head.Name) + " against " + sweepName(c.Base.ID, c.Base.Name)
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
		ofOtherKind := c.Paired && (outcome == results.TooFewRuns || outcome == results.Noise) || !c.Paired && outcome == results.Undecided
		return c.Counts[outcome] == 0 && (ofOtherKind || outcome != results.Regressed && outcomeClass(outcome) == results.Regressed)
	})
}

// outcomeClass is the style of an outcome: all that are worse than undecided look like a regression.
func outcomeClass(outcome string) string {
	if order := results.Outcomes(); slices.Index(order, outcome) < slices.Index(order, results.TooFewRuns) {
		return results.Regressed
	} else if results.IsOpen(outcome) {
		return results.TooFewRuns
	}
	return outcome
}
