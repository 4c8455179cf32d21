// Package diagnose works out, from what was recorded of a page load, how slow it was and why. It does
// no I/O. Times are milliseconds from the start of the page's first navigation.
package diagnose

import (
	"cmp"
	"slices"
	"strings"

	"slowlane/browser/audit/trace"
	"slowlane/farm/journey"
)

// Load is all that was recorded of one run.
type Load struct {
	*trace.Page
	// Frame is the id of the main frame, and DocumentID that of the request for what it shows.
	Frame, DocumentID string
	// Network lists the requests of all frames and workers, in order of start.
	Network []Request
	// Unfinished, if set, says why the run ended while the page was still loading. Otherwise the page
	// had gone quiet, and is taken to stay so.
	Unfinished string
	// Hung says that the page's last task never ended.
	Hung bool
	// PixelRatio is the page's devicePixelRatio.
	PixelRatio float64
	// RoundTrip is the emulated round-trip time that is part of each server's answer, if any.
	RoundTrip float64
	// Elements describes those of Nodes that were still in the page.
	Elements map[trace.Node]Element
	// UnusedJS and UnusedCSS count the characters that were never needed, by URL; inline code is under
	// its document's. Nil means that it is not known.
	UnusedJS, UnusedCSS map[string]float64
	Profile             journey.Profile
}

// Request is one request, or one hop of a redirect.
type Request struct {
	ID, URL, Method, Frame string
	Type                   string // as the protocol names it
	MIME, Protocol         string
	Status                 int
	Compressed, FromCache  bool
	Redirected, Finished   bool
	Error                  string

	Start, End float64
	Issued     float64 // when the network took the request
	Response   float64 // when the page got the headers; 0 if it never did
	Queued     float64 // time spent waiting for a free connection
	ServerWait float64 // from the request's last byte to the response's first

	Transferred, Decoded float64 // bytes
}

// Element describes a DOM element.
type Element struct {
	Selector string `json:"selector"`
	Text     string `json:"text"`
	Heading  bool   `json:"heading"`
	// Source is the URL of an image, or of a video's poster.
	Source string `json:"source"`
}

func (r *Request) succeeded() bool { return r.Finished && r.Error == "" && r.Status < 400 }

// documents lists the main frame's requests for documents, redirects of every kind included.
func (l *Load) documents() []*Request {
	return l.filter(func(r *Request) bool { return r.Type == "Document" && r.Frame == l.Frame && r.Status != 0 })
}

// Navigations counts the documents that the main frame went through, not counting HTTP redirects.
func (l *Load) Navigations() int {
	return len(slices.DeleteFunc(l.documents(), func(r *Request) bool {
		return r.Redirected || r.Error != "" && r.ID != l.DocumentID && r.Start > l.LastNavigation
	}))
}

// Document returns the request that gave the page, or nil.
func (l *Load) Document() *Request {
	for _, r := range slices.Backward(l.documents()) {
		if r.ID == l.DocumentID {
			return r
		}
	}
	return nil
}

func (l *Load) filter(keep func(*Request) bool) (kept []*Request) {
	for i := range l.Network {
		if r := &l.Network[i]; keep(r) {
			kept = append(kept, r)
		}
	}
	return kept
}

// fetch returns the first and last hop of the first request for url, or nils. Chrome shortens long URLs
// in a trace by cutting out their middle.
func (l *Load) fetch(url string) (first, last *Request) {
	head, tail, cut := strings.Cut(url, "...")
	for i := range l.Network {
		r := &l.Network[i]
		if first == nil && r.Start >= l.LastNavigation && (r.URL == url || cut && strings.HasPrefix(r.URL, head) && strings.HasSuffix(r.URL, tail)) {
			first = r
		}
		if first != nil && r.ID == first.ID {
			last = r
		}
	}
	return first, last
}

// busy is the time during which any of the periods lasted.
func busy(periods []trace.Period) (total float64) {
	slices.SortFunc(periods, func(a, b trace.Period) int { return cmp.Compare(a.Start, b.Start) })
	for i, reached := 0, 0.0; i < len(periods); i++ {
		if p := periods[i]; p.End > reached {
			total += max(0, p.End-max(p.Start, reached))
			reached = p.End
		}
	}
	return total
}
