// Package audit holds the use cases of audits, and the Runner that sweeps measure with too. What happens
// in the browser is in package browser/audit.
package audit

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/files"
	"slowlane/farm/job"
	"slowlane/farm/session"
	"slowlane/internal/redact"
)

// JobKind is the kind of an audit's job, and what its id starts with.
const JobKind = "audit"

// holdsSecrets is also true of outages and source maps: a release that would ignore them reads no sealed job.
func holdsSecrets(r farm.StartAuditRequest) bool {
	return !r.Site().IsEmpty() || len(r.Steps)+len(r.SourceMaps) > 0 || r.Outages != nil || redact.Text(r.URL) != r.URL || r.Expect != nil && redact.Text(r.Expect.URL) != r.Expect.URL
}

// Auditor starts, runs and lists audits.
type Auditor struct {
	Runner   *Runner
	Sessions *session.Manager
	Jobs     *job.Manager
	Files    *files.Manager
	Index    Index
	// RetentionNote is empty, or says how soon audits are lost on a farm that keeps its records in memory.
	RetentionNote string
	Logger        *slog.Logger
}

// Start begins an audit and waits for it as long as req says. If it fails in that time, its failure is
// the error. With a key, asking again returns the same audit.
//
// The audit of a URL is a durable job. That of a session runs here: it must not queue while its session
// holds a share.
func (s *Auditor) Start(ctx context.Context, req farm.StartAuditRequest, key string) (farm.Audit, error) {
	if err := s.check(ctx, &req); err != nil {
		return farm.Audit{}, err
	}
	wait := farm.Seconds(*req.WaitS)
	req.WaitS = nil // a retry may wait differently
	var j *job.Record
	var err error
	if req.SessionID == "" {
		j, err = s.Jobs.Submit(ctx, JobKind, key, req, holdsSecrets(req))
	} else {
		id := farm.KeyedID(JobKind, cmp.Or(access.OwnKey(ctx, key), farm.NewID("key")))
		j, err = s.Jobs.StartHere(ctx, id, JobKind, req, func(ctx context.Context) (any, error) { return s.measure(ctx, req) })
	}
	if err != nil {
		return farm.Audit{}, err
	}
	s.Enlist(ctx, j, req)
	a, err := s.await(ctx, j.ID, wait)
	s.Jobs.CancelWithCall(ctx, j.ID)
	if err == nil && a.Failure != nil {
		err = a.Failure
	}
	return a, err
}

// Get reads an audit, waiting for it as long as query says.
func (s *Auditor) Get(ctx context.Context, id string, query farm.AuditQuery) (farm.Audit, error) {
	if err := farm.CheckSeconds("wait_s", &query.WaitS, 0, 0, farm.MaxWait, "To wait longer, ask again."); err != nil {
		return farm.Audit{}, err
	}
	return s.await(ctx, id, farm.Seconds(*query.WaitS))
}

// Cancel stops an audit, which then has failed with the code cancelled. One that has finished stays as it is.
func (s *Auditor) Cancel(ctx context.Context, id string) (farm.Audit, error) {
	if a, err := s.await(ctx, id, 0); err != nil || a.Finished() {
		return a, err
	}
	j, err := s.Jobs.Cancel(ctx, id)
	if err == nil && j.Failure == nil { // it has just finished
		return s.await(ctx, id, 0)
	} else if err != nil {
		return farm.Audit{}, err
	}
	return s.View(ctx, j), nil
}

func (s *Auditor) await(ctx context.Context, id string, patience time.Duration) (farm.Audit, error) {
	missing := farm.Errorf(http.StatusNotFound, farm.CodeAuditNotFound, "there is no audit %.80q", id).
		WithHint("The audit of a URL is kept for %g days, and that of a session for %g minutes.", job.Retention.Hours()/24, job.CallRetention.Minutes())
	if !strings.HasPrefix(id, JobKind+"_") {
		return farm.Audit{}, missing
	}
	j, err := s.Jobs.Await(ctx, id, patience)
	if farm.HasCode(err, farm.CodeJobNotFound) {
		err = missing
	}
	if err != nil {
		return farm.Audit{}, err
	}
	return s.View(ctx, j), nil
}

// View turns an audit's job into what its caller sees: its progress, its failure or its report.
func (s *Auditor) View(ctx context.Context, j *job.Record) farm.Audit {
	a := farm.Audit{ID: j.ID, State: j.State, Progress: j.News(), Retention: s.RetentionNote}
	if !j.Finished() {
		return a
	}
	var result farm.AuditResult
	if err := j.Outcome(&result); err != nil {
		a.State, a.Failure = farm.JobFailed, farm.AsError(err)
		return a
	}
	for i, file := range result.Report.Artifacts {
		result.Report.Artifacts[i].URL = s.Files.Address.ArtifactURL(ctx, file.ID)
	}
	a.Metadata, a.Report = &result.Metadata, &result.Report
	return a
}

