package audit

import (
	"cmp"
	"context"
	"time"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/job"
	"slowlane/farm/paging"
	"slowlane/internal/redact"
)

// EntryFormat is the version of Entry's stored form.
const EntryFormat = 1

// MaxListed is how many of an owner's newest audits are listed. Older ones can still be read by their id.
const MaxListed = 1000

// Entry is what the list of audits keeps of one, as its job drops the request when it ends.
type Entry struct {
	Format     int                  `json:"v"`
	ID         string               `json:"id"`
	Owner      string               `json:"owner,omitempty"`
	URL        string               `json:"url,omitempty"`
	SessionID  string               `json:"session_id,omitempty"`
	Conditions emulation.Conditions `json:"conditions,omitzero"`
	CreatedAt  time.Time            `json:"created_at"`
}

// Index remembers which audits there are, and which experiments. Each kind of job has lists of its own.
type Index interface {
	// IndexJob adds e to its owner's list and to the admin's. Adding it again changes nothing.
	IndexJob(ctx context.Context, kind string, e Entry) error
	// IndexedJobs returns an owner's list, or for "" the admin's, which has every owner's jobs.
	IndexedJobs(ctx context.Context, kind, owner string) ([]Entry, error)
}

// Enlist lists a job that has been started. It runs whether or not that succeeds.
func (s *Auditor) Enlist(ctx context.Context, j *job.Record, req farm.StartAuditRequest) {
	const listedURL = 2000
	url := []rune(redact.Text(req.URL))
	err := s.Index.IndexJob(ctx, j.Kind, Entry{
		Format: EntryFormat, ID: j.ID, Owner: access.CallerOf(ctx).Owner, URL: string(url[:min(len(url), listedURL)]),
		SessionID: req.SessionID, Conditions: req.Conditions, CreatedAt: j.CreatedAt,
	})
	if err != nil {
		s.Logger.Warn("a job was not listed", "job", j.ID, "error", err)
	}
}

// Entries returns a page of the caller's jobs of one kind.
func (s *Auditor) Entries(ctx context.Context, kind string, req farm.PageRequest) (page []Entry, cursor string, err error) {
	entries, err := s.Index.IndexedJobs(ctx, kind, access.CallerOf(ctx).Owner)
	if err != nil {
		return nil, "", err
	}
	return paging.Cut(entries, req, func(e Entry) string { return paging.Cursor(e.CreatedAt, e.ID) })
}

// List returns a page of the caller's audits.
func (s *Auditor) List(ctx context.Context, req farm.PageRequest) (farm.AuditList, error) {
	entries, cursor, err := s.Entries(ctx, JobKind, req)
	list := farm.AuditList{Audits: []farm.AuditSummary{}, Cursor: cursor}
	if err != nil {
		return list, err
	}
	for _, e := range entries {
		summary, err := job.Digest(ctx, s.Jobs, e.ID, func() (farm.AuditSummary, bool, error) {
			a, err := s.await(ctx, e.ID, 0)
			return s.summarize(e, a), a.Report != nil, err
		})
		if farm.HasCode(err, farm.CodeAuditNotFound) { // it has expired
			continue
		} else if err != nil {
			return list, err
		}
		list.Audits = append(list.Audits, summary)
	}
	return list, nil
}

func (s *Auditor) summarize(e Entry, a farm.Audit) farm.AuditSummary {
	summary := farm.AuditSummary{
		ID: e.ID, State: a.State, URL: redact.Text(e.URL), SessionID: e.SessionID, Owner: e.Owner, CreatedAt: e.CreatedAt, Progress: a.Progress, Failure: a.Failure,
	}
	if a.Report == nil {
		if asked, err := s.Sessions.CheckConditions(e.Conditions); err == nil && e.SessionID == "" {
			summary.Conditions = new(asked.Report())
		}
		return summary
	}
	summary.URL, summary.Conditions = redact.Text(cmp.Or(e.URL, a.Metadata.URL)), &a.Metadata.Conditions
	summary.Problems, summary.Score, summary.Metrics = a.Report.Problems, a.Report.Score, map[string]*float64{}
	summary.Partial = a.Report.Partial
	if a.Metadata.Fidelity.Contended() {
		summary.Fidelity = &a.Metadata.Fidelity
	}
	for _, m := range a.Report.Metrics {
		summary.Metrics[m.ID] = m.Value
	}
	return summary
}
