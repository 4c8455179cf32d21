package sweep

import (
	"time"

	"slowlane/farm"
)

// StateDryRun is the state in the answer to a dry run, which is not stored.
const StateDryRun = "dry_run"

// The values of Sweep.Verdict.
const (
	Passed   = "passed"
	Failed   = "failed"
	Doubtful = "doubtful"
)

// Sweep is a sweep as its caller sees it. Its size does not depend on the number of runs.
type Sweep struct {
	ID       string        `json:"id,omitempty" doc:"Absent in a dry run"`
	Name     string        `json:"name,omitempty"`
	State    string        `json:"state" enum:"queued,running,done,cancelled,dry_run"`
	Progress farm.Progress `json:"progress" doc:"Runs recorded, of all; with variants, those that were not needed count as done"`
	Pages    int           `json:"pages"`
	Cells    int           `json:"cells"`
	Variants int           `json:"variants,omitempty"`
	Runs     int           `json:"runs" doc:"Runs planned; with variants, the most that it may take"`

	Running          int `json:"running" doc:"Runs that have, or wait for, a browser"`
	FailedRuns       int `json:"failed_runs"`
	ContendedRuns    int `json:"contended_runs" doc:"Runs that stayed contended after their retries"`
	RetriedContended int `json:"retried_contended" doc:"Tries that were dropped because their CPU was contended"`
	RetriedLost      int `json:"retried_lost" doc:"Tries that were lost with their worker or browser"`

	CPUEngine     string    `json:"cpu_engine"`
	NetworkEngine string    `json:"network_engine"`
	EstimateS     float64   `json:"estimate_s" doc:"A rough time for the whole sweep, from before it began"`
	ETAS          *float64  `json:"eta_s,omitempty" doc:"Seconds left, until it has ended"`
	CreatedAt     time.Time `json:"created_at"`
	StartedAt     time.Time `json:"started_at,omitzero" required:"false"`
	EndedAt       time.Time `json:"ended_at,omitzero" required:"false"`
	ReportURL     string    `json:"report_url,omitempty" doc:"Its report so far, as a web page"`
	MonitorID     string    `json:"monitor_id,omitempty" doc:"The monitor that started it"`
	Verdict       string    `json:"verdict,omitempty" enum:"passed,failed,doubtful" doc:"In a list, once it is done; doubtful has passed with numbers that carry a mark"`
	Owner         string    `json:"owner,omitempty" doc:"Whose token started it; absent for the admin"`
	Retention     string    `json:"retention,omitempty" doc:"How long it lasts, on a farm that keeps its records in memory"`
	Warnings      []string  `json:"warnings,omitempty"`
}

// Ended reports whether no more runs will be recorded.
func (s Sweep) Ended() bool { return s.State != farm.SweepQueued && s.State != farm.SweepRunning }

// SweepList is a page of sweeps, newest first.
type SweepList struct { //nolint:revive // its name in OpenAPI
	Sweeps []Sweep `json:"sweeps"`
	Cursor string  `json:"cursor,omitempty" doc:"Present when there are more"`
}

// Query says how to read a sweep.
type Query struct {
	WaitS float64 `json:"wait_s,omitempty" doc:"Seconds to wait for the sweep to end, from 0 to 300; 0 by default"`
}

// CancelRequest says what becomes of a cancelled sweep.
type CancelRequest struct {
	Purge bool `json:"purge,omitempty" doc:"Also forget the sweep, its runs and its audits"`
}
