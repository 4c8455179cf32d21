package observe

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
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

// Redacted stands in for a secret.
const Redacted = "[redacted]"

// SecretHeader reports whether a header carries cookies or credentials.
func SecretHeader(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc([]string{"cookie", "authorization", "api-key", "apikey", "-token", "-secret"},
		func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// redacted hides the values of secret headers. Cookies keep their names and attributes.
func (h Headers) redacted(also []string) Headers {
	h = slices.Clone(h)
	for i, header := range h {
		name := strings.ToLower(header.Name)
		switch {
		case name == "cookie":
			pairs := strings.Split(header.Value, "; ")
			for j, pair := range pairs {
				pairs[j] = redactPair(pair)
			}
			h[i].Value = strings.Join(pairs, "; ")
		case name == "set-cookie":
			pair, _, _ := strings.Cut(header.Value, ";")
			h[i].Value = redactPair(pair) + header.Value[len(pair):]
		case SecretHeader(name) || slices.ContainsFunc(also, func(s string) bool { return strings.EqualFold(s, name) }):
			h[i].Value = Redacted
		case name == "location" || name == "referer":
			h[i].Value = redactURL(header.Value)
		}
	}
	return h
}

func redactPair(pair string) string { return pair[:strings.Index(pair, "=")+1] + Redacted }

// A password field in a form, a JSON text and a multipart body, and the password of a URL.
var (
	formPassword      = regexp.MustCompile(`(?i)((?:^|&)[^=&\s]*(?:passw|pwd|secret)[^=&\s]*=)[^&]*`)
	jsonPassword      = regexp.MustCompile(`(?i)("[^"]*(?:passw|pwd|secret)[^"]*"\s*:\s*")(?:[^"\\]|\\.)*`)
	multipartPassword = regexp.MustCompile(`(?i)(name="[^"]*(?:passw|pwd|secret)[^"]*"\r\n\r\n)[^\r]*`)
	urlPassword       = regexp.MustCompile(`^(\w+://[^/?#:@]*:)[^/?#]*@`)
)

func redactURL(url string) string { return urlPassword.ReplaceAllString(url, "${1}redacted@") }

// Redact returns r without cookies, credentials and posted passwords, and
// without the values of the headers that are named.
func (r *Request) Redact(headers ...string) Request {
	c := *r
	c.URL, c.RedirectURL, c.InitiatorURL = redactURL(r.URL), redactURL(r.RedirectURL), redactURL(r.InitiatorURL)
	c.RequestHeaders, c.ResponseHeaders = r.RequestHeaders.redacted(headers), r.ResponseHeaders.redacted(headers)
	if len(c.PostData) > 0 {
		for _, field := range []*regexp.Regexp{formPassword, jsonPassword, multipartPassword} {
			c.PostData = field.ReplaceAll(c.PostData, []byte("${1}"+Redacted))
		}
	}
	return c
}
