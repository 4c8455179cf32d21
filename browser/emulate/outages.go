package emulate

import (
	"sync"
	"time"

	"slowlane/emulation"
	"slowlane/farm"
)

// outageClock follows the lease's outages. It is guarded by Emulator.mu.
type outageClock struct {
	down  bool
	holds int
	next  *time.Timer
}

// applyTo is n as it is at this moment.
func (c *outageClock) applyTo(n emulation.Network) emulation.Network {
	if c.down {
		n.Offline, n.Set = true, true
	}
	return n
}

// HoldOutages keeps the lease online until resume is called. Its outages then count from that moment, so
// that every run meets them at the same time.
func (e *Emulator) HoldOutages() (resume func()) {
	hold := func(change int) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.outages.holds += change
		e.restartOutages()
	}
	hold(1)
	return sync.OnceFunc(func() { hold(-1) })
}

// restartOutages begins their cycle, online. The caller holds mu.
func (e *Emulator) restartOutages() { e.enterPhase(false, time.Now()) }

// enterPhase goes offline or online as of a moment, and sets the timer for the next change. The caller holds mu.
func (e *Emulator) enterPhase(down bool, since time.Time) {
	c, asked := &e.outages, e.state.profile.Network.Outages
	if c.next != nil {
		c.next.Stop()
		c.next = nil
	}
	if c.down != down {
		c.down = down
		e.shapeLink()
		for t := range e.targets {
			e.sync(t)
		}
	}
	if c.holds > 0 || asked == (emulation.Outages{}) {
		return
	}
	until := since.Add(farm.Seconds(asked.EveryS - asked.ForS))
	if down {
		until = since.Add(farm.Seconds(asked.ForS))
	}
	var timer *time.Timer
	timer = time.AfterFunc(time.Until(until), func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if c.next == timer {
			e.enterPhase(!down, until)
		}
	})
	c.next = timer
}
