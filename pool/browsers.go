package pool

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"slowlane/emulation/governor/procfs"
	"slowlane/farm/agent"
)

const (
	// refillAfter keeps the next launch from slowing the first moments of the
	// session that took a warm browser.
	refillAfter = 250 * time.Millisecond
	retryAfter  = 5 * time.Second
)

// browser is an agent whose Chrome is up.
type browser struct {
	ref    agent.Ref
	status agent.Status
	// unwatch ends the checks on it while it is warm.
	unwatch context.CancelFunc
	// kept stays warm even if the pool has no room for it.
	kept bool
}

type launched struct {
	browser *browser
	err     error
}

// browsers is a worker's agents: it starts them, a few at a time, keeps some
// warm, and hands each out once.
type browsers struct {
	driver     Driver
	worker     string
	target     int
	launches   int
	log        *slog.Logger
	running    context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
	// cluster is the driver again, if it is one; place is then what it says of itself.
	cluster Cluster
	place   Place
	nodes   nodeIndexes
	// hostLoad is nil unless the place SharesCPU.
	hostLoad func() procfs.Host

	mu        sync.Mutex
	owned     map[string]bool // agents that this worker answers for
	warm      []*browser
	waiters   []chan launched
	launching int
	hurried   int          // the waiters that are no runs
	runAt     time.Time    // when a run last asked for a browser
	pause     *time.Timer  // set while launches for the warm pool are put off
	problem   error        // why the last launch failed or is delayed
	failures  int          // in a row
	newest    agent.Status // of the browser that started last
	// starved counts the leases that wait for room in the cluster. Meanwhile nothing is kept warm.
	starved int
	// filling is the context of the warm pool's launches.
	filling     context.Context
	stopFilling context.CancelFunc
}

func newBrowsers(driver Driver, worker string, warm, launches int, log *slog.Logger) *browsers {
	b := &browsers{driver: driver, worker: worker, target: warm, launches: launches, log: log, owned: map[string]bool{}}
	b.running, b.stop = context.WithCancel(context.Background())
	b.filling, b.stopFilling = context.WithCancel(b.running)
	b.cluster, _ = driver.(Cluster)
	return b
}

// open begins to fill the warm pool. first, unless it is nil, joins it if there is room or keep is set.
func (b *browsers) open(first *browser, keep bool) {
	if first != nil && !keep && b.target == 0 {
		b.discard(first.ref.ID)
		first = nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if first != nil {
		first.kept = keep
		b.offer(launched{browser: first})
	}
	b.fill()
}

// close stops the warm agents, and with all also those that are leased.
func (b *browsers) close(all bool) {
	b.mu.Lock()
	b.stop()
	b.mu.Unlock()
	b.background.Wait()
	b.mu.Lock()
	doomed := slices.Collect(maps.Keys(b.owned))
	if !all {
		doomed = nil
		for _, warm := range b.warm {
			doomed = append(doomed, warm.ref.ID)
		}
	}
	b.mu.Unlock()
	var stopping sync.WaitGroup
	for _, id := range doomed {
		stopping.Go(func() { b.discard(id) })
	}
	stopping.Wait()
}

func (b *browsers) state() (warm int, problem string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.problem != nil {
		problem = b.problem.Error()
	}
	return len(b.warm), problem
}

func (b *browsers) lastFailure() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.problem
}

func (b *browsers) complain(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.problem = err
}

func (b *browsers) own(id string, owned bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.owned[id] = true
	if !owned {
		delete(b.owned, id)
	}
}

func (b *browsers) owns(id string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.owned[id]
}

// discard removes all that is left of an agent. If that fails, the reaper tries again.
func (b *browsers) discard(id string) {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	if err := b.driver.Stop(ctx, id); err != nil {
		b.log.Warn("a browser could not be removed", "agent", id, "error", err)
	}
	b.own(id, false)
}

