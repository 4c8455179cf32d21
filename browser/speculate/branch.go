package speculate

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	cdppage "github.com/chromedp/cdproto/page"

	"slowlane/browser/interact"
	"slowlane/browser/observe"
	"slowlane/browser/speculate/gate"
	"slowlane/browser/state"
	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/savedstate"
)

// Each branch's refs lie in a block of their own, above the parent's, so that
// a ref tells whose it is. The blocks repeat before they outgrow a ref.
const (
	refBlock  = 1_000_000
	refBlocks = 2000
)

// branch is one candidate, and its browser context once it has had a turn.
type branch struct {
	// Fixed once the branch is admitted.
	*fork
	id, label string
	block     int
	source    *branch // nil if it was forked from the parent
	identity  string  // the state_id, or "" for the parent's own
	policy    *farm.WritePolicy
	goal      *farm.Goal
	prior     float64
	learned   agent.Prior
	key       string
	// life ends, with the error for later calls as its cause, when the branch is to close.
	life context.Context
	kill context.CancelCauseFunc
	turn chan struct{} // holds a token while anything acts on the page
	gone chan struct{} // closed when the context is

	// Owned by the turn.
	tabs     tabOrder
	mark     uint64 // in the observer, when the boundary had loaded
	pictured bool
	// sentAtSync counts the writes that had been let through at the last syncLogin.
	sentAtSync int

	// wroteGoal is set once the steps on its path have tried the goal's write.
	wroteGoal atomic.Bool

	// Written with the turn and Forks.mu, and read with either.
	page  page
	gate  *gate.Gate
	login *state.Copy // nil unless the branch is open and has the session's own identity

	// Guarded by Forks.mu.
	from    *boundary
	storage *savedstate.State
	path    []move // taken since the fork's boundary, the ancestors' included
	plan    []move // still to take
	state   string
	inRound bool // the call that made it still shares out its steps
	// hurried lets its last step end once a new page has loaded and shows the goal. It is then committed
	// at once, and the replay, which has no write to make, waits for all the rest.
	hurried bool
	acting  bool
	closing bool
	pruned  bool
	failure *farm.Error
	seen    sight

	// winReported is set once a reply has carried the branch's win to the priors.
	winReported bool

	done, tried, total int
	busy               time.Duration
	results            []farm.StepResult
	differences        []string
	snapshot           string
	thumbnail          string
}

// descendsFrom is false for a nil branch.
func (b *branch) descendsFrom(ancestor *branch) bool {
	return b != nil && b.source != nil && (b.source == ancestor || b.source.descendsFrom(ancestor))
}

// reached needs mu. A goal counts once every step has succeeded.
func (b *branch) reached() bool { return b.state == farm.BranchDone && allMet(b.seen.conditions) }

// facts needs mu.
func (b *branch) facts() facts {
	f := facts{
		conditions: b.seen.conditions, prior: b.prior, learned: b.learned,
		status: b.seen.status, errors: len(b.seen.errors), differs: len(b.differences) > 0,
	}
	if b.state == farm.BranchFailed {
		f.failure = b.failure
	}
	return f
}

// withPage runs use with the turn, and with the branch's page loaded.
func (b *branch) withPage(ctx context.Context, use func(page) error) error {
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	err := cmp.Or(context.Cause(b.life), b.open())
	if err == nil {
		err = use(b.page)
	}
	if err != nil && b.life.Err() != nil {
		return context.Cause(b.life)
	}
	return err
}

