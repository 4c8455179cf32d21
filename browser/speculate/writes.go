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

// maxLateWrite is how long after its load event a page's writes are taken for part of loading it.
const maxLateWrite = 3 * time.Second

// earlierWrites is what a forked page has written since it began to load.
type earlierWrites struct {
	// loading are those that another load may make again. Some may have been a step's.
	loading []earlierWrite
	// reacts is set if the page wrote after a step or late, as one does that saves what is typed.
	reacts bool
}

type earlierWrite struct {
	method, url string
	// delay is the longest, up to maxLateWrite, that a timer can have put it off.
	delay time.Duration
}

func sortWrites(document observe.Request, writes []observe.Request, actions []farm.Action) (e earlierWrites) {
	began := document.StartedAt
	loaded := began.Add(farm.Seconds(document.LoadedMS / 1000))
	if document.Navigation && document.LoadedMS == 0 { // It is loading still.
		loaded = time.Now()
	}
	firstStep := slices.IndexFunc(actions, func(a farm.Action) bool { return a.Action != "wait" && a.Time.After(began) })
	for _, q := range writes {
		if q.LoaderID != document.LoaderID {
			continue
		}
		late := q.StartedAt.After(loaded.Add(maxLateWrite))
		if !late {
			e.loading = append(e.loading, earlierWrite{q.Method, q.URL, min(q.StartedAt.Sub(began), maxLateWrite)})
		}
		e.reacts = e.reacts || late || firstStep >= 0 && q.StartedAt.After(actions[firstStep].Time)
	}
	return e
}

// expect tells when each write of loading has come to g again, and how long after a load that may take.
// Those for analytics are not expected, as the gate keeps out the scripts that make them.
func (e earlierWrites) expect(g *gate.Gate) (allCame func() bool, within time.Duration) {
	// A query may well hold the time, or a random number.
	name := func(method, url string) string {
		address, _, _ := strings.Cut(url, "?")
		return method + " " + address
	}
	var total atomic.Int64
	due := map[string]int{}
	for _, w := range e.loading {
		if !g.IsAnalytics(w.url) {
			due[name(w.method, w.url)]++
			total.Add(1)
			within = max(within, w.delay)
		}
	}
	g.Listen(func(q farm.GatedRequest) {
		if key := name(q.Method, q.URL); due[key] > 0 {
			due[key]--
			total.Add(-1)
		}
	})
	return func() bool { return total.Load() == 0 }, within
}
