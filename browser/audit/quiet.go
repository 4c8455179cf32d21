package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"

	"slowlane/browser/audit/trace"
	"slowlane/browser/chrome"
	"slowlane/browser/observe"
	"slowlane/farm"
)

// A load ends when the page has been quiet for quietWindow, as in Lighthouse, or sooner if it has
// provably nothing left to do within that window: no open request, timer, animation, socket or worker.
const (
	quietWindow = (trace.QuietWindow + 250) * time.Millisecond
	// primingWindow takes its place in a load that only fills the cache.
	primingWindow = time.Second
	// settleTime covers the short work that watch.js cannot follow, such as decoding an image.
	settleTime = 500 * time.Millisecond
	// urgentQuiet is how long after an urgent request its consequences are waited for.
	urgentQuiet  = time.Second
	flushTimeout = 2 * time.Second
	pollEvery    = 100 * time.Millisecond
	// pingTimeout is how long a page that ran out of time may take to answer before it counts as hung.
	pingTimeout = 5 * time.Second
)

// The values of farm.AuditReport.Partial.
const (
	partialLoad      = "load_timeout"
	partialBusy      = "never_quiet"
	partialHung      = "page_hung"
	partialTruncated = "trace_truncated"
)

// ending is how a load ended.
type ending struct {
	document        string // the id of the request for the last document
	partial, reason string // set if the page ran out of time
}

// milestones are when the tab's current document got somewhere; zero if it has not.
type milestones struct {
	document        cdp.LoaderID // also the id of its request
	painted, loaded time.Time
	frames          int // its child frames
}

// watchLife follows the documents that a tab loads from now on.
func watchLife(tab *chrome.Target) (current func() milestones, stop func()) {
	var mu sync.Mutex
	var m milestones
	frames := map[cdp.FrameID]bool{}
	locked := func(change func()) {
		mu.Lock()
		defer mu.Unlock()
		change()
	}
	cancels := []func(){
		chrome.On(tab.Session, page.FrameNavigated, func(e page.EventFrameNavigated) {
			if e.Frame.ParentID == "" {
				locked(func() { m, frames = milestones{document: e.Frame.LoaderID}, map[cdp.FrameID]bool{} })
			}
		}),
		chrome.On(tab.Session, page.LifecycleEvent, func(e page.EventLifecycleEvent) {
			locked(func() {
				if e.LoaderID == m.document && e.Name == "load" {
					m.loaded = time.Now()
				} else if e.LoaderID == m.document && e.Name == "firstContentfulPaint" {
					m.painted = time.Now()
				}
			})
		}),
		chrome.On(tab.Session, page.FrameAttached, func(e page.EventFrameAttached) { locked(func() { frames[e.FrameID] = true }) }),
		chrome.On(tab.Session, page.FrameDetached, func(e page.EventFrameDetached) {
			if e.Reason == page.FrameDetachedReasonRemove { // else it only moved to another process
				locked(func() { delete(frames, e.FrameID) })
			}
		}),
	}
	current = func() (now milestones) {
		locked(func() { now, now.frames = m, len(frames) })
		return now
	}
	return current, func() {
		for _, cancel := range cancels {
			cancel()
		}
	}
}

// activity is what watch.js says of a page, in milliseconds from now.
type activity struct {
	Idle          float64 `json:"idle"`
	Next          float64 `json:"next"`
	SinceLongTask float64 `json:"sinceLongTask"`
	Frames        int     `json:"frames"`
}

const (
	askActivity = `window[Symbol.for("slowlane.activity")]()`
	// flushFrames answers once all that was changed before has been drawn.
	flushFrames = `window[Symbol.for("slowlane.activity")].flush()`
)

// ask asks the page what it has left to do. It is false while the page is between documents or out of time. A page in
// which watch.js cannot work is taken to have work ahead, and so gets the whole quiet window.
func (w *waiter) ask(ctx context.Context) (page activity, ok bool) {
	err := w.evaluate(ctx, askActivity, &page)
	if errors.Is(err, errThrown) {
		return activity{SinceLongTask: 1e9}, true
	}
	return page, err == nil
}

