package runner

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/audit"
	"slowlane/farm/session"
	"slowlane/farm/sweep/results"
	"slowlane/internal/wait"
)

const (
	tendEvery = time.Second
	keepEvery = Lapse / 5
	// maxLosses is how many tries of a turn may be lost before it is recorded as failed.
	maxLosses = 4
	// pause keeps a turn that cannot start from spinning, and from using up its tries in one moment.
	pause = 2 * time.Second
)

// Worker takes turns of sweeps in one worker. The browsers that it uses may be any worker's.
type Worker struct {
	*Sweeper
	stop func()

	mu    sync.Mutex
	known map[string]*known // by Claim.Instance
}

// Serve takes up to atOnce turns at a time, until Close. It tends the farm's sweeps while keepsFarm says so.
func (s *Sweeper) Serve(ctx context.Context, atOnce int, keepsFarm func() bool) *Worker {
	w := &Worker{Sweeper: s, known: map[string]*known{}}
	stopTaking := s.Store.ServeTurns(atOnce, w.take)
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var tending sync.WaitGroup
	tending.Go(func() {
		for wait.Sleep(ctx, tendEvery) {
			w.forget()
			if !keepsFarm() {
				continue
			}
			if err := s.tend(ctx, false); err != nil {
				s.Logger.Debug("sweeps were not tended", "error", err)
			}
		}
	})
	w.stop = func() {
		cancel()
		stopTaking()
		tending.Wait()
	}
	return w
}

// Close hands back the turns that are under way, and waits for their browsers to end.
func (w *Worker) Close() { w.stop() }

// take handles a ticket. Whatever goes wrong here, the turn lapses and is sent again.
func (w *Worker) take(ctx context.Context, turn Turn) {
	claim, err := w.Store.ClaimTurn(ctx, turn)
	if err != nil || claim == nil {
		return
	}
	if w.Readiness.Accepting() != nil {
		w.retry(ctx, *claim, RetryLater)
		<-ctx.Done() // so that the ticket goes to another worker
		return
	}
	ctx, stop := w.keep(ctx, *claim)
	defer stop()
	why := RetryLater
	if k, err := w.recall(ctx, *claim); err == nil {
		why = w.try(access.WithCaller(ctx, k.caller), k, *claim)
	} else if wait.Sleep(ctx, pause) {
		w.Logger.Warn("a sweep could not be read", "sweep", turn.Sweep, "error", err)
	}
	if why != "" {
		w.retry(ctx, *claim, why)
	}
}

// keep gives signs of life for a claim. The context ends when the claim no longer holds.
func (w *Worker) keep(ctx context.Context, claim Claim) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	ended, unwatch := w.Store.Watch(claim.Sweep)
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
			if held, err := w.Store.KeepTurn(ctx, claim); err == nil && !held {
				cancel()
			}
		}
	})
	return ctx, func() {
		cancel()
		keeping.Wait()
	}
}

func (w *Worker) retry(ctx context.Context, claim Claim, why string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), Lapse)
	defer cancel()
	_, _ = w.Store.RetryTurn(ctx, claim, why) // else it lapses
}

// try measures a turn and records it, or says why it is to be tried again.
func (w *Worker) try(ctx context.Context, k *known, claim Claim) (why string) {
	g, at := k.grid, k.spotOf(claim.Turn)
	if len(g.Sides) > 0 {
		return w.tryRound(ctx, k, claim)
	}
	loads, err := w.measureUnlessLost(ctx, k, claim, 0, session.Placing{Need: k.needs.of(g, at, claim.Contended)})
	if ctx.Err() != nil || isBusy(err) || w.mayRegrow(k, at, farm.HasCode(err, farm.CodeGroupTooLarge)) {
		return w.later(ctx)
	}
	if err != nil {
		loads = slices.Repeat([]audit.Load{{Err: err}}, g.Users[at.step])
	}
	if i := slices.IndexFunc(loads, isLost); i >= 0 && claim.Lost < maxLosses-1 {
		return w.lost(ctx, claim, loads[i].Err)
	}
	if contended := k.needs.note(g, at, loads); contended && claim.Contended < g.Retries {
		return RetryContended
	}
	taken := make([]sidedLoad, len(loads))
	for i, l := range loads {
		taken[i] = sidedLoad{Load: l, retries: claim.Contended}
	}
	w.store(ctx, g, claim, taken)
	return ""
}

// later and lost pause before a turn is tried again, and say why it is.
func (w *Worker) later(ctx context.Context) string {
	wait.Sleep(ctx, pause)
	return RetryLater
}

func (w *Worker) lost(ctx context.Context, claim Claim, cause error) string {
	w.Logger.Warn("a sweep's run was lost, and is taken again", "sweep", claim.Sweep, "error", cause)
	wait.Sleep(ctx, pause*time.Duration(claim.Lost))
	return RetryLost
}

// sidedLoad is a load of one variant, after so many contended tries.
type sidedLoad struct {
	audit.Load
	variant, retries int
}

// isBusy reports whether the farm has no room just now, which says nothing of the turn.
func isBusy(err error) bool {
	return farm.HasCode(err, farm.CodeQueueFull, farm.CodeQueueTimeout, farm.CodeRedisUnavailable, farm.CodeDraining)
}

// runOf is what a sweep keeps of a load.
func (w *Worker) runOf(ctx context.Context, g *grid, at spot, l sidedLoad) (run results.Run) {
	if l.Err != nil {
		return results.Run{StartedAt: farm.Now().Truncate(time.Millisecond), Failure: farm.AsError(l.Err)}
	}
	run = results.RunOf(l.Run)
	run.BenchmarkIndex = l.HostIndex
	if !g.Budgets.NeedHosts() {
		run.Hosts = nil
	}
	if g.keepsCosts(at) {
		run.Requests = results.CostsOf(l.Run)
	}
	if g.keepsOwnFile(at) && w.Files.Enabled() {
		run.AuditID = w.storeOwnFile(ctx, g, l.Run)
	}
	return run
}

// store records a turn's loads, unless the claim has ended.
func (w *Worker) store(ctx context.Context, g *grid, claim Claim, loads []sidedLoad) {
	var outcome Outcome
	at, runs := g.spotOf(claim.Turn), make([]sidedRun, len(loads))
	for i, l := range loads {
		run := w.runOf(ctx, g, at, l)
		run.Round, run.Worker, run.Retries = at.round, l.Worker, l.retries+claim.Lost
		if len(g.Sides) == 0 {
			run.User = i
		}
		if l.Err != nil {
			outcome.Failed++
		} else if isContended(l.Load) {
			outcome.Contended++
		}
		runs[i] = sidedRun{run, l.variant}
	}
	if i := results.MedianRun(plainRuns(runs)); i >= 0 && g.audited(at) {
		outcome.Audit = w.offerAudit(ctx, g, claim.Turn, runs[i].Run, loads[i].Run)
	}
	outcome.Runs, _ = json.Marshal(runs) // they came from JSON
	for {
		// A measurement is worth waiting for Redis, and worth a last try by a worker that stops.
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), Lapse)
		recorded, err := w.Store.RecordTurn(attempt, claim, outcome)
		if err == nil && !recorded {
			w.discardFiles(attempt, outcome.Audit, runs)
		} else if err == nil && g.audited(at) {
			w.pruneAudits(attempt, g, claim.Turn)
		}
		cancel()
		if err == nil || !wait.Sleep(ctx, pause/4) {
			return
		}
	}
}
