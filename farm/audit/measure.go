package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"slices"
	"time"

	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/job"
	"slowlane/farm/progress"
	"slowlane/farm/session"
	"slowlane/internal/wait"
)

const (
	// runIdle ends the lease of a run whose worker has died, and frees its share for the next try.
	runIdle = 15 * time.Second
	// runTries is how many leases one run may lose.
	runTries = 3
)

// Work is the job.Func of audits. Running it again starts from the first run.
func (s *Auditor) Work(ctx context.Context, j *job.Record) (any, error) {
	var req farm.StartAuditRequest
	if err := json.Unmarshal(j.Request, &req); err != nil {
		return nil, err
	}
	return s.measure(ctx, req)
}

// measure takes the runs of a checked request, one after the other. Only the median run's files are kept.
func (s *Auditor) measure(ctx context.Context, req farm.StartAuditRequest) (*farm.AuditResult, error) {
	var runs []*farm.AuditRun
	var kept *farm.AuditRun
	defer func() {
		s.discard(ctx, slices.DeleteFunc(runs, func(run *farm.AuditRun) bool { return run == kept }))
	}()
	var results []farm.AuditResult
	var standings []farm.Standing
	total := *req.Runs
	for done := range total {
		run, err := s.run(progress.With(ctx, func(p farm.Progress) {
			progress.Report(ctx, farm.Progress{Done: done, Total: total, Message: p.Message})
		}), req)
		if err != nil && done > 0 {
			err = farm.At(err, "run %d of %d", done+1, total)
		}
		if err != nil {
			return nil, err
		}
		runs, results, standings = append(runs, run), append(results, run.AuditResult), append(standings, run.Report.Standing())
		req.URL = cmp.Or(req.URL, run.TabURL) // a session may move on meanwhile
	}
	progress.Report(ctx, farm.Progress{Done: total, Total: total, Message: "writing the report"})
	kept = runs[farm.MedianRun(standings)]
	kept.Summarize(results)
	if err := s.storeHTML(ctx, kept, req.SessionID); err != nil {
		s.lostFiles(kept, "The HTML report", err)
	}
	return &kept.AuditResult, nil
}

// run measures one load, in the request's session or else on a lease of its own.
func (s *Auditor) run(ctx context.Context, req farm.StartAuditRequest) (*farm.AuditRun, error) {
	if req.SessionID != "" {
		r, err := s.Sessions.Ready(ctx, req.SessionID)
		if err != nil {
			return nil, err
		}
		return s.runOn(ctx, r, req)
	}
	progress.Report(ctx, farm.Progress{Message: "starting a browser"})
	return s.runAlone(ctx, req, func(lease *session.Record) (*farm.AuditRun, error) { return s.runOn(ctx, lease, req) })
}

// runAlone calls measure on a lease of its own, and on another if that is lost.
func (s *Auditor) runAlone(ctx context.Context, req farm.StartAuditRequest, measure func(*session.Record) (*farm.AuditRun, error)) (*farm.AuditRun, error) {
	for try := 1; ; try++ {
		loads, err := s.Runner.Run(ctx, browserFor(req), measure)
		if err != nil {
			loads = []Load{{Err: err}}
		}
		if try == runTries || !farm.HasCode(loads[0].Err, farm.CodeSessionEnded, farm.CodeLeaseUnreachable) {
			return loads[0].Run, loads[0].Err
		}
	}
}

func runRequest(req farm.StartAuditRequest) agent.RunRequest {
	return agent.RunRequest{
		URL: req.URL, TabID: req.TabID, Engine: req.Engine, Cache: req.Cache, Site: req.Site(), Expect: req.Expect, Steps: req.Steps,
		TimeoutS: int(math.Ceil(*req.TimeoutS)), Filmstrip: req.Filmstrip, Video: req.Video, OwnLease: req.SessionID == "",
	}
}

func browserFor(req farm.StartAuditRequest) Browsers {
	return Browsers{
		Count: 1, Conditions: req.Conditions, StateID: req.StateID, TunnelID: req.TunnelID, RecordingID: req.RecordingID,
		Timeout: farm.Seconds(*req.TimeoutS), Idle: runIdle, HasSteps: len(req.Steps) > 0,
	}
}

func (s *Auditor) runOn(ctx context.Context, r *session.Record, req farm.StartAuditRequest) (*farm.AuditRun, error) {
	progress.Report(ctx, farm.Progress{Message: "loading the page"})
	if err := s.Sessions.SupplyMaps(ctx, r, req.SourceMaps); err != nil {
		return nil, err
	}
	asked := runRequest(req)
	asked.Artifacts = s.Files.Enabled()
	run, err := Measure(ctx, s.Runner, r, agent.Audit, asked)
	if err != nil {
		return nil, err
	}
	if err := s.Sessions.CollectFiles(ctx, r); err != nil {
		run.Report.Artifacts = nil
		s.lostFiles(run, "The trace and the HAR", err)
	}
	return run, nil
}

func (s *Auditor) storeHTML(ctx context.Context, run *farm.AuditRun, sessionID string) error {
	if !s.Files.Enabled() {
		return nil
	}
	page, err := s.Runner.StoreReport(ctx, run, sessionID)
	if err != nil {
		return err
	}
	run.Report.Artifacts = slices.Insert(run.Report.Artifacts, 0, farm.AuditArtifact{Kind: page.Kind, ID: page.ID, SizeBytes: page.Bytes})
	return nil
}

// lostFiles keeps a measurement whose files could not be kept.
func (s *Auditor) lostFiles(run *farm.AuditRun, what string, err error) {
	s.Logger.Warn("an audit's files were not stored", "error", err)
	run.Report.Warnings = append(run.Report.Warnings, what+" could not be stored; the farm's log says why.")
}

// discard deletes the files of runs that no report refers to.
func (s *Auditor) discard(ctx context.Context, runs []*farm.AuditRun) {
	ctx, cancel := wait.CleanupContext(ctx)
	defer cancel()
	for _, run := range runs {
		for _, file := range run.Report.Artifacts {
			s.Files.Discard(ctx, file.ID)
		}
	}
}