// waiter decides when one load is over.
type waiter struct {
	*run
	recorder *observe.Recorder
	life     func() milestones
	window   time.Duration
	progress map[int]progress // of open requests
}

type progress struct {
	bytes int64
	at    time.Time
}

// load navigates the tab and waits until the page has been quiet for window, or cannot but be.
func (r *run) load(ctx context.Context, recorder *observe.Recorder, window time.Duration) (end ending, err error) {
	life, stop := watchLife(r.tab)
	defer stop()
	defer func() { end.document = string(life().document) }()
	w := &waiter{run: r, recorder: recorder, life: life, window: window, progress: map[int]progress{}}
	limited, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	if err := w.navigate(limited); err != nil {
		if ctx.Err() == nil && limited.Err() != nil {
			return ending{}, errNoAnswer(r.URL, r.Timeout)
		}
		return ending{}, err
	}
	tick := time.NewTicker(pollEvery)
	defer tick.Stop()
	for {
		select {
		case <-r.tab.Done():
			return ending{}, chrome.ErrDetached
		case <-limited.Done():
			if ctx.Err() != nil {
				return ending{}, context.Cause(ctx)
			}
			return w.giveUp(ctx)
		case <-tick.C:
			if end, over, err := w.check(limited); over || err != nil {
				return end, err
			}
		}
	}
}

func (w *waiter) navigate(ctx context.Context) error {
	var result struct {
		ErrorText string `json:"errorText"`
	}
	// The answer shows that all settings sent so far are in force, before the page changes process.
	if err := w.tab.Flush(ctx); err != nil {
		return err
	}
	if err := w.tab.Call(ctx, "Page.navigate", params{"url": w.URL}, &result); err != nil || result.ErrorText == "" {
		return err
	}
	requests, _ := recorded(w.recorder)
	url, status := w.URL, 0
	for _, q := range requests {
		if q.Navigation {
			url, status = q.URL, q.Status
		}
	}
	return LoadFailure{URL: url, Status: status, NetError: w.browser.Explain(url, result.ErrorText)}.Err()
}

// check reports whether the load is over.
func (w *waiter) check(ctx context.Context) (end ending, over bool, err error) {
	if w.tab.Crashed() {
		return end, true, errCrashed
	}
	requests, dropped := recorded(w.recorder)
	if err := documentFailure(requests); err != nil || dropped > 0 {
		return end, true, err
	}
	life, net := w.life(), w.traffic(requests)
	if life.loaded.IsZero() || net.awaited != "" || net.open > trace.QuietRequests {
		return end, false, nil
	}
	page, ok := w.ask(ctx)
	if !ok {
		return end, false, nil
	}
	idle := min(farm.Millis(page.Idle), time.Since(life.loaded), time.Since(life.painted), time.Since(net.lastEnd))
	provable := net.open == 0 && !net.openEnded && page.Frames == 1+life.frames &&
		!slices.ContainsFunc(w.browser.Targets(), func(t *chrome.Target) bool { return t != w.tab && w.owns(t) })
	if life.painted.IsZero() {
		deadline, _ := ctx.Deadline()
		if provable && idle >= quietWindow && farm.Millis(page.Next) > time.Until(deadline) {
			return end, true, errNoPaint("it loaded, and has nothing left to do")
		}
		return end, false, nil
	}
	quiet := min(farm.Millis(page.SinceLongTask), time.Since(life.loaded), time.Since(life.painted), time.Since(net.lastCrowded))
	left := max(w.window-quiet, urgentQuiet-time.Since(net.lastUrgent))
	settled := provable && idle >= settleTime && farm.Millis(page.Next) > max(left, quietWindow-quiet)
	if left > 0 && !settled {
		return ending{}, false, nil
	}
	// On a starved machine a paint may still be on its way. A hidden or sandboxed page never answers this.
	flush, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	_ = w.evaluate(flush, flushFrames, nil)
	// Nothing may have begun since the look above.
	if page, ok = w.ask(ctx); !ok || w.life() != life || farm.Millis(page.SinceLongTask) < min(quiet, idle) {
		return ending{}, false, nil
	}
	after, _ := recorded(w.recorder)
	return end, left <= 0 || len(after) == len(requests) && farm.Millis(page.Idle) >= settleTime, nil
}

