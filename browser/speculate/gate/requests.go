package gate

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/network"

	"slowlane/browser/chrome"
	"slowlane/browser/observe"
	"slowlane/farm"
	"slowlane/internal/clip"
)

// request is what is read of Fetch.requestPaused, which comes again for a response that was asked for.
type request struct {
	ID        string `json:"requestId"`
	NetworkID string `json:"networkId"`
	Frame     string `json:"frameId"`
	Type      string `json:"resourceType"`
	Request   struct {
		URL     string            `json:"url"`
		Method  string            `json:"method"`
		Headers map[string]string `json:"headers"`
		Body    []struct {
			Base64 string `json:"bytes"`
		} `json:"postDataEntries"`
	} `json:"request"`
	Status          int             `json:"responseStatusCode"`
	Failure         string          `json:"responseErrorReason"`
	ResponseHeaders observe.Headers `json:"responseHeaders"`

	header http.Header
	at     time.Time
}

var requestPaused = cdp.Event[*request](fetch.RequestPaused)

// paused decides on each request of the browser while there is a gate.
func (n *Network) paused(r *request) {
	if isRules(r) && n.isInBranch(r) {
		n.block(r)
		return
	}
	if r.Status != 0 || r.Failure != "" {
		n.responded(r)
		return
	}
	r.at, r.header = time.Now(), headerOf(r.Request.Headers)
	n.mu.Lock()
	from, g, known := n.find(r.Frame)
	n.mu.Unlock()
	switch {
	case g != nil:
		g.decide(r, from)
	case known || !n.anyGateObjects(r):
		n.pass(r)
	case !n.offload(func() { n.decideStranger(r) }):
		n.block(r)
	}
}

func (n *Network) isInBranch(r *request) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	_, g, _ := n.find(r.Frame)
	return g != nil && g.tab == nil
}

func (n *Network) anyGateObjects(r *request) bool {
	return slices.ContainsFunc(n.allGates(), func(g *Gate) bool {
		return g.stops(r) && g.policy.judge(r.Request.Method, r.Request.URL, r.header).reason != ""
	})
}

// decideStranger fails closed: a write that nobody claims may be a branch's.
func (n *Network) decideStranger(r *request) {
	switch from, g, known := n.trace(r.Frame); {
	case g != nil:
		g.decide(r, from)
	case known:
		n.pass(r)
	default:
		n.Logger.Warn("the write gate held back a request of an unknown frame", "method", clip.Bytes(r.Request.Method, maxMethod), "type", r.Type)
		n.block(r)
	}
}

func (g *Gate) decide(r *request, from source) {
	n, method := g.network, r.Request.Method
	g.count(func(report *farm.GateReport) { report.Requests++ })
	holds := g.stops(r)
	if asked := r.header.Get("Access-Control-Request-Method"); method == http.MethodOptions && asked != "" && holds {
		// A write that waited for the real preflight could outlast the gate.
		if v := g.policy.judge(asked, r.Request.URL, nil); v.reason != "" && v.outcome != farm.OutcomeAllowed {
			n.answer(r, farm.GivenResponse{Status: http.StatusNoContent, Headers: map[string]string{
				"Access-Control-Allow-Methods": asked, "Access-Control-Allow-Headers": r.header.Get("Access-Control-Request-Headers"), "Access-Control-Max-Age": "0",
			}})
			return
		}
	}
	passes := g.takePass(r)
	if s := g.takeOnce(r); s != nil {
		g.countHit(len(s.Body))
		n.fulfil(r, s.Status, s.Header, s.Body)
		return
	}
	v := g.policy.judge(method, r.Request.URL, r.header)
	switch {
	case v.reason == "", passes && v.reason == farm.ReasonUnsafeGet:
		g.read(r)
		return
	case !holds && v.reason == farm.ReasonAnalytics && safe(method):
		n.pass(r)
		return
	case !holds:
		v.outcome = farm.OutcomeSent
	case g.life.Err() != nil:
		v.outcome = farm.OutcomeBlocked
	}
	g.record(farm.GatedRequest{
		Method: method, URL: r.Request.URL, Channel: r.channel(), Source: from.kind, Reason: v.reason, Outcome: v.outcome, BodyBytes: r.bodyBytes(),
	})
	switch v.outcome {
	case farm.OutcomeSent, farm.OutcomeAllowed:
		g.scope.outdate(g.identity, r.Request.URL)
		n.pass(r)
	case farm.OutcomeAnswered:
		n.answer(r, v.answer)
	case farm.OutcomeShadowed:
		n.passWith(r, fetch.ContinueRequestParams{URL: v.url})
	default:
		n.block(r)
	}
}

func (r *request) channel() string {
	return cmp.Or(map[string]string{"XHR": "fetch", "CSPViolationReport": "report"}[r.Type], strings.ToLower(r.Type))
}

func (r *request) bodyBytes() (n int) {
	for _, part := range r.Request.Body {
		n += base64.RawStdEncoding.DecodedLen(len(strings.TrimRight(part.Base64, "=")))
	}
	return n
}

func (n *Network) pass(r *request) { n.passWith(r, fetch.ContinueRequestParams{}) }

func (n *Network) passWith(r *request, changes fetch.ContinueRequestParams) {
	changes.RequestID = fetch.RequestID(r.ID)
	chrome.Send(n.Browser.Root(), fetch.ContinueRequest, changes)
}

func (n *Network) block(r *request) {
	reason := network.ErrorReasonBlockedByClient
	if r.Type == "Document" {
		reason = network.ErrorReasonAborted // which leaves the page in place
	}
	chrome.Send(n.Browser.Root(), fetch.FailRequest, fetch.FailRequestParams{RequestID: fetch.RequestID(r.ID), ErrorReason: reason})
}

// answer gives a response that any origin may read.
func (n *Network) answer(r *request, given farm.GivenResponse) {
	header := http.Header{"Content-Type": {http.DetectContentType([]byte(given.Body))}, "Cache-Control": {"no-store"}}
	if origin := r.header.Get("Origin"); origin != "" {
		header.Set("Access-Control-Allow-Origin", origin)
		header.Set("Access-Control-Allow-Credentials", "true")
	}
	for name, value := range given.Headers {
		header.Set(name, value)
	}
	n.fulfil(r, cmp.Or(given.Status, http.StatusOK), header, []byte(given.Body))
}

// fulfil answers with a decoded body, so without the headers that describe its transfer.
func (n *Network) fulfil(r *request, status int, header http.Header, body []byte) {
	chrome.SendResponse(n.Browser.Root(), fetch.FulfillRequestParams{
		RequestID: fetch.RequestID(r.ID), ResponseCode: int64(status), ResponsePhrase: cmp.Or(http.StatusText(status), "Status"), Body: body,
		ResponseHeaders: listed(header, "Content-Encoding", "Content-Length", "Transfer-Encoding", "Connection", "Keep-Alive"),
	})
}

func listed(header http.Header, without ...string) (list []*fetch.HeaderEntry) {
	for name, values := range header {
		for _, value := range values {
			if !slices.Contains(without, name) {
				list = append(list, &fetch.HeaderEntry{Name: name, Value: value})
			}
		}
	}
	return list
}

func headerOf(values map[string]string) http.Header {
	header := http.Header{}
	for name, value := range values {
		header.Set(name, value)
	}
	return header
}

func mapped(list observe.Headers) http.Header {
	header := http.Header{}
	for _, h := range list {
		header.Add(h.Name, h.Value)
	}
	return header
}
