package farm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"slowlane/farm/artifact"
)

// AgentAudit is the lease agent's call for one run. It takes a RunRequest and answers with an AuditRun.
const AgentAudit = "/audit"

const (
	// runIdle ends the lease of a run whose worker has died, and frees its share for the next try.
	runIdle = 15 * time.Second
	// runSlack is what a run may take beyond its loads.
	runSlack = 5 * time.Minute
	// runTries is how many leases one run may lose.
	runTries = 3
)

// Work is the JobFunc of audits. Running it again starts from the first run.
func (s Auditor) Work(ctx context.Context, j *Job) (any, error) {
	var req StartAuditRequest
	if err := json.Unmarshal(j.Request, &req); err != nil {
		return nil, err
	}
	return s.measure(ctx, req)
}

// measure takes the runs of a checked request, one after the other. Only the median run's files are kept.
func (s Auditor) measure(ctx context.Context, req StartAuditRequest) (*AuditResult, error) {
	var runs []*AuditRun
	var kept *AuditRun
	defer func() {
		s.discard(ctx, slices.DeleteFunc(runs, func(run *AuditRun) bool { return run == kept }))
	}()
	var results []AuditResult
	var standings []Standing
	total := *req.Runs
	for done := range total {
		run, err := s.run(WithProgress(ctx, func(p Progress) {
			ReportProgress(ctx, Progress{done, total, p.Message})
		}), req)
		if err != nil && done > 0 {
			failure := *AsError(err)
			failure.Message = fmt.Sprintf("run %d of %d: %s", done+1, total, failure.Message)
			err = &failure
		}
		if err != nil {
			return nil, err
		}
		runs, results, standings = append(runs, run), append(results, run.AuditResult), append(standings, run.Report.Standing())
		req.URL = cmp.Or(req.URL, run.TabURL) // a session may move on meanwhile
	}
	ReportProgress(ctx, Progress{total, total, "writing the report"})
	kept = runs[MedianRun(standings)]
	kept.Summarize(results)
	if err := s.storeHTML(ctx, kept, req.SessionID); err != nil {
		s.lostFiles(kept, "The HTML report", err)
	}
	return &kept.AuditResult, nil
}

// run measures one load, in the request's session or else on a lease of its own.
func (s Auditor) run(ctx context.Context, req StartAuditRequest) (run *AuditRun, err error) {
	if req.SessionID != "" {
		r, err := s.Ready(ctx, req.SessionID)
		if err != nil {
			return nil, err
		}
		return s.runOn(ctx, r, req)
	}
	for range runTries {
		if run, err = s.runAlone(ctx, req); !HasCode(err, "session_ended") && !HasCode(err, "lease_unreachable") {
			break
		}
	}
	return run, err
}

func (s Auditor) runAlone(ctx context.Context, req StartAuditRequest) (*AuditRun, error) {
	ReportProgress(ctx, Progress{Message: "starting a browser"})
	r, err := s.LeaseRun(ctx, s.leaseFor(req), 0)
	if err != nil {
		return nil, err
	}
	defer func() { _, _ = s.End(ctx, r.ID, EndReleased) }() // it goes idle if this fails
	run, err := s.runOn(ctx, r, req)
	if err == nil {
		r.WarnOfLogin(run)
	}
	return run, r.ExplainLogin(err)
}

// leaseFor asks for the lease of one run.
func (s Auditor) leaseFor(req StartAuditRequest) OpenRequest {
	life := min(2*Seconds(*req.TimeoutS)+runSlack, s.MaxTTL)
	return OpenRequest{Conditions: req.Conditions, StateID: req.StateID, ReserveCPU: true, TTLS: new(life.Seconds()), IdleS: new(runIdle.Seconds())}
}

func (s Auditor) runOn(ctx context.Context, r *Record, req StartAuditRequest) (*AuditRun, error) {
	ReportProgress(ctx, Progress{Message: "loading the page"})
	var run AuditRun
	if err := r.Agent.Call(ctx, AgentAudit, RunRequest{
		URL: req.URL, TabID: req.TabID, Engine: req.Engine, Cache: req.Cache, Headers: req.Headers, HeaderHosts: req.HeaderHosts, Expect: req.Expect,
		TimeoutS: int(math.Ceil(*req.TimeoutS)), Artifacts: s.Artifacts != nil, Filmstrip: req.Filmstrip, OwnLease: req.SessionID == "",
	}, &run); err != nil {
		return nil, s.Explain(ctx, r, err)
	}
	s.CountRun(ctx, run.Metadata.Fidelity)
	if err := s.CollectFiles(ctx, r); err != nil {
		run.Report.Artifacts = nil
		s.lostFiles(&run, "The trace and the HAR", err)
	}
	return &run, nil
}

func (s Auditor) storeHTML(ctx context.Context, run *AuditRun, sessionID string) error {
	if s.Artifacts == nil {
		return nil
	}
	var page bytes.Buffer
	if err := s.HTML(&page, run); err != nil {
		return err
	}
	meta, err := s.Artifacts.Put(ctx, artifact.Meta{Kind: "html", Name: "report.html", ContentType: "text/html; charset=utf-8", SessionID: sessionID}, &page)
	if err == nil {
		run.Report.Artifacts = append([]AuditArtifact{{Kind: meta.Kind, ID: meta.ID, SizeBytes: meta.Size}}, run.Report.Artifacts...)
	}
	return err
}

// lostFiles keeps a measurement whose files could not be kept.
func (s Auditor) lostFiles(run *AuditRun, what string, err error) {
	s.Logger.Warn("an audit's files were not stored", "error", err)
	run.Report.Warnings = append(run.Report.Warnings, what+" could not be stored; the farm's log says why.")
}

// discard deletes the files of runs that no report refers to.
func (s Auditor) discard(ctx context.Context, runs []*AuditRun) {
	ctx, cancel := lastly(ctx)
	defer cancel()
	for _, run := range runs {
		for _, file := range run.Report.Artifacts {
			_ = s.Artifacts.Delete(ctx, file.ID) // at worst it expires
		}
	}
}
