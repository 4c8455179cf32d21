// Command survive runs a sweep in real browsers on two workers, kills one of them with SIGKILL a third of
// the way in, checks that every run was recorded exactly once, and saves the report. Run it after make build:
//
//	go run ./bench/survive [-runs 5] [-pages shop,app,news,python-index,python-json] [-out DIR]
//
// The default is 200 runs; -runs 1 -pages news is a smoke run. It needs what bench/audit needs, and redis-server.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"slowlane/bench/internal/rig"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
	"slowlane/queue"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench/survive:", err)
		os.Exit(1)
	}
}

func run() error {
	runs := flag.Int("runs", 5, "runs of each cell; a page has 8 cells")
	only := flag.String("pages", "shop,app,news,python-index,python-json", "the pages to measure, separated by commas")
	out := flag.String("out", filepath.Join(os.TempDir(), "slowlane-survive"), "where to save the report")
	flag.Parse()
	pages, err := rig.Choose(*only)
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
	redis, err := queue.StartPrivate(ctx, "", "")
	if err != nil {
		return err
	}
	defer redis.Stop()
	f, err := rig.StartFarm(ctx, "api", "SLOWLANE_REDIS="+redis.URL, "SLOWLANE_CHROME="+r.Chrome)
	if err != nil {
		return err
	}
	defer f.Stop()
	victimID, err := f.AddWorker(ctx)
	if err == nil {
		_, err = f.AddWorker(ctx)
	}
	if err != nil {
		return err
	}
	victim := f.Processes[1]

	plan := sweep.Plan{
		Name: "A sweep that loses a worker", Devices: []string{"mobile", "desktop"}, Networks: []string{"4G", "Fast 4G"}, CPURates: []float64{4, 6}, Runs: runs,
		Budgets: results.Budgets{{Limits: map[string]float64{"lcp": 1500, "tbt": 300, "cls": 0.1}}},
	}
	var loads atomic.Int64 // as the site saw them
	paths, site := map[string]bool{}, r.Site.Config.Handler
	for _, p := range pages {
		plan.URLs, paths[p.Path] = append(plan.URLs, r.Site.URL+p.Path), true
	}
	r.Site.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if paths[req.URL.Path] {
			loads.Add(1)
		}
		site.ServeHTTP(w, req)
	})
	s, err := f.StartSweep(ctx, plan)
	if err != nil {
		return err
	}
	killedAt := -1
	if s, err = f.AwaitSweep(ctx, s.ID, func(now sweep.Sweep) {
		fmt.Fprintf(os.Stderr, "\r%d of %d runs, %s   ", now.Progress.Done, now.Runs, now.Progress.Message)
		if killedAt < 0 && now.Progress.Done >= now.Runs/3 {
			killedAt = now.Progress.Done
			_ = victim.Process.Kill()
		}
	}); err != nil {
		return err
	}
	got, err := f.SweepResults(ctx, s.ID)
	if err != nil {
		return err
	}
	save := exec.CommandContext(ctx, rig.Binary, "sweep", "report", s.ID, "--out", *out, "--farm", f.URL)
	save.Env, save.Stderr = f.Env, os.Stderr
	if save.Run() != nil {
		return errors.New("the report was not saved")
	}
	byVictim, err := check(got, victimID)
	if err == nil && (killedAt < 0 || got.Summary.Runs != s.Runs || int(loads.Load()) < s.Runs) {
		err = fmt.Errorf("of %d runs, %d were recorded and %d reached the site; the kill came after %d", s.Runs, got.Summary.Runs, loads.Load(), killedAt)
	}
	if err != nil {
		return err
	}
	fmt.Printf("Two workers with real browsers; one got SIGKILL. Every run was recorded exactly once, and none failed.\n\n"+
		"| Runs | Time | Killed after | Runs in the killed worker's browsers | Tries lost | Tries contended | Loads that the site saw |\n|---|---|---|---|---|---|---|\n"+
		"| %d | %s | %d runs | %d | %d | %d | %d |\n",
		s.Runs, s.EndedAt.Sub(s.StartedAt).Round(time.Second), killedAt, byVictim, s.RetriedLost, s.RetriedContended, loads.Load())
	return nil
}

// check wants each round of each cell once, and counts the runs that the victim's browsers took.
func check(got *results.Results, victim string) (byVictim int, err error) {
	for _, cell := range got.Cells {
		if len(cell.Runs) != cell.Planned {
			return 0, fmt.Errorf("%v has %d of its %d runs", cell.CellKey, len(cell.Runs), cell.Planned)
		}
		for round, run := range cell.Runs {
			if run.Round != round || run.Failure != nil {
				return 0, fmt.Errorf("run %d of %v is %+v (%w)", round, cell.CellKey, run, run.Failure)
			}
			if run.Worker == victim {
				byVictim++
			}
		}
	}
	return byVictim, nil
}
