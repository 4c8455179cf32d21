package watch

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"slowlane/farm"
	"slowlane/farm/monitor"
	"slowlane/farm/paging"
	"slowlane/farm/sweep/results"
)

// The sizes of a page of history.
const defaultPoints, maxPoints, maxCells = 400, 1000, 20_000

// History reads a monitor's newest points, and the changes that were found at them.
func (w *Watcher) History(ctx context.Context, id string, q monitor.HistoryQuery) (h monitor.History, err error) {
	span, metrics, err := checkQuery(q)
	if err != nil {
		return h, err
	}
	r, err := w.current(ctx, id)
	if err != nil {
		return h, err
	}
	limit := min(cmp.Or(q.Limit, defaultPoints), maxCells/max(r.Cells, 1))
	if h.Points, err = w.Store.Points(ctx, id, span, limit+1); err != nil {
		return h, err
	}
	if len(h.Points) > limit {
		h.Points = h.Points[1:]
		span.From, h.Cursor = h.Points[0].At, strconv.FormatInt(h.Points[0].At.UnixMilli(), 10)
	}
	if h.Changes, err = w.Store.Changes(ctx, id, span); err != nil {
		return h, err
	}
	h.Changes = slices.DeleteFunc(h.Changes, func(c monitor.Change) bool { return c.URL != "" && !strings.Contains(c.URL, q.URL) })
	h.Metrics = narrow(h.Points, q.URL, metrics)
	return h, nil
}

func checkQuery(q monitor.HistoryQuery) (span Span, metrics []string, err error) {
	if q.Limit < 0 || q.Limit > maxPoints {
		return span, nil, farm.Invalid("limit must be from 1 to %d, not %d", maxPoints, q.Limit).WithHint("Follow cursor for more.")
	}
	if q.Days < 0 || q.Days > 10_000 {
		return span, nil, farm.Invalid("days must be from 1 to 10000, not %d", q.Days).WithHint("Leave it out for the whole history.")
	} else if q.Days > 0 {
		span.From = time.Now().AddDate(0, 0, -q.Days)
	}
	if q.Cursor != "" {
		before, err := strconv.ParseInt(q.Cursor, 10, 64)
		if err != nil {
			return span, nil, paging.ErrCursor(q.Cursor)
		}
		span.Before = time.UnixMilli(before)
	}
	for _, name := range q.Metrics {
		id, known := results.ParseMetric(name)
		if !known {
			return span, nil, farm.Invalid("metrics: %.80q is not a metric", name).WithHint("%s", farm.Suggest(name, results.MetricIDs()))
		}
		metrics = append(metrics, id)
	}
	return span, metrics, nil
}

// narrow leaves in points only the cells and metrics that were asked for, and lists the metrics that those cells had.
func narrow(points []monitor.Point, url string, metrics []string) []string {
	had := map[string]bool{}
	isOther := func(id string, _ float64) bool {
		had[id] = true
		return len(metrics) > 0 && !slices.ContainsFunc(metrics, func(asked string) bool { return strings.EqualFold(asked, id) })
	}
	for i := range points {
		points[i].Cells = append([]monitor.Reading{}, slices.DeleteFunc(points[i].Cells, func(c monitor.Reading) bool { return !strings.Contains(c.URL, url) })...)
		for _, c := range points[i].Cells {
			maps.DeleteFunc(c.Medians, isOther)
			maps.DeleteFunc(c.Spreads, isOther)
			maps.DeleteFunc(c.Again, isOther)
		}
	}
	all := slices.AppendSeq([]string{}, maps.Keys(had))
	slices.SortFunc(all, func(a, b string) int {
		return cmp.Or(slices.Index(results.MetricIDs(), a)-slices.Index(results.MetricIDs(), b), cmp.Compare(a, b))
	})
	return all
}

// EachPoint visits all the points that a query chooses, newest first, whatever its limit.
func (w *Watcher) EachPoint(ctx context.Context, id string, q monitor.HistoryQuery, visit func(monitor.Point) error) error {
	for more := true; more; more = q.Cursor != "" {
		h, err := w.History(ctx, id, q)
		for _, p := range slices.Backward(h.Points) {
			err = cmp.Or(err, visit(p))
		}
		if err != nil {
			return err
		}
		q.Cursor = h.Cursor
	}
	return nil
}

// Latest visits every monitor, with its newest point while wantsPoints is true. It visits none in a process that does not
// look after monitors, so that a scrape of many workers costs nothing more.
func (w *Watcher) Latest(ctx context.Context, wantsPoints func() bool, visit func(monitor.Monitor, []monitor.Reading)) error {
	if !w.serving.Load() {
		return nil
	}
	return w.each(ctx, "", func(r *Record) (err error) {
		points := []monitor.Point{{}}
		if r.Last != nil && !r.Paused && r.Stopped == nil && wantsPoints() {
			newest, readErr := w.Store.Points(ctx, r.ID, Span{}, 1)
			points, err = append(points, newest...), readErr
		}
		visit(view(r), points[len(points)-1].Cells)
		return err
	})
}
