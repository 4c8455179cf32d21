package rig

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"syscall"
	"time"

	"slowlane/farm/client"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
	"slowlane/internal/wait"
)

// Binary is what make build makes, seen from the repository's root.
const Binary = "bin/slowlane"

// Farm is the processes of a benchmark's own farm.
type Farm struct {
	*client.Client
	URL, Token string
	// Env gives a command the farm's token and directory.
	Env []string
	// Processes are in the order of their start.
	Processes []*exec.Cmd
	dir       string
}

// StartFarm runs `slowlane up` or `slowlane api`, with variables added to the environment of each of its processes.
func StartFarm(ctx context.Context, role string, variables ...string) (*Farm, error) {
	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		return nil, err
	}
	token := rand.Text()
	f := &Farm{Token: token, dir: dir, Env: slices.Concat(environment(), variables, []string{"SLOWLANE_TOKEN=" + token, "SLOWLANE_DATA_DIR=" + dir})}
	if f.URL, err = f.start(ctx, `REST +(\S+)\s`, role, "--listen", "127.0.0.1:0"); err == nil {
		f.Client, err = client.New(f.URL, token)
	}
	if err != nil {
		f.Stop()
		return nil, err
	}
	return f, nil
}

// AddWorker runs `slowlane worker`.
func (f *Farm) AddWorker(ctx context.Context) (id string, err error) {
	return f.start(ctx, `Worker +(\w+)\W`, "worker")
}

// start returns what pattern matches in the command's first words.
func (f *Farm) start(ctx context.Context, pattern string, args ...string) (string, error) {
	log, err := os.CreateTemp(f.dir, "log")
	if err != nil {
		return "", err
	}
	defer log.Close()
	cmd := exec.Command(Binary, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = f.Env, log, log
	if err := cmd.Start(); err != nil {
		return "", fmt.Errorf("%w; run make build", err)
	}
	f.Processes = append(f.Processes, cmd)
	for deadline := time.Now().Add(time.Minute); ; {
		said, _ := os.ReadFile(log.Name())
		if m := regexp.MustCompile(pattern).FindSubmatch(said); m != nil {
			return string(m[1]), nil
		}
		if !wait.Sleep(ctx, 50*time.Millisecond) || time.Now().After(deadline) {
			return "", fmt.Errorf("slowlane %s did not start: %s", args[0], said)
		}
	}
}

// Stop ends the processes and removes their files.
func (f *Farm) Stop() {
	for _, p := range slices.Backward(f.Processes) {
		_ = p.Process.Signal(syscall.SIGTERM)
		_ = p.Wait()
	}
	_ = os.RemoveAll(f.dir)
}

// Measure runs a sweep to its end. A cell that fails is an error, since it would count as a change that was found.
func (f *Farm) Measure(ctx context.Context, plan sweep.Plan) (*results.Results, error) {
	plan.Audits = sweep.AuditsNone
	started, err := f.StartSweep(ctx, plan)
	if err != nil {
		return nil, err
	}
	if _, err := f.AwaitSweep(ctx, started.ID, nil); err != nil {
		return nil, err
	}
	r, err := f.SweepResults(ctx, started.ID)
	if err != nil {
		return nil, err
	}
	for _, cell := range r.Cells {
		if faults := cell.Faults(); len(faults) > 0 {
			return nil, fmt.Errorf("%s failed: %q", cell.CellKey, faults)
		}
	}
	return r, nil
}

// Pair is a plan that compares two addresses, with every other setting left alone.
func Pair(base, head string, pairs int) sweep.Plan {
	return sweep.Plan{Runs: &pairs, Variants: []sweep.Variant{{Name: "base", BaseURL: base}, {Name: "head", BaseURL: head}}}
}

// ChangeOf finds a metric in a comparison of one cell.
func ChangeOf(c *results.Comparison, metric string) (results.Change, error) {
	i := slices.IndexFunc(c.Changes, func(c results.Change) bool { return c.Metric == metric && c.Delta != nil })
	if i < 0 {
		return results.Change{}, fmt.Errorf("%s was not compared: %+v", metric, c.Changes)
	}
	return c.Changes[i], nil
}