// check refuses what no browser could do, and fills in req's defaults.
func (s *Auditor) check(ctx context.Context, req *farm.StartAuditRequest) error {
	req.Runs, req.Engine, req.Cache = cmp.Or(req.Runs, new(1)), cmp.Or(req.Engine, farm.EngineNative), cmp.Or(req.Cache, farm.CacheCold)
	switch {
	case req.URL == "" && req.SessionID == "":
		return farm.Invalid("an audit needs url or session_id").WithHint("url is loaded in a fresh browser; session_id audits that session's current page.")
	case *req.Runs < 1 || *req.Runs > farm.MaxAuditRuns:
		return farm.Invalid("runs must be from 1 to %d, not %d", farm.MaxAuditRuns, *req.Runs).WithHint("5 runs give a steady median.")
	case req.Engine != farm.EngineNative && req.Engine != farm.EngineLighthouse:
		return farm.Invalid("unknown engine %.80q", req.Engine).WithHint("Use native or lighthouse.")
	case req.Cache != farm.CacheCold && req.Cache != farm.CacheWarm:
		return farm.Invalid("unknown cache %.80q", req.Cache).WithHint("Use cold or warm.")
	}
	err := cmp.Or(
		farm.CheckSeconds("timeout_s", &req.TimeoutS, farm.DefaultAuditTimeout, time.Second, farm.MaxAuditTimeout, "Give it in seconds."),
		farm.CheckSeconds("wait_s", &req.WaitS, farm.DefaultAuditWait, 0, farm.MaxWait, "To wait longer, poll the audit."),
		s.Sessions.CheckSite(ctx, req.Site()), req.Expect.Check(),
		farm.CheckJourney(req.Steps), access.CallerOf(ctx).CheckSteps(req.Steps), s.Files.CheckSourceMaps(ctx, req.SourceMaps))
	if err == nil && req.URL != "" {
		err = cmp.Or(farm.CheckPageURL(req.URL), s.Sessions.Recordings.Check(ctx, req.RecordingID, req.URL))
	}
	switch {
	case err != nil:
		return err
	case req.SessionID != "" && (!req.IsZero() || req.StateID != ""):
		return farm.Invalid("a session is audited with its own conditions and login, so session_id cannot go with conditions or state_id").
			WithHint("Change the session's conditions first, or give url without session_id.")
	case req.SessionID != "":
		return s.checkSession(ctx, *req)
	case req.TabID != 0:
		return farm.Invalid("tab_id needs session_id").WithHint("Leave it out to audit url in a fresh browser.")
	}
	defaults := farm.DefaultAuditConditions()
	*defaults.CPURate = min(*defaults.CPURate, s.Sessions.MaxCPURate)
	asked := req.Conditions
	req.Conditions = defaults.With(asked)
	err = s.Sessions.Check(ctx, s.Runner.openRequest(browserFor(*req)))
	if farm.HasCode(err, farm.CodeEmulationDisabled) && access.CallerOf(ctx).CheckConditions(asked) == nil {
		refusal := *farm.ErrEmulationDisabled
		refusal.Message += ", as an audit does by default"
		return &refusal
	}
	return err
}

// checkSession refuses an audit that its session cannot take.
func (s *Auditor) checkSession(ctx context.Context, req farm.StartAuditRequest) error {
	r, err := s.Sessions.Ready(ctx, req.SessionID)
	switch {
	case err != nil:
		return err
	case req.TunnelID != "" && req.TunnelID != r.Request.TunnelID:
		return farm.Invalid("a session is audited through its own tunnel").WithHint("Open the session with the tunnel, or give url without session_id.")
	case req.RecordingID != "" && req.RecordingID != r.Request.RecordingID:
		return farm.Invalid("a session is audited on its own recording").WithHint("Open the session with recording_id, or give url without session_id.")
	case !(farm.Site{SiteOptions: req.SiteOptions}).IsEmpty() || len(req.Steps) > 0:
		return r.Agent.CheckTakesSites()
	}
	return nil
}

// EndBegunBy fails the unfinished audits that a revoked token began, and counts them.
func (s *Auditor) EndBegunBy(ctx context.Context, t farm.Token) (count int, err error) {
	entries, err := s.Index.IndexedJobs(ctx, JobKind, t.Owner)
	if err != nil {
		return 0, err
	}
	why := farm.Errorf(http.StatusGone, farm.CodeTokenRevoked, "the token %s, which began this audit, was revoked", t.ID).WithHint("Start it again with another.")
	for _, entry := range entries {
		failed, err := s.Jobs.FailIfBegunBy(ctx, entry.ID, t.ID, why)
		if err != nil && !farm.HasCode(err, farm.CodeJobNotFound) {
			return count, err
		}
		if failed {
			count++
		}
	}
	return count, nil
}
