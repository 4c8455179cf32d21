package replay

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"slowlane/farm"
	"slowlane/internal/wait"
	"slowlane/internal/weburl"
)

// Why a Player gives no answer.
var (
	ErrMissed = errors.New("it is not in the recording")
	ErrFailed = errors.New("it failed when it was recorded")
)

// Player answers requests from a Recording, as an http.RoundTripper that opens no connection. It may be used
// concurrently.
type Player struct {
	// Fixed after construction.
	recording *Recording
	// age is how long ago the recording began, when the Player did.
	age     time.Duration
	byPlace map[string][]*candidate
	// first is each origin's first answer, and weight the bytes of each host's.
	first  map[string]*Entry
	weight map[string]int

	mu     sync.Mutex
	report farm.ReplayReport
}

type candidate struct {
	*Entry
	question
	used bool // guarded by Player.mu
}

// NewPlayer starts at the beginning of a recording.
func NewPlayer(r *Recording) *Player {
	p := &Player{recording: r, age: time.Since(r.StartedAt), byPlace: map[string][]*candidate{}, first: map[string]*Entry{}, weight: map[string]int{}}
	var all []*candidate
	for _, e := range r.Entries {
		c, origin := &candidate{Entry: e, question: questionOf(e.Method, e.URL, e.RequestHeader, e.Posted)}, weburl.Origin(e.URL)
		all, p.byPlace[c.place] = append(all, c), append(p.byPlace[c.place], c)
		p.weight[origin] += len(e.Body)
		if p.first[origin] == nil && e.Protocol != "" && e.Status != http.StatusSwitchingProtocols {
			p.first[origin] = e
		}
	}
	markGiven(all)
	return p
}

// Connection says how an origin was spoken to. tlsVersion is 0 if that is not known.
func (p *Player) Connection(origin string) (protocol string, tlsVersion uint16) {
	e := cmp.Or(p.first[origin], &Entry{Protocol: HTTP2})
	return e.Protocol, e.TLSVersion
}

// WasUnreachable reports whether no connection could be made to a host:port.
func (p *Player) WasUnreachable(hostPort string) bool {
	return slices.Contains(p.recording.Unreachable, hostPort)
}

// RoundTrip answers after the time that the server took, or fails with ErrMissed or ErrFailed.
func (p *Player) RoundTrip(req *http.Request) (*http.Response, error) {
	var posted []byte
	if req.Body != nil {
		defer req.Body.Close()
		posted, _ = io.ReadAll(io.LimitReader(req.Body, maxPosted)) // If it breaks off, so does the request.
		_, _ = io.Copy(io.Discard, req.Body)                        // An upload takes its time all the same.
	}
	ctx, asked := req.Context(), time.Now()
	e := p.find(req, posted)
	if e == nil {
		return nil, ErrMissed
	}
	if trace := httptrace.ContextClientTrace(ctx); len(e.Hints) > 0 && trace != nil && trace.Got1xxResponse != nil && wait.Sleep(ctx, farm.Millis(e.HintsMS)) {
		_ = trace.Got1xxResponse(http.StatusEarlyHints, textproto.MIMEHeader{"Link": e.Hints}) // The answer follows all the same.
	}
	if e.Status == 0 && !e.Failed {
		<-ctx.Done()
	}
	wait.Sleep(ctx, farm.Millis(e.WaitMS)-time.Since(asked))
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if e.Failed {
		return nil, ErrFailed
	}
	return p.respond(req, e), nil
}

// find picks the entry that answers a request, and counts the request.
func (p *Player) find(req *http.Request, posted []byte) *Entry {
	q := questionOf(req.Method, addressOf(req), req.Header, posted)
	p.mu.Lock()
	defer p.mu.Unlock()
	best, l := nearest(q, isConditional(req.Header), p.byPlace[q.place])
	switch {
	case best != nil && l == likeness{}:
		p.report.Exact++
	case best != nil && (l.telling == 0 || p.anyWillDo(req, best.Entry)):
		p.report.NoteNear(req.Method, addressOf(req))
	case req.Method == http.MethodOptions && req.Header.Get("Access-Control-Request-Method") != "":
		return allowing(req) // Most HARs leave preflights out. The request itself is judged.
	default:
		p.report.NoteMissed(req.Method, addressOf(req), p.matters(req))
		return nil
	}
	best.used = true
	if best.Masked {
		p.report.Masked++
	}
	return withCallback(best, q)
}

// nearest goes by the least difference. Among equals each has its turn, and the last stays.
func nearest(q question, conditional bool, candidates []*candidate) (best *candidate, bestLike likeness) {
	var bestRank []int
	for _, c := range candidates {
		if c.Status == http.StatusNotModified && !conditional {
			continue
		}
		recorded := c.question
		if c.Status == http.StatusOK && q.fields["range"] != "" { // The whole answers for any part.
			recorded.fields = questionOf(c.Method, c.URL, http.Header{"Range": {q.fields["range"]}}, nil).fields
		}
		l := q.compare(recorded, len(candidates) > 1)
		rank := []int{l.telling, l.passing, rankOf(conditional != isConditional(c.RequestHeader)), rankOf(c.used)}
		if order := slices.Compare(rank, bestRank); best == nil || order < 0 || order == 0 && c.used && c.Status != 0 {
			best, bestLike, bestRank = c, l, rank
		}
	}
	return best, bestLike
}

func rankOf(worse bool) int {
	if worse {
		return 1
	}
	return 0
}

