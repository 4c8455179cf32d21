package sweepreport

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"slowlane/farm"
	"slowlane/farm/sweep/results"
)

// The rows that each brief form shows. JSON, CSV and JUnit have everything.
const (
	textRows       = 50
	summaryRows    = 12
	maxDoubts      = 10
	maxSeries      = 5
	maxStepColumns = 6
	// MaxSummaryBytes bounds Summary and ComparisonSummary, which must fit one reply to an agent.
	MaxSummaryBytes = 6000
)

// digest is the brief form of a sweep or a comparison, which a terminal, an agent and a pull request each
// lay out in their own way. Its strings are single safe lines of bounded length.
type digest struct {
	passed            bool
	unfinished        bool
	undecided         bool
	headline, subject string
	doubts            []string
	columns           []column
	rows              [][]string
	// links has an address, or "", for each row.
	links []string
	notes []string
}

type column struct {
	name    string
	numeric bool
}

func newDigest(passed bool, headline, subject string, doubts []string) *digest {
	d := &digest{passed: passed, headline: headline, subject: subject, columns: []column{{name: "Page"}, {name: "Condition"}}}
	doubts, more := first(doubts, maxDoubts)
	for _, doubt := range doubts {
		d.doubts = append(d.doubts, shortLine(doubt, 250))
	}
	if more > 0 {
		d.doubts = append(d.doubts, "And "+plural(more, "more warning")+".")
	}
	return d
}

// digestOf is that of a sweep's comparison, if it has variants.
func digestOf(r *results.Results, maxRows int) *digest {
	if r.Comparison != nil {
		d := comparisonDigest(r.Comparison, maxRows)
		d.unfinished = r.Summary.Runs < r.Summary.PlannedRuns
		if d.passed && !r.Summary.Passed {
			d.passed, d.headline = false, headline(r)
		}
		return d
	}
	origin := r.Origin()
	subject := "Sweep " + sweepName(r.ID, r.Name)
	if origin != "" {
		subject += " of " + shortLine(origin, 80)
	}
	d := newDigest(r.Summary.Passed, headline(r), subject+", "+plural(r.Summary.Runs, "run"), doubts(r))
	d.unfinished = r.Summary.Runs < r.Summary.PlannedRuns
	steps, moreSteps := first(durations(r.JourneyIDs()), maxStepColumns)
	metrics := measured(r, slices.Concat(vitals, []string{results.MetricScore}, steps))
	if moreSteps > 0 {
		d.notes = append(d.notes, "The other reports have "+plural(moreSteps, "more step")+".")
	}
	for _, id := range metrics {
		d.columns = append(d.columns, column{Label(id), true})
	}
	d.columns = append(d.columns, column{"Runs", true}, column{name: "Result"})
	shown, _ := first(foldCells(worstFirst(r)), maxRows)
	for _, group := range shown {
		c := group[0]
		row := []string{pageAndEnd(c.URL, c.FinalURLs, origin, 60), conditions(c.Condition, len(group))}
		for _, id := range metrics {
			row = append(row, medianOf(c, id))
		}
		result := "ok"
		if all := problems(c); all != nil {
			result = shortLine(strings.Join(all, "; "), 200)
		}
		link, _ := auditLink(c)
		d.rows, d.links = append(d.rows, append(row, runCount(c), result)), append(d.links, link)
	}
	if more := len(r.Cells) - total(shown); more > 0 {
		d.notes = append(d.notes, "The JSON and CSV reports have the other "+plural(more, "cell")+".")
	}
	series, _ := first(loadSteps(r), maxSeries)
	for _, s := range series {
		var steps []string
		for _, c := range s.Steps {
			steps = append(steps, medianOf(c, farm.MetricLCP)+" with "+plural(c.Users, "user"))
		}
		d.notes = append(d.notes, shortLine(fmt.Sprintf("Under load, %s (%s) has an LCP of %s.", shortLine(pageName(s.Key.URL, origin), 60), s.Key.Condition, strings.Join(steps, ", ")), 300))
	}
	d.notes = append(d.notes, shortLine(strings.TrimSuffix("Medians, worst cell first; "+method(r.Setup), "; ")+".", 300))
	return d
}

