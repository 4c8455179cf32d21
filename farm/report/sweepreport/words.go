package sweepreport

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"slowlane/farm"
	"slowlane/farm/journey"
	"slowlane/farm/report/auditreport"
	"slowlane/farm/sweep/results"
	"slowlane/internal/clip"
)

// none stands for a value that was not measured.
const none = "-"

// Value writes a metric with its unit.
func Value(id string, v float64) string {
	switch id = journey.Kind(id); {
	case strings.HasSuffix(id, "_kb"):
		return auditreport.Size(v)
	case strings.HasSuffix(id, "_requests") || id == results.MetricScore:
		return number(math.Round(v*10) / 10)
	}
	return auditreport.Value(id, v)
}

func optional(id string, v *float64) string {
	if v == nil {
		return none
	}
	return Value(id, *v)
}

func number(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }

// Label is a metric's short name.
func Label(id string) string {
	step, metric := journey.Split(id)
	switch measure, isMeasure := strings.CutPrefix(metric, journey.MeasurePrefix); {
	case isMeasure:
		return strings.TrimSpace(shortLine(step, 30) + " “" + shortLine(measure, 40) + "”")
	case step != "":
		return shortLine(step, 30) + " " + Label(metric)
	case id == journey.Duration:
		return id
	case id == results.MetricScore:
		return "Score"
	case id == results.MetricMaxPotentialFID:
		return "Max potential FID"
	case strings.Contains(id, "_"):
		return strings.NewReplacer("_kb", " size", "_", " ").Replace(id)
	}
	return strings.ToUpper(id)
}

// title is a metric's full name.
func title(id string) string {
	switch {
	case journey.IsID(id):
		return Label(id)
	case id == results.MetricScore:
		return "Performance score"
	}
	return auditreport.Title(id)
}

// count writes a whole number with its thousands apart.
func count(n int) string { return humanize.Comma(int64(n)) }

var plural = auditreport.Plural

// shortLine makes s one safe line of at most n characters.
func shortLine(s string, n int) string { return clip.Middle(auditreport.Plain(s), n) }

// pageName is an address without the origin that all share, or else without https://. It never has a password.
func pageName(address, sharedOrigin string) string {
	origin, rest := results.SplitURL(address)
	if plain, err := url.PathUnescape(rest); err == nil && !strings.Contains(strings.ToUpper(rest), "%2F") {
		rest = plain
	}
	if origin == sharedOrigin {
		return rest
	}
	return strings.TrimPrefix(origin, "https://") + rest
}

// headline is a sweep's outcome in a sentence.
func headline(r *results.Results) string {
	t := r.Summary
	var parts []string
	for _, p := range []struct {
		n    int
		what string
	}{{t.CellsOverBudget, "over budget"}, {t.CellsFailed, "failed"}, {t.CellsPending, "not measured"}} {
		if p.n > 0 && parts == nil {
			parts = append(parts, fmt.Sprintf("%s of %s %s", count(p.n), plural(t.Cells, "cell"), p.what))
		} else if p.n > 0 {
			parts = append(parts, count(p.n)+" "+p.what)
		}
	}
	if c := r.Comparison; c != nil && parts == nil {
		parts = append(parts, comparisonHeadline(c))
	} else if len(r.Unchecked) > 0 {
		parts = append(parts, plural(len(r.Unchecked), "budget")+" not checked")
	}
	switch {
	case parts != nil:
		return strings.Join(parts, ", ") + problemCodes(r)
	case t.Runs < t.PlannedRuns:
		return fmt.Sprintf("%s of %s taken, with no fault so far", count(t.Runs), plural(t.PlannedRuns, "run"))
	case hasVerdicts(r):
		return "Every budget is met in " + plural(t.Cells, "cell")
	}
	return plural(t.Cells, "cell") + " measured, with no budget"
}

// problemCodes names the kinds of problem that a sweep had, as the end of its headline.
func problemCodes(r *results.Results) string {
	codes := map[string]bool{}
	for i := range r.Cells {
		for _, p := range r.Cells[i].Problems {
			codes[shortLine(p.Code, 20)] = true
		}
	}
	if len(codes) == 0 {
		return ""
	}
	named, _ := first(slices.Sorted(maps.Keys(codes)), 2)
	return " (" + strings.Join(named, ", ") + ")"
}

func hasVerdicts(r *results.Results) bool {
	for i := range r.Cells {
		if len(r.Cells[i].Verdicts) > 0 {
			return true
		}
	}
	return false
}

