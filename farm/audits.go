package farm

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"slowlane/emulation"
	"slowlane/internal/redact"
)

// The values of an audit's cache field.
const (
	CacheCold = "cold"
	CacheWarm = "warm"
)

// Defaults and limits of audits.
const (
	DefaultAuditTimeout = 45 * time.Second
	DefaultAuditWait    = 45 * time.Second
	MaxAuditTimeout     = 180 * time.Second
	MaxAuditRuns        = 25
)

// JobAudit is the kind of an audit's job, and what its id starts with.
const JobAudit = "audit"

// StartAuditRequest asks for an audit.
type StartAuditRequest struct {
	URL       string `json:"url,omitempty" doc:"An http(s) URL. Alone, it is loaded in a fresh browser for each run"`
	SessionID string `json:"session_id,omitempty" doc:"Audit with this session's login and conditions: its current page, or url"`
	TabID     int    `json:"tab_id,omitempty" doc:"With session_id: this tab, not the active one"`
	emulation.Conditions
	Runs        *int              `json:"runs,omitempty" doc:"How many loads to measure, from 1 to 25; the median one is reported"`
	Engine      string            `json:"engine,omitempty" enum:"native,lighthouse" doc:"What measures the page; native by default"`
	Cache       string            `json:"cache,omitempty" enum:"cold,warm" doc:"warm loads the page once before each run; cold by default"`
	StateID     string            `json:"state_id,omitempty" doc:"A saved login state to load url with"`
	Headers     map[string]string `json:"headers,omitempty" doc:"Extra request headers for the page's own origin and header_hosts; at most 50"`
	HeaderHosts []string          `json:"header_hosts,omitempty" doc:"More hosts that get the headers, such as api.shop.example or *.shop.example"`
	Expect      *Expect           `json:"expect,omitempty" doc:"What the right page looks like, and which of its requests do not matter"`
	Filmstrip   bool              `json:"filmstrip,omitempty" doc:"Also keep each change of the screen, as an artifact of the kind filmstrip"`
	TimeoutS    *float64          `json:"timeout_s,omitempty" doc:"Seconds that the page gets to load and go quiet, from 1 to 180; 45 by default"`
	WaitS       *float64          `json:"wait_s,omitempty" doc:"Seconds to wait for the report before answering with an id to poll, from 0 to 300; 45 by default"`
}

func (r StartAuditRequest) holdsSecrets() bool {
	return len(r.Headers) > 0 || redact.Text(r.URL) != r.URL || r.Expect != nil && redact.Text(r.Expect.URL) != r.Expect.URL
}

// AuditQuery says how to read an audit.
type AuditQuery struct {
	WaitS *float64 `json:"wait_s,omitempty" doc:"Seconds to wait for the audit to finish, from 0 to 300; 0 by default"`
}

// Audit is an audit as its caller sees it. When it is done it reads as an AuditResult.
type Audit struct {
	ID        string         `json:"id"`
	State     string         `json:"state" enum:"queued,running,done,failed"`
	Progress  *Progress      `json:"progress,omitempty" doc:"Runs done and what is going on, until the audit has finished"`
	Failure   *Error         `json:"failure,omitempty" doc:"Why the audit failed"`
	Retention string         `json:"retention,omitempty" doc:"How long it lasts, on a farm that keeps its records in memory"`
	Metadata  *AuditMetadata `json:"metadata,omitempty"`
	Report    *AuditReport   `json:"report,omitempty"`
}

// Finished reports whether the audit is done or has failed.
func (a Audit) Finished() bool { return a.State == JobDone || a.State == JobFailed }

// RunRequest asks a lease agent to measure one load, under the lease's conditions.
type RunRequest struct {
	URL         string            `json:"url,omitempty" doc:"Empty for the tab's current page"`
	TabID       int               `json:"tab_id,omitempty"`
	Engine      string            `json:"engine,omitempty" enum:"native,lighthouse"`
	Cache       string            `json:"cache,omitempty" enum:"cold,warm"`
	Headers     map[string]string `json:"headers,omitempty"`
	HeaderHosts []string          `json:"header_hosts,omitempty"`
	Expect      *Expect           `json:"expect,omitempty"`
	TimeoutS    int               `json:"timeout_s,omitempty"`
	OwnLease    bool              `json:"own_lease,omitempty" doc:"The lease serves this run and nothing else"`
	Artifacts   bool              `json:"artifacts,omitempty" doc:"Keep the run's files"`
	Filmstrip   bool              `json:"filmstrip,omitempty" doc:"With artifacts: keep each change of the screen too"`
}

// DefaultAuditConditions are those of a URL's audit, in each part that its request leaves out.
func DefaultAuditConditions() emulation.Conditions {
	return emulation.Conditions{Device: "mobile", Network: "Slow 4G", CPURate: new(4.0)}
}

// Auditor holds the use cases of audits.
type Auditor struct {
	*Service
	// HTML writes a run's report page.
	HTML func(io.Writer, *AuditRun) error
}

// Start begins an audit and waits for it as long as req says. If it fails in that time, its failure is
// the error. With a key, asking again returns the same audit.
//
// The audit of a URL is a durable job. That of a session runs here: it must not queue while its session
// holds a share.
func (s Auditor) Start(ctx context.Context, req StartAuditRequest, key string) (Audit, error) {
	if err := s.check(ctx, &req); err != nil {
		return Audit{}, err
	}
	wait := Seconds(*req.WaitS)
	req.WaitS = nil // a retry may wait differently
	var j *Job
	var err error
	if req.SessionID == "" {
		j, err = s.Submit(ctx, JobAudit, key, req)
	} else {
		mine := newJob(KeyedID(JobAudit, cmp.Or(OwnKey(ctx, key), NewID("key"))), JobAudit, req)
		j, err = s.startHere(ctx, mine, req, func(ctx context.Context) (any, error) { return s.measure(ctx, req) })
	}
	if err != nil {
		return Audit{}, err
	}
	s.index(ctx, s.Store, j, req)
	a, err := s.await(ctx, j.ID, wait)
	s.cancelWithCall(ctx, j.ID)
	if err == nil && a.Failure != nil {
		err = a.Failure
	}
	return a, err
}

