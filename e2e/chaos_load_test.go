//go:build docker

package e2e

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/client"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/wait"
)

// load is users who open, drive and leave sessions, and one who audits, through either API.
type load struct {
	lab  *lab
	stop func()

	mu sync.Mutex
	// What the farm has accepted.
	sessions, audits []string
	served           int
}

func (l *lab) startLoad() *load {
	ctx, cancel := context.WithCancel(l.t.Context())
	var users sync.WaitGroup
	d := &load{lab: l, stop: func() { cancel(); users.Wait() }}
	l.t.Cleanup(d.stop)
	for _, visit := range []func(context.Context, *client.Client, *rand.Rand) error{d.browse, d.browse, d.audit} {
		random := rand.New(rand.NewPCG(l.random.Uint64(), 0))
		users.Go(func() {
			for wait.Sleep(ctx, 200*time.Millisecond) {
				l.mu.Lock()
				api := l.clients[random.IntN(2)]
				l.mu.Unlock()
				if err := visit(ctx, api, random); err != nil && ctx.Err() == nil && (farm.AsError(err).Code == "internal" || errors.Is(err, errLeasedTwice)) {
					l.t.Errorf("a user was told: %v", err)
				}
			}
		})
	}
	return d
}

func (d *load) note(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

func (d *load) awaitProgress() {
	ft.Eventually(d.lab.t, func() (err error) {
		d.note(func() {
			if d.served < 2 {
				err = errors.New("the farm serves nobody")
			}
		})
		return err
	})
}

func (d *load) browse(ctx context.Context, api *client.Client, random *rand.Rand) error {
	s, err := api.Open(ctx, farm.OpenRequest{URL: d.lab.site, IdleS: new(3.0), WaitS: new(10.0)})
	if err != nil {
		return err
	}
	d.note(func() { d.sessions = append(d.sessions, s.ID) })
	if err := mark(ctx, api, s.ID); err != nil {
		return err
	}
	d.note(func() { d.served++ })
	switch random.IntN(4) {
	case 0:
		return nil // walks away
	case 1:
		if _, err := api.Observe(ctx, s.ID, "har", farm.ObserveOptions{}); err != nil {
			return err
		}
	}
	_, err = api.Release(ctx, s.ID)
	return err
}

func (d *load) audit(ctx context.Context, api *client.Client, _ *rand.Rand) error {
	a, err := api.StartAudit(ctx, farm.StartAuditRequest{
		URL: d.lab.site, WaitS: new(0.0), Conditions: emulation.Conditions{Device: "desktop", Network: "No Throttle", CPURate: new(1.0)},
	})
	if err == nil {
		d.note(func() { d.audits = append(d.audits, a.ID) })
		for a.State != farm.JobDone && a.State != farm.JobFailed && wait.Sleep(ctx, 500*time.Millisecond) {
			if now, err := api.Audit(ctx, a.ID, farm.AuditQuery{}); err == nil {
				a = now
			}
		}
	}
	return err
}
