package speculate

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"slowlane/browser/interact"
	"slowlane/browser/interact/outline"
	"slowlane/farm"
	"slowlane/farm/agent"
)

// sight is what a branch showed after its last step.
type sight struct {
	url, title string
	status     int
	errors     []string
	conditions []condition
}

// look needs the turn.
func (b *branch) look(ctx context.Context) (s sight) {
	s.url, s.title = b.page.where(ctx)
	lines, _ := b.page.observer.Since(b.mark)
	s.errors = ownErrors(lines, b.gate.Report().HeldBackCount > 0)
	requests, _ := b.page.observer.Network().Requests()
	address, _, _ := strings.Cut(s.url, "#")
	for _, q := range requests {
		if q.Navigation && q.Status != 0 && q.URL == address {
			s.status = q.Status
		}
	}
	s.conditions = b.page.judge(ctx, b.goal, s.url, b.wroteGoal.Load())
	return s
}

// blockedByGate is how Chrome names the failure of a request that was held back.
const blockedByGate = "ERR_BLOCKED_BY_CLIENT"

// ownErrors leaves out the errors that the gate caused.
func ownErrors(lines []string, heldBack bool) (own []string) {
	for _, line := range lines {
		gates := slices.ContainsFunc([]string{blockedByGate, "Failed to fetch", "WebSocket", "ws://", "wss://"}, func(s string) bool { return strings.Contains(line, s) })
		if !gates || !heldBack {
			own = append(own, outline.OneLine(line, 200))
		}
	}
	return own
}

// follow takes the branch's plan. It needs the turn and an open page. After each
// step but the last it asks more whether to go on. Steps that are not timed give no results.
func (b *branch) follow(ctx context.Context, request farm.StepsRequest, timed bool, more func() bool) (reply farm.StepsReply, err error) {
	b.mu.Lock()
	plan := b.plan
	b.mu.Unlock()
	w, err := b.page.driver.Walk(ctx, request)
	if err != nil {
		return reply, err
	}
	if !timed {
		w.Untime()
	}
	for i, m := range plan {
		if i > 0 && !more() || !b.step(ctx, w, m) {
			break
		}
	}
	reply = w.End(ctx)
	if !timed {
		reply.Results = nil
	}
	reply.Errors = ownErrors(reply.Errors, b.gate.Report().HeldBackCount > 0)
	b.mu.Lock()
	defer b.mu.Unlock()
	switch b.results, b.snapshot = reply.Results, reply.Snapshot; {
	case b.life.Err() != nil:
	case reply.Err() != nil:
		b.state, b.failure, b.plan = farm.BranchFailed, farm.AsError(reply.Err()), nil
	case len(b.plan) == 0:
		b.state = farm.BranchDone
	default:
		b.state = farm.BranchStopped
	}
	return reply, context.Cause(ctx)
}

// step takes the first move of the plan, and reports whether it succeeded.
func (b *branch) step(ctx context.Context, w *interact.Walk, m move) bool {
	writes := func() int { r := b.gate.Report(); return r.BlockedWrites + r.SentCount }
	began, before := time.Now(), writes()
	b.pictured = false
	b.syncLogin(ctx)
	w.Enough = nil
	b.mu.Lock()
	if b.hurried && len(b.plan) == 1 && !anyWrote(b.path) {
		w.Enough = func(ctx context.Context) bool {
			url, _ := b.page.where(ctx)
			return allMet(b.page.judge(ctx, b.goal, url, false)) && writes() == before
		}
	}
	b.mu.Unlock()
	logged, err := take(ctx, b.page.driver, w, m)
	b.syncLogin(ctx)
	b.tabs.update(b.page.driver)
	seen := b.look(ctx)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tried, b.busy = b.tried+1, b.busy+time.Since(began)
	if b.life.Err() != nil { // The move stays in the plan, which a commit may have taken by now.
		return false
	}
	b.seen = seen
	if err != nil {
		return false
	}
	m = m.record(logged, &b.tabs, anyWrote(b.path))
	m.to, m.wrote, m.loaded = seen.url, writes() > before, w.Lap().NewDocument
	b.path, b.plan, b.done = append(b.path, m), b.plan[1:], b.done+1
	return true
}

// carry turns steps into moves for a copy of from's page, or the parent's for
// nil. A ref of that page or an ancestor's becomes a locator. hints are the
// steps as the prefetcher can follow them, with a link's address for its ref.
func (f *fork) carry(ctx context.Context, from *branch, steps []farm.Step) (plan []move, hints []farm.Step, err error) {
	hints = slices.Clone(steps)
	for i, s := range steps {
		m := move{Step: s}
		var link string
		if m.element, link, err = f.locate(ctx, from, s.Target); err == nil && s.Action == farm.ActionDrag {
			m.destination, _, err = f.locate(ctx, from, string(s.Value))
		}
		if err != nil {
			return nil, nil, farm.StepError(i, s.Action, err)
		}
		if s.Action == farm.ActionClick && farm.CheckURL(link) == nil {
			hints[i].Target = link
		}
		plan = append(plan, m)
	}
	return plan, hints, nil
}

