package session

import (
	"context"
	"crypto/rand"
	"time"

	"slowlane/internal/wait"
)

// Admit places every waiting session that fits. Anyone may call it at any time:
// after a session is made or ends, and with every heartbeat, which makes up for
// a pass that failed.
//
// One process of the farm makes passes at a time, for all who ask meanwhile. The
// ledger's version would keep many correct, but each would read the whole ledger
// and all but one lose the race.
func (m *Manager) Admit(ctx context.Context) {
	token := rand.Text()
	first, cancel := wait.CleanupContext(ctx)
	defer cancel()
	if may, _ := m.Store.MayAdmit(first, token, false); may && m.pass(ctx, token) {
		m.Background.Go(ctx, func(ctx context.Context) { // A busy farm must not hold up this caller.
			for ctx.Err() == nil && m.pass(ctx, token) {
			}
		})
	}
}

// pass admits once, and reports whether token's holder is to do so again.
func (m *Manager) pass(ctx context.Context, token string) (again bool) {
	ctx, cancel := wait.CleanupContext(ctx)
	defer cancel()
	unfinished, err := m.admit(ctx)
	if err != nil {
		m.Logger.Debug("admission failed", "error", err)
	}
	again, _ = m.Store.MayAdmit(ctx, token, unfinished)
	return again
}

// admit is unfinished if it lost a race, or placed the whole front of a longer queue.
func (m *Manager) admit(ctx context.Context) (unfinished bool, err error) {
	current, err := m.Store.Ledger(ctx)
	if err != nil {
		return false, err
	}
	placements, _ := current.Plan(time.Now())
	for i, p := range placements {
		if placed, err := m.Store.Place(ctx, current.Version+int64(i), p); err != nil || !placed {
			return err == nil, err
		}
	}
	return len(placements) > 0 && len(placements) == len(current.Waiting) && current.Queued > len(placements), nil
}
