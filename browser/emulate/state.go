package emulate

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"slowlane/emulation"
	"slowlane/emulation/governor"
	"slowlane/farm"
)

// state is a lease's conditions. It is never modified: a change makes a new
// one, so that a refused change leaves nothing behind.
type state struct {
	lease   emulation.Conditions
	profile emulation.Profile
	tabs    map[int]tabState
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
func (s state) with(change emulation.Change, tabID int, host emulation.Host) (next state, err error) {
	next = state{lease: s.lease, tabs: map[int]tabState{}}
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
	if next.profile, err = next.lease.Resolve(host); err != nil {
		return state{}, err
	}
	if next.profile.CPU.Engine == emulation.EngineGovernor {
		if err := governor.Available(); err != nil {
			return state{}, farm.Errorf(http.StatusBadRequest, "governor_unavailable", "the governor cannot run here: %v", err).
				WithHint("Use cpu_engine cdp, or a Linux worker, such as one with --driver docker.")
		}
	}
	for id, tab := range next.tabs {
		if tab.profile, err = tab.inherited.With(tab.own).Resolve(host); err != nil {
			return state{}, err
		}
		if err := checkEngines(id, tab.profile, next.profile); err != nil {
			return state{}, err
		}
		next.tabs[id] = tab
	}
	return next, nil
}

// checkEngines refuses a tab that differs from its lease in a throttle whose
// engine knows no tabs.
func checkEngines(tabID int, tab, lease emulation.Profile) error {
	var engine string
	switch {
	case (tab.CPU.Engine == emulation.EngineGovernor || lease.CPU.Engine == emulation.EngineGovernor) && tab.CPU != lease.CPU:
		engine = emulation.EngineGovernor
	case (tab.Network.Engine == emulation.EngineLink || lease.Network.Engine == emulation.EngineLink) && tab.Network != lease.Network:
		engine = emulation.EngineLink
	default:
		return nil
	}
	return &emulation.Error{
		Message: fmt.Sprintf("the %s engine throttles the whole lease, so tab %d cannot differ from it", engine, tabID),
		Hint:    "Use the cdp engines for single tabs, or reset the lease first.",
	}
}

// report describes one tab, or for 0 the lease and the tabs that differ.
func (s state) report(tabID int) emulation.Report {
	r := s.profileOf(tabID).Report()
	r.TabID = tabID
	if tabID == 0 {
		for _, id := range slices.Sorted(maps.Keys(s.tabs)) {
			r.Tabs = append(r.Tabs, s.report(id))
		}
	}
	return r
}
