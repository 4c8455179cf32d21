package state

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"github.com/chromedp/cdproto"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/storage"

	"slowlane/browser/chrome"
	"slowlane/farm"
	"slowlane/farm/savedstate"
	"slowlane/internal/weburl"
)

//go:embed session.js
var sessionScript string

// Restore puts a state into the browser context that tab is in, which should
// show no site yet. Session storage goes to tab alone, as it first reaches each
// origin.
func (k *Keeper) Restore(ctx context.Context, tab *chrome.Target, s *savedstate.State) error {
	return k.RestoreFor(ctx, tab, s, "")
}

// RestoreFor is Restore for a tab whose first page will be of the origin first.
// That page brings in the origin's local storage, which saves starting a renderer.
func (k *Keeper) RestoreFor(ctx context.Context, tab *chrome.Target, s *savedstate.State, first string) error {
	seeded := func(o savedstate.Origin) bool { return o.Origin == first && len(o.IndexedDB) == 0 }
	if err := k.setCookies(ctx, tab.Context, s.Cookies); err != nil {
		return err
	}
	for _, o := range s.Origins {
		if !seeded(o) {
			o.LocalStorage = nil
		}
		if err := seedSession(ctx, tab, o); err != nil {
			return err
		}
	}
	lasting := func(o savedstate.Origin) bool { return len(o.LocalStorage)+len(o.IndexedDB) > 0 && !seeded(o) }
	if !slices.ContainsFunc(s.Origins, lasting) {
		return nil
	}
	return k.withStandIn(ctx, tab.Context, func(stand standIn) error {
		for _, o := range s.Origins {
			if !lasting(o) {
				continue
			}
			text, err := json.Marshal(o)
			if err == nil {
				_, err = stand.call(ctx, o.Origin, "write", string(text))
			}
			if _, refused := errors.AsType[refusal](err); refused {
				return errRejected("the storage of %s: %v", o.Origin, err)
			} else if err != nil {
				return err
			}
		}
		return nil
	})
}

func errRejected(format string, args ...any) error {
	return farm.Errorf(http.StatusUnprocessableEntity, farm.CodeInvalidState, "Chrome does not take "+format, args...).
		WithHint("Export the state, remove or mend that part, and import it again.")
}

func (k *Keeper) setCookies(ctx context.Context, in cdp.BrowserContextID, cookies []savedstate.Cookie) error {
	if len(cookies) == 0 {
		return nil
	}
	params := storage.SetCookiesParams{BrowserContextID: k.contextParam(in)}
	for _, c := range cookies {
		params.Cookies = append(params.Cookies, cookieParam(c))
	}
	_, err := cdp.Call(ctx, k.browser.Root(), storage.SetCookies, params)
	if _, refused := errors.AsType[*cdproto.Error](err); !refused {
		return err
	}
	if len(cookies) == 1 {
		return errRejected("the cookie %.60q of %.100s", cookies[0].Name, cookies[0].Domain)
	}
	// Chrome does not say which cookie it was.
	if err := k.setCookies(ctx, in, cookies[:len(cookies)/2]); err != nil {
		return err
	}
	return k.setCookies(ctx, in, cookies[len(cookies)/2:])
}

func cookieParam(c savedstate.Cookie) *network.CookieParam {
	param := &network.CookieParam{
		Name: c.Name, Value: c.Value, Domain: c.Domain, Path: c.Path, Secure: c.Secure, HTTPOnly: c.HTTPOnly,
		Expires: cdp.TimeSinceEpoch(max(0, c.Expires)),
	}
	// Files from other browsers say None for "not set", which Chrome would drop.
	if c.SameSite != "None" || c.Secure {
		param.SameSite = network.CookieSameSite(c.SameSite)
	}
	if c.PartitionKey != "" {
		param.PartitionKey = &network.CookiePartitionKey{TopLevelSite: c.PartitionKey, HasCrossSiteAncestor: c.CrossSiteAncestor == nil || *c.CrossSiteAncestor}
	}
	return param
}

// seedSession has the first document of an origin in tab find its session and local storage.
func seedSession(ctx context.Context, tab *chrome.Target, o savedstate.Origin) error {
	if len(o.SessionStorage)+len(o.LocalStorage) == 0 {
		return nil
	}
	text, err := json.Marshal(savedstate.Origin{Origin: o.Origin, LocalStorage: o.LocalStorage, SessionStorage: o.SessionStorage})
	if err != nil {
		return err
	}
	source, err := invoke(sessionScript, string(text))
	if err != nil {
		return err
	}
	added, err := cdp.Call(ctx, tab, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: source, WorldName: worldName})
	if err != nil {
		return err
	}
	origin, seeded := o.Origin, false
	chrome.On(tab.Session, page.FrameNavigated, func(e page.EventFrameNavigated) {
		if !seeded && e.Frame.ParentID == "" && weburl.Origin(e.Frame.URL) == origin {
			seeded = true
			chrome.Send(tab, page.RemoveScriptToEvaluateOnNewDocument, page.RemoveScriptToEvaluateOnNewDocumentParams(added))
		}
	})
	return nil
}
