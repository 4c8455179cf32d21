package speculate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"slowlane/browser/interact"
	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/savedstate"
)

// branchChars bounds what a fork's reply shows of each branch's page.
const branchChars = 2500

// round is one call's branches, from one boundary.
type round struct {
	*fork
	request agent.ForkRequest
	began   time.Time

	// Set by prepare.
	from     *boundary
	members  []*branch
	hints    [][]farm.Step
	warnings []string
	prepared time.Duration

	// Set by run.
	grants  []chan struct{}
	changed chan struct{}
	over    chan struct{}
	blind   bool
	// standby is nil unless the commit's tab is to load while the branches act.
	standby *standby
}

// prepare checks the request against p, takes the snapshot and plans the
// branches. It changes nothing. source is p's branch, with its turn held, or nil.
func (r *round) prepare(ctx context.Context, p page, source *branch) (err error) {
	for i, b := range r.request.Branches {
		if len(b.Steps) > 0 {
			if err := interact.Validate(farm.StepsRequest{Steps: b.Steps}); err != nil {
				return farm.BranchError(i, err)
			}
		}
	}
	tab, err := p.driver.Tab(p.tabID)
	if err == nil {
		err = p.driver.Blocked(p.tabID)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, captureWithin)
	defer cancel()
	if err := checkGoal(ctx, tab, r.request.Goal); err != nil {
		return err
	}
	if r.from, r.warnings, err = capture(ctx, r.Keeper, p, tab); err != nil {
		return err
	}
	for i, asked := range r.request.Branches {
		b, err := r.plan(ctx, asked, source)
		if err != nil {
			return farm.BranchError(i, err)
		}
		r.members = append(r.members, b)
	}
	r.prepared = time.Since(r.began)
	return nil
}

func (r *round) plan(ctx context.Context, asked farm.BranchRequest, source *branch) (*branch, error) {
	plan, hints, err := r.carry(ctx, source, asked.Steps)
	if err != nil {
		return nil, err
	}
	b := &branch{
		fork: r.fork, label: asked.Label, source: source, identity: asked.StateID, policy: asked.Writes, goal: r.request.Goal,
		prior: *cmp.Or(asked.Prior, new(0.5)), turn: make(chan struct{}, 1), gone: make(chan struct{}),
		tabs: tabOrder{ids: []int{1}, newest: 1}, from: r.from, storage: r.from.state, plan: plan, total: len(plan), state: farm.BranchWaiting,
	}
	if source != nil {
		b.identity, b.policy, b.goal = cmp.Or(b.identity, source.identity), cmp.Or(b.policy, source.policy), cmp.Or(b.goal, source.goal)
		b.tabs = source.tabs.forked(source.page.driver.CurrentTab())
		b.wroteGoal.Store(b.goal == source.goal && source.wroteGoal.Load())
		r.mu.Lock()
		b.path = slices.Clip(source.path)
		r.mu.Unlock()
	}
	b.tabs.aim(plan)
	if steps := len(b.path) + len(plan); steps > farm.MaxPathSteps {
		return nil, errPathTooLong(steps)
	}
	if asked.StateID != "" {
		b.storage = new(savedstate.State)
		if err := json.Unmarshal(r.request.States[asked.StateID], b.storage); err != nil {
			return nil, savedstate.Refusal(err)
		}
		if expired := b.storage.ExpiryWarning(time.Now()); expired != "" {
			r.warnings = append(r.warnings, asked.StateID+": "+expired)
		}
	} else if source == nil && asked.Writes == nil { // The prefetcher starts from the parent's page, with its cookies.
		r.hints = append(r.hints, hints)
	}
	b.key = priorKey(b.goal, b.label, slices.Concat(b.path, plan))
	b.learned = r.request.Priors[b.key]
	return b, nil
}

