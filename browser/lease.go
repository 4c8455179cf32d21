package browser

import (
	"context"
	"net/http"
	"path/filepath"
	"time"

	"slowlane/browser/proof"
	"slowlane/browser/relay"
	"slowlane/emulation"
	"slowlane/farm"
)

// firstLoadWithin is how long a new session waits for its url before it is ready anyway.
const firstLoadWithin = 15 * time.Second

func (a *Agent) leaseRoutes() {
	a.emulator.OnCPUChange(func() { a.followCPU() })
	handle(a, farm.AgentLease, a.lease)
	handle(a, farm.AgentEmulate, a.emulate)
	handle(a, farm.AgentCalibrate, func(ctx context.Context, _ struct{}) (float64, error) {
		a.clock.check(time.Minute)
		return proof.Calibrate(ctx, a.browser)
	})
	handle(a, farm.AgentTune, func(ctx context.Context, req farm.AgentTuneRequest) (emulation.Host, error) {
		a.clock.check(time.Minute)
		return a.tune(ctx, req.Host, req.Conditions)
	})
	handle(a, farm.AgentExtend, func(_ context.Context, req farm.AgentExtendRequest) (struct{}, error) {
		a.clock.extend(farm.Seconds(req.TTLS))
		return struct{}{}, nil
	})
	handle(a, farm.AgentEmulation, func(_ context.Context, req farm.TabRequest) (emulation.Report, error) {
		tabID, err := a.emulator.Tab(req.TabID)
		return a.emulator.Report(tabID), err
	})
	a.routes.HandleFunc("GET "+farm.AgentCDP, a.serveCDP)
}

// lease hands the browser to a session. An agent does this once.
func (a *Agent) lease(ctx context.Context, req farm.AgentLeaseRequest) (reply farm.AgentLeaseReply, err error) {
	a.mu.Lock()
	taken := a.sessionID != ""
	if !taken {
		a.sessionID, a.localFiles = req.SessionID, req.Egress.LocalFiles
	}
	a.mu.Unlock()
	if taken {
		return reply, farm.Errorf(http.StatusConflict, "already_leased", "this browser has served a session").WithHint("Start another.")
	}
	defer func() {
		if err != nil && a.life.Err() == nil { // Half set up, it is of no use to anyone.
			a.clock.lease(lingerFor, 0)
		}
	}()
	a.clock.check(farm.StartTimeout)
	a.browser.Proxy().SetPolicy(req.Egress.Policy)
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
	if req.URL != "" {
		if reply.Warning, err = a.loadFirst(ctx, req.URL); err != nil {
			return reply, err
		}
	}
	a.clock.lease(farm.Seconds(req.TTLS), farm.Seconds(req.IdleS))
	reply.Status = a.refresh()
	return reply, nil
}

func (a *Agent) emulate(ctx context.Context, change emulation.Change) (farm.AgentEmulateReply, error) {
	if err := a.tuneFor(ctx, change); err != nil {
		return farm.AgentEmulateReply{}, err
	}
	report, err := a.emulator.Apply(ctx, change)
	if err != nil {
		return farm.AgentEmulateReply{}, err
	}
	a.conditionsChanged()
	return farm.AgentEmulateReply{Report: report, Status: a.followCPU()}, nil
}

// followCPU brings the monitor and the status up to date with the CPU throttle.
func (a *Agent) followCPU() farm.AgentStatus {
	cpu := a.emulator.Profile(0).CPU
	a.monitor.SetCPU(cpu.Engine, cpu.Rate)
	return a.refresh()
}

func (a *Agent) serveCDP(w http.ResponseWriter, r *http.Request) {
	var options farm.AgentCDPOptions
	if err := farm.DecodeQuery(r.URL.Query(), &options); err != nil {
		a.fail(w, err)
		return
	}
	a.relays.Add(1)
	defer a.relays.Done()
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
