// Package results is what a sweep measured: the results.json format, each cell's statistics, budgets, and
// the comparison of two sweeps. It takes no measurement and stores nothing.
package results

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"slowlane/farm"
	"slowlane/farm/journey"
)

// Version is that of the results.json format, and VersionWithVariants that of one which an older release would misread.
const Version, VersionWithVariants = 1, 2

// Results is a sweep's results.json. Whoever makes one fills in the sweep's facts and each cell's key and
// runs, and calls Summarize for the rest.
type Results struct {
	Version    int                `json:"version"`
	ID         string             `json:"id"`
	Name       string             `json:"name,omitempty"`
	State      string             `json:"state,omitempty" doc:"The sweep's state when this was read"`
	StartedAt  time.Time          `json:"started_at,omitzero"`
	FinishedAt time.Time          `json:"finished_at,omitzero"`
	Setup      Setup              `json:"setup"`
	Budgets    Budgets            `json:"budgets,omitempty"`
	Unchecked  []string           `json:"unchecked_budgets,omitempty" doc:"Budgets that matched no cell; any fails the sweep"`
	Warnings   []string           `json:"warnings,omitempty"`
	Rules      []farm.RuleHits    `json:"rules,omitempty" doc:"What each rule did in all runs together"`
	Variants   []Side             `json:"variants,omitempty" doc:"The sides of a paired sweep; the first is the base"`
	Compare    CompareOptions     `json:"compare,omitzero" doc:"How its variants are compared"`
	Comparison *Comparison        `json:"comparison,omitempty" doc:"Each variant against the base"`
	Replay     *farm.ReplayReport `json:"replay,omitempty" doc:"On a recording: how the requests of all runs matched"`
	Summary    Totals             `json:"summary"`
	Cells      []Cell             `json:"cells" doc:"In the plan's order"`
}

// Setup is what two sweeps must share for their numbers to be comparable.
type Setup struct {
	Slowlane      string `json:"slowlane,omitempty" doc:"The farm's version"`
	Engine        string `json:"engine,omitempty" doc:"What measured: native or lighthouse"`
	Rules         int    `json:"measuring_rules,omitempty" doc:"The version of the rules by which it was measured; absent for 1"`
	CPUEngine     string `json:"cpu_engine"`
	NetworkEngine string `json:"network_engine"`
	Cache         string `json:"cache,omitempty" doc:"cold or warm"`
	// Summarize gathers these two from the runs.
	Browsers       []string `json:"browsers,omitempty" doc:"Every Chrome version that took a run"`
	BenchmarkIndex float64  `json:"benchmark_index,omitempty" doc:"The median calibration of the workers over all runs; higher is faster"`
}

// Totals counts a sweep's cells and runs.
type Totals struct {
	Passed          bool `json:"passed" doc:"Every run was taken, no cell failed, every budget was checked and met, and no variant failed its comparison"`
	Cells           int  `json:"cells"`
	CellsOverBudget int  `json:"cells_over_budget"`
	CellsFailed     int  `json:"cells_failed" doc:"Cells with a problem, or with a failed run and no median over budget"`
	CellsPending    int  `json:"cells_pending" doc:"Cells with no run yet"`
	PlannedRuns     int  `json:"planned_runs"`
	Runs            int  `json:"runs" doc:"Runs recorded, failed ones included"`
	FailedRuns      int  `json:"failed_runs"`
	ContendedRuns   int  `json:"contended_runs" doc:"Runs that stayed contended after their retries; they count in the statistics"`
	SpoiledRuns     int  `json:"spoiled_runs,omitempty" doc:"Those of contended_runs whose tunnel was slower than their conditions"`
	Retries         int  `json:"retries"`
}

// Slowed counts the runs that one cause made too slow.
type Slowed struct {
	By   string
	Runs int
}

// SlowedRuns splits the contended runs by their cause.
func (t Totals) SlowedRuns() []Slowed {
	all := []Slowed{{"a contended CPU", t.ContendedRuns - t.SpoiledRuns}, {"a tunnel that was slower than their conditions", t.SpoiledRuns}}
	return slices.DeleteFunc(all, func(s Slowed) bool { return s.Runs <= 0 })
}

// Condition is a column of a sweep's grid.
type Condition struct {
	Device  string  `json:"device"`
	Network string  `json:"network" doc:"The preset's own name"`
	CPURate float64 `json:"cpu_rate,omitempty" doc:"Absent with cpu_tier"`
	CPUTier string  `json:"cpu_tier,omitempty"`
	Users   int     `json:"users" doc:"Browsers on the page together"`
	Variant string  `json:"variant,omitempty"`
}

// CPU names the CPU throttle, such as "4x".
func (c Condition) CPU() string { return cmp.Or(c.CPUTier, fmt.Sprintf("%gx", max(c.CPURate, 1))) }

// String is the condition in a line, such as "mobile, Slow 4G, 4x CPU, 5 users".
func (c Condition) String() string {
	var parts []string
	for _, part := range []string{c.Variant, c.Device, c.Network, c.CPU() + " CPU"} {
		if part != "" {
			parts = append(parts, part)
		}
	}
	if c.Users > 1 {
		parts = append(parts, fmt.Sprint(c.Users, " users"))
	}
	return strings.Join(parts, ", ")
}

// CellKey names a cell: one page under one condition.
type CellKey struct {
	URL string `json:"url"`
	Condition
}

func (k CellKey) String() string { return k.URL + " (" + k.Condition.String() + ")" }

// The values of Cell.Status.
const (
	CellOK         = "ok"
	CellOverBudget = "over_budget"
	CellFailed     = "failed"
	CellPending    = "pending"
)

