package pool

import (
	"context"
	"errors"
	"slices"
	"time"

	"slowlane/farm"
	"slowlane/farm/ledger"
)

const (
	tidyEvery      = 2 * time.Second
	reapAgainAfter = 15 * time.Second
	// steadyFor is how long Redis must have been back before a missing
	// heartbeat means anything: the other workers need time to beat again.
	steadyFor = 3 * beatEvery
)

// tidy compares the records with the workers and the agents that really exist.
// Every worker does it; compare-and-set settles who gets what.
func (w *Worker) tidy(ctx context.Context) {
	w.mu.Lock()
	steady := !w.steadySince.IsZero() && time.Since(w.steadySince) >= steadyFor
	w.mu.Unlock()
	if !steady {
		return
	}
	// Agents are listed first: one that is leased later then has its record below.
	found, listErr := w.Driver.List(ctx)
	known, err := w.Store.KnownWorkers(ctx)
	if err != nil {
		return
	}
	current, err := w.Sessions.Ledger(ctx)
	if err != nil {
		return
	}
	alive := func(worker string) bool {
		return slices.ContainsFunc(current.Workers, func(w farm.WorkerInfo) bool { return w.ID == worker })
	}
	err = errors.Join(listErr, w.mendClaims(ctx, current, alive), w.reap(ctx, found, current, alive), w.Store.ReviveJobs(ctx), w.Store.ForgetSessions(ctx))
	for _, worker := range known {
		if !alive(worker) {
			err = errors.Join(err, w.Store.Retire(ctx, worker))
		}
	}
	if err != nil && ctx.Err() == nil {
		w.log.Warn("tidying was not complete", "error", err)
	}
}

// mendClaims looks after the sessions that no living worker is looking after.
func (w *Worker) mendClaims(ctx context.Context, current ledger.Ledger, alive func(string) bool) (err error) {
	for _, claim := range current.Held {
		if (claim.Worker == w.info.ID || !alive(claim.Worker)) && w.hold(claim.ID) {
			err = errors.Join(err, w.adopt(ctx, claim))
		}
	}
	for _, claim := range current.Waiting {
		r, readErr := w.custody.Read(ctx, claim.ID)
		if readErr == nil {
			r, readErr = w.Sessions.Settle(ctx, r)
		}
		if readErr != nil || r.State == farm.StateQueued { // Those behind it are younger.
			return errors.Join(err, readErr)
		}
	}
	return err
}

// adopt takes over a session that the caller has just held: it watches a ready
// one if it can stop its agent, and queues a starting one again.
func (w *Worker) adopt(ctx context.Context, claim ledger.Claim) error {
	r, err := w.custody.Adopt(ctx, claim)
	if err == nil && r.Worker == w.info.ID && r.State == farm.StateReady {
		w.log.Info("session adopted", "session", r.ID, "from", claim.Worker)
		w.browsers.own(r.Agent.ID, true)
		w.background.Go(func() { w.watch(r) })
		return nil
	}
	w.letGo(claim.ID)
	if err == nil && r.Worker == w.info.ID && r.State == farm.StateStarting {
		// Its ticket may be lost, or may have come while it was held here.
		return w.Store.SendTicket(ctx, w.info.ID, r.ID)
	}
	return err
}

// reap removes the agents that neither a living worker nor a session answers for.
func (w *Worker) reap(ctx context.Context, found []Found, current ledger.Ledger, alive func(string) bool) error {
	orphans := slices.DeleteFunc(found, func(f Found) bool {
		return w.browsers.owns(f.ID) || f.Worker != w.info.ID && alive(f.Worker)
	})
	for _, claim := range current.Held {
		if len(orphans) == 0 {
			return nil
		}
		r, err := w.custody.Read(ctx, claim.ID)
		if err != nil {
			return err
		}
		orphans = slices.DeleteFunc(orphans, func(f Found) bool { return f.ID == r.Agent.ID })
	}
	reaped := map[string]time.Time{}
	for _, orphan := range orphans {
		// An engine may be unable to remove what is left of one that does not run.
		if reaped[orphan.ID] = w.reaped[orphan.ID]; orphan.Running || time.Since(reaped[orphan.ID]) >= reapAgainAfter {
			w.log.Debug("removing an orphaned browser", "agent", orphan.ID, "started_by", orphan.Worker)
			w.browsers.discard(orphan.ID)
			reaped[orphan.ID] = time.Now()
		}
	}
	w.reaped = reaped
	return nil
}
