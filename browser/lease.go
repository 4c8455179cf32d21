package browser

import (
	"context"
	"net/http"
	"path/filepath"
	"time"

	"slowlane/browser/proof"
	"slowlane/browser/relay"
	"slowlane/emulation"
	"slowlane/emulation/intercept"
	"slowlane/emulation/intercept/replay"
	"slowlane/farm"
	"slowlane/farm/agent"
)

// firstLoadWithin is how long a new session waits for its url before it is ready anyway.
const firstLoadWithin = 15 * time.Second

func (a *Agent) leaseRoutes() {
	a.emulator.OnCPUChange(func() { a.followCPU() })
	handle(a, agent.Lease, a.lease)
	handle(a, agent.Emulate, a.emulate)
	handle(a, agent.Calibrate, func(ctx context.Context, _ agent.None) (float64, error) {
		a.clock.check(time.Minute)
		return proof.Calibrate(ctx, a.browser)
	})
	handle(a, agent.Tune, func(ctx context.Context, req agent.TuneRequest) (emulation.Host, error) {
		a.clock.check(time.Minute)
		return a.tune(ctx, req.Host, req.Conditions)
	})
	handle(a, agent.Extend, func(_ context.Context, req agent.ExtendRequest) (agent.None, error) {
		a.clock.extend(farm.Seconds(req.TTLS))
		return agent.None{}, nil
	})
	handle(a, agent.Emulation, func(_ context.Context, req farm.TabRequest) (emulation.Report, error) {
		tabID, err := a.emulator.Tab(req.TabID)
		return a.emulator.Report(tabID), err
	})
	serveSocket(a, agent.CDP, a.serveCDP)
}

// lease hands the browser to a session. An agent does this once.
func (a *Agent) lease(ctx context.Context, req agent.LeaseRequest) (reply agent.LeaseReply, err error) {
	a.mu.Lock()
	taken := a.sessionID != ""
	if !taken {
		a.sessionID, a.localFiles = req.SessionID, req.Egress.LocalFiles
	}
	a.mu.Unlock()
	if taken {
		return reply, farm.Errorf(http.StatusConflict, farm.CodeAlreadyLeased, "this browser has served a session").WithHint("Start another.")
	}
	defer func() {
		if err != nil && a.life.Err() == nil { // Half set up, it is of no use to anyone.
			a.clock.lease(lingerFor, 0)
		}
	}()
	a.clock.check(agent.StartTimeout)
	a.browser.Proxy().SetPolicy(req.Egress.Policy)
	req.URL = req.Site.TakeAuth(req.URL)
	site := intercept.Config{Sites: []intercept.Site{{Site: req.Site, Page: req.URL}}, FarmCA: req.Egress.SiteCA}
	if site.Replay, err = replay.Open(req.Recording...); err != nil {
		return reply, err
	}
	if err := a.sites.Begin(ctx, site, req.TunnelPorts); err != nil {
		return reply, err
	}
	a.emulator.SetHost(req.Host)
	// Before the conditions, which would only slow it down.
	if len(req.State) > 0 {
		if err := a.restoreState(ctx, req.State); err != nil {
			return reply, err
		}
	}
	if _, err := a.emulate(ctx, emulation.Change{Conditions: req.Conditions}); err != nil {
		return reply, err
	}
	if req.Video {
		if err := a.startFilming(); err != nil {
			return reply, err
		}
	}
	if req.URL != "" {
		if reply.Warning, err = a.loadFirst(ctx, req.URL); err != nil {
			return reply, err
		}
	}
	a.clock.lease(farm.Seconds(req.TTLS), farm.Seconds(req.IdleS))
	reply.Status = a.refresh()
	return reply, nil
}

func (a *Agent) emulate(ctx context.Context, change emulation.Change) (agent.EmulateReply, error) {
	if err := a.tuneFor(ctx, change); err != nil {
		return agent.EmulateReply{}, err
	}
	report, err := a.emulator.Apply(ctx, change)
	if err != nil {
		return agent.EmulateReply{}, err
	}
	a.conditionsChanged()
	return agent.EmulateReply{Report: report, Status: a.followCPU()}, nil
}

// followCPU brings the monitor and the status up to date with the CPU throttle.
func (a *Agent) followCPU() agent.Status {
	cpu := a.emulator.Profile(0).CPU
	a.monitor.SetCPU(cpu.Engine, cpu.Rate)
	return a.refresh()
}

func (a *Agent) serveCDP(w http.ResponseWriter, r *http.Request, options agent.CDPOptions) {
	a.clock.busy()()
	a.mu.Lock()
	filter := relay.Filter{Dir: filepath.Join(a.Dir, "client"), LocalFiles: a.localFiles, NoEmulation: options.NoEmulation}
	a.mu.Unlock()
	err := relay.Serve(a.life, w, r, relay.Options{
		Browser: a.browser, Emulator: a.emulator, Filter: filter, TextOnly: options.TextOnly,
		Busy: a.clock.busy, Close: func() { a.endWith(farm.EndReleased) },
	})
	if err != nil {
		a.fail(w, err)
	}
	if options.Owner {
		a.endWith(farm.EndDisconnected)
	}
	a.rawClientLeft()
}
