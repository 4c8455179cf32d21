// Package runner holds the use cases of sweeps, and runs them on all of a farm's workers.
//
//	sweep.Plan ──Sweeper.Start──> grid in the store ──Worker──> runs ──Sweeper.Results
package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/audit"
	"slowlane/farm/files"
	"slowlane/farm/logins"
	"slowlane/farm/paging"
	"slowlane/farm/progress"
	"slowlane/farm/readiness"
	"slowlane/farm/seal"
	"slowlane/farm/session"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
)

const (
	idPrefix = "sweep"
	// lookEvery is how often a follower reads a sweep's tally, and so bounds the rate of its news.
	lookEvery = 500 * time.Millisecond
	// judgeWithin is how long a list spends on the verdicts that nobody has asked for before.
	judgeWithin = 2 * time.Second
)

// Sweeper starts, follows and cancels sweeps.
type Sweeper struct {
	Store     Store
	Runner    *audit.Runner
	Sessions  *session.Manager
	Files     *files.Manager
	Logins    *logins.Vault
	Readiness *readiness.Probe
	// SealKeys seal a plan's secrets.
	SealKeys seal.Keys
	Address  access.Address
	// Egress binds the fetching of sitemaps.
	Egress access.Egress
	// RetentionNote is empty, or says how soon sweeps are lost on a farm that keeps its records in memory.
	RetentionNote string
	Logger        *slog.Logger
}

func (s *Sweeper) record(ctx context.Context, id string) (*Record, error) {
	r, err := s.Store.Sweep(ctx, id)
	if err == nil && !access.CallerOf(ctx).Sees(r.Caller.Owner) {
		return nil, ErrNotFound(id)
	}
	return r, err
}

func (s *Sweeper) view(ctx context.Context, r *Record) sweep.Sweep {
	sides := max(1, r.Variants)
	v := sweep.Sweep{
		ID: r.ID, Name: r.Name, State: r.State, Progress: farm.Progress{Done: r.Recorded * sides, Total: r.Runs * sides},
		Pages: r.Pages, Cells: r.Cells, Runs: r.Runs * sides, Variants: r.Variants,
		Running: r.Open, FailedRuns: r.Failed, ContendedRuns: r.Contended, RetriedContended: r.RetriedContended, RetriedLost: r.RetriedLost,
		CPUEngine: r.CPUEngine, NetworkEngine: r.NetworkEngine, EstimateS: r.EstimateS,
		CreatedAt: r.CreatedAt, StartedAt: r.StartedAt, EndedAt: r.EndedAt, MonitorID: r.MonitorID, Owner: r.Caller.Owner, Warnings: r.Warnings, Retention: s.RetentionNote,
	}
	if r.ID != "" {
		v.ReportURL = s.Address.BaseURL(ctx) + "/v1/sweeps/" + r.ID + "/report?format=html"
	}
	switch r.State {
	case farm.SweepQueued:
		v.ETAS, v.Progress.Message = &v.EstimateS, "waiting for a worker"
	case farm.SweepRunning:
		v.ETAS = new(secondsLeft(r, time.Now()))
		v.Progress.Message = fmt.Sprintf("about %s left", farm.Seconds(*v.ETAS))
		if r.Variants > 0 {
			v.Progress.Message = fmt.Sprintf("until it knows, and for at most about %s", farm.Seconds(*v.ETAS))
		}
	}
	return v
}

// secondsLeft goes by the pace so far. The estimate counts as the first few runs, which a pace needs.
func secondsLeft(r *Record, now time.Time) float64 {
	const trust = 4
	// A run that is open has had about half of its time.
	done := float64(r.Recorded) + float64(min(r.Open, r.Recorded))/2
	pace := (max(0, now.Sub(r.StartedAt).Seconds()) + trust*r.EstimateS/float64(r.Runs)) / (done + trust)
	return math.Ceil(pace * (float64(r.Runs) - done))
}

// Get reads a sweep, waiting for its end as long as query says.
func (s *Sweeper) Get(ctx context.Context, id string, query sweep.Query) (last sweep.Sweep, err error) {
	if !(query.WaitS >= 0 && query.WaitS <= farm.MaxWait.Seconds()) {
		return last, farm.Invalid("wait_s must be from 0 to %g, not %g", farm.MaxWait.Seconds(), query.WaitS).WithHint("To wait longer, ask again, or follow the sweep's events.")
	}
	deadline := time.Now().Add(farm.Seconds(query.WaitS))
	err = s.Follow(ctx, id, func(now sweep.Sweep) bool {
		if now.Progress.Done != last.Progress.Done || now.State != last.State {
			progress.Report(ctx, now.Progress)
		}
		last = now
		return time.Now().Before(deadline)
	})
	return last, err
}

