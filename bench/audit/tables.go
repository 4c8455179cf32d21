package main

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"

	"slowlane/bench/internal/rig"
	"slowlane/farm"
	"slowlane/internal/median"
)

// A target is met within its share of Lighthouse's value, or within its absolute amount.
var targets = []struct {
	id, title, format, text string
	share, absolute         float64
}{
	{farm.MetricFCP, "FCP ms", "%.0f", "FCP within 10% or 100 ms", 0.1, 100},
	{farm.MetricLCP, "LCP ms", "%.0f", "LCP within 10% or 100 ms", 0.1, 100},
	{farm.MetricSI, "Speed Index ms", "%.0f", "Speed Index within 10% or 100 ms", 0.1, 100},
	{farm.MetricTBT, "TBT ms", "%.0f", "TBT within 20% or 50 ms", 0.2, 50},
	{farm.MetricCLS, "CLS", "%.3f", "CLS within 0.005", 0, 0.005},
	{score, "Score", "%.0f", "Score within 5 points", 0, 5},
}

var costs = []struct {
	id, title string
	limit     float64
	// onMedian holds the median page to the limit, and not each.
	onMedian bool
}{{wall, "Wall time", 0.4, true}, {cpu, "CPU time", 0.25, false}}

type series []sample

func (s series) of(page, tool string) series {
	return slices.DeleteFunc(slices.Clone(s), func(s sample) bool { return s.Page != page || s.Tool != tool })
}

// median is NaN, which meets no target, if any run lacks the value.
func (s series) median(id string) float64 {
	var values []float64
	for _, run := range s {
		v, ok := run.Values[id]
		if !ok {
			return math.NaN()
		}
		values = append(values, v)
	}
	return median.Of(values)
}

// element is the LCP element of the most runs.
func (s series) element() string {
	count := map[string]int{}
	for _, run := range s {
		count[run.Element]++
	}
	return slices.MaxFunc(s, func(a, b sample) int { return cmp.Compare(count[a.Element], count[b.Element]) }).Element
}

// table is a Markdown table.
type table struct{ strings.Builder }

func (t *table) row(cells ...string) {
	first := t.Len() == 0
	t.WriteString("| " + strings.Join(cells, " | ") + " |\n")
	if first {
		t.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
	}
}

func tables(pages []rig.Page, samples series, runs int) string {
	var goals []string
	heads, costHeads := []string{"Page"}, []string{"Page"}
	for _, t := range targets {
		heads, goals = append(heads, t.title), append(goals, t.text)
	}
	const sameElement = "The same LCP element"
	goals = append(goals, sameElement)
	for _, c := range costs {
		costHeads, goals = append(costHeads, c.title+" s", "Ratio"), append(goals, fmt.Sprintf("%s at most %gx", c.title, c.limit))
	}
	var metrics, cost, verdicts table
	metrics.row(append(heads, "LCP element")...)
	cost.row(costHeads...)

	missed, ofLimit, contended := map[string][]string{}, map[string][]float64{}, 0
	for _, p := range pages {
		judge := func(goal string, met bool, cell string) string {
			if met {
				return cell
			}
			missed[goal] = append(missed[goal], p.Name)
			return "**" + cell + "**"
		}
		ours, theirs := samples.of(p.Name, slowlane), samples.of(p.Name, lighthouse)
		for _, run := range ours {
			if run.Contended {
				contended++
			}
		}
		cells := []string{p.Name}
		for _, t := range targets {
			a, b := ours.median(t.id), theirs.median(t.id)
			cells = append(cells, judge(t.text, math.Abs(a-b) <= max(t.share*b, t.absolute), fmt.Sprintf(t.format+" / "+t.format, a, b)))
		}
		a, b := ours.element(), theirs.element()
		cell := "same"
		if a != b || a == "" {
			cell = fmt.Sprintf("`%s` / `%s`", cmp.Or(a, "none"), cmp.Or(b, "none"))
		}
		metrics.row(append(cells, judge(sameElement, cell == "same", cell))...)

		cells = []string{p.Name}
		for i, c := range costs {
			a, b := ours.median(c.id), theirs.median(c.id)
			cells = append(cells, fmt.Sprintf("%.1f / %.1f", a, b), judge(goals[len(targets)+1+i], c.onMedian || a/b <= c.limit, fmt.Sprintf("%.2f", a/b)))
			if goal := goals[len(targets)+1+i]; c.onMedian {
				ofLimit[goal] = append(ofLimit[goal], a/b/c.limit)
			}
		}
		cost.row(cells...)
	}

	verdicts.row("Target", "Pages", "Result")
	for _, goal := range goals {
		result := "met"
		if len(missed[goal]) > 0 {
			result = "missed on " + strings.Join(missed[goal], ", ")
		}
		judged := fmt.Sprintf("%d of %d", len(pages)-len(missed[goal]), len(pages))
		if shares := ofLimit[goal]; shares != nil {
			judged, result = "the median", map[bool]string{true: "met", false: "missed"}[median.Of(shares) <= 1]
		}
		verdicts.row(goal, judged, result)
	}
	return fmt.Sprintf("`slowlane audit` / the Lighthouse %s CLI with `--throttling-method=devtools --only-categories=performance`. "+
		"Both use %s as `mobile` on Slow 4G at 4x, on %d cores. Medians of %d interleaved runs; a bold cell misses its target. "+
		"Slowlane called %d of its %d runs contended.\n\n%s\n"+
		"Each time is that of the whole command, with starting Chrome and writing the reports. CPU time includes Chrome's.\n\n%s\n%s",
		samples.of(pages[0].Name, lighthouse)[0].Version, samples.of(pages[0].Name, slowlane)[0].Version, runtime.NumCPU(), runs,
		contended, runs*len(pages), &metrics, &cost, &verdicts)
}
