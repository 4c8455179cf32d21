package lighthouse

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"

	"slowlane/browser/audit/grade"
	"slowlane/farm"
	"slowlane/internal/clip"
)

const (
	kilobyte    = 1024
	maxWarnings = 5
	maxSentence = 300
)

// run turns the result into a finished report.
func (r *result) run(formFactor string) *farm.AuditRun {
	run := &farm.AuditRun{Filmstrip: r.filmstrip()}
	run.Changes = run.Filmstrip
	run.Metadata = farm.AuditMetadata{
		URL: r.RequestedURL, FinalURL: r.FinalURL, Timestamp: r.FetchTime.UTC(),
		FormFactor: formFactor, Engine: farm.EngineLighthouse, LighthouseVersion: r.Version,
	}
	run.Report = farm.AuditReport{
		AuditCounts:   r.counts(),
		Metrics:       r.metrics(),
		Opportunities: r.opportunities(),
		Diagnostics:   farm.AuditDiagnostics{ScriptTimeMS: r.number("bootup-time"), LongTasks: r.longTasks(), LayoutShifts: r.layoutShifts()},
		PageStats:     farm.PageStats{MainThreadMS: r.number("mainthread-work-breakdown")},
	}
	run.Report.Diagnostics.MaxPotentialFIDMS = r.audit("max-potential-fid").Value
	run.Waterfall = r.waterfall()
	for _, warning := range r.Warnings[:min(len(r.Warnings), maxWarnings)] {
		run.Report.Warnings = append(run.Report.Warnings, "Lighthouse: "+clip.End(warning, maxSentence))
	}
	if slices.ContainsFunc(r.Warnings, func(w string) bool { return strings.Contains(w, "within the time limit") }) {
		run.Report.Partial = "load_timeout"
		for i, m := range run.Report.Metrics {
			if m.Value != nil && m.ID != farm.MetricFCP && m.ID != farm.MetricTTFB {
				run.Report.Metrics[i].Reason = "a lower bound: the page had not settled when time ran out"
			}
		}
	}
	r.addEarlyScripts(&run.Report)
	r.countFromFirstNavigation(run)
	grade.Finish(run)
	return run
}

// audit returns the first of the named audits that this version has.
func (r *result) audit(ids ...string) *audit {
	for _, id := range ids {
		if a, ok := r.Audits[id]; ok {
			return &a
		}
	}
	return &audit{}
}

func (r *result) number(id string) float64 { return *cmp.Or(r.audit(id).Value, new(0.0)) }

// clock returns when the navigation began on the trace's clock, and how long the trace went on.
func (r *result) clock() (origin, length float64) {
	if m := r.audit("metrics").Details.Items; len(m) > 0 {
		return m[0].Origin / 1000, m[0].TraceEnd
	}
	if requests := r.observed.Requests; len(requests) > 0 {
		return requests[0].Start, 0
	}
	return 0, 0
}

func (r *result) counts() (c farm.AuditCounts) {
	for _, a := range r.Audits {
		switch {
		case a.Mode == "manual":
			c.Manual++
		case a.Mode == "informative":
			c.Informative++
		case a.Mode == "notApplicable":
			c.NotApplicable++
		case a.Score == nil: // it could not run
		case *a.Score >= grade.Passing:
			c.Passed++
		default:
			c.Failed++
		}
	}
	return c
}

func (r *result) metrics() []farm.AuditMetric {
	metric := func(id, auditID string) farm.AuditMetric {
		a := r.audit(auditID)
		return farm.AuditMetric{ID: id, Value: a.Value, Reason: clip.End(a.Error, maxSentence)}
	}
	// Lighthouse's own TTFB leaves out the latency that the cdp engine adds.
	ttfb := farm.AuditMetric{ID: farm.MetricTTFB, Reason: "the document did not come over the network"}
	if origin, _ := r.clock(); r.document().Response > origin {
		ttfb.Value, ttfb.Reason = new(r.document().Response-origin), ""
	}
	lcp := metric(farm.MetricLCP, "largest-contentful-paint")
	if lcp.Value != nil {
		r.describeLCP(&lcp)
		if ttfb.Value != nil {
			lcp.Phases = r.phases(*ttfb.Value, *lcp.Value)
		}
	}
	return []farm.AuditMetric{
		lcp, ttfb,
		metric(farm.MetricFCP, "first-contentful-paint"),
		metric(farm.MetricSI, "speed-index"),
		metric(farm.MetricTTI, "interactive"),
		metric(farm.MetricCLS, "cumulative-layout-shift"),
		metric(farm.MetricTBT, "total-blocking-time"),
	}
}

