package audit

import (
	"cmp"
	"slices"
	"strings"

	"github.com/chromedp/cdproto/network"

	"slowlane/browser/audit/diagnose"
	"slowlane/browser/audit/trace"
	"slowlane/browser/audit/verdict"
	"slowlane/browser/chrome"
	"slowlane/browser/observe"
)

// recorded lists a recorder's requests. Chrome may never report the end of a document that sends the
// tab elsewhere while it is parsed, so that is taken to end when the next one begins.
func recorded(recorder *observe.Recorder) (requests []observe.Request, dropped int) {
	requests, dropped = recorder.Requests()
	var next float64
	for i := len(requests) - 1; i >= 0; i-- {
		if q := &requests[i]; q.Navigation && !q.Canceled {
			if !q.Done() && next > 0 {
				q.End = max(next, q.Response)
			}
			next = q.Start
		}
	}
	return requests, dropped
}

// assemble joins the trace with the network log, and says what is missing from them.
func (r *run) assemble(page *trace.Page, requests []observe.Request, end *ending) (*diagnose.Load, error) {
	if page.Truncated {
		end.partial, end.reason = partialTruncated, "the page did more than a trace can hold"
	}
	load := &diagnose.Load{
		Page: page, Frame: string(r.tab.ID), DocumentID: end.document, Network: convert(throughWorkers(requests), page), RoundTrip: float64(r.RoundTrip.Milliseconds()),
		Unfinished: end.reason, Hung: end.partial == partialHung,
	}
	switch {
	case page.FCP == 0 || load.Document() == nil:
		return nil, errNoPaint(cmp.Or(end.reason, "its last document showed nothing"))
	case end.reason != "":
		r.warn("The run ended early: %s.", end.reason)
	}
	if len(end.dead) > 0 {
		r.warn("The page was measured without what other sites never answered: %s. Name them in expect.ignore_requests, and no run waits for them.", verdict.Some(end.dead))
	}
	if load.Navigations() > 1 {
		r.warn("The page navigated by itself after %.0f ms, to %s. Times count from the first navigation.", load.LastNavigation, verdict.Bare(load.Document().URL))
	}
	r.warnOfDenials(requests)
	return load, nil
}

// warnOfDenials keeps a page that lacks some of its parts from passing for a fast one.
func (r *run) warnOfDenials(requests []observe.Request) {
	denied := slices.DeleteFunc(slices.Clone(requests), func(q observe.Request) bool { return !strings.HasPrefix(q.Failure, chrome.NetDenied) })
	if len(denied) > 0 {
		r.warn("The egress policy denied %d of the page's requests, so it was measured without them. The first was %.200s: %s.",
			len(denied), denied[0].URL, denied[0].Failure)
	}
}

// convert puts the requests that needed a server or a cache on the trace's clock.
func convert(requests []observe.Request, page *trace.Page) (all []diagnose.Request) {
	at := func(seconds float64) float64 { return seconds*1000 - page.Origin }
	for _, q := range requests {
		if !overNetwork(&q) {
			continue
		}
		if _, traced := page.Requests[string(q.ChromeID)]; !traced { // its renderer began to trace late
			known := trace.Request{Frame: string(q.FrameID), Blocking: q.RenderBlocking == network.RenderBlockingBehaviorBlocking, Preload: q.LinkPreload}
			if q.Initiator == "parser" {
				known.FoundIn = q.InitiatorURL
			}
			page.Requests[string(q.ChromeID)] = known
		}
		r := diagnose.Request{
			ID: string(q.ChromeID), URL: q.URL, Method: q.Method, Frame: string(q.FrameID), Type: string(q.Type),
			MIME: q.MimeType, Protocol: q.Protocol, Status: q.Status, Error: q.Failure,
			FromCache: q.Cache != "" || q.Status == 304, Redirected: q.RedirectURL != "", Finished: q.Done(),
			Compressed: !slices.Contains([]string{"", "identity"}, q.ResponseHeaders.Get("Content-Encoding")),
			Start:      at(q.Start), Issued: at(q.Start), End: max(page.End, at(q.Start)),
			Transferred: float64(q.TransferBytes), Decoded: float64(q.BodyBytes),
		}
		if q.Done() {
			r.End = at(q.End)
		} else if !r.Compressed { // Chrome counts the bytes on the wire late
			r.Transferred = max(r.Transferred, r.Decoded)
		}
		if q.Cache == "memory" { // Chrome repeats the size of the first fetch
			r.Transferred = 0
		}
		if q.Response > 0 {
			r.Response = at(q.Response)
		}
		if t := q.Timing; t != nil && t.RequestTime > 0 {
			r.Issued = min(max(r.Start, at(t.RequestTime)), r.End)
			r.Queued = max(0, r.Issued-r.Start+t.SendStart-max(0, t.ConnectEnd-t.ConnectStart))
			r.ServerWait = t.ReceiveHeadersStart - t.SendEnd // the cdp engine's delay comes after this
		}
		all = append(all, r)
	}
	return all
}

func overNetwork(q *observe.Request) bool {
	return strings.HasPrefix(q.URL, "http") || strings.HasPrefix(q.URL, "ws")
}
