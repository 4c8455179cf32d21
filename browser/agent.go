// Package browser is the lease agent: the process beside one Chrome, which
// holds its conditions and its deadline and serves one lease. The package itself
// has the agent's routes, its clock and its lease. Its parts are:
//
//	chrome              the process, its pipe, Eval and World
//	emulate             conditions in every target
//	relay               raw CDP clients and their filter
//	interact            steps, their stopwatch, and snapshots (outline)
//	observe, state      recording what pages do; copying a login
//	live, video         the live view; filming tabs
//	reach               the way of the session, and of each run, to its site
//	audit               one run: trace, verdict, diagnose, grade, and the lighthouse engine
//	proof               calibration, verify and fidelity
//	profile, sourcemap  from V8's samples to the functions at fault; finding and reading source maps
//	speculate           forks, with the write gate, the shared cache and prefetch
//
// A cpu_rate reaches Chrome in these steps. farm.Decode reads it into
// emulation.Conditions, whose Resolve checks it and gives a Profile of numbers.
// The ledger charges the lease its share. The agent gets the conditions with the
// lease or a later change, and emulate.Emulator.Apply resolves them for its host.
// Then emulation/governor pauses the renderers' threads, or for the cdp engine
// emulate/settings.go sends Chrome's throttle to each tab and frame before it runs.
package browser

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"slowlane/browser/chrome"
	"slowlane/browser/emulate"
	"slowlane/browser/proof"
	"slowlane/browser/reach"
	"slowlane/emulation"
	"slowlane/emulation/egress"
	"slowlane/emulation/governor"
	"slowlane/emulation/link"
	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/internal/redact"
)

const (
	// abandonedAfter is how long a warm agent lives without a check from its worker.
	abandonedAfter = 15 * time.Second
	// lingerFor is how long an ended agent waits to tell a worker why it ended.
	// Its Chrome and its files are gone by then.
	lingerFor    = 10 * time.Second
	endAbandoned = "abandoned"
)

// Config is all that an agent is given.
type Config struct {
	Listener net.Listener
	// Secret is the bearer token of every call.
	Secret string
	// Dir is the agent's own. It is removed at the end.
	Dir string
	// Chrome and Lighthouse are paths; "" finds the installed one.
	Chrome, Lighthouse string
	NoSandbox          bool
	Logger             *slog.Logger
}

// Agent is one lease agent.
type Agent struct {
	Config
	routes *http.ServeMux
	// life ends, with an ending as its cause, when the lease does.
	life     context.Context
	end      context.CancelCauseFunc
	cleaned  chan struct{} // closed when Chrome and the files are gone
	told     chan struct{} // closed when a worker has been given the end reason
	tellOnce sync.Once
	clock    *clock
	secrets  atomic.Pointer[redact.Redactor] // the browser's, once there is one
	relays   sync.WaitGroup                  // raw clients, whose sockets the HTTP server has let go of

	// Set by start, before any call that uses them is served.
	browser  *chrome.Browser
	emulator *emulate.Emulator
	monitor  *proof.Monitor
	sites    *reach.Sites
	closers  []func()
	unclaim  func()
	driving
	observing
	forking
	filming

	mu         sync.Mutex
	sessionID  string
	localFiles bool // see agent.Egress
	status     agent.Status
	changed    chan struct{} // closed and replaced when status may have changed
}

// ending is why a lease ends.
type ending struct {
	reason  string
	failure *farm.Error
}

func (e ending) Error() string { return "session ended: " + e.reason }

// Run serves one lease, and returns when it has ended and nothing is left of it.
func Run(ctx context.Context, c Config) {
	a := &Agent{
		Config: c, routes: http.NewServeMux(), cleaned: make(chan struct{}), told: make(chan struct{}), changed: make(chan struct{}),
		unclaim: func() {},
		status:  agent.Status{Protocol: agent.Protocol, Emulation: emulation.None().Report()},
	}
	a.life, a.end = context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { a.endWith(farm.EndShutdown) })()
	a.clock = newClock(abandonedAfter, a.endWith)
	defer a.clock.stop()

	a.controlRoutes()
	server := &http.Server{Handler: a.guard(a.routes), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(c.Listener) })

	if err := a.start(); err != nil {
		a.end(ending{farm.EndStartFailed, farm.AsError(err)})
	} else {
		defer time.AfterFunc(time.Second, a.slimIfWarm).Stop()
		select {
		case <-a.life.Done():
		case <-a.browser.Done():
			a.endWith(farm.EndCrashed)
		}
	}
	a.handOverVideos()
	a.cleanUp()

	// Nobody needs to be told of these: they follow from the clock, or nobody is left.
	if reason := a.ending().reason; !slices.Contains([]string{farm.EndExpired, farm.EndShutdown, endAbandoned}, reason) {
		select {
		case <-a.told:
		case <-ctx.Done():
		case <-time.After(lingerFor):
		}
	}
	lastAnswers, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if server.Shutdown(lastAnswers) != nil {
		_ = server.Close()
	}
	serving.Wait()
	a.unclaim()
	a.relays.Wait()
}

