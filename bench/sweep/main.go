// Command sweep measures how many runs a minute `slowlane sweep` takes beside serial Lighthouse, and what
// running them side by side does to their metrics. Run it after make build, on a quiet machine:
//
//	go run ./bench/sweep [-rounds 3] [-runs 5] [-serial-runs 2] [-lighthouse-runs 1] [-pages swagger,shop]
//
// -rounds 1 -runs 2 -serial-runs 1 -pages news is a smoke run. It needs what bench/audit needs.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"slowlane/bench/internal/rig"
	"slowlane/farm"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
	"slowlane/internal/median"
)

const targetSpeedup = 12

// way is one way to measure all pages.
type way struct {
	name               string
	runs               int
	wallS, cpuS        float64
	retried, contended int
	// values holds each run's value, by page and metric.
	values  []map[string][]float64
	version string
}

func (w way) perMinute() float64 { return float64(w.runs) / w.wallS * 60 }

// median is NaN, which meets no target, if no run has the value.
func (w way) median(page int, metric string) float64 {
	v := w.values[page][metric]
	if len(v) == 0 {
		return math.NaN()
	}
	return median.Of(v)
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench/sweep:", err)
		os.Exit(1)
	}
}

func run() error {
	rounds := flag.Int("rounds", 3, "how often each of the two sweeps is run, in turns, as the host's speed drifts")
	runs := flag.Int("runs", 5, "runs of each page in the sweep")
	serialRuns := flag.Int("serial-runs", 2, "runs of each page in the sweep that takes one at a time")
	lighthouseRuns := flag.Int("lighthouse-runs", 1, "Lighthouse runs of each page")
	only := flag.String("pages", "", "the pages to measure, separated by commas (default all)")
	chromeName := flag.String("chrome", os.Getenv("SLOWLANE_CHROME"), "the Chrome of both tools (default the one that Slowlane finds)")
	flag.Parse()
	pages, err := rig.Choose(*only)
	if err != nil {
		return err
	}
	if min(*rounds, *runs, *serialRuns, *lighthouseRuns) < 1 {
		return errors.New("each number of runs must be 1 or more")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	r, err := rig.New(*chromeName)
	if err != nil {
		return err
	}
	defer r.Close()
	var urls []string
	for _, p := range pages {
		urls = append(urls, r.Site.URL+p.Path)
	}
	// The slow ways go first, so that the site has compressed its files before runs compete for the CPU.
	peer, err := runLighthouse(ctx, r, urls, *lighthouseRuns)
	if err != nil {
		return err
	}
	serial, parallel := way{name: "`slowlane sweep`, one at a time"}, way{name: "`slowlane sweep`"}
	for range *rounds {
		if err := serial.sweep(ctx, r, sweep.Plan{URLs: urls, Runs: serialRuns, Concurrency: new(1)}); err != nil {
			return err
		}
		if err := parallel.sweep(ctx, r, sweep.Plan{URLs: urls, Runs: runs}); err != nil {
			return err
		}
	}
	fmt.Print(tables(pages, peer, serial, parallel))
	return nil
}

func runLighthouse(ctx context.Context, r *rig.Rig, urls []string, runs int) (way, error) {
	w := way{name: "Lighthouse, one at a time"}
	for _, url := range urls {
		values := map[string][]float64{}
		for range runs {
			var s rig.Sample
			if err := r.Lighthouse(ctx, url, r.Dir, &s); err != nil {
				return w, fmt.Errorf("running Lighthouse on %s: %w", url, err)
			}
			for id, value := range s.Values {
				values[id] = append(values[id], value)
			}
			w.runs, w.wallS, w.cpuS, w.version = w.runs+1, w.wallS+s.Values[rig.Wall], w.cpuS+s.Values[rig.CPU], s.Version
			fmt.Fprintf(os.Stderr, "Lighthouse, %s: %.1f s\n", url, s.Values[rig.Wall])
		}
		w.values = append(w.values, values)
	}
	return w, nil
}

// sweep adds a sweep to w. It times the whole command, with starting its private farm and writing its reports.
func (w *way) sweep(ctx context.Context, r *rig.Rig, plan sweep.Plan) error {
	file := filepath.Join(r.Dir, "plan.json")
	data, err := json.Marshal(plan)
	if err := errors.Join(err, os.WriteFile(file, data, 0o600)); err != nil {
		return err
	}
	var s rig.Sample
	stdout, err := r.Timed(ctx, &s, rig.Binary, "sweep", file, "--json", "--out", filepath.Join(r.Dir, "out"), "--chrome", r.Chrome)
	if err != nil {
		return err
	}
	got, err := results.Read(bytes.NewReader(stdout))
	if err != nil {
		return err
	}
	w.runs, w.wallS, w.cpuS = w.runs+got.Summary.Runs-got.Summary.FailedRuns, w.wallS+s.Values[rig.Wall], w.cpuS+s.Values[rig.CPU]
	w.retried, w.contended, w.version = w.retried+got.Summary.Retries, w.contended+got.Summary.ContendedRuns, strings.Join(got.Setup.Browsers, ", ")
	for i, cell := range got.Cells {
		if i == len(w.values) {
			w.values = append(w.values, map[string][]float64{})
		}
		for _, metric := range []string{farm.MetricLCP, farm.MetricTBT} {
			w.values[i][metric] = append(w.values[i][metric], cell.Values(metric)...)
		}
		fmt.Fprintf(os.Stderr, "%s, %s: TBT %.0f\n", w.name, cell.URL, cell.Values(farm.MetricTBT))
	}
	return nil
}

func tables(pages []rig.Page, peer, serial, parallel way) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%d pages as `mobile` on Slow 4G at 4x, with %s on %d cores. Lighthouse is the %s CLI with `--throttling-method=devtools --only-categories=performance`. "+
		"Times are those of the whole commands, with starting Chrome and writing the reports.\n\n", len(pages), parallel.version, runtime.NumCPU(), peer.version)
	out.WriteString("| | Runs | Time s | Runs a minute | Against Lighthouse | CPU s a run | Retried | Stayed contended |\n|---|---|---|---|---|---|---|---|\n")
	for _, w := range []way{peer, serial, parallel} {
		fmt.Fprintf(&out, "| %s | %d | %.0f | %.1f | %.1fx | %.1f | %d | %d |\n", w.name, w.runs, w.wallS, w.perMinute(), w.perMinute()/peer.perMinute(), w.cpuS/float64(w.runs), w.retried, w.contended)
	}
	out.WriteString("\nMedians: the sweep / the sweep one at a time (Lighthouse). A bold cell misses its target.\n\n| Page | LCP ms | TBT ms |\n|---|---|---|\n")
	targets := []struct {
		id, text        string
		share, absolute float64
		missed          []string
	}{{farm.MetricLCP, "LCP within 10% of one at a time", 0.1, 0, nil}, {farm.MetricTBT, "TBT within 20% or 50 ms of one at a time", 0.2, 50, nil}}
	for page, p := range pages {
		fmt.Fprintf(&out, "| %s |", p.Name)
		for i, t := range targets {
			got, want := parallel.median(page, t.id), serial.median(page, t.id)
			cell := fmt.Sprintf("%.0f / %.0f (%.0f)", got, want, peer.median(page, t.id))
			if !(math.Abs(got-want) <= max(t.share*want, t.absolute)) {
				cell, targets[i].missed = "**"+cell+"**", append(t.missed, p.Name)
			}
			fmt.Fprintf(&out, " %s |", cell)
		}
		out.WriteString("\n")
	}
	speedup := parallel.perMinute() / peer.perMinute()
	fmt.Fprintf(&out, "\n| Target | Result |\n|---|---|\n| At least %dx Lighthouse's runs a minute | %s: %.1fx |\n",
		targetSpeedup, map[bool]string{true: "met", false: "missed"}[speedup >= targetSpeedup], speedup)
	for _, t := range targets {
		result := "met"
		if len(t.missed) > 0 {
			result = "missed on " + strings.Join(t.missed, ", ")
		}
		fmt.Fprintf(&out, "| %s | %s |\n", t.text, result)
	}
	return out.String()
}
