package audit

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/network"

	"slowlane/browser/audit/trace"
	"slowlane/browser/audit/verdict"
	"slowlane/browser/chrome"
	"slowlane/browser/observe"
	"slowlane/farm"
	"slowlane/internal/weburl"
)

// trifle is how many bytes an answer, or a stream in one quiet window, may bring and still be only a sign of life.
const trifle = 1024

// trafficWatch tells the requests that a load must wait for from those that go on for ever: polls,
// streams, and those that the caller named.
type trafficWatch struct {
	frame           string // the main frame
	site            string
	window, timeout time.Duration
	ignored         farm.RequestPatterns
	// outOfTime says that no more evidence will come.
	outOfTime bool

	changes  []time.Time      // when the page changed
	seen     time.Time        // up to when changes is known
	progress map[int]progress // of open requests
	series   map[int]string   // of scripts' requests
}

type progress struct {
	bytes int64
	at    time.Time
}

func newTrafficWatch(o Options, frame string, window time.Duration) *trafficWatch {
	return &trafficWatch{
		frame: frame, site: weburl.Domain(o.URL), window: window, timeout: o.Timeout, ignored: farm.ParseRequestPatterns(o.Expect.IgnoreRequests),
		progress: map[int]progress{}, series: map[int]string{},
	}
}

// noteChanges takes the page's latest changes, in milliseconds before now.
func (w *trafficWatch) noteChanges(ago []float64, now time.Time) {
	for _, ms := range ago {
		// A change is reported again and again, each time a little later or sooner.
		at := now.Add(-farm.Millis(ms))
		if !w.changedIn(at.Add(-pollEvery), at.Add(pollEvery)) {
			w.changes = append(w.changes, at)
		}
	}
	w.seen = now
}

func (w *trafficWatch) changedIn(from, to time.Time) bool {
	return slices.ContainsFunc(w.changes, func(at time.Time) bool { return !at.Before(from) && !at.After(to) })
}

// traffic sums up the requests of a load.
type traffic struct {
	open []string // the URLs of the open requests that count
	// awaited are those of them that the page depends on, and recent is the last of that kind that ended.
	awaited []string
	recent  string
	// dead lists other sites' requests that are given up on.
	dead []string
	// holdsLoad says that a request that does not count keeps the load event from firing.
	holdsLoad bool
	// lively says that there is what may be a poll or a stream.
	lively bool
	// openEnded says that a socket, a stream, a poll or a Refresh header may wake the page.
	openEnded bool
	// undecidedUntil is when the requests that a script keeps repeating will have shown that they are polls.
	undecidedUntil time.Time
	// When any request last ended, an urgent one did, and too many were last open.
	lastEnd, lastUrgent, lastCrowded time.Time
}

func (t traffic) busy() bool { return len(t.awaited) > 0 || len(t.open) > trace.QuietRequests }

// loaded is when the load event fired, or would have but for requests that do not count.
func (t traffic) loaded(life milestones) time.Time {
	if life.loaded.IsZero() && t.holdsLoad && len(t.open) == 0 {
		return life.parsed
	}
	return life.loaded
}

// blame names the requests that held a load open, as the end of a sentence.
func (t traffic) blame() string {
	const advice = " (expect.ignore_requests can name those that do not matter)"
	switch {
	case len(t.awaited) > 0:
		return "; still open: " + verdict.Some(t.awaited) + advice
	case len(t.open) > 0:
		return "; still open: " + verdict.Some(t.open) + advice
	case t.recent != "" && time.Since(t.lastUrgent) < urgentQuiet:
		return "; it kept making requests, the last to " + t.recent + advice
	}
	return ""
}

func (w *trafficWatch) sum(requests []observe.Request, now time.Time) (t traffic) {
	polls, undecidedUntil := w.polls(requests, now)
	t.undecidedUntil = undecidedUntil
	var periods []trace.Period // in Unix milliseconds
	for i := range requests {
		q := &requests[i]
		if !overNetwork(q) {
			continue
		}
		isPoll, repeated := polls[w.series[q.ID]]
		t.lively = t.lively || repeated || byScript(q) && q.Status != 0 && !q.Done()
		t.openEnded = t.openEnded || q.Type == network.ResourceTypeWebSocket || q.Type == network.ResourceTypeDocument && q.ResponseHeaders.Get("Refresh") != ""
		if dead := w.dead(q, now); dead || isPoll || !q.Navigation && w.ignored.Match(q.Method, q.URL) {
			if dead {
				t.dead = append(t.dead, verdict.Bare(q.URL))
			}
			t.openEnded = t.openEnded || !q.Done()
			t.holdsLoad = t.holdsLoad || !q.Done() && !byScript(q)
			continue
		}
		ended := now
		if q.Done() {
			ended = endOf(q)
		} else {
			t.open = append(t.open, verdict.Bare(q.URL))
		}
		switch {
		case !w.matters(q):
		case !q.Done() && !w.trickles(q, now):
			t.awaited = append(t.awaited, verdict.Bare(q.URL))
		case q.Done() && ended.After(t.lastUrgent):
			t.lastUrgent, t.recent = ended, verdict.Bare(q.URL)
		}
		if ended.After(t.lastEnd) {
			t.lastEnd = ended
		}
		periods = append(periods, trace.Period{Start: float64(q.StartedAt.UnixMilli()), End: float64(ended.UnixMilli())})
	}
	t.lastCrowded = now
	if quiet := trace.QuietPeriods(periods, float64(now.UnixMilli()+1)); len(quiet) > 0 {
		t.lastCrowded = time.UnixMilli(int64(quiet[len(quiet)-1].Start))
	}
	return t
}

