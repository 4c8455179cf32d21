package gate

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/network"

	"slowlane/browser/speculate/cache"
)

const (
	// missWithin bounds a fetch for the cache, whose cancelling Chrome does not always tell.
	missWithin = 2 * time.Minute
	// wireWithin is how long a whole response waits for its wire headers, which Chrome sends
	// ahead of it. None come for a response from Chrome's own cache.
	wireWithin = 500 * time.Millisecond
)

// miss is a request on its way to the server, whose response the cache will look at.
type miss struct {
	gate             *Gate
	request          cache.Request
	frame, networkID string
	asked            time.Time
	stale            *cache.Entry // which the server is asked to confirm
	flight           *cache.Flight
	wire             chan wireHead
	delivery         delivery
	life             context.Context
	end              context.CancelFunc
}

// wireHead is what is read of a response's head as it crossed the wire. Fetch hides Set-Cookie.
type wireHead struct {
	RequestID string            `json:"requestId"`
	Status    int               `json:"statusCode"`
	Headers   map[string]string `json:"headers"`
}

var wireReceived = cdp.Event[wireHead](network.ResponseReceivedExtraInfo)

func (n *Network) sawWire(head wireHead) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, m := range n.misses {
		if m.networkID == head.RequestID && len(m.wire) < cap(m.wire) {
			m.wire <- head
		}
	}
}

// setsNoCookie reports whether the response with this status is known to have set none.
func (m *miss) setsNoCookie(status int) bool {
	for patience := time.After(wireWithin); ; {
		select {
		case head := <-m.wire:
			if head.Status != status { // the redirect that led here
				continue
			}
			return !slices.ContainsFunc(slices.Collect(maps.Keys(head.Headers)), func(name string) bool { return strings.EqualFold(name, "Set-Cookie") })
		case <-patience:
			return false
		}
	}
}

// fetch lets a request go, and asks to see its response. stale and flight may be nil.
func (g *Gate) fetch(r *request, q cache.Request, stale *cache.Entry, flight *cache.Flight) {
	n := g.network
	m := &miss{gate: g, request: q, frame: r.Frame, networkID: r.NetworkID, asked: time.Now(), flight: flight, wire: make(chan wireHead, 4)}
	m.delivery.moved = make(chan struct{}, 1)
	m.life, m.end = context.WithTimeout(g.life, missWithin)
	defer m.end()
	changes := fetch.ContinueRequestParams{InterceptResponse: new(true)}
	if stale != nil && len(stale.Validators()) > 0 {
		header := r.header.Clone()
		maps.Copy(header, stale.Validators())
		m.stale, changes.Headers = stale, listed(header, "Cookie")
	}
	n.mu.Lock()
	n.misses[r.ID] = m
	n.mu.Unlock()
	n.passWith(r, changes)

	<-m.life.Done()
	if flight != nil {
		flight.Land()
	}
	// The page did not ask for a 304, so a request that may still get one is remembered for longer.
	if m.stale == nil {
		n.takeMiss(r.ID)
	}
}

func (n *Network) takeMiss(id string) *miss {
	n.mu.Lock()
	defer n.mu.Unlock()
	m := n.misses[id]
	delete(n.misses, id)
	if len(n.misses) > maxWaiting {
		maps.DeleteFunc(n.misses, func(_ string, old *miss) bool { return old.life.Err() != nil })
	}
	return m
}

// abandon frees those who wait for requests that may never be answered.
func (n *Network) abandon(gone func(*miss) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, m := range n.misses {
		if gone(m) {
			m.end()
		}
	}
}

func (n *Network) responded(r *request) {
	n.mu.Lock()
	m := n.misses[r.ID]
	n.mu.Unlock()
	if m == nil {
		n.pass(r)
		return
	}
	n.spawn(func() {
		defer n.takeMiss(r.ID)
		defer m.end()
		m.gate.store(r, m)
	})
}

func (g *Gate) store(r *request, m *miss) {
	n := g.network
	s := cache.Response{Status: r.Status, Header: mapped(r.ResponseHeaders), Asked: m.asked}
	if r.Status == http.StatusNotModified && m.stale != nil {
		s = m.stale.Confirmed(s.Header, m.asked)
		n.cache.Put(m.request, s, m.stale.Used)
		g.serve(r, s, m.stale.Used)
		return
	}
	g.misses.Add(1)
	storable := cache.Storable(m.request, s)
	if !storable {
		n.cache.Learn(m.request, s)
	} else if m.flight != nil {
		m.flight.Head()
	}
	keep := storable || g.keeps(m.request, s)
	if !storable && m.flight != nil {
		m.flight.Land()
	}
	if keep && s.Status/100 != 3 { // Chrome gives no body of a redirect.
		var err error
		s.Body, err = n.passAndCopy(r, m, s.Header)
		keep = err == nil
	} else {
		n.pass(r)
	}
	if keep && m.setsNoCookie(s.Status) {
		if !storable {
			g.keep(m.request, s)
		}
		n.cache.Learn(m.request, s)
		n.cache.Put(m.request, s, nil)
		return
	}
	if storable && s.Status == http.StatusOK && m.life.Err() == nil {
		n.cache.Spurn(m.request)
	}
	if m.stale != nil && r.Failure == "" {
		n.cache.Forget(g.identity, m.request.URL, m.asked)
	}
}
