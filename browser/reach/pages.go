package reach

import (
	"context"
	"sync"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"

	"slowlane/browser/chrome"
	"slowlane/internal/weburl"
)

// pages knows what some of a browser's tabs show, and what they are loading.
type pages struct {
	browser *chrome.Browser
	chosen  func(*chrome.Target) bool
	// onVisit, if set, is told of each http(s) page that a tab begins to load. It must not block.
	onVisit func(tab *chrome.Target, address string)

	following sync.Once
	unwatch   func()

	mu      sync.Mutex
	loading map[*chrome.Target]string
}

func newPages(b *chrome.Browser, chosen func(*chrome.Target) bool) *pages {
	return &pages{browser: b, chosen: chosen, unwatch: func() {}, loading: map[*chrome.Target]string{}}
}

// navigation is the little that is read of the two events that tell of one. The first comes before any
// connection is made, and the second with each redirect.
type navigation struct {
	Frame   string               `json:"frameId"`
	URL     string               `json:"url"`
	Type    network.ResourceType `json:"type"`
	Request struct {
		URL string `json:"url"`
	} `json:"request"`
}

// follow begins to listen, which costs a little for each request. It may be called again.
func (p *pages) follow() {
	p.following.Do(func() { p.unwatch = p.browser.Watch(chrome.Hook{Attached: p.attached, Detached: p.detached}) })
}

func (p *pages) close() {
	p.following.Do(func() {})
	p.unwatch()
}

func (p *pages) attached(t *chrome.Target) {
	if t.Type != chrome.TypePage || !p.chosen(t) {
		return
	}
	visit := func(frame, address string) {
		if frame != string(t.ID) || weburl.Origin(address) == "" {
			return
		}
		p.mu.Lock()
		p.loading[t] = address
		p.mu.Unlock()
		if p.onVisit != nil {
			p.onVisit(t, address)
		}
	}
	visit(string(t.ID), t.URL())
	chrome.On(t.Session, cdp.Event[navigation](page.FrameStartedNavigating), func(e navigation) { visit(e.Frame, e.URL) })
	chrome.On(t.Session, cdp.Event[navigation](network.RequestWillBeSent), func(e navigation) {
		if e.Type == network.ResourceTypeDocument {
			visit(e.Frame, e.Request.URL)
		}
	})
}

func (p *pages) detached(t *chrome.Target) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.loading, t)
}

func (p *pages) list() (addresses []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for tab, next := range p.loading {
		addresses = append(addresses, tab.URL(), next)
	}
	return addresses
}

// catchUp returns when all that Chrome has said so far has been heard, since it answers in order.
func (p *pages) catchUp(ctx context.Context) {
	_ = p.browser.Root().Call(ctx, browser.CommandGetVersion, nil, nil) // It fails only with the browser or the request.
}
