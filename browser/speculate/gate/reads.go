package gate

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/fetch"

	"slowlane/browser/observe"
	"slowlane/browser/speculate/cache"
	"slowlane/farm"
)

const (
	// missWithin bounds a fetch for the cache, whose cancelling Chrome does not always tell.
	missWithin = 2 * time.Minute
	// headWithin is how long a request waits for another's response to begin. It may be a long poll.
	headWithin = 10 * time.Second
)

// miss is a request on its way to the server, whose response the cache will look at.
type miss struct {
	gate             *Gate
	request          cache.Request
	frame, networkID string
	asked            time.Time
	stale            *cache.Entry // which the server is asked to confirm
	flight           *cache.Flight
	life             context.Context
	end              context.CancelFunc
}

func kindOf(resourceType string) cache.Kind {
	switch resourceType {
	case "Script", "Stylesheet", "Image", "Font":
		return cache.Asset
	case "Document":
		return cache.Document
	}
	return cache.Data
}

// AnswerOnce answers the next load of a recorded document with the response that it had,
// whatever its Cache-Control says. It sets no cookie again.
func (g *Gate) AnswerOnce(document observe.Request, body []byte) {
	header := mapped(document.ResponseHeaders)
	header.Del("Set-Cookie")
	header.Del("Clear-Site-Data")
	g.mu.Lock()
	defer g.mu.Unlock()
	g.onceURL, g.once = document.URL, &cache.Response{Status: document.Status, Header: header, Body: body}
}

func (g *Gate) takeOnce(r *request) (s *cache.Response) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r.Type == "Document" && r.Request.Method == http.MethodGet && r.Request.URL == g.onceURL {
		s, g.once = g.once, nil
	}
	return s
}

// read serves a request that is no write.
func (g *Gate) read(r *request) {
	n := g.network
	if s := g.takeOnce(r); s != nil {
		g.countHit(len(s.Body))
		n.fulfil(r, s.Status, s.Header, s.Body)
		return
	}
	q := cache.Request{Identity: g.identity, URL: r.Request.URL, Kind: kindOf(r.Type), Header: r.header}
	cached := g.scope.caching && g.life.Err() == nil && r.Request.Method == http.MethodGet && q.Plain() &&
		!slices.Contains([]string{"EventSource", "Media", "Ping"}, r.Type)
	if !cached || !n.offload(func() { g.readThrough(r, q) }) {
		n.pass(r, nil)
	}
}

func (g *Gate) readThrough(r *request, q cache.Request) {
	n := g.network
	g.scope.sow(g.life, q)
	for waits := 0; ; waits++ {
		// In this order, as a flight that lands between the two has stored its response.
		flight, leads := n.cache.Join(q)
		entry, fresh := n.cache.Get(q, time.Now())
		switch {
		case fresh:
			if leads {
				flight.Land()
			}
			g.serve(r, entry.Response, entry.Used)
		case leads:
			g.fetch(r, q, entry, flight)
		// A second wait is for the request that took over from one that was cancelled.
		case waits < 2 && g.await(flight):
			continue
		default:
			g.fetch(r, q, entry, nil)
		}
		return
	}
}

// await reports whether the flight has landed.
func (g *Gate) await(f *cache.Flight) bool {
	for headed, patience := f.Headed, time.After(headWithin); ; {
		select {
		case <-f.Landed:
			return true
		case <-headed:
			headed, patience = nil, nil
		case <-patience:
			return false
		case <-g.life.Done():
			return false
		}
	}
}

func (g *Gate) countHit(bytes int) {
	g.count(func(report *farm.GateReport) {
		report.CacheHits++
		report.CacheBytes += int64(bytes)
	})
}

func (g *Gate) serve(r *request, s cache.Response, used func()) {
	if used != nil {
		used()
	}
	g.countHit(len(s.Body))
	header := s.Header.Clone()
	header.Del("Set-Cookie")
	header.Set("Age", strconv.Itoa(int(s.Age(time.Now()).Seconds())))
	g.network.fulfil(r, s.Status, header, s.Body)
}

// fetch lets a request go, and asks to see its response. stale and flight may be nil.
func (g *Gate) fetch(r *request, q cache.Request, stale *cache.Entry, flight *cache.Flight) {
	n := g.network
	m := &miss{gate: g, request: q, frame: r.Frame, networkID: r.NetworkID, asked: time.Now(), flight: flight}
	m.life, m.end = context.WithTimeout(g.life, missWithin)
	defer m.end()
	changes := params{"interceptResponse": true}
	if stale != nil && len(stale.Validators()) > 0 {
		header := r.header.Clone()
		maps.Copy(header, stale.Validators())
		m.stale, changes["headers"] = stale, listed(header, "Cookie")
	}
	n.mu.Lock()
	n.misses[r.ID] = m
	n.mu.Unlock()
	n.pass(r, changes)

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
		n.pass(r, nil)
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
	defer n.pass(r, nil)
	g.misses.Add(1)
	if n.cache.Learn(m.request, s); !cache.Storable(m.request, s) {
		if m.stale != nil && r.Failure == "" {
			n.cache.Forget(g.identity, m.request.URL, m.asked)
		}
		return
	}
	if m.flight != nil {
		m.flight.Head()
	}
	if s.Status/100 != 3 { // Chrome gives no body of a redirect.
		got, err := n.body(m, r.ID)
		if err != nil {
			return
		}
		s.Body = got
	}
	n.cache.Put(m.request, s, nil)
}

// body waits for a whole body. Chrome takes no other command for the request meanwhile,
// so an abandoned miss waits on, although nobody waits for it.
func (n *Network) body(m *miss, id string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(n.life, missWithin)
	defer cancel()
	if m.life.Err() != nil {
		return nil, m.life.Err()
	}
	got, err := cdp.Call(ctx, n.Browser.Root(), fetch.GetResponseBody, fetch.GetResponseBodyParams{RequestID: fetch.RequestID(id)})
	return got.Body, err
}
