package farm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// String is the observation in the fewest words, for a model or a terminal.
func (o *Observation) String() string {
	var lines []string
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	if o.Text != "" {
		add("%s", strings.TrimSuffix(o.Text, "\n"))
	}
	lines = slices.Concat(lines, linesOf(o.Tabs), linesOf(o.Logs), linesOf(o.Errors), linesOf(o.Requests),
		linesOf(o.Storage), linesOf(o.Actions), linesOf(o.Downloads))
	switch {
	case o.Vitals != nil:
		v := o.Vitals
		add("%s\nTTFB %s\nFCP %s\nLCP %s\nCLS %s\nINP %s", v.URL, v.TTFB, v.FCP, v.LCP, v.CLS, v.INP)
	case o.Performance != nil:
		add("%s", o.Performance)
	case o.Image != nil:
		i := o.Image
		add("%dx%d px; a pixel's x and y divided by %g are CSS pixels from the corner of the %s", i.Width, i.Height, i.Scale, i.Origin)
		if i.Top > 0 {
			lines[len(lines)-1] += fmt.Sprintf(", with %g added to y", i.Top)
		}
		for _, l := range i.Labels {
			add("%s %s at %g,%g size %gx%g", l.Ref, l.Element, l.X, l.Y, l.Width, l.Height)
		}
	case o.Artifact != nil:
		add("%s", o.Artifact)
	case len(lines) == 0:
		add("(none)")
	}
	if o.Dropped > 0 {
		add("[%d older entries were dropped]", o.Dropped)
	}
	if o.Conditions != nil {
		add("conditions: %s", o.Conditions)
	}
	if f := o.Fidelity; f != nil {
		add("fidelity: %s", join(": ", f.Status, f.Reason))
	}
	if o.Warning != "" {
		add("warning: %s", o.Warning)
	}
	if o.Cursor != "" {
		add("[more: cursor=%s]", o.Cursor)
	}
	return strings.Join(lines, "\n")
}

// linesOf indents what follows a line break, so that a page's text cannot pass
// for an entry of its own.
func linesOf[T fmt.Stringer](entries []T) []string {
	lines := make([]string, len(entries))
	for i, e := range entries {
		lines[i] = strings.NewReplacer("\r", "", "\n", "\n ").Replace(e.String())
	}
	return lines
}

// join joins the parts that are not empty.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), separator)
}

// when formats a part of a line that is not always there.
func when(present bool, format string, args ...any) string {
	if !present {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

func millis(ms *float64, otherwise string) string {
	if ms == nil {
		return otherwise
	}
	return fmt.Sprintf("%.0fms", *ms)
}

func byteSize(n int64) string {
	switch {
	case n >= 1<<20:
		return fmt.Sprintf("%.1fMB", float64(n)/(1<<20))
	case n >= 1<<10:
		return fmt.Sprintf("%.1fKB", float64(n)/(1<<10))
	}
	return fmt.Sprintf("%dB", n)
}

func (t TabInfo) String() string {
	return join(" ", fmt.Sprintf("tab %d", t.ID), when(t.Current, "(current)"), t.URL, when(t.Title != "", "%q", t.Title), when(t.Blocked != "", "[%s]", t.Blocked))
}

func (e LogEntry) String() string {
	kind := cmp.Or(when(e.Source == "console", "%s", e.Level), when(e.Source == "browser", "browser %s", e.Level), e.Source)
	return join(" ", fmt.Sprintf("%d [%s]", e.ID, kind), when(e.TabID > 1, "tab %d:", e.TabID), e.Text,
		when(e.At != "", "(%s)", e.At), when(e.Count > 1, "x%d", e.Count))
}

func (r NetworkRequest) String() string {
	return join(" ", r.ID, fmt.Sprintf("+%.0fms", r.StartMS), r.Method, r.URL, when(r.Status != 0, "%d", r.Status), r.Error, r.Type,
		byteSize(r.Bytes), millis(r.DurationMS, "pending"), when(r.TTFBMS != nil, "ttfb=%s", millis(r.TTFBMS, "")),
		when(r.Cache != "", "cache=%s", r.Cache), when(r.Source != "", "from=%s", r.Source), when(r.TabID > 1, "tab=%d", r.TabID))
}

func (s StorageItem) String() string {
	return join(" ", s.Area, s.Scope, s.Name+"="+s.Value, when(s.Detail != "", "(%s)", s.Detail))
}

func (d Download) String() string {
	return join(" ", fmt.Sprintf("%q", d.Name), d.State, byteSize(d.Bytes), d.Error, when(d.ArtifactID != "", "artifact_id=%s", d.ArtifactID), d.ArtifactURL)
}

func (v Vital) String() string {
	if v.Value == nil {
		return "none: " + v.Reason
	}
	return join(" ", cmp.Or(when(v.Unit == "ms", "%.0fms", *v.Value), fmt.Sprint(*v.Value)), v.Rating, v.Element, v.ElementURL,
		when(v.ElementContent != "", "%q", v.ElementContent))
}

func (p *Performance) String() string {
	lines := []string{
		p.URL,
		fmt.Sprintf("DOMContentLoaded %s, load %s", millis(p.DOMContentLoadedMS, "not yet"), millis(p.LoadMS, "not yet")),
		fmt.Sprintf("%d long tasks, blocking %.0fms", p.LongTaskCount, p.BlockingMS),
	}
	for _, t := range p.LongTasks {
		lines = append(lines, join(" ", fmt.Sprintf("- %.0fms at +%.0fms", t.DurationMS, t.StartMS), t.Script))
	}
	var metrics []string
	for _, name := range slices.Sorted(maps.Keys(p.Metrics)) {
		metrics = append(metrics, fmt.Sprintf("%s=%.0f", name, p.Metrics[name]))
	}
	return strings.Join(append(lines, strings.Join(metrics, " ")), "\n")
}
