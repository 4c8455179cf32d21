package audit

import (
	"context"
	"sync"
	"time"

	"slowlane/farm"
	"slowlane/farm/agent"
)

// SweepRun takes the one run of a sweep that the lease is for. With req.Hold it waits, once prepared, for Start.
func (m *Measurer) SweepRun(ctx context.Context, req agent.SweepRunRequest) (*farm.AuditRun, error) {
	began, used := time.Now(), m.Monitor.Used()
	run, err := m.measure(ctx, req.RunRequest, func(o *Options) {
		o.Lean, o.Pictures, o.Look = !req.Profile, req.Filmstrip, req.Look
		if req.Hold {
			o.Ready = func(ctx context.Context) error {
				m.armed.mark()
				return m.started.await(ctx)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	if !req.Filmstrip {
		run.Filmstrip = nil
	}
	run.Cores = (m.Monitor.Startup() + m.Monitor.Used() - used).Seconds() / time.Since(began).Seconds()
	return run, nil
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
