package trace

import (
	"cmp"
	"maps"
	"slices"
)

// Interaction is a click, a tap or a key press, from the input to the frame that showed its result.
type Interaction struct {
	Period
	// Handled is when the handlers of that frame ran.
	Handled Period
}

// Length is how long a period lasts.
func (p Period) Length() float64 { return p.End - p.Start }

// inputEvent is one event of the Event Timing API. Its own times are on its document's clock.
type inputEvent struct {
	process int
	// start is Stamp on the trace's clock.
	start float64
	eventTiming
}

type eventTiming struct {
	ID              int64   `json:"interactionId"`
	Stamp           float64 `json:"timeStamp"`
	Duration        float64 `json:"duration"`
	ProcessingStart float64 `json:"processingStart"`
	ProcessingEnd   float64 `json:"processingEnd"`
}

func (e inputEvent) end() float64 { return e.start + e.Duration }

const maxInputs = 100_000

func (c *collector) addInput(e *event, a *args) {
	if len(c.inputs) < maxInputs && a.Data.Duration > 0 {
		c.inputs = append(c.inputs, inputEvent{e.PID, e.TS / 1000, a.Data.eventTiming})
	}
}

// sameFrame is how far apart the ends of events may be that one frame showed, as in the web-vitals library.
const sameFrame = 8

// interactions gives each the length of its longest event, and the handlers of all events in that one's frame.
func (c *collector) interactions() (all []Interaction) {
	type key struct{ process, id int64 }
	longest := map[key]inputEvent{}
	for _, e := range c.inputs {
		if k := (key{int64(e.process), e.ID}); e.ID != 0 && e.Duration > longest[k].Duration {
			longest[k] = e
		}
	}
	slices.SortFunc(c.inputs, func(a, b inputEvent) int { return cmp.Compare(a.end(), b.end()) })
	for e := range maps.Values(longest) {
		handled := Period{e.end(), e.start}
		from, _ := slices.BinarySearchFunc(c.inputs, e.end()-sameFrame, func(o inputEvent, at float64) int { return cmp.Compare(o.end(), at) })
		for _, o := range c.inputs[from:min(from+100, len(c.inputs))] {
			if o.process == e.process && o.end() <= e.end()+sameFrame {
				handled = Period{min(handled.Start, o.start+o.ProcessingStart-o.Stamp), max(handled.End, o.start+o.ProcessingEnd-o.Stamp)}
			}
		}
		handled.Start = min(max(handled.Start, e.start), e.end())
		handled.End = min(max(handled.End, handled.Start), e.end())
		all = append(all, Interaction{Period{e.start, e.end()}, handled})
	}
	slices.SortFunc(all, func(a, b Interaction) int { return cmp.Compare(a.Start, b.Start) })
	return all
}

// INP picks the interaction that stands for all: the worst, forgiving one in every 50. They must not be empty.
func INP(all []Interaction) Interaction {
	return slices.SortedFunc(slices.Values(all), func(a, b Interaction) int { return cmp.Compare(b.Length(), a.Length()) })[len(all)/50]
}