func (r *result) describeLCP(m *farm.AuditMetric) {
	node := r.audit("largest-contentful-paint-element", "lcp-breakdown-insight").Details.find(func(d *details) bool { return d.Type == "node" })
	m.ElementSelector, m.ElementURL = node.Selector, r.observed.LCP.URL
	if node.Label != node.Selector { // the label of an element with no text
		m.ElementContent = strings.Join(strings.Fields(node.Label), " ")
	}
	tags := strings.Split(node.Path, ",") // such as 1,HTML,1,BODY,0,H1
	switch {
	case tags[len(tags)-1] == "VIDEO":
		m.ElementType = "video"
	case r.observed.LCP.Image:
		m.ElementType = "image"
	case slices.ContainsFunc(tags, func(tag string) bool { return len(tag) == 2 && tag >= "H1" && tag <= "H6" }):
		m.ElementType = "heading"
	default:
		m.ElementType = "text"
	}
}

// phases splits LCP at the document's first byte and at the ends of the image's request.
func (r *result) phases(ttfb, lcp float64) *farm.LCPPhases {
	ttfb = min(ttfb, lcp)
	start, end := ttfb, ttfb
	if image, ok := r.request(r.observed.LCP.URL); ok {
		origin, _ := r.clock()
		start = min(max(image.Start-origin, ttfb), lcp)
		end = min(max(image.End-origin, start), lcp)
	}
	return &farm.LCPPhases{TTFB: ttfb, LoadDelay: start - ttfb, LoadDuration: end - start, RenderDelay: lcp - end}
}

func (r *result) request(url string) (request, bool) {
	if i := slices.IndexFunc(r.observed.Requests, func(req request) bool { return req.URL == url }); i >= 0 {
		return r.observed.Requests[i], true
	}
	return request{URL: url}, false
}

func (r *result) longTasks() (byScript []farm.ScriptTasks) {
	for _, task := range r.audit("long-tasks").Details.Items {
		if !strings.Contains(task.URL, ":") { // Unattributable, Browser and the like
			task.URL = ""
		}
		i := slices.IndexFunc(byScript, func(s farm.ScriptTasks) bool { return s.URL == task.URL })
		if i < 0 {
			i, byScript = len(byScript), append(byScript, farm.ScriptTasks{URL: task.URL})
		}
		s := &byScript[i]
		s.Count++
		s.TotalMS += task.Duration
		s.LongestMS = max(s.LongestMS, task.Duration)
		s.BlockingMS += task.Duration - 50
	}
	return byScript
}

func (r *result) layoutShifts() (shifts []farm.LayoutShift) {
	for _, item := range r.audit("layout-shifts").Details.Items {
		shift := farm.LayoutShift{Selector: cmp.Or(item.Node, &details{}).Selector, Score: item.Score}
		if causes := item.SubItems.rows(); len(causes) > 0 {
			switch text := causes[0].Cause; {
			case strings.Contains(text, "explicit size"):
				shift.Cause = "unsized_media"
			case strings.Contains(text, "font"):
				shift.Cause = "web_font"
			case strings.Contains(text, "iframe"):
				shift.Cause = "injected_iframe"
			}
			if extra := causes[0].Extra; extra != nil {
				shift.CauseSelector, shift.CauseURL = extra.Selector, extra.Text
			}
		}
		shifts = append(shifts, shift)
	}
	return shifts
}

func (r *result) waterfall() (rows []farm.AuditRequest) {
	origin, length := r.clock()
	origin, length = origin-r.lead(), length+r.lead()
	blocking := r.audit(renderBlockingAudits...).Details.Items
	for _, req := range r.observed.Requests {
		row := farm.AuditRequest{
			URL: req.URL, Type: grade.ResourceType(req.Type), Status: max(req.Status, 0), Protocol: req.Protocol,
			StartMS: max(0, req.Start-origin), ResponseMS: max(0, req.Response-origin), EndMS: req.End - origin,
			SizeKB: req.Bytes / kilobyte, FromCache: req.Cached, Error: req.Error,
			RenderBlocking: slices.ContainsFunc(blocking, func(d details) bool { return d.URL == req.URL }),
		}
		if !req.Finished {
			row.EndMS, row.Error = length, "unfinished"
		}
		row.EndMS = max(row.EndMS, row.StartMS)
		rows = append(rows, row)
	}
	return rows
}

func (r *result) filmstrip() (frames []farm.FilmstripFrame) {
	for _, item := range r.audit("screenshot-thumbnails").Details.Items {
		if jpeg, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(item.Data, "data:image/jpeg;base64,")); err == nil {
			frames = append(frames, farm.FilmstripFrame{TimeMS: item.Timing, JPEG: jpeg})
		}
	}
	return frames
}
