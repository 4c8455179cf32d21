package lighthouse

import (
	"fmt"
	"slices"
	"strings"

	"slowlane/browser/audit/grade"
	"slowlane/farm"
)

// This file adds to Lighthouse's result what it leaves out, so that a page passes or fails under both engines alike.

// lead is the time from the first request to the navigation that Lighthouse counts from, which is the last.
func (r *result) lead() float64 {
	if origin, _ := r.clock(); len(r.observed.Requests) > 0 {
		return max(0, origin-r.observed.Requests[0].Start)
	}
	return 0
}

// countFromFirstNavigation adds the time that went by before the page sent the tab elsewhere.
func (r *result) countFromFirstNavigation(run *farm.AuditRun) {
	lead := r.lead()
	if lead == 0 {
		return
	}
	for i := range run.Report.Metrics {
		m := &run.Report.Metrics[i]
		if m.Value != nil && m.ID != farm.MetricCLS && m.ID != farm.MetricTBT {
			m.Value = new(*m.Value + lead)
		}
		if m.Phases != nil {
			m.Phases.TTFB += lead
		}
	}
	for i := range run.Filmstrip { // Changes is the same list
		run.Filmstrip[i].TimeMS = farm.Round(run.Filmstrip[i].TimeMS+lead, 0)
	}
	run.Report.Warnings = append(run.Report.Warnings, fmt.Sprintf(
		"The page navigated by itself after %.0f ms. Times count from the first navigation; in Lighthouse's own files, from the last.", lead))
}

// addRelayed gives the requests that a service worker passed on the bytes that it fetched for them.
func (r *result) addRelayed(bytes map[string]float64) {
	for url, n := range bytes {
		if i := slices.IndexFunc(r.observed.Requests, func(q request) bool { return q.URL == url }); i >= 0 {
			r.observed.Requests[i].Bytes, r.observed.Requests[i].Cached = n, false
		}
	}
}

// addEarlyScripts makes a finding of the long tasks before the first paint.
func (r *result) addEarlyScripts(report *farm.AuditReport) {
	ran, paint := map[string]float64{}, r.number("first-contentful-paint")
	for _, task := range r.audit("long-tasks").Details.Items {
		if task.StartTime < paint && strings.Contains(task.URL, ":") {
			ran[task.URL] += min(task.Duration, paint-task.StartTime)
		}
	}
	if o := grade.ScriptBeforePaint(ran); len(o.Resources) > 0 {
		report.Opportunities = append(report.Opportunities, o)
	}
}
