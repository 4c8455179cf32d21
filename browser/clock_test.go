package browser

import (
	"testing"
	"testing/synctest"
	"time"

	"slowlane/farm"
)

func TestTheClockRingsOnTimeAndSaysWhy(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		live   func(*clock)
		at     time.Duration
		reason string
	}{
		"warm and forgotten":              {func(*clock) {}, 15 * s, endAbandoned},
		"warm and checked on":             {func(c *clock) { time.Sleep(10 * s); c.check(0) }, 25 * s, endAbandoned},
		"ttl counts from ready":           {func(c *clock) { time.Sleep(10 * s); c.lease(60*s, 0) }, 70 * s, farm.EndExpired},
		"extended, in any order":          {func(c *clock) { c.lease(60*s, 0); c.extend(120 * s); c.extend(90 * s) }, 120 * s, farm.EndExpired},
		"idle, whatever the worker does":  {func(c *clock) { c.lease(60*s, 20*s); time.Sleep(10 * s); c.check(0) }, 20 * s, farm.EndIdle},
		"a slow call is activity":         {func(c *clock) { c.lease(60*s, 5*s); done := c.busy(); time.Sleep(30 * s); done() }, 35 * s, farm.EndIdle},
		"a call does not outlive the ttl": {func(c *clock) { c.lease(60*s, 5*s); c.busy() }, 60 * s, farm.EndExpired},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start, rang := time.Now(), make(chan string, 1)
				c.live(newClock(15*s, func(reason string) { rang <- reason }))
				if reason := <-rang; reason != c.reason || time.Since(start) != c.at {
					t.Errorf("rang for %s at %s, want %s at %s", reason, time.Since(start), c.reason, c.at)
				}
			})
		})
	}
}
