package auditreport

import (
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"math"
	"net/url"
	"strings"
	"sync"

	"slowlane/farm"
)

//go:embed *.html style.css
var files embed.FS

// Parts returns a new set of templates for pages that draw like the audit report: "head" (the style and a
// policy that lets the page load nothing), and "gauge", "metrics", "filmstrip" and "waterfall", each of
// which takes a *farm.AuditRun.
func Parts() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"duration": Duration, "size": Size, "value": Value, "rating": Rating, "scoreRating": scoreRating, "isMarked": isMarked, "title": Title,
		"plain": Plain, "plural": Plural, "saving": saving, "spread": spread, "method": method, "doubts": doubts, "hits": Hits,
		"phases": phases, "percent": percent, "timeline": newTimeline, "stepRows": stepRows, "upper": strings.ToUpper,
		"jpeg": func(data []byte) template.URL {
			return template.URL("data:image/jpeg;base64," + base64.StdEncoding.EncodeToString(data)) //nolint:gosec // base64 only
		},
	}).ParseFS(files, "parts.html", "style.css"))
}

var page = sync.OnceValue(func() *template.Template { return template.Must(Parts().ParseFS(files, "report.html", "journey.html")) })

// HTML writes the report of a run as one page, which needs no script and loads nothing.
func HTML(w io.Writer, run *farm.AuditRun) error {
	return page().ExecuteTemplate(w, "report.html", run)
}

// percent is part's share of whole, as a CSS length from 0 to 100%.
func percent(part, whole float64) string {
	if whole <= 0 {
		return "0%"
	}
	return fmt.Sprintf("%.2f%%", min(max(part/whole, 0), 1)*100)
}

// timeline is a waterfall laid out on one axis.
type timeline struct {
	Ticks   []mark
	Paints  []mark
	Rows    []row
	Omitted int
}

type mark struct{ Label, Left string }

type row struct {
	farm.AuditRequest
	Name   string
	Length float64
	// Left and Width place the bar on the axis; Wait is the share of it before the first byte.
	Left, Width, Wait string
}

func newTimeline(run *farm.AuditRun) timeline {
	var paints []*farm.AuditMetric
	end := 1.0
	for _, id := range []string{farm.MetricFCP, farm.MetricLCP} {
		if m := run.Report.Metric(id); m != nil && m.Value != nil {
			paints, end = append(paints, m), max(end, *m.Value)
		}
	}
	for _, r := range run.Waterfall {
		end = max(end, r.EndMS)
	}
	step := tickStep(end)
	steps := int(end/step) + 1
	end = float64(steps) * step

	t := timeline{Omitted: max(0, run.Report.PageStats.TotalRequests-len(run.Waterfall))}
	for i := range steps {
		at := float64(i) * step
		t.Ticks = append(t.Ticks, mark{fmt.Sprintf("%g s", at/1000), percent(at, end)})
	}
	for _, m := range paints {
		t.Paints = append(t.Paints, mark{m.ID, percent(*m.Value, end)})
	}
	for _, r := range run.Waterfall {
		length, wait := r.EndMS-r.StartMS, r.ResponseMS-r.StartMS
		if r.ResponseMS == 0 {
			wait = length
		}
		t.Rows = append(t.Rows, row{r, shortName(r.URL, run.Metadata.FinalURL), length, percent(r.StartMS, end), percent(length, end), percent(wait, length)})
	}
	return t
}

// tickStep is the least of 1, 2, 5, 10, 20 ... that divides length into fewer than six parts.
func tickStep(length float64) float64 {
	base := math.Pow10(max(0, int(math.Floor(math.Log10(length/6)))))
	for _, factor := range []float64{1, 2, 5} {
		if length < 6*base*factor {
			return base * factor
		}
	}
	return base * 10
}

// shortName leaves out the part of an address that the page's own has too.
func shortName(address, pageAddress string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return address
	}
	if p, err := url.Parse(pageAddress); err == nil && p.Host == u.Host {
		return u.RequestURI()
	}
	return u.Host + u.RequestURI()
}
