package speculate

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"slowlane/browser/chrome"
	"slowlane/browser/interact/outline"
	"slowlane/browser/speculate/gate"
	"slowlane/farm"
	"slowlane/farm/agent"
)

// fork is a tree of branches from one parked tab.
type fork struct {
	// Fixed once the fork is listed.
	*Forks
	id       string
	url      string
	moment   moment
	parent   *chrome.Target
	scope    *gate.Scope
	settings farm.ForkNetwork
	ttl      time.Duration
	created  time.Time
	// rotates is set if branches must take turns with the login.
	rotates bool
	// alive ends, with the error for later calls as its cause, when the branches are to stop.
	alive context.Context
	halt  context.CancelCauseFunc
	gone  chan struct{} // closed when the branches and the snapshots are

	// Guarded by Forks.mu.
	state    string
	root     *boundary
	branches []*branch
	goal     *farm.Goal // of the latest round
	strategy string
	endedBy  string
	winner   *branch
	commit   *commit
	notes    []string
	calls    int
	expires  time.Time
	pressure pressure

	snapshotTime, speculationTime time.Duration
}

// Fork copies a tab, or the branch that ref names, runs the request's branches, and commits the winner if
// that is asked for. If it fails, nothing is left of what it began. A commit's failure is in the reply.
func (m *Forks) Fork(ctx context.Context, ref agent.ForkRef, req agent.ForkRequest) (result agent.WithLesson[farm.Fork], err error) {
	if err := req.Validate(); err != nil {
		return result, err
	}
	r := &round{request: req, began: time.Now()}
	defer func() { r.standby.claim().close() }()
	defer r.stopSparing()
	if ref.BranchID != "" {
		result, err = m.forkBranch(ctx, ref, r)
	} else {
		result, err = m.forkParent(ctx, r)
	}
	if err != nil || !req.Commit {
		return result, err
	}
	return r.commitWinner(ctx, result)
}

func (m *Forks) forkParent(ctx context.Context, r *round) (agent.WithLesson[farm.Fork], error) {
	f, err := m.forkTab(ctx, r)
	if err != nil {
		return agent.WithLesson[farm.Fork]{}, err
	}
	defer f.leave()
	result, err := r.run(ctx)
	if err != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		if f.state == farm.ForkOpen {
			f.end(farm.ForkFailed)
		}
	}
	return result, err
}

// forkTab lists a new fork with r's branches, and with one call under way.
func (m *Forks) forkTab(ctx context.Context, r *round) (_ *fork, err error) {
	req := r.request
	tab, err := m.Driver.Tab(req.TabID)
	if err != nil {
		return nil, err
	}
	f := &fork{
		Forks: m, id: farm.NewID("fork"), parent: tab, settings: req.ForkNetwork, ttl: cmp.Or(farm.Seconds(req.TTLS), farm.DefaultForkTTL),
		created: farm.Now(), gone: make(chan struct{}), state: farm.ForkOpen, calls: 1,
	}
	r.fork = f
	if err := r.prepare(ctx, f.parentPage(), nil); err != nil {
		return nil, err
	}
	f.root, f.url, f.moment = r.from, r.from.url, r.from.moment
	f.pressure = pressure{maxBytes: farm.DefaultForkBytes, maxMemory: farm.DefaultForkMemoryMB << 20, baseline: memoryOf(m.Browser.PID())}
	if f.scope, err = m.Network.NewScope(tab, req.ForkNetwork); err != nil {
		return nil, err
	}
	if f.rotates = f.rotatesLogin(); f.rotates {
		f.scope.StopPrefetch()
		r.warnings = append(r.warnings, rotationNote)
	}
	f.alive, f.halt = context.WithCancelCause(m.life)
	if err := f.list(r); err != nil {
		f.halt(err)
		f.scope.Close()
		return nil, err
	}
	return f, nil
}

func (f *fork) parentPage() page {
	return page{tabID: f.parent.TabID, driver: f.Driver, observer: f.Observer}
}

