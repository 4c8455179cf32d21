package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"slowlane/bench/internal/rig"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
	"slowlane/internal/wait"
)

const (
	// farms share the machine, and know nothing of each other.
	farms = 2
	// sweptRuns is how many runs each side has when it is swept by itself.
	sweptRuns = sweep.DefaultRuns
)

// measureAlarms compares the page with itself while the server drifts and a neighbour comes and goes.
func measureAlarms(ctx context.Context, count, pairs int) error {
	began := time.Now()
	site, err := serve(func(*http.Request) time.Duration { return drift(time.Since(began)) })
	if err != nil {
		return err
	}
	defer site.Close()
	taken := make([]*results.Results, count)
	group, ctx := errgroup.WithContext(ctx)
	go neighbour(ctx)
	for first := range farms {
		group.Go(func() error {
			f, err := rig.StartFarm(ctx, "up")
			if err != nil {
				return err
			}
			defer f.Stop()
			for i := first; i < count; i += farms {
				if taken[i], err = f.Measure(ctx, rig.Pair(site.URL+"/a/", site.URL+"/b/", pairs)); err != nil {
					return err
				}
				fmt.Fprintf(os.Stderr, "comparison %d at %.0f s: %s, passed %t\n", i+1, time.Since(began).Seconds(), taken[i].Comparison.Verdict, taken[i].Comparison.Passed)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return printAlarms(taken, pairs)
}

// drift is the server's delay: from 0 to 400 ms, in two waves that do not keep step.
func drift(since time.Duration) time.Duration {
	wave := func(seconds float64) float64 { return 1 + math.Sin(2*math.Pi*since.Seconds()/seconds) }
	return time.Duration((130*wave(97) + 70*wave(41)) * float64(time.Millisecond))
}

// neighbour keeps a core busy for 3 to 10 s, and rests for twice that.
func neighbour(ctx context.Context) {
	random := rand.New(rand.NewPCG(1, 1))
	spell := func() time.Duration { return time.Duration(3000+random.IntN(7000)) * time.Millisecond }
	for wait.Sleep(ctx, 2*spell()) {
		for end := time.Now().Add(spell()); time.Now().Before(end); {
			continue
		}
	}
}

// tally counts the comparisons of one way.
type tally struct{ comparisons, alarms, gains int }

func (t *tally) add(c *results.Comparison) {
	t.comparisons, t.alarms, t.gains = t.comparisons+1, t.alarms+one(!c.Passed), t.gains+one(c.Verdict == results.Improved)
}

func (t *tally) print(way string, hasTarget bool) {
	target := ""
	if hasTarget {
		target = rig.Verdict(20*t.alarms <= t.comparisons)
	}
	fmt.Printf("| %s | %d | %d | %d | %s |\n", way, t.comparisons, t.alarms, t.gains, target)
}

func printAlarms(taken []*results.Results, pairs int) error {
	var paired, chained, swept tally
	for i, r := range taken {
		paired.add(r.Comparison)
		c, err := results.CompareVariants(chain(slices.Concat(taken[i:], taken[:i])), results.CompareOptions{})
		if err != nil {
			return err
		}
		chained.add(c)
		if len(r.Cells[1].Runs) < 2*sweptRuns { // It was decided early.
			continue
		}
		if c, err = results.Compare(alone(r, r.Cells[0].Runs[:sweptRuns]), alone(r, r.Cells[1].Runs[sweptRuns:2*sweptRuns]), results.CompareOptions{}); err != nil {
			return err
		}
		swept.add(c)
	}
	fmt.Println("| Way | Comparisons | False alarms | False gains | Target: 5% alarms |\n|---|--:|--:|--:|---|")
	paired.print(fmt.Sprintf("In pairs, up to %d", pairs), true)
	chained.print(fmt.Sprintf("In pairs, chained up to %d", sweep.DefaultRounds), true)
	swept.print(fmt.Sprintf("Two sweeps of %d runs", sweptRuns), false)
	fmt.Println()
	return nil
}

// chain is the comparison that the first of these would have been, had it gone on with the pairs of the others.
func chain(taken []*results.Results) *results.Results {
	long := *taken[0]
	long.Cells = slices.Clone(long.Cells)
	for side := range long.Cells {
		var runs []results.Run
		for _, r := range taken {
			for _, run := range r.Cells[side].Runs {
				run.Round = len(runs)
				runs = append(runs, run)
			}
		}
		runs = runs[:min(len(runs), sweep.DefaultRounds)]
		long.Cells[side].Runs, long.Cells[side].Planned = runs, len(runs)
	}
	long.Summarize()
	return &long
}

// alone is a sweep without variants that took these runs.
func alone(r *results.Results, runs []results.Run) *results.Results {
	cell := results.Cell{CellKey: r.Cells[0].CellKey, Planned: len(runs), Runs: slices.Clone(runs)}
	cell.Variant = ""
	for i := range cell.Runs {
		cell.Runs[i].Round, cell.Runs[i].FinalURL = i, cell.URL
	}
	swept := &results.Results{Version: results.Version, ID: r.ID, State: r.State, Setup: r.Setup, Cells: []results.Cell{cell}}
	swept.Summarize()
	return swept
}
