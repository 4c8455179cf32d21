// Command replay measures how near a replayed page is to the live one, and how steady it is while the site is not.
// It prints Markdown tables. Run it after make build:
//
//	go run ./bench/replay [-runs 5] [-pages shop,news] [-only pages|spread]
//
// It needs what bench/audit needs.
package main

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"syscall"
	"time"

	"slowlane/bench/internal/rig"
	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/recording"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
	"slowlane/internal/faultsite"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench/replay:", err)
		os.Exit(1)
	}
}

func run() error {
	runs := flag.Int("runs", 5, "pairs of a live and a replayed load, for each page and engine")
	names := flag.String("pages", "", "the pages to measure, separated by commas")
	only := flag.String("only", "", "pages or spread")
	flag.Parse()
	pages, err := rig.Choose(*names)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	r, err := rig.New(os.Getenv("SLOWLANE_CHROME"))
	if err != nil {
		return err
	}
	defer r.Close()
	f, err := rig.StartFarm(ctx, "up")
	if err != nil {
		return err
	}
	defer f.Stop()
	if *only != "spread" {
		if err := measurePages(ctx, f, r.Site.URL, pages, *runs); err != nil {
			return err
		}
	}
	if *only != "pages" {
		return measureSpread(ctx, f, r.Site)
	}
	return nil
}

func record(ctx context.Context, f *rig.Farm, page string) (id string, err error) {
	made, err := f.Record(ctx, recording.Request{URL: page}, func(farm.Progress) {})
	return made.ID, err
}

func measurePages(ctx context.Context, f *rig.Farm, site string, pages []rig.Page, runs int) error {
	fmt.Println("| Page | Requests matched | `cdp`: live, replayed | Difference | `link`: live, replayed | Difference | Target: 99% and 5% |\n|---|--:|--:|--:|--:|--:|---|")
	for _, page := range pages {
		id, err := record(ctx, f, site+page.Path)
		if err != nil {
			return err
		}
		var report *farm.ReplayReport
		cells, near := "", true
		for _, engine := range []string{emulation.EngineCDP, emulation.EngineLink} {
			r, err := f.Measure(ctx, sweep.Plan{
				URLs: []string{site + page.Path}, Runs: &runs, Conditions: emulation.Conditions{NetworkEngine: engine},
				Variants: []sweep.Variant{{Name: "live"}, {Name: "replayed", RecordingID: id}},
			})
			if err != nil {
				return err
			}
			fmt.Fprintln(os.Stderr, page, engine, r.Cells[0].Values(farm.MetricLCP), r.Cells[1].Values(farm.MetricLCP))
			live, replayed := r.Cells[0].Stats[farm.MetricLCP].Median, r.Cells[1].Stats[farm.MetricLCP].Median
			cells += fmt.Sprintf(" %.0f, %.0f | %+.1f%% |", live, replayed, 100*(replayed/live-1))
			report, near = report.Plus(r.Replay), near && math.Abs(replayed/live-1) <= 0.05
		}
		matched := report.Exact + count(report.Near)
		all := matched + count(report.Missed) + report.Omitted
		fmt.Printf("| %s | %d of %d |%s %s |\n", page, matched, all, cells, rig.Verdict(near && 100*matched >= 99*all))
	}
	fmt.Println()
	return nil
}

func count(requests []farm.ReplayedRequest) (n int) {
	for _, q := range requests {
		n += q.Count
	}
	return n
}

// measureSpread loads the shop from a steady site, from one whose every answer waits 0 to 500 ms, and from a
// recording of that one, in turns.
func measureSpread(ctx context.Context, f *rig.Farm, steady *httptest.Server) error {
	varying := httptest.NewServer(faultsite.Delayed(steady.Config.Handler, func(*http.Request) time.Duration { return rand.N(500 * time.Millisecond) }))
	defer varying.Close()
	shop, err := rig.Choose("shop")
	if err != nil {
		return err
	}
	id, err := record(ctx, f, varying.URL+shop[0].Path)
	if err != nil {
		return err
	}
	sides := []sweep.Variant{
		{Name: "A steady site", BaseURL: steady.URL}, {Name: "A site whose delay varies", BaseURL: varying.URL},
		{Name: "A recording of that site", BaseURL: varying.URL, RecordingID: id},
	}
	// No side is decided, and so left out, within so few rounds.
	const sweeps, rounds = 4, 6
	cells := make([]results.Cell, len(sides))
	for range sweeps {
		r, err := f.Measure(ctx, sweep.Plan{URLs: []string{shop[0].Path}, Runs: new(rounds), Variants: sides})
		if err != nil {
			return err
		}
		for i := range cells {
			for _, run := range r.Cells[i].Runs {
				run.Round = len(cells[i].Runs)
				cells[i].Runs = append(cells[i].Runs, run)
			}
		}
	}
	fmt.Println("| Answered by | Runs | LCP, ms | Interquartile range, ms | Target: no wider than steady |\n|---|--:|--:|--:|---|")
	for i := range cells {
		cells[i].Summarize(nil)
		lcp, target := cells[i].Stats[farm.MetricLCP], ""
		if sides[i].RecordingID != "" {
			target = rig.Verdict(lcp.IQR <= cells[0].Stats[farm.MetricLCP].IQR)
		}
		fmt.Fprintln(os.Stderr, cells[i].Values(farm.MetricLCP))
		fmt.Printf("| %s | %d | %.0f | %.0f | %s |\n", sides[i].Name, lcp.N, lcp.Median, lcp.IQR, target)
	}
	return nil
}
