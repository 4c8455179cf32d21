package readiness

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"slowlane/farm"
	"slowlane/internal/wait"
)

type pinged struct{ err error }

func (p pinged) Ping(context.Context) error { return p.err }

func TestProbesShareOneCheckAndDoNotWaitForASlowOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Probe{Store: pinged{}, Background: wait.NewBackground()}
		defer s.Background.Close()
		var checks atomic.Int32
		var hangs atomic.Bool
		s.DependOn(func(ctx context.Context) error {
			checks.Add(1)
			if hangs.Load() {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		expect := func(when string, want error, wantChecks int32) {
			began := time.Now()
			var probes sync.WaitGroup
			for range 20 {
				probes.Go(func() {
					if err := s.Serving(t.Context()); !errors.Is(err, want) {
						t.Errorf("%s: %v", when, err)
					}
				})
			}
			probes.Wait()
			if checks.Load() != wantChecks || time.Since(began) > readyWithin {
				t.Errorf("%s: %d checks, and an answer after %s", when, checks.Load(), time.Since(began))
			}
		}
		expect("at first", nil, 1)
		hangs.Store(true)
		time.Sleep(passedFor)
		expect("while a check is slow", nil, 2)
		time.Sleep(checkWithin - readyWithin + time.Second)
		expect("when it has had no answer", context.DeadlineExceeded, 2)
		hangs.Store(false)
		time.Sleep(failedFor)
		expect("when it is back", nil, 3)
	})
}

func TestABalancerKeepsAnAPIThatCanServeSomeCalls(t *testing.T) {
	for code, kept := range map[string]bool{"redis_full": true, "redis_unavailable": false} {
		s := &Probe{Store: pinged{err: farm.Errorf(http.StatusServiceUnavailable, code, "no")}}
		if err := s.TakingTraffic(t.Context()); (err == nil) != kept {
			t.Errorf("%s gave %v", code, err)
		}
		s.Drain()
		if err := s.TakingTraffic(t.Context()); !farm.HasCode(err, "draining") {
			t.Errorf("%s while draining gave %v", code, err)
		}
	}
}
