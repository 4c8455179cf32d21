package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"slowlane/emulation"
)

// The targets.
const (
	tolerance     = 0.05
	maxOverheadMs = 1
)

// errs are delivered against asked, as fractions: down, up and latency. NaN is
// a figure that is left out.
type errs [3]float64

func noErrs() errs { return errs{math.NaN(), math.NaN(), math.NaN()} }

func (r *run) errs(down, up, latencyMs float64) errs {
	return errs{down/r.asked.Download - 1, up/r.asked.Upload - 1, latencyMs/r.asked.LatencyMs - 1}
}

func (r *run) errsOf(kind int) errs {
	got := r.byKind[kind]
	return r.errs(got.Down, got.Up, got.LatencyMs)
}

// worst returns, of each figure, the one furthest from what was asked.
func (e errs) worst(other errs) errs {
	for i := range e {
		if math.IsNaN(e[i]) || math.Abs(other[i]) > math.Abs(e[i]) {
			e[i] = other[i]
		}
	}
	return e
}

func (e errs) cells() string {
	met := !slices.ContainsFunc(e[:], func(x float64) bool { return math.Abs(x) > tolerance })
	cells := fmt.Sprintf("%+.1f%% | %+.1f%% | %+.1f%% | %s", 100*e[0], 100*e[1], 100*e[2], verdict(met))
	return strings.NewReplacer("+NaN%", "not timed", "-0.0%", "0.0%", "+0.0%", "0.0%").Replace(cells)
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}

func table(title, text string, columns ...string) {
	fmt.Printf("\n### %s\n\n%s\n\n| %s |\n%s|\n", title, text, strings.Join(columns, " | "), strings.Repeat("|---", len(columns)))
}

func printPresets(runs []*run) {
	table("Each preset", "Delivered against asked, as `verify` measures it: the worst of the six kinds of target.",
		"Preset", "Engine", "Asked: down, up kbit/s, latency ms", "Down", "Up", "Latency", "Within 5%")
	for _, r := range runs {
		e := noErrs()
		for kind := range kinds {
			e = e.worst(r.errsOf(kind))
		}
		fmt.Printf("| %s | `%s` | %g, %g, %g | %s |\n", r.preset, r.engine, r.asked.Download/125, r.asked.Upload/125, r.asked.LatencyMs, e.cells())
	}
}

func printKinds(runs []*run) {
	table("Each kind of target", "The same measurements by where they were made: the worst of the engine's presets.",
		"From", "Engine", "Down", "Up", "Latency", "Within 5%")
	for i, k := range kinds {
		for _, engine := range []string{emulation.EngineLink, emulation.EngineCDP} {
			e, measured := noErrs(), false
			for _, r := range runs {
				if r.engine == engine {
					e, measured = e.worst(r.errsOf(i)), true
				}
			}
			if measured {
				fmt.Printf("| %s | `%s` | %s |\n", k.name, engine, e.cells())
			}
		}
	}
}

func printShared(runs []*run) {
	table("Twelve transfers on one link",
		"Twelve downloads and twelve uploads at once, two from each of the six kinds of target: their sum against\n"+
			"asked, and the median round trip of a WebSocket meanwhile. Fairness is the slowest transfer's rate over the fastest's.",
		"Preset", "Engine", "Fairness", "Down", "Up", "Round trip", "Within 5%")
	sum := func(rates []float64) (sum float64) {
		for _, r := range rates {
			sum += r
		}
		return sum
	}
	fairness := func(rates []float64) float64 { return slices.Min(rates) / slices.Max(rates) }
	for _, r := range runs {
		s := r.shared
		e := r.errs(sum(s.down), sum(s.up), s.echoMs)
		if r.engine == emulation.EngineCDP {
			e[2] = math.NaN() // Its latency is that of a request, and says nothing of a message.
		}
		fmt.Printf("| %s | `%s` | %.2f | %s |\n", r.preset, r.engine, min(fairness(s.down), fairness(s.up)), e.cells())
	}
}

func printOverhead(all []overhead) {
	table("The unshaped proxy", "A small `fetch` to loopback, from a Chrome without the proxy and from one behind it.",
		"Request", "Direct", "Through the proxy", "Added", "Under 1 ms")
	for _, o := range all {
		added := o.proxyMs - o.directMs
		fmt.Printf("| %s | %.2f ms | %.2f ms | %+.2f ms | %s |\n", o.name, o.directMs, o.proxyMs, added, verdict(added < maxOverheadMs))
	}
}
