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
	"slowlane/farm/agent"
)

// sweepRoutes serves the one run of a sweep that this lease was taken for.
func (a *Agent) sweepRoutes(measure func(context.Context, agent.RunRequest, func(*audit.Options)) (*farm.AuditRun, error)) {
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
	handle(a, agent.SweepArmed, func(ctx context.Context, _ agent.None) (agent.None, error) { return agent.None{}, await(ctx, armed) })
	handle(a, agent.SweepStart, func(context.Context, agent.None) (agent.None, error) {
		start()
		return agent.None{}, nil
	})
	handle(a, agent.SweepRun, func(ctx context.Context, req agent.SweepRunRequest) (*farm.AuditRun, error) {
		run, err := measure(ctx, req.RunRequest, func(o *audit.Options) {
			o.Lean = true
			if req.Hold {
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
		return farm.Errorf(http.StatusUnprocessableEntity, farm.CodeStepFailed, "%s", reply.Message).WithHint("Try the steps on this page in a session.")
	}
	return err
}
