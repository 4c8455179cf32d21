package gate

import (
	"context"
	"net/http"
	"sync"
	"time"

	"slowlane/browser/observe"
	"slowlane/browser/speculate/cache"
)

// seedWithin is how long a request waits for a busy parent to hand over a body.
const seedWithin = 5 * time.Second

// seed is a response that the parent has. Its body is taken when it is first asked for.
type seed struct {
	recorded observe.Request
	request  cache.Request
	response cache.Response
	once     sync.Once
}

// isFromServer is false for a request that a cache answered, ours too: it has no connection.
func isFromServer(r observe.Request) bool { return r.Cache == "" && r.ConnectionID != 0 }

// supersede drops what is older than a request of the parent that wrote to its URL, or fetched it anew.
func (s *Scope) supersede(seeds map[string]*seed, r observe.Request) {
	n := s.network
	if (!safe(r.Method) || PlainlyActs(r.URL)) && !s.IsAnalytics(r.URL) {
		n.cache.Wrote("", r.StartedAt)
	}
	if isFromServer(r) && r.Status != http.StatusNotModified || !safe(r.Method) {
		n.cache.Forget("", r.URL, r.StartedAt)
		if sd := seeds[r.URL]; sd != nil && sd.recorded.ID < r.ID {
			delete(seeds, r.URL)
		}
	}
}

// catchUp takes account of what the parent has done since the fork.
func (s *Scope) catchUp() {
	if s.network.Recorder == nil {
		return
	}
	requests, _ := s.network.Recorder.Requests()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range requests {
		s.supersede(s.seeds, r)
	}
}

// gatherSeeds also drops from the cache what the parent has since fetched again or written to.
func (s *Scope) gatherSeeds() map[string]*seed {
	n, seeds := s.network, map[string]*seed{}
	if n.Recorder == nil || !s.caching {
		return seeds
	}
	requests, _ := n.Recorder.Requests()
	for _, r := range requests {
		fromServer := isFromServer(r)
		s.supersede(seeds, r)
		q := cache.Request{URL: r.URL, Kind: kindOf(string(r.Type)), Header: mapped(r.RequestHeaders)}
		q.Header.Del("Cache-Control") // which a reload adds
		q.Header.Del("Pragma")
		p := cache.Response{Status: r.Status, Header: mapped(r.ResponseHeaders), Asked: r.StartedAt}
		if r.Method != http.MethodGet || r.Status != http.StatusOK || !r.Done() || r.Failure != "" || r.Cache == "service_worker" {
			continue
		}
		if fromServer {
			n.cache.Learn(q, p)
		}
		// Of a cached copy, neither the cookies that it was fetched with nor its age are known, but for its Date.
		known := fromServer || q.Kind == cache.Asset && p.Header.Get("Date") != "" && seeds[r.URL] == nil
		if t, err := n.Browser.Tab(r.TabID); known && cache.Storable(q, p) && (err != nil || t.Context == s.parent.Context) {
			seeds[r.URL] = &seed{recorded: r, request: q, response: p}
		}
	}
	return seeds
}

// seedCache moves the parent's response to q's URL into the cache, if it has one.
func (s *Scope) seedCache(ctx context.Context, q cache.Request) {
	s.mu.Lock()
	sd := s.seeds[q.URL]
	s.mu.Unlock()
	if sd == nil || q.Identity != "" {
		return
	}
	sd.once.Do(func() {
		n := s.network
		if _, fresh := n.cache.Get(sd.request, time.Now()); fresh {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, seedWithin)
		defer cancel()
		body, err := n.Recorder.Body(ctx, sd.recorded.ID)
		// Chrome hands text over as UTF-8 without a BOM. If that changed it, its length has changed too.
		if err != nil || int64(len(body)) != sd.recorded.BodyBytes || len(body) == 0 {
			return
		}
		response := sd.response
		response.Body = body
		if n.cache.Put(sd.request, response, nil) {
			s.seeded.Add(1)
		}
	})
}

// outdate forgets a URL that is being written to, and doubts all pages and data.
func (s *Scope) outdate(identity, url string) {
	if !s.IsAnalytics(url) {
		s.network.cache.Wrote(identity, time.Now())
	}
	s.network.cache.Forget(identity, url, time.Now())
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.seeds, url)
}