// locate returns nothing for a target that is not a ref of from or its ancestors.
func (f *fork) locate(ctx context.Context, from *branch, target string) (_ farm.Locator, link string, _ error) {
	number := interact.RefNumber(target)
	if number == 0 {
		return nil, "", nil
	}
	if number < refBlock {
		return f.Driver.Locate(ctx, f.parent.TabID, target)
	}
	for b := from; b != nil; b = b.source {
		if number/refBlock == b.block {
			f.mu.Lock()
			driver := b.page.driver
			f.mu.Unlock()
			if driver == nil {
				return nil, "", b.errClosed("its refs went with it")
			}
			return driver.Locate(ctx, 0, target)
		}
	}
	return nil, "", nil
}

func errPathTooLong(steps int) error {
	return farm.Invalid("the branch would have %d steps since the boundary", steps).WithHint("A branch has at most %d. Commit it, and fork again.", farm.MaxPathSteps)
}

// Steps gives a branch more steps. They replace those that it had not come to.
func (m *Forks) Steps(ctx context.Context, ref agent.ForkRef, request farm.StepsRequest) (reply farm.BranchStepsReply, err error) {
	if err := interact.Validate(request); err != nil {
		return reply, err
	}
	ctx, b, done, err := m.use(ctx, ref)
	if err != nil {
		return reply, err
	}
	defer done()
	m.mu.Lock()
	inRound := b.inRound
	m.mu.Unlock()
	if inRound {
		return reply, farm.Errorf(http.StatusConflict, farm.CodeForkBusy, "the call that made branch %s is still at work on fork %s", b.id, b.fork.id).
			WithHint("Give it more steps when that call has answered.")
	}
	began := time.Now()
	err = b.withPage(ctx, func(p page) error {
		plan, _, err := b.carry(ctx, b.source, request.Steps)
		if err != nil {
			return err
		}
		if _, err := p.driver.Tab(request.TabID); err != nil && request.TabID != 0 {
			return err
		}
		b.tabs.aim(plan)
		if err := b.replan(plan); err != nil {
			return err
		}
		reply.StepsReply, err = b.follow(ctx, request, true, func() bool { return true })
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.state == farm.BranchRunning {
			b.state, b.failure, b.plan = farm.BranchFailed, farm.AsError(err), nil
		}
		b.snapshot, b.speculationTime = "", b.speculationTime+time.Since(began)
		b.chooseWinner(b)
		reply.Branch = b.view(false)
		return err
	})
	return reply, err
}

func (b *branch) replan(plan []move) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if steps := len(b.path) + len(plan); steps > farm.MaxPathSteps {
		return errPathTooLong(steps)
	}
	if err := b.checkSize(plan); err != nil {
		return err
	}
	b.plan, b.total, b.state, b.failure = plan, b.done+len(plan), farm.BranchRunning, nil
	return nil
}

// maxKeptBytes bounds the values and files that a fork keeps for its replay.
const maxKeptBytes = 128 << 20

// checkSize needs mu.
func (f *fork) checkSize(more []move) error {
	size := 0
	count := func(moves []move) {
		for _, m := range moves {
			size += len(m.Value)
			for _, file := range m.Files {
				size += len(file.Text) + len(file.Base64)
			}
		}
	}
	count(more)
	for _, b := range f.branches {
		count(b.path[max(0, len(b.path)-b.done):])
		count(b.plan)
	}
	if size > maxKeptBytes {
		return farm.Errorf(http.StatusRequestEntityTooLarge, farm.CodeTooLarge, "the steps of one fork are over %d MiB", maxKeptBytes>>20).WithHint("Commit it, and fork again.")
	}
	return nil
}

// Observe answers one page of an observation of a branch.
func (m *Forks) Observe(ctx context.Context, ref agent.ForkRef, request farm.ObserveRequest) (seen *farm.Observation, err error) {
	if request.TabID != 0 && request.What != "snapshot" && request.What != "text" {
		return nil, farm.Invalid("in a branch, tab_id applies only to snapshot and text").WithHint("The rest is of the branch's active tab, which a step's tab_id chooses.")
	}
	ctx, b, done, err := m.use(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer done()
	err = b.withPage(ctx, func(p page) (err error) {
		seen, err = p.observer.Observe(ctx, p.driver, request)
		return err
	})
	return seen, err
}
