// Command scale runs large sweeps on real workers and a real Redis, with SIMULATED browsers, and prints
// Markdown tables of what the farm's own work costs. It needs redis-server:
//
//	go run ./bench/scale [-runs 10000,100000] [-workers 100] [-load 0s]
//
// -runs 200,400 -workers 4 is a smoke run.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"slowlane/farm"
	"slowlane/farm/service"
	"slowlane/farm/sweep"
	"slowlane/internal/simfarm"
	"slowlane/internal/wait"
	"slowlane/queue"
)

const (
	// runsAPage is 2 devices x 2 networks x 5 runs.
	runsAPage = 20
	origins   = 200
	cores     = 2
	// realRunS is about what a real run takes at 4x on Slow 4G, of which a core holds two at once.
	realRunS = 6.0
)

// sample is one sweep.
type sample struct {
	runs, retried    int
	wall, results    time.Duration
	redisCPU, ownCPU float64 // seconds
	sweepBytes       float64
	reads            []time.Duration // of its progress, while it ran
	readAfter        time.Duration   // the median, once the farm is idle
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench/scale:", err)
		os.Exit(1)
	}
}

func run() error {
	sizes := flag.String("runs", "10000,100000", "the size of each sweep, separated by commas; multiples of 20")
	workers := flag.Int("workers", 100, "workers, each with 2 cores and 8 slots on a host of its own")
	load := flag.Duration("load", 0, "how long a simulated run takes")
	profile := flag.String("cpuprofile", "", "write a CPU profile of the workers to this file")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if queue.FindServer() == "" {
		return errors.New("redis-server is not installed")
	}
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	var samples []sample
	for size := range strings.SplitSeq(*sizes, ",") {
		runs, err := strconv.Atoi(size)
		if err != nil || runs < runsAPage || runs%runsAPage != 0 {
			return fmt.Errorf("-runs: %q is not a multiple of %d", size, runsAPage)
		}
		s, err := measure(ctx, runs, *workers, *load)
		if err != nil {
			return err
		}
		samples = append(samples, s)
	}
	fmt.Print(tables(samples, *workers, *load))
	return nil
}

// measure runs one sweep on a new farm, and checks that each run was recorded once.
func measure(ctx context.Context, runs, workers int, load time.Duration) (s sample, err error) {
	server, err := queue.StartPrivate(ctx, "", "")
	if err != nil {
		return s, err
	}
	defer server.Stop()
	options, err := redis.ParseURL(server.URL)
	if err != nil {
		return s, err
	}
	probe := redis.NewClient(options)
	defer probe.Close()
	var visits atomic.Int64
	nodes, err := startFarm(ctx, server.URL, workers, func(ctx context.Context, v simfarm.Visit) (*farm.AuditRun, error) {
		visits.Add(1)
		wait.Sleep(ctx, load)
		return simfarm.Load(v, float64(1500+rand.IntN(2000))), nil
	})
	defer closeAll(nodes)
	if err != nil {
		return s, err
	}
	api := nodes[0]

	plan := sweep.Plan{Devices: []string{"mobile", "desktop"}, Networks: []string{"Slow 4G", "Fast 4G"}, Audits: sweep.AuditsNone}
	for i := range runs / runsAPage {
		plan.URLs = append(plan.URLs, fmt.Sprintf("https://shop%d.example/products/item-%d", i%origins, i))
	}
	before, ownBefore, began := info(ctx, probe), ownCPU(), time.Now()
	state, err := api.Sweeps.Start(ctx, plan, "")
	for told := began; err == nil && !state.Ended(); {
		wait.Sleep(ctx, 100*time.Millisecond)
		asked := time.Now()
		state, err = api.Sweeps.Get(ctx, state.ID, sweep.Query{})
		s.reads = append(s.reads, time.Since(asked))
		if time.Since(told) > 10*time.Second {
			fmt.Fprintf(os.Stderr, "%d of %d runs, %s\n", state.Progress.Done, runs, state.Progress.Message)
			told = time.Now()
		}
	}
	if err != nil {
		return s, err
	}
	after := info(ctx, probe)
	s.runs, s.retried, s.wall, s.ownCPU = runs, state.RetriedLost, time.Since(began), ownCPU()-ownBefore
	s.redisCPU = after["used_cpu_user"] + after["used_cpu_sys"] - before["used_cpu_user"] - before["used_cpu_sys"]

	closeAll(nodes[1:])
	for _, key := range probe.Keys(ctx, "*"+state.ID+"*").Val() {
		s.sweepBytes += float64(probe.MemoryUsage(ctx, key, 0).Val())
	}
	idle := make([]time.Duration, 501)
	for i := range idle {
		asked := time.Now()
		if _, err := api.Sweeps.Get(ctx, state.ID, sweep.Query{}); err != nil {
			return s, err
		}
		idle[i] = time.Since(asked)
	}
	s.readAfter, began = quantile(idle, 0.5), time.Now()
	r, err := api.Sweeps.Results(ctx, state.ID)
	s.results = time.Since(began)
	if err != nil {
		return s, err
	}
	for _, cell := range r.Cells {
		for round, run := range cell.Runs {
			if run.Round != round || run.Failure != nil || len(cell.Runs) != cell.Planned {
				return s, fmt.Errorf("%v does not have each of its runs once: %+v", cell.CellKey, cell.Runs)
			}
		}
	}
	if n := int(visits.Load()); r.Summary.Runs != runs || n < runs {
		return s, fmt.Errorf("%d runs were planned, %d loaded and %d recorded", runs, n, r.Summary.Runs)
	}
	return s, nil
}

