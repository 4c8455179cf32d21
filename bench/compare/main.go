// Command compare measures how often `slowlane compare` is wrong, on real sweeps. Each trial sweeps one page
// three times, one sweep after the other: as it is, as it is again, and with 150 ms of blocking script added.
// The first is compared with each of the others. No run serves two trials. Run it after make build:
//
//	go run ./bench/compare [-trials 20] [-runs 5]
//
// A smoke run is -trials 1 -runs 3.
package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"flag"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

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
	binary := flag.String("slowlane", "bin/slowlane", "the binary to measure")
	flag.Parse()
	if *count < 1 || *runs < 1 || *together < 1 {
		return errors.New("-trials, -runs and -together must be 1 or more")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	farm, closeFarm, err := startFarm(*binary)
	if err != nil {
		return err
	}
	defer closeFarm()

	began := time.Now()
	trials := make([]trial, *count)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(*together)
	for i := range trials {
		trials[i].added = []string{"before", "after"}[i%2]
		group.Go(func() error {
			if err := trials[i].run(ctx, farm, *runs); err != nil {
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

// startFarm runs slowlane up until stop is called.
func startFarm(binary string) (c *client.Client, stop func(), err error) {
	dir, err := os.MkdirTemp("", "bench-compare")
	if err != nil {
		return nil, nil, err
	}
	token := rand.Text()
	output, into := io.Pipe()
	cmd := exec.Command(binary, "up", "--listen", "127.0.0.1:0", "--data-dir", dir, "--token", token)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = into, into, time.Second
	if err := cmd.Start(); err != nil {
		return nil, nil, errors.Join(err, os.RemoveAll(dir))
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		into.CloseWithError(cmd.Wait())
	}()
	stop = func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		<-exited
		_ = os.RemoveAll(dir)
	}
	var said string
	for lines := bufio.NewScanner(output); lines.Scan(); said += lines.Text() + "\n" {
		if m := regexp.MustCompile(`REST +(\S+)`).FindStringSubmatch(lines.Text()); m != nil {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			if c, err = client.New(m[1], token); err != nil {
				stop()
			}
			return c, stop, err
		}
	}
	stop()
	return nil, nil, fmt.Errorf("the farm did not start:\n%s", said)
}
