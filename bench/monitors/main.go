// Command monitors measures how often a monitor raises a false alert, how soon it finds a step, and what a year of
// history costs. The noise is measured; the series are SIMULATED from it. It prints Markdown tables. Run it after make build:
//
//	go run ./bench/monitors [-only alerts|history] [-sweeps 24] [-noise FILE] [-points 20000] [-seed 1]
//
// A smoke run is -sweeps 2 -points 200.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"

	"slowlane/bench/internal/rig"
	"slowlane/farm/monitor"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
)

const noisePages = "python-index,shop,app,news"

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench/monitors:", err)
		os.Exit(1)
	}
}

func run() error {
	only := flag.String("only", "", "alerts or history")
	sweeps := flag.Int("sweeps", 24, "real sweeps that give the noise")
	file := flag.String("noise", "", "a file that keeps those sweeps; if it exists, they are not measured again")
	points := flag.Int("points", 20_000, "simulated points for each row")
	seed := flag.Uint64("seed", 1, "of the simulation")
	flag.Parse()
	if *sweeps < 2 || *points < seriesLength {
		return fmt.Errorf("-sweeps must be 2 or more, and -points %d or more", seriesLength)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	measured, err := noise(ctx, *sweeps, *file)
	if err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(*seed, 0))
	pages := resample(measured, random)
	if *only != "history" {
		printNoise(measured)
		printAlerts(pages, *points, random)
	}
	if *only != "alerts" {
		return measureHistory(ctx, pages, random)
	}
	return nil
}

// noise runs the same default sweep again and again.
func noise(ctx context.Context, sweeps int, file string) (measured []*results.Results, err error) {
	if kept, err := os.ReadFile(file); !errors.Is(err, fs.ErrNotExist) {
		return measured, errors.Join(err, json.Unmarshal(kept, &measured))
	}
	site, err := rig.New("")
	if err != nil {
		return nil, err
	}
	defer site.Close()
	f, err := rig.StartFarm(ctx, "up")
	if err != nil {
		return nil, err
	}
	defer f.Stop()
	var plan sweep.Plan
	pages, _ := rig.Choose(noisePages) // our own names
	for _, page := range pages {
		plan.URLs = append(plan.URLs, site.Site.URL+page.Path)
	}
	for range sweeps {
		r, err := f.Measure(ctx, plan)
		if err != nil {
			return nil, err
		}
		measured = append(measured, r)
	}
	if file != "" {
		kept, _ := json.Marshal(measured) // They came from JSON.
		err = os.WriteFile(file, kept, 0o600)
	}
	return measured, err
}

// page has many readings that a measured page might give.
type page []monitor.Reading

// resample draws, for each reading, one measured sweep and then its runs with replacement. That keeps the drift between
// sweeps, and overstates the noise a little.
func resample(measured []*results.Results, random *rand.Rand) []page {
	const readings = 3000
	pages := make([]page, len(measured[0].Cells))
	for i := range pages {
		for range readings {
			from := measured[random.IntN(len(measured))].Cells[i]
			r := results.Results{Cells: []results.Cell{{CellKey: from.CellKey}}}
			for range from.Runs {
				r.Cells[0].Runs = append(r.Cells[0].Runs, from.Runs[random.IntN(len(from.Runs))])
			}
			r.Summarize()
			pages[i] = append(pages[i], monitor.PointOf(monitor.Run{}, &r).Cells[0])
		}
	}
	return pages
}
