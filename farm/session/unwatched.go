package session

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/ledger"
	"slowlane/internal/wait"
)

const (
	reapEvery = 5 * time.Second
	// reapAtOnce bounds the agents that are asked together. Those of a dead host all time out.
	reapAtOnce = 64
)

// ReapUnwatched ends the sessions whose worker is gone with no other to adopt them, once their agents say that
// they have ended or have long been silent. An API runs it until ctx ends: it is the one role that
// reaches every agent. Such sessions would otherwise use their owners' quotas until they expire.
func (m *Manager) ReapUnwatched(ctx context.Context) {
	silent := map[string]time.Time{}
	for wait.Sleep(ctx, reapEvery) {
		silent = m.reapOnce(ctx, silent)
	}
}

// reapOnce asks the agent of each such session. before and silent say, by session, since when one has not answered.
func (m *Manager) reapOnce(ctx context.Context, before map[string]time.Time) (silent map[string]time.Time) {
	current, err := m.Store.Ledger(ctx)
	if err != nil {
		return nil
	}
	var (
		asking sync.WaitGroup
		mu     sync.Mutex
	)
	silent, places := map[string]time.Time{}, make(chan struct{}, reapAtOnce)
	for _, c := range current.Held {
		if slices.ContainsFunc(current.Workers, func(w farm.WorkerInfo) bool { return w.ID == c.Worker }) {
			continue
		}
		since, known := before[c.ID]
		if !known {
			since = time.Now()
		}
		places <- struct{}{}
		asking.Go(func() {
			defer func() { <-places }()
			if m.reapOne(ctx, c, since) {
				mu.Lock()
				defer mu.Unlock()
				silent[c.ID] = since
			}
		})
	}
	asking.Wait()
	return silent
}

func (m *Manager) reapOne(ctx context.Context, c ledger.Claim, since time.Time) (silent bool) {
	r, err := m.Store.Session(ctx, c.ID)
	if err != nil || r.State != farm.StateReady {
		return false
	}
	callCtx, cancel := context.WithTimeout(ctx, reapEvery)
	defer cancel()
	status, err := agent.Check.Call(callCtx, r.Agent, agent.CheckRequest{})
	silent = errors.Is(err, agent.ErrUnreachable) || errors.Is(err, context.DeadlineExceeded)
	reason := status.EndReason
	if silent && time.Since(since) >= agent.SilentFor {
		reason = farm.EndLost
	}
	if reason == "" {
		return silent
	}
	var ended bool
	r, err = m.Store.UpdateSession(ctx, c.ID, func(r *Record) bool {
		ended = r.Worker == c.Worker && r.endUnwatched(reason)
		return ended
	})
	if err == nil && ended {
		m.Logger.Info("session ended without its worker", "session", c.ID, "reason", r.EndReason)
		m.Admit(ctx)
	}
	return silent
}