func comparisonDigest(c *results.Comparison, maxRows int) *digest {
	subject := sidesOf(c) + ": " + tally(c)
	d := newDigest(c.Passed, comparisonHeadline(c), subject, comparisonDoubts(c))
	d.undecided = results.IsOpen(c.Verdict) || c.Base.MissingRuns+c.Head.MissingRuns > 0
	d.columns = append(d.columns, column{name: "Metric"}, column{"Base", true}, column{"Head", true}, column{"Change", true}, column{evidenceName(c), true}, column{name: "Result"})
	origin := changesOrigin(c)
	changes, more := first(notable(c), maxRows)
	for _, group := range changes {
		ch := group[0]
		result := outcomeName(ch.Outcome)
		if why := explanation(ch); why != "" {
			result += ": " + shortLine(why, 200+100*min(len(ch.Grew), 2))
		}
		d.links = append(d.links, "")
		d.rows = append(d.rows, []string{
			pageAndEnd(ch.URL, []string{endOf(c, ch)}, origin, 60), conditions(ch.Condition, len(group)), Label(ch.Metric),
			optional(ch.Metric, ch.Base), optional(ch.Metric, ch.Head), delta(ch), evidence(ch), result,
		})
	}
	if more > 0 {
		d.notes = append(d.notes, "The JSON and CSV forms have "+plural(more, "more change")+".")
	}
	d.notes = append(d.notes, comparisonMethod(c))
	return d
}

func (d *digest) verdict() string {
	switch {
	case d.passed && d.undecided:
		return "Undecided"
	case d.passed:
		return "Passed"
	case d.unfinished:
		return "Unfinished"
	}
	return "Failed"
}

func (d *digest) header() (names []string) {
	for _, c := range d.columns {
		names = append(names, c.name)
	}
	return names
}

// terminal puts the verdict last, where the eye is when a command ends.
func (d *digest) terminal(w io.Writer) error {
	var out strings.Builder
	fmt.Fprintf(&out, "%s\n\n", d.subject)
	if len(d.rows) > 0 {
		table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
		for _, row := range append([][]string{d.header()}, d.rows...) {
			fmt.Fprintln(table, strings.Join(row, "\t"))
		}
		fmt.Fprintln(table)
		_ = table.Flush() // a Builder never fails
	}
	for _, note := range d.notes {
		fmt.Fprintln(&out, note)
	}
	for _, doubt := range d.doubts {
		fmt.Fprintln(&out, "Warning:", doubt)
	}
	_, err := fmt.Fprintf(w, "%s\n%s: %s\n", &out, d.verdict(), d.headline)
	return err
}

// compact spends no bytes on alignment, and stops at MaxSummaryBytes.
func (d *digest) compact() string {
	lines := []string{d.verdict() + ": " + d.headline, d.subject}
	for _, doubt := range d.doubts {
		lines = append(lines, "Warning: "+doubt)
	}
	if len(d.rows) > 0 {
		for _, row := range append([][]string{d.header()}, d.rows...) {
			lines = append(lines, strings.Join(row, " | "))
		}
	}
	const cut = "More is left out; the JSON report has everything.\n"
	var out strings.Builder
	for _, line := range append(lines, d.notes...) {
		if out.Len()+len(line)+1+len(cut) > MaxSummaryBytes {
			return out.String() + cut
		}
		out.WriteString(line + "\n")
	}
	return out.String()
}

// Text writes the worst cells as a table for a terminal.
func Text(w io.Writer, r *results.Results) error { return digestOf(r, textRows).terminal(w) }

// ComparisonText writes what changed as a table for a terminal.
func ComparisonText(w io.Writer, c *results.Comparison) error {
	return comparisonDigest(c, textRows).terminal(w)
}

// Summary tells an agent the verdict and the worst cells.
func Summary(r *results.Results) string { return digestOf(r, summaryRows).compact() }

// ComparisonSummary tells an agent the verdict and the largest changes.
func ComparisonSummary(c *results.Comparison) string {
	return comparisonDigest(c, summaryRows).compact()
}
