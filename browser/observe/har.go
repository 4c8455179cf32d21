package observe

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/chromedp/cdproto/har"
	"github.com/chromedp/cdproto/network"

	"slowlane/farm"
)

// Limits on the bodies in one HAR.
const (
	maxHARBodiesBytes = 64 << 20
	harBodiesPatience = 15 * time.Second
)

// HAROptions say what a HAR holds.
type HAROptions struct {
	// Keep, if set, chooses the requests.
	Keep func(*Request) bool
	// Bodies adds the response bodies that Chrome still holds.
	Bodies bool
	// Secrets keeps what Request.Redact would remove.
	Secrets bool
	// Comment goes into the log; it is the place for the conditions in force.
	Comment string
}

// harEntry adds the fields that DevTools reads from its own exports.
type harEntry struct {
	har.Entry
	Response     harResponse `json:"response"`
	ResourceType string      `json:"_resourceType"`
	Priority     string      `json:"_priority,omitempty"`
	FromCache    string      `json:"_fromCache,omitempty"`
}

type harResponse struct {
	har.Response
	Content      harContent `json:"content"`
	TransferSize int64      `json:"_transferSize"`
	Error        string     `json:"_error,omitempty"`
}

type harContent struct {
	har.Content
	Text string `json:"text,omitempty"`
}

// WriteHAR writes the recorded requests as HAR 1.2 and returns their number.
// Each navigation of a tab starts a page.
func (r *Recorder) WriteHAR(ctx context.Context, w io.Writer, o HAROptions) (entries int, err error) {
	requests, dropped := r.Requests()
	if !o.Secrets {
		for i := range requests {
			requests[i] = requests[i].Redact(&r.browser.Secrets)
		}
	}
	pages, pageOf := harPages(requests)
	requests = slices.DeleteFunc(requests, func(q Request) bool {
		return strings.HasPrefix(q.URL, "data:") || o.Keep != nil && !o.Keep(&q)
	})
	slices.SortStableFunc(requests, func(a, b Request) int { return a.StartedAt.Compare(b.StartedAt) })
	used := map[string]bool{}
	for _, q := range requests {
		used[pageOf[q.ID]] = true
	}
	if dropped > 0 {
		o.Comment = strings.TrimSpace(fmt.Sprintf("%s The oldest %d requests were dropped.", o.Comment, dropped))
	}
	product, version, _ := strings.Cut(r.browser.Version().Product, "/")
	head, err := json.Marshal(map[string]any{
		"version": "1.2", "comment": o.Comment,
		"creator": har.Creator{Name: "Slowlane", Version: buildVersion()}, "browser": har.Creator{Name: product, Version: version},
		"pages": slices.DeleteFunc(pages, func(p har.Page) bool { return !used[p.ID] }),
	})
	if err != nil {
		return 0, err
	}
	// Entries are written one by one, so that only one body is in memory.
	if _, err := fmt.Fprintf(w, "{\"log\":%s,\"entries\":[\n", head[:len(head)-1]); err != nil {
		return 0, err
	}
	bodiesCtx, cancel := context.WithTimeout(ctx, harBodiesPatience)
	defer cancel()
	room, enc := int64(maxHARBodiesBytes), json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	for i, q := range requests {
		entry := newHAREntry(&q)
		entry.Pageref = pageOf[q.ID]
		if o.Bodies && q.Done() && q.Status >= 200 && q.RedirectURL == "" {
			room -= r.addBody(bodiesCtx, &q, &entry.Response.Content, room)
		}
		if content := &entry.Response.Content; !o.Secrets && content.Encoding == "" {
			content.Text = redactBody(&r.browser.Secrets, &q, content.Text)
		}
		if i > 0 {
			_, _ = io.WriteString(w, ",") // a failure shows in the next write
		}
		if err := enc.Encode(entry); err != nil {
			return 0, err
		}
	}
	_, err = io.WriteString(w, "]}}\n")
	return len(requests), cmp.Or(err, ctx.Err())
}

