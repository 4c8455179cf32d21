package reach

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/chromedp/cdproto/cdp"

	"slowlane/browser/chrome"
	"slowlane/emulation"
	"slowlane/emulation/intercept"
	"slowlane/emulation/intercept/replay"
	"slowlane/emulation/tunnel"
	"slowlane/farm"
)

// A tunnel spoils a run if it adds more than this to every round trip, or once lags by more than that.
const (
	toleratedAdded = 10 * time.Millisecond
	toleratedStall = 100 * time.Millisecond
	// lostAfter is the silence after which a run that failed is put down to its tunnel.
	lostAfter = 10 * time.Second
)

// Run is the way of one measured run to its site. It has the session's site under its own, and counts the
// hits of their rules apart.
type Run struct {
	// Context is the private browser context to load the page in.
	Context cdp.BrowserContextID

	sites       *Sites
	interceptor *intercept.Interceptor // nil if nothing is asked
	closers     []func()
	usedTunnel  func() bool
	paces       []tunnel.Pace
}

// NewRun prepares a run of a site's page, which a recorder keeps unless it is nil. The context that it returns
// ends if the lease's tunnel drops.
func (s *Sites) NewRun(ctx context.Context, site intercept.Site, recorder *replay.Recorder) (_ context.Context, _ *Run, err error) {
	r := &Run{sites: s, usedTunnel: func() bool { return false }}
	if err := r.enter(ctx, s, site, recorder); err != nil {
		r.Close()
		return nil, nil, err
	}
	if s.tunnel.IsOpen() {
		var stop func()
		ctx, r.usedTunnel, stop = s.tunnel.Guard(ctx)
		r.closers = append(r.closers, stop)
	}
	return ctx, r, nil
}

func (r *Run) enter(ctx context.Context, s *Sites, site intercept.Site, recorder *replay.Recorder) (err error) {
	b, config := s.browser, s.session.Config()
	config.Sites, config.Record = append(config.Sites, site), recorder
	var dispose func()
	if config.IsEmpty() {
		if r.Context, dispose, err = b.NewPrivateContext(ctx); err == nil {
			r.closers = append(r.closers, dispose)
		}
		return err
	}
	s.learnSecrets(site.Site)
	tabs := newPages(b, func(t *chrome.Target) bool { return t.Context == r.Context })
	r.interceptor = s.newInterceptor(tabs)
	r.closers = append(r.closers, r.interceptor.Close, tabs.close)
	if err := r.interceptor.Configure(ctx, config); err != nil {
		return err
	}
	r.interceptor.Bind(site.Page) // for a session that has opened no page yet
	if r.Context, dispose, err = s.newContext(ctx, r.interceptor); err != nil {
		return err
	}
	r.closers = append(r.closers, dispose)
	if s.clock != nil {
		r.closers = append(r.closers, s.clock.restart(r.Context))
	}
	tabs.follow()
	return nil
}

// Close disposes of the run's context and its connections.
func (r *Run) Close() {
	for _, f := range slices.Backward(r.closers) {
		f()
	}
}

// Time watches the tunnel, if there is one, under a network until end is called.
func (r *Run) Time(n emulation.Network) (end func()) {
	stop := r.sites.tunnel.Time(n.Download)
	return func() { r.paces = append(r.paces, stop()) }
}

// Explain returns why the run cannot stand, given its own error and the context of NewRun.
func (r *Run) Explain(ctx context.Context, err error) error {
	if errors.Is(context.Cause(ctx), tunnel.ErrDown) {
		return farm.ErrTunnelClosed("the tunnel to the caller's machine closed, so the page was not measured")
	}
	if longest := r.slowest().Longest; err != nil && longest > lostAfter {
		return farm.ErrTunnelClosed("the tunnel to the caller's machine did not answer for %s, so the page was not measured", longest.Round(time.Second))
	}
	if r.interceptor != nil {
		return cmp.Or(r.interceptor.Err(), err)
	}
	return err
}

func (r *Run) slowest() (worst tunnel.Pace) {
	for _, p := range r.paces {
		worst = tunnel.Pace{RTT: max(worst.RTT, p.RTT), Longest: max(worst.Longest, p.Longest)}
	}
	return worst
}

// Report adds to a run, which was under a network, what its rules did, how it matched a recording, and what its
// tunnel added.
func (r *Run) Report(run *farm.AuditRun, n emulation.Network, expect farm.Expect) {
	if report := &run.Report; r.interceptor != nil {
		report.Rules, report.Replay = r.interceptor.Hits(), r.interceptor.Replayed()
		if report.Replay != nil {
			report.Problems = append(report.Problems, report.Replay.Problems(farm.ParseRequestPatterns(expect.AllowFailed), report.Problems)...)
			report.Problems = append(report.Problems, r.interceptor.MaskProblems(report.Replay, report.Diagnostics.UncaughtErrors)...)
		}
	}
	if !r.usedTunnel() {
		return
	}
	// Either engine takes the tunnel's round trip out of its own latency, as far as that goes.
	pace, latency := r.slowest(), farm.Millis(n.LatencyMs)
	added, stall := max(0, pace.RTT-latency), max(0, pace.Longest-max(latency, pace.RTT))
	ms := func(d time.Duration) float64 { return farm.Round(d.Seconds()*1000, 0) }
	report := &farm.TunnelReport{RTTMS: ms(pace.RTT), AddedMS: ms(added), StallMS: ms(stall), Spoiled: added > toleratedAdded || stall > toleratedStall}
	run.Metadata.Tunnel = report
	if fidelity := &run.Metadata.Fidelity; report.Spoiled && !fidelity.Contended() {
		fidelity.Status, fidelity.Reason = farm.FidelityContended, report.String()
	}
}
