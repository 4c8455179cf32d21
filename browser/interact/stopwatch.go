package interact

import (
	"cmp"
	"context"
	_ "embed"
	"math"
	"time"

	"github.com/chromedp/cdproto/page"

	"slowlane/browser/chrome"
	"slowlane/farm"
	"slowlane/internal/clip"
)

//go:embed stopwatch.js
var stopwatchScript string

// endlessTicks is from how many changes an element that is still changing is taken never to stop, where
// nobody waits to see.
const endlessTicks = 10

// Lap is the timing of one step, and of the waits for its result that follow it.
type Lap struct {
	// Input is when the step acted, and Paint when the last change that it caused was shown.
	Input, Paint time.Time
	// Calm is Paint without the elements that are changing again and again, and Ticking says that there are some.
	Calm    time.Time
	Ticking bool
	// Progress says that one of them counts towards an end, and Offer that the step has put up a notice with a control.
	Progress, Offer bool
	// Busy is the end of the last long task.
	Busy time.Time
	// From and URL are the tab's addresses before and after.
	From, URL string
	// NewDocument says that the step loaded one. FCP and LCP are then its paints, and otherwise, after Walk.EndLap,
	// those of what the step added.
	NewDocument bool
	FCP, LCP    time.Time
	// Selector names the step's element, and Ticker one that EndLap has given up on. Both need Driver.Journey.
	Selector, Ticker string

	// done is when the page had taken the input.
	done time.Time
	// awaited says that a step has waited for its result.
	awaited bool
	// inner is the frame of its element, unless that is the top one.
	inner *frame
}

// Milliseconds is the step's duration.
func (l *Lap) Milliseconds() float64 { return math.Round(l.Paint.Sub(l.Input).Seconds() * 1000) }

// moment is a time on the wall clock, in milliseconds.
type moment float64

func (m moment) time() time.Time { return time.UnixMicro(int64(m * 1000)) }

type paints struct{ FCP, LCP moment }

// reading is what stopwatch.js says of one document.
type reading struct {
	Origin, Busy, Calm, Paint moment
	URL, Ticker               string
	Ticks                     int
	Progress, Offer           bool
	Load                      paints
	Route                     *paints
}

func latest(times ...time.Time) (last time.Time) {
	for _, t := range times {
		if t.After(last) {
			last = t
		}
	}
	return last
}

// take sets the lap from the readings of its frames, the top one first.
func (l *Lap) take(readings []reading, patient bool) {
	if len(readings) == 0 || l.Input.IsZero() {
		return
	}
	l.Paint, l.Calm, l.Ticking, l.Progress, l.Offer = l.done, l.done, false, false, false
	for _, r := range readings {
		l.Progress, l.Offer = l.Progress || r.Progress, l.Offer || r.Offer
		if !r.Progress && (r.Ticker != "" || !patient && r.Ticks >= endlessTicks) {
			r.Paint, r.Ticks = r.Calm, 0
		}
		l.Paint, l.Calm, l.Busy = latest(l.Paint, r.Paint.time()), latest(l.Calm, r.Calm.time()), latest(l.Busy, r.Busy.time())
		l.Ticking, l.Ticker = l.Ticking || r.Ticks > 0, cmp.Or(clip.End(r.Ticker, maxSelector), l.Ticker)
	}
	top := readings[0]
	const clockError = 5 * time.Millisecond
	l.URL, l.NewDocument = top.URL, top.Origin.time().After(l.Input.Add(-clockError))
	if l.NewDocument {
		top.Route = &top.Load
	}
	if top.Route != nil {
		l.FCP, l.LCP = top.Route.FCP.time(), top.Route.LCP.time()
		l.Paint = latest(l.Paint, l.LCP)
	}
}

const maxSelector = 500

// followLoads has the documents that a tab loads from now on timed from their start.
func (t *tab) followLoads() {
	t.following.Do(func() {
		chrome.Send(t, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{
			Source: stopwatchScript + "\nslowlaneStopwatch.followLoad()", WorldName: worldName,
		})
	})
}

