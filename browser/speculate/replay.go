package speculate

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"slowlane/browser/interact"
	"slowlane/browser/interact/outline"
	"slowlane/browser/speculate/gate"
	"slowlane/farm"
	"slowlane/internal/wait"
)

const (
	// arriveWithin is how long a replay waits to be on the page that its branch was on.
	arriveWithin = 3 * time.Second
	pollEvery    = 20 * time.Millisecond
)

// replay takes a branch's moves for real.
type replay struct {
	*fork
	commit *commit
	from   *boundary
	moves  []move
	notes  []string
	// standby is nil unless a fresh tab is on its way.
	standby *standby
	// recalled is the gate of the branch, if it was opened.
	recalled *gate.Gate

	page page
	tabs tabOrder
}

// run fails only before a move was taken, and then leaves the tabs as they were. From then on trouble is a divergence.
func (r *replay) run(ctx context.Context) (reply farm.CommitReply, err error) {
	reply = farm.CommitReply{ForkID: r.id, BranchID: r.commit.branch.id, State: farm.ForkCommitted, ParkedTabID: r.parent.TabID}
	r.page = r.parentPage()
	newest := slices.Max(append(r.Driver.TabIDs(), 0))
	active, _ := r.Driver.Tab(0)
	defer func() {
		if err != nil {
			r.Browser.SetActive(active)
		}
	}()
	r.collectLogins(ctx)
	var g *gate.Gate
	inParent := r.commit.request.In == farm.CommitInParent
	if inParent {
		g, err = r.scope.WatchTab(ctx, r.parent)
		_ = r.interceptIfGuarded(ctx, r.parent) // WatchTab has turned that off. If the tab is gone, the first step says so.
	} else {
		var fresh freshTab
		fresh, err = r.takeTab(ctx)
		g, reply.Differences, r.page.tabID = fresh.gate, fresh.differences, fresh.id
	}
	if err != nil {
		return reply, err
	}
	defer g.Close() // which closes a fresh tab, unless the gate has opened
	if r.recalled != nil {
		g.Recall(r.recalled)
	}
	goal, wrote := r.commit.branch.goal, new(atomic.Bool)
	g.Listen(func(q farm.GatedRequest) {
		if q.Outcome == farm.OutcomeSent && isGoalWrite(goal, q) {
			wrote.Store(true)
		}
	})
	request := farm.StepsRequest{Steps: []farm.Step{{Action: farm.ActionWait}}, TabID: r.page.tabID, Snapshot: r.commit.request.Snapshot, Query: r.commit.request.Query}
	w, err := r.Driver.Walk(ctx, request)
	if err != nil {
		return reply, err
	}
	if !inParent {
		if err = r.guardEchoes(ctx); err == nil {
			err = g.Open(ctx)
		}
		if err != nil {
			w.End(ctx)
			return reply, err
		}
	}
	w.Length, r.tabs = len(r.moves), tabOrder{ids: []int{r.page.tabID}, newest: max(newest, r.page.tabID)}
	r.page.tabID = 0 // The moves choose the tab from here on.
	strayed := r.takeAll(ctx, w)
	reply.StepsReply = w.End(ctx)
	if strayed != nil {
		e := farm.StepError(len(r.moves)-1, r.moves[len(r.moves)-1].Action, strayed)
		reply.Code, reply.Message, reply.FailedStep = e.Code, e.Message, len(r.moves)
	}
	report := g.Report()
	reply.Sent, reply.SentCount, reply.HeldBack = append([]farm.GatedRequest{}, report.Sent...), report.SentCount, report.HeldBack
	reply.Errors, reply.Notes = ownErrors(reply.Errors, report.HeldBackCount > 0), append(reply.Notes, r.notes...)
	if reply.Code != "" {
		reply.State, reply.Code, reply.Message = farm.ForkDiverged, farm.CodeDiverged, "the replay diverged at "+reply.Message
		reply.Hint = fmt.Sprintf("Writes already sent: %d; sent lists them. The tab is open as the replay left it: go on there with steps.", reply.SentCount)
	} else if goal != nil && (goal.Script == "" || !r.commit.request.NoEval) {
		url, _ := r.page.where(ctx)
		reply.GoalReached = new(allMet(r.page.judge(ctx, goal, url, wrote.Load())))
	}
	return reply, nil
}

// takeTab returns the standby's tab if it will do, and else loads another. A write from the forked page itself
// may carry a token of its load, and some sites honour only the last one that they gave out, which a branch may have.
func (r *replay) takeTab(ctx context.Context) (freshTab, error) {
	if s := r.standby; s != nil {
		<-s.done
		if s.err != nil || !writesAtBoundary(r.moves) {
			return s.tab, s.err
		}
		s.close()
	}
	return r.loadFresh(ctx, r.from)
}

// await polls until done or for d, and returns done's last answer.
func await(ctx context.Context, d time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(d); !done(); {
		if time.Now().After(deadline) || !wait.Sleep(ctx, pollEvery) {
			return false
		}
	}
	return true
}

// takeAll stops at the first move that fails, which w then reports. It returns
// an error only if the last move succeeded, but led to another page.
func (r *replay) takeAll(ctx context.Context, w *interact.Walk) error {
	for _, m := range r.moves {
		if err := r.prepare(ctx, w, &m); err != nil {
			w.Fail(m.Step, err)
			return nil
		}
		if _, err := take(ctx, r.Driver, w, m); err != nil {
			return nil //nolint:nilerr // w has it
		}
	}
	// After a write, the branch cannot know where the page goes.
	if n := len(r.moves); n > 0 && r.moves[n-1].taken && !anyWrote(r.moves) {
		return r.arrive(ctx, r.moves[n-1].to, arriveWithin)
	}
	return nil
}

// prepare goes to the tab on which the branch took m, and checks that it shows the same page.
func (r *replay) prepare(ctx context.Context, w *interact.Walk, m *move) error {
	if !m.taken && !m.closesByNumber() || m.Action == farm.ActionTabNew {
		return nil
	}
	patience := max(arriveWithin, time.Duration(m.TimeoutMs)*time.Millisecond)
	await(ctx, patience, func() bool { r.tabs.update(r.Driver); return max(m.tab, m.closes) < len(r.tabs.ids) })
	id, err := r.tabs.id(m.tab)
	if err == nil && m.taken {
		err = w.Switch(id)
	}
	if err != nil {
		return err
	}
	switch m.Action {
	case farm.ActionTabClose:
		id, err = r.tabs.id(m.closes)
		m.Value = farm.StepValue(strconv.Itoa(id))
		return err
	case farm.ActionNavigate, farm.ActionWait, farm.ActionDialog:
		return nil
	}
	return r.arrive(ctx, m.from, patience)
}

// arrive waits for the active tab to be at want. A tab that had yet to load may be anywhere.
func (r *replay) arrive(ctx context.Context, want string, patience time.Duration) error {
	var url string
	if want == "" || want == blank || await(ctx, patience, func() bool { url, _ = r.page.where(ctx); return url == want }) {
		return nil
	}
	return farm.Errorf(farm.StepFailed, farm.CodePageDiffers, "the tab is at %s, where the branch was at %s", outline.OneLine(url, 300), outline.OneLine(want, 300))
}
