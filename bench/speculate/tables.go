package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

type trials []trial

func (all trials) where(keep func(trial) bool) trials {
	return slices.DeleteFunc(slices.Clone(all), func(t trial) bool { return !keep(t) })
}

func (all trials) of(m method) trials { return all.where(func(t trial) bool { return t.method == m }) }

// seconds counts a failed trial as one that never ended.
func (t trial) seconds() float64 {
	if t.err != nil {
		return math.Inf(1)
	}
	return t.took.Seconds()
}

// percentile is by nearest rank.
func (all trials) percentile(p float64) float64 {
	if len(all) == 0 {
		return math.NaN()
	}
	var times []float64
	for _, t := range all {
		times = append(times, t.seconds())
	}
	slices.Sort(times)
	return times[int(math.Ceil(p*float64(len(times))))-1]
}

func (all trials) mean(value func(trial) float64) (sum float64) {
	for _, t := range all {
		sum += value(t)
	}
	return sum / float64(len(all))
}

// speedup is the baseline's time over m's, summed over the tasks that both got right.
func (all trials) speedup(m method) string { return all.speedupThinking(m, 0) }

// thinking is the seconds that an agent is taken to need for each call. They are added to the times, not waited out.
const thinking = 4

func (all trials) speedupThinking(m method, perCall float64) string {
	var theirs, ours float64
	for _, t := range all.of(m) {
		for _, peer := range all.of(m.peer()) {
			if peer.task.name == t.task.name && peer.round == t.round && peer.err == nil && t.err == nil {
				theirs, ours = theirs+peer.seconds()+perCall*float64(peer.calls), ours+t.seconds()+perCall*float64(t.calls)
			}
		}
	}
	if ours == 0 {
		return "none"
	}
	return fmt.Sprintf("%.2fx", theirs/ours)
}

func duration(seconds float64) string {
	if math.IsInf(seconds, 1) {
		return "failed"
	}
	return fmt.Sprintf("%.2f s", seconds)
}

type report struct{ strings.Builder }

func (r *report) row(cells ...string) { r.WriteString("| " + strings.Join(cells, " | ") + " |\n") }

func (r *report) table(title string, heads ...string) {
	r.WriteString("\n" + title + "\n\n")
	r.row(heads...)
	r.WriteString(strings.Repeat("|---", len(heads)) + "|\n")
}

func (r *report) methods(title string, all trials, list ...variant) {
	r.table(title, "Method", "Success", "p50", "p90", "Speedup", "At 4 s a call", "CPU", "Peak memory", "From the server", "Wasted steps", "Wasted time", "Cache hits")
	for _, v := range list {
		own := all.of(v.method)
		mean := func(format string, value func(trial) float64) string { return fmt.Sprintf(format, own.mean(value)) }
		if len(own) == 0 {
			continue
		}
		hits := ""
		if !v.sequential {
			hits = mean("%.0f", func(t trial) float64 { return float64(t.telemetry.CacheHits) }) +
				mean(" of %.0f", func(t trial) float64 { return float64(t.telemetry.Requests) })
		}
		r.row(v.name, fmt.Sprintf("%d of %d", len(own.where(func(t trial) bool { return t.err == nil })), len(own)),
			duration(own.percentile(0.5)), duration(own.percentile(0.9)), all.speedup(v.method), all.speedupThinking(v.method, thinking),
			mean("%.1f s", func(t trial) float64 { return t.cpu.Seconds() }),
			mean("%.0f MB", func(t trial) float64 { return float64(t.memory) / 1e6 }),
			mean("%.0f KB", func(t trial) float64 { return float64(t.bytes) / 1000 }),
			mean("%.1f", func(t trial) float64 { return float64(t.wastedSteps) }),
			mean("%.1f s", func(t trial) float64 { return t.wasted.Seconds() }), hits)
	}
}

var comparisonHeads = []string{"In turn", "Speculation", "Of that, the commit", "Speedup"}

// comparison is the cells under comparisonHeads.
func (all trials) comparison(k int) []string {
	forks := all.of(method{k: k})
	return []string{
		duration(all.of(method{k: k, sequential: true}).mean(trial.seconds)), duration(forks.mean(trial.seconds)),
		duration(forks.mean(func(t trial) float64 { return t.telemetry.CommitMS / 1000 })), all.speedup(method{k: k}),
	}
}

func (all trials) tables(tasks []task) string {
	var r report
	main := []variant{{"In turn, going back", baseline}, {"Speculation", speculation}}
	r.methods("With 4 candidates. Costs are means for a task; a speedup is the ratio of summed times, and below 1 speculation loses.", all, main...)
	r.methods("With the right path first:", all, variant{"In turn", firstInTurn}, variant{"Speculation", firstForked}, variant{"Speculation, with a `prior` of 0.9 on it", firstFavoured})

	r.table("Where the time and the CPU go, as means:", slices.Concat([]string{"Method", "Snapshot", "Branches", "Commit"}, processKinds)...)
	for _, v := range append(main, variant{"Right path first, in turn", firstInTurn}, variant{"Right path first, with its `prior`", firstFavoured}) {
		cells := []string{v.name}
		add := func(seconds func(trial) float64) { cells = append(cells, duration(all.of(v.method).mean(seconds))) }
		add(func(t trial) float64 { return t.telemetry.SnapshotMS / 1000 })
		add(func(t trial) float64 { return (t.telemetry.SpeculationMS - t.telemetry.SnapshotMS) / 1000 })
		add(func(t trial) float64 { return t.telemetry.CommitMS / 1000 })
		for _, kind := range processKinds {
			add(func(t trial) float64 { return t.cpuOf[kind].Seconds() })
		}
		r.row(cells...)
	}

	r.table("By task:", slices.Concat([]string{"Task", "Right candidate"}, comparisonHeads)...)
	for _, task := range tasks {
		own := all.where(func(t trial) bool { return t.task.name == task.name })
		var places []string
		for _, t := range own.of(baseline) {
			places = append(places, fmt.Sprint(t.right+1))
		}
		r.row(slices.Concat([]string{task.name, strings.Join(places, ", ")}, own.comparison(baseline.k))...)
	}

	r.table("By the place of the right candidate:", append([]string{"Place"}, comparisonHeads...)...)
	for place := range baseline.k {
		if own := all.where(func(t trial) bool { return t.right == place && t.method.peer() == baseline }); len(own) > 0 {
			r.row(append([]string{fmt.Sprint(place + 1)}, own.comparison(baseline.k)...)...)
		}
	}

	if sample := all.where(func(t trial) bool { return t.task.sample }); len(sample.of(variants[0].method)) > 0 {
		r.methods("Ablations and strategies, on a sample of the tasks. The default strategy is `first`.", sample,
			slices.Concat(main, variants, []variant{{"No CPU slowdown: in turn", fullSpeed.peer()}, {"No CPU slowdown: speculation", fullSpeed}})...)
		r.table("By the number of candidates, on that sample:", append([]string{"K"}, comparisonHeads...)...)
		for k := 1; k <= maxK; k++ {
			if len(sample.of(method{k: k})) > 0 {
				r.row(append([]string{fmt.Sprint(k)}, sample.comparison(k)...)...)
			}
		}
	}
	if failed := all.where(func(t trial) bool { return t.err != nil }); len(failed) > 0 {
		r.table("Failures:", "Task", "Method", "Error")
		for _, t := range failed {
			r.row(t.task.name, fmt.Sprintf("%+v", t.method), strings.NewReplacer("|", `\|`, "\n", "; ").Replace(t.err.Error()))
		}
	}
	return r.String()
}
