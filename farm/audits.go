package farm

import (
	"time"

	"slowlane/emulation"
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

// StartAuditRequest asks for an audit.
type StartAuditRequest struct {
	URL       string `json:"url,omitempty" doc:"An http(s) URL. Alone, it is loaded in a fresh browser for each run"`
	SessionID string `json:"session_id,omitempty" doc:"Audit with this session's login and conditions: its current page, or url"`
	TabID     int    `json:"tab_id,omitempty" doc:"With session_id: this tab, not the active one"`
	emulation.Conditions
	Runs    *int              `json:"runs,omitempty" doc:"How many loads to measure, from 1 to 25; the median one is reported"`
	Engine  string            `json:"engine,omitempty" enum:"native,lighthouse" doc:"What measures the page; native by default"`
	Cache   string            `json:"cache,omitempty" enum:"cold,warm" doc:"warm loads the page once before each run; cold by default"`
	StateID string            `json:"state_id,omitempty" doc:"A saved login state to load url with"`
	Headers map[string]string `json:"headers,omitempty" doc:"Extra request headers for the page's own origin and header_hosts; at most 50"`
	SiteOptions
	Expect     *Expect  `json:"expect,omitempty" doc:"What the right page looks like, and which of its requests do not matter"`
	Steps      []Step   `json:"steps,omitempty" doc:"Steps after the load, each of which is timed; at most 50"`
	SourceMaps []string `json:"source_maps,omitempty" doc:"Artifact ids of source maps that the site does not serve, or of zips of them"`
	Filmstrip  bool     `json:"filmstrip,omitempty" doc:"Also keep each change of the screen, as an artifact of the kind filmstrip"`
	Video      bool     `json:"video,omitempty" doc:"Also keep a video of the load and the steps, as an artifact"`
	TimeoutS   *float64 `json:"timeout_s,omitempty" doc:"Seconds that the page gets to load and go quiet, from 1 to 180; 45 by default"`
	WaitS      *float64 `json:"wait_s,omitempty" doc:"Seconds to wait for the report before answering with an id to poll, from 0 to 300; 45 by default"`
}

// Site is what r says of its site.
func (r StartAuditRequest) Site() Site { return Site{r.Headers, r.SiteOptions} }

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

// DefaultAuditConditions are those of a URL's audit, in each part that its request leaves out.
func DefaultAuditConditions() emulation.Conditions {
	return emulation.Conditions{Device: "mobile", Network: "Slow 4G", CPURate: new(4.0)}
}

// The states of a job.
const (
	JobQueued  = "queued"
	JobRunning = "running"
	JobDone    = "done"
	JobFailed  = "failed"
)

// AuditList is a page of audits, newest first.
type AuditList struct {
	Audits []AuditSummary `json:"audits"`
	Cursor string         `json:"cursor,omitempty" doc:"Present when there may be more"`
}

// AuditSummary is an audit in a list.
type AuditSummary struct {
	ID         string              `json:"id"`
	State      string              `json:"state" enum:"queued,running,done,failed"`
	URL        string              `json:"url,omitempty" doc:"Absent while a session's current page is being audited"`
	SessionID  string              `json:"session_id,omitempty"`
	Owner      string              `json:"owner,omitempty" doc:"Whose token started it; absent for the admin"`
	CreatedAt  time.Time           `json:"created_at"`
	Conditions *emulation.Report   `json:"conditions,omitempty" doc:"Absent while a session is being audited"`
	Progress   *Progress           `json:"progress,omitempty"`
	Failure    *Error              `json:"failure,omitempty"`
	Problems   []Problem           `json:"problems,omitempty" doc:"Why the figures are not those of the page that was asked for"`
	Partial    string              `json:"partial,omitempty" doc:"Why its load was cut off, so that the figures are lower bounds"`
	Fidelity   *Fidelity           `json:"fidelity,omitempty" doc:"Present if its CPU was contended, so that the figures are too slow"`
	Score      *int                `json:"score" doc:"Null until it is done, or if a weighted metric could not be measured"`
	Metrics    map[string]*float64 `json:"metrics,omitempty" doc:"Each metric's value_ms, by its id"`
}
