package session

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/agent"
	"slowlane/farm/paging"
	"slowlane/internal/wait"
)

// ErrNotFound is the error for a session that does not exist, or is another owner's.
func ErrNotFound(id string) *farm.Error {
	return farm.Errorf(http.StatusNotFound, farm.CodeSessionNotFound, "there is no session %.80q", id).
		WithHint("List the sessions, or open a new one. An ended session is forgotten after a day, unless --session-retention says otherwise.")
}

// record reads one of the caller's sessions, and ends it first if it is past a deadline.
func (m *Manager) record(ctx context.Context, id string) (*Record, error) {
	r, err := m.Store.Session(ctx, id)
	if farm.HasCode(err, farm.CodeSessionNotFound) || err == nil && !access.CallerOf(ctx).SeesPartOf(r.Caller.Owner, r.ID) {
		return nil, ErrNotFound(id)
	}
	if err != nil {
		return nil, err
	}
	return m.Settle(ctx, r)
}

// Settle records the end of a session that is past a deadline. The lease ends
// itself on time; this keeps the record true when no worker is there to do so.
func (m *Manager) Settle(ctx context.Context, r *Record) (*Record, error) {
	if r.overdue(time.Now()) == "" {
		return r, nil
	}
	return m.Store.UpdateSession(ctx, r.ID, (*Record).endIfOverdue)
}

// Ready returns the record of a session whose browser can be called.
func (m *Manager) Ready(ctx context.Context, id string) (*Record, error) {
	r, err := m.record(ctx, id)
	if err != nil {
		return nil, err
	}
	return r, r.usable()
}

// HasEnded reports whether a session of the caller's is known to be over.
func (m *Manager) HasEnded(ctx context.Context, id string) bool {
	r, err := m.record(ctx, id)
	return farm.HasCode(err, farm.CodeSessionNotFound) || err == nil && r.State == farm.StateEnded
}

// Get returns one session, ended ones too.
func (m *Manager) Get(ctx context.Context, id string) (farm.Session, error) {
	r, err := m.record(ctx, id)
	if err != nil {
		return farm.Session{}, err
	}
	return m.view(ctx, r), nil
}

// Release ends a session and returns once its browser is gone. Releasing an
// ended session changes nothing.
func (m *Manager) Release(ctx context.Context, id string) (farm.Session, error) {
	r, err := m.End(ctx, id, farm.EndReleased)
	if err != nil {
		return farm.Session{}, err
	}
	return m.view(ctx, r), nil
}

// End is Release with a reason. It runs to its end also when ctx has ended.
func (m *Manager) End(ctx context.Context, id, reason string) (*Record, error) {
	ctx, cancel := wait.CleanupContext(ctx)
	defer cancel()
	r, err := m.record(ctx, id)
	if err != nil {
		return nil, err
	}
	if r.State == farm.StateReady {
		m.finishVideos(ctx, r)
		m.Files.CollectLast(ctx, r.lease())
	}
	var ended bool
	r, err = m.Store.UpdateSession(ctx, id, func(r *Record) bool {
		ended = r.end(reason)
		return ended
	})
	if err != nil || !ended {
		return r, err
	}
	if r.Agent.ID != "" {
		callCtx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		// If the agent does not answer, its worker sees the record and kills it.
		_, _ = agent.End.Call(callCtx, r.Agent, agent.EndRequest{Reason: reason})
	}
	m.Admit(ctx)
	return r, nil
}

// Disconnected ends a session that was leased for one socket, which has closed. If the lease
// closed it, as it does when it expires, that is the reason.
func (m *Manager) Disconnected(ctx context.Context, r *Record) {
	ctx, cancel := wait.CleanupContext(ctx)
	defer cancel()
	asking, done := context.WithTimeout(ctx, 3*time.Second)
	defer done()
	reason, _ := Call(asking, m, r, agent.Ending, agent.None{}) // If it is gone, this waits for its worker's word.
	_, _ = m.End(ctx, r.ID, cmp.Or(reason, farm.EndDisconnected))
}

// EndAll ends every session of the farm, for as long as the store answers.
func (m *Manager) EndAll(ctx context.Context, reason string) {
	ctx, cancel := wait.CleanupContext(ctx)
	defer cancel()
	for {
		records, _, err := m.Store.Sessions(ctx, false, "", paging.MaxSize)
		if err != nil || len(records) == 0 {
			return
		}
		for _, r := range records {
			_, _ = m.End(ctx, r.ID, reason)
		}
	}
}

// Extend adds to a ready session's life.
func (m *Manager) Extend(ctx context.Context, id string, req farm.ExtendRequest) (farm.Session, error) {
	r, err := m.Ready(ctx, id)
	if err != nil {
		return farm.Session{}, err
	}
	longest := m.LongestTTL(ctx)
	if err := farm.CheckSeconds("ttl_s", &req.TTLS, farm.DefaultTTL, time.Second, longest, maxTTLHint); err != nil {
		return farm.Session{}, err
	}
	added := farm.Seconds(*req.TTLS)
	var refusal error
	r, err = m.Store.UpdateSession(ctx, r.ID, func(r *Record) bool {
		refusal = r.extend(added, longest)
		return refusal == nil
	})
	if err = cmp.Or(err, refusal); err != nil {
		return farm.Session{}, err
	}
	if _, err := Call(ctx, m, r, agent.Extend, agent.ExtendRequest{TTLS: r.ExpiresAt.Sub(r.ReadyAt).Seconds()}); err != nil {
		ctx, cancel := wait.CleanupContext(ctx)
		defer cancel()
		_, _ = m.Store.UpdateSession(ctx, id, func(r *Record) bool { return r.takeBack(added) })
		return farm.Session{}, err
	}
	return m.view(ctx, r), nil
}

// EndBegunBy ends a token's sessions, and counts them. It goes from the newest, so that those which wait are gone before a slot is freed for them.
func (m *Manager) EndBegunBy(ctx context.Context, t farm.Token) (count int, err error) {
	for cursor, more := "", true; more; more = cursor != "" {
		var sessions []*Record
		if sessions, cursor, err = m.Store.Sessions(ctx, false, cursor, paging.MaxSize); err != nil {
			return count, err
		}
		for _, r := range sessions {
			if r.Caller.TokenID != t.ID || r.Run { // The lease of a run ends with its audit or sweep.
				continue
			}
			if _, err := m.End(ctx, r.ID, farm.EndReleased); err != nil {
				return count, err
			}
			count++
		}
	}
	return count, nil
}