// doubts lists every reason not to take the numbers at face value.
func doubts(r *results.Results) (all []string) {
	t := r.Summary
	all = slices.Clone(r.Unchecked)
	if t.Runs < t.PlannedRuns {
		all = append(all, fmt.Sprintf("These results are partial: %s of %s (%s).", count(t.Runs), plural(t.PlannedRuns, "run"), cmp.Or(r.State, "unfinished")))
	}
	if t.FailedRuns > 0 {
		all = append(all, fmt.Sprintf("%s of %s failed. Each fails its cell, and is left out of the statistics.", count(t.FailedRuns), plural(t.Runs, "run")))
	}
	for _, cause := range t.SlowedRuns() {
		all = append(all, fmt.Sprintf("%s of %s had %s. Such timings are too slow, and their cells are marked *.", count(cause.Runs), plural(t.Runs, "run"), cause.By))
	}
	for _, hits := range r.Rules {
		if hits.Hits > 0 { // The warnings have the rest.
			all = append(all, "The pages were measured under the rule "+auditreport.Hits(hits)+".")
		}
	}
	if r.Replay != nil {
		all = append(all, "The pages were answered from a recording: "+r.Replay.String()+".")
	}
	if len(r.Setup.Browsers) > 1 {
		all = append(all, "The runs were taken with different Chrome versions: "+strings.Join(r.Setup.Browsers, ", ")+".")
	}
	if unwatched := countRuns(r, func(run *results.Run) bool { return run.Fidelity == farm.FidelityUnknown }); unwatched > 0 {
		all = append(all, fmt.Sprintf("For %s it is not known whether the CPU was contended.", plural(unwatched, "run")))
	}
	return slices.Concat(all, r.Warnings, pageWarnings(r))
}

func countRuns(r *results.Results, counts func(*results.Run) bool) (n int) {
	for i := range r.Cells {
		for j := range r.Cells[i].Runs {
			if counts(&r.Cells[i].Runs[j]) {
				n++
			}
		}
	}
	return n
}

// pageWarnings lists the warnings of runs, each once, with the first page that had it.
func pageWarnings(r *results.Results) (all []string) {
	origin, said := r.Origin(), map[string]bool{}
	for i := range r.Cells {
		for _, warning := range r.Cells[i].Warnings {
			if gist := farm.Gist(warning); !said[gist] && !slices.Contains(r.Warnings, warning) {
				said[gist], all = true, append(all, shortLine(pageName(r.Cells[i].URL, origin), 60)+": "+warning)
			}
		}
	}
	return all
}

// pageAndEnd names a page, and where its load ended if that is elsewhere, in about twice n characters.
func pageAndEnd(address string, finalURLs []string, origin string, n int) string {
	name := pageName(address, origin)
	for _, ended := range finalURLs {
		if end := pageName(ended, origin); ended != "" && end != name {
			return shortLine(name, n) + " → " + shortLine(end, n)
		}
	}
	return shortLine(name, n)
}

// method says how a sweep was measured.
func method(s results.Setup) string {
	var parts []string
	for _, p := range [][2]string{{s.CPUEngine, "%s CPU engine"}, {s.NetworkEngine, "%s network engine"}, {s.Cache, "%s cache"}, {strings.Join(s.Browsers, ", "), "%s"}} {
		if p[0] != "" {
			parts = append(parts, fmt.Sprintf(p[1], p[0]))
		}
	}
	if s.BenchmarkIndex > 0 {
		parts = append(parts, fmt.Sprintf("benchmark index %.0f", s.BenchmarkIndex))
	}
	return strings.Join(parts, ", ")
}

// Missed says how a budget was missed, such as "LCP 3.10 s > 2.50 s".
func Missed(v results.Verdict) string {
	if v.Reason != "" {
		return fmt.Sprintf("%s budget of %s: %s", Label(v.Metric), Value(v.Metric, v.Limit), v.Reason)
	}
	sign := ">"
	if results.HigherIsBetter(v.Metric) {
		sign = "<"
	}
	got, limit := optional(v.Metric, v.Median), Value(v.Metric, v.Limit)
	if got == limit {
		got, limit = number(*v.Median), number(v.Limit)
	}
	return fmt.Sprintf("%s %s %s %s", Label(v.Metric), got, sign, limit)
}

// problems lists why a cell did not pass.
func problems(c *results.Cell) (all []string) {
	if c.Status == results.CellPending {
		return []string{"not measured"}
	}
	all = c.Faults()
	for _, v := range c.Verdicts {
		if explained := len(c.Faults()) > 0 && v.Reason != ""; !v.Met && !explained {
			all = append(all, Missed(v))
		}
	}
	return all
}

func failureText(e *farm.Error) string { return cmp.Or(e.Message, e.Code) }

// runCount is a cell's valid runs, out of those planned if any are missing, with * if any was contended.
func runCount(c *results.Cell) string {
	text := strconv.Itoa(c.Valid)
	if c.Valid < c.Planned {
		text += "/" + strconv.Itoa(c.Planned)
	}
	if c.Contended > 0 {
		text += "*"
	}
	return text
}

func medianOf(c *results.Cell, id string) string {
	if s, ok := c.Stats[id]; ok {
		return Value(id, s.Median)
	}
	return none
}

// auditLink returns the address of the median run's audit, or else of another run's.
func auditLink(c *results.Cell) (address, text string) {
	if c.MedianRun != nil && c.Runs[*c.MedianRun].AuditURL != "" {
		return c.Runs[*c.MedianRun].AuditURL, "Audit of the median run"
	}
	for i := range c.Runs {
		if c.Runs[i].AuditURL != "" {
			return c.Runs[i].AuditURL, fmt.Sprint("Audit of run ", c.Runs[i].Round+1)
		}
	}
	return "", ""
}
