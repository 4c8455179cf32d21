// Command governor measures the CPU governor beside Chrome's own throttle, and
// prints Markdown tables. Run it from the repository's root, on a quiet machine:
//
//	go run ./bench/governor [-table NAME] [-chart docs/governor.svg]
//
// It needs `npm ci` and Debian's python3.11-doc.
package main

import (
	"context"
	"flag"
	"fmt"
	"math"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"time"

	"slowlane/emulation/governor"
)

var tables = []struct {
	name string
	run  func(*bench)
}{
	{"rates", (*bench).rates},
	{"crowd", (*bench).crowd},
	{"short", (*bench).shortTasks},
	{"idle", (*bench).idle},
	{"apps", (*bench).apps},
	{"fidelity", (*bench).fidelity},
	{"index", (*bench).index},
}

var engines = []string{"cdp", "governor"}

// bench is one run of the benchmark.
type bench struct {
	ctx    context.Context
	chrome string
	site   string
	rounds int
	// crowded is, for each engine, the slowdown at each of crowdSizes.
	crowded map[string][]float64
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench/governor:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	var names []string
	for _, t := range tables {
		names = append(names, t.name)
	}
	b := &bench{}
	only := flag.String("table", "", "print only this table: "+strings.Join(names, ", "))
	chart := flag.String("chart", "", "write the chart of the crowd table to this SVG file")
	docs := flag.String("python-docs", "/usr/share/doc/python3.11/html", "Python's documentation in HTML")
	flag.StringVar(&b.chrome, "chrome", "", "the Chrome to run")
	flag.IntVar(&b.rounds, "rounds", 5, "measurements behind each median")
	flag.Parse()
	switch {
	case *only != "" && !slices.Contains(names, *only):
		return fmt.Errorf("there is no table %q; there are %s", *only, strings.Join(names, ", "))
	case *chart != "" && *only != "" && *only != "crowd":
		return fmt.Errorf("-chart needs the crowd table, not %s", *only)
	case b.rounds < 1:
		return fmt.Errorf("-rounds must be at least 1, not %d", b.rounds)
	}

	if err := governor.Available(); err != nil {
		return err
	}

	// In the farm each lease has a process. Here they must not queue for Go's own slots.
	runtime.GOMAXPROCS(4 * slices.Max(crowdSizes))
	var stop func()
	b.ctx, stop = signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	defer catch(&err)
	server := serve(*docs)
	defer server.Close()
	b.site = server.URL

	l := b.launch()
	fmt.Printf("%s, %s/%s, %d cores. Medians of %d.\n", l.Version().Product, runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), b.rounds)
	l.close()
	for _, t := range tables {
		if *only == "" || *only == t.name {
			start := time.Now()
			t.run(b)
			fmt.Fprintf(os.Stderr, "(%s took %.0f s)\n", t.name, time.Since(start).Seconds())
		}
	}
	if *chart != "" {
		return os.WriteFile(*chart, []byte(drawChart(b.crowded)), 0o644) //nolint:gosec // a picture for the docs
	}
	return nil
}

// failure carries an error up to catch, through the deferred calls that end
// each browser. No measurement is worth going on with after one.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func catch(err *error) {
	switch p := recover().(type) {
	case nil:
	case failure:
		*err = p.error
	default:
		panic(p)
	}
}

func heading(title string, columns ...string) {
	fmt.Printf("\n### %s\n\n", title)
	row(columns...)
	fmt.Println("|" + strings.Repeat("---|", len(columns)))
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func times(x float64) string { return fmt.Sprintf("%.2fx", x) }

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "missed"
}

// within judges got against a target of want, give or take so many percent.
func within(got, want, percent float64) string {
	off := 0.0
	if got != want {
		off = (got/want - 1) * 100
	}
	return fmt.Sprintf("%s (%+.0f%%)", verdict(math.Abs(off) <= percent), off)
}
