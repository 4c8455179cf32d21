// Package prefetch warms the shared cache with the pages that branches are likely to ask for next,
// and with their assets.
//
// At each hop of a redirect it leaves alone what robots.txt forbids (a 4xx other than 429 forbids nothing),
// what the gate would hold back, and links that look like actions by their words or attributes. It reads
// only a page's HTML, so it finds no link in a frame or a shadow root.
package prefetch

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/proxy"
	"golang.org/x/time/rate"

	"slowlane/browser/speculate/cache"
	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/internal/weburl"
)

// Limits of a Prefetcher.
const (
	DefaultRate = 10 // requests a second
	maxURLs     = 200
	maxBytes    = 16 << 20
	workers     = 6
	fetchWithin = time.Minute
)

// Options are what a Prefetcher works with. It fetches for the identity "".
type Options struct {
	Cache  *cache.Cache
	Robots *Robots
	// Proxy is the address of the lease's SOCKS proxy, which shapes and judges all that is fetched.
	Proxy string
	// TLS, if set, gives the settings for a host, by which the proxy may stand in for it.
	TLS      func(host string) *tls.Config
	Origins  []string
	RatePerS float64
	// Header returns what the browser would send for a URL.
	Header func(ctx context.Context, u *url.URL) (http.Header, error)
	// Renew is given the cookies that a response sets, before anybody else asks for its URL.
	Renew func(ctx context.Context, url string, cookies []*http.Cookie)
	// Forbids reports whether a GET of the URL would be held back in a branch.
	Forbids func(u *url.URL) bool
	// Seed may put the response to a request into the cache from elsewhere.
	Seed func(context.Context, cache.Request)
	// NoPictures, if set, reports whether the pictures of pages are to be left out.
	NoPictures func() bool
	// Throttle is what to imitate of a network that Chrome itself holds back, and not the proxy.
	Throttle func() emulation.Network
}

// Counts are what a Prefetcher has done.
type Counts struct {
	Stored, Used, Refused int
	Bytes                 int64
}

type job struct {
	url  *url.URL
	kind cache.Kind
	// steps are those that a branch will take on the page.
	steps []farm.Step
	hops  int
	// sure marks what a page is about to load anyway, which therefore waits for no turn.
	sure bool
}

// Prefetcher may be used concurrently.
type Prefetcher struct {
	// Fixed after construction.
	Options
	transport *http.Transport
	limiter   *rate.Limiter
	life      context.Context
	end       context.CancelFunc
	running   sync.WaitGroup

	mu      sync.Mutex
	queue   []job // pages before assets
	queued  int
	seen    map[string]bool
	busy    int
	paused  bool
	final   bool                 // see Only
	changed chan struct{}        // closed and replaced when paused or busy changes
	nextAt  map[string]time.Time // for each origin, by its Crawl-delay
	freeAt  time.Time            // when the imitated network has delivered all so far
	counts  Counts
}

// New returns an idle Prefetcher.
func New(o Options) *Prefetcher {
	p := &Prefetcher{
		Options: o, limiter: rate.NewLimiter(rate.Limit(o.RatePerS), 1),
		seen: map[string]bool{}, nextAt: map[string]time.Time{}, changed: make(chan struct{}),
	}
	p.life, p.end = context.WithCancel(context.Background())
	socks, _ := proxy.SOCKS5("tcp", o.Proxy, nil, dialer{p}) // It fails for no address.
	dial := socks.(proxy.ContextDialer).DialContext
	p.transport = &http.Transport{DialContext: dial, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: workers, MaxResponseHeaderBytes: 256 << 10}
	if o.TLS != nil {
		p.transport.DialTLSContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			c, err := dial(ctx, network, addr)
			if err != nil {
				return nil, err
			}
			return tls.Client(c, o.TLS((&url.URL{Host: addr}).Hostname())), nil
		}
	}
	return p
}

// dialer connects to the proxy, and counts what comes from there.
type dialer struct{ *Prefetcher }

func (d dialer) Dial(network, addr string) (net.Conn, error) {
	c, err := new(net.Dialer).DialContext(d.life, network, addr)
	if err != nil {
		return nil, err
	}
	return &meteredConn{c, d.Prefetcher, context.AfterFunc(d.life, func() { _ = c.Close() })}, nil
}