func isConditional(h http.Header) bool {
	return h.Get("If-None-Match")+h.Get("If-Modified-Since") != ""
}

func allowing(preflight *http.Request) *Entry {
	h := preflight.Header
	return &Entry{Status: http.StatusNoContent, Header: http.Header{
		"Access-Control-Allow-Origin": {h.Get("Origin")}, "Access-Control-Allow-Credentials": {"true"},
		"Access-Control-Allow-Methods": {h.Get("Access-Control-Request-Method")}, "Access-Control-Allow-Headers": {h.Get("Access-Control-Request-Headers")},
	}}
}

// withCallback gives a JSONP answer the name that this visit has made up for its function.
func withCallback(c *candidate, q question) *Entry {
	for _, name := range []string{"query.callback", "query.jsonp", "query.cb"} {
		was, is := c.fields[name], q.fields[name]
		if was == is || was == "" || number.MatchString(was) {
			continue
		}
		if text, err := c.Content(); err == nil && strings.Contains(string(text), was+"(") {
			e, _ := c.WithContent([]byte(strings.ReplaceAll(string(text), was, is))) // Content has read it
			return e
		}
	}
	return c.Entry
}

func (p *Player) respond(req *http.Request, e *Entry) *http.Response {
	h := e.Header.Clone()
	if h == nil {
		h = http.Header{}
	}
	p.bringUpToDate(h)
	resp := &http.Response{StatusCode: e.Status, Header: h, Request: req, ContentLength: -1, Body: http.NoBody, Close: strings.EqualFold(h.Get("Connection"), "close")}
	if length, err := strconv.ParseInt(h.Get("Content-Length"), 10, 64); err == nil {
		resp.ContentLength = length
	}
	same := func(asked, has string) bool { return h.Get(has) != "" && req.Header.Get(asked) == h.Get(has) }
	unchanged := same("If-None-Match", "Etag") || same("If-Modified-Since", "Last-Modified")
	switch {
	case e.Status == http.StatusSwitchingProtocols:
		resp.Proto, resp.ProtoMajor, resp.ProtoMinor, resp.ContentLength, resp.Body = "HTTP/1.1", 1, 1, 0, acceptSocket(req, e, h)
	case e.Status == http.StatusOK && unchanged && !isConditional(e.RequestHeader):
		resp.StatusCode, resp.ContentLength = http.StatusNotModified, 0
		h.Del("Content-Length")
	case req.Method != http.MethodHead:
		resp.Body = io.NopCloser(&pacedBody{entry: e, pauses: e.Pauses, answered: time.Now(), sleep: func(d time.Duration) bool { return wait.Sleep(req.Context(), d) }})
	}
	return resp
}

var cookieExpiry = regexp.MustCompile(`(?i)(;\s*expires=)([^;]+)`)

// bringUpToDate moves an answer's dates on by the recording's age, as the browser's cache and cookies go by the real time.
func (p *Player) bringUpToDate(h http.Header) {
	later := func(date string) string {
		if t, err := http.ParseTime(strings.ReplaceAll(date, "-", " ")); err == nil && t.Year() > 1971 && t.Year() < 9000 {
			return t.Add(p.age).UTC().Format(http.TimeFormat)
		}
		return date
	}
	for _, name := range []string{"Date", "Expires"} {
		for i, date := range h[name] {
			h[name][i] = later(date)
		}
	}
	for i, cookie := range h["Set-Cookie"] {
		if parts := cookieExpiry.FindStringSubmatch(cookie); parts != nil {
			h["Set-Cookie"][i] = strings.Replace(cookie, parts[0], parts[1]+later(parts[2]), 1)
		}
	}
}

// pacedBody gives a body with its server's pauses. One that had not ended stays open.
type pacedBody struct {
	entry    *Entry
	pauses   []Pause // those to come
	answered time.Time
	offset   int
	sleep    func(time.Duration) bool
}

func (b *pacedBody) Read(p []byte) (int, error) {
	for ; len(b.pauses) > 0 && b.pauses[0].Offset <= b.offset; b.pauses = b.pauses[1:] {
		if !b.sleep(time.Until(b.answered.Add(farm.Millis(b.pauses[0].UntilMS)))) {
			return 0, context.Canceled
		}
	}
	rest := b.entry.Body[b.offset:]
	if len(b.pauses) > 0 {
		rest = rest[:min(len(rest), b.pauses[0].Offset-b.offset)]
	}
	if len(rest) > 0 {
		n := copy(p, rest)
		b.offset += n
		return n, nil
	}
	for b.entry.Open {
		if !b.sleep(time.Hour) {
			return 0, context.Canceled
		}
	}
	return 0, io.EOF
}

// Report tells how the requests so far have matched.
func (p *Player) Report() *farm.ReplayReport {
	p.mu.Lock()
	defer p.mu.Unlock()
	return (*farm.ReplayReport)(nil).Plus(&p.report)
}

// MaskProblems tells of a page that has more uncaught errors than when it was recorded, after it got an answer
// in which a secret was masked. Such a page may have stopped half way, which makes it look fast.
func (r *Recording) MaskProblems(report *farm.ReplayReport, uncaught int) []farm.Problem {
	if report.Masked == 0 || uncaught <= r.Uncaught {
		return nil
	}
	return []farm.Problem{{
		Code: farm.ProblemBrokenPage, URL: r.Page, Message: "the page has a new uncaught error, and an export has masked a secret in what it was answered",
		Hint: "Replay the recording by its id, or export it with --secrets.",
	}}
}
