package speculate

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/network"
	cdppage "github.com/chromedp/cdproto/page"

	"slowlane/browser/chrome"
	"slowlane/browser/observe"
)

const (
	// maxPausedWrites bounds the writes that wait to be judged. Further ones are sent.
	maxPausedWrites = 256
	// recordWithin is how long a paused write waits to be recorded, and for the parked tab's answer to it.
	recordWithin = time.Second
)

// echoGuard keeps a commit's fresh tab from sending what the parked tab's page has sent on a timer, before
// or after the fork. The page gets the answer that the parked tab had, and so does not try again.
// The guard outlives the fork, and ends with the fresh tab's document.
type echoGuard struct {
	// Fixed after construction.
	*fork
	tab           *chrome.Target
	parked, fresh observe.Request // the two documents
	lastBefore    int             // the last request before the snapshot

	// Owned by run.
	echoed map[int]bool // the parked tab's requests that have had their echo
}

// pausedRequest is what is read of Fetch.requestPaused.
type pausedRequest struct {
	ID        fetch.RequestID `json:"requestId"`
	NetworkID string          `json:"networkId"`
	Request   struct {
		URL    string `json:"url"`
		Method string `json:"method"`
	} `json:"request"`
}

// guardEchoes starts to guard the fresh tab, which has loaded the boundary.
func (r *replay) guardEchoes(ctx context.Context) error {
	tab, err := r.Driver.Tab(r.page.tabID)
	if err != nil || r.from.document.Method == "" {
		return err
	}
	e := &echoGuard{fork: r.fork, tab: tab, parked: r.from.document, lastBefore: r.from.lastRequest, echoed: map[int]bool{}}
	requests, _ := r.Observer.Network().Requests()
	for _, q := range requests {
		if q.Navigation && q.TabID == tab.TabID {
			e.fresh = q
		}
	}
	paused := make(chan pausedRequest, maxPausedWrites)
	life, end := context.WithCancel(r.life)
	unpause := chrome.On(tab.Session, cdp.Event[pausedRequest](fetch.RequestPaused), func(p pausedRequest) {
		if reads(observe.Request{Method: p.Request.Method, URL: p.Request.URL}) || len(paused) == cap(paused) {
			e.pass(p)
		} else {
			paused <- p
		}
	})
	unwatch := chrome.On(tab.Session, cdppage.FrameNavigated, func(n cdppage.EventFrameNavigated) {
		if n.Frame.ParentID == "" {
			end()
		}
	})
	r.guarded.Store(tab, true)
	r.work.Go(func() {
		defer end()
		e.run(life, paused)
		r.guarded.Delete(tab)
		tab.Send(fetch.CommandDisable, nil) // which lets go of what is paused
		unpause()
		unwatch()
	})
	return r.interceptIfGuarded(ctx, tab)
}

// interceptIfGuarded has Chrome pause the requests by which a page can write.
func (m *Forks) interceptIfGuarded(ctx context.Context, tab *chrome.Target) error {
	if _, guarded := m.guarded.Load(tab); !guarded {
		return nil
	}
	return chrome.Do(ctx, tab, fetch.Enable, fetch.EnableParams{Patterns: []*fetch.RequestPattern{
		{ResourceType: network.ResourceTypeXHR},
		{ResourceType: network.ResourceTypeFetch},
		{ResourceType: network.ResourceTypePing},
	}})
}

func (e *echoGuard) run(ctx context.Context, paused <-chan pausedRequest) {
	for {
		select {
		case p := <-paused:
			if first, found := e.original(ctx, p); found {
				e.echoed[first.ID] = true
				e.answer(ctx, p, first)
			} else {
				e.pass(p)
			}
		case <-e.tab.Done():
			return
		case <-ctx.Done():
			return
		}
	}
}

// original finds the parked tab's write of which p is the echo.
func (e *echoGuard) original(ctx context.Context, p pausedRequest) (first observe.Request, found bool) {
	method, url := p.Request.Method, p.Request.URL
	requests, _ := e.Observer.Network().Requests()
	actions := e.Driver.StepsSoFar()
	parent := historyOf(e.parked, requests, actions)
	candidates := slices.DeleteFunc(slices.Clone(parent.writes), func(w observe.Request) bool {
		wasAwaited := w.ID <= e.lastBefore && parent.age(w) <= maxTimer
		return wasAwaited || e.echoed[w.ID] || writeName(w.Method, w.URL) != writeName(method, url)
	})
	if len(candidates) == 0 || e.scope.Allows(method, url) {
		return first, false
	}
	var fresh history
	var at int
	isRecorded := func() bool {
		requests, _ = e.Observer.Network().Requests()
		fresh = historyOf(e.fresh, requests, actions)
		at = slices.IndexFunc(fresh.writes, func(q observe.Request) bool { return string(q.ChromeID) == p.NetworkID })
		return at >= 0
	}
	if !await(ctx, recordWithin, isRecorded) {
		return first, false
	}
	i := slices.IndexFunc(candidates, func(w observe.Request) bool { return isEcho(parent, w, fresh, fresh.writes[at]) })
	if i < 0 {
		return first, false
	}
	return candidates[i], true
}

func (e *echoGuard) pass(p pausedRequest) {
	chrome.Send(e.tab, fetch.ContinueRequest, fetch.ContinueRequestParams{RequestID: p.ID})
}

// answer gives p the response to first, with no body if Chrome has none of it. It sets no cookie again.
func (e *echoGuard) answer(ctx context.Context, p pausedRequest, first observe.Request) {
	ctx, cancel := context.WithTimeout(ctx, recordWithin)
	defer cancel()
	body, _ := e.Observer.Network().Body(ctx, first.ID)
	headers := slices.DeleteFunc(append(observe.Headers{}, first.ResponseHeaders...), func(h observe.Header) bool {
		return slices.Contains([]string{"set-cookie", "clear-site-data", "content-encoding", "content-length", "transfer-encoding"}, strings.ToLower(h.Name))
	})
	chrome.SendResponse(e.tab, fetch.FulfillRequestParams{
		RequestID: p.ID, ResponseCode: int64(cmp.Or(first.Status, http.StatusNoContent)), ResponsePhrase: "Sent by the parked tab",
		ResponseHeaders: headers.Entries(), Body: body,
	})
}
