// Package auditreport shows an audit to people: as a self-contained HTML page, and as a summary for a
// terminal. Text that came from the audited page stays text in both.
package auditreport

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize/english"

	"slowlane/farm"
	"slowlane/farm/journey"
)

// Duration writes milliseconds as people read them, such as "840 ms" or "2.45 s".
func Duration(ms float64) string {
	if ms >= 999.5 {
		return fmt.Sprintf("%.2f s", ms/1000)
	}
	return fmt.Sprintf("%.0f ms", ms)
}

// Size writes kilobytes as people read them.
func Size(kb float64) string {
	switch {
	case kb >= 1024:
		return fmt.Sprintf("%.1f MB", kb/1024)
	case kb >= 10:
		return fmt.Sprintf("%.0f KB", kb)
	}
	return fmt.Sprintf("%.1f KB", kb)
}

// Value writes a value of the metric with the given id.
func Value(id string, v float64) string {
	switch journey.Kind(id) {
	case journey.Size:
		return Size(v)
	case farm.MetricCLS:
		return fmt.Sprintf("%.3f", v)
	case farm.MetricScore, journey.Requests:
		return fmt.Sprintf("%g", v)
	}
	return Duration(v)
}

// Rating names the band of a score from 0 to 1: "good", "fair" or "poor", and "unknown" for nil.
func Rating(score *float64) string {
	switch {
	case score == nil:
		return "unknown"
	case *score >= 0.9:
		return "good"
	case *score >= 0.5:
		return "fair"
	}
	return "poor"
}

// isMarked reports whether a score cannot be taken as it is. The report's doubts say why.
func isMarked(r farm.AuditResult) bool {
	return len(r.Report.Problems) > 0 || r.Report.Partial != "" || r.Metadata.Fidelity.Contended()
}

func scoreRating(r farm.AuditResult) string {
	if r.Report.Score == nil || isMarked(r) {
		return Rating(nil)
	}
	return Rating(new(float64(*r.Report.Score) / 100))
}

// Plain makes s safe to print on one line: white space becomes a space, and any other character that
// could move the cursor, start an escape sequence or reorder the line becomes U+FFFD.
func Plain(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

var titles = map[string]string{
	farm.MetricLCP:  "Largest Contentful Paint",
	farm.MetricFCP:  "First Contentful Paint",
	farm.MetricSI:   "Speed Index",
	farm.MetricTTI:  "Time to Interactive",
	farm.MetricCLS:  "Cumulative Layout Shift",
	farm.MetricTBT:  "Total Blocking Time",
	farm.MetricTTFB: "Time to First Byte",
	farm.MetricINP:  "Interaction to Next Paint",

	farm.FindingRenderBlocking: "Render-blocking resources",
	farm.FindingEarlyScript:    "Script before the first paint",
	farm.FindingHTTP2:          "Requests over HTTP/1.1",
	farm.FindingCompression:    "Uncompressed text",
	farm.FindingImageSize:      "Oversized images",
	farm.FindingImageEncoding:  "Badly encoded images",
	farm.FindingLazyLCP:        "Lazy-loaded LCP image",
	farm.FindingLateLCP:        "LCP image found late",
	farm.FindingRedirects:      "Redirects",
	farm.FindingSlowServer:     "Slow server response",
	farm.FindingUnusedJS:       "Unused JavaScript",
	farm.FindingUnusedCSS:      "Unused CSS",

	"unsized_media":    "media without a size",
	"web_font":         "a web font",
	"injected_iframe":  "an injected frame",
	"injected_content": "injected content",
}

// Title is the name that people know a metric, a finding or a cause of layout shifts by.
func Title(id string) string { return cmp.Or(titles[id], id) }

// Plural counts things: "1 run", "2,000 runs".
func Plural(n int, noun string) string { return english.Plural(n, noun, "") }

func saving(ms, kb float64) string {
	var parts []string
	if ms > 0 {
		parts = append(parts, Duration(ms))
	}
	if kb > 0 {
		parts = append(parts, Size(kb))
	}
	return strings.Join(parts, ", ")
}

func spread(m farm.AuditMetric) string {
	s := m.Spread
	if s == nil {
		return ""
	}
	return fmt.Sprintf("%s to %s, median %s, in %s", Value(m.ID, s.Min), Value(m.ID, s.Max), Value(m.ID, s.Median), Plural(s.Runs, "run"))
}

// method says how an audit was measured, such as "native engine, cold cache, median of 5 runs".
func method(m farm.AuditMetadata) string {
	parts := []string{m.Engine + " engine"}
	if m.LighthouseVersion != "" {
		parts[0] = "Lighthouse " + m.LighthouseVersion
	}
	if m.Cache != "" {
		parts = append(parts, m.Cache+" cache")
	}
	if t := m.Tunnel; t != nil {
		parts = append(parts, fmt.Sprintf("through a tunnel of %g ms that added %g ms", t.RTTMS, t.AddedMS))
	}
	if m.Runs > 1 {
		parts = append(parts, "median of "+Plural(m.Runs, "run"))
	}
	return strings.Join(parts, ", ")
}

// doubts lists every reason not to take the numbers at face value.
func doubts(result *farm.AuditResult) (all []string) {
	m, r := result.Metadata, result.Report
	spoiled := m.Tunnel != nil && m.Tunnel.Spoiled
	if spoiled {
		all = append(all, "The tunnel was slower than the conditions, so timings are too slow: "+m.Tunnel.String())
	}
	if m.Fidelity.Contended() && (!spoiled || !strings.HasPrefix(m.Fidelity.Reason, "the tunnel")) {
		all = append(all, "The CPU was contended, so timings are too slow: "+m.Fidelity.Reason)
	}
	if m.Fidelity.Status == farm.FidelityUnknown {
		all = append(all, "It is not known whether the CPU was contended: "+m.Fidelity.Reason)
	}
	if r.Partial != "" {
		all = append(all, "The report is partial: "+strings.ReplaceAll(r.Partial, "_", " "))
	}
	if m.Conditions.Warning != "" {
		all = append(all, m.Conditions.Warning)
	}
	return append(all, r.Warnings...)
}

// phase is one part of LCP.
type phase struct {
	Name string
	MS   float64
}

func phases(p *farm.LCPPhases) []phase {
	if p == nil {
		return nil
	}
	return []phase{{"first byte", p.TTFB}, {"load delay", p.LoadDelay}, {"load", p.LoadDuration}, {"render delay", p.RenderDelay}}
}

// Hits says what a rule did, as in "block third-party: 4 hits".
func Hits(h farm.RuleHits) string {
	text := fmt.Sprintf("%s %s: %s", h.Action, h.Match, Plural(h.Hits, "hit"))
	if h.Action == "fail_percent" {
		text += fmt.Sprintf(", %d failed", h.Failed)
	}
	if len(h.Replaced) > 0 {
		replaced := 0
		for _, n := range h.Replaced {
			replaced += n
		}
		text += ", " + Plural(replaced, "replacement")
	}
	return text
}
