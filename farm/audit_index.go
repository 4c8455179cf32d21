package farm

import (
	"context"
	"time"

	"slowlane/emulation"
	"slowlane/internal/redact"
)

// AuditEntryFormat is the version of AuditEntry's stored form.
const AuditEntryFormat = 1

// MaxListedAudits is how many of an owner's newest audits are listed. Older ones can still be read by their id.
const MaxListedAudits = 1000

// AuditEntry is what the list of audits keeps of one, as its job drops the request when it ends.
type AuditEntry struct {
	Format     int                  `json:"v"`
	ID         string               `json:"id"`
	Owner      string               `json:"owner,omitempty"`
	URL        string               `json:"url,omitempty"`
	SessionID  string               `json:"session_id,omitempty"`
	Conditions emulation.Conditions `json:"conditions,omitzero"`
	CreatedAt  time.Time            `json:"created_at"`
}

// AuditIndex remembers which audits there are.
type AuditIndex interface {
	// IndexAudit adds e to its owner's list and to the admin's. Adding it again changes nothing.
	IndexAudit(ctx context.Context, e AuditEntry) error
	// IndexedAudits returns an owner's list, or for "" the admin's, which has every owner's audits.
	IndexedAudits(ctx context.Context, owner string) ([]AuditEntry, error)
}

// index lists an audit that has been started. It runs whether or not that succeeds.
func (s Auditor) index(ctx context.Context, in AuditIndex, j *Job, req StartAuditRequest) {
	const listedURL = 2000
	url := []rune(redact.Text(req.URL))
	err := in.IndexAudit(ctx, AuditEntry{
		Format: AuditEntryFormat, ID: j.ID, Owner: CallerOf(ctx).Owner, URL: string(url[:min(len(url), listedURL)]),
		SessionID: req.SessionID, Conditions: req.Conditions, CreatedAt: j.CreatedAt,
	})
	if err != nil {
		s.Logger.Warn("an audit was not listed", "audit", j.ID, "error", err)
	}
}
