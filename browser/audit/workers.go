package audit

import (
	"slices"
	"strings"

	"github.com/chromedp/cdproto/network"

	"slowlane/browser/chrome"
	"slowlane/browser/observe"
)

// relayWithin is how many seconds before or after a page's request a service worker's fetch can be for it.
const relayWithin = 1

// throughWorkers lists each request once. Chrome reports one that a service worker passes on twice: the
// page's has the type and no bytes, and the worker's has the bytes and no type.
func throughWorkers(requests []observe.Request) []observe.Request {
	requests = slices.Clone(requests)
	passedOn := map[int]bool{}
	for i := range requests {
		q := &requests[i]
		if q.Cache != "service_worker" {
			continue
		}
		j := slices.IndexFunc(requests, func(w observe.Request) bool {
			meanwhile := w.Start > q.Start-relayWithin && (!q.Done() || w.Start < q.End+relayWithin)
			return w.Source == chrome.TypeServiceWorker && w.URL == q.URL && w.Method == q.Method && meanwhile && !passedOn[w.ID]
		})
		if j >= 0 {
			w := requests[j]
			q.Cache, q.TransferBytes, q.Status, q.Protocol, q.ResponseHeaders = w.Cache, w.TransferBytes, max(q.Status, w.Status), w.Protocol, w.ResponseHeaders
			passedOn[w.ID] = true
		}
	}
	for i := range requests {
		if q := &requests[i]; q.Source == chrome.TypeServiceWorker {
			q.Type = typeOfContent(q)
		}
	}
	return slices.DeleteFunc(requests, func(q observe.Request) bool { return passedOn[q.ID] })
}

// typeOfContent types what a service worker fetched for itself, or under another name, by what it is.
func typeOfContent(q *observe.Request) network.ResourceType {
	kind, _, _ := strings.Cut(q.MimeType, "/")
	switch {
	case strings.HasSuffix(q.MimeType, "javascript"):
		return network.ResourceTypeScript
	case q.MimeType == "text/css":
		return network.ResourceTypeStylesheet
	case kind == "image":
		return network.ResourceTypeImage
	case kind == "font":
		return network.ResourceTypeFont
	case kind == "audio" || kind == "video":
		return network.ResourceTypeMedia
	}
	return q.Type
}

// relayedBytes says, by URL, how many bytes service workers fetched to answer the page.
func relayedBytes(requests []observe.Request) map[string]float64 {
	answered, bytes := map[int]bool{}, map[string]float64{}
	for _, q := range requests {
		answered[q.ID] = q.Cache == "service_worker"
	}
	for _, q := range throughWorkers(requests) {
		if answered[q.ID] && q.Cache == "" {
			bytes[q.URL] = float64(q.TransferBytes)
		}
	}
	return bytes
}
