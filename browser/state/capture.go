package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/storage"

	"slowlane/browser/chrome"
	"slowlane/farm/savedstate"
	"slowlane/internal/weburl"
)

// tabPatience is how long an open tab has to give its session storage. One that
// shows a dialog never does.
const tabPatience = 5 * time.Second

// Capture copies the state of the browser context that tab is in. Session
// storage is that of the pages now open, and tab's own wins. Warnings name what
// was left out. Too much data is savedstate.ErrTooLarge.
func (k *Keeper) Capture(ctx context.Context, tab *chrome.Target) (s *savedstate.State, warnings []string, err error) {
	return k.capture(ctx, tab, false)
}

// CaptureInPlace is Capture for a tab that is known to answer. When its origin
// is the only one, it is read through the tab, which saves starting a renderer.
func (k *Keeper) CaptureInPlace(ctx context.Context, tab *chrome.Target) (s *savedstate.State, warnings []string, err error) {
	return k.capture(ctx, tab, true)
}

func (k *Keeper) capture(ctx context.Context, tab *chrome.Target, inPlace bool) (s *savedstate.State, warnings []string, err error) {
	s = &savedstate.State{Version: savedstate.Version}
	if s.Cookies, err = k.cookies(ctx, tab.Context); err != nil {
		return nil, nil, err
	}
	sessions, warnings := k.sessionStorage(ctx, tab)
	origins, overflowed := k.visited(tab.Context)
	if overflowed {
		warnings = append(warnings, fmt.Sprintf("only the storage of the last %d origins was saved", savedstate.MaxOrigins))
	}
	if len(origins) == 0 {
		return s, warnings, nil
	}
	readAll := func(read func(origin string, room int) (string, error)) error {
		room := savedstate.MaxBytes
		for _, origin := range origins {
			text, err := read(origin, room)
			if _, refused := errors.AsType[refusal](err); refused {
				warnings = append(warnings, fmt.Sprintf("the storage of %s was left out: %v", origin, err))
				continue
			} else if err != nil {
				return err
			}
			room -= len(text)
			if text == "" || room < 0 {
				return fmt.Errorf("%w with the storage of %s", savedstate.ErrTooLarge, origin)
			}
			var read struct {
				savedstate.Origin
				Warnings []string
			}
			if err := json.Unmarshal([]byte(text), &read); err != nil {
				return fmt.Errorf("reading the storage of %s: %w", origin, err)
			}
			read.SessionStorage, warnings = sessions[origin], append(warnings, read.Warnings...)
			// HSTS may have turned an http origin into its https twin.
			if read.Origin.Origin == origin && !read.Empty() {
				s.Origins = append(s.Origins, read.Origin)
			}
		}
		return nil
	}
	if inPlace && slices.Equal(origins, []string{weburl.Origin(tab.URL())}) {
		err = readAll(func(_ string, room int) (string, error) { return callStorage(ctx, tab, "read", room) })
		return s, warnings, err
	}
	err = k.withStandIn(ctx, tab.Context, func(stand standIn) error {
		return readAll(func(origin string, room int) (string, error) { return stand.call(ctx, origin, "read", room) })
	})
	return s, warnings, err
}

func (k *Keeper) cookies(ctx context.Context, in cdp.BrowserContextID) (cookies []savedstate.Cookie, err error) {
	jar, err := cdp.Call(ctx, k.browser.Root(), storage.GetCookies, storage.GetCookiesParams{BrowserContextID: k.contextParam(in)})
	for _, c := range jar.Cookies {
		if c.PartitionKeyOpaque { // it belongs to a frame that will never exist again
			continue
		}
		cookie := savedstate.Cookie{
			Name: c.Name, Value: c.Value, Domain: c.Domain, Path: c.Path, Expires: c.Expires,
			HTTPOnly: c.HTTPOnly, Secure: c.Secure, SameSite: string(c.SameSite),
		}
		if key := c.PartitionKey; key != nil {
			cookie.PartitionKey, cookie.CrossSiteAncestor = key.TopLevelSite, &key.HasCrossSiteAncestor
		}
		cookies = append(cookies, cookie)
	}
	return cookies, err
}

// sessionStorage reads the open tabs of first's context. For each origin the
// first tab that has any wins.
func (k *Keeper) sessionStorage(ctx context.Context, first *chrome.Target) (byOrigin map[string][]savedstate.Item, warnings []string) {
	byOrigin = map[string][]savedstate.Item{}
	others := slices.DeleteFunc(k.tabsOf(first.Context), func(t *chrome.Target) bool { return t == first || t.Private != first.Private })
	for _, tab := range append([]*chrome.Target{first}, others...) {
		origin := weburl.Origin(tab.URL())
		if origin == "" || len(byOrigin[origin]) > 0 {
			continue
		}
		read, err := readSession(ctx, tab)
		if _, refused := errors.AsType[refusal](err); err == nil {
			byOrigin[read.Origin] = read.SessionStorage
		} else if !refused { // which an error page does, and has none
			warnings = append(warnings, fmt.Sprintf("the session storage of tab %d was left out: the tab is busy, has crashed or shows a dialog", tab.TabID))
		}
	}
	return byOrigin, warnings
}

func readSession(ctx context.Context, tab *chrome.Target) (read savedstate.Origin, err error) {
	if tab.Crashed() {
		return read, chrome.ErrCrashed
	}
	ctx, cancel := context.WithTimeout(ctx, tabPatience)
	defer cancel()
	text, err := callStorage(ctx, tab, "readSession", nil)
	if err == nil {
		err = json.Unmarshal([]byte(text), &read)
	}
	return read, err
}
