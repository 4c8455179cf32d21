package emulate

import (
	"cmp"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"

	"slowlane/browser/chrome"
	"slowlane/emulation/link"
)

// coverFor is how long beyond the latency a request counts as one that Chrome is holding. A poll or a
// stream would else exempt its server from the proxy's floor for good.
const coverFor = 5 * time.Second

const maxEnded = 256

// coverage tells the proxy which requests Chrome's own throttle delays, so that the proxy delays only the
// rest: CORS preflights, speculative loads, downloads and the scripts of service workers.
type coverage struct {
	proxy *link.Proxy

	mu   sync.Mutex
	open map[network.RequestID]*openRequest
	// ended has the last requests that ended. Chrome may say so before it says that they went out.
	ended []network.RequestID
}

type openRequest struct {
	missed  bool // by Chrome's throttle
	release func()
	// A request has an expiry. A socket, which Chrome delays for as long as it is open, has an owner.
	expiry *time.Timer
	owner  *chrome.Target
}

// requestEvent is the little that is needed of several events of the Network domain.
type requestEvent struct {
	ID      network.RequestID    `json:"requestId"`
	Type    network.ResourceType `json:"type"`
	URL     string               `json:"url"`
	Request struct {
		URL string `json:"url"`
	} `json:"request"`
	Initiator struct {
		Type string `json:"type"`
	} `json:"initiator"`
	Headers struct {
		Host          string `json:"Host"`
		Authority     string `json:":authority"`
		ServiceWorker string `json:"Service-Worker"`
		InHTTP2       string `json:"service-worker"`
	} `json:"headers"`
}

// watch follows t's requests, whenever its Network domain is on.
func (c *coverage) watch(t *chrome.Target) {
	on := func(method string, receive func(requestEvent)) {
		chrome.On(t.Session, cdp.Event[requestEvent]{Method: method}, func(e requestEvent) {
			c.mu.Lock()
			defer c.mu.Unlock()
			receive(e)
		})
	}
	for _, method := range []string{network.LoadingFinished.Method, network.LoadingFailed.Method, network.WebSocketClosed.Method} {
		on(method, func(e requestEvent) {
			c.end(e.ID)
			c.ended = append(c.ended[max(0, len(c.ended)-maxEnded):], e.ID)
		})
	}
	if t.Type == chrome.TypeSharedWorker { // Chrome delays nothing there, but the load of its script, which a page began, ends there.
		return
	}
	on(network.RequestWillBeSent.Method, func(e requestEvent) {
		u, err := url.Parse(e.Request.URL)
		if err == nil && e.Initiator.Type == "preflight" {
			c.begin(e.ID, &openRequest{missed: true, release: c.proxy.Expose(u.Host)})
		} else if e.Type == network.ResourceTypePrefetch {
			// It is not exposed: it shares the page's connection for long, and would stall the page's own files.
			c.begin(e.ID, &openRequest{missed: true, release: func() {}})
		}
	})
	// This one comes as the request goes out, and so not for one that waits for a preflight or a prefetch.
	on(network.RequestWillBeSentExtraInfo.Method, func(e requestEvent) {
		h, known := e.Headers, c.open[e.ID]
		if (known == nil || !known.missed) && h.ServiceWorker+h.InHTTP2 == "" && !slices.Contains(c.ended, e.ID) {
			c.begin(e.ID, &openRequest{release: c.proxy.Cover(cmp.Or(h.Authority, h.Host))})
		}
	})
	on(network.WebSocketCreated.Method, func(e requestEvent) {
		// Under TLS the proxy would take each message for a request.
		if u, err := url.Parse(e.URL); err == nil && u.Scheme == "wss" {
			c.end(e.ID)
			c.open[e.ID] = &openRequest{release: c.proxy.Cover(u.Host), owner: t}
		}
	})
}

// begin notes a request until it ends or expires. The caller holds mu.
func (c *coverage) begin(id network.RequestID, q *openRequest) {
	c.end(id) // a redirect keeps the id
	c.open[id] = q
	q.expiry = time.AfterFunc(coverFor+c.proxy.Shape().Floor, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.open[id] == q {
			c.end(id)
		}
	})
}

// end forgets a request, if it is known. The caller holds mu.
func (c *coverage) end(id network.RequestID) {
	if q := c.open[id]; q != nil {
		delete(c.open, id)
		q.release()
		if q.expiry != nil {
			q.expiry.Stop()
		}
	}
}

// forget ends the sockets of a target that is gone.
func (c *coverage) forget(gone *chrome.Target) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, q := range c.open {
		if q.owner == gone {
			c.end(id)
		}
	}
}
