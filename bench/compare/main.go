// Command compare measures how often `slowlane compare` is wrong, on real sweeps. Each trial sweeps one page
// three times, one sweep after the other: as it is, as it is again, and with 150 ms of blocking script added.
// The first is compared with each of the others. No run serves two trials. Run it after make build:
//
//	go run ./bench/compare [-trials 20] [-runs 5]
//
// A smoke run is -trials 1 -runs 3.
package main

import (
	"context"
	"embed"
	"errors"
	"flag"
	"fmt"
	"html/template"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"slowlane/bench/internal/rig"
	"slowlane/farm/client"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
)

//go:embed site
var site embed.FS

// trial is one page, swept three times.
type trial struct {
	// added is where the regression blocks: before or after the first paint.
	added        string
	same, slower *results.Comparison
	totals       []results.Totals
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench/compare:", err)
		os.Exit(1)
	}
}

func run() error {
	count := flag.Int("trials", 20, "comparisons of each kind")
	runs := flag.Int("runs", sweep.DefaultRuns, "runs in each sweep")
	together := flag.Int("together", 2, "trials at once, which keeps the farm busy between sweeps")
	flag.Parse()
	if *count < 1 || *runs < 1 || *together < 1 {
		return errors.New("-trials, -runs and -together must be 1 or more")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	farm, err := rig.StartFarm(ctx, "up")
	if err != nil {
		return err
	}
	defer farm.Stop()

	began := time.Now()
	trials := make([]trial, *count)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(*together)
	for i := range trials {
		trials[i].added = []string{"before", "after"}[i%2]
		group.Go(func() error {
			if err := trials[i].run(ctx, farm.Client, *runs); err != nil {
				return err
			}
			fmt.Fprintf(os.Stderr, "trial %d at %.0f s: itself %s, slower %s\n", i+1, time.Since(began).Seconds(), trials[i].same.Verdict, trials[i].slower.Verdict)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	printTables(os.Stdout, trials, *runs, time.Since(began))
	return nil
}

func (t *trial) run(ctx context.Context, farm *client.Client, runs int) error {
	script, err := site.ReadFile("site/page.js")
	if err != nil {
		return err
	}
	page := template.Must(template.ParseFS(site, "site/page.html"))
	var added atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = page.Execute(w, map[string]any{"Script": template.JS(script), "Added": added.Load()}) //nolint:gosec // our own file
	}))
	defer server.Close()

	var sweeps []*results.Results
	for _, variant := range []string{"", "", t.added} {
		added.Store(variant)
		started, err := farm.StartSweep(ctx, sweep.Plan{URLs: []string{server.URL + "/"}, Runs: &runs, Audits: sweep.AuditsNone})
		if err != nil {
			return err
		}
		if _, err := farm.AwaitSweep(ctx, started.ID, nil); err != nil {
			return err
		}
		r, err := farm.SweepResults(ctx, started.ID)
		if err != nil {
			return err
		}
		if r.Summary.CellsFailed > 0 { // it would count as a regression caught
			return fmt.Errorf("every run failed: %w", r.Cells[0].Runs[0].Failure)
		}
		sweeps, t.totals = append(sweeps, r), append(t.totals, r.Summary)
	}
	if t.same, err = results.Compare(sweeps[0], sweeps[1], results.CompareOptions{}); err != nil {
		return err
	}
	t.slower, err = results.Compare(sweeps[0], sweeps[2], results.CompareOptions{})
	return err
}
