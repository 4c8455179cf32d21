package browser

import (
	"context"
	"net/http"
	"sync"

	"slowlane/browser/audit"
	"slowlane/browser/chrome"
	"slowlane/browser/interact"
	"slowlane/emulation"
	"slowlane/farm"
)

// sweepRoutes serves the one run of a sweep that this lease was taken for.
func (a *Agent) sweepRoutes(measure func(context.Context, farm.RunRequest, func(*audit.Options)) (*farm.AuditRun, error)) {
	armed, started := make(chan struct{}), make(chan struct{})
	arm, start := sync.OnceFunc(func() { close(armed) }), sync.OnceFunc(func() { close(started) })
	await := func(ctx context.Context, signal <-chan struct{}) error {
		select {
		case <-signal:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	handle(a, farm.AgentSweepArmed, func(ctx context.Context, _ struct{}) (struct{}, error) { return struct{}{}, await(ctx, armed) })
	handle(a, farm.AgentSweepStart, func(context.Context, struct{}) (struct{}, error) {
		start()
		return struct{}{}, nil
	})
	handle(a, farm.AgentSweepRun, func(ctx context.Context, req farm.SweepRunRequest) (*farm.AuditRun, error) {
		run, err := measure(ctx, req.RunRequest, func(o *audit.Options) {
			if o.Lean = true; req.Hold {
				o.Ready = func(ctx context.Context) error {
					arm()
					return await(ctx, started)
				}
			}
			if len(req.Steps) > 0 {
				o.Interact = func(ctx context.Context, tab *chrome.Target) error { return a.stepsOfRun(ctx, tab, req.Steps) }
			}
		})
		if err == nil && !req.Filmstrip {
			run.Filmstrip = nil
		}
		return run, err
	})
}

// stepsOfRun performs steps in a run's private tab. A step that fails is the page's failure.
func (a *Agent) stepsOfRun(ctx context.Context, tab *chrome.Target, steps []farm.Step) error {
	profile := a.emulator.Profile(0)
	driver := interact.New(a.browser, interact.Options{
		Dir: a.Dir, Context: tab.Context, Conditions: func(*chrome.Target) emulation.Profile { return profile },
	})
	defer driver.Close()
	reply, err := driver.Run(ctx, farm.StepsRequest{Steps: steps, Snapshot: "none"})
	if err == nil && reply.Code != "" {
		return farm.Errorf(http.StatusUnprocessableEntity, "step_failed", "%s", reply.Message).WithHint("Try the steps on this page in a session.")
	}
	return err
}
