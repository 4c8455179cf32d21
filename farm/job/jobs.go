package job

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/progress"
	"slowlane/farm/seal"
	"slowlane/internal/wait"
)

// Manager starts, runs and awaits jobs.
type Manager struct {
	Store Store
	// SealKeys seal requests and replies that may hold secrets.
	SealKeys seal.Keys
	// QueueLimit is the most durable jobs that may be unfinished.
	QueueLimit int
	Background *wait.Background
	Logger     *slog.Logger

	performing atomic.Int64
}

// Performing reports whether a job runs here that no other process could take up.
func (m *Manager) Performing() bool { return m.performing.Load() > 0 }

// Submit queues a durable job, whose id starts with its kind. With a key,
// submitting again returns the same job.
func (m *Manager) Submit(ctx context.Context, kind, key string, request any, holdsSecrets bool) (j *Record, err error) {
	j = newRecord(farm.NewID(kind), kind, request)
	if key != "" {
		j.ID = farm.KeyedID(kind, access.OwnKey(ctx, key))
	}
	j.Durable, j.State, j.Caller = true, farm.JobQueued, access.CallerOf(ctx)
	if j.Request, err = json.Marshal(request); err != nil {
		return nil, err
	}
	if holdsSecrets {
		if err := m.sealPart(j); err != nil {
			return nil, err
		}
	}
	stored, _, err := m.Store.CreateJob(ctx, j, m.QueueLimit)
	if err == nil && stored.Fingerprint != j.Fingerprint {
		return nil, farm.ErrKeyReused
	}
	return stored, err
}

// Func does one kind of durable job. It may run more than once for a job.
type Func func(ctx context.Context, j *Record) (result any, err error)

// Private is a result that may quote a page, and so is stored encrypted.
type Private struct{ Result any }

// MarshalJSON writes the result itself.
func (p Private) MarshalJSON() ([]byte, error) { return json.Marshal(p.Result) }

// Run takes a durable job and runs it, unless it is finished or in other
// hands. If ctx ends first, the job is left for another worker.
func (m *Manager) Run(ctx context.Context, id string, kinds map[string]Func) error {
	var taken bool
	j, err := m.Store.UpdateJob(ctx, id, func(j *Record) bool {
		taken = j.State == farm.JobQueued || j.Lapsed()
		if !taken {
			return false
		}
		j.State, j.SeenAt = farm.JobRunning, farm.Now()
		j.Attempts++
		if j.Attempts-j.HandedBack > maxAttempts || kinds[j.Kind] == nil {
			j.finish(nil, farm.Errorf(http.StatusServiceUnavailable, farm.CodeJobLost, "no worker could finish this %s job in %d tries", j.Kind, j.Attempts-1).
				WithHint("Check the workers' logs and versions, then ask again."))
		}
		return true
	})
	if err == nil && taken && !j.Finished() {
		m.perform(access.WithCaller(ctx, j.Caller), j, func(ctx context.Context) (any, error) {
			if err := m.unsealPart(j); err != nil {
				return nil, err
			}
			return kinds[j.Kind](ctx, j)
		})
	}
	return err
}

// perform runs work for a job that the caller holds, and stores its progress,
// signs of life and outcome.
func (m *Manager) perform(outer context.Context, j *Record, work func(context.Context) (any, error)) {
	ctx, cancel := context.WithCancel(outer)
	defer cancel()
	update := func(change func(*Record)) error {
		storeCtx, done := wait.CleanupContext(ctx)
		defer done()
		_, err := m.Store.UpdateJob(storeCtx, j.ID, func(now *Record) bool {
			if now.Attempts != j.Attempts || now.Finished() {
				cancel() // it was taken from us
				return false
			}
			now.SeenAt = farm.Now()
			change(now)
			return true
		})
		if err != nil {
			m.Logger.Warn("a job's state was not stored", "job", j.ID, "error", err)
		}
		return err
	}
	var beating sync.WaitGroup
	beating.Go(func() { m.untilFinished(ctx, j.ID, cancel) })
	beating.Go(func() {
		for wait.Sleep(ctx, Lapse/5) {
			_ = update(func(*Record) {})
		}
	})
	result, err := guarded(progress.With(ctx, func(p farm.Progress) { _ = update(func(j *Record) { j.Progress = p }) }), work)
	cancel()
	beating.Wait()
	conclude := func(j *Record) {
		if err != nil && j.Durable && outer.Err() != nil {
			j.HandedBack++
			j.SeenAt = time.Time{} // lapsed at once
			return
		}
		j.finish(result, err)
		if _, private := result.(Private); j.Failure == nil && (!j.Durable || private) { // a call's reply holds whatever its caller asked for
			_ = m.sealPart(j) // which fails only without a key, and then does nothing
		}
	}
	// The outcome waits for a Redis that restarts. Else the work would be done again, or a call's reply lost.
	for ended := time.Now(); farm.HasCode(update(conclude), farm.CodeRedisUnavailable); {
		if time.Since(ended) > Lapse || !wait.Sleep(outer, Lapse/50) {
			return
		}
	}
}

