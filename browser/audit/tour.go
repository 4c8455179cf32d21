package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"

	"slowlane/browser/chrome"
	"slowlane/browser/interact"
	"slowlane/browser/observe"
	"slowlane/farm"
	sleep "slowlane/internal/wait"
)

// A step is over when nothing has happened for settleTime, and none of its timers is due within a quiet window.
const (
	// soon takes the place of that window while a toast shows a control, which the next step may need.
	soon = 2 * time.Second
	// endless is how long an element ticks, or a worker works, before it is taken never to stop.
	endless = 10 * time.Second
	// blindQuiet takes the place of settleTime in a page without watch.js, whose timers are unknown.
	blindQuiet = 1200 * time.Millisecond
	// rhythm is the slowest that is learnt before the first step: a clock's.
	rhythm = 1100 * time.Millisecond
)

// tour takes steps in a tab, and after each waits until the page has done all that it will.
type tour struct {
	browser  *chrome.Browser
	tab      *chrome.Target
	driver   *interact.Driver
	recorder *observe.Recorder
	traffic  *trafficWatch
	// polls are the series of requests that go on whatever a step does.
	polls map[string]bool
	// before are the requests from before its recorder began.
	before []observe.Request
	// begin is called just before the first step.
	begin func() error
	// pictures asks for one of the screen after each step.
	pictures bool
}

// leg is one step of a tour.
type leg struct {
	farm.Step
	*interact.Lap
	ended time.Time
	// doubt says why its figures are only lower bounds.
	doubt   string
	picture []byte
}

// take returns a leg for each step that succeeded. A step's failure is in the reply.
func (t *tour) take(ctx context.Context, request farm.StepsRequest) (legs []leg, reply farm.StepsReply, err error) {
	w, err := t.driver.Journey(ctx, request)
	if err != nil {
		return nil, reply, err
	}
	t.learnRhythms(ctx, w)
	if err = t.begin(); err != nil {
		w.End(ctx)
		return nil, reply, err
	}
	acted := -1 // the leg whose result is still to be waited for
	for i, step := range request.Steps {
		action, err := w.Step(ctx, step)
		if err != nil {
			break
		}
		legs = append(legs, leg{Step: step, Lap: w.Lap(), ended: time.Now()})
		if step.Action != farm.ActionWait {
			acted = i
		}
		last := i == len(request.Steps)-1
		if acted < 0 || !last && request.Steps[i+1].Action == farm.ActionWait {
			continue
		}
		l := &legs[acted]
		l.doubt, l.ended = t.linger(ctx, w, l.Lap, last), time.Now()
		if tab, _ := t.driver.Tab(action.TabID); tab != t.tab {
			l.doubt = "a lower bound: it ran in another tab, whose work is not seen"
		} else if t.pictures {
			l.picture = t.picture(ctx)
		}
	}
	return legs, w.End(ctx), context.Cause(ctx)
}

// learnRhythms lets the stopwatch see what the page changes by itself, if it is restless at all.
func (t *tour) learnRhythms(ctx context.Context, w *interact.Walk) {
	if w.ReadLap(ctx) != nil {
		return
	}
	for start := time.Now(); time.Since(start) < 2*rhythm+pollEvery; {
		var now activity
		if t.ask(ctx, askActivity, &now) != nil || now.Next >= never || farm.Millis(now.Idle) > rhythm || !sleep.Sleep(ctx, pollEvery) {
			return
		}
	}
}

func (t *tour) ask(ctx context.Context, expression string, result any) error {
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	return query(ctx, t.tab.MainWorld(), chrome.Script{Expression: expression}, result)
}

// linger returns when a step's page has come to rest, or else says why it gave up.
func (t *tour) linger(ctx context.Context, w *interact.Walk, lap *interact.Lap, last bool) (doubt string) {
	defer func() { _ = w.EndLap(ctx) }() // The last reading stands if this fails.
	t.traffic.outOfTime = false
	for start := time.Now(); ; {
		unread := w.ReadLap(ctx)
		if errors.Is(unread, chrome.ErrDetached) || farm.HasCode(unread, farm.CodeTabClosed) || t.driver.Blocked(0) != nil {
			return ""
		}
		now, requests := time.Now(), t.requestsOf(lap.Input, time.Now())
		t.traffic.noteChanges([]float64{now.Sub(lap.Calm).Seconds() * 1000, now.Sub(lap.Busy).Seconds() * 1000}, now)
		net := t.traffic.sum(requests, now)
		calm := min(now.Sub(lap.Calm), now.Sub(lap.Busy), now.Sub(net.lastUrgent))
		switch {
		case unread == nil && len(net.awaited) == 0 && now.After(net.undecidedUntil) && calm >= settleTime && t.isOver(ctx, lap, calm, last):
			found, _ := t.traffic.polls(requests, now)
			maps.DeleteFunc(found, func(_ string, isPoll bool) bool { return !isPoll })
			maps.Copy(t.polls, found)
			return ""
		case t.traffic.outOfTime:
			return fmt.Sprintf("a lower bound: the page had not come to rest after %v%s", t.traffic.timeout, net.blame())
		}
		t.traffic.outOfTime = now.Sub(start) > t.traffic.timeout
		if !sleep.Sleep(ctx, pollEvery) {
			return ""
		}
	}
}

