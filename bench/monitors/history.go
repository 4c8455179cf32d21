package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"math"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"slowlane/bench/internal/rig"
	"slowlane/farm"
	"slowlane/farm/monitor"
	"slowlane/farm/monitor/watch"
	"slowlane/farm/sweep"
	"slowlane/queue"
)

const monitors, days, pagesOfEach = 100, 365, 10

// measureHistory stores a year of simulated points as a farm does, and opens one monitor's chart in a browser.
func measureHistory(ctx context.Context, pages []page, random *mathrand.Rand) error {
	server, err := queue.StartPrivate(ctx, "", "")
	if err != nil {
		return err
	}
	defer server.Stop()
	f, err := rig.StartFarm(ctx, "api", "SLOWLANE_REDIS="+server.URL)
	if err != nil {
		return err
	}
	defer f.Stop()
	store, err := queue.Open(ctx, server.URL, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer store.Close()
	options, _ := redis.ParseURL(server.URL) // our own
	inspector := redis.NewClient(options)
	defer inspector.Close()
	usedMB := func() float64 {
		bytes, _ := strconv.ParseFloat(inspector.InfoMap(ctx, "memory").Item("Memory", "used_memory"), 64)
		return bytes / 1e6
	}
	before, id := usedMB(), ""
	for range monitors {
		if id, err = fill(ctx, f, store, pages, random); err != nil {
			return err
		}
	}
	used := usedMB() - before
	fmt.Printf("\nA SIMULATED year of %d daily monitors of %d cells takes %.0f MB of Redis, or %.0f bytes for a cell's point.\n\n", monitors, 2*pagesOfEach, used, used*1e6/(monitors*days*2*pagesOfEach))
	chart := exec.CommandContext(ctx, "node", "bench/monitors/chart.js", f.URL, id)
	chart.Env, chart.Stdout, chart.Stderr = f.Env, os.Stdout, os.Stderr
	return chart.Run()
}

// fill makes a paused monitor with a year of points. Its addresses are random, and each cell has levels of its own, or they would
// compress better than real ones.
func fill(ctx context.Context, f *rig.Farm, store *queue.Store, pages []page, random *mathrand.Rand) (id string, err error) {
	plan := sweep.Plan{Networks: []string{"Slow 4G", "Fast 4G"}}
	for range pagesOfEach {
		plan.URLs = append(plan.URLs, "https://shop.example/products/"+strings.ToLower(rand.Text()))
	}
	m, err := f.CreateMonitor(ctx, monitor.Request{Plan: &plan, Settings: monitor.Settings{Schedule: new("@daily"), Paused: new(true)}})
	if err != nil {
		return "", err
	}
	r, err := store.Monitor(ctx, m.ID)
	if err != nil {
		return "", err
	}
	s, levels := newSimulation(pages, m.Cells, 0.01, random), make([]float64, m.Cells)
	for i := range levels {
		levels[i] = 0.5 + 2*random.Float64()
	}
	for day := range days {
		p := monitor.Point{
			Run:     monitor.Run{Number: day + 1, At: farm.Now().AddDate(0, 0, day-days).Truncate(time.Millisecond), SweepID: farm.KeyedID("sweep", rand.Text())},
			Browser: "HeadlessChrome/156.0.7000.100", BenchmarkIndex: 2000, Rules: farm.MeasuringRules, PlanVersion: 1,
		}
		for i, level := range levels {
			cell := s.read(i, level)
			cell.URL, cell.Network = plan.URLs[i/2], plan.Networks[i%2]
			for _, size := range append(monitor.Sizes(), "total_kb") {
				cell.Medians[size] = monitor.Rounded(size, 300*math.Abs(math.Sin(levels[i/2]*float64(size[0]))))
			}
			p.Cells = append(p.Cells, cell)
		}
		r.Last, r.Health = &p.Run, monitor.HealthSteady
		if _, err := store.SaveMonitor(ctx, r, watch.Write{Point: &p}); err != nil {
			return "", err
		}
	}
	return m.ID, nil
}
