package sweep

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"slowlane/farm"
	"slowlane/farm/sweep/results"
)

const (
	idPrefix = "sweep"
	// StateDryRun is the state in the answer to a dry run, which is not stored.
	StateDryRun = "dry_run"
	// lookEvery is how often a follower reads a sweep's tally, and so bounds the rate of its news.
	lookEvery = 500 * time.Millisecond
)

// Sweep is a sweep as its caller sees it. Its size does not depend on the number of runs.
type Sweep struct {
	ID       string        `json:"id,omitempty" doc:"Absent in a dry run"`
	Name     string        `json:"name,omitempty"`
	State    string        `json:"state" enum:"queued,running,done,cancelled,dry_run"`
	Progress farm.Progress `json:"progress" doc:"Runs recorded, of all"`
	Pages    int           `json:"pages"`
	Cells    int           `json:"cells"`
	Runs     int           `json:"runs" doc:"Runs planned"`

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

// Sweeper holds the use cases of sweeps.
type Sweeper struct{ *farm.Service }

// New returns the use cases of a farm's sweeps.
func New(s *farm.Service) Sweeper { return Sweeper{s} }

func (s Sweeper) record(ctx context.Context, id string) (*farm.SweepRecord, error) {
	r, err := s.Store.Sweep(ctx, id)
	if err == nil && !farm.CallerOf(ctx).Sees(r.Caller.Owner) {
		return nil, farm.ErrNoSweep(id)
	}
	return r, err
}

func (s Sweeper) view(ctx context.Context, r *farm.SweepRecord) Sweep {
	v := Sweep{
		ID: r.ID, Name: r.Name, State: r.State, Progress: farm.Progress{Done: r.Recorded, Total: r.Runs}, Pages: r.Pages, Cells: r.Cells, Runs: r.Runs,
		Running: r.Open, FailedRuns: r.Failed, ContendedRuns: r.Contended, RetriedContended: r.RetriedContended, RetriedLost: r.RetriedLost,
		CPUEngine: r.CPUEngine, NetworkEngine: r.NetworkEngine, EstimateS: r.EstimateS,
		CreatedAt: r.CreatedAt, StartedAt: r.StartedAt, EndedAt: r.EndedAt, Owner: r.Caller.Owner, Warnings: r.Warnings, Retention: s.Retention,
	}
	if r.ID != "" {
		v.ReportURL = s.BaseURL(ctx) + "/v1/sweeps/" + r.ID + "/report?format=html"
	}
	switch r.State {
	case farm.SweepQueued:
		v.ETAS, v.Progress.Message = &v.EstimateS, "waiting for a worker"
	case farm.SweepRunning:
		v.ETAS = new(secondsLeft(r, time.Now()))
		v.Progress.Message = fmt.Sprintf("about %s left", farm.Seconds(*v.ETAS))
	}
	return v
}

// secondsLeft goes by the pace so far. The estimate counts as the first few runs, which a pace needs.
func secondsLeft(r *farm.SweepRecord, now time.Time) float64 {
	const trust = 4
	// A run that is open has had about half of its time.
	done := float64(r.Recorded) + float64(min(r.Open, r.Recorded))/2
	pace := (max(0, now.Sub(r.StartedAt).Seconds()) + trust*r.EstimateS/float64(r.Runs)) / (done + trust)
	return math.Ceil(pace * (float64(r.Runs) - done))
}

// Get reads a sweep, waiting for its end as long as query says.
func (s Sweeper) Get(ctx context.Context, id string, query Query) (last Sweep, err error) {
	if !(query.WaitS >= 0 && query.WaitS <= farm.MaxWait.Seconds()) {
		return last, farm.Invalid("wait_s must be from 0 to %g, not %g", farm.MaxWait.Seconds(), query.WaitS).WithHint("To wait longer, ask again, or follow the sweep's events.")
	}
	deadline := time.Now().Add(farm.Seconds(query.WaitS))
	err = s.Follow(ctx, id, func(now Sweep) bool {
		if now.Progress.Done != last.Progress.Done || now.State != last.State {
			farm.ReportProgress(ctx, now.Progress)
		}
		last = now
		return time.Now().Before(deadline)
	})
	return last, err
}

// Follow shows a sweep to see at once and then twice a second, until it has ended, see returns false, or this
// server begins to stop.
func (s Sweeper) Follow(ctx context.Context, id string, see func(Sweep) bool) error {
	ended, stop := s.Store.Watch(id)
	defer stop()
	for {
		r, err := s.record(ctx, id)
		if err != nil || !see(s.view(ctx, r)) || r.Ended() || s.Accepting() != nil {
			return err
		}
		select {
		case <-ended:
		case <-time.After(lookEvery):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// List returns a page of the caller's sweeps.
func (s Sweeper) List(ctx context.Context, req farm.PageRequest) (SweepList, error) {
	limit, err := farm.PageSize(req.Limit)
	if err != nil {
		return SweepList{}, err
	}
	records, cursor, err := s.Store.Sweeps(ctx, farm.CallerOf(ctx).Owner, req.Cursor, limit)
	list := SweepList{Sweeps: make([]Sweep, len(records)), Cursor: cursor}
	for i, r := range records {
		list.Sweeps[i] = s.view(ctx, r)
	}
	return list, err
}

// Cancel stops a sweep, and keeps what it has recorded. Cancelling one that has ended changes nothing.
func (s Sweeper) Cancel(ctx context.Context, id string, req CancelRequest) (Sweep, error) {
	if _, err := s.record(ctx, id); err != nil {
		return Sweep{}, err
	}
	if err := s.Store.CancelSweep(ctx, id); err != nil {
		return Sweep{}, err
	}
	v, err := s.Get(ctx, id, Query{})
	if err != nil || !req.Purge {
		return v, err
	}
	if err := s.Store.EachTurn(ctx, id, func(t farm.StoredTurn) error {
		s.discard(ctx, t.Audit)
		return nil
	}); err != nil {
		return Sweep{}, err
	}
	return v, s.Store.DeleteSweep(ctx, id)
}

// Results returns the runs that a sweep has recorded so far, with their statistics and verdicts.
func (s Sweeper) Results(ctx context.Context, id string) (*results.Results, error) {
	r, err := s.record(ctx, id)
	if err != nil {
		return nil, err
	}
	content, err := s.Store.SweepContent(ctx, id)
	if err != nil {
		return nil, err
	}
	g, err := gridOf(content)
	if err != nil {
		return nil, err
	}
	out := &results.Results{
		ID: id, Name: r.Name, State: r.State, StartedAt: cmp.Or(r.StartedAt, r.CreatedAt), FinishedAt: r.EndedAt, Budgets: g.Budgets,
		Warnings: slices.DeleteFunc(slices.Clone(r.Warnings), results.Foretells),
		Setup:    results.Setup{Slowlane: g.Slowlane, Rules: g.Rules, Engine: farm.EngineNative, CPUEngine: r.CPUEngine, NetworkEngine: r.NetworkEngine, Cache: g.Cache},
		Cells:    make([]results.Cell, g.cells()),
	}
	for i, key := range g.keys() {
		out.Cells[i] = results.Cell{CellKey: key, Planned: g.Rounds * key.Users}
	}
	if err := s.Store.EachTurn(ctx, id, func(t farm.StoredTurn) error {
		runs, err := runsOf(t)
		if i := results.MedianRun(runs); t.Audit != "" && i >= 0 {
			runs[i].AuditID, runs[i].AuditURL = t.Audit, s.ArtifactURL(ctx, t.Audit)
		}
		cell := &out.Cells[g.cell(g.spotOf(t.SweepTurn))]
		cell.Runs = append(cell.Runs, runs...)
		return err
	}); err != nil {
		return nil, err
	}
	out.Summarize()
	return out, nil
}

// Compare holds a sweep against an earlier one.
func (s Sweeper) Compare(ctx context.Context, base, id string, options results.CompareOptions) (*results.Comparison, error) {
	after, err := s.Results(ctx, id)
	if err != nil {
		return nil, err
	}
	if base == "" {
		return nil, farm.Invalid("base is missing").WithHint("Give the id of the earlier sweep.")
	}
	before, err := s.Results(ctx, base)
	if err != nil {
		return nil, err
	}
	return results.Compare(before, after, options)
}

func runsOf(t farm.StoredTurn) (runs []results.Run, err error) {
	if err := json.Unmarshal(t.Runs, &runs); err != nil {
		return nil, fmt.Errorf("a stored run is damaged: %w", err)
	}
	return runs, nil
}