func (f *fork) list(r *round) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	var open []string
	for _, other := range f.forks {
		if other.state == farm.ForkOpen {
			open = append(open, other.id)
		}
	}
	if len(open) >= farm.MaxOpenForks {
		return farm.Errorf(http.StatusConflict, farm.CodeTooManyForks, "%d forks are open", len(open)).WithHint("Commit or discard one of %s.", strings.Join(open, ", "))
	}
	if err := r.admit(); err != nil {
		return err
	}
	if f.forks = append(f.forks, f); len(f.forks) > maxListed {
		if i := slices.IndexFunc(f.forks, func(o *fork) bool { return o.state != farm.ForkOpen && o.state != farm.ForkCommitting }); i >= 0 {
			f.forks = slices.Delete(f.forks, i, i+1)
		}
	}
	f.work.Go(f.watch)
	return nil
}

func (m *Forks) forkBranch(ctx context.Context, ref agent.ForkRef, r *round) (result agent.WithLesson[farm.Fork], err error) {
	inBranch, source, done, err := m.use(ctx, ref)
	if err != nil {
		return result, err
	}
	defer done()
	r.fork = source.fork
	err = source.withPage(inBranch, func(p page) error { return r.prepare(inBranch, p, source) })
	if err == nil {
		m.mu.Lock()
		err = r.admit()
		m.mu.Unlock()
	}
	if err != nil {
		return result, err
	}
	return r.run(ctx)
}

// leave ends a call.
func (f *fork) leave() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls--
	f.expires = farm.Now().Add(f.ttl)
}

// end moves the fork to a last state, and starts to close all that it holds. It needs mu.
func (f *fork) end(state string) {
	f.state = state
	f.halt(f.errEnded())
	for _, b := range f.branches {
		b.close(f.errEnded())
	}
	branches := f.branches
	f.root = nil
	f.work.Go(func() {
		for _, b := range branches {
			<-b.gone
		}
		f.scope.Close()
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, b := range branches {
			b.erase()
		}
		close(f.gone)
	})
}

// errEnded is the answer to a call that needs an open fork. It needs mu.
func (f *fork) errEnded() *farm.Error {
	if f.commit != nil && f.state != farm.ForkFailed {
		return farm.Errorf(http.StatusConflict, farm.CodeForkCommitted, "fork %s has been committed, with branch %s", f.id, f.commit.branch.id).
			WithHint("A fork is committed once. Go on in the session's active tab, or fork again.")
	}
	code, what := farm.CodeForkFailed, "has failed"
	switch f.state {
	case farm.ForkDiscarded:
		code, what = farm.CodeForkDiscarded, "has been discarded"
	case farm.ForkExpired:
		code, what = farm.CodeForkExpired, "has expired"
	}
	return farm.Errorf(http.StatusConflict, code, "fork %s %s", f.id, what).WithHint("Its branches and its snapshot are gone. Fork again.")
}

// chooseWinner needs mu. Only the end of a call changes the winner, so that a
// commit without a branch takes the one that its caller was last shown.
// Of equals, the first of those that the call was about wins.
func (f *fork) chooseWinner(called ...*branch) {
	f.winner = nil
	best := 0.0
	for _, b := range slices.Concat(called, f.branches) {
		if b.goal != f.goal || b.state != farm.BranchDone || f.goal != nil && !b.reached() {
			continue
		}
		if score, _ := b.facts().score(); f.winner == nil || score > best {
			f.winner, best = b, score
		}
	}
}

// note needs mu.
func (f *fork) note(notes ...string) {
	const maxNotes = 20
	for _, n := range notes {
		if n = outline.OneLine(n, 400); len(f.notes) < maxNotes && !slices.Contains(f.notes, n) {
			f.notes = append(f.notes, n)
		}
	}
}

// show describes the fork, after bringing its pictures up to date if they are wanted.
func (f *fork) show(ctx context.Context, thumbnails bool) farm.Fork {
	if thumbnails {
		var taking sync.WaitGroup
		f.mu.Lock()
		for _, b := range f.branches {
			taking.Go(func() { b.pictureIfIdle(ctx) })
		}
		f.mu.Unlock()
		taking.Wait()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.view(thumbnails)
}