// Close ends what is under way, and waits for that.
func (p *Prefetcher) Close() {
	p.update(p.end)
	p.running.Wait()
	p.transport.CloseIdleConnections()
}

func (p *Prefetcher) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

// announce wakes those in await. The caller holds mu.
func (p *Prefetcher) announce() {
	close(p.changed)
	p.changed = make(chan struct{})
}

// await waits until done, which is called under mu, is true.
func (p *Prefetcher) await(ctx context.Context, done func() bool) error {
	for {
		p.mu.Lock()
		ok, changed := done(), p.changed
		p.mu.Unlock()
		if ok {
			return ctx.Err()
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Pause stops or resumes the starting of requests. Those under way end, as a branch may be waiting for them.
func (p *Prefetcher) Pause(paused bool) {
	p.update(func() {
		p.paused = paused
		p.announce()
	})
}

// Wait returns when nothing is left to fetch.
func (p *Prefetcher) Wait(ctx context.Context) error {
	return p.await(ctx, func() bool { return p.busy == 0 })
}

// Counts returns the counts so far.
func (p *Prefetcher) Counts() (c Counts) {
	p.update(func() { c = p.counts })
	return c
}

// Add queues pages by their whole URLs.
func (p *Prefetcher) Add(urls ...string) {
	for _, raw := range urls {
		if u := (Page{base: &url.URL{}}).resolve(raw); u != nil {
			p.add(job{url: u, kind: cache.Document}, false)
		}
	}
}

// Only drops the queue, queues assets that a page is sure to load, and follows no page from now on.
func (p *Prefetcher) Only(assets []string) {
	p.update(func() { p.queue, p.final = nil, true })
	for _, raw := range assets {
		if u := (Page{base: &url.URL{}}).resolve(raw); u != nil {
			p.add(job{url: u, kind: cache.Asset, sure: true}, false)
		}
	}
}

// Follow queues the pages to which steps lead from a page, one after the other.
func (p *Prefetcher) Follow(from Page, steps []farm.Step) {
	if to, acts, rest := from.next(steps); to != nil {
		p.add(job{url: to, kind: cache.Document, steps: rest}, acts)
	}
}

func (p *Prefetcher) add(j job, acts bool) {
	refused := acts || isAction(j.url) || !slices.Contains(p.Origins, weburl.OriginOf(j.url)) || p.Forbids(j.url)
	p.mu.Lock()
	defer p.mu.Unlock()
	// Two branches may pass one page and part there. The second finds it in the cache.
	seen := p.seen[j.url.String()]
	if seen && len(j.steps) == 0 || p.queued >= maxURLs || p.life.Err() != nil {
		return
	}
	p.seen[j.url.String()] = true
	p.queued++
	if refused {
		p.counts.Refused++
		return
	}
	at := slices.IndexFunc(p.queue, func(o job) bool { return o.kind == cache.Asset })
	if at < 0 || j.kind == cache.Asset {
		at = len(p.queue)
	}
	p.queue = slices.Insert(p.queue, at, j)
	if p.busy < workers {
		p.busy++
		p.running.Go(p.work)
	}
}

func (p *Prefetcher) work() {
	for {
		p.mu.Lock()
		if len(p.queue) == 0 || p.life.Err() != nil || p.counts.Bytes > maxBytes {
			p.busy--
			p.announce()
			p.mu.Unlock()
			return
		}
		j := p.queue[0]
		p.queue = p.queue[1:]
		p.mu.Unlock()
		p.run(j)
	}
}

// meteredConn counts its bytes, and ends with the Prefetcher.
type meteredConn struct {
	net.Conn
	of     *Prefetcher
	forget func() bool
}

func (c *meteredConn) count(n int, err error) (int, error) {
	c.of.update(func() { c.of.counts.Bytes += int64(n) })
	return n, err
}

func (c *meteredConn) Read(b []byte) (int, error)  { return c.count(c.Conn.Read(b)) }
func (c *meteredConn) Write(b []byte) (int, error) { return c.count(c.Conn.Write(b)) }

func (c *meteredConn) Close() error {
	c.forget()
	return c.Conn.Close()
}
