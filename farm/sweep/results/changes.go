package results

import (
	"fmt"
	"slices"
	"strings"

	"slowlane/farm"
	"slowlane/farm/journey"
	"slowlane/internal/median"
)

// pairing is what holds for all the cells of a comparison.
type pairing struct {
	CompareOptions
	// baseWorks is false if no page of the base loaded, which speaks of its address and not of the head.
	baseWorks bool
	// byPath says that the two sweeps are of different origins.
	byPath bool
	// sides is set for two variants of one sweep.
	sides *[2]Side
}

// changesOf sets a cell's metrics side by side. It gives an outcome only where no test is needed.
func (p pairing) changesOf(base, head *Cell) (changes []Change) {
	place := Change{CellKey: head.CellKey, BaseFinalURL: firstOf(base.FinalURLs), HeadFinalURL: firstOf(head.FinalURLs)}
	if place.Outcome, place.Reason = p.wholeOutcome(base, head); place.Outcome != "" {
		return []Change{place}
	}
	place.newlyThrows = newlyThrows(base, head)
	metrics := p.Metrics
	if metrics == nil {
		metrics = append([]string{farm.MetricLCP, farm.MetricFCP, farm.MetricTBT, farm.MetricCLS, MetricINP}, comparedSteps(base, head)...)
	}
	for _, id := range metrics {
		c := place
		c.Metric, c.BaseRuns, c.HeadRuns, c.baseStarved = id, base.samples(id), head.samples(id), 2*base.Contended > base.Valid
		if len(c.BaseRuns) > 0 {
			c.Base = new(round(median.Of(c.BaseRuns)))
		}
		if len(c.HeadRuns) > 0 {
			c.Head = new(round(median.Of(c.HeadRuns)))
		}
		why, headUnmeasured := head.mostlyUnmeasured(id)
		_, baseUnmeasured := base.mostlyUnmeasured(id)
		optional := journey.Kind(id) == MetricINP
		switch {
		case c.Base == nil && c.Head == nil && !slices.Contains(p.Metrics, id):
			continue
		case c.Base == nil && c.Head == nil:
			c.Outcome, c.Reason = TooFewRuns, "neither sweep measured it"
		case c.Base == nil:
			c.Outcome, c.Reason = TooFewRuns, "the base did not measure it"
		case c.Head == nil:
			// A page that stops painting must not pass. INP and the figures of steps come and go with the plan's steps.
			c.Outcome, c.Reason = TooFewRuns, "the head did not measure it"
			if id != MetricINP && !journey.IsID(id) && len(base.Values(id)) == base.Valid {
				c.Outcome, c.Reason = Regressed, "it can no longer be measured"
			}
			if why := head.Runs[*head.MedianRun].Reason(id); why != "" {
				c.Reason += ": " + why
			}
		case headUnmeasured && !baseUnmeasured && !optional: // A load that is cut off has early paints and few bytes.
			c.Outcome, c.Reason = Regressed, "most runs no longer measure it: "+why
		default:
			c.Delta, c.MinEffect = new(round(*c.Head-*c.Base)), p.minEffect(id, *c.Base)
			if headUnmeasured && !optional {
				c.bounded = why
			}
		}
		changes = append(changes, c)
	}
	return changes
}

const reasonThrows = "every run of the head has an uncaught error, and no run of the base"

// newlyThrows is false for a base that has no final URL, whose measuring rules counted no errors.
func newlyThrows(base, head *Cell) bool {
	throws := func(r Run) bool { return r.UncaughtErrors > 0 }
	clean := func(r Run) bool { return r.Failure == nil && !throws(r) }
	return len(base.FinalURLs) > 0 && head.Valid > 0 && !slices.ContainsFunc(base.Runs, throws) && !slices.ContainsFunc(head.Runs, clean)
}

func firstOf(list []string) string {
	if len(list) == 0 {
		return ""
	}
	return list[0]
}

// wholeOutcome is that of a cell whose numbers cannot be compared, or "" if they can.
func (p pairing) wholeOutcome(base, head *Cell) (outcome, reason string) {
	if outcome, reason = faultOf(head); outcome == Failed && head.PageFailures()*len(base.Runs) > base.PageFailures()*len(head.Runs) {
		return Regressed, reason
	} else if outcome != "" {
		return outcome, reason
	}
	switch elsewhere := p.strayed(base, head); {
	case len(base.Problems) > 0:
		return base.Problems[0].Code, "in the base, " + base.Problems[0].Message
	case elsewhere != "":
		return WrongPage, fmt.Sprintf("the base ended on %s, and the head on %s", withoutQuery(base.FinalURLs[0]), withoutQuery(elsewhere))
	case p.strayedStep(base, head) != "":
		return WrongPage, p.strayedStep(base, head)
	case otherContent(base, head) != "":
		return WrongPage, otherContent(base, head)
	case p.Strict && newlyThrows(base, head):
		return BrokenPage, reasonThrows
	case head.Valid == 0:
		return TooFewRuns, "the head has no valid run"
	case base.Valid == 0 && base.PageFailures() > 0 && p.baseWorks:
		return Improved, "every run of the base failed"
	case base.Valid == 0:
		return TooFewRuns, "the base has no valid run"
	}
	return "", ""
}

// faultOf is the outcome of a cell of the head that fails whatever the base was like, or "".
func faultOf(head *Cell) (outcome, reason string) {
	switch {
	case len(head.Problems) > 0:
		return head.Problems[0].Code, head.Problems[0].Message
	case head.PageFailures() > 0:
		return Failed, head.Faults()[0]
	}
	return "", ""
}

// strayed returns a page that the head ended on and the base did not. A base that itself ends on
// another address each time, as with a session in the path, proves nothing.
func (p pairing) strayed(base, head *Cell) string {
	identity := pageOf
	if p.byPath {
		identity = farm.Route
	}
	if len(base.FinalURLs) != 1 {
		return ""
	}
	if p.sides != nil {
		return strayedFrom(base, head, *p.sides)
	}
	for _, ended := range head.FinalURLs {
		if identity(ended) != identity(base.FinalURLs[0]) {
			return ended
		}
	}
	return ""
}

func withoutQuery(address string) string {
	address, _, _ = strings.Cut(address, "?")
	return address
}
