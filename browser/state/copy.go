package state

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/domstorage"
	"github.com/chromedp/cdproto/network"

	"slowlane/browser/chrome"
	"slowlane/farm/savedstate"
)

// returnWithin bounds the last exchange of a Copy.
const returnWithin = 15 * time.Second

// Copy is a browser context that was given a session's login. Many sites replace a token each time that it
// is used, and sign out whoever shows the old one. So a Copy passes each replaced credential on:
//
//	session <── cookies, as responses set them ──> copy
//	session <── storage, when asked ────────────── copy
//
// Only values that both sides had are replaced. Nothing is added or removed.
type Copy struct {
	// Fixed after Follow.
	keeper  *Keeper
	home    *chrome.Target
	context cdp.BrowserContextID
	given   *savedstate.State
	changed chan struct{} // holds a token after a response has set a cookie
	stop    func()

	// syncing guards the two below, and is held while Chrome is asked. Take it before mu.
	syncing   sync.Mutex
	cookies   map[cookieKey]*sharedCookie
	databases map[string][]savedstate.Database // by origin, as last returned

	// mu is taken on the goroutine that reads from Chrome: never wait under it.
	mu      sync.Mutex
	traffic traffic
	items   map[itemKey]*sharedItem
	cancels map[*chrome.Target][]func()
}

// Follow watches the context in, which has been or will be given a state. home is the session's tab, and
// atHome the state that was captured from it. The caller must call Close before it disposes of the context.
func (k *Keeper) Follow(home *chrome.Target, atHome *savedstate.State, in cdp.BrowserContextID, given *savedstate.State) *Copy {
	c := &Copy{
		keeper: k, home: home, context: in, given: given, changed: make(chan struct{}, 1),
		cookies: shareCookies(atHome, given), items: shareItems(given), databases: map[string][]savedstate.Database{},
		traffic: traffic{sent: map[string]bool{}, set: map[string]bool{}}, cancels: map[*chrome.Target][]func(){},
	}
	for _, o := range given.Origins {
		if len(o.IndexedDB) > 0 {
			c.databases[o.Origin] = o.IndexedDB
		}
	}
	life, end := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-c.changed:
				_ = c.SyncCookies(life) // Close tries again, and tells
			case <-life.Done():
				return
			}
		}
	})
	unwatch := k.browser.Watch(chrome.Hook{Attached: c.attach, Detached: c.detach})
	c.stop = func() {
		unwatch()
		for _, t := range k.browser.Targets() {
			c.detach(t)
		}
		end()
		running.Wait()
	}
	return c
}

// Close stops watching, and gives the session what is still due, even if ctx has ended.
// withStorage is false for a copy whose scripts cannot have been given a new token.
func (c *Copy) Close(ctx context.Context, withStorage bool) error {
	defer c.stop()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), returnWithin)
	defer cancel()
	if withStorage {
		return c.Return(ctx)
	}
	return c.SyncCookies(ctx)
}

// Return is SyncCookies, and also gives the session the tokens that scripts have replaced in cookies and storage.
func (c *Copy) Return(ctx context.Context) error {
	c.syncing.Lock()
	defer c.syncing.Unlock()
	return errors.Join(c.syncCookies(ctx, true), c.returnItems(ctx), c.returnRecords(ctx))
}

func (c *Copy) attach(t *chrome.Target) {
	inCopy := t.Context == c.context
	if !inCopy && t.Context != c.home.Context || len(c.cookies)+len(c.given.Origins) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	type response struct {
		Headers map[string]string `json:"headers"`
	}
	c.cancels[t] = append(c.cancels[t], on(c, t, cdp.Event[response](network.ResponseReceivedExtraInfo), func(e response) {
		for name, lines := range e.Headers {
			if !strings.EqualFold(name, "Set-Cookie") {
				continue
			}
			if inCopy {
				c.traffic.noteCookies(lines)
			}
			if len(c.changed) == 0 {
				c.changed <- struct{}{}
			}
		}
	}))
	if !inCopy {
		return
	}
	c.cancels[t] = append(c.cancels[t], on(c, t, cdp.Event[requestEvent](network.RequestWillBeSent), c.traffic.noteRequest))
	t.EnableNetwork()
	if t.Type == chrome.TypePage && len(c.items) > 0 {
		c.cancels[t] = append(c.cancels[t],
			on(c, t, cdp.Event[itemEvent](domstorage.DomStorageItemAdded), c.noteItem),
			on(c, t, cdp.Event[itemEvent](domstorage.DomStorageItemUpdated), c.noteItem),
		)
		t.Send(domstorage.CommandEnable, nil)
	}
}

func (c *Copy) detach(t *chrome.Target) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cancel := range c.cancels[t] {
		cancel()
	}
	delete(c.cancels, t)
}

// on handles an event under mu, decoded into only the fields that E names.
func on[E any](c *Copy, t *chrome.Target, event cdp.Event[E], handle func(E)) (cancel func()) {
	return chrome.On(t.Session, event, func(e E) {
		c.mu.Lock()
		defer c.mu.Unlock()
		handle(e)
	})
}
