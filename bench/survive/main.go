// Command survive runs a sweep in real browsers on two workers, kills one of them with SIGKILL a third of
// the way in, checks that every run was recorded exactly once, and saves the report. Run it from the
// repository's root:
//
//	go run ./bench/survive [-runs 5] [-pages shop,app,news,python-index,python-json] [-out DIR]
//
// The default is 200 runs; -runs 1 -pages news is a smoke run. It needs what bench/audit needs, and redis-server.
package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"syscall"
	"time"

	"slowlane/bench/internal/rig"
	"slowlane/farm/client"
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

// lab is a farm of separate processes.
type lab struct {
	*rig.Rig
	env       []string
	processes []*exec.Cmd
}

// start runs a role, and returns what pattern matches in its first words.
func (l *lab) start(role, pattern string, flags ...string) (*exec.Cmd, string, error) {
	cmd := exec.Command(l.Slowlane, append([]string{role}, flags...)...)
	cmd.Env = l.env
	stdout, err := cmd.StdoutPipe()
	if cmd.Stderr = cmd.Stdout; err != nil {
		return nil, "", err
	}
	if err := cmd.Start(); err != nil {
		return nil, "", err
	}
	l.processes = append(l.processes, cmd)
	said := ""
	for lines := bufio.NewScanner(stdout); lines.Scan(); said += lines.Text() + "\n" {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, stdout) }() // until it exits
			return cmd, match[1], nil
		}
	}
	return nil, "", fmt.Errorf("slowlane %s exited: %s", role, said)
}

func (l *lab) close() {
	for i := len(l.processes) - 1; i >= 0; i-- {
		_ = l.processes[i].Process.Signal(syscall.SIGTERM)
		_ = l.processes[i].Wait()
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
	r, err := rig.New(ctx, os.Getenv("SLOWLANE_CHROME"))
	if err != nil {
		return err
	}
	defer r.Close()
	redis, err := queue.StartPrivate(ctx, "")
	if err != nil {
		return err
	}
	defer redis.Stop()
	token := rand.Text()
	l := &lab{Rig: r, env: append(rig.Environment(), "SLOWLANE_REDIS="+redis.URL, "SLOWLANE_TOKEN="+token, "SLOWLANE_CHROME="+r.Chrome, "SLOWLANE_DATA_DIR="+r.Dir)}
	defer l.close()
	_, url, err := l.start("api", `REST +(\S+)`, "--listen", "127.0.0.1:0")
	if err != nil {
		return err
	}
	victim, victimID, err := l.start("worker", `Worker +(\w+)`)
	if err != nil {
		return err
	}
	if _, _, err := l.start("worker", `Worker +(\w+)`); err != nil {
		return err
	}
	c, err := client.New(url, token)
	if err != nil {
		return err
	}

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
	s, err := c.StartSweep(ctx, plan)
	if err != nil {
		return err
	}
	killedAt := -1
	if s, err = c.AwaitSweep(ctx, s.ID, func(now sweep.Sweep) {
		if fmt.Fprintf(os.Stderr, "\r%d of %d runs, %s   ", now.Progress.Done, now.Runs, now.Progress.Message); killedAt < 0 && now.Progress.Done >= now.Runs/3 {
			killedAt = now.Progress.Done
			_ = victim.Process.Kill()
		}
	}); err != nil {
		return err
	}
	got, err := c.SweepResults(ctx, s.ID)
	if err != nil {
		return err
	}
	save := exec.CommandContext(ctx, r.Slowlane, "sweep", "report", s.ID, "--out", *out, "--farm", url)
	if save.Env, save.Stderr = l.env, os.Stderr; save.Run() != nil {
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
				return 0, fmt.Errorf("run %d of %v is %+v (%v)", round, cell.CellKey, run, run.Failure)
			}
			if run.Worker == victim {
				byVictim++
			}
		}
	}
	return byVictim, nil
}
