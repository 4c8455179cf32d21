package observe

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/inspector"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"

	"slowlane/browser/chrome"
	"slowlane/farm"
	"slowlane/internal/clip"
)

// wireEvent is what we read of both ExtraInfo events. Their lists of cookies
// are long, and slow to decode.
type wireEvent struct {
	RequestID  network.RequestID `json:"requestId"`
	Headers    network.Headers   `json:"headers"`
	StatusCode int               `json:"statusCode"`
}

// handle subscribes to the events of t.
func (r *Recorder) handle(t *chrome.Target) (cancels []func()) {
	var document network.RequestID // what brought the top document
	return []func(){
		on(r, t, network.RequestWillBeSent, r.onRequest),
		on(r, t, cdp.Event[wireEvent](network.RequestWillBeSentExtraInfo), func(_ *chrome.Target, e wireEvent) {
			r.onWire(e, &r.chain(e.RequestID).sent)
		}),
		on(r, t, cdp.Event[wireEvent](network.ResponseReceivedExtraInfo), func(_ *chrome.Target, e wireEvent) {
			r.onWire(e, &r.chain(e.RequestID).received)
		}),
		on(r, t, network.RequestServedFromCache, func(t *chrome.Target, e network.EventRequestServedFromCache) {
			r.update(t, e.RequestID, func(h *hop) { h.Cache, h.local = "memory", true })
		}),
		on(r, t, network.ResourceChangedPriority, func(t *chrome.Target, e network.EventResourceChangedPriority) {
			r.update(t, e.RequestID, func(h *hop) { h.Priority = e.NewPriority })
		}),
		on(r, t, network.ResponseReceived, r.onResponse),
		on(r, t, network.DataReceived, func(t *chrome.Target, e network.EventDataReceived) {
			r.update(t, e.RequestID, func(h *hop) {
				h.BodyBytes += e.DataLength
				h.TransferBytes += e.EncodedDataLength
			})
		}),
		on(r, t, network.LoadingFinished, func(t *chrome.Target, e network.EventLoadingFinished) {
			r.update(t, e.RequestID, func(h *hop) {
				if e.EncodedDataLength > 0 {
					h.TransferBytes = int64(e.EncodedDataLength)
				}
				r.end(h, float64(e.Timestamp))
			})
		}),
		on(r, t, network.LoadingFailed, r.onFailure),
		on(r, t, network.WebSocketCreated, r.onSocket),
		on(r, t, network.WebSocketWillSendHandshakeRequest, func(t *chrome.Target, e network.EventWebSocketWillSendHandshakeRequest) {
			r.update(t, e.RequestID, func(h *hop) {
				h.Start, h.StartedAt, h.RequestHeaders = float64(e.Timestamp), wallTime(e.WallTime), headersOf(e.Request.Headers)
			})
		}),
		on(r, t, network.WebSocketHandshakeResponseReceived, func(t *chrome.Target, e network.EventWebSocketHandshakeResponseReceived) {
			r.update(t, e.RequestID, func(h *hop) {
				s := e.Response
				r.respond(h, &network.Response{
					Status: s.Status, StatusText: s.StatusText, Headers: s.Headers, RequestHeaders: s.RequestHeaders, Protocol: "http/1.1",
				}, float64(e.Timestamp), false)
				r.end(h, h.Response)
			})
		}),
		on(r, t, network.WebSocketFrameError, func(t *chrome.Target, e network.EventWebSocketFrameError) {
			r.onFailure(t, network.EventLoadingFailed{RequestID: e.RequestID, Timestamp: e.Timestamp, ErrorText: e.ErrorMessage})
		}),
		on(r, t, network.WebSocketClosed, func(t *chrome.Target, e network.EventWebSocketClosed) {
			r.onFailure(t, network.EventLoadingFailed{RequestID: e.RequestID, Timestamp: e.Timestamp, ErrorText: "net::ERR_ABORTED", Canceled: true})
		}),
		on(r, t, page.FrameNavigated, func(t *chrome.Target, e page.EventFrameNavigated) {
			if e.Frame.ParentID == "" {
				document = network.RequestID(e.Frame.LoaderID)
			}
			r.abandon(func(h *hop) bool {
				replaced := h.FrameID == e.Frame.ID || h.target == t && e.Frame.ParentID == ""
				return replaced && h.LoaderID != "" && h.LoaderID != e.Frame.LoaderID && h.Type != network.ResourceTypePing && !h.Navigation
			})
		}),
		on(r, t, page.DomContentEventFired, func(_ *chrome.Target, e page.EventDomContentEventFired) {
			if c := r.chains[document]; c.last() != nil {
				c.last().ContentLoadedMS = (float64(e.Timestamp) - c.hops[0].Start) * 1000
			}
		}),
		on(r, t, page.LoadEventFired, func(_ *chrome.Target, e page.EventLoadEventFired) {
			if c := r.chains[document]; c.last() != nil {
				c.last().LoadedMS = (float64(e.Timestamp) - c.hops[0].Start) * 1000
			}
		}),
		on(r, t, inspector.TargetCrashed, func(t *chrome.Target, _ inspector.EventTargetCrashed) {
			r.abandon(func(h *hop) bool { return h.target == t })
		}),
	}
}

