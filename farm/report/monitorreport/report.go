// Package monitorreport puts a monitor's changes into words, and its history into CSV.
package monitorreport

import (
	"encoding/csv"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"slowlane/farm"
	"slowlane/farm/monitor"
	"slowlane/farm/report/auditreport"
	"slowlane/farm/report/sweepreport"
	"slowlane/farm/sweep/results"
	"slowlane/internal/clip"
)

// Message tells a change in a few sentences.
func Message(c *monitor.Change) string {
	subject := "The monitor"
	if c.Condition != nil {
		subject = clip.Middle(c.URL, 200) + " (" + c.Condition.String() + ")"
	}
	parts := []string{subject + " " + whatHappened(c)}
	if c.IsBad() {
		parts = append(parts, "First bad run: "+RunName(c.First))
	} else {
		parts = append(parts, "Since run "+RunName(c.First))
	}
	if len(c.Grew) > 0 {
		grown := make([]string, min(len(c.Grew), 3))
		for i := range grown {
			grown[i] = clip.Middle(c.Grew[i].String(), 250)
		}
		parts = append(parts, "What grew: "+strings.Join(grown, "; "))
	}
	switch beside := strings.Join(c.Lab, ", and "); {
	case c.Cause == monitor.CauseLab && beside == "":
		parts = append(parts, "The cause is the lab's")
	case c.Cause == monitor.CauseLab:
		parts = append(parts, "The cause may be the lab's: "+beside)
	case beside != "":
		parts = append(parts, "At the same time "+beside)
	}
	for i, part := range parts {
		parts[i] = strings.TrimSuffix(part, ".") + "."
	}
	return auditreport.Plain(strings.Join(parts, " "))
}

func whatHappened(c *monitor.Change) string {
	switch {
	case c.Kind == monitor.Failed && c.Cause == monitor.CauseLab:
		return "could not be measured: " + c.Reason
	case c.Kind == monitor.Failed:
		return "fails: " + c.Reason
	case c.Kind == monitor.CutOff:
		return "does not finish loading, so its numbers are lower bounds: " + c.Reason
	case c.Kind == monitor.OverBudget:
		return "misses its budget: " + sweepreport.Missed(results.Verdict{Metric: c.Metric, Limit: *c.Limit, Median: c.After, Reason: c.Reason})
	case c.From == monitor.Failed:
		return "works again"
	case c.From == monitor.CutOff:
		return "finishes loading again"
	case c.From == monitor.OverBudget:
		return "meets its " + sweepreport.Label(c.Metric) + " budget again"
	}
	shifts := []string{shift(c.Shift)}
	for _, s := range c.Also[:min(len(c.Also), 4)] {
		shifts = append(shifts, shift(s))
	}
	verb := map[string]string{monitor.Regressed: "got slower", monitor.Recovered: "has recovered", monitor.Improved: "got faster"}[c.Kind]
	return verb + ": " + strings.Join(shifts, ", ")
}

func shift(s monitor.Shift) string {
	text := fmt.Sprintf("%s went from %s to %s", sweepreport.Label(s.Metric), sweepreport.Value(s.Metric, *s.Before), sweepreport.Value(s.Metric, *s.After))
	if *s.Before > 0 {
		ratio := *s.After / *s.Before
		text += fmt.Sprintf(" (%+.0f%%)", 100*(ratio-1))
	}
	return text
}

// Setback tells a regression that lasts in a line.
func Setback(s monitor.Setback) string {
	return auditreport.Plain(clip.Middle(s.Cell, 250)) + ": " + shift(s.Shift) + ", on " + s.FoundAt.UTC().Format(time.DateOnly)
}

// RunName is a run's number, label and time.
func RunName(r monitor.Run) string {
	name := strconv.Itoa(r.Number)
	if r.Label != "" {
		name += " “" + r.Label + "”"
	}
	return name + ", " + r.At.UTC().Format("2006-01-02 15:04 UTC")
}

// slackText keeps a page's words from becoming Slack's links and mentions.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func alertOf(home, id, name string) monitor.Alert {
	a := monitor.Alert{MonitorID: id, Monitor: name, MonitorURL: home + "/#/monitors/" + id, Changes: []monitor.Change{}}
	a.Text = fmt.Sprintf("Slowlane monitor <%s|%s>", slackText.Replace(a.MonitorURL), slackText.Replace(auditreport.Plain(name)))
	return a
}

// Stopped is the body that tells a webhook why a monitor no longer runs.
func Stopped(home, id, name string, why *farm.Error) monitor.Alert {
	a := alertOf(home, id, name)
	a.Stopped, a.Text = why, a.Text+slackText.Replace(" has stopped: "+why.Message+". "+why.Hint)
	return a
}

// Alert is the body that tells a webhook of one run's changes. home is the address of the farm's web page.
func Alert(home, id, name string, changes []monitor.Change) monitor.Alert {
	const mostTold, mostListed = 8, 25
	a := alertOf(home, id, name)
	a.Changes = changes[:min(len(changes), mostListed)]
	a.MoreChanges = len(changes) - len(a.Changes)
	lines := []string{a.Text + ":"}
	for _, c := range changes[:min(len(changes), mostTold)] {
		line := "• " + slackText.Replace(c.Message)
		if c.First.SweepID != "" {
			line += fmt.Sprintf(" <%s|Its sweep>", slackText.Replace(home+"/#/sweeps/"+c.First.SweepID))
		}
		lines = append(lines, line)
	}
	if more := len(changes) - mostTold; more > 0 {
		lines = append(lines, fmt.Sprintf("And %d more.", more))
	}
	a.Text = strings.Join(lines, "\n")
	return a
}

// CSVHeader names the columns of WriteCSV.
func CSVHeader() []string {
	return strings.Fields("run at label url device network cpu users metric median spread again runs status fidelity mark reason browser benchmark_index sweep_id")
}

// WriteCSV writes a row for each metric of each cell of a point. A cell, or a point, with no numbers has one row.
func WriteCSV(out *csv.Writer, p monitor.Point) error {
	number := func(values map[string]float64, id string) string {
		if v, ok := values[id]; ok {
			return strconv.FormatFloat(v, 'f', -1, 64)
		}
		return ""
	}
	cells, text := p.Cells, sweepreport.Inert
	if len(cells) == 0 {
		cells = []monitor.Reading{{Status: monitor.Unmeasured, Reason: p.Failure}}
	}
	for _, c := range cells {
		ids, cpu := slices.Sorted(maps.Keys(c.Medians)), ""
		if len(ids) == 0 {
			ids = []string{""}
		}
		if c.URL != "" {
			cpu = c.CPU()
		}
		for _, id := range ids {
			if err := out.Write([]string{
				strconv.Itoa(p.Number), p.At.UTC().Format(time.RFC3339), text(p.Label), text(c.URL), text(c.Device), text(c.Network), cpu, strconv.Itoa(c.Users),
				text(id), number(c.Medians, id), number(c.Spreads, id), number(c.Again, id), strconv.Itoa(c.Runs), c.Status, c.Fidelity, c.Mark, text(c.Reason),
				text(p.Browser), strconv.FormatFloat(p.BenchmarkIndex, 'f', -1, 64), p.SweepID,
			}); err != nil {
				return err
			}
		}
	}
	return nil
}
