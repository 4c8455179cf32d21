package farm

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// SilentFor is how long a lease agent may fail to answer before its lease counts as lost.
const SilentFor = 45 * time.Second

const (
	attendEvery = 5 * time.Second
	// attendAtOnce bounds the agents that are asked together. Those of a dead host all time out.
	attendAtOnce = 64
)

// Attend ends the sessions whose worker is gone with no other to adopt them, once their agents say that
// they have ended or have long been silent. An API runs it until ctx ends: it is the one role that
// reaches every agent. Such sessions would otherwise use their owners' quotas until they expire.
func (s *Service) Attend(ctx context.Context) {
	silent := map[string]time.Time{}
	for Sleep(ctx, attendEvery) {
		silent = s.attend(ctx, silent)
	}
}

// attend takes and returns, by session, since when its agent has been silent.
func (s *Service) attend(ctx context.Context, before map[string]time.Time) (silent map[string]time.Time) {
	ledger, err := s.Store.Ledger(ctx)
	if err != nil {
		return nil
	}
	var (
		asking sync.WaitGroup
		mu     sync.Mutex
	)
	silent, places := map[string]time.Time{}, make(chan struct{}, attendAtOnce)
	for _, c := range ledger.Held {
		if slices.ContainsFunc(ledger.Workers, func(w WorkerInfo) bool { return w.ID == c.Worker }) {
			continue
		}
		since, known := before[c.ID]
		if !known {
			since = time.Now()
		}
		places <- struct{}{}
		asking.Go(func() {
			defer func() { <-places }()
			if s.attendTo(ctx, c, since) {
				mu.Lock()
				defer mu.Unlock()
				silent[c.ID] = since
			}
		})
	}
	asking.Wait()
	return silent
}

func (s *Service) attendTo(ctx context.Context, c Claim, since time.Time) (silent bool) {
	r, err := s.Store.Session(ctx, c.ID)
	if err != nil || r.State != StateReady {
		return false
	}
	callCtx, cancel := context.WithTimeout(ctx, attendEvery)
	defer cancel()
	var status AgentStatus
	err = r.Agent.Call(callCtx, AgentCheck, AgentCheckRequest{}, &status)
	silent = errors.Is(err, ErrAgentUnreachable) || errors.Is(err, context.DeadlineExceeded)
	reason := status.EndReason
	if silent && time.Since(since) >= SilentFor {
		reason = EndLost
	}
	if reason == "" {
		return silent
	}
	var ended bool
	_, err = s.Store.UpdateSession(ctx, c.ID, func(r *Record) bool {
		if overdue := r.Overdue(time.Now()); reason == EndLost && overdue != "" {
			reason = overdue
		}
		ended = r.Worker == c.Worker && r.End(reason)
		return ended
	})
	if err == nil && ended {
		s.Logger.Info("session ended without its worker", "session", c.ID, "reason", reason)
		s.Admit(ctx)
	}
	return silent
}