// open loads the boundary, unless that is done. It needs the turn. A branch
// that cannot be opened has failed, and closes.
func (b *branch) open() (err error) {
	b.mu.Lock()
	from, storage := b.from, b.storage
	b.mu.Unlock()
	if b.page.driver != nil || b.life.Err() != nil {
		return context.Cause(b.life)
	}
	began := time.Now()
	r, err := b.restore(b.life, from, storage)
	if err == nil {
		b.mark = b.page.observer.Mark()
		b.gate.Listen(func(q farm.GatedRequest) {
			if isGoalWrite(b.goal, q) {
				b.wroteGoal.Store(true)
			}
		})
		b.tabs.update(b.page.driver)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.differences, b.busy = r.differences, b.busy+time.Since(began)
	if err != nil && b.life.Err() == nil {
		b.state, b.failure = farm.BranchFailed, farm.AsError(err)
		b.close(b.errClosed(b.failure.Message))
	}
	return err
}

func (b *branch) restore(ctx context.Context, from *boundary, storage *savedstate.State) (r restored, err error) {
	g, err := b.scope.NewContext(ctx, b.identity, b.policy)
	if err != nil {
		return r, err
	}
	b.mu.Lock()
	b.gate = g
	root := b.root
	b.mu.Unlock()
	b.Browser.DenyDownloads(g.Context)
	tab, err := b.Browser.NewTab(ctx, g.Context)
	if err == nil {
		err = errors.Join(b.Keeper.RestoreFor(ctx, tab, storage, originOf(from.url)), os.MkdirAll(b.dir(), 0o700))
	}
	if err != nil {
		return r, err
	}
	if b.identity == "" && root != nil {
		login := b.Keeper.Follow(b.parent, root.state, g.Context, storage)
		b.mu.Lock()
		b.login = login
		b.mu.Unlock()
		b.syncLogin(ctx)
	}
	// Only now, so that they take no notice of the tab that writes the storage.
	observing := b.Observing
	observing.Context = g.Context
	p := page{observer: observe.New(b.Browser, observing)}
	p.driver = interact.New(b.Browser, interact.Options{Dir: b.dir(), Context: g.Context, Conditions: b.Conditions, Events: p.observer})
	p.driver.StartRefsAbove(b.block * refBlock)
	b.mu.Lock()
	b.page = p
	b.mu.Unlock()
	if err := tab.Flush(ctx); err != nil {
		return r, err
	}
	sameUser := storage == from.state
	from.admit(g, sameUser && (b.settings.Cache == nil || *b.settings.Cache))
	defer b.syncLogin(ctx)
	return from.load(ctx, p, sameUser)
}

func (b *branch) dir() string { return filepath.Join(b.Dir, b.id) }

func (b *branch) errClosed(why string) *farm.Error {
	return farm.Errorf(http.StatusConflict, farm.CodeBranchClosed, "branch %s has been closed: %s", b.id, why).WithHint("Use another branch, or fork again.")
}

// prune closes a branch to make room. What it has done can still be committed. It needs mu.
func (b *branch) prune(why string) {
	if b.closing {
		return
	}
	b.pruned = true
	if b.state != farm.BranchDone && b.state != farm.BranchFailed {
		b.state, b.failure = farm.BranchPruned, b.errClosed(why)
	}
	b.close(b.errClosed(why))
}

// interrupt stops the branch's steps and its loading. It needs mu.
func (b *branch) interrupt(cause error) {
	b.kill(cause)
	if b.state == farm.BranchRunning || b.state == farm.BranchWaiting {
		b.state = farm.BranchStopped
	}
	if b.page.driver != nil {
		if tab, err := b.page.driver.Tab(0); err == nil {
			tab.Send(cdppage.CommandStopLoading, nil)
		}
	}
}

// close starts to close the branch's context. It needs mu.
func (b *branch) close(cause error) {
	if b.closing {
		return
	}
	b.closing = true
	b.interrupt(cause)
	b.work.Go(func() {
		defer close(b.gone)
		b.turn <- struct{}{}
		defer func() { <-b.turn }()
		b.picture(b.Forks.life)
		b.closeLogin()
		if b.gate != nil {
			b.gate.Close()
		}
		if b.page.driver != nil {
			b.page.driver.Close()
			b.page.observer.Close()
		}
		_ = os.RemoveAll(b.dir()) // at worst it goes with the lease
		b.mu.Lock()
		defer b.mu.Unlock()
		b.page, b.from, b.storage = page{}, nil, nil
	})
}

// erase drops what a closed branch holds of pages and of what was typed. It needs mu.
func (b *branch) erase() { b.path, b.plan, b.snapshot, b.results = nil, nil, "", nil }
