package farm

import (
	"cmp"
	"context"
	"time"

	"slowlane/emulation"
	"slowlane/internal/redact"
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
	Score      *int                `json:"score" doc:"Null until it is done, or if a weighted metric could not be measured"`
	Metrics    map[string]*float64 `json:"metrics,omitempty" doc:"Each metric's value_ms, by its id"`
}

// List returns a page of the caller's audits.
func (s Auditor) List(ctx context.Context, req PageRequest) (AuditList, error) {
	list := AuditList{Audits: []AuditSummary{}}
	entries, err := s.Store.IndexedAudits(ctx, CallerOf(ctx).Owner)
	if err != nil {
		return list, err
	}
	if entries, list.Cursor, err = pageOf(entries, req, func(e AuditEntry) (time.Time, string) { return e.CreatedAt, e.ID }); err != nil {
		return list, err
	}
	for _, e := range entries {
		a, err := s.await(ctx, e.ID, 0)
		if HasCode(err, "audit_not_found") { // it has expired
			continue
		} else if err != nil {
			return list, err
		}
		list.Audits = append(list.Audits, s.summarize(e, a))
	}
	return list, nil
}

func (s Auditor) summarize(e AuditEntry, a Audit) AuditSummary {
	summary := AuditSummary{
		ID: e.ID, State: a.State, URL: redact.Text(e.URL), SessionID: e.SessionID, Owner: e.Owner, CreatedAt: e.CreatedAt, Progress: a.Progress, Failure: a.Failure,
	}
	if a.Report == nil {
		if asked, err := s.CheckConditions(e.Conditions); err == nil && e.SessionID == "" {
			summary.Conditions = new(asked.Report())
		}
		return summary
	}
	summary.URL, summary.Conditions = redact.Text(cmp.Or(e.URL, a.Metadata.URL)), &a.Metadata.Conditions
	summary.Problems, summary.Score, summary.Metrics = a.Report.Problems, a.Report.Score, map[string]*float64{}
	for _, m := range a.Report.Metrics {
		summary.Metrics[m.ID] = m.Value
	}
	return summary
}
