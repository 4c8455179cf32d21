package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/chromedp/cdproto/cdp"
	cdpemulation "github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"

	"slowlane/browser/audit/trace"
	"slowlane/browser/chrome"
	"slowlane/browser/observe"
	"slowlane/farm"
)

// A load ends when the page has been quiet for quietWindow, as in Lighthouse, or sooner if it has
// provably nothing left to do within that window: no open request, timer, animation, socket or worker.
// What watch.js cannot follow rules that out, such as media, a refresh, a popup, a shadow root, WebAssembly or IndexedDB.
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
	// dead lists the requests to other sites that were never answered.
	dead []string
}

// never is the Next of a page that has nothing ahead.
const never = 1e9

// activity is what watch.js says of a page, in milliseconds from now.
type activity struct {
	Idle          float64 `json:"idle"`
	Next          float64 `json:"next"`
	SinceLongTask float64 `json:"sinceLongTask"`
	Frames        int     `json:"frames"`
	// Changes are the latest moments at which the page shifted, painted something larger or ran a long task.
	Changes []float64 `json:"changes"`
}

const (
	watchObject = `window[Symbol.for("slowlane.activity")]`
	askActivity = watchObject + "()"
	// flushFrames answers once all that was changed before has been drawn.
	flushFrames = watchObject + ".flush()"
)

// ask asks the page what it has left to do. It is false while the page is between documents or out of time. A page in
// which watch.js cannot work is taken to have work ahead, and so gets the whole quiet window.
func (w *waiter) ask(ctx context.Context) (page activity, ok bool) {
	err := w.queryPage(ctx, askActivity, &page)
	if errors.Is(err, errThrown) {
		return activity{SinceLongTask: 1e9}, true
	}
	if err == nil {
		w.traffic.noteChanges(page.Changes, time.Now())
	}
	return page, err == nil
}

// waiter decides when one load is over.
type waiter struct {
	*run
	recorder *observe.Recorder
	life     func() milestones
	window   time.Duration
	traffic  *trafficWatch
	// hidden says, of the documents whose HTML has been searched, whether it declares a shadow root.
	hidden map[int]bool
	// checkIn is the time until the next check.
	checkIn time.Duration
}

// soonAfter shortens a poll that would pass the moment at which a wait runs out.
func soonAfter(left, poll time.Duration) time.Duration {
	if left <= 0 {
		return poll
	}
	return min(left+5*time.Millisecond, poll)
}

// load navigates the tab and waits until the page has been quiet for window, or cannot but be.
func (r *run) load(ctx context.Context, recorder *observe.Recorder, window time.Duration) (end ending, err error) {
	life, stop := watchLife(r.tab)
	defer stop()
	defer func() { end.document = string(life().document) }()
	w := &waiter{run: r, recorder: recorder, life: life, window: window, hidden: map[int]bool{}}
	w.traffic = newTrafficWatch(r.Options, string(r.tab.ID), window)
	r.traffic = w.traffic
	limited, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	if err := w.navigate(limited); err != nil {
		if ctx.Err() == nil && limited.Err() != nil {
			return ending{}, errNoAnswer(r.URL, r.Timeout)
		}
		return ending{}, err
	}
	for w.checkIn = pollEvery; ; {
		select {
		case <-r.tab.Done():
			return ending{}, chrome.ErrDetached
		case <-limited.Done():
			if ctx.Err() != nil {
				return ending{}, context.Cause(ctx)
			}
			return w.giveUp(ctx)
		case <-time.After(w.checkIn):
			w.checkIn = pollEvery
			if end, over, err := w.check(limited); over || err != nil {
				return end, err
			}
		}
	}
}

func (w *waiter) navigate(ctx context.Context) error {
	// The answer shows that all settings sent so far are in force, before the page changes process.
	if err := w.tab.Flush(ctx); err != nil {
		return err
	}
	result, err := cdp.Call(ctx, w.tab, page.Navigate, page.NavigateParams{URL: w.URL})
	if err != nil || result.ErrorText == "" {
		return err
	}
	requests, _ := recorded(w.recorder)
	url, status := w.URL, 0
	for _, q := range requests {
		if q.Navigation {
			url, status = q.URL, q.Status
		}
	}
	return LoadFailure{URL: url, Status: status, NetError: w.browser.Explain(url, result.ErrorText)}.Err(w.Expect)
}

