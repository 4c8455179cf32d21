// Package gate is the network side of speculation: it holds back the writes of branches,
// serves them from the shared cache, and pins what would make them differ.
//
// Three layers hold a branch back:
//
//	page, frame, worker --> hold.js ------> Fetch, on the browser --> the context's door --> link
//	                        sockets, WebRTC  every HTTP request        WebSockets, and all once closed
//
// Fetch is on the browser's own session because a tab's misses its workers, its popups and
// what it sends as it closes. A commit's tab shares its context with the parent, and so has no door.
package gate

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/target"

	"slowlane/browser/chrome"
	"slowlane/browser/emulate"
	"slowlane/browser/observe"
	"slowlane/browser/speculate/cache"
	"slowlane/browser/speculate/prefetch"
)

const (
	// linger is how long a closed gate still holds. Chrome keeps a closed page's keepalive requests for 30 s.
	linger = 35 * time.Second
	// maxWaiting bounds the requests that wait for the cache or for their frame to be known.
	maxWaiting = 4096
)

// Chrome intercepts only the documents and workers that begin while Fetch is enabled, and
// disabling it loses them for good. So between forks it stays on, with a pattern that fits nothing.
var (
	everything = fetch.EnableParams{Patterns: []*fetch.RequestPattern{{URLPattern: "*"}}}
	nothing    = fetch.EnableParams{Patterns: []*fetch.RequestPattern{{URLPattern: "nothing:"}}}
)

// Options are what a Network works with.
type Options struct {
	Browser  *chrome.Browser
	Emulator *emulate.Emulator
	// Recorder has the parent's requests, which seed the cache. It may be nil.
	Recorder *observe.Recorder
	Logger   *slog.Logger
}

// Network is the gates and the cache of one lease.
type Network struct {
	// Fixed after construction.
	Options
	cache   *cache.Cache
	life    context.Context
	end     context.CancelFunc
	unwatch []func()
	running sync.WaitGroup
	waiting chan struct{}
	robots  prefetch.Robots

	// mu is taken on the goroutine that reads from Chrome, before a Gate's: never wait under it.
	mu       sync.Mutex
	armed    bool
	gates    map[*Gate]bool // closed ones too, while they linger
	contexts map[cdp.BrowserContextID]*Gate
	tabs     map[target.ID]*Gate
	sources  sources
	misses   map[string]*miss
}

// New must be called before any page loads, as a shared worker cannot be gated unless it was
// seen to start. Until then, or until the first gate, it sends Chrome nothing.
func New(o Options) *Network {
	o.Logger = cmp.Or(o.Logger, slog.Default())
	n := &Network{
		Options: o, cache: cache.New(cache.DefaultSize), waiting: make(chan struct{}, maxWaiting), sources: newSources(),
		gates: map[*Gate]bool{}, contexts: map[cdp.BrowserContextID]*Gate{}, tabs: map[target.ID]*Gate{}, misses: map[string]*miss{},
	}
	n.life, n.end = context.WithCancel(context.Background())
	n.unwatch = []func(){
		chrome.On(o.Browser.Root(), requestPaused, n.paused),
		o.Browser.Watch(chrome.Hook{Attached: n.attached, Detached: n.detached}),
	}
	return n
}

// Close closes every gate, and waits for all that they started.
func (n *Network) Close() {
	for _, g := range n.allGates() {
		g.Close()
	}
	for _, stop := range n.unwatch {
		stop()
	}
	n.mu.Lock()
	n.end()
	n.mu.Unlock()
	n.running.Wait()
}

// EmptyCache drops what branches share, as the site is to answer otherwise from now on.
func (n *Network) EmptyCache() { n.cache.Empty() }

func (n *Network) allGates() (all []*Gate) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for g := range n.gates {
		all = append(all, g)
	}
	return all
}

// spawn runs f unless the Network has closed. The caller does not hold mu.
func (n *Network) spawn(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.life.Err() == nil {
		n.running.Go(f)
	}
}

// offload runs work that may wait, off the goroutine that reads from Chrome, if there is room.
func (n *Network) offload(work func()) bool {
	select {
	case n.waiting <- struct{}{}:
		n.spawn(func() {
			defer func() { <-n.waiting }()
			work()
		})
		return true
	default:
		return false
	}
}

// intercept makes Chrome pause requests for as long as there are gates. The caller holds mu.
func (n *Network) intercept() *chrome.Pending {
	n.armed = true
	if len(n.gates) == 0 {
		return chrome.Send(n.Browser.Root(), fetch.Enable, nothing)
	}
	return chrome.Send(n.Browser.Root(), fetch.Enable, everything)
}

// add puts g in force for its context, or for tab if that is not nil.
func (n *Network) add(ctx context.Context, g *Gate) error {
	n.mu.Lock()
	n.gates[g] = true
	if g.tab != nil {
		n.tabs[g.tab.ID] = g
	} else {
		n.contexts[g.Context] = g
	}
	enabled := n.intercept()
	n.mu.Unlock()
	return enabled.Wait(ctx, nil)
}

func (n *Network) remove(g *Gate) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.gates, g)
	if g.tab == nil {
		delete(n.contexts, g.Context)
	}
	for id, owner := range n.tabs {
		if owner == g {
			delete(n.tabs, id)
		}
	}
	if len(n.gates) == 0 {
		n.intercept()
	}
}

// gateOf returns the gate of a source, or nil. The caller holds mu.
func (n *Network) gateOf(s source) *Gate {
	if g := cmp.Or(n.contexts[s.context], n.tabs[s.tab]); g != nil || s.tab != "" {
		return g
	}
	// Shared and service workers act for every tab of their context, a gated one too.
	var found *Gate
	for g := range n.gates {
		if g.tab != nil && g.Context == s.context && g.life.Err() == nil && (found == nil || g.holds(time.Now())) {
			found = g
		}
	}
	return found
}

func (n *Network) attached(t *chrome.Target) {
	n.mu.Lock()
	if t.Type == chrome.TypeSharedWorker && !n.armed {
		n.intercept()
	}
	if g := n.tabs[t.OpenerID]; g != nil && t.Type == chrome.TypePage {
		n.tabs[t.ID] = g
	}
	n.sources.add(string(t.ID), sourceOf(t))
	g := n.gateOf(sourceOf(t))
	n.mu.Unlock()
	if t.HasDOM() {
		n.followFrames(t)
	}
	if g != nil {
		g.adopt(t)
	}
}

func (n *Network) detached(t *chrome.Target) {
	for _, g := range n.allGates() {
		g.drop(t)
	}
	n.abandon(func(m *miss) bool { return m.frame == string(t.ID) })
}
