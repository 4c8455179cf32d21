package speculate

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"slowlane/browser/observe"
	"slowlane/browser/speculate/gate"
	"slowlane/farm"
)

const (
	// followsWithin is how long after a load event or a step a write is taken to belong to it.
	followsWithin = 3 * time.Second
	// maxTimer is the longest that a commit waits for a write which the page made once, by itself.
	maxTimer = 15 * time.Second
)

// earlierWrites is what a forked page has written since it began to load.
type earlierWrites struct {
	// loading are those that another load may make again. Some may have been a step's.
	loading []earlierWrite
	// reacts is set if the page wrote after a step or late, as one does that saves what is typed.
	reacts bool
}

type earlierWrite struct {
	method, url string
	// delay is the longest that a timer is taken to have put it off.
	delay time.Duration
}

// writeName leaves out the query, which may well hold the time or a random number.
func writeName(method, url string) string {
	address, _, _ := strings.Cut(url, "?")
	return method + " " + address
}

// followsStep reports whether q was made during a step on its document, or within some time of one's start.
func followsStep(q observe.Request, within time.Duration, document observe.Request, actions []farm.Action) bool {
	return slices.ContainsFunc(actions, func(a farm.Action) bool {
		return a.Action != farm.ActionWait && a.TabID == document.TabID && a.Time.After(document.StartedAt) &&
			q.StartedAt.After(a.Time) && q.StartedAt.Sub(a.Time) <= max(within, a.Took)
	})
}

func sortWrites(document observe.Request, writes []observe.Request, actions []farm.Action) (e earlierWrites) {
	began := document.StartedAt
	loaded := began.Add(farm.Seconds(document.LoadedMS / 1000))
	if document.Navigation && document.LoadedMS == 0 { // It is loading still.
		loaded = time.Now()
	}
	afterStep := func(q observe.Request, within time.Duration) bool {
		return followsStep(q, within, document, actions)
	}
	isLate := func(q observe.Request) bool { return q.StartedAt.After(loaded.Add(followsWithin)) }
	writes = slices.DeleteFunc(slices.Clone(writes), func(q observe.Request) bool { return q.LoaderID != document.LoaderID })
	times := map[string]int{} // of late writes that no step explains
	for _, q := range writes {
		if isLate(q) && !afterStep(q, followsWithin) {
			times[writeName(q.Method, q.URL)]++
		}
	}
	for _, q := range writes {
		late, delay := isLate(q), q.StartedAt.Sub(began)
		if !late {
			e.loading = append(e.loading, earlierWrite{q.Method, q.URL, min(delay, followsWithin)})
		} else if times[writeName(q.Method, q.URL)] == 1 && !afterStep(q, followsWithin) { // What repeats is a heartbeat, and goes on.
			e.loading = append(e.loading, earlierWrite{q.Method, q.URL, delay})
		}
		e.reacts = e.reacts || late || afterStep(q, delay)
	}
	return e
}

// awaited are the writes of loading that a commit waits for. Later ones are left to its echoGuard.
// Those for analytics never come, as the gate keeps out the scripts that make them.
func (e earlierWrites) awaited(isAnalytics func(url string) bool) []earlierWrite {
	return slices.DeleteFunc(slices.Clone(e.loading), func(w earlierWrite) bool { return w.delay > maxTimer || isAnalytics(w.url) })
}

// expect tells when each awaited write has come to g again, and how long after a load that may take.
func (e earlierWrites) expect(s *gate.Scope, g *gate.Gate) (allCame func() bool, within time.Duration) {
	var total atomic.Int64
	due := map[string]int{}
	for _, w := range e.awaited(s.IsAnalytics) {
		due[writeName(w.method, w.url)]++
		total.Add(1)
		within = max(within, w.delay)
	}
	g.Listen(func(q farm.GatedRequest) {
		if key := writeName(q.Method, q.URL); due[key] > 0 {
			due[key]--
			total.Add(-1)
		}
	})
	return func() bool { return total.Load() == 0 }, within
}
