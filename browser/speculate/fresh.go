package speculate

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"slowlane/browser/chrome"
	"slowlane/browser/speculate/gate"
	"slowlane/farm"
	"slowlane/farm/savedstate"
	"slowlane/internal/wait"
)

const (
	// autosaveWithin is how long a page that writes is given to react to its restored form values.
	autosaveWithin = 1500 * time.Millisecond
	// lateWriteMargin is the least that a load is taken to last, as a page may go on after its load event.
	lateWriteMargin = time.Second
)

// freshTab is a tab of the parent's context that shows the boundary, behind a gate that may now open.
type freshTab struct {
	id          int
	gate        *gate.Gate
	differences []string
}

// loadFresh makes a freshTab. If it fails, the tab is gone.
func (f *fork) loadFresh(ctx context.Context, from *boundary) (_ freshTab, err error) {
	// A tab whose making was given up on would stay for ever.
	making, cancel := wait.CleanupContext(ctx)
	defer cancel()
	tab, err := f.Browser.NewTab(making, f.parent.Context)
	if err != nil {
		return freshTab{}, err
	}
	g, err := f.scope.GateTab(ctx, tab)
	if err != nil {
		_ = f.Browser.CloseTab(making, tab) // It is blank, and at worst stays.
		return freshTab{}, err
	}
	defer func() {
		if err != nil {
			g.Close()
		}
	}()
	// All else that the snapshot holds belongs to the context, and is there already.
	own := new(savedstate.State)
	for _, o := range from.state.Origins {
		own.Origins = append(own.Origins, savedstate.Origin{Origin: o.Origin, SessionStorage: o.SessionStorage})
	}
	if err := f.Keeper.Restore(ctx, tab, own); err != nil {
		return freshTab{}, err
	}
	login := f.currentLogin(ctx, from)
	p := f.parentPage()
	p.tabID = tab.TabID
	began := time.Now()
	allCame, within := from.earlier.expect(f.scope, g)
	from.admit(g, gate.PlainlyActs(from.url))
	loaded, err := from.load(ctx, p, true)
	if err != nil {
		return freshTab{}, err
	}
	// What the parent sent on a timer would otherwise be sent again once the gate is open.
	await(ctx, within+max(0, lateWriteMargin-time.Since(began)), allCame)
	if loaded.entered && from.earlier.reacts {
		wait.Sleep(ctx, autosaveWithin)
	}
	return freshTab{tab.TabID, g, loaded.differences}, f.keepLogin(ctx, g, login)
}

// standby is the fresh tab of a round that is to commit, which loads while the branches act.
// The methods of a nil standby do nothing.
type standby struct {
	// claimed is set by whoever is to use or close the tab.
	claimed atomic.Bool

	done chan struct{}
	// Fixed once done is closed.
	tab freshTab
	err error
}

// newStandby opens the tab. It returns nil where an early load could do harm. It needs mu.
func (r *round) newStandby() *standby {
	// A write that gets through may renew the login, or change what the page shows.
	sends := func(p *farm.WritePolicy) bool { return p != nil && len(p.Allow) > 0 }
	// A tab's gate also holds back what these do for the parked tab.
	servesBoth := func(t *chrome.Target) bool { return t.Context == r.parent.Context && t.Tab == nil }
	if !r.request.Commit || r.request.In == farm.CommitInParent || r.rotates || r.alive.Err() != nil || sends(r.settings.Writes) ||
		slices.ContainsFunc(r.branches, func(b *branch) bool { return sends(b.policy) }) ||
		slices.ContainsFunc(r.Browser.Targets(), servesBoth) || r.checkRivals(r.request.Again) != nil {
		return nil
	}
	s := &standby{done: make(chan struct{})}
	from := r.root
	r.work.Go(func() {
		defer close(s.done)
		active, _ := r.Driver.Tab(0)
		defer r.Browser.SetActive(active)
		// A load is never given up halfway, as the page may have erased the login by then.
		s.tab, s.err = r.loadFresh(r.life, from)
	})
	return s
}

// claim returns s to its first caller, and nil to others.
func (s *standby) claim() *standby {
	if s == nil || s.claimed.Swap(true) {
		return nil
	}
	return s
}

// close waits for the tab, and closes it.
func (s *standby) close() {
	if s == nil {
		return
	}
	<-s.done
	if s.err == nil {
		s.tab.gate.Close()
	}
}
