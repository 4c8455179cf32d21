package monitor

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"slowlane/farm"
	"slowlane/farm/journey"
	"slowlane/farm/sweep/results"
	"slowlane/internal/clip"
	"slowlane/internal/median"
)

// Limits of a history.
const (
	// Retention is 13 months, so that a month can be held against the same one a year before.
	Retention = 397 * 24 * time.Hour
	// MaxChanges is how many of a monitor's newest changes are kept.
	MaxChanges = 5000

	maxPoints, maxReadings = 20_000, 500_000
	maxStepMetrics         = 40
	maxText                = 300
)

// MaxPoints is how many points a monitor of so many cells keeps.
func MaxPoints(cells int) int { return min(maxPoints, maxReadings/max(cells, 1)) }

// HistoryQuery chooses a part of a history.
type HistoryQuery struct {
	Days    int      `json:"days,omitempty" doc:"Only the last so many days"`
	Metrics []string `json:"metrics,omitempty" doc:"Only these, such as lcp or orders.duration"`
	URL     string   `json:"url,omitempty" doc:"Only the cells whose address contains this"`
	Limit   int      `json:"limit,omitempty" doc:"The newest so many points, from 1 to 1000; 400 by default. A page ends early at 20,000 cells"`
	Cursor  string   `json:"cursor,omitempty" doc:"Go on with older points"`
}

// History is a stretch of a monitor's points, with the changes that were found at them.
type History struct {
	Points  []Point  `json:"points" doc:"Oldest first"`
	Changes []Change `json:"changes" doc:"Oldest first"`
	Metrics []string `json:"metrics" doc:"Every metric that these points have, whichever were asked for"`
	Cursor  string   `json:"cursor,omitempty" doc:"Present when there are older points"`
}

// Point is what one run of a monitor measured.
type Point struct {
	Run
	Browser        string    `json:"browser,omitempty" doc:"Chrome's version; several are joined by commas"`
	BenchmarkIndex float64   `json:"benchmark_index,omitempty" doc:"The workers' calibration; higher is faster"`
	Rules          int       `json:"measuring_rules,omitempty"`
	PlanVersion    int       `json:"plan_version" doc:"Rises with each change of the plan"`
	Cancelled      bool      `json:"cancelled,omitempty" doc:"One of its sweeps was cancelled, so it was not judged"`
	Failure        string    `json:"failure,omitempty" doc:"What is wrong with the run as a whole"`
	Warnings       []string  `json:"warnings,omitempty" doc:"Its sweep's, such as that a login has expired"`
	Cells          []Reading `json:"cells"`
}

// Unmeasured is the status of a cell of which the farm took no valid run, through no fault of the page.
const Unmeasured = "unmeasured"

// Reading is one cell of a point.
type Reading struct {
	results.CellKey
	Status   string            `json:"status" enum:"ok,over_budget,failed,unmeasured"`
	Fidelity string            `json:"fidelity,omitempty" enum:"ok,contended" doc:"contended if at least half of its runs were"`
	Mark     string            `json:"mark,omitempty" enum:"wrong_page,broken_page,partial,contended" doc:"Why its numbers cannot be taken as they are"`
	Reason   string            `json:"reason,omitempty" doc:"Why it failed, or has its mark"`
	Runs     int               `json:"runs" doc:"Valid ones"`
	Budgets  []results.Verdict `json:"budgets,omitempty" doc:"Those that it missed, or met by less than 5%"`

	Medians map[string]float64 `json:"medians,omitempty" doc:"By metric"`
	Spreads map[string]float64 `json:"spreads,omitempty" doc:"By metric: p75 less p25"`
	Again   map[string]float64 `json:"again,omitempty" doc:"The medians of a second sweep, if it was a suspect"`
}

// IsOfItsPage reports whether the reading has numbers, and they are those of the page that was asked for.
func (r *Reading) IsOfItsPage() bool {
	return r.Runs > 0 && r.Mark != farm.ProblemWrongPage && r.Mark != farm.ProblemBrokenPage
}

// IsWatched reports whether changes are sought in a metric. The others are kept to explain them.
func IsWatched(id string) bool { return journey.IsID(id) || slices.Contains(Vitals(), id) }

// Vitals lists the watched metrics that are no step's.
func Vitals() []string {
	return []string{farm.MetricLCP, farm.MetricFCP, farm.MetricTBT, farm.MetricCLS, results.MetricINP}
}

// Sizes lists the ids of the sizes by type that a reading has.
func Sizes() []string {
	return []string{"document_kb", "js_kb", "css_kb", "img_kb", "font_kb", "third_party_kb"}
}

// PointOf keeps what a history needs of a sweep.
func PointOf(run Run, r *results.Results) Point {
	p := Point{
		Run: run, Browser: strings.Join(r.Setup.Browsers, ", "), BenchmarkIndex: r.Setup.BenchmarkIndex, Rules: r.Setup.Rules,
		Cancelled: r.State == farm.SweepCancelled, Failure: clip.Chars(strings.Join(r.Unchecked, " "), maxText), Cells: make([]Reading, len(r.Cells)),
	}
	for _, warning := range r.Warnings[:min(len(r.Warnings), 3)] {
		p.Warnings = append(p.Warnings, clip.Chars(warning, maxText))
	}
	for i := range r.Cells {
		p.Cells[i] = readingOf(&r.Cells[i])
	}
	return p
}