// Follow shows a sweep to see at once and then twice a second, until it has ended, see returns false, or this
// server begins to stop.
func (s *Sweeper) Follow(ctx context.Context, id string, see func(sweep.Sweep) bool) error {
	ended, stop := s.Store.Watch(id)
	defer stop()
	for {
		r, err := s.record(ctx, id)
		if err != nil || !see(s.view(ctx, r)) || r.Ended() || s.Readiness.Accepting() != nil {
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
func (s *Sweeper) List(ctx context.Context, req farm.PageRequest) (sweep.SweepList, error) {
	limit, err := paging.Size(req.Limit)
	if err != nil {
		return sweep.SweepList{}, err
	}
	records, cursor, err := s.Store.Sweeps(ctx, access.CallerOf(ctx).Owner, req.Cursor, limit)
	list := sweep.SweepList{Sweeps: make([]sweep.Sweep, len(records)), Cursor: cursor}
	judgeUntil := time.Now().Add(judgeWithin)
	for i, r := range records {
		if r.State == farm.SweepDone && r.Verdict == "" && time.Now().Before(judgeUntil) {
			r.Verdict = s.judge(ctx, r.ID)
		}
		list.Sweeps[i] = s.view(ctx, r)
		list.Sweeps[i].Verdict = r.Verdict
	}
	return list, err
}

// judge works out the verdict of a sweep that is done, and keeps it. It is "" if that fails, and the next list tries again.
func (s *Sweeper) judge(ctx context.Context, id string) string {
	r, err := s.Results(ctx, id)
	if err != nil {
		return ""
	}
	verdict := sweep.Passed
	if !r.Summary.Passed {
		verdict = sweep.Failed
	} else if r.HasMarks() {
		verdict = sweep.Doubtful
	}
	_ = s.Store.NoteVerdict(ctx, id, verdict)
	return verdict
}

// Cancel stops a sweep, and keeps what it has recorded. Cancelling one that has ended changes nothing.
func (s *Sweeper) Cancel(ctx context.Context, id string, req sweep.CancelRequest) (sweep.Sweep, error) {
	if _, err := s.record(ctx, id); err != nil {
		return sweep.Sweep{}, err
	}
	if err := s.Store.CancelSweep(ctx, id); err != nil {
		return sweep.Sweep{}, err
	}
	v, err := s.Get(ctx, id, sweep.Query{})
	if err != nil || !req.Purge {
		return v, err
	}
	if err := s.Store.EachTurn(ctx, id, func(t StoredTurn) error {
		runs, _ := runsOf(t) // The files of a damaged one expire.
		s.discardFiles(ctx, t.Audit, runs)
		return nil
	}); err != nil {
		return sweep.Sweep{}, err
	}
	return v, s.Store.DeleteSweep(ctx, id)
}

// Results returns the runs that a sweep has recorded so far, with their statistics and verdicts.
func (s *Sweeper) Results(ctx context.Context, id string) (*results.Results, error) {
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
		Setup:    results.Setup{Slowlane: g.Slowlane, Rules: g.MeasuringRules, Engine: farm.EngineNative, CPUEngine: r.CPUEngine, NetworkEngine: r.NetworkEngine, Cache: g.Cache},
		Cells:    make([]results.Cell, g.cells()), Variants: g.Sides, Compare: g.Compare,
	}
	for i, key := range g.keys() {
		out.Cells[i] = results.Cell{CellKey: key, Planned: g.Rounds * key.Users}
	}
	if err := s.Store.EachTurn(ctx, id, func(t StoredTurn) error {
		runs, err := runsOf(t)
		if i := results.MedianRun(plainRuns(runs)); t.Audit != "" && i >= 0 {
			runs[i].AuditID = t.Audit
		}
		for _, run := range runs {
			if run.AuditID != "" {
				run.AuditURL = s.Address.ArtifactURL(ctx, run.AuditID)
			}
			cell := &out.Cells[g.cell(g.spotOf(t.Turn))+run.Variant]
			cell.Runs = append(cell.Runs, run.Run)
		}
		return err
	}); err != nil {
		return nil, err
	}
	for i := range out.Cells {
		if len(g.Sides) > 0 && r.State == farm.SweepDone { // It has taken as many as it needed.
			out.Cells[i].Planned = 0
		}
	}
	out.Summarize()
	out.Warnings = append(out.Warnings, farm.IdleRules(out.Rules)...)
	for _, v := range g.Sides {
		for _, idle := range farm.IdleRules(out.RuleHits(v.Name)) {
			out.Warnings = append(out.Warnings, "In "+v.Name+": "+idle)
		}
	}
	if len(g.Sides) > 0 {
		out.Summarize() // Its comparison repeats the warnings.
	}
	return out, nil
}

// Compare holds a sweep against an earlier one, or without one its variants against its first.
func (s *Sweeper) Compare(ctx context.Context, base, id string, options results.CompareOptions) (*results.Comparison, error) {
	after, err := s.Results(ctx, id)
	if err != nil {
		return nil, err
	}
	if base == "" {
		return results.CompareVariants(after, options.Or(after.Compare))
	}
	before, err := s.Results(ctx, base)
	if err != nil {
		return nil, err
	}
	return results.Compare(before, after, options)
}

func (s *Sweeper) discardFiles(ctx context.Context, audit string, runs []sidedRun) {
	s.Files.Discard(ctx, audit)
	for _, run := range runs {
		s.Files.Discard(ctx, run.AuditID)
	}
}

func plainRuns(sided []sidedRun) []results.Run {
	runs := make([]results.Run, len(sided))
	for i := range sided {
		runs[i] = sided[i].Run
	}
	return runs
}

func runsOf(t StoredTurn) (runs []sidedRun, err error) {
	if err := json.Unmarshal(t.Runs, &runs); err != nil {
		return nil, fmt.Errorf("a stored run is damaged: %w", err)
	}
	return runs, nil
}

// EndBegunBy cancels the sweeps that a revoked token began, and counts them.
func (s *Sweeper) EndBegunBy(ctx context.Context, t farm.Token) (count int, err error) {
	for cursor, more := "", true; more; more = cursor != "" {
		var sweeps []*Record
		if sweeps, cursor, err = s.Store.Sweeps(ctx, t.Owner, cursor, paging.MaxSize); err != nil {
			return count, err
		}
		for _, r := range sweeps {
			if r.Caller.TokenID != t.ID || r.Ended() {
				continue
			}
			if err := s.Store.CancelSweep(ctx, r.ID); err != nil {
				return count, err
			}
			count++
		}
	}
	return count, nil
}
