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

// A step is over when nothing has happened for settleTime, and none of its timers is due soon.
const (
	// soon is how far ahead that looks between steps. A later timer is more often a toast's end than a result,
	// and the next step may need the toast. After the last step it looks as far as a load does.
	soon = 2 * time.Second
	// blindQuiet takes the place of settleTime in a page without watch.js, whose timers are unknown.
	blindQuiet = 1200 * time.Millisecond
	// rhythm is the slowest that is learnt before the first step: a clock's.
	rhythm = 1100 * time.Millisecond
)

// tour takes steps in a tab, and after each waits until the page has done all that it will.
type tour struct {
	tab      *chrome.Target
	driver   *interact.Driver
	recorder *observe.Recorder
	traffic  *trafficWatch
	// polls are the series of requests that go on whatever a step does.
	polls map[string]bool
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
	horizon := map[bool]time.Duration{false: soon, true: quietWindow}[last]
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
		case unread == nil && len(net.awaited) == 0 && now.After(net.undecidedUntil) && calm >= settleTime && t.isOver(ctx, lap, calm, horizon):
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
func (t *tour) isOver(ctx context.Context, lap *interact.Lap, calm, horizon time.Duration) bool {
	if calm >= horizon || lap.Ticking {
		return calm >= horizon
	}
	var next float64
	if t.ask(ctx, fmt.Sprintf("%s.nextSetWithin(%d)", watchObject, time.Since(lap.Input).Milliseconds()), &next) != nil {
		return calm >= blindQuiet
	}
	return farm.Millis(next) > horizon-calm
}

// requestsOf lists the requests that began within a time, without the polls.
func (t *tour) requestsOf(from, to time.Time) []observe.Request {
	all, _ := recorded(t.recorder)
	return slices.DeleteFunc(throughWorkers(all), func(q observe.Request) bool {
		return q.StartedAt.Before(from.Add(-clockSlack)) || q.StartedAt.After(to) || !overNetwork(&q) || byScript(&q) && t.polls[seriesOf(&q)]
	})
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