// addBody fills in a response's content and returns the bytes that it added.
func (r *Recorder) addBody(ctx context.Context, q *Request, content *harContent, room int64) int64 {
	if q.BodyBytes > room {
		content.Comment = fmt.Sprintf("left out: a HAR holds %d MiB of bodies", maxHARBodiesBytes>>20)
		return 0
	}
	body, err := r.Body(ctx, q.ID)
	content.Size = max(content.Size, int64(len(body))) // Chrome does not count what is read as a Blob
	switch {
	case err != nil:
		content.Comment = "left out: " + ErrNoBody.Error()
	case isText(body):
		content.Text = string(body)
	default:
		content.Text, content.Encoding = base64.StdEncoding.EncodeToString(body), "base64"
	}
	return int64(len(body))
}

func isText(body []byte) bool { return utf8.Valid(body) && !slices.Contains(body, 0) }

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func harTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// harPages returns the pages, and the page of each request by its ID.
func harPages(requests []Request) (pages []har.Page, pageOf map[int]string) {
	pages, pageOf = []har.Page{}, map[int]string{}
	current, started := map[int]int{}, map[network.RequestID]bool{} // a tab's page, counted from 1
	for _, q := range requests {
		if q.Navigation && !started[q.ChromeID] {
			started[q.ChromeID], current[q.TabID] = true, len(pages)+1
			pages = append(pages, har.Page{
				ID: "page_" + strconv.Itoa(len(pages)+1), Title: q.URL, StartedDateTime: harTime(q.StartedAt),
				PageTimings: &har.PageTimings{OnContentLoad: new(-1.0), OnLoad: new(-1.0)},
			})
		}
		if current[q.TabID] == 0 {
			continue
		}
		page := pages[current[q.TabID]-1]
		pageOf[q.ID] = page.ID
		if q.ContentLoadedMS > 0 {
			page.PageTimings.OnContentLoad = new(farm.Round(q.ContentLoadedMS, 3))
		}
		if q.LoadedMS > 0 {
			page.PageTimings.OnLoad = new(farm.Round(q.LoadedMS, 3))
		}
	}
	return pages, pageOf
}

func newHAREntry(q *Request) harEntry {
	version := strings.ToUpper(cmp.Or(map[string]string{"h2": "HTTP/2.0", "h3": "HTTP/3.0"}[q.Protocol], q.Protocol))
	e := harEntry{ResourceType: strings.ToLower(string(q.Type)), Priority: string(q.Priority), FromCache: q.Cache}
	e.StartedDateTime, e.Cache, e.ServerIPAddress = harTime(q.StartedAt), &har.Cache{}, q.Address
	e.Timings, e.Time = harTimings(q)
	if q.ConnectionID != 0 {
		e.Connection = strconv.Itoa(q.ConnectionID)
	}
	if !q.Done() {
		e.Comment = "still in flight"
	}
	_, query, _ := strings.Cut(q.URL, "?")
	e.Request = &har.Request{
		Method: q.Method, URL: strictURL(q.URL), HTTPVersion: version, Headers: harPairs(q.RequestHeaders),
		Cookies: requestCookies(q.RequestHeaders), QueryString: queryPairs(query), HeadersSize: -1, BodySize: int64(len(q.PostData)),
	}
	if q.HasPostData {
		e.Request.PostData = &har.PostData{MimeType: q.RequestHeaders.Get("Content-Type"), Params: []*har.Param{}}
		if len(q.PostData) > 0 && isText(q.PostData) {
			e.Request.PostData.Text = string(q.PostData)
		} else {
			e.Request.BodySize, e.Request.PostData.Comment = -1, "left out: it is binary, a file, or too long"
		}
	}
	e.Response = harResponse{TransferSize: q.TransferBytes, Error: q.Failure, Response: har.Response{
		Status: int64(q.Status), StatusText: cmp.Or(q.StatusText, http.StatusText(q.Status)), HTTPVersion: version,
		Headers: harPairs(q.ResponseHeaders), Cookies: responseCookies(q.ResponseHeaders), RedirectURL: q.RedirectURL,
		HeadersSize: -1, BodySize: -1,
	}}
	if q.Cache != "" || q.Status == http.StatusNotModified {
		e.Response.BodySize = 0
	} else if n, err := strconv.ParseInt(q.ResponseHeaders.Get("Content-Length"), 10, 64); err == nil && n >= 0 && n <= q.TransferBytes {
		e.Response.BodySize = n
	}
	e.Response.Content.Size, e.Response.Content.MimeType = q.BodyBytes, cmp.Or(q.MimeType, "x-unknown")
	return e
}

