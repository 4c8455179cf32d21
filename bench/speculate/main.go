// Command speculate measures forks beside trying the candidates in turn and going back, on a shop
// and on the Python docs, and prints Markdown tables. Run it after make build, on a quiet machine:
//
//	go run ./bench/speculate [-rounds 1] [-tasks shop] [-variants=false] [-smoke]
//
// It needs Linux and Debian's python3.11-doc. Trials run one at a time.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"slowlane/bench/internal/rig"
	"slowlane/emulation"
	"slowlane/farm"
)

// Every task is done with these, but for fullSpeed. That and the variants are run on the sample.
var (
	baseline    = method{k: 4, sequential: true}
	speculation = method{k: 4}
	fullSpeed   = method{k: 4, fullSpeed: true}
	// These have the right path first. The last also says that it is the likeliest.
	firstInTurn   = method{k: 4, sequential: true, rightFirst: true}
	firstForked   = method{k: 4, rightFirst: true}
	firstFavoured = method{k: 4, rightFirst: true, favoured: true}
)

type variant struct {
	name string
	method
}

var variants = []variant{
	{"Fork, then commit in a second call", method{k: 4, twoCalls: true}},
	{"Commit `in: parent`", method{k: 4, in: farm.CommitInParent}},
	{"No prefetch", method{k: 4, noPrefetch: true}},
	{"No cache, and so no prefetch", method{k: 4, noCache: true}},
	{"One branch at a time", method{k: 4, serial: true}},
	{"`greedy`", method{k: 4, strategy: farm.StrategyGreedy}},
	{"`beam`", method{k: 4, strategy: farm.StrategyBeam}},
	{"`ucb1`", method{k: 4, strategy: farm.StrategyUCB1}},
}

// lab is where trials run.
type lab struct {
	*rig.Farm
	conditions emulation.Conditions
}

// stage is some methods on some tasks.
type stage struct {
	tasks   []task
	methods []method
}

func stages(tasks []task, withVariants bool) []stage {
	list := []stage{{tasks, []method{baseline, speculation}}, {tasks, []method{firstInTurn, firstForked, firstFavoured}}}
	sample := slices.DeleteFunc(slices.Clone(tasks), func(t task) bool { return !t.sample })
	if !withVariants || len(sample) == 0 {
		return list
	}
	for _, v := range variants {
		list = append(list, stage{sample, []method{v.method}})
	}
	for _, k := range []int{1, maxK, 2, 3} {
		list = append(list, stage{sample, []method{{k: k, sequential: true}, {k: k}}})
	}
	return append(list, stage{sample, []method{fullSpeed.peer(), fullSpeed}})
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench/speculate:", err)
		os.Exit(1)
	}
}

func run() error {
	rounds := flag.Int("rounds", 1, "times to do each task in each way, with the right path placed anew")
	only := flag.String("tasks", "", "do only tasks whose name contains this")
	withVariants := flag.Bool("variants", true, "also run the ablations, the strategies and K from 1 to 5, on four of the tasks")
	smoke := flag.Bool("smoke", false, "do one task, without variants")
	network := flag.String("network", "Slow 4G", "the preset of the link")
	cpuRate := flag.Float64("cpu-rate", 4, "the governor's slowdown")
	seed := flag.Uint64("seed", 1, "seeds the placing of the right paths and the order of the trials")
	flag.Parse()
	if *smoke {
		*only, *withVariants = "add to cart", false
	}
	tasks := slices.DeleteFunc(allTasks(), func(t task) bool { return !strings.Contains(t.name, *only) })
	if len(tasks) == 0 || *rounds < 1 {
		return errors.New("there is nothing to do: check -tasks and -rounds")
	}
	if _, err := os.Stat(pythonDocs); err != nil {
		return fmt.Errorf("%w; install python3.11-doc", err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	f, err := rig.StartFarm(ctx, "up", "SLOWLANE_WARM=0") // so that no browser starts while a trial runs
	if err != nil {
		return err
	}
	defer f.Stop()
	r := &lab{f, emulation.Conditions{Network: *network, NetworkEngine: emulation.EngineLink, CPURate: cpuRate, CPUEngine: emulation.EngineGovernor}}

	random := rand.New(rand.NewPCG(*seed, 0))
	var placed []map[string]float64
	for range *rounds {
		placed = append(placed, places(tasks, random))
	}
	var done trials
	for _, s := range stages(tasks, *withVariants) {
		if done, err = r.runStage(ctx, s, placed, random, done); err != nil {
			return err
		}
	}
	fmt.Printf("`go run ./bench/speculate` on %d cores: %s on `link`, %gx on `governor`, %d tasks.\n",
		runtime.NumCPU(), *network, *cpuRate, len(tasks))
	fmt.Print(done.tables(tasks))
	return nil
}

// runStage does a round for each of placed, and adds its trials to done.
func (r *lab) runStage(ctx context.Context, s stage, placed []map[string]float64, random *rand.Rand, done trials) (trials, error) {
	for round, place := range placed {
		for _, task := range s.tasks {
			// In no fixed order, so that no method always meets another's leftovers.
			for _, i := range random.Perm(len(s.methods)) {
				t := trial{task: task, method: s.methods[i], round: round}
				t.paths, t.right = task.candidates(t.method.k, place[task.name])
				if t.method.rightFirst {
					t.paths, t.right = task.candidates(t.method.k, 0)
				}
				if same := done.where(t.repeats); len(same) > 0 {
					same[0].method = t.method
					done = append(done, same[0])
					continue
				}
				if err := errors.Join(r.run(ctx, &t), ctx.Err()); err != nil {
					return nil, fmt.Errorf("%s: %w", task.name, err)
				}
				fmt.Fprintf(os.Stderr, "%s, %+v: %.1f s, failure: %v\n", task.name, t.method, t.took.Seconds(), t.err)
				done = append(done, t)
			}
		}
	}
	return done, nil
}
