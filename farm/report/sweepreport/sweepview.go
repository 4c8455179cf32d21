package sweepreport

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"slowlane/farm"
	"slowlane/farm/sweep/results"
)

// What the HTML report shows in full. The rest is counted.
const (
	maxCards       = 150
	openCards      = 3
	maxLoadCharts  = 48
	openLoadCharts = 3
	maxFailures    = 20
)

// sweepView is what the templates draw of a sweep.
type sweepView struct {
	*results.Results
	Title, Took  string
	Banner       banner
	Paired       *comparisonView
	Grid         *grid
	Cards        []card
	MoreCards    int
	Loads        []loadView
	FoldedLoads  []loadView
	MoreLoads    int
	Failures     []*failureGroup
	MoreFailures int
}

// card is a cell in full.
type card struct {
	*results.Cell
	Anchor, Page, Under, Tone, Gist string
	Open                            bool
	Problems, Notes                 []string
	Rows                            []cardRow
	Link, LinkText                  string
}

type cardRow struct {
	results.Stats
	Metric string
	Limit  *float64
	Missed bool
	Strip  strip
}

// Interval is the median's confidence interval, with its level.
func (r cardRow) Interval() string {
	if r.Confidence == 0 {
		return none
	}
	return fmt.Sprintf("%s – %s (%d%%)", Value(r.Metric, r.CILow), Value(r.Metric, r.CIHigh), int(r.Confidence*100))
}

type loadView struct {
	Page, Condition, Growth string
	Metrics                 []string
	Chart                   *loadChart
	Rows                    [][]string
}

func viewOf(r *results.Results) *sweepView {
	t, origin := r.Summary, r.Origin()
	v := &sweepView{Results: r, Title: shortLine(cmp.Or(r.Name, origin, r.ID), 120)}
	if !r.StartedAt.IsZero() && r.FinishedAt.After(r.StartedAt) {
		v.Took = r.FinishedAt.Sub(r.StartedAt).Round(time.Second).String()
	}
	v.Banner = banner{Tone: "good", Headline: headline(r), Doubts: newDigest(true, "", "", doubts(r)).doubts, Tiles: []tile{
		{Name: "Cells", Value: count(t.Cells)}, alarm("Over budget", t.CellsOverBudget, "poor"), {Name: "Runs", Value: count(t.Runs)},
		alarm("Failed runs", t.FailedRuns, "poor"), alarm("Contended runs", t.ContendedRuns, "fair"), alarm("Retries", t.Retries, ""),
	}}
	if t.CellsFailed+t.CellsOverBudget+len(r.Unchecked) > 0 {
		v.Banner.Tone = "poor"
	} else if t.Runs < t.PlannedRuns || r.HasMarks() {
		v.Banner.Tone = "fair"
	}

	if r.Comparison != nil {
		v.Paired = comparisonViewOf(r.Comparison)
		if v.Banner.Tone == "good" || v.Paired.Banner.Tone == "poor" {
			v.Banner.Tone = v.Paired.Banner.Tone
		}
	}
	worst := worstFirst(r)
	cards, _ := first(foldCells(worst[:len(worst)-t.CellsPending]), maxCards)
	anchors := map[*results.Cell]string{}
	for i, group := range cards {
		k := cardOf(group, origin)
		k.Anchor, k.Open = fmt.Sprint("sl-cell-", i+1), i < openCards
		for _, c := range group {
			anchors[c] = k.Anchor
		}
		v.Cards = append(v.Cards, k)
	}
	v.MoreCards = len(worst) - total(cards)
	v.drawGrid(worst, anchors, origin)
	v.drawLoads(origin)
	v.Failures, v.MoreFailures = first(failures(r, origin), maxFailures)
	return v
}

func (v *sweepView) drawGrid(worst []*results.Cell, anchors map[*results.Cell]string, origin string) {
	byKey := make(map[results.CellKey]*results.Cell, len(worst))
	ranked, planned := make([]results.CellKey, len(worst)), make([]results.CellKey, len(worst))
	for i, c := range worst {
		byKey[c.CellKey], ranked[i], planned[i] = c, c.CellKey, v.Cells[i].CellKey
	}
	v.Grid = newGrid("sl-metric", ranked, planned)
	metrics := measured(v.Results, timings(v.JourneyIDs()))
	if len(metrics) == 0 {
		metrics = []string{farm.MetricLCP}
	}
	for _, id := range metrics {
		low, high := bandsOf(id)
		good, poor := Value(id, low), Value(id, high)
		legend := []gridCell{{Class: "h1", Text: "good, up to " + good}, {Class: "h3", Text: "fair"}, {Class: "h5", Text: "poor, above " + poor}}
		if results.HigherIsBetter(id) {
			legend[0].Text, legend[2].Text = "good, from "+good, "poor, below "+poor
		}
		if v.HasMarks() {
			legend = append(legend, gridCell{Class: "marked", Text: "* contended, † cut off"})
		}
		v.Grid.addLayer(id, origin, append(legend, gridCell{Class: "over", Text: "over budget"}), func(k results.CellKey) gridCell {
			return gridCellOf(byKey[k], id, anchors[byKey[k]])
		})
	}
}

