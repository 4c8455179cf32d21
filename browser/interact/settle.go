package interact

import (
	"context"
	"errors"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/inspector"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"

	"slowlane/browser/chrome"
	"slowlane/emulation"
	"slowlane/farm"
)

// pace holds the waits that suit a tab's conditions.
type pace struct {
	action     time.Duration // for an element to be ready
	navigation time.Duration // for a document to arrive and be parsed
	settle     time.Duration // for the requests that a step caused
	quiet      time.Duration // without a change, after which the page has settled
	churn      time.Duration // for a page that never stops changing
	look       time.Duration // for a snapshot
	probe      time.Duration // for a trivial command
}

func (d *Driver) paceOf(t *tab) pace {
	if d.opts.Conditions == nil {
		return paceFor(emulation.None())
	}
	return paceFor(d.opts.Conditions(t.Target))
}

func paceFor(p emulation.Profile) pace {
	const longest = 5 * time.Minute
	rate := max(1, p.CPU.Rate)
	// wait allows for work on the CPU, round trips, and a download.
	wait := func(work time.Duration, trips, kilobytes float64) time.Duration {
		s := work.Seconds()*(1+rate)/2 + trips*p.Network.LatencyMs/1000
		if p.Network.Download > 0 {
			s += kilobytes * 1000 / p.Network.Download
		}
		return farm.Seconds(min(s, longest.Seconds()))
	}
	return pace{
		action:     wait(5*time.Second, 4, 200),
		navigation: wait(30*time.Second, 10, 3000),
		settle:     wait(2*time.Second, 6, 1000),
		quiet:      wait(40*time.Millisecond, 0, 0),
		churn:      wait(time.Second, 0, 0),
		look:       wait(40*time.Second, 0, 0),
		probe:      wait(2*time.Second, 0, 0),
	}
}

// limitFor is how long a page may hold a step that its caller gave this time.
func (p pace) limitFor(timeout time.Duration) time.Duration { return max(timeout+p.probe, 2*p.action) }

// phase is how far a tab's top document has come.
type phase int

const (
	idle      phase = iota
	loading         // parsed; the load event is still to come
	parsing         // committed
	requested       // Chrome holds back commands to the page until it commits
)

// maxRequests bounds the open requests that settling waits for.
const maxRequests = 1000

// progress is what a tab is busy with.
type progress struct {
	phase     phase
	loader    string // of the last navigation
	failedURL string // set while an error page is shown
	netError  string
	status    int
	// requests holds those that began during the step; it is nil between steps.
	requests map[string]bool
	open     int // len(requests), for readers of a copy
	events   int
}

// on handles an event under mu.
func on[E any](d *Driver, target *chrome.Target, event cdp.Event[E], handle func(E)) {
	chrome.On(target.Session, event, func(e E) {
		d.mu.Lock()
		defer d.mu.Unlock()
		handle(e)
		d.signal()
	})
}

func (d *Driver) watchLoading(t *tab) {
	p, top := &t.progress, t.FrameID()
	on(d, t.Target, page.FrameStartedNavigating, func(e page.EventFrameStartedNavigating) {
		if e.FrameID == top && !chrome.KeepsDocument(e.NavigationType) {
			p.phase, p.loader, p.netError, p.status = requested, string(e.LoaderID), "", 0
			p.events++
		}
	})
	on(d, t.Target, page.FrameNavigated, func(e page.EventFrameNavigated) {
		if e.Frame.ID != top {
			return
		}
		p.phase, p.failedURL = parsing, e.Frame.UnreachableURL
		if e.Type == page.NavigationTypeBackForwardCacheRestore {
			p.phase = idle
		}
		p.events++
		clear(p.requests)
		clear(t.worlds)
	})
	on(d, t.Target, page.DomContentEventFired, func(page.EventDomContentEventFired) {
		if p.phase == parsing {
			p.phase = loading
		}
	})
	on(d, t.Target, page.FrameStoppedLoading, func(e page.EventFrameStoppedLoading) {
		if e.FrameID == top {
			p.phase = idle
		}
	})
	on(d, t.Target, inspector.TargetCrashed, func(inspector.EventTargetCrashed) {
		p.phase = idle
		clear(p.requests)
	})
}

