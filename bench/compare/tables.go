package main

import (
	"fmt"
	"io"
	"slices"
	"time"

	"slowlane/farm"
	"slowlane/farm/sweep/results"
	"slowlane/internal/median"
)

func printTables(w io.Writer, trials []trial, runs int, took time.Duration) {
	var same, slower []*results.Comparison
	byPlace := map[string][]*results.Comparison{}
	var total results.Totals
	for _, t := range trials {
		same, slower = append(same, t.same), append(slower, t.slower)
		byPlace[t.added] = append(byPlace[t.added], t.slower)
		for _, s := range t.totals {
			total.Runs, total.FailedRuns = total.Runs+s.Runs, total.FailedRuns+s.FailedRuns
			total.ContendedRuns, total.Retries = total.ContendedRuns+s.ContendedRuns, total.Retries+s.Retries
		}
	}
	fmt.Fprintln(w, "| Compared with | Comparisons | Alarms | Target | Too few runs | LCP change, ms | TBT change, ms |\n|---|--:|--:|---|--:|--:|--:|")
	row := func(name, target string, all []*results.Comparison) {
		verdicts := map[string]int{}
		for _, c := range all {
			verdicts[c.Verdict]++
		}
		fmt.Fprintf(w, "| %s | %d | %d | %s | %d | %s | %s |\n", name, len(all), verdicts[results.Regressed], target, verdicts[results.TooFewRuns],
			changes(all, farm.MetricLCP), changes(all, farm.MetricTBT))
	}
	row("Itself", "at most 1 in 20", same)
	row("150 ms of blocking script added", "at least 19 in 20", slower)
	for _, place := range []string{"before", "after"} {
		row("- "+place+" the first paint", "", byPlace[place])
	}
	first := trials[0].same
	fmt.Fprintf(w, "\nChanges are the median over the comparisons, with their range. Each sweep is one cell (%s; %s CPU engine) of %d runs, compared with the default options.\n",
		first.Changes[0].Condition, first.Base.Setup.CPUEngine, runs)
	fmt.Fprintf(w, "%d runs in %.0f s: %d failed, %d stayed contended, %d retries.\n", total.Runs, took.Seconds(), total.FailedRuns, total.ContendedRuns, total.Retries)
}

// changes sums up how far a metric's median moved.
func changes(all []*results.Comparison, metric string) string {
	var deltas []float64
	for _, c := range all {
		for _, change := range c.Changes {
			if change.Metric == metric && change.Delta != nil {
				deltas = append(deltas, *change.Delta)
			}
		}
	}
	n := len(deltas)
	if n == 0 {
		return "-"
	}
	slices.Sort(deltas)
	return fmt.Sprintf("%+.0f (%+.0f to %+.0f)", median.Of(deltas), deltas[0], deltas[n-1])
}
