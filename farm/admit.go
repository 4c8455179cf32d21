package farm

import (
	"cmp"
	"context"
	"crypto/rand"
	"sync"
	"time"
)

// queueViewer returns a function that says where one of records stands in the
// queue, and what it waits for. However many there are, it reads the store at most twice.
func (s *Service) queueViewer(ctx context.Context, records ...*Record) func(*Record) (position int, waitingFor string) {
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
		positions, _ = s.Store.QueuePositions(ctx, ids)
		if ledger, err := s.Store.Ledger(ctx); err == nil {
			_, reasons = ledger.Plan(time.Now())
			idle = ledger.idleReason()
		}
	})
	return func(r *Record) (int, string) {
		read()
		// It may have left the queue since it was read: it was then at the front.
		return max(1, positions[r.ID]), cmp.Or(reasons[r.ID], idle, "its turn in the queue")
	}
}

// Admit places every waiting session that fits. Anyone may call it at any time:
// after a session is made or ends, and with every heartbeat, which makes up for
// a pass that failed.
//
// One process of the farm makes passes at a time, for all who ask meanwhile. The
// ledger's version would keep many correct, but each would read the whole ledger
// and all but one lose the race.
func (s *Service) Admit(ctx context.Context) {
	token := rand.Text()
	first, cancel := lastly(ctx)
	defer cancel()
	if may, _ := s.Store.MayAdmit(first, token, false); may && s.pass(ctx, token) {
		s.Go(ctx, func(ctx context.Context) { // A busy farm must not hold up this caller.
			for ctx.Err() == nil && s.pass(ctx, token) {
			}
		})
	}
}

// pass admits once, and reports whether token's holder is to do so again.
func (s *Service) pass(ctx context.Context, token string) (again bool) {
	ctx, cancel := lastly(ctx)
	defer cancel()
	unfinished, err := s.admit(ctx)
	if err != nil {
		s.Logger.Debug("admission failed", "error", err)
	}
	again, _ = s.Store.MayAdmit(ctx, token, unfinished)
	return again
}

// admit is unfinished if it lost a race, or placed the whole front of a longer queue.
func (s *Service) admit(ctx context.Context) (unfinished bool, err error) {
	ledger, err := s.Store.Ledger(ctx)
	if err != nil {
		return false, err
	}
	placements, _ := ledger.Plan(time.Now())
	for i, p := range placements {
		if placed, err := s.Store.Place(ctx, ledger.Version+int64(i), p); err != nil || !placed {
			return err == nil, err
		}
	}
	return len(placements) > 0 && len(placements) == len(ledger.Waiting) && ledger.Queued > len(placements), nil
}

// QueuedQuota is how many of its lane may wait when r joins a queue of this
// length. No owner's sessions fill more than half of it, unless their token says so.
func (r *Record) QueuedQuota(limit int) int {
	if r.Caller.Admin() || r.Run {
		return limit
	}
	return cmp.Or(r.Caller.Quotas.Queued, max(1, limit/2))
}
