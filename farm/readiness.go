package farm

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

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
func (s *Service) DependOn(check func(context.Context) error) {
	s.dependenciesMu.Lock()
	defer s.dependenciesMu.Unlock()
	s.dependencies = append(s.dependencies, &dependency{check: check})
}

// Serving is the readiness probe. Anyone may ask, so addresses stay out of its error.
func (s *Service) Serving(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyWithin)
	defer cancel()
	if err := cmp.Or(s.Accepting(), s.Store.Ping(ctx)); err != nil {
		return err
	}
	s.dependenciesMu.Lock()
	dependencies := slices.Clone(s.dependencies)
	s.dependenciesMu.Unlock()
	for _, d := range dependencies {
		if err := s.stateOf(ctx, d); err != nil {
			return err
		}
	}
	return nil
}

// TakingTraffic is the probe of a load balancer. It passes while some calls can be served: a bucket that
// is away or a full Redis hits every replica at once, and must not cut off the sessions that go on.
func (s *Service) TakingTraffic(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyWithin)
	defer cancel()
	if err := cmp.Or(s.Accepting(), s.Store.Ping(ctx)); !HasCode(err, "redis_full") {
		return err
	}
	return nil
}

// stateOf returns the result of d's last check. If that is old it begins another, and waits for it until ctx ends.
func (s *Service) stateOf(ctx context.Context, d *dependency) error {
	d.mu.Lock()
	if now := time.Now(); !now.Before(d.until) {
		checked := make(chan struct{})
		d.checking, d.until = checked, now.Add(2*checkWithin)
		s.Go(ctx, func(ctx context.Context) {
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