func endOf(q *observe.Request) time.Time { return q.StartedAt.Add(farm.Seconds(q.End - q.Start)) }

func byScript(q *observe.Request) bool {
	return q.Type == network.ResourceTypeFetch || q.Type == network.ResourceTypeXHR
}

// matters reports whether the main frame may change when a request ends. Beacons, media and event
// streams may stay open for ever.
func (w *trafficWatch) matters(q *observe.Request) bool {
	if w.window == primingWindow && q.Source == chrome.TypeServiceWorker {
		return true // it may be filling a cache
	}
	forPage := string(q.FrameID) == w.frame || q.Source == chrome.TypeWorker || q.Source == chrome.TypeSharedWorker
	return forPage && slices.Contains([]network.ResourceType{
		network.ResourceTypeDocument, network.ResourceTypeStylesheet, network.ResourceTypeScript, network.ResourceTypeImage,
		network.ResourceTypeFont, network.ResourceTypeXHR, network.ResourceTypeFetch,
	}, q.Type)
}

// trickles reports a script's request whose answer has begun, but has long brought next to nothing: an
// idle stream, or a body that the script never reads.
func (w *trafficWatch) trickles(q *observe.Request, now time.Time) bool {
	if q.Status == 0 || !byScript(q) {
		return false
	}
	p, known := w.progress[q.ID]
	if !known || q.BodyBytes-p.bytes >= trifle || q.BodyBytes > p.bytes && w.changedIn(p.at, now) {
		w.progress[q.ID] = progress{q.BodyBytes, now}
		return false
	}
	return now.Sub(p.at) >= w.window
}

// dead reports a request to another site that had no answer for most of the time that there was.
func (w *trafficWatch) dead(q *observe.Request, now time.Time) bool {
	return w.outOfTime && !q.Done() && q.Status == 0 && weburl.Domain(q.URL) != w.site && now.Sub(q.StartedAt) > w.timeout/2
}

// polls finds the series of requests that a script has repeated, and says of each whether it is a poll:
// its answers have come back, for long, and changed nothing. A page that waits for a job also asks again
// and again, and must be waited for, so one such answer is enough only when time has run out.
func (w *trafficWatch) polls(requests []observe.Request, now time.Time) (polls map[string]bool, undecidedUntil time.Time) {
	series := map[string][]*observe.Request{}
	for i := range requests {
		if q := &requests[i]; byScript(q) {
			if w.series[q.ID] == "" {
				w.series[q.ID] = seriesOf(q)
			}
			series[w.series[q.ID]] = append(series[w.series[q.ID]], q)
		}
	}
	polls = map[string]bool{}
	for key, asked := range series {
		if len(asked) > 1 {
			idle, since := w.idleAnswers(asked)
			polls[key] = idle >= 2 && now.Sub(since) >= 2*w.window || idle >= 1 && w.outOfTime
			inTurn := idle >= 2 && asked[len(asked)-1].StartedAt.Sub(since) >= urgentQuiet // and not a burst
			if decided := since.Add(2 * w.window); inTurn && decided.After(undecidedUntil) {
				undecidedUntil = decided
			}
		}
	}
	return polls, undecidedUntil
}

// idleAnswers counts the latest answers of a series that brought no news, and says when the first of them was asked for.
func (w *trafficWatch) idleAnswers(asked []*observe.Request) (n int, since time.Time) {
	for i, q := range slices.Backward(asked) {
		if !q.Done() {
			continue
		}
		ended := endOf(q)
		news := q.BodyBytes >= trifle && (i == 0 || q.BodyBytes != asked[i-1].BodyBytes)
		if news || w.changedIn(ended.Add(-pollEvery), ended.Add(urgentQuiet)) {
			break
		}
		if ended.Add(urgentQuiet).Before(w.seen) { // else its consequences may yet come
			n, since = n+1, q.StartedAt
		}
	}
	return n, since
}

// seriesOf is what the requests of one poll have in common, whatever their counters and time stamps.
func seriesOf(q *observe.Request) string {
	address, _, _ := strings.Cut(q.URL, "?")
	values := queryOf(q)
	maps.DeleteFunc(values, func(_ string, v []string) bool { return v[0] == "" }) // a bare key is a cache-buster
	return farm.Gist(q.Method + " " + address + " " + strings.Join(slices.Sorted(maps.Keys(values)), "&") + " " + string(q.PostData))
}

func queryOf(q *observe.Request) url.Values {
	_, query, _ := strings.Cut(q.URL, "?")
	values, _ := url.ParseQuery(query)
	return values
}
