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
	tidyEvery = 2 * time.Second
	// dutyFor is how long the others leave a duty to a worker that has stopped tidying.
	dutyFor        = tidyEvery + time.Second
	reapAgainAfter = 15 * time.Second
	// steadyFor is how long Redis must have been back before a missing
	// heartbeat means anything: the other workers need time to beat again.
	steadyFor = 3 * beatEvery
)

// tidy compares the records with the workers and the agents that really exist. Each worker looks after its own
// sessions, one after each back end, and one after the farm. Should two believe that a duty is theirs,
// compare-and-set settles who gets what.
func (w *Worker) tidy(ctx context.Context) {
	forFarm, forBackend, sessions, err := w.Store.Duties(ctx, w.Info(), dutyFor)
	if err != nil {
		return
	}
	w.relieved.Store(!forFarm)
	w.mu.Lock()
	steady := !w.steadySince.IsZero() && time.Since(w.steadySince) >= steadyFor
	w.mu.Unlock()
	if !steady {
		return
	}
	for _, id := range sessions {
		err = errors.Join(err, w.takeUp(ctx, id))
	}
	if forFarm {
		err = errors.Join(err, w.tidyFarm(ctx))
	}
	if forBackend || time.Since(w.listedAt) >= reapAgainAfter {
		err = errors.Join(err, w.reap(ctx, forBackend))
	}
	if err != nil && ctx.Err() == nil {
		w.log.Warn("tidying was not complete", "error", err)
	}
}

// KeepsFarm reports whether this worker is to do what only one in the farm needs to.
func (w *Worker) KeepsFarm() bool { return !w.relieved.Load() }

// takeUp sees to it that a session which is placed on this worker is being started or watched.
func (w *Worker) takeUp(ctx context.Context, id string) error {
	if !w.hold(id) {
		return nil
	}
	r, err := w.custody.Read(ctx, id)
	if err == nil && r.Worker == w.info.ID && r.State == farm.StateReady {
		w.log.Info("session adopted", "session", r.ID)
		w.browsers.own(r.Agent.ID, true)
		w.background.Go(func() { w.watch(r) })
		return nil
	}
	w.letGo(id)
	if err == nil && w.custody.IsToStart(r) {
		// Its ticket may be lost, or may have come while it was held here.
		return w.Store.SendTicket(ctx, w.info.ID, r.ID)
	}
	return err
}

func (w *Worker) tidyFarm(ctx context.Context) error {
	known, err := w.Store.KnownWorkers(ctx)
	if err != nil {
		return err
	}
	current, err := w.Sessions.Ledger(ctx)
	if err != nil {
		return err
	}
	living := byID(current.Workers)
	for _, claim := range current.Held {
		if _, alive := living[claim.Worker]; !alive {
			err = errors.Join(err, w.bequeath(ctx, claim, current.Workers))
		}
	}
	err = errors.Join(err, w.settleQueue(ctx, current.Waiting), w.Store.ReviveJobs(ctx), w.Store.ForgetSessions(ctx))
	for _, worker := range known {
		if _, alive := living[worker]; !alive {
			err = errors.Join(err, w.Store.Retire(ctx, worker))
		}
	}
	return err
}

func byID(workers []farm.WorkerInfo) map[string]farm.WorkerInfo {
	all := make(map[string]farm.WorkerInfo, len(workers))
	for _, w := range workers {
		all[w.ID] = w
	}
	return all
}

// bequeath looks after a dead worker's session. A ready one goes to a worker that can stop its agent, and a
// starting one is queued again.
func (w *Worker) bequeath(ctx context.Context, claim ledger.Claim, workers []farm.WorkerInfo) error {
	r, err := w.custody.Read(ctx, claim.ID)
	if err != nil {
		return err
	}
	heir := w.Info()
	fits := func(w farm.WorkerInfo) bool { return w.Backend == r.Backend && w.Slots > 0 }
	for _, other := range workers {
		if !fits(heir) && other.Backend == r.Backend {
			heir = other
		}
	}
	if r, err = w.Sessions.Custody(heir).Adopt(ctx, claim); err != nil || r.Worker != w.info.ID {
		return err // Another heir finds it when it tidies.
	}
	return w.takeUp(ctx, r.ID)
}

// settleQueue ends the sessions that have waited too long.
func (w *Worker) settleQueue(ctx context.Context, waiting []ledger.Claim) error {
	for _, claim := range waiting {
		r, err := w.custody.Read(ctx, claim.ID)
		if err == nil {
			r, err = w.Sessions.Settle(ctx, r)
		}
		if err != nil || r.State == farm.StateQueued { // Those behind it are younger.
			return err
		}
	}
	return nil
}

// reap removes the agents that neither a living worker nor a session answers for: those that this worker
// started, or all of its back end.
func (w *Worker) reap(ctx context.Context, all bool) error {
	// Agents are listed first: one that is leased later then has its record below.
	found, listErr := w.Driver.List(ctx)
	w.listedAt = time.Now()
	found = slices.DeleteFunc(found, func(f Found) bool { return w.browsers.owns(f.ID) || !all && f.Worker != w.info.ID })
	orphans, err := w.orphansAmong(ctx, found)
	if err != nil {
		return errors.Join(listErr, err)
	}
	reaped := map[string]time.Time{}
	for _, orphan := range orphans {
		// An engine may be unable to remove what is left of one that does not run, as when it was stopped
		// in mid-start and leaked a mount. Removal succeeds once that is gone, at the latest after a reboot.
		if reaped[orphan.ID] = w.reaped[orphan.ID]; orphan.Running || time.Since(reaped[orphan.ID]) >= reapAgainAfter {
			w.log.Debug("removing an orphaned browser", "agent", orphan.ID, "started_by", orphan.Worker)
			w.browsers.discard(orphan.ID)
			reaped[orphan.ID] = time.Now()
		}
	}
	w.reaped = reaped
	return listErr
}

// orphansAmong leaves out the agents of other living workers, and those that serve a session.
func (w *Worker) orphansAmong(ctx context.Context, found []Found) ([]Found, error) {
	var starters []string
	for _, f := range found {
		starters = append(starters, f.Worker)
	}
	alive, err := w.Store.Alive(ctx, slices.Compact(slices.Sorted(slices.Values(starters))))
	found = slices.DeleteFunc(found, func(f Found) bool { return f.Worker != w.info.ID && alive[f.Worker] })
	if err != nil || len(found) == 0 {
		return nil, err
	}
	current, err := w.Sessions.Ledger(ctx)
	if err != nil {
		return nil, err
	}
	living := byID(current.Workers)
	for _, claim := range current.Held {
		if holder, alive := living[claim.Worker]; len(found) == 0 || alive && holder.Backend != w.info.Backend {
			continue
		}
		r, err := w.custody.Read(ctx, claim.ID)
		if err != nil {
			return nil, err
		}
		found = slices.DeleteFunc(found, func(f Found) bool { return f.ID == r.Agent.ID })
	}
	return found, nil
}
