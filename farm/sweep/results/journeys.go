package results

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"slowlane/farm/journey"
)

// maxJourneyIDs bounds the metrics of a cell or a sweep that come from its pages, which may name a measure anew in each run.
const maxJourneyIDs = 1000

// JourneyIDs lists the metrics of the steps and the measures that any run of the cells has, in the order of their first.
func JourneyIDs(cells ...*Cell) (ids []string) {
	seen := map[string]bool{}
	for _, c := range cells {
		for i := range c.Runs {
			for _, id := range c.Runs[i].IDs() {
				if !seen[id] && len(ids) < maxJourneyIDs {
					seen[id], ids = true, append(ids, id)
				}
			}
		}
	}
	return ids
}

// JourneyIDs is the function of that name for all cells.
func (r *Results) JourneyIDs() []string {
	cells := make([]*Cell, len(r.Cells))
	for i := range cells {
		cells[i] = &r.Cells[i]
	}
	return JourneyIDs(cells...)
}

// comparedSteps lists what a comparison covers of two cells' steps unless it is told: their timings, and the
// measures that both sides make in every run.
func comparedSteps(base, head *Cell) []string {
	if len(base.journey())+len(head.journey()) == 0 {
		return nil
	}
	always := func(c *Cell, id string) bool { return len(c.Values(id)) == c.Valid }
	return slices.DeleteFunc(JourneyIDs(base, head), func(id string) bool {
		_, metric := journey.Split(id)
		if strings.HasPrefix(metric, journey.MeasurePrefix) {
			return !always(base, id) || !always(head, id)
		}
		return !slices.Contains([]string{journey.Duration, journey.INP, journey.CLS, journey.Blocking, journey.LCP}, metric)
	})
}

// ComparedSteps lists the metrics of the cell's steps that a comparison covers.
func (c *Cell) ComparedSteps() []string { return comparedSteps(c, c) }

// journey is that of the run that stands for the cell.
func (c *Cell) journey() []journey.StepTiming {
	if c.MedianRun == nil {
		return nil
	}
	return c.Runs[*c.MedianRun].Journey
}

// strayedStep says how a step led elsewhere in the head than it always did in the base, or is "".
func (p pairing) strayedStep(base, head *Cell) string {
	sides := cmp.Or(p.sides, &[2]Side{})
	routes := func(c *Cell, side Side, name string) (all []string) {
		for i := range c.Runs {
			steps := c.Runs[i].Journey
			if at := slices.IndexFunc(steps, func(s journey.StepTiming) bool { return strings.EqualFold(s.Name, name) }); at >= 0 {
				all = append(all, "no new page")
				if n := steps[at].Navigation; n != nil {
					all[len(all)-1] = side.within(n.URL) + "/"
				}
			}
		}
		slices.Sort(all)
		return all
	}
	for _, s := range base.journey() {
		was, is := routes(base, sides[0], s.Name), routes(head, sides[1], s.Name)
		// A route that holds the number of a new order is never the same twice, and one run cannot show that.
		if len(was) > 1 && was[0] == was[len(was)-1] && len(is) > 0 && !slices.Contains(is, was[0]) {
			return fmt.Sprintf("%s led to %s in the base, and to %s in the head", s.Name, was[0], is[0])
		}
	}
	return ""
}
