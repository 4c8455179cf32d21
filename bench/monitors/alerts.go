package main

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/aclements/go-moremath/stats"

	"slowlane/farm"
	"slowlane/farm/monitor"
	"slowlane/farm/monitor/trend"
	"slowlane/farm/sweep/results"
)

const (
	// seriesLength is the points of one simulated monitor, which starts with no history.
	seriesLength = 200
	stepSize     = 0.10
	stepTries    = 400
	foundWithin  = 3
)

func printNoise(measured []*results.Results) {
	fmt.Printf("The measured noise: %d default sweeps in a row, and the standard deviation of their medians.\n\n| Page | LCP | Deviation | TBT | Deviation |\n|---|---|---|---|---|\n", len(measured))
	for i, cell := range measured[0].Cells {
		var lcp, tbt []float64
		for _, r := range measured {
			lcp, tbt = append(lcp, r.Cells[i].Stats[farm.MetricLCP].Median), append(tbt, r.Cells[i].Stats[farm.MetricTBT].Median)
		}
		fmt.Printf("| %s | %.0f ms | %.1f%% | %.0f ms | %.0f ms |\n", path.Base(cell.URL), stats.Mean(lcp), 100*stats.StdDev(lcp)/stats.Mean(lcp), stats.Mean(tbt), stats.StdDev(tbt))
	}
}

// simulation is one monitor, judged by the code that judges real ones.
type simulation struct {
	random *rand.Rand
	cells  []page
	// drift is the standard deviation of a wander that each cell's times get on top. Half of it lasts from one point to the
	// next, and the second sweep of a point shares it, so that sweep cannot refute it.
	drift    float64
	wander   []float64
	points   []monitor.Point
	memory   trend.Memory
	rechecks int
}

func newSimulation(pages []page, cells int, drift float64, random *rand.Rand) *simulation {
	s := &simulation{random: random, drift: drift}
	for i, first := 0, random.IntN(len(pages)); i < cells; i++ {
		s.cells, s.wander = append(s.cells, pages[(first+i)%len(pages)]), append(s.wander, drift*random.NormFloat64())
	}
	return s
}

// read draws a reading of a cell, whose times are then multiplied by slower.
func (s *simulation) read(cell int, slower float64) monitor.Reading {
	r := s.cells[cell][s.random.IntN(len(s.cells[cell]))]
	r.URL, r.Medians = fmt.Sprint("https://shop.example/", cell), maps.Clone(r.Medians)
	for id, v := range r.Medians {
		if !strings.Contains(id, "_") && id != farm.MetricCLS && id != farm.MetricScore {
			r.Medians[id] = monitor.Rounded(id, v*slower*(1+s.wander[cell]))
		}
	}
	return r
}

// next adds a point at which the first cell is so much slower, and returns its changes.
func (s *simulation) next(slower float64) (changes []monitor.Change) {
	factor := func(cell int) float64 { return map[bool]float64{true: slower, false: 1}[cell == 0] }
	p := monitor.Point{Run: monitor.Run{Number: len(s.points) + 1, At: time.Unix(int64(len(s.points)+1)*86400, 0)}}
	for i := range s.cells {
		s.wander[i] = s.wander[i]/2 + math.Sqrt(0.75)*s.drift*s.random.NormFloat64()
		p.Cells = append(p.Cells, s.read(i, factor(i)))
	}
	earlier := s.points[max(0, len(s.points)-trend.Window+1):]
	suspects := trend.Suspects(s.memory, earlier, &p)
	var again []monitor.Reading
	for i, r := range p.Cells {
		if slices.Contains(suspects, r.URL) {
			again = append(again, s.read(i, factor(i)))
		}
	}
	s.rechecks += len(again)
	if len(again) > 0 {
		changes, s.memory = trend.Judge(s.memory, earlier, &p, again)
	}
	s.points = append(s.points, p)
	return changes
}

func printAlerts(pages []page, points int, random *rand.Rand) {
	fmt.Printf("\nSIMULATED series of that noise. A point is one run of a monitor. The step is +%.0f%% in one cell, after 5 to 60 points.\n\n", 100*stepSize)
	fmt.Printf("| Cells | Added drift | False alerts in 1,000 points | Cells measured again | Steps found within %d points | At the first | With the right first run |\n|---|---|---|---|---|---|---|\n", foundWithin)
	for _, drift := range []float64{0, 0.01, 0.02} {
		for _, cells := range []int{1, 20} {
			alerts, rechecks, series := 0, 0, points/seriesLength
			for range series {
				s := newSimulation(pages, cells, drift, random)
				for range seriesLength {
					if slices.ContainsFunc(s.next(1), func(c monitor.Change) bool { return !c.Quiet }) {
						alerts++
					}
				}
				rechecks += s.rechecks
			}
			found, atOnce, placed := findSteps(pages, cells, drift, random)
			all := float64(series * seriesLength)
			fmt.Printf("| %d | %.0f%% | %.2f | %.2f%% | %d of %d | %d | %d |\n", cells, 100*drift, 1000*float64(alerts)/all, 100*float64(rechecks)/all/float64(cells), found, stepTries, atOnce, placed)
		}
	}
}

func findSteps(pages []page, cells int, drift float64, random *rand.Rand) (found, atOnce, placed int) {
	for range stepTries {
		s, before := newSimulation(pages, cells, drift, random), 5+random.IntN(56)
		for range before {
			s.next(1)
		}
		for n := range foundWithin {
			changes := s.next(1 + stepSize)
			i := slices.IndexFunc(changes, func(c monitor.Change) bool { return c.Kind == monitor.Regressed && c.URL == s.points[0].Cells[0].URL })
			if i < 0 {
				continue
			}
			found++
			if n == 0 {
				atOnce++
			}
			if changes[i].First.Number == before+1 {
				placed++
			}
			break
		}
	}
	return found, atOnce, placed
}
