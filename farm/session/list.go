package session

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/paging"
)

// searchPages is how many full pages of everybody's sessions one call reads to find ended ones.
const searchPages = 4

// List returns a page of sessions. It asks no browser, so a frozen one cannot hold it up.
func (m *Manager) List(ctx context.Context, req farm.ListRequest) (farm.SessionList, error) {
	list := farm.SessionList{Sessions: []farm.Session{}}
	switch req.State {
	case "", "all", farm.StateQueued, farm.StateStarting, farm.StateReady, farm.StateEnded:
	default:
		return list, farm.Invalid("unknown state %.80q", req.State).WithHint("Use queued, starting, ready, ended or all.")
	}
	limit, err := paging.Size(req.Limit)
	if err != nil {
		return list, err
	}
	records, cursor, err := m.ownSessions(ctx, req.State, req.Cursor, limit)
	if err != nil {
		return list, err
	}
	list.Cursor = cursor
	inQueue := m.queueViewer(ctx, records...)
	for _, r := range records {
		if r, err = m.Settle(ctx, r); err != nil {
			return list, err
		}
		if r.isListedAs(req.State) {
			list.Sessions = append(list.Sessions, m.viewWith(ctx, r, inQueue))
		}
	}
	return list, nil
}

// isListedAs reports whether a list with this value of ListRequest.State has r. One that is past a deadline has ended.
func (r *Record) isListedAs(state string) bool {
	actual := r.State
	if r.overdue(time.Now()) != "" {
		actual = farm.StateEnded
	}
	return state == "all" || state == actual || state == "" && actual != farm.StateEnded
}

// ownSessions is Store.Sessions for the caller's sessions in a state. With the ended ones a page may be short, or
// empty, and still have a cursor. A cursor never names another owner's session.
func (m *Manager) ownSessions(ctx context.Context, state, cursor string, limit int) (own []*Record, _ string, err error) {
	c := access.CallerOf(ctx)
	withEnded, oneState := state == "all" || state == farm.StateEnded, state != "" && state != "all"
	if c.Admin() && !oneState {
		return m.Store.Sessions(ctx, withEnded, cursor, limit)
	}
	for pages := 1; ; pages++ {
		var records []*Record
		if records, cursor, err = m.Store.Sessions(ctx, withEnded, cursor, paging.MaxSize); err != nil {
			return nil, "", err
		}
		for _, r := range records {
			if !c.SeesPartOf(r.Caller.Owner, r.ID) || oneState && !r.isListedAs(state) {
				continue
			}
			if len(own) == limit {
				last := own[limit-1]
				return own, paging.Cursor(last.CreatedAt, last.ID), nil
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
			return slices.DeleteFunc(own, func(r *Record) bool { return paging.Cursor(r.CreatedAt, r.ID) < cursor }), cursor, nil
		}
	}
}

func (m *Manager) view(ctx context.Context, r *Record) farm.Session {
	return m.viewWith(ctx, r, m.queueViewer(ctx, r))
}

func (m *Manager) viewWith(ctx context.Context, r *Record, inQueue func(*Record) (int, string)) farm.Session {
	v := farm.Session{
		ID: r.ID, State: r.State, EndReason: r.EndReason, Failure: r.Failure,
		CreatedAt: r.CreatedAt, ReadyAt: r.ReadyAt, ExpiresAt: r.ExpiresAt, EndedAt: r.EndedAt,
		Emulation: r.Emulation, Labels: r.Request.Labels, Video: r.Request.Video, Browser: r.Browser, Worker: r.Worker, Warning: r.Warning, Owner: r.Caller.Owner,
	}
	if v.Warning != "" && r.LoginWarning != "" {
		v.Warning += ". "
	}
	v.Warning += r.LoginWarning
	if r.State != farm.StateEnded {
		c := access.CallerOf(ctx)
		if key, _ := r.Keys(ctx); c.CheckCDP() == nil {
			v.CDPURL = m.Address.SocketURL(ctx) + "/devtools/browser/" + r.ID + "?key=" + key
		}
		v.LiveURL, v.ViewURL = m.liveURLs(ctx, r)
		if c.ViewOnly {
			v.LiveURL, v.Labels = "", nil
		}
	}
	if r.State == farm.StateStarting {
		v.WaitingFor = r.Delay
	}
	if r.State == farm.StateQueued {
		v.QueuePosition, v.WaitingFor = inQueue(r)
	}
	return v
}

// liveURLs are the links that steer and that only watch a session. A key is in
// the fragment, which browsers send to no server and put in no Referer.
func (m *Manager) liveURLs(ctx context.Context, r *Record) (live, view string) {
	page := m.Address.BaseURL(ctx) + "/live/" + r.ID + "#key="
	key, viewKey := r.Keys(ctx)
	if key != "" {
		live = page + key
	}
	return live, page + viewKey
}

// queueViewer returns a function that says where one of records stands in the
// queue, and what it waits for. However many there are, it reads the store at most three times.
func (m *Manager) queueViewer(ctx context.Context, records ...*Record) func(*Record) (position int, waitingFor string) {
	var (
		positions map[string]int
		reasons   map[string]string
		idle      string
	)
	read := sync.OnceFunc(func() {
		ids := make([]string, len(records))
		for i, r := range records {
			ids[i] = r.ID
		}
		positions, _ = m.Store.QueuePositions(ctx, ids)
		if reasons, _ = m.Store.Reasons(ctx); reasons != nil { // A large farm's admitter has worked them out.
			return
		}
		if current, err := m.Store.Ledger(ctx); err == nil {
			_, reasons = current.Plan(time.Now())
			idle = current.IdleReason()
		}
	})
	return func(r *Record) (int, string) {
		read()
		// It may have left the queue since it was read: it was then at the front.
		return max(1, positions[r.ID]), cmp.Or(reasons[r.ID], idle, "its turn in the queue")
	}
}
