package results

import (
	"slices"

	"slowlane/farm"
)

// pageFailures are the codes of a run that failed for its page. Any other failure is the farm's, and says
// nothing of the page.
var pageFailures = []string{
	"page_hung", "page_timeout", "page_crashed", "page_unreachable", "no_paint", "not_a_page", "http_error", "redirect_loop",
	"too_many_requests", "bad_certificate", "connection_refused", "dns_failure", "step_failed", "offline", farm.CodeEgressDenied,
}

func (r *Run) pageFailed() bool {
	return r.Failure != nil && slices.Contains(pageFailures, r.Failure.Code)
}

// mostlyFails returns the first failure of the page, if it failed in more runs than it loaded in.
func (c *Cell) mostlyFails() (message string, mostly bool) {
	failed := 0
	for i := range c.Runs {
		if run := &c.Runs[i]; run.pageFailed() {
			if failed++; failed == 1 {
				message = run.Failure.Message
			}
		}
	}
	return message, failed > c.Valid
}

// mostlyUnmeasured returns the first reason why a metric is null or only a lower bound, if it is in most valid runs.
func (c *Cell) mostlyUnmeasured(id string) (reason string, mostly bool) {
	unmeasured := 0
	for i := range c.Runs {
		if run := &c.Runs[i]; run.Failure == nil && run.Reason(id) != "" {
			if unmeasured++; unmeasured == 1 {
				reason = run.Reason(id)
			}
		}
	}
	return reason, 2*unmeasured > c.Valid
}
