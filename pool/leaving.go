package pool

import (
	"context"
	"slices"
	"sync"
	"time"

	"slowlane/farm"
	"slowlane/farm/ledger"
	"slowlane/farm/session"
	"slowlane/internal/wait"
)

// What a worker that stops does with its leases.
const (
	// EndNever leaves them for another worker, or for its own successor, to adopt.
	EndNever  = "never"
	EndAlways = "always"
	// EndIfLast ends all leases of the back end, if no worker stays to adopt them.
	EndIfLast = "last"
)

// Drain has nothing more placed on the worker. It returns when no measurement
// runs here, and no lease that Close would end, or else when ctx ends.
func (w *Worker) Drain(ctx context.Context) {
	w.withdraw(ctx)
	for {
		current, err := w.Sessions.Ledger(ctx)
		measuring := slices.ContainsFunc(current.Held, func(c ledger.Claim) bool { return c.Run && c.Worker == w.info.ID })
		// A job's further runs need another worker's browsers.
		measuring = measuring || w.jobs.Load() > 0 && slices.ContainsFunc(current.Workers, func(other farm.WorkerInfo) bool { return other.Slots > 0 })
		if err == nil && !measuring && len(w.toEnd(ctx, current)) == 0 || !wait.Sleep(ctx, 200*time.Millisecond) {
			return
		}
	}
}

func (w *Worker) withdraw(ctx context.Context) {
	w.leave()
	w.mu.Lock()
	w.info.Slots, w.info.Draining = 0, true
	w.mu.Unlock()
	_ = w.beat(ctx) // or else its heartbeat lapses
}

// ends reports whether Close ends leases. Of workers that stop together, the
// one that withdraws last sees all the others draining.
func (w *Worker) ends(current ledger.Ledger) bool {
	stays := func(other farm.WorkerInfo) bool { return other.Backend == w.info.Backend && !other.Draining }
	return w.EndLeases == EndAlways || w.EndLeases == EndIfLast && !slices.ContainsFunc(current.Workers, stays)
}

// toEnd lists the sessions that Close would end now.
func (w *Worker) toEnd(ctx context.Context, current ledger.Ledger) (sessions []*session.Record) {
	if !w.ends(current) {
		return nil
	}
	for _, c := range current.Held {
		if c.Worker != w.info.ID && w.EndLeases != EndIfLast {
			continue
		}
		if r, err := w.custody.Read(ctx, c.ID); err == nil && r.Backend == w.info.Backend {
			sessions = append(sessions, r)
		}
	}
	return sessions
}

// Close leaves the farm and stops the warm browsers.
func (w *Worker) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	w.withdraw(ctx)
	for _, stop := range w.stopTaking {
		stop()
	}
	// Without Redis, only a worker that always ends its leases knows what to do.
	current, err := w.Sessions.Ledger(ctx)
	ends := w.EndLeases == EndAlways || err == nil && w.ends(current)
	var ending sync.WaitGroup
	for _, r := range w.toEnd(ctx, current) {
		ending.Go(func() {
			if _, err := w.Sessions.End(ctx, r.ID, farm.EndShutdown); err == nil && r.Worker != w.info.ID && r.Agent.ID != "" {
				w.browsers.discard(r.Agent.ID)
			}
		})
	}
	ending.Wait()
	w.stop()
	w.background.Wait()
	w.browsers.close(ends)
	if err := w.Store.Retire(ctx, w.info.ID); err != nil {
		w.log.Warn("the worker could not sign off", "error", err)
	}
}