// Audit reads an audit, waiting for it as long as query says.
func (s Auditor) Audit(ctx context.Context, id string, query AuditQuery) (Audit, error) {
	if err := duration("wait_s", &query.WaitS, 0, 0, MaxWait, "To wait longer, ask again."); err != nil {
		return Audit{}, err
	}
	return s.await(ctx, id, Seconds(*query.WaitS))
}

// Cancel stops an audit, which then has failed with the code cancelled. One that has finished stays as it is.
func (s Auditor) Cancel(ctx context.Context, id string) (Audit, error) {
	if a, err := s.await(ctx, id, 0); err != nil || a.Finished() {
		return a, err
	}
	j, err := s.cancelJob(ctx, id)
	if err == nil && j.Failure == nil { // it has just finished
		return s.await(ctx, id, 0)
	} else if err != nil {
		return Audit{}, err
	}
	return s.AuditOf(ctx, j), nil
}

func (s Auditor) await(ctx context.Context, id string, patience time.Duration) (Audit, error) {
	missing := Errorf(http.StatusNotFound, "audit_not_found", "there is no audit %.80q", id).
		WithHint("The audit of a URL is kept for %g days, and that of a session for %g minutes.", JobRetention.Hours()/24, CallRetention.Minutes())
	if !strings.HasPrefix(id, JobAudit+"_") {
		return Audit{}, missing
	}
	j, err := s.AwaitJob(ctx, id, patience)
	if HasCode(err, "job_not_found") {
		err = missing
	}
	if err != nil {
		return Audit{}, err
	}
	return s.AuditOf(ctx, j), nil
}

// AuditOf is the view of an audit's job.
func (s *Service) AuditOf(ctx context.Context, j *Job) Audit {
	a := Audit{ID: j.ID, State: j.State, Retention: s.Retention}
	if !j.Finished() {
		if a.Progress = &j.Progress; j.State == JobQueued || j.Lapsed() || j.Progress.Message == "" {
			a.Progress = &Progress{Message: "waiting for a worker"}
		}
		return a
	}
	var result AuditResult
	if err := j.Outcome(&result); err != nil {
		a.State, a.Failure = JobFailed, AsError(err)
		return a
	}
	for i, file := range result.Report.Artifacts {
		result.Report.Artifacts[i].URL = s.ArtifactURL(ctx, file.ID)
	}
	a.Metadata, a.Report = &result.Metadata, &result.Report
	return a
}

// check refuses what no browser could do, and fills in req's defaults.
func (s Auditor) check(ctx context.Context, req *StartAuditRequest) error {
	req.Runs, req.Engine, req.Cache = cmp.Or(req.Runs, new(1)), cmp.Or(req.Engine, EngineNative), cmp.Or(req.Cache, CacheCold)
	switch {
	case req.URL == "" && req.SessionID == "":
		return Invalid("an audit needs url or session_id").WithHint("url is loaded in a fresh browser; session_id audits that session's current page.")
	case *req.Runs < 1 || *req.Runs > MaxAuditRuns:
		return Invalid("runs must be from 1 to %d, not %d", MaxAuditRuns, *req.Runs).WithHint("5 runs give a steady median.")
	case req.Engine != EngineNative && req.Engine != EngineLighthouse:
		return Invalid("unknown engine %.80q", req.Engine).WithHint("Use native or lighthouse.")
	case req.Cache != CacheCold && req.Cache != CacheWarm:
		return Invalid("unknown cache %.80q", req.Cache).WithHint("Use cold or warm.")
	}
	err := cmp.Or(
		duration("timeout_s", &req.TimeoutS, DefaultAuditTimeout, time.Second, MaxAuditTimeout, "Give it in seconds."),
		duration("wait_s", &req.WaitS, DefaultAuditWait, 0, MaxWait, "To wait longer, poll the audit."),
		CheckHeaders(req.Headers), CheckHeaderHosts(req.HeaderHosts), req.Expect.Check())
	if err == nil && req.URL != "" {
		err = CheckPageURL(req.URL)
	}
	switch {
	case err != nil:
		return err
	case req.SessionID != "" && (!req.IsZero() || req.StateID != ""):
		return Invalid("a session is audited with its own conditions and login, so session_id cannot go with conditions or state_id").
			WithHint("Change the session's conditions first, or give url without session_id.")
	case req.SessionID != "":
		_, err = s.Ready(ctx, req.SessionID)
		return err
	case req.TabID != 0:
		return Invalid("tab_id needs session_id").WithHint("Leave it out to audit url in a fresh browser.")
	}
	defaults := DefaultAuditConditions()
	*defaults.CPURate = min(*defaults.CPURate, s.MaxCPURate)
	asked := req.Conditions
	req.Conditions = defaults.With(asked)
	_, err = s.newRecord(ctx, s.leaseFor(*req))
	if HasCode(err, ErrEmulationDisabled.Code) && CallerOf(ctx).CheckConditions(asked) == nil {
		refusal := *ErrEmulationDisabled
		refusal.Message += ", as an audit does by default"
		return &refusal
	}
	return err
}