// check reports whether the load is over.
func (w *waiter) check(ctx context.Context) (end ending, over bool, err error) {
	if w.tab.Crashed() {
		return end, true, errCrashed
	}
	requests, dropped := recorded(w.recorder)
	if err := w.documentFailure(requests); err != nil || dropped > 0 {
		return end, true, err
	}
	life, net := w.life(), w.traffic.sum(requests, time.Now())
	loaded := net.loaded(life)
	if loaded.IsZero() || net.busy() {
		if net.lively && !loaded.IsZero() {
			w.ask(ctx) // to learn whether the answers change the page
		}
		return end, false, nil
	}
	page, ok := w.ask(ctx)
	if !ok {
		return end, false, nil
	}
	idle := min(farm.Millis(page.Idle), time.Since(loaded), time.Since(life.painted), time.Since(net.lastEnd))
	provable := len(net.open) == 0 && !net.openEnded && page.Frames == 1+life.frames &&
		!slices.ContainsFunc(w.browser.Targets(), func(t *chrome.Target) bool { return t != w.tab && w.owns(t) })
	if life.painted.IsZero() {
		deadline, _ := ctx.Deadline()
		if provable && idle >= quietWindow && farm.Millis(page.Next) > time.Until(deadline) {
			return end, true, errNoPaint("it loaded, and has nothing left to do")
		}
		return end, false, nil
	}
	quiet := min(farm.Millis(page.SinceLongTask), time.Since(loaded), time.Since(life.painted), time.Since(net.lastCrowded))
	left := max(w.window-quiet, urgentQuiet-time.Since(net.lastUrgent), time.Until(net.undecidedUntil))
	settled := provable && idle >= settleTime && farm.Millis(page.Next) > max(left, quietWindow-quiet)
	if left > 0 && (!settled || w.declaresShadowRoots(ctx, requests)) {
		w.checkIn = soonAfter(settleTime-idle, pollEvery)
		return ending{}, false, nil
	}
	if text := w.stillLoading(ctx); text != "" {
		stuck := provable && page.Next >= never && left <= 0 && idle >= urgentQuiet
		return ending{partial: partialLoad, reason: fmt.Sprintf("the page shows only %q, and has nothing left to do", text)}, stuck, nil
	}
	// On a starved machine a paint may still be on its way. A hidden or sandboxed page never answers this.
	flush, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	_ = w.queryPage(flush, flushFrames, nil)
	// Nothing may have begun since the look above.
	if page, ok = w.ask(ctx); !ok || w.life() != life || farm.Millis(page.SinceLongTask) < min(quiet, idle) {
		return ending{}, false, nil
	}
	after, _ := recorded(w.recorder)
	return end, left <= 0 || len(after) == len(requests) && farm.Millis(page.Idle) >= settleTime, nil
}

// stillLoading gives the words of a page that only says that it is loading. However quiet it is, it is not done.
func (w *waiter) stillLoading(ctx context.Context) string {
	if w.window == primingWindow {
		return ""
	}
	return w.placeholder(ctx)
}

// declaresShadowRoots reports whether the HTML of one of the page's documents may have made a shadow
// root, in which watch.js sees nothing.
func (w *waiter) declaresShadowRoots(ctx context.Context, requests []observe.Request) bool {
	for _, q := range requests {
		superseded := q.Navigation && q.LoaderID != w.life().document
		if q.Type != network.ResourceTypeDocument || q.BodyBytes == 0 && q.Cache == "" || q.RedirectURL != "" || superseded {
			continue
		}
		if _, searched := w.hidden[q.ID]; !searched {
			body, err := w.recorder.Body(ctx, q.ID)
			w.hidden[q.ID] = err != nil || bytes.Contains(bytes.ToLower(body), []byte("shadowrootmode"))
		}
		if w.hidden[q.ID] {
			return true
		}
	}
	return false
}

// giveUp says why a page ran out of time. That is an error unless the page has painted. A page that was
// held only by polls and by other sites that never answered is whole.
func (w *waiter) giveUp(ctx context.Context) (end ending, err error) {
	requests, _ := recorded(w.recorder)
	for _, q := range requests {
		if q.Navigation && q.Status == 0 && !q.Done() {
			return end, errNoAnswer(q.URL, w.Timeout)
		}
	}
	ping, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	page, answered := w.ask(ping)
	w.traffic.outOfTime = true
	life, net := w.life(), w.traffic.sum(requests, time.Now())
	loaded := net.loaded(life)
	quiet := min(farm.Millis(page.SinceLongTask), time.Since(loaded), time.Since(life.painted), time.Since(net.lastCrowded))
	switch {
	case !answered && ping.Err() != nil:
		// A blocked renderer would hand over no trace.
		chrome.Send(w.tab, cdpemulation.SetScriptExecutionDisabled, cdpemulation.SetScriptExecutionDisabledParams{Value: true})
		w.tab.Send(runtime.CommandTerminateExecution, nil)
		if life.painted.IsZero() {
			return end, errHung
		}
		return ending{partial: partialHung, reason: errHung.Error()}, nil
	case loaded.IsZero():
		end = ending{partial: partialLoad, reason: fmt.Sprintf("the page had not finished loading after %v", w.Timeout)}
	case net.busy() || quiet < w.window || time.Since(net.lastUrgent) < urgentQuiet || life.painted.IsZero():
		end = ending{partial: partialBusy, reason: fmt.Sprintf("the page had not gone quiet after %v", w.Timeout)}
	default:
		text := w.stillLoading(ping)
		if text == "" {
			return ending{dead: net.dead}, nil
		}
		end = ending{partial: partialLoad, reason: fmt.Sprintf("the page still showed only %q after %v", text, w.Timeout)}
	}
	end.reason += net.blame()
	if life.painted.IsZero() {
		return end, errNoPaint(end.reason)
	}
	return end, nil
}
