// Package readiness says whether this process should be given work: what it stands on is fit, and it is not stopping.
package readiness

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"slowlane/farm"
	"slowlane/internal/wait"
)

// Store is what every process stands on.
type Store interface {
	// Ping fails unless the store answers, and is fit to take new work.
	Ping(ctx context.Context) error
}

// Probe answers for one process.
type Probe struct {
	Store      Store
	Background *wait.Background

	draining atomic.Bool

	dependenciesMu sync.Mutex
	dependencies   []*dependency
}

const (
	// readyWithin bounds a probe. A check that takes longer goes on, and a later probe has its result.
	readyWithin = 2 * time.Second
	checkWithin = 15 * time.Second
	// How long the result of a check is kept.
	passedFor, failedFor = 10 * time.Second, 2 * time.Second
)

// dependency is something beside Redis that a process cannot do its work without.
type dependency struct {
	check func(context.Context) error

	mu       sync.Mutex
	err      error
	until    time.Time
	checking chan struct{} // closed when the latest check has ended
}

// DependOn makes Serving fail while check does. Anyone may read check's error.
func (p *Probe) DependOn(check func(context.Context) error) {
	p.dependenciesMu.Lock()
	defer p.dependenciesMu.Unlock()
	p.dependencies = append(p.dependencies, &dependency{check: check})
}

// Serving is the readiness probe. Anyone may ask, so addresses stay out of its error.
func (p *Probe) Serving(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyWithin)
	defer cancel()
	if err := cmp.Or(p.Accepting(), p.Store.Ping(ctx)); err != nil {
		return err
	}
	p.dependenciesMu.Lock()
	dependencies := slices.Clone(p.dependencies)
	p.dependenciesMu.Unlock()
	for _, d := range dependencies {
		if err := p.stateOf(ctx, d); err != nil {
			return err
		}
	}
	return nil
}

// TakingTraffic is the probe of a load balancer. It passes while some calls can be served: a bucket that
// is away or a full Redis hits every replica at once, and must not cut off the sessions that go on.
func (p *Probe) TakingTraffic(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyWithin)
	defer cancel()
	if err := cmp.Or(p.Accepting(), p.Store.Ping(ctx)); !farm.HasCode(err, farm.CodeRedisFull) {
		return err
	}
	return nil
}

// stateOf returns the result of d's last check. If that is old it begins another, and waits for it until ctx ends.
func (p *Probe) stateOf(ctx context.Context, d *dependency) error {
	d.mu.Lock()
	if now := time.Now(); !now.Before(d.until) {
		checked := make(chan struct{})
		d.checking, d.until = checked, now.Add(2*checkWithin)
		p.Background.Go(ctx, func(ctx context.Context) {
			defer close(checked)
			d.refresh(ctx)
		})
	}
	checking := d.checking
	d.mu.Unlock()
	select {
	case <-checking:
	case <-ctx.Done():
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.err
}

func (d *dependency) refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, checkWithin)
	defer cancel()
	err, keep := d.check(ctx), passedFor
	if err != nil {
		keep = failedFor
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.err, d.until = err, time.Now().Add(keep)
}

// Drain makes this process refuse new sessions, as it is about to stop.
func (p *Probe) Drain() { p.draining.Store(true) }

// Accepting fails with draining after Drain.
func (p *Probe) Accepting() error {
	if p.draining.Load() {
		return farm.Errorf(http.StatusServiceUnavailable, farm.CodeDraining, "this server is shutting down").WithHint("Try again: another replica, or its successor, will answer.")
	}
	return nil
}