// isOver judges a page that has done nothing new for a while.
func (t *tour) isOver(ctx context.Context, lap *interact.Lap, calm time.Duration, last bool) bool {
	if lap.Ticking || t.hasBusyWorker(ctx) {
		return calm >= endless && !lap.Progress
	}
	horizon := quietWindow
	if lap.Offer && !last {
		horizon = soon
	}
	if calm >= horizon {
		return true
	}
	var next float64
	if t.ask(ctx, fmt.Sprintf("%s.nextSetSince(%d)", watchObject, lap.Input.Add(-clockSlack).UnixMilli()), &next) != nil {
		return calm >= blindQuiet
	}
	return farm.Millis(next) > horizon-calm
}

// hasBusyWorker reports whether one of the tab's workers is slow to answer.
func (t *tour) hasBusyWorker(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, pollEvery)
	defer cancel()
	return slices.ContainsFunc(t.browser.Targets(), func(w *chrome.Target) bool {
		return w.Type == chrome.TypeWorker && w.Tab == t.tab && errors.Is(w.Flush(ctx), context.DeadlineExceeded)
	})
}

// requestsOf lists the requests that began within a time, without the polls.
func (t *tour) requestsOf(from, to time.Time) (own []observe.Request) {
	all, _ := recorded(t.recorder)
	from = from.Add(-clockSlack)
	earlier, broken := map[string][]*observe.Request{}, map[string]bool{}
	for _, q := range slices.Concat(t.before, throughWorkers(all)) {
		isOwn := !q.StartedAt.Before(from) && !q.StartedAt.After(to) && overNetwork(&q)
		if byScript(&q) && t.polls[seriesOf(&q)] {
			series := seriesOf(&q)
			// A step may ask for what is polled anyway. That puts the poll out of step, so only the first counts.
			isOwn = isOwn && !broken[series] && q.StartedAt.Sub(from) < soon && outOfTurn(earlier[series], &q)
			earlier[series], broken[series] = append(earlier[series], &q), broken[series] || isOwn
		}
		if isOwn {
			own = append(own, q)
		}
	}
	return own
}

// outOfTurn reports whether a request breaks its poll's pattern: it comes early, or has a new value for a steady parameter.
func outOfTurn(poll []*observe.Request, q *observe.Request) bool {
	if len(poll) < 2 {
		return false
	}
	a, b := poll[len(poll)-2], poll[len(poll)-1]
	period := b.StartedAt.Sub(a.StartedAt)
	if heldOpen := !a.Done() || endOf(a).Sub(a.StartedAt) > period*9/10; heldOpen { // A long poll keeps no time, and has a cursor.
		return false
	}
	first, second, third := queryOf(a), queryOf(b), queryOf(q)
	for key, values := range first {
		if slices.Equal(values, second[key]) && !slices.Equal(values, third[key]) {
			return true
		}
	}
	return q.StartedAt.Sub(b.StartedAt) < period*3/4
}

// clockSlack covers the rounding between the clocks of the agent and of Chrome.
const clockSlack = 3 * time.Millisecond

// pollsAmong finds the series that a load has judged to be polls, and those that are held open.
func pollsAmong(requests []observe.Request, judged *trafficWatch) map[string]bool {
	polls := map[string]bool{}
	if judged != nil {
		polls, _ = judged.polls(requests, time.Now())
	}
	for i := range requests {
		if q := &requests[i]; byScript(q) && !q.Done() && time.Since(q.StartedAt) > quietWindow {
			polls[seriesOf(q)] = true
		}
	}
	return polls
}

func (t *tour) picture(ctx context.Context) []byte {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	shot, err := cdp.Call(ctx, t.tab, page.CaptureScreenshot, page.CaptureScreenshotParams{Format: page.CaptureScreenshotFormatJpeg, Quality: new(int64(35))})
	if err != nil { // The report does without.
		return nil
	}
	return shot.Data
}
