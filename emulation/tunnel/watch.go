package tunnel

import (
	"context"
	"slices"
	"sync"
	"time"

	"slowlane/internal/median"
	"slowlane/internal/wait"
)

const pingEvery = 100 * time.Millisecond

// Guard returns a context that ends, with ErrDown, as soon as the tunnel drops. used tells whether a
// connection has been asked of the tunnel since.
func (e *Entry) Guard(ctx context.Context) (_ context.Context, used func() bool, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	before := e.dials.Load()
	var guarding sync.WaitGroup
	if l, err := e.await(ctx, returnWithin); err != nil {
		cancel(err)
	} else {
		guarding.Go(func() {
			select {
			case <-l.CloseChan():
				cancel(ErrDown)
			case <-ctx.Done():
			}
		})
	}
	return ctx, func() bool { return e.dials.Load() > before }, func() {
		cancel(nil)
		guarding.Wait()
	}
}

// Pace is how quick a tunnel was for a while.
type Pace struct {
	// RTT is the median round trip.
	RTT time.Duration
	// Longest is the longest round trip.
	Longest time.Duration
}

// Time pings the caller, in line with the data, until stop is called. A round trip counts less the time that
// the data ahead of it would have taken at rate, in bytes a second: the link would have held it as long.
func (e *Entry) Time(rate float64) (stop func() Pace) {
	e.mu.Lock()
	l := e.line
	e.mu.Unlock()
	if l == nil {
		return func() Pace { return Pace{} }
	}
	ctx, cancel := context.WithCancel(context.Background())
	var mu sync.Mutex
	var trips []float64
	var since time.Time // of the ping that is under way
	var ahead int64
	note := func() {
		took, queued := time.Since(since), time.Duration(0)
		if rate > 0 {
			queued = time.Duration(float64(l.received.Load()-ahead) / rate * float64(time.Second))
		}
		trips, since = append(trips, float64(max(took-queued, time.Duration(l.shortest.Load())))), time.Time{}
	}
	// A ping ends with its answer, or with the line. Nobody waits for one that hangs.
	go func() {
		for more := true; more; more = wait.Sleep(ctx, pingEvery) && !l.IsClosed() {
			mu.Lock()
			since, ahead = time.Now(), l.received.Load()
			mu.Unlock()
			_, _ = l.ping() // One that fails has taken long.
			mu.Lock()
			note()
			mu.Unlock()
		}
	}()
	return func() Pace {
		cancel()
		mu.Lock()
		defer mu.Unlock()
		if !since.IsZero() {
			note()
		}
		sorted := slices.Sorted(slices.Values(append(trips, float64(l.shortest.Load()))))
		return Pace{time.Duration(median.Of(sorted)), time.Duration(slices.Max(sorted))}
	}
}
