package gate

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/chromedp/cdproto/fetch"

	"slowlane/browser/observe"
	"slowlane/browser/speculate/cache"
	"slowlane/farm"
)

// headWithin is how long a request waits for another's response to begin. It may be a long poll.
const headWithin = 10 * time.Second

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
// whatever its Cache-Control says, unless it is asked for in another language or as another browser. It sets no cookie again.
func (g *Gate) AnswerOnce(document observe.Request, body []byte) {
	header := mapped(document.ResponseHeaders)
	header.Del("Set-Cookie")
	header.Del("Clear-Site-Data")
	g.mu.Lock()
	defer g.mu.Unlock()
	g.onceFor, g.once = cache.Request{URL: document.URL, Header: mapped(document.RequestHeaders)}, &cache.Response{Status: document.Status, Header: header, Body: body}
}

func (g *Gate) takeOnce(r *request) (s *cache.Response) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r.Type == "Document" && r.Request.Method == http.MethodGet && r.Request.URL == g.onceFor.URL {
		s, g.once = g.once, nil
	}
	if s == nil || !sameAsker(g.onceFor.Header, r.header) {
		return nil
	}
	return s
}

// PassOnce lets the next load of a document through, unless the policy itself lists it.
func (g *Gate) PassOnce(address string) {
	address, _, _ = strings.Cut(address, "#")
	if u, err := parseURL(address); err != nil || matches(g.policy.unsafe, http.MethodGet, u) {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.passOnce = address
}

func (g *Gate) takePass(r *request) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r.Type != "Document" || r.Request.Method != http.MethodGet || r.Request.URL != g.passOnce {
		return false
	}
	g.passOnce = ""
	return true
}

// sameAsker compares what conditions change in a request. Chrome adds its default language, and the
// weights of others, after Fetch has seen a request.
func sameAsker(was, now http.Header) bool {
	language := func(h http.Header) string {
		first, _, _ := strings.Cut(h.Get("Accept-Language"), ",")
		return first
	}
	return now.Get("User-Agent") == was.Get("User-Agent") && (language(now) == "" || language(now) == language(was))
}

// mayBeRules reports whether r looks like a request for the file that a Speculation-Rules header names.
// A branch gets no such rules: Chrome would follow them where no gate can see.
func mayBeRules(r *request) bool {
	return r.Type == "Other" && r.Request.Method == http.MethodGet && r.header.Get("Origin") != ""
}

func isRules(r *request) bool {
	return r.Type == "Other" && strings.HasPrefix(strings.ToLower(r.ResponseHeaders.Get("Content-Type")), "application/speculationrules+json")
}

// read serves a request that is no write.
func (g *Gate) read(r *request) {
	n := g.network
	if g.tab == nil && mayBeRules(r) {
		n.passWith(r, fetch.ContinueRequestParams{InterceptResponse: new(true)})
		return
	}
	q := cache.Request{Identity: g.identity, URL: r.Request.URL, Kind: kindOf(r.Type), Header: r.header}
	cached := g.scope.caching && g.life.Err() == nil && r.Request.Method == http.MethodGet && q.Plain() &&
		!slices.Contains([]string{"EventSource", "Media", "Ping"}, r.Type)
	if !cached || !n.offload(func() { g.readThrough(r, q) }) {
		n.pass(r)
	}
}

func (g *Gate) readThrough(r *request, q cache.Request) {
	n := g.network
	if s, found := g.recall(q); found {
		g.serve(r, s, nil)
		return
	}
	g.scope.seedCache(g.life, q)
	if g.spares(r, q) {
		return
	}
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
