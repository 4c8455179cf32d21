package prefetch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"slowlane/browser/speculate/cache"
	"slowlane/farm"
	"slowlane/internal/weburl"
)

// purpose marks every request as a prefetch.
const purpose = "prefetch"

var (
	errRobots  = errors.New("robots.txt forbids it")
	errUseless = errors.New("the response is of no use")
)

// run fetches one URL, and queues what it leads to.
func (p *Prefetcher) run(j job) {
	s, err := p.obtain(j)
	if errors.Is(err, errRobots) {
		p.update(func() { p.counts.Refused++ })
	}
	var final bool
	p.update(func() { final = p.final })
	switch {
	case err != nil, final:
	case s.Status/100 == 3 && j.hops < maxRedirectHops:
		// Each hop is judged like a link.
		if to := (Page{base: j.url}).resolve(s.Header.Get("Location")); to != nil {
			p.add(job{url: to, kind: j.kind, steps: j.steps, hops: j.hops + 1}, false)
		}
	case j.kind == cache.Document && isPage(s):
		page := Parse(j.url, s.Body)
		p.Follow(page, j.steps)
		for _, asset := range page.assets(p.NoPictures == nil || !p.NoPictures()) {
			p.add(job{url: asset, kind: cache.Asset}, false)
		}
	}
}

func isPage(s cache.Response) bool {
	return s.Status == http.StatusOK && strings.HasPrefix(strings.ToLower(s.Header.Get("Content-Type")), "text/html")
}

// obtain takes a response from the cache, from a request under way, or else from the server.
func (p *Prefetcher) obtain(j job) (s cache.Response, err error) {
	q := cache.Request{URL: j.url.String(), Kind: j.kind}
	if q.Header, err = p.Header(p.life, j.url); err != nil {
		return s, err
	}
	q.Header.Set("Sec-Purpose", purpose) // The cache must see it, as a response may vary by it.
	if j.kind == cache.Asset {
		q.Header.Set("Accept", "*/*")
	}
	p.Seed(p.life, q)
	if e, fresh := p.Cache.Get(q, time.Now()); fresh {
		return e.Response, nil
	}
	if !j.sure {
		if err := p.awaitTurn(j.url, q.Header); err != nil {
			return s, err
		}
	}
	flight, leads := p.Cache.Join(q)
	if leads {
		defer flight.Land()
	} else {
		select {
		case <-flight.Landed:
		case <-p.life.Done():
		}
	}
	if e, fresh := p.Cache.Get(q, time.Now()); fresh {
		return e.Response, nil
	}
	if !leads {
		return s, errUseless
	}
	return p.fetch(q, flight)
}

func (p *Prefetcher) awaitResume() error { return p.await(p.life, func() bool { return !p.paused }) }

// awaitTurn waits for robots.txt, its Crawl-delay, the rate limit and the end of a pause.
func (p *Prefetcher) awaitTurn(u *url.URL, header http.Header) error {
	origin := weburl.OriginOf(u)
	ctx, cancel := context.WithCancel(p.life)
	defer cancel()
	robots := p.Robots.of(ctx, origin, func(at string) (*http.Response, error) {
		if err := p.awaitSlot(); err != nil {
			return nil, err
		}
		time.AfterFunc(fetchWithin, cancel)
		return p.get(ctx, at, http.Header{"User-Agent": header["User-Agent"], "Sec-Purpose": {purpose}})
	})
	if robots == nil || !robots.allows(u) {
		return cmp.Or(p.life.Err(), errRobots)
	}
	if err := cmp.Or(p.awaitResume(), p.sleepUntil(p.reserve(origin, robots.delay))); err != nil {
		return err
	}
	return p.awaitSlot()
}

// reserve returns when the next request to an origin may start.
func (p *Prefetcher) reserve(origin string, delay time.Duration) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := later(time.Now(), p.nextAt[origin])
	p.nextAt[origin] = at.Add(delay)
	return at
}

// awaitSlot takes a slot of the rate limit that does not fall in a pause, so that no burst follows one.
func (p *Prefetcher) awaitSlot() error {
	for paused := true; paused; {
		if err := cmp.Or(p.awaitResume(), p.limiter.Wait(p.life)); err != nil {
			return err
		}
		p.update(func() { paused = p.paused })
	}
	return nil
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (p *Prefetcher) sleepUntil(at time.Time) error {
	select {
	case <-time.After(time.Until(at)):
	case <-p.life.Done():
	}
	return p.life.Err()
}

func (p *Prefetcher) get(ctx context.Context, url string, header http.Header) (*http.Response, error) {
	if p.Throttle().Offline {
		return nil, errors.New("the network is set to Offline")
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	req.Header = header.Clone()
	return p.transport.RoundTrip(req)
}

func (p *Prefetcher) fetch(q cache.Request, flight *cache.Flight) (s cache.Response, err error) {
	ctx, cancel := context.WithTimeout(p.life, fetchWithin)
	defer cancel()
	s.Asked = time.Now()
	before := p.Counts().Bytes
	resp, err := p.get(ctx, q.URL, q.Header)
	if err != nil {
		return s, err
	}
	defer resp.Body.Close()
	s.Status, s.Header = resp.StatusCode, resp.Header
	if cookies := resp.Cookies(); len(cookies) > 0 {
		p.Renew(ctx, q.URL, cookies)
	}
	p.Cache.Learn(q, s)
	// Only gzip was asked for, and has been undone. An error may be the server's way to decline a prefetch.
	decoded := s.Header.Get("Content-Encoding") == ""
	storable := decoded && s.Status < 400 && cache.Storable(q, s)
	if storable {
		flight.Head()
	} else {
		flight.Land()
		if s.Status/100 == 3 {
			return s, nil
		}
		if !decoded || q.Kind != cache.Document || !isPage(s) { // A page that cannot be kept still names its assets.
			return s, errUseless
		}
	}
	if s.Body, err = io.ReadAll(io.LimitReader(resp.Body, cache.MaxBody+1)); err != nil {
		return s, err
	}
	if err := p.imitate(s.Asked, min(int64(len(s.Body)), p.Counts().Bytes-before)); err != nil {
		return s, err
	}
	used := sync.OnceFunc(func() { p.update(func() { p.counts.Used++ }) })
	if storable && p.Cache.Put(q, s, used) {
		p.update(func() { p.counts.Stored++ })
	}
	return s, nil
}

// imitate waits until a response would have arrived under Chrome's own throttle.
func (p *Prefetcher) imitate(asked time.Time, bytes int64) error {
	n := p.Throttle()
	at := asked.Add(farm.Seconds(n.LatencyMs / 1000))
	if n.Download > 0 {
		p.update(func() {
			at = later(at, p.freeAt).Add(farm.Seconds(float64(bytes) / n.Download))
			p.freeAt = at
		})
	}
	return p.sleepUntil(at)
}
