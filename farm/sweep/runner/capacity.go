package runner

import (
	"context"
	"math"
	"slices"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/ledger"
	"slowlane/farm/sweep"
)

// windowPerCore is a little more than the runs that a core holds, so that the next one is in the queue
// when a share comes free. A wider window would only make sessions and other sweeps wait longer.
const windowPerCore = 5

// pairedPerCore leaves a comparison's run a second core, on which the next browser starts. Runs that share their
// cores differ so much more that the added pairs take longer than the sharing saves.
const pairedPerCore = 0.5

// capacity counts the browsers that the workers have slots for, and perCore for each core.
func capacity(workers []farm.WorkerInfo, perCore float64) (browsers int) {
	slots, cores := map[string]int{}, map[string]float64{}
	for _, w := range workers {
		slots[w.Host], cores[w.Host] = slots[w.Host]+w.Slots, max(cores[w.Host], w.Cores)
	}
	for host := range slots {
		if cores[host] > 0 { // else a cluster keeps the count of CPU
			slots[host] = min(slots[host], max(1, int(math.Min(cores[host]*perCore, sweep.MaxRuns))))
		}
		browsers += slots[host]
	}
	return browsers
}

func (s *Sweeper) tend(ctx context.Context, now bool) error {
	return s.Store.TendSweeps(ctx, now, func() (Window, error) {
		current, err := s.Sessions.Ledger(ctx)
		window := Window{Browsers: capacity(current.Workers, windowPerCore), Sessions: map[string]int{}}
		for _, c := range current.Held {
			if !c.Run && c.Owner != "" {
				window.Sessions[c.Owner]++
			}
		}
		return window, err
	})
}

// What a run of a typical page takes.
const (
	typicalCPU   = 1.5 // seconds, with its browser's start
	overhead     = 1.5 // seconds to start a browser, see that the page is quiet and read the trace
	mainThread   = 0.3 // seconds, unthrottled
	roundTrips   = 4
	pageBytes    = 400_000
	secondsAStep = 0.5
)

// typicalRun is the seconds that a run of a typical page takes under a column's conditions, and the cores that it uses meanwhile.
func (g *grid) typicalRun(column int) (seconds, cores float64, cpu emulation.CPU) {
	p, _ := g.Columns[column].Conditions.Resolve(emulation.Host{MaxCPURate: emulation.HighestCPURate, Index: 2000}) // it was checked
	seconds = overhead + mainThread*p.CPU.Rate + roundTrips*p.Network.LatencyMs/1000 + secondsAStep*float64(len(g.Steps))
	if p.Network.Download > 0 {
		seconds += pageBytes / p.Network.Download
	}
	return seconds, typicalCPU / seconds, p.CPU
}

// estimate is the seconds that a sweep would take on an idle farm, if its pages were typical ones.
func estimate(g *grid, r *Record, workers []farm.WorkerInfo) (seconds float64) {
	longestLane := len(slices.MaxFunc(g.Lanes, func(a, b []int) int { return len(a) - len(b) }))
	rounds := g.Rounds
	if len(g.Variants) > 0 {
		rounds = min(rounds, usualRounds) * len(g.Variants)
	}
	for column := range g.Columns {
		run, cores, cpu := g.typicalRun(column)
		room := capacity(workers, 1/ledger.Share(cpu.Engine, cpu.Rate, 0, true, withHeadroom(cores)))
		for _, limit := range []int{r.AtOnce, r.Caller.Quotas.Sessions} {
			if limit > 0 {
				room = min(room, limit)
			}
		}
		for _, users := range g.Users {
			waves := max(float64(len(g.URLs))/float64(max(1, room/users)), float64(longestLane)/float64(r.PerOrigin))
			seconds += min(run, float64(g.TimeoutS)) * waves * float64(rounds)
		}
	}
	return math.Ceil(max(seconds, overhead))
}