// traffic sums up the requests of a load.
type traffic struct {
	open    int
	awaited string // the URL of an open request that the page depends on
	// openEnded says that a WebSocket or a Refresh header may wake the page.
	openEnded bool
	// When any request last ended, an urgent one did, and too many were last open.
	lastEnd, lastUrgent, lastCrowded time.Time
}

func (w *waiter) traffic(requests []observe.Request) (t traffic) {
	var periods []trace.Period // in Unix milliseconds
	now := time.Now()
	for i := range requests {
		q := &requests[i]
		if !overNetwork(q) {
			continue
		}
		ended := now
		if q.Done() {
			ended = q.StartedAt.Add(farm.Seconds(q.End - q.Start))
		} else if t.open++; w.matters(q) && !w.stalled(q) {
			t.awaited = q.URL
		}
		if ended.After(t.lastEnd) {
			t.lastEnd = ended
		}
		if q.Done() && w.matters(q) && ended.After(t.lastUrgent) {
			t.lastUrgent = ended
		}
		t.openEnded = t.openEnded || q.Type == network.ResourceTypeWebSocket || q.Navigation && q.ResponseHeaders.Get("Refresh") != ""
		periods = append(periods, trace.Period{Start: float64(q.StartedAt.UnixMilli()), End: float64(ended.UnixMilli())})
	}
	t.lastCrowded = now
	if quiet := trace.QuietPeriods(periods, float64(now.UnixMilli()+1)); len(quiet) > 0 {
		t.lastCrowded = time.UnixMilli(int64(quiet[len(quiet)-1].Start))
	}
	return t
}

// matters reports whether the main frame may change when a request ends. Beacons, media and event
// streams may stay open for ever.
func (w *waiter) matters(q *observe.Request) bool {
	if w.window == primingWindow && q.Source == chrome.TypeServiceWorker {
		return true // it may be filling a cache
	}
	return string(q.FrameID) == string(w.tab.ID) && slices.Contains([]network.ResourceType{
		network.ResourceTypeDocument, network.ResourceTypeStylesheet, network.ResourceTypeScript, network.ResourceTypeImage,
		network.ResourceTypeFont, network.ResourceTypeXHR, network.ResourceTypeFetch,
	}, q.Type)
}

// stalled reports a script's request whose answer has begun but has long stood still: a stream, or a
// body that the script never reads.
func (w *waiter) stalled(q *observe.Request) bool {
	if q.Status == 0 || q.Type != network.ResourceTypeFetch && q.Type != network.ResourceTypeXHR {
		return false
	}
	if p, ok := w.progress[q.ID]; ok && p.bytes == q.BodyBytes {
		return time.Since(p.at) >= w.window
	}
	w.progress[q.ID] = progress{q.BodyBytes, time.Now()}
	return false
}

// giveUp says why a page ran out of time. That is an error unless the page has painted.
func (w *waiter) giveUp(ctx context.Context) (end ending, err error) {
	requests, _ := recorded(w.recorder)
	for _, q := range requests {
		if q.Navigation && q.Status == 0 && !q.Done() {
			return end, errNoAnswer(q.URL, w.Timeout)
		}
	}
	life, net := w.life(), w.traffic(requests)
	ping, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	switch {
	case errors.Is(w.tab.Flush(ping), context.DeadlineExceeded):
		// A blocked renderer would hand over no trace.
		w.tab.Send("Emulation.setScriptExecutionDisabled", params{"value": true})
		w.tab.Send("Runtime.terminateExecution", nil)
		if life.painted.IsZero() {
			return end, errHung
		}
		end = ending{partial: partialHung, reason: errHung.Error()}
	case life.loaded.IsZero():
		end = ending{partial: partialLoad, reason: fmt.Sprintf("the page had not finished loading after %v", w.Timeout)}
	default:
		end = ending{partial: partialBusy, reason: fmt.Sprintf("the page had not gone quiet after %v", w.Timeout)}
	}
	if net.awaited != "" && end.partial != partialHung {
		end.reason += fmt.Sprintf(", and %.200s was still open", net.awaited)
	}
	if life.painted.IsZero() {
		return end, errNoPaint(end.reason)
	}
	return end, nil
}
