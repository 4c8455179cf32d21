package observe

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/storage"

	"slowlane/browser/chrome"
	"slowlane/farm"
	"slowlane/internal/clip"
	"slowlane/internal/redact"
)

//go:embed storage.js
var storageScript string

const maxStorageItems = 2000

// storage lists all cookies of the tab's browser context, then the storage of
// its top document's origin.
func (c call) storage(ctx context.Context) (result, error) {
	maxValue := 300
	if c.Query != "" || c.Secrets {
		maxValue = 8000
	}
	var cookies []farm.StorageItem
	var page struct {
		Items   []farm.StorageItem
		Omitted int
	}
	err := c.withTab(ctx, func(ctx context.Context, tab *chrome.Target) error {
		var params storage.GetCookiesParams
		if tab.Context != c.browser.DefaultContext() {
			params.BrowserContextID = tab.Context
		}
		jar, err := cdp.Call(ctx, c.browser.Root(), storage.GetCookies, params)
		if err != nil {
			return err
		}
		for _, cookie := range jar.Cookies {
			cookies = append(cookies, cookieItem(cookie, c.Secrets))
		}
		limits, err := json.Marshal(map[string]any{"maxItems": maxStorageItems, "maxValue": maxValue, "query": strings.ToLower(c.Query)})
		if err != nil {
			return err
		}
		return askFrame(ctx, tab, tab.FrameID(), fmt.Sprintf("%s(%s)", storageScript, limits), &page)
	})
	slices.SortFunc(cookies, func(a, b farm.StorageItem) int { return cmp.Compare(a.Scope+" "+a.Name, b.Scope+" "+b.Name) })
	for i, item := range page.Items {
		if !c.Secrets {
			page.Items[i].Value = c.browser.Secrets.Field(item.Name, item.Value)
		}
	}
	items := append(matching(c, cookies), page.Items...)
	for i := range items {
		items[i].Name, items[i].Value = clip.JSON(items[i].Name, 300), clip.JSON(items[i].Value, maxValue)
	}
	var base farm.Observation
	if page.Omitted > 0 {
		base.Warning = fmt.Sprintf("%d more entries are not listed; narrow the list with query", page.Omitted)
	}
	return pagedList(base, items, func(o *farm.Observation) *[]farm.StorageItem { return &o.Storage }), err
}

func cookieItem(cookie *network.Cookie, secrets bool) farm.StorageItem {
	item := farm.StorageItem{Area: "cookie", Scope: clip.JSON(cookie.Domain+cookie.Path, 300), Name: cookie.Name, Value: redact.Mask}
	if secrets {
		item.Value = cookie.Value
	}
	attributes := []string{"session"}
	if !cookie.Session {
		attributes[0] = "until " + time.Unix(int64(cookie.Expires), 0).UTC().Format(time.RFC3339)
	}
	if cookie.HTTPOnly {
		attributes = append(attributes, "HttpOnly")
	}
	if cookie.Secure {
		attributes = append(attributes, "Secure")
	}
	if cookie.SameSite != "" {
		attributes = append(attributes, "SameSite="+string(cookie.SameSite))
	}
	item.Detail = strings.Join(attributes, ", ")
	return item
}