// admit adds the round's branches to the fork, if it is open and there is room. It needs mu.
func (r *round) admit() error {
	if err := context.Cause(r.alive); err != nil {
		return err
	}
	full := func(format string, a ...any) *farm.Error {
		return farm.Errorf(http.StatusConflict, farm.CodeTooManyBranches, format, a...)
	}
	if total := len(r.branches) + len(r.members); total > farm.MaxForkBranches {
		return full("the fork would have %d branches", total).WithHint("A fork has at most %d. Commit one, and fork again.", farm.MaxForkBranches)
	}
	var plans []move
	for _, b := range r.members {
		plans = append(plans, b.plan...)
	}
	excess := len(r.members) - farm.MaxOpenBranches
	for _, f := range r.forks {
		excess += len(f.weakestFirst())
	}
	spare := slices.DeleteFunc(r.weakestFirst(), func(b *branch) bool { return b == r.members[0].source || b.state == farm.BranchRunning })
	if excess > len(spare) {
		return full("the session would have %d open branches", farm.MaxOpenBranches+excess).WithHint("It has at most %d. Commit or discard a fork.", farm.MaxOpenBranches)
	}
	if err := r.checkSize(plans); err != nil {
		return err
	}
	for _, b := range spare[:max(0, excess)] {
		b.prune("newer branches needed its place")
	}
	for _, b := range r.members {
		r.lastBranch++
		b.id, b.block = fmt.Sprint("b", r.lastBranch), 1+(r.lastBranch-1)%refBlocks
		b.life, b.kill = context.WithCancelCause(r.alive)
		b.inRound, b.hurried = true, r.request.Commit && b.goal != nil && b.goal.Selector+b.goal.Text != ""
	}
	budget := r.request.Budget
	r.pressure.maxBytes, r.pressure.maxMemory = cmp.Or(budget.Bytes, r.pressure.maxBytes), cmp.Or(min(int64(budget.MemoryMB), 1<<30)<<20, r.pressure.maxMemory)
	r.branches, r.goal, r.strategy = append(r.branches, r.members...), r.members[0].goal, scheduleFor(r.request.ForkRound).strategy
	r.snapshotTime += r.prepared
	r.note(r.warnings...)
	return nil
}

