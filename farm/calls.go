package farm

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"time"
)

// startHere stores mine, the job of request, and runs work for it in this process. If
// its id is taken by the same request, it returns that job and runs nothing.
func (s *Service) startHere(ctx context.Context, mine *Job, request any, work func(context.Context) (any, error)) (*Job, error) {
	mine.Caller = CallerOf(ctx)
	hold := NewHold(ctx)
	if err := json.NewEncoder(hold).Encode(request); err != nil { // It stays in memory when its caller hangs up.
		return nil, err
	}
	j, created, err := s.Store.CreateJob(ctx, mine, 0)
	if err == nil && created {
		s.performHere(ctx, j, func(ctx context.Context) (any, error) {
			defer hold.Release()
			return work(ctx)
		})
		return j, nil
	}
	if hold.Release(); err == nil && j.Fingerprint != mine.Fingerprint {
		return nil, errKeyReused
	}
	return j, err
}

// performHere runs work for j beyond the end of its call. A process that drains waits for it.
func (s *Service) performHere(ctx context.Context, j *Job, work func(context.Context) (any, error)) {
	s.performing.Add(1)
	s.Go(ctx, func(ctx context.Context) {
		defer s.performing.Add(-1)
		s.perform(ctx, j, work)
	})
}

// Once runs work at most once for a key within a scope, such as a session. A
// repeated call, on any replica, waits for the first one's outcome. Work goes on
// when its caller gives up. Without a key it is a plain call.
func Once[T any](ctx context.Context, s *Service, scope, key string, request any, work func(context.Context) (T, error)) (out T, err error) {
	if key == "" {
		return work(ctx)
	}
	j, err := s.startHere(ctx, newJob(KeyedID("job", OwnKey(ctx, scope+"/"+key)), "keyed", request), request, func(ctx context.Context) (any, error) {
		ctx, cancel := context.WithTimeout(ctx, maxCallTime)
		defer cancel()
		return work(ctx)
	})
	if err != nil {
		return out, err
	}
	defer s.cancelWithCall(ctx, j.ID)
	if j, err = s.AwaitJob(ctx, j.ID, -1); err == nil {
		err = j.Outcome(&out)
	}
	return out, err
}

// Within runs work and waits up to patience for it. If it takes longer it goes
// on as a job of the given kind, which Within returns instead of a result. If
// the caller gives up before that, work is cancelled.
func Within[T any](ctx context.Context, s *Service, kind string, patience time.Duration, work func(context.Context) (T, error)) (out T, j *Job, err error) {
	var (
		mu       sync.Mutex
		listener = ctx // who hears of progress
		last     Progress
		result   T
		failure  error
	)
	finished := make(chan struct{})
	abandoned, abandon := context.WithCancelCause(context.WithoutCancel(ctx))
	s.Go(ctx, func(ctx context.Context) {
		defer close(finished)
		defer abandon(nil)
		ctx, stop := context.WithTimeout(ctx, maxCallTime)
		defer stop()
		ctx, cancel := context.WithCancelCause(ctx)
		context.AfterFunc(abandoned, func() { cancel(context.Cause(abandoned)) })
		result, failure = guarded(WithProgress(ctx, func(p Progress) {
			mu.Lock()
			defer mu.Unlock()
			last = p
			ReportProgress(listener, p)
		}), work)
	})
	select {
	case <-finished:
		return result, nil, failure
	case <-ctx.Done():
	case <-time.After(patience):
		mu.Lock()
		defer mu.Unlock()
		j = newJob(NewID("job"), kind, nil)
		j.Progress, j.Caller = last, CallerOf(ctx)
		j, _, err = s.Store.CreateJob(ctx, j, 0)
	}
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		abandon(err)
		return out, nil, err
	}
	s.performHere(ctx, j, func(ctx context.Context) (any, error) {
		mu.Lock()
		listener = ctx
		mu.Unlock()
		<-finished
		return result, failure
	})
	return out, j, nil
}
