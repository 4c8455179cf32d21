package emulate

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"slowlane/emulation"
	"slowlane/farm"
)

// state is a lease's conditions. It is never modified: a change makes a new
// one, so that a refused change leaves nothing behind.
type state struct {
	lease   emulation.Conditions
	profile emulation.Profile
	tabs    map[int]tabState
	// displaced says that a tab's own CPU keeps the lease from the governor.
	displaced bool
}

// tabState belongs to a tab that has conditions of its own.
type tabState struct {
	// inherited is the lease's conditions, less those that the tab has reset.
	inherited, own emulation.Conditions
	profile        emulation.Profile
}

func (s state) profileOf(tabID int) emulation.Profile {
	if tab, ok := s.tabs[tabID]; ok {
		return tab.profile
	}
	return s.profile
}

// with returns the state after a change to the lease, or to tabID if not 0.
func (s state) with(change emulation.Change, tabID int, host emulation.Host) (state, error) {
	next := state{lease: s.lease, tabs: map[int]tabState{}}
	maps.Copy(next.tabs, s.tabs)
	switch {
	case change.Reset && tabID == 0:
		next = state{}
	case change.Reset:
		next.tabs[tabID] = tabState{}
	case tabID == 0:
		next.lease = s.lease.With(change.Conditions)
		for id, tab := range next.tabs {
			tab.inherited = tab.inherited.With(change.Conditions)
			next.tabs[id] = tab
		}
	default:
		tab, ok := next.tabs[tabID]
		if !ok {
			tab.inherited = s.lease
		}
		tab.own = tab.own.With(change.Conditions)
		next.tabs[tabID] = tab
	}
	if err := next.resolve(host); err != nil {
		return state{}, err
	}
	return next, nil
}

// resolve fills in the profiles of a state that is being made.
func (s *state) resolve(host emulation.Host) (err error) {
	if s.profile, err = s.lease.Resolve(host); err != nil {
		return err
	}
	if s.profile.CPU.Engine == emulation.EngineGovernor && host.NoGovernor {
		return farm.Errorf(http.StatusBadRequest, farm.CodeGovernorUnavailable, "the governor cannot run here: it needs Linux with /proc/PID/schedstat").
			WithHint("Leave cpu_engine out, or use a Linux worker, such as one with --driver docker.")
	}
	for id, tab := range s.tabs {
		if tab.profile, err = tab.inherited.With(tab.own).Resolve(host); err != nil {
			return err
		}
		s.tabs[id] = tab
	}
	if err := s.settleCPUEngines(host); err != nil {
		return err
	}
	for id, tab := range s.tabs {
		own, lease := tab.profile.Network, s.profile.Network
		if own.Outages != lease.Outages {
			return &emulation.Error{Message: fmt.Sprintf("outages are the whole lease's, so tab %d cannot differ in them", id), Hint: "Leave tab_id out."}
		}
		if (own.Engine == emulation.EngineLink || lease.Engine == emulation.EngineLink) && own != lease {
			return errWholeLease(emulation.EngineLink, id)
		}
	}
	return nil
}

// settleCPUEngines moves to cdp what the governor cannot do, since it knows no tabs: a tab whose
// CPU differs from the lease's, and with it a lease that the governor would be slowing. A governor
// that was asked for by name is never replaced.
func (s *state) settleCPUEngines(host emulation.Host) (err error) {
	ids := slices.Sorted(maps.Keys(s.tabs))
	odd := slices.IndexFunc(ids, func(id int) bool { return !sameThrottle(s.tabs[id].profile.CPU, s.profile.CPU) })
	if odd >= 0 && s.profile.CPU.Governed() {
		if s.lease.CPUEngine != "" {
			return errWholeLease(emulation.EngineGovernor, ids[odd])
		}
		if s.profile, err = s.lease.With(byCDP).Resolve(host); err != nil {
			return err
		}
		s.profile.Warnings = append(s.profile.Warnings, displacedWarning)
		s.displaced = true
	}
	for _, id := range ids {
		tab := s.tabs[id]
		if tab.profile.CPU.Engine == emulation.EngineCDP || s.profile.CPU.Engine == emulation.EngineGovernor && sameThrottle(tab.profile.CPU, s.profile.CPU) {
			continue
		}
		if emulation.Fold(tab.own.CPUEngine) == emulation.EngineGovernor {
			return errWholeLease(emulation.EngineGovernor, id)
		}
		if tab.profile, err = tab.inherited.With(tab.own).With(byCDP).Resolve(host); err != nil {
			return err
		}
		s.tabs[id] = tab
	}
	return nil
}

const displacedWarning = "while a tab has a CPU of its own, the whole lease is slowed by the cdp engine, which does not slow workers"

var byCDP = emulation.Conditions{CPUEngine: emulation.EngineCDP}

func sameThrottle(a, b emulation.CPU) bool {
	return a.Rate == b.Rate && (a.Engine == b.Engine || a.Rate == 1)
}

func errWholeLease(engine string, tabID int) error {
	return &emulation.Error{
		Message: fmt.Sprintf("the %s engine throttles the whole lease, so tab %d cannot differ from it", engine, tabID),
		Hint:    "Use the cdp engines for single tabs, or reset the lease first.",
	}
}

// report describes one tab, or for 0 the lease and the tabs that differ.
func (s state) report(tabID int) emulation.Report {
	r := s.profileOf(tabID).Report()
	r.TabID = tabID
	if tabID != 0 && s.displaced {
		r.Warn(displacedWarning)
	}
	if tabID == 0 {
		for _, id := range slices.Sorted(maps.Keys(s.tabs)) {
			r.Tabs = append(r.Tabs, s.report(id))
		}
	}
	return r
}
