package audit

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"slowlane/browser/audit/grade"
	"slowlane/browser/audit/trace"
	"slowlane/browser/observe"
	"slowlane/browser/profile"
	"slowlane/farm"
	"slowlane/farm/journey"
	"slowlane/internal/clip"
)

// span is a leg's time in a trace. A wait has none, as what happens in it is the doing of the step before.
func (l leg) span(w *trace.Work, index int) profile.Span {
	s := profile.Span{Step: l.NameAt(index)}
	if l.Action != farm.ActionWait {
		s.Period = trace.Period{Start: w.At(l.Input.Add(-clockSlack)), End: w.At(l.ended)}
	}
	return s
}

func spansOf(legs []leg, w *trace.Work) (spans []profile.Span) {
	for i, l := range legs {
		spans = append(spans, l.span(w, i))
	}
	return spans
}

// describe joins what the stopwatch, the trace and the network log have of each leg.
func (t *tour) describe(legs []leg, w *trace.Work) (steps []journey.StepTiming, warnings []string) {
	for i, l := range legs {
		var s journey.StepTiming
		switch owner := slices.IndexFunc(legs, func(o leg) bool { return o.Lap == l.Lap }); {
		case owner < i && l.Name != "": // A budget on the wait for a result is one on the step that it waits for.
			s = steps[owner]
		case l.Action == farm.ActionWait:
			s.DurationMS, s.Passive = l.Milliseconds(), l.Name == ""
		default:
			s = l.describe(w, l.span(w, i).Period, t.requestsOf(l.Input, l.ended))
			if l.Ticker != "" {
				warnings = append(warnings, fmt.Sprintf("In %s, %s never stopped changing, and is left out of the duration.", l.NameAt(i), l.Ticker))
			}
		}
		s.Name, s.Action, s.StartMS = l.NameAt(i), l.Action, between(legs[0].Input, l.Input)
		steps = append(steps, s)
	}
	return steps, warnings
}

// slowestRequests lists, by the name of each step that acted, those of its requests that took longest.
func (t *tour) slowestRequests(legs []leg) map[string][]farm.AuditRequest {
	const most = 20
	all := map[string][]farm.AuditRequest{}
	for i, l := range legs {
		var rows []farm.AuditRequest
		for _, q := range t.requestsOf(l.Input, l.ended) {
			if start := between(l.Input, q.StartedAt); l.Action != farm.ActionWait && q.Done() && q.Response > 0 {
				rows = append(rows, farm.AuditRequest{
					URL: clip.End(q.URL, grade.MaxURL), Type: grade.ResourceType(string(q.Type)), Status: q.Status, SizeKB: farm.Round(float64(q.TransferBytes)/1024, 1),
					StartMS: start, ResponseMS: start + farm.Round((q.Response-q.Start)*1000, 0), EndMS: start + farm.Round((q.End-q.Start)*1000, 0),
				})
			}
		}
		slices.SortStableFunc(rows, func(a, b farm.AuditRequest) int { return cmp.Compare(b.EndMS-b.StartMS, a.EndMS-a.StartMS) })
		all[l.NameAt(i)] = rows[:min(len(rows), most)]
	}
	return all
}

func between(from, to time.Time) float64 { return farm.Round(to.Sub(from).Seconds()*1000, 0) }

func (l leg) describe(w *trace.Work, in trace.Period, requests []observe.Request) journey.StepTiming {
	within := func(at float64) bool { return in.Start <= at && at < in.End }
	s := journey.StepTiming{DurationMS: l.Milliseconds(), Reason: l.doubt, Requests: len(requests), Navigation: l.navigation(requests)}
	if w.Truncated {
		s.Reason = "a lower bound: the steps did more than a trace can hold"
	}
	if own := slices.DeleteFunc(slices.Clone(w.Interactions), func(i trace.Interaction) bool { return !within(i.Start) }); len(own) > 0 {
		s.INP = phasesOf(trace.INP(own), l.Selector)
		s.DurationMS = max(s.DurationMS, s.INP.ValueMS)
	}
	for _, task := range w.LongTasks {
		s.BlockingMS += trace.Task{Start: max(task.Start, in.Start), End: min(task.End, in.End)}.Blocking()
	}
	// In a new document Chrome takes the emulated viewport for input.
	excusedUntil := in.End
	if s.Navigation != nil && s.Navigation.TTFBMS != nil {
		excusedUntil = in.Start + *s.Navigation.TTFBMS
	}
	s.CLS = trace.CLS(slices.DeleteFunc(slices.Clone(w.Shifts), func(shift trace.Shift) bool {
		return !within(shift.Time) || shift.AfterInput && shift.Time < excusedUntil
	}))
	for _, q := range requests {
		if q.Cache != "memory" { // Chrome repeats the size of the first fetch
			s.SizeKB += float64(q.TransferBytes) / 1024
		}
	}
	s.BlockingMS, s.CLS, s.SizeKB = farm.Round(s.BlockingMS, 0), farm.Round(s.CLS, 3), farm.Round(s.SizeKB, 1)
	s.Measures = longestMeasures(slices.DeleteFunc(slices.Clone(w.Measures), func(m trace.Measure) bool { return !within(m.End) }))
	return s
}

// phasesOf rounds the moments, and not the phases, so that these add up.
func phasesOf(i trace.Interaction, selector string) *journey.Interaction {
	began, ended, shown := farm.Round(i.Handled.Start-i.Start, 0), farm.Round(i.Handled.End-i.Start, 0), farm.Round(i.Length(), 0)
	return &journey.Interaction{ValueMS: shown, InputDelayMS: began, ProcessingMS: ended - began, PresentationMS: shown - ended, Selector: selector}
}

func (l leg) navigation(requests []observe.Request) *journey.Navigation {
	if !l.NewDocument && (l.URL == "" || farm.Route(l.URL) == farm.Route(l.From)) {
		return nil
	}
	after := func(t time.Time) *float64 {
		if t.Before(l.Input) {
			return nil
		}
		return new(between(l.Input, t))
	}
	n := &journey.Navigation{Kind: journey.RouteChange, URL: clip.End(l.URL, grade.MaxURL), FCPMS: after(l.FCP), LCPMS: after(l.LCP)}
	if l.NewDocument {
		n.Kind = journey.NewDocument
		if all := documents(requests); len(all) > 0 {
			q := all[len(all)-1]
			n.TTFBMS = after(q.StartedAt.Add(farm.Seconds(q.Response - q.Start)))
		}
	}
	return n
}

// longestMeasures keeps the longest of each name, and lists the longest first.
func longestMeasures(all []trace.Measure) (kept []journey.Measure) {
	slices.SortStableFunc(all, func(a, b trace.Measure) int { return cmp.Compare(b.Length(), a.Length()) })
	for _, m := range all {
		name := clip.End(m.Name, journey.MaxMeasureName)
		if len(kept) < journey.MaxMeasures && name != "" && !slices.ContainsFunc(kept, func(k journey.Measure) bool { return k.Name == name }) {
			kept = append(kept, journey.Measure{Name: name, DurationMS: farm.Round(m.Length(), 0)})
		}
	}
	return kept
}
