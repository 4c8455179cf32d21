// Package emulate holds a lease's conditions and keeps them in force in every
// tab, frame and worker of its Chrome.
//
// All emulation state lives on the agent's own sessions. A raw client's
// commands are taken over (see Adopt) and merged under the lease's, because
// Chrome has no rule for two sessions that disagree.
package emulate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/chromedp/cdproto"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/target"

	"slowlane/browser/chrome"
	"slowlane/emulation"
	"slowlane/emulation/governor"
)

// confirmWithin is how long a change waits for busy pages. Their commands stay
// queued in Chrome, so they get the change as soon as they can take it.
const confirmWithin = 2 * time.Second

// Emulator applies conditions to one Chrome.
type Emulator struct {
	browser    *chrome.Browser
	settings   []*setting
	governor   *governor.Governor
	coverage   *coverage // nil without a proxy
	log        *slog.Logger
	unwatch    func()
	background sync.WaitGroup // all of which ends with the browser

	// changing lets one change run at a time. It is taken before mu.
	changing sync.Mutex

	// mu is taken on the goroutine that reads from Chrome: never wait under it.
	mu      sync.Mutex
	host    emulation.Host
	changed func() // see OnCPUChange
	state   state
	lifted  bool // see Lift; written under changing too
	outages outageClock
	unused  *chrome.Target // see SpareBlankTab
	pins    map[cdp.BrowserContextID]emulation.Profile
	targets map[*chrome.Target]*applied
	located map[cdp.BrowserContextID]bool // contexts that may read the geolocation
}

// New starts to watch b, with no conditions set. Until some are, it sends nothing.
func New(b *chrome.Browser, log *slog.Logger) *Emulator {
	_, version, _ := strings.Cut(b.Version().Product, "/")
	major, _ := strconv.Atoi(strings.Split(version, ".")[0])
	return newEmulator(b, log, settings(version, major >= firstChromeWithRules))
}

func newEmulator(b *chrome.Browser, log *slog.Logger, settings []*setting) *Emulator {
	e := &Emulator{
		changed: func() {},
		browser: b, settings: settings, governor: governor.New(b.PID(), log), log: log,
		state: state{profile: emulation.None()}, pins: map[cdp.BrowserContextID]emulation.Profile{},
		targets: map[*chrome.Target]*applied{}, located: map[cdp.BrowserContextID]bool{},
	}
	if proxy := b.Proxy(); proxy != nil {
		e.coverage = &coverage{proxy: proxy, open: map[network.RequestID]*openRequest{}}
	}
	e.SetHost(emulation.Host{})
	e.state.profile.CPU.Engine = e.host.DefaultCPUEngine()
	stopHook := b.Watch(chrome.Hook{Attached: e.attached, Detached: e.detached})
	stopEvents := chrome.On(b.Root(), target.TargetInfoChanged, func(changed target.EventTargetInfoChanged) {
		e.governor.Rescan()
		if t := b.Target(changed.TargetInfo.TargetID); t != nil && t.URL() != "" && t.URL() != "about:blank" {
			e.endSparing(t)
		}
	})
	e.unwatch = func() {
		stopHook()
		stopEvents()
	}
	return e
}

// Close stops the governor, leaving every renderer running.
func (e *Emulator) Close() error {
	e.unwatch()
	e.HoldOutages()
	select {
	case <-e.browser.Done(): // and with it all that they wait for
		e.background.Wait()
	default:
	}
	return e.governor.Close()
}

// SetHost gives the ceiling and the calibration that later changes resolve against.
func (e *Emulator) SetHost(host emulation.Host) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.host = host
	e.host.NoGovernor = host.NoGovernor || governor.Available() != nil
}

// Host is what changes resolve against.
func (e *Emulator) Host() emulation.Host {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.host
}

// OnCPUChange has f called, with no lock held, when the CPU throttle or the number of spinning
// renderers may have changed by other means than Apply or a target that comes or goes.
func (e *Emulator) OnCPUChange(f func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.changed = f
}

// Conditions are the lease's, as they were asked for.
func (e *Emulator) Conditions() emulation.Conditions {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.state.lease
}

// Profile is what is in force in a tab, or for 0 in the lease.
func (e *Emulator) Profile(tabID int) emulation.Profile {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.state.profileOf(tabID)
}

// Report describes a tab's conditions, or for 0 the lease's.
func (e *Emulator) Report(tabID int) emulation.Report {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.state.report(tabID)
}