func (d *Driver) watchRequests(t *tab, target *chrome.Target) {
	// These events are frequent and large, so only what is needed is decoded.
	type event struct {
		RequestID string               `json:"requestId"`
		Type      network.ResourceType `json:"type"`
		ErrorText string               `json:"errorText"`
		Response  struct {
			Status int `json:"status"`
		} `json:"response"`
	}
	p := &t.progress
	on(d, target, cdp.Event[event](network.RequestWillBeSent), func(e event) {
		switch e.Type {
		case network.ResourceTypeDocument, network.ResourceTypeXHR, network.ResourceTypeFetch, network.ResourceTypeScript, network.ResourceTypeStylesheet:
			if p.requests != nil && len(p.requests) < maxRequests {
				p.requests[e.RequestID] = true
				p.events++
			}
		}
	})
	on(d, target, cdp.Event[event](network.ResponseReceived), func(e event) {
		if e.RequestID == p.loader {
			p.status = e.Response.Status
		}
	})
	on(d, target, cdp.Event[event](network.LoadingFinished), func(e event) { delete(p.requests, e.RequestID) })
	on(d, target, cdp.Event[event](network.LoadingFailed), func(e event) {
		delete(p.requests, e.RequestID)
		if e.RequestID == p.loader {
			// An aborted navigation, such as a download, leaves the old document in place.
			p.netError = e.ErrorText
			if e.ErrorText == netAborted && p.phase == requested {
				p.phase = idle
			}
		}
	})
}

const netAborted = "net::ERR_ABORTED"

func (o *op) progress() progress {
	o.mu.Lock()
	defer o.mu.Unlock()
	p := o.tab.progress
	p.open, p.requests = len(p.requests), nil
	return p
}

// await waits until done, which is called under mu, is true or the deadline
// has passed. It returns done's last answer.
func (d *Driver) await(ctx context.Context, deadline time.Time, done func() bool) (bool, error) {
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	for {
		d.mu.Lock()
		ok, changed := done(), d.changed
		d.mu.Unlock()
		if ok {
			return true, nil
		}
		select {
		case <-changed:
		case <-timer.C:
			return false, nil
		case <-ctx.Done():
			return false, context.Cause(ctx)
		}
	}
}

// settle waits until the tab has its document, the requests of the step have
// ended, and nothing has changed for a moment. It reports false for a page that
// was still loading when waiting stopped being worthwhile. It asks enough after a load event.
func (o *op) settle(ctx context.Context, navigation time.Duration, enough func(progress) bool) (bool, error) {
	p := &o.tab.progress
	parsedBy := time.Now().Add(navigation)
	var loadedBy, calmBy time.Time
	for loader := "none yet"; ; {
		parsed, err := o.await(ctx, parsedBy, func() bool { return p.phase <= loading })
		if err != nil {
			return false, err
		}
		before := o.progress()
		if before.phase == requested && !parsed {
			return false, silentServer(navigation)
		}
		if !parsed {
			return false, nil
		}
		if before.loader != loader {
			loader, loadedBy = before.loader, time.Now().Add(min(o.pace.settle, navigation))
			calmBy = loadedBy.Add(o.pace.churn)
		}
		if _, err := o.await(ctx, loadedBy, func() bool { return p.phase != loading }); err != nil {
			return false, err
		}
		if now := o.progress(); now.phase == idle && enough(now) {
			return true, nil
		}
		loaded, err := o.await(ctx, loadedBy, func() bool { return p.phase > loading || p.phase == idle && len(p.requests) == 0 })
		if err != nil {
			return false, err
		}
		if before = o.progress(); before.phase > loading {
			continue
		}
		err = o.quiet(ctx)
		if errors.Is(err, chrome.ErrDetached) {
			return true, nil // the step closed its tab
		}
		if err != nil && !documentGone(err) {
			return false, err
		}
		after, now := o.progress(), time.Now()
		if err == nil && after.events == before.events {
			return loaded, nil
		}
		if after.loader == loader && now.After(calmBy) || now.After(parsedBy) && after.phase != requested {
			return false, nil
		}
	}
}

// quiet waits until the top document rests. It gives way to a navigation.
func (o *op) quiet(ctx context.Context) error {
	if o.tab.Crashed() {
		return chrome.ErrCrashed
	}
	if !o.answerBy.IsZero() {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeoutCause(ctx, max(time.Until(o.answerBy), o.pace.churn+o.pace.probe), errUnresponsive)
		defer stop()
	}
	return o.unlessNavigating(ctx, func(ctx context.Context) error {
		top, err := o.top(ctx)
		if err != nil {
			return err
		}
		return o.call(ctx, top, nil, "quiet", o.pace.quiet.Milliseconds(), o.pace.churn.Milliseconds())
	})
}

// unlessNavigating runs ask, and gives it up once the tab asks for another document: Chrome then holds commands back.
func (o *op) unlessNavigating(ctx context.Context, ask func(context.Context) error) error {
	resting, interrupt := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		if started, _ := o.await(resting, time.Now().Add(time.Hour), func() bool { return o.tab.progress.phase == requested }); started {
			interrupt(errDocumentGone)
		}
	}()
	defer func() {
		interrupt(nil)
		<-watched
	}()
	err := ask(resting)
	if err != nil && resting.Err() != nil {
		return context.Cause(resting)
	}
	return err
}
