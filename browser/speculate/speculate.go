// Package speculate forks a tab, runs candidate steps in the copies behind a
// write gate, and commits one by replaying it.
//
//	parent tab --snapshot--> boundary --restore--> branch b1 --snapshot--> b3, b4
//	                             |      \--------> branch b2
//	                             +-- commit: a fresh tab, then the moves of b1 and b3
//
// A fork goes from open to discarded, expired or failed, or through committing
// to committed, diverged or failed. It never goes back.
package speculate

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"slowlane/browser/chrome"
	"slowlane/browser/interact"
	"slowlane/browser/observe"
	"slowlane/browser/speculate/gate"
	"slowlane/browser/state"
	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/agent"
)

// maxListed is how many forks a session remembers. Open ones are never dropped.
const maxListed = 20

// Options are the parts of the lease that forks work with.
type Options struct {
	Browser *chrome.Browser
	// Driver and Observer are those of the tabs that users see.
	Driver   *interact.Driver
	Observer *observe.Observer
	Keeper   *state.Keeper
	Network  *gate.Network
	// Observing is what each branch's observer is given.
	Observing observe.Options
	// Conditions returns those in force in a tab.
	Conditions func(tab *chrome.Target) emulation.Profile
	// Dir is where branches keep their uploads.
	Dir string
}

// Forks holds the forks of one lease. It is safe for concurrent use.
type Forks struct {
	// Fixed after New.
	Options
	life context.Context
	stop context.CancelFunc
	work sync.WaitGroup
	// guarded holds the tabs that have an echoGuard.
	guarded sync.Map

	// mu guards what follows, and all that changes in every fork and branch.
	mu         sync.Mutex
	forks      []*fork // oldest first
	lastBranch int
}

// New costs nothing until the first fork. All forks end with life.
func New(life context.Context, o Options) *Forks {
	m := &Forks{Options: o}
	m.life, m.stop = context.WithCancel(life)
	return m
}

// Close ends every fork, and returns when nothing of them runs.
func (m *Forks) Close() {
	m.mu.Lock()
	m.stop()
	for _, f := range m.forks {
		if f.state == farm.ForkOpen {
			f.end(farm.ForkDiscarded)
		}
	}
	m.mu.Unlock()
	m.work.Wait()
}

// find returns what ref names; the branch is nil if it names none. It needs mu.
func (m *Forks) find(ref agent.ForkRef) (*fork, *branch, error) {
	for _, f := range slices.Backward(m.forks) {
		if ref.ForkID != "" && f.id != ref.ForkID {
			continue
		}
		i := slices.IndexFunc(f.branches, func(b *branch) bool { return b.id == ref.BranchID })
		switch {
		case i >= 0:
			return f, f.branches[i], nil
		case ref.BranchID == "":
			return f, nil, nil
		case ref.ForkID != "":
			return nil, nil, errNoBranch(ref).WithHint("Its branches are %v.", ids(f.branches))
		}
	}
	if ref.ForkID == "" && ref.BranchID != "" {
		return nil, nil, errNoBranch(ref).WithHint("Use an id from the reply to a fork.")
	}
	missing := farm.Errorf(http.StatusNotFound, farm.CodeForkNotFound, "this session has no fork %.80q", ref.ForkID)
	if ref.ForkID == "" {
		missing.Message = "this session has no fork"
	}
	return nil, nil, missing.WithHint("Fork first. A session remembers its last %d forks.", maxListed)
}

func errNoBranch(ref agent.ForkRef) *farm.Error {
	return farm.Errorf(http.StatusNotFound, farm.CodeBranchNotFound, "there is no branch %.80q", ref.BranchID)
}

func ids(branches []*branch) (list []string) {
	for _, b := range branches {
		list = append(list, b.id)
	}
	return list
}

// use begins a call on a branch of an open fork, which neither expires nor is
// committed until done is called. The context ends with the branch.
func (m *Forks) use(ctx context.Context, ref agent.ForkRef) (_ context.Context, b *branch, done func(), err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f, b, err := m.find(ref)
	if err == nil && b == nil {
		err = errNoBranch(ref).WithHint("Give branch_id.")
	}
	if err == nil {
		err = context.Cause(b.life)
	}
	if f != nil && f.state != farm.ForkOpen {
		err = f.errEnded()
	}
	if err != nil {
		return nil, nil, nil, err
	}
	f.calls++
	ctx, cancel := context.WithCancelCause(ctx)
	unlink := context.AfterFunc(b.life, func() { cancel(context.Cause(b.life)) })
	return ctx, b, func() {
		unlink()
		cancel(nil)
		f.leave()
	}, nil
}

// Discard closes a fork's branches, and returns when they are gone. A repeat succeeds.
func (m *Forks) Discard(ctx context.Context, ref agent.ForkRef) (farm.Fork, error) {
	m.mu.Lock()
	f, _, err := m.find(ref)
	if err == nil && f.commit != nil && f.state != farm.ForkFailed {
		err = f.errEnded()
	} else if err == nil && f.state == farm.ForkOpen {
		f.end(farm.ForkDiscarded)
	}
	m.mu.Unlock()
	if err != nil {
		return farm.Fork{}, err
	}
	select {
	case <-f.gone:
		return f.show(ctx, false), nil
	case <-ctx.Done():
		return farm.Fork{}, context.Cause(ctx)
	}
}

// Show describes one fork.
func (m *Forks) Show(ctx context.Context, ref agent.ForkRef, req farm.ShowForkRequest) (farm.Fork, error) {
	m.mu.Lock()
	f, _, err := m.find(ref)
	m.mu.Unlock()
	if err != nil {
		return farm.Fork{}, err
	}
	return f.show(ctx, req.Thumbnails), nil
}

// List describes the open and recent forks, newest first.
func (m *Forks) List(ctx context.Context, req farm.ShowForkRequest) farm.ForkList {
	m.mu.Lock()
	forks := slices.Clone(m.forks)
	m.mu.Unlock()
	list := farm.ForkList{Forks: []farm.Fork{}}
	for _, f := range slices.Backward(forks) {
		list.Forks = append(list.Forks, f.show(ctx, req.Thumbnails))
	}
	return list
}

// Origin names the site whose priors apply to forking a tab, or a branch.
func (m *Forks) Origin(ref agent.ForkRef, tabID int) (string, error) {
	if ref.BranchID == "" {
		tab, err := m.Driver.Tab(tabID)
		if err != nil {
			return "", err
		}
		return originOf(tab.URL()), nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	f, _, err := m.find(ref)
	if err != nil {
		return "", err
	}
	return originOf(f.url), nil
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()/100) / 10 }