// Cell is the runs of one page under one condition.
type Cell struct {
	CellKey
	Planned int `json:"planned_runs" doc:"runs times users"`

	// Summarize sets these.
	Status    string           `json:"status" enum:"ok,over_budget,failed,pending"`
	Valid     int              `json:"valid_runs" doc:"Runs that did not fail"`
	Contended int              `json:"contended_runs,omitempty"`
	FinalURLs []string         `json:"final_urls,omitempty" doc:"The pages that its runs ended on; at most 5"`
	Problems  []farm.Problem   `json:"problems,omitempty" doc:"Those of its runs, each once; at most 5"`
	Warnings  []string         `json:"warnings,omitempty" doc:"Those of its runs, each once; at most 5"`
	Stats     map[string]Stats `json:"stats,omitempty" doc:"By metric; absent where no run gave a value"`
	Verdicts  []Verdict        `json:"budgets,omitempty"`
	MedianRun *int             `json:"median_run,omitempty" doc:"The place in runs of the run that stands for the cell"`

	Runs []Run `json:"runs"`
}

// Run is one measured load, or its failure.
type Run struct {
	Round          int       `json:"round" doc:"Which repeat, from 0; the browsers of a load step share one"`
	User           int       `json:"user,omitempty" doc:"Which browser of a load step, from 0"`
	StartedAt      time.Time `json:"started_at,omitzero"`
	Worker         string    `json:"worker,omitempty"`
	Browser        string    `json:"browser,omitempty" doc:"Chrome's product name and version"`
	BenchmarkIndex float64   `json:"benchmark_index,omitempty" doc:"The worker's calibration, where it is known"`

	FinalURL       string            `json:"final_url,omitempty" doc:"The address that the tab showed when the run ended"`
	Problems       []farm.Problem    `json:"problems,omitempty" doc:"Why the numbers are not those of the page that was asked for"`
	Warnings       []string          `json:"warnings,omitempty"`
	UncaughtErrors int               `json:"uncaught_errors,omitempty"`
	Content        *farm.PageContent `json:"content,omitempty"`

	Metrics RunMetrics `json:"metrics,omitzero"`
	journey.Timings
	Resources map[string]float64 `json:"resources,omitempty" doc:"Sizes and counts, such as js_kb and total_requests; one that is left out is 0"`
	Hosts     map[string]Usage   `json:"hosts,omitempty" doc:"What came from each host; only if a budget names the first party"`
	Reasons   map[string]string  `json:"reasons,omitempty" doc:"By metric: why it is null, or only a lower bound"`

	Rules  []farm.RuleHits    `json:"rules,omitempty" doc:"What each rule did"`
	Tunnel *farm.TunnelReport `json:"tunnel,omitempty" doc:"What the tunnel added"`
	Replay *farm.ReplayReport `json:"replay,omitempty" doc:"How its requests matched the recording"`

	Requests  []RequestCost      `json:"requests,omitempty" doc:"In a cell's first 12 rounds with variants, and its first 3 in a monitor"`
	Functions []journey.Function `json:"functions,omitempty" doc:"With variants and in a monitor: in a cell's first round"`
	Look      *farm.Look         `json:"look,omitempty" doc:"In an experiment: what the page showed in the end"`

	Fidelity string      `json:"fidelity,omitempty" enum:"ok,contended,unknown"`
	Retries  int         `json:"retries,omitempty" doc:"Earlier tries that were contended or lost"`
	Failure  *farm.Error `json:"failure,omitempty" doc:"Why the run has no metrics"`

	AuditID  string `json:"audit_id,omitempty" doc:"The artifact that holds this run's audit, if it was kept"`
	AuditURL string `json:"audit_url,omitempty" doc:"A link to that audit: absolute, or relative to the report"`
}

// Usage is what a run loaded from one host.
type Usage struct {
	KB       float64 `json:"kb"`
	Requests float64 `json:"requests"`
}

// RunMetrics are a run's timings in milliseconds. What could not be measured is null.
type RunMetrics struct {
	LCP   *float64 `json:"lcp"`
	FCP   *float64 `json:"fcp"`
	SI    *float64 `json:"si"`
	TTI   *float64 `json:"tti"`
	TBT   *float64 `json:"tbt"`
	CLS   *float64 `json:"cls" doc:"Unitless"`
	TTFB  *float64 `json:"ttfb"`
	INP   *float64 `json:"inp" doc:"Only with steps that interact"`
	Score *float64 `json:"score" doc:"0 to 100"`

	MaxPotentialFID *float64 `json:"max_potential_fid,omitempty" doc:"The longest task after the first paint"`
}

// Stats describes one metric over the valid runs of a cell.
type Stats struct {
	N          int     `json:"n" doc:"Runs that gave a value"`
	Median     float64 `json:"median"`
	P75        float64 `json:"p75"`
	P95        float64 `json:"p95"`
	Min        float64 `json:"min"`
	Max        float64 `json:"max"`
	IQR        float64 `json:"iqr" doc:"The spread: p75 less p25"`
	CILow      float64 `json:"ci_low"`
	CIHigh     float64 `json:"ci_high"`
	Confidence float64 `json:"confidence" doc:"The chance that ci_low to ci_high holds the true median: 0.95 or more from 6 rounds on"`
}

// Verdict is a budget held against a cell's median.
type Verdict struct {
	Metric string   `json:"metric"`
	Limit  float64  `json:"limit"`
	Median *float64 `json:"median"`
	Met    bool     `json:"met"`
	Reason string   `json:"reason,omitempty" doc:"Why the median is null, or cannot be trusted to meet the limit"`
}