func wallTime(t cdp.TimeSinceEpoch) time.Time { return time.UnixMicro(int64(t * 1e6)).UTC() }

// update changes the hop of a request that is in flight.
func (r *Recorder) update(t *chrome.Target, id network.RequestID, change func(*hop)) {
	if h := r.chains[id].last(); h != nil && !h.Done() {
		h.target = t
		change(h)
	}
}

func (r *Recorder) begin(t *chrome.Target, request Request, initiator *network.Initiator) *hop {
	r.browser.Secrets.NoticeRequest(request.URL, request.PostData)
	r.noticeSecrets(request.RequestHeaders)
	h := &hop{Request: request, target: t}
	h.ID, h.TabID, h.Source, h.URL = r.hops.added()+1, t.TabID, t.Type, keptURL(h.URL)
	if initiator != nil {
		h.Initiator, h.InitiatorURL = string(initiator.Type), keptURL(cmp.Or(initiator.URL, topFrame(initiator.Stack).URL))
	}
	c := r.chain(h.ChromeID)
	c.hops = append(c.hops, h)
	size := 1024 + len(h.URL) + len(h.InitiatorURL) + len(h.PostData) + h.RequestHeaders.size()
	if len(c.hops) == 1 && len(c.sent) > 0 {
		size += c.sent[0].headers.size()
	}
	r.hops.add(h, size)
	return h
}

func (r *Recorder) onRequest(t *chrome.Target, e network.EventRequestWillBeSent) {
	if previous := r.chains[e.RequestID].last(); previous != nil && !previous.Done() {
		if e.RedirectResponse == nil {
			return // announced again, by the target that takes it over
		}
		r.respond(previous, e.RedirectResponse, float64(e.Timestamp), e.RedirectHasExtraInfo)
		previous.RedirectURL = keptURL(e.Request.URL)
		r.end(previous, float64(e.Timestamp))
	}
	request := Request{
		ChromeID: e.RequestID, FrameID: e.FrameID, LoaderID: e.LoaderID,
		Navigation: t.Type == chrome.TypePage && e.Type == network.ResourceTypeDocument && string(e.FrameID) == string(t.ID),
		URL:        e.Request.URL, Method: clip.JSON(e.Request.Method, 40), Type: cmp.Or(e.Type, network.ResourceTypeOther),
		Priority: e.Request.InitialPriority, RenderBlocking: e.RenderBlockingBehavior, LinkPreload: e.Request.IsLinkPreload,
		RequestHeaders: headersOf(e.Request.Headers), HasPostData: e.Request.HasPostData, Gesture: e.HasUserGesture,
		Start: float64(e.Timestamp), StartedAt: wallTime(e.WallTime),
	}
	for _, part := range e.Request.PostDataEntries {
		request.PostData = append(request.PostData, part.Bytes...)
	}
	if len(request.PostData) > maxPostBytes {
		request.PostData = nil
	}
	r.begin(t, request, e.Initiator)
}

