package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/chromedp/cdproto/cdp"

	"slowlane/browser/audit/lighthouse"
	"slowlane/browser/chrome"
	"slowlane/browser/emulate"
	"slowlane/browser/observe"
	"slowlane/browser/proof"
	"slowlane/browser/reach"
	"slowlane/browser/sourcemap"
	"slowlane/browser/state"
	"slowlane/emulation"
	"slowlane/emulation/intercept"
	"slowlane/emulation/intercept/replay"
	"slowlane/farm"
	"slowlane/farm/agent"
)

// Lease is the parts of a lease agent that a run needs.
type Lease struct {
	Browser  *chrome.Browser
	Emulator *emulate.Emulator
	Keeper   *state.Keeper
	Monitor  *proof.Monitor
	Sites    *reach.Sites
	// Files takes what a run leaves for the farm, and Dir is for what it needs meanwhile.
	Files *observe.Files
	Dir   string
	// Lighthouse is a path; "" finds the installed one.
	Lighthouse string
	// Busy keeps the lease from idling until done is called.
	Busy func() (done func())
}

// Measurer takes the runs that the farm asks of one lease. It gives each the session's login and
// conditions, and calls Run.
type Measurer struct {
	Lease
	// turn is held by the run under way: Chrome records one trace at a time, and runs would disturb each other.
	turn chan struct{}
	// armed and started are the two moments of a sweep's run that is held.
	armed, started moment
	maps           atomic.Pointer[sourcemap.Supplied]
	recorded       atomic.Pointer[replay.Recording]
}

// NewMeasurer returns the Measurer of a lease.
func NewMeasurer(lease Lease) *Measurer {
	return &Measurer{Lease: lease, turn: make(chan struct{}, 1), armed: newMoment(), started: newMoment()}
}

// SupplyMaps replaces the source maps that runs use in place of the site's.
func (m *Measurer) SupplyMaps(maps sourcemap.Supplied) { m.maps.Store(&maps) }

// TakeRecording hands over what the last run that was asked to has recorded.
func (m *Measurer) TakeRecording() (json.RawMessage, error) {
	return json.Marshal(m.recorded.Swap(nil))
}