// ask calls the stopwatch in the top frame, and in inner unless that is nil or gone.
func (o *op) ask(ctx context.Context, inner *frame, helper string, args ...any) (readings []reading, err error) {
	top, err := o.top(ctx)
	for _, f := range []*frame{top, inner} {
		if f != nil && err == nil {
			var r reading
			if err = o.call(ctx, f, &r, helper, args...); err == nil {
				readings = append(readings, r)
			}
		}
	}
	if len(readings) > 0 {
		err = nil
	}
	return readings, err
}

// startLap readies the stopwatch for an input to an element, which may be nil. What has changed since the last
// step settled is still that one's doing. A page that cannot be timed is driven all the same.
func (s *step) startLap(ctx context.Context, h *handle) {
	s.lap.Input, s.lap.inner = time.Time{}, nil
	if !s.run.timed {
		return
	}
	if h != nil && h.frame.parent != nil {
		s.lap.inner = h.frame
	}
	if h != nil && s.run.journey {
		_ = s.call(ctx, h.frame, &s.lap.Selector, "selectorOf", h)
		s.lap.Selector = clip.End(s.lap.Selector, maxSelector)
	}
	readings, _ := s.ask(ctx, s.lap.inner, "startLap")
	if last := s.run.open; last != nil && len(readings) > 0 && readings[0].URL == last.URL {
		last.Paint = latest(last.Paint, readings[0].Calm.time())
	}
	s.run.open = nil
}

// act notes that the step is about to do its part.
func (s *step) act() {
	s.acted = true
	if s.lap.Input.IsZero() {
		s.lap.Input = time.Now()
	}
}

// joinsLap reports whether a step waits for the result of the one before it.
func joinsLap(s farm.Step) bool {
	_, isTime := waitTime(s)
	return s.Action == farm.ActionWait && !isTime
}

// finishLap is called when the page has taken the step's input.
func (s *step) finishLap() {
	l := s.lap
	if l.done.IsZero() {
		l.done = cmp.Or(s.tookInput, time.Now())
		l.Input = cmp.Or(l.Input, s.entry.Time)
		l.Paint, l.Calm = l.done, l.done
	}
	if s.Action != farm.ActionWait {
		s.run.open = l
	}
}

// readLap brings the open lap up to date. It fails if the page does not answer soon, but never disturbs it.
func (r *run) readLap(ctx context.Context, also string) error {
	t := r.current
	if t == nil {
		return chrome.ErrDetached
	}
	p := r.paceOf(t)
	var failed error
	err := r.do(ctx, t, 2*p.probe, func(ctx context.Context, o *op) error {
		ctx, cancel := context.WithTimeout(ctx, p.probe)
		defer cancel()
		l := cmp.Or(r.open, &Lap{})
		var readings []reading
		if failed = r.blocked(t); failed == nil {
			readings, failed = o.ask(ctx, l.inner, "readLap", also)
		}
		l.take(readings, r.journey)
		return nil
	})
	return cmp.Or(err, explain(failed))
}

// Lap is that of the last step. A wait for a result has the lap of the step before it. Later calls update it.
func (w *Walk) Lap() *Lap { return w.run.laps[len(w.run.laps)-1] }

// ReadLap updates the lap of the last step that acted. Before the first, it begins to learn what changes by itself.
func (w *Walk) ReadLap(ctx context.Context) error { return w.run.readLap(ctx, "") }

// EndLap is the last ReadLap. It leaves out the elements that are still ticking, in later laps too.
func (w *Walk) EndLap(ctx context.Context) error {
	return cmp.Or(w.run.readLap(ctx, "dismiss"), w.run.readLap(ctx, "route"))
}

// stillWaiting notes that the result of a step was not there at a moment, be it where the stopwatch cannot see.
func (s *step) stillWaiting(at time.Time) {
	if s.lap == s.run.open {
		s.lap.done, s.lap.Paint = at, latest(s.lap.Paint, at)
	}
}
