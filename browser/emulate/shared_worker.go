package emulate

import (
	"context"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/network"

	"slowlane/browser/chrome"
	"slowlane/emulation"
	"slowlane/emulation/link"
	"slowlane/farm"
)

// maxReadAhead is how much of a body Chrome is sure to read while its response is held. So much crosses the proxy
// during the hold. The rest of a larger body would pay the bandwidth twice, so that is left to the proxy alone.
const maxReadAhead = 256 << 10

// sharedWorkerGate gives the cdp engine's network to a shared worker. Chrome
// accepts the throttle commands there but does not apply them, so the gate
// holds each request and response for as long as the throttle would have.
type sharedWorkerGate struct {
	worker  *chrome.Target
	network func() emulation.Network
	proxy   *link.Proxy // nil if the browser has none

	mu       sync.Mutex
	up, down time.Time // when each direction is next free
}

// gateSharedWorker must see the worker while it is paused, and even with no
// conditions set: Chrome cannot start to intercept it later.
func (e *Emulator) gateSharedWorker(worker *chrome.Target) {
	g := &sharedWorkerGate{worker: worker, proxy: e.browser.Proxy(), network: func() emulation.Network {
		e.mu.Lock()
		defer e.mu.Unlock()
		return e.profileFor(worker).Network
	}}
	sentAt := map[fetch.RequestID]time.Time{} // owned by the handler
	chrome.On(worker.Session, fetch.RequestPaused, func(p fetch.EventRequestPaused) {
		n := g.network()
		if sent, isResponse := sentAt[p.RequestID]; isResponse {
			delete(sentAt, p.RequestID)
			e.background.Go(func() { g.holdResponse(p, n, sent) })
			return
		}
		switch {
		case n.Offline:
			chrome.Send(worker, fetch.FailRequest, fetch.FailRequestParams{RequestID: p.RequestID, ErrorReason: network.ErrorReasonInternetDisconnected})
		case !throughCDP(n): // or the proxy does it all
			chrome.Send(worker, fetch.ContinueRequest, fetch.ContinueRequestParams{RequestID: p.RequestID})
		default:
			sentAt[p.RequestID] = time.Now()
			e.background.Go(func() { g.holdRequest(p, n) })
		}
	})
	worker.Send(fetch.CommandEnable, nil)
}

// capped is what the proxy limits already.
func (g *sharedWorkerGate) capped() link.Shape {
	if g.proxy == nil {
		return link.Shape{}
	}
	return g.proxy.Shape()
}

func (g *sharedWorkerGate) holdRequest(p fetch.EventRequestPaused, n emulation.Network) {
	size := 0
	for _, entry := range p.Request.PostDataEntries {
		size += len(entry.Bytes)
	}
	if g.capped().Up == n.Upload { // The body is sent after the hold, so it would pay twice.
		size = 0
	}
	g.pass(&g.up, time.Now(), size, n.Upload)
	// Chrome reads a body while its response is held here, so only a hold in the proxy comes before the body's time.
	if u, err := url.Parse(p.Request.URL); err == nil && g.capped().Floor > 0 {
		time.AfterFunc(g.capped().Floor, g.proxy.Expose(u.Host))
	}
	chrome.Send(g.worker, fetch.ContinueRequest, fetch.ContinueRequestParams{RequestID: p.RequestID, InterceptResponse: new(true)})
}

func (g *sharedWorkerGate) holdResponse(p fetch.EventRequestPaused, n emulation.Network, sent time.Time) {
	size, stream := -1, false
	for _, h := range p.ResponseHeaders {
		switch strings.ToLower(h.Name) {
		case "content-length":
			size, _ = strconv.Atoi(h.Value)
		case "content-type":
			stream = strings.HasPrefix(h.Value, "text/event-stream") || strings.Contains(h.Value, "ndjson") || strings.Contains(h.Value, "grpc")
		}
	}
	// A response that comes no sooner than the latency allows has no head start, so the proxy alone paces it right.
	early := time.Since(sent) < farm.Millis(n.LatencyMs)
	switch capped := g.capped().Down == n.Download; {
	case capped && (!early || size > maxReadAhead):
		size = 0
	case !capped && size < 0 && !stream && n.Download > 0:
		// It ends with the worker at the latest.
		body, _ := cdp.Call(context.Background(), g.worker, fetch.GetResponseBody, fetch.GetResponseBodyParams{RequestID: p.RequestID})
		size = len(body.Body)
	}
	g.pass(&g.down, sent.Add(farm.Millis(n.LatencyMs)), size, n.Download)
	chrome.Send(g.worker, fetch.ContinueRequest, fetch.ContinueRequestParams{RequestID: p.RequestID})
}

// pass waits until size bytes, starting no earlier than from, have had their turn in a direction.
func (g *sharedWorkerGate) pass(free *time.Time, from time.Time, size int, bytesPerS float64) {
	if size > 0 && bytesPerS > 0 {
		g.mu.Lock()
		if free.After(from) {
			from = *free
		}
		from = from.Add(farm.Seconds(float64(size) / bytesPerS))
		*free = from
		g.mu.Unlock()
	}
	select {
	case <-time.After(time.Until(from)):
	case <-g.worker.Done():
	}
}
