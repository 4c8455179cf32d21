package farm

import (
	"context"
	"slices"
	"strings"
)

// searchPages is how many full pages of everybody's sessions one call reads to find an owner's ended ones.
const searchPages = 4

// List returns a page of sessions. It asks no browser, so a frozen one cannot hold it up.
func (s *Service) List(ctx context.Context, req ListRequest) (SessionList, error) {
	list := SessionList{Sessions: []Session{}}
	switch req.State {
	case "", "all", StateQueued, StateStarting, StateReady, StateEnded:
	default:
		return list, Invalid("unknown state %.80q", req.State).WithHint("Use queued, starting, ready, ended or all.")
	}
	limit, err := PageSize(req.Limit)
	if err != nil {
		return list, err
	}
	records, cursor, err := s.ownSessions(ctx, req.State == "all" || req.State == StateEnded, req.Cursor, limit)
	if err != nil {
		return list, err
	}
	list.Cursor = cursor
	inQueue := s.queueViewer(ctx, records...)
	for _, r := range records {
		if r, err = s.Settle(ctx, r); err != nil {
			return list, err
		}
		if req.State == "all" || req.State == r.State || req.State == "" && r.State != StateEnded {
			list.Sessions = append(list.Sessions, s.viewWith(ctx, r, inQueue))
		}
	}
	return list, nil
}

// ownSessions is SessionStore.Sessions for the caller's sessions. With the ended ones a page may be short, or empty,
// and still have a cursor. A cursor never names another owner's session.
func (s *Service) ownSessions(ctx context.Context, withEnded bool, cursor string, limit int) (own []*Record, _ string, err error) {
	c := CallerOf(ctx)
	if c.Admin() {
		return s.Store.Sessions(ctx, withEnded, cursor, limit)
	}
	for pages := 1; ; pages++ {
		var records []*Record
		if records, cursor, err = s.Store.Sessions(ctx, withEnded, cursor, maxPage); err != nil {
			return nil, "", err
		}
		for _, r := range records {
			if !c.seesPartOf(r.Caller.Owner, r.ID) {
				continue
			}
			if len(own) == limit {
				last := own[limit-1]
				return own, ListEntry(last.CreatedAt, last.ID), nil
			}
			own = append(own, r)
		}
		if cursor == "" {
			return own, "", nil
		}
		if withEnded && pages == searchPages {
			// The next page begins with the whole of the millisecond that this one ends in: every id sorts before z.
			millisecond, _, _ := strings.Cut(cursor, ".")
			cursor = millisecond + ".z"
			return slices.DeleteFunc(own, func(r *Record) bool { return ListEntry(r.CreatedAt, r.ID) < cursor }), cursor, nil
		}
	}
}

func (s *Service) view(ctx context.Context, r *Record) Session {
	return s.viewWith(ctx, r, s.queueViewer(ctx, r))
}

func (s *Service) viewWith(ctx context.Context, r *Record, inQueue func(*Record) (int, string)) Session {
	v := Session{
		ID: r.ID, State: r.State, EndReason: r.EndReason, Failure: r.Failure,
		CreatedAt: r.CreatedAt, ReadyAt: r.ReadyAt, ExpiresAt: r.ExpiresAt, EndedAt: r.EndedAt,
		Emulation: r.Emulation, Labels: r.Request.Labels, Browser: r.Browser, Worker: r.Worker, Warning: r.Warning, Owner: r.Caller.Owner,
	}
	if v.Warning != "" && r.LoginWarning != "" {
		v.Warning += ". "
	}
	v.Warning += r.LoginWarning
	if r.State != StateEnded {
		c := CallerOf(ctx)
		if key, _ := r.Keys(ctx); c.CheckCDP() == nil {
			v.CDPURL = s.SocketURL(ctx) + "/devtools/browser/" + r.ID + "?key=" + key
		}
		if v.LiveURL, v.ViewURL = s.liveURLs(ctx, r); c.ViewOnly {
			v.LiveURL, v.Labels = "", nil
		}
	}
	if r.State == StateStarting {
		v.WaitingFor = r.Delay
	}
	if r.State == StateQueued {
		v.QueuePosition, v.WaitingFor = inQueue(r)
	}
	return v
}