// start launches Chrome and all that works on it.
func (a *Agent) start() error {
	path, err := chrome.Find(a.Chrome)
	if err != nil {
		return err
	}
	dir := filepath.Join(a.Dir, "chrome")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	proxy, err := link.Listen(link.Options{Closed: true, Logger: a.Logger})
	if err != nil {
		return err
	}
	a.onClose(func() { _ = proxy.Close() })
	release, err := egress.Claim(egress.Leases, proxy.Addr())
	if err != nil {
		return err
	}
	a.onClose(release)
	// The agent's own port outlasts the rest, while it waits to tell why it ended.
	if release, err = egress.Claim(egress.Leases, a.Listener.Addr().String()); err != nil {
		return err
	}
	a.unclaim = release
	b, err := chrome.Launch(a.life, chrome.Options{Path: path, Dir: dir, NoSandbox: a.NoSandbox, Proxy: proxy, Logger: a.Logger})
	if err != nil {
		return err
	}
	a.browser, a.emulator, a.monitor = b, emulate.New(b, a.Logger), proof.NewMonitor(b.PID())
	a.secrets.Store(&b.Secrets)
	a.emulator.SpareBlankTab(b.Tabs()[0])
	a.onClose(a.monitor.Close)
	a.onClose(func() { _ = a.emulator.Close() })
	b.Watch(chrome.Hook{Attached: func(*chrome.Target) { a.refresh() }, Detached: func(*chrome.Target) { a.refresh() }})

	a.startReaching()
	a.leaseRoutes()
	a.verifyRoutes()
	a.liveRoutes()
	a.startObserving()
	a.startDriving()
	a.startForking()
	a.filmingRoutes()
	a.auditRoutes()
	if err := b.Tabs()[0].Flush(a.life); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.status.Browser, a.status.Sandbox = b.Version().Product, b.Sandboxed()
	a.status.NoGovernor = governor.Available() != nil
	a.announce()
	return nil
}

// slimIfWarm returns the memory that starting took. A browser that was leased at once would only take it again.
func (a *Agent) slimIfWarm() {
	a.mu.Lock()
	warm := a.sessionID == ""
	a.mu.Unlock()
	if warm {
		debug.FreeOSMemory()
	}
}

// onClose adds to what runs, last first, after Chrome has been killed. Call it during start.
func (a *Agent) onClose(f func()) { a.closers = append(a.closers, f) }

func (a *Agent) cleanUp() {
	if a.browser != nil {
		a.browser.Close()
	}
	for _, f := range slices.Backward(a.closers) {
		f()
	}
	// Chrome's helpers may still write for a moment as they die.
	for try := 0; os.RemoveAll(a.Dir) != nil && try < 20; try++ {
		time.Sleep(25 * time.Millisecond)
	}
	e := a.ending()
	a.Logger.Info("the lease has ended", "reason", e.reason)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.status.EndReason, a.status.Failure = e.reason, e.failure
	a.announce()
	close(a.cleaned)
}

func (a *Agent) endWith(reason string) { a.end(ending{reason: reason}) }

// ending says why the lease has ended. Its reason is "" while it has not.
func (a *Agent) ending() ending {
	e, _ := errors.AsType[ending](context.Cause(a.life))
	return e
}

// refresh brings the status up to date with the emulator, and returns it.
func (a *Agent) refresh() agent.Status {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.status.Seq == 0 || a.status.EndReason != "" { // There may be no emulator.
		return a.status
	}
	next := a.status
	next.Emulation, next.SpinningRenderers = a.emulator.Report(0), a.emulator.SpinningRenderers()
	was, _ := json.Marshal(a.status)
	if is, _ := json.Marshal(next); string(is) != string(was) {
		a.status = next
		a.announce()
	}
	return a.status
}

// announce wakes those who wait for a newer status. The caller holds mu.
func (a *Agent) announce() {
	a.status.Seq++
	close(a.changed)
	a.changed = make(chan struct{})
}
