package emulate

import (
	"slowlane/emulation"
	"slowlane/emulation/governor"
)

// govern gives the governor the rate that s asks of it. The caller holds changing.
func (e *Emulator) govern(s state) error {
	rate := 1.0
	if cpu := s.profile.CPU; cpu.Engine == emulation.EngineGovernor && !e.lifted {
		rate = cpu.Rate
	}
	if rate == 1 && governor.Available() != nil {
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

// SpinningRenderers counts the tabs and cross-process frames that the cdp
// engine throttles. Each may keep a core busy.
func (e *Emulator) SpinningRenderers() (n int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for t := range e.targets {
		if t.HasDOM() && !t.Private && wantCPU(e.profileFor(t), nil) != nil {
			n++
		}
	}
	return n
}
