package grade

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"slowlane/farm"
	"slowlane/farm/journey"
)

// From these on, in milliseconds, a thing gets a recommendation.
const (
	slowFunction = 50
	slowLayouts  = 30
	slowINP      = 200
	slowStep     = 1000
)

// loadFunction is the function that cost the load most, if that is worth naming.
func loadFunction(r *farm.AuditReport) (f journey.Function, found bool) {
	i := slices.IndexFunc(r.Diagnostics.Functions, func(f journey.Function) bool { return f.Step == "" && f.SelfMS >= slowFunction })
	if i < 0 {
		return f, false
	}
	return r.Diagnostics.Functions[i], true
}

// blame names a function with its cost.
func blame(f journey.Function) string {
	text := fmt.Sprintf("%s takes %s", f.Place, duration(f.SelfMS))
	if l := f.Library; l != nil {
		text += fmt.Sprintf(", %s of it in %s of %s", duration(l.MS), l.Name, l.Package)
	}
	return text
}

// journeyAdvice covers the slow steps, and the worst forced layout.
func journeyAdvice(r *farm.AuditReport) (all []advice) {
	for _, s := range r.Journey {
		facts, gain := []string{duration(s.DurationMS)}, max(s.DurationMS-slowStep, s.BlockingMS-slowFunction)
		if s.INP != nil && s.INP.ValueMS > slowINP {
			facts, gain = append(facts, "INP "+duration(s.INP.ValueMS)), max(gain, s.INP.ValueMS)
		}
		if gain <= 0 || s.Action == farm.ActionWait {
			continue
		}
		text := fmt.Sprintf("Speed up %s (%s)", s.Name, strings.Join(facts, ", "))
		switch {
		case len(s.Functions) > 0 && s.Functions[0].SelfMS >= max(slowFunction, s.DurationMS/10):
			text += ": " + blame(s.Functions[0])
		case s.Requests > 0 && s.BlockingMS < s.DurationMS/4:
			text += ": it waits for " + english.Plural(s.Requests, "request", "")
		}
		all = append(all, advice{text, gain})
	}
	if forced := r.Diagnostics.ForcedLayouts; len(forced) > 0 && forced[0].TotalMS >= slowLayouts {
		f := forced[0]
		all = append(all, advice{fmt.Sprintf("Read sizes before changing the page in %s, which forces %s in %s",
			f.Place, english.Plural(f.Count, "layout", ""), duration(f.TotalMS)), f.TotalMS})
	}
	return all
}
