package observe

import (
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/network"

	"slowlane/internal/redact"
)

// Request is one HTTP exchange. Each hop of a redirect is a Request of its own.
type Request struct {
	// ID numbers a Recorder's requests from 1, in the order of their start.
	ID int
	// ChromeID is the id in CDP events and traces. The hops of a redirect share it.
	ChromeID network.RequestID
	TabID    int
	FrameID  cdp.FrameID
	LoaderID cdp.LoaderID
	// Source is the type of the target that asked, such as chrome.TypeWorker.
	Source string
	// Navigation marks the request for a tab's top document.
	Navigation bool

	URL, Method    string
	Type           network.ResourceType
	Priority       network.ResourcePriority
	RenderBlocking network.RenderBlockingBehavior
	LinkPreload    bool
	// Initiator is "parser", "script", "preload" and so on.
	Initiator, InitiatorURL string
	RequestHeaders          Headers
	// PostData is absent if it is above maxPostBytes or was read from a file.
	PostData    []byte
	HasPostData bool
	// Gesture is set if the page had just had a click or a key.
	Gesture bool

	// Status is 0 until a response arrives.
	Status                                  int
	StatusText, Protocol, MimeType, Address string
	ResponseHeaders                         Headers
	ConnectionID                            int
	// Cache is "memory", "disk", "prefetch" or "service_worker", or empty for the network.
	Cache       string
	RedirectURL string
	Timing      *network.ResourceTiming
	// TransferBytes counts headers and the encoded body, BodyBytes the decoded body.
	TransferBytes, BodyBytes int64
	// Failure is Chrome's reason for a request that did not finish.
	Failure  string
	Canceled bool

	// Start, Response and End are seconds on Chrome's monotonic clock, which
	// traces use too. Each is 0 until it happens.
	Start, Response, End float64
	StartedAt            time.Time
	// ContentLoadedMS and LoadedMS time the DOMContentLoaded and load events of
	// the document that a Navigation brought, from the start of its first hop.
	ContentLoadedMS, LoadedMS float64
}

// Done reports whether the request has finished or failed.
func (r *Request) Done() bool { return r.End != 0 }

// Header is one line of a request's or a response's head.
type Header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Headers are sorted by name.
type Headers []Header

// Entries is the form in which the Fetch domain takes headers.
func (h Headers) Entries() []*fetch.HeaderEntry {
	entries := make([]*fetch.HeaderEntry, len(h))
	for i, header := range h {
		entries[i] = &fetch.HeaderEntry{Name: header.Name, Value: header.Value}
	}
	return entries
}

// headersOf converts Chrome's form, which joins a repeated header by newlines.
func headersOf(raw network.Headers) Headers {
	list := make(Headers, 0, len(raw))
	for name, joined := range raw {
		text, _ := joined.(string)
		for value := range strings.SplitSeq(text, "\n") {
			list = append(list, Header{name, value})
		}
	}
	slices.SortStableFunc(list, func(a, b Header) int { return strings.Compare(a.Name, b.Name) })
	return list
}

// Get returns the first value of a header, whatever its case.
func (h Headers) Get(name string) string {
	for _, header := range h {
		if strings.EqualFold(header.Name, name) {
			return header.Value
		}
	}
	return ""
}

func (h Headers) size() (n int) {
	for _, header := range h {
		n += 32 + len(header.Name) + len(header.Value)
	}
	return n
}

// redacted hides the secrets in headers.
func (h Headers) redacted(secrets *redact.Redactor) Headers {
	h = slices.Clone(h)
	for i, header := range h {
		h[i].Value = secrets.Header(header.Name, header.Value)
	}
	return h
}

// Redact returns r without the secrets in its URLs, headers and body.
func (r *Request) Redact(secrets *redact.Redactor) Request {
	c := *r
	c.URL, c.RedirectURL, c.InitiatorURL = secrets.Text(r.URL), secrets.Text(r.RedirectURL), secrets.Text(r.InitiatorURL)
	c.RequestHeaders, c.ResponseHeaders = r.RequestHeaders.redacted(secrets), r.ResponseHeaders.redacted(secrets)
	c.PostData = []byte(secrets.Body(string(r.PostData)))
	return c
}

// redactBody hides the secrets in a response's text. In a script or a style sheet, names say nothing.
func redactBody(secrets *redact.Redactor, q *Request, body string) string {
	if slices.Contains([]network.ResourceType{network.ResourceTypeScript, network.ResourceTypeStylesheet}, q.Type) {
		return secrets.Known(body)
	}
	if q.MimeType == "text/html" {
		return secrets.HTML(body)
	}
	return secrets.Body(body)
}