// take returns a browser that nobody has used, waiting for a launch if none is warm.
func (b *browsers) take(ctx context.Context, forRun bool) (*browser, error) {
	b.mu.Lock()
	if forRun {
		b.runAt = time.Now()
	} else {
		b.hurried++
		defer func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.hurried--
		}()
	}
	turn := make(chan launched, 1)
	if len(b.warm) > 0 {
		turn <- launched{browser: b.oldestWarm()}
	} else {
		b.waiters = append(b.waiters, turn)
	}
	b.fill()
	b.mu.Unlock()
	select {
	case got := <-turn:
		return got.browser, got.err
	case <-ctx.Done():
	}
	b.mu.Lock()
	b.waiters = slices.DeleteFunc(b.waiters, func(w chan launched) bool { return w == turn })
	b.mu.Unlock()
	select {
	case got := <-turn: // It came just now.
		return got.browser, got.err
	default:
		return nil, context.Cause(ctx)
	}
}

// oldestWarm takes a browser out of the warm pool. The caller holds mu.
func (b *browsers) oldestWarm() *browser {
	oldest := b.warm[0]
	oldest.unwatch()
	b.warm = b.warm[1:]
	b.putOff(refillAfter)
	return oldest
}

// putOff delays launches that nobody waits for. The caller holds mu.
func (b *browsers) putOff(d time.Duration) {
	if b.pause == nil {
		b.pause = time.AfterFunc(d, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.pause = nil
			b.fill()
		})
	}
}

// backOff counts a failed launch, and returns the pause before the next. It
// grows on a cluster, where each try may be a pull from a registry. The caller holds mu.
func (b *browsers) backOff() time.Duration {
	b.failures++
	if b.cluster == nil {
		return retryAfter
	}
	return retryAfter * time.Duration(min(b.failures, 12))
}

// fill starts the launches that are due. The caller holds mu.
func (b *browsers) fill() {
	want := len(b.waiters)
	if b.pause == nil && b.starved == 0 {
		want += b.target - len(b.warm)
	}
	most := b.launches
	if b.isGentle() {
		most = max(1, most/2)
	}
	for ; b.launching < min(want, most) && b.running.Err() == nil; b.launching++ {
		ctx := b.filling
		b.background.Go(func() {
			b.awaitIdleCore(ctx)
			next, err := b.start(ctx, 0, func(d *Delay) { b.complain(d) })
			b.mu.Lock()
			defer b.mu.Unlock()
			b.launching--
			if err != nil && ctx.Err() == nil {
				b.log.Error("a browser did not start", "error", err)
				b.problem = err
				b.putOff(b.backOff())
			}
			b.offer(launched{next, err})
			b.fill()
		})
	}
}

// offer gives the outcome of a launch to the first waiter, or keeps the browser
// warm. The caller holds mu.
func (b *browsers) offer(l launched) {
	if len(b.waiters) > 0 {
		b.waiters[0] <- l
		b.waiters = b.waiters[1:]
		return
	}
	if l.err != nil {
		return
	}
	ctx, cancel := context.WithCancel(b.running)
	l.browser.unwatch = cancel
	b.warm = append(b.warm, l.browser)
	b.background.Go(func() { b.keepWarm(ctx, l.browser) })
}

// keepWarm checks on an agent, which would exit otherwise, until it is taken or must go.
func (b *browsers) keepWarm(ctx context.Context, warm *browser) {
	status := warm.status
	for since := time.Now(); ; {
		var err error
		status, err = check(ctx, warm.ref, status.Seq)
		died := err != nil || status.EndReason != ""
		old := b.place.WarmFor > 0 && time.Since(since) >= b.place.WarmFor
		b.mu.Lock()
		taken := ctx.Err() != nil
		// A waiter that gave up leaves its browser to the pool.
		surplus := len(b.warm) > b.target && !warm.kept
		goes := !taken && (died || old || surplus)
		if goes {
			warm.unwatch()
			b.warm = slices.DeleteFunc(b.warm, func(w *browser) bool { return w == warm })
			b.putOff(refillAfter)
		}
		b.mu.Unlock()
		if goes {
			if died {
				b.log.Warn("a warm browser died", "agent", warm.ref.ID, "reason", status.EndReason, "error", err)
			}
			b.discard(warm.ref.ID)
		}
		if taken || goes {
			return
		}
	}
}