// run shares out steps until the round is decided. A step that is under way
// then goes on in the background, so that its branch stops in a known place.
func (r *round) run(ctx context.Context) (result agent.WithLesson[farm.Fork], err error) {
	r.blind = r.isBlind()
	r.scope.SparePictures(r.blind)
	r.scope.KeepReads(r.request.Commit)
	defer r.scope.KeepReads(false)
	r.scope.PrefetchSteps(r.hints...)
	r.changed, r.over = make(chan struct{}, 1), make(chan struct{})
	defer close(r.over)
	r.mu.Lock()
	r.standby = r.newStandby()
	for _, b := range r.members {
		grant := make(chan struct{}, 1)
		r.grants = append(r.grants, grant)
		if r.life.Err() == nil { // Close may be waiting already.
			r.work.Go(func() { r.serve(b, grant) })
		}
	}
	r.mu.Unlock()
	endedBy, err := r.decide(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, b := range r.members {
		b.inRound, b.hurried = false, false
		if b.state == farm.BranchWaiting || b.state == farm.BranchRunning {
			b.state = farm.BranchStopped
		}
	}
	r.endedBy, r.speculationTime = endedBy, r.speculationTime+time.Since(r.began)
	if err != nil {
		return result, err
	}
	r.chooseWinner(r.members...)
	return agent.WithLesson[farm.Fork]{Reply: r.view(false), Lesson: r.lesson()}, nil
}

// stopSparing gives the branches pictures again, unless a commit has begun: losers go on loading beside its replay.
func (r *round) stopSparing() {
	if !r.blind {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state == farm.ForkOpen {
		r.scope.SparePictures(false)
	}
}

// isBlind reports whether neither the caller nor a step looks at what the branches' pictures show.
func (r *round) isBlind() bool {
	looks := func(m move) bool { return m.Action == farm.ActionEval || m.HasPosition() }
	return r.request.Commit && !slices.ContainsFunc(r.members, func(b *branch) bool {
		return b.goal != nil && b.goal.Script != "" || slices.ContainsFunc(b.plan, looks)
	})
}

func (r *round) decide(ctx context.Context) (endedBy string, err error) {
	budget := r.request.Budget
	deadline := time.After(time.Until(r.began.Add(cmp.Or(farm.Seconds(budget.TimeS), farm.DefaultForkTime))))
	arms, steps := make([]arm, len(r.members)), cmp.Or(budget.Steps, farm.MaxBranches*farm.MaxSteps)
	for {
		if err := context.Cause(r.alive); err != nil {
			return "", err
		}
		if endedBy := r.turn(arms, &steps); endedBy != "" {
			return endedBy, nil
		}
		select {
		case <-r.changed:
		case <-deadline:
			return "time", nil
		case <-r.alive.Done():
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
}

// turn grants the next steps, or says why the round is over.
func (r *round) turn(arms []arm, stepsLeft *int) (endedBy string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := scheduleFor(r.request.ForkRound)
	if s.stopsAtGoal() && slices.ContainsFunc(r.members, (*branch).reached) {
		return "goal"
	}
	if r.relieve() {
		return "bytes"
	}
	if r.pressure.memoryIsShort() || r.rotates {
		s.parallel = 1
	}
	favourite, acting := r.favourite(), false
	for i, b := range r.members {
		a := &arms[i]
		a.score, _ = b.facts().score()
		a.live = b.isLive() && (favourite == nil || b == favourite)
		a.acting = a.live && b.acting
		acting = acting || a.acting
	}
	grant, drop := s.next(arms)
	for _, i := range drop {
		r.members[i].prune("it fell out of the beam")
	}
	endedBy = "done"
	for _, i := range grant {
		b := r.members[i]
		if len(b.plan) > 0 && *stepsLeft == 0 {
			endedBy = "steps"
			continue
		}
		*stepsLeft -= min(len(b.plan), 1)
		arms[i].turns++
		b.state, b.acting, acting = farm.BranchRunning, true, true
		r.grants[i] <- struct{}{}
	}
	if acting {
		return ""
	}
	return endedBy
}

// favourite is the one branch that the caller has named as far the likeliest, until it ends. It has the machine
// to itself, whatever earlier forks have taught, as its win is committed at once. It needs mu.
func (r *round) favourite() *branch {
	const likely = 0.8
	named := slices.DeleteFunc(slices.Clone(r.members), func(b *branch) bool { return b.prior < likely })
	if r.request.Commit && len(named) == 1 && named[0].isLive() && scheduleFor(r.request.ForkRound).strategy == farm.StrategyFirst && r.request.Budget.Parallel == 0 {
		return named[0]
	}
	return nil
}

// isLive reports whether the branch may still take a step. It needs mu.
func (b *branch) isLive() bool {
	return b.life.Err() == nil && (b.state == farm.BranchWaiting || b.state == farm.BranchRunning)
}

var errRoundOver = errors.New("the round is over")

// serve takes a branch's steps as they are granted.
func (r *round) serve(b *branch, grants <-chan struct{}) {
	rest := func() {
		r.mu.Lock()
		b.acting = false
		r.mu.Unlock()
		select {
		case r.changed <- struct{}{}:
		default:
		}
	}
	defer rest()
	granted := func() bool {
		select {
		case <-grants:
			return true
		case <-r.over:
		case <-b.life.Done():
		}
		return false
	}
	if !granted() {
		return
	}
	steps := r.request.Branches[slices.Index(r.members, b)].Steps
	request := farm.StepsRequest{Steps: steps, Snapshot: r.request.Snapshot, Query: r.request.Query, MaxChars: branchChars}
	if b.goal != nil && request.Snapshot+request.Query == "" || r.request.Commit {
		request.Snapshot, request.Query = "none", ""
	}
	err := b.withPage(b.life, func(page) (err error) {
		select {
		case <-r.over:
			return errRoundOver
		default:
		}
		if len(steps) == 0 {
			return b.stay()
		}
		_, err = b.follow(b.life, request, !r.blind, func() bool { rest(); return granted() })
		return err
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil && !errors.Is(err, errRoundOver) && b.life.Err() == nil {
		b.state, b.failure = farm.BranchFailed, farm.AsError(err)
	}
}

// stay judges a branch that has no steps. It needs the turn.
func (b *branch) stay() error {
	seen := b.look(b.life)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.life.Err() == nil {
		b.seen, b.state = seen, farm.BranchDone
	}
	return context.Cause(b.life)
}

// lesson needs mu. Without a goal only a commit shows what won, and a branch that was cut short shows nothing.
func (r *round) lesson() *agent.Lesson {
	l := &agent.Lesson{Origin: originOf(r.url)}
	for _, b := range r.members {
		switch {
		case b.reached():
			l.Won, b.winReported = append(l.Won, b.key), true
		case b.state == farm.BranchDone || b.state == farm.BranchFailed:
			l.Lost = append(l.Lost, b.key)
		}
	}
	if len(l.Won) == 0 {
		return nil
	}
	return l
}
