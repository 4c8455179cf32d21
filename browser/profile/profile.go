// Package profile turns V8's samples into the few functions that a person should look at.
//
//	samples --cut to the slow work--> stacks --source maps--> places --charge--> functions, packages
//
// A sample is charged to the innermost function of the site's own code. So time in a library or a built-in
// counts for the code that called it, which is the code that can be changed.
package profile

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"slowlane/browser/audit/trace"
	"slowlane/browser/sourcemap"
	"slowlane/farm"
	"slowlane/farm/journey"
)

// What an answer lists.
const (
	maxFunctions = 5
	maxPerSpan   = 3
	maxListed    = 3
	// leastMS is the least time that is worth a line, and leastShare the least part of the first function's.
	leastMS, leastShare = 5, 0.05
	// leastRenderMS is a frame.
	leastRenderMS = 16
)

// Span is the load, or a step.
type Span struct {
	// Step is "" for the load.
	Step string
	trace.Period
}

// Input is what was recorded of a page.
type Input struct {
	// Work may be nil, if there is only Unused.
	Work  *trace.Work
	Spans []Span
	// Page is its address. Scripts of other sites count as libraries, unless they have a map.
	Page    string
	Scripts func(ctx context.Context, address string) *sourcemap.Script
	// Unused has the parts of scripts that never ran, by URL.
	Unused map[string][]sourcemap.Stretch
}

// Explain returns the profile of all spans together, and the functions of each. ctx bounds the search for maps.
func Explain(ctx context.Context, in Input) (journey.Profile, [][]journey.Function) {
	in.Work = cmp.Or(in.Work, &trace.Work{})
	stacks := make([]map[stack]float64, len(in.Spans))
	for i, span := range in.Spans {
		stacks[i] = slowStacks(in.Work, span.Period)
	}
	forced := forcedLayouts(in.Work, in.Spans)
	names := resolve(ctx, in, stacks, forced)

	all, bySpan := newLedger(), make([][]journey.Function, len(in.Spans))
	for i, span := range in.Spans {
		own := newLedger()
		for s, ms := range stacks[i] {
			places := names.placesOf(s)
			own.charge(places, ms, "")
			all.charge(places, ms, span.Step)
		}
		bySpan[i] = own.costliest(maxPerSpan)
	}
	p := journey.Profile{
		Functions: all.costliest(maxFunctions), Packages: packages(all.packages, names.shares),
		ForcedLayouts: names.blame(forced), Rendering: largestRenders(in.Work, in.Spans),
	}
	p.Notes = names.notes(p)
	return p, bySpan
}

// packages lists those that took longest, and those with most unused code. One package alone says nothing.
func packages(ms map[string]float64, shares map[string]sourcemap.Share) []journey.Package {
	names := slices.AppendSeq(slices.Collect(maps.Keys(ms)), maps.Keys(shares))
	slices.Sort(names)
	var all []journey.Package
	for _, name := range slices.Compact(names) {
		kb := func(characters int) float64 { return farm.Round(float64(characters)/1024, 0) }
		p := journey.Package{Name: cmp.Or(name, journey.OwnCode), SelfMS: farm.Round(ms[name], 0), SizeKB: kb(shares[name].All), UnusedKB: kb(shares[name].Unused)}
		if p.SelfMS >= leastMS || p.UnusedKB > 0 {
			all = append(all, p)
		}
	}
	if len(all) == 1 && all[0].Name == journey.OwnCode {
		return nil
	}
	slices.SortStableFunc(all, func(a, b journey.Package) int { return cmp.Compare(b.SelfMS, a.SelfMS) })
	rest := all[min(len(all), maxListed+1):]
	slices.SortStableFunc(rest, func(a, b journey.Package) int { return cmp.Compare(b.UnusedKB, a.UnusedKB) })
	return all[:min(len(all), 2*(maxListed+1))]
}

func spanAt(spans []Span, at float64) int {
	return slices.IndexFunc(spans, func(s Span) bool { return s.Start <= at && at < s.End })
}

func largestRenders(w *trace.Work, spans []Span) (all []journey.Rendering) {
	for _, r := range w.Renders {
		if i := spanAt(spans, r.Start); i >= 0 && r.Length() >= leastRenderMS {
			kind := map[bool]string{true: "layout", false: "style"}[r.Layout]
			all = append(all, journey.Rendering{Kind: kind, MS: farm.Round(r.Length(), 0), Elements: r.Elements, Step: spans[i].Step})
		}
	}
	slices.SortStableFunc(all, func(a, b journey.Rendering) int { return cmp.Compare(b.MS, a.MS) })
	return all[:min(len(all), maxListed)]
}

// forcedLayouts lists the layouts that scripts asked for, each lengthened by the styles just before it.
func forcedLayouts(w *trace.Work, spans []Span) (forced []trace.Render) {
	for i, r := range w.Renders {
		if len(r.Stack) == 0 || spanAt(spans, r.Start) < 0 {
			continue
		}
		if before := w.Renders[max(0, i-1)]; r.Layout && !before.Layout && len(before.Stack) == 0 && r.Start-before.End < 1 {
			r.Start = before.Start
		}
		forced = append(forced, r)
	}
	return forced
}