func (m *Measurer) takeTurn(ctx context.Context) (done func(), err error) {
	select {
	case m.turn <- struct{}{}:
		return func() { <-m.turn }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Audit takes one run of an audit, again if the machine spoils it.
func (m *Measurer) Audit(ctx context.Context, req agent.RunRequest) (*farm.AuditRun, error) {
	if !req.OwnLease { // which ends with the run
		defer debug.FreeOSMemory()
	}
	for try := 1; ; try++ {
		run, err := m.measure(ctx, req, func(*Options) {})
		spoiled := errors.Is(err, ErrTraceIncomplete) || errors.Is(err, ErrNetworkChanged)
		if !spoiled || try == maxTries {
			return run, err
		}
	}
}

// copyLoginWithin bounds copying a session's login, which a page's open transaction can hold up.
const copyLoginWithin = time.Minute

// maxTries bounds the loads of one run that the machine, and not the page, spoils.
const maxTries = 3

// measure takes one load in a private context that has a tab's login and conditions, so that the
// session is left as it was, but for the tokens that the site replaces.
func (m *Measurer) measure(ctx context.Context, req agent.RunRequest, adjust func(*Options)) (*farm.AuditRun, error) {
	done, err := m.takeTurn(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	source, err := m.Browser.Tab(req.TabID)
	if err != nil {
		return nil, err
	}
	if req.URL == "" && farm.CheckURL(source.URL()) != nil {
		return nil, farm.Errorf(http.StatusConflict, farm.CodeNoPage, "tab %d shows %.100s, which cannot be audited", source.TabID, source.URL()).
			WithHint("Navigate to an http(s) page first, or give a url.")
	}
	dir, err := os.MkdirTemp(m.Dir, "audit")
	if err != nil {
		return nil, withoutPath(err)
	}
	defer os.RemoveAll(dir)
	profile := m.Emulator.Profile(source.TabID)
	conditions := profile.Report()
	o := Options{
		URL: req.TakeAuth(cmp.Or(req.URL, source.URL())), Warm: req.Cache == farm.CacheWarm,
		Timeout: time.Duration(req.TimeoutS) * time.Second, Comment: conditions.String(), Expect: *cmp.Or(req.Expect, &farm.Expect{}),
		Desktop: profile.Viewport == nil || profile.Viewport.Mobile == nil || !*profile.Viewport.Mobile,
		Steps:   req.Steps, Conditions: &profile, Dir: dir, Pictures: req.Artifacts, SourceMaps: *cmp.Or(m.maps.Load(), &sourcemap.Supplied{}),
	}
	if profile.Network.Engine == emulation.EngineLink {
		o.RoundTrip = farm.Seconds(profile.Network.LatencyMs / 1000)
	}
	if req.Engine == farm.EngineLighthouse {
		install, err := lighthouse.Find(ctx, m.Lighthouse)
		if err != nil {
			return nil, err
		}
		o.Engine = m.lighthouseEngine(install, lighthouse.Options{URL: o.URL, Desktop: o.Desktop, Timeout: o.Timeout, Dir: dir}, o.Expect)
	}
	if req.Artifacts {
		files := map[string]*io.Writer{traceName: &o.Trace, harName: &o.HAR}
		if req.Video {
			files[videoName] = &o.Video
		}
		for name, w := range files {
			file, err := os.Create(filepath.Join(dir, name))
			if err != nil {
				return nil, withoutPath(err)
			}
			defer file.Close()
			*w = file
		}
	}
	adjust(&o)
	run, err := m.runAs(ctx, source, profile, o, req)
	if err != nil {
		return nil, withoutPath(err)
	}
	if req.URL == "" {
		run.TabURL = o.URL
	}
	run.Metadata.Device, run.Metadata.Conditions = cmp.Or(conditions.Device, "none"), conditions
	if now := m.Emulator.Profile(source.TabID); leaseWide(now) != leaseWide(profile) {
		run.Report.Warnings = append(run.Report.Warnings, "The session's CPU or network was changed during the run.")
	}
	if req.Artifacts {
		run.Report.Artifacts, err = m.keepFiles(dir)
	}
	if err == nil && req.Artifacts && req.Filmstrip {
		err = m.keepFilmstrip(run)
	}
	return run, withoutPath(err)
}

// runAs runs o with the login of source and under profile, and reaches the site as req says.
func (m *Measurer) runAs(ctx context.Context, source *chrome.Target, profile emulation.Profile, o Options, req agent.RunRequest) (run *farm.AuditRun, err error) {
	alone := req.OwnLease
	copying, cancel := context.WithTimeout(ctx, copyLoginWithin)
	defer cancel()
	login, warnings, err := m.Keeper.Capture(copying, source)
	if err != nil {
		return nil, fmt.Errorf("copying the session's login: %w", err)
	}
	var recorder *replay.Recorder
	if req.Record {
		recorder = replay.NewRecorder(o.URL)
	}
	guarded, way, err := m.Sites.NewRun(ctx, intercept.Site{Site: req.Site, Page: o.URL}, recorder)
	if err != nil {
		return nil, err
	}
	private := way.Context
	// Only the timed load is throttled, as far as the rest of the lease allows.
	untimed, none := profile, emulation.None()
	untimed.CPU = none.CPU
	if !profile.Network.Offline {
		untimed.Network = none.Network
	}
	defer m.Emulator.Pin(private, untimed)()
	defer way.Close()
	if !alone {
		copied := m.Keeper.Follow(source, login, private, login)
		defer func() {
			if lost := copied.Close(ctx, true); lost != nil && run != nil {
				run.Report.Warnings = append(run.Report.Warnings, "A login that the page renewed may not have reached the session: "+lost.Error())
			}
		}()
	}
	var unthrottled error
	lift := func(lifted bool) {
		if alone {
			unthrottled = errors.Join(unthrottled, m.Emulator.Lift(lifted))
		}
	}
	lift(true)
	defer lift(false)
	var fidelities []farm.Fidelity
	var longest time.Duration // of the timed parts
	resumeOutages := m.Emulator.HoldOutages()
	defer func() { resumeOutages() }()
	o.Timed = func() func() {
		began, untime := time.Now(), way.Time(profile.Network)
		m.Emulator.Pin(private, profile)
		lift(false)
		resumeOutages()
		return func() {
			resumeOutages = m.Emulator.HoldOutages()
			untime()
			longest = max(longest, time.Since(began))
			fidelities = append(fidelities, m.Monitor.Since(began))
			m.Emulator.Pin(private, untimed)
			lift(true)
		}
	}
	openIn := func(ctx context.Context, in cdp.BrowserContextID) (*chrome.Target, error) {
		tab, err := m.Browser.NewTab(ctx, in)
		if err == nil {
			err = m.Keeper.Restore(ctx, tab, login)
		}
		return tab, err
	}
	o.Client, o.NewTab = way.Client, func(ctx context.Context) (*chrome.Target, error) { return openIn(ctx, private) }
	o.NewReplica = func(ctx context.Context, slowed bool) (*chrome.Target, func(), error) {
		id, dispose, err := m.Sites.NewCutOffContext(ctx)
		if err != nil {
			return nil, nil, err
		}
		conditions := untimed
		if slowed {
			conditions.CPU = profile.CPU
			lift(false)
		}
		unpin := m.Emulator.Pin(id, conditions)
		end := func() {
			dispose()
			unpin()
			lift(true)
		}
		tab, err := openIn(ctx, id)
		if err != nil {
			end()
		}
		return tab, end, err
	}
	run, err = Run(guarded, m.Browser, o)
	if err = cmp.Or(way.Explain(guarded, err), unthrottled); err != nil {
		return nil, err
	}
	run.Metadata.Fidelity, run.Report.Warnings = farm.WorstFidelity(fidelities...), append(run.Report.Warnings, warnings...)
	if o := profile.Network.Outages; o.EveryS > 0 && longest < farm.Seconds(o.EveryS-o.ForS) {
		run.Report.Warnings = append(run.Report.Warnings, fmt.Sprintf("The run met no outage: it was over before the first, at %g s.", o.EveryS-o.ForS))
	}
	if req.Record {
		taken, err := recorder.Take()
		if err != nil {
			return nil, err
		}
		m.recorded.Store(taken)
	}
	way.Report(run, profile.Network, o.Expect)
	return run, nil
}

// leaseWide is the part of a profile that a private context cannot be shielded from.
func leaseWide(p emulation.Profile) (throttles struct {
	rate  float64
	speed emulation.Speed
}) {
	if p.CPU.Engine == emulation.EngineGovernor {
		throttles.rate = p.CPU.Rate
	}
	throttles.speed = p.Network.Speed
	return throttles
}
