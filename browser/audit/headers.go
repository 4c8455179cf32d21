package audit

import (
	"slices"
	"strings"
	"sync"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/fetch"

	"slowlane/browser/chrome"
	"slowlane/browser/observe"
	"slowlane/farm"
)

// pausedRequest is what is read of Fetch.requestPaused.
type pausedRequest struct {
	ID      fetch.RequestID `json:"requestId"`
	Frame   string          `json:"frameId"`
	Type    string          `json:"resourceType"`
	Request struct {
		URL     string            `json:"url"`
		Method  string            `json:"method"`
		Headers map[string]string `json:"headers"`
	} `json:"request"`
}

var requestPaused = cdp.Event[pausedRequest](fetch.RequestPaused)

// addHeaders adds headers to the requests in scope that the chosen targets, present and future, make.
// Chrome's own extra headers would go to every third party too; this decides for each request, and
// again for each hop of a redirect.
func addHeaders(b *chrome.Browser, scope farm.HeaderScope, headers map[string]string, choose func(*chrome.Target) bool) (stop func()) {
	if len(headers) == 0 {
		return func() {}
	}
	var patterns []*fetch.RequestPattern
	for _, host := range scope.Names() {
		patterns = append(patterns, &fetch.RequestPattern{URLPattern: "*" + host + "*"})
	}
	var mu sync.Mutex
	var undo []func()
	unwatch := b.Watch(chrome.Hook{Attached: func(t *chrome.Target) {
		if !choose(t) || t.Type == chrome.TypeWorker { // a dedicated worker's requests pause in its page
			return
		}
		cancel := chrome.On(t.Session, requestPaused, func(e pausedRequest) {
			reply := fetch.ContinueRequestParams{RequestID: e.ID}
			if scope.Covers(e.Request.URL) {
				reply.Headers = merge(e.Request.Headers, headers).Entries()
			}
			chrome.Send(t, fetch.ContinueRequest, reply)
		})
		chrome.Send(t, fetch.Enable, fetch.EnableParams{Patterns: patterns})
		mu.Lock()
		defer mu.Unlock()
		undo = append(undo, cancel, func() { t.Send(fetch.CommandDisable, nil) })
	}})
	return func() {
		unwatch()
		mu.Lock()
		defer mu.Unlock()
		for _, f := range undo {
			f()
		}
	}
}

// merge lets extra headers replace a request's own, except that cookies add up.
func merge(own, extra map[string]string) (all observe.Headers) {
	for name, value := range extra {
		all = append(all, observe.Header{Name: name, Value: value})
	}
	for name, value := range own {
		i := slices.IndexFunc(all, func(h observe.Header) bool { return strings.EqualFold(h.Name, name) })
		if i < 0 {
			all = append(all, observe.Header{Name: name, Value: value})
		} else if strings.EqualFold(name, "cookie") {
			all[i].Value += "; " + value
		}
	}
	return all
}
