package audit

import (
	"slices"
	"strings"
	"sync"

	"github.com/chromedp/cdproto/cdp"

	"slowlane/browser/audit/grade"
	"slowlane/browser/chrome"
	"slowlane/browser/observe"
)

// pausedRequest is what is read of Fetch.requestPaused.
type pausedRequest struct {
	ID      string `json:"requestId"`
	Frame   string `json:"frameId"`
	Type    string `json:"resourceType"`
	Request struct {
		URL     string            `json:"url"`
		Method  string            `json:"method"`
		Headers map[string]string `json:"headers"`
	} `json:"request"`
}

var requestPaused = cdp.Event[pausedRequest]{Method: "Fetch.requestPaused"}

// ownSite reports whether a request goes to the audited site, and no less securely than its URL does.
func ownSite(audited, request string) bool {
	downgrade := strings.EqualFold(audited[:6], "https:") && !strings.HasPrefix(request, "https:")
	return !downgrade && grade.Site(request) == grade.Site(audited)
}

// addHeaders adds headers to the requests that the chosen targets, present and future, make to the site
// of url. Chrome's own extra headers would go to every third party too; this decides for each request,
// and again for each hop of a redirect.
func addHeaders(b *chrome.Browser, url string, headers map[string]string, choose func(*chrome.Target) bool) (stop func()) {
	if len(headers) == 0 {
		return func() {}
	}
	var mu sync.Mutex
	var undo []func()
	unwatch := b.Watch(chrome.Hook{Attached: func(t *chrome.Target) {
		if !choose(t) || t.Type == chrome.TypeWorker { // a dedicated worker's requests pause in its page
			return
		}
		cancel := chrome.On(t.Session, requestPaused, func(e pausedRequest) {
			reply := params{"requestId": e.ID}
			if ownSite(url, e.Request.URL) {
				reply["headers"] = merge(e.Request.Headers, headers)
			}
			t.Send("Fetch.continueRequest", reply)
		})
		t.Send("Fetch.enable", params{"patterns": []params{{"urlPattern": "*" + grade.Site(url) + "*"}}})
		mu.Lock()
		defer mu.Unlock()
		undo = append(undo, cancel, func() { t.Send("Fetch.disable", nil) })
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
