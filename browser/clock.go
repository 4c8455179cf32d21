package browser

import (
	"sync"
	"time"

	"slowlane/farm"
)

// clock ends an agent on time, whatever else has died: when it is warm and no
// worker checks on it, when its lease expires, or when the lease lies idle.
type clock struct {
	ring func(reason string)

	mu      sync.Mutex
	timer   *time.Timer
	warmFor time.Duration
	checked time.Time
	ready   time.Time // zero while warm
	ttl     time.Duration
	idle    time.Duration // 0 is never
	active  time.Time
	calls   int
}

func newClock(warmFor time.Duration, ring func(string)) *clock {
	c := &clock{ring: ring, warmFor: warmFor, checked: time.Now()}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timer = time.AfterFunc(warmFor, func() { c.change(func() {}) })
	return c
}

func (c *clock) stop() { c.timer.Stop() }

// change alters the clock under its lock, then rings or waits for the next deadline.
func (c *clock) change(alter func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	alter()
	deadline, reason := c.checked.Add(c.warmFor), endAbandoned
	if !c.ready.IsZero() {
		deadline, reason = c.ready.Add(c.ttl), farm.EndExpired
		if idleAt := c.active.Add(c.idle); c.idle > 0 && c.calls == 0 && idleAt.Before(deadline) {
			deadline, reason = idleAt, farm.EndIdle
		}
	}
	if left := time.Until(deadline); left > 0 {
		c.timer.Reset(left)
	} else {
		c.ring(reason)
	}
}

// check notes that a worker is there, or that it has handed over a lease and
// will be gone for up to away.
func (c *clock) check(away time.Duration) {
	c.change(func() {
		if at := time.Now().Add(away); at.After(c.checked) {
			c.checked = at
		}
	})
}

func (c *clock) lease(ttl, idle time.Duration) {
	c.change(func() { c.ready, c.active, c.ttl, c.idle = time.Now(), time.Now(), ttl, idle })
}

// extend sets the whole life. It never shortens it, so calls may come in any order.
func (c *clock) extend(ttl time.Duration) { c.change(func() { c.ttl = max(c.ttl, ttl) }) }

// busy holds the idle timer while a call is in flight.
func (c *clock) busy() (done func()) {
	c.change(func() { c.calls++ })
	return func() { c.change(func() { c.calls, c.active = c.calls-1, time.Now() }) }
}
