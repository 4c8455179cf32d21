package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"slowlane/emulation/governor/procfs"
	"slowlane/internal/median"
)

var crowdSizes = []int{1, 2, 4, 6, 8}

// openWork loads the page of fixed work, and returns how many of its steps take
// a millisecond.
func (b *bench) openWork(l *lease) float64 {
	const steps = 20e6
	l.navigate(l.tab, b.site+"/work.html")
	return steps / min(l.number("work(%.0f)", steps), l.number("work(%.0f)", steps))
}

// slowdown times an expression with and without a throttle. They take turns,
// since a shared host's speed drifts.
func (b *bench) slowdown(l *lease, engine string, rate float64, expression string) float64 {
	var ratios []float64
	before := l.number("%s", expression)
	for range b.rounds {
		l.throttle(engine, rate)
		throttled := l.number("%s", expression)
		l.unthrottle()
		after := l.number("%s", expression)
		ratios, before = append(ratios, 2*throttled/(before+after)), after
	}
	return median.Of(ratios)
}

func (b *bench) rates() {
	l := b.launch()
	defer l.close()
	perMs := b.openWork(l)
	heading("Slowdown of 60 ms of fixed work", "In", "Asked", "`cdp`", "`governor`", "Within 10%")
	for _, place := range []string{"page", "worker", "cross-site frame"} {
		for _, rate := range []float64{2, 4, 6} {
			work := fmt.Sprintf("workIn(%q, %.0f)", place, 60*perMs)
			cdp, governor := b.slowdown(l, "cdp", rate, work), b.slowdown(l, "governor", rate, work)
			row(place, fmt.Sprintf("%gx", rate), times(cdp), times(governor), within(governor, rate, 10))
		}
	}
}

func (b *bench) shortTasks() {
	l := b.launch()
	defer l.close()
	perMs := b.openWork(l)
	heading("Lone short tasks, asked for 4x", "Task", "`cdp`", "`governor`")
	for _, ms := range []float64{0.25, 0.5, 1, 2, 10} {
		tasks := fmt.Sprintf("loneTasks(%.0f, %.0f)", ms*perMs, min(50/ms, 16))
		row(fmt.Sprintf("%g ms", ms), times(b.slowdown(l, "cdp", 4, tasks)), times(b.slowdown(l, "governor", 4, tasks)))
	}
}

func (b *bench) crowd() {
	leases, closeAll := b.launchMany(slices.Max(crowdSizes))
	defer closeAll()
	var perMs float64
	for _, l := range leases {
		perMs = b.openWork(l)
	}
	b.crowded = map[string][]float64{}
	heading("Busy leases at once, each asked for 4x", "Leases", "Work in", "`cdp`", "`governor`", "Within 10%")
	for _, n := range crowdSizes {
		for _, place := range []string{"page", "worker"} {
			// Only the middle piece is timed, when all the others are surely busy.
			work := fmt.Sprintf("(async (w) => (await w(20), [await w(120), await w(20)][0]))((ms) => workIn(%q, ms * %.0f))", place, perMs)
			got := map[string]float64{}
			for _, engine := range engines {
				got[engine] = b.crowdedSlowdown(leases[:n], engine, work)
				if place == "page" {
					b.crowded[engine] = append(b.crowded[engine], got[engine])
				}
			}
			target := "no target"
			if n <= 6 {
				target = within(got["governor"], 4, 10)
			}
			row(strconv.Itoa(n), place, times(got["cdp"]), times(got["governor"]), target)
		}
	}
}

// crowdedSlowdown times work in all the leases at once at 4x, against one of them alone and unthrottled.
func (b *bench) crowdedSlowdown(leases []*lease, engine, work string) float64 {
	run := func(l *lease) float64 { return l.number("%s", work) }
	var ratios []float64
	for range b.rounds {
		before := run(leases[0])
		together(leases, func(l *lease) any { l.throttle(engine, 4); return nil })
		throttled := together(leases, run)
		together(leases, func(l *lease) any { l.unthrottle(); return nil })
		ratios = append(ratios, 2*median.Of(throttled)/(before+run(leases[0])))
	}
	return median.Of(ratios)
}

func (b *bench) idle() {
	l := b.launch()
	defer l.close()
	b.openWork(l)
	cores := func(engine string, rate float64) float64 {
		l.throttle(engine, rate)
		time.Sleep(3 * time.Second)
		start, before := time.Now(), l.cpuTime()
		time.Sleep(5 * time.Second)
		return float64(l.cpuTime()-before) / float64(time.Since(start))
	}
	none, cdp, governor := cores("cdp", 1), cores("cdp", 4), cores("governor", 4)
	heading("Cores used by an idle lease at 4x, Chrome and agent together", "No throttle", "`cdp`", "`governor`", "At most 0.05")
	row(fmt.Sprintf("%.3f", none), fmt.Sprintf("%.3f", cdp), fmt.Sprintf("%.3f", governor), verdict(governor <= 0.05))
}

// cpuTime is that of Chrome and of this process, which plays its agent.
func (l *lease) cpuTime() time.Duration {
	var self syscall.Rusage
	check(os.NewSyscallError("getrusage", syscall.Getrusage(syscall.RUSAGE_SELF, &self)))
	total := time.Duration(self.Utime.Nano() + self.Stime.Nano())
	for _, p := range procfs.Tree(l.PID()) {
		total += procfs.CPUTime(p.PID)
	}
	return total
}
