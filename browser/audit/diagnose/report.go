package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"

	"slowlane/browser/audit/grade"
	"slowlane/browser/audit/trace"
	"slowlane/farm"
)

const (
	filmstripFrames = 10
	kilobyte        = 1024
)

// Run returns the finished result of the load.
func (l *Load) Run(metadata farm.AuditMetadata) *farm.AuditRun {
	run := &farm.AuditRun{Waterfall: l.waterfall(), Filmstrip: l.filmstrip(), Changes: l.changes()}
	run.Metadata = metadata
	r := &run.Report
	r.Metrics = l.metrics()
	r.PageStats.MainThreadMS = l.MainThreadTime
	r.Diagnostics = farm.AuditDiagnostics{ScriptTimeMS: l.ScriptTime, LongTasks: l.longTasks(), LayoutShifts: l.layoutShifts(), Profile: l.Profile}
	if !l.Hung {
		r.Diagnostics.MaxPotentialFIDMS = new(l.LongestTaskAfterPaint)
	}
	for _, c := range checks {
		switch o, applies := c.find(l); {
		case !applies:
			r.AuditCounts.NotApplicable++
		case len(o.Resources) == 0:
			r.AuditCounts.Passed++
		default:
			r.AuditCounts.Failed++
			o.ID = c.id
			r.Opportunities = append(r.Opportunities, o)
		}
	}
	grade.Finish(run)
	for _, m := range r.Metrics {
		if m.Score != nil && *m.Score >= grade.Passing {
			r.AuditCounts.Passed++
		} else if m.Score != nil {
			r.AuditCounts.Failed++
		}
	}
	for _, found := range []bool{
		r.Metric(farm.MetricLCP).Phases != nil, len(r.PageStats.ThirdParties) > 0,
		len(r.Diagnostics.LongTasks) > 0, len(r.Diagnostics.LayoutShifts) > 0,
	} {
		if found {
			r.AuditCounts.Informative++
		} else {
			r.AuditCounts.NotApplicable++
		}
	}
	return run
}

func (l *Load) metrics() []farm.AuditMetric {
	measured := func(id string, value float64) farm.AuditMetric { return farm.AuditMetric{ID: id, Value: &value} }
	lcp, si, cls := l.largestPaint(), farm.AuditMetric{ID: farm.MetricSI}, measured(farm.MetricCLS, l.LayoutShift())
	if index, err := l.SpeedIndex(); err != nil {
		si.Reason = err.Error()
	} else {
		si.Value = &index
	}
	for _, m := range []*farm.AuditMetric{&lcp, &si, &cls} {
		if m.Value != nil && l.Unfinished != "" {
			m.Reason = "a lower bound: " + l.Unfinished
		}
	}
	ttfb := farm.AuditMetric{ID: farm.MetricTTFB, Reason: "the document did not come over the network"}
	if doc := l.Document(); doc != nil && doc.Response > 0 {
		ttfb = measured(farm.MetricTTFB, doc.Response)
	}
	tti, tbt := farm.AuditMetric{ID: farm.MetricTTI}, farm.AuditMetric{ID: farm.MetricTBT}
	if at, ok := l.interactive(); ok {
		tti, tbt = measured(farm.MetricTTI, at), measured(farm.MetricTBT, l.BlockingTime(at))
	} else {
		tti.Reason = cmp.Or(l.Unfinished, "the trace does not show the end of parsing")
		tbt.Reason = tti.Reason
		if blocked := l.BlockingTime(l.End); blocked >= 1 {
			tbt.Reason += fmt.Sprintf("; it blocked for at least %.0f ms", blocked)
		}
	}
	return []farm.AuditMetric{measured(farm.MetricFCP, l.FCP), lcp, si, cls, ttfb, tti, tbt}
}

func (l *Load) interactive() (float64, bool) {
	if l.Hung {
		return 0, false
	}
	var requests []trace.Period
	for _, r := range l.filter(func(r *Request) bool { return r.Method == http.MethodGet && r.Error == "" && r.Status < 400 }) {
		// Open requests count only if the run was cut short. Otherwise they are streams that never end.
		if r.Finished || l.Unfinished != "" {
			requests = append(requests, trace.Period{Start: r.Issued, End: r.End})
		}
	}
	end := l.End
	if l.Unfinished == "" {
		end = math.MaxFloat32
	}
	return l.Interactive(requests, end)
}

