package profile

import (
	"cmp"
	"slices"

	"slowlane/browser/audit/trace"
)

// slowMS is the length from which an interaction, or all the script of a span, is worth a profile.
const slowMS = 50

// stack is where a sample fell: in a call of a script, at a position that counts from 1 and is 0 if unknown.
type stack struct {
	call         *trace.Call
	line, column int32
}

// scriptCall is the innermost of a stack's calls that is in a script with an address, or nil. Built-ins have
// none, and nor do our own scripts.
func scriptCall(c *trace.Call) *trace.Call {
	for c != nil && c.URL == "" {
		c = c.Caller
	}
	return c
}

// slowStacks sums the time of each stack within a span's long tasks and slow interactions. Work that is cut
// into many short tasks, as React does, is in neither: where that is most, all of the span counts.
func slowStacks(w *trace.Work, span trace.Period) map[stack]float64 {
	var periods []trace.Period
	for _, t := range w.LongTasks {
		periods = append(periods, trace.Period{Start: t.Start, End: t.End})
	}
	for _, i := range w.Interactions {
		if i.Length() >= slowMS {
			periods = append(periods, i.Period)
		}
	}
	slices.SortFunc(periods, func(a, b trace.Period) int { return cmp.Compare(a.Start, b.Start) })

	slow, all := map[stack]float64{}, map[stack]float64{}
	var slowTotal, total float64
	for _, samples := range w.Threads {
		from, _ := slices.BinarySearchFunc(samples, span.Start, func(s trace.Sample, at float64) int { return cmp.Compare(s.Time, at) })
		var last stack
		for i, ahead := from, periods; i+1 < len(samples) && samples[i].Time < span.End; i++ {
			s, ms := samples[i], samples[i+1].Time-samples[i].Time
			if s.Call.Function != "(garbage collector)" { // That has no stack, and counts for the code that filled the heap.
				last = stack{call: scriptCall(s.Call)}
				if last.call == s.Call {
					last.line, last.column = s.Line, s.Column
				}
			}
			if last.call == nil {
				continue
			}
			for len(ahead) > 0 && ahead[0].End <= s.Time {
				ahead = ahead[1:]
			}
			all[last], total = all[last]+ms, total+ms
			if len(ahead) > 0 && ahead[0].Start <= s.Time {
				slow[last], slowTotal = slow[last]+ms, slowTotal+ms
			}
		}
	}
	if total >= slowMS && slowTotal < total/2 {
		return all
	}
	return slow
}
