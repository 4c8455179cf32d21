package trace

import (
	"cmp"
	"slices"
)

const (
	// longTask is the length from which a task counts as blocking.
	longTask = 50
	// QuietWindow is how long a page must be free of long tasks and network load to be interactive.
	QuietWindow = 5000
	// QuietRequests is how many requests may be open in that window.
	QuietRequests = 2
)

// Period is a stretch of time.
type Period struct{ Start, End float64 }

// Interactive returns the time to interactive: the end of the last long task before the first quiet
// window after FCP, but no earlier than FCP or DOMContentLoaded. requests are the successful GET
// requests, and end is the moment up to which the page is known. It is false if there was no such window.
func (p *Page) Interactive(requests []Period, end float64) (float64, bool) {
	if p.FCP == 0 || p.DOMContentLoaded == 0 {
		return 0, false
	}
	network := QuietPeriods(requests, end)
	var idleSince float64
	for _, next := range append(slices.Clip(p.LongTasks), Task{Start: end}) {
		if next.Start-max(idleSince, p.FCP) >= QuietWindow && slices.ContainsFunc(network, func(quiet Period) bool {
			return min(quiet.End, next.Start)-max(quiet.Start, idleSince, p.FCP) >= QuietWindow
		}) {
			return max(idleSince, p.FCP, p.DOMContentLoaded), true
		}
		idleSince = max(idleSince, next.End)
	}
	return 0, false
}

// QuietPeriods lists the stretches up to end in which at most QuietRequests requests were open.
func QuietPeriods(requests []Period, end float64) (quiet []Period) {
	type edge struct {
		time float64
		step int
	}
	var edges []edge
	for _, r := range requests {
		if r.End > r.Start {
			edges = append(edges, edge{r.Start, 1}, edge{r.End, -1})
		}
	}
	slices.SortStableFunc(edges, func(a, b edge) int { return cmp.Or(cmp.Compare(a.time, b.time), a.step-b.step) })
	var open int
	var since float64
	for _, e := range edges {
		if e.time > end {
			break
		}
		open += e.step
		if open == QuietRequests+1 && e.step > 0 {
			quiet = append(quiet, Period{since, e.time})
		} else if open == QuietRequests && e.step < 0 {
			since = e.time
		}
	}
	if open <= QuietRequests {
		quiet = append(quiet, Period{since, end})
	}
	return quiet
}

// BlockingTime sums, over the parts of tasks that lie between FCP and until, each one's time beyond 50 ms.
func (p *Page) BlockingTime(until float64) (total float64) {
	for _, t := range p.LongTasks {
		total += max(0, min(t.End, until)-max(t.Start, p.FCP)-longTask)
	}
	return total
}

// Blocking is the task's time beyond 50 ms.
func (t Task) Blocking() float64 { return max(0, t.End-t.Start-longTask) }

// LayoutShift returns the page's CLS.
func (p *Page) LayoutShift() float64 { return CLS(p.Shifts) }

// CLS is the score of the worst window of shifts, which ends after a gap of 1 s or when it is 5 s long.
func CLS(shifts []Shift) (worst float64) {
	var opened, last, sum float64
	for i, s := range shifts {
		if i == 0 || s.Time-last > 1000 || s.Time-opened > 5000 {
			opened, sum = s.Time, 0
		}
		last, sum = s.Time, sum+s.Score
		worst = max(worst, sum)
	}
	return worst
}
