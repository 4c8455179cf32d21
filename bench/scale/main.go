// Command scale runs large sweeps on real workers and a real Redis, with SIMULATED browsers, and prints
// Markdown tables of what the farm's own work costs. It needs redis-server:
//
//	go run ./bench/scale [-farms 100x10000,100x100000,1000x100000] [-load 0s]
//
// -farms 4x200,20x400 is a smoke run.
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
)

// sample is one sweep.
type sample struct {
	workers, runs, retried int
	connections            float64
	wall, results          time.Duration
	redisCPU, ownCPU       float64 // seconds
	sweepBytes             float64
	reads                  []time.Duration // of its progress, while it ran
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench/scale:", err)
		os.Exit(1)
	}
}

func run() error {
	farms := flag.String("farms", "100x10000,100x100000,1000x100000", "WORKERSxRUNS of each sweep, separated by commas. A worker has 2 cores on a host of its own")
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
	for size := range strings.SplitSeq(*farms, ",") {
		var workers, runs int
		if _, err := fmt.Sscanf(size, "%dx%d", &workers, &runs); err != nil || workers < 1 || runs < runsAPage || runs%runsAPage != 0 {
			return fmt.Errorf("-farms: %q is not WORKERSxRUNS, with a multiple of %d runs", size, runsAPage)
		}
		s, err := measure(ctx, runs, workers, *load)
		if err != nil {
			return err
		}
		samples = append(samples, s)
	}
	fmt.Print(table(samples, *load))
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
	if err := probe.ConfigSet(ctx, "maxclients", strconv.Itoa(100+16*workers)).Err(); err != nil {
		return s, err
	}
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
	s.workers, s.connections = workers, after["connected_clients"]
	s.redisCPU = after["used_cpu_user"] + after["used_cpu_sys"] - before["used_cpu_user"] - before["used_cpu_sys"]

	closeAll(nodes[1:])
	for _, key := range probe.Keys(ctx, "*"+state.ID+"*").Val() {
		s.sweepBytes += float64(probe.MemoryUsage(ctx, key, 0).Val())
	}
	began = time.Now()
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

func table(samples []sample, load time.Duration) string {
	var out strings.Builder
	fmt.Fprintf(&out, "**Simulated browsers**, whose runs take %s. The workers, their leases, the ledger, asynq and Redis are real; "+
		"the workers share one process, and %d cores with Redis. Every run was recorded once.\n\n", load, runtime.NumCPU())
	out.WriteString("| Workers | Runs | Runs a second | Lost and retried | Redis CPU ms a run | Runs a second that fill Redis's core | Workers' CPU ms a run | " +
		"Connections | Bytes a run in Redis | Progress read, p50 / p99 ms | All results s |\n|---|---|---|---|---|---|---|---|---|---|---|\n")
	for _, s := range samples {
		n := float64(s.runs)
		fmt.Fprintf(&out, "| %d | %d | %.0f | %d | %.2f | %.0f | %.2f | %.0f | %.0f | %.1f / %.1f | %.2f |\n",
			s.workers, s.runs, n/s.wall.Seconds(), s.retried, s.redisCPU/n*1000, n/s.redisCPU, s.ownCPU/n*1000, s.connections, s.sweepBytes/n,
			quantile(s.reads, 0.5).Seconds()*1000, quantile(s.reads, 0.99).Seconds()*1000, s.results.Seconds())
	}
	return out.String()
}
