// Package journey is what a report says of the steps after a load, and of the code that made them slow. It
// also names their metrics, for budgets and comparisons.
package journey

// Timings are what a run has timed beside the metrics of its load.
type Timings struct {
	Measures []Measure    `json:"measures,omitempty" doc:"The User Timing measures of the load"`
	Journey  []StepTiming `json:"journey,omitempty" doc:"One for each step"`
}

// StepTiming is how one step went.
type StepTiming struct {
	Name       string  `json:"name" doc:"Its own, or step1, step2 and so on"`
	Action     string  `json:"action"`
	StartMS    float64 `json:"start_ms" doc:"From the first step's input to its own"`
	DurationMS float64 `json:"duration_ms" doc:"From its input to the last paint that it caused"`
	Reason     string  `json:"reason,omitempty" doc:"Why its figures are only lower bounds"`
	// Passive is set for a wait that has no name. It has no metrics.
	Passive bool `json:"passive,omitempty" doc:"It only waited, and is in no budget or comparison"`

	INP        *Interaction `json:"inp,omitempty" doc:"Its slowest click, tap or key press"`
	CLS        float64      `json:"cls" doc:"The shifts that its input does not excuse"`
	BlockingMS float64      `json:"blocking_ms" doc:"Its long tasks' time beyond 50 ms each"`
	Requests   int          `json:"requests"`
	SizeKB     float64      `json:"size_kb" doc:"Transferred size"`

	Navigation *Navigation `json:"navigation,omitempty" doc:"If it led to another page or route"`
	Measures   []Measure   `json:"measures,omitempty" doc:"The User Timing measures that ended in it"`
	Functions  []Function  `json:"functions,omitempty" doc:"Its costliest, at most 3; not in sweeps"`
}

// Interaction is the time from an input to the next frame, in three phases that add up to it.
type Interaction struct {
	ValueMS        float64 `json:"value_ms"`
	InputDelayMS   float64 `json:"input_delay_ms" doc:"Until the first handler began"`
	ProcessingMS   float64 `json:"processing_ms" doc:"Until the last handler had ended"`
	PresentationMS float64 `json:"presentation_ms" doc:"Until the frame was shown"`
	Selector       string  `json:"selector,omitempty" doc:"Matches the element alone; >>> leads into a shadow root"`
}

// The values of Navigation.Kind.
const (
	NewDocument = "navigation"
	RouteChange = "route_change"
)

// Navigation has the vitals of a page that a step led to. They count from the step's input.
type Navigation struct {
	Kind   string   `json:"kind" enum:"navigation,route_change"`
	URL    string   `json:"url"`
	TTFBMS *float64 `json:"ttfb_ms,omitempty"`
	FCPMS  *float64 `json:"fcp_ms,omitempty"`
	LCPMS  *float64 `json:"lcp_ms,omitempty"`
}

// Limits on the measures of a load or a step.
const (
	MaxMeasures    = 30
	MaxMeasureName = 100
)

// Measure is a performance.measure of the page's.
type Measure struct {
	Name       string  `json:"name"`
	DurationMS float64 `json:"duration_ms" doc:"The longest of that name"`
}
