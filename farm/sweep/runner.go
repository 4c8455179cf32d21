package sweep

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"

	"slowlane/farm"
	"slowlane/farm/sweep/results"
)

const (
	tendEvery = time.Second
	keepEvery = farm.SweepLapse / 5
	// maxLosses is how many tries of a turn may be lost before it is recorded as failed.
	maxLosses = 4
	// pause keeps a turn that cannot start from spinning, and from using up its tries in one moment.
	pause = 2 * time.Second
)

// Runner takes turns of sweeps in one worker. The browsers that it uses may be any worker's.
type Runner struct {
	Sweeper
	stop func()

	mu      sync.Mutex
	known   map[string]*known  // by SweepClaim.Instance
	indexes map[string]float64 // by worker
}

// Serve takes up to atOnce turns at a time, until Close.
func (s Sweeper) Serve(ctx context.Context, atOnce int) (*Runner, error) {
	r := &Runner{Sweeper: s, known: map[string]*known{}}
	stopTaking, err := s.Store.ServeTurns(atOnce, r.take)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var tending sync.WaitGroup
	tending.Go(func() {
		for farm.Sleep(ctx, tendEvery) {
			if err := s.tend(ctx, false); err != nil {
				s.Logger.Debug("sweeps were not tended", "error", err)
			}
			r.forget()
		}
	})
	r.stop = func() {
		cancel()
		stopTaking()
		tending.Wait()
	}
	return r, nil
}

// Close hands back the turns that are under way, and waits for their browsers to end.
func (r *Runner) Close() { r.stop() }

// take handles a ticket. Whatever goes wrong here, the turn lapses and is sent again.
func (r *Runner) take(ctx context.Context, turn farm.SweepTurn) {
	claim, err := r.Store.ClaimTurn(ctx, turn)
	if err != nil || claim == nil {
		return
	}
	if r.Accepting() != nil {
		r.retry(ctx, *claim, farm.RetryLater)
		<-ctx.Done() // so that the ticket goes to another worker
		return
	}
	ctx, stop := r.keep(ctx, *claim)
	defer stop()
	why := farm.RetryLater
	if k, err := r.recall(ctx, *claim); err == nil {
		why = r.try(farm.WithCaller(ctx, k.caller), k, *claim)
	} else if farm.Sleep(ctx, pause) {
		r.Logger.Warn("a sweep could not be read", "sweep", turn.Sweep, "error", err)
	}
	if why != "" {
		r.retry(ctx, *claim, why)
	}
}

// keep gives signs of life for a claim. The context ends when the claim no longer holds.
func (r *Runner) keep(ctx context.Context, claim farm.SweepClaim) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	ended, unwatch := r.Store.Watch(claim.Sweep)
	var keeping sync.WaitGroup
	keeping.Go(func() {
		defer unwatch()
		for {
			select {
			case <-ended:
			case <-time.After(keepEvery):
			case <-ctx.Done():
				return
			}
			if held, err := r.Store.KeepTurn(ctx, claim); err == nil && !held {
				cancel()
			}
		}
	})
	return ctx, func() {
		cancel()
		keeping.Wait()
	}
}

func (r *Runner) retry(ctx context.Context, claim farm.SweepClaim, why string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farm.SweepLapse)
	defer cancel()
	_, _ = r.Store.RetryTurn(ctx, claim, why) // else it lapses
}

// try measures a turn and records it, or says why it is to be tried again.
func (r *Runner) try(ctx context.Context, k *known, claim farm.SweepClaim) (why string) {
	g, at := k.grid, k.spotOf(claim.SweepTurn)
	loads := make([]load, g.Users[at.step])
	err := k.unreadable
	if claim.Lost >= maxLosses {
		err = farm.Errorf(http.StatusServiceUnavailable, "run_lost", "its worker was lost in each of %d tries", claim.Lost).WithHint("Check the workers' logs and memory.")
	} else if err == nil {
		err = r.measure(ctx, g, at, loads, r.minShare(k, claim))
	}
	if ctx.Err() != nil {
		return farm.RetryLater
	}
	busy := slices.ContainsFunc([]string{"queue_full", "queue_timeout", "redis_unavailable", "draining"}, func(code string) bool { return farm.HasCode(err, code) })
	if busy || r.mayRegrow(k, at, farm.HasCode(err, "group_too_large")) {
		farm.Sleep(ctx, pause)
		return farm.RetryLater
	}
	for i := range loads {
		loads[i].err = cmp.Or(loads[i].err, err)
	}
	if i := slices.IndexFunc(loads, load.lost); i >= 0 && claim.Lost < maxLosses-1 {
		r.Logger.Warn("a sweep's run was lost, and is taken again", "sweep", claim.Sweep, "error", loads[i].err)
		farm.Sleep(ctx, pause*time.Duration(claim.Lost))
		return farm.RetryLost
	}
	contended := slices.ContainsFunc(loads, load.contended)
	if r.noteContention(k, contended); contended && claim.Contended < g.Retries {
		return farm.RetryContended
	}
	r.store(ctx, g, claim, loads)
	return ""
}

// store records a turn's loads, unless the claim has ended.
func (r *Runner) store(ctx context.Context, g *grid, claim farm.SweepClaim, loads []load) {
	var outcome farm.SweepOutcome
	at, runs := g.spotOf(claim.SweepTurn), make([]results.Run, len(loads))
	for i, l := range loads {
		run := &runs[i]
		if l.err != nil {
			run.StartedAt, run.Failure = farm.Now().Truncate(time.Millisecond), farm.AsError(l.err)
			outcome.Failed++
		} else {
			*run = results.RunOf(l.audit)
			run.BenchmarkIndex = r.indexOf(ctx, l.worker)
			if !g.Budgets.NeedHosts() {
				run.Hosts = nil
			}
		}
		if l.contended() {
			outcome.Contended++
		}
		run.Round, run.User, run.Worker, run.Retries = at.round, i, l.worker, claim.Contended+claim.Lost
	}
	if i := results.MedianRun(runs); i >= 0 && g.audited(at) {
		outcome.Audit = r.offerAudit(ctx, g, claim.SweepTurn, runs[i], loads[i].audit)
	}
	outcome.Runs, _ = json.Marshal(runs) // they came from JSON
	for {
		// A measurement is worth waiting for Redis, and worth a last try by a worker that stops.
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), farm.SweepLapse)
		recorded, err := r.Store.RecordTurn(attempt, claim, outcome)
		if err == nil && !recorded {
			r.discard(attempt, outcome.Audit)
		} else if err == nil && g.audited(at) {
			r.pruneAudits(attempt, g, claim.SweepTurn)
		}
		if cancel(); err == nil || !farm.Sleep(ctx, pause/4) {
			return
		}
	}
}