func (l *Load) largestPaint() farm.AuditMetric {
	m, paint := farm.AuditMetric{ID: farm.MetricLCP}, l.LCP
	if paint == nil {
		m.Reason = "the page painted no text or image that counts for LCP"
		return m
	}
	element := l.Elements[paint.Node]
	m.Value, m.ElementSelector, m.ElementContent = &paint.Time, element.Selector, element.Text
	switch {
	case paint.NodeName == "VIDEO":
		m.ElementType = "video"
	case paint.Image:
		m.ElementType = "image"
	case element.Heading:
		m.ElementType = "heading"
	default:
		m.ElementType = "text"
	}
	first, last := l.largestImage()
	if paint.Image {
		m.ElementURL = cmp.Or(paint.URL, element.Source)
	}
	if doc := l.Document(); doc != nil && doc.Response > 0 {
		ttfb := min(doc.Response, paint.Time)
		start, end := ttfb, ttfb
		if first != nil {
			start = min(max(first.Start, ttfb), paint.Time)
			end = min(max(last.End, start), paint.Time)
		}
		m.Phases = &farm.LCPPhases{TTFB: ttfb, LoadDelay: start - ttfb, LoadDuration: end - start, RenderDelay: paint.Time - end}
	}
	return m
}

// largestImage returns the first and last hop of the LCP image's request, or nils.
func (l *Load) largestImage() (first, last *Request) {
	if l.LCP == nil || !l.LCP.Image {
		return nil, nil
	}
	if first, last = l.fetch(l.LCP.URL); first == nil {
		return l.fetch(l.Elements[l.LCP.Node].Source)
	}
	return first, last
}

func (l *Load) longTasks() (byScript []farm.ScriptTasks) {
	index := map[string]int{}
	for _, t := range l.LongTasks {
		i, ok := index[t.URL]
		if !ok {
			i, index[t.URL] = len(byScript), len(byScript)
			byScript = append(byScript, farm.ScriptTasks{URL: t.URL})
		}
		s := &byScript[i]
		s.Count++
		s.TotalMS += t.End - t.Start
		s.LongestMS = max(s.LongestMS, t.End-t.Start)
		s.BlockingMS += t.Blocking()
	}
	return byScript
}

// WorstShifts returns the few shifts that the report explains.
func (l *Load) WorstShifts() []trace.Shift {
	shifts := slices.DeleteFunc(slices.Clone(l.Shifts), func(s trace.Shift) bool { return s.Score < 0.0005 })
	slices.SortStableFunc(shifts, func(a, b trace.Shift) int { return cmp.Compare(b.Score, a.Score) })
	return shifts[:min(len(shifts), 20)]
}

// layoutShifts explains the worst shifts. Those of one element with one cause are added up.
func (l *Load) layoutShifts() (explained []farm.LayoutShift) {
	index := map[farm.LayoutShift]int{}
	for _, s := range l.WorstShifts() {
		e := farm.LayoutShift{Selector: l.Elements[s.Moved].Selector}
		fonts := l.filter(func(r *Request) bool {
			return r.Type == "Font" && r.succeeded() && r.End <= s.Time && r.End > s.Since-300
		})
		switch {
		case s.UnsizedURL != "":
			e.Cause, e.CauseSelector, e.CauseURL = "unsized_media", l.Elements[s.Unsized].Selector, s.UnsizedURL
		case s.NewFrame:
			e.Cause, e.CauseURL = "injected_iframe", s.Script
		case len(fonts) > 0:
			e.Cause, e.CauseURL = "web_font", fonts[len(fonts)-1].URL
		case s.Script != "":
			e.Cause, e.CauseURL = "injected_content", s.Script
		}
		i, ok := index[e]
		if !ok {
			i, index[e] = len(explained), len(explained)
			explained = append(explained, e)
		}
		explained[i].Score += s.Score
	}
	return explained
}

func (l *Load) waterfall() (rows []farm.AuditRequest) {
	for _, r := range l.Network {
		row := farm.AuditRequest{
			URL: r.URL, Type: grade.ResourceType(r.Type), Status: r.Status, Protocol: r.Protocol,
			StartMS: r.Start, ResponseMS: r.Response, EndMS: r.End, SizeKB: r.Transferred / kilobyte,
			RenderBlocking: l.blocks(&r), FromCache: r.FromCache, Error: r.Error,
		}
		if !r.Finished {
			row.Error = "unfinished"
		}
		rows = append(rows, row)
	}
	return rows
}

func (l *Load) filmstrip() (strip []farm.FilmstripFrame) {
	until := l.FCP
	if n := len(l.Frames); n > 0 {
		until = max(until, l.Frames[n-1].Time)
	}
	for _, f := range l.Filmstrip(filmstripFrames, until) {
		strip = append(strip, farm.FilmstripFrame{TimeMS: math.Round(f.Time), JPEG: f.JPEG})
	}
	return strip
}
