// Package experimentreport shows what an experiment has found. Text that came from a page stays text.
package experimentreport

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	"slowlane/farm"
	"slowlane/farm/experiment"
	"slowlane/farm/journey"
	"slowlane/farm/report/auditreport"
)

// Page is what the HTML report shows.
type Page struct {
	experiment.Result
	Trials []Trial
}

// Trial is a change, with the filmstrips of a usual run of the control and of one with it.
type Trial struct {
	experiment.Trial
	Before, After []farm.FilmstripFrame
}

// Moment is one column of two filmstrips.
type Moment struct {
	TimeMS        float64
	Before, After []byte
}

// Moments sets the two filmstrips on one clock. A screen that shows nothing yet has no picture.
func (t Trial) Moments() (moments []Moment) {
	const columns = 8
	if len(t.Before) == 0 || len(t.After) == 0 {
		return nil
	}
	at := func(strip []farm.FilmstripFrame, ms float64) (picture []byte) {
		for _, frame := range strip {
			if frame.TimeMS <= ms+1 {
				picture = frame.JPEG
			}
		}
		return picture
	}
	end := max(t.Before[len(t.Before)-1].TimeMS, t.After[len(t.After)-1].TimeMS)
	for i := range columns {
		ms := end * float64(i+1) / columns
		moments = append(moments, Moment{ms, at(t.Before, ms), at(t.After, ms)})
	}
	return moments
}

//go:embed report.html
var source string

var page = sync.OnceValue(func() *template.Template {
	tones := map[string]string{experiment.Improved: "good", experiment.Mixed: "fair", experiment.Regressed: "poor", experiment.Broken: "poor"}
	return template.Must(auditreport.Parts().Funcs(template.FuncMap{
		"headline": Headline, "saved": saved, "interval": interval, "remark": remark, "metric": metric, "tone": func(outcome string) string { return tones[outcome] },
	}).New("experiment").Parse(source))
})

// HTML writes the report as one page, which needs no script and loads nothing.
func HTML(w io.Writer, p Page) error { return page().Execute(w, p) }

func amount(metric string, v float64) string {
	if text := auditreport.Value(journey.Kind(metric), max(v, -v)); v >= 0 || text == auditreport.Value(journey.Kind(metric), 0) {
		return text
	}
	return "-" + auditreport.Value(journey.Kind(metric), -v)
}

func metric(id string) string {
	if journey.IsID(id) {
		return auditreport.Plain(id)
	}
	return strings.ToUpper(id)
}

func saved(t experiment.Trial) string {
	if t.SavingMS == nil {
		return "-"
	}
	return amount(t.Metric, *t.SavingMS)
}

func interval(t experiment.Trial) string {
	if t.CILowMS == nil || t.CIHighMS == nil {
		return "-"
	}
	return amount(t.Metric, *t.CILowMS) + " to " + amount(t.Metric, *t.CIHighMS)
}

// remark is what a trial has to say beside its saving.
func remark(t experiment.Trial) string {
	parts := []string{t.Reason}
	for _, id := range slices.Sorted(maps.Keys(t.Also)) {
		parts = append(parts, "also saves "+amount(id, t.Also[id])+" of "+metric(id))
	}
	return auditreport.Plain(strings.TrimPrefix(strings.Join(parts, "; "), "; "))
}

// Headline is an experiment's outcome in a sentence.
func Headline(r experiment.Result) string {
	if len(r.Experiments) == 0 || r.Experiments[0].Outcome != experiment.Improved {
		return "No change is proven to make this page faster at no cost"
	}
	best := r.Experiments[0]
	what := "The change " + auditreport.Plain(best.ID) + " saves"
	if best.ID == experiment.TogetherID {
		what = "The winners together save"
	}
	return fmt.Sprintf("%s %s of %s, from %s", what, saved(best), metric(best.Metric), amount(best.Metric, *best.Control))
}

// Text is the result for a terminal, with the patch of the largest gain.
func Text(r experiment.Result) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s\n%s; on a recording: %s\n\n", auditreport.Plain(r.URL), r.MeasuredUnder, auditreport.Plain(r.Replay.String()))
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	if len(r.Experiments) > 0 {
		fmt.Fprintln(table, "CHANGE\tOUTCOME\tMETRIC\tSAVES\tINTERVAL\tPAIRS\tWHAT")
	}
	for _, t := range r.Experiments {
		what := strings.TrimSuffix(auditreport.Plain(t.Title)+": "+remark(t), ": ")
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%d\t%.300s\n", auditreport.Plain(t.ID), t.Outcome, metric(t.Metric), saved(t), interval(t), t.Pairs, what)
	}
	_ = table.Flush() // a Builder never fails
	for _, warning := range r.Warnings {
		fmt.Fprintln(&out, "Warning:", auditreport.Plain(warning))
	}
	if len(r.Experiments) > 0 && r.Experiments[0].Outcome == experiment.Improved {
		const mostLines = 60
		lines := strings.Split(strings.TrimSpace(r.Experiments[0].Patch), "\n")
		fmt.Fprintf(&out, "\nThe patch of %s:\n", auditreport.Plain(r.Experiments[0].ID))
		for _, line := range lines[:min(len(lines), mostLines)] {
			fmt.Fprintf(&out, "  %.200s\n", auditreport.Plain(line))
		}
		if len(lines) > mostLines {
			fmt.Fprintf(&out, "  … and %d more lines\n", len(lines)-mostLines)
		}
	}
	fmt.Fprintf(&out, "\n%s.\n", Headline(r))
	return out.String()
}
