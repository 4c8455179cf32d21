package sweepreport

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"slowlane/farm"
	"slowlane/farm/sweep/results"
)

// What the HTML form of a comparison lists.
const (
	maxChangeRows = 300
	maxUnmatched  = 50
)

// comparisonView is what the templates draw of a comparison.
type comparisonView struct {
	*results.Comparison
	Title, Method string
	Banner        banner
	Grid          *grid
	Rows          []changeRow
	MoreRows      int
	Unmatched     []string
	MoreUnmatched int
}

type changeRow struct {
	*results.Change
	Anchor, Page, Under, Moved string
	Strip                      *pairStrip
}

// Class is the style of the row's outcome.
func (r changeRow) Class() string { return outcomeClass(r.Outcome) }

func comparisonViewOf(c *results.Comparison) *comparisonView {
	origin := changesOrigin(c)
	v := &comparisonView{Comparison: c, Method: comparisonMethod(c), Title: sidesOf(c)}
	v.Banner = banner{Tone: "good", Headline: comparisonHeadline(c), Doubts: newDigest(true, "", "", comparisonDoubts(c)).doubts}
	if !c.Passed {
		v.Banner.Tone = "poor"
	} else if results.IsOpen(c.Verdict) || c.Base.MissingRuns+c.Head.MissingRuns > 0 {
		v.Banner.Tone = "fair"
	}
	tones := map[string]string{results.Regressed: "poor", results.TooFewRuns: "fair", results.Improved: "good"}
	for _, outcome := range shownOutcomes(c) {
		name := outcomeName(outcome)
		v.Banner.Tiles = append(v.Banner.Tiles, alarm(strings.ToUpper(name[:1])+name[1:], c.Counts[outcome], tones[outcomeClass(outcome)]))
	}

	var listed [][]*results.Change
	listed, v.MoreRows = first(notable(c), maxChangeRows)
	anchors := map[*results.Change]string{}
	for i, group := range listed {
		for _, ch := range group {
			anchors[ch] = fmt.Sprint("sl-change-", i+1)
		}
		ch := group[0]
		v.Rows = append(v.Rows, changeRow{ch, anchors[ch], pageAndEnd(ch.URL, []string{endOf(c, ch)}, origin, 90), conditions(ch.Condition, len(group)), delta(ch), newPairStrip(ch)})
	}
	v.drawGrid(anchors, origin)

	for i, keys := range [][]results.CellKey{c.OnlyInBase, c.OnlyInHead} {
		keys, more := first(keys, maxUnmatched)
		for _, k := range keys {
			v.Unmatched = append(v.Unmatched, fmt.Sprintf("%s (%s): only in the %s", shortLine(pageName(k.URL, origin), 120), shortLine(k.Condition.String(), 80), []string{"base", "head"}[i]))
		}
		v.MoreUnmatched += more
	}
	return v
}

func (v *comparisonView) drawGrid(anchors map[*results.Change]string, origin string) {
	type place struct {
		results.CellKey
		metric string
	}
	byPlace := make(map[place]*results.Change, len(v.Changes))
	ranked := make([]results.CellKey, len(v.Changes))
	var metrics []string // that of the worst change comes first, and so is the one shown
	for i := range v.Changes {
		ch := &v.Changes[i]
		at := place{ch.CellKey, ch.Metric}
		byPlace[at], ranked[i] = cmp.Or(byPlace[at], ch), ch.CellKey
		if ch.Metric != "" && !slices.Contains(metrics, ch.Metric) {
			metrics = append(metrics, ch.Metric)
		}
	}
	if metrics == nil {
		metrics = []string{farm.MetricLCP}
	}
	ids := results.MetricIDs()
	metrics, _ = first(metrics, len(ids)+maxStepMetrics)
	placeOf := func(id string) uint { return uint(slices.Index(ids, id)) } // That of a step comes last.
	slices.SortFunc(metrics[min(len(v.Rows), 1):], func(a, b string) int { return cmp.Or(cmp.Compare(placeOf(a), placeOf(b)), strings.Compare(a, b)) })
	v.Grid = newGrid("sl-changed", ranked, slices.SortedFunc(slices.Values(ranked), func(a, b results.CellKey) int {
		return cmp.Or(cmp.Compare(b.Device, a.Device), cmp.Compare(b.Network, a.Network))
	}))
	var legend []gridCell
	for _, outcome := range shownOutcomes(v.Comparison) {
		legend = append(legend, gridCell{Class: outcomeClass(outcome), Text: outcomeName(outcome)})
	}
	for _, id := range metrics {
		v.Grid.addLayer(id, origin, legend, func(k results.CellKey) gridCell {
			ch := cmp.Or(byPlace[place{k, id}], byPlace[place{k, ""}])
			if ch == nil {
				return gridCell{}
			}
			cell := gridCell{Text: "no data", Class: outcomeClass(ch.Outcome), Anchor: anchors[ch], Alarm: ch.Fails && ch.Metric == id}
			if ch.Delta != nil {
				cell.Text, _, _ = strings.Cut(delta(ch), " (")
			}
			if ch.Outcome != results.Unchanged {
				cell.Says = outcomeName(ch.Outcome)
			}
			return cell
		})
	}
}
