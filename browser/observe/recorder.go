package observe

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"

	"slowlane/browser/chrome"
	"slowlane/internal/clip"
)

// What a Recorder keeps.
const (
	maxRequests      = 5000
	maxRequestsBytes = 24 << 20
	maxURLBytes      = 8 << 10
	maxPostBytes     = 64 << 10
)

// Recorder keeps the newest requests of some targets.
type Recorder struct {
	browser *chrome.Browser
	stop    func()
	// failed, if set, is told of each error status and failure, with mu held.
	failed func(q *Request, outcome string)

	mu       sync.Mutex
	hops     ring[*hop]
	chains   map[network.RequestID]*chain
	handlers map[*chrome.Target][]func()
}

// chain is a request with its redirects. Chrome reports the headers that really
// crossed the wire apart from the hops, earlier or later, but in the same order.
type chain struct {
	hops           []*hop
	sent, received []wireHead
}

type wireHead struct {
	headers Headers
	status  int
}

type hop struct {
	Request
	// target reported on the hop last, and so holds its body. A frame's or a
	// worker's own document starts in the parent and ends in the new target.
	target *chrome.Target
	// local marks a hop that never reached the wire, such as a cache hit.
	local bool
}

// NewRecorder records the targets that want accepts, now and later, until Close.
func NewRecorder(b *chrome.Browser, want func(*chrome.Target) bool) *Recorder {
	return newRecorder(b, want, nil)
}

func newRecorder(b *chrome.Browser, want func(*chrome.Target) bool, failed func(*Request, string)) *Recorder {
	r := &Recorder{browser: b, failed: failed, chains: map[network.RequestID]*chain{}, handlers: map[*chrome.Target][]func(){}}
	r.hops = ring[*hop]{maxItems: maxRequests, maxBytes: maxRequestsBytes, evicted: r.forget}
	r.stop = b.Watch(chrome.Hook{
		Attached: func(t *chrome.Target) {
			if want(t) {
				r.attach(t)
			}
		},
		Detached: r.detach,
	})
	return r
}

// Close stops recording. What was recorded can still be read.
func (r *Recorder) Close() {
	r.stop()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, cancels := range r.handlers {
		for _, cancel := range cancels {
			cancel()
		}
	}
}

// on handles an event of t with r.mu held.
func on[E any](r *Recorder, t *chrome.Target, event cdp.Event[E], handle func(*chrome.Target, E)) func() {
	return chrome.On(t.Session, event, func(e E) {
		r.mu.Lock()
		defer r.mu.Unlock()
		handle(t, e)
	})
}

func (r *Recorder) attach(t *chrome.Target) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handlers[t] = r.handle(t)
	t.EnableNetwork()
	if t.HasDOM() {
		t.Send(page.CommandEnable, nil)
	}
}

func (r *Recorder) detach(t *chrome.Target) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, ok := r.handlers[t]; ok {
		delete(r.handlers, t)
		r.abandon(func(h *hop) bool { return h.target == t })
	}
}

// abandon ends open requests that Chrome will say no more of.
func (r *Recorder) abandon(gone func(*hop) bool) {
	for _, h := range r.hops.items {
		if !h.Done() && gone(h) {
			h.Failure, h.Canceled = "net::ERR_ABORTED", true
			r.end(h, h.Start+time.Since(h.StartedAt).Seconds())
		}
	}
}

func (r *Recorder) end(h *hop, at float64) {
	h.End = max(at, h.Start, h.Response)
	if r.failed != nil && h.Failure != "" && !h.Canceled && h.Status < 400 {
		r.failed(&h.Request, h.Failure)
	}
}

func (r *Recorder) forget(h *hop) {
	if c := r.chains[h.ChromeID]; c != nil && c.last() == h {
		delete(r.chains, h.ChromeID)
	}
}

func (r *Recorder) chain(id network.RequestID) *chain {
	if r.chains[id] == nil {
		// Wire headers whose request is never announced must not pile up.
		if len(r.chains) > len(r.hops.items)+1000 {
			maps.DeleteFunc(r.chains, func(_ network.RequestID, c *chain) bool { return len(c.hops) == 0 })
		}
		r.chains[id] = new(chain)
	}
	return r.chains[id]
}

func (c *chain) last() *hop {
	if c == nil || len(c.hops) == 0 {
		return nil
	}
	return c.hops[len(c.hops)-1]
}

// view joins a hop with its wire headers.
func (r *Recorder) view(h *hop) Request {
	v, c := h.Request, r.chains[h.ChromeID]
	if c == nil || h.local {
		return v
	}
	n := 0
	for _, earlier := range c.hops[:max(0, slices.Index(c.hops, h))] {
		if !earlier.local {
			n++
		}
	}
	if n < len(c.sent) {
		v.RequestHeaders = c.sent[n].headers
	}
	if n < len(c.received) {
		// The page is told 200 where the server said 304, and nothing of a blocked response.
		v.ResponseHeaders, v.Status = c.received[n].headers, c.received[n].status
		if v.Status != h.Status {
			v.StatusText = ""
		}
	}
	return v
}

// Requests returns the requests kept, oldest first and not redacted, and the
// number of older ones that were dropped.
func (r *Recorder) Requests() (requests []Request, dropped int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	requests = make([]Request, len(r.hops.items))
	for i, h := range r.hops.items {
		requests[i] = r.view(h)
	}
	return requests, r.hops.dropped
}

// Open counts the requests in flight, without event streams, which never end.
func (r *Recorder) Open() (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, h := range r.hops.items {
		if !h.Done() && h.Type != network.ResourceTypeEventSource {
			n++
		}
	}
	return n
}

// ErrNoBody reports a body that Chrome does not hold, or no longer.
var ErrNoBody = errors.New("the browser does not hold that body")

// Body returns the decoded body of the response to the request with this ID.
func (r *Recorder) Body(ctx context.Context, id int) ([]byte, error) {
	r.mu.Lock()
	var h hop
	if i := id - 1 - r.hops.dropped; i >= 0 && i < len(r.hops.items) {
		h = *r.hops.items[i]
	}
	r.mu.Unlock()
	if h.target == nil || h.RedirectURL != "" || h.target.Crashed() {
		return nil, ErrNoBody
	}
	result, err := cdp.Call(ctx, h.target, network.GetResponseBody, network.GetResponseBodyParams{RequestID: h.ChromeID})
	if err != nil {
		return nil, cmp.Or(ctx.Err(), ErrNoBody)
	}
	return result.Body, nil
}

// keptURL bounds a URL. That of inline data is its whole content.
func keptURL(url string) string {
	if strings.HasPrefix(url, "data:") {
		return clip.JSON(url, 100)
	}
	return clip.JSON(url, maxURLBytes)
}
