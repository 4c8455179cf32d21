package results

import (
	"slices"

	"slowlane/farm"
)

// MarkPartial is the mark of a cell most of whose loads were cut off.
const MarkPartial = "partial"

// IsContended reports whether so many of the cell's runs were contended that its medians are too slow.
func (c *Cell) IsContended() bool { return c.Contended > 0 && 2*c.Contended >= c.Valid }

// Mark names the gravest reason why the cell's medians cannot be taken as they are, or is "". It is a problem's code,
// MarkPartial or farm.FidelityContended.
func (c *Cell) Mark() (mark, reason string) {
	if len(c.Problems) > 0 {
		return c.Problems[0].Code, c.Problems[0].Message
	}
	if reason, mostly := c.mostlyUnmeasured(MetricMaxPotentialFID); mostly { // Every load that is cut off gives this one a reason.
		return MarkPartial, reason
	}
	if c.IsContended() {
		return farm.FidelityContended, "half or more of its runs had a contended CPU or tunnel"
	}
	return "", ""
}

// HasMarks reports whether any cell has one.
func (r *Results) HasMarks() bool {
	return slices.ContainsFunc(r.Cells, func(c Cell) bool { mark, _ := c.Mark(); return mark != "" })
}