// guarded keeps a panic in work that runs on its own goroutine from ending the process.
func guarded[T any](ctx context.Context, work func(context.Context) (T, error)) (result T, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = farm.Errorf(http.StatusInternalServerError, farm.CodeInternal, "the call panicked: %v", p).WithHint("This is a bug in Slowlane.")
		}
	}()
	return work(ctx)
}

// Await waits for a job to finish, passing its progress on to ctx. When
// patience runs out it returns the job as it is; a negative patience has no end.
func (m *Manager) Await(ctx context.Context, id string, patience time.Duration) (*Record, error) {
	var told farm.Progress
	return wait.Until(ctx, m.Store, id, patience, func() (*Record, bool, error) {
		j, err := m.Store.Job(ctx, id)
		if err == nil && !access.CallerOf(ctx).Sees(j.Caller.Owner) {
			err = ErrNotFound(id)
		}
		if err == nil && j.Finished() {
			err = m.unsealPart(j)
		}
		if err != nil {
			return nil, false, err
		}
		if j.Lapsed() && !j.Durable {
			j.finish(nil, farm.Errorf(http.StatusServiceUnavailable, farm.CodeInterrupted, "the server that ran this call stopped; part of it may have happened").
				WithHint("Look at the page before you try again."))
		}
		if j.Progress != told {
			told = j.Progress
			progress.Report(ctx, told)
		}
		return j, j.Finished(), nil
	})
}

// sealPart encrypts the request of a job that is to run, or the result of one that has.
func (m *Manager) sealPart(j *Record) (err error) {
	part := j.sealedPart()
	if j.Sealed, err = m.SealKeys.Seal(j.ID, *part); j.Sealed != nil {
		j.Format, *part = seal.SealedFormat, nil
	}
	return err
}

// unsealPart reverses sealPart, on a job that is not stored again.
func (m *Manager) unsealPart(j *Record) (err error) {
	if j.Sealed != nil {
		*j.sealedPart(), err = m.SealKeys.Unseal(j.ID, j.Sealed)
	}
	return err
}

// Cancel ends a job that has not finished. Whoever runs it sees that, and stops.
func (m *Manager) Cancel(ctx context.Context, id string) (*Record, error) {
	ctx, cancel := wait.CleanupContext(ctx)
	defer cancel()
	return m.Store.UpdateJob(ctx, id, func(j *Record) bool {
		if j.Finished() {
			return false
		}
		j.finish(nil, farm.ErrCancelled)
		return true
	})
}

// CancelWithCall ends the job that a call has started, if the call was cancelled.
func (m *Manager) CancelWithCall(ctx context.Context, id string) {
	if !farm.Cancelled(ctx) {
		return
	}
	if _, err := m.Cancel(ctx, id); err != nil {
		m.Logger.Warn("a job was not cancelled", "job", id, "error", err)
	}
}

// untilFinished calls stop as soon as a job is finished in the store, unless ctx ends first.
func (m *Manager) untilFinished(ctx context.Context, id string, stop func()) {
	_, _ = wait.Until(ctx, m.Store, id, -1, func() (struct{}, bool, error) {
		j, err := m.Store.Job(ctx, id)
		finished := err == nil && j.Finished()
		if finished {
			stop()
		}
		return struct{}{}, finished, nil
	})
}

// FailIfBegunBy ends a job with why, if the token began it and it has not finished. Whoever runs it sees that, and stops.
func (m *Manager) FailIfBegunBy(ctx context.Context, id, tokenID string, why error) (failed bool, err error) {
	_, err = m.Store.UpdateJob(ctx, id, func(j *Record) bool {
		failed = j.Caller.TokenID == tokenID && !j.Finished()
		if failed {
			j.finish(nil, why)
		}
		return failed
	})
	return failed, err
}

// EndBegunBy fails the durable jobs that a revoked token began, and counts them.
func (m *Manager) EndBegunBy(ctx context.Context, t farm.Token) (count int, err error) {
	ids, err := m.Store.OpenJobs(ctx, t.Owner)
	why := farm.Errorf(http.StatusGone, farm.CodeTokenRevoked, "the token %s, which began this, was revoked", t.ID).WithHint("Start it again with another.")
	for _, id := range ids {
		failed, err := m.FailIfBegunBy(ctx, id, t.ID, why)
		if err != nil && !farm.HasCode(err, farm.CodeJobNotFound) {
			return count, err
		}
		if failed {
			count++
		}
	}
	return count, err
}
