package cache

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxHeuristic bounds the life of a response that states none.
const maxHeuristic = 24 * time.Hour

// Kind is what a request is for.
type Kind int

// The kinds of Request.
const (
	Asset    Kind = iota // a script, style sheet, image or font
	Document             // a page or frame
	Data                 // what a script fetches, and all else
)

// Request is a GET.
type Request struct {
	// Identity keeps users apart: nothing that one stored is served to another.
	Identity string
	URL      string
	Kind     Kind
	Header   http.Header
}

// Response is a whole response, with its body decoded. It is not modified once stored.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
	// Asked is when its request was sent.
	Asked time.Time
}

// directives reads Cache-Control. Of a repeated directive the first counts.
func directives(h http.Header) map[string]string {
	found := map[string]string{}
	for _, item := range list(h, "Cache-Control") {
		name, value, _ := strings.Cut(item, "=")
		if name = strings.TrimSpace(name); !has(found, name) {
			found[name] = strings.Trim(value, ` "`)
		}
	}
	return found
}

func has(directives map[string]string, name string) bool {
	_, ok := directives[name]
	return ok
}

// list splits a header's lines at the commas outside quotes, in lower case.
func list(h http.Header, name string) (items []string) {
	for _, line := range h.Values(name) {
		quoted := false
		for _, item := range strings.FieldsFunc(line, func(r rune) bool {
			quoted = quoted != (r == '"')
			return r == ',' && !quoted
		}) {
			if item = strings.TrimSpace(item); item != "" {
				items = append(items, strings.ToLower(item))
			}
		}
	}
	return items
}

// Plain reports whether the cache may take part in a request. A page that sets these
// headers wants to hear from the server itself.
func (r Request) Plain() bool {
	d := directives(r.Header)
	return !has(d, "no-store") && !has(d, "no-cache") && !has(d, "max-age") &&
		!slices.ContainsFunc([]string{"Range", "Pragma", "If-None-Match", "If-Modified-Since", "If-Match", "If-Unmodified-Since", "Service-Worker"},
			func(name string) bool { return r.Header.Get(name) != "" })
}

// Storable reports, from its head, whether a response to r is worth its room.
func Storable(r Request, s Response) bool {
	length, _ := strconv.ParseInt(s.Header.Get("Content-Length"), 10, 64)
	contentType := strings.ToLower(s.Header.Get("Content-Type"))
	switch {
	case !r.Plain(), !slices.Contains([]int{200, 203, 301, 308, 404, 410}, s.Status), has(directives(s.Header), "no-store"):
		return false
	// These act on the context that receives them.
	case s.Header.Get("Set-Cookie") != "", s.Header.Get("Clear-Site-Data") != "":
		return false
	case length > MaxBody, slices.ContainsFunc(list(s.Header, "Content-Disposition"), func(d string) bool { return strings.HasPrefix(d, "attachment") }):
		return false
	case slices.ContainsFunc([]string{"stream", "ndjson", "multipart/", "video/", "audio/"}, func(t string) bool { return strings.Contains(contentType, t) }) && length == 0:
		return false
	// Chrome adds Sec-Fetch headers after the point at which the cache sees a request.
	case slices.ContainsFunc(list(s.Header, "Vary"), func(name string) bool { return name == "*" || strings.HasPrefix(name, "sec-fetch-") }):
		return false
	}
	return s.lifetime(r.Kind) > 0 || len(s.Validators()) > 0
}

// Validators are the headers that ask the server whether s is still good.
func (s Response) Validators() http.Header {
	h := http.Header{}
	if tag := s.Header.Get("ETag"); tag != "" && s.Status == http.StatusOK {
		h.Set("If-None-Match", tag)
	}
	if at := s.Header.Get("Last-Modified"); at != "" && s.Status == http.StatusOK {
		h.Set("If-Modified-Since", at)
	}
	return h
}

func (s Response) date() time.Time {
	if at, err := http.ParseTime(s.Header.Get("Date")); err == nil {
		return at
	}
	return s.Asked
}

func seconds(text string) time.Duration {
	n, _ := strconv.ParseUint(text, 10, 31) // 0 for nonsense, and the largest for too much
	return time.Duration(n) * time.Second
}

// lifetime follows RFC 9111, section 4.2.1, for a private cache.
func (s Response) lifetime(kind Kind) time.Duration {
	d := directives(s.Header)
	switch {
	case has(d, "no-cache"), slices.Contains(list(s.Header, "Pragma"), "no-cache"):
		return 0
	case has(d, "max-age"):
		return seconds(d["max-age"])
	case len(s.Header.Values("Expires")) > 0:
		if at, err := http.ParseTime(s.Header.Get("Expires")); err == nil {
			return at.Sub(s.date())
		}
		return 0
	// The cache mode of a fetch() cannot be seen, so data gets no benefit of the doubt.
	case kind == Data, has(d, "must-revalidate"), s.Status != http.StatusOK:
		return 0
	}
	if at, err := http.ParseTime(s.Header.Get("Last-Modified")); err == nil {
		return min(s.date().Sub(at)/10, maxHeuristic)
	}
	return 0
}

// Age is how long ago the origin made or last confirmed s.
func (s Response) Age(now time.Time) time.Duration {
	const century = 100 * 365 * 24 * time.Hour // so that the sum cannot overflow
	return max(min(s.Asked.Sub(s.date()), century), seconds(s.Header.Get("Age"))) + now.Sub(s.Asked)
}

// Confirmed is s after a 304 with these headers.
func (s Response) Confirmed(header http.Header, asked time.Time) Response {
	s.Header, s.Asked = s.Header.Clone(), asked
	s.Header.Del("Age")
	s.Header.Del("Date")
	for name, values := range header {
		if name != "Content-Length" && name != "Content-Type" {
			s.Header[name] = values
		}
	}
	return s
}

// selecting names the request headers that must be the same for s to be used again.
// Branches of one identity may come to differ in their cookies, so what may be personal
// depends on those even where the server forgot to say so.
func selecting(r Request, s Response) []string {
	names, d := append(list(s.Header, "Vary"), "authorization"), directives(s.Header)
	if has(d, "private") || r.Kind != Asset && !has(d, "public") {
		names = append(names, "cookie")
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "accept-encoding" }) // bodies are decoded
}

// variant is r's values of the selecting headers.
func variant(r Request, names []string) string {
	var b strings.Builder
	for _, name := range names {
		value := strings.Join(r.Header.Values(name), cmp.Or(map[string]string{"cookie": "; "}[name], ", "))
		if name == "cookie" { // Their order follows their age, which a copy does not keep.
			value = strings.Join(slices.Sorted(strings.SplitSeq(value, "; ")), "; ")
		}
		b.WriteString(name + ":" + strconv.Quote(value))
	}
	return b.String()
}