// startFarm returns an API and then the workers.
func startFarm(ctx context.Context, redisURL string, workers int, pages simfarm.Pages) (nodes []*simfarm.Node, err error) {
	config := service.Config{Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))}
	for i := range workers + 1 {
		n, err := simfarm.Open(ctx, redisURL, config)
		if err != nil {
			return nodes, err
		}
		nodes = append(nodes, n)
		if i > 0 {
			if err := n.Work(ctx, fmt.Sprint("host", i), cores, pages); err != nil {
				return nodes, err
			}
		}
	}
	return nodes, nil
}

func closeAll(nodes []*simfarm.Node) {
	var closing sync.WaitGroup
	for _, n := range nodes {
		closing.Go(n.Close)
	}
	closing.Wait()
}

// info reads the numbers of Redis's INFO.
func info(ctx context.Context, c *redis.Client) map[string]float64 {
	numbers := map[string]float64{}
	for line := range strings.Lines(c.Info(ctx).Val()) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		numbers[name], _ = strconv.ParseFloat(value, 64)
	}
	return numbers
}

func ownCPU() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a wrong argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

func quantile(all []time.Duration, q float64) time.Duration {
	return slices.Sorted(slices.Values(all))[int(q*float64(len(all)-1))]
}

func tables(samples []sample, workers int, load time.Duration) string {
	var out strings.Builder
	ms := func(d time.Duration) float64 { return d.Seconds() * 1000 }
	fmt.Fprintf(&out, "**Simulated browsers**, whose runs take %s. The %d workers, their leases, the ledger, asynq and Redis are real; "+
		"the workers share one process, and %d cores with Redis. Every run was recorded once.\n\n", load, workers, runtime.NumCPU())
	out.WriteString("| Runs | Time s | Runs a second | Lost and retried | Redis CPU ms a run | Workers' CPU ms a run | The sweep in Redis MB | Bytes a run | " +
		"Progress read under load, p50 / p99 ms | Progress read after it, ms | All results s |\n|---|---|---|---|---|---|---|---|---|---|---|\n")
	for _, s := range samples {
		n := float64(s.runs)
		fmt.Fprintf(&out, "| %d | %.1f | %.0f | %d | %.2f | %.2f | %.1f | %.0f | %.1f / %.1f | %.2f | %.2f |\n",
			s.runs, s.wall.Seconds(), n/s.wall.Seconds(), s.retried, s.redisCPU/n*1000, s.ownCPU/n*1000, s.sweepBytes/1e6, s.sweepBytes/n,
			ms(quantile(s.reads, 0.5)), ms(quantile(s.reads, 0.99)), ms(s.readAfter), s.results.Seconds())
	}
	small, large := samples[0], samples[len(samples)-1]
	if len(samples) > 1 {
		fmt.Fprintf(&out, "\nFor %.3gx the runs: %.1fx the time, %.1fx the sweep's memory, and %.1fx the time of a progress read.\n",
			float64(large.runs)/float64(small.runs), large.wall.Seconds()/small.wall.Seconds(),
			large.sweepBytes/small.sweepBytes, large.readAfter.Seconds()/small.readAfter.Seconds())
	}
	perSecond, bytes := float64(large.runs)/large.redisCPU, large.sweepBytes/float64(large.runs)
	fmt.Fprintf(&out, "\nWhere one Redis runs out: at this cost a run, its one core is full at %.0f runs a second. Real runs of %g s come that fast from %.0f browsers at once, "+
		"or %.0f cores of workers; the cost a run grows with the number of workers, so that is an upper bound. "+
		"A gigabyte holds %.0f runs.\n",
		perSecond, realRunS, perSecond*realRunS, perSecond*realRunS/2, 1e9/bytes)
	return out.String()
}
