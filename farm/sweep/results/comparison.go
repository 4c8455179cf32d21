package results

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"slowlane/farm"
	"slowlane/farm/journey"
)

// CompareOptions tune a comparison. The zero value has the defaults.
type CompareOptions struct {
	Metrics          []string           `json:"metrics,omitempty" doc:"What to compare; by default lcp, fcp, tbt, cls, inp, and the timings of each step, such as orders.duration"`
	Alpha            *float64           `json:"alpha,omitempty" doc:"The highest chance of any alarm when nothing changed; 0.05 by default"`
	MinEffectPercent *float64           `json:"min_effect_percent,omitempty" doc:"The least change of a median that counts, as a share of the baseline; 3 by default, and 10 for tbt, inp, cls and durations"`
	MinEffects       map[string]float64 `json:"min_effects,omitempty" doc:"By metric: the least change that counts, in the metric's unit, whatever the baseline"`
	Strict           bool               `json:"strict,omitempty" doc:"Also fail on whatever is undecided or missing: too few runs to tell, runs not taken, cells of the baseline"`
}

// The values of Change.Outcome, worst first, and of Comparison.Verdict.
const (
	// WrongPage and BrokenPage are a problem on either side, or two sides that ended on different pages.
	WrongPage  = farm.ProblemWrongPage
	BrokenPage = farm.ProblemBrokenPage
	Regressed  = "regressed"
	// Failed is a page that fails in the head, if no more often than in the base.
	Failed = "failed"
	// OverBudget is a variant that misses a budget of its plan.
	OverBudget = CellOverBudget
	TooFewRuns = "too_few_runs"
	// Undecided is a variant that is neither proven to differ from the base, nor to be within a bound of it.
	Undecided = "undecided"
	// Noise is a median that moved by the minimum effect, but no further than chance explains.
	Noise     = "noise"
	Improved  = "improved"
	Unchanged = "unchanged"
)

// Outcomes lists the values of Change.Outcome, worst first.
func Outcomes() []string {
	return []string{WrongPage, BrokenPage, Regressed, Failed, OverBudget, TooFewRuns, Undecided, Noise, Improved, Unchanged}
}

// IsOpen reports an outcome that says neither that a metric changed, nor that it did not.
func IsOpen(outcome string) bool { return outcome == TooFewRuns || outcome == Undecided }

// Comparison is how a sweep, the head, differs from an earlier one, the base; or a sweep's variants from its first.
type Comparison struct {
	Version int            `json:"version"`
	Base    ComparedSweep  `json:"base"`
	Head    ComparedSweep  `json:"head"`
	Verdict string         `json:"verdict" enum:"wrong_page,broken_page,regressed,failed,over_budget,too_few_runs,undecided,improved,unchanged"`
	Passed  bool           `json:"passed"`
	Strict  bool           `json:"strict,omitempty"`
	Paired  bool           `json:"paired,omitempty" doc:"The two are variants of one sweep, whose runs were taken in pairs"`
	Pairs   int            `json:"pairs,omitempty" doc:"The most that any change rests on"`
	Cells   int            `json:"cells" doc:"Cells that both sweeps have"`
	Counts  map[string]int `json:"counts" doc:"Changes by outcome"`
	Alpha   float64        `json:"alpha"`
	Tests   int            `json:"tests" doc:"The tests for a regression that the correction counts"`
	// RunsNeeded is set only if more runs would settle a change.
	RunsNeeded int       `json:"runs_needed,omitempty" doc:"The fewest runs a cell with which one regression alone could be told"`
	Warnings   []string  `json:"warnings,omitempty" doc:"Why the two sweeps may not be comparable"`
	Changes    []Change  `json:"changes" doc:"One for each cell and metric, worst first"`
	OnlyInBase []CellKey `json:"only_in_base,omitempty"`
	OnlyInHead []CellKey `json:"only_in_head,omitempty"`
}

// ComparedSweep is one side of a comparison.
type ComparedSweep struct {
	ID          string    `json:"id"`
	Name        string    `json:"name,omitempty"`
	StartedAt   time.Time `json:"started_at,omitzero"`
	Setup       Setup     `json:"setup"`
	Runs        int       `json:"runs"`
	MissingRuns int       `json:"missing_runs,omitempty" doc:"Runs that were not taken, or that the farm lost"`
	Warnings    []string  `json:"warnings,omitempty" doc:"Those of its runs, each once; at most 5"`
}

