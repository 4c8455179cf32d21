package audit

import (
	"context"
	"net/http"
	"sync"

	"slowlane/browser/chrome"
	"slowlane/browser/interact"
	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/agent"
)

// SweepRun takes the one run of a sweep that the lease is for. With req.Hold it waits, once prepared, for Start.
func (m *Measurer) SweepRun(ctx context.Context, req agent.SweepRunRequest) (*farm.AuditRun, error) {
	run, err := m.measure(ctx, req.RunRequest, func(o *Options) {
		o.Lean = true
		if req.Hold {
			o.Ready = func(ctx context.Context) error {
				m.armed.mark()
				return m.started.await(ctx)
			}
		}
		if len(req.Steps) > 0 {
			o.Interact = func(ctx context.Context, tab *chrome.Target) error { return m.stepsOfRun(ctx, tab, req.Steps) }
		}
	})
	if err == nil && !req.Filmstrip {
		run.Filmstrip = nil
	}
	return run, err
}

// AwaitArmed returns when a held run is prepared.
func (m *Measurer) AwaitArmed(ctx context.Context) error { return m.armed.await(ctx) }

// Start lets a held run load.
func (m *Measurer) Start() { m.started.mark() }

// moment happens once, and any number may wait for it.
type moment struct {
	passed <-chan struct{}
	mark   func()
}

func newMoment() moment {
	passed := make(chan struct{})
	return moment{passed, sync.OnceFunc(func() { close(passed) })}
}

func (m moment) await(ctx context.Context) error {
	select {
	case <-m.passed:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// stepsOfRun performs steps in a run's private tab. A step that fails is the page's failure.
func (m *Measurer) stepsOfRun(ctx context.Context, tab *chrome.Target, steps []farm.Step) error {
	profile := m.Emulator.Profile(0)
	driver := interact.New(m.Browser, interact.Options{
		Dir: m.Dir, Context: tab.Context, Conditions: func(*chrome.Target) emulation.Profile { return profile },
	})
	defer driver.Close()
	reply, err := driver.Run(ctx, farm.StepsRequest{Steps: steps, Snapshot: "none"})
	if err == nil && reply.Code != "" {
		return farm.Errorf(http.StatusUnprocessableEntity, farm.CodeStepFailed, "%s", reply.Message).WithHint("Try the steps on this page in a session.")
	}
	return err
}
