package speculate

import (
	"bytes"
	"regexp"
	"slices"
	"time"

	"slowlane/browser/observe"
	"slowlane/farm"
)

// timerSlack is how much later than its time a timer may fire on a busy page.
const timerSlack = 10 * time.Second

// history is what one document has written.
type history struct {
	document observe.Request
	writes   []observe.Request
	actions  []farm.Action
}

// historyOf picks a document's writes from those of all tabs.
func historyOf(document observe.Request, requests []observe.Request, actions []farm.Action) history {
	h := history{document: document, actions: actions}
	for _, q := range requests {
		if q.ID == document.ID {
			h.document = q // which may have loaded since
		} else if q.LoaderID == document.LoaderID && q.Method != "" && !reads(q) {
			h.writes = append(h.writes, q)
		}
	}
	return h
}

// age is how long after the document's request q was made.
func (h history) age(q observe.Request) time.Duration { return q.StartedAt.Sub(h.document.StartedAt) }

// sinceLoad is how long after the load event q was made. A timer was set for between this and the age.
func (h history) sinceLoad(q observe.Request) time.Duration {
	return h.age(q) - farm.Seconds(h.document.LoadedMS/1000)
}

// prompted reports whether a step or a person may have caused q.
func (h history) prompted(q observe.Request) bool {
	return q.Gesture || followsStep(q, followsWithin, h.document, h.actions)
}

// repeats reports whether q is one of a series, as a heartbeat is.
func (h history) repeats(q observe.Request) bool {
	isLate := func(w observe.Request) bool { return h.sinceLoad(w) > followsWithin }
	return slices.ContainsFunc(h.writes, func(w observe.Request) bool {
		return w.ID != q.ID && isLate(w) == isLate(q) && !h.prompted(w) && alike(w, q)
	})
}

// isEcho reports whether q, a write of fresh, is the timer that made the parent's write first.
// It errs towards no, since a write that is taken for an echo is never sent.
func isEcho(parent history, first observe.Request, fresh history, q observe.Request) bool {
	onTime := fresh.age(q) >= parent.sinceLoad(first)-followsWithin && fresh.sinceLoad(q) <= parent.age(first)+timerSlack
	arrived := first.Status < 400 && (first.Status != 0 || first.Failure == "")
	if !onTime || !arrived || !alike(first, q) || parent.repeats(first) {
		return false
	}
	if !fresh.prompted(q) {
		return true
	}
	// If a step made the very same write, the timer's goes out in its place.
	timerHasFired := slices.ContainsFunc(fresh.writes, func(w observe.Request) bool { return w.ID < q.ID && alike(w, q) && !fresh.prompted(w) })
	isSame := first.URL == q.URL && bytes.Equal(first.PostData, q.PostData) && (len(q.PostData) > 0 || !q.HasPostData)
	return isSame && !parent.prompted(first) && !timerHasFired
}

// word is a run of the characters that times and random ids are made of.
var word = regexp.MustCompile(`[\w:.-]{8,}`)

// alike reports whether two requests differ only in times and random ids.
func alike(a, b observe.Request) bool {
	steady := func(q observe.Request) []byte {
		address, query, _ := bytes.Cut([]byte(q.URL), []byte("?"))
		return append(address, word.ReplaceAllFunc(slices.Concat([]byte("?"), query, []byte(" "), q.PostData), func(w []byte) []byte {
			if bytes.ContainsAny(w, "0123456789") || bytes.Contains(w, []byte("FormBoundary")) {
				return nil
			}
			return w
		})...)
	}
	return a.Method == b.Method && writeName(a.Method, a.URL) == writeName(b.Method, b.URL) && bytes.Equal(steady(a), steady(b))
}