// Change is one metric of one cell in both sweeps.
type Change struct {
	CellKey
	Metric     string    `json:"metric,omitempty" doc:"Absent when the cell's numbers cannot be compared"`
	Outcome    string    `json:"outcome" enum:"wrong_page,broken_page,regressed,failed,over_budget,too_few_runs,undecided,noise,improved,unchanged"`
	Reason     string    `json:"reason,omitempty"`
	LooksWorse bool      `json:"looks_worse,omitempty" doc:"Undecided, but so much worse that it fails the comparison"`
	Fails      bool      `json:"fails,omitempty" doc:"It fails the comparison"`
	Base       *float64  `json:"base" doc:"The median of base_samples"`
	Head       *float64  `json:"head" doc:"The median of head_samples"`
	Delta      *float64  `json:"delta" doc:"head less base; if paired, within a pair"`
	MinEffect  float64   `json:"min_effect,omitempty" doc:"The least delta that counts"`
	Pairs      int       `json:"pairs,omitempty" doc:"If paired: how many it rests on"`
	CILow      *float64  `json:"ci_low,omitempty" doc:"If paired: the true delta is at least this"`
	CIHigh     *float64  `json:"ci_high,omitempty" doc:"And at most this"`
	Bound      float64   `json:"bound,omitempty" doc:"If paired: unchanged says that the true delta is within this of 0"`
	Grew       []Growth  `json:"grew,omitempty" doc:"If paired and worse: what costs more in the head, the most first"`
	P          *float64  `json:"p,omitempty" doc:"One-sided Mann-Whitney, in the direction of delta; absent if no test was needed or possible"`
	AdjustedP  *float64  `json:"adjusted_p,omitempty" doc:"p after the Benjamini-Hochberg correction"`
	BaseRuns   []float64 `json:"base_samples,omitempty" doc:"One for each round, rising"`
	HeadRuns   []float64 `json:"head_samples,omitempty"`

	BaseFinalURL string   `json:"base_final_url,omitempty" doc:"Where the base's runs ended"`
	HeadFinalURL string   `json:"head_final_url,omitempty"`
	Warnings     []string `json:"warnings,omitempty" doc:"Those of the head's runs; only in the first change of a cell"`

	// baseStarved says that most of the base's runs were contended, and bounded why most of the head's are only lower bounds.
	baseStarved bool
	bounded     string
	// newlyThrows says that every run of the head had an uncaught error, and none of the base.
	newlyThrows bool
}

// withDefaults checks the options and spells their metrics as ids.
func (o CompareOptions) withDefaults() (CompareOptions, error) {
	idOf := func(name string) (string, error) {
		if id, ok := ParseMetric(name); ok {
			return id, nil
		}
		return "", farm.Invalid("%.80q is not a metric", name).WithHint("%s", farm.Suggest(name, MetricIDs()))
	}
	var metrics []string
	for _, name := range o.Metrics {
		id, err := idOf(name)
		if err != nil {
			return o, err
		}
		if !slices.Contains(metrics, id) {
			metrics = append(metrics, id)
		}
	}
	o.Metrics = metrics
	effects := map[string]float64{}
	for _, name := range slices.Sorted(maps.Keys(o.MinEffects)) {
		id, err := idOf(name)
		if err != nil {
			return o, err
		}
		if effects[id] = o.MinEffects[name]; !(effects[id] >= 0 && effects[id] <= maxValue) {
			return o, farm.Invalid("the minimum effect of %s is %g", id, effects[id]).WithHint("Give a number of 0 or more, in the metric's unit.")
		}
	}
	o.MinEffects, o.Alpha = effects, cmp.Or(o.Alpha, new(0.05))
	if !(*o.Alpha >= 1e-6 && *o.Alpha <= 0.25) {
		return o, farm.Invalid("alpha is %g", *o.Alpha).WithHint("Give a chance from 0.000001 to 0.25, such as 0.05.")
	}
	if p := o.MinEffectPercent; p != nil && !(*p >= 0 && *p <= 1000) {
		return o, farm.Invalid("the minimum effect is %g%%", *p).WithHint("Give a percentage from 0 to 1000.")
	}
	return o, nil
}

// Or fills in what o leaves out from other options.
func (o CompareOptions) Or(other CompareOptions) CompareOptions {
	if len(o.Metrics) == 0 {
		o.Metrics = other.Metrics
	}
	if len(o.MinEffects) == 0 {
		o.MinEffects = other.MinEffects
	}
	o.Alpha, o.MinEffectPercent, o.Strict = cmp.Or(o.Alpha, other.Alpha), cmp.Or(o.MinEffectPercent, other.MinEffectPercent), o.Strict || other.Strict
	return o
}

// Check reports what is wrong with the options.
func (o CompareOptions) Check() error {
	_, err := o.withDefaults()
	return err
}

// MinEffect is the least change of a metric from a baseline that counts by default.
func MinEffect(id string, baseline float64) float64 { return CompareOptions{}.minEffect(id, baseline) }

// minEffect is the least change from a baseline that counts: a share of it, but never less than a floor.
// Metrics that CPU time decides drift more between two sweeps than those that the network decides.
func (o CompareOptions) minEffect(id string, baseline float64) float64 {
	if effect, ok := o.MinEffects[id]; ok {
		return effect
	}
	floor, percent := 50.0, 3.0
	switch id = journey.Kind(id); {
	case id == farm.MetricTBT || id == MetricINP || id == journey.Duration:
		percent = 10
	case id == farm.MetricCLS:
		floor, percent = 0.01, 10
	case id == MetricScore:
		floor = 2
	case strings.HasSuffix(id, "_kb") || strings.HasSuffix(id, "_requests"):
		floor = 1
	}
	return round(max(floor, math.Abs(baseline)**cmp.Or(o.MinEffectPercent, &percent)/100))
}
