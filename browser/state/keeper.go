// Package state copies cookies and site storage out of a browser context and
// into one. No site is sent a request, and no site's script runs.
package state

import (
	"slices"
	"sync"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/target"

	"slowlane/browser/chrome"
	"slowlane/farm/savedstate"
	"slowlane/internal/weburl"
)

// Keeper notes the origins that each browser context visits, since Chrome
// cannot list those that hold data.
type Keeper struct {
	browser *chrome.Browser
	stop    func()

	mu       sync.Mutex
	contexts map[cdp.BrowserContextID]*visits
}

type visits struct {
	origins    []string // the latest last
	overflowed bool
}

// NewKeeper starts to watch a browser's tabs.
func NewKeeper(b *chrome.Browser) *Keeper {
	k := &Keeper{browser: b, contexts: map[cdp.BrowserContextID]*visits{}}
	unwatch := b.Watch(chrome.Hook{Attached: k.attach, Detached: k.detach})
	// A tab that navigates as soon as it opens may do so before Page.enable.
	unhandle := chrome.On(b.Root(), target.TargetInfoChanged, func(e target.EventTargetInfoChanged) {
		if info := e.TargetInfo; info.Type == chrome.TypePage && info.Attached {
			k.visit(info.BrowserContextID, weburl.Origin(info.URL))
		}
	})
	k.stop = func() { unwatch(); unhandle() }
	return k
}

// Close stops watching new tabs.
func (k *Keeper) Close() { k.stop() }

// attach leaves out cross-site frames: their storage is partitioned by the top
// site, and cannot be reached by origin.
func (k *Keeper) attach(t *chrome.Target) {
	if t.Type == chrome.TypePage {
		chrome.On(t.Session, page.FrameNavigated, func(e page.EventFrameNavigated) { k.visit(t.Context, weburl.Origin(e.Frame.URL)) })
		t.Send(page.CommandEnable, nil)
	}
}

// detach forgets a private context with its last tab.
func (k *Keeper) detach(t *chrome.Target) {
	if k.browser.IsPrivate(&target.Info{BrowserContextID: t.Context}) && len(k.tabsOf(t.Context)) == 0 {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.contexts, t.Context)
	}
}

func (k *Keeper) tabsOf(in cdp.BrowserContextID) []*chrome.Target {
	return slices.DeleteFunc(k.browser.Targets(), func(t *chrome.Target) bool { return t.Type != chrome.TypePage || t.Context != in })
}

func (k *Keeper) visit(in cdp.BrowserContextID, origin string) {
	if origin == "" {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.contexts[in] == nil {
		k.contexts[in] = new(visits)
	}
	v := k.contexts[in]
	v.origins = append(slices.DeleteFunc(v.origins, func(other string) bool { return other == origin }), origin)
	if len(v.origins) > savedstate.MaxOrigins {
		v.origins, v.overflowed = v.origins[1:], true
	}
}

func (k *Keeper) visited(in cdp.BrowserContextID) (origins []string, overflowed bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if v := k.contexts[in]; v != nil {
		return slices.Sorted(slices.Values(v.origins)), v.overflowed
	}
	return nil, false
}

// contextParam is a context as commands take it: empty for the default one.
func (k *Keeper) contextParam(in cdp.BrowserContextID) cdp.BrowserContextID {
	if in == k.browser.DefaultContext() {
		return ""
	}
	return in
}
