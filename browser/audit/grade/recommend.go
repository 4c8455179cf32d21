package grade

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"slices"

	"slowlane/farm"
	"slowlane/internal/clip"
)

// poor is the score below which a metric gets a recommendation of its own.
const poor = 0.5

// advice is a recommendation and its gain in milliseconds.
type advice struct {
	text string
	gain float64
}

// Advise turns a finished report's findings into its recommendations, largest gain first.
func Advise(r *farm.AuditReport) {
	all := journeyAdvice(r)
	for _, o := range r.Opportunities {
		all = append(all, advice{action(o.ID) + examples(o) + saving(o), o.SavingsMS})
	}
	// A poor metric's gain is its distance from "good".
	if m := r.Metric(farm.MetricLCP); isPoor(m) {
		all = append(all, advice{lcpAdvice(m), max(*m.Value-2500, *m.Value/2)})
	}
	if m := r.Metric(farm.MetricCLS); isPoor(m) {
		// CLS weighs as much as LCP, and their curves match at 10 s for each unit.
		all = append(all, advice{clsAdvice(m, r.Diagnostics.LayoutShifts), (*m.Value - 0.1) * 10000})
	}
	if a, ok := scriptAdvice(r); ok {
		all = append(all, a)
	}
	slices.SortStableFunc(all, func(a, b advice) int { return cmp.Compare(b.gain, a.gain) })
	texts := make([]string, len(all))
	for i, a := range all {
		texts[i] = a.text + "."
	}
	r.Recommendations = texts
}

func isPoor(m *farm.AuditMetric) bool { return m.Score != nil && *m.Score < poor }

func action(finding string) string {
	switch finding {
	case farm.FindingRenderBlocking:
		return "Defer or inline render-blocking resources"
	case farm.FindingEarlyScript:
		return "Run less JavaScript before the first paint"
	case farm.FindingHTTP2:
		return "Serve resources over HTTP/2"
	case farm.FindingCompression:
		return "Enable text compression"
	case farm.FindingImageSize:
		return "Resize images to their displayed size"
	case farm.FindingImageEncoding:
		return "Encode images as WebP or AVIF, or compress them harder"
	case farm.FindingLazyLCP:
		return "Remove loading=lazy from the LCP image"
	case farm.FindingLateLCP:
		return "Preload the LCP image or name it in the HTML"
	case farm.FindingRedirects:
		return "Link to the final URL to avoid redirects"
	case farm.FindingSlowServer:
		return "Cut the server's response time"
	case farm.FindingUnusedJS:
		return "Remove or split off unused JavaScript"
	case farm.FindingUnusedCSS:
		return "Remove unused CSS"
	}
	return "Mend " + finding
}

// examples names an opportunity's worst resource, where the work is done one resource at a time.
func examples(o farm.Opportunity) string {
	if len(o.Resources) == 0 || slices.Contains([]string{farm.FindingHTTP2, farm.FindingRedirects, farm.FindingSlowServer}, o.ID) {
		return ""
	}
	if more := len(o.Resources) + o.Omitted - 1; more > 0 {
		return fmt.Sprintf(" (%s and %d more)", fileName(o.Resources[0].URL), more)
	}
	return " (" + fileName(o.Resources[0].URL) + ")"
}

func saving(o farm.Opportunity) string {
	switch {
	case o.SavingsMS > 0:
		return " to save about " + duration(o.SavingsMS)
	case o.SavingsKB > 0:
		return fmt.Sprintf(" to save %.0f KB", o.SavingsKB)
	}
	return ""
}

func lcpAdvice(m *farm.AuditMetric) string {
	text := "Improve LCP (" + duration(*m.Value) + ")"
	p := m.Phases
	if p == nil {
		return text
	}
	element := cmp.Or(m.ElementSelector, "the largest element")
	worst := max(p.TTFB, p.LoadDelay, p.LoadDuration, p.RenderDelay)
	switch worst {
	case p.TTFB:
		return text + ": deliver the document sooner, its first byte takes " + duration(worst)
	case p.LoadDelay:
		return text + ": request the image of " + element + " sooner, it waits " + duration(worst)
	case p.LoadDuration:
		return text + ": shrink or prioritize the image of " + element + ", it loads for " + duration(worst)
	}
	return text + ": paint " + element + " sooner, it waits " + duration(worst) + " to be rendered"
}

func clsAdvice(m *farm.AuditMetric, shifts []farm.LayoutShift) string {
	text := fmt.Sprintf("Reduce layout shifts (CLS %.3f)", *m.Value)
	if len(shifts) == 0 {
		return text
	}
	switch s := shifts[0]; {
	case s.Cause == "unsized_media":
		return text + ": give " + cmp.Or(s.CauseSelector, "images") + " a width and height"
	case s.Cause == "web_font":
		return text + ": preload " + fileName(s.CauseURL) + " or match its fallback's metrics"
	case s.CauseSelector != "":
		return text + ": reserve space for " + s.CauseSelector
	case s.Selector != "":
		return text + ": reserve space for what moves " + s.Selector
	}
	return text
}

func scriptAdvice(r *farm.AuditReport) (advice, bool) {
	d, tbt := r.Diagnostics, r.Metric(farm.MetricTBT)
	f, named := loadFunction(r)
	if scriptCurve.score(d.ScriptTimeMS) >= poor && !isPoor(tbt) {
		return advice{"Shorten the load's long tasks: " + blame(f), f.SelfMS}, named
	}
	a := advice{"Reduce JavaScript execution time (" + duration(d.ScriptTimeMS), d.ScriptTimeMS - scriptCurve.good}
	if tbt.Value != nil {
		a.text += ", TBT " + duration(*tbt.Value)
		a.gain = max(a.gain, *tbt.Value)
	}
	a.text += ")"
	if named {
		a.text += ": " + blame(f)
	} else if i := slices.IndexFunc(d.LongTasks, func(t farm.ScriptTasks) bool { return t.URL != "" }); i >= 0 {
		a.text += ": split the long tasks of " + fileName(d.LongTasks[i].URL)
	}
	return a, true
}

// fileName is the shortest name by which a person knows a URL.
func fileName(rawURL string) string {
	name := rawURL
	if u, err := url.Parse(rawURL); err == nil && u.Host != "" {
		if name = path.Base(u.EscapedPath()); name == "/" || name == "." {
			name = u.Host
		}
	}
	return clip.End(name, 60)
}

func duration(ms float64) string {
	if ms >= 1000 {
		return fmt.Sprintf("%.1f s", ms/1000)
	}
	return fmt.Sprintf("%.0f ms", ms)
}