// harTimings divides a request's time into phases that add up to total.
func harTimings(q *Request) (t *har.Timings, total float64) {
	// until ends a phase, at a time in seconds, and returns its length.
	end, at := max(q.Start, q.Response, q.End), q.Start
	until := func(seconds float64) float64 {
		from := at
		at = min(max(at, seconds), end)
		length := farm.Round((at-from)*1000, 3)
		total += length
		return length
	}
	t = &har.Timings{Blocked: new(-1.0), DNS: new(-1.0), Connect: new(-1.0), Ssl: new(-1.0)}
	if m := q.Timing; m != nil {
		offset := func(ms float64) float64 { return m.RequestTime + ms/1000 }
		first := m.SendStart
		for _, start := range []float64{m.ConnectStart, m.DNSStart} {
			if start >= 0 {
				first = start
			}
		}
		*t.Blocked = until(offset(first))
		if m.DNSStart >= 0 {
			*t.DNS = until(offset(m.DNSEnd))
		}
		if m.ConnectStart >= 0 {
			*t.Connect = until(offset(m.ConnectEnd))
		}
		if m.SslStart >= 0 {
			*t.Ssl = min(*t.Connect, farm.Round(m.SslEnd-m.SslStart, 3))
		}
		t.Send = until(offset(m.SendEnd))
	}
	t.Wait = until(cmp.Or(q.Response, end))
	t.Receive = until(end)
	return t, farm.Round(total, 3)
}

// strictURL escapes what browsers leave bare in a path or a query, but RFC 3986,
// and so a HAR validator, does not allow there.
func strictURL(raw string) string {
	var b strings.Builder
	for i, slashes := 0, 0; i < len(raw); i++ {
		c := raw[i]
		if c == '/' {
			slashes++
		}
		_, badEscape := url.PathUnescape(raw[i:min(i+3, len(raw))])
		if slashes > 2 && (c <= ' ' || c > '~' || strings.IndexByte("\"<>\\^`{|}[]", c) >= 0 || c == '%' && badEscape != nil) {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}

func harPairs(headers Headers) []*har.NameValuePair {
	pairs := make([]*har.NameValuePair, len(headers))
	for i, h := range headers {
		pairs[i] = &har.NameValuePair{Name: h.Name, Value: h.Value}
	}
	return pairs
}

// queryPairs keeps a query's order, and its text where it does not decode.
func queryPairs(query string) []*har.NameValuePair {
	decode := func(s string) string {
		decoded, _ := url.QueryUnescape(s)
		return cmp.Or(decoded, s)
	}
	pairs := []*har.NameValuePair{}
	for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
		name, value, _ := strings.Cut(pair, "=")
		pairs = append(pairs, &har.NameValuePair{Name: decode(name), Value: decode(value)})
	}
	return pairs
}

func requestCookies(headers Headers) []*har.Cookie {
	cookies := []*har.Cookie{}
	for pair := range strings.FieldsFuncSeq(headers.Get("Cookie"), func(r rune) bool { return r == ';' }) {
		name, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
		cookies = append(cookies, &har.Cookie{Name: name, Value: value})
	}
	return cookies
}

func responseCookies(headers Headers) []*har.Cookie {
	cookies := []*har.Cookie{}
	for _, h := range headers {
		if !strings.EqualFold(h.Name, "Set-Cookie") {
			continue
		}
		if c, err := http.ParseSetCookie(h.Value); err == nil {
			cookie := &har.Cookie{Name: c.Name, Value: c.Value, Path: c.Path, Domain: c.Domain, HTTPOnly: c.HttpOnly, Secure: c.Secure}
			if !c.Expires.IsZero() {
				cookie.Expires = harTime(c.Expires)
			}
			cookies = append(cookies, cookie)
		}
	}
	return cookies
}