func gridCellOf(c *results.Cell, id, anchor string) gridCell {
	switch {
	case c == nil:
		return gridCell{}
	case len(c.Problems) > 0:
		return gridCell{Text: shortLine(outcomeName(c.Problems[0].Code), 20), Class: "broken", Anchor: anchor}
	case c.Status == results.CellFailed:
		return gridCell{Text: "failed", Class: "broken", Anchor: anchor}
	}
	g := gridCell{Text: medianOf(c, id), Anchor: anchor}
	if s, ok := c.Stats[id]; ok {
		g.Class = fmt.Sprint("h", heat(id, s.Median))
	}
	switch mark, _ := c.Mark(); {
	case mark == results.MarkPartial:
		g.Class, g.Says, g.Text = "marked", "cut off, so a lower bound", g.Text+"†"
	case mark != "":
		g.Class, g.Says, g.Text = "marked", mark, g.Text+"*"
	case c.Contended > 0:
		g.Text += "*"
	}
	if c.Status == results.CellOverBudget && slices.ContainsFunc(c.Verdicts, func(v results.Verdict) bool { return v.Metric == id && !v.Met }) {
		g.Class, g.Says, g.Alarm = g.Class+" over", "over budget", true
	}
	return g
}

func cardOf(group []*results.Cell, origin string) card {
	c := group[0]
	k := card{Cell: c, Under: conditions(c.Condition, len(group)), Page: pageAndEnd(c.URL, c.FinalURLs, origin, 120), Problems: problems(c), Tone: "poor"}
	k.Link, k.LinkText = auditLink(c)
	k.Link = safeLink(k.Link)
	hottest := 0
	var gist []string
	for _, id := range timings(results.JourneyIDs(c)) {
		s, ok := c.Stats[id]
		if c.MedianRun != nil && c.Runs[*c.MedianRun].Reason(id) != "" {
			k.Notes = append(k.Notes, Label(id)+": "+c.Runs[*c.MedianRun].Reason(id))
		}
		if !ok {
			continue
		}
		row := cardRow{Stats: s, Metric: id}
		if i := slices.IndexFunc(c.Verdicts, func(v results.Verdict) bool { return v.Metric == id }); i >= 0 {
			row.Limit, row.Missed = &c.Verdicts[i].Limit, !c.Verdicts[i].Met
		}
		row.Strip = newStrip(id, c.Values(id), s, row.Limit)
		k.Rows = append(k.Rows, row)
		if slices.Contains(vitals, id) || isStepDuration(id) {
			hottest = max(hottest, row.Strip.Heat)
			if id != farm.MetricFCP && len(gist) < 7 {
				gist = append(gist, Label(id)+" "+Value(id, s.Median))
			}
		}
	}
	k.Gist = strings.Join(gist, " · ")
	if mark, _ := c.Mark(); mark != "" {
		hottest, k.Gist = max(hottest, 2), k.Gist+" · "+outcomeName(mark)
	}
	if c.Status == results.CellOK {
		k.Tone = []string{"good", "fair", "poor"}[hottest/2]
	}
	if c.Valid == 0 {
		return k
	}
	facts := fmt.Sprintf("%d of %s valid", c.Valid, plural(c.Planned, "run"))
	if c.Contended > 0 {
		facts += fmt.Sprintf(", %d contended", c.Contended)
	}
	if size, ok := c.Stats["total_kb"]; ok {
		facts += fmt.Sprintf("; %s in %s", Value("total_kb", size.Median), plural(int(c.Stats["total_requests"].Median), "request"))
	}
	k.Notes = slices.Concat([]string{facts}, k.Notes, c.Warnings)
	for _, p := range c.Problems[:min(len(c.Problems), 1)] {
		k.Notes = append(k.Notes, p.Hint)
	}
	return k
}

func (v *sweepView) drawLoads(origin string) {
	var series []*loadSeries
	series, v.MoreLoads = first(loadSteps(v.Results), maxLoadCharts)
	metrics := measured(v.Results, []string{farm.MetricLCP, farm.MetricTTFB, farm.MetricTBT, results.MetricINP})
	for _, s := range series {
		load := loadView{Page: shortLine(pageName(s.Key.URL, origin), 70), Condition: shortLine(s.Key.Condition.String(), 80), Metrics: metrics, Chart: newLoadChart(s.Steps)}
		if s.Growth > 0 {
			load.Growth = fmt.Sprintf("LCP ×%.2f", s.Growth)
		}
		for _, c := range s.Steps {
			row := []string{count(c.Users)}
			for _, id := range metrics {
				row = append(row, medianOf(c, id))
			}
			load.Rows = append(load.Rows, append(row, runCount(c)))
		}
		if len(v.Loads) < openLoadCharts {
			v.Loads = append(v.Loads, load)
		} else {
			v.FoldedLoads = append(v.FoldedLoads, load)
		}
	}
}