// onSocket records a WebSocket's handshake. The event has no time, so until the
// handshake brings one, the clock is read off the request before it.
func (r *Recorder) onSocket(t *chrome.Target, e network.EventWebSocketCreated) {
	request := Request{ChromeID: e.RequestID, URL: e.URL, Method: "GET", Type: network.ResourceTypeWebSocket, StartedAt: time.Now().UTC()}
	if n := len(r.hops.items); n > 0 {
		before := r.hops.items[n-1]
		request.Start = before.Start + request.StartedAt.Sub(before.StartedAt).Seconds()
	}
	r.begin(t, request, e.Initiator)
}

func (r *Recorder) onWire(e wireEvent, heads *[]wireHead) {
	head := wireHead{headersOf(e.Headers), e.StatusCode}
	r.noticeSecrets(head.headers)
	*heads = append(*heads, head)
	if h := r.chains[e.RequestID].last(); h != nil {
		r.hops.grow(h.ID-1, head.headers.size())
	}
}

func (r *Recorder) noticeSecrets(headers Headers) {
	for _, header := range headers {
		r.browser.Secrets.NoticeHeader(header.Name, header.Value)
	}
}

func (r *Recorder) onResponse(t *chrome.Target, e network.EventResponseReceived) {
	// A service worker's own script is asked for before anyone can listen.
	if t.Type == chrome.TypeServiceWorker && r.chains[e.RequestID].last() == nil {
		start := float64(e.Timestamp)
		if e.Response.Timing != nil {
			start = min(start, e.Response.Timing.RequestTime)
		}
		startedAt := time.Now().UTC().Add(-farm.Seconds(float64(e.Timestamp) - start))
		r.begin(t, Request{ChromeID: e.RequestID, URL: e.Response.URL, Method: "GET", Start: start, StartedAt: startedAt}, nil)
	}
	r.update(t, e.RequestID, func(h *hop) {
		h.Type = e.Type
		r.respond(h, e.Response, float64(e.Timestamp), e.HasExtraInfo)
	})
}

func (r *Recorder) respond(h *hop, s *network.Response, at float64, onWire bool) {
	h.Status, h.StatusText, h.Protocol, h.MimeType = int(s.Status), clip.JSON(s.StatusText, 100), s.Protocol, clip.JSON(s.MimeType, 100)
	h.ResponseHeaders, h.ConnectionID, h.Timing = headersOf(s.Headers), int(s.ConnectionID), s.Timing
	h.TransferBytes, h.Response = int64(max(0, s.EncodedDataLength)), max(at, h.Start)
	if r.browser.Proxy() == nil { // else it is the proxy's
		h.Address = strings.Trim(s.RemoteIPAddress, "[]")
	}
	if len(s.RequestHeaders) > 0 {
		h.RequestHeaders = headersOf(s.RequestHeaders)
	}
	switch {
	case h.Cache != "":
		h.Timing, h.TransferBytes = nil, 0 // they are those of the first fetch
	case s.FromServiceWorker:
		h.Cache = "service_worker"
	case s.FromPrefetchCache:
		h.Cache = "prefetch"
	case s.FromDiskCache:
		h.Cache = "disk"
	}
	h.local = !onWire
	if h.Timing != nil && h.Timing.ReceiveHeadersEnd > 0 {
		// The event's own time is when a busy renderer got round to it.
		h.Response = max(h.Start, min(h.Response, h.Timing.RequestTime+h.Timing.ReceiveHeadersEnd/1000))
	}
	// Now, because a response whose body the page does not read may never end.
	if r.failed != nil && h.Status >= 400 {
		r.failed(&h.Request, strconv.Itoa(h.Status))
	}
	r.hops.grow(h.ID-1, h.ResponseHeaders.size())
}

func (r *Recorder) onFailure(t *chrome.Target, e network.EventLoadingFailed) {
	r.update(t, e.RequestID, func(h *hop) {
		h.Failure, h.Canceled = clip.JSON(cmp.Or(r.browser.Explain(h.URL, e.ErrorText), "net::ERR_FAILED"), 400), e.Canceled
		if e.BlockedReason != "" {
			h.Failure += " (blocked: " + string(e.BlockedReason) + ")"
		} else if e.CorsErrorStatus != nil {
			h.Failure += " (CORS: " + string(e.CorsErrorStatus.CorsError) + ")"
		}
		r.end(h, float64(e.Timestamp))
	})
}
