package emulate

import (
	"context"
	"errors"

	"slowlane/browser/chrome"
	"slowlane/emulation"
	"slowlane/emulation/governor"
)

// govern gives the governor the rate that s asks of it. The caller holds changing.
func (e *Emulator) govern(s state) error {
	rate := 1.0
	if cpu := s.profile.CPU; cpu.Engine == emulation.EngineGovernor && !e.lifted {
		rate = cpu.Rate
	}
	if usable := governor.Available() == nil; rate == 1 && !usable {
		return nil
	}
	return e.governor.SetRate(rate)
}

func wantCPU(p emulation.Profile, client params) params {
	switch {
	case !p.CPU.Set:
		return client
	case p.CPU.Rate > 1 && p.CPU.Engine == emulation.EngineCDP:
		return params{"rate": p.CPU.Rate}
	}
	return nil
}

// pinnedCPU is the throttle of a context that was pinned to another than the lease's. The governor
// slows every context or none, so Chrome's throttle must neither add to it nor be missing when it stops.
func pinnedCPU(pinned, lease emulation.CPU) emulation.CPU {
	if pinned.Governed() || lease.Governed() {
		return lease
	}
	return pinned
}

// returnToGovernor chooses the engine anew, after a tab that had a CPU of its own has closed.
func (e *Emulator) returnToGovernor() {
	if _, err := e.Apply(context.Background(), emulation.Change{}); err != nil && !errors.Is(err, chrome.ErrClosed) {
		e.log.Warn("the lease could not return to the governor", "error", err)
	}
	e.announceCPU()
}

// announceCPU calls the function that OnCPUChange was given. The caller holds no lock.
func (e *Emulator) announceCPU() {
	e.mu.Lock()
	changed := e.changed
	e.mu.Unlock()
	changed()
}

// SpinningRenderers counts the tabs and cross-process frames that the cdp engine
// throttles, those of audits and of a fork's branches too. Each may keep a core busy.
func (e *Emulator) SpinningRenderers() (n int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for t := range e.targets {
		if t.HasDOM() && wantCPU(e.profileFor(t), nil) != nil {
			n++
		}
	}
	return n
}
