// Package recording holds the requests and replies of recordings. Package recordings keeps them, and
// emulation/intercept/replay is their content.
package recording

import (
	"time"

	"slowlane/emulation"
	"slowlane/farm"
)

// HARType is the Content-Type that marks a body as a HAR, whatever it holds.
const HARType = "application/har+json"

// Request asks for a load, and any steps after it, to be recorded.
type Request struct {
	URL string `json:"url" doc:"An http(s) URL"`
	emulation.Conditions
	StateID string            `json:"state_id,omitempty" doc:"A saved login state to load url with"`
	Headers map[string]string `json:"headers,omitempty" doc:"Extra request headers for the page's own origin and header_hosts; at most 50"`
	farm.SiteOptions
	Expect   *farm.Expect `json:"expect,omitempty" doc:"What the right page looks like, and which of its requests do not matter"`
	Steps    []farm.Step  `json:"steps,omitempty" doc:"Steps after the load; at most 50"`
	TimeoutS *float64     `json:"timeout_s,omitempty" doc:"Seconds that the page gets to load and go quiet, from 1 to 180; 45 by default"`
	WaitS    *float64     `json:"wait_s,omitempty" doc:"Seconds to wait for the end before answering with an id to poll, from 0 to 300; 45 by default"`
}

// Audit asks for the same run.
func (r Request) Audit() farm.StartAuditRequest {
	return farm.StartAuditRequest{
		URL: r.URL, Conditions: r.Conditions, StateID: r.StateID, Headers: r.Headers, SiteOptions: r.SiteOptions,
		Expect: r.Expect, Steps: r.Steps, TimeoutS: r.TimeoutS, WaitS: r.WaitS,
	}
}

// Recording describes one, without its content.
type Recording struct {
	ID          string         `json:"id"`
	RecordingID string         `json:"recording_id" doc:"The same; pass it to a session, an audit, a sweep or an experiment"`
	State       string         `json:"state" enum:"queued,running,done,failed"`
	Progress    *farm.Progress `json:"progress,omitempty" doc:"Until it has finished"`
	Failure     *farm.Error    `json:"failure,omitempty"`

	URL        string         `json:"url,omitempty" doc:"The page that was opened"`
	Requests   int            `json:"requests,omitempty"`
	Bytes      int64          `json:"bytes,omitempty" doc:"What it takes in the artifact store"`
	Problems   []farm.Problem `json:"problems,omitempty" doc:"Why what was recorded is not the page that was asked for"`
	Warnings   []string       `json:"warnings,omitempty"`
	Owner      string         `json:"owner,omitempty" doc:"Whose token made it; absent for the admin"`
	RecordedAt time.Time      `json:"recorded_at,omitzero" required:"false"`
	ExpiresAt  time.Time      `json:"expires_at,omitzero" required:"false"`
}

// Finished reports whether the recording is done or has failed.
func (r Recording) Finished() bool { return r.State == farm.JobDone || r.State == farm.JobFailed }

// RecordingList is a page of the recordings that are done, newest first.
type RecordingList struct { //nolint:revive // its name in OpenAPI
	Recordings []Recording `json:"recordings"`
	Cursor     string      `json:"cursor,omitempty" doc:"Present when there are more"`
}

// ExportRequest says how to write a recording as a HAR.
type ExportRequest struct {
	Secrets bool `json:"secrets,omitempty" doc:"Keep cookies, tokens and passwords, which are otherwise masked"`
}
