package farm

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// pinged is a Store that can only be pinged.
type pinged struct {
	Store
	err error
}

func (p pinged) Ping(context.Context) error { return p.err }

func TestProbesShareOneCheckAndDoNotWaitForASlowOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewService(Config{Store: pinged{}})
		defer s.Close()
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
		s := NewService(Config{Store: pinged{err: Errorf(http.StatusServiceUnavailable, code, "no")}})
		if err := s.TakingTraffic(t.Context()); (err == nil) != kept {
			t.Errorf("%s gave %v", code, err)
		}
		s.Drain()
		if err := s.TakingTraffic(t.Context()); !HasCode(err, "draining") {
			t.Errorf("%s while draining gave %v", code, err)
		}
	}
}