// Pin puts a private context under p instead of the lease's profile, as far as
// the cdp engines go: the governor and the proxy still cover the whole lease.
// A second Pin replaces the first. Its commands are queued when it returns.
func (e *Emulator) Pin(id cdp.BrowserContextID, p emulation.Profile) (unpin func()) {
	defer e.announceCPU()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.pins[id] = p
	e.shapeLink()
	for t := range e.targets {
		if t.Context == id {
			e.sync(t)
		}
	}
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.pins, id)
		e.shapeLink()
	}
}

// Tab checks a request's tab_id, and returns it, or 0 if there is none.
func (e *Emulator) Tab(id *int) (int, error) {
	if id == nil {
		return 0, nil
	}
	if *id < 1 {
		return 0, &emulation.Error{Message: fmt.Sprintf("there is no tab %d", *id), Hint: "Tabs are numbered from 1."}
	}
	_, err := e.browser.Tab(*id)
	return *id, err
}

// Apply makes a change everywhere or nowhere, and reports what is then in force.
func (e *Emulator) Apply(ctx context.Context, change emulation.Change) (emulation.Report, error) {
	e.changing.Lock()
	defer e.changing.Unlock()
	tabID, err := e.Tab(change.TabID)
	if err != nil {
		return emulation.Report{}, err
	}
	e.mu.Lock()
	before := e.state
	next, err := before.with(change, tabID, e.host)
	e.mu.Unlock()
	if err != nil {
		return emulation.Report{}, err
	}
	// A caller that gives up must not leave the change half made.
	ctx = context.WithoutCancel(ctx)
	confirmed, err := e.enter(ctx, next)
	if err != nil {
		if _, undoErr := e.enter(ctx, before); undoErr != nil {
			e.log.Error("conditions could not be restored", "error", undoErr)
		}
		return emulation.Report{}, err
	}
	report := next.report(tabID)
	if change.Reset {
		report.Status = emulation.StatusCleared
	}
	if !confirmed {
		report.Warn("a page is busy or shows a dialog; the change reaches it as soon as it is free")
	}
	return report, nil
}

// enter puts s in force, and reports whether every page confirmed it in time.
func (e *Emulator) enter(ctx context.Context, s state) (confirmed bool, err error) {
	if err := e.govern(s); err != nil {
		return false, err
	}

	e.mu.Lock()
	changed := s.profile.Network.Outages != e.state.profile.Network.Outages
	e.state = s
	if changed {
		e.restartOutages()
	}
	e.shapeLink()
	var sent []command
	for t := range e.targets {
		// Workers may be paused or spinning, and reject what they do not
		// have; their commands are in order with all that follows anyway.
		if commands := e.sync(t); t.HasDOM() && !t.Crashed() {
			sent = append(sent, commands...)
		}
	}
	e.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, confirmWithin)
	defer cancel()
	confirmed = true
	for _, p := range sent {
		err := p.Wait(ctx, nil)
		refusal, refused := errors.AsType[*cdproto.Error](err)
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			confirmed = false
		case errors.Is(err, chrome.ErrClosed):
			return false, err
		case refused && !p.wished && (refusal.Code == codeInvalidParams || refusal.Code == codeNoSuchMethod):
			return false, &emulation.Error{Message: "Chrome refused the conditions: " + err.Error(), Hint: "Nothing was changed. Check the value, or use a newer Chrome."}
		}
		// Other errors say that a target went away meanwhile, that a client's
		// value was bad, or that a neighbour in the process holds the same override.
	}
	return confirmed, nil
}

// JSON-RPC's codes, which CDP uses.
const (
	codeNoSuchMethod  = -32601
	codeInvalidParams = -32602
)

func (e *Emulator) attached(t *chrome.Target) {
	e.governor.Rescan()
	if t.Type == chrome.TypeSharedWorker {
		e.gateSharedWorker(t)
	}
	if e.coverage != nil {
		e.coverage.watch(t)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.targets[t] = &applied{sent: map[*setting]string{}, wishes: map[*setting][]*wish{}}
	e.shapeLink()
	e.sync(t)
}

func (e *Emulator) detached(gone *chrome.Target) {
	if e.coverage != nil {
		e.coverage.forget(gone)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.targets, gone)
	if _, own := e.state.tabs[gone.TabID]; own && gone.Type == chrome.TypePage {
		e.state.tabs = maps.Clone(e.state.tabs)
		delete(e.state.tabs, gone.TabID)
		if e.state.displaced {
			e.background.Go(e.returnToGovernor)
		}
	}
	e.shapeLink()
	e.reassert()
}
