package results

import (
	"cmp"
	"fmt"
	"slices"

	"slowlane/farm"
	"slowlane/internal/weburl"
)

// maxCellFindings bounds each of a cell's lists of final URLs, problems and warnings. Its runs have them all.
const maxCellFindings = 5

// pageFailures are the codes of a run that failed for its page. Any other failure is the farm's, and says
// nothing of the page.
var pageFailures = []string{
	"page_hung", "page_timeout", "page_crashed", "page_unreachable", "no_paint", "not_a_page", "http_error", "redirect_loop",
	"too_many_requests", "bad_certificate", "connection_refused", "dns_failure", "step_failed", "offline", farm.CodeEgressDenied,
	farm.ProblemBrokenPage, farm.CodeNotRecorded,
}

func (r *Run) pageFailed() bool {
	return r.Failure != nil && slices.Contains(pageFailures, r.Failure.Code)
}

// Fault says why the run did not measure the page that was asked for, or is "" if it did.
func (r *Run) Fault() string {
	switch {
	case r.Failure != nil:
		return cmp.Or(r.Failure.Message, r.Failure.Code)
	case len(r.Problems) > 0:
		return r.Problems[0].String()
	}
	return ""
}

// gatherFindings sums up what the cell's runs say beside their numbers.
func (c *Cell) gatherFindings() {
	c.FinalURLs, c.Problems, c.Warnings = nil, nil, nil
	for i := range c.Runs {
		run := &c.Runs[i]
		if run.FinalURL != "" {
			c.FinalURLs = addNew(c.FinalURLs, []string{run.FinalURL}, pageOf)
		}
		c.Problems = addNew(c.Problems, run.Problems, func(p farm.Problem) string { return farm.Gist(p.String()) })
		c.Warnings = addNew(c.Warnings, run.Warnings, farm.Gist)
	}
}

// addNew appends those of more whose key is not in the list yet, while there is room.
func addNew[T any](list, more []T, key func(T) string) []T {
	for _, item := range more {
		if k := key(item); len(list) < maxCellFindings && !slices.ContainsFunc(list, func(old T) bool { return key(old) == k }) {
			list = append(list, item)
		}
	}
	return list
}

// pageOf is an address without what varies between visits to one page.
func pageOf(address string) string { return weburl.Site(address) + farm.Route(address) }

// Faults says why the cell failed: its problems, and how many runs failed with the first one's cause.
func (c *Cell) Faults() (all []string) {
	for _, p := range c.Problems {
		all = append(all, p.String())
	}
	if i := slices.IndexFunc(c.Runs, func(r Run) bool { return r.Failure != nil }); i >= 0 && c.Valid == 0 {
		all = append(all, "every run failed: "+c.Runs[i].Fault())
	} else if i >= 0 {
		all = append(all, fmt.Sprintf("%d of %d runs failed: %s", len(c.Runs)-c.Valid, len(c.Runs), c.Runs[i].Fault()))
	}
	return all
}

// PageFailures counts the runs that failed for the page, and not for the farm.
func (c *Cell) PageFailures() (n int) {
	for i := range c.Runs {
		if c.Runs[i].pageFailed() {
			n++
		}
	}
	return n
}

// lacking counts the runs that were never taken, or that the farm lost.
func (c *Cell) lacking() int { return c.Planned - c.Valid - c.PageFailures() }

// mostlyUnmeasured returns the first reason why a metric is null or only a lower bound, if it is in most valid runs.
func (c *Cell) mostlyUnmeasured(id string) (reason string, mostly bool) {
	unmeasured := 0
	for i := range c.Runs {
		if run := &c.Runs[i]; run.Failure == nil && run.Reason(id) != "" {
			unmeasured++
			if unmeasured == 1 {
				reason = run.Reason(id)
			}
		}
	}
	return reason, 2*unmeasured > c.Valid
}
