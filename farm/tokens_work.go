package farm

import (
	"context"
	"net/http"
)

// RevokeRequest says what becomes of the work that a revoked token began.
type RevokeRequest struct {
	EndWork bool `json:"end_work,omitempty" doc:"Also end the sessions, audits and sweeps that this token began"`
}

// RevokedToken answers a revocation.
type RevokedToken struct {
	Token
	Ended *EndedWork `json:"ended,omitempty" doc:"Present with end_work"`
}

// EndedWork counts what a revocation has ended.
type EndedWork struct {
	Sessions int `json:"sessions"`
	Audits   int `json:"audits"`
	Sweeps   int `json:"sweeps"`
}

// endWork ends what t began. What its owner's other tokens began goes on.
func (s *Service) endWork(ctx context.Context, t Token) (ended EndedWork, err error) {
	if ended.Sweeps, err = s.cancelSweepsOf(ctx, t); err != nil {
		return ended, err
	}
	if ended.Audits, err = s.failAuditsOf(ctx, t); err != nil {
		return ended, err
	}
	ended.Sessions, err = s.endSessionsOf(ctx, t)
	return ended, err
}

func (s *Service) cancelSweepsOf(ctx context.Context, t Token) (count int, err error) {
	for cursor, more := "", true; more; more = cursor != "" {
		var sweeps []*SweepRecord
		if sweeps, cursor, err = s.Store.Sweeps(ctx, t.Owner, cursor, maxPage); err != nil {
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

// failAuditsOf only marks the jobs. Whoever runs one sees that with its next sign of life, and stops.
func (s *Service) failAuditsOf(ctx context.Context, t Token) (count int, err error) {
	audits, err := s.Store.IndexedAudits(ctx, t.Owner)
	if err != nil {
		return 0, err
	}
	why := Errorf(http.StatusGone, "token_revoked", "the token %s, which began this audit, was revoked", t.ID).WithHint("Start it again with another.")
	for _, audit := range audits {
		var failed bool
		_, err := s.Store.UpdateJob(ctx, audit.ID, func(j *Job) bool {
			if failed = j.Caller.TokenID == t.ID && !j.Finished(); failed {
				j.finish(nil, why)
			}
			return failed
		})
		if err != nil && !HasCode(err, "job_not_found") {
			return count, err
		}
		if failed {
			count++
		}
	}
	return count, nil
}

// endSessionsOf goes from the newest, so that those which wait are gone before a slot is freed for them.
func (s *Service) endSessionsOf(ctx context.Context, t Token) (count int, err error) {
	for cursor, more := "", true; more; more = cursor != "" {
		var sessions []*Record
		if sessions, cursor, err = s.Store.Sessions(ctx, false, cursor, maxPage); err != nil {
			return count, err
		}
		for _, r := range sessions {
			if r.Caller.TokenID != t.ID || r.Run { // The lease of a run ends with its audit or sweep.
				continue
			}
			if _, err := s.End(ctx, r.ID, EndReleased); err != nil {
				return count, err
			}
			count++
		}
	}
	return count, nil
}
