package pool

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"slowlane/farm"
)

const (
	launchTimeout = 60 * time.Second
	// checkFor is how long one check on an agent waits for news.
	checkFor = 5 * time.Second
	// refillAfter keeps the next launch from slowing the first moments of the
	// session that took a warm browser.
	refillAfter = 250 * time.Millisecond
	retryAfter  = 5 * time.Second
)

// browser is an agent whose Chrome is up.
type browser struct {
	ref    farm.AgentRef
	status farm.AgentStatus
	// unwatch ends the checks on it while it is warm.
	unwatch context.CancelFunc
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

	mu        sync.Mutex
	owned     map[string]bool // agents that this worker answers for
	warm      []*browser
	waiters   []chan launched
	launching int
	pause     *time.Timer // set while launches for the warm pool are put off
	problem   string
}

func newBrowsers(driver Driver, worker string, warm, launches int, log *slog.Logger) *browsers {
	b := &browsers{driver: driver, worker: worker, target: warm, launches: launches, log: log, owned: map[string]bool{}}
	b.running, b.stop = context.WithCancel(context.Background())
	return b
}

// open begins to fill the warm pool. first joins it, if there is room or keep is set.
func (b *browsers) open(first *browser, keep bool) {
	if keep = keep || b.target > 0; !keep {
		b.discard(first.ref.ID)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if keep {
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
	return len(b.warm), b.problem
}

func (b *browsers) own(id string, owned bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.owned[id] = true; !owned {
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
func (b *browsers) take(ctx context.Context) (*browser, error) {
	b.mu.Lock()
	turn := make(chan launched, 1)
	if len(b.warm) > 0 {
		b.warm[0].unwatch()
		turn <- launched{browser: b.warm[0]}
		b.warm = b.warm[1:]
		b.putOff(refillAfter)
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

// fill starts the launches that are due. The caller holds mu.
func (b *browsers) fill() {
	want := len(b.waiters)
	if b.pause == nil {
		want += b.target - len(b.warm)
	}
	for ; b.launching < min(want, b.launches) && b.running.Err() == nil; b.launching++ {
		b.background.Go(func() {
			next, err := b.launch(b.running)
			b.mu.Lock()
			defer b.mu.Unlock()
			b.launching--
			if b.problem = ""; err != nil && b.running.Err() == nil {
				b.log.Error("a browser did not start", "error", err)
				b.problem = err.Error()
				b.putOff(retryAfter)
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

// keepWarm checks on an agent, which would exit otherwise, and replaces it if it dies.
func (b *browsers) keepWarm(ctx context.Context, warm *browser) {
	status, err := warm.status, error(nil)
	for err == nil && status.EndReason == "" {
		status, err = check(ctx, warm.ref, status.Seq)
	}
	b.mu.Lock()
	died := ctx.Err() == nil
	if died {
		warm.unwatch()
		b.warm = slices.DeleteFunc(b.warm, func(w *browser) bool { return w == warm })
		b.putOff(refillAfter)
	}
	b.mu.Unlock()
	if died {
		b.log.Warn("a warm browser died", "agent", warm.ref.ID, "reason", status.EndReason, "error", err)
		b.discard(warm.ref.ID)
	}
}

// check waits for a status newer than after, or returns the same one after checkFor.
func check(ctx context.Context, agent farm.AgentRef, after int64) (status farm.AgentStatus, err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*checkFor)
	defer cancel()
	err = agent.Call(ctx, farm.AgentCheck, farm.AgentCheckRequest{After: after, WaitS: checkFor.Seconds()}, &status)
	return status, err
}

// launch starts an agent and waits for its Chrome.
func (b *browsers) launch(ctx context.Context) (_ *browser, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, launchTimeout,
		farm.Errorf(http.StatusServiceUnavailable, "start_failed", "a browser did not start within %s", launchTimeout).
			WithHint("The host may be overloaded. Run slowlane doctor on the worker."))
	defer cancel()
	ref := farm.AgentRef{ID: farm.NewID("agt"), Secret: rand.Text()}
	b.own(ref.ID, true)
	defer func() {
		if err != nil {
			b.discard(ref.ID)
		}
	}()
	if ref.Addr, err = b.driver.Start(ctx, Spec{Instance{ref.ID, b.worker}, ref.Secret}); err != nil {
		return nil, err
	}
	status, err := AwaitAgent(ctx, b.driver, ref)
	return &browser{ref: ref, status: status}, err
}

// AwaitAgent waits until a new agent's Chrome is up, or says why it is not.
func AwaitAgent(ctx context.Context, driver Driver, ref farm.AgentRef) (farm.AgentStatus, error) {
	for try := 1; ; try++ {
		status, err := check(ctx, ref, 0)
		switch {
		case ctx.Err() != nil:
			return status, context.Cause(ctx)
		case err == nil && status.Protocol != farm.AgentProtocol:
			return status, farm.Errorf(http.StatusServiceUnavailable, "agent_incompatible",
				"the lease agent speaks protocol %d, and this worker %d", status.Protocol, farm.AgentProtocol).
				WithHint("Use a browser image of the same release as the worker.")
		case err == nil && status.Failure != nil:
			return status, status.Failure
		case err == nil && status.Seq > 0 && status.EndReason == "":
			return status, nil
		case status.EndReason != "" || errors.Is(err, farm.ErrAgentUnreachable) && try%50 == 0 && !running(ctx, driver, ref.ID):
			return status, farm.Errorf(http.StatusServiceUnavailable, "start_failed", "the lease agent exited as it started").
				WithHint("Check that --image is a Slowlane browser image, and run slowlane doctor on the worker.")
		case err != nil:
			farm.Sleep(ctx, 10*time.Millisecond) // It is not listening yet.
		}
	}
}

// running is false only if the driver is sure that the agent's process has ended.
func running(ctx context.Context, driver Driver, id string) bool {
	all, err := driver.List(ctx)
	return err != nil || slices.ContainsFunc(all, func(i Found) bool { return i.ID == id && i.Running })
}