func readingOf(c *results.Cell) Reading {
	r := Reading{CellKey: c.CellKey, Status: results.CellOK, Runs: c.Valid, Medians: map[string]float64{}, Spreads: map[string]float64{}}
	r.Mark, r.Reason = c.Mark()
	for _, v := range c.Verdicts {
		if !v.Met {
			r.Status = results.CellOverBudget
		}
		if !v.Met || isNarrow(v) {
			r.Budgets = append(r.Budgets, v)
		}
	}
	switch faults := append(c.Faults(), "no run was taken"); {
	case len(c.Problems)+c.PageFailures() > 0:
		r.Status, r.Reason = results.CellFailed, faults[0]
	case c.Valid == 0:
		r.Status, r.Reason = Unmeasured, faults[0]
	}
	r.Reason = clip.Chars(r.Reason, maxText)
	if c.Valid == 0 {
		r.Budgets = nil
		return r
	}
	r.Fidelity = farm.FidelityOK
	if c.IsContended() {
		r.Fidelity = farm.FidelityContended
	}
	steps := c.ComparedSteps()
	for _, id := range slices.Concat(results.Timings(), steps[:min(len(steps), maxStepMetrics)]) {
		if s, measured := c.Stats[id]; measured {
			r.Medians[id], r.Spreads[id] = Rounded(id, s.Median), Rounded(id, s.IQR)
		}
	}
	for _, id := range append(Sizes(), "total_kb", "total_requests") {
		if values := c.Values(id); len(values) > 0 {
			r.Medians[id] = Rounded(id, median.Of(values))
		}
	}
	return r
}

// isNarrow reports a budget that is met by so little that the next run may miss it.
func isNarrow(v results.Verdict) bool {
	const margin = 0.05
	gap := v.Limit - *cmp.Or(v.Median, &v.Limit)
	return max(gap, -gap) < margin*v.Limit
}

// Rounded drops the digits of a value that say nothing.
func Rounded(id string, v float64) float64 {
	switch kind := journey.Kind(id); {
	case kind == farm.MetricCLS:
		return farm.Round(v, 4)
	case strings.HasSuffix(kind, "_kb") && v < 100:
		return farm.Round(v, 1)
	}
	return farm.Round(v, 0)
}

// The values of Change.Kind, worst first.
const (
	Failed     = "failed"
	Regressed  = "regressed"
	OverBudget = "over_budget"
	// CutOff is a page whose loads no longer end in time.
	CutOff    = "cut_off"
	Recovered = "recovered"
	Improved  = "improved"
)

// WorstFirst orders changes by their kinds.
func WorstFirst(a, b Change) int {
	kinds := []string{Failed, Regressed, OverBudget, CutOff, Recovered, Improved}
	return slices.Index(kinds, a.Kind) - slices.Index(kinds, b.Kind)
}

// The values of Change.Cause.
const (
	CausePage = "page"
	CauseLab  = "lab"
	CausePlan = "plan"
)

// ChangeFormat is the version of Change's stored form.
const ChangeFormat = 1

// Change is something that a monitor has found, and has seen in a second sweep too.
type Change struct {
	Format    int                `json:"v,omitempty"`
	Kind      string             `json:"kind" enum:"failed,regressed,over_budget,cut_off,recovered,improved"`
	From      string             `json:"from,omitempty" enum:"failed,regressed,over_budget,cut_off" doc:"For recovered: the kind of change that has ended"`
	Message   string             `json:"message" doc:"All of it, in a few sentences"`
	URL       string             `json:"url,omitempty" doc:"Absent for what befell the whole run"`
	Condition *results.Condition `json:"condition,omitempty"`
	Shift
	Also   []Shift  `json:"also,omitempty" doc:"The other metrics that moved with it"`
	Limit  *float64 `json:"limit,omitempty" doc:"For a budget"`
	Reason string   `json:"reason,omitempty"`

	First    Run  `json:"first" doc:"The first run that showed it"`
	Previous *Run `json:"previous,omitempty" doc:"The last that did not"`
	Found    Run  `json:"found" doc:"The run at which it was certain"`

	Grew  []results.Growth `json:"grew,omitempty" doc:"What costs more than before, the most first"`
	Cause string           `json:"cause" enum:"page,lab,plan" doc:"lab or plan if those changed with it, and nothing of the page explains it"`
	Lab   []string         `json:"lab,omitempty" doc:"What changed beside the page"`
	Quiet bool             `json:"quiet,omitempty" doc:"No alert tells of it: it is a gain, or another condition of its page has had the alert"`
}

// Shift is how one metric moved.
type Shift struct {
	Metric string   `json:"metric,omitempty"`
	Before *float64 `json:"before,omitempty" doc:"Its level until then"`
	After  *float64 `json:"after,omitempty"`
}

// IsBad reports a change for the worse.
func (c *Change) IsBad() bool { return c.Kind != Recovered && c.Kind != Improved }

// Alert is the body that is posted to a webhook. Slack shows its text, and ignores the rest.
type Alert struct {
	Text        string   `json:"text"`
	UnfurlLinks bool     `json:"unfurl_links"`
	MonitorID   string   `json:"monitor_id"`
	Monitor     string   `json:"monitor"`
	MonitorURL  string   `json:"monitor_url"`
	Changes     []Change `json:"changes"`
	MoreChanges int      `json:"more_changes,omitempty"`
	// Stopped is set, and Changes empty, in the alert that says why a monitor no longer runs.
	Stopped *farm.Error `json:"stopped,omitempty"`
}
