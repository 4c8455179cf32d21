package job

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/progress"
)

// StartHere stores a job for request, and runs work for it in this process. If id is
// taken by the same request, it returns that job and runs nothing.
func (m *Manager) StartHere(ctx context.Context, id, kind string, request any, work func(context.Context) (any, error)) (*Record, error) {
	mine := newRecord(id, kind, request)
	mine.Caller = access.CallerOf(ctx)
	hold := access.NewHold(ctx)
	if err := json.NewEncoder(hold).Encode(request); err != nil { // It stays in memory when its caller hangs up.
		return nil, err
	}
	j, created, err := m.Store.CreateJob(ctx, mine, 0)
	if err == nil && created {
		m.performHere(ctx, j, func(ctx context.Context) (any, error) {
			defer hold.Release()
			return work(ctx)
		})
		return j, nil
	}
	hold.Release()
	if err == nil && j.Fingerprint != mine.Fingerprint {
		return nil, farm.ErrKeyReused
	}
	return j, err
}

// performHere runs work for j beyond the end of its call. A process that drains waits for it.
func (m *Manager) performHere(ctx context.Context, j *Record, work func(context.Context) (any, error)) {
	m.performing.Add(1)
	m.Background.Go(ctx, func(ctx context.Context) {
		defer m.performing.Add(-1)
		m.perform(ctx, j, work)
	})
}

// Once runs work at most once for a key within a scope, such as a session. A
// repeated call, on any replica, waits for the first one's outcome. Work goes on
// when its caller gives up. Without a key it is a plain call.
func Once[T any](ctx context.Context, m *Manager, scope, key string, request any, work func(context.Context) (T, error)) (out T, err error) {
	if key == "" {
		return work(ctx)
	}
	j, err := m.StartHere(ctx, farm.KeyedID("job", access.OwnKey(ctx, scope+"/"+key)), "keyed", request, func(ctx context.Context) (any, error) {
		ctx, cancel := context.WithTimeout(ctx, maxCallTime)
		defer cancel()
		return work(ctx)
	})
	if err != nil {
		return out, err
	}
	defer m.CancelWithCall(ctx, j.ID)
	if j, err = m.Await(ctx, j.ID, -1); err == nil {
		err = j.Outcome(&out)
	}
	return out, err
}

// Within runs work and waits up to patience for it. If it takes longer it goes
// on as a job of the given kind, which Within returns instead of a result. If
// the caller gives up before that, work is cancelled.
func Within[T any](ctx context.Context, m *Manager, kind string, patience time.Duration, work func(context.Context) (T, error)) (out T, j *Record, err error) {
	var (
		mu       sync.Mutex
		listener = ctx // who hears of progress
		last     farm.Progress
		result   T
		failure  error
	)
	finished := make(chan struct{})
	abandoned, abandon := context.WithCancelCause(context.WithoutCancel(ctx))
	m.Background.Go(ctx, func(ctx context.Context) {
		defer close(finished)
		defer abandon(nil)
		ctx, stop := context.WithTimeout(ctx, maxCallTime)
		defer stop()
		ctx, cancel := context.WithCancelCause(ctx)
		context.AfterFunc(abandoned, func() { cancel(context.Cause(abandoned)) })
		result, failure = guarded(progress.With(ctx, func(p farm.Progress) {
			mu.Lock()
			defer mu.Unlock()
			last = p
			progress.Report(listener, p)
		}), work)
	})
	select {
	case <-finished:
		return result, nil, failure
	case <-ctx.Done():
	case <-time.After(patience):
		mu.Lock()
		defer mu.Unlock()
		j = newRecord(farm.NewID("job"), kind, nil)
		j.Progress, j.Caller = last, access.CallerOf(ctx)
		j, _, err = m.Store.CreateJob(ctx, j, 0)
	}
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		abandon(err)
		return out, nil, err
	}
	m.performHere(ctx, j, func(ctx context.Context) (any, error) {
		mu.Lock()
		listener = ctx
		mu.Unlock()
		<-finished
		return result, failure
	})
	return out, j, nil
}
